"""One row's options, and narrowing them down in a way that can be taken back. See `layout` for the words."""

import math
from typing import Any

import numpy as np

from treeproof._support.compiled import helper
from treeproof.exact.kernel.layout import CLOSED, RANGE, STATES, TIED, PackedMoves, SplitIndex, Workspace
from treeproof.model.evaluation import goes_left
from treeproof.model.trees import Trees
from treeproof.tables.compiled_grids import above, at_most
from treeproof.threats.moves.compiled_metric import move_cost


@helper(inline=True)
def leaf_score(trees: Trees, tree: int, leaf: int, label: int) -> float:
    """What a leaf adds to one class's score."""
    j = label - trees.output[tree]
    return trees.value[leaf, j] if 0 <= j < trees.value.shape[1] else 0.0


@helper(inline=True)
def side_taken(w: Workspace, k: int, option: int) -> bool:
    """Whether an option of its variable goes right at fork k."""
    fork = w.forks[k]
    if fork.cut >= 0:
        return option >= fork.cut
    return not goes_left(w.nodes[fork.node], w.sets, w.entries[w.options[option].entry, ~fork.cut])


@helper(inline=True)
def from_both_ends(start: int, stop: int, i: int) -> int:
    """The options from the outside in. STATES are sorted, so that soon shows both sides of a fork on numbers."""
    return stop - 1 - i // 2 if i % 2 else start + i // 2


@helper(inline=True)
def next_slot(w: Workspace, slot: int) -> int:
    """The side that the chosen options take at the fork below a slot."""
    k = w.slots[slot].below
    return 2 * k + side_taken(w, k, w.variables[w.forks[k].variable].choice)


@helper(inline=True)
def leaf_at(trees: Trees, w: Workspace, tree: int, x: np.ndarray) -> int:
    """A tree's leaf at a point within reach. Only the columns that have forks are read."""
    below = w.slots[2 * tree].below
    while below >= 0:
        node = trees.nodes[w.forks[below].node]
        below = w.slots[2 * below + (not goes_left(node, trees.sets, x[node.feature]))].below
    return ~below


@helper()
def list_options(index: SplitIndex, moves: PackedMoves, row: int, budget: float, w: Workspace) -> None:
    """Give each variable that has forks, or has to move, its options, with a dummy option at each end.

    Option o holds the chain of forks that are cut just before it. Forks on STATES are chained to their variable.
    """
    for variable in w.variables:
        variable.forks, variable.least, variable.most = 0, len(index.threshold), -1
        variable.blank, variable.is_tied = -1, False
    for k in range(len(w.tops), w.tally[0].forks):
        fork = w.forks[k]
        j = w.nodes[fork.node].feature
        column = moves.columns[j]
        variable = w.variables[column.variable]
        fork.variable, fork.cut = column.variable, ~column.place
        # NUMBERS without a range are STATES in this row.
        if column.kind == STATES or (column.kind != TIED and math.isnan(moves.low[row, j])):
            fork.next, variable.forks = variable.forks, k
        else:
            split = index.split[fork.node]
            fork.next, w.on_split[split] = w.on_split[split], k
            variable.least, variable.most = min(variable.least, split), max(variable.most, split)

    count = moving = 0
    for v in range(len(w.variables)):
        variable = w.variables[v]
        variable.is_moving = variable.forks != 0 or variable.most >= 0 or moves.must_move[row, v]
        variable.is_moving &= moves.columns[v].kind != TIED
        if not variable.is_moving:
            continue
        w.moving[moving], variable.start = v, count
        moving += 1
        w.options[count].forks = 0
        count = add_option(w.options, count, math.nan, math.inf, 0.0, -1)
        if variable.most < 0:
            for entry in range(moves.first[v, row], moves.first[v, row + 1]):
                count = add_option(w.options, count, math.nan, moves.cost[entry], moves.changes[entry], entry)
        else:
            count = _list_numbers(index, moves, row, v, budget, w, count)
        count = variable.stop = add_option(w.options, count, math.nan, math.inf, 0.0, -1)
    w.tally[0].moving, w.tally[0].options = moving, count


@helper(inline=True)
def _list_numbers(
    index: SplitIndex, moves: PackedMoves, row: int, v: int, budget: float, w: Workspace, count: int
) -> int:
    """One option for each stretch between the forks' thresholds in which the row can afford a value."""
    variable, column, x, after = w.variables[v], moves.columns[v], moves.x[row, v], -math.inf
    entry = 0 if column.kind == RANGE else moves.first[v, row]
    for split in range(variable.least, variable.most + 2):
        is_last = split > variable.most
        if not is_last and w.on_split[split] == 0:
            continue
        up_to, value, cost, changes = math.inf if is_last else index.threshold[split], x, math.inf, 0.0
        if column.kind == RANGE:
            value = above(after, column.grid) if x <= after else at_most(up_to, column.grid) if x > up_to else x
            if after < value <= up_to and moves.low[row, v] <= value <= moves.high[row, v]:
                cost = move_cost(x, value, column.unit, column.unit_down, moves.power)
        else:
            while entry < moves.first[v, row + 1] and moves.entries[entry, 0] <= up_to:
                if moves.cost[entry] < cost or (moves.cost[entry] == cost and moves.changes[entry] < changes):
                    value, cost, changes = moves.entries[entry, 0], moves.cost[entry], moves.changes[entry]
                entry += 1
        if cost <= budget and cost < math.inf:
            count = add_option(w.options, count, value, cost, changes, -1)
        if not is_last:
            attach_forks(w, split, count)
        after = up_to
    return count


@helper(inline=True)
def attach_forks(w: Workspace, split: int, option: int) -> None:
    """Cut the forks on a threshold just before an option."""
    k, w.on_split[split] = w.on_split[split], 0
    while k:
        fork = w.forks[k]
        fork.cut = option
        w.options[option].forks, fork.next, k = k, w.options[option].forks, fork.next


@helper(inline=True)
def add_option(options: np.ndarray, count: int, value: float, cost: float, changes: float, entry: int) -> int:
    option = options[count]
    option.value, option.cost, option.changes, option.entry = value, cost, changes, entry
    option.left = option.right = option.loss = 0.0
    options[count + 1].forks = 0
    return count + 1


@helper(inline=True)
def cheapest_option(w: Workspace, v: int) -> int:
    """The first of a variable's cheapest open options, or among those the one of fewest changes."""
    best = w.variables[v].start
    for o in range(best + 1, w.variables[v].stop):
        option, other = w.options[o], w.options[best]
        if option.cost < other.cost or (option.cost == other.cost and option.changes < other.changes):
            best = o
    return best


@helper()
def narrow(w: Workspace, v: int, start: int, stop: int) -> None:
    """Keep only the options from `start` to `stop`, and close the sides of forks that no longer have one."""
    variable, tally = w.variables[v], w.tally[0]
    run = w.runs[tally.runs]
    run.variable, run.start, run.stop = v, variable.start, variable.stop
    tally.runs += 1
    for cut in range(variable.start + 1, start + 1):
        _close_chain(w, w.options[cut].forks, 0)
    for cut in range(stop, variable.stop):
        _close_chain(w, w.options[cut].forks, 1 if stop != variable.blank + 1 else -1)
    variable.start, variable.stop = start, stop
    k = variable.forks
    while k:
        sides = 0  # one bit for each side that an option takes
        for i in range(stop - start):
            sides |= 1 + side_taken(w, k, from_both_ends(start, stop, i))
            if sides == 3 or w.slots[2 * k + 2 - sides].best == CLOSED:
                break
        if sides != 3:
            _close(w, 2 * k + 2 - sides)
        k = w.forks[k].next


@helper(inline=True)
def _close_chain(w: Workspace, k: int, side: int) -> None:
    """Close one side of each fork, or with -1 the side that a missing value does not take."""
    while k:
        _close(w, 2 * k + (side if side >= 0 else w.nodes[w.forks[k].node].missing_left))
        k = w.forks[k].next


@helper(inline=True)
def _close(w: Workspace, slot: int) -> None:
    """Close a slot, and lower the best gain of those above it."""
    best, tally = CLOSED, w.tally[0]
    while slot >= 0 and best < w.slots[slot].best:
        undo = w.undos[tally.undos]
        undo.slot, undo.best = slot, w.slots[slot].best
        tally.undos += 1
        w.slots[slot].best = best
        best, slot = max(best, w.slots[slot ^ 1].best), w.slots[slot].above


@helper()
def rewind(w: Workspace, undos: int, runs: int) -> None:
    """Take back every `narrow` since the tally stood at these counts."""
    tally = w.tally[0]
    for i in range(tally.undos - 1, undos - 1, -1):
        w.slots[w.undos[i].slot].best = w.undos[i].best
    for i in range(tally.runs - 1, runs - 1, -1):
        run = w.runs[i]
        w.variables[run.variable].start, w.variables[run.variable].stop = run.start, run.stop
    tally.undos, tally.runs = undos, runs


@helper(inline=True)
def branch(w: Workspace, v: int, cut: int) -> None:
    """Put both sides of a cut on the stack of branches, with the one that has the chosen option on top."""
    tally, variable = w.tally[0], w.variables[v]
    for is_chosen in range(2):
        half = w.branches[tally.branches]
        half.start, half.stop = (cut, variable.stop) if (variable.choice >= cut) == is_chosen else (variable.start, cut)
        half.variable, half.undos, half.runs = v, tally.undos, tally.runs
        tally.branches += 1


@helper(inline=True)
def next_branch(w: Workspace) -> bool:
    """Go to the branch on top of the stack. False if there is none."""
    tally = w.tally[0]
    if tally.branches == 0:
        return False
    tally.branches -= 1
    half = w.branches[tally.branches]
    rewind(w, half.undos, half.runs)
    narrow(w, half.variable, half.start, half.stop)
    return True


@helper(inline=True)
def is_spent(task: Any, clock: np.ndarray) -> bool:
    """Whether a task has reached one of its limits, or all work has been told to stop."""
    return task.nodes <= 0 or clock[0] > task.deadline or clock[0] == math.inf

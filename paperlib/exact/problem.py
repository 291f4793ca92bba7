"""One row's problem: the forks that it can reach, and the options that they leave it. See `layout` for the words."""

import math
from typing import Any

import numpy as np

from paperlib.compiled import compiled
from paperlib.data.compiled_grids import above, at_most
from paperlib.ensemble import LEAF, Trees, goes_left
from paperlib.exact.layout import RANGE, STATES, Index, PackedMoves, Workspace
from paperlib.threats.metric import HUGE

CLOSED = -np.inf  # the best gain of a slot that no open option leads to
U = np.uint64  # indices are unsigned, since Numba checks a signed one for being negative at every use


@compiled(allocates=False, inline=True)
def leaf_score(trees: Trees, tree: int, leaf: int, label: int) -> float:
    """What a leaf adds to one class's score."""
    j = label - trees.output[tree]
    return trees.value[leaf, j] if 0 <= j < trees.value.shape[1] else 0.0


@compiled(allocates=False, inline=True)
def state_goes_left(trees: Trees, moves: PackedMoves, node: Any, entry: int) -> bool:
    return goes_left(node, trees.sets, moves.entries[entry, moves.columns[node.feature].place])


@compiled(allocates=False, inline=True)
def _open_sides(trees: Trees, moves: PackedMoves, row: int, node: Any) -> tuple[bool, bool]:
    """Whether a row can go left and right at a split on a category, a missing value or a column of STATES."""
    column = moves.columns[node.feature]
    if column.kind != STATES:
        left = goes_left(node, trees.sets, moves.x[row, node.feature])
        return left, not left
    left = right = False
    for entry in range(moves.first[column.variable, row], moves.first[column.variable, row + 1]):
        goes = state_goes_left(trees, moves, node, entry)
        left, right = left or goes, right or not goes
    return left, right


@compiled(allocates=False)
def gather_forks(trees: Trees, moves: PackedMoves, row: int, own: int, target: int, w: Workspace) -> None:
    """Cut each tree down to its forks. Fork t stands above tree t, with its right side closed.

    Most of an easy row's time goes here. So all trees are walked together, a level at a time, and each step writes
    its results whether or not they are kept: the processor then neither guesses a branch nor waits for one load.
    """
    queue, low, high = w.queue, moves.low[row], moves.high[row]
    is_mixed = len(trees.sets) > 0  # whether anything but plain numbers can come up
    for bound in low:
        is_mixed |= math.isnan(bound)
    head, tail, count = U(0), U(0), U(len(trees.roots))
    for t in range(len(trees.roots)):
        w.slots[2 * t].below, w.slots[2 * t].above, w.slots[2 * t + 1].best = ~trees.roots[t], -1, CLOSED
        queue[tail].node, queue[tail].slot, queue[tail].tree = trees.roots[t], 2 * t, t
        tail += U(trees.value.shape[1] > 1 or trees.output[t] == own or trees.output[t] == target)
    while head < tail:
        level = queue[head:tail]
        head = tail
        for step in level:
            node = trees.nodes[step.node]
            is_split, j = node.feature != LEAF, U(max(node.feature, 0))
            left, right = low[j] <= node.threshold, high[j] > node.threshold
            if is_mixed and ((node.subset >= 0) | math.isnan(low[j])) & is_split:
                left, right = _open_sides(trees, moves, row, node)
            step.left, step.right = node.left, node.right
            step.goes_left, step.goes_right = left & is_split, right & is_split
        for step in level:
            n, slot, tree, left, right = step.node, step.slot, step.tree, U(step.goes_left), U(step.goes_right)
            is_fork = left & right
            w.forks[count].node, w.forks[count].tree, w.slots[count + count].above = n, tree, slot
            w.slots[slot].below = _pick(is_fork, count, ~np.int32(n))
            slot = _pick(is_fork, count + count, slot)
            queue[tail].node, queue[tail].slot, queue[tail].tree = step.left, slot, tree
            tail += left
            queue[tail].node, queue[tail].slot, queue[tail].tree = step.right, slot + is_fork, tree
            tail += right
            count += is_fork
    w.tally[0].forks = count


@compiled(allocates=False, inline=True)
def _pick(flag: Any, if_set: Any, otherwise: Any) -> Any:
    """`if_set if flag else otherwise`, by arithmetic, so that it compiles to no branch."""
    return np.uint32(otherwise) ^ ((np.uint32(if_set) ^ np.uint32(otherwise)) * flag)


@compiled(allocates=False)
def weigh_forks(trees: Trees, own: int, target: int, w: Workspace) -> None:
    """Give each slot the best gain below it. Trees without a fork add up to `tally.fixed`."""
    slots, tally = w.slots, w.tally[0]
    for k in range(tally.forks - 1, len(trees.roots) - 1, -1):
        t, left, right = w.forks[k].tree, slots[2 * k], slots[2 * k + 1]
        _weigh_leaf(trees, t, own, target, left)
        _weigh_leaf(trees, t, own, target, right)
        right.above, parent = left.above, slots[left.above]
        parent.best = max(left.best, right.best)
        if (
            left.best == right.best
            and max(left.below, right.below) < 0
            and leaf_score(trees, t, ~left.below, own) == leaf_score(trees, t, ~right.below, own)
            and leaf_score(trees, t, ~left.below, target) == leaf_score(trees, t, ~right.below, target)
        ):  # a fork between equal leaves decides nothing, so it becomes a leaf
            parent.below, w.forks[k].node = left.below, -1
    tops, fixed = 0, trees.base[target] - trees.base[own]
    for t in range(len(trees.roots)):
        top = slots[2 * t]
        _weigh_leaf(trees, t, own, target, top)
        w.tops[tops] = 2 * t
        tops += top.below >= 0
        fixed += top.best * (top.below < 0)
    tally.fixed, tally.tops = fixed, tops


@compiled(allocates=False, inline=True)
def _weigh_leaf(trees: Trees, tree: int, own: int, target: int, slot: Any) -> None:
    leaf = max(~slot.below, 0)
    gain = leaf_score(trees, tree, leaf, target) - leaf_score(trees, tree, leaf, own)
    slot.best = gain if slot.below < 0 else slot.best


@compiled(allocates=False)
def list_options(trees: Trees, index: Index, moves: PackedMoves, row: int, budget: float, w: Workspace) -> None:
    """Give each variable that has forks its options, with a dummy option at each end.

    Option o holds the chain of forks that are cut just before it. Forks on STATES are chained to their variable.
    """
    for variable in w.variables:
        variable.forks, variable.least, variable.most = 0, len(index.threshold), -1
    for k in range(len(trees.roots), w.tally[0].forks):
        fork = w.forks[k]
        if fork.node < 0:
            continue
        column = moves.columns[trees.nodes[fork.node].feature]
        variable = w.variables[column.variable]
        fork.variable, fork.cut = column.variable, -1
        if column.kind == STATES:
            fork.next, variable.forks = variable.forks, k
        else:
            split = index.split[fork.node]
            fork.next, w.on_split[split] = w.on_split[split], k
            variable.least, variable.most = min(variable.least, split), max(variable.most, split)

    count = moving = 0
    for v in range(len(w.variables)):
        variable = w.variables[v]
        if variable.forks == 0 and variable.most < 0:
            continue
        w.moving[moving], variable.start = v, count
        moving += 1
        w.options[count].forks = 0
        count = _add_option(w, count, math.nan, math.inf, -1)
        if moves.columns[v].kind == STATES:
            for entry in range(moves.first[v, row], moves.first[v, row + 1]):
                count = _add_option(w, count, math.nan, moves.cost[entry], entry)
        else:
            count = _list_numbers(index, moves, row, v, budget, w, count)
        count = variable.stop = _add_option(w, count, math.nan, math.inf, -1)
    w.tally[0].moving = moving


@compiled(allocates=False, inline=True)
def _list_numbers(index: Index, moves: PackedMoves, row: int, v: int, budget: float, w: Workspace, count: int) -> int:
    """One option for each stretch between the forks' thresholds in which the row can afford a value."""
    variable, column, x, after = w.variables[v], moves.columns[v], moves.x[row, v], -math.inf
    entry = 0 if column.kind == RANGE else moves.first[v, row]
    for split in range(variable.least, variable.most + 2):
        is_last = split > variable.most
        if not is_last and w.on_split[split] == 0:
            continue
        up_to, value, cost = math.inf if is_last else index.threshold[split], x, math.inf
        if column.kind == RANGE:
            value = above(after, column.grid) if x <= after else at_most(up_to, column.grid) if x > up_to else x
            if after < value <= up_to and moves.low[row, v] <= value <= moves.high[row, v]:
                move = abs(value - x) / column.unit  # the cost is `metric.column_costs`, for one value
                cost = move if moves.power == 1 else min(move * move, HUGE) if moves.power == 2 else 1.0 * (value != x)
        else:
            while entry < moves.first[v, row + 1] and moves.entries[entry, 0] <= up_to:
                if moves.cost[entry] < cost:
                    value, cost = moves.entries[entry, 0], moves.cost[entry]
                entry += 1
        if cost <= budget and cost < math.inf:
            count = _add_option(w, count, value, cost, -1)
        if not is_last:
            k, w.on_split[split] = w.on_split[split], 0
            while k:
                fork = w.forks[k]
                fork.cut = count
                w.options[count].forks, fork.next, k = k, w.options[count].forks, fork.next
        after = up_to
    return count


@compiled(allocates=False, inline=True)
def _add_option(w: Workspace, count: int, value: float, cost: float, entry: int) -> int:
    option = w.options[count]
    option.value, option.cost, option.entry = value, cost, entry
    option.left = option.right = option.loss = 0.0
    w.options[count + 1].forks = 0
    return count + 1


@compiled(allocates=False)
def narrow(trees: Trees, moves: PackedMoves, w: Workspace, v: int, start: int, stop: int) -> None:
    """Keep only the options from `start` to `stop`, and close the sides of forks that no longer have one."""
    variable, tally = w.variables[v], w.tally[0]
    run = w.runs[tally.runs]
    run.variable, run.start, run.stop = v, variable.start, variable.stop
    tally.runs += 1
    for cut in range(variable.start + 1, start + 1):
        _close_chain(w, w.options[cut].forks, 0)
    for cut in range(stop, variable.stop):
        _close_chain(w, w.options[cut].forks, 1)
    variable.start, variable.stop = start, stop
    k = variable.forks
    while k:
        going_left, node = 0, trees.nodes[w.forks[k].node]
        for o in range(start, stop):
            going_left += state_goes_left(trees, moves, node, w.options[o].entry)
        if going_left == 0 or going_left == stop - start:
            _close(w, 2 * k + (going_left > 0))
        k = w.forks[k].next


@compiled(allocates=False, inline=True)
def _close_chain(w: Workspace, k: int, side: int) -> None:
    while k:
        _close(w, 2 * k + side)
        k = w.forks[k].next


@compiled(allocates=False, inline=True)
def _close(w: Workspace, slot: int) -> None:
    """Close a slot, and lower the best gain of those above it."""
    best, tally = CLOSED, w.tally[0]
    while slot >= 0 and best < w.slots[slot].best:
        undo = w.undos[tally.undos]
        undo.slot, undo.best = slot, w.slots[slot].best
        tally.undos += 1
        w.slots[slot].best = best
        best, slot = max(best, w.slots[slot ^ 1].best), w.slots[slot].above


@compiled(allocates=False)
def rewind(w: Workspace, undos: int, runs: int) -> None:
    """Take back every `narrow` since the tally stood at these counts."""
    tally = w.tally[0]
    for i in range(tally.undos - 1, undos - 1, -1):
        w.slots[w.undos[i].slot].best = w.undos[i].best
    for i in range(tally.runs - 1, runs - 1, -1):
        run = w.runs[i]
        w.variables[run.variable].start, w.variables[run.variable].stop = run.start, run.stop
    tally.undos, tally.runs = undos, runs

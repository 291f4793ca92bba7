"""Branch and bound for a point, within a row's reach, at which another class beats the row's own.

Each tree's best open leaf gives a bound, and a branch whose bound falls short is dropped. Otherwise `branching` picks
the options that suit those leaves best. If they are no witness, it names the cut to branch on.
"""

import math
from typing import Any

import numpy as np

from paperlib.compiled import compiled
from paperlib.ensemble import VOTE_STEP, VOTES, Trees, add, adds_exactly, goes_left, score_row
from paperlib.exact.branching import choose_cut, choose_options, count_regrets
from paperlib.exact.layout import STATES, Index, PackedMoves, Workspace
from paperlib.exact.problem import gather_forks, leaf_score, list_options, narrow, rewind, state_goes_left, weigh_forks

ROBUST, VULNERABLE, UNKNOWN, MISCLASSIFIED = range(4)


@compiled(allocates=False)
def search_rows(
    trees: Trees,
    index: Index,
    moves: PackedMoves,
    tasks: np.ndarray,
    clock: np.ndarray,
    w: Workspace,
    witness: np.ndarray,
) -> None:
    """Write each task's answer, and the witness of each row that has one."""
    for row in range(len(tasks)):
        task = tasks[row]
        task.answer, w.tally[0].deadline = ROBUST, clock[0] + task.seconds
        if len(w.scores) > 2:
            score_row(trees, moves.x[row], w.scores)
        for _ in range(len(w.scores) - 1):
            task.target = _runner_up(w.scores, task.own)
            answer = _try_target(trees, index, moves, row, task, clock, w) if clock[0] < math.inf else UNKNOWN
            task.answer = task.answer if answer == ROBUST else answer
            if answer == VULNERABLE:
                _write_choices(moves, w, witness[row])
            if answer in (VULNERABLE, MISCLASSIFIED):
                break
        task.seconds = w.tally[0].deadline - clock[0]


@compiled(allocates=False, inline=True)
def _runner_up(scores: np.ndarray, own: int) -> int:
    """The class with the highest score that has not been tried yet. It is marked as tried."""
    target = -1
    for k in range(len(scores)):
        if k != own and (target < 0 or scores[k] > scores[target]):
            target = k
    scores[target] = -math.inf
    return target


@compiled(allocates=False)
def _try_target(
    trees: Trees, index: Index, moves: PackedMoves, row: int, task: Any, clock: np.ndarray, w: Workspace
) -> int:
    """Search one row for a point at which `task.target` beats the row's own class."""
    # A gain under `need` surely loses, and one of `need + doubt` surely wins. Between them, rounding decides.
    tally = w.tally[0]
    tally.need, tally.doubt = task.lead - index.rounding, 2 * index.rounding
    if index.exact and task.lead == 0:  # gains are whole multiples of VOTE_STEP, and the first class wins a tie
        tally.need, tally.doubt = -VOTE_STEP / 2 if task.target < task.own else VOTE_STEP / 2, 0.0
    gather_forks(trees, moves, row, task.own, task.target, w)
    weigh_forks(trees, task.own, task.target, w)
    if _slack(w) < 0:
        return ROBUST
    if _wins_at(trees, task, w, moves.x[row]):
        return MISCLASSIFIED
    list_options(trees, index, moves, row, task.budget, w)
    tally.undos = tally.runs = 0
    for v in w.moving[: tally.moving]:
        narrow(trees, moves, w, v, w.variables[v].start + 1, w.variables[v].stop - 1)  # drop the dummies
        w.variables[v].choice = w.variables[v].start
    return _branch_and_bound(trees, moves, task, clock, w)


@compiled(allocates=False)
def _branch_and_bound(trees: Trees, moves: PackedMoves, task: Any, clock: np.ndarray, w: Workspace) -> int:
    tally, waiting = w.tally[0], 0
    while True:
        slack, v, cut = _slack(w), -1, 0
        if slack >= tally.doubt or (slack >= 0 and _might_win(trees, task, w)):
            if task.nodes <= 0 or clock[0] > tally.deadline or clock[0] == math.inf:
                return UNKNOWN
            task.nodes -= 1
            count_regrets(trees, moves, w)
            if choose_options(trees, moves, task.budget, slack, w):
                if tally.spent <= task.budget and _choices_win(trees, moves, task, w):
                    return VULNERABLE
                v, cut = choose_cut(moves, task.budget, w)
        if v >= 0:  # try the side with the chosen option, and leave the other for later
            variable, other = w.variables[v], w.branches[waiting]
            first, second = (variable.start, cut), (cut, variable.stop)
            if variable.choice >= cut:
                first, second = second, first
            other.variable, other.undos, other.runs = v, tally.undos, tally.runs
            other.start, other.stop = second
            waiting += 1
            narrow(trees, moves, w, v, first[0], first[1])
        elif waiting:
            waiting -= 1
            other = w.branches[waiting]
            rewind(w, other.undos, other.runs)
            narrow(trees, moves, w, other.variable, other.start, other.stop)
        else:
            return ROBUST


@compiled(allocates=False, inline=True)
def _slack(w: Workspace) -> float:
    """How much gain the best open leaves have to spare."""
    total = w.tally[0].fixed
    for top in w.tops[: w.tally[0].tops]:
        total += w.slots[top].best
    return total - w.tally[0].need


@compiled(allocates=False)
def _choices_win(trees: Trees, moves: PackedMoves, task: Any, w: Workspace) -> bool:
    """Whether the target wins when each variable takes its chosen option."""
    tally = w.tally[0]
    gain = tally.fixed
    for slot in w.tops[: tally.tops]:
        while w.slots[slot].below >= 0:
            k = w.slots[slot].below
            fork = w.forks[k]
            choice = w.variables[fork.variable].choice
            if fork.cut >= 0:
                slot = 2 * k + (choice >= fork.cut)
            else:
                slot = 2 * k + (not state_goes_left(trees, moves, trees.nodes[fork.node], w.options[choice].entry))
        gain += w.slots[slot].best
    if not tally.need <= gain < tally.need + tally.doubt:
        return gain >= tally.need
    _write_choices(moves, w, w.point)
    return _wins_at(trees, task, w, w.point)


@compiled(allocates=False)
def _wins_at(trees: Trees, task: Any, w: Workspace, x: np.ndarray) -> bool:
    """Whether the target wins at a point within reach, with the leaves added as the library adds them."""
    target, own, may_round = trees.base[task.target], trees.base[task.own], False
    for t in range(len(trees.roots)):
        below = w.slots[2 * t].below
        while below >= 0:
            node = trees.nodes[w.forks[below].node]
            below = w.slots[2 * below + (not goes_left(node, trees.sets, x[node.feature]))].below
        target = add(target, leaf_score(trees, t, ~below, task.target), trees.single)
        own = add(own, leaf_score(trees, t, ~below, task.own), trees.single)
        may_round = may_round or _may_round(trees, ~below)
    return _beats(trees, task, target, own, may_round)


@compiled(allocates=False)
def _might_win(trees: Trees, task: Any, w: Workspace) -> bool:
    """The bound in the library's own arithmetic. It is sound because a larger term never rounds to a smaller sum."""
    target, own, may_round = trees.base[task.target], trees.base[task.own], False
    for t in range(len(trees.roots)):
        most, least, waiting = -math.inf, math.inf, 1
        w.queue[0].slot = 2 * t
        while waiting:
            waiting -= 1
            slot = w.slots[w.queue[waiting].slot]
            if slot.best < w.slots[2 * t].best - w.tally[0].doubt:
                continue
            if slot.below >= 0:
                w.queue[waiting].slot, w.queue[waiting + 1].slot = 2 * slot.below, 2 * slot.below + 1
                waiting += 2
            else:
                most = max(most, leaf_score(trees, t, ~slot.below, task.target))
                least = min(least, leaf_score(trees, t, ~slot.below, task.own))
                may_round = may_round or _may_round(trees, ~slot.below)
        target, own = add(target, most, trees.single), add(own, least, trees.single)
    return _beats(trees, task, target, own, may_round)


@compiled(allocates=False, inline=True)
def _may_round(trees: Trees, leaf: int) -> bool:
    """Whether the model's `doubt` applies with this leaf."""
    return trees.link not in VOTES or not adds_exactly(trees.value[leaf])


@compiled(allocates=False, inline=True)
def _beats(trees: Trees, task: Any, target_score: float, own_score: float, may_round: bool) -> bool:
    target, own = target_score / trees.divisor, (own_score + task.lead) / trees.divisor
    if target > own or task.lead != 0:
        return target > own
    # The first class wins a tie. A near tie counts too if the library's rounding could tip it, and the replay decides.
    if task.target < task.own:
        return own - target <= trees.doubt[0] * may_round
    return own - target < trees.doubt[1] * may_round


@compiled(allocates=False)
def _write_choices(moves: PackedMoves, w: Workspace, x: np.ndarray) -> None:
    """Write the chosen value of each column that has forks."""
    for j in range(len(x)):
        column = moves.columns[j]
        variable = w.variables[column.variable]
        if variable.forks or variable.most >= 0:
            option = w.options[variable.choice]
            x[j] = moves.entries[option.entry, column.place] if column.kind == STATES else option.value

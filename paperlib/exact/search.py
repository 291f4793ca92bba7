"""Branch and bound for a point, within a row's reach, at which another class beats the row's own.

Each tree's best open leaf gives a bound, and a branch whose bound falls short is dropped. Otherwise `wishes` picks
the options that suit those leaves best. Either they are a witness, or it names the cut to branch on.
"""

import math
from typing import Any

import numpy as np

from paperlib.compiled import compiled
from paperlib.ensemble import VOTES, Trees, add, goes_left, score_row
from paperlib.exact.branching import choose_cut, choose_options, count_wishes
from paperlib.exact.layout import STATES, Index, Reach, Work
from paperlib.exact.problem import gather_forks, list_options, narrow, rewind, share, state_goes_left, weigh_forks

ROBUST, VULNERABLE, UNKNOWN, WRONG_ALREADY = range(4)


@compiled(allocates=False)
def search_rows(
    trees: Trees, index: Index, reach: Reach, tasks: np.ndarray, clock: np.ndarray, w: Work, witness: np.ndarray
) -> None:
    """Write each task's answer, and the witness of each row that has one."""
    for row in range(len(tasks)):
        task = tasks[row]
        task.answer, w.tally[0].deadline = ROBUST, clock[0] + task.seconds
        if len(w.scores) > 2:
            score_row(trees, reach.x[row], w.scores)
        for _ in range(len(w.scores) - 1):
            task.target = _runner_up(w.scores, task.own)
            answer = _try_target(trees, index, reach, row, task, clock, w) if clock[0] < math.inf else UNKNOWN
            task.answer = task.answer if answer == ROBUST else answer
            if answer == VULNERABLE:
                _write_choices(reach, w, witness[row])
            if answer in (VULNERABLE, WRONG_ALREADY):
                break
        task.seconds = w.tally[0].deadline - clock[0]


@compiled(allocates=False, inline=True)
def _runner_up(scores: np.ndarray, own: int) -> int:
    """The likeliest class not yet tried, which it strikes out."""
    target = -1
    for k in range(len(scores)):
        if k != own and (target < 0 or scores[k] > scores[target]):
            target = k
    scores[target] = -math.inf
    return target


@compiled(allocates=False)
def _try_target(trees: Trees, index: Index, reach: Reach, row: int, task: Any, clock: np.ndarray, w: Work) -> int:
    # A gain under `need` surely loses, and one of `need + doubt` surely wins. Between them, rounding decides.
    tally = w.tally[0]
    tally.need, tally.doubt = task.lead - index.rounding, 2 * index.rounding
    if index.exact and task.lead == 0:  # gains are whole multiples of 2 ** -10, and the first class wins a tie
        tally.need, tally.doubt = -(2.0**-11) if task.target < task.own else 2.0**-11, 0.0
    gather_forks(trees, reach, row, task.own, task.target, w)
    weigh_forks(trees, task.own, task.target, w)
    if _slack(w) < 0:
        return ROBUST
    if _wins_at(trees, task, w, reach.x[row]):
        return WRONG_ALREADY
    list_options(trees, index, reach, row, task.budget, w)
    tally.undos = tally.runs = 0
    for v in w.moving[: tally.moving]:
        narrow(trees, reach, w, v, w.variables[v].start + 1, w.variables[v].stop - 1)  # drop the dummies
        w.variables[v].choice = w.variables[v].start
    return _branch_and_bound(trees, reach, task, clock, w)


@compiled(allocates=False)
def _branch_and_bound(trees: Trees, reach: Reach, task: Any, clock: np.ndarray, w: Work) -> int:
    tally, waiting = w.tally[0], 0
    while True:
        slack, v, cut = _slack(w), -1, 0
        if slack >= tally.doubt or (slack >= 0 and _might_win(trees, task, w)):
            if task.nodes <= 0 or clock[0] > tally.deadline or clock[0] == math.inf:
                return UNKNOWN
            task.nodes -= 1
            count_wishes(trees, reach, w)
            if choose_options(trees, reach, task.budget, slack, w):
                if tally.spent <= task.budget and _choices_win(trees, reach, task, w):
                    return VULNERABLE
                v, cut = choose_cut(reach, task.budget, w)
        if v >= 0:  # try the side with the chosen option, and leave the other for later
            variable, other = w.variables[v], w.branches[waiting]
            first, second = (variable.start, cut), (cut, variable.stop)
            if variable.choice >= cut:
                first, second = second, first
            other.variable, other.undos, other.runs = v, tally.undos, tally.runs
            other.start, other.stop = second
            waiting += 1
            narrow(trees, reach, w, v, first[0], first[1])
        elif waiting:
            waiting -= 1
            other = w.branches[waiting]
            rewind(w, other.undos, other.runs)
            narrow(trees, reach, w, other.variable, other.start, other.stop)
        else:
            return ROBUST


@compiled(allocates=False, inline=True)
def _slack(w: Work) -> float:
    """How much gain the best open leaves have to spare."""
    total = w.tally[0].fixed
    for top in w.tops[: w.tally[0].tops]:
        total += w.slots[top].best
    return total - w.tally[0].need


@compiled(allocates=False)
def _choices_win(trees: Trees, reach: Reach, task: Any, w: Work) -> bool:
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
                slot = 2 * k + (not state_goes_left(trees, reach, trees.nodes[fork.node], w.options[choice].entry))
        gain += w.slots[slot].best
    if not tally.need <= gain < tally.need + tally.doubt:
        return gain >= tally.need
    _write_choices(reach, w, w.point)
    return _wins_at(trees, task, w, w.point)


@compiled(allocates=False)
def _wins_at(trees: Trees, task: Any, w: Work, x: np.ndarray) -> bool:
    """Whether the target wins at a point within reach, with the leaves added as the library adds them."""
    ours, theirs, may_round = trees.base[task.target], trees.base[task.own], False
    for t in range(len(trees.roots)):
        below = w.slots[2 * t].below
        while below >= 0:
            node = trees.nodes[w.forks[below].node]
            below = w.slots[2 * below + (not goes_left(node, trees.sets, x[node.feature]))].below
        ours = add(ours, share(trees, t, ~below, task.target), trees.single)
        theirs = add(theirs, share(trees, t, ~below, task.own), trees.single)
        may_round = may_round or _may_round(trees, ~below)
    return _beats(trees, task, ours, theirs, may_round)


@compiled(allocates=False)
def _might_win(trees: Trees, task: Any, w: Work) -> bool:
    """The bound again, in the library's own arithmetic. Rounding never turns a larger term into a smaller sum."""
    ours, theirs, may_round = trees.base[task.target], trees.base[task.own], False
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
                most = max(most, share(trees, t, ~slot.below, task.target))
                least = min(least, share(trees, t, ~slot.below, task.own))
                may_round = may_round or _may_round(trees, ~slot.below)
        ours, theirs = add(ours, most, trees.single), add(theirs, least, trees.single)
    return _beats(trees, task, ours, theirs, may_round)


@compiled(allocates=False, inline=True)
def _may_round(trees: Trees, leaf: int) -> bool:
    """Whether the model's `doubt` applies with this leaf. Whole votes, halves and the like add up exactly."""
    if trees.link not in VOTES:
        return True
    for vote in trees.value[leaf]:  # noqa: SIM110, as Numba does not compile generator expressions
        if vote * 2**10 % 1:
            return True
    return False


@compiled(allocates=False, inline=True)
def _beats(trees: Trees, task: Any, target_score: float, own_score: float, may_round: bool) -> bool:
    ours, theirs = target_score / trees.divisor, (own_score + task.lead) / trees.divisor
    if ours > theirs or task.lead != 0:
        return ours > theirs
    # The first class wins a tie. A near tie counts too if the library's rounding could tip it, and the replay decides.
    if task.target < task.own:
        return theirs - ours <= trees.doubt[0] * may_round
    return theirs - ours < trees.doubt[1] * may_round


@compiled(allocates=False)
def _write_choices(reach: Reach, w: Work, x: np.ndarray) -> None:
    """Write the chosen value of each column that has forks."""
    for j in range(len(x)):
        column = reach.columns[j]
        variable = w.variables[column.variable]
        if variable.forks or variable.most >= 0:
            option = w.options[variable.choice]
            x[j] = reach.entries[option.entry, column.place] if column.kind == STATES else option.value

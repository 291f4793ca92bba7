"""Branch and bound for a point, within a row's reach, where another class beats its own.

Each tree's best open leaf gives a bound, and a branch whose bound falls short is dropped. Otherwise `branching` picks
the options that suit those leaves best. If they are no witness, it names the cut to branch on.

Every search takes `s`, which is None where one class has only to overtake another in a plain sum of leaves. Numba then
leaves out all that concerns `several_sums`. Likewise `t` is None unless formulas have `tied` some columns together.
"""

import math
from typing import Any

import numpy as np

from treeproof._support.compiled import compiled, helper
from treeproof.exact.kernel.branching import choose_cut, choose_options, count_regrets
from treeproof.exact.kernel.guesses import keep_guess
from treeproof.exact.kernel.layout import MISCLASSIFIED, ROBUST, UNKNOWN, VULNERABLE, PackedMoves, SplitIndex, Workspace
from treeproof.exact.kernel.problem import branch, is_spent, list_options, narrow, next_branch
from treeproof.exact.kernel.reach import Lanes, build_forks, write_trails
from treeproof.exact.kernel.relaxation import SumRanges
from treeproof.exact.kernel.several_sums import answer_by_ranges, reweigh
from treeproof.exact.kernel.tied import (
    AGAIN,
    LOST,
    OPEN,
    REFUTED,
    WON,
    choose_tied_cut,
    judge_guess,
    list_tied_options,
    propagate,
)
from treeproof.exact.kernel.winning import might_win, wins_at
from treeproof.model.trees import VOTE_STEP, Trees
from treeproof.threats.ties.layout import Ties


@compiled(allocates=False)
def search_rows(
    trees: Trees,
    index: SplitIndex,
    moves: PackedMoves,
    tasks: np.ndarray,
    clock: np.ndarray,
    lanes: Lanes,
    w: Workspace,
    s: SumRanges | None,
    t: Ties | None,
    witness: np.ndarray,
) -> None:
    """Write each task's answer, and the witness of each row that has one.

    A task without nodes is only set up. If its answer is UNKNOWN, the workspace has its problem for another method.
    """
    n_lanes = len(lanes.trails)
    for i in range(len(tasks)):
        task = tasks[i]
        if clock[0] == math.inf:
            task.answer = UNKNOWN
            continue
        if i % n_lanes == 0 and lanes.together:
            write_trails(trees, index, moves, tasks[i : i + n_lanes], lanes, s is None)
        task.deadline, x = clock[0] + task.seconds, moves.x[task.row]
        gain_at_row = build_forks(trees, x, task, lanes, i % n_lanes, w, s is None)
        if s is None:
            task.answer = _answer_by_bound(trees, index, task, w, x, gain_at_row)
        else:
            task.answer = answer_by_ranges(trees, task, w, s, x)
        if task.answer == UNKNOWN:
            list_options(index, moves, task.row, task.budget, w)
            if t is not None:
                list_tied_options(index, task.row, task.budget, w, t)
            task.answer = _branch_and_bound(trees, moves, task, clock, w, s, t, witness[task.row])
        task.seconds = task.deadline - clock[0]


@helper(inline=True)
def _answer_by_bound(
    trees: Trees, index: SplitIndex, task: Any, w: Workspace, x: np.ndarray, gain_at_row: float
) -> int:
    """Write the need, and give the answer that a row has before any search, or else UNKNOWN."""
    tally = w.tally[0]
    tally.need, tally.rounding_band = task.lead - index.rounding, 2 * index.rounding
    if index.exact and task.lead == 0 and not task.maximises:
        # Gains are whole multiples of VOTE_STEP, and the first class wins a tie.
        tally.need, tally.rounding_band = -VOTE_STEP / 2 if task.target < task.own else VOTE_STEP / 2, 0.0
    slack = leaf_slack(w)
    if task.maximises:
        task.bound = min(task.bound, task.lead + slack)  # which has the rounding added
    if slack < 0 or task.budget < 0:  # nothing undercuts a witness that is free
        return ROBUST
    return MISCLASSIFIED if gain_at_row >= tally.need and wins_at(trees, task, w, x) else UNKNOWN


@helper()
def _branch_and_bound(
    trees: Trees,
    moves: PackedMoves,
    task: Any,
    clock: np.ndarray,
    w: Workspace,
    s: SumRanges | None,
    t: Ties | None,
    witness: np.ndarray,
) -> int:
    tally = w.tally[0]
    tally.undos = tally.runs = tally.branches = 0
    for v in w.moving[: tally.moving]:
        variable = w.variables[v]
        narrow(w, v, variable.start + 1, variable.stop - (variable.blank < 0))  # drop the dummies
        variable.choice = variable.start
    while True:
        v, cut = first_cut(task, w, t)
        if v == REFUTED or not is_open(trees, task, w, s):
            v = -1
        elif is_spent(task, clock):
            return UNKNOWN
        elif v >= 0:
            task.nodes -= 1
        elif trim_options(task, w):
            outcome = judge(trees, moves, task, clock, w, s, t, witness)
            if outcome == WON:
                return VULNERABLE
            if outcome == AGAIN:
                continue
            if outcome == LOST:
                v, cut = cut_for_ties(w, t)
                if v < 0:
                    v, cut = choose_cut(task.budget, w)
        if v >= 0:
            branch(w, v, cut)
        if not next_branch(w):
            return final_answer(t)


@helper(inline=True)
def is_open(trees: Trees, task: Any, w: Workspace, s: SumRanges | None) -> bool:
    """Whether the best open leaves could win between them."""
    if s is None:
        slack = leaf_slack(w)
        return slack >= w.tally[0].rounding_band or (slack >= 0 and might_win(trees, task, w))
    return reweigh(trees, task, w, s) and leaf_slack(w) >= 0


@helper(inline=True)
def first_cut(task: Any, w: Workspace, t: Ties | None) -> tuple[int, int]:
    """Hold a branch to its formulas, if it has any. See `propagate`."""
    if t is None:
        return OPEN, 0
    return propagate(task, w, t)


@helper(inline=True)
def judge(
    trees: Trees,
    moves: PackedMoves,
    task: Any,
    clock: np.ndarray,
    w: Workspace,
    s: SumRanges | None,
    t: Ties | None,
    witness: np.ndarray,
) -> int:
    """What becomes of a guess. After a witness, a task that minimises or maximises bounds the same branch again."""
    if t is None:
        outcome = WON if keep_guess(trees, moves, task, w, s, witness) else LOST
    else:
        outcome = judge_guess(trees, moves, task, clock, w, s, t, witness)
    return AGAIN if outcome == WON and (task.minimises or task.maximises) else outcome


@helper(inline=True)
def cut_for_ties(w: Workspace, t: Ties | None) -> tuple[int, int]:
    """A cut that the formulas ask for, or else variable -1."""
    if t is None:
        return -1, 0
    return choose_tied_cut(w, t)


@helper(inline=True)
def final_answer(t: Ties | None) -> int:
    """The answer once no branch is left."""
    if t is None:
        return ROBUST
    return UNKNOWN if t.state[0].has_doubt else ROBUST


@helper(inline=True)
def trim_options(task: Any, w: Workspace) -> bool:
    """Drop the options that the bound rules out, and guess among the rest. False if a variable has none left."""
    task.nodes -= 1
    count_regrets(w)
    return choose_options(task.budget, leaf_slack(w), w)


@helper(inline=True)
def leaf_slack(w: Workspace) -> float:
    """How much gain the best open leaves have to spare."""
    total = w.tally[0].fixed
    for top in w.tops[: w.tally[0].tops]:
        total += w.slots[top].best
    return total - w.tally[0].need

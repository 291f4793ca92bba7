"""The search when more than two classes' scores matter: one class has to beat all others, or a softmax is bounded.

In each branch, the open leaves give every score a range. Within those ranges, a point can win only if some weighted
sum of the scores is large enough. That sum becomes the gain, and the search with tolls takes its usual step on it.

- To beat all others, the target has to beat every mixture of them. The mixture leans to the recent guesses' winners.
- The target's log-odds are concave in the scores, and so lie under their tangent plane at the last guess.
- The odds against the target are a sum of exponentials, and each of those lies under its chord.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from paperlib.compiled import compiled, helper
from paperlib.ensemble import Trees, add, score_row
from paperlib.exact.layout import (
    BEAT_ALL,
    CLOSED,
    LOWER_ODDS,
    RAISE_ODDS,
    ROBUST,
    UNKNOWN,
    VULNERABLE,
    Index,
    PackedMoves,
    Workspace,
)
from paperlib.exact.problem import branch, is_spent, next_branch
from paperlib.exact.pruning import Pruned, prune
from paperlib.exact.search import plain_slack, trim_options
from paperlib.exact.toll_search import ROUNDS, choose_cells, choose_live_cut, cost_step, reset_tolls, spendable
from paperlib.exact.tolls import shared_slack
from paperlib.exact.winning import beats, chosen_cost, write_choices, write_witness

LEANING = 0.3  # the weight that each guess gives to the class which is best there
TOLERANCE = 1e-9  # log-odds that are this close to the best so far are no improvement


class Scores(NamedTuple):
    """Scratch space, with an entry for each class."""

    low: np.ndarray
    high: np.ndarray
    guess: np.ndarray  # the scores at the last guess
    mixture: np.ndarray
    weight: np.ndarray  # of each score in the gain
    tree_low: np.ndarray
    tree_high: np.ndarray


def scores_for(trees: Trees) -> Scores:
    return Scores(*np.zeros((len(Scores._fields), len(trees.base))))


@compiled(allocates=False)
def search_all_classes(
    trees: Trees,
    index: Index,
    moves: PackedMoves,
    task: Any,
    clock: np.ndarray,
    w: Workspace,
    p: Pruned,
    s: Scores,
    witness: np.ndarray,
) -> None:
    """As `search_with_tolls`, for a task whose aim is not OVERTAKE."""
    tally, step = w.tally[0], cost_step(w)
    task.deadline, task.answer = clock[0] + task.seconds, UNKNOWN
    _bound_scores(trees, w, s)
    if task.maximises:
        task.bound = min(task.bound, _best_odds(trees, task, s.low, s.high) + TOLERANCE)
    score_row(trees, moves.x[task.row], s.guess)
    _lean(task, s, 1.0)
    reset_tolls(s.high[task.target] - s.low[task.target], w, p)
    while task.answer == UNKNOWN and not is_spent(task, clock):
        v, cut = -1, 0
        _bound_scores(trees, w, s)
        if _could_win(trees, task, s.low, s.high):
            _set_gains(trees, w, s, _weigh(trees, task, s) - 2 * index.rounding)
            is_left = plain_slack(w) >= 0 and trim_options(task, w) and plain_slack(w) >= 0
            is_kept = is_left and _keep_witness(trees, moves, task, w, s, witness)
            if is_left and not is_kept and prune(spendable(task.budget, step), w, p):
                slack, runs = shared_slack(task, w, p, tally.need - tally.fixed, ROUNDS), tally.runs
                if not slack < 0:
                    choose_cells(w, p, slack)
                    is_kept = _keep_witness(trees, moves, task, w, s, witness)
                    v, cut = choose_live_cut(w, p)
                    if v < 0 and tally.runs > runs and not is_kept:
                        continue
            if is_kept:
                task.answer = UNKNOWN if task.minimises or task.maximises else VULNERABLE
                continue
        if v >= 0:
            branch(w, v, cut)
        if not next_branch(w):
            task.answer = ROBUST
    task.seconds = task.deadline - clock[0]


@helper()
def _keep_witness(trees: Trees, moves: PackedMoves, task: Any, w: Workspace, s: Scores, witness: np.ndarray) -> bool:
    """Learn from the chosen options' scores, and write those options as the witness if they are one."""
    for j in range(len(w.point)):
        w.point[j] = moves.x[task.row, j]
    write_choices(moves, w, w.point)
    score_row(trees, w.point, s.guess)
    _lean(task, s, LEANING)
    cost = chosen_cost(task, w)
    if math.isnan(cost) or not _could_win(trees, task, s.guess, s.guess):
        return False
    write_witness(moves, task, w, cost, witness)
    if task.maximises:
        task.lead = _best_odds(trees, task, s.guess, s.guess)
    return True


@helper()
def _bound_scores(trees: Trees, w: Workspace, s: Scores) -> None:
    """Each class's least and greatest score over the open leaves, added as the library adds them."""
    for c in range(len(trees.base)):
        s.low[c] = s.high[c] = trees.base[c]
    for t in range(len(trees.roots)):
        at, width = 2 * t, trees.value.shape[1]
        for j in range(width):
            s.tree_low[j], s.tree_high[j] = math.inf, -math.inf
        while at >= 0:
            slot = w.slots[at]
            if slot.best > CLOSED:
                if slot.below >= 0:
                    at = 2 * slot.below
                    continue
                for j in range(width):
                    value = trees.value[~slot.below, j]
                    s.tree_low[j], s.tree_high[j] = min(s.tree_low[j], value), max(s.tree_high[j], value)
            while at % 2:  # climb out of right sides, and then go on with the next one
                at = w.slots[at].above
            at = -1 if at == 2 * t else at + 1
        for j in range(width):
            c = trees.output[t] + j
            s.low[c], s.high[c] = (
                add(s.low[c], s.tree_low[j], trees.single),
                add(s.high[c], s.tree_high[j], trees.single),
            )


@helper()
def _could_win(trees: Trees, task: Any, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether the best corner of these ranges of scores wins."""
    if not low[task.target] <= high[task.target]:  # some tree has no open leaf
        return False
    if task.aim != BEAT_ALL:
        return _best_odds(trees, task, low, high) > task.lead + TOLERANCE
    own, wins = task.own, True
    for rival in range(len(low)):
        task.own = rival  # which tells `beats` who wins a tie
        wins &= rival == task.target or beats(trees, task, high[task.target], low[rival], True)
    task.own = own
    return wins


@helper()
def _best_odds(trees: Trees, task: Any, low: np.ndarray, high: np.ndarray) -> float:
    """The greatest lead within these ranges: the target's log-odds, or for LOWER_ODDS their negative."""
    mine, others = (low, high) if task.aim == LOWER_ODDS else (high, low)
    rate, top, total = trees.slope / trees.divisor, -math.inf, 0.0
    for c in range(len(others)):
        top = top if c == task.target else max(top, others[c])
    for c in range(len(others)):
        total += 0.0 if c == task.target else math.exp(rate * (others[c] - top))
    log_odds = rate * (mine[task.target] - top) - math.log(total)
    return -log_odds if task.aim == LOWER_ODDS else log_odds


@helper()
def _lean(task: Any, s: Scores, share: float) -> None:
    """Move the mixture towards the best of the other classes at the last guess."""
    best = 1 if task.target == 0 else 0
    for c in range(len(s.guess)):
        s.mixture[c] *= 1 - share
        best = c if c != task.target and s.guess[c] > s.guess[best] else best
    s.mixture[best] += share


@helper()
def _weigh(trees: Trees, task: Any, s: Scores) -> float:
    """Write the scores' weights, and give the weighted sum that every winning point of this branch reaches.

    The other classes' weights add up to 1 or to -1, and the target's is the opposite. Each class has a `height`:
    its share of the mixture, or its term exp(rate * score) of the softmax. Over a range of this `width` that ends at
    that height, an exponential's chord has the slope height * (1 - exp(-width)) / width. `at_corner` is the sum of
    the chords' slopes times the greatest leads over the target, where the chords add up to `odds`.
    """
    target, rate, top, total = task.target, trees.slope / trees.divisor, -math.inf, 0.0
    for c in range(len(s.weight)):  # where each rival stands, for the exponentials
        s.weight[c] = s.high[c] if task.aim == LOWER_ODDS else min(max(s.guess[c], s.low[c]), s.high[c])
        top = top if c == target else max(top, s.weight[c])
    odds = at_corner = 0.0
    for c in range(len(s.weight)):
        height = 0.0 if c == target else s.mixture[c] if task.aim == BEAT_ALL else math.exp(rate * (s.weight[c] - top))
        width = rate * (s.high[c] - s.low[c] + s.high[target] - s.low[target]) if task.aim == LOWER_ODDS else 0.0
        s.weight[c] = height * (-math.expm1(-width) / width if width > 0 else 1.0)  # a chord's slope
        odds, total, at_corner = (
            odds + height,
            total + s.weight[c],
            at_corner + s.weight[c] * (s.high[c] - s.low[target]),
        )
    entropy, sign = 0.0, 1.0 if task.aim == LOWER_ODDS else -1.0
    for c in range(len(s.weight)):
        share = s.weight[c] / total
        s.weight[c], entropy = sign * share, entropy - (share * math.log(share) if share > 0 else 0.0)
    s.weight[target] = -sign
    if task.aim == BEAT_ALL:
        return task.lead
    if task.aim == RAISE_ODDS:  # the log-sum-exp of the scores is at least a mixture of them, plus its entropy
        return (task.lead + TOLERANCE + entropy) / rate
    # The odds against the target are in units of their largest term at the best corner, so that nothing overflows.
    needed = math.exp(task.lead + TOLERANCE - rate * (top - s.low[target]))
    return (at_corner - (odds - needed) / rate) / total


@helper()
def _set_gains(trees: Trees, w: Workspace, s: Scores, need: float) -> None:
    """Give every open slot its best gain by the new weights. A fork comes after those below it, and the tops last."""
    tally, n_trees = w.tally[0], len(trees.roots)
    tally.need, tally.fixed = need, 0.0
    for c in range(len(trees.base)):
        tally.fixed += s.weight[c] * trees.base[c]
    for i in range(tally.forks):
        k = (i + n_trees) % tally.forks
        t = k if k < n_trees else w.forks[k].tree
        for slot in w.slots[2 * k : 2 * k + 2]:
            if slot.best > CLOSED and slot.below >= 0:
                slot.best = max(w.slots[2 * slot.below].best, w.slots[2 * slot.below + 1].best)
            elif slot.best > CLOSED:
                slot.best = 0.0
                for j in range(trees.value.shape[1]):
                    slot.best += s.weight[trees.output[t] + j] * trees.value[~slot.below, j]
                tally.fixed += slot.best if k < n_trees else 0.0

"""What the search does where more than two sums matter: with a goal among several classes, a softmax, or a head.

In each branch, the open leaves give every sum a range. Within those ranges, a point can win only if some weighted sum
of the sums is large enough. That becomes the gain, and the search takes its usual step on it.

- To beat all others, the target has to beat every mixture of them. The mixture leans to the recent guesses' winners.
- The target's log-odds are concave in the scores, and so lie under their tangent plane at the last guess.
- The odds against the target are a sum of exponentials, and each of those lies under its chord.
- A head's scores are traced back to its sums in `relaxation`.
"""

import math
from typing import Any

import numpy as np

from treeproof._support.compiled import helper
from treeproof.exact.kernel.curve_cuts import forget_cuts
from treeproof.exact.kernel.layout import (
    BEAT_ALL,
    CLOSED,
    LOWER_ODDS,
    MISCLASSIFIED,
    OVERTAKE,
    ROBUST,
    UNKNOWN,
    PackedMoves,
    U,
    Workspace,
)
from treeproof.exact.kernel.problem import leaf_at
from treeproof.exact.kernel.relaxation import SumRanges, relax
from treeproof.exact.kernel.winning import beats, chosen_cost, write_choices, write_witness
from treeproof.model.evaluation import add
from treeproof.model.head import bound_units
from treeproof.model.trees import Trees

LEANING = 0.3  # the weight that the mixture and the anchors give to each new guess
TOLERANCE = 1e-9  # log-odds that are this close to the best so far are no improvement


@helper()
def answer_by_ranges(trees: Trees, task: Any, w: Workspace, s: SumRanges, x: np.ndarray) -> int:
    """The answer that a row has before any search, or else UNKNOWN."""
    forget_cuts(s)
    _bound_sums(trees, w, s)
    if task.maximises:
        task.bound = min(task.bound, _best_lead(trees, task, s, s.low, s.high) + TOLERANCE * (task.aim != OVERTAKE))
    if task.budget < 0 or not _could_win(trees, task, s, s.low, s.high):
        return ROBUST
    _guess(trees, task, w, s, x, 1.0)
    is_won = task.aim == OVERTAKE and _could_win(trees, task, s, s.guess_low, s.guess_high)
    return MISCLASSIFIED if is_won else UNKNOWN


@helper()
def reweigh(trees: Trees, task: Any, w: Workspace, s: SumRanges) -> bool:
    """Write this branch's gains and its need. False if its ranges already rule out a win."""
    if not _bound_sums(trees, w, s) or not _could_win(trees, task, s, s.low, s.high):
        return False
    for v in range(len(s.weight)):
        s.weight[v] = 0.0
    if task.aim > BEAT_ALL:
        need = _weigh_odds(trees, task, s)
    else:
        for k, output in enumerate(s.head.outputs):
            share = s.mixture[k] if task.aim == BEAT_ALL else 1.0 * (k == task.own)
            s.weight[output] += 1.0 if k == task.target else -share
        need = task.lead - max(trees.tie_tolerance) * trees.divisor
    _set_gains(trees, w, s, relax(s, need))
    return True


@helper()
def keep_if_wins(trees: Trees, moves: PackedMoves, task: Any, w: Workspace, s: SumRanges, witness: np.ndarray) -> bool:
    """Learn from the chosen options' scores, and write those options as the witness if they are one."""
    write_choices(moves, w, w.point)
    _guess(trees, task, w, s, w.point, LEANING)
    cost = chosen_cost(task, w)
    if math.isnan(cost) or not _could_win(trees, task, s, s.guess_low, s.guess_high):
        return False
    write_witness(moves, task, w, cost, witness)
    if task.maximises:
        task.lead = _best_lead(trees, task, s, s.guess_low, s.guess_high)
    return True


@helper()
def _guess(trees: Trees, task: Any, w: Workspace, s: SumRanges, x: np.ndarray, share: float) -> None:
    """Write the values at a point within reach, and move the mixture and the anchors by this share towards them."""
    for c in range(len(trees.base)):
        s.guess_low[c] = s.guess_high[c] = trees.base[c]
    for t in range(len(trees.roots)):
        leaf = leaf_at(trees, w, t, x)
        for j in range(trees.value.shape[1]):
            c = trees.output[t] + j
            s.guess_low[c] = s.guess_high[c] = add(s.guess_low[c], trees.value[leaf, j], s.head.float32[c])
    bound_units(s.head, s.guess_low, s.guess_high, s.guess_inputs, 1.0)
    for u in range(len(s.head.units)):
        s.anchor[u] = (1 - share) * s.anchor[u] + share * s.guess_inputs[u].least
    best, outputs = 1 if task.target == 0 else 0, s.head.outputs
    for k in range(len(outputs)):
        s.mixture[k] *= 1 - share
        best = k if k != task.target and s.guess_low[outputs[k]] > s.guess_low[outputs[best]] else best
    s.mixture[best] += share


@helper()
def _bound_sums(trees: Trees, w: Workspace, s: SumRanges) -> bool:
    """Write each value's range over the open leaves, added as the library adds them. False if a tree has none."""
    n_trees, n_forks, spare = len(trees.roots), w.tally[0].forks, len(s.is_open) - 1
    for c in range(len(trees.base)):
        s.low[c] = s.high[c] = trees.base[c]
    for j in range(trees.value.shape[1]):
        for t in range(n_trees):
            s.tree_low[t], s.tree_high[t], s.is_open[t] = math.inf, -math.inf, True
        # The tops go first, and each fork before those below it. No step has a branch for the processor to guess.
        for i in range(n_forks):
            k = U(i if i < n_trees else n_forks + n_trees - 1 - i)
            t = k if i < n_trees else U(w.forks[k].tree)
            for side in range(1 + (i >= n_trees)):
                slot = w.slots[k + k + U(side)]
                is_open, is_leaf = s.is_open[k] & (slot.best > CLOSED), slot.below < 0
                s.is_open[U(spare if is_leaf else slot.below)] = is_open
                value = trees.value[U(max(~slot.below, 0)), j]
                s.tree_low[t] = min(s.tree_low[t], value if is_open & is_leaf else math.inf)
                s.tree_high[t] = max(s.tree_high[t], value if is_open & is_leaf else -math.inf)
        for t in range(n_trees):
            c = trees.output[t] + j
            if s.tree_low[t] > s.tree_high[t]:
                return False
            s.low[c] = add(s.low[c], s.tree_low[t], s.head.float32[c])
            s.high[c] = add(s.high[c], s.tree_high[t], s.head.float32[c])
    return bound_units(s.head, s.low, s.high, s.inputs, 1.0)


@helper()
def _could_win(trees: Trees, task: Any, s: SumRanges, low: np.ndarray, high: np.ndarray) -> bool:
    """Whether the best corner of these ranges wins."""
    if task.maximises:
        return _best_lead(trees, task, s, low, high) > task.lead + TOLERANCE * (task.aim != OVERTAKE)
    own, wins, outputs = task.own, True, s.head.outputs
    for rival in range(len(outputs)):
        if rival != task.target and (rival == own or task.aim == BEAT_ALL):
            task.own = rival  # which tells `beats` who wins a tie
            wins &= beats(trees, task, high[outputs[task.target]], low[outputs[rival]], True)
    task.own = own
    return wins


@helper()
def _best_lead(trees: Trees, task: Any, s: SumRanges, low: np.ndarray, high: np.ndarray) -> float:
    """The greatest lead within these ranges: over the row's own class, or else the log-odds or their negative."""
    if task.aim == OVERTAKE:
        return high[s.head.outputs[task.target]] - low[s.head.outputs[task.own]]
    mine, others = (low, high) if task.aim == LOWER_ODDS else (high, low)
    rate, top, total = trees.slope / trees.divisor, -math.inf, 0.0
    for c in range(len(others)):
        top = top if c == task.target else max(top, others[c])
    for c in range(len(others)):
        total += 0.0 if c == task.target else math.exp(rate * (others[c] - top))
    log_odds = rate * (mine[task.target] - top) - math.log(total)
    return -log_odds if task.aim == LOWER_ODDS else log_odds


@helper()
def _weigh_odds(trees: Trees, task: Any, s: SumRanges) -> float:
    """Write the weights of a softmax's scores, and give the weighted sum that every winning point here reaches.

    The other classes' weights add up to 1 or to -1, and the target's is the opposite. Each class has a `height`:
    its term exp(rate * score) of the softmax. Over a range of this `width` that ends at that height, an exponential's
    chord has the slope height * (1 - exp(-width)) / width. `at_corner` is the sum of the chords' slopes times the
    greatest leads over the target, where the chords add up to `odds`.
    """
    target, rate, top, total = task.target, trees.slope / trees.divisor, -math.inf, 0.0
    for c in range(len(s.weight)):  # where each rival stands, for the exponentials
        s.weight[c] = s.high[c] if task.aim == LOWER_ODDS else min(max(s.guess_low[c], s.low[c]), s.high[c])
        top = top if c == target else max(top, s.weight[c])
    odds = at_corner = 0.0
    for c in range(len(s.weight)):
        height = 0.0 if c == target else math.exp(rate * (s.weight[c] - top))
        width = rate * (s.high[c] - s.low[c] + s.high[target] - s.low[target]) if task.aim == LOWER_ODDS else 0.0
        s.weight[c] = height * (-math.expm1(-width) / width if width > 0 else 1.0)  # a chord's slope
        odds, total = odds + height, total + s.weight[c]
        at_corner += s.weight[c] * (s.high[c] - s.low[target])
    entropy, sign = 0.0, 1.0 if task.aim == LOWER_ODDS else -1.0
    for c in range(len(s.weight)):
        share = s.weight[c] / total
        s.weight[c], entropy = sign * share, entropy - (share * math.log(share) if share > 0 else 0.0)
    s.weight[target] = -sign
    if task.aim != LOWER_ODDS:  # the log-sum-exp of the scores is at least a mixture of them, plus its entropy
        return (task.lead + TOLERANCE + entropy) / rate
    # The odds against the target are in units of their largest term at the best corner, so that nothing overflows.
    needed = math.exp(task.lead + TOLERANCE - rate * (top - s.low[target]))
    return (at_corner - (odds - needed) / rate) / total


@helper()
def _set_gains(trees: Trees, w: Workspace, s: SumRanges, need: float) -> None:
    """Give every open slot its best gain by the new weights. A fork comes after those below it, and the tops last."""
    tally, n_trees = w.tally[0], len(trees.roots)
    tally.need, tally.rounding_band, tally.fixed = need, 0.0, 0.0
    for c in range(len(trees.base)):
        tally.fixed += s.weight[c] * trees.base[c]
    for i in range(n_trees, n_trees + tally.forks):
        k = U(i if i < tally.forks else i - tally.forks)
        first = trees.output[k if i >= tally.forks else U(w.forks[k].tree)]
        for side in range(1 + (i < tally.forks)):
            slot, gain = w.slots[k + k + U(side)], 0.0
            leaf, below = U(max(~slot.below, 0)), U(2 * max(slot.below, 0))
            for j in range(trees.value.shape[1]):
                gain += s.weight[U(first + j)] * trees.value[leaf, j]
            best = max(w.slots[below].best, w.slots[below + U(1)].best)
            slot.best = CLOSED if slot.best == CLOSED else gain if slot.below < 0 else best
    for t in range(n_trees):
        tally.fixed += w.slots[2 * t].best if w.slots[2 * t].below < 0 else 0.0

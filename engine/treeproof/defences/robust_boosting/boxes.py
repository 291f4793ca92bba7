"""The compiled steps of robust boosting: weigh the rows, find a box, add it to the scores.

A *box* is a list of *sides* `(axis, bin, above)`, each meaning `x > edge` if `above`, and else `x <= edge`.
Every row has two *views*: view `2 * row` is the row under attack, and view `2 * row + 1` is the clean row.
A box moves one class's score, so it helps some views and hurts the others. Which it does is the view's *role*.
The attacker's best reply is known exactly: a helped view counts as inside the box only if all of its interval is, and
a hurt view if any of it is.

The compiled functions write into arrays that Python allocates, since allocating them in Numba takes longer to compile.
"""

import math

import numpy as np
from numba import uint64

from treeproof._support.compiled import compiled, helper

HURT, HELPED = 0, 1
PRIOR = 6.0  # weight added to both parts of a split, which shrinks the steps that few rows support
TIE = 1e-9  # gains this close are equal, whatever order their sums were taken in


@compiled(allocates=False)
def weigh_views(
    odds: np.ndarray,
    y: np.ndarray,
    row_weight: np.ndarray,
    class_weights: np.ndarray,
    clean_weight: float,
    k: int,
    sign: int,
    bounded: float,
    weight: np.ndarray,
    role: np.ndarray,
    totals: np.ndarray,
) -> float:
    """Write the size of each view's gradient for class `k`, its role, and each role's total.

    Returns the gain that noise alone would give a box. `odds` holds exp(score). The loss goes from -log p to
    2 (1 - p) as `bounded` goes from 0 to 1. `row_weight` includes the `class_weights`, which make a row weigh
    more but add no evidence, and so enter the noise twice.
    """
    hurt = helped = squares = 0.0
    for row in range(len(y)):
        own, both = y[row], 0.0
        own_role = HELPED if (own == k) == (sign > 0) else HURT
        for clean in range(2):
            view, others = 2 * row + clean, 0.0
            for j in range(odds.shape[1]):
                others += odds[view, j] * (j != own)
            scale = 1 / (others + odds[view, own])
            slope = (others if own == k else odds[view, k]) * scale
            slope *= 1 - bounded + 2 * bounded * odds[view, own] * scale
            slope *= clean_weight if clean else 1 - clean_weight
            weight[view], role[view] = row_weight[row] * slope, own_role
            both += slope
        hurt += row_weight[row] * both * (own_role == HURT)
        helped += row_weight[row] * both * (own_role == HELPED)
        squares += row_weight[row] * class_weights[own] * both**2
    totals[HURT], totals[HELPED] = hurt, helped
    return squares / (hurt + helped + 1e-300)


@compiled(allocates=False)
def mean_loss(odds: np.ndarray, y: np.ndarray, row_weight: np.ndarray, clean_weight: float, is_bounded: bool) -> float:
    """The mean over the rows of the bounded loss 2 (1 - p), or else of the log loss."""
    loss = total = 0.0
    for view in range(len(odds)):
        all_odds, w = 0.0, row_weight[view // 2] * (clean_weight if view % 2 else 1 - clean_weight)
        for j in range(odds.shape[1]):
            all_odds += odds[view, j]
        p = odds[view, y[view // 2]] / all_odds
        loss, total = loss + w * (2 * (1 - p) if is_bounded else -math.log(p)), total + w
    return loss / total


def subsample(weight: np.ndarray, floor: float, start: float, sampled_weight: np.ndarray) -> np.ndarray:
    """Systematic sampling: keep each view heavier than `floor`, and one of the rest for each `floor` they add up to.

    Attacked and clean views are sampled separately. Returns the views kept, and writes their new weights.
    """
    views = np.empty(len(weight), np.int64)
    return views[: _subsample(weight, floor, np.full(2, start * floor), sampled_weight, views)]


@compiled(allocates=False)
def _subsample(
    weight: np.ndarray, floor: float, accumulated: np.ndarray, sampled_weight: np.ndarray, views: np.ndarray
) -> int:
    n = 0
    for view in range(len(weight)):
        light = weight[view] <= floor
        accumulated[view & 1] += weight[view] * light
        due = accumulated[view & 1] > floor
        accumulated[view & 1] -= floor * due
        views[n], sampled_weight[view] = view, max(weight[view], floor)
        n += due or not light
    return n


@helper(inline=True)
def _passes(ends: np.ndarray, view: int, own_role: int, side: np.ndarray) -> bool:
    """Whether a view is within a side: with both ends of its interval if it is helped, and with either if hurt."""
    return (ends[view, own_role ^ side[2], side[0]] > side[1]) == side[2]


@helper()
def _narrow(ends: np.ndarray, role: np.ndarray, views: np.ndarray, side: np.ndarray, parted: np.ndarray) -> int:
    """Write the views that stay inside when the box gains a side, then those that drop out. Return how many stay."""
    first, last = 0, len(views) - 1
    for view in views:
        stays = _passes(ends, view, role[view], side)
        parted[first] = parted[last] = view
        first, last = first + stays, last - (not stays)
    return first


@helper()
def _add_to_bins(
    ends: np.ndarray, role: np.ndarray, weight: np.ndarray, views: np.ndarray, sign: float, bins: np.ndarray
) -> None:
    """Add views to `bins[role, axis, bin, above]`, each at the end that decides a side of that kind."""
    for view in views:
        own_role, w = role[view], sign * weight[view]
        own, upper, lower = bins[own_role], ends[view, own_role], ends[view, 1 - own_role]
        for axis in range(uint64(ends.shape[2])):  # type: ignore[call-overload]
            own[axis, upper[axis], 0] += w
            own[axis, lower[axis], 1] += w


@helper(inline=True)
def _gain(hurt: float, helped: float, all_hurt: float, all_helped: float) -> float:
    """The fall in weighted squared error from separating inside from outside, or 0 if the box would do harm."""
    total, inside = all_hurt + all_helped, hurt + helped
    excess = max(helped * all_hurt - hurt * all_helped, 0.0)
    return 4 * excess * excess / (total * (inside + PRIOR) * (total - inside + PRIOR))


@helper()
def _best_side(bins: np.ndarray, sizes: np.ndarray, totals: np.ndarray, to_beat: float, side: np.ndarray) -> float:
    """Write the side with the greatest gain and give that gain, if it is over `to_beat`; else give 0."""
    all_hurt, all_helped = totals[HURT], totals[HELPED]
    hurt = helped = 0.0
    for place in range(bins.shape[2]):
        hurt, helped = hurt + bins[HURT, 0, place, 0], helped + bins[HELPED, 0, place, 0]
    best = to_beat = to_beat * (1 + TIE) + TIE
    for axis in range(len(sizes)):
        for above in range(2):
            a, b, step = hurt * above, helped * above, 1.0 - 2 * above
            first, last = -1, -1
            for t in range(uint64(sizes[axis, above])):
                a += step * bins[HURT, axis, t, above]
                b += step * bins[HELPED, axis, t, above]
                gain = _gain(a, b, all_hurt, all_helped)
                if gain > best * (1 - TIE):
                    if gain > best * (1 + TIE):
                        best, first, last = gain, np.int64(t), np.int64(t)  # type: ignore[assignment]
                    elif last == np.int64(t) - 1:
                        last += 1
            if first >= 0:  # the middle of a run of equally good edges leaves the most room for new rows
                side[0], side[1], side[2] = axis, (first + last) // 2, above
    return best if best > to_beat else 0.0


def find_box(
    ends: np.ndarray,
    n_bins: int,
    sizes: np.ndarray,
    role: np.ndarray,
    weight: np.ndarray,
    views: np.ndarray,
    box: np.ndarray,
    n_given: int,
    min_gain: float,
) -> int:
    """Add sides to `box` while each gains more than `min_gain`, and give their number.

    With `n_given` = 1 the first side is a guess, which can find two sides that gain together but not alone.
    It is chosen again once the others are known. `sizes[axis, above]` is the number of edges that a side may use.
    """
    totals, bins = np.zeros(2), np.zeros((2, len(sizes), n_bins, 2))
    parts = np.empty((2, len(views)), np.int64)
    return _find_box(ends, sizes, role, weight, views, box, n_given, min_gain, totals, bins, parts)


@compiled(allocates=False)
def _find_box(
    ends: np.ndarray,
    sizes: np.ndarray,
    role: np.ndarray,
    weight: np.ndarray,
    views: np.ndarray,
    box: np.ndarray,
    n_given: int,
    min_gain: float,
    totals: np.ndarray,
    bins: np.ndarray,
    parts: np.ndarray,
) -> int:
    """`totals`, `bins` and `parts` are scratch space. The two rows of `parts` take turns to hold the views inside."""
    for view in views:
        totals[role[view]] += weight[view]
    inside = parts[0][: _narrow(ends, role, views, box[0], parts[0])] if n_given else views
    _add_to_bins(ends, role, weight, inside, 1.0, bins)
    n, gain = n_given, 0.0
    while n < len(box):
        found = _best_side(bins, sizes, totals, gain + min_gain * (n > n_given), box[n])
        if not found:
            break
        n, gain = n + 1, found
        if n < len(box):
            parted = parts[(n - n_given) % 2][: len(inside)]
            kept = _narrow(ends, role, inside, box[n - 1], parted)
            inside = parted[:kept]
            if len(parted) - kept < kept:
                _add_to_bins(ends, role, weight, parted[kept:], -1.0, bins)
            else:
                _clear(bins)
                _add_to_bins(ends, role, weight, inside, 1.0, bins)
    if n_given and n > n_given:
        for s in range(1, n):
            views = parts[s % 2][: _narrow(ends, role, views, box[s], parts[s % 2])]
        _clear(bins)
        _add_to_bins(ends, role, weight, views, 1.0, bins)
        _best_side(bins, sizes, totals, gain, box[0])
    return n if gain else 0


@helper()
def _clear(bins: np.ndarray) -> None:
    for i in range(bins.size):
        bins.flat[i] = 0.0


@compiled(allocates=False)
def measure(
    ends: np.ndarray, role: np.ndarray, weight: np.ndarray, totals: np.ndarray, box: np.ndarray, inside: np.ndarray
) -> tuple[float, float, float]:
    """Write which views are inside. Give the box's gain, and the Newton steps inside and outside it."""
    hurt = helped = 0.0
    for view in range(len(role)):
        own_role, stays = role[view], True
        for s in range(len(box)):
            stays &= _passes(ends, view, own_role, box[s])
        inside[view] = stays
        hurt += weight[view] * (stays & (own_role == HURT))
        helped += weight[view] * (stays & (own_role == HELPED))
    gain = _gain(hurt, helped, totals[HURT], totals[HELPED])
    return gain, newton_step(hurt, helped), newton_step(totals[HURT] - hurt, totals[HELPED] - helped)


@helper(inline=True)
def newton_step(hurt: float, helped: float) -> float:
    """The step in score for a region whose hurt and helped views have these total weights."""
    return 2 * (helped - hurt) / (helped + hurt + PRIOR)


@compiled(allocates=False)
def advance(odds: np.ndarray, k: int, inside: np.ndarray, outside: float, height: float) -> None:
    """Add `outside` to class `k`'s scores, and `height` more inside the box, within limits that avoid overflow."""
    factors = math.exp(outside), math.exp(outside + height)
    for view in range(len(odds)):
        odds[view, k] = min(max(odds[view, k] * factors[inside[view]], 1e-150), 1e150)


@compiled(allocates=False)
def gather(ends: np.ndarray, views: np.ndarray, axes: np.ndarray, out: np.ndarray) -> None:
    """Copy some views on some axes, several times faster than NumPy's indexing does."""
    for i in range(len(views)):
        for end in range(2):
            source, target = ends[views[i], end], out[i, end]
            for a in range(len(axes)):
                target[a] = source[uint64(axes[a])]

"""The compiled steps of robust boosting: weigh the rows, find a box, add it to the scores.

Every row takes part twice, as case `2 * row` under attack and case `2 * row + 1` as it is. A box moves one
class's score. It helps some cases and hurts the others, and the attacker's best reply is known exactly:
a helped case counts as inside only if all of its reach is, and a hurt case if any of its reach is.
A box is a list of sides `(axis, bin, above)`, each meaning `x > edge` if `above`, and else `x <= edge`.
"""

import numpy as np
from numba import uint64

from paperlib.compiled import compiled

HURT, HELPED = 0, 1
PRIOR = 6.0  # weight added to both parts of a split, which shrinks the steps that few rows support
TIE = 1e-9  # gains this close are equal, whatever order their sums were taken in


@compiled()
def weigh(
    odds: np.ndarray,
    y: np.ndarray,
    counts: np.ndarray,
    clean_weight: float,
    k: int,
    sign: int,
    bounded: float,
    weight: np.ndarray,
    role: np.ndarray,
    totals: np.ndarray,
) -> float:
    """Write the size of each case's gradient for class `k`, and each role's total. Give what chance gains.

    The loss goes from -log p to 2 (1 - p) as `bounded` goes from 0 to 1. `odds` holds exp(score).
    """
    hurt = helped = squares = 0.0
    for row in range(len(y)):
        own, both = y[row], 0.0
        part = HELPED if (own == k) == (sign > 0) else HURT
        for clean in range(2):
            case, others = 2 * row + clean, 0.0
            for j in range(odds.shape[1]):
                others += odds[case, j] * (j != own)
            scale = 1 / (others + odds[case, own])
            slope = (others if own == k else odds[case, k]) * scale
            slope *= 1 - bounded + 2 * bounded * odds[case, own] * scale
            slope *= clean_weight if clean else 1 - clean_weight
            weight[case], role[case] = counts[row] * slope, part
            both += slope
        hurt += counts[row] * both * (part == HURT)
        helped += counts[row] * both * (part == HELPED)
        squares += counts[row] * both**2
    totals[HURT], totals[HELPED] = hurt, helped
    return squares / (hurt + helped + 1e-300)


def thin(weight: np.ndarray, floor: float, start: float) -> tuple[np.ndarray, np.ndarray]:
    """The cases to search among, and their weights. Those lighter than `floor` take turns to stand for the rest."""
    cases, stands_for = np.empty(len(weight), np.int64), np.empty(len(weight))
    return cases[: _thin(weight, floor, start, cases, stands_for)], stands_for


@compiled()
def _thin(weight: np.ndarray, floor: float, start: float, cases: np.ndarray, stands_for: np.ndarray) -> int:
    n, owed = 0, np.full(2, start * floor)
    for case in range(len(weight)):
        light = weight[case] <= floor
        owed[case & 1] += weight[case] * light
        due = owed[case & 1] > floor
        owed[case & 1] -= floor * due
        cases[n], stands_for[case] = case, max(weight[case], floor)
        n += due or not light
    return n


@compiled(inline=True)
def _passes(ends: np.ndarray, case: int, part: int, side: np.ndarray) -> bool:
    return (ends[case, part ^ side[2], side[0]] > side[1]) == side[2]


@compiled()
def _narrow(ends: np.ndarray, role: np.ndarray, cases: np.ndarray, side: np.ndarray) -> tuple:
    """The cases that stay inside when the box gains a side, and those that drop out. Only for compiled callers."""
    parted, first, last = np.empty_like(cases), 0, len(cases) - 1
    for case in cases:
        stays = _passes(ends, case, role[case], side)
        parted[first] = parted[last] = case
        first, last = first + stays, last - (not stays)
    return parted[:first], parted[first:]


@compiled()
def _count(
    ends: np.ndarray, role: np.ndarray, weight: np.ndarray, cases: np.ndarray, sign: float, bins: np.ndarray
) -> None:
    """Add cases to `bins[role, axis, bin, above]`, each at the end that decides a side of that kind."""
    for case in cases:
        part, w = role[case], sign * weight[case]
        own, upper, lower = bins[part], ends[case, part], ends[case, 1 - part]
        for axis in range(uint64(ends.shape[2])):  # type: ignore[call-overload]
            own[axis, upper[axis], 0] += w
            own[axis, lower[axis], 1] += w


@compiled(inline=True)
def _gain(hurt: float, helped: float, all_hurt: float, all_helped: float) -> float:
    """The weighted squares explained by telling inside from outside; 0 if the box would do harm."""
    total, inside = all_hurt + all_helped, hurt + helped
    excess = max(helped * all_hurt - hurt * all_helped, 0.0)
    return 4 * excess * excess / (total * (inside + PRIOR) * (total - inside + PRIOR))


@compiled()
def _best_side(bins: np.ndarray, sizes: np.ndarray, totals: np.ndarray, bar: float, side: np.ndarray) -> float:
    """Write the side with the greatest gain and give that gain, if it is over `bar`; else give 0."""
    all_hurt, all_helped = totals[HURT], totals[HELPED]
    hurt, helped = bins[HURT, 0, :, 0].sum(), bins[HELPED, 0, :, 0].sum()
    best = bar = bar * (1 + TIE) + TIE
    for axis in range(len(sizes)):
        for above in range(2):
            a, b, step = hurt * above, helped * above, 1.0 - 2 * above
            first, last = -1, -1
            for t in range(uint64(sizes[axis])):
                a += step * bins[HURT, axis, t, above]
                b += step * bins[HELPED, axis, t, above]
                gain = _gain(a, b, all_hurt, all_helped)
                if gain > best * (1 - TIE):
                    if gain > best * (1 + TIE):
                        best, first, last = gain, np.int64(t), np.int64(t)  # type: ignore[assignment]
                    elif last == np.int64(t) - 1:
                        last += 1
            if first >= 0:  # the middle of a run of equal edges leaves the most room for new rows
                side[0], side[1], side[2] = axis, (first + last) // 2, above
    return best if best > bar else 0.0


@compiled()
def find_box(
    ends: np.ndarray,
    sizes: np.ndarray,
    role: np.ndarray,
    weight: np.ndarray,
    cases: np.ndarray,
    box: np.ndarray,
    given: int,
    toll: float,
) -> int:
    """Add sides to `box` while each gains more than `toll`, and give their number.

    With `given` = 1 the first side is a guess, which lets two sides pay together where neither does alone.
    It is chosen again once the others are known.
    """
    totals, bins = np.zeros(2), np.zeros((2, len(sizes), sizes.max() + 1, 2))
    for case in cases:
        totals[role[case]] += weight[case]
    inside = _narrow(ends, role, cases, box[0])[0] if given else cases
    _count(ends, role, weight, inside, 1.0, bins)
    n, gain = given, 0.0
    while n < len(box):
        found = _best_side(bins, sizes, totals, gain + toll * (n > given), box[n])
        if not found:
            break
        n, gain = n + 1, found
        if n < len(box):
            inside, dropped = _narrow(ends, role, inside, box[n - 1])
            if len(dropped) < len(inside):
                _count(ends, role, weight, dropped, -1.0, bins)
            else:
                bins.fill(0.0)
                _count(ends, role, weight, inside, 1.0, bins)
    if given and n > given:
        for s in range(1, n):
            cases = _narrow(ends, role, cases, box[s])[0]
        bins.fill(0.0)
        _count(ends, role, weight, cases, 1.0, bins)
        _best_side(bins, sizes, totals, gain, box[0])
    return n if gain else 0


@compiled()
def measure(
    ends: np.ndarray, role: np.ndarray, weight: np.ndarray, totals: np.ndarray, box: np.ndarray, inside: np.ndarray
) -> tuple[float, float, float]:
    """Write which cases are inside. Give the box's gain, and the Newton steps inside and outside it."""
    hurt = helped = 0.0
    for case in range(len(role)):
        part, stays = role[case], True
        for s in range(len(box)):
            stays &= _passes(ends, case, part, box[s])
        inside[case] = stays
        hurt += weight[case] * (stays & (part == HURT))
        helped += weight[case] * (stays & (part == HELPED))
    rest_hurt, rest_helped = totals[HURT] - hurt, totals[HELPED] - helped
    return (
        _gain(hurt, helped, totals[HURT], totals[HELPED]),
        2 * (helped - hurt) / (helped + hurt + PRIOR),
        2 * (rest_helped - rest_hurt) / (rest_helped + rest_hurt + PRIOR),
    )


@compiled()
def advance(odds: np.ndarray, k: int, inside: np.ndarray, factors: np.ndarray) -> None:
    """Multiply class `k`'s odds by `factors[inside]`, short of overflow."""
    for case in range(len(odds)):
        odds[case, k] = min(max(odds[case, k] * factors[inside[case]], 1e-150), 1e150)

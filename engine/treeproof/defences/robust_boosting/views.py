"""Rows under attack while boxes are added: a proven bound on each row's worst scores. `boxes` defines the terms."""

import math
from typing import NamedTuple

import numpy as np

from treeproof._support.compiled import compiled, helper
from treeproof.defences.bins import Bins, bins_of
from treeproof.defences.intervals import Intervals
from treeproof.defences.robust_boosting import boxes
from treeproof.threats.changes.plans import plan_parts, spending_plans

MAX_PLANS = 64  # a set of plans is held as the bits of one integer
MAX_FACTORS = 64_000_000  # rows times plans times classes, which bounds the memory; a huge table gets fewer plans


class Plans(NamedTuple):
    """The attacker's ways to spend its budget. One plan must serve against all trees, so each has its own bound.

    A row's attacked view is that of its worst plan. A *reach* is a row's interval on one axis, in some of the plans.
    """

    worst: np.ndarray  # (rows,)
    factors: np.ndarray  # (rows, classes, plans): each plan's odds, as multiples of the worst plan's
    axis: np.ndarray  # (reaches,), ascending
    first: np.ndarray  # (axes + 1,): where each axis's reaches start
    members: np.ndarray  # (reaches,): the plans that have it, as bits
    ends: np.ndarray  # (rows, reaches, 2): the bins of its low and its high end


class Views:
    """Each row's attacked and clean view. `odds` is a view's exp(score), with each tree at its worst."""

    def __init__(self, intervals: Intervals, bins: Bins, offset: np.ndarray, rng: np.random.Generator) -> None:
        n = 2 * len(intervals.y)
        self.y, self.weight, self.ends = intervals.y, intervals.weight, bins.ends.reshape(n, 2, -1)
        self.odds, self.plans = np.tile(np.exp(offset), (n, 1)), _plans_of(intervals, bins, rng)
        self.role, self.inside = np.empty(n, np.uint8), np.empty(n, np.uint8)
        if plans := self.plans:
            for r, (axis, members) in enumerate(zip(plans.axis, plans.members, strict=True)):
                rows = np.flatnonzero(members >> plans.worst & 1)
                self.ends[2 * rows, :, axis] = plans.ends[rows, r]

    def place(self, box: np.ndarray, k: int, sign: int) -> None:
        """Write `role` and `inside` for a box that was found on other rows."""
        self.role[:] = np.repeat((self.y == k) == (sign > 0), 2)
        boxes.measure(self.ends, self.role, np.zeros(len(self.role)), np.ones(2), box, self.inside)

    def add(self, box: np.ndarray, k: int, outside: float, height: float) -> None:
        """Add `outside` to the score of class `k`, and `height` more within the box that `inside` is written for."""
        boxes.advance(self.odds, k, self.inside, outside, height)
        if self.plans and (height or self.odds.shape[1] > 2):
            against = np.empty(self.plans.factors.shape[2])
            _update_plans(self.plans, self.ends, self.y, self.role, box, k, height, self.inside, self.odds, against)

    def shrink(self, factor: float) -> None:
        """Multiply all scores by a positive number."""
        self.odds **= factor
        if self.plans:
            np.power(self.plans.factors, factor, out=self.plans.factors)

    def loss(self, clean_weight: float, is_bounded: bool) -> float:
        """The training objective, as a mean over the rows."""
        return float(boxes.mean_loss(self.odds, self.y, self.weight, clean_weight, is_bounded))


def _plans_of(intervals: Intervals, bins: Bins, rng: np.random.Generator) -> Plans | None:
    """The attacker's plans, or None if no row is attacked or the attacker can afford all of its changes at once."""
    allowed, table, n = intervals.allowed, intervals.table, len(intervals.y)
    if not intervals.attacks.any():
        return None
    plans = spending_plans(allowed, table, min(MAX_PLANS, MAX_FACTORS // (n * intervals.n_classes)))
    if len(plans) == 1:
        return None
    bits = 1 << np.arange(len(plans))
    reaches = [
        (a, bits[part.plans].sum(), bins_of(bins.edges[a], intervals.span(axis, part.box)[1:]))
        for part in plan_parts(allowed, table, plans)
        for a, axis in enumerate(intervals.axes)
        if axis.column in part.columns
    ]
    axes, members, ends = map(np.array, zip(*sorted(reaches, key=lambda reach: reach[0]), strict=True))
    # At first all plans are equal. If every row had the same one, its columns would look useless and the others safe.
    worst, factors = rng.integers(len(plans), size=n), np.ones((n, intervals.n_classes, len(plans)))
    first = np.searchsorted(axes, np.arange(len(intervals.axes) + 1))
    return Plans(worst, factors, axes, first, members, ends.transpose(2, 0, 1).copy())


@compiled(allocates=False)
def _update_plans(
    plans: Plans,
    ends: np.ndarray,
    y: np.ndarray,
    role: np.ndarray,
    box: np.ndarray,
    k: int,
    height: float,
    inside: np.ndarray,
    odds: np.ndarray,
    against: np.ndarray,
) -> None:
    """Update the plans after a box was added to `odds`, which are those of each row's worst plan.

    A plan that puts the row on the other side of the box gets its factor corrected. Then the worst is chosen again.
    """
    every = ~(-2 << (len(against) - 1))  # a bit for each plan; 1 << 64 would overflow
    steps = math.exp(height), math.exp(-height)
    for row in range(len(y)):
        view, within = 2 * row, every
        for s in range(len(box)):
            within &= _passing(plans, ends, row, role[view], box[s])
        differs = within ^ (every * np.int64(inside[view]))
        if differs or odds.shape[1] > 2:  # among more classes, a step that all plans share can change their order too
            factors, step = plans.factors[row], steps[inside[view]]
            for p in range(len(against)):
                factors[k, p] = min(max(factors[k, p] * (step if differs >> p & 1 else 1.0), 1e-70), 1e70)
            worst = _worst_plan(factors, odds[view], y[row], plans.worst[row], against)
            if worst != plans.worst[row]:
                _take_plan(plans, row, worst, ends[view], odds[view])


@helper(inline=True)
def _passing(plans: Plans, ends: np.ndarray, row: int, own_role: int, side: np.ndarray) -> int:
    """The plans in which a row is within a side, as bits."""
    axis, edge, above, found = side[0], side[1], side[2], 0
    if plans.first[axis] == plans.first[axis + 1]:
        return -1 if (ends[2 * row, 0, axis] > edge) == above else 0
    # A helped row counts by the end of its reach that is furthest out, and a hurt row by the one furthest in.
    for r in range(plans.first[axis], plans.first[axis + 1]):
        found |= plans.members[r] * ((plans.ends[row, r, own_role ^ above] > edge) == above)
    return found


@helper(inline=True)
def _worst_plan(factors: np.ndarray, odds: np.ndarray, own: int, worst: int, against: np.ndarray) -> int:
    """The plan with the greatest odds against the row's own class. On a tie, the present `worst` stays."""
    for p in range(len(against)):
        against[p] = 0.0
    for j in range(len(odds)):
        if j != own:
            for p in range(len(against)):
                against[p] += odds[j] * factors[j, p] / factors[own, p]
    most = against[worst] * (1 + boxes.TIE)
    for p in range(len(against)):
        if against[p] > most:
            worst, most = p, against[p] * (1 + boxes.TIE)
    return worst


@helper(inline=True)
def _take_plan(plans: Plans, row: int, plan: int, ends: np.ndarray, odds: np.ndarray) -> None:
    """Give a row's attacked view the odds and the intervals of another plan."""
    plans.worst[row], factors = plan, plans.factors[row]
    for j in range(len(odds)):
        scale = factors[j, plan]
        odds[j] = min(max(odds[j] * scale, 1e-150), 1e150)
        if scale != 1:
            for p in range(factors.shape[1]):
                factors[j, p] /= scale
    for r in range(len(plans.members)):
        if plans.members[r] >> plan & 1:
            ends[0, plans.axis[r]], ends[1, plans.axis[r]] = plans.ends[row, r, 0], plans.ends[row, r, 1]

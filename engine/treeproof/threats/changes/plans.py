"""Covering `Changes` with a few boxes, so that a learner against boxes can respect its budget and its cap.

A *plan* says how much the attacker may spend on each column. Within a plan the columns move on their own, as in a box.
Every change that the threat allows is within some plan. If each column has a fixed cost or a few steps, and
the plans are few enough, the reverse holds too.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self, cast

import numpy as np

from treeproof.tables.grids import WHOLE
from treeproof.tables.table import Table
from treeproof.threats.changes.columns import ColumnMoves
from treeproof.threats.changes.groups import Group
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.listing import enclosed

STAYS = -1.0  # in a plan, for a column that does not change
BANDS = (32, 16, 12, 8, 6, 4, 3, 2, 1)  # into how many bands a cost that grows with the move is cut: the most that fit
BUNDLES = (64, 32, 24, 16, *range(12, 1, -1))  # into how many bundles the columns are put: again the most that fit
MARGIN = 1e-6  # of the budget, by which plans err on the wide side, so that rounding loses no change
MAX_WEIGHED = 2000  # ways to spend, of which the plans are those that no other contains


class Part(NamedTuple):
    """How far some columns can move in some of the plans."""

    plans: np.ndarray  # whether each plan has this part
    columns: tuple[int, ...]
    box: AllowedMoves


class _CostRange(NamedTuple):
    """What changing one column can cost, in shares of the budget."""

    least: float
    most: float
    step: float  # between the costs, or 0 if any between the two may occur

    @classmethod
    def of(cls, move: ColumnMoves, table: Table, budget: float) -> Self:
        change, found = move.change, move.ends(table.values[:, move.j]).cost.max()
        step = 0 if change.to else change.unit_cost * (change.step or move.grid == WHOLE)
        least = change.cost + step * (not change.if_missing)
        if not 0 < budget < np.inf:  # then a move is either always within the budget, or never
            return cls(0, 0, 0)
        return cls(least / budget, max(least, found) / budget, step / budget)

    def bands(self, count: int) -> np.ndarray:
        """At most `count` ranges that hold all the costs, each as its lower and its upper end."""
        if self.most <= self.least:
            return np.array([[self.least, self.most]])
        if self.step > 1e-3:
            costs = self.least + self.step * np.arange(round((self.most - self.least) / self.step) + 1)
            return np.array([band[[0, -1]] for band in np.array_split(costs, min(count, len(costs)))])
        edges = np.linspace(self.least, self.most, count + 1)
        # A cost that is just on an edge belongs to the band below it.
        return np.column_stack([edges[:-1] + 2 * MARGIN * (edges[:-1] > self.least), edges[1:] + 2 * MARGIN])


def spending_plans(allowed: AllowedMoves, table: Table, limit: int) -> np.ndarray:
    """At most `limit` plans, each with an amount for every column that `Changes` names. Other threats have one.

    Where more would be needed, costs are cut into fewer bands. After that, columns of like cost are bundled, and a
    whole bundle counts as one change at the cost of its cheapest column. Both can only overstate the attacker.
    """
    moves = [move for group in _groups(allowed) for move in group.moves]
    prices = [_CostRange.of(move, table, allowed.budget) for move in moves]
    most = np.array([price.most for price in prices])
    if most.sum() > 1 or len(moves) > allowed.max_changes:
        for bundles, n_bands in _coarser_and_coarser(prices):
            plans = _plans(bundles, [price.bands(n_bands) for price in prices], allowed.max_changes, limit)
            if plans is not None:
                shares = np.where(plans >= most - MARGIN, 1, np.minimum(plans + MARGIN, 1))
                return np.where(plans == STAYS, STAYS, shares * allowed.budget)
    return np.full((1, len(moves)), allowed.budget)


def plan_parts(allowed: AllowedMoves, table: Table, plans: np.ndarray) -> Iterator[Part]:
    """The box around each group of columns, once for each of the ways in which the plans pay for that group."""
    ends = np.cumsum([len(group.moves) for group in _groups(allowed)])
    for group, amounts in zip(_groups(allowed), np.split(plans, ends[:-1], axis=1), strict=True):
        for way in np.unique(amounts, axis=0) if group.moves else ():
            moves = [_within(move, amount) for move, amount in zip(group.moves, way, strict=True) if amount != STAYS]
            box = enclosed(allowed._replace(groups=[replace(group, moves=moves)]), table)
            yield Part((amounts == way).all(axis=1), group.columns, box)


def _groups(allowed: AllowedMoves) -> Sequence[Group]:
    return cast(Sequence[Group], allowed.groups)


def _within(move: ColumnMoves, budget: float) -> ColumnMoves:
    move = copy.copy(move)
    move.budget = budget
    return move


def _coarser_and_coarser(prices: Sequence[_CostRange]) -> Iterator[tuple[Sequence[np.ndarray], int]]:
    """Bundles of moves, and a number of bands."""
    order = np.argsort([price.least for price in prices], kind="stable")
    for n_bands in BANDS if any(price.most > price.least for price in prices) else ():
        yield list(order[:, None]), n_bands
    for n_bundles in sorted({min(len(order), count) for count in BUNDLES}, reverse=True):
        yield np.array_split(order, n_bundles), 1


def _plans(
    bundles: Sequence[np.ndarray], bands: Sequence[np.ndarray], max_changes: float, limit: int
) -> np.ndarray | None:
    """The plans, in shares of the budget, or None if there are more than `limit` or too many ways to weigh.

    A move whose cost is in a band is charged the band's lower end, and may spend up to its upper end.
    """
    charges, spends = np.zeros((1, len(bands))), np.full((1, len(bands)), STAYS)
    paid, count = np.zeros(1), np.zeros(1)
    for bundle in bundles:
        ways = [(charges, spends, paid, count)]
        for low, high in np.stack([bands[move] for move in bundle], axis=-1):
            fits = (paid + low.min() <= 1 + MARGIN) & (count < max_changes)
            ways.append((charges[fits], spends[fits], paid[fits] + low.min(), count[fits] + 1))
            ways[-1][0][:, bundle], ways[-1][1][:, bundle] = low.min(), high
        charges, spends, paid, count = map(np.concatenate, zip(*ways, strict=True))
        if len(paid) > MAX_WEIGHED:
            return None
    # No move can spend what the others have taken.
    spends = np.minimum(spends, 1 + MARGIN - (paid[:, None] - charges)).round(7)
    spends = np.unique(np.where(spends + MARGIN >= [band[0, 0] for band in bands], spends, STAYS), axis=0)
    plans = spends[:0]
    for way in spends[::-1]:  # they are sorted, so a way can be contained only in one that comes before it here
        if not (plans >= way).all(axis=1).any():
            if len(plans) >= limit:
                return None
            plans = np.vstack([plans, way])
    return plans

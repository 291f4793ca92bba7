"""Conflicts: pairs of rows of different classes that can be moved to one point, so that a model must lose one."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse

from treeproof._support.compiled import compiled, helper
from treeproof._support.threads import interruptible
from treeproof.exact.bounds.matching import smallest_cover
from treeproof.tables.table import Table, same
from treeproof.threats import Threat
from treeproof.threats.moves.listing import enclosed

MAX_PAIRS = 2_500_000_000  # of rows from different classes: 100,000 rows in two equal classes
MAX_CONFLICTS = 100_000_000


class Regions(NamedTuple):
    """Where each row can go: a range for each column, and a state for each group of columns that has choices."""

    low: np.ndarray
    high: np.ndarray
    missing: np.ndarray
    state: np.ndarray  # equal numbers stand for equal states
    offered: np.ndarray  # 1 if the row is in one of the listed states, plus 2 if it may take any of them
    points: np.ndarray  # for a ball whose columns' costs add up, the rows in its units. Otherwise it has no columns.
    radius: np.ndarray  # of that ball, for each row
    power: float


def regions_of(table: Table, threat: Threat, classes: np.ndarray, codes: np.ndarray) -> Regions:
    """The regions are exact for boxes and balls. For any other threat, each is the box around the row's moves."""
    if (pairs := (len(codes) ** 2 - (np.bincount(codes) ** 2).sum()) // 2) > MAX_PAIRS:
        raise ValueError(f"These rows make {pairs:,} pairs; the limit is {MAX_PAIRS:,}. Pass a sample.")
    attacks, allowed = threat.attackers(classes, classes)[codes], enclosed(threat.allowed_moves(table), table)
    ends = np.array([allowed.ends(j) for j in range(len(table.columns))]).transpose(1, 2, 0)
    low, high = (np.where(attacks[:, None], end, table.values).copy() for end in ends)
    missing = np.isnan(table.values)
    lists = [choice for choice in allowed.choices if threat.is_box or not table.is_quantity[[*choice.columns]].any()]
    state, offered = np.zeros((2, len(table), len(lists)), np.int64)
    for c, choice in enumerate(lists):
        own = table.values[:, choice.columns]
        others = choice.take(~choice.matches(table.values))
        listed = others.values[np.unique(np.nan_to_num(others.values, nan=np.inf), axis=0, return_index=True)[1]]
        state[:, c] = np.unique(np.nan_to_num(own, nan=np.inf), axis=0, return_inverse=True)[1]
        can_change = attacks & np.isin(np.arange(len(table)), others.rows)
        offered[:, c] = np.any(same(own[:, None], listed).all(axis=2), axis=1) | can_change * 2
        low[:, choice.columns] = high[:, choice.columns] = missing[:, choice.columns] = 0
    is_ball = allowed.is_summed and (allowed.low < allowed.high).any()
    points = np.nan_to_num(table.values / allowed.unit) if is_ball else np.empty((len(table), 0))
    radius = allowed.budget ** (1 / allowed.power) if allowed.power else np.floor(allowed.budget)
    return Regions(low, high, missing, state, offered, points, np.where(attacks, radius, 0.0), allowed.power)


def conflicts(regions: Regions, chosen: np.ndarray, among: np.ndarray) -> scipy.sparse.csr_array:
    """For each of the `chosen` rows, those of the rows marked in `among` that it can meet."""
    starts = np.zeros(chosen.sum() + 1, np.int32)
    others = interruptible(partial(_meetings, regions, chosen, among, MAX_CONFLICTS, starts))
    if starts[-1] < 0:
        raise ValueError(f"Over {MAX_CONFLICTS:,} pairs of rows conflict. Pass a sample or a smaller threat.")
    shape = (len(starts) - 1, len(chosen))
    return scipy.sparse.csr_array((np.ones(len(others), bool), others, starts), shape)


def without_conflicts(table: Table, threat: Threat, classes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Mark rows of which no two conflict: adversarial pruning (Yang, Rashtchian, Wang and Chaudhuri, 2020).

    With two classes they are as many as can be, and a tie keeps more of the rarer class. With more classes, each in
    turn, from the rarest up, is pruned in that way against the rows that have been kept so far.
    """
    regions, (rarest, *others) = regions_of(table, threat, classes, codes), np.bincount(codes).argsort(kind="stable")
    is_kept = codes == rarest
    for k in others:
        lost_own, lost_others = smallest_cover(conflicts(regions, codes == k, is_kept))
        is_kept &= ~lost_others
        is_kept[codes == k] = ~lost_own
    return np.asarray(is_kept)


@compiled()
def _meetings(
    regions: Regions, chosen: np.ndarray, among: np.ndarray, limit: int, starts: np.ndarray, clock: np.ndarray
) -> np.ndarray:
    """The conflicts as the column indices of a CSR matrix, whose `starts` it fills. They end in -1 if it gives up."""
    low, high, missing, state, offered, points, radius, power = regions
    rows, rest = np.flatnonzero(chosen), np.flatnonzero(among)
    others, count = np.empty(len(rest), np.int32), 0
    for position, a in enumerate(rows):
        if count > limit or clock[0] == np.inf:
            starts[-1] = -1
            break
        if count + len(rest) > len(others):
            others = np.concatenate((others, others))
        for b in rest:
            meet = True
            for j in range(low.shape[1]):
                if not ((low[a, j] <= high[b, j] and low[b, j] <= high[a, j]) or (missing[a, j] and missing[b, j])):
                    meet = False
                    break
            for c in range(state.shape[1] if meet else 0):
                # Different states meet if one row may take any listed state, and the other has or may take one.
                p, q = offered[a, c], offered[b, c]
                meet &= state[a, c] == state[b, c] or (min(p, q) > 0 and max(p, q) > 1)
            others[count] = b
            count += meet and _distance(points, a, b, power) <= radius[a] + radius[b]
        starts[position + 1] = count
    return others[:count]


@helper(inline=True)
def _distance(points: np.ndarray, a: int, b: int, power: float) -> float:
    total = 0.0
    for j in range(points.shape[1]):
        if points[a, j] != points[b, j]:
            total += abs(points[a, j] - points[b, j]) ** power
    return total ** (1 / power) if power else total

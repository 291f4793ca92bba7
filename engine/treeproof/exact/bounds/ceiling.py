"""The best robust accuracy that any model could reach on given rows (Vos and Verwer, 2022)."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse

from treeproof._support.compiled import compiled
from treeproof._support.threads import interruptible
from treeproof.exact.bounds.matching import matching_size
from treeproof.tables.table import Table, same
from treeproof.threats import Threat
from treeproof.types import Labels, TableLike

MAX_PAIRS = 2_500_000_000  # of rows from different classes: 100,000 rows in two equal classes
MAX_CONFLICTS = 100_000_000


def accuracy_ceiling(X: TableLike, y: Labels, threat: Threat) -> float:
    """The highest robust accuracy that any classifier could have on these rows.

    Two rows of different classes conflict if both can be moved to one point, for a model must then lose one
    of them. With two classes, the fewest rows lost is the size of a maximum matching of the conflicts
    (König's theorem), and some model reaches the ceiling.

    Parameters
    ----------
    X, y
        As in `verify`.
    threat : Ball, Box or Changes
        An L-infinity ball or a box.

    Returns
    -------
    float
        The ceiling. With more than two classes it is an upper bound, which no model need reach.

    Examples
    --------
    >>> from treeproof import Ball, accuracy_ceiling
    >>> accuracy_ceiling([[0], [4], [6], [10]], [0, 0, 1, 1], Ball(1))  # 4 and 6 can both move to 5
    0.75
    """
    if not (isinstance(threat, Threat) and threat.is_box):
        raise ValueError(f"The ceiling needs an L-infinity Ball or a Box, not {threat!r}.")
    table, y = Table.of(X), np.asarray(y)
    if y.shape != (len(table),):
        raise ValueError(f"There are {len(table)} rows, but the labels have the shape {y.shape}.")
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if (pairs := (len(y) ** 2 - (counts**2).sum()) // 2) > MAX_PAIRS:
        raise ValueError(f"These rows make {pairs:,} pairs; the limit is {MAX_PAIRS:,}. Pass a sample.")
    regions = _regions(table, threat, threat.attackers(y, classes))
    # With more classes each conflict is listed both ways, and half of that matching is the bound of the
    # vertex cover's linear relaxation.
    binary = len(classes) == 2
    groups = [_conflicts(regions, codes == k) for k in range(1 if binary else len(classes))]
    matched = matching_size(scipy.sparse.vstack(groups, "csr"))
    return float(1 - (matched if binary else np.ceil(matched / 2)) / len(y))


class _Regions(NamedTuple):
    """Where each row can go: a range for each column, and a state for each group of columns that has choices."""

    low: np.ndarray
    high: np.ndarray
    missing: np.ndarray
    state: np.ndarray  # equal numbers stand for equal states
    offered: np.ndarray  # 1 if the row is in one of the listed states, plus 2 if it may take any of them


def _regions(table: Table, threat: Threat, attacks: np.ndarray) -> _Regions:
    allowed = threat.allowed_moves(table)
    low, high = (np.where(attacks[:, None], ends, table.values) for ends in (allowed.low, allowed.high))
    missing = np.isnan(table.values)
    state, offered = np.zeros((2, len(table), len(allowed.choices)), np.int64)
    for c, choice in enumerate(allowed.choices):
        own = table.values[:, choice.columns]
        listed = choice.values[choice.rows == 0][1:]  # a box offers every row the same, after its own state
        state[:, c] = np.unique(np.nan_to_num(own, nan=np.inf), axis=0, return_inverse=True)[1]
        offered[:, c] = np.any(same(own[:, None], listed).all(axis=2), axis=1) | (attacks & (len(listed) > 0)) * 2
        low[:, choice.columns] = high[:, choice.columns] = missing[:, choice.columns] = 0
    return _Regions(low, high, missing, state, offered)


def _conflicts(regions: _Regions, chosen: np.ndarray) -> scipy.sparse.csr_array:
    """For each of the `chosen` rows, which are of one class, the rows of other classes that it can meet."""
    starts = np.zeros(chosen.sum() + 1, np.int32)
    others = interruptible(partial(_meetings, regions, chosen, MAX_CONFLICTS, starts))
    if starts[-1] < 0:
        raise ValueError(f"Over {MAX_CONFLICTS:,} pairs of rows conflict. Pass a sample or a smaller threat.")
    shape = (len(starts) - 1, len(chosen))
    return scipy.sparse.csr_array((np.ones(len(others), bool), others, starts), shape)


@compiled()
def _meetings(regions: _Regions, chosen: np.ndarray, limit: int, starts: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """The conflicts as the column indices of a CSR matrix, whose `starts` it fills. They end in -1 if it gives up."""
    low, high, missing, state, offered = regions
    rows, rest = np.flatnonzero(chosen), np.flatnonzero(~chosen)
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
            count += meet
        starts[position + 1] = count
    return others[:count]

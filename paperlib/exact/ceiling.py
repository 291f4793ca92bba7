"""The best robust accuracy that any model could reach on given rows (Vos and Verwer, 2022)."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from paperlib.compiled import compiled
from paperlib.data.table import Table
from paperlib.exact.matching import matching_size
from paperlib.threads import interruptible
from paperlib.threats import Ball, Box
from paperlib.threats.allowed import attackers, same

MAX_PAIRS = 2_500_000_000  # of rows from different classes: 100,000 rows in two equal classes
MAX_CONFLICTS = 100_000_000


def accuracy_ceiling(X: Any, y: Any, threat: Any) -> float:
    """No classifier has a higher robust accuracy on these rows, under an L-infinity ball or a box.

    Two rows of different classes conflict if both can be moved to one point, for a model must then lose one
    of them. With two classes, the fewest rows lost is the size of a maximum matching of the conflicts
    (König's theorem), and some model reaches the ceiling. With more, it is an upper bound.
    """
    if not isinstance(threat, Ball | Box) or getattr(threat, "norm", "inf") != "inf":
        raise ValueError(f"The ceiling needs an L-infinity Ball or a Box, not {threat!r}.")
    table, y = Table.of(X), np.asarray(y)
    if y.shape != (len(table),):
        raise ValueError(f"There are {len(table)} rows, but the labels have the shape {y.shape}.")
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if (pairs := (len(y) ** 2 - (counts**2).sum()) // 2) > MAX_PAIRS:
        raise ValueError(f"These rows make {pairs:,} pairs; the limit is {MAX_PAIRS:,}. Pass a sample.")
    regions = _regions(table, threat, attackers(threat, y, classes))
    # With more classes each conflict is listed both ways, and half of that matching is the bound of the
    # vertex cover's linear relaxation.
    binary = len(classes) == 2
    groups = [_conflicts(*regions, codes == k) for k in range(1 if binary else len(classes))]
    matched = matching_size(scipy.sparse.vstack(groups, "csr"))
    return float(1 - (matched if binary else np.ceil(matched / 2)) / len(y))


def _regions(table: Table, threat: Any, attacks: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's intervals, and for each group of columns with choices: its state and whether that is on offer."""
    prices = threat.allowed_moves(table)
    low, high = (np.where(attacks[:, None], ends, table.values) for ends in (prices.low, prices.high))
    gaps = np.isnan(table.values)
    state, offered = np.zeros((2, len(table), len(prices.choices)), np.int64)
    for c, choice in enumerate(prices.choices):
        own = table.values[:, choice.columns]
        listed = choice.values[choice.rows == 0][1:]  # a box offers every row the same, after its own state
        state[:, c] = np.unique(np.nan_to_num(own, nan=np.inf), axis=0, return_inverse=True)[1]
        offered[:, c] = np.any(same(own[:, None], listed).all(axis=2), axis=1) | (attacks & (len(listed) > 0)) * 2
        low[:, choice.columns] = high[:, choice.columns] = gaps[:, choice.columns] = 0
    return low, high, gaps, state, offered


def _conflicts(*arrays: Any) -> scipy.sparse.csr_array:
    """For each row of one class, the rows of other classes that it can meet."""
    starts = np.zeros(arrays[-1].sum() + 1, np.int32)
    others = interruptible(partial(_meetings, *arrays, MAX_CONFLICTS, starts))  # type: ignore[call-arg]
    if starts[-1] < 0:
        raise ValueError(f"Over {MAX_CONFLICTS:,} pairs of rows conflict. Pass a sample or a smaller threat.")
    shape = (len(starts) - 1, len(arrays[0]))
    return scipy.sparse.csr_array((np.ones(len(others), bool), others, starts), shape)


@compiled()
def _meetings(
    low: np.ndarray,
    high: np.ndarray,
    gaps: np.ndarray,
    state: np.ndarray,
    offered: np.ndarray,
    chosen: np.ndarray,
    limit: int,
    starts: np.ndarray,
    clock: np.ndarray,
) -> np.ndarray:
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
                if not ((low[a, j] <= high[b, j] and low[b, j] <= high[a, j]) or (gaps[a, j] and gaps[b, j])):
                    meet = False
                    break
            for c in range(state.shape[1] if meet else 0):
                # Bit 2: it can take every listed state. Bit 1: it is in one already.
                p, q = offered[a, c], offered[b, c]
                meet &= state[a, c] == state[b, c] or (min(p, q) > 0 and max(p, q) > 1)
            others[count] = b
            count += meet
        starts[position + 1] = count
    return others[:count]

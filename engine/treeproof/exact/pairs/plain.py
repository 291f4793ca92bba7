"""Making a pair easy to believe and to read: near a real row, and in round values."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from treeproof.exact.driver.simplify import brought_near
from treeproof.exact.pairs.claims import Demand
from treeproof.exact.pairs.comparison import Comparison
from treeproof.exact.pairs.scores import PROBABILITY
from treeproof.exact.pairs.search import Found
from treeproof.tables.decimals import decimal_sum, tidy
from treeproof.tables.differences import RowSnapshot
from treeproof.tables.table import Table, same
from treeproof.threats.moves.partitions import column_classes

N_NEAREST = 8  # real rows towards which a pair is moved
ALIKE = 1e-3  # what a difference counts for that no split can see


class ShownPair(NamedTuple):
    """A pair as a result keeps it, without the model or the user's table."""

    rows: RowSnapshot
    scores: dict[str, np.ndarray]  # both rows' raw score, and beside a margin their probability

    @classmethod
    def of(cls, comparison: Comparison, rows: Table) -> Self:
        score = comparison.first
        scores = np.array([own.at(values[None])[0] for own, values in zip(comparison.scores, rows.values, strict=True)])
        return cls(
            RowSnapshot.of(rows), {score.kind: scores} | ({PROBABILITY: score.level(scores)} if score.rate else {})
        )


def plain_pair(found: Found, demand: Demand) -> tuple[np.ndarray, int]:
    """A pair that is as bad, with as few values as possible that one real row lacks, and the position of that row."""
    comparison, pair = found.side.comparison, found.pair
    region, rows = comparison.relation.region, comparison.rows

    def is_as_bad(pairs: np.ndarray, asks_model: bool = False) -> np.ndarray:
        pairs = np.array([*map(region.completed, pairs)])
        fall, clearance = comparison.judge(pairs, found.side.sign, demand, asks_model)
        if demand.band:
            return np.asarray((fall > demand.tolerance) & ((clearance > 0) | (found.clearance <= 0)))
        # Columns that change nothing else can still change how the library rounds.
        return np.asarray((fall > demand.tolerance) & (fall >= found.fall - comparison.rounding / 10))

    near = int(_distances(comparison, pair).min(axis=1).argmin())  # which of its rows is to be the real one
    for j in comparison.relation.columns:  # a difference that is not needed is dropped
        for k in (near, 1 - near) if not same(*pair[:, j]) else ():
            trial = pair.copy()
            trial[:, j] = pair[k, j]
            pair = trial if is_as_bad(trial[:, None])[0] else pair
    distances = _distances(comparison, pair)[near]
    nearest = np.argsort(distances, kind="stable")[: N_NEAREST if distances.min() else 1]
    real, order = rows.take(nearest), slice(None, None, -1 if near else 1)
    is_free = np.isin(np.arange(pair.shape[1]), list(region.free))
    pairs = np.array([np.where(is_free, row, real.values) for row in pair[order]])
    pairs = _towards(comparison, real, pairs, lambda pairs: is_as_bad(pairs[order]))
    n_new, pairs = (~same(pairs[0], real.values)).sum(axis=1), np.array([*map(region.completed, pairs[order])])
    k = int(np.argmin(np.where(is_plain := is_as_bad(pairs, asks_model=True), n_new, np.inf)))
    return pairs[:, k] if is_plain[k] else found.pair, int(nearest[k])


def _towards(
    comparison: Comparison, real: Table, pairs: np.ndarray, is_as_bad: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Move each pair's first row towards its real row, and then its second towards its first."""
    is_shared = same(*pairs)

    def first_to(at: np.ndarray, points: np.ndarray) -> np.ndarray:
        return np.array([points, np.where(is_shared[at], points, pairs[1, at])])

    def both_to(at: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The second row keeps its distance, as it must where a threat moves in steps."""
        first, second = pairs[:, at]
        shifted = real.snapped(decimal_sum(points, tidy(second - first)))
        follows = real.is_quantity & np.isfinite(shifted) & ~same(points, first) & ~is_shared[at]
        return np.array([points, np.where(follows, shifted, first_to(at, points)[1])])

    def second_to(at: np.ndarray, points: np.ndarray) -> np.ndarray:
        return np.array([pairs[0, at], points])

    def moved(origin: Table, start: np.ndarray, to: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        points = brought_near(comparison.splits, origin, start, lambda at, points: is_as_bad(to(at, points)))
        return to(np.arange(len(real)), points)

    if (real.is_quantity & ~is_shared).any():
        pairs = moved(real, pairs[0], both_to)
    pairs = moved(real, pairs[0], first_to)
    return moved(real.moved(pairs[0]), pairs[1], second_to)


def _distances(comparison: Comparison, pair: np.ndarray) -> np.ndarray:
    """How far each real row is from each row of a pair. A number counts by the share of the rows in between."""
    rows, splits, found = comparison.rows, comparison.splits, np.zeros((2, len(comparison.rows)))
    for j in comparison.relation.region.free:
        cells, wanted = rows.values[:, j], pair[:, j, None]
        apart = 1.0 * ~same(cells, wanted)
        if rows.is_quantity[j]:
            ranks = np.searchsorted(ordered := np.sort(cells), cells) - np.searchsorted(ordered, wanted)
            apart *= np.where(np.isnan(cells + wanted), 1, (1 + abs(ranks)) / len(cells))
        partition = column_classes(splits, rows, j)
        is_alike = (partition.classes(cells) == partition.classes(wanted)) & (j not in splits.formula_columns)
        found += apart * np.where(is_alike, ALIKE, 1)
    return found

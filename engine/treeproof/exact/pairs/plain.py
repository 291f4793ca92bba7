"""Making a pair easy to believe and to read: near a real row, in round values, and with the score along one column."""

from typing import NamedTuple

import numpy as np

from treeproof.exact.driver.simplify import brought_near
from treeproof.exact.pairs.comparison import Comparison, Demand
from treeproof.exact.pairs.search import Found
from treeproof.tables.decimals import decimal_sum, tidy
from treeproof.tables.differences import labels_of
from treeproof.tables.table import Table, same
from treeproof.threats.moves.partitions import column_classes

N_NEAREST = 8  # real rows towards which a pair is moved
MAX_POINTS, MAX_CATEGORIES = 1000, 20  # in a curve


def plain_pair(found: Found, demand: Demand) -> tuple[np.ndarray, int]:
    """A pair that is as bad, with as few values as possible that one real row lacks, and the position of that row."""
    comparison, sign = found.side.comparison, found.side.sign
    region, rows, pair = comparison.relation.region, comparison.rows, found.pair

    def is_as_bad(pairs: np.ndarray, asks_model: bool = False) -> np.ndarray:
        fall, clearance = comparison.judge(np.array([*map(region.completed, pairs)]), sign, demand, asks_model)
        if demand.band:
            return np.asarray((fall > demand.tolerance) & ((clearance > 0) | (found.clearance <= 0)))
        return np.asarray((fall >= found.fall * (1 - 1e-12) - comparison.rounding / 100) & (fall > demand.tolerance))

    for j in comparison.relation.columns:  # a difference that is not needed is dropped
        for k in range(2 * (not same(*pair[:, j]))):
            trial = pair.copy()
            trial[:, j] = pair[k, j]
            pair = trial if is_as_bad(trial[:, None])[0] else pair
    is_free, is_shared = np.isin(np.arange(pair.shape[1]), list(region.free)), same(*pair)
    nearest = np.argsort(_distances(comparison, pair), kind="stable")[:N_NEAREST]
    real = rows.take(nearest)
    pairs = np.array([np.where(is_free, row, real.values) for row in pair])
    # The first row moves towards the real one, with the second in step and then with that held. Then the second moves.
    for way in ("in step", "first", "second")[: 1 if is_shared.all() else 3]:
        k = int(way == "second")

        def moved(at: np.ndarray, points: np.ndarray, pairs: np.ndarray = pairs, way: str = way) -> np.ndarray:
            first, second = pairs[:, at]
            if way == "in step":
                shifted = rows.snapped(decimal_sum(points, tidy(second - first)))
                second = np.where(rows.is_quantity & np.isfinite(shifted) & ~same(points, first), shifted, second)
            return np.array([first, points] if way == "second" else [points, np.where(is_shared, points, second)])

        origin = real.moved(pairs[0]) if k else real
        points = brought_near(comparison.splits, origin, pairs[k], lambda *trial, moved=moved: is_as_bad(moved(*trial)))  # type: ignore[misc]
        pairs = moved(np.arange(len(real)), points)
    pairs = np.array([*map(region.completed, pairs)])
    n_new = (~same(pairs, real.values) & is_free).sum(axis=2).min(axis=0)
    k = int(np.argmin(np.where(is_plain := is_as_bad(pairs, asks_model=True), n_new, np.inf)))
    return pairs[:, k] if is_plain[k] else found.pair, int(nearest[k])


def _distances(comparison: Comparison, pair: np.ndarray) -> np.ndarray:
    """How far each real row is from the nearer row of a pair. A column counts by the share of the rows in between."""
    rows, found = comparison.rows, np.zeros((2, len(comparison.rows)))
    for j in comparison.relation.region.free:
        cells, wanted = rows.values[:, j], pair[:, j, None]
        apart = 1.0 * ~same(cells, wanted)
        if rows.is_quantity[j]:
            ranks = np.searchsorted(ordered := np.sort(cells), cells) - np.searchsorted(ordered, wanted)
            apart *= np.where(np.isnan(cells + wanted), 1, 0.01 + abs(ranks) / len(cells))
        partition = column_classes(comparison.splits, rows, j)
        is_alike = (partition.classes(cells) == partition.classes(wanted)) & (
            j not in comparison.splits.formula_columns
        )
        found += apart * np.where(is_alike, 1e-3, 1)
    return np.asarray(found.min(axis=0))


class Curve(NamedTuple):
    """Each row's score as one column takes all its values. Categories and a blank have `labels`, and come last."""

    column: str
    numbers: np.ndarray
    labels: list[str]
    scores: np.ndarray  # (2, numbers and labels)
    marks: np.ndarray  # where each row's own value is among those


def curve_through(comparison: Comparison, pair: np.ndarray) -> Curve:
    """The curve along the column of the relation, or else of the model, over which the scores part the most."""
    region, table = comparison.relation.region, comparison.rows
    differing = [j for j in comparison.relation.columns if not same(*pair[:, j])]
    splits = np.bincount(comparison.difference.nodes["feature"].clip(-1) + 1, minlength=len(table.columns) + 1)[1:]
    curves = []
    for j in differing or comparison.relation.columns[:8] or sorted(region.free, key=lambda j: -splits[j])[:8]:
        values = _values_along(comparison, j, pair[:, j])
        rows = np.repeat(pair[:, None], len(values), axis=1)
        rows[:, :, j], scores = values, np.full((2, len(values)), np.nan)
        for k, score in enumerate(comparison.scores):
            is_in = region.contains(points := region.completed(rows[k]))
            scores[k, is_in] = score.at(points[is_in]) if is_in.any() else []
        is_number = np.isfinite(values) & table.is_quantity[j]
        marks = same(values, pair[:, j, None]).argmax(axis=1)
        curves.append(
            Curve(str(table.names[j]), values[is_number], labels_of(table, j, values[~is_number]), scores, marks)
        )

    def effect(curve: Curve) -> float:
        changes = (
            curve.scores[0, curve.marks]
            if differing
            else curve.scores[0] - curve.scores[1] * (not comparison.relation.columns)
        )
        return float(np.fmax.reduce(changes) - np.fmin.reduce(changes))

    return max(curves, key=effect)


def _values_along(comparison: Comparison, j: int, own: np.ndarray) -> np.ndarray:
    table: Table = comparison.rows
    span, cells = comparison.relation.region.spans[j], table.values[:, j]
    if not table.is_quantity[j]:
        known, counts = np.unique(np.append(cells, span.points), return_counts=True)
        return np.unique(np.append(known[np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]], own))
    thresholds = column_classes(comparison.splits, table, j).thresholds
    shown = np.append(cells, [*own, *thresholds.clip(span.low, span.high)])
    shown = shown[abs(shown) < 1e30]
    if j in comparison.splits.formula_columns and len(shown):
        thresholds = np.append(thresholds, np.linspace(shown.min(), shown.max(), MAX_POINTS // 2))
    values = np.unique(span.pieces(thresholds, table.grid[j], table.columns[j]))
    numbers = np.unique([*values[abs(values) < 1e30], *np.sort(shown)[:: max(len(shown) - 1, 1)]])
    values = np.unique([*numbers[:: len(numbers) // MAX_POINTS + 1], *own, *span.points[~np.isfinite(span.points)]])
    return np.asarray(values[np.argsort(~np.isfinite(values), kind="stable")])

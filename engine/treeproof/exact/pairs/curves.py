"""The score along one column, with all others as a pair has them, for a proof's figure."""

from typing import NamedTuple

import numpy as np

from treeproof.exact.pairs.claims import Band
from treeproof.exact.pairs.comparison import Comparison
from treeproof.tables.differences import labels_of
from treeproof.tables.table import same
from treeproof.threats.moves.partitions import column_classes

MAX_POINTS, MAX_CATEGORIES, MAX_TRIED = 1000, 20, 8  # in a curve, and of the columns that it could go along
FAR = 1e30  # the end of an open range, which would leave no room for the rest


class Curve(NamedTuple):
    """Each row's score as one column takes all its values. Categories and a blank have `labels`, and come last."""

    column: str
    numbers: np.ndarray
    labels: list[str]
    scores: np.ndarray  # (2, numbers and labels)
    marks: np.ndarray  # where each row's own value is among those
    band: tuple[float, ...] = ()  # the scores at the ends of the claim's band, if it has one


def curve_through(comparison: Comparison, pair: np.ndarray, band: Band | None) -> Curve:
    """Among the columns in which the rows differ, or can, that is the one that moves the score most.

    Between two models, it is the one along which their difference varies most.
    """
    relation, width = comparison.relation, pair.shape[1]
    splits = np.bincount(comparison.difference.nodes["feature"].clip(-1) + 1, minlength=width + 1)[1:]
    columns = [j for j in relation.columns if not same(*pair[:, j])] or relation.columns or relation.region.free
    curves = [_curve(comparison, pair, j) for j in sorted(columns, key=lambda j: -splits[j])[:MAX_TRIED]]

    def effect(curve: Curve) -> float:
        scores = curve.scores[0] - curve.scores[1] * (not relation.columns)
        scores = scores[curve.marks] if len(set(curve.marks)) > 1 else scores
        return float(np.fmax.reduce(scores) - np.fmin.reduce(scores))

    levels = (comparison.first.score_at(end) for end in band or () if comparison.first.rate is None or 0 < end < 1)
    return max(curves, key=effect)._replace(band=tuple(levels))


def _curve(comparison: Comparison, pair: np.ndarray, j: int) -> Curve:
    region, table, values = comparison.relation.region, comparison.rows, _values_along(comparison, j, pair[:, j])
    rows, scores = np.repeat(pair[:, None], len(values), axis=1), np.full((2, len(values)), np.nan)
    rows[:, :, j] = values
    for k, score in enumerate(comparison.scores):
        if (is_in := region.contains(points := region.completed(rows[k]))).any():
            scores[k, is_in] = score.at(points[is_in])
    is_number, marks = np.isfinite(values) & table.is_quantity[j], same(values, pair[:, j, None]).argmax(axis=1)
    return Curve(str(table.names[j]), values[is_number], labels_of(table, j, values[~is_number]), scores, marks)


def _values_along(comparison: Comparison, j: int, own: np.ndarray) -> np.ndarray:
    """The commonest categories, or the numbers on both sides of each threshold, with the rows' own among them."""
    table, span, cells = comparison.rows, comparison.relation.region.spans[j], comparison.rows.values[:, j]
    if not table.is_quantity[j]:
        known, counts = np.unique(np.append(cells, span.points), return_counts=True)
        return np.unique(np.append(known[np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]], own))
    thresholds = column_classes(comparison.splits, table, j).thresholds
    shown = np.append(cells, [*own, *thresholds[span.holds(thresholds)]])
    shown = shown[abs(shown) < FAR]
    if j in comparison.splits.formula_columns and len(shown):
        thresholds = np.append(thresholds, np.linspace(shown.min(), shown.max(), MAX_POINTS // 2))
    values = np.unique(span.pieces(thresholds, table.grid[j], table.columns[j]))
    numbers = np.unique([*values[abs(values) < FAR], *np.sort(shown)[:: max(len(shown) - 1, 1)]])
    values = np.unique([*numbers[:: len(numbers) // MAX_POINTS + 1], *own, *span.points[~np.isfinite(span.points)]])
    return np.asarray(values[np.argsort(~np.isfinite(values), kind="stable")])

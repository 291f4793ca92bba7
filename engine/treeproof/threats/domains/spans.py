"""The values that one column can take in a domain, and the moves that let rows take any of them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from treeproof.model.ensemble import Ensemble
from treeproof.tables.column import Column
from treeproof.tables.grids import FLOAT64, WHOLE, next_above
from treeproof.tables.table import Table
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.partitions import column_classes
from treeproof.threats.moves.variables import Choices, Partition


class Span(NamedTuple):
    """Every value of the column's grid from `low` to `high`, and some `points`: categories, infinities or a blank.

    A single number is a point, since the search takes a range without a width for a column that stays as it is.
    """

    low: float
    high: float
    points: np.ndarray

    @property
    def has_range(self) -> bool:
        return self.low <= self.high

    @property
    def has_blank(self) -> bool:
        return bool(np.isnan(self.points).any())

    def without_blank(self) -> "Span":
        return self._replace(points=self.points[~np.isnan(self.points)])

    def size(self, grid: int) -> float:
        """How many values it has. A range of floats counts as endless."""
        width = 0 if not self.has_range else self.high - self.low + 1 if grid == WHOLE else np.inf
        return width + len(self.points)

    def holds(self, values: np.ndarray) -> np.ndarray:
        is_in = (self.low <= values) & (values <= self.high)
        if len(self.points):
            is_in = is_in | np.isin(values, self.points) | (np.isnan(values) & self.has_blank)
        return np.asarray(is_in)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """Each value, or one of the span's if it is outside."""
        inside = np.nan_to_num(values).clip(self.low, self.high) if self.has_range else self.points[0]
        return np.where(self.holds(values), values, inside)

    def outside(self) -> list[tuple[float, float]]:
        """The numbers that it lacks, as closed ranges."""
        points = self.without_blank().points
        low, high = (np.sort(np.append(points, [end] * self.has_range)) for end in (self.low, self.high))
        first, last = np.append(-np.inf, next_above(high, FLOAT64)), np.append(-next_above(-low, FLOAT64), np.inf)
        is_gap = (first <= last) & ~self.holds(first)
        return list(zip(first[is_gap].tolist(), last[is_gap].tolist(), strict=True))

    def pieces(self, thresholds: np.ndarray, grid: int, column: Column) -> tuple[np.ndarray, np.ndarray]:
        """The first and the last value of each point, and of each part of the range between the thresholds.

        What the model refuses is left out.
        """
        first, last = column.excluded_ends
        below, above = Partition(np.concatenate([thresholds, -next_above(-first, FLOAT64), last])).edges(grid)
        low = np.append(np.append(-np.inf, above).clip(self.low), self.points)
        high = np.append(np.append(below, np.inf).clip(None, self.high), self.points)
        is_kept = ~(low > high) & ~column.excludes(low)
        return low[is_kept], high[is_kept]


EVERYTHING = Span(-np.inf, np.inf, np.array([np.nan]))


def of_values(values: Any) -> Span:
    return Span(np.inf, -np.inf, np.unique(np.asarray(values, float)))


def free_moves(table: Table, spans: Mapping[int, Span], ensemble: Ensemble, every_point: bool = False) -> AllowedMoves:
    """Each row may take any value of these columns' spans, at no cost.

    A column that has more than a range lists one value for each class that the ensemble's splits tell apart. If a
    formula reads it, any two values may matter, and it has its points beside its range.
    """
    low, high, choices, read = table.values.copy(), table.values.copy(), [], set(ensemble.formula_columns)
    for j, span in spans.items():
        is_plain = not (len(span.points) or table.columns[j].excluded)
        if span.has_range and (is_plain or j in read):
            low[:, j], high[:, j] = span.low, span.high
        if not is_plain:
            takes_points = j in read or (every_point and not span.has_range)
            values = span.points if takes_points else _one_of_each_class(table, j, span, ensemble)
            choices.append(free_choice(table, j, values))
    return AllowedMoves(low, high, np.full(len(table.columns), np.inf), choices=choices)


def _one_of_each_class(table: Table, j: int, span: Span, ensemble: Ensemble) -> np.ndarray:
    partition = column_classes(ensemble, table, j)
    low, high = span.pieces(partition.thresholds, table.grid[j], table.columns[j])
    values = np.where(low < high, np.clip(0.0, low, high), low)  # the far end of an open range would overflow a model
    return np.asarray(values[np.unique(partition.classes(values), return_index=True)[1]])


def free_choice(table: Table, j: int, values: np.ndarray) -> Choices:
    """Each row keeps its own value of a column, or takes one of these, which counts as no change."""
    states = np.column_stack([table.values[:, j], np.tile(values, (len(table), 1))])
    rows, nothing = np.repeat(np.arange(len(table)), states.shape[1]), np.zeros(states.size)
    return Choices((j,), rows, states.reshape(-1, 1), nothing, None, nothing)

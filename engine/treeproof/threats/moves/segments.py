"""The values that rows can give one column, as ranges and points in ascending order, so that none has to be listed."""

from typing import NamedTuple

import numpy as np

from treeproof._support.arrays import record
from treeproof.tables.grids import next_above
from treeproof.threats.moves.variables import Choices

# A point has its cost here, and a blank is a point at NaN. A range has a cost of NaN, since that varies within it.
SEGMENT = record(low="f8", high="f8", cost="f8", changes="f8")


class Pricing(NamedTuple):
    """What a value within a range costs. That is `cost` and then `unit_cost` a unit, unless it has a `power`."""

    step: float = 0.0
    cost: float = 0.0
    unit_cost: float = 0.0
    power: float = -1.0  # for the cost `(move / unit) ** power`
    unit: float = 1.0
    unit_down: float = 1.0


class Segments(NamedTuple):
    """Each row's own value is a point of its own, and comes first if it is blank. So no range has it inside."""

    column: int
    rows: np.ndarray  # ascending
    parts: np.ndarray  # of the dtype SEGMENT
    origin: np.ndarray | float = 0.0  # for each row, the value from which its steps and its moves count
    pricing: Pricing = Pricing()


def of_points(points: Choices) -> Segments:
    """A column with only listed values, of which each row's cheapest way to each is kept."""
    values, parts = points.values[:, 0], np.zeros(len(points.rows), SEGMENT)
    parts["low"], parts["high"], parts["cost"] = values, values, points.cost
    parts["changes"] = 0 if points.changes is None else points.changes
    order = np.lexsort((parts["changes"], points.cost, values, ~np.isnan(values), points.rows))
    rows, values = points.rows[order], values[order]
    is_repeat = (np.diff(rows) == 0) & ((values[1:] == values[:-1]) | np.isnan(values[1:]))
    is_kept = np.append(True, ~is_repeat)
    return Segments(points.columns[0], rows[is_kept], parts[order[is_kept]])


def with_range(points: Segments, low: np.ndarray, high: np.ndarray, grid: int, changes: int) -> Segments:
    """Add what lies around and between the points, of each row's range from `low` to `high`."""
    rows, values = points.rows, np.where(np.isnan(points.parts["low"]), -np.inf, points.parts["low"])
    is_first, is_last = np.diff(rows, prepend=-1) > 0, np.diff(rows, append=len(low)) > 0
    parts = np.zeros((len(rows), 3), SEGMENT)  # before a row's first point, each point, and after it
    parts["cost"], parts["changes"] = np.nan, changes
    parts[:, 1], before = points.parts, 0.0 - next_above(-values, grid)
    parts["low"][:, 0], parts["high"][:, 0] = low[rows], np.minimum(high[rows], before)
    parts["low"][:, 2] = np.maximum(low[rows], next_above(values, grid))
    parts["high"][:, 2] = np.minimum(high[rows], np.where(is_last, np.inf, np.roll(before, -1)))
    is_kept = (parts["low"] <= parts["high"]) & (parts["low"] < np.inf) & (parts["high"] > -np.inf)
    is_kept[:, 0], is_kept[:, 1] = is_kept[:, 0] & is_first, True
    return points._replace(rows=np.repeat(rows, is_kept.sum(axis=1)), parts=parts[is_kept])

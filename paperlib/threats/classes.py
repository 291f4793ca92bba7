"""Equivalence classes: values that no split can tell apart (section 2 of Calzavara et al., 2019)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from paperlib.data.grids import FLOAT64, next_above, round_down
from paperlib.data.table import Table
from paperlib.ensemble import Ensemble, sides
from paperlib.threats.allowed import BARRED, AllowedMoves, Choices, runs
from paperlib.threats.base import Threat
from paperlib.threats.metric import column_costs, moves_between

LONG_LIST = 64  # categories


class Partition(NamedTuple):
    """One column's classes: (-inf, t1], (t1, t2], ..., (tk, inf), or a class for each category's code."""

    thresholds: np.ndarray
    merged: np.ndarray | None = None  # for a categorical column, the class of each code

    def classes(self, values: np.ndarray) -> np.ndarray:
        """The class of each value. A missing value is in a class of its own."""
        if self.merged is None:
            found = np.searchsorted(self.thresholds, values)
        else:
            found = self.merged.take(np.nan_to_num(values).astype(np.int64), mode="clip")
        return np.where(np.isnan(values), -1, found)

    def edges(self, grid: int) -> tuple[np.ndarray, np.ndarray]:
        """The last value of a grid at or below each threshold, and the first above it."""
        below = np.unique(round_down(self.thresholds, grid))
        return below, next_above(below, grid)


def training_classes(table: Table) -> list[Partition]:
    """The paper's partition: every value in the training set is a threshold, and every category a class."""
    return [
        Partition(np.unique(values[~np.isnan(values)]))
        if column.categories is None
        else Partition(np.empty(0), np.arange(len(column.categories) + 1))
        for column, values in zip(table.columns, table.values.T, strict=True)
    ]


def model_classes(ensemble: Ensemble, table: Table) -> list[Partition]:
    """The coarser partition that a fitted model's own splits make, for a table that the model has read."""
    return [column_classes(ensemble, table, j) for j in range(len(table.columns))]


def column_classes(ensemble: Ensemble, table: Table, j: int) -> Partition:
    """One column of `model_classes`. The ensemble keeps it, since finding a column's splits takes a pass over all."""
    categories, trees = table.columns[j].categories, ensemble.trees
    n_codes = None if categories is None else max(len(categories), trees.sets.shape[1])
    if (key := f"classes of {j}, {n_codes}") not in ensemble.derived:
        splits = trees.nodes[trees.nodes["feature"] == j]
        low, high = table.columns[j].excluded_ends  # an excluded value must not stand for others of its class
        ends = np.append(-next_above(-low, FLOAT64), high)
        partition = Partition(np.unique(np.append(splits["threshold"], ends[abs(ends) < np.finfo(float).max])))
        if n_codes is not None and len(splits):
            goes_left = sides(splits, trees.sets, np.arange(n_codes)[:, None])
            ways: dict[bytes, int] = {}
            partition = Partition(
                np.empty(0), np.array([ways.setdefault(way.tobytes(), len(ways)) for way in goes_left])
            )
        ensemble.derived[key] = partition
    return ensemble.derived[key]


def without_twins(ensemble: Ensemble, table: Table, threat: Threat) -> Threat:
    """The threat with only one category of each class in its long lists, so that rows need not hold them all."""

    def keep(j: int, codes: np.ndarray) -> np.ndarray:
        if len(codes) <= LONG_LIST:
            return np.arange(len(codes))
        return np.unique(column_classes(ensemble, table, j).classes(codes), return_index=True)[1]

    return threat.thinned(table, keep) if any(len(c.categories or ()) > LONG_LIST for c in table.columns) else threat


def representatives(table: Table, choice: Choices, partitions: Sequence[Partition] | None) -> Choices:
    """The cheapest state in each class. Each row's own state comes first, and then the others by cost.

    Where states say how many changes they are, a dearer one is kept too if it is fewer.
    """
    choice = choice.take(np.lexsort((~choice.matches(table.values), choice.cost, choice.rows)))
    if partitions is None:
        classes = [np.unique(column, return_inverse=True)[1] for column in choice.values.T]
    else:
        classes = [partitions[j].classes(column) for j, column in zip(choice.columns, choice.values.T, strict=True)]
    order = np.lexsort((*classes, choice.rows))  # the sort is stable, so the cheapest state leads its class
    leads = np.append(True, np.diff(np.array([choice.rows, *classes])[:, order]).any(axis=0))
    if choice.changes is not None:
        # Each class is put far below the one before, so that a running minimum starts afresh with it.
        changes = choice.changes[order] - 2 * BARRED * np.cumsum(leads)
        leads[1:] = changes[1:] < np.minimum.accumulate(changes)[:-1]
    return choice.take(np.sort(order[leads]))


def crossings(table: Table, allowed: AllowedMoves, j: int, partition: Partition) -> Choices:
    """A range as choices: the row's own value, and the nearest value in each other class within reach."""
    below, above = partition.edges(table.grid[j])
    own = table.values[:, j]
    low, home, high = (np.searchsorted(below, v) for v in (allowed.low[:, j], own, allowed.high[:, j]))
    rows, target = runs(low, high - low + 1)
    values = own[rows]
    down, up = target < home[rows], target > home[rows]
    values[down], values[up] = below[target[down]], above[target[up] - 1]
    cost = np.zeros(len(rows))
    if allowed.budget < np.inf:
        cost = column_costs(moves_between(own[rows], values), allowed.unit[j], allowed.power)
    return Choices((j,), rows, values[:, None], cost)

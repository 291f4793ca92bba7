"""Equivalence classes: values that no split can tell apart (section 2 of Calzavara et al., 2019)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from paperlib.data.grids import next_above, round_down
from paperlib.data.table import Table
from paperlib.ensemble import Ensemble, sides
from paperlib.threats.allowed import AllowedMoves, Choices, runs
from paperlib.threats.metric import column_costs, moves_between


class Partition(NamedTuple):
    """One column's classes: (-inf, t1], (t1, t2], ..., (tk, inf), or a class for each category's code."""

    thresholds: np.ndarray
    merged: np.ndarray | None = None  # for a categorical column, the class of each code

    def classes(self, values: np.ndarray) -> np.ndarray:
        """The class of each value. A missing value is in a class of its own."""
        present = np.nan_to_num(values)
        if self.merged is None:
            found = np.searchsorted(self.thresholds, present)
        else:
            found = self.merged.take(present.astype(np.int64), mode="clip")
        return np.where(np.isnan(values), -1, found)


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
    nodes, partitions = ensemble.trees.nodes, []
    for j, column in enumerate(table.columns):
        splits = nodes[nodes["feature"] == j]
        if column.categories is None or not len(splits):
            partitions.append(Partition(np.unique(splits["threshold"])))
            continue
        codes = np.arange(max(len(column.categories), ensemble.trees.sets.shape[1]))
        goes_left = sides(splits, ensemble.trees.sets, codes[:, None])
        partitions.append(Partition(np.empty(0), np.unique(goes_left, axis=0, return_inverse=True)[1].ravel()))
    return partitions


def representatives(table: Table, choice: Choices, partitions: Sequence[Partition] | None) -> Choices:
    """The cheapest state in each class. Each row's own state comes first, and then the others by cost."""
    choice = choice.take(np.lexsort((~choice.matches(table.values), choice.cost, choice.rows)))
    if partitions is None:
        classes = [np.unique(column, return_inverse=True)[1] for column in choice.values.T]
    else:
        classes = [partitions[j].classes(column) for j, column in zip(choice.columns, choice.values.T, strict=True)]
    order = np.lexsort((*classes, choice.rows))  # the sort is stable, so the cheapest state leads its class
    leads = np.append(True, np.diff(np.array([choice.rows, *classes])[:, order]).any(axis=0))
    return choice.take(np.sort(order[leads]))


def edges(table: Table, j: int, partition: Partition) -> tuple[np.ndarray, np.ndarray]:
    """The last value at or below each threshold that the column's dtype holds, and the first above it."""
    below = np.unique(round_down(partition.thresholds, table.grid[j]))
    return below, next_above(below, table.grid[j])


def crossings(table: Table, allowed: AllowedMoves, j: int, partition: Partition) -> Choices:
    """A range as choices: the row's own value, and the nearest value in each other class within reach."""
    below, above = edges(table, j, partition)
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

"""Equivalence classes: values that no split can tell apart (section 2 of Calzavara et al., 2019)."""

from collections.abc import Sequence

import numpy as np

from treeproof._support.arrays import runs
from treeproof.model.ensemble import Ensemble, per_ensemble
from treeproof.model.trees import sides
from treeproof.tables.grids import FLOAT64, next_above
from treeproof.tables.table import Table
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.metric import column_costs, moves_between
from treeproof.threats.moves.variables import BARRED, Choices, Partition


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
    """One column of `model_classes`."""
    categories = table.columns[j].categories
    n_codes = None if categories is None else max(len(categories), ensemble.trees.sets.shape[1])
    return _column_classes(ensemble, j, n_codes)


@per_ensemble  # finding a column's splits takes a pass over all the nodes
def _column_classes(ensemble: Ensemble, j: int, n_codes: int | None) -> Partition:
    splits = ensemble.trees.nodes[ensemble.trees.nodes["feature"] == j]
    if n_codes is not None and j in ensemble.formula_columns:
        return Partition(np.empty(0), np.arange(n_codes + 1))
    if n_codes is not None and len(splits):
        goes_left, paths = sides(splits, ensemble.trees.sets, np.arange(n_codes)[:, None]), dict[bytes, int]()
        return Partition(np.empty(0), np.array([paths.setdefault(path.tobytes(), len(paths)) for path in goes_left]))
    # An excluded value must not stand for others of its class. A column that only the threat names has none.
    low, high = ensemble.columns[j].excluded_ends if j < len(ensemble.columns) else np.empty((2, 0))
    ends = np.append(-next_above(-low, FLOAT64), high)
    return Partition(np.unique(np.append(splits["threshold"], ends[abs(ends) < np.finfo(float).max])))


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

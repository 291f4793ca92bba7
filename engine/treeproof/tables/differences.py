"""The cells in which rows differ, in words."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from treeproof.tables.table import Table, same


class RowSnapshot(NamedTuple):
    """A copy of as much of a `Table` as it takes to describe its rows."""

    frame: pd.DataFrame
    values: np.ndarray

    @classmethod
    def of(cls, table: Table) -> Self:
        return cls(table.frame.copy(), table.values)


def describe_changes(before: RowSnapshot | Table, after: RowSnapshot | Table) -> list[str]:
    """For each row, the cells that differ, such as "hours 40 -> 44, job a -> b"."""
    parts: list[list[str]] = [[] for _ in range(len(before.values))]
    changed = ~same(before.values, after.values)
    for j in np.flatnonzero(changed.any(axis=0)):
        rows, name = np.flatnonzero(changed[:, j]), before.frame.columns[j]
        name = f"column {name}:" if isinstance(name, Integral) else name  # an array's column has only a position
        old, new = (table.frame.iloc[rows, j].array for table in (before, after))
        for i, a, b in zip(rows.tolist(), old, new, strict=True):
            parts[i].append(f"{name} {_cell(a)} -> {_cell(b)}")
    return [", ".join(row) for row in parts]


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def labels_of(table: Table, j: int, values: np.ndarray) -> list[str]:
    """Encoded values of one column, as people would write them."""
    column = table.of_columns([j]).take(np.zeros(len(values), int)).moved(values[:, None])
    return ["blank" if pd.isna(cell) else _cell(cell) for cell in column.frame.iloc[:, 0].array]

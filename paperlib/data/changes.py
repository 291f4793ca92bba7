"""The cells in which rows differ, in words."""

from numbers import Integral
from typing import Any, Protocol

import numpy as np
import pandas as pd

from paperlib.data.table import same


class HasCells(Protocol):
    """Rows as a `Table` holds them: in the user's dtypes, and encoded."""

    @property
    def frame(self) -> pd.DataFrame: ...

    @property
    def values(self) -> np.ndarray: ...


def describe_changes(before: HasCells, after: HasCells) -> list[str]:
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

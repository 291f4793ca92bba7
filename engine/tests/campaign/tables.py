"""Random columns, held in any kind of table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse

SPARSE = {"csr": scipy.sparse.csr_matrix, "csc": scipy.sparse.csc_matrix, "csr_array": scipy.sparse.csr_array}
KINDS = ["pandas"] * 5 + ["array", "array", "polars", "polars", "arrow", *SPARSE]
# For each dtype, the middle value in training and the step between values. The large ones are where floats skip.
NUMBERS = [
    *[("f8", 0, 0.25)] * 3,
    *[("f4", 0, 0.25), ("f4", 2**22, 0.5), ("f2", 520, 0.5), ("f2", 0, 0.25)],
    *[("i8", 0, 1), ("i1", 120, 1), ("u1", 4, 1), ("i4", 2**24, 1), ("i8", 2**24, 1), ("i8", 2**53, 2)],
]
CATEGORIES = {
    "words": ["red", "blue", "green", "white"],
    "months": np.array([7, 3, 12, 9], "i4"),
    "flags": np.array([False, True]),
    "codes": np.array([0, 1, 2, 3, -1]),
    "halves": np.array([1, 1.5, 2, 3.5, 0]),
}


def pick(rng, options):
    return options[rng.integers(len(options))]


@dataclass
class Column:
    """Its cells are a pair of arrays: the values, and where the gaps are."""

    name: str
    dtype: np.dtype
    levels: np.ndarray  # the values in training
    is_category: bool = False
    has_gaps: bool = False
    style: str = "plain"  # in pandas also "nullable", "sparse", "category", "ordered" or "str"
    gap: Any = np.nan  # in a column of objects

    def draw(self, rng, n):
        return self.levels[rng.integers(len(self.levels), size=n)], (rng.random(n) < 0.12) & self.has_gaps


def draw_columns(rng, kind, category):
    """Three columns of numbers, and one of this sort of category unless that is None."""
    is_frame, shared = kind in ("pandas", "polars", "arrow"), pick(rng, NUMBERS)
    if not is_frame and category:
        shared = NUMBERS[0]
    columns = []
    for name in "abc":
        dtype, middle, step = pick(rng, NUMBERS) if is_frame else shared
        if dtype == "f2" and kind not in ("pandas", "array"):
            dtype = "f4"
        style = pick(rng, ["plain"] * 5 + ["nullable", "sparse"]) if kind == "pandas" and dtype != "f2" else "plain"
        can_be_missing = dtype[0] == "f" or style == "nullable" or kind in ("polars", "arrow")
        levels = (middle + step * np.arange(-4, 5)).astype(dtype)
        columns.append(Column(name, levels.dtype, levels, False, can_be_missing and rng.random() < 0.35, style))
    if category:
        levels = np.array(CATEGORIES[category], object if category == "words" else None if is_frame else float)
        styles = {"words": ["category", "category", "ordered", "plain", "plain", "str"], "months": ["category"]}
        style = pick(rng, styles.get(category, ["plain", "category"] if category == "flags" else ["plain"]))
        style = style if kind == "pandas" or (is_frame and category == "words") else "plain"
        can_be_missing = levels.dtype.kind in "fO" or (style == "category" and kind == "pandas")
        gap = pick(rng, [None, np.nan])
        column = Column("k", levels.dtype, levels, True, can_be_missing and rng.random() < 0.4, style, gap)
        columns.insert(rng.integers(4), column)
    return columns


def hold(kind, columns, cells):
    """The cells as a user's table of this kind."""
    if kind == "pandas":
        return pd.DataFrame({c.name: _pandas(c, *cells[c.name]) for c in columns})
    if kind == "polars":
        return pl.DataFrame({c.name: _polars(c, *cells[c.name]) for c in columns})
    if kind == "arrow":
        return pa.table({c.name: _arrow(c, *cells[c.name]) for c in columns})
    array = np.column_stack([_numpy(c, *cells[c.name]) for c in columns])
    return SPARSE[kind](array) if kind in SPARSE else array


def _numpy(column, values, gaps):
    values = values.copy()
    if gaps.any():
        values[gaps] = column.gap if values.dtype == object else np.nan
    return values


def _pandas(column, values, gaps):
    if column.style in ("category", "ordered"):
        codes = np.where(gaps, -1, pd.Index(column.levels).get_indexer(values))
        return pd.Categorical.from_codes(codes, pd.Index(column.levels), ordered=column.style == "ordered")
    if column.style == "nullable":
        return (pd.arrays.FloatingArray if values.dtype.kind == "f" else pd.arrays.IntegerArray)(values, gaps.copy())
    cells = pd.Series(_numpy(column, values, gaps), dtype=values.dtype)
    if column.style == "sparse":
        return cells.astype(pd.SparseDtype(values.dtype, 0))
    return cells.astype(pd.Series(["text"]).dtype) if column.style == "str" else cells


def _arrow(column, values, gaps):
    if column.style in ("category", "ordered") and column.dtype == object:
        codes = pd.Index(column.levels).get_indexer(values).astype("i4")
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=gaps), list(column.levels))
    return pa.array(values, pa.string() if column.dtype == object else None, mask=gaps)


def _polars(column, values, gaps):
    cells = pl.from_arrow(pa.array(values, pa.string() if column.dtype == object else None, mask=gaps))
    is_enum = column.style in ("category", "ordered") and column.dtype == object
    return cells.cast(pl.Enum(list(column.levels))) if is_enum else cells


def cells_of(table, columns):
    """The inverse of `hold`."""
    if scipy.sparse.issparse(table):
        table = table.toarray()
    cells = {}
    for j, c in enumerate(columns):
        found = table[:, j] if isinstance(table, np.ndarray) else table[c.name]
        listed = found.to_pylist() if isinstance(table, pa.Table) else list(found)
        gaps = np.array([pd.isna(value) for value in listed])
        cells[c.name] = (
            np.array([c.levels[0] if gap else v for v, gap in zip(listed, gaps, strict=True)], c.dtype),
            gaps,
        )
    return cells


def dtypes_of(table):
    if isinstance(table, pd.DataFrame):
        return type(table), table.dtypes.to_dict()
    return type(table), table.schema if hasattr(table, "schema") else table.dtype


def reordered(table, rng):
    """A frame with its columns in another order, and one more that no model reads."""
    names = [
        str(name) for name in rng.permutation(table.column_names if isinstance(table, pa.Table) else table.columns)
    ]
    if isinstance(table, pd.DataFrame):
        return table[names].assign(note="text")
    if isinstance(table, pa.Table):
        return table.select(names).append_column("note", pa.array(["text"] * len(table)))
    return table.select(names).with_columns(note=pl.lit("text"))

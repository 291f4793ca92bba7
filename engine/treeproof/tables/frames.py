"""The kinds of table that people hold: arrays, pandas, Polars and Arrow frames, and SciPy's sparse matrices.

Each can be seen as a plain pandas frame, and can take changed cells back in its own kind and dtypes.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import lazy_loader
import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import scipy.sparse

pa = lazy_loader.load("pyarrow")  # which only Polars and Arrow frames need
MAX_SPARSE_CELLS = 200_000_000  # of a sparse matrix's rows times the columns that are in use
Positions = Sequence[int] | np.ndarray


class Source:
    """A user's table, which is never changed. `names` are its columns' names, or their positions if it has none."""

    def __init__(self, X: Any, names: pd.Index | None = None) -> None:
        if len(X.shape) != 2:
            raise ValueError(f"X must have rows and columns, but its shape is {X.shape}. Reshape your data.")
        self.named = names is not None
        names = pd.RangeIndex(X.shape[1]) if names is None else names
        if names.has_duplicates:
            raise ValueError(f"The table has more than one column named {names[names.duplicated()][0]!r}.")
        if not X.shape[0] or not len(names):
            raise ValueError(f"The table is empty: it has {X.shape[0]} rows and {len(names)} columns.")
        self.X, self.names = X, names
        self._has_zero_row: dict[tuple[int, ...], bool] = {}

    def __len__(self) -> int:
        return self.X.shape[0]

    def frame(self, columns: Positions) -> pd.DataFrame:
        """These columns as a dense pandas frame."""
        raise NotImplementedError

    def head(self, count: int) -> Any:
        """The first rows, as a table of this kind."""
        return self.X[:count]

    def has_zero_row(self, columns: tuple[int, ...]) -> bool:
        """Whether some row is 0 in all these columns. Each block of rows asks, so the answer is kept."""
        if columns not in self._has_zero_row:
            self._has_zero_row[columns] = bool((self.frame(list(columns)) == 0).all(axis=1).any())
        return self._has_zero_row[columns]

    def select(self, columns: Positions) -> Source:
        """A table of the same kind, with only these columns."""
        raise NotImplementedError

    def rebuild(self, rows: np.ndarray, columns: np.ndarray, frame: pd.DataFrame, changed: np.ndarray) -> Any:
        """These rows as a new table of this kind, with the `changed` cells of `frame` written in `columns`."""
        raise NotImplementedError

    def like(self, frame: pd.DataFrame, rows: np.ndarray, replaced: np.ndarray) -> Any:
        """`frame` as a table of this kind. It has these rows, with new values and dtypes in the `replaced` columns."""
        return frame

    @cached_property
    def form(self) -> Hashable:
        """A key for all that can change how a library reads the table, other than its values: kind, names, dtypes."""
        raise NotImplementedError

    @cached_property
    def missing_markers(self) -> dict[int, tuple[Any, ...]]:
        """Which of None, NaN and NA each column of Python objects has. Some models treat them differently."""
        return {}


def source_of(X: Any) -> Source:
    if isinstance(X, Source):
        return X
    if isinstance(X, pd.DataFrame):
        return PandasSource(X)
    if scipy.sparse.issparse(X):
        return SparseSource(X)
    frame = X if isinstance(X, np.ndarray | list) else nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    return ArrowSource(frame) if isinstance(frame, nw.DataFrame) else ArraySource(X)


def _missing_markers(cells: np.ndarray) -> tuple[Any, ...]:
    found = {type(cell): cell for cell in cells[pd.isna(cells)]}
    return tuple(dict.fromkeys(np.nan if isinstance(cell, float | np.floating) else cell for cell in found.values()))


class ArraySource(Source):
    def __init__(self, X: Any) -> None:
        array = np.asarray(X)
        if array.dtype.kind in "US":  # text of a fixed width would cut a longer category short
            array = np.asarray(X, object)
        super().__init__(array)

    def frame(self, columns: Positions) -> pd.DataFrame:
        if np.array_equal(columns, self.names):
            return pd.DataFrame(self.X, dtype=self.X.dtype, copy=False)
        return pd.DataFrame(self.X[:, columns], columns=self.names[columns], dtype=self.X.dtype, copy=False)

    def select(self, columns: Positions) -> Source:
        return self if np.array_equal(columns, self.names) else ArraySource(self.X[:, columns])

    def rebuild(self, rows: np.ndarray, columns: np.ndarray, frame: pd.DataFrame, changed: np.ndarray) -> Any:
        return frame.to_numpy(self.X.dtype, copy=True)  # an array is always read whole

    def like(self, frame: pd.DataFrame, rows: np.ndarray, replaced: np.ndarray) -> Any:
        return frame.to_numpy(copy=True)

    @cached_property
    def form(self) -> Hashable:
        return "array", self.X.shape[1], self.X.dtype.str, repr(self.missing_markers)

    @cached_property
    def missing_markers(self) -> dict[int, tuple[Any, ...]]:
        columns = self.X.T if self.X.dtype == object else ()
        return {j: markers for j, cells in enumerate(columns) if (markers := _missing_markers(cells))}


class PandasSource(Source):
    def __init__(self, X: pd.DataFrame) -> None:
        super().__init__(X, X.columns)
        self.dtypes = X.dtypes.tolist()

    def head(self, count: int) -> Any:
        return self.X.iloc[:count]

    def frame(self, columns: Positions) -> pd.DataFrame:
        frame = self.select(columns).X.copy(deep=False)
        for k, j in enumerate(columns):
            if isinstance(self.dtypes[j], pd.SparseDtype):
                frame.isetitem(k, _dense(frame.iloc[:, k]))
        return frame

    def select(self, columns: Positions) -> Source:
        return self if np.array_equal(columns, range(len(self.names))) else PandasSource(self.X.iloc[:, columns])

    def rebuild(self, rows: np.ndarray, columns: np.ndarray, frame: pd.DataFrame, changed: np.ndarray) -> Any:
        sparse = {j for j, dtype in enumerate(self.dtypes) if isinstance(dtype, pd.SparseDtype)}
        if np.array_equal(columns, range(len(self.names))) and not sparse:
            return frame.copy()
        out = self.X.iloc[rows].copy()
        new = {j: _dense(self.X.iloc[:, j])[rows] for j in sparse}  # taking rows can change a sparse column's dtype
        new |= {columns[k]: frame.iloc[:, k] for k in np.flatnonzero(changed.any(axis=0))}
        for j, cells in new.items():
            out.isetitem(j, pd.arrays.SparseArray(np.asarray(cells), dtype=self.dtypes[j]) if j in sparse else cells)
        return out

    @cached_property
    def form(self) -> Hashable:
        # Two category dtypes are equal whatever their order, but some libraries read the codes.
        dtypes = (
            (str(d.categories.dtype), *d.categories.tolist()) if isinstance(d, pd.CategoricalDtype) else repr(d)
            for d in self.dtypes
        )
        return "pandas", tuple(self.names.tolist()), tuple(dtypes), repr(self.missing_markers)

    @cached_property
    def missing_markers(self) -> dict[int, tuple[Any, ...]]:
        columns = {j: self.X.iloc[:, j].to_numpy() for j, dtype in enumerate(self.dtypes) if dtype == np.dtype(object)}
        return {j: markers for j, cells in columns.items() if (markers := _missing_markers(cells))}


def _dense(cells: pd.Series) -> np.ndarray:
    """Make a sparse column dense in the dtype of its stored values, which pandas would widen to the fill value's."""
    dense, stored = np.asarray(cells), cells.dtype.subtype
    return dense.astype(stored) if stored.kind == "f" or not pd.isna(cells.dtype.fill_value) else dense


class ArrowSource(Source):
    """Polars, Arrow, and any other frame that Narwhals knows."""

    def __init__(self, frame: Any) -> None:
        super().__init__(frame.to_native(), pd.Index(frame.columns, dtype=object))
        self.wrapped = frame

    def frame(self, columns: Positions) -> pd.DataFrame:
        table = self.wrapped.select(list(self.names[columns])).to_arrow()
        return pd.DataFrame({name: _from_arrow(table[name]) for name in table.column_names}, copy=False)

    def select(self, columns: Positions) -> Source:
        return ArrowSource(self.wrapped.select(list(self.names[columns])))

    def rebuild(self, rows: np.ndarray, columns: np.ndarray, frame: pd.DataFrame, changed: np.ndarray) -> Any:
        out = self.wrapped[rows, :]
        for k in np.flatnonzero(changed.any(axis=0)):
            old, cells = out[frame.columns[k]], frame.iloc[:, k]
            written = pa.table({old.name: _to_arrow(cells, old.to_arrow(), changed[:, k])})
            new = nw.from_arrow(written, backend=out.implementation)[old.name]
            if old.dtype == nw.Enum:
                new = new.cast(nw.String).cast(nw.Enum(cells.cat.categories.tolist()))
            out = out.with_columns(new)
        return out.to_native()

    def like(self, frame: pd.DataFrame, rows: np.ndarray, replaced: np.ndarray) -> Any:
        new = pa.table({name: pa.array(frame[name], from_pandas=True) for name in frame.columns[replaced]})
        columns = nw.from_arrow(new, backend=self.wrapped.implementation)
        return self.wrapped[rows, :].with_columns(*columns.iter_columns()).to_native()

    @cached_property
    def form(self) -> Hashable:
        return str(self.wrapped.implementation), repr(self.wrapped.schema)

    @cached_property
    def missing_markers(self) -> dict[int, tuple[Any, ...]]:
        """A null in a column of text becomes None when a library turns the column into an array."""
        text = (nw.String, nw.Categorical, nw.Enum)
        return {j: (None,) for j, dtype in enumerate(self.wrapped.schema.values()) if dtype in text}


def _from_arrow(cells: Any) -> pd.Series:
    """Convert to pandas, without turning integers and flags that have missing values into floats and objects."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.combine_chunks()
        codes = cells.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return pd.Series(pd.Categorical.from_codes(codes, cells.dictionary.to_pandas()))
    if pa.types.is_decimal(cells.type):
        return cells.cast(pa.float64()).to_pandas()
    if cells.null_count and (pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type)):
        return cells.to_pandas(types_mapper=pd.ArrowDtype)
    return cells.to_pandas()


def _to_arrow(cells: pd.Series, old: Any, changed: np.ndarray) -> Any:
    if pa.types.is_floating(old.type):  # an unchanged NaN must not become a null
        return pa.array(cells.to_numpy(), mask=np.where(changed, cells.isna(), old.is_null()))
    new = pa.array(cells, from_pandas=True)
    return new if pa.types.is_decimal(old.type) else new.cast(old.type)


class SparseSource(Source):
    """An absent cell reads as 0, and a cell that is changed to 0 becomes absent."""

    @cached_property
    def by_row(self) -> Any:
        matrix = self.X.tocsr(copy=True)
        matrix.sum_duplicates()
        return matrix

    def frame(self, columns: Positions) -> pd.DataFrame:
        if len(self) * len(columns) > MAX_SPARSE_CELLS:
            raise ValueError(
                f"The sparse matrix has {len(self):,} rows and {len(columns):,} columns in use; the limit is "
                f"{MAX_SPARSE_CELLS:,} cells. Pass fewer rows at a time."
            )
        return pd.DataFrame(self.by_row[:, columns].toarray(), columns=self.names[columns], copy=False)

    def head(self, count: int) -> Any:
        return self.by_row[:count].asformat(self.X.format)

    def stored_zeros(self, columns: Positions) -> list[np.ndarray]:
        """The rows, the places among `columns` and the values (0 or -0) of the cells that are present and hold 0."""
        cells = self.by_row[:, columns].tocoo()
        return [part[cells.data == 0] for part in (cells.row, cells.col, cells.data)]

    def select(self, columns: Positions) -> Source:
        return self if len(columns) == len(self.names) else SparseSource(self.by_row[:, columns])

    def rebuild(self, rows: np.ndarray, columns: np.ndarray, frame: pd.DataFrame, changed: np.ndarray) -> Any:
        old, (i, k) = self.by_row[rows].tocoo(), np.nonzero(changed)
        place = np.full(len(self.names), -1)
        place[columns] = np.arange(len(columns))
        kept = (place[old.col] < 0) | ~changed[old.row, place[old.col]]
        new = frame.to_numpy(old.dtype)[i, k]
        pairs = ((old.data, new), (old.row, i.astype(old.row.dtype)), (old.col, columns[k].astype(old.col.dtype)))
        data, row, column = (np.append(before[kept], after[new != 0]) for before, after in pairs)
        return type(old)((data, (row, column)), old.shape).asformat(self.X.format)

    def like(self, frame: pd.DataFrame, rows: np.ndarray, replaced: np.ndarray) -> Any:
        return type(self.X)(frame.to_numpy())

    @cached_property
    def form(self) -> Hashable:
        return type(self.X).__name__, self.X.shape[1], self.X.dtype.str

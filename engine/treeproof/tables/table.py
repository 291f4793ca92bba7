"""A user's rows as one float64 matrix, and the way back to the user's own kind of table."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from treeproof._support.spelling import did_you_mean, exported_name, trainable_name
from treeproof.tables.column import Column, decode, describe, encode, is_numeric
from treeproof.tables.frames import ArraySource, Source, SparseSource, source_of
from treeproof.tables.grids import EXACT, FLOAT64, WHOLE, grid_of, limits, round_down, round_nearest, round_up

# Some models take an absent cell of a sparse matrix for missing, and a stored 0 for the number. An absent cell reads
# as 0 here, so this smallest float stands for the stored one.
STORED_ZERO = float(np.nextafter(0, 1))


@dataclass(frozen=True, eq=False)
class Table:
    """`values[:, j]` is `frame.iloc[:, j]` read as `columns[j]`: numbers, category codes and NaN."""

    frame: pd.DataFrame
    columns: tuple[Column, ...]
    values: np.ndarray
    grid: np.ndarray  # of each column's dtype
    is_quantity: np.ndarray  # the columns that have a distance between their values: not categories, and not flags
    source: Source  # the user's table
    rows: np.ndarray  # where each row stood in it
    origin: np.ndarray  # where each column stood in it
    changed: np.ndarray  # the cells that differ from it
    float_dtype: np.dtype | None  # if all columns are quantities of one NumPy float dtype, which makes `moved` quick

    @classmethod
    def of(
        cls,
        X: Any,
        columns: Sequence[Column] | None = None,
        *,
        named: bool = True,
        also: Iterable[Hashable] = (),
        at: Sequence[int] | None = None,
    ) -> "Table":
        """Read `X` as a model with these `columns` does, or by its own dtypes if there is no model yet.

        Columns go by name, or by position if `X` is an array or the model was not given names, unless `at` says where.
        Other columns of `X` are dropped, except those named in `also`, which come last.
        """
        source, known = source_of(X), list(columns or ())
        origin = list(at or ()) if at or columns is None else find_columns(source, columns, named)
        wanted = {str(name) for name in also}
        if columns is None or wanted:
            taken = set(origin)
            others = (j for j in range(len(source.names)) if j not in taken)
            origin += [j for j in others if columns is None or str(source.names[j]) in wanted]
        frame = source.frame(origin)
        dtypes = [source.X.dtype] * len(origin) if isinstance(source, ArraySource) else frame.dtypes.tolist()
        for j in range(len(known), len(origin)):
            column = Column(frame.columns[j]) if is_numeric(dtypes[j]) else describe(frame.iloc[:, j])
            known.append(replace(column, allows_infinite=columns is not None))
        is_number = np.array([column.categories is None for column in known])
        is_plain = is_number.all() and all(isinstance(d, np.dtype) for d in dtypes)
        is_uniform = is_plain and len(set(dtypes)) == 1  # then one column can answer for all, in a wide table
        kinds = dtypes[:1] if is_uniform else dtypes
        if is_plain and all(map(is_numeric, kinds)):
            values = np.array(frame.to_numpy(np.float64), order="C")
        else:
            values = np.empty(frame.shape)
            for j, column in enumerate(known):
                known[j], values[:, j] = encode(frame.iloc[:, j], column)
        _check(values, known)
        if isinstance(source, SparseSource):
            _mark_stored_zeros(values, known, source, origin)
        grid = np.resize([grid_of(dtype) for dtype in kinds], len(dtypes))
        is_quantity = is_number & [d.kind != "b" and not isinstance(d, pd.CategoricalDtype) for d in kinds]
        rows, unchanged = np.arange(len(values)), np.broadcast_to(False, values.shape)
        floats = dtypes[0] if is_uniform and dtypes[0].kind == "f" else None
        return cls(frame, tuple(known), values, grid, is_quantity, source, rows, np.array(origin), unchanged, floats)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def dtypes(self) -> list[Any]:
        """pandas takes long to list them, and a threat asks once for each of its columns."""
        return list(self.frame.dtypes.tolist())

    @cached_property
    def names(self) -> list[Hashable]:
        """Likewise for the user's names of the columns."""
        return list(self.frame.columns.tolist())

    @property
    def is_array(self) -> bool:
        return not self.source.named

    def take(self, rows: np.ndarray | slice) -> "Table":
        """Some of the rows, which may repeat."""
        could_be_all = isinstance(rows, np.ndarray) and rows.dtype != bool and len(rows) == len(self)
        if could_be_all and np.all(rows == np.arange(len(self))):
            return self  # pandas takes longer to copy all rows than a small search does
        parts = {name: getattr(self, name)[rows] for name in ("values", "rows", "changed")}
        return replace(self, frame=self.frame.iloc[rows], **parts)

    def of_columns(self, columns: Sequence[int]) -> "Table":
        """Some of the columns, which may repeat."""
        parts = {
            name: getattr(self, name)[..., columns] for name in ("values", "grid", "is_quantity", "origin", "changed")
        }
        return replace(
            self, frame=self.frame.iloc[:, columns], columns=tuple(self.columns[j] for j in columns), **parts
        )

    def without_exclusions(self) -> "Table":
        """The same table, whose rows can be moved to any value."""
        return replace(self, columns=tuple(replace(column, excluded=()) for column in self.columns))

    def position(self, name: Hashable) -> int:
        """Where the column is that the user, or else the model, calls `name`."""
        for known in (self.names, [column.name for column in self.columns]):
            if name in known:
                return known.index(name)
        raise ValueError(f"there is no column {name!r}{did_you_mean(name, self.names)}")

    def code(self, j: int, category: Any) -> float:
        """How `values` writes a category or a flag of column `j`."""
        name, categories = self.frame.columns[j], self.columns[j].categories
        if categories is None:  # the model reads this column's categories as the numbers that they are
            dtype = self.dtypes[j]
            known = list(getattr(dtype, "categories", (False, True)))
            if category in known:
                return float(category)
            categories = tuple(known)
        if (code := self.columns[j].codes.get(category)) is None:
            raise ValueError(f"column {name!r} has no category {category!r:.80}{did_you_mean(category, categories)}")
        return code

    def round_inward(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Shrink ranges, in place, until both ends are values that the columns' dtypes can hold."""
        narrow = np.flatnonzero(self.grid != FLOAT64)
        dtypes = self.dtypes if len(narrow) else []
        for j in narrow:
            if self.columns[j].categories is None:  # a category's value is its code, whatever the dtype
                least, most = map(float, limits(dtypes[j]))
                low[:, j] = round_up(low[:, j], self.grid[j]).clip(least)
                high[:, j] = round_down(high[:, j], self.grid[j]).clip(None, most)
        return low, high

    def reach(self, down: Any, up: Any) -> tuple[np.ndarray, np.ndarray]:
        """The least and greatest value that each cell can hold within these offsets. NaN and infinities stay."""
        with np.errstate(invalid="ignore", over="ignore"):
            low, high = self.round_inward(self.values + down, self.values + up)
        for j, (least, most) in self.whole_reach(down, up).items():
            low[:, j], high[:, j] = _outer_floats(least, -np.inf), _outer_floats(most, np.inf)
        stays = ~np.isfinite(self.values)
        if stays.any():
            low[stays] = high[stays] = self.values[stays]
        return np.minimum(low, self.values, out=low), np.maximum(high, self.values, out=high)

    def whole_numbers(self) -> dict[int, np.ndarray]:
        """The columns of integers too large for float64 arithmetic, as Python integers, with 0 for a missing value."""
        columns = np.flatnonzero((self.grid == WHOLE) & self.is_quantity)
        if not len(columns):
            return {}
        large = columns[(abs(self.values[:, columns]) >= EXACT / 2).any(axis=0)]
        return {j: np.array(self.frame.iloc[:, j].fillna(0).tolist(), object) for j in large.tolist()}

    def whole_reach(self, down: Any, up: Any) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """`reach` for the columns of `whole_numbers`, exactly."""
        found = {}
        for j, own in self.whole_numbers().items():
            offsets = (np.broadcast_to(o, self.values.shape)[:, j].clip(-(2.0**65), 2.0**65) for o in (down, up))
            low, high = (own + np.array([int(step) for step in steps], object) for steps in offsets)
            least, most = limits(self.dtypes[j])
            found[j] = np.maximum(low, least, dtype=object), np.minimum(high, most, dtype=object)
        return found

    def resolution(self) -> np.ndarray:
        """For each column, the most that a move in `values` can differ from the move between the true numbers."""
        found = np.zeros(len(self.columns))
        for j in self.whole_numbers():
            found[j] = 2 * np.spacing(np.nanmax(abs(self.values[:, j])))
        return found

    def moves(self, after: "Table") -> np.ndarray:
        """How far each value of `after`, which has the same rows, is from ours. A change of category is a move of 1."""
        with np.errstate(invalid="ignore"):
            moves = np.nan_to_num(abs(after.values - self.values), posinf=np.inf)
        for j, own in self.whole_numbers().items():
            moves[:, j] = abs(np.array(after.frame.iloc[:, j].fillna(0).tolist(), object) - own)
        return np.where(self.is_quantity, moves, moves > 0)

    def snapped(self, values: np.ndarray) -> np.ndarray:
        """The nearest values that the columns' dtypes can hold."""
        near = values.clip(*self.round_inward(*np.full((2, 1, len(self.grid)), [[[-np.inf]], [[np.inf]]])))
        is_number = np.array([column.categories is None for column in self.columns])
        is_marked = np.array([column.absent_is_missing for column in self.columns])
        for grid in set(self.grid[is_number].tolist()) - {FLOAT64}:
            at = is_number & (self.grid == grid)
            near[:, at] = round_nearest(near[:, at], grid)
        return np.where(np.isinf(values) | ((abs(values) == STORED_ZERO) & is_marked), values, near)

    def is_excluded(self, values: np.ndarray, columns: Sequence[int] | None = None) -> np.ndarray:
        """Which values of these columns, or of all, lie in one of their column's excluded ranges."""
        found = np.zeros(values.shape, bool)
        for k, j in enumerate(range(len(self.columns)) if columns is None else columns):
            if self.columns[j].excluded:
                found[:, k] = self.columns[j].excludes(values[:, k])
        return found

    def moved(self, values: np.ndarray, whole: Mapping[int, np.ndarray] | None = None) -> "Table":
        """The same rows with new `values`, written in the user's dtypes and read back from there.

        `whole` can say, for the columns of `whole_numbers`, which integer each new value stands for.
        A cell whose new value is excluded stays as it is.
        """
        changed = ~same(values, self.values)
        if any(column.excluded for column in self.columns):
            changed &= ~self.is_excluded(values)
        if self.float_dtype is not None:
            cells = np.where(changed, values.astype(self.float_dtype, copy=False), self.frame.to_numpy())
            frame = pd.DataFrame(cells, self.frame.index, self.frame.columns, copy=False)
            after = np.where(changed, cells, self.values)
        else:
            frame, after = self.frame.copy(), self.values.copy()
            for j in np.flatnonzero(changed.any(axis=0)).tolist():
                at, marker = changed[:, j], self.source.missing_markers.get(self.origin[j], [np.nan])[0]
                series = decode(frame.iloc[:, j], self.columns[j], values[:, j], at, marker)
                if whole and j in whole:
                    series.iloc[np.flatnonzero(at)] = pd.Series(whole[j][at], dtype=object).astype(series.dtype).array
                frame.isetitem(j, series)
                after[at, j] = encode(series, replace(self.columns[j], allows_unseen=True))[1][at]
        return replace(self, frame=frame, values=np.ascontiguousarray(after), changed=self.changed | changed)

    def with_rows_of(self, other: "Table", marked: np.ndarray) -> "Table":
        """This table, with the marked rows as they are in `other`, which was made from the same rows by `moved`."""
        if not (self.changed.any() or other.changed[~marked].any()):
            return other
        return self.moved(np.where(marked[:, None], other.values, self.values), other.whole_numbers())

    def extended(self, values: np.ndarray) -> "Table":
        """The table, and then copies of its first row that have been moved to these values."""
        rows = np.append(np.arange(len(self)), np.zeros(len(values), int))
        return self.take(rows).moved(np.vstack([self.values, values]))

    def stacked(self, parts: Sequence["Table"]) -> "Table":
        """The rows of several tables in one. Each was made from this whole table, by `take` and `moved`."""
        cells = {j: [part.frame.iloc[:, j].fillna(0).tolist() for part in parts] for j in self.whole_numbers()}
        whole = {j: np.concatenate([np.array(numbers, object) for numbers in each]) for j, each in cells.items()}
        rows = self.take(np.concatenate([part.rows for part in parts]))
        return rows.moved(np.vstack([part.values for part in parts]), whole)

    def to_native(self) -> Any:
        """These rows as a new table of the user's own kind, with all of its columns in their dtypes."""
        return self.source.rebuild(self.rows, self.origin, self.frame, self.changed)


def same(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Elementwise equality, in which a missing value equals a missing value."""
    return (a == b) | (np.isnan(a) & np.isnan(b))


def find_columns(source: Source, columns: Sequence[Column], named: bool) -> list[int]:
    """Where each of a model's columns is in the user's table."""
    if named and source.named:
        # XGBoost stores names as text, with spaces between a MultiIndex's levels. LightGBM turns spaces into "_",
        # and our own exports do so with some punctuation too. Later spellings win, so the exact one comes last.
        spellings = [spell(name) for spell in (trainable_name, exported_name) for name in source.names]
        spellings += [str(name).replace(" ", "_") for name in source.names]
        spellings += [" ".join(map(str, name)) if isinstance(name, tuple) else str(name) for name in source.names]
        spellings += map(str, source.names)
        known = {spelling: k % len(source.names) for k, spelling in enumerate(spellings)}
        for column in columns:
            if str(column.name) not in known:
                hint = did_you_mean(column.name, source.names)
                raise ValueError(f"The table lacks the model's column {column.name!r}{hint}")
        return [known[str(column.name)] for column in columns]
    if len(source.names) != len(columns):
        raise ValueError(
            f"The table has {len(source.names)} columns, but the model expects {len(columns)}. "
            "Without names on both sides, columns go by position."
        )
    return list(range(len(columns)))


def _check(values: np.ndarray, columns: Sequence[Column]) -> None:
    for j in np.flatnonzero(~np.isfinite(values).all(axis=0)).tolist():
        if not columns[j].allows_infinite and np.isinf(values[:, j]).any():
            raise ValueError(f"Column {columns[j].name!r} has an infinite value, which this model refuses.")
        if not columns[j].allows_missing and np.isnan(values[:, j]).any():
            raise ValueError(f"Column {columns[j].name!r} has missing values, which this model refuses.")


def _mark_stored_zeros(values: np.ndarray, columns: Sequence[Column], source: SparseSource, origin: list[int]) -> None:
    marked = np.flatnonzero([column.absent_is_missing for column in columns])
    rows, places, zeros = source.stored_zeros(np.array(origin)[marked])
    for column in (columns[j] for j in np.unique(marked[places])):
        if column.categories is not None:
            raise ValueError(
                f"Column {column.name!r} of the sparse matrix stores the category 0, and the model takes an absent 0 "
                "for missing. Pass a dense array, with NaN for the missing values."
            )
    values[rows, marked[places]] = np.copysign(STORED_ZERO, zeros.astype(np.float64))


def _outer_floats(ends: np.ndarray, outward: float) -> np.ndarray:
    """The ends of ranges of integers as floats, which cover the range even for a model that rounds to float32.

    Rounding to float64 and then to float32 differs from rounding at once only if the first step lands halfway
    between two float32 values. An end that was rounded inward to such a float therefore goes one step `outward`.
    """
    floats = ends.astype(np.float64)
    is_halfway = floats.view(np.int64) % 2**29 == 2**28
    falls_short = np.sign(ends - np.array([int(value) for value in floats], object)) == np.sign(outward)
    return np.where(is_halfway & falls_short, np.nextafter(floats, outward), floats)

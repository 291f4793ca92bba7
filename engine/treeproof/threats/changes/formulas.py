"""Expressions on a table: finding their columns, working them out, and comparing them with the table's own values."""

from collections.abc import Callable, Hashable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from treeproof._support.spelling import did_you_mean
from treeproof._support.validation import error_prefix, show
from treeproof.tables.decimals import DIGITS, as_printed
from treeproof.tables.grids import FLOAT64, FLOATS, WHOLE, grid_of, limits, round_nearest
from treeproof.tables.table import Table, same
from treeproof.threats.base import position
from treeproof.threats.changes.expressions import CALL, COLUMN, TEXT, Expression, Step, differs, finite, is_true

Cells = Mapping[int, np.ndarray]  # some columns of `Table.values`, by position


class _Operand(NamedTuple):
    values: np.ndarray
    dtype: np.dtype | None  # what NumPy would hold it in. A constant has none, and takes that of what it meets.


def _called(function: Callable, operands: list[_Operand]) -> _Operand:
    """Call a function in the precision that NumPy chooses for these operands. Whole numbers never wrap around here."""
    dtypes = [operand.dtype for operand in operands if operand.dtype is not None]
    dtype = np.result_type(*dtypes) if dtypes else None
    precision = dtype if dtype is not None and dtype.kind == "f" else np.float64
    found = np.asarray(function(*(np.asarray(operand.values, precision) for operand in operands)))
    if found.dtype == bool:
        return _Operand(found.astype(np.float64), np.dtype(bool))
    constants = [operand.values for operand in operands if operand.dtype is None]
    stays_whole = precision is not dtype and function not in (np.divide, np.log) and not np.any(np.mod(constants, 1))
    return _Operand(found, dtype if stays_whole or dtype is None else found.dtype)


class Formula:
    """An expression whose names and types have been checked against a table."""

    def __init__(self, expression: Expression, table: Table) -> None:
        self.expression, self._grid = expression, table.grid
        self._words: dict[Any, int] = {}  # text is compared by these numbers, which all columns share
        self._meanings: dict[int, np.ndarray] = {}  # for each column of categories, the number behind each code
        self._steps: list[Step] = []
        stack: list[Step | None] = []  # for each value, the step that made it if it is text, and otherwise None
        for step in expression.steps:
            with error_prefix(expression.at(step.place)):
                self._steps.append(self._bind(step, table, stack))
        if stack[0] is not None:
            raise ValueError(f"{expression.title} gives text, and should give a number, or true or false.")
        self.reads = sorted({step.value for step in self._steps if step.kind == COLUMN})

    def _bind(self, step: Step, table: Table, stack: list[Step | None]) -> Step:
        if step.kind == CALL:
            _check_operands(step, [stack.pop() for _ in range(step.arity)], table)
            stack.append(None)
        elif step.kind == COLUMN:
            step = step._replace(value=find_column(table, step.value))
            categories = table.columns[step.value].categories
            is_text = not all(isinstance(category, Real | np.bool_) for category in categories or ())
            if categories is not None:
                numbers = map(self._number_for, categories) if is_text else categories
                self._meanings[step.value] = np.array([*numbers, np.nan], float)
            stack.append(step if is_text else None)
        else:
            stack.append(step if step.kind == TEXT else None)
            step = step._replace(value=np.float64(self._number_for(step.value) if step.kind == TEXT else step.value))
        return step

    def _number_for(self, word: Any) -> int:
        return self._words.setdefault(word, len(self._words))

    def __call__(self, cells: Cells, n_rows: int) -> np.ndarray:
        """Its value in each row, as float64. As in NumPy, 1 / 0 is infinite and 0 / 0 is missing."""
        columns = {j: self._operand(j, cells[j]) for j in self.reads}
        stack: list[_Operand] = []
        with np.errstate(all="ignore"):
            for step in self._steps:
                if step.kind == CALL:
                    stack[-step.arity :] = [_called(step.value, stack[-step.arity :])]
                else:
                    stack.append(columns[step.value] if step.kind == COLUMN else _Operand(step.value, None))
        return np.broadcast_to(stack[0].values, n_rows).astype(np.float64, copy=False)

    def _operand(self, j: int, values: np.ndarray) -> _Operand:
        """A column in float64, as the decimals that it prints as."""
        if j in self._meanings:
            values = self._meanings[j][np.nan_to_num(values, nan=-1).astype(np.intp)]
        else:
            values = as_printed(values, self._grid[j]) + 0.0  # which turns -0 into 0, so that 1 / 0 has one sign
        return _Operand(values, np.dtype(np.float64))

    def holds(self, cells: Cells, n_rows: int) -> np.ndarray:
        return is_true(self(cells, n_rows))


class Derived(Formula):
    """The formula of column `j`. It is worked out in the table's dtypes, as the code that made the column was."""

    def __init__(self, expression: Expression, table: Table, name: Hashable) -> None:
        super().__init__(expression, table)
        with error_prefix(f"{expression.title}:"):
            self.j = find_column(table, name)
        self._column, self._dtype = table.columns[self.j], table.frame.dtypes.iloc[self.j]
        self._dtypes = {j: table.frame.dtypes.iloc[j] for j in self.reads}
        # A flag may be stored, or be read by the model, as categories.
        self._levels = None if table.is_quantity[self.j] else self._column.categories
        if self._levels is None and not table.is_quantity[self.j]:
            self._levels = tuple(getattr(self._dtype, "categories", (False, True)))
        if not all(isinstance(level, Real | np.bool_) for level in self._levels or ()):
            raise ValueError(f"{expression.title}: the column holds text, and an expression gives a number or a flag.")
        if self.j in table.whole_numbers():
            raise ValueError(f"{expression.title}: the column holds integers beyond 2**52, which floats would round.")

    def _operand(self, j: int, values: np.ndarray) -> _Operand:
        if j in self._meanings and self._dtypes[j].kind not in "fiub":
            return super()._operand(j, values)
        dtype = self._dtypes[j]
        own = np.dtype(f"{dtype.kind}{dtype.itemsize}") if hasattr(dtype, "itemsize") and dtype.kind in "fiub" else None
        return _Operand(
            super()._operand(j, values).values if j in self._meanings else values + 0.0, own or np.dtype(float)
        )

    @property
    def why_not_taken(self) -> str:
        """The reason for a row that can reach a state which is not taken by `encoded`."""
        return (
            f"{self.expression.title} gives an infinity or a blank after some move, which the model or the column's "
            "dtype refuses. Say what your own code gives there, with finite(...) or fill(..., value), or rule the move "
            "out with a `min` or `require`."
        )

    def encoded(self, cells: Cells, n_rows: int, is_reached: bool) -> tuple[np.ndarray, np.ndarray]:
        """Its value in each row as `Table.values` writes it, and whether the dtype and the model can take that.

        If the threat is known to reach these rows, a finite number that the dtype cannot hold is an error.
        """
        values = self(cells, n_rows) + 0.0
        if self._levels is not None:
            matches = values[:, None] == np.array(self._levels, float)
            is_held, cause = matches.any(axis=1), "is not one of its categories"
            near = values if self._column.categories is None else np.where(is_held, matches.argmax(axis=1), np.nan)
        elif (grid := grid_of(self._dtype)) == WHOLE:
            near, (least, most) = np.rint(values), limits(self._dtype)
            is_held = (values == near) & (least <= near) & (near <= most)
            cause = f"is not a whole number that {self._dtype} can hold. Make it a float column, or round the formula"
        else:
            near, cause = round_nearest(values, grid), f"{self._dtype} cannot hold"
            is_held = np.isfinite(near) | (np.isinf(near) & self._column.allows_infinite)
        if is_reached and len(refused := values[np.isfinite(values) & ~is_held]):
            raise ValueError(f"{self.expression.title} can come to {in_full(refused[0])}, which {cause}.")
        has_blanks = not (isinstance(self._dtype, np.dtype) and self._dtype.kind in "iub")
        return near, is_held | (np.isnan(values) & (self._column.allows_missing and has_blanks))

    def compare(self, table: Table) -> None:
        """Refuse a formula that does not give the table's own values exactly, since a split can lie on any of them."""
        ours, theirs = self(dict(enumerate(table.values.T)), len(table)), table.values[:, self.j]
        if self._column.categories is not None:
            theirs = np.append(np.array(self._levels, float), np.nan)[np.nan_to_num(theirs, nan=-1).astype(np.intp)]
        grid = grid_of(self._dtype) if grid_of(self._dtype) in FLOATS else FLOAT64
        if (apart := ~same(round_nearest(ours, grid), theirs)).any():
            i = int(np.argmax(apart))
            given, found = as_printed(theirs, grid), as_printed(round_nearest(ours, grid), grid)
            raise ValueError(
                f"{self.expression.title} disagrees with the table in {apart.sum():,} of {len(table):,} rows. In the "
                f"row with the index {show(table.frame.index[i : i + 1].tolist()[0])} the table has "
                f"{in_full(given[i])}, and {show(self.expression.text)} gives {in_full(found[i])}. "
                + self._advice(ours, given, grid)
            )

    def _advice(self, ours: np.ndarray, theirs: np.ndarray, grid: int) -> str:
        """What to do about a formula that the table contradicts, if a usual last step explains the difference."""
        text, is_odd = self.expression.text, ~np.isfinite(ours) & ~same(ours, theirs)
        if (is_odd & np.isinf(ours)).any():
            text, ours = f"finite({text})", finite(ours)
        if len(fills := np.unique(theirs[np.isnan(ours) & np.isfinite(theirs)])) == 1:
            text, ours = f"fill({text}, {in_full(fills[0])})", np.where(np.isnan(ours), fills[0], ours)
        is_narrow = grid != FLOAT64 or any(grid_of(dtype) not in (FLOAT64, WHOLE) for dtype in self._dtypes.values())
        if not same(as_printed(round_nearest(ours, grid), grid), theirs).all():
            places = _decimal_places(theirs)
            if np.allclose(ours, theirs, 1e-6 if is_narrow else 1e-13, 0, equal_nan=True) and places > 5:
                hint = " If it was worked out in float64 and narrowed afterwards, write each column as float64(column)."
                return (
                    "They differ only in their last digits, which can decide a split. Write the operations in the "
                    f"order of your own code.{hint * is_narrow} If the table has lost digits, work the column out anew "
                    "(for a table's file, with the option `recompute`)."
                )
            if not np.allclose(ours, theirs, 1e-6, 0.5000001 * 10.0**-places, equal_nan=True):
                return "Correct the formula, or the column."
            text = f"round({text}, {places})"
        return f"If that is what your own code does, write {text}."


def in_full(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def find_column(table: Table, name: Hashable) -> int:
    """Where a column is. The hint for a misspelt one draws on the user's whole table, and not just the model's part."""
    try:
        return position(table, name)
    except ValueError:
        raise ValueError(f"there is no column {show(name)}{did_you_mean(name, table.source.names) or '.'}") from None


def _check_operands(call: Step, operands: list[Step | None], table: Table) -> None:
    """Text can only be tested for being missing, or compared with text. A category that nobody has is a typo."""
    texts = sorted((operand for operand in operands if operand is not None), key=lambda operand: operand.kind)
    if not texts or call.value is np.isnan:
        return
    if call.value not in (np.equal, differs) or len(texts) == 1:
        text = texts[0]
        what = f"{show(text.value)} is" if text.kind == TEXT else f"column {table.frame.columns[text.value]!r} holds"
        hint = " A column's name goes in `backticks`, and not in quotes." * (text.kind == TEXT)
        raise ValueError(f"{what} text, which can only be compared with text, by == or !=.{hint}")
    if (texts[0].kind, texts[1].kind) == (TEXT, COLUMN):
        table.code(texts[1].value, texts[0].value)


def _decimal_places(values: np.ndarray) -> int:
    """The fewest decimal places that write all of them."""
    values = values[np.isfinite(values)]
    return next((places for places in range(DIGITS) if (values.round(places) == values).all()), DIGITS)

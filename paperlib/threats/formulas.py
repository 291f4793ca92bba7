"""Expressions on a table: finding their columns, working them out, and comparing them with the table's own values."""

from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from paperlib.data.grids import FLOAT64, WHOLE, grid_of, limits, round_nearest
from paperlib.data.spelling import did_you_mean
from paperlib.data.table import Table, same
from paperlib.threats.decimals import DIGITS, as_printed
from paperlib.threats.expressions import CALL, COLUMN, TEXT, Expression, Step, differs, is_true
from paperlib.threats.language import position
from paperlib.threats.validation import error_prefix, show, warn

Cells = Mapping[int, np.ndarray]  # some columns of `Table.values`, by position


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
        """Its value in each row, in float64. As in NumPy, 1 / 0 is infinite and 0 / 0 is missing."""
        columns = {j: self._numbers(j, cells[j]) for j in self.reads}
        stack: list[Any] = []
        with np.errstate(all="ignore"):
            for step in self._steps:
                if step.kind == CALL:
                    stack[-step.arity :] = [np.asarray(step.value(*stack[-step.arity :]), np.float64)]
                else:
                    stack.append(columns[step.value] if step.kind == COLUMN else step.value)
        return np.broadcast_to(stack[0], n_rows)

    def _numbers(self, j: int, values: np.ndarray) -> np.ndarray:
        if j in self._meanings:
            return np.asarray(self._meanings[j][np.nan_to_num(values, nan=-1).astype(np.intp)])
        return as_printed(values, self._grid[j]) + 0.0  # which turns -0 into 0, so that 1 / 0 has one sign

    def holds(self, cells: Cells, n_rows: int) -> np.ndarray:
        return is_true(self(cells, n_rows))


class Derived(Formula):
    """The formula of column `j`."""

    def __init__(self, expression: Expression, table: Table, name: Hashable) -> None:
        super().__init__(expression, table)
        with error_prefix(f"{expression.title}:"):
            self.j = find_column(table, name)
        self._column, self._dtype = table.columns[self.j], table.frame.dtypes.iloc[self.j]
        # A flag may be stored, or be read by the model, as categories.
        self._levels = None if table.is_quantity[self.j] else self._column.categories
        if self._levels is None and not table.is_quantity[self.j]:
            self._levels = tuple(getattr(self._dtype, "categories", (False, True)))
        if not all(isinstance(level, Real | np.bool_) for level in self._levels or ()):
            raise ValueError(f"{expression.title}: the column holds text, and an expression gives a number or a flag.")
        if self.j in table.whole_numbers():
            raise ValueError(f"{expression.title}: the column holds integers beyond 2**52, which floats would round.")

    def encoded(self, cells: Cells, n_rows: int, is_reached: bool) -> tuple[np.ndarray, np.ndarray]:
        """Its value in each row as `Table.values` writes it, and whether the dtype and the model can take that.

        If the threat is known to reach these rows, a number that the dtype cannot hold is an error. To leave such
        rows out would hide attacks.
        """
        values = self(cells, n_rows) + 0.0
        if self._levels is not None:
            matches = values[:, None] == np.array(self._levels, float)
            is_held, cause = matches.any(axis=1), "is not one of its categories"
            near = values if self._column.categories is None else np.where(is_held, matches.argmax(axis=1), np.nan)
        elif (grid := grid_of(self._dtype)) == WHOLE:
            near, (least, most) = np.rint(values), limits(self._dtype)
            with np.errstate(invalid="ignore"):
                is_held = (abs(values - near) <= 1e-9) & (least <= near) & (near <= most)
            cause = f"is not a whole number that {self._dtype} can hold. Make it a float column"
        else:
            near, cause = round_nearest(values, grid), f"{self._dtype} cannot hold"
            is_held = np.isfinite(near) | (np.isinf(near) & self._column.allows_infinite)
        if is_reached and len(refused := values[np.isfinite(values) & ~is_held]):
            raise ValueError(f"{self.expression.title} can come to {refused[0]:.15g}, which {cause}.")
        has_blanks = not (isinstance(self._dtype, np.dtype) and self._dtype.kind in "iub")
        return near, is_held | (np.isnan(values) & (self._column.allows_missing and has_blanks))

    def compare(self, table: Table) -> None:
        """Refuse a formula that the table contradicts, and warn of one that the table only holds less exactly."""
        ours, theirs = self(dict(enumerate(table.values.T)), len(table)), table.values[:, self.j]
        if self._column.categories is not None:
            theirs = np.append(np.array(self._levels, float), np.nan)[np.nan_to_num(theirs, nan=-1).astype(np.intp)]
        else:
            theirs = as_printed(theirs, table.grid[self.j])
        is_narrow = not np.isin(table.grid[[self.j, *self.reads]], (FLOAT64, WHOLE)).all()
        with np.errstate(all="ignore"):
            apart = ~same(ours, theirs) & ~np.isclose(theirs, ours, 1e-6 if is_narrow else 1e-9, 1e-12)
            if not apart.any():
                return
            places = _decimal_places(theirs)
            is_rounded = np.isclose(theirs, ours, 1e-3 if is_narrow else 1e-5, 0.5000001 * 10.0**-places)
        is_blanked = np.isinf(ours) & np.isnan(theirs)
        if (is_wrong := apart & ~is_rounded & ~is_blanked).any():
            raise ValueError(f"{self._difference(table, is_wrong, ours, theirs)} Correct the formula, or the column.")
        advice = f"If your own code rounds it, so should the formula: round(..., {places})."
        if table.grid[self.j] == WHOLE and (apart & ~is_blanked).any():  # it could not hold the formula's values
            raise ValueError(f"{self._difference(table, apart, ours, theirs)} {advice}")
        if (apart & is_blanked).any():
            apart, advice = apart & is_blanked, "Here a division by zero is infinite, and not a blank."
        warn(f"{self._difference(table, apart, ours, theirs)} A row that moves gets the formula's value. {advice}")

    def _difference(self, table: Table, apart: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> str:
        i = int(np.argmax(apart))
        return (
            f"{self.expression.title} disagrees with the table in {apart.sum():,} of {len(table):,} rows. In the row "
            f"with the index {show(table.frame.index[i : i + 1].tolist()[0])} the table has {theirs[i]:.12g}, and "
            f"{show(self.expression.text)} gives {ours[i]:.12g}."
        )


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

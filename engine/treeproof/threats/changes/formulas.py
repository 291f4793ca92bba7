"""Expressions on a table: finding their columns, working them out, and comparing them with the table's own values."""

from collections.abc import Hashable
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from treeproof._support.spelling import did_you_mean
from treeproof._support.validation import error_prefix, show
from treeproof.model.formulas import terms
from treeproof.model.formulas.program import Cells, Program, evaluate, flattened
from treeproof.model.formulas.terms import FLOAT, Term, call
from treeproof.tables.decimals import DIGITS, as_printed
from treeproof.tables.grids import FLOAT64, FLOATS, WHOLE, grid_of, limits, round_nearest
from treeproof.tables.table import Table, same
from treeproof.threats.base import position
from treeproof.threats.changes import functions
from treeproof.threats.changes.expressions import CALL, COLUMN, TEXT, Expression, Step
from treeproof.threats.changes.functions import Operand


class Formula:
    """An expression whose names and types have been checked against a table."""

    def __init__(self, expression: Expression, table: Table) -> None:
        self.expression, self._dtypes = expression, table.dtypes
        self._words: dict[Any, int] = {}  # text is compared by these numbers, which all columns share
        self._meanings: dict[int, np.ndarray] = {}  # for each column of categories, the number behind each code
        self._steps: list[Step] = []
        stack: list[Step | None] = []  # for each value, the step that made it if it is text, and otherwise None
        for step in expression.steps:
            with error_prefix(expression.at(step.place)):
                self._steps.append(self._bind(step, table, stack))
        if stack[0] is not None:
            raise ValueError(f"{expression.title} gives text, and should give a number, or true or false.")
        self.reads = sorted({step.value for step in self._steps if step.kind == COLUMN and not step.is_old})
        self.reads_old = sorted({step.value for step in self._steps if step.is_old})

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
                self._meanings[step.value] = np.array(list(numbers), float)
            stack.append(step if is_text else None)
        else:
            stack.append(step if step.kind == TEXT else None)
            step = step._replace(value=np.float64(self._number_for(step.value) if step.kind == TEXT else step.value))
        return step

    def _number_for(self, word: Any) -> int:
        return self._words.setdefault(word, len(self._words))

    @cached_property
    def term(self) -> Term:
        """Its value, as float64. As in NumPy, 1 / 0 is infinite and 0 / 0 is missing."""
        stack: list[Operand] = []
        for step in self._steps:
            if step.kind == CALL:
                stack[-step.arity :] = [functions.called(step.value, stack[-step.arity :])]
            else:
                stack.append(self._operand(step) if step.kind == COLUMN else Operand(terms.number(step.value), None))
        return stack[0].term

    @cached_property
    def _program(self) -> Program:
        return flattened([self.term])[0]

    def __call__(self, cells: Cells, n_rows: int, old: Cells | None = None) -> np.ndarray:
        """Its value in each row. `old` has the cells before the attack, if those are others."""
        return evaluate(self._program, cells, n_rows, old)[-1]

    def holds(self, cells: Cells, n_rows: int, old: Cells | None = None) -> np.ndarray:
        return np.asarray(abs(self(cells, n_rows, old)) > 0)

    def _cell(self, step: Step) -> Operand:
        """A column in its own dtype, or the number behind each of its categories."""
        j, given = step.value, self._dtypes[step.value]
        dtype = (
            np.dtype(f"{given.kind}{given.itemsize}") if hasattr(given, "itemsize") and given.kind in "fiub" else FLOAT
        )
        cell = terms.column(j, FLOAT if j in self._meanings else dtype, "old" if step.is_old else "column")
        if j in self._meanings:
            return Operand(terms.by_code(cell, self._meanings[j]), dtype)
        # Adding 0 turns -0 into 0, so that 1 / 0 has one sign.
        return Operand(call("add", cell, 0, dtype=dtype) if dtype.kind == "f" else cell, dtype)

    def _operand(self, step: Step) -> Operand:
        """A column in float64, as the decimals that it prints as."""
        term, dtype = self._cell(step)
        return Operand(term if step.value in self._meanings else functions.as_printed(term, dtype or FLOAT), FLOAT)


class Derived(Formula):
    """The formula of column `j`. It is worked out in the table's dtypes, as the code that made the column was."""

    def __init__(self, expression: Expression, table: Table, name: Hashable) -> None:
        super().__init__(expression, table)
        with error_prefix(f"{expression.title}:"):
            self.j = find_column(table, name)
        self._column, self._dtype = table.columns[self.j], self._dtypes[self.j]
        for step in (step for step in self._steps if step.is_old):
            raise ValueError(f"{expression.at(step.place)} only `require` can read a column's old value.")
        # A flag may be stored, or be read by the model, as categories.
        self._levels = None if table.is_quantity[self.j] else self._column.categories
        if self._levels is None and not table.is_quantity[self.j]:
            self._levels = tuple(getattr(self._dtype, "categories", (False, True)))
        if not all(isinstance(level, Real | np.bool_) for level in self._levels or ()):
            raise ValueError(f"{expression.title}: the column holds text, and an expression gives a number or a flag.")
        if self.j in table.whole_numbers():
            raise ValueError(f"{expression.title}: the column holds integers beyond 2**52, which floats would round.")

    def _operand(self, step: Step) -> Operand:
        return self._cell(step)

    @property
    def why_not_taken(self) -> str:
        """The reason for a row that can reach a state which is not taken by `encoded`."""
        return (
            f"{self.expression.title} gives an infinity or a blank after some move, which the model or the column's "
            "dtype refuses. Say what your own code gives there, with finite(...) or fill(..., value), or rule the move "
            "out with a `min` or `require`."
        )

    @cached_property
    def encoding(self) -> tuple[Term, Term]:
        """Its value as `Table.values` writes it, and whether the dtype and the model can take that."""
        value = self.term if self.term.dtype == terms.TRUTH else call("add", self.term, 0)
        if self._levels is not None:
            levels, codes = np.unique(np.array(self._levels, float), return_index=True)
            is_held = terms.is_within(value, levels, levels)
            near = (
                value if self._column.categories is None or not len(codes) else terms.steps(value, levels[:-1], codes)
            )
        elif (grid := grid_of(self._dtype)) == WHOLE:
            near, (least, most) = value if value.is_whole else call("rint", value), limits(self._dtype)
            is_whole = [call("equal", value, near)] * (not value.is_whole)
            is_held = terms.all_of([*is_whole, call("less_equal", least, near), call("less_equal", near, most)])
        else:
            near = terms.cast(value, np.dtype(FLOATS[grid]))
            is_held = terms.negated(call("isnan", near)) if self._column.allows_infinite else call("isfinite", near)
        has_blanks = not (isinstance(self._dtype, np.dtype) and self._dtype.kind in "iub")
        if not (self._column.allows_missing and has_blanks):
            return near, is_held
        if self._levels is None and grid_of(self._dtype) != WHOLE:  # said in a way that intervals follow better
            return near, terms.number(1) if self._column.allows_infinite else terms.negated(call("isinf", near))
        return near, terms.any_of([is_held, call("isnan", value)])

    @cached_property
    def _encoder(self) -> tuple[Program, list[int]]:
        return flattened([self.term, *self.encoding])

    def encoded(self, cells: Cells, n_rows: int, is_reached: bool) -> tuple[np.ndarray, np.ndarray]:
        """`encoding` in each row. If the threat reaches these rows, a finite number that is not taken is an error."""
        found = evaluate(self._encoder[0], cells, n_rows)
        values, near, is_taken = (found[k] for k in self._encoder[1])
        if is_reached and len(refused := values[np.isfinite(values) & (is_taken == 0)]):
            cause = "is not one of its categories" if self._levels is not None else f"{self._dtype} cannot hold"
            if self._levels is None and grid_of(self._dtype) == WHOLE:
                cause = (
                    f"is not a whole number that {self._dtype} can hold. Make it a float column, or round the formula"
                )
            raise ValueError(f"{self.expression.title} can come to {in_full(refused[0])}, which {cause}.")
        return near, is_taken != 0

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
            text, ours = f"finite({text})", np.where(np.isinf(ours), np.nan, ours)
        if len(fills := np.unique(theirs[np.isnan(ours) & np.isfinite(theirs)])) == 1:
            text, ours = f"fill({text}, {in_full(fills[0])})", np.where(np.isnan(ours), fills[0], ours)
        is_narrow = grid != FLOAT64 or any(
            grid_of(dtype) not in (FLOAT64, WHOLE) for dtype in map(self._dtypes.__getitem__, self.reads)
        )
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


def _check_operands(step: Step, operands: list[Step | None], table: Table) -> None:
    """Text can only be tested for being missing, or compared with text. A category that nobody has is a typo."""
    texts = sorted((operand for operand in operands if operand is not None), key=lambda operand: operand.kind)
    if not texts or step.value == "missing":
        return
    if step.value not in ("equal", "differs") or len(texts) == 1:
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

"""`Domain`: every row that could occur, as its user states it."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treeproof._support.results import Result
from treeproof._support.validation import Schema, as_tuple, error_prefix, is_number, is_single, require, show, warn
from treeproof.model.formulas.made import Formulas
from treeproof.tables.column import describe
from treeproof.tables.differences import labels_of
from treeproof.tables.frames import source_of
from treeproof.tables.grids import WHOLE, limits, round_nearest
from treeproof.tables.table import Table
from treeproof.threats.base import RowFacts, holds_numbers
from treeproof.threats.changes.entry import in_digits
from treeproof.threats.changes.formulas import find_column
from treeproof.threats.changes.threat import Changes
from treeproof.threats.domains.region import Region
from treeproof.threats.domains.spans import EVERYTHING, Span, of_values
from treeproof.types import TableLike

MAX_NAMED = 100_000  # whole numbers of one range, among which a model's own categories are looked for


class _Limits(Schema, title="its entry"):
    min: Any = None
    max: Any = None
    values: Any = None
    missing: Any = None

    def checked(self) -> _Limits:
        for key, end in (("min", self.min), ("max", self.max)):
            require(end is None or is_number(end), f"{key} is a number", end)
        if self.values is not None:
            listed = as_tuple(self.values)
            require(
                listed and all(map(is_single, listed)), "values lists one or more numbers or categories", self.values
            )
            self.values = [value.item() if isinstance(value, np.generic) else value for value in listed or ()]
        require(self.missing is None or isinstance(self.missing, bool), "missing is true or false", self.missing)
        return self

    def within(self, low: float = -math.inf, high: float = math.inf) -> tuple[float, float]:
        """The stated ends, or else these."""
        return low if self.min is None else self.min, high if self.max is None else self.max


@dataclass(frozen=True, eq=False, repr=False)
class Domain(Result):
    """Every row that could occur: each number within its range, each category, and a blank where the table has one.

    Parameters
    ----------
    X : table
        Real rows. They give each column's range or categories, its dtype, and whether it can be blank.
    columns : mapping, optional
        For some columns, a mapping with some of these keys, which replace what the table shows.

        - `min`, `max`: the ends of a number's range.
        - `values`: all the categories, or all the numbers, that it can hold.
        - `missing`: whether it can be blank.
    derived : mapping, optional
        For each column that follows from others, its expression, as in `Changes`.
    require : list of str, optional
        Conditions that are true of every row.

    Examples
    --------
    >>> import pandas as pd
    >>> from treeproof import Domain
    >>> X = pd.DataFrame({"age": [16, 70], "job": ["none", "clerk"], "years": [0.0, None]})
    >>> Domain(X, {"age": {"min": 18}, "years": {"max": 50}}, require="missing(years) or years < age").to_frame()
                                 values
    age     whole numbers from 18 to 70
    job                   clerk or none
    years  numbers from 0 to 50 or blank
    """

    X: TableLike
    columns: Mapping[Any, Mapping[str, Any]] | None = None
    derived: Mapping[Any, str] | None = None
    require: Sequence[str] | str | None = None

    def __post_init__(self) -> None:
        columns = {} if self.columns is None else self.columns
        require(isinstance(columns, Mapping), "A domain maps each column's name to its keys", columns)
        entries, formulas = {}, self._formulas
        for name, entry in columns.items():
            with error_prefix(_title(name)):
                keys = _Limits.read(dict(entry) if isinstance(entry, Mapping) else entry).checked()
                entries[name] = keys.model_dump(exclude_none=True)
        X: Any = self.X
        source_of(X)
        X = X.copy() if hasattr(X, "copy") else X
        vars(self).update(X=X, columns=entries, derived=formulas.derived, require=formulas.require)
        if self.names or self.require:
            (region := self._on_own_table()).members()
            self._warn_of_blanks(region)

    def _warn_of_blanks(self, region: Region) -> None:
        """A comparison with a blank is false, so a condition can leave out every blank by accident."""
        table = region.table
        for text in self.require or ():
            holds = Formulas.of([], Changes({}, None, text).row_facts(table).of_moves)
            is_kept = holds.accepts(table.values)
            for j in (j for j in holds.reads if region.spans[j].has_blank):
                if (is_blank := np.isnan(table.values[:, j])).any() and not is_kept[is_blank].any():
                    warn(
                        f"The condition {show(text)} is false wherever the table's {table.names[j]!r} is blank, so a "
                        "proof will not cover such rows. To keep them, add `or missing(column)`. If they should be "
                        "left out, say so with the key `missing`."
                    )

    @property
    def _formulas(self) -> Changes:
        return Changes({}, self.derived, self.require)

    @property
    def names(self) -> list[Hashable]:
        """The columns that it mentions."""
        return [*(self.columns or ()), *self._formulas.names]

    def to_frame(self) -> pd.DataFrame:
        """Lay the domain out for reading.

        Returns
        -------
        DataFrame
            For each column of the table, the `values` that it can take, in words.
        """
        region = self._on_own_table()
        table, derived = region.table, {str(name): text for name, text in (self.derived or {}).items()}
        words = [derived.get(str(name)) or _in_words(table, j, region.spans[j]) for j, name in enumerate(table.names)]
        return pd.DataFrame({"values": words}, table.names)

    def _summary(self) -> str:
        source = source_of(self.X)
        conditions = "".join(f", where {text}" for text in self.require or ())
        return f"{len(source.names):,} columns, from {len(source):,} rows{conditions}"

    def _table(self) -> pd.DataFrame:
        return self.to_frame()

    def _on_own_table(self) -> Region:
        """The domain for no model in particular, so that its columns go by their dtypes."""
        source, named = source_of(self.X), {str(name): entry for name, entry in (self.columns or {}).items()}
        columns = []
        for name, cells in source.frame(range(len(source.names))).items():
            column = replace(describe(cells), allows_infinite=True)
            if column.categories is not None:  # a model may know more than the table has
                more = named.get(str(name), {}).get("values", ())
                column = replace(column, categories=tuple(dict.fromkeys([*column.categories, *more])))
            columns.append(column)
        return self.on(Table.of(source, columns))

    def categories(self, table: Table) -> Iterable[tuple[Hashable, Any]]:
        """As `Threat.categories`: those that a model has to be read for, though no row need hold them."""
        stated = self._limits(table)
        for j in (j for j, column in enumerate(table.columns) if column.categories is not None):
            keys, dtype = stated.get(j, _Limits()), table.dtypes[j]
            named = keys.values or list(getattr(dtype, "categories", ()))
            if not named and dtype.kind in "fiu" and table.frame.iloc[:, j].notna().any():
                low, high = keys.within(*table.frame.iloc[:, j].agg(["min", "max"]))
                named = range(math.ceil(low), math.floor(high) + 1) if float(high) - float(low) < MAX_NAMED else ()
            yield from ((table.names[j], category) for category in named)

    def on(self, table: Table, facts: RowFacts | None = None) -> Region:
        """The domain in the terms of its table, as a model has read that. A threat may add its own `facts`."""
        own, more, stated = self._formulas.row_facts(table), facts or RowFacts(), self._limits(table)
        if own.reads_old:
            raise ValueError("A domain's conditions are about one row, and cannot read a column's old value.")
        Changes({}, self.derived).check(table)
        spans, derived = [], {**more.derived, **own.derived}
        for j, name in enumerate(table.names):
            with error_prefix(_title(name)):
                spans.append(_span(table, j, stated.get(j), j in derived))
            if j in more.flags:
                spans[j] = of_values([value for value in (0.0, 1.0, np.nan) if spans[j].holds(np.array(value))])
        return Region.of(table, spans, derived, [*own.of_rows, *own.of_moves, *more.of_rows])

    def _limits(self, table: Table) -> dict[int, _Limits]:
        with error_prefix("In the domain,"):
            return {find_column(table, name): _Limits(**entry) for name, entry in (self.columns or {}).items()}


def _title(name: Hashable) -> str:
    return f"The domain of column {show(name)}:"


def _span(table: Table, j: int, stated: _Limits | None, is_derived: bool) -> Span:
    """One column's values. A derived column takes whatever its formula gives, unless that is limited."""
    keys, cells = stated or _Limits(), table.values[:, j]
    if is_derived and stated is None:
        return EVERYTHING
    has_blank = is_derived or bool(np.isnan(cells).any())
    if keys.missing and not has_blank:
        raise ValueError("the table has no blank there, to show how one is written. Add a row that has one.")
    blank = [np.nan] * (has_blank and keys.missing is not False)
    if not table.is_quantity[j]:
        span = of_values([*_codes(table, j, keys), *blank])
    elif keys.values:
        span = of_values([*_numbers(table, j, keys), *blank])
    else:
        finite, (least, most) = cells[np.isfinite(cells)], keys.within()
        shown = (-np.inf, np.inf) if is_derived else (finite.min(initial=np.inf), finite.max(initial=-np.inf))
        ends = np.array(keys.within(*shown), float)
        infinite = [end for end in (-np.inf, np.inf) if least <= end <= most and (is_derived or end in cells)]
        if ends[0] > ends[1] and (len(finite) or (keys.min, keys.max) != (None, None)):
            raise ValueError(f"it is empty, since no number is from {in_digits(ends[0])} up to {in_digits(ends[1])}.")
        ends = ends.clip(*np.array(limits(table.dtypes[j]), float))
        low, high = (
            (np.ceil(ends[0]), np.floor(ends[1])) if table.grid[j] == WHOLE else round_nearest(ends, table.grid[j])
        )
        points = np.array([*infinite, *blank])
        span = of_values([low, *points]) if low == high else Span(float(low), float(high), points)
    if not span.size(table.grid[j]):
        raise ValueError("it is empty, since the column can hold no value within those limits.")
    return span


def _numbers(table: Table, j: int, keys: _Limits) -> np.ndarray:
    (least, most), (low, high) = limits(table.dtypes[j]), keys.within()
    for value in keys.values:
        if not (is_number(value) and least <= value <= most) or (table.grid[j] == WHOLE and value % 1):
            raise ValueError(f"it is {table.dtypes[j]}, and cannot hold {show(value)}.")
    return round_nearest(np.array([value for value in keys.values if low <= value <= high], float), table.grid[j])


def _codes(table: Table, j: int, keys: _Limits) -> list[float]:
    """The categories or flags that are stated, or else that the table or its dtype has, as `Table.values` writes them.

    Numbers that the model takes for categories have a range, and in it all that the model knows.
    """
    dtype, known, cells = table.dtypes[j], table.columns[j].categories, table.frame.iloc[:, j].dropna()
    if (keys.min, keys.max) != (None, None) and not holds_numbers(table, j):
        raise ValueError("it holds words or flags, so it takes only the keys values and missing.")
    low, high = keys.within()
    listed = keys.values or [False, True] * (dtype.kind == "b") or list(getattr(dtype, "categories", cells.unique()))
    if not keys.values and known is not None:  # one that the model refuses is no input of it
        listed = [category for category in listed if category in table.columns[j].codes]
        if dtype.kind in "fiu" and len(cells):
            low, high = keys.within(cells.min(), cells.max())
            listed = [
                category for category in known if is_number(category) and (dtype.kind == "f" or category % 1 == 0)
            ]
    return [table.code(j, category) for category in listed if not is_number(category) or low <= category <= high]


def _in_words(table: Table, j: int, span: Span) -> str:
    kind = "whole numbers" if table.grid[j] == WHOLE else "numbers"
    parts = [f"{kind} from {span.low:,.7g} to {span.high:,.7g}"] * span.has_range + labels_of(table, j, span.points)
    parts = parts if len(parts) <= 8 else [*parts[:6], f"{len(parts) - 6:,} others"]
    return " or ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))

"""What a Pipeline's raw columns hold, and a small table with every case of each."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from paperlib.data.features import Column, describe, is_numeric, mixed_gaps_error, unseen_error
from paperlib.data.frames import Source, SparseSource, source_of
from paperlib.data.grids import grid_of, limits, round_down
from paperlib.data.table import Table
from paperlib.importers.predictor import Predictor
from paperlib.importers.steps import Trace, markers_of, transform


def as_in_training(
    names: Sequence[Hashable], traces: Sequence[Trace], inner: Predictor
) -> tuple[tuple[Column, ...], dict[Hashable, pd.Index | None]]:
    """The raw columns, and those of them that reach a booster as pandas categoricals."""
    if len(inner.columns) != len(traces):
        raise ValueError(f"The pipeline's steps give {len(traces)} columns, but its model takes {len(inner.columns)}.")
    found: dict[int, dict[Any, None] | None] = {}
    categoricals = {}
    for t, column in zip(traces, inner.columns, strict=True):
        categories = column.categories if t.categories is None else (*t.categories.tolist(), *t.imputed)
        if t.categories is None and categories is not None:  # no step encodes it, but the model itself does
            if t.scaled or t.imputed:
                raise TypeError(
                    f"The pipeline changes column {names[t.column]!r} before its model reads it as a category."
                )
            if column.name in inner.categoricals:
                categoricals[names[t.column]] = inner.categoricals[column.name]
        known = found.setdefault(t.column, None)
        if categories is not None:
            found[t.column] = (known or {}) | dict.fromkeys(value for value in categories if not pd.isna(value))
    # A column that no output reads may hold anything.
    listed = (found.get(j, {}) for j in range(len(names)))
    columns = (Column(n, None if c is None else tuple(c), True, True, True) for n, c in zip(names, listed, strict=True))
    return tuple(columns), categoricals


def table_of_cases(predictor: Predictor, source: Source | None, traces: Sequence[Trace]) -> tuple[Table, list[Column]]:
    """Rows of the source's own kind, and its columns with just the categories, gaps and infinities that they can have.

    Row c has each column's category c. The last row has the gaps, or what an imputer takes for one, and the two
    before it the infinities. Every other cell holds an ordinary value.
    """
    if source is None:
        like = pd.DataFrame({c.name: [(c.categories or [0.0])[0]] for c in predictor.columns})
        source = source_of(predictor.as_trained(source_of(like)))
    elif isinstance(source, SparseSource) and not any(column.categories for column in predictor.columns):
        cells = source.by_row.tocoo()  # it may be too wide to read whole, and only these rows have a case of their own
        rows = np.union1d(cells.row[~np.isfinite(cells.data)], [0])
        source = SparseSource(source.by_row[rows].asformat(source.X.format))
    used, markers = {t.column for t in traces}, markers_of(traces)
    frame = source.frame(range(len(source.names)))
    columns = [
        _for_dtype(column, dtype, predictor)
        if j in used
        else replace(column, categories=describe(frame.iloc[:, j]).categories)
        for j, (column, dtype) in enumerate(zip(predictor.columns, frame.dtypes, strict=True))
    ]
    table = Table.of(source, columns, named=False)

    sizes = [len(column.categories or ()) if j in used else 0 for j, column in enumerate(table.columns)]
    cases = table.take(np.zeros(max(sizes) + 3, int))
    values, raw = cases.values.copy(), list(table.columns)
    for j in sorted(used):
        values[:, j] = 0
        values[: sizes[j], j] = np.arange(sizes[j])
        for row, value in ((-3, -np.inf), (-2, np.inf)):
            values[row, j] = value if (table.values[:, j] == value).any() else 0
        has_gaps = bool(np.isnan(table.values[:, j]).any())
        values[-1, j] = np.nan if has_gaps else 0 if sizes[j] else markers.get(j, 0)
        has_infinity = bool(np.isinf(values[:, j]).any())
        raw[j] = replace(raw[j], allows_missing=has_gaps, allows_infinite=has_infinity, allows_unseen=False)
    return cases.moved(cases.snapped(values)), raw


def _for_dtype(column: Column, dtype: Any, predictor: Predictor) -> Column:
    stored = predictor.categoricals.get(column.name)
    if isinstance(dtype, pd.CategoricalDtype):
        # Whatever reads a categorical, by its values or by its codes, trying each category settles it.
        by_codes = column.name in predictor.categoricals and stored is None
        return replace(column, categories=(not by_codes and column.categories) or tuple(dtype.categories.tolist()))
    if column.categories is None or not is_numeric(dtype):
        return column
    if stored is not None:  # the booster is given the codes themselves
        return replace(column, categories=tuple(range(len(stored))))
    return replace(column, categories=tuple(value for value in column.categories if _holds(dtype, value)))


def _holds(dtype: Any, value: Any) -> bool:
    if isinstance(value, str):  # a column of text with nothing but gaps has a numeric dtype
        return True
    least, most = limits(dtype)
    return least <= value <= most and round_down(np.array(float(value)), grid_of(dtype)) == float(value)


def check_accepted(predictor: Predictor, steps: Sequence[Any], cases: Table, raw: Sequence[Column]) -> None:
    """Name the cell that the pipeline refuses, or whose meaning we cannot follow."""
    try:
        predictor.answer(cases.native())
    except ValueError:
        _blame(predictor, cases, raw)
        raise
    for j, marks in cases.source.gap_marks.items():
        if len(marks) > 1 and predictor.columns[j].categories != () and _tells_apart(steps, cases, j, marks):
            raise mixed_gaps_error(cases.frame.columns[j], marks)


def _blame(predictor: Predictor, cases: Table, raw: Sequence[Column]) -> None:
    first = cases.take(slice(1))
    for j, (column, trained) in enumerate(zip(raw, predictor.columns, strict=True)):
        name, known = column.name, set(trained.categories or ())
        new = [(code, c) for code, c in enumerate(column.categories or ()) if c not in known][:1]
        suspects = {float(code): unseen_error(name, category, known) for code, category in new}
        if column.allows_missing:
            suspects[np.nan] = ValueError(f"Column {name!r} has missing values, which this model refuses.")
        if column.allows_infinite:
            suspects[np.inf] = ValueError(f"Column {name!r} has an infinite value, which this model refuses.")
        for value, error in suspects.items() if trained.categories != () else ():
            values = first.values.copy()
            values[0, j] = value
            if _accepts(predictor, first) and not _accepts(predictor, first.moved(values)):
                raise error from None


def _accepts(predictor: Predictor, table: Table) -> bool:
    try:
        predictor.answer(table.native())
    except ValueError:
        return False
    return True


def _tells_apart(steps: Sequence[Any], cases: Table, j: int, marks: Sequence[Any]) -> bool:
    rows = cases.take(np.zeros(len(marks), int)).native()
    cells = rows.iloc if isinstance(rows, pd.DataFrame) else rows
    for row, mark in enumerate(marks):
        cells[row, j] = mark
    outputs = Table.of(transform(steps, rows)).values
    return not all(np.array_equal(outputs[0], other, equal_nan=True) for other in outputs)

"""A scikit-learn Pipeline as trees on its raw columns.

No step's arithmetic is repeated here. Each output depends on one raw column, so the steps' own `transform` is asked
where each split falls: by bisection for a number, and by trying every value for a category. It is asked in the
user's own kind of table, since dtypes and markers of missing values change what the steps do.
"""

import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer

from paperlib.data.features import Column, describe, is_numeric, mixed_markers_error, unseen_error
from paperlib.data.frames import Source, SparseSource, source_of
from paperlib.data.grids import grid_of, limits, next_above, round_down
from paperlib.data.table import Table
from paperlib.ensemble import LEAF, sides
from paperlib.importers.families import import_model
from paperlib.importers.predictor import ParsedModel, Predictor, example_row
from paperlib.importers.splits import (
    TreesAndColumns,
    absent_as_missing,
    last_true,
    on_columns,
    range_as_missing,
    recoded,
)
from paperlib.importers.steps import Trace, check_supported, flatten, markers_of, raw_columns, trace, transform

# Bisection stays within the first of these that the steps take, since they refuse what overflows.
LIMITS = (1e25, 2.0**15, 2.0**12, 2.0**9, 2.0**6)
PROBE_CELLS = 2_000_000
PROBE_ROWS = 2000  # a transform of this many rows takes little longer than one of a single row


def parse_pipeline(model: Any, X: Any) -> ParsedModel:
    *steps, last = flatten(model) or [None]
    for step in steps:
        check_supported(step)
    if not steps:
        inner = import_model(last, X)
        return inner._replace(predictor=replace(inner.predictor, model=model))
    first = next((step for step in steps if hasattr(step, "n_features_in_")), last)
    named = hasattr(first, "feature_names_in_")
    names = list(first.feature_names_in_ if named else range(first.n_features_in_))
    inner = import_model(last, _first_outputs(steps, X, names))
    traces = trace(steps, [Trace(j) for j in range(len(names))])
    columns, categoricals = raw_columns(names, traces, inner.predictor)
    predictor = replace(inner.predictor, model=model, columns=columns, named=named, categoricals=categoricals)
    # A ColumnTransformer does not ask for the named columns that it drops.
    dropped = set(names) - {names[t.column] for t in traces}
    optional = frozenset(dropped if named and isinstance(steps[0], ColumnTransformer) else ())

    def trees_for(source: Source | None) -> TreesAndColumns:
        is_whole = source is not None and len(source.names) == len(names)
        kept = [j for j, name in enumerate(names) if is_whole or name not in optional]
        position = {j: k for k, j in enumerate(kept)}
        kept_traces = [replace(t, column=position[t.column]) for t in traces]
        kept_predictor = replace(predictor, columns=tuple(columns[j] for j in kept))
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            samples, raw = _sample_rows(kept_predictor, source, kept_traces)
            _check_accepted(kept_predictor, steps, samples, raw)
            return _on_raw_columns(inner, steps, samples, raw, kept_traces)

    return ParsedModel(replace(predictor, is_pipeline=True), trees_for, optional=optional)


def _first_outputs(steps: Sequence[Any], X: Any, names: list[Hashable]) -> Any:
    """Transform one row, to show a booster which of its columns are categorical. A fault in X is reported later."""
    with suppress(ValueError, TypeError, LookupError, AttributeError), warnings.catch_warnings(action="ignore"):
        source = source_of(X)
        return transform(steps, source.frame(range(len(source.names))).head(1).reindex(columns=names))
    return None


def _sample_rows(predictor: Predictor, source: Source | None, traces: Sequence[Trace]) -> tuple[Table, list[Column]]:
    """A few rows of the source's own kind that show every special value, and columns that allow only those values.

    Row c has each column's category c. The last row has the missing values, or what an imputer takes for one, and
    the two before it the infinities, wherever the source has those. Every other cell holds an ordinary value.
    """
    if source is None:
        source = source_of(predictor.as_trained(source_of(example_row(predictor.columns))))
    elif isinstance(source, SparseSource) and not any(column.categories for column in predictor.columns):
        cells = source.by_row.tocoo()  # it may be too wide to read whole, and only these rows have special values
        rows = np.union1d(cells.row[~np.isfinite(cells.data)], [0])
        source = SparseSource(source.by_row[rows].asformat(source.X.format))
    used, markers = {t.column for t in traces}, markers_of(traces)
    frame = source.frame(range(len(source.names)))
    columns = [
        replace(c, categories=_categories(c, dtype, predictor) if j in used else describe(frame.iloc[:, j]).categories)
        for j, (c, dtype) in enumerate(zip(predictor.columns, frame.dtypes, strict=True))
    ]
    table = Table.of(source, columns, named=False)

    sizes = [len(column.categories or ()) if j in used else 0 for j, column in enumerate(table.columns)]
    samples = table.take(np.zeros(max(sizes) + 3, int))
    values, raw = samples.values.copy(), list(table.columns)
    for j in sorted(used):
        values[:, j] = 0
        values[: sizes[j], j] = np.arange(sizes[j])
        values[-3:-1, j] = [end if (table.values[:, j] == end).any() else 0 for end in (-np.inf, np.inf)]
        has_missing, has_infinity = bool(np.isnan(table.values[:, j]).any()), bool(np.isinf(values[:, j]).any())
        values[-1, j] = np.nan if has_missing else 0 if sizes[j] else markers.get(j, 0)
        raw[j] = replace(raw[j], allows_missing=has_missing, allows_infinite=has_infinity, allows_unseen=False)
    return samples.moved(samples.snapped(values)), raw


def _categories(column: Column, dtype: Any, predictor: Predictor) -> tuple[Any, ...] | None:
    """The categories that a raw column can have in a table where it has this dtype."""
    stored = predictor.categoricals.get(column.name)
    if isinstance(dtype, pd.CategoricalDtype):
        # Whatever reads a categorical, by its values or by its codes, trying each category settles it.
        by_codes = column.name in predictor.categoricals and stored is None
        return (not by_codes and column.categories) or tuple(dtype.categories.tolist())
    if column.categories is None or not is_numeric(dtype):
        return column.categories
    if stored is not None:  # the booster is given the codes themselves
        return tuple(range(len(stored)))
    (least, most), grid = limits(dtype), grid_of(dtype)
    return tuple(
        c
        for c in column.categories  # text stays, since a column of text with only missing values has a numeric dtype
        if isinstance(c, str) or (least <= c <= most and round_down(np.array(float(c)), grid) == float(c))
    )


def _check_accepted(predictor: Predictor, steps: Sequence[Any], samples: Table, raw: Sequence[Column]) -> None:
    """Refuse a table that the pipeline refuses, or a column with both None and NaN where the steps tell them apart."""
    try:
        predictor.predict(samples.native())
    except ValueError:
        _name_refused_value(predictor, samples.take(slice(1)), raw)
        raise
    for j, markers in samples.source.missing_markers.items():
        if len(markers) > 1 and predictor.columns[j].categories != ():
            rows = samples.take(np.zeros(len(markers), int)).native()
            for row, marker in enumerate(markers):
                (rows.iloc if isinstance(rows, pd.DataFrame) else rows)[row, j] = marker
            outputs = Table.of(transform(steps, rows)).values
            if not all(np.array_equal(outputs[0], other, equal_nan=True) for other in outputs):
                raise mixed_markers_error(samples.frame.columns[j], markers)


def _name_refused_value(predictor: Predictor, row: Table, raw: Sequence[Column]) -> None:
    """Write each special value into an ordinary row in turn, and raise for the first that the pipeline refuses."""
    for j, (column, trained) in enumerate(zip(raw, predictor.columns, strict=True)):
        name, known = column.name, set(trained.categories or ())
        new = [(code, c) for code, c in enumerate(column.categories or ()) if c not in known][:1]
        suspects = {float(code): unseen_error(name, category, known) for code, category in new}
        if column.allows_missing:
            suspects[np.nan] = ValueError(f"Column {name!r} has missing values, which this model refuses.")
        if column.allows_infinite:
            suspects[np.inf] = ValueError(f"Column {name!r} has an infinite value, which this model refuses.")
        for value, error in suspects.items() if trained.categories != () else ():
            values = np.where(np.arange(len(raw)) == j, value, row.values)
            if predictor.accepts(row.native()) and not predictor.accepts(row.moved(values).native()):
                raise error from None


def _on_raw_columns(
    inner: ParsedModel, steps: Sequence[Any], samples: Table, raw: Sequence[Column], traces: Sequence[Trace]
) -> TreesAndColumns:
    """Move each split of the inner model from an output of the steps back to the raw column that it comes from."""
    origin = np.array([t.column for t in traces])
    is_number = np.array([column.categories is None for column in raw])
    outputs = source_of(transform(steps, samples.native()))
    trees, columns = inner.trees_for(outputs)
    has_absent = inner.absent_is_missing and isinstance(outputs, SparseSource)
    if has_absent:
        trees, columns = absent_as_missing(trees, columns, np.flatnonzero(is_number[origin]))
        raw = [replace(c, absent_is_missing=isinstance(samples.source, SparseSource)) for c in raw]
    splits = np.flatnonzero(trees.nodes["feature"] != LEAF)
    if not len(splits):
        return trees, tuple(raw)
    old, sets = trees.nodes[splits], trees.sets
    used, old["feature"] = np.unique(old["feature"], return_inverse=True)  # from here, a position in `used`
    lenient = [replace(columns[k], allows_missing=True, allows_infinite=True, allows_unseen=True) for k in used]

    def outputs_of(table: Table) -> np.ndarray:
        """What the inner trees see of these raw rows, in the outputs that they use."""
        return Table.of(transform(steps, table.native()), lenient, at=used.tolist()).values

    # The sample rows show where each category and each missing value goes.
    values, column = outputs_of(samples), origin[used][old["feature"]]
    if has_absent:  # the splits that `absent_as_missing` left as they were
        values[(values == 0) & ~is_number[origin[used]] & [c.categories is None for c in lenient]] = np.nan
    listed = {k: values[: len(raw[origin[k]].categories or ()) + 1, at] for at, k in enumerate(used.tolist())}
    trees = on_columns(recoded(trees, {k: v for k, v in listed.items() if not is_number[origin[k]]}), origin)
    trees.nodes["missing_left"][splits] = sides(old, sets, values[-1, old["feature"]])

    # Bisection finds the thresholds. Past its limit, a split on a column that no step changes stays where it was.
    markers = {j: marker for j, marker in markers_of(traces).items() if is_number[j]}
    splits, old, column = (array[is_number[column]] for array in (splits, old, column))
    found = _raw_thresholds(outputs_of, samples, markers, old, column)
    is_changed = np.array([t.scaled or bool(t.imputed) or t.is_indicator for t in traces])[used][old["feature"]]
    trees.nodes["threshold"][splits] = np.where(np.isinf(found) & ~is_changed, old["threshold"], found)
    for j, marker in markers.items():  # a number that an imputer replaces goes the way of a missing value
        high = samples.snapped(np.full((1, len(raw)), marker))[:, j]
        if high == marker or samples.frame.dtypes.iloc[j].kind == "f":
            low = -next_above(-high, samples.grid[j])
            trees = range_as_missing(trees, trees.nodes["feature"] == j, float(low[0]), float(high[0]))
    return trees, tuple(raw)


def _raw_thresholds(
    outputs_of: Callable[[Table], np.ndarray],
    samples: Table,
    markers: dict[int, float],
    splits: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    """For each numeric split on an output, the largest value of its raw column that goes left, or else an infinity.

    Each distinct split gets a cell of its raw column to bisect in, so one row serves a split of every column.
    """
    which = pd.DataFrame(splits).groupby(["feature", "threshold"], dropna=False).ngroup().to_numpy()
    distinct = np.unique(which, return_index=True)[1]
    splits, columns, height = splits[distinct], columns[distinct], max(1, PROBE_CELLS // len(samples.columns))
    batch, row = np.divmod(pd.Series(columns).groupby(columns).cumcount().to_numpy(), height)

    def blank_rows(count: int) -> Table:
        """Ordinary rows to write on, and then the missing values, without which a step may choose another dtype."""
        return samples.take(np.append(np.zeros(count, int), -1))

    def goes_left(blank: Table, rows: np.ndarray, part: np.ndarray, x: np.ndarray) -> np.ndarray:
        values = blank.values.copy()
        values[rows, columns[part]] = x
        values = blank.snapped(values)
        for j, marker in markers.items():  # step over it, since imputing it would break the order
            is_marker = values[:, j] == blank.snapped(np.full((1, values.shape[1]), marker))[0, j]
            values[is_marker, j] = next_above(values[is_marker, j], blank.grid[j])
        return sides(splits[part], np.empty(0), outputs_of(blank.moved(values))[rows, splits["feature"][part]])

    limit, found = _bisection_limit(outputs_of, blank_rows(2), np.unique(columns)), np.empty(len(splits))
    for part in (np.flatnonzero(batch == k) for k in np.unique(batch)):
        n_rows = row[part].max() + 1
        ways = max(1, min(height, PROBE_ROWS) // n_rows)
        rows = row[part] + n_rows * np.arange(ways)[:, None]
        found[part] = last_true(partial(goes_left, blank_rows(n_rows * ways), rows, part), len(part), limit, ways)
    return np.where(abs(found) < limit, found, np.copysign(np.inf, found))[which]


def _bisection_limit(outputs_of: Callable[[Table], np.ndarray], rows: Table, columns: np.ndarray) -> float:
    for limit in LIMITS[:-1]:
        values = rows.values.copy()
        values[:2, columns] = [[-limit], [limit]]
        with suppress(ValueError):
            outputs_of(rows.moved(rows.snapped(values)))
            return limit
    return LIMITS[-1]

"""A scikit-learn Pipeline as trees on its raw columns.

Each output depends on one raw column, or on one that a step is `making` from several. So the steps' own `transform` is
asked where each split falls: by bisection within the `pieces` of a number, and by trying every value for a category.
It is asked in the user's own kind of table, since dtypes and markers of missing values change what the steps do.
"""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

from treeproof.importers.checking.sparse_frames import refuse_shifted_fills, sparse_dtypes
from treeproof.importers.pipelines.effects import BINNED, NEARLY_MONOTONE, UNKNOWN
from treeproof.importers.pipelines.making import COMPARED, Making
from treeproof.importers.pipelines.pieces import Pieces, Prober, raw_pieces, reader_of
from treeproof.importers.pipelines.pullback import pulled_back
from treeproof.importers.pipelines.steps import (
    Stage,
    Trace,
    Tracer,
    flatten,
    raw_predictor,
    raw_trace,
    transform,
    with_limits,
    with_marks,
    with_model,
)
from treeproof.importers.pipelines.taps import Probe, Taps, copied
from treeproof.importers.predictor import ParsedModel, Predictor, example_row, recorded_columns
from treeproof.importers.registry import STEP_LIBRARIES, import_model, package_of
from treeproof.model.splits import TreesAndColumns, absent_as_missing, on_columns, recoded
from treeproof.model.trees import LEAF, Trees, sides
from treeproof.tables.column import Column, describe, is_numeric, mixed_markers_error, unseen_error
from treeproof.tables.frames import Source, SparseSource, source_of
from treeproof.tables.grids import LIMIT, WHOLE, grid_of, limits, round_down
from treeproof.tables.table import Table

SAMPLE_ROWS = 3


def parse_pipeline(model: Any, X: Any) -> ParsedModel:
    """A Pipeline, or a selector that predicts by the model that it has trained."""
    if not isinstance(model, Pipeline):
        check_is_fitted(model)
    *steps, last = (flatten(model) or [None]) if isinstance(model, Pipeline) else (model, model.estimator_)
    if not steps:
        return import_model(last, X).with_predictor(model=model)
    names, named = _input_names([*steps, last], X)
    sample = _first_rows(X, names, named)
    tracer, outputs = _traced(Tracer(sample, len(names)), steps)
    inner = import_model(last, None if X is None else _transformed(steps, sample))

    def read(traces: list[Trace]) -> Predictor:
        return replace(raw_predictor(names, traces, inner.predictor), model=model, named=named)

    traces = with_model(outputs, inner.predictor) + tracer.dropped
    predictor, combines = read(traces), any(column.is_combined for column in inner.predictor.columns)
    # A ColumnTransformer does not ask for the named columns that it drops.
    optional = set(names) - _asked_for(steps[0], names) if named and isinstance(steps[0], ColumnTransformer) else set()

    def trees_for(source: Source | None) -> TreesAndColumns:
        own_steps, own_traces, making = steps, traces, None
        rows = sample if source is None else source.head(SAMPLE_ROWS)
        may_differ = source is not None and (tracer.has_code or sparse_dtypes(rows))
        anew, found = _traced(Tracer(rows, len(names)), steps) if may_differ else (tracer, outputs)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            if anew.made or combines:
                own_steps = [taps := Taps(), *map(copied, steps)]
                anew, found = _traced(Tracer(rows, len(names), is_on_copies=True), own_steps[1:], taps.transform)
                making = Making(anew, taps, own_steps, found, inner.predictor)
            own_traces = with_model(found, inner.predictor) + anew.dropped
            own_traces += making.needs(own_traces) if making else []
            own = predictor if anew is tracer else read(own_traces)
            is_whole = source is not None and len(source.names) == len(names)
            kept = [j for j, name in enumerate(names) if is_whole or name not in optional]
            own = replace(own, columns=tuple(own.columns[j] for j in kept))
            position = {j: k for k, j in enumerate([*kept, *range(len(names), len(names) + len(anew.made))])}
            placed = [
                replace(t, column=position[t.column], reads=frozenset(map(position.__getitem__, t.reads)))
                for t in own_traces
            ]
            return _converted(own, inner, own_steps, source, placed, making, position)

    return ParsedModel(replace(predictor, is_pipeline=True), trees_for, optional=frozenset(optional))


def _traced(tracer: Tracer, steps: Sequence[Any], stage: Stage = lambda X: X) -> tuple[Tracer, list[Trace]]:
    return tracer, tracer.follow(steps, list(map(raw_trace, range(tracer.n_columns))), stage)


def _converted(
    predictor: Predictor,
    inner: ParsedModel,
    steps: Sequence[Any],
    source: Source | None,
    traces: list[Trace],
    making: Making | None,
    position: Mapping[int, int],
) -> TreesAndColumns:
    """The pipeline's trees on the raw columns of this table. The first `traces` are those of the inner columns."""
    d, far = len(predictor.columns), list[int]()
    table, samples, raw = _sample_rows(predictor, source, [t for t in traces if t.column < d], making is not None)
    if making:
        predictor.predict(table.take(slice(COMPARED)).to_native())  # a table that it refuses is reported as that
        making.resolve(table, samples, position)
        predictor = replace(predictor, call=lambda _, X: inner.predictor.model.predict(transform(steps, X)))
        table, samples, raw, far = making.extended(predictor, raw, not inner.predictor.is_pipeline)
    _check_accepted(predictor, steps, samples, raw, {t.column for t in traces if t.column < d})
    prober, n_outputs = Prober(samples), len(inner.predictor.columns)
    for is_last in (False, True):  # an inner Pipeline may need more of the pieces than could be known beforehand
        pieces, columns = raw_pieces(predictor.predict, table, prober, raw, traces, far)
        shown = _rows_for_inner(prober, pieces, traces, inner.predictor)
        if any(column.mixed_by for column in inner.predictor.columns):  # it has to be asked about each row
            shown = shown.extended(table.values)
        outputs = source_of(transform(steps, shown.to_native()))
        refuse_shifted_fills(outputs.X, inner.predictor.model)
        trees, own = inner.trees_for(outputs)
        if is_last or not any(c.excluded or c.is_listed or c.unread_code or c.is_number_too for c in own):
            break
        traces[:n_outputs] = (
            with_limits(t, k, own[k], partial(transform, steps)) for k, t in enumerate(traces[:n_outputs])
        )
    has_absent = inner.absent_is_missing and isinstance(outputs, SparseSource)
    raw, plain = [*with_marks(columns[:d], traces), *columns[d:]], trees._replace(formulas=None)
    found = _on_raw_columns(plain, own, has_absent, steps, prober, pieces, raw, traces[:n_outputs])
    return making.finished(*found, (trees, own)) if making else found


def _rows_for_inner(prober: Prober, pieces: Pieces, traces: Sequence[Trace], inner: Predictor) -> Table:
    """Raw rows that show the inner model every value that it may read as a category, or has to try one by one.

    An inner Pipeline also has to meet the missing values that the steps make, and every piece has those at its ends.
    """
    is_shown = np.isin(pieces.column, [t.column for t in traces if t.kind in (BINNED, UNKNOWN) or inner.is_pipeline])
    shown = pieces.take(is_shown)
    columns, ends = np.tile(shown.column, 2), np.append(shown.low, shown.high)
    # At the very ends of int64 an inner step could wrap around, and so refuse a value that only we have made up.
    is_kept = ~((prober.samples.grid[columns] == WHOLE) & (abs(ends) > 0.999 * 2.0**63) & inner.is_pipeline)
    return prober.samples.extended(prober.table(columns[is_kept], ends[is_kept])[0].values)


def _input_names(steps: Sequence[Any], X: Any) -> tuple[list[Hashable], bool]:
    """The raw columns, and whether they have names. A step of the user's own may have recorded neither."""
    first = next(
        step for step in steps if type(step) is not FunctionTransformer or step.func or hasattr(step, "n_features_in_")
    )
    if hasattr(first, "feature_names_in_") or hasattr(first, "n_features_in_"):
        return recorded_columns(first)
    if package_of(type(first)) in STEP_LIBRARIES and type(first) is not FunctionTransformer:
        check_is_fitted(first)
    if X is None:
        raise ValueError(
            f"The pipeline's {type(first).__name__} step has not recorded its columns. Pass a table with just those: "
            "as_ensemble(model, X)."
        )
    return list((source := source_of(X)).names), source.named


def _first_rows(X: Any, names: list[Hashable], named: bool) -> Any:
    """A few rows of the model's columns, or rows of ones if X gives none. A fault in X is reported later."""
    rows = pd.DataFrame(np.ones((SAMPLE_ROWS, len(names))), columns=names)
    with suppress(ValueError):
        source = source_of(source_of(X).head(SAMPLE_ROWS))
        given = source.frame(range(len(source.names)))
        rows = given.reindex(columns=names) if named and source.named else given.set_axis(names, axis=1)
        if isinstance(source, SparseSource):
            return source.X
    return rows if named or any(isinstance(d, pd.CategoricalDtype) for d in rows.dtypes) else rows.to_numpy()


def _transformed(steps: Sequence[Any], sample: Any) -> Any:
    """The steps' output, to show a booster which of its columns are categorical, or None if they refuse the rows."""
    with suppress(ValueError, TypeError, LookupError, AttributeError), warnings.catch_warnings(action="ignore"):
        return transform(steps, sample.copy())
    return None


def _asked_for(step: ColumnTransformer, names: list[Hashable]) -> set[Hashable]:
    kept = (name for name, part, _ in step.transformers_ if not (isinstance(part, str) and part == "drop"))
    return {names[j] for name in kept for j in step._transformer_to_input_indices[name]}


def _sample_rows(
    predictor: Predictor, source: Source | None, traces: Sequence[Trace], needs_all_rows: bool
) -> tuple[Table, Table, list[Column]]:
    """The source as a table, a few rows like it that show every special value, and columns that allow only those.

    Row c has each column's category c. The last row has the missing values, and the two before it the infinities,
    wherever the source has those. Every other cell holds an ordinary value: the first that its column has.
    """
    lists_values = needs_all_rows or any(t.categories is not None or t.kind == UNKNOWN or t.may_wrap for t in traces)
    if source is None:
        source = source_of(predictor.as_trained(source_of(example_row(predictor.columns, 1.0))))
    elif isinstance(source, SparseSource) and not lists_values:
        cells = source.by_row.tocoo()  # it may be too wide to read whole, and only these rows have special values
        rows = np.union1d(cells.row[~np.isfinite(cells.data)], [0])
        source = SparseSource(source.by_row[rows].asformat(source.X.format))
    used, frame = {t.column for t in traces}, source.frame(range(len(source.names)))
    # The user's own code may read text, which has categories. A column of objects can also hold only numbers.
    trained = [
        replace(c, categories=()) if c.is_listed and describe(frame.iloc[:, j]).categories is not None else c
        for j, c in enumerate(predictor.columns)
    ]
    columns = [
        replace(c, categories=_categories(c, dtype, predictor) if j in used else describe(frame.iloc[:, j]).categories)
        for j, (c, dtype) in enumerate(zip(trained, frame.dtypes, strict=True))
    ]
    table = Table.of(source, columns, named=False)

    sizes = [len(column.categories or ()) if j in used else 0 for j, column in enumerate(table.columns)]
    samples = table.take(np.zeros(max(sizes) + 3, int))
    values, raw = samples.values.copy(), list(table.columns)
    for j in sorted(used):
        own = table.values[:, j]
        is_blank = raw[j].categories == ()  # and then it has no other value to show
        ordinary = np.nan if is_blank else 0 if sizes[j] else np.append(own[np.isfinite(own)], 1)[0]
        values[:, j] = ordinary
        values[: sizes[j], j] = np.arange(sizes[j])
        values[-3:-1, j] = [end if (own == end).any() else ordinary for end in (-np.inf, np.inf)]
        has_missing, has_infinity = bool(np.isnan(own).any()), bool(np.isinf(own).any())
        values[-1, j] = np.nan if has_missing else ordinary
        raw[j] = replace(raw[j], allows_missing=has_missing, allows_infinite=has_infinity, allows_unseen=False)
    return table, samples.moved(samples.snapped(values)), raw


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


def _check_accepted(
    predictor: Predictor, steps: Sequence[Any], samples: Table, raw: Sequence[Column], used: set[int]
) -> None:
    """Refuse a table that the pipeline refuses, or a column with both None and NaN where the steps tell them apart."""
    try:
        predictor.predict(samples.to_native())
    except ValueError:
        _name_refused_value(predictor, samples.take(slice(1)), raw, used)
        raise
    for j, markers in samples.source.missing_markers.items():
        if len(markers) > 1 and j in used:
            rows = samples.take(np.zeros(len(markers), int)).to_native()
            X = rows.X if isinstance(rows, Probe) else rows
            for row, marker in enumerate(markers):
                (X.iloc if isinstance(X, pd.DataFrame) else X)[row, j] = marker
            outputs = Table.of(transform(steps, rows)).values
            if not all(np.array_equal(outputs[0], other, equal_nan=True) for other in outputs):
                raise mixed_markers_error(samples.frame.columns[j], markers)


def _name_refused_value(predictor: Predictor, row: Table, raw: Sequence[Column], used: set[int]) -> None:
    """Write each special value into an ordinary row in turn, and raise for the first that the pipeline refuses."""
    for j, (column, trained) in enumerate(zip(raw, predictor.columns, strict=False)):
        name, known = column.name, set(trained.categories or ())
        new = [(code, c) for code, c in enumerate(column.categories or ()) if c not in known][:1]
        suspects = {float(code): unseen_error(name, category, known) for code, category in new}
        if column.allows_missing:
            suspects[np.nan] = ValueError(f"Column {name!r} has missing values, which this model refuses.")
        if column.allows_infinite:
            suspects[np.inf] = ValueError(f"Column {name!r} has an infinite value, which this model refuses.")
        for value, error in suspects.items() if j in used else ():
            values = np.where(np.arange(len(raw)) == j, value, row.values)
            if predictor.accepts(row.to_native()) and not predictor.accepts(row.moved(values).to_native()):
                raise error from None


def _on_raw_columns(
    trees: Trees,
    columns: Sequence[Column],
    has_absent: bool,
    steps: Sequence[Any],
    prober: Prober,
    pieces: Pieces,
    raw: Sequence[Column],
    traces: Sequence[Trace],
) -> TreesAndColumns:
    """Move each split of the inner trees from one of their `columns` back to the raw column that it comes from.

    With `has_absent`, they take the zeros of the steps' sparse output for missing.
    """
    samples, origin = prober.samples, np.array([t.column for t in traces])
    is_number = np.array([column.categories is None for column in raw])
    has_few_values = ~is_number[origin] | [t.kind == BINNED for t in traces]
    if has_absent:
        trees, columns = absent_as_missing(trees, columns, np.flatnonzero(~has_few_values))
    if any(column.absent_is_missing for column in columns):
        raw = [replace(c, absent_is_missing=isinstance(samples.source, SparseSource)) for c in raw]
    splits = np.flatnonzero(trees.nodes["feature"] > LEAF)
    if not len(splits):
        return trees, tuple(raw)
    old, sets = trees.nodes[splits], trees.sets
    used, old["feature"] = np.unique(old["feature"], return_inverse=True)  # from here, a position in `used`
    lenient = [replace(columns[k], allows_missing=True, allows_infinite=True, allows_unseen=True) for k in used]

    read = reader_of(partial(transform, steps), used.tolist(), lenient)
    # `absent_as_missing` has skipped the outputs with few values, so their zeros are made missing here.
    skipped = has_absent & has_few_values[used] & [c.categories is None for c in lenient]

    def outputs_of(table: Table) -> np.ndarray:
        """What the inner trees see of these raw rows, in the outputs that they use."""
        return np.where(((values := read(table)) == 0) & skipped, np.nan, values)

    # The sample rows show where each category and each missing value goes.
    values, column = outputs_of(samples), origin[used][old["feature"]]
    listed = {k: values[: len(raw[origin[k]].categories or ()) + 1, at] for at, k in enumerate(used.tolist())}
    trees = on_columns(recoded(trees, {k: v for k, v in listed.items() if not is_number[origin[k]]}), origin)
    trees.nodes["missing_left"][splits] = sides(old, sets, values[-1, old["feature"]])

    # A split that lies beyond what is checked stays where it was, if no step changes its column.
    is_raw = np.array([t.kind is None and not t.is_filled for t in traces])[used][old["feature"]]
    moves = is_number[column] & ~(is_raw & (abs(old["threshold"]) >= LIMIT) & (old["subset"] < 0))
    is_rounded = np.array([t.kind == NEARLY_MONOTONE for t in traces])[used]
    return pulled_back(trees, splits[moves], old[moves], sets, is_rounded, prober, pieces, outputs_of), tuple(raw)

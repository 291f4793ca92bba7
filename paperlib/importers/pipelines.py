"""A scikit-learn Pipeline as trees on its raw columns.

No step's arithmetic is repeated here. Each output depends on one raw column, so the steps' own `transform` is asked
where each split falls: by bisection for a number, and by trying every value for a category. It is asked in the
user's own kind of table, since dtypes and marks for gaps change what the steps do.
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

from paperlib.data.features import Column
from paperlib.data.frames import Source, SparseSource, source_of
from paperlib.data.grids import next_above
from paperlib.data.table import Table
from paperlib.ensemble import LEAF, sides
from paperlib.importers.predictor import Import, Reading
from paperlib.importers.raw_columns import as_in_training, check_accepted, table_of_cases
from paperlib.importers.splits import absent_as_missing, banded, last_true, on_columns, recoded
from paperlib.importers.steps import Trace, check_supported, flatten, markers_of, trace, transform

# Bisection stays within the first of these that the steps take, since they refuse what overflows.
LIMITS = (1e25, 2.0**15, 2.0**12, 2.0**9, 2.0**6)
PROBE_CELLS = 2_000_000
PROBE_ROWS = 2000  # a transform of this many rows takes little longer than one of a single row


def from_pipeline(model: Any, X: Any, import_model: Callable[[Any, Any], Import]) -> Import:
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
    columns, categoricals = as_in_training(names, traces, inner.predictor)
    predictor = replace(inner.predictor, model=model, columns=columns, named=named, categoricals=categoricals)
    # A ColumnTransformer does not ask for the named columns that it drops.
    idle = set(names) - {names[t.column] for t in traces}
    optional = frozenset(idle if named and isinstance(steps[0], ColumnTransformer) else ())

    def build(source: Source | None) -> Reading:
        is_whole = source is not None and len(source.names) == len(names)
        kept = [j for j, name in enumerate(names) if is_whole or name not in optional]
        place = {j: k for k, j in enumerate(kept)}
        own = [replace(t, column=place[t.column]) for t in traces]
        fed = replace(predictor, columns=tuple(columns[j] for j in kept))
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            cases, raw = table_of_cases(fed, source, own)
            check_accepted(fed, steps, cases, raw)
            return _rewrite(inner, steps, cases, raw, own)

    return Import(predictor, build, has_steps=True, optional=optional, margin=inner.margin)


def _first_outputs(steps: Sequence[Any], X: Any, names: list[Hashable]) -> Any:
    """A booster may need to see which of its columns are categoricals. What is wrong with X is reported later."""
    with suppress(ValueError, TypeError, LookupError, AttributeError), warnings.catch_warnings(action="ignore"):
        source = source_of(X)
        return transform(steps, source.frame(range(len(source.names))).head(1).reindex(columns=names))
    return None


def _rewrite(
    inner: Import, steps: Sequence[Any], cases: Table, raw: Sequence[Column], traces: Sequence[Trace]
) -> Reading:
    """In `cases`, row c has each column's category c, and the last row has the gaps."""
    origin = np.array([t.column for t in traces])
    is_number = np.array([column.categories is None for column in raw])
    outputs = source_of(transform(steps, cases.native()))
    trees, columns = inner.build(outputs)
    has_absent = inner.absent_is_missing and isinstance(outputs, SparseSource)
    if has_absent:
        trees, columns = absent_as_missing(trees, columns, np.flatnonzero(is_number[origin]))
        raw = [replace(c, absent_is_missing=isinstance(cases.source, SparseSource)) for c in raw]
    splits = np.flatnonzero(trees.nodes["feature"] != LEAF)
    if not len(splits):
        return Reading(trees, tuple(raw))
    old = trees.nodes[splits]
    used, output = np.unique(old["feature"], return_inverse=True)
    lenient = [replace(columns[k], allows_missing=True, allows_infinite=True, allows_unseen=True) for k in used]

    def seen(table: Table) -> np.ndarray:
        """What the trees see of these raw rows, in the outputs that they split on."""
        return Table.of(transform(steps, table.native()), lenient, at=used.tolist()).values

    values, on_number = seen(cases), is_number[origin[old["feature"]]]
    if has_absent:  # the splits that `absent_as_missing` left as they were
        values[(values == 0) & ~is_number[origin[used]] & [c.categories is None for c in lenient]] = np.nan
    missing_left = sides(old, trees.sets, values[-1, output])
    listed = {k: values[: len(raw[origin[k]].categories or ()) + 1, at] for at, k in enumerate(used.tolist())}
    trees = on_columns(recoded(trees, {k: v for k, v in listed.items() if not is_number[origin[k]]}), origin)
    trees.nodes["missing_left"][splits] = missing_left

    markers = {j: marker for j, marker in markers_of(traces).items() if is_number[j]}
    tests = pd.DataFrame({"column": origin[old["feature"]], "output": output, "threshold": old["threshold"]})[on_number]
    found = _thresholds(seen, cases, markers, tests)
    # Past the limit, a split on a column that no step changes stays where it was.
    is_changed = np.array([t.scaled or bool(t.imputed) or t.is_flag for t in traces])[old["feature"][on_number]]
    trees.nodes["threshold"][splits[on_number]] = np.where(np.isinf(found) & ~is_changed, tests["threshold"], found)
    for j, marker in markers.items():
        high = cases.snapped(np.full((1, len(raw)), marker))[:, j]
        if high == marker or cases.frame.dtypes.iloc[j].kind == "f":
            trees = banded(trees, [j], float(-next_above(-high, cases.grid[j])[0]), float(high[0]))
    return Reading(trees, tuple(raw))


def _thresholds(
    seen: Callable[[Table], np.ndarray], cases: Table, markers: dict[int, float], tests: pd.DataFrame
) -> np.ndarray:
    """For each test of an output, the largest raw value that passes it. One probe row serves every raw column."""
    distinct = tests.drop_duplicates(ignore_index=True)
    height = max(1, PROBE_CELLS // len(cases.columns))
    batch, distinct["row"] = np.divmod(distinct.groupby("column").cumcount().to_numpy(), height)
    found = np.empty(len(distinct))
    limit = _limit(seen, cases, distinct["column"].unique())
    for _, part in distinct.groupby(batch):
        n_rows = part["row"].max() + 1
        ways = max(1, min(height, PROBE_ROWS) // n_rows)
        copies = part.iloc[np.tile(np.arange(len(part)), ways)]
        copies = copies.assign(row=copies["row"].to_numpy() + n_rows * np.repeat(np.arange(ways), len(part)))
        passes = partial(_passes, seen, _blank_rows(cases, n_rows * ways), markers, copies)
        found[part.index] = last_true(passes, len(part), limit, ways)
    distinct["raw"] = np.where(abs(found) < limit, found, np.copysign(np.inf, found))
    return tests.merge(distinct, "left", ["column", "output", "threshold"])["raw"].to_numpy()


def _blank_rows(cases: Table, count: int) -> Table:
    """Ordinary rows to write on, and then the row with the gaps, without which a step may choose another dtype."""
    return cases.take(np.append(np.zeros(count, int), -1))


def _limit(seen: Callable[[Table], np.ndarray], cases: Table, numbers: np.ndarray) -> float:
    ends = _blank_rows(cases, 2)
    for limit in LIMITS[:-1]:
        values = ends.values.copy()
        values[:2, numbers] = [[-limit], [limit]]
        with suppress(ValueError):
            seen(ends.moved(ends.snapped(values)))
            return limit
    return LIMITS[-1]


def _passes(
    seen: Callable[[Table], np.ndarray], rows: Table, markers: dict[int, float], tests: pd.DataFrame, x: np.ndarray
) -> np.ndarray:
    values = rows.values.copy()
    values[tests["row"], tests["column"]] = x
    values = rows.snapped(values)
    for j, marker in markers.items():  # which would break the order; it gets splits of its own later
        is_marker = values[:, j] == rows.snapped(np.full((1, values.shape[1]), marker))[0, j]
        values[is_marker, j] = next_above(values[is_marker, j], rows.grid[j])
    return seen(rows.moved(values))[tests["row"], tests["output"]] <= tests["threshold"].to_numpy()

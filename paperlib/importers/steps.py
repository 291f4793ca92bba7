"""Which raw column each output of a pipeline's preprocessing comes from. Each has exactly one.

A new kind of step needs an entry in `SUPPORTED` and a branch in `trace`. Each output must be a function of one
input column, and for a number that function must never decrease, since `pipelines.py` bisects it.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from paperlib.data.features import Column
from paperlib.importers.predictor import Predictor

# Each is increasing to the last bit, since it only adds, multiplies and clips.
SCALERS = (pre.StandardScaler, pre.MinMaxScaler, pre.MaxAbsScaler, pre.RobustScaler)
SUPPORTED = (ColumnTransformer, *SCALERS, SimpleImputer, pre.OneHotEncoder, pre.OrdinalEncoder)


@dataclass(frozen=True, eq=False)
class Trace:
    """One output of the steps so far: the raw column that it comes from, and what has been done to that."""

    column: int
    scaled: bool = False
    categories: np.ndarray | None = None  # those of the first encoder
    imputed: tuple[Any, ...] = ()  # the raw values, besides NaN, that an imputer replaces
    is_indicator: bool = False  # an imputer's flag for a missing value


def flatten(model: Any) -> list[Any]:
    """The steps that act on a row when it is predicted. Samplers act only in training."""
    if isinstance(model, Pipeline):
        return [inner for _, step in model.steps for inner in flatten(step)]
    if isinstance(model, FrozenEstimator):
        return flatten(model.estimator)
    idle = model is None or (isinstance(model, str) and model == "passthrough") or hasattr(model, "fit_resample")
    return [] if idle else [model]


def trace(steps: Sequence[Any], traces: list[Trace]) -> list[Trace]:
    """The traces of the steps' outputs, from those of their inputs."""
    for step in steps:
        check_supported(step)
        if isinstance(step, SCALERS):
            traces = [replace(t, scaled=True) for t in traces]
        elif isinstance(step, SimpleImputer):
            traces = _imputer(step, traces)
        elif isinstance(step, pre.OneHotEncoder | pre.OrdinalEncoder):
            traces = _encoder(step, traces)
        elif isinstance(step, ColumnTransformer):
            traces = _columns(step, traces)
    return traces


def transform(steps: Sequence[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X)
    return X


def markers_of(traces: Sequence[Trace]) -> dict[int, float]:
    """The raw columns in which an imputer takes a number for a missing value, each with that number."""
    markers: dict[int, float] = {}
    for t in traces:
        for marker in (float(marker) for marker in t.imputed if isinstance(marker, Real)):
            if markers.setdefault(t.column, marker) != marker:
                raise TypeError(f"The pipeline imputes both {markers[t.column]} and {marker} in one column.")
    return markers


def raw_columns(
    names: Sequence[Hashable], traces: Sequence[Trace], inner: Predictor
) -> tuple[tuple[Column, ...], dict[Hashable, pd.Index | None]]:
    """The pipeline's `Predictor.columns` and `Predictor.categoricals`, from those of the model at its end."""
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
    # A column that no output reads gets no categories, and since it allows unseen ones it may hold anything.
    listed = (found.get(j, {}) for j in range(len(names)))
    columns = (Column(n, None if c is None else tuple(c), True, True, True) for n, c in zip(names, listed, strict=True))
    return tuple(columns), categoricals


def check_supported(step: Any) -> None:
    kind = type(step)  # a subclass could do anything
    if kind not in SUPPORTED and not (kind is pre.FunctionTransformer and step.func is None):
        raise TypeError(
            f"The pipeline has a {kind.__name__} step, which is not supported. Supported are "
            f"{', '.join(known.__name__ for known in SUPPORTED)} and passthrough."
        )
    check_is_fitted(step)


def _imputer(step: SimpleImputer, traces: list[Trace]) -> list[Trace]:
    if (marker := step.missing_values) is None or not pd.isna(marker):
        if any(t.categories is None and (t.scaled or t.imputed) for t in traces):
            raise TypeError(f"A SimpleImputer of {marker!r} must be the first step that its columns meet.")
        traces = [replace(t, imputed=(marker,)) if t.categories is None else t for t in traces]
    kept = [t for t, fill in zip(traces, step.statistics_, strict=True) if step.keep_empty_features or fill == fill]
    flagged = step.indicator_.features_ if step.add_indicator else ()
    return kept + [replace(traces[j], is_indicator=True) for j in flagged]


def _encoder(step: Any, traces: list[Trace]) -> list[Trace]:
    if any(t.scaled and t.categories is None for t in traces):
        raise TypeError(f"The pipeline scales a column before its {type(step).__name__}, which is not supported.")
    widths = step._n_features_outs if isinstance(step, pre.OneHotEncoder) else [1] * len(traces)
    return [
        replace(t, categories=found) if t.categories is None else t
        for t, found, width in zip(traces, step.categories_, widths, strict=True)
        for _ in range(width)
    ]


def _columns(step: ColumnTransformer, traces: list[Trace]) -> list[Trace]:
    outputs = []
    for name, part, _ in step.transformers_:
        chosen = [traces[j] for j in step._transformer_to_input_indices[name]]
        if not chosen or (isinstance(part, str) and part == "drop"):
            continue
        weight = (step.transformer_weights or {}).get(name, 1)
        if weight < 0:
            raise TypeError(f"The ColumnTransformer gives {name!r} a negative weight, which is not supported.")
        outputs += [t if weight == 1 else replace(t, scaled=True) for t in trace(flatten(part), chosen)]
    return outputs

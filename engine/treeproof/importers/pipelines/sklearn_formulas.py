"""The arithmetic of those of scikit-learn's steps that make a column from others, or often come before one."""

from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from sklearn import preprocessing as pre

from treeproof.importers.pipelines.numpy_formulas import is_number, may_widen
from treeproof.model.formulas import terms
from treeproof.model.formulas.terms import FLOAT, Term, call

Inputs = Callable[[int], Term]


def product(factors: Sequence[int], dtype: np.dtype, x: Inputs) -> Term:
    """PolynomialFeatures multiplies the last factors first."""
    values = [terms.cast(x(j), dtype) for j in reversed(factors)] or [terms.number(1)]
    return reduce(
        lambda a, b: call("square", a, dtype=dtype) if a is b else call("multiply", a, b, dtype=dtype), values
    )


def scaled(step: Any, j: int, dtype: np.dtype, x: Inputs) -> Term:
    """A scaler works in place, so each operation is rounded to the table's dtype."""
    kind, found = type(step), terms.cast(x(j), dtype)
    if kind is pre.MinMaxScaler:
        operations = [("multiply", step.scale_), ("add", step.min_)]
    elif kind is pre.MaxAbsScaler:
        operations = [("divide", step.scale_)]
    else:
        centre = step.center_ if kind is pre.RobustScaler else step.mean_ if step.with_mean else None
        operations = [("subtract", centre), ("divide", step.scale_)]
    for name, values in (operation for operation in operations if operation[1] is not None):
        is_narrowed = kind is pre.StandardScaler and _narrows_its_constants()
        found = call(name, found, values[j], dtype=dtype if is_narrowed else np.result_type(dtype, values, np.float16))
        found = terms.cast(found, dtype)
    if getattr(step, "clip", False):
        low, high = getattr(step, "feature_range", (-1, 1))
        found = call("minimum", call("maximum", found, low, dtype=dtype), high, dtype=dtype)
    return found


@cache
def _narrows_its_constants() -> bool:
    """Whether the installed StandardScaler rounds its mean to float32 before it subtracts. Its versions differ."""
    X = np.linspace(0.1, 0.9, 99, dtype=np.float32)[:, None] ** 2
    scaler = pre.StandardScaler(with_std=False).fit(X)
    return bool((scaler.transform(X) == X - scaler.mean_.astype(np.float32)).all())


def flagged(step: Any, j: int, dtype: np.dtype, x: Inputs) -> Term | None:
    marker = step.missing_values
    if not is_number(marker) or may_widen(np.dtype(np.float32), np.float64(marker)):  # its input's dtype would matter
        return None
    return call("isnan", x(j)) if marker != marker else call("equal", x(j), marker)


def imputed(step: Any, j: int, dtype: np.dtype, x: Inputs) -> Term | None:
    marker, value = step.missing_values, step.statistics_[j]
    if not (is_number(marker) and is_number(value)):
        return None
    value = float(np.asarray(value, FLOAT).astype(getattr(step, "_fill_dtype", FLOAT)))
    if marker != marker:
        return call("fill", x(j), value, dtype=dtype)
    return terms.where(call("equal", x(j), marker, dtype=dtype), value, x(j), dtype)

"""The arithmetic of those of Feature-engine's steps that make a column from others, or often come before one."""

from collections.abc import Hashable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from treeproof.importers.pipelines import numpy_formulas
from treeproof.importers.pipelines.effects import MONOTONE, Effect, StepOutput, combining
from treeproof.importers.pipelines.sklearn_formulas import Inputs
from treeproof.model.formulas import terms
from treeproof.model.formulas.terms import Term, call

_OPERATIONS = {"sub": "subtract", "mul": "multiply", "div": "divide", "truediv": "divide", "pow": "power"}
_OPERATIONS |= {"add": "add", "floordiv": "floor_divide", "mod": "remainder"}
_DIVISIONS = ("divide", "floor_divide", "remainder")
# pandas' versions differ on what NumPy's other functions stand for.
_BY_FUNCTION = {np.sum: "sum", np.prod: "prod", np.mean: "mean", np.min: "min", np.max: "max"}
_ROW_WISE = ["sum", "prod", "mean", "min", "max", "var", "std", "median", "skew", "kurt", "sem", "count", "nunique"]


def combined(step: Any, inputs: Sequence[Hashable]) -> list[StepOutput] | None:
    """The outputs of MathFeatures or RelativeFeatures."""
    variables = [inputs.index(name) for name in step.variables_]
    if type(step).__name__ == "MathFeatures":
        names = [_BY_FUNCTION.get(f, f) for f in (step.func if isinstance(step.func, list) else [step.func])]
        if not all(name in _ROW_WISE or name in (np.std, np.var, np.median) for name in names):
            return None  # a function of the user's own could do anything
        made = [combining(variables, partial(_along_row, name, variables)) for name in names]
    else:
        cases = product(step.func, map(inputs.index, step.reference), variables)
        made = [combining([j, k], partial(_relative, _OPERATIONS[f], j, k, step.fill_value)) for f, k, j in cases]
    new = dict(zip(step._get_new_features_name(), made, strict=True))
    return [new[name] if name in new else StepOutput(inputs.index(name)) for name in step.get_feature_names_out()]


def refused_at_zero(step: Any, inputs: Sequence[Hashable]) -> list[StepOutput]:
    """The divisors of RelativeFeatures, which raises an error at 0 unless it has a `fill_value`."""
    if type(step).__name__ != "RelativeFeatures" or step.fill_value is not None:
        return []
    divides = any(_OPERATIONS[name] in _DIVISIONS for name in step.func)
    return [StepOutput(inputs.index(name), [Effect(MONOTONE, [0])]) for name in step.reference if divides]


def _along_row(name: Any, variables: Sequence[int], dtype: np.dtype, x: Inputs) -> Term | None:
    return numpy_formulas.along_row(name, skips_blanks=True)(dtype, *map(x, variables))


def _relative(name: str, j: int, k: int, if_zero: float | None, dtype: np.dtype, x: Inputs) -> Term:
    found = call(name, x(j), x(k), dtype=dtype)
    return (
        found
        if if_zero is None or name not in _DIVISIONS
        else terms.where(call("equal", x(k), 0), if_zero, found, dtype)
    )


def of_one_column(step: Any, column: Hashable, j: int, dtype: np.dtype, x: Inputs) -> Term | None:
    """What a step makes of a column in its own place."""
    name = type(step).__name__
    if name in ("ArbitraryNumberImputer", "EndTailImputer", "MeanMedianImputer"):
        value = step.imputer_dict_[column]
        return None if numpy_formulas.may_widen(dtype, value) else call("fill", x(j), value, dtype=dtype)
    if name in ("ArbitraryOutlierCapper", "Winsorizer"):
        low, high = step.left_tail_caps_.get(column, -np.inf), step.right_tail_caps_.get(column, np.inf)
        keeps_dtype = not numpy_formulas.may_widen(dtype, low, high) and (dtype.kind == "f" or dtype.itemsize == 8)
        return numpy_formulas.clip(dtype, x(j), low, high) if low <= high and keeps_dtype else None
    if name in ("LogTransformer", "LogCpTransformer"):
        shift = getattr(step, "C_", 0)
        shifted = call("add", x(j), shift[column] if isinstance(shift, dict) else shift, dtype=dtype)
        return call("log" if step.base == "e" else "log10", shifted, dtype=dtype)
    return call("power", x(j), step.exp, dtype=dtype) if name == "PowerTransformer" else None

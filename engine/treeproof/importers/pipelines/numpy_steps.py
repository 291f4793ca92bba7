"""What NumPy's operations on single cells do to a column, as `effects`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from treeproof.importers.pipelines.effects import BINNED, MONOTONE, NEARLY_MONOTONE, UNKNOWN, Effect

_UNARY: dict[str, tuple[int, list[float]]] = {
    "positive negative floor ceil rint trunc": (MONOTONE, []),
    "absolute fabs square": (MONOTONE, [0]),
    "exp exp2 expm1 cbrt sinh tanh arcsinh arctan expit": (NEARLY_MONOTONE, []),
    "log log2 log10 sqrt": (NEARLY_MONOTONE, [0]),
    "log1p": (NEARLY_MONOTONE, [-1]),
    "sign logical_not": (BINNED, [0]),
    "isnan isinf isfinite": (BINNED, []),
}
UNARY = {name: Effect(*effect) for names, effect in _UNARY.items() for name in names.split()}
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
LIMITS = ("minimum", "maximum", "fmin", "fmax")
ARITHMETIC = ("add", "subtract", "multiply")
WRAPPING = (*ARITHMETIC, "negative", "absolute", "square", "power")  # on whole numbers


def with_constant(name: str, constant: Any, is_first: bool) -> Effect:
    """The effect of an operation between a column, which `is_first` or second, and a constant."""
    if np.asarray(constant).dtype.kind not in "fiub" or not (name in (*LIMITS, *COMPARISONS) or np.isfinite(constant)):
        return Effect(UNKNOWN)
    if name in COMPARISONS:
        return Effect(BINNED, [constant])
    scales = name == "multiply" or (name in ("divide", "floor_divide") and is_first)
    if name in ("add", "subtract", *LIMITS) or (scales and constant != 0):
        return Effect(MONOTONE)
    return Effect(NEARLY_MONOTONE, [0]) if name in ("power", "float_power") and constant > 0 else Effect(UNKNOWN)


def of_cast(dtype: Any) -> Effect:
    return Effect(MONOTONE if pd.api.types.is_float_dtype(dtype) else UNKNOWN)


def in_dtype(effect: Effect, dtype: Any) -> Effect:
    """Whole numbers wrap around at the end of their dtype. Only that of int64 is far enough out to be watched for."""
    if dtype.kind not in "iu" or effect.kind == UNKNOWN:
        return effect
    return effect._replace(may_wrap=True) if (dtype.kind, dtype.itemsize) == ("i", 8) else Effect(UNKNOWN)


def joined(chains: Sequence[Sequence[Effect]], name: str) -> list[Effect]:
    """The effects of an operation on several functions of one column, such as sign(x) * log(abs(x)).

    Arithmetic with a function that is constant between its breaks keeps the other's order. So does a choice by one.
    """
    chains = [_until_binned(chain) for chain in chains]
    is_binned = [bool(chain) and chain[-1].kind == BINNED for chain in chains]
    effects = [e._replace(kind=NEARLY_MONOTONE) if e.kind == BINNED else e for chain in chains for e in chain]
    if all(is_binned):
        return [*effects, Effect(BINNED)]
    is_monotone = is_binned[0] if name == "where" else name in ARITHMETIC and any(is_binned)
    return effects if is_monotone else [Effect(UNKNOWN)]


def _until_binned(effects: Sequence[Effect]) -> Sequence[Effect]:
    """Whatever comes after binning is constant between the same breaks."""
    return effects[: next((k + 1 for k, effect in enumerate(effects) if effect.kind == BINNED), None)]

"""Sums as a person means them: 0.1 and two steps of 0.1 make 0.3, and not the float just above it."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from treeproof.tables.grids import FLOAT16, FLOAT32, FLOAT64, FLOATS, WHOLE, next_above, round_nearest

DIGITS = 14  # few enough that the rounding of a product and a sum never reaches half of the last one
NEARLY_ZERO = 1e-30  # a library's threshold for 0 is somewhere under this


def as_printed(values: np.ndarray, grid: int) -> np.ndarray:
    """The decimal that each value prints as in its own dtype, so that a float32 0.1 counts as 0.1."""
    if grid not in (FLOAT32, FLOAT16):
        return values
    distinct, back = np.unique(values, return_inverse=True)
    with np.errstate(over="ignore"):
        return np.asarray(distinct.astype(FLOATS[grid]).astype(str).astype(np.float64)[back])


def tidy(values: Any) -> np.ndarray:
    """Where only rounding keeps a value from a decimal of `DIGITS` digits, that decimal."""
    return _loops().tidy_each(np.array(values, np.float64).ravel()).reshape(np.shape(values))


def decimal_sum(values: Any, offsets: Any) -> np.ndarray:
    """A sum that is exact in decimals if it has at most `DIGITS` digits."""
    pairs = np.empty((2, *np.broadcast(values, offsets).shape))
    pairs[0], pairs[1] = values, offsets
    return _loops().sum_each(pairs.reshape(2, -1)).reshape(pairs.shape[1:])


@cache
def _loops() -> Any:
    """They are loaded on first use, so that reading a threat file needs no Numba."""
    return import_module("treeproof.tables.compiled_decimals")


def first_from(decimals: np.ndarray, grid: int) -> np.ndarray:
    """The least value of a grid that prints as each decimal or as more."""
    if grid == WHOLE:
        return np.asarray(np.ceil(decimals) + 0.0)
    if grid == FLOAT64:
        return decimals
    near = round_nearest(decimals, grid)
    return np.where(as_printed(near, grid) < decimals, next_above(near, grid), near)

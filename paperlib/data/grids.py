"""The values that a column's dtype can hold, which we call its grid. Every value here is carried as a float64."""

import math
from typing import Any

import numpy as np

from paperlib.compiled import compiled

FLOAT64, FLOAT32, WHOLE, FLOAT16 = range(4)
FLOATS: dict[int, Any] = {FLOAT64: np.float64, FLOAT32: np.float32, FLOAT16: np.float16}
EXACT = 2.0**53  # past this, float64 skips whole numbers
_LARGEST_FLOAT16 = float(np.finfo(np.float16).max)


def grid_of(dtype: Any) -> int:
    if dtype.kind in "iub":
        return WHOLE
    return {2: FLOAT16, 4: FLOAT32}.get(dtype.itemsize, FLOAT64) if dtype.kind == "f" else FLOAT64


def limits(dtype: Any) -> tuple[Any, Any]:
    """The least and greatest finite value. Those of an integer dtype are Python integers, and so exact."""
    if dtype.kind == "b":
        return 0, 1
    if dtype.kind in "iu":
        whole = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
        return whole.min, whole.max
    largest = float(np.finfo(FLOATS[grid_of(dtype)]).max)
    return -largest, largest


def round_down(values: np.ndarray, grid: int) -> np.ndarray:
    """The largest value of the grid that is not above each value."""
    if grid == WHOLE:
        return np.floor(values)
    with np.errstate(over="ignore"):
        near = values.astype(FLOATS[grid])
        return np.where(near > values, np.nextafter(near, near.dtype.type(-np.inf)), near).astype(np.float64)


def next_above(values: np.ndarray, grid: int) -> np.ndarray:
    """The smallest value of the grid that is above each value."""
    with np.errstate(over="ignore"):
        return 0.0 - round_down(-np.nextafter(values, np.inf), grid)  # negating would give -0


@compiled(inline=True)
def _float16_step(x: float) -> float:
    """Numba has no float16. It has 11 significant bits, and no step smaller than 2 ** -24."""
    return math.ldexp(1.0, max(math.frexp(x)[1] - 11, -24))


@compiled(inline=True)
def at_most(x: float, grid: int) -> float:
    """`round_down` for one value, in compiled code."""
    if grid == FLOAT32:
        near = np.float32(x)
        return float(near if near <= x else np.nextafter(near, np.float32(-np.inf)))
    if grid == FLOAT16:
        down = np.floor(x / _float16_step(x)) * _float16_step(x)
        return min(down, _LARGEST_FLOAT16) if down >= -_LARGEST_FLOAT16 else -math.inf
    return np.floor(x) if grid == WHOLE else x


@compiled(inline=True)
def above(x: float, grid: int) -> float:
    """`next_above` for one value, in compiled code."""
    return 0.0 - at_most(-np.nextafter(x, np.inf), grid)


@compiled(inline=True)
def closest(x: float, grid: int) -> float:
    """The value of the grid that is nearest to x, in compiled code."""
    if grid == FLOAT16:
        return np.rint(x / _float16_step(x)) * _float16_step(x)
    if grid == FLOAT32:
        return float(np.float32(x))
    return np.rint(x) if grid == WHOLE else x

"""The rounding of `grids` for one value at a time, in compiled code. It is apart so that `grids` needs no Numba."""

import math

import numpy as np

from treeproof._support.compiled import helper
from treeproof.tables.grids import FLOAT16, FLOAT32, WHOLE

_LARGEST_FLOAT16 = float(np.finfo(np.float16).max)


@helper(inline=True)
def _float16_step(x: float) -> float:
    """Numba has no float16. It has 11 significant bits, and no step smaller than 2 ** -24."""
    return math.ldexp(1.0, max(math.frexp(x)[1] - 11, -24))


@helper()
def at_most(x: float, grid: int) -> float:
    """`round_down` for one value."""
    if grid == FLOAT32:
        near = np.float32(x)
        return float(near if near <= x else np.nextafter(near, np.float32(-np.inf)))
    if grid == FLOAT16:
        down = np.floor(x / _float16_step(x)) * _float16_step(x)
        return min(down, _LARGEST_FLOAT16) if down >= -_LARGEST_FLOAT16 else -math.inf
    return np.floor(x) if grid == WHOLE else x


@helper(inline=True)
def above(x: float, grid: int) -> float:
    """`next_above` for one value."""
    return 0.0 - at_most(-np.nextafter(x, np.inf), grid)


@helper(inline=True)
def closest(x: float, grid: int) -> float:
    """`round_nearest` for one value."""
    if grid == FLOAT16:
        near = np.rint(x / _float16_step(x)) * _float16_step(x)
        return near * math.inf if abs(near) > _LARGEST_FLOAT16 else near
    if grid == FLOAT32:
        return float(np.float32(x))
    return np.rint(x) if grid == WHOLE else x


@helper()
def closest_within(value: float, low: float, high: float, grid: int) -> float:
    """The nearest value in a range that a column's dtype can hold."""
    return closest(min(max(value, low), high), grid)

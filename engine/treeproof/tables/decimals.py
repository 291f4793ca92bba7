"""Sums as a person means them: 0.1 and two steps of 0.1 make 0.3, and not the float just above it."""

from typing import Any

import numpy as np

from treeproof.tables.grids import FLOAT16, FLOAT32, FLOATS, WHOLE, next_above, round_nearest

DIGITS = 14  # few enough that the rounding of a product and a sum never reaches half of the last one
NEARLY_ZERO = 1e-30  # a library's threshold for 0 is somewhere under this


def as_printed(values: np.ndarray, grid: int) -> np.ndarray:
    """The decimal that each value prints as in its own dtype, so that a float32 0.1 counts as 0.1."""
    if grid not in (FLOAT32, FLOAT16):
        return values
    distinct, back = np.unique(values, return_inverse=True)
    with np.errstate(over="ignore"):
        return np.asarray(distinct.astype(FLOATS[grid]).astype(str).astype(np.float64)[back])


def tidy(values: Any, size: Any = None) -> np.ndarray:
    """Where only rounding keeps a value from a decimal of `DIGITS` digits, that decimal. They are counted at `size`."""
    size = abs(values) if size is None else size
    with np.errstate(all="ignore"):
        places = DIGITS - 1 - np.floor(np.log10(size))
        scale = POWERS[np.nan_to_num(places).clip(0, len(POWERS) - 1).astype(np.intp)]
        short = np.rint(values * scale) / scale
        return np.where((places >= 0) & (abs(short - values) <= 4 * np.spacing(size)), short, values)


def decimal_sum(values: np.ndarray, offsets: Any) -> np.ndarray:
    """A sum that is exact in decimals if it has at most `DIGITS` digits."""
    with np.errstate(all="ignore"):
        return np.where(offsets == 0, values, tidy(values + tidy(offsets), np.maximum(abs(values), abs(offsets))))


def first_from(decimals: np.ndarray, grid: int) -> np.ndarray:
    """The least value of a grid that prints as each decimal or as more."""
    if grid == WHOLE:
        return np.asarray(np.ceil(decimals) + 0.0)
    near = round_nearest(decimals, grid)
    return np.where(as_printed(near, grid) < decimals, next_above(near, grid), near)


POWERS = np.array([float(10**places) for places in range(23)])  # the powers of ten that are exact floats

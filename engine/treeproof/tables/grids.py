"""The values that a column's dtype can hold, which we call its grid. Every value here is carried as a float64."""

from typing import Any

import numpy as np

FLOAT64, FLOAT32, WHOLE, FLOAT16 = range(4)
FLOATS: dict[int, Any] = {FLOAT64: np.float64, FLOAT32: np.float32, FLOAT16: np.float16}
EXACT = 2.0**53  # past this, float64 skips whole numbers
LARGEST = float(np.finfo(np.float64).max)
LIMIT = 1e25  # a pipeline's steps are followed only for raw values up to this size


def grid_of(dtype: Any) -> int:
    """The grid of a NumPy or pandas dtype. One that holds no numbers has FLOAT64."""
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
    if grid == FLOAT64:
        return values.astype(np.float64)
    with np.errstate(over="ignore"):
        near = values.astype(FLOATS[grid])
        return np.where(near > values, np.nextafter(near, near.dtype.type(-np.inf)), near).astype(np.float64)


def round_up(values: np.ndarray, grid: int) -> np.ndarray:
    """The smallest value of the grid that is not below each value."""
    return 0.0 - round_down(-values, grid)  # negating would give -0


def round_nearest(values: np.ndarray, grid: int) -> np.ndarray:
    """The value of the grid that is nearest to each value. One that is too large for the grid becomes infinite."""
    with np.errstate(over="ignore"):
        return np.rint(values) if grid == WHOLE else values.astype(FLOATS[grid]).astype(np.float64)


def next_above(values: np.ndarray, grid: int) -> np.ndarray:
    """The smallest value of the grid that is above each value."""
    with np.errstate(over="ignore"):
        return round_up(np.nextafter(values, np.inf), grid)

"""The sums of `decimals`, in compiled code."""

import math

import numpy as np

from treeproof._support.compiled import compiled, helper
from treeproof.tables.compiled_grids import closest
from treeproof.tables.decimals import DIGITS
from treeproof.tables.grids import FLOAT16, FLOAT32

POWERS = np.array([float(10**places) for places in range(23)])  # the powers of ten that are exact floats


@helper()
def printed(x: float, grid: int) -> float:
    """`as_printed`, or NaN for a value that is too far from 1 for exact powers of ten."""
    if (grid != FLOAT32 and grid != FLOAT16) or x == 0 or abs(x) == math.inf:
        return x
    if not 1e-13 < abs(x) < 1e15:
        return math.nan
    first = -int(np.floor(math.log10(abs(x))))
    for places in range(first, first + 9):
        scale = POWERS[abs(places)]
        scaled = x * scale if places >= 0 else x / scale
        nearest = np.rint(scaled)
        # At a power of two the floats are denser on one side, so the decimal on the other can be the one.
        for digits in (nearest, nearest + (1 if scaled > nearest else -1)):
            decimal = digits / scale if places >= 0 else digits * scale
            if closest(decimal, grid) == x:
                return decimal
    return math.nan


@helper()
def tidied(value: float, size: float) -> float:
    """`tidy`, with the digits counted at `size`."""
    if not 0 < size < 10.0**DIGITS:
        return value
    places = DIGITS - 1 - int(np.floor(math.log10(size)))
    scale = POWERS[min(max(places, 0), len(POWERS) - 1)]
    short = np.rint(value * scale) / scale
    return short if places >= 0 and abs(short - value) <= 4 * (np.nextafter(size, math.inf) - size) else value


@helper()
def sum_of_decimals(value: float, offset: float) -> float:
    """`decimal_sum`."""
    return tidied(value + tidied(offset, abs(offset)), max(abs(value), abs(offset))) if offset else value


@compiled()
def tidy_each(values: np.ndarray) -> np.ndarray:
    for i in range(len(values)):
        values[i] = tidied(values[i], abs(values[i]))
    return values


@compiled()
def sum_each(pairs: np.ndarray) -> np.ndarray:
    """The sum of each value in the first row and the offset under it, in the place of that value."""
    for i in range(pairs.shape[1]):
        pairs[0, i] = sum_of_decimals(pairs[0, i], pairs[1, i])
    return pairs[0]

"""Which way each formula goes as one column rises, where its operations and the signs of their operands settle that.

Rounding never reverses the order of two numbers, so what follows here for exact arithmetic holds for floats too.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from treeproof.model.formulas.program import Operation, Program, apply
from treeproof.model.formulas.terms import FLOAT, INEXACT
from treeproof.tables.grids import EXACT, limits

_RISING = ["cast", "printed", "sqrt", "floor", "ceil", "rint", "trunc", "sign", *INEXACT]
# For each operand, whether the result rises with it or falls.
_WAYS = dict.fromkeys(_RISING, (1,)) | dict.fromkeys(("add", "minimum", "maximum"), (1, 1))
_WAYS |= {"negative": (-1,), "subtract": (1, -1), "less": (-1, 1), "less_equal": (-1, 1), "isnan": (0,)}


class Trend(NamedTuple):
    """A value's range wherever it is not blank, and its way: 1 if it never falls, -1 if it never rises, 0 if it stays.

    With a way, it is blank either at both values of the column or at neither. Without one, nothing is known.
    """

    low: float
    high: float
    way: int | None

    @property
    def sign(self) -> int | None:
        return 1 if self.low >= 0 else -1 if self.high <= 0 else None


def trends(program: Program, ranges: Mapping[int, tuple[float, float]], column: int) -> list[Trend]:
    """One for each operation. The column is never blank, and `ranges` has the ends of those that are numbers."""
    found: list[Trend] = []
    for op in program:
        if op.name in ("column", "number"):
            low, high = ranges.get(op.data, (-np.inf, np.inf)) if op.name == "column" else (op.data, op.data)
            found.append(Trend(low, high, int(op.name == "column" and op.data == column)))
        else:
            found.append(_trend(op, [found[k] for k in op.operands]))
    return found


def _trend(op: Operation, x: Sequence[Trend]) -> Trend:
    unknown = Trend(-np.inf, np.inf, 0 if op.name != "rough" and all(each.way == 0 for each in x) else None)
    if op.name == "equal" and (x[0].high < x[1].low or x[1].high < x[0].low):
        return Trend(0, 0, 0)
    if op.name in ("where", "fill") and (op.name == "fill" or x[0].way == 0):  # both rows take the same branch
        branches = x[-1:] if op.name == "where" and x[0].low == x[0].high == 0 else x[-2:]
        way = _common([branch.way for branch in branches]) if x[0].way is not None else None
        return Trend(np.fmin.reduce([b.low for b in branches]), np.fmax.reduce([b.high for b in branches]), way)
    if (partial := _partial_ways(op, x)) is None or not np.isfinite([each[:2] for each in x]).all():
        return unknown
    corners = np.array(list(itertools.product(*([each.low, each.high] for each in x)))).T
    with np.errstate(all="ignore"):
        ends = apply(op.name, list(corners), op.dtype if op.dtype.kind == "f" else FLOAT, op.data)
    if not np.isfinite(ends).all() or _wraps_around(ends, op.dtype):
        return unknown
    ways = [_through(each.way, own) for each, own in zip(x, partial, strict=True)]
    low, high = (0, 1) if op.dtype.kind == "b" else (ends.min(), ends.max())
    return Trend(float(low), float(high), _common(ways))


def _wraps_around(ends: np.ndarray, dtype: np.dtype) -> bool:
    if dtype.kind not in "iu":
        return False
    least, most = limits(dtype)
    return bool(ends.min() < max(least, -EXACT) or ends.max() > min(most, EXACT))


def _through(operand: int | None, partial: int | None) -> int | None:
    """The way that one operand takes the result."""
    if operand == 0:
        return 0
    return None if operand is None or partial is None else operand * partial


def _partial_ways(op: Operation, x: Sequence[Trend]) -> Sequence[int | None] | None:
    """How an operation goes with each operand, if its extremes are at the corners of their ranges."""
    if op.name == "multiply":
        return x[1].sign, x[0].sign
    if op.name == "divide" and (x[1].low > 0 or x[1].high < 0):
        return x[1].sign, x[0].sign and -x[0].sign
    if op.name in ("absolute", "square") and x[0].sign:
        return (x[0].sign,)
    return _WAYS.get(op.name)


def _common(ways: Sequence[int | None]) -> int | None:
    moving = set(ways) - {0}
    return moving.pop() if len(moving) == 1 else None if moving else 0

"""Interval arithmetic backwards: what an operation's operands can be, given what its result has to be.

Every bound here is rounded outward. One that keeps too much only makes the search branch more.
"""

import math
from typing import Any

import numpy as np

from treeproof._support.compiled import helper
from treeproof.model.formulas import intervals as ops
from treeproof.model.formulas.intervals import (
    ANYTHING,
    BLANK,
    NOTHING,
    ZEROS,
    Interval,
    between,
    common,
    hull,
    is_empty,
    knot_of,
    numbers,
    point,
)
from treeproof.tables.compiled_grids import above
from treeproof.tables.grids import FLOAT64


@helper()
def operands(
    op: Any, z: Interval, a: Interval, b: Interval, c: Interval, knots: np.ndarray
) -> tuple[Interval, Interval, Interval]:
    """What is left of the three operands where the result lies in z."""
    kind = op.kind
    if kind == ops.WHERE:
        a = common(a, ops.truth(not is_empty(common(c, z)), not is_empty(common(b, z))))
        return a, common(b, z) if a[0] > 0 else b, common(c, z) if a[1] <= 0 else c
    if kind == ops.FILL:
        kept = hull(numbers(common(a, z)), NOTHING if is_empty(common(b, z)) else (math.inf, -math.inf, a[2] & BLANK))
        return kept, common(b, z) if kept[0] > kept[1] else b, c
    if kind == ops.ISNAN:
        return numbers(a) if z[1] <= 0 else (math.inf, -math.inf, a[2] & BLANK) if z[0] > 0 else a, b, c
    if kind == ops.STEPS:
        return _before_steps(op, z, a, knots), b, c
    if kind == ops.ROUGH:
        return common(a, z) if b[1] <= 0 else a, b, c
    if kind >= ops.LESS:
        a, b = _compared(kind, z, a, b)
    elif not z[2] & BLANK and kind != ops.POWER:  # so neither operand is blank
        a, b = numbers(a), numbers(b)
        if kind < ops.ADD:
            return _before_one(op, z, a), ANYTHING, ANYTHING
        a, b = _before_two(op, z, a, b)
    return a, b, c


@helper(inline=True)
def _outward(low: float, high: float) -> Interval:
    return np.nextafter(low, -math.inf), np.nextafter(high, math.inf), ZEROS


@helper()
def _unrounded(z: Interval, grid: int) -> Interval:
    """The real numbers that round into z. On a narrow grid they end halfway to the next float."""
    low, high = z[0], z[1]
    if grid != FLOAT64:  # an infinity may stand for any number beyond the grid
        before, after = 0.0 - above(-low, grid), above(high, grid)
        low, high = (
            before if low == math.inf else (low + before) / 2,
            after if high == -math.inf else (high + after) / 2,
        )
    return _outward(low, high)


@helper()
def _before_one(op: Any, z: Interval, a: Interval) -> Interval:
    kind = op.kind
    if kind == ops.NEGATIVE:
        return common(a, (-z[1], -z[0], ZEROS))
    if ops.FLOOR <= kind <= ops.TRUNC:
        below = 0.0 if kind == ops.FLOOR else 0.5 if kind == ops.RINT else 1.0
        beyond = 0.0 if kind == ops.CEIL else 0.5 if kind == ops.RINT else 1.0
        return common(a, (np.ceil(z[0]) - below, np.floor(z[1]) + beyond, ZEROS))
    low, high, _ = z if kind == ops.ABSOLUTE else _unrounded(z, op.grid)
    if kind in (ops.CAST, ops.PRINTED):
        return common(a, (low, high, ZEROS) if kind == ops.CAST else ops.widened((low, high, ZEROS), op.grid))
    if kind in (ops.ABSOLUTE, ops.SQUARE):
        if kind == ops.SQUARE:
            low, high, _ = _outward(math.sqrt(max(low, 0.0)), math.sqrt(high))
        return hull(common(a, (low, high, ZEROS)), common(a, (-high, -low, ZEROS)))
    if kind == ops.SQRT:
        return common(a, _outward(max(low, 0.0) ** 2, high * high))
    low, high, _ = ops.widened(ops.widened((low, high, 0), op.grid), op.grid)
    if kind == ops.LOG:
        low, high = math.exp(low), math.exp(high)
    elif kind == ops.LOG1P:
        low, high = math.expm1(low), math.expm1(high)
    elif kind == ops.EXP:
        low, high = math.log(max(low, 0.0)), math.log(high)
    else:
        return a
    low, high, _ = ops.widened((low, high, 0), FLOAT64)
    return common(a, _outward(low, high))


@helper()
def _before_two(op: Any, z: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    kind, exact = op.kind, _unrounded(z, op.grid)
    if kind == ops.ADD:
        a = common(a, _outward(exact[0] - b[1], exact[1] - b[0]))
        b = common(b, _outward(exact[0] - a[1], exact[1] - a[0]))
    elif kind == ops.SUBTRACT:
        a = common(a, _outward(exact[0] + b[0], exact[1] + b[1]))
        b = common(b, _outward(a[0] - exact[1], a[1] - exact[0]))
    elif kind == ops.MULTIPLY:
        a = _factor(a, exact, b)
        b = _factor(b, exact, a)
    elif kind == ops.DIVIDE:
        low, high, marks = ops.corners(ops.MULTIPLY, exact[0], exact[1], b[0], b[1], FLOAT64)
        a = a if marks & BLANK or b[0] > b[1] else common(a, _outward(low, high))
        b = _factor(b, a, exact)
    elif kind == ops.MINIMUM:
        a, b = (
            common(a, (z[0], z[1] if b[0] > z[1] else math.inf, ZEROS)),
            common(b, (z[0], z[1] if a[0] > z[1] else math.inf, ZEROS)),
        )
    elif kind == ops.MAXIMUM:
        a, b = (
            common(a, (z[0] if b[1] < z[0] else -math.inf, z[1], ZEROS)),
            common(b, (z[0] if a[1] < z[0] else -math.inf, z[1], ZEROS)),
        )
    return a, b


@helper()
def _factor(x: Interval, product: Interval, other: Interval) -> Interval:
    """The part of x that gives the product with some value of the other factor."""
    if product[0] > product[1] or other[0] > other[1]:
        return NOTHING
    if product[0] <= 0 <= product[1] and other[0] <= 0 <= other[1]:
        return x
    found = NOTHING
    for side in range(2):
        low, high = (other[0], other[1] if other[1] < 0 else -0.0) if side else (max(other[0], 0.0) + 0.0, other[1])
        if (other[0] < 0) if side else (other[1] > 0 or other[0] == 0):
            low, high, marks = ops.corners(ops.DIVIDE, product[0], product[1], low, high, FLOAT64)
            found = hull(found, x if marks & BLANK else common(x, _outward(low, high)))
    return found


@helper()
def _compared(kind: int, z: Interval, a: Interval, b: Interval) -> tuple[Interval, Interval]:
    """A comparison that is false says nothing of one side while the other may be blank."""
    if z[0] != z[1]:
        return a, b
    if z[0] > 0 and kind == ops.EQUAL:
        return common(a, (b[0], b[1], ZEROS)), common(b, (a[0], a[1], ZEROS))
    if z[0] > 0:
        return _under(a, b, kind == ops.LESS), _over(b, a, kind == ops.LESS)
    if kind == ops.EQUAL:
        new_a, new_b = _apart(a, b), _apart(b, a)
    else:
        new_a, new_b = _over(a, b, kind != ops.LESS), _under(b, a, kind != ops.LESS)
    new_a, new_b = (new_a[0], new_a[1], new_a[2] | a[2] & BLANK), (new_b[0], new_b[1], new_b[2] | b[2] & BLANK)
    return a if b[2] & BLANK else new_a, b if a[2] & BLANK else new_b


@helper(inline=True)
def _under(a: Interval, b: Interval, strictly: bool) -> Interval:
    return common(a, (-math.inf, np.nextafter(b[1], -math.inf) if strictly else b[1], ZEROS))


@helper(inline=True)
def _over(a: Interval, b: Interval, strictly: bool) -> Interval:
    return common(a, (np.nextafter(b[0], math.inf) if strictly else b[0], math.inf, ZEROS))


@helper(inline=True)
def _apart(a: Interval, b: Interval) -> Interval:
    if b[0] != b[1]:
        return a
    if a[0] == a[1] == b[0]:
        return NOTHING
    return _over(a, b, True) if a[0] == b[0] else _under(a, b, True) if a[1] == b[0] else a


@helper()
def _before_steps(op: Any, z: Interval, a: Interval, knots: np.ndarray) -> Interval:
    marks = a[2] & (ZEROS if is_empty(common(point(op.if_blank), z)) else ZEROS | BLANK)
    if a[0] > a[1]:
        return math.inf, -math.inf, marks
    first, last = knot_of(op, a[0], knots), knot_of(op, a[1], knots)
    while first <= last and is_empty(common(point(knots[first, 1]), z)):
        first += 1
    while first <= last and is_empty(common(point(knots[last, 1]), z)):
        last -= 1
    if first > last:
        return math.inf, -math.inf, marks & BLANK
    low = a[0] if first == op.first else max(a[0], np.nextafter(knots[first - 1, 0], math.inf))
    return between(low, min(a[1], knots[last, 0]), marks)

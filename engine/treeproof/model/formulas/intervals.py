"""Interval arithmetic: all that an operation can give, from all that its operands can be.

The intervals are of *floats*, and not of real numbers. Rounding never turns the order of two results round, so where
an operation is correctly rounded, its least and greatest results are just those at the corners. An interval of one
point then gives the very float that the model sees. Only the other operations are widened by their error.

An interval is (low, high, marks). It holds no number if low > high. The marks say whether it holds a blank, and which
zeros it holds, since 1 / 0 and 1 / -0 differ.
"""

import math
from typing import Any

import numpy as np

from treeproof._support.arrays import record
from treeproof._support.compiled import helper
from treeproof.model.formulas import terms
from treeproof.tables.compiled_decimals import printed
from treeproof.tables.compiled_grids import closest
from treeproof.tables.grids import FLOAT16, FLOAT32

Interval = tuple[float, float, int]
BLANK, MINUS_ZERO, PLUS_ZERO = 1, 2, 4
ZEROS = MINUS_ZERO | PLUS_ZERO
NOTHING, ANYTHING = (math.inf, -math.inf, 0), (-math.inf, math.inf, BLANK | ZEROS)
TINY = 5e-324

NAMES = [
    *terms.UNARY,
    *terms.INEXACT,
    "cast",
    "printed",
    *terms.BINARY,
    *terms.TESTS,
    "where",
    "fill",
    "steps",
    "rough",
]
NEGATIVE, ABSOLUTE, SQUARE, SQRT, FLOOR, CEIL, RINT, TRUNC, SIGN = range(9)
LOG, LOG2, LOG10, LOG1P, EXP, EXPM1, TANH, ARCTAN, ARCSINH, CBRT, CAST, PRINTED = range(9, 21)
ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, REMAINDER, POWER, MINIMUM, MAXIMUM = range(21, 30)
LESS, LESS_EQUAL, EQUAL, ISNAN, WHERE, FILL, STEPS, ROUGH, INPUT, CONSTANT = range(30, 40)
OPERATION = record(
    if_blank="f8",  # for STEPS, whose rows of the table of knots are those from `first` up to `stop`
    least="f8",  # of a dtype of whole numbers, which wrap around beyond them. For floats they are infinite.
    most="f8",
    kind="i4",
    a="i4",  # its operands. One that it lacks is the same as `a`.
    b="i4",
    c="i4",
    grid="i4",  # that it rounds to, or for PRINTED that of its operand
    first="i4",
    stop="i4",
    twin="i4",  # an earlier operation that differs only in what fills a blank, or -1
    is_whole="?",
)


@helper(inline=True)
def point(x: float) -> Interval:
    if math.isnan(x):
        return math.inf, -math.inf, BLANK
    return x, x, 0 if x != 0 else MINUS_ZERO if math.copysign(1.0, x) < 0 else PLUS_ZERO


@helper(inline=True)
def between(low: float, high: float, marks: int) -> Interval:
    """An interval in its one proper form, which has the marks of zeros only if it holds 0."""
    if not low <= high or (low == high == 0 and not marks & ZEROS):
        return math.inf, -math.inf, marks & BLANK
    return low, high, marks if low <= 0 <= high else marks & BLANK


@helper(inline=True)
def is_single(a: Interval) -> bool:
    return a[2] == BLANK if a[0] > a[1] else a[0] == a[1] and a[2] != ZEROS and not a[2] & BLANK


@helper(inline=True)
def value_of(a: Interval) -> float:
    """The value of an interval that `is_single`."""
    return math.nan if a[0] > a[1] else -0.0 if a[2] == MINUS_ZERO and a[0] == 0 else a[0] + 0.0


@helper(inline=True)
def is_empty(a: Interval) -> bool:
    return a[0] > a[1] and not a[2]


@helper(inline=True)
def hull(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1]), a[2] | b[2]


@helper()
def common(a: Interval, b: Interval) -> Interval:
    """The intersection. An end of b that is NaN sets no limit."""
    return between(b[0] if b[0] > a[0] else a[0], b[1] if b[1] < a[1] else a[1], a[2] & b[2])


@helper(inline=True)
def contains(a: Interval, b: Interval) -> bool:
    return (b[0] > b[1] or (a[0] <= b[0] and b[1] <= a[1])) and not b[2] & ~a[2]


@helper(inline=True)
def numbers(a: Interval) -> Interval:
    return a[0], a[1], a[2] & ZEROS


@helper(inline=True)
def truth(can_be_false: bool, can_be_true: bool) -> Interval:
    return between(0.0 if can_be_false else 1.0, 1.0 if can_be_true else 0.0, PLUS_ZERO)


@helper()
def result(op: Any, a: Interval, b: Interval, c: Interval, knots: np.ndarray) -> Interval:
    """All that an operation gives, without regard to the limits of a dtype of whole numbers."""
    kind = op.kind
    if kind == WHERE:
        return hull(b if a[1] > 0 else NOTHING, c if a[0] <= 0 else NOTHING)
    if kind == FILL:
        return hull(numbers(a), b if a[2] & BLANK else NOTHING)
    if kind == ISNAN:
        return truth(a[0] <= a[1], bool(a[2] & BLANK))
    if kind == STEPS:
        return _in_steps(op, a, knots)
    if kind == ROUGH:
        if b[1] == math.inf:
            return ANYTHING
        return between(closest(a[0] - b[1], op.grid), closest(a[1] + b[1], op.grid), a[2] | ZEROS) if b[1] > 0 else a
    blank = (a[2] | b[2]) & BLANK
    if kind >= LESS:
        return _compared(kind, a, b, blank)
    if kind == POWER:
        return _power(op, a, b)
    if a[0] > a[1] or b[0] > b[1]:
        return math.inf, -math.inf, blank
    low, high, marks = _of_one(op, a) if kind < ADD else _of_two(op, a, b)
    if is_single(a) and is_single(b) and low == high == 0 and kind < MINIMUM:
        return point(_exactly(kind, value_of(a), value_of(b), op.grid))
    may_be_minus = min(a[0], b[0]) < 0 or (a[2] | b[2]) & MINUS_ZERO or kind == NEGATIVE
    if kind in (ADD, SUBTRACT):  # a sum is never rounded to 0, and x - x is +0
        may_be_minus = a[2] & MINUS_ZERO and b[2] & (MINUS_ZERO if kind == ADD else PLUS_ZERO)
    elif kind >= MINIMUM:
        may_be_minus = (a[2] | b[2]) & MINUS_ZERO
    elif kind in (ABSOLUTE, SQUARE):
        may_be_minus = False
    return between(low, high, (marks & BLANK) | blank | (ZEROS if may_be_minus else PLUS_ZERO))


@helper()
def _exactly(kind: int, x: float, y: float, grid: int) -> float:
    """One operation on numbers. In float64 and then rounded again, + - * / and sqrt give what a narrow float does."""
    if kind == ADD:
        z = x + y
    elif kind == SUBTRACT:
        z = x - y
    elif kind in (MULTIPLY, SQUARE):
        z = x * y
    elif kind == DIVIDE:
        z = x / y
    elif kind == PRINTED:
        return printed(x, grid)
    else:
        z = _less_usual(kind, x, y)
    return closest(z, grid)


@helper()
def _less_usual(kind: int, x: float, y: float) -> float:
    if kind == NEGATIVE:
        return -x
    if kind == ABSOLUTE:
        return abs(x)
    if kind == SQRT:
        return math.sqrt(x)
    if kind == FLOOR or (kind == TRUNC and x > 0):
        return np.floor(x)
    if kind in (CEIL, TRUNC):
        return np.ceil(x)
    if kind == RINT:
        return np.rint(x)
    if kind == SIGN:
        return 1.0 * (x > 0) - 1.0 * (x < 0)
    if kind <= LOG10:
        return math.log(x) if kind == LOG else math.log2(x) if kind == LOG2 else math.log10(x)
    if kind <= EXPM1:
        return math.log1p(x) if kind == LOG1P else math.exp(x) if kind == EXP else math.expm1(x)
    if kind <= ARCSINH:
        return math.tanh(x) if kind == TANH else math.atan(x) if kind == ARCTAN else math.asinh(x)
    if kind == CBRT:
        return np.cbrt(x)
    if kind in (FLOOR_DIVIDE, REMAINDER):  # as NumPy has them, from the exact remainder
        rest = np.fmod(x, y)
        turns = rest != 0 and (rest < 0) != (y < 0)
        if kind == REMAINDER:
            return rest + y if turns else rest if rest != 0 else math.copysign(0.0, y)
        return math.copysign(np.rint((x - rest) / y - turns), x / y)
    return x**y if kind == POWER else min(x, y) if kind == MINIMUM else max(x, y) if kind == MAXIMUM else x


@helper()
def _of_one(op: Any, a: Interval) -> Interval:
    kind, low, high, marks = op.kind, a[0], a[1], 0
    if kind == NEGATIVE:
        return -high, -low, 0
    if kind in (ABSOLUTE, SQUARE):
        low, high = max(low, -high, 0.0), max(high, -low)
    elif kind == SQRT or LOG <= kind <= LOG1P:
        start = -1.0 if kind == LOG1P else 0.0
        low, marks = max(low, start), BLANK * (low < start)
        if low > high:
            return math.inf, -math.inf, BLANK
    found = _exactly(kind, low, low, op.grid), _exactly(kind, high, high, op.grid), marks
    if kind == PRINTED and not math.isnan(found[0] + found[1]):
        return found
    if kind == PRINTED:  # it does not know the decimal, which is nearer than the next narrow float
        return widened((low, high, 0), op.grid)
    return widened(found, op.grid) if LOG <= kind <= CBRT else found


@helper()
def widened(a: Interval, grid: int) -> Interval:
    """Further out by eight steps of the grid or more. NumPy's functions are tested to be within four of the truth."""
    share = 2.0**-20 if grid == FLOAT32 else 2.0**-7 if grid == FLOAT16 else 2.0**-49
    least = 2.0**-146 if grid == FLOAT32 else 2.0**-21 if grid == FLOAT16 else 8 * TINY
    low = a[0] * (1 - share if a[0] > 0 else 1 + share) - least * (a[0] != 0)
    high = a[1] * (1 + share if a[1] > 0 else 1 - share) + least * (a[1] != 0)
    low, high = max(low, 0.0) if a[0] > 0 else low, min(high, 0.0) if a[1] < 0 else high
    return closest(low, grid), closest(high, grid), a[2]


@helper()
def _of_two(op: Any, a: Interval, b: Interval) -> Interval:
    kind = op.kind
    if kind in (FLOOR_DIVIDE, REMAINDER):
        return _whole_division(op, a, b)
    if kind == DIVIDE:
        found = NOTHING
        for side in range(4):  # the negative divisors, the positive ones, and each zero
            low, high = (b[0], min(b[1], -TINY)) if side == 0 else (max(b[0], TINY), b[1])
            if side > 1:
                low = high = -0.0 if side == 2 else 0.0
            if low <= high and (side < 2 or b[2] & (MINUS_ZERO if side == 2 else PLUS_ZERO)):
                found = hull(found, corners(kind, a[0], a[1], low, high, op.grid))
        return found[0], found[1], found[2] | BLANK * (a[0] <= 0 <= a[1] and b[0] <= 0 <= b[1])
    low, high, marks = corners(kind, a[0], a[1], b[0], b[1], op.grid)
    if kind == MULTIPLY and (_is_zero_times_infinity(a, b) or _is_zero_times_infinity(b, a)):
        marks |= BLANK
    return low, high, marks


@helper(inline=True)
def _is_zero_times_infinity(a: Interval, b: Interval) -> bool:
    return a[0] <= 0 <= a[1] and max(b[1], -b[0]) == math.inf


@helper()
def corners(kind: int, a_low: float, a_high: float, b_low: float, b_high: float, grid: int) -> Interval:
    """The results of an operation that is monotone in each operand. Beside a corner that is NaN, others take over."""
    found = NOTHING
    for corner in range(4):
        x, far_x = (a_high, a_low) if corner & 1 else (a_low, a_high)
        y, far_y = (b_high, b_low) if corner & 2 else (b_low, b_high)
        for beside in range(3):
            near_x = np.nextafter(x, far_x) if beside == 1 else x
            z = _exactly(kind, near_x, np.nextafter(y, far_y) if beside == 2 else y, grid)
            found = hull(found, point(z))
            if not (beside or math.isnan(z)):
                break
    return found


@helper()
def _whole_division(op: Any, a: Interval, b: Interval) -> Interval:
    """`//` and `%`. Libraries differ on a divisor of 0, and on quotients that floats cannot count through."""
    largest = 2.0**20 if op.grid == FLOAT32 else 2.0**7 if op.grid == FLOAT16 else 2.0**50
    quotient = corners(FLOOR_DIVIDE, a[0], a[1], b[0], b[1], op.grid)
    is_ordinary = not (b[0] <= 0 <= b[1] or quotient[2] & BLANK) and max(-quotient[0], quotient[1]) < largest
    if not is_ordinary or max(b[1], -b[0]) == math.inf:
        return ANYTHING
    if op.kind == FLOOR_DIVIDE:
        return quotient
    if quotient[0] == quotient[1]:
        return corners(REMAINDER, a[0], a[1], b[0], b[1], op.grid)
    return min(b[0], 0.0), max(b[1], 0.0), 0


@helper()
def _power(op: Any, a: Interval, b: Interval) -> Interval:
    found, is_negative = NOTHING, a[0] < 0 or bool(a[2] & MINUS_ZERO)
    if (is_negative and (b[0] < b[1] or a[0] == -math.inf or abs(b[0]) == math.inf)) or (
        op.most < math.inf and b[0] < 0
    ):
        return ANYTHING
    if (a[2] | b[2]) & BLANK:  # 1 to any power is 1, and so is anything to the power 0
        found = hull(point(math.nan), point(1.0) if a[0] <= 1 <= a[1] or b[0] <= 0 <= b[1] else NOTHING)
    for side in range(2 if b[0] <= b[1] and a[0] <= a[1] else 0):
        low, high = (max(a[0], 0.0) + 0.0, a[1] + 0.0) if side == 0 else (max(-a[1], 0.0) + 0.0, 0.0 - a[0])
        if low > high or (side == 1 and not is_negative):
            continue
        if side == 1 and b[0] % 1:
            found = hull(found, point(math.nan) if a[0] < 0 else NOTHING)
            continue
        size = widened(corners(POWER, low, high, b[0], b[1], op.grid), op.grid)
        found = hull(found, (-size[1], -size[0], 0) if side == 1 and b[0] % 2 else size)
    if op.most < math.inf and op.is_whole:
        found = np.ceil(found[0]), np.floor(found[1]), found[2]
    return between(found[0], found[1], found[2] | (ZEROS if is_negative else PLUS_ZERO))


@helper()
def _compared(kind: int, a: Interval, b: Interval, blank: int) -> Interval:
    if a[0] > a[1] or b[0] > b[1]:
        return truth(bool(blank), False)
    if kind == LESS:
        return truth(bool(blank) or a[1] >= b[0], a[0] < b[1])
    if kind == LESS_EQUAL:
        return truth(bool(blank) or a[1] > b[0], a[0] <= b[1])
    return truth(bool(blank) or not a[0] == a[1] == b[0] == b[1], a[0] <= b[1] and b[0] <= a[1])


@helper()
def knot_of(op: Any, x: float, knots: np.ndarray) -> int:
    """The row of a STEPS table that holds for a number."""
    first, last = op.first, op.stop - 1
    while first < last:
        middle = (first + last) // 2
        first, last = (first, middle) if x <= knots[middle, 0] else (middle + 1, last)
    return first


@helper()
def _in_steps(op: Any, a: Interval, knots: np.ndarray) -> Interval:
    found = point(op.if_blank) if a[2] & BLANK else NOTHING
    if a[0] <= a[1]:
        for k in range(knot_of(op, a[0], knots), knot_of(op, a[1], knots) + 1):
            found = hull(found, point(knots[k, 1]))
    return found

"""A head turns several sums of leaves into the classes' scores, for a model that calibrates or combines others.

It is a list of *units*. Each takes a weighted sum of earlier values, and passes that through a curve that never falls.
Value i is sum i, and value ~u (that is, -1 - u) is unit u's, so one array holds both.

A head works on ranges. It adds in the library's own order, and rounding never reverses the order of two numbers, so
most units give exactly the library's value. Those that cannot, such as an exponential, widen their range by `error`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from treeproof._support.arrays import record
from treeproof._support.compiled import compiled, helper

# STEP is 1 above 0, and 0 elsewhere. KNOTS joins points by straight lines.
LINE, STEP, SIGMOID, EXP, LOG, LOGIT, KNOTS = range(7)
SMALLEST = 1e-37  # a probability under this may be rounded to 0, or up to it
UNIT = np.dtype(
    [
        ("curve", "i8"),
        ("first", "i8"),  # its terms are those from `first` up to `stop`, and likewise its knots
        ("stop", "i8"),
        ("first_knot", "i8"),
        ("stop_knot", "i8"),
        ("bias", "f8"),  # the curve's input is (bias + terms) / divisor
        ("divisor", "f8"),
        ("input_error", "f8"),  # how far the library's input can be from that
        ("error", "f8"),  # the relative error of each term, and of the curve
        ("clip", "f8"),  # for LOG and LOGIT: if above 0, the input is first kept this far from 0 and from 1
        # Two values whose quotient is the library's very result, so that ties are exact, or one value twice.
        ("numerator", "i8"),
        ("denominator", "i8"),
        ("if_empty", "f8"),  # the result where the denominator is 0
    ]
)
TERM = np.dtype([("source", "i8"), ("weight", "f8")])
# The library gives at least `least` from x on, and at most `most` up to x. Rounding can set those apart from y.
KNOT = np.dtype([("x", "f8"), ("y", "f8"), ("least", "f8"), ("most", "f8")])
INPUT = record(
    least="f8",  # the range of a curve's input
    most="f8",
    error="f8",  # how much of that is error
    floor="f8",  # a search may keep to the points at which the input is between these two
    ceiling="f8",
)


class Head(NamedTuple):
    units: np.ndarray
    terms: np.ndarray
    knots: np.ndarray
    outputs: np.ndarray  # the value that is each class's score
    margins: np.ndarray  # those of the model's `decision_function`, if it has one
    float32: np.ndarray  # for each sum: whether its library adds in float32
    rounding: np.ndarray  # and the most that this can differ from the exact sum


def no_head(n_sums: int, float32: bool, rounding: float) -> Head:
    """The head of a plain model, whose sums are its scores."""
    units, terms, knots = (np.empty(0, dtype) for dtype in (UNIT, TERM, KNOT))
    each = np.full(n_sums, float32), np.full(n_sums, rounding)
    return Head(units, terms, knots, np.arange(n_sums), np.empty(0, np.int64), *each)


def inputs_for(head: Head) -> np.ndarray:
    """Room for `bound_units`, with no input held to a range."""
    inputs = np.zeros(len(head.units), INPUT)
    inputs["floor"], inputs["ceiling"] = -np.inf, np.inf
    return inputs


def score_ranges(head: Head, sums: np.ndarray, with_errors: bool) -> np.ndarray:
    """The least and greatest scores that the library can give, as (2, rows, classes). Without errors, both are ours."""
    found, values = np.empty((2, len(sums), len(head.outputs))), np.empty((2, sums.shape[1] + len(head.units)))
    _bound_rows(head, sums, float(with_errors), values, inputs_for(head), found)
    return found


@compiled(allocates=False)
def _bound_rows(
    head: Head, sums: np.ndarray, allows_error: float, values: np.ndarray, inputs: np.ndarray, found: np.ndarray
) -> None:
    for i in range(len(sums)):
        for c in range(sums.shape[1]):
            values[0, c] = values[1, c] = sums[i, c]
        bound_units(head, values[0], values[1], inputs, allows_error)
        for k, output in enumerate(head.outputs):
            found[0, i, k], found[1, i, k] = values[0, output], values[1, output]


@helper()
def bound_units(head: Head, low: np.ndarray, high: np.ndarray, inputs: np.ndarray, allows_error: float) -> bool:
    """From the ranges of the sums, write those of the units' values. `allows_error` is 1 or 0.

    `inputs` gets the range of each curve's input. False if one has nothing between its floor and its ceiling.
    """
    for u in range(len(head.units)):
        unit, fed = head.units[u], inputs[u]
        least = most = unit.bias
        size = abs(unit.bias)
        for term in head.terms[unit.first : unit.stop]:
            a, b = term.weight * low[term.source], term.weight * high[term.source]
            least, most, size = least + min(a, b), most + max(a, b), size + max(abs(a), abs(b))
        error = allows_error * (unit.input_error + unit.error * size / unit.divisor * (unit.curve != KNOTS))
        least, most = max(least / unit.divisor - error, fed.floor), min(most / unit.divisor + error, fed.ceiling)
        if least > most:
            return False
        fed.least, fed.most, fed.error = least, most, error + size / unit.divisor * 2.0**-45
        low[~u], high[~u] = curve_at(head, unit, least, -allows_error), curve_at(head, unit, most, allows_error)
        above, below = unit.numerator, unit.denominator
        if above != below and low[above] == high[above] and low[below] == high[below]:
            low[~u] = high[~u] = low[above] / low[below] if low[below] else unit.if_empty
    return True


@helper()
def curve_at(head: Head, unit: Any, x: float, way: float) -> float:
    """With `way` = 1, the most that a unit gives at any input up to x. With -1, the least from x on. With 0, ours."""
    if unit.curve == LINE:
        return x
    if unit.curve == STEP:
        return 1.0 if x > 0 else 0.0
    if unit.curve == KNOTS:
        return _between_knots(head.knots[unit.first_knot : unit.stop_knot], x, way, unit.error)
    if unit.curve in (LOG, LOGIT):
        x = min(max(x, unit.clip), 1 - unit.clip) if unit.clip else max(x, 1e-300)
        y = math.log(x if unit.curve == LOG else x / (1 - x))
        return y + way * unit.error * (1 + abs(y))
    y = 1 / (1 + math.exp(-x)) if unit.curve == SIGMOID else math.exp(min(x, 600.0))
    return max(y + way * (unit.error * y + SMALLEST), 0.0)


@helper(inline=True)
def _between_knots(knots: np.ndarray, x: float, way: float, error: float) -> float:
    first, last = 0, len(knots) - 1
    x = min(max(x, knots[first].x), knots[last].x)
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (middle, last) if knots[middle].x <= x else (first, middle)
    left, right = knots[last if x == knots[last].x else first], knots[last]
    if x == left.x:
        return left.most if way > 0 else left.least if way < 0 else left.y
    y = left.y + (right.y - left.y) * ((x - left.x) / (right.x - left.x))
    if way > 0:
        return max(min(y + error, right.most), left.most)
    return min(max(y - error, left.least), right.least) if way < 0 else y

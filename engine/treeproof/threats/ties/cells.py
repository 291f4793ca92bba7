"""One input: the values that its cells hold, and what they cost. These follow `ColumnMoves` and `Metric` to the bit."""

import math
from typing import Any

import numpy as np

from treeproof._support.compiled import helper
from treeproof.model.formulas.intervals import BLANK, PLUS_ZERO, ZEROS, Interval, between, point
from treeproof.tables.compiled_decimals import printed, sum_of_decimals, tidied
from treeproof.tables.compiled_grids import above, at_most, closest
from treeproof.tables.grids import LARGEST, WHOLE
from treeproof.threats.moves.compiled_metric import move_cost
from treeproof.threats.moves.metric import HUGE


@helper()
def first_value(v: Any, cell: Any, x: float, way: float) -> float:
    """The first value of a cell that is at x or past it, going up (`way` = 1) or down (-1). It may be past the cell."""
    if cell.low == cell.high:
        return cell.low if way * cell.low >= way * x else x
    x = max(x, cell.low) if way > 0 else min(x, cell.high)
    x = 0.0 - way * at_most(-way * x, v.grid)
    size = max(abs(x), abs(v.origin))
    if not v.step >= 2 * (np.nextafter(size, math.inf) - size):  # it has no steps, or none that floats tell apart
        return x
    k = np.rint((x - v.origin) / v.step)
    for more in range(2):
        found = _after_steps(v, k + more * way)
        if way * found >= way * x:
            return found + 0.0
    return x


@helper(inline=True)
def _after_steps(v: Any, k: float) -> float:
    return closest(sum_of_decimals(v.origin, k * v.step), v.grid)


@helper()
def price(v: Any, cell: Any, x: float) -> float:
    """What a value of a cell costs. `cell.cost` is the least of that, or NaN if it has not been worked out."""
    if (cell.low == cell.high and not math.isnan(cell.cost)) or math.isnan(x):
        return cell.cost
    if v.power >= 0:
        return move_cost(v.own, x, v.unit, v.unit_down, v.power)
    if not v.unit_cost:
        return v.cost
    move = 0.0
    if not math.isnan(v.own):
        decimal = printed(x, v.grid)
        move = sum_of_decimals(x if math.isnan(decimal) else decimal, -v.origin)
        k = np.rint(move / v.step)
        if v.step and _after_steps(v, k) == x:
            move = tidied(k * v.step, abs(k * v.step))
    total = v.cost + v.unit_cost * abs(move)
    return min(tidied(total, total), LARGEST)


@helper(inline=True)
def nearest_end(v: Any, low: float, high: float) -> float:
    """The cheapest end of an interval within a cell. A blank is filled from the low end up."""
    return math.nan if low > high else high if high < v.own else low


@helper()
def within_means(v: Any, money: float) -> Interval:
    """An interval around all the values that cost no more than this."""
    down = up = math.inf
    if v.power > 0:
        size = money if v.power == 1 else math.sqrt(money) + 1e-150 if money < HUGE else math.inf
        down, up = size * v.unit_down, size * v.unit
    elif v.unit_cost and abs(v.own) < math.inf:
        down = up = max(money * (1 + 2.0**-48) - v.cost, 0.0) / v.unit_cost
    if not max(down, up) < math.inf or math.isnan(down + up + v.own):
        return -math.inf, math.inf, BLANK | ZEROS
    start, margin = v.own if v.power > 0 else v.origin, 2.0**-49 * (abs(v.own) + max(down, up))
    low, high = start - down - margin, start + up + margin
    if v.grid != WHOLE and v.power < 0:  # a narrow float is paid for as the decimal that it prints as
        low, high = 0.0 - above(-low, v.grid), above(high, v.grid)
    return low, high, BLANK | ZEROS


@helper(inline=True)
def interval_of(v: Any, cells: np.ndarray, side: Any) -> Interval:
    """An input's interval in a box. A zero has the sign of the row's own, if that is one."""
    zero = point(v.own)[2] if v.own == 0 else PLUS_ZERO
    return between(side.low, side.high, zero | BLANK * math.isnan(cells[side.start].low))


@helper()
def fit(v: Any, cells: np.ndarray, side: Any, wanted: Interval) -> bool:
    """Narrow one side of a box to the values that it has within an interval. False if there are none."""
    side.start += side.start < side.stop and math.isnan(cells[side.start].low) and not wanted[2] & BLANK
    if side.start >= side.stop:
        return False
    has_blank = math.isnan(cells[side.start].low)
    low, high = max(side.low, wanted[0]), min(side.high, wanted[1])
    first, last = side.start + has_blank, side.stop - 1
    while first <= last:
        x = first_value(v, cells[first], low, 1.0) if low <= cells[first].high else math.nan
        if x <= cells[first].high:
            low = x
            break
        first += 1
    while first <= last:
        x = first_value(v, cells[last], high, -1.0) if high >= cells[last].low else math.nan
        if x >= cells[last].low:
            high = x
            break
        last -= 1
    if first > last or low > high:
        side.low, side.high, side.stop = math.inf, -math.inf, side.start + 1
        return has_blank
    side.low, side.high, side.start, side.stop = low, high, side.start if has_blank else first, last + 1
    return True


@helper(inline=True)
def open_side(side: Any, start: int, stop: int) -> None:
    """Give a side of a box a whole run of cells. It has yet to be `fit`."""
    side.low, side.high, side.start, side.stop, side.splits = -math.inf, math.inf, start, stop, 0


@helper()
def fill_cell(v: Any, segment: Any, low: float, high: float, cell: Any) -> bool:
    """Write the part of a segment between two numbers, with its least cost. False if it has no value there."""
    cell.low, cell.high, cell.cost, cell.changes = segment.low, segment.high, segment.cost, segment.changes
    if not math.isnan(segment.cost):
        return math.isnan(segment.low) or low <= segment.low <= high
    cell.high = math.inf  # so that even a range of one value is held to the steps
    low, cell.high = first_value(v, cell, low, 1.0), segment.high
    cell.low = -math.inf
    cell.low, cell.high = low, first_value(v, cell, high, -1.0)
    if not cell.low <= cell.high:
        return False
    cell.cost = price(v, cell, nearest_end(v, cell.low, cell.high))
    return True

"""Branch and bound on the raw columns, for a point that meets the targets within a budget.

The cheapest box is contracted, tried at one point, and cut in two. A point counts only if it meets the targets with
all the error of its intervals. Steps, whole numbers and lists are cut down to single points if need be. A continuous
range gets a limited number of cuts, and what is left of it stays open.
"""

import math
from typing import Any

import numpy as np

from treeproof._support.compiled import compiled, helper
from treeproof.model.formulas.intervals import ANYTHING, BLANK, ZEROS, hull, point
from treeproof.tables.grids import WHOLE
from treeproof.threats.moves.variables import ROUNDING
from treeproof.threats.ties.cells import fill_cell, fit, interval_of, nearest_end, open_side
from treeproof.threats.ties.contraction import (
    begin_row,
    contract,
    interval,
    keep_what_matters,
    least_cost,
    surely_meets_targets,
)
from treeproof.threats.ties.layout import BEST, CURRENT, MAX_BOXES, ROOT, SAVED, TRIAL, Ties

PATIENCE = 4000  # cuts of continuous ranges, in a search that is to be thorough
# A contracted box ends just beyond the last point that will do. These are the shares of a value by which a trial then
# moves inward. The last stands for the middle.
NUDGES = (0.0, 2.0**-52, 2.0**-50, 2.0**-46, 2.0**-36, 2.0**-23, 2.0**-18, 1.0)


@helper(inline=True)
def copy_box(boxes: np.ndarray, source: int, target: int) -> None:
    for i in range(boxes.shape[1]):
        boxes[target, i] = boxes[source, i]


@helper()
def search_boxes(
    t: Ties, budget: float, cap: float, minimises: bool, patience: int, most: int, clock: np.ndarray, deadline: float
) -> None:
    """Search the box ROOT, looking at `most` boxes at most, and write `lower`, `upper` and the box BEST.

    Unless it `minimises`, it stops at its first point.
    """
    state, box = t.state[0], t.boxes[CURRENT]
    state.lower = state.upper = math.inf
    state.waiting, count = 0, 0
    _push(t, ROOT, 0.0, 0)
    while state.waiting and patience >= 0 and count < most and clock[0] <= deadline and clock[0] < math.inf:
        depth, count = _pop(t), count + 1
        if not contract(t, box, budget, cap):
            continue
        cost, changes = least_cost(t, box)
        if cost > budget or changes > cap:
            continue
        if _dive(t, budget, cap, count):
            copy_box(t.boxes, TRIAL, BEST)
            state.upper = least_cost(t, t.boxes[BEST])[0]
            budget = np.nextafter(state.upper * (1 - ROUNDING / 4), -math.inf)
            if not minimises:
                state.lower = cost
                break
            if cost > budget:
                continue
        i = _side_to_cut(t, box)
        if i < 0 or state.waiting + 2 > MAX_BOXES:  # at a single point, only the error of the intervals is left
            state.lower = min(state.lower, cost)
            continue
        v, side = t.variables[i], box[i]
        patience -= side.stop - side.start == 1 and not v.step and v.grid != WHOLE
        _cut(t, i, cost, depth + 1)
    for entry in t.heap[: state.waiting]:
        state.lower = min(state.lower, entry.cost)
    state.lower, state.boxes = state.lower if state.lower <= budget or not minimises else state.upper, count


@helper()
def _dive(t: Ties, budget: float, cap: float, turn: int) -> bool:
    """Look for a point of the box CURRENT, and leave it in TRIAL. Each input in turn takes its cheapest value."""
    box, n = t.boxes[TRIAL], t.state[0].inputs
    copy_box(t.boxes, CURRENT, TRIAL)
    for k in range(n):
        i = (k + turn) % n
        v, side = t.variables[i], box[i]
        if not v.is_used or _is_point(side):
            continue
        cheapest = side.start
        for c in range(side.start, side.stop):
            is_inside = not (t.cells[c].high < side.low or t.cells[c].low > side.high)
            cheapest = c if is_inside and t.cells[c].cost < t.cells[cheapest].cost else cheapest
        side.start, side.stop = cheapest, cheapest + 1
        if not fit(v, t.cells, side, ANYTHING):
            return False
        copy_box(t.boxes, TRIAL, SAVED)
        low, high, last, is_done = side.low, side.high, math.nan, False
        for nudge in NUDGES:
            if low < high:
                move = (
                    min(nudge * abs(nearest_end(v, low, high)), high / 2 - low / 2)
                    if nudge < 1
                    else _half(v, low, high)
                )
                fit(v, t.cells, side, (low, high - move, ZEROS) if high < v.own else (low + move, high, ZEROS))
                side.low = side.high = nearest_end(v, side.low, side.high)
            if side.low != last:
                last = side.low
                is_done = contract(t, box, budget, cap) and (not _are_points(t, box) or surely_meets_targets(t, box))
                if is_done or not low < high:
                    break
            copy_box(t.boxes, SAVED, TRIAL)
        if not is_done:
            return False
    cost, changes = least_cost(t, box)
    return cost <= budget and changes <= cap and surely_meets_targets(t, box)


@helper(inline=True)
def _is_point(side: Any) -> bool:
    return side.stop - side.start == 1 and not side.low < side.high


@helper(inline=True)
def _are_points(t: Ties, box: np.ndarray) -> bool:
    found = True
    for i, side in enumerate(box):
        found &= not t.variables[i].is_used or _is_point(side)
    return found


@helper(inline=True)
def _half(v: Any, low: float, high: float) -> float:
    """How far from its nearest end to cut a range. One that is far wider than its numbers are large is cut sooner."""
    half, scale = high / 2 - low / 2, max(abs(nearest_end(v, low, high)), 0.0 if math.isnan(v.own) else abs(v.own))
    scale = scale if scale > 1e-100 else 1.0
    return half if half < 16 * scale else math.sqrt(half) * math.sqrt(scale)


@helper()
def _side_to_cut(t: Ties, box: np.ndarray) -> int:
    """Among the inputs that can make a difference, one with several cells, or else the one that was cut least."""
    surely_meets_targets(t, box)
    best, rank = -1, math.inf
    for i, side in enumerate(box):
        v = t.variables[i]
        if v.is_used and not _is_point(side):
            own = side.splits + 2**20 * (side.stop - side.start == 1) + 2**21 * (not t.values[v.operation].is_marked)
            best, rank = (i, own) if own < rank else (best, rank)
    return best


@helper()
def _cut(t: Ties, i: int, cost: float, depth: int) -> None:
    """Put both parts of the box CURRENT on the heap. A blank and a zero get parts of their own."""
    v, whole = t.variables[i], t.boxes[CURRENT, i]
    low, high, middle = whole.low, whole.high, 0.0
    at = whole.start + 1 if math.isnan(t.cells[whole.start].low) else (whole.start + whole.stop) // 2
    if low <= 0 <= high:
        middle = 0.0 if high > 0 else -5e-324
    elif low < high:
        middle = high - _half(v, low, high) if high < v.own else low + _half(v, low, high)
        middle = max(low, min(middle, np.nextafter(high, -math.inf)))
    for is_upper in range(2):
        copy_box(t.boxes, CURRENT, TRIAL)
        side, wanted = t.boxes[TRIAL, i], ANYTHING
        if whole.stop - whole.start > 1:
            side.start, side.stop = (at, whole.stop) if is_upper else (whole.start, at)
        else:
            wanted = (np.nextafter(middle, math.inf), high, ZEROS) if is_upper else (low, middle, ZEROS)
        side.splits += 1
        if fit(v, t.cells, side, wanted):
            _push(t, TRIAL, max(cost, least_cost(t, t.boxes[TRIAL])[0]), depth)


@helper(inline=True)
def _precedes(a: Any, b: Any) -> bool:
    """The cheapest box comes first, and among equals the largest. A negative depth goes before all of those."""
    return a.depth < b.depth if min(a.depth, b.depth) < 0 or a.cost == b.cost else a.cost < b.cost


@helper(inline=True)
def _swap(a: Any, b: Any) -> None:
    a.cost, a.depth, a.box, b.cost, b.depth, b.box = b.cost, b.depth, b.box, a.cost, a.depth, a.box


@helper()
def _push(t: Ties, source: int, cost: float, depth: int) -> None:
    heap, at = t.heap, t.state[0].waiting
    copy_box(t.boxes, source, heap[at].box)
    heap[at].cost, heap[at].depth = cost, -depth if 2 * at > MAX_BOXES else depth
    t.state[0].waiting += 1
    while at and _precedes(heap[at], heap[(at - 1) // 2]):
        _swap(heap[at], heap[(at - 1) // 2])
        at = (at - 1) // 2


@helper()
def _pop(t: Ties) -> int:
    """Move the first box to CURRENT, and give its depth."""
    heap, at, depth = t.heap, 0, abs(t.heap[0].depth)
    copy_box(t.boxes, heap[0].box, CURRENT)
    count = t.state[0].waiting = t.state[0].waiting - 1
    _swap(heap[0], heap[count])
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += child + 1 < count and _precedes(heap[child + 1], heap[child])
        if not _precedes(heap[child], heap[at]):
            break
        _swap(heap[child], heap[at])
        at = child
    return depth


@helper()
def _whole_box(t: Ties, row: int) -> None:
    """Make a row's segments its cells, and put all of them in the box ROOT."""
    begin_row(t, row)
    count = 0
    for i, side in enumerate(t.boxes[ROOT]):
        start = count
        for segment in t.segments[t.first[i, row] : t.first[i, row + 1]]:
            count += fill_cell(t.variables[i], segment, -math.inf, math.inf, t.cells[count])
        open_side(side, start, count)
        fit(t.variables[i], t.cells, side, ANYTHING)


@compiled(allocates=False)
def bound_rows(t: Ties, budgets: np.ndarray, cap: float) -> None:
    """Write `t.reach`: for each row and variable, an interval with its own value and all that it can take."""
    for row in range(len(budgets)):
        _whole_box(t, row)
        is_possible = contract(t, t.boxes[ROOT], budgets[row], cap)
        for i, v in enumerate(t.variables):
            found = interval(t.values[v.operation])
            if i < t.state[0].inputs and is_possible:
                found = interval_of(v, t.cells, t.boxes[ROOT, i])
            low, high, marks = hull(point(v.own), found) if is_possible else point(v.own)
            t.reach[row, i, 0], t.reach[row, i, 1], t.reach[row, i, 2] = low, high, marks & BLANK


@compiled(allocates=False)
def find_points(
    t: Ties, rows: np.ndarray, budget: float, cap: float, most: int, clock: np.ndarray, found: np.ndarray
) -> None:
    """Look in each row for a point that meets the conditions. `found` gets `lower`, `upper` and its inputs."""
    for row in rows:
        _whole_box(t, row)
        keep_what_matters(t, t.boxes[ROOT])
        search_boxes(t, budget, cap, False, PATIENCE, most, clock, math.inf)
        found[row, 0], found[row, 1] = t.state[0].lower, t.state[0].upper
        for i, side in enumerate(t.boxes[BEST]):
            v = t.variables[i]
            found[row, 2 + i] = nearest_end(v, side.low, side.high) if v.is_used else v.own

"""Shrinking a box without losing any point of it that meets the targets within the budget.

A forward pass bounds each operation by its operands. A backward pass then bounds each operand by what its result has
to be. See `layout` for the words.
"""

import math
from typing import Any

import numpy as np

from treeproof._support.compiled import helper
from treeproof.model.formulas import intervals as ops
from treeproof.model.formulas.intervals import ANYTHING, BLANK, PLUS_ZERO, ZEROS, Interval, between, common, is_empty
from treeproof.model.formulas.inverses import operands
from treeproof.threats.ties.cells import fit, interval_of, nearest_end, price, within_means
from treeproof.threats.ties.layout import Ties

ROUNDS = 8  # at most, of both passes
PROGRESS = 0.8  # another round follows if some input is left with less than this share of its width


@helper(inline=True)
def interval(value: Any) -> Interval:
    return value.low, value.high, value.marks


@helper()
def begin_row(t: Ties, row: int) -> None:
    """Load a row's own values. Every variable is used, and only the conditions have targets."""
    state = t.state[0]
    state.row, state.active = row, len(t.operations)
    for k, value in enumerate(t.values):
        value.low, value.high, value.marks = ops.point(t.own[row, k])
        value.same, value.is_own, value.is_active, t.active[k] = k, True, True, k
    for i, v in enumerate(t.variables):
        v.own, v.origin, v.is_used = t.own[row, v.operation], t.origins[row, i], True
        v.low, v.high, v.marks = (1.0, 1.0, 0) if v.column < 0 else ANYTHING


@helper()
def keep_what_matters(t: Ties, box: np.ndarray) -> None:
    """Leave out all that is constant in a row's whole box, or leads only to what is unused or surely true."""
    state = t.state[0]
    forward(t, box, False)
    for value in t.values:
        value.is_marked = False
    for v in t.variables[state.inputs :]:
        v.is_used &= v.column >= 0 or not ops.contains(interval(v), interval(t.values[v.operation]))
        t.values[v.operation].is_marked |= v.is_used
    mark_operands(t)
    state.active = 0
    for k, value in enumerate(t.values):
        value.is_active = value.is_marked and not ops.is_single(interval(value))
        t.active[state.active] = k
        state.active += value.is_active
    for v in t.variables[: state.inputs]:
        v.is_used = t.values[v.operation].is_active


@helper()
def mark_operands(t: Ties) -> None:
    """Mark all that leads to a marked operation whose value is not settled."""
    for at in range(t.state[0].active - 1, -1, -1):
        op, value = t.operations[t.active[at]], t.values[t.active[at]]
        if value.is_marked and not ops.is_single(interval(value)):
            t.values[op.a].is_marked = t.values[op.b].is_marked = t.values[op.c].is_marked = True


@helper()
def forward(t: Ties, box: np.ndarray, keeps: bool) -> bool:
    """Bound each operation over a box. With `keeps`, within its last bounds. False if one is left with nothing."""
    values, row = t.values, t.state[0].row
    for i, side in enumerate(box):
        v = t.variables[i]
        if v.is_used:
            value = values[v.operation]
            value.low, value.high, value.marks = interval_of(v, t.cells, side)
    for k in t.active[: t.state[0].active]:
        op, value, own = t.operations[k], values[k], ops.point(t.own[row, k])
        if op.kind < ops.INPUT:
            a, b, c = values[op.a], values[op.b], values[op.c]
            value.same, value.is_loose = _first_alike(t.operations, values, k), False
            if a.is_own and b.is_own and c.is_own and op.kind != ops.ROUGH:
                found = own
            elif value.same != k:
                found = interval(values[value.same])
            else:
                found = ops.result(op, interval(a), interval(b), interval(c), t.knots)
                if op.most < math.inf:
                    value.is_loose = found[0] < op.least or found[1] > op.most or bool(found[2] & BLANK)
                    found = ANYTHING if value.is_loose else between(found[0], found[1], PLUS_ZERO)
            value.low, value.high, value.marks = common(found, interval(value)) if keeps else found
            if is_empty(interval(value)):
                return False
        value.is_own = interval(value) == own
    return True


@helper(inline=True)
def _first_alike(operations: np.ndarray, values: np.ndarray, k: int) -> int:
    """The members of a committee often have one formula but for what fills a blank. Without blanks, those are equal.

    No branching could show that, since their intervals overlap in any box.
    """
    op = operations[k]
    if op.kind == ops.FILL:
        return k if values[op.a].marks & BLANK else values[op.a].same
    twin = op.twin
    while twin >= 0:
        other = operations[twin]
        are_alike = _alike(values, op.a, other.a) and _alike(values, op.b, other.b) and _alike(values, op.c, other.c)
        if values[twin].is_active and are_alike:
            return values[twin].same
        twin = other.twin
    return k


@helper(inline=True)
def _alike(values: np.ndarray, j: int, k: int) -> bool:
    a, b = values[j], values[k]
    return a.same == b.same or (interval(a) == interval(b) and ops.is_single(interval(a)))


@helper()
def _tighten(t: Ties, k: int, wanted: Interval) -> bool:
    """Narrow an operation's bounds. One that is constant in this row is only compared. False if nothing is left."""
    value = t.values[k]
    low, high, marks = common(interval(value), wanted)
    if t.operations[k].is_whole:
        low, high, marks = between(np.ceil(low), np.floor(high), marks)
    if value.is_active and (low, high, marks) != interval(value):
        value.low, value.high, value.marks, value.is_marked = low, high, marks, True
    return not is_empty((low, high, marks))


@helper()
def _backward(t: Ties) -> bool:
    """Pass the targets down to the inputs. Only what has become narrower is marked, and has anything to pass on."""
    values, state = t.values, t.state[0]
    for k in t.active[: state.active]:
        values[k].is_marked = False
    for v in t.variables[state.inputs :]:
        if v.is_used and not _tighten(t, v.operation, interval(v)):
            return False
    for at in range(state.active - 1, -1, -1):
        op, value = t.operations[t.active[at]], values[t.active[at]]
        if not value.is_marked or value.is_loose or op.kind >= ops.INPUT:
            continue
        if value.same != t.active[at]:
            if not _tighten(t, value.same, interval(value)):
                return False
            continue
        a, b, c = operands(
            op, interval(value), interval(values[op.a]), interval(values[op.b]), interval(values[op.c]), t.knots
        )
        if not (_tighten(t, op.a, a) and _tighten(t, op.b, b) and _tighten(t, op.c, c)):
            return False
    return True


@helper()
def least_cost(t: Ties, box: np.ndarray) -> tuple[float, float]:
    """Write the least cost and the fewest changes of each side, and give those of the box."""
    cost = changes = 0.0
    for i, side in enumerate(box):
        v = t.variables[i]
        if v.is_used:
            side.cost = side.changes = math.inf
            for cell in t.cells[side.start : side.stop]:
                side.cost, side.changes = min(side.cost, cell.cost), min(side.changes, cell.changes)
            if side.stop - side.start == 1:
                side.cost = price(v, t.cells[side.start], nearest_end(v, side.low, side.high))
            cost, changes = cost + side.cost if t.state[0].summed else max(cost, side.cost), changes + side.changes
    return cost, changes


@helper()
def _afford(t: Ties, box: np.ndarray, budget: float, cap: float) -> bool:
    """Drop from each side what the others leave no money or no changes for. False if they leave it nothing."""
    cost, changes = least_cost(t, box)
    if cost > budget or changes > cap:
        return False
    for i, side in enumerate(box):
        v = t.variables[i]
        if v.is_used and (side.low < side.high or side.stop - side.start > 1):
            money = max(budget - (cost - side.cost), side.cost) if t.state[0].summed else budget
            most = cap - (changes - side.changes)
            while side.start < side.stop and (t.cells[side.start].cost > money or t.cells[side.start].changes > most):
                side.start += 1
            while side.start < side.stop and (
                t.cells[side.stop - 1].cost > money or t.cells[side.stop - 1].changes > most
            ):
                side.stop -= 1
            if not fit(v, t.cells, side, within_means(v, money)):
                return False
    return True


@helper()
def contract(t: Ties, box: np.ndarray, budget: float, cap: float) -> bool:
    """Shrink a box, and leave bounds on all its operations in `t.values`. False if no point of it will do."""
    for turn in range(ROUNDS):
        if min(budget, cap) < math.inf and not _afford(t, box, budget, cap):
            return False
        if not (forward(t, box, turn > 0) and _backward(t)):
            return False
        has_shrunk = False
        for i, side in enumerate(box):
            v = t.variables[i]
            if v.is_used and t.values[v.operation].is_marked:
                width, count = side.high - side.low, side.stop - side.start
                if not fit(v, t.cells, side, interval(t.values[v.operation])):
                    return False
                has_shrunk |= side.stop - side.start < count or side.high - side.low < PROGRESS * width
        if not has_shrunk:
            break
    return True


@helper()
def surely_meets_targets(t: Ties, box: np.ndarray) -> bool:
    """Whether every point of a box does. Otherwise the inputs that can make the difference are marked."""
    forward(t, box, False)
    for k in t.active[: t.state[0].active]:
        t.values[k].is_marked = False
    is_sure = True
    for v in t.variables[t.state[0].inputs :]:
        if v.is_used and not ops.contains((v.low, v.high, v.marks), interval(t.values[v.operation])):
            is_sure, t.values[v.operation].is_marked = False, True
    if not is_sure:
        mark_operands(t)
    return is_sure


@helper(inline=True)
def span(low: float, high: float) -> Interval:
    """A cell as an interval."""
    return (math.inf, -math.inf, BLANK) if math.isnan(low) else between(low, high, ZEROS)

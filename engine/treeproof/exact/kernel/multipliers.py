"""A bound in which the trees share one budget: a Lagrangian relaxation.

Two kinds of constraint are relaxed. A tree may take a side of a fork only if the variable's value is on that side,
which has a multiplier for each side. The options must keep to the budget, whose multiplier is called its `price`.
Each tree then picks its best leaf, less the multipliers on its path, and each variable its best cell, plus the
multipliers of the sides that it is on and less the price of its cost. The sum of those bests, plus the price of the
budget, bounds the gain for *any* multipliers of at least 0. Subgradient steps only look for a low bound.

A cap on the number of changes is a second budget, with a price of its own.
"""

import math
from typing import Any

from treeproof._support.compiled import helper
from treeproof.exact.kernel.layout import U, Workspace
from treeproof.exact.kernel.problem import side_taken
from treeproof.exact.kernel.pruning import Pruned

FIRST_STEP = 0.35  # as a share of a side's `step_scale`. Each later step is shorter, and the last is nearly 0.
FORGETTING = 0.3  # the weight of the newest subgradient in the running mean that a step follows
LARGEST_PRICE_STEP = 0.3  # as a share of the price


@helper()
def lagrangian_slack(task: Any, w: Workspace, p: Pruned, need: float, rounds: int) -> float:
    """Adjust the multipliers for some rounds, or until the bound is under `need`. Gives the last bound, less `need`.

    Each round counts as one of the task's nodes.
    """
    state, slack, momenta = p.state[0], math.inf, (0.0, 0.0)
    set_step_scales(p)
    for turn in range(rounds):
        slack = _bound(w, p) - need
        task.nodes -= 1
        if slack < 0 or turn == rounds - 1 or task.nodes <= 0:
            break
        step = FIRST_STEP * (1 - turn / rounds) ** 2
        momenta = move_prices(w, p, turn, step, momenta)
        _move_multipliers(w, p, step)
    for k in range(state.first, state.stop):
        for side in range(2):
            p.multipliers[2 * p.forks[k].fork + side] = p.sides[2 * k + side].multiplier
    return slack


@helper(inline=True)
def move_prices(w: Workspace, p: Pruned, turn: int, step: float, momenta: tuple[float, float]) -> tuple[float, float]:
    """Count the chosen cells' visits, and take a step with the prices. Gives their new momenta."""
    state, (price_momentum, cap_momentum), spent, made = p.state[0], momenta, 0.0, 0.0
    for group in p.groups[: state.groups]:
        spent, made = spent + p.cells[group.choice].cost, made + p.cells[group.choice].changes
        p.cells[group.choice].visits += turn + 1  # the later choices are the better guide
    state.price, price_momentum = _moved_price(state.price, price_momentum, spent, state.spare, step)
    if w.tally[0].cap < math.inf:
        state.cap_price, cap_momentum = _moved_price(state.cap_price, cap_momentum, made, state.spare_changes, step)
    return price_momentum, cap_momentum


@helper(inline=True)
def _moved_price(price: float, momentum: float, used: float, spare: float, step: float) -> tuple[float, float]:
    """A price rises while more is used than is spare, and falls otherwise. Gives it with its new momentum."""
    momentum += FORGETTING * (min(used / max(spare, 1e-9) - 1, 1.0) - momentum)
    return max(price * (1 + min(step, LARGEST_PRICE_STEP) * momentum), 1e-30), momentum


@helper()
def set_step_scales(p: Pruned) -> None:
    """A multiplier's steps are in proportion to the most that taking its side can gain over taking the other."""
    state = p.state[0]
    for side in p.sides[: 2 * state.stop]:
        side.least, side.momentum, side.taken = side.gain, 0.0, 1.0
    for k in range(state.stop - 1, state.first - 1, -1):
        left, right, above = p.sides[2 * k], p.sides[2 * k + 1], p.sides[p.forks[k].above]
        above.gain, above.least = max(left.gain, right.gain), min(left.least, right.least)
        slowest = 0.1 * (above.gain - above.least)
        left.step_scale, right.step_scale = max(left.gain - right.least, slowest), max(right.gain - left.least, slowest)


@helper()
def _bound(w: Workspace, p: Pruned) -> float:
    """Let each tree and each variable pick its best, and add those up."""
    state, sides = p.state[0], p.sides
    left_total, right_total, terms = 0.0, 0.0, state.stop + state.cells + 1
    for k in range(state.stop - 1, state.first - 1, -1):
        live, left, right = p.forks[U(k)], sides[U(2 * k)], sides[U(2 * k + 1)]
        sides[live.above].gain = max(left.gain - left.multiplier, right.gain - right.multiplier)
        left_total, right_total = left_total + left.multiplier, right_total + right.multiplier
        terms += collect(w, p, live, right.multiplier - left.multiplier)
    return best_cells(w, p, left_total, right_total, terms)


@helper(inline=True)
def collect(w: Workspace, p: Pruned, live: Any, difference: float) -> int:
    """Every cell collects a fork's left multiplier. Those that go right get the difference on top, in so many terms."""
    if live.cell >= 0:
        p.cells[U(live.cell)].rise += difference
        return 0
    if difference == 0:  # as most are, which spares going through the STATES
        return 0
    group, was_right = p.groups[p.group_of[live.variable]], 0
    for cell in p.cells[group.start : group.stop]:
        is_right = int(side_taken(w, live.fork, cell.option))
        cell.rise += difference * (is_right - was_right)
        was_right = is_right
    return group.stop - group.start


@helper(inline=True)
def best_cells(w: Workspace, p: Pruned, left_total: float, right_total: float, terms: int) -> float:
    """Choose each variable's best cell, and give the whole bound, which allows for its own rounding."""
    state, sides, cells = p.state[0], p.sides, p.cells
    total = left_total + state.price * state.spare + state.cap_price * state.spare_changes
    size = left_total + right_total + state.price + state.cap_price
    for top in sides[: w.tally[0].tops]:
        total, size = total + top.gain, size + abs(top.gain)
    for group in p.groups[: state.groups]:
        collected, best, choice = 0.0, -math.inf, U(group.start)
        for c in range(U(group.start), U(group.stop)):
            cell = cells[c]
            collected += cell.rise
            cell.worth, cell.rise = collected - state.price * cell.cost - state.cap_price * cell.changes, 0.0
            choice, best = c if cell.worth > best else choice, max(best, cell.worth)
        for c in range(U(group.start), U(group.stop)):
            cells[c].reached = c <= choice
        group.choice, total = choice, total + best
    # A term takes under ten operations, each of which errs by at most 2 ** -53 of a number no larger than `size`.
    return total + size * terms * 2.0**-47


@helper()
def _move_multipliers(w: Workspace, p: Pruned, step: float) -> None:
    """Raise the multiplier of a side that a tree takes without its variable, and lower it in the opposite case."""
    state, sides = p.state[0], p.sides
    for k in range(U(state.first), U(state.stop)):
        live, left, right = p.forks[k], sides[k + k], sides[k + k + U(1)]
        is_right, taken = chosen_side(w, p, live), sides[live.above].taken
        right.taken = taken * (right.gain - right.multiplier > left.gain - left.multiplier)
        left.taken = taken - right.taken
        _move_multiplier(left, left.taken - (1 - is_right), step)
        _move_multiplier(right, right.taken - is_right, step)


@helper(inline=True)
def chosen_side(w: Workspace, p: Pruned, live: Any) -> float:
    """1 if the variable's chosen cell goes right at a fork, and else 0."""
    if live.cell >= 0:
        return p.cells[U(live.cell)].reached
    return 1.0 * side_taken(w, live.fork, p.cells[p.groups[p.group_of[live.variable]].choice].option)


@helper(inline=True)
def _move_multiplier(side: Any, slope: float, step: float) -> None:
    slope = max(slope, -1.0 * (side.multiplier > 0))  # a multiplier of 0 cannot fall
    side.momentum += FORGETTING * (slope - side.momentum)
    side.multiplier = max(side.multiplier + step * side.step_scale * side.momentum, 0.0)

"""A bound in which the trees share one budget: a Lagrangian relaxation, whose multipliers are tolls.

A tree pays a toll for each side of a fork that it takes, and a variable collects the tolls of all the sides that its
value is on. The budget has a price. Now let each tree pick its best leaf after tolls, and each variable its best cell
after the price, with no regard for one another. At a real point the trees pay no more than the variables collect, and
no more than the budget is spent. So the sum of those bests, plus the price of the budget, is a bound on the gain,
*whatever* the tolls and the price are, as long as none is negative. Subgradient steps only look for a low one.
A cap on the number of changes is a second budget, with a price of its own.
"""

import math
from typing import Any

from paperlib.compiled import helper
from paperlib.exact.layout import U, Workspace
from paperlib.exact.problem import side_taken
from paperlib.exact.pruning import Pruned

FIRST_STEP = 0.35  # as a share of a toll's pace. Each later step is shorter, and the last is nearly 0.
FORGETTING = 0.3  # the weight of the newest subgradient in the running mean that a step follows
LARGEST_PRICE_STEP = 0.3  # as a share of the price


@helper()
def shared_slack(task: Any, w: Workspace, p: Pruned, need: float, rounds: int) -> float:
    """Adjust the tolls for some rounds, or until the bound is under `need`. Gives the last bound, less `need`.

    Each round counts as one of the task's nodes.
    """
    state, slack, price_drift, cap_drift = p.state[0], math.inf, 0.0, 0.0
    _set_paces(p)
    for turn in range(rounds):
        slack = _bound(w, p) - need
        task.nodes -= 1
        if slack < 0 or turn == rounds - 1 or task.nodes <= 0:
            break
        step, spent, made = FIRST_STEP * (1 - turn / rounds) ** 2, 0.0, 0.0
        for group in p.groups[: state.groups]:
            spent, made = spent + p.cells[group.choice].cost, made + p.cells[group.choice].changes
            p.cells[group.choice].visits += turn + 1  # the later choices are the better guide
        state.price, price_drift = _moved_price(state.price, price_drift, spent, state.spare, step)
        if w.tally[0].cap < math.inf:
            state.cap_price, cap_drift = _moved_price(state.cap_price, cap_drift, made, state.spare_changes, step)
        _move_tolls(w, p, step)
    for k in range(state.first, state.stop):
        for side in range(2):
            p.tolls[2 * p.forks[k].fork + side] = p.sides[2 * k + side].toll
    return slack


@helper(inline=True)
def _moved_price(price: float, drift: float, used: float, spare: float, step: float) -> tuple[float, float]:
    """A price rises while more is used than is spare, and falls otherwise. Gives it with its new drift."""
    drift += FORGETTING * (min(used / max(spare, 1e-9) - 1, 1.0) - drift)
    return max(price * (1 + min(step, LARGEST_PRICE_STEP) * drift), 1e-30), drift


@helper()
def _set_paces(p: Pruned) -> None:
    """A toll's steps are in proportion to the most that taking its side can gain over taking the other."""
    state = p.state[0]
    for side in p.sides[: 2 * state.stop]:
        side.least, side.drift, side.taken = side.gain, 0.0, 1.0
    for k in range(state.stop - 1, state.first - 1, -1):
        left, right, above = p.sides[2 * k], p.sides[2 * k + 1], p.sides[p.forks[k].above]
        above.gain, above.least = max(left.gain, right.gain), min(left.least, right.least)
        slowest = 0.1 * (above.gain - above.least)
        left.pace, right.pace = max(left.gain - right.least, slowest), max(right.gain - left.least, slowest)


@helper()
def _bound(w: Workspace, p: Pruned) -> float:
    """Let each tree and each variable pick its best, and add those up. The result allows for its own rounding."""
    state, sides, cells = p.state[0], p.sides, p.cells
    left_tolls, right_tolls, terms = 0.0, 0.0, state.stop + state.cells + 1
    for k in range(state.stop - 1, state.first - 1, -1):
        live, left, right = p.forks[U(k)], sides[U(2 * k)], sides[U(2 * k + 1)]
        sides[live.above].gain = max(left.gain - left.toll, right.gain - right.toll)
        left_tolls, right_tolls = left_tolls + left.toll, right_tolls + right.toll
        # Every cell collects the left toll, and those that go right collect the difference on top.
        if live.cell >= 0:
            cells[U(live.cell)].rise += right.toll - left.toll
            continue
        if left.toll == right.toll:  # as most are, at 0, which saves a pass over all the STATES
            continue
        group, was_right = p.groups[p.group_of[live.variable]], 0
        for cell in cells[group.start : group.stop]:
            is_right = int(side_taken(w, live.fork, cell.option))
            cell.rise += (right.toll - left.toll) * (is_right - was_right)
            was_right, terms = is_right, terms + 1
    total = left_tolls + state.price * state.spare + state.cap_price * state.spare_changes
    size = left_tolls + right_tolls + state.price + state.cap_price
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
def _move_tolls(w: Workspace, p: Pruned, step: float) -> None:
    """Raise the toll of a side that a tree takes without its variable, and lower it in the opposite case."""
    state, sides = p.state[0], p.sides
    for k in range(U(state.first), U(state.stop)):
        live, left, right = p.forks[k], sides[k + k], sides[k + k + U(1)]
        if live.cell >= 0:
            is_right = p.cells[U(live.cell)].reached
        else:
            cell = p.cells[p.groups[p.group_of[live.variable]].choice]
            is_right = 1.0 * side_taken(w, live.fork, cell.option)
        taken = sides[live.above].taken
        right.taken = taken * (right.gain - right.toll > left.gain - left.toll)
        left.taken = taken - right.taken
        _move_toll(left, left.taken - (1 - is_right), step)
        _move_toll(right, right.taken - is_right, step)


@helper(inline=True)
def _move_toll(side: Any, slope: float, step: float) -> None:
    slope = max(slope, -1.0 * (side.toll > 0))  # a toll of 0 cannot fall
    side.drift += FORGETTING * (slope - side.drift)
    side.toll = max(side.toll + step * side.pace * side.drift, 0.0)

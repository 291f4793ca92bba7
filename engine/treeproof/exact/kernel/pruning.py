"""What is left of a row's problem once the leaves that cost too much are pruned, laid out for many quick passes.

A fork is *live* if the attacker can still afford the whole path to each of its sides. A *cell* is a run of a variable's
options that no live fork tells apart. Costs here are on top of the cheapest open point, as shares of the budget.
Likewise, changes are on top of the fewest that each variable can make.
"""

import math
from typing import NamedTuple

import numpy as np

from treeproof._support.arrays import record
from treeproof._support.compiled import helper
from treeproof.exact.kernel.layout import CLOSED, Workspace
from treeproof.exact.kernel.problem import cheapest_option, from_both_ends, side_taken

SIDE = record(
    gain="f8",  # of the best leaf below it, less the multipliers on the way there
    least="f8",  # the gain of the worst leaf below it
    multiplier="f8",
    momentum="f8",  # a running mean of the direction in which the multiplier should go
    step_scale="f8",  # the size of the multiplier's steps
    taken="f8",  # 1 if its tree's best path goes through it, and else 0
    below="i8",  # as in a slot
)
LIVE = record(fork="u4", above="u4", cell="i4", variable="i4")  # cell: the first that goes right, or -1 for STATES
CELL = record(
    cost="f8",
    changes="f8",  # as a share of the cap
    rise="f8",  # the multipliers that it collects, less those that the cell before it does
    worth="f8",  # the multipliers that it collects, less the price of its cost
    reached="f8",  # 1 if its variable has chosen this cell or a later one, and else 0
    visits="f8",  # how often it was chosen
    left="f8",  # what is at stake on each side of the cut just before it
    right="f8",
    start="i4",  # its first option, and its cheapest
    option="i4",
)
EXTRA = record(  # of an option
    own="f8",  # what it costs on top of its variable's cheapest
    left="f8",  # the least of that among the options before it
    right="f8",  # and among itself and those after it
    changes="f8",  # the same three for its changes
    left_changes="f8",
    right_changes="f8",
    cell="i4",  # whether a cell starts here, and then which
)
GROUP = record(variable="i4", start="i4", stop="i4", choice="i4")  # one variable's cells
# A path's `side` is the last live one on it, and `last` is its newest payment.
PATH = record(spent="f8", changes="f8", slot="i4", side="i4", last="i4")
PAYMENT = record(amount="f8", changes="f8", variable="i4", previous="i4")
STATE = record(
    spare="f8",  # the share of the budget that the cheapest point leaves
    price="f8",  # of the whole budget, in gain
    spare_changes="f8",  # the same two for the cap
    cap_price="f8",
    **dict.fromkeys(("first", "stop", "groups", "cells"), "i8"),  # what is in use of the arrays
)


class Pruned(NamedTuple):
    """Live fork k, from `first` up to `stop`, has the sides 2k and 2k + 1. Before those come the trees' tops."""

    forks: np.ndarray
    sides: np.ndarray
    cells: np.ndarray
    groups: np.ndarray
    state: np.ndarray
    multipliers: np.ndarray  # the last of each slot of the whole problem, from which the next branch starts
    paths: np.ndarray  # a queue of slots that are still to be followed down
    payments: np.ndarray  # chains of what each path has paid, so that it pays for a variable only once
    extras: np.ndarray
    group_of: np.ndarray  # for each variable: whether it has a live fork, and then which group is its own


def pruned_for(w: Workspace) -> Pruned:
    n_slots, n_options, d = len(w.slots), len(w.options), len(w.variables)
    return Pruned(
        np.empty(len(w.forks), LIVE),
        np.empty(n_slots, SIDE),
        np.empty(n_options, CELL),
        np.empty(d, GROUP),
        np.zeros(1, STATE),
        np.empty(n_slots),
        np.empty(n_slots, PATH),
        np.empty(n_slots, PAYMENT),
        np.empty(n_options, EXTRA),
        np.empty(d, np.int32),
    )


@helper()
def prune(budget: float, w: Workspace, p: Pruned) -> bool:
    """Lay out the current branch, and choose its cheapest point. False if even that is over a limit."""
    spare, cap = budget - _cheapest_point(w), w.tally[0].cap
    spare_changes = cap - _extra_changes(w, p)
    if spare < 0 or spare_changes < 0:
        return False
    whole = budget or math.inf  # what costs are shares of. With nothing or everything to spend, all shares are 0.
    p.state[0].spare = min(spare / whole, 1.0) if w.tally[0].summed and budget < math.inf else 0.0
    p.state[0].spare_changes = spare_changes / max(cap, 1.0) if cap < math.inf else 0.0
    _extra_costs(budget, w, p)
    _follow_paths(spare, spare_changes, w, p)
    _make_cells(spare, spare_changes, whole, w, p)
    return True


@helper()
def _cheapest_point(w: Workspace) -> float:
    """Choose each variable's cheapest open option, and give the cost of that point."""
    total = 0.0
    for v in w.moving[: w.tally[0].moving]:
        w.variables[v].choice = cheapest_option(w, v)
        least = w.options[w.variables[v].choice].cost
        total = total + least if w.tally[0].summed else max(total, least)
    return total


@helper()
def _extra_changes(w: Workspace, p: Pruned) -> float:
    """Write how many changes each option makes beyond its variable's fewest, and give the sum of those fewest."""
    total, counts = 0.0, w.tally[0].cap < math.inf
    for v in w.moving[: w.tally[0].moving]:
        variable, fewest, before, after = w.variables[v], math.inf, math.inf, math.inf
        for option in w.options[variable.start : variable.stop]:
            fewest = min(fewest, option.changes)
        for o in range(variable.start, variable.stop):
            extra = p.extras[o]
            extra.changes, extra.left_changes = (w.options[o].changes - fewest) * counts, before
            before = min(before, extra.changes)
        for o in range(variable.stop - 1, variable.start - 1, -1):
            after = p.extras[o].right_changes = min(after, p.extras[o].changes)
        # If its cheapest option is not one of fewest changes, a variable needs cells even without a live fork.
        total, p.group_of[v] = total + fewest, p.extras[variable.choice].changes > 0
    return total


@helper()
def _extra_costs(budget: float, w: Workspace, p: Pruned) -> None:
    """Write what each option adds to the cost of the cheapest point. In a box that is nothing, or too much."""
    for v in w.moving[: w.tally[0].moving]:
        variable = w.variables[v]
        least, before, after = w.options[variable.choice].cost, math.inf, math.inf
        for o in range(variable.start, variable.stop):
            cost, extra = w.options[o].cost, p.extras[o]
            extra.own = cost - least if w.tally[0].summed else 0.0 if cost <= budget else math.inf
            extra.left, extra.cell, before = before, 0, min(before, extra.own)
        for o in range(variable.stop - 1, variable.start - 1, -1):
            after = p.extras[o].right = min(after, p.extras[o].own)


@helper()
def _follow_paths(spare: float, spare_changes: float, w: Workspace, p: Pruned) -> None:
    """Walk down all trees as far as what is spare allows, and list the live forks, each after the one above it."""
    state, tops = p.state[0], w.tally[0].tops
    for i in range(tops):
        path = p.paths[i]
        path.spent, path.changes, path.slot, path.side, path.last = 0.0, 0.0, w.tops[i], i, -1
    state.first = count = (tops + 1) // 2
    head, tail = 0, tops
    while head < tail:
        path = p.paths[head]
        slot, spent, made, last = path.slot, path.spent, path.changes, path.last
        head += 1
        while w.slots[slot].below >= 0:
            k = w.slots[slot].below
            if min(w.slots[2 * k].best, w.slots[2 * k + 1].best) == CLOSED:  # branching has settled this fork
                slot = 2 * k + (w.slots[2 * k].best == CLOSED)
                continue
            fork = w.forks[k]
            left, right, left_changes, right_changes = _side_costs(w, p, k)
            paid, counted = _paid_for(p.payments, last, fork.variable)
            shuts_left = spent + (left - paid) > spare or made + (left_changes - counted) > spare_changes
            if shuts_left or spent + (right - paid) > spare or made + (right_changes - counted) > spare_changes:
                slot = 2 * k + shuts_left  # if both sides are out of reach then so is this path, and either will do
                continue
            live = p.forks[count]
            live.fork, live.above, live.cell, live.variable = k, path.side, fork.cut, fork.variable
            # Mark the variable and the cut for `_make_cells`. For STATES the mark goes to option 0, which is a dummy.
            p.group_of[fork.variable] = p.extras[max(fork.cut, 0)].cell = 1
            for side in range(2):
                cost, below, payment = right if side else left, p.paths[tail], p.payments[tail]
                payment.amount = max(cost, paid)
                payment.changes = max(right_changes if side else left_changes, counted)
                payment.variable, payment.previous = fork.variable, last
                below.spent, below.changes = spent + max(cost - paid, 0.0), made + (payment.changes - counted)
                below.last = tail if cost > paid or payment.changes > counted else last
                below.slot, below.side = 2 * k + side, 2 * count + side
                p.sides[2 * count + side].multiplier = p.multipliers[2 * k + side]
                tail += 1
            count += 1
            break
        p.sides[path.side].gain, p.sides[path.side].below = w.slots[slot].best, w.slots[slot].below
    state.stop = count


@helper(inline=True)
def _paid_for(payments: np.ndarray, last: int, v: int) -> tuple[float, float]:
    """The cost and the changes that a path has already counted for a variable. Its newest payment covers the others."""
    while last >= 0 and payments[last].variable != v:
        last = payments[last].previous
    return (payments[last].amount, payments[last].changes) if last >= 0 else (0.0, 0.0)


@helper(inline=True)
def _side_costs(w: Workspace, p: Pruned, k: int) -> tuple[float, float, float, float]:
    """The least extra cost of going left at a fork, and of going right, and then the fewest extra changes."""
    fork = w.forks[k]
    if fork.cut >= 0:
        extra = p.extras[fork.cut]
        return extra.left, extra.right, extra.left_changes, extra.right_changes
    left = right = left_changes = right_changes = math.inf
    start, stop = w.variables[fork.variable].start, w.variables[fork.variable].stop
    for i in range(stop - start):
        if left + right + left_changes + right_changes == 0:
            break
        o = from_both_ends(start, stop, i)
        extra = p.extras[o]
        if side_taken(w, k, o):
            right, right_changes = min(right, extra.own), min(right_changes, extra.changes)
        else:
            left, left_changes = min(left, extra.own), min(left_changes, extra.changes)
    return left, right, left_changes, right_changes


@helper()
def _make_cells(spare: float, spare_changes: float, whole: float, w: Workspace, p: Pruned) -> None:
    """Give cells to the variables that have live forks. Each of the STATES is a cell of its own."""
    state, count = p.state[0], 0
    state.groups = 0
    for v in w.moving[: w.tally[0].moving]:
        if not p.group_of[v]:
            continue
        variable, group = w.variables[v], p.groups[state.groups]
        group.variable, group.start, p.group_of[v] = v, count, state.groups
        state.groups += 1
        for o in range(variable.start, variable.stop):
            extra = p.extras[o]
            if o == variable.start or extra.cell or w.options[o].entry >= 0:
                cell, extra.cell = p.cells[count], count
                cell.start, cell.option, cell.cost, cell.changes, cell.rise = o, o, math.inf, 0.0, 0.0
                cell.visits = 1e-3  # a little, so that each cut has some on both sides
                count += 1
            cell = p.cells[count - 1]
            option, other = w.options[o], w.options[cell.option]
            is_better = cell.cost == math.inf or (option.cost, option.changes) < (other.cost, other.changes)
            if is_better and extra.own <= spare and extra.changes <= spare_changes:
                cell.option, cell.cost, cell.changes = o, extra.own / whole, extra.changes / max(w.tally[0].cap, 1.0)
        group.stop = count
    state.cells = count
    for live in p.forks[state.first : state.stop]:
        live.cell = p.extras[live.cell].cell if live.cell >= 0 else -1

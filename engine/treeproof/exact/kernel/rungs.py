"""A tighter Lagrangian bound, for trees that make the same tests again and again, as a tree of differences does.

In `multipliers`, every fork has its own. A tree can then escape them, by taking turns among forks with the same test.
Here a tree's distinct thresholds on one column are the *rungs* of a *ladder*, and each rung has one multiplier for each
side. A leaf pays for every rung that it lies to one side of, wherever in the tree that rung's test is made. The
variable collects those of the sides that it is on, so the sum is still a bound for any multipliers of at least 0.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from treeproof._support.arrays import record
from treeproof._support.compiled import helper
from treeproof.exact.kernel.layout import U, Workspace
from treeproof.exact.kernel.multipliers import (
    FORGETTING,
    best_cells,
    chosen_side,
    collect,
    move_prices,
    set_step_scales,
)
from treeproof.exact.kernel.problem import side_taken
from treeproof.exact.kernel.pruning import Pruned
from treeproof.model.trees import LEAF, Trees

FIRST_STEP = 0.15  # as a share of a rung's step, which is the largest `step_scale` among its forks
STAKE = 1.5  # steps that a rung has at stake in the choice of a cut, beside its multiplier

# Going left pays for the rungs from a split's own up to `stop`, and going right for those from `start` through its own.
# The path has paid for the others already.
PLACE = record(rung="u4", start="u4", stop="u4")
RUNG = record(
    **dict.fromkeys(("left", "right"), "f8"),  # the multipliers
    **dict.fromkeys(("left_before", "right_before"), "f8"),  # their sums over the rungs before it
    **dict.fromkeys(("left_step", "right_step", "left_momentum", "right_momentum", "left_taken", "right_taken"), "f8"),
    rung="u4",
    live="u4",  # one of its live forks
    # The first live rung of any tree with the same test, which hands the variable the multipliers of them all.
    leader="u4",
    pending="f8",
)


class Ladders(NamedTuple):
    """The rungs of all trees, and scratch space for those that have a live fork."""

    places: np.ndarray  # for each node
    multipliers: np.ndarray  # (rungs, 2): the last of each, from which the next branch starts
    tests: np.ndarray  # for each rung, a number that it shares with those of the same test in other trees
    leaders: np.ndarray  # for each of those numbers
    position: np.ndarray  # for each rung, how many live ones come before it
    rungs: np.ndarray
    live_places: np.ndarray  # for each live fork, among the live rungs
    below: np.ndarray  # for each live side, the live fork below it, or 0
    n_live: np.ndarray


def ladders_for(trees: Trees, has_blank: np.ndarray, w: Workspace) -> Ladders:
    """The trees have no shared nodes. A blank or a category is in no order, so each test of one is a ladder alone."""
    nodes, sizes = trees.nodes, np.diff(trees.roots, append=len(trees.nodes))
    at = np.flatnonzero(nodes["feature"] != LEAF)
    tests, tree = nodes[at], np.repeat(np.arange(len(sizes)), sizes)[at]
    is_alone = has_blank[tests["feature"]] | (tests["subset"] >= 0)
    keys = np.array([tests["missing_left"] & is_alone, tests["threshold"], tests["subset"], tests["feature"], tree])
    order = np.lexsort(keys)
    differs = keys[:, order] != np.column_stack([np.full(len(keys), np.nan), keys[:, order]])[:, :-1]
    is_new_rung, is_new_ladder = differs.any(axis=0), differs[2:].any(axis=0) | (differs.any(axis=0) & is_alone[order])
    rung, ladder, places = np.cumsum(is_new_rung) - 1, np.cumsum(is_new_ladder) - 1, np.zeros(len(nodes), PLACE)
    n_rungs, ladder_of = int(is_new_rung.sum()), np.full(len(nodes), -1)
    ends = np.append(rung[is_new_ladder], n_rungs)
    places[at[order]], ladder_of[at[order]] = np.rec.fromarrays([rung, ends[ladder], ends[ladder + 1]], PLACE), ladder
    parent = np.full(len(nodes), -1)
    parent[tests["left"]] = parent[tests["right"]] = at
    child = at
    while len(at := at[is_below := parent[child] >= 0]):
        above = parent[child := child[is_below]]
        is_left, is_same, passed = (
            nodes["left"][above] == child,
            ladder_of[above] == ladder_of[at],
            places["rung"][above],
        )
        went_left, went_right, child = at[is_same & is_left], at[is_same & ~is_left], above
        places["stop"][went_left] = np.minimum(places["stop"][went_left], passed[is_same & is_left])
        places["start"][went_right] = np.maximum(places["start"][went_right], passed[is_same & ~is_left] + 1)
    places["stop"], places["start"] = (
        np.maximum(places["stop"], places["rung"]),
        np.minimum(places["start"], places["rung"] + 1),
    )
    live = np.empty(n_rungs + 1, RUNG), np.empty(len(w.forks), PLACE), np.empty(len(w.slots), np.uint32)
    shared = np.unique(keys[:-1, order[is_new_rung]], axis=1, return_inverse=True)[1].ravel()
    scratch = (np.zeros(n_rungs + 1, np.uint32) for _ in range(2))
    return Ladders(places, np.zeros((n_rungs, 2)), shared, *scratch, *live, np.zeros(1, np.int64))  # type: ignore[call-arg, arg-type]


@helper()
def ladder_slack(task: Any, w: Workspace, p: Pruned, ladders: Ladders, need: float, rounds: int) -> float:
    """As `lagrangian_slack`."""
    slack, momenta = math.inf, (0.0, 0.0)
    set_step_scales(p)
    _find_live_rungs(w, p, ladders)
    for turn in range(rounds):
        slack = _bound(w, p, ladders) - need
        task.nodes -= 1
        if slack < 0 or turn == rounds - 1 or task.nodes <= 0:
            break
        step = FIRST_STEP * (1 - turn / rounds) ** 2
        momenta = move_prices(w, p, turn, step, momenta)
        _move_multipliers(w, p, ladders, step)
    for side in p.sides[2 * p.state[0].first : 2 * p.state[0].stop]:
        side.multiplier = side.step_scale = 0.0
    for rung in ladders.rungs[: ladders.n_live[0]]:
        ladders.multipliers[rung.rung, 0], ladders.multipliers[rung.rung, 1] = rung.left, rung.right
        # One fork stands for its test when the cut to branch on is chosen.
        k = ladders.rungs[rung.leader].live
        p.sides[2 * k].multiplier += rung.left + STAKE * rung.left_step
        p.sides[2 * k + 1].multiplier += rung.right + STAKE * rung.right_step
    for r in range(ladders.n_live[0]):
        if ladders.rungs[r].leader == r and p.forks[ladders.rungs[r].live].cell < 0:
            _stake_at_first_turn(w, p, ladders.rungs[r].live)
    return slack


@helper(inline=True)
def _stake_at_first_turn(w: Workspace, p: Pruned, k: int) -> None:
    """Let a fork on STATES count at the first cut that parts its sides. For sorted numbers, that is its threshold."""
    live, left, right = p.forks[k], p.sides[2 * k], p.sides[2 * k + 1]
    group = p.groups[p.group_of[live.variable]]
    starts_right = side_taken(w, live.fork, p.cells[group.start].option)
    for c in range(group.start + 1, group.stop):
        if side_taken(w, live.fork, p.cells[c].option) != starts_right:
            live.cell = c
            if starts_right:
                left.multiplier, right.multiplier = right.multiplier, left.multiplier
            return


@helper()
def _find_live_rungs(w: Workspace, p: Pruned, ladders: Ladders) -> None:
    state, position, count = p.state[0], ladders.position, 0
    for r in range(len(position)):
        position[r], ladders.leaders[r] = 0, len(position)
    for side in range(2 * state.stop):
        ladders.below[side] = 0
    for k in range(state.first, state.stop):
        position[ladders.places[w.forks[p.forks[k].fork].node].rung], ladders.below[p.forks[k].above] = k, k
    for r in range(len(position)):
        k, position[r] = position[r], count
        if k:
            rung, count = ladders.rungs[count], count + 1
            rung.rung, rung.live, rung.left, rung.right = r, k, ladders.multipliers[r, 0], ladders.multipliers[r, 1]
            rung.left_step = rung.right_step = rung.left_momentum = rung.right_momentum = 0.0
            rung.left_taken = rung.right_taken = rung.pending = 0.0
            rung.leader = ladders.leaders[ladders.tests[r]] = min(ladders.leaders[ladders.tests[r]], count - 1)
    ladders.n_live[0] = count
    for k in range(state.first, state.stop):
        place, live = ladders.places[w.forks[p.forks[k].fork].node], ladders.live_places[k]
        live.rung, live.start, live.stop = position[place.rung], position[place.start], position[place.stop]
        rung = ladders.rungs[live.rung]
        rung.left_step = max(rung.left_step, p.sides[2 * k].step_scale)
        rung.right_step = max(rung.right_step, p.sides[2 * k + 1].step_scale)


@helper()
def _bound(w: Workspace, p: Pruned, ladders: Ladders) -> float:
    """Let each tree and each variable pick its best, and add those up."""
    state, sides, rungs = p.state[0], p.sides, ladders.rungs
    left_total, right_total, terms = 0.0, 0.0, 2 * state.stop + state.cells + 1
    for rung in rungs[: ladders.n_live[0]]:
        rung.left_before, rung.right_before = left_total, right_total
        left_total, right_total = left_total + rung.left, right_total + rung.right
        rungs[rung.leader].pending += rung.right - rung.left
    for rung in rungs[: ladders.n_live[0]]:
        if rung.pending:
            terms, rung.pending = terms + collect(w, p, p.forks[rung.live], rung.pending), 0.0
    rungs[ladders.n_live[0]].left_before, rungs[ladders.n_live[0]].right_before = left_total, right_total
    for k in range(state.stop - 1, state.first - 1, -1):
        place = ladders.live_places[U(k)]
        left = sides[U(2 * k)].gain - (rungs[place.stop].left_before - rungs[place.rung].left_before)
        right = sides[U(2 * k + 1)].gain - (rungs[place.rung + U(1)].right_before - rungs[place.start].right_before)
        sides[p.forks[U(k)].above].gain, sides[U(2 * k + 1)].taken = max(left, right), right > left
    return best_cells(w, p, left_total, right_total, terms)


@helper()
def _move_multipliers(w: Workspace, p: Pruned, ladders: Ladders, step: float) -> None:
    """Raise the multiplier of a side that a best leaf is on without its variable, and lower it in the reverse case."""
    rungs = ladders.rungs
    for top in range(w.tally[0].tops):
        k = ladders.below[top]
        while k:
            place, goes_right = ladders.live_places[k], p.sides[2 * k + 1].taken > 0
            if goes_right:
                for rung in rungs[place.start : place.rung + 1]:
                    rung.right_taken = 1.0
            else:
                for rung in rungs[place.rung : place.stop]:
                    rung.left_taken = 1.0
            k = ladders.below[2 * k + goes_right]
    for rung in rungs[: ladders.n_live[0]]:
        is_right = chosen_side(w, p, p.forks[rung.live])
        slope = max(rung.left_taken - (1 - is_right), -1.0 * (rung.left > 0))
        rung.left_momentum += FORGETTING * (slope - rung.left_momentum)
        rung.left = max(rung.left + step * rung.left_step * rung.left_momentum, 0.0)
        slope = max(rung.right_taken - is_right, -1.0 * (rung.right > 0))
        rung.right_momentum += FORGETTING * (slope - rung.right_momentum)
        rung.right = max(rung.right + step * rung.right_step * rung.right_momentum, 0.0)
        rung.left_taken = rung.right_taken = 0.0

"""A tabu search for a cheap witness. It proves nothing, but it is quick, and what it finds leaves less to prove.

It holds one point, and knows for every option how the gain would change if its variable alone moved there. While the
point does not win, it makes the move that gains most for its cost. Once it wins or is over the budget, it makes the
move that saves most for the gain lost. So it goes to and fro across the boundary. A variable that has moved must rest
for a few steps, which keeps the search from undoing its last move.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from treeproof._support.arrays import record
from treeproof._support.compiled import compiled, helper
from treeproof.exact.kernel.branch_and_bound import leaf_slack
from treeproof.exact.kernel.guesses import keep_guess
from treeproof.exact.kernel.layout import UNKNOWN, VULNERABLE, PackedMoves, Workspace
from treeproof.exact.kernel.problem import cheapest_option, is_spent, next_slot, side_taken
from treeproof.exact.kernel.relaxation import SumRanges
from treeproof.exact.kernel.winning import chosen_cost
from treeproof.model.trees import Trees

NOISE = 0.3  # each variable's scores are raised by a random share of up to this
REST = 6  # a variable that has moved rests for 2 steps, and for a random number under this
RESTART = 200  # steps without progress, after which the search starts afresh in another direction
CLIMB = 0.02  # of the plain bound's slack

WALK = record(gain="f8", step="i8", random="u8", visit="i8")
SPAN = record(slot="i4", start="i4", stop="i4")


class TabuState(NamedTuple):
    """The local search's scratch space."""

    rise: np.ndarray  # for each option: its change of gain, less that of the option before it
    rests_until: np.ndarray  # for each variable
    variable_visit: np.ndarray  # the last visit that met each variable, and each tree, so that it counts only once
    tree_visit: np.ndarray
    affected: np.ndarray  # the trees whose part in `rise` a move changes
    spans: np.ndarray  # a stack of subtrees, each with the options that lead into it
    state: np.ndarray


def tabu_state_for(w: Workspace) -> TabuState:
    d, n_trees = len(w.variables), len(w.tops)
    return TabuState(
        rise=np.empty(len(w.options)),
        rests_until=np.zeros(d, np.int64),
        variable_visit=np.zeros(d, np.int64),
        tree_visit=np.zeros(n_trees, np.int64),
        affected=np.empty(n_trees + 1, np.int64),
        spans=np.empty(len(w.forks), SPAN),
        state=np.zeros(1, WALK),
    )


@compiled(allocates=False)
def tabu_search(
    trees: Trees,
    moves: PackedMoves,
    task: Any,
    clock: np.ndarray,
    w: Workspace,
    s: SumRanges | None,
    tabu: TabuState,
    witness: np.ndarray,
    patience: int,
    seed: int,
) -> None:
    """Search the problem in the workspace until `patience` steps have brought no progress. Each counts as a node.

    The answer is VULNERABLE or UNKNOWN. A task that minimises or maximises goes on after a witness, and stays UNKNOWN.
    """
    state, tally = tabu.state[0], w.tally[0]
    state.random, task.deadline, task.answer = np.uint64(seed), clock[0] + task.seconds, UNKNOWN
    _start(w, tabu)
    idle, highest = 0, state.gain
    while task.answer == UNKNOWN and idle < patience and not is_spent(task, clock):
        state.step, task.nodes, idle = state.step + 1, task.nodes - 1, idle + 1
        v, option = _best_move(task, w, tabu)
        if idle % RESTART == 0:
            _start(w, tabu)
            v = -1
        if v >= 0:
            _move(w, tabu, v, option)
        else:
            _jump(task.budget, w, tabu)
        # Until the first witness, a gain that is higher by more than rounding counts as progress.
        enough = tally.need if s is None else tally.need + tally.rounding_band
        if highest + 1e-9 * (1 + abs(highest)) < state.gain < enough:
            idle, highest = 0, state.gain
        while state.gain >= tally.need and keep_guess(trees, moves, task, w, s, witness):
            idle, highest = 0, math.inf
            if not (task.minimises or task.maximises):
                task.answer = VULNERABLE
                break
            if task.minimises and not tally.summed:
                _pull_in(task.budget, w, tabu)
        # With several sums, a point can reach the need and still lose. The walk then has to climb higher than that.
        if s is not None and state.gain >= tally.need + tally.rounding_band and not math.isnan(chosen_cost(task, w)):
            tally.rounding_band = state.gain - tally.need + CLIMB * leaf_slack(w)
    task.seconds = task.deadline - clock[0]


@helper()
def _start(w: Workspace, tabu: TabuState) -> None:
    """Go to the cheapest point, which is the row itself."""
    tally = w.tally[0]
    for v in w.moving[: tally.moving]:
        variable = w.variables[v]
        variable.choice, tabu.rests_until[v] = cheapest_option(w, v), 0
        for o in range(variable.start, variable.stop):
            tabu.rise[o] = 0.0
    tabu.state[0].gain = tally.fixed
    for top in w.tops[: tally.tops]:
        _count_tree(w, tabu, top, 1.0)


@helper()
def _best_move(task: Any, w: Workspace, tabu: TabuState) -> tuple[int, int]:
    """The variable and option to move to, or -1 if no move helps. A move straight to a witness comes before all."""
    state, tally, spent, made = tabu.state[0], w.tally[0], 0.0, 0.0
    for v in w.moving[: tally.moving]:
        spent += w.options[w.variables[v].choice].cost * tally.summed
        made += w.options[w.variables[v].choice].changes
    short, spare, spare_changes = tally.need + tally.rounding_band - state.gain, task.budget - spent, tally.cap - made
    climbs = short > 0 and spare >= 0 and spare_changes >= 0
    # Under a cap, a change weighs on a move as much as the same share of the budget does.
    per_change = (task.budget if 0 < task.budget < math.inf else 1.0) / max(tally.cap, 1.0)
    best, winning, least = (0.0, -1, 0), (-1, 0), math.inf
    for v in w.moving[: tally.moving]:
        variable, change = w.variables[v], 0.0
        paid, counted = w.options[variable.choice].cost, w.options[variable.choice].changes
        if not climbs and paid == 0 and counted * per_change == 0:
            continue
        luck = (1 + NOISE * _random(state)) * (tabu.rests_until[v] < state.step)
        for o in range(variable.start, variable.stop):
            change += tabu.rise[o]
            cost = w.options[o].cost
            if cost > task.budget or o == variable.choice:
                continue
            extra, more = (cost - paid) * tally.summed, w.options[o].changes - counted
            if change >= short and extra < least and (extra <= spare or not tally.summed) and more <= spare_changes:
                winning, least = (v, o), extra
            extra += more * per_change
            if climbs:  # gain beyond what is needed is worth nothing, and neither is the rounding left in `rise`
                worth, price = min(change, short) - 1e-12, max(extra, 0.0) + 1e-30
            else:
                worth, price = -extra, max(-change, 0.0) + 1e-30
            if worth * luck > best[0] * price:
                best = (worth * luck / price, v, o)
    return winning if winning[0] >= 0 else (best[1], best[2])


@helper()
def _jump(budget: float, w: Workspace, tabu: TabuState) -> None:
    """Head for a random tree's best leaf. That crosses a plateau, on which no one variable can change the gain."""
    state = tabu.state[0]
    if w.tally[0].tops == 0:
        return
    k = w.slots[w.tops[int(_random(state) * w.tally[0].tops)]].below
    while k >= 0:
        v, left, right = w.forks[k].variable, w.slots[2 * k].best, w.slots[2 * k + 1].best
        variable, side = w.variables[v], right > left or (right == left and _random(state) < 0.5)
        if side_taken(w, k, variable.choice) != side:
            option, least = -1, budget
            for o in range(variable.start, variable.stop):
                if w.options[o].cost <= least and side_taken(w, k, o) == side:
                    option, least = o, w.options[o].cost
            if option >= 0:
                _move(w, tabu, v, option)
        k = w.slots[2 * k + side_taken(w, k, variable.choice)].below


@helper()
def _pull_in(budget: float, w: Workspace, tabu: TabuState) -> None:
    """Where the budget holds for each variable alone, bring those that are over it to their best option within it."""
    for v in w.moving[: w.tally[0].moving]:
        variable = w.variables[v]
        if w.options[variable.choice].cost > budget:
            option, most, change = -1, -math.inf, 0.0
            for o in range(variable.start, variable.stop):
                change += tabu.rise[o]
                if w.options[o].cost <= budget and change > most:
                    option, most = o, change
            if option >= 0:
                _move(w, tabu, v, option)


@helper()
def _move(w: Workspace, tabu: TabuState, v: int, option: int) -> None:
    """Give a variable another option. Only the trees that have a fork between the two need counting again."""
    variable, state, count = w.variables[v], tabu.state[0], 0
    state.visit += 1
    for cut in range(min(variable.choice, option) + 1, max(variable.choice, option) + 1):
        k = variable.forks or w.options[cut].forks
        while k:
            tree = w.forks[k].tree
            tabu.affected[count] = 2 * tree
            count += tabu.tree_visit[tree] != state.visit
            tabu.tree_visit[tree], k = state.visit, w.forks[k].next
        if variable.forks:  # the forks on STATES are all in one chain
            break
    for top in tabu.affected[:count]:
        _count_tree(w, tabu, top, -1.0)
    variable.choice, tabu.rests_until[v] = option, state.step + 2 + int(REST * _random(state))
    for top in tabu.affected[:count]:
        _count_tree(w, tabu, top, 1.0)


@helper()
def _count_tree(w: Workspace, tabu: TabuState, top: int, sign: float) -> None:
    """Add or remove one tree's part in the point's gain, and in what each option would change."""
    state, slot = tabu.state[0], top
    while w.slots[slot].below >= 0:
        slot = next_slot(w, slot)
    gain, slot = w.slots[slot].best, top
    state.gain += sign * gain
    state.visit += 1
    while w.slots[slot].below >= 0:  # only the variables on the point's own path can change its leaf
        v = w.forks[w.slots[slot].below].variable
        if tabu.variable_visit[v] != state.visit:
            tabu.variable_visit[v] = state.visit
            _count_options(w, tabu, v, slot, gain, sign)
        slot = next_slot(w, slot)


@helper(inline=True)
def _count_options(w: Workspace, tabu: TabuState, v: int, first: int, gain: float, sign: float) -> None:
    """Follow all of a variable's options down from a slot, and count how their leaves differ from `gain`."""
    spans, waiting = tabu.spans, 1
    spans[0].slot, spans[0].start, spans[0].stop = first, w.variables[v].start, w.variables[v].stop
    while waiting:
        waiting -= 1
        slot, start, stop = spans[waiting].slot, spans[waiting].start, spans[waiting].stop
        while w.slots[slot].below >= 0:
            k = w.slots[slot].below
            if w.forks[k].variable != v:
                slot = next_slot(w, slot)
                continue
            cut, side = w.forks[k].cut, side_taken(w, k, start)
            if cut < 0:  # STATES go together for as long as they take the same side
                cut = start + 1
                while cut < stop and side_taken(w, k, cut) == side:
                    cut += 1
            if start < cut < stop:
                spans[waiting].slot, spans[waiting].start, spans[waiting].stop = slot, cut, stop
                waiting, stop = waiting + 1, cut
            slot = 2 * k + side
        change = sign * (w.slots[slot].best - gain)
        tabu.rise[start] += change
        tabu.rise[stop] -= change


@helper(inline=True)
def _random(state: Any) -> float:
    """A number from 0 up to 1, by Knuth's linear congruential generator."""
    state.random = state.random * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return (state.random >> np.uint64(11)) * 2.0**-53

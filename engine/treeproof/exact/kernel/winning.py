"""Whether a point is a witness, with the library's own rounding where that decides, and keeping it if it is."""

import math
from typing import Any

import numpy as np

from treeproof._support.compiled import helper
from treeproof.exact.kernel.layout import CLOSED, PackedMoves, Workspace
from treeproof.exact.kernel.problem import leaf_at, leaf_score, next_slot
from treeproof.model.evaluation import add
from treeproof.model.trees import VOTE_STEP, VOTES, Trees
from treeproof.threats.moves.variables import ROUNDING


@helper()
def keep_witness(trees: Trees, moves: PackedMoves, task: Any, w: Workspace, witness: np.ndarray) -> bool:
    """`keep_guess` for a plain sum of leaves."""
    cost, tally = chosen_cost(task, w), w.tally[0]
    if math.isnan(cost):
        return False
    gain = tally.fixed
    for slot in w.tops[: tally.tops]:
        while w.slots[slot].below >= 0:
            slot = next_slot(w, slot)
            slot ^= w.slots[slot].best == CLOSED  # a tied column's blank is its first option, and yet may go right
        gain += w.slots[slot].best
    if gain < tally.need:
        return False
    if gain < tally.need + tally.rounding_band or task.maximises:
        write_choices(moves, w, w.point)
        if not wins_at(trees, task, w, w.point):
            return False
    write_witness(moves, task, w, cost, witness)
    return True


@helper(inline=True)
def chosen_cost(task: Any, w: Workspace) -> float:
    """The cost of the chosen options, or NaN if they are over the budget or the cap."""
    cost = changes = 0.0
    for v in w.moving[: w.tally[0].moving]:
        option = w.options[w.variables[v].choice]
        cost, changes = cost + option.cost if w.tally[0].summed else max(cost, option.cost), changes + option.changes
    return cost if cost <= task.budget and changes <= w.tally[0].cap else math.nan


@helper(inline=True)
def write_witness(moves: PackedMoves, task: Any, w: Workspace, cost: float, witness: np.ndarray) -> None:
    """A task that minimises goes on with a budget that cannot pay for this witness."""
    for j in range(len(witness)):
        witness[j] = moves.x[task.row, j]
    write_choices(moves, w, witness)
    task.cost = cost
    if task.minimises:
        task.budget = np.nextafter(min(cost * (1 - ROUNDING) if w.tally[0].summed else cost, task.budget), -np.inf)


@helper()
def wins_at(trees: Trees, task: Any, w: Workspace, x: np.ndarray) -> bool:
    """Whether the target wins at a point within reach, with the leaves added as the library adds them.

    If it does, a task that maximises goes on with the lead that it has there.
    """
    target, own, may_round = trees.base[task.target], trees.base[task.own], False
    for t in range(len(trees.roots)):
        leaf = leaf_at(trees, w, t, x)
        target = add(target, leaf_score(trees, t, leaf, task.target), trees.float32)
        own = add(own, leaf_score(trees, t, leaf, task.own), trees.float32)
        may_round = may_round or _may_round(trees, leaf)
    wins = beats(trees, task, target, own, may_round)
    if wins and task.maximises:  # one of the two scores is 0, so their difference is exact
        task.lead, w.tally[0].need = target - own, target - own - w.tally[0].rounding_band / 2
    return wins


@helper()
def might_win(trees: Trees, task: Any, w: Workspace) -> bool:
    """The bound in the library's own arithmetic. It is sound because a larger term never rounds to a smaller sum."""
    target, own, may_round = trees.base[task.target], trees.base[task.own], False
    for t in range(len(trees.roots)):
        most, least, at = -math.inf, math.inf, 2 * t
        while at >= 0:
            slot = w.slots[at]
            if slot.best >= w.slots[2 * t].best - w.tally[0].rounding_band:
                if slot.below >= 0:
                    at = 2 * slot.below
                    continue
                most = max(most, leaf_score(trees, t, ~slot.below, task.target))
                least = min(least, leaf_score(trees, t, ~slot.below, task.own))
                may_round = may_round or _may_round(trees, ~slot.below)
            while at % 2:  # climb out of right sides, and then go on with the next one
                at = w.slots[at].above
            at = -1 if at == 2 * t else at + 1
        target, own = add(target, most, trees.float32), add(own, least, trees.float32)
    return beats(trees, task, target, own, may_round)


@helper(inline=True)
def _may_round(trees: Trees, leaf: int) -> bool:
    """Whether the model's `tie_tolerance` applies with this leaf."""
    return trees.link not in VOTES or not is_multiple(trees, leaf, VOTE_STEP)


@helper(inline=True)
def is_multiple(trees: Trees, leaf: int, step: float) -> bool:
    """Whether all of a leaf's values are whole multiples of a step."""
    found = True
    for j in range(trees.value.shape[1]):
        found &= trees.value[leaf, j] / step % 1 == 0
    return found


@helper(inline=True)
def beats(trees: Trees, task: Any, target_score: float, own_score: float, may_round: bool) -> bool:
    target, own = target_score / trees.divisor, (own_score + task.lead) / trees.divisor
    if target > own or task.lead != 0 or task.maximises:
        return target > own
    # The first class wins a tie. A near tie counts too if the library's rounding could tip it, and the replay decides.
    if task.target < task.own:
        return own - target <= trees.tie_tolerance[0] * may_round
    return own - target < trees.tie_tolerance[1] * may_round


@helper()
def write_choices(moves: PackedMoves, w: Workspace, x: np.ndarray) -> None:
    """Write the chosen value of each column that has options."""
    for j in range(len(x)):
        column = moves.columns[j]
        variable = w.variables[column.variable]
        if variable.is_moving:
            option = w.options[variable.choice]
            x[j] = moves.entries[option.entry, column.place] if option.entry >= 0 else option.value

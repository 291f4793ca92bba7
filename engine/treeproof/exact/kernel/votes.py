"""Tightening the Lagrangian bound for forests, whose gains are mostly whole numbers of votes.

Exact ties are common in a forest. A bound that shares out fractions of votes would never rule out the points that tie
and lose, and there can be very many. So the need is rounded up to the least gain that whole votes can win with. The
few leaves that split their vote get a bonus of the difference, which keeps a point that wins with one of them in.
"""

from typing import Any

import numpy as np

from treeproof._support.compiled import helper
from treeproof.exact.kernel.layout import Workspace
from treeproof.exact.kernel.pruning import Pruned
from treeproof.exact.kernel.winning import beats, is_multiple
from treeproof.model.trees import VOTES, Trees

MOST_SPLIT = 16  # with more leaves that split their vote, their bonuses would cost the bound more than it gains
MARGIN = 1e-6  # far more than rounding can move a sum of votes, and far less than one vote


@helper()
def gain_needed(trees: Trees, task: Any, w: Workspace, p: Pruned) -> float:
    """What the pruned trees must gain between them for a win, with the bonuses that this adds to their leaves."""
    tally, state = w.tally[0], p.state[0]
    need = tally.need - tally.fixed
    if trees.link not in VOTES or trees.float32:
        return need
    settled, live_trees, is_whole = 0.0, 0, True
    for t in range(len(trees.roots)):
        is_whole &= w.slots[2 * t].below >= 0 or is_multiple(trees, ~w.slots[2 * t].below, 1.0)
    for top in p.sides[: tally.tops]:
        if top.below < 0:
            settled, is_whole = settled + top.gain, is_whole and is_multiple(trees, ~top.below, 1.0)
        else:
            live_trees += 1
    split, all_odd = 0, True
    for side in p.sides[2 * state.first : 2 * state.stop]:
        if side.below < 0 and is_multiple(trees, ~side.below, 1.0):
            all_odd &= side.gain % 2 == 1
        elif side.below < 0:
            split += 1
    if split > MOST_SPLIT:
        return need

    # A winning point whose live leaves are all whole has a whole gain from them, of at least `votes`.
    votes = np.ceil(need - settled - MARGIN)
    if is_whole and not _may_win(trees, task, tally.fixed + settled + votes):
        votes += 1
    if all_odd and (votes - live_trees) % 2:  # between two classes, each tree gains 1 or loses 1
        votes += 1
    # So it reaches `need + bonus`. Any other winning point reaches `need`, and collects at least one bonus.
    bonus = max(settled + votes - MARGIN - need, 0.0) / max(1, split)
    for side in p.sides[2 * state.first : 2 * state.stop]:
        if side.below < 0 and not is_multiple(trees, ~side.below, 1.0):
            side.gain += bonus
    return need + bonus


@helper()
def _may_win(trees: Trees, task: Any, gain: float) -> bool:
    """False if whole votes with this gain surely lose. They add up without rounding, if they start from 0."""
    target, own = trees.base[task.target], trees.base[task.own]
    votes = np.rint(gain - (target - own))
    if target == own == 0 and task.lead == 0:  # only the difference of two such scores matters
        return beats(trees, task, votes, 0.0, False)
    if trees.value.shape[1] == 1 and len(trees.base) == 2 and trees.base[1] == 0:  # the first score is only a cut-off
        return beats(trees, task, votes, own, False) if task.target else beats(trees, task, target, -votes, False)
    return True

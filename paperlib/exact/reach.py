"""Cutting the trees down to the forks and leaves that a row can reach.

Most of an easy row's time would go into walking the trees. So up to 64 rows walk them together, each as one bit of a
mask, and a row does work of its own only at its forks and leaves. The list of those is its *trail*.
"""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from paperlib.compiled import helper
from paperlib.ensemble import LEAF, Trees, goes_left
from paperlib.exact.layout import CLOSED, STATES, Index, PackedMoves, U, Workspace
from paperlib.exact.problem import leaf_score, state_goes_left


@helper()
def write_trails(trees: Trees, index: Index, moves: PackedMoves, tasks: np.ndarray, w: Workspace) -> None:
    """Write each task's trail: its forks, and its leaves as ~leaf, tree by tree and with left sides first."""
    _load_lanes(moves, tasks, w)
    everyone = ~U(0) >> U(64 - len(tasks))
    for t in range(len(trees.roots)):
        n, mask, waiting = U(trees.roots[t]), everyone, 0
        if trees.value.shape[1] == 1 and len(trees.base) > 2:  # a tree of a third class is as good as one leaf
            for lane in range(len(tasks)):
                mask ^= U(trees.output[t] != tasks[lane].own and trees.output[t] != tasks[lane].target) << U(lane)
            _extend_trails(w, everyone ^ mask, ~np.int64(n), t)
        while mask:
            node, left, right = trees.nodes[n], U(0), U(0)
            if node.feature == LEAF:
                _extend_trails(w, mask, ~np.int64(n), t)
            else:
                left, right = _open_sides(trees, index, moves, tasks, w, n, mask)
                _extend_trails(w, left & right, np.int64(n), t)
            w.stack[waiting].node, w.stack[waiting].mask = node.right, right
            waiting += right != 0
            n, mask = U(node.left), left
            if not mask and waiting:
                waiting -= 1
                n, mask = U(w.stack[waiting].node), w.stack[waiting].mask


@helper(inline=True)
def _load_lanes(moves: PackedMoves, tasks: np.ndarray, w: Workspace) -> None:
    """Copy the tasks' ranges so that each column's are side by side, where one instruction can compare several."""
    w.tally[0].blocks += 1
    for lane in range(len(tasks)):
        w.lengths[lane] = 0
    for j in range(len(w.unusual)):
        unusual = U(0)
        for lane in range(len(tasks)):
            w.ranges[j, 0, lane], w.ranges[j, 1, lane] = moves.low[tasks[lane].row, j], moves.high[tasks[lane].row, j]
            unusual |= U(math.isnan(w.ranges[j, 0, lane])) << U(lane)
        w.unusual[j] = unusual


@helper(inline=True)
def _open_sides(
    trees: Trees, index: Index, moves: PackedMoves, tasks: np.ndarray, w: Workspace, n: Any, mask: Any
) -> tuple[Any, Any]:
    """The masks of the rows that can go left at a node, and right."""
    node, left, right, rest = trees.nodes[n], U(0), U(0), mask
    if node.subset < 0:
        j, sides = U(node.feature), w.splits[U(index.split[n])]
        if sides.block != w.tally[0].blocks:  # many nodes have the same column and threshold
            for lane in range(U(len(tasks))):
                left |= U(w.ranges[j, 0, lane] <= node.threshold) << lane
                right |= U(w.ranges[j, 1, lane] > node.threshold) << lane
            sides.block, sides.left, sides.right = w.tally[0].blocks, left, right
        left, right, rest = sides.left & mask, sides.right & mask, w.unusual[j] & mask
    while rest:  # categories, missing values and STATES go one row at a time
        lane, column = trailing_zeros(rest), moves.columns[node.feature]
        row, rest = tasks[lane].row, rest & (rest - U(1))
        if column.kind != STATES:
            goes = goes_left(node, trees.sets, moves.x[row, node.feature])
            left, right = left | U(goes) << lane, right | U(not goes) << lane
            continue
        for entry in range(moves.first[column.variable, row], moves.first[column.variable, row + 1]):
            goes = state_goes_left(trees, moves, node, entry)
            left, right = left | U(goes) << lane, right | U(not goes) << lane
    return left, right


@helper(inline=True)
def _extend_trails(w: Workspace, mask: Any, node: int, tree: int) -> None:
    while mask:
        lane, mask = trailing_zeros(mask), mask & (mask - U(1))
        step = w.trails[lane, w.lengths[lane]]
        step.node, step.tree = node, tree
        w.lengths[lane] += 1


@helper()
def build_forks(trees: Trees, moves: PackedMoves, task: Any, lane: int, w: Workspace) -> float:
    """Make a trail into forks, and give each slot the best gain below it. Returns the gain at the row itself.

    Fork t stands above tree t, with its right side closed. The trees without a fork add up to `tally.fixed`.
    """
    tally, slots, stack, x = w.tally[0], w.slots, w.subtrees, moves.x[task.row]
    count, top, own, target = U(len(trees.roots)), U(0), task.own, task.target
    for i in range(np.int64(w.lengths[lane]) - 1, -1, -1):  # backwards, so that a fork comes after both of its sides
        n, t = w.trails[lane, U(i)].node, U(w.trails[lane, U(i)].tree)
        if n < 0:
            leaf = stack[top]
            leaf.best = leaf.at_row = _gain(trees, t, U(~n), own, target)
            leaf.below, top = n, top + U(1)
            continue
        top -= U(1)
        left, right = stack[top], stack[top - U(1)]
        if left.best == right.best and _are_equal_leaves(trees, t, left.below, right.below, own, target):
            right.below = left.below  # a fork between equal leaves decides nothing, so it becomes a leaf
            continue
        _fill_slot(w, count + count, left)
        _fill_slot(w, count + count + U(1), right)
        w.forks[count].node, w.forks[count].tree, node = n, t, trees.nodes[U(n)]
        right.at_row = left.at_row if goes_left(node, trees.sets, x[U(node.feature)]) else right.at_row
        right.best, right.below, count = max(left.best, right.best), count, count + U(1)

    tops, fixed = 0, trees.base[target] - trees.base[own]
    at_row = fixed
    for t in range(U(len(trees.roots))):
        tree = stack[top - U(1) - t]
        _fill_slot(w, t + t, tree)
        slots[t + t].above, slots[t + t + U(1)].best, w.tops[U(tops)] = -1, CLOSED, t + t
        tops, fixed, at_row = tops + (tree.below >= 0), fixed + tree.best * (tree.below < 0), at_row + tree.at_row
    tally.fixed, tally.tops, tally.forks = fixed, tops, count
    return at_row


@helper(inline=True)
def _gain(trees: Trees, t: Any, leaf: Any, own: int, target: int) -> float:
    if trees.value.shape[1] == 1:
        return trees.value[leaf, 0] * (int(trees.output[t] == target) - int(trees.output[t] == own))
    return leaf_score(trees, t, leaf, target) - leaf_score(trees, t, leaf, own)


@helper(inline=True)
def _are_equal_leaves(trees: Trees, t: Any, a: int, b: int, own: int, target: int) -> bool:
    return (
        max(a, b) < 0
        and leaf_score(trees, t, U(~a), own) == leaf_score(trees, t, U(~b), own)
        and leaf_score(trees, t, U(~a), target) == leaf_score(trees, t, U(~b), target)
    )


@helper(inline=True)
def _fill_slot(w: Workspace, slot: Any, subtree: Any) -> None:
    w.slots[slot].best, w.slots[slot].below = subtree.best, subtree.below
    # A leaf has no slots, and writes to spare ones, which is quicker than asking.
    k = U(subtree.below if subtree.below >= 0 else len(w.forks) - 1)
    w.slots[k + k].above = w.slots[k + k + U(1)].above = slot

"""Cutting the trees down to the forks and leaves that a row can reach.

Most of an easy row's time would go into walking the trees. So up to 64 rows walk them together, each as one bit of a
mask, and a row does work of its own only at its forks and leaves. The list of those is its *trail*.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe import numbers

from treeproof._support.arrays import record
from treeproof._support.compiled import helper
from treeproof.exact.kernel.layout import CLOSED, RANGE, PackedMoves, SplitIndex, U, Workspace
from treeproof.exact.kernel.problem import leaf_score
from treeproof.model.evaluation import goes_left
from treeproof.model.trees import LEAF, Trees

lowest_bit: Any = numbers.trailing_zeros
MAX_STEPS = 2**23  # in all trails together. In a larger model, fewer than 64 rows walk at a time.

STEP = record(node="i4", tree="i4")
WAITING = record(node="i8", mask="u8")
SPLIT = record(block="i8", left="u8", right="u8")  # the masks of the rows of that block that can go each way
SUBTREE = record(best="f8", at_row="f8", below="i8")  # its best gain, and its gain at the row itself


class Lanes(NamedTuple):
    """Scratch space for the block of rows that walk together, each in a lane of its own."""

    block: np.ndarray  # its number
    ranges: np.ndarray  # (columns, 2, lanes): the low and the high ends
    unusual: np.ndarray  # for each column, the mask of the rows that have no such range
    splits: np.ndarray  # for each rank
    stack: np.ndarray
    trails: np.ndarray  # (lanes, steps)
    lengths: np.ndarray
    subtrees: np.ndarray
    together: bool  # otherwise `unfolding` has written the trails beforehand


def lanes_for(trees: Trees, index: SplitIndex, moves: PackedMoves, together: bool) -> Lanes:
    n, d = max(1, min(64, len(moves.x), MAX_STEPS // index.size)), len(moves.columns)
    return Lanes(
        block=np.zeros(1, np.int64),
        ranges=np.empty((d, 2, n)),
        unusual=np.empty(d, np.uint64),
        splits=np.zeros(len(index.threshold), SPLIT),
        stack=np.empty(index.depth + 2, WAITING),
        trails=np.empty((n, index.size | 1), STEP),  # an odd length keeps the lanes apart in the cache
        lengths=np.empty(n, np.uint64),
        subtrees=np.empty(len(trees.roots) + index.depth + 2, SUBTREE),
        together=together,
    )


@helper()
def write_trails(
    trees: Trees, index: SplitIndex, moves: PackedMoves, tasks: np.ndarray, lanes: Lanes, is_pair: bool
) -> None:
    """Write each task's trail: its forks, and its leaves as ~leaf, tree by tree and with left sides first.

    With `is_pair`, only the sums of a task's own class and of its target matter.
    """
    _load_lanes(moves, tasks, lanes)
    everyone = ~U(0) >> U(64 - len(tasks))
    for t in range(len(trees.roots)):
        n, mask, waiting = U(trees.roots[t]), everyone, 0
        if trees.value.shape[1] == 1 and len(trees.base) > 2 and is_pair:
            # A tree of a third class is as good as one leaf.
            for lane in range(len(tasks)):
                mask ^= U(trees.output[t] != tasks[lane].own and trees.output[t] != tasks[lane].target) << U(lane)
            _extend_trails(lanes.trails, lanes.lengths, everyone ^ mask, ~np.int64(n), t)
        while mask:
            node, left, right = trees.nodes[n], U(0), U(0)
            if node.feature == LEAF:
                _extend_trails(lanes.trails, lanes.lengths, mask, ~np.int64(n), t)
            else:
                left, right = _open_sides(trees, index, moves, tasks, lanes, n, mask)
                _extend_trails(lanes.trails, lanes.lengths, left & right, np.int64(n), t)
            lanes.stack[waiting].node, lanes.stack[waiting].mask = node.right, right
            waiting += right != 0
            n, mask = U(node.left), left
            if not mask and waiting:
                waiting -= 1
                n, mask = U(lanes.stack[waiting].node), lanes.stack[waiting].mask


@helper(inline=True)
def _load_lanes(moves: PackedMoves, tasks: np.ndarray, lanes: Lanes) -> None:
    """Copy the tasks' ranges so that each column's are side by side, where one instruction can compare several."""
    lanes.block[0] += 1
    for lane in range(len(tasks)):
        lanes.lengths[lane] = 0
    for j in range(len(lanes.unusual)):
        unusual = U(0)
        for lane in range(len(tasks)):
            lanes.ranges[j, 0, lane] = moves.low[tasks[lane].row, j]
            lanes.ranges[j, 1, lane] = moves.high[tasks[lane].row, j]
            unusual |= U(math.isnan(lanes.ranges[j, 0, lane])) << U(lane)
        lanes.unusual[j] = unusual


@helper(inline=True)
def _open_sides(
    trees: Trees, index: SplitIndex, moves: PackedMoves, tasks: np.ndarray, lanes: Lanes, n: Any, mask: Any
) -> tuple[Any, Any]:
    """The masks of the rows that can go left at a node, and right."""
    node, left, right, rest = trees.nodes[n], U(0), U(0), mask
    if node.subset < 0:
        j, sides = U(node.feature), lanes.splits[U(index.split[n])]
        if sides.block != lanes.block[0]:  # many nodes have the same column and threshold
            for lane in range(U(len(tasks))):
                left |= U(lanes.ranges[j, 0, lane] <= node.threshold) << lane
                right |= U(not lanes.ranges[j, 1, lane] <= node.threshold) << lane
            sides.block, sides.left, sides.right = lanes.block[0], left, right
        rest = mask & lanes.unusual[j]
        left, right = sides.left & mask, sides.right & (mask ^ rest)
    while rest:  # categories, missing values and STATES go one row at a time
        lane, column = lowest_bit(rest), moves.columns[node.feature]
        row, rest = tasks[lane].row, rest & (rest - U(1))
        if column.kind == RANGE:
            goes = goes_left(node, trees.sets, moves.x[row, node.feature])
            left, right = left | U(goes) << lane, right | U(not goes) << lane
            continue
        for entry in range(moves.first[column.variable, row], moves.first[column.variable, row + 1]):
            goes = goes_left(node, trees.sets, moves.entries[entry, column.place])
            left, right = left | U(goes) << lane, right | U(not goes) << lane
            if (left & right) >> lane & U(1):
                break
    return left, right


@helper(inline=True)
def _extend_trails(trails: np.ndarray, lengths: np.ndarray, mask: Any, node: int, tree: int) -> None:
    while mask:
        lane, mask = lowest_bit(mask), mask & (mask - U(1))
        step = trails[lane, lengths[lane]]
        step.node, step.tree = node, tree
        lengths[lane] += U(1)


@helper()
def build_forks(trees: Trees, x: np.ndarray, task: Any, lanes: Lanes, lane: int, w: Workspace, is_pair: bool) -> float:
    """Make a trail into forks, and give each slot the best gain below it. Returns the gain at the row itself.

    Fork t stands above tree t, with its right side closed. The trees without a fork add up to `tally.fixed`.
    """
    tally, slots, stack = w.tally[0], w.slots, lanes.subtrees
    count, top, own, target = U(len(trees.roots)), U(0), task.own, task.target
    # Backwards, so that a fork finds its two sides on top of the stack.
    for i in range(np.int64(lanes.lengths[lane]) - 1, -1, -1):
        n, t = lanes.trails[lane, U(i)].node, U(lanes.trails[lane, U(i)].tree)
        if n < 0:
            leaf = stack[top]
            leaf.best = leaf.at_row = _gain(trees, t, U(~n), own, target)
            leaf.below, top = n, top + U(1)
            continue
        top -= U(1)
        left, right = stack[top], stack[top - U(1)]
        if left.best == right.best and _are_equal_leaves(trees, t, left.below, right.below, task, is_pair):
            right.below = left.below  # a fork between equal leaves decides nothing, so it becomes a leaf
            continue
        _fill_slot(slots, count + count, left)
        _fill_slot(slots, count + count + U(1), right)
        w.forks[count].node, w.forks[count].tree, node = n, t, trees.nodes[U(n)]
        right.at_row = left.at_row if goes_left(node, trees.sets, x[U(node.feature)]) else right.at_row
        right.best, right.below, count = max(left.best, right.best), count, count + U(1)

    tops, fixed = 0, trees.base[target] - trees.base[own]
    at_row = fixed
    for t in range(U(len(trees.roots))):
        tree = stack[top - U(1) - t]
        _fill_slot(slots, t + t, tree)
        slots[t + t].above, slots[t + t + U(1)].best, w.tops[U(tops)] = -1, CLOSED, t + t
        tops, fixed, at_row = tops + (tree.below >= 0), fixed + tree.best * (tree.below < 0), at_row + tree.at_row
    tally.fixed, tally.tops, tally.forks = fixed, tops, count
    return at_row


@helper(inline=True)
def _gain(trees: Trees, t: Any, leaf: Any, own: int, target: int) -> float:
    if trees.value.shape[1] == 1:
        return trees.value[leaf, 0] * ((trees.output[t] == target) - (trees.output[t] == own))
    return leaf_score(trees, t, leaf, target) - leaf_score(trees, t, leaf, own)


@helper(inline=True)
def _are_equal_leaves(trees: Trees, t: Any, a: int, b: int, task: Any, is_pair: bool) -> bool:
    if max(a, b) >= 0:
        return False
    for j in range(trees.value.shape[1]):
        matters = not is_pair or trees.output[t] + j == task.own or trees.output[t] + j == task.target
        if matters and trees.value[U(~a), j] != trees.value[U(~b), j]:
            return False
    return True


@helper(inline=True)
def _fill_slot(slots: np.ndarray, slot: Any, subtree: Any) -> None:
    slots[slot].best, slots[slot].below = subtree.best, subtree.below
    # A leaf has no slots, and writes to spare ones, which is quicker than asking.
    k = U(subtree.below if subtree.below >= 0 else len(slots) // 2 - 1)
    slots[k + k].above = slots[k + k + U(1)].above = slot

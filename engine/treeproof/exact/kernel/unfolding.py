"""Trails through trees whose branches join up again, as CatBoost's combinations of columns make them do.

Written out in full, such a tree could have millions of paths, most of which contradict themselves. So each row walks
alone, and remembers what its path so far has left of each variable. It forks only where that can still go both ways.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from treeproof._support.arrays import record
from treeproof._support.compiled import compiled, helper
from treeproof.exact.kernel.layout import RANGE, STATES, TIED, PackedMoves, SplitIndex
from treeproof.exact.kernel.reach import Lanes
from treeproof.model.evaluation import goes_left
from treeproof.model.trees import LEAF, Trees

# What a path has left of a column's range, or of a variable's run in `order`.
LEFT_OVER = record(low="f8", high="f8", start="i8", stop="i8")
# A fork on the present path, with what its column had left before it. Entries from `middle` on go right.
TURN = record(node="i8", is_right="?", middle="i8", low="f8", high="f8", start="i8", stop="i8")


class Unfolder(NamedTuple):
    left_over: np.ndarray
    order: np.ndarray  # of the entries. Each fork sorts its variable's run into those that go left and right.
    turns: np.ndarray


def unfolder_for(index: SplitIndex, moves: PackedMoves) -> Unfolder:
    return Unfolder(np.empty(len(moves.columns), LEFT_OVER), np.arange(len(moves.entries)), np.empty(index.depth, TURN))


@compiled(allocates=False)
def unfold(trees: Trees, moves: PackedMoves, tasks: np.ndarray, lanes: Lanes, u: Unfolder) -> int:
    """As `write_trails`. Gives the largest `total_depth` of any trail, or -1 if one does not fit its lane."""
    deepest = 0
    for lane in range(len(tasks)):
        row, trail, length, total_depth = tasks[lane].row, lanes.trails[lane], 0, 0
        for j, left in enumerate(u.left_over):
            left.low, left.high = moves.low[row, j], moves.high[row, j]
            if moves.columns[j].kind != RANGE:
                left.start, left.stop = moves.first[j, row], moves.first[j, row + 1]
        for t in range(len(trees.roots)):
            n, depth = trees.roots[t], 0
            while n >= 0:
                if length == len(trail):
                    return -1
                n = _next_stop(trees, moves, row, u, n, u.turns[depth:])
                trail[length].tree, is_leaf = t, trees.nodes[n].feature == LEAF
                trail[length].node, length = ~n if is_leaf else n, length + 1
                if not is_leaf:
                    depth, total_depth = depth + 1, total_depth + depth + 2
                while depth and u.turns[depth - 1].is_right:
                    depth -= 1
                    _take(trees, moves, row, u, u.turns[depth], 0)
                if depth:
                    u.turns[depth - 1].is_right = is_leaf
                n = _take(trees, moves, row, u, u.turns[depth - 1], 1 if is_leaf else -1) if depth else -1
        lanes.lengths[lane], deepest = length, max(deepest, total_depth)
    return deepest


@helper(inline=True)
def _is_listed(moves: PackedMoves, row: int, j: int) -> bool:
    """Whether a column is followed by its entries, and not by its range."""
    kind = moves.columns[j].kind
    return kind == STATES or (kind != RANGE and math.isnan(moves.low[row, j]))


@helper(inline=True)
def _next_stop(trees: Trees, moves: PackedMoves, row: int, u: Unfolder, n: int, turns: np.ndarray) -> int:
    """Go down from a node to the first leaf or fork. A fork is written as the first of `turns`."""
    while trees.nodes[n].feature != LEAF:
        node, middle = trees.nodes[n], 0
        column, left = moves.columns[node.feature], u.left_over[node.feature]
        if _is_listed(moves, row, node.feature):
            left = u.left_over[column.variable]
            middle = left.start
            for at in range(left.start, left.stop):
                if goes_left(node, trees.sets, moves.entries[u.order[at], column.place]):
                    u.order[at], u.order[middle], middle = u.order[middle], u.order[at], middle + 1
            can_go_left, can_go_right = middle > left.start, middle < left.stop
        else:  # a missing value or a category that stays is at both ends of its range
            can_go_left = goes_left(node, trees.sets, left.low)
            can_go_right = not goes_left(node, trees.sets, left.high)
        if can_go_left and can_go_right:
            turn = turns[0]
            turn.node, turn.is_right, turn.middle = n, False, middle
            turn.low, turn.high, turn.start, turn.stop = left.low, left.high, left.start, left.stop
            break
        n = node.left if can_go_left else node.right
    return n


@helper(inline=True)
def _take(trees: Trees, moves: PackedMoves, row: int, u: Unfolder, turn: Any, side: int) -> int:
    """Keep what goes left at a fork (`side` = -1), or right (1), or all that came to it (0). Gives that side's node."""
    node = trees.nodes[turn.node]
    child = node.left if side < 0 else node.right
    if _is_listed(moves, row, node.feature):
        left = u.left_over[moves.columns[node.feature].variable]
        side *= moves.columns[node.feature].kind != TIED  # its entries are only its ends, so none can be left behind
        left.start, left.stop = turn.middle if side > 0 else turn.start, turn.middle if side < 0 else turn.stop
    else:
        left = u.left_over[node.feature]
        left.low = np.nextafter(node.threshold, np.inf) if side > 0 else turn.low
        left.high = node.threshold if side < 0 else turn.high
    return child

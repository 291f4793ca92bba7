"""A tree model's probabilities at many points near one row, to the same bits as `predict_proba`.

A tree's leaf changes only if the point crosses a split on the row's own path, so most trees need no walk.
"""

from typing import NamedTuple

import numpy as np

from treeproof._support.compiled import compiled, helper
from treeproof.model.evaluation import add, goes_left, leaf_of, link_row
from treeproof.model.trees import LEAF, Trees

# A split on the row's own path. Those of one column form a chain through `after`, which ends at -1.
SPLIT = np.dtype([("tree", "u4"), ("after", "i4"), ("left", "?")], align=True)


class Paths(NamedTuple):
    """One row's paths through the trees, and scratch space. Unsigned indices spare Numba a test for each."""

    row: np.ndarray
    first: np.ndarray  # for each column, the first node of its chain
    splits: np.ndarray  # for each node
    leaves: np.ndarray  # the row's leaf in each tree
    at: np.ndarray  # the point's node in each tree
    crossed: np.ndarray  # whether the point leaves the row's path in each tree
    walking: np.ndarray  # the trees in which the point has not yet reached a leaf


def new_paths(trees: Trees, n_columns: int) -> Paths:
    for_columns = np.zeros(n_columns), np.zeros(n_columns, np.int32)
    return Paths(*for_columns, np.zeros(len(trees.nodes), SPLIT), *np.zeros((4, len(trees.roots)), np.uint32))


@compiled(allocates=False)
def trace_row(trees: Trees, paths: Paths, row: np.ndarray) -> None:
    """Record the path of `row` through each tree."""
    for j in range(len(row)):
        paths.row[j], paths.first[j] = row[j], -1
    for t in range(len(trees.roots)):
        n = trees.roots[t]
        while trees.nodes[n].feature != LEAF:
            node, split = trees.nodes[n], paths.splits[n]
            split.tree, split.left = t, goes_left(node, trees.sets, row[node.feature])
            split.after, paths.first[node.feature] = paths.first[node.feature], n
            n = node.left if split.left else node.right
        paths.leaves[t] = n


@compiled(allocates=False)
def proba_at(trees: Trees, paths: Paths, point: np.ndarray, proba: np.ndarray) -> None:
    """Write the probabilities at a point near the row that was traced last."""
    for j in range(len(point)):
        n = paths.first[j] if point[j] != paths.row[j] else -1
        while n >= 0:
            split, node = paths.splits[np.uint32(n)], trees.nodes[np.uint32(n)]
            paths.crossed[split.tree] |= goes_left(node, trees.sets, point[j]) != split.left
            n = split.after
    _walk(trees, paths, point)
    for k in range(len(proba)):
        total = trees.base[k]
        for t in range(len(paths.at)):
            if 0 <= k - trees.output[t] < trees.value.shape[1]:
                total = add(total, trees.value[paths.at[t], k - trees.output[t]], trees.float32)
        proba[k] = total
    link_row(trees, proba)


@helper()
def _walk(trees: Trees, paths: Paths, point: np.ndarray) -> None:
    """Find the point's leaves. All crossed trees descend a level at a time, with no branch to mispredict."""
    nodes, at, walking, count = trees.nodes, paths.at, paths.walking, 0
    for t in range(len(at)):
        at[t], walking[np.uint32(count)] = paths.leaves[t], t
        count += paths.crossed[t]
        paths.crossed[t] = 0
    for k in range(count):
        at[walking[k]] = trees.roots[walking[k]]
    while count:
        previous, count = count, 0
        for k in range(previous):
            t = walking[k]
            node = nodes[at[t]]
            left = goes_left(node, trees.sets, point[np.uint32(node.feature)])
            child = np.uint32(node.right + left * (node.left - node.right))
            at[t], walking[np.uint32(count)] = child, t
            count += nodes[child].feature != LEAF


@helper()
def probe_axes(
    trees: Trees, z: np.ndarray, sides: np.ndarray, scores: np.ndarray, changes: np.ndarray, seen: np.ndarray
) -> None:
    """Write the scores at z, and what they gain when one column j alone takes the value `sides[j, side]`.

    Only the splits on z's own path can send such a probe elsewhere, so all of them cost little more than one.
    """
    for k in range(len(scores)):
        scores[k] = trees.base[k]
    for j in range(len(z)):
        for side in range(2):
            seen[j, side] = -1
            for k in range(len(scores)):
                changes[j, side, k] = 0.0
    for t in range(len(trees.roots)):
        n, first = trees.roots[t], trees.output[t]
        own = leaf_of(trees.nodes, trees.sets, n, z)
        for k in range(trees.value.shape[1]):
            scores[first + k] = add(scores[first + k], trees.value[own, k], trees.float32)
        while trees.nodes[n].feature != LEAF:
            node = trees.nodes[n]
            j, here = node.feature, z[node.feature]
            left = goes_left(node, trees.sets, here)
            n, side = (node.left, 1) if left else (node.right, 0)
            if seen[j, side] != t and goes_left(node, trees.sets, sides[j, side]) != left:
                seen[j, side], z[j] = t, sides[j, side]
                other = leaf_of(trees.nodes, trees.sets, node.right if left else node.left, z)
                z[j] = here
                for k in range(trees.value.shape[1]):
                    changes[j, side, first + k] += trees.value[other, k] - trees.value[own, k]

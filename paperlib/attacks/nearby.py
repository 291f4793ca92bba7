"""A tree model's probabilities at many points near one row, to the same bits as `predict_proba`.

A tree's leaf changes only if the point crosses a split on the row's own path, so most trees need no walk.
"""

from typing import NamedTuple

import numpy as np

from paperlib.compiled import compiled
from paperlib.ensemble import LEAF, Trees, add, goes_left, link_row

# A split on the row's own path. Those of one column form a chain through `after`, which ends at -1.
SPLIT = np.dtype([("tree", "u4"), ("after", "i4"), ("left", "?")], align=True)


class Home(NamedTuple):
    """One row's paths through the trees, and scratch space. Unsigned indices spare Numba a test for each."""

    row: np.ndarray
    first: np.ndarray  # for each column, the first node of its chain
    splits: np.ndarray  # for each node
    leaves: np.ndarray  # for each tree, like the rest
    at: np.ndarray
    crossed: np.ndarray
    walking: np.ndarray


def new_home(trees: Trees, n_columns: int) -> Home:
    for_columns = np.zeros(n_columns), np.zeros(n_columns, np.int32)
    return Home(*for_columns, np.zeros(len(trees.nodes), SPLIT), *np.zeros((4, len(trees.roots)), np.uint32))


@compiled(allocates=False)
def settle(trees: Trees, home: Home, row: np.ndarray) -> None:
    """Make `row` the home."""
    for j in range(len(row)):
        home.row[j], home.first[j] = row[j], -1
    for t in range(len(trees.roots)):
        n = trees.roots[t]
        while trees.nodes[n].feature != LEAF:
            node, split = trees.nodes[n], home.splits[n]
            split.tree, split.left = t, goes_left(node, trees.sets, row[node.feature])
            split.after, home.first[node.feature] = home.first[node.feature], n
            n = node.left if split.left else node.right
        home.leaves[t] = n


@compiled(allocates=False)
def ask(trees: Trees, home: Home, point: np.ndarray, chances: np.ndarray) -> None:
    """Write the probabilities at a point."""
    for j in range(len(point)):
        n = home.first[j] if point[j] != home.row[j] else -1
        while n >= 0:
            split, node = home.splits[np.uint32(n)], trees.nodes[np.uint32(n)]
            home.crossed[split.tree] |= goes_left(node, trees.sets, point[j]) != split.left
            n = split.after
    _walk(trees, home, point)
    for k in range(len(chances)):
        total = trees.base[k]
        for t in range(len(home.at)):
            if 0 <= k - trees.output[t] < trees.value.shape[1]:
                total = add(total, trees.value[home.at[t], k - trees.output[t]], trees.single)
        chances[k] = total
    link_row(trees, chances)


@compiled(allocates=False)
def _walk(trees: Trees, home: Home, point: np.ndarray) -> None:
    """The crossed trees descend a level at a time, by arithmetic: a processor would guess branches wrongly."""
    nodes, at, walking, count = trees.nodes, home.at, home.walking, 0
    for t in range(len(at)):
        at[t], walking[np.uint32(count)] = home.leaves[t], t
        count += home.crossed[t]
        home.crossed[t] = 0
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

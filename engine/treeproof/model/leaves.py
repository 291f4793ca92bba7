"""Each leaf as a box, which is how the published attacks and bounds see a model."""

from typing import NamedTuple

import numpy as np

from treeproof.model.trees import LEAF, Trees, sides
from treeproof.tables.table import Table

MAX_VALUES = 100_000_000  # leaves times columns


class Leaves(NamedTuple):
    """A point reaches leaf i when `low[i] < x <= high[i]` in every column. Leaves come in the order of their trees."""

    tree: np.ndarray
    scores: np.ndarray  # (leaves, classes): what each adds to each class
    low: np.ndarray
    high: np.ndarray
    shared: np.ndarray  # how many steps its path has in common with the row's own

    def gain(self, own: int, target: int) -> np.ndarray:
        return self.scores[:, target] - self.scores[:, own]

    def within(self, low: np.ndarray, high: np.ndarray) -> "Leaves":
        """Those that touch the box from `low` to `high`, in which a NaN sets no limit."""
        is_apart = (((self.low >= high) & np.isfinite(self.low)) | (self.high < low)).any(axis=1)
        return Leaves(*(part[~is_apart] for part in self))


def leaves_for(trees: Trees, x: np.ndarray, units: np.ndarray) -> Leaves:
    """The leaves that a row can reach. Its missing and infinite values stay, and so do the columns whose unit is 0."""
    if len(trees.nodes) // 2 * len(x) > MAX_VALUES:
        raise ValueError(f"The model's leaves times its columns are over {MAX_VALUES:,}. Use min_distance instead.")
    at, tree = trees.roots, np.arange(len(trees.roots))
    low, high = np.full((len(at), len(x)), -np.inf), np.full((len(at), len(x)), np.inf)
    shared, on_path, found = np.zeros(len(at), int), np.ones(len(at), bool), []
    while len(at):
        is_leaf = trees.nodes["feature"][at] == LEAF
        found.append([part[is_leaf] for part in (tree, at, low, high, shared)])
        nodes = trees.nodes[at]
        value = x[nodes["feature"]]
        left, free = sides(nodes, trees.sets, value), (units[nodes["feature"]] > 0) & np.isfinite(value)

        parent, goes_left = np.nonzero(~is_leaf[:, None] & (free[:, None] | (left[:, None] == [False, True])))
        nodes, free, goes_left = nodes[parent], free[parent], goes_left.astype(bool)
        at, tree = np.where(goes_left, nodes["left"], nodes["right"]), tree[parent]
        on_path = on_path[parent] & (left[parent] == goes_left)
        low, high, shared = low[parent], high[parent], shared[parent] + on_path
        cell = np.arange(len(at)), nodes["feature"]
        high[cell] = np.where(free & goes_left, np.minimum(high[cell], nodes["threshold"]), high[cell])
        low[cell] = np.where(free & ~goes_left, np.maximum(low[cell], nodes["threshold"]), low[cell])
    tree, at, low, high, shared = map(np.concatenate, zip(*found, strict=True))
    scores = np.zeros((len(at), len(trees.base)))
    np.put_along_axis(scores, trees.output[tree, None] + np.arange(trees.value.shape[1]), trees.value[at], axis=1)
    order = np.argsort(tree, kind="stable")
    order = order[(low < high)[order].all(axis=1)]
    return Leaves(tree[order], scores[order], low[order], high[order], shared[order])


def nearest_in(table: Table, x: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In each box, the point nearest to x that the table's dtypes can hold, and whether there is one."""
    least, most = table.round_inward(np.nextafter(low, np.inf), high.copy())
    stays = ~np.isfinite(x) | ((low < x) & (x <= high))
    return np.where(stays, x, np.clip(x, least, most)), np.asarray((stays | (least <= most)).all(axis=1))

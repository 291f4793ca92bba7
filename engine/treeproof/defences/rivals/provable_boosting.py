"""The provably robust boosted trees of Andriushchenko and Hein (2019)."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from treeproof._support.compiled import compiled, helper
from treeproof.defences.base import IntervalClassifier
from treeproof.defences.bins import Bins, bin_intervals
from treeproof.defences.intervals import Node
from treeproof.model.trees import LOGISTIC, join
from treeproof.types import Labels, TableLike

MAX_BINS = 256
MAX_VALUE = 1.0  # of a leaf, before the learning rate, as in the authors' code
MAX_ODDS = math.exp(MAX_VALUE)
# Compiled code takes a tree as an array of these. The fields are those of `Node`, with a bin edge for the threshold.
BINNED_NODE = np.dtype([("value", "f8"), ("axis", "i8"), ("edge", "i8"), ("left", "i8"), ("right", "i8")])


@dataclass(eq=False, repr=False)
class ProvableBoostingClassifier(IntervalClassifier):
    """A binary booster on the exponential loss of a bound: the sum of each tree's worst leaf that a row can reach.

    Each split minimises that loss as if its two leaves were the whole tree, and a row goes down both sides if it can.
    The tree is then pruned back to where its true loss is least. It aims at the decision: its probabilities are not
    calibrated, least of all for a rare class.

    Parameters
    ----------
    threat : Ball, Box or Changes
        A ball's norm must be "inf".
    n_estimators, max_depth, learning_rate
        As in XGBoost. The defaults here and below are the authors'.
    min_samples_split, min_samples_leaf : int
        The fewest rows that can reach a node that is split, and each of its leaves.
    validation_fraction : float or None
        This share of the rows is held out, and the round is kept at which the bound proves most of them robust.
        None are held out if that would be under five of some class.
    random_state : int, RandomState or None
        Seeds that split.

    Examples
    --------
    >>> from treeproof import Ball, defences
    >>> model = defences.ProvableBoostingClassifier(Ball(0.5)).fit([[0], [5]] * 30, [0, 1] * 30)
    >>> model.predict([[0], [5]])
    array([0, 1])
    """

    n_estimators: int = 150
    max_depth: int = 4
    learning_rate: float = 0.2
    min_samples_split: int = 10
    min_samples_leaf: int = 5
    validation_fraction: float | None = 0.2
    random_state: int | np.random.RandomState | None = 0

    _binary_only = True

    def fit(self, X: TableLike, y: Labels) -> Self:
        """Train against the threat.

        Parameters
        ----------
        X, y
            The rows and their labels, of two classes. A DataFrame may hold categories, text and missing values.

        Returns
        -------
        self
            With `classes_`, and the fitted trees as `ensemble_`.
        """
        self._check_counts(n_estimators=1, max_depth=1, min_samples_split=2, min_samples_leaf=1)
        self._check_number("learning_rate", 0, 1, closed="right")
        if self.validation_fraction is not None:
            self._check_number("validation_fraction", 0, 1, closed="neither")
        rows, *held_out = self._split(self._read(X, y), None, None, self.validation_fraction, self.random_state)
        intervals = self._intervals(rows)
        bins = bin_intervals(intervals, MAX_BINS)
        trees = self._boost(bins, rows.y)
        if held_out and trees:
            ends = bin_intervals(self._intervals(held_out[0], intervals), MAX_BINS, bins).ends
            margins = np.cumsum([_worst_margins(tree, ends, held_out[0].y) for tree in trees], axis=0)
            trees = trees[: (margins > 0).sum(axis=1).argmax() + 1]
        if not trees:  # no split lowers the loss, so the best model is a constant
            trees = [np.array([Node(math.log(rows.y.mean() / (1 - rows.y.mean())) / 2)], BINNED_NODE)]
        # The exponential loss is least at half of the log-odds.
        single = [intervals.tree(_with_thresholds(tree, bins), 1) for tree in trees]
        return self._keep(join(single, np.zeros(2), LOGISTIC, slope=2), intervals.table)

    def _boost(self, bins: Bins, y: np.ndarray) -> list[np.ndarray]:
        weight, trees = np.ones(len(y)), list[np.ndarray]()
        while len(trees) < self.n_estimators:
            tree = self._tree(bins, y, weight)
            tree["value"] *= self.learning_rate
            tree = _pruned(tree, bins.ends, y, weight)
            after = weight * np.exp(-_worst_margins(tree, bins.ends, y))
            if after.sum() >= weight.sum() * (1 - 1e-12):  # every later round would find the same tree
                break
            weight = after / after.mean()
            trees.append(tree)
        return trees

    def _tree(self, bins: Bins, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Grow one tree, before pruning. Every node has the value that it would have as a leaf."""
        nodes = []
        waiting = [(0.0, np.arange(len(y)), 0, np.column_stack([np.zeros_like(bins.sizes), bins.sizes]))]
        for value, rows, depth, limits in waiting:  # breadth first: the list grows as it is read
            axis = -1
            if depth < self.max_depth and len(rows) >= self.min_samples_split:
                axis, edge, *values = _best_stump(bins.ends, y, weight, rows, limits, self.min_samples_leaf)
            if axis < 0:
                nodes.append(Node(value))
                continue
            nodes.append(Node(value, axis, edge, len(waiting), len(waiting) + 1))
            low, high = bins.ends[rows, 0, :, axis].T
            for side, (reaches, limit) in enumerate([(low <= edge, edge), (high > edge, edge + 1)]):
                narrower = limits.copy()
                narrower[axis, 1 - side] = limit
                waiting.append((values[side], rows[reaches], depth + 1, narrower))
        return np.array(nodes, BINNED_NODE)


def _with_thresholds(tree: np.ndarray, bins: Bins) -> list[Node]:
    return [
        Node(value) if left < 0 else Node(0.0, axis, bins.edges[axis][edge], left, right)
        for value, axis, edge, left, right in tree.tolist()
    ]


def _pruned(tree: np.ndarray, ends: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Undo the splits from the last one back, up to where the loss is least. The root's split stays."""
    splits = np.flatnonzero(tree["left"] >= 0)[:0:-1]
    n_undone = _pruned_losses(tree, _reach(tree, ends), splits, y, weight).argmin()
    tree["left"][splits[:n_undone]] = -1
    return tree[: len(tree) - 2 * n_undone]  # in breadth-first order, the children of the last splits come last


def _worst_margins(tree: np.ndarray, ends: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row, the least of label times value among the leaves that it can reach."""
    is_leaf = tree["left"] < 0
    margins = tree["value"][is_leaf, None] * (2 * y - 1)
    return np.asarray(np.where(_reach(tree, ends)[is_leaf], margins, np.inf).min(axis=0))


@compiled()
def _reach(tree: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Whether each node can be reached by each row."""
    reach = np.zeros((len(tree), len(ends)), np.bool_)
    for row in range(len(ends)):
        reach[0, row] = True
        for at in range(len(tree)):
            node = tree[at]
            if reach[at, row] and node.left >= 0:
                reach[node.left, row] = ends[row, 0, 0, node.axis] <= node.edge
                reach[node.right, row] = ends[row, 0, 1, node.axis] > node.edge
    return reach


@compiled()
def _pruned_losses(
    tree: np.ndarray, reach: np.ndarray, splits: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """The loss of the whole tree, and then after each of `splits` in turn has become a leaf."""
    losses, is_leaf, worst = np.zeros(len(splits) + 1), np.zeros(len(tree), np.bool_), np.zeros(len(y))
    for at in range(len(tree)):
        is_leaf[at] = tree[at].left < 0
    for undone in range(len(losses)):
        for at in range(len(tree)):
            if is_leaf[at]:
                if_zero, if_one = math.exp(tree[at].value), math.exp(-tree[at].value)
                for row in range(len(y)):
                    worst[row] = max(worst[row], reach[at, row] * (if_one if y[row] else if_zero))
        for row in range(len(y)):
            losses[undone] += weight[row] * worst[row]
            worst[row] = 0
        if undone < len(splits):
            node = tree[splits[undone]]
            is_leaf[splits[undone]], is_leaf[node.left], is_leaf[node.right] = True, False, False
    return losses


@compiled()
def _best_stump(
    ends: np.ndarray, y: np.ndarray, weight: np.ndarray, rows: np.ndarray, limits: np.ndarray, min_leaf: int
) -> tuple[int, int, float, float]:
    """The axis, the edge and the two values with the least loss on these rows, or axis -1 if they have one class.

    Once it is known which leaf is the higher, so is the side that each row's attacker picks.
    """
    # sums[axis, bin, end] covers the rows with that end in that bin: the weight of class 0, of class 1, and a count.
    sums, total = np.zeros((len(limits), MAX_BINS, 2, 3)), np.zeros(3)
    for row in rows:
        total[y[row]] += weight[row]
        for axis in range(len(limits)):
            for end in range(2):
                sums[axis, ends[row, 0, end, axis], end, y[row]] += weight[row]
                sums[axis, ends[row, 0, end, axis], end, 2] += 1
    least, best = np.inf, (-1, 0, 0.0, 0.0)
    for axis in range(len(limits) * (total[0] > 0 and total[1] > 0)):
        can0 = can1 = can = must0 = must1 = must = 0.0  # the rows that can go left, and those that must
        for edge in range(limits[axis, 1]):
            low, high = sums[axis, edge, 0], sums[axis, edge, 1]
            can0, can1, can = can0 + low[0], can1 + low[1], can + low[2]
            must0, must1, must = must0 + high[0], must1 + high[1], must + high[2]
            is_new = low[2] + high[2] > 0 or edge == limits[axis, 0]
            if not is_new or edge < limits[axis, 0] or min(can, len(rows) - must) < min_leaf:
                continue
            for rises in (True, False):
                left0, left1 = (must0, can1) if rises else (can0, must1)
                left, right = _odds(left0, left1), _odds(total[0] - left0, total[1] - left1)
                if (right > left) != rises:
                    left = right = _odds(total[0], total[1])
                loss = left0 * left + left1 / left + (total[0] - left0) * right + (total[1] - left1) / right
                if loss < least * (1 - 1e-12):
                    least, best = loss, (axis, edge, left, right)
    if best[0] < 0:
        return best
    axis, edge = best[0], best[1]
    last = edge  # the middle of a run of equally good edges leaves the most room for new rows
    while last + 1 < limits[axis, 1] and sums[axis, last + 1, 0, 2] + sums[axis, last + 1, 1, 2] == 0:
        last += 1
    return axis, (edge + last) // 2, math.log(best[2]), math.log(best[3])


@helper(inline=True)
def _odds(zeros: float, ones: float) -> float:
    """exp(value) for the leaf with the least loss on rows of these weights."""
    return min(max(math.sqrt(max(ones, 1e-300) / max(zeros, 1e-300)), 1 / MAX_ODDS), MAX_ODDS)

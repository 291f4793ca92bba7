"""FPRDT (Guo, Teng, Gao and Zhou, 2022): a tree that is grown greedily on its exact adversarial 0/1 loss."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from treeproof.defences.base import IntervalClassifier
from treeproof.defences.intervals import Intervals, Node, between
from treeproof.model.trees import MEAN, Trees, join


class _Split(NamedTuple):
    lost: int
    axis: int
    threshold: float
    left_label: int  # the right leaf has the other


@dataclass(eq=False, repr=False)
class FprdtClassifier(IntervalClassifier):
    """The fast provably robust decision tree, for two classes. A row is lost if it can reach any wrong leaf.

    Each split is the one that loses the fewest training rows in the whole tree so far, and is made only if it saves
    one. Its leaves hold labels, so its probabilities are 0 and 1.

    Parameters
    ----------
    threat : Ball, Box or Changes
        A ball's norm must be "inf".
    max_depth : int or None
        As in scikit-learn's trees.
    min_samples_split : int
        A leaf is split only if it decides the fate of this many rows: those that no other leaf has lost.
    min_samples_leaf : int
        The best split is given up if fewer rows than this can reach one of its leaves.

    Examples
    --------
    >>> from treeproof import Ball, defences
    >>> model = defences.FprdtClassifier(Ball(0.5)).fit([[0], [5]] * 30, [0, 1] * 30)
    >>> model.predict([[0], [5]])
    array([0, 1])
    """

    max_depth: int | None = None
    min_samples_split: int = 10
    min_samples_leaf: int = 5

    _binary_only = True

    def _grow(self, intervals: Intervals) -> Trees:
        self._check_counts(min_samples_split=2, min_samples_leaf=1)
        self._check_counts(max_depth=1, or_none=True)
        (_, low, high), y = intervals.spans(), intervals.y
        nodes = [Node(int(y.mean() > 0.5))]  # while the tree grows, a node's value is its label
        wrong_leaves = (y != nodes[0].value).astype(np.int64)  # how many leaves of the wrong label each row can reach
        # Depth first and left first. Each waiting leaf has the rows that can reach it, and its limits on each axis.
        waiting = [(0, np.arange(len(y)), 0, np.tile([-np.inf, np.inf], (len(low), 1)))]
        while waiting:
            at, rows, depth, limits = waiting.pop()
            label = nodes[at].value
            is_wrong = y[rows] != label
            open_rows = rows[wrong_leaves[rows] == is_wrong]  # those that no other leaf has lost
            if depth == self.max_depth or len(open_rows) < self.min_samples_split:
                continue
            best = _best_split(low[:, open_rows], high[:, open_rows], y[open_rows], limits)
            parts = rows[low[best.axis, rows] <= best.threshold], rows[high[best.axis, rows] > best.threshold]
            if best.lost >= (y[open_rows] != label).sum() or min(map(len, parts)) < self.min_samples_leaf:
                continue
            nodes[at] = Node(label, best.axis, best.threshold, len(nodes), len(nodes) + 1)
            wrong_leaves[rows] -= is_wrong
            for side in (1, 0):
                wrong_leaves[parts[side]] += y[parts[side]] != best.left_label ^ side
                narrower = limits.copy()
                narrower[best.axis, 1 - side] = best.threshold
                waiting.append((len(nodes) + side, parts[side], depth + 1, narrower))
            nodes += [Node(best.left_label), Node(1 - best.left_label)]
        nodes = [node._replace(value=[1.0 - node.value, node.value]) for node in nodes]
        return join([intervals.tree(nodes)], np.zeros(2), MEAN)


def _best_split(low: np.ndarray, high: np.ndarray, y: np.ndarray, limits: np.ndarray) -> _Split:
    """The split within a leaf's limits that loses the fewest of these rows."""
    best = _Split(len(y), 0, 0.0, 0)
    for axis, (least, most) in enumerate(limits):
        for left_label in (0, 1):
            # A row with the left leaf's label is lost if its high end goes right, any other if its low end goes left.
            highs, lows = np.sort(high[axis, y == left_label]), np.sort(low[axis, y != left_label])
            points = np.unique(np.concatenate([highs, lows]).clip(least, most))
            if len(thresholds := between(points[:-1], points[1:])):
                lost = len(highs) - highs.searchsorted(thresholds, "right") + lows.searchsorted(thresholds, "right")
                if lost.min() < best.lost:
                    best = _Split(int(lost.min()), axis, float(thresholds[lost.argmin()]), left_label)
    return best

"""Gradient boosting with the robust splits of Chen, Zhang, Boning and Hsieh (2019)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from treeproof._support.compiled import compiled, helper
from treeproof.defences.base import IntervalClassifier
from treeproof.defences.bins import Bins, bin_intervals
from treeproof.defences.intervals import Intervals, Node
from treeproof.model.trees import LOGISTIC, Trees, join

L2, MIN_HESSIAN, MAX_BINS = 1.0, 1.0, 256  # XGBoost's defaults, since the paper builds on XGBoost


@dataclass(eq=False, repr=False)
class ChenBoostingClassifier(IntervalClassifier):
    """A binary booster that scores each split by the worst of four attacks on the rows that can cross it.

    Those rows all stay, all go left, all go right, or all change sides. Only the choice of splits is robust:
    gradients and leaf values come from the clean rows.

    Parameters
    ----------
    threat : Ball, Box or Changes
        A ball's norm must be "inf".
    n_estimators, max_depth, learning_rate
        As in XGBoost.

    Examples
    --------
    >>> from treeproof import Ball, defences
    >>> model = defences.ChenBoostingClassifier(Ball(0.5)).fit([[0], [5]] * 30, [0, 1] * 30)
    >>> model.predict([[0], [5]])
    array([0, 1])
    """

    n_estimators: int = 30
    max_depth: int = 4
    learning_rate: float = 0.2

    _binary_only = True

    def _grow(self, intervals: Intervals) -> Trees:
        self._check_counts(n_estimators=1, max_depth=1)
        self._check_number("learning_rate", 0, closed="neither")
        bins, margin, trees = bin_intervals(intervals, MAX_BINS), np.zeros(len(intervals.y)), []
        for _ in range(self.n_estimators):
            p = expit(margin)
            trees.append(intervals.tree(self._nodes(bins, np.column_stack([intervals.y - p, p * (1 - p)]), margin), 1))
        return join(trees, np.zeros(2), LOGISTIC)

    def _nodes(self, bins: Bins, derivatives: np.ndarray, margin: np.ndarray) -> list[Node]:
        """Grow one tree and add it to `margin`. `derivatives` has each row's negative gradient and its hessian."""
        nodes, waiting = [], [(np.arange(len(margin)), 0)]
        for rows, depth in waiting:
            axis, edge = _split(bins.ends, bins.sizes, derivatives, rows) if depth < self.max_depth else (-1, 0)
            if axis < 0:
                g, h = derivatives[rows].sum(axis=0)
                nodes.append(Node(self.learning_rate * g / (h + L2)))
                margin[rows] += nodes[-1].value
            else:
                left = bins.ends[rows, 1, 0, axis] <= edge
                nodes.append(Node(0.0, axis, bins.edges[axis][edge], len(waiting), len(waiting) + 1))
                waiting += [(rows[left], depth + 1), (rows[~left], depth + 1)]
        return nodes


@compiled()
def _split(ends: np.ndarray, sizes: np.ndarray, derivatives: np.ndarray, rows: np.ndarray) -> tuple[int, int]:
    """The axis and edge with the greatest worst-case gain, or axis -1 if none gains."""
    # A complex number holds a gradient (real part) and a hessian (imaginary part), so that one addition sums both.
    # There are three sums: over the rows that can go left, that go left if not attacked, and that must go left.
    sums, total = np.zeros((len(sizes), sizes.max() + 1, 3), np.complex128), 0j
    for row in rows:
        pair = complex(derivatives[row, 0], derivatives[row, 1])
        total += pair
        for axis in range(len(sizes)):
            sums[axis, ends[row, 0, 0, axis], 0] += pair
            sums[axis, ends[row, 1, 0, axis], 1] += pair
            sums[axis, ends[row, 0, 1, axis], 2] += pair
    best, found = _score(total) + 1e-6, (-1, 0)
    for axis in range(len(sizes)):
        can = are = must = 0j
        for edge in range(sizes[axis]):
            can, are, must = can + sums[axis, edge, 0], are + sums[axis, edge, 1], must + sums[axis, edge, 2]
            if min(are.imag, (total - are).imag) >= MIN_HESSIAN:
                worst = np.inf
                for left in (are, can, must, must + can - are):
                    worst = min(worst, _score(left) + _score(total - left))
                if worst > best * (1 + 1e-9):
                    best, found = worst, (axis, edge)
    return found


@helper()
def _score(pair: complex) -> float:
    """XGBoost's score of a leaf with this sum of gradients and hessians."""
    return pair.real**2 / (pair.imag + L2)

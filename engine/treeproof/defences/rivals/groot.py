"""GROOT (Vos and Verwer, 2021): trees that choose each split by its Gini impurity under attack."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal

import numpy as np
from sklearn.utils import check_random_state

from treeproof._support.compiled import compiled
from treeproof.defences.base import IntervalClassifier
from treeproof.defences.intervals import Intervals, Node
from treeproof.model.trees import MEAN, Trees, join


@dataclass(eq=False, repr=False)
class GrootClassifier(IntervalClassifier):
    """One GROOT tree. With more than two classes, each split sets one class against the rest.

    Parameters
    ----------
    threat : Ball, Box or Changes
        A ball's norm must be "inf".
    max_depth, min_samples_split, min_samples_leaf
        As in scikit-learn's trees. The last two are counts.

    Examples
    --------
    >>> from treeproof import Ball, defences
    >>> model = defences.GrootClassifier(Ball(0.5)).fit([[0], [5]] * 30, [0, 1] * 30)
    >>> model.predict([[0], [5]])
    array([0, 1])
    """

    max_depth: int | None = 4
    min_samples_split: int = 2
    min_samples_leaf: int = 1

    def _grow(self, intervals: Intervals) -> Trees:
        nodes = GrootGrower(self, intervals).grow(np.arange(len(intervals.y)))
        return join([intervals.tree(nodes)], np.zeros(intervals.n_classes), MEAN)


@dataclass(eq=False, repr=False)
class GrootForestClassifier(IntervalClassifier):
    """A random forest of GROOT trees, each on a bootstrap sample.

    Parameters
    ----------
    threat, max_depth, min_samples_split, min_samples_leaf
        As in `GrootClassifier`.
    n_estimators, max_features, random_state
        The number of trees, how many random columns each split chooses among (None is all), and the seed.

    Examples
    --------
    >>> from treeproof import Ball, defences
    >>> model = defences.GrootForestClassifier(Ball(0.5), random_state=0).fit([[0], [5]] * 30, [0, 1] * 30)
    >>> model.predict([[0], [5]])
    array([0, 1])
    """

    n_estimators: int = 50
    max_depth: int | None = None
    min_samples_split: int = 10
    min_samples_leaf: int = 5
    max_features: Literal["sqrt"] | int | None = "sqrt"
    random_state: int | np.random.RandomState | None = None

    def _grow(self, intervals: Intervals) -> Trees:
        self._check_counts(n_estimators=1)
        n, width = len(intervals.y), len(intervals.axes)
        tried: Any = {"sqrt": int(width**0.5), None: width}.get(self.max_features, self.max_features)  # type: ignore[arg-type]
        if not isinstance(tried, Integral) or tried < 1:
            raise ValueError(f"max_features is 'sqrt', None or a count of at least 1, not {tried!r}.")
        grower, rng = GrootGrower(self, intervals), check_random_state(self.random_state)
        trees = [
            intervals.tree(grower.grow(rng.randint(n, size=n), lambda: rng.permutation(width)[:tried]))
            for _ in range(self.n_estimators)
        ]
        return join(trees, np.zeros(intervals.n_classes), MEAN, divisor=len(trees))


class GrootGrower:
    """Grows trees. It ranks the ends of all intervals once, so that a node only has to sort small integers."""

    def __init__(self, model: GrootClassifier | GrootForestClassifier, intervals: Intervals) -> None:
        model._check_counts(min_samples_split=2, min_samples_leaf=1)
        model._check_counts(max_depth=1, or_none=True)
        self.model, self.intervals, self.y = model, intervals, intervals.y
        self.points, self.ranks = [], np.empty((len(intervals.axes), 2, len(intervals.y)), np.int32)
        for a, axis in enumerate(intervals.axes):
            ends = np.concatenate(intervals.span(axis)[1:])
            self.points.append(_rank(ends, np.argsort(ends), self.ranks[a].reshape(-1)))

    def grow(self, rows: np.ndarray, draw_axes: Callable[[], np.ndarray] | None = None) -> list[Node]:
        """One tree, with the share of each class as each node's value. `draw_axes` limits each split's axes."""
        nodes, waiting = [], [(rows, 0)]
        for rows, depth in waiting:  # breadth first: the list grows as it is read
            counts = np.bincount(self.y[rows], minlength=self.intervals.n_classes).tolist()
            node = Node([count / len(rows) for count in counts])
            if depth != self.model.max_depth and len(rows) >= max(self.model.min_samples_split, max(counts) + 1):
                axes = draw_axes() if draw_axes else np.arange(len(self.ranks))
                if found := self._split(rows, axes):
                    axis, threshold, left, right = found
                    node = Node(node.value, axis, threshold, len(waiting), len(waiting) + 1)
                    waiting += [(left, depth + 1), (right, depth + 1)]
            nodes.append(node)
        return nodes

    def _split(self, rows: np.ndarray, axes: np.ndarray) -> tuple[Any, ...] | None:
        """The best split's axis and threshold, and the rows that go left and right under attack, if any gains."""
        best, found = 1e-9, None
        events, label = np.empty((len(axes), 2 * len(rows)), np.int32), np.empty(len(rows), np.int32)
        for k in self.intervals.scored_classes:
            ones = _events(self.ranks, axes, rows, self.y, k, events, label)
            events.sort()  # NumPy's sort is vectorised, and Numba's is not
            gain, a, below, above, ones_left = _scan(events, ones, self.model.min_samples_leaf)
            if gain > best:
                axis = axes[a]
                threshold = _between(self.points[axis], below, above)
                parted = np.empty_like(rows)
                n_left = _partition(self.ranks[axis], rows, label, ones_left, below, parted)
                best, found = gain, (axis, threshold, parted[:n_left], parted[n_left:])
        return found


def _between(points: np.ndarray, below: int, above: int) -> float:
    """`intervals.between` for the points of two ranks. NumPy's overhead on scalars would slow every split."""
    low, high = points.item(below), points.item(above)
    return middle if (middle := low / 2 + high / 2) < high else low


@compiled()
def _rank(ends: np.ndarray, order: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the distinct ends in ascending order, and write each end's position among them into `ranks`."""
    points, n = np.empty(len(ends)), 0
    for i in order:
        n += n == 0 or ends[i] > points[n - 1]
        points[n - 1], ranks[i] = ends[i], n - 1
    return points[:n]


@compiled()
def _events(
    ranks: np.ndarray, axes: np.ndarray, rows: np.ndarray, y: np.ndarray, k: int, events: np.ndarray, label: np.ndarray
) -> int:
    """Write which rows are of class k into `label`, and count them. Write their intervals' ends into `events`.

    An event is 4 * rank + 2 * (it is a high end) + label, so that sorting the events sorts the ends.
    """
    n = len(rows)
    for i in range(n):
        label[i] = y[rows[i]] == k
    for a in range(len(axes)):
        for end in range(2):
            own, out = ranks[axes[a], end], events[a, end * n :]
            for i in range(n):
                out[i] = 4 * own[rows[i]] + 2 * end + label[i]
    return label.sum()


@compiled()
def _partition(
    ranks: np.ndarray, rows: np.ndarray, label: np.ndarray, ones_left: bool, below: int, parted: np.ndarray
) -> int:
    """Put the rows that go left first, and count them. One that can go either way joins the other class's side."""
    first, last = 0, len(rows) - 1
    for i, row in enumerate(rows):
        left = ranks[int(label[i] == ones_left), row] <= below
        parted[first] = parted[last] = row
        first, last = first + left, last - (not left)
    return first


@compiled()
def _scan(events: np.ndarray, ones: int, min_leaf: int) -> tuple[float, int, int, int, bool]:
    """The best gain, its axis, the ranks on either side of its threshold, and whether class 1 leans left.

    Impurity is concave, and greatest where both classes go left in the same proportion. So the attacker
    either evens them out, for a gain of 0, or moves every row that it can towards that point.
    """
    n = events.shape[1] // 2
    zeros = n - ones
    best: Any = (0.0, 0, 0, 0, False)
    for a in range(len(events)):
        can0 = can1 = must0 = must1 = 0  # rows of each class that can go left, and that must
        for e in range(2 * n - 1):
            kind = events[a, e] & 3
            can0, can1 = can0 + (kind == 0), can1 + (kind == 1)
            must0, must1 = must0 + (kind == 2), must1 + (kind == 3)
            below, above = np.int64(events[a, e] >> 2), np.int64(events[a, e + 1] >> 2)
            if below == above:
                continue
            ones_left = must1 * zeros > can0 * ones
            if not ones_left and must0 * ones <= can1 * zeros:
                continue
            left0, left1 = (can0, must1) if ones_left else (must0, can1)
            left = left0 + left1
            if min(left, n - left) >= min_leaf:
                gain = 2 * float(left1 * zeros - left0 * ones) ** 2 / (float(n) * left * (n - left))
                if gain > best[0]:
                    best = (gain, a, below, above, ones_left)
    return best

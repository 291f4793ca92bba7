"""Training rows as intervals: the lowest and highest value that the attacker can give each column."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from treeproof.model.trees import SingleTree
from treeproof.tables.table import Table
from treeproof.threats import Threat
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.listing import enclosed

FAR = 1e300  # missing numbers are placed at -FAR or FAR, beyond every number that is present
RARE = 10  # a category with fewer rows than this is weak evidence, so its class shares shrink to the mean


class Axis(NamedTuple):
    """One way to lay a column along a line, so that a learner needs only splits of the form x <= t."""

    column: int
    missing: float  # where a missing value, or an unseen category, stands
    places: np.ndarray | None = None  # where each category stands

    def place(self, values: np.ndarray) -> np.ndarray:
        is_missing = np.isnan(values)
        if self.places is None:
            placed = values.clip(-FAR, FAR)
            placed[is_missing] = self.missing
            return placed
        return np.append(self.places, self.missing).take(np.nan_to_num(values, nan=2**31).astype(np.intp), mode="clip")


class Span(NamedTuple):
    """Each row's position on an axis, and the lowest and the highest position that the attacker can move it to."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Node(NamedTuple):
    """A node of a tree that splits on axes. A row goes left if x <= threshold. A leaf has `left` < 0."""

    value: Any = 0.0  # a leaf's score, or one for each class
    axis: int = 0
    threshold: float = 0.0
    left: int = -1
    right: int = -1


class Intervals:
    """The training rows, as the learners against boxes see them: each is an interval on each of some axes.

    A column of numbers is one axis, or two if it has missing values: one with those first and one with them last.
    Categories are ordered by their share of a class. A row that may change category spans all those between,
    and each column of a one-hot group moves on its own. Both can only overstate the attacker.
    """

    def __init__(
        self,
        table: Table,
        y: np.ndarray,
        weight: np.ndarray,
        threat: Threat,
        attacks: np.ndarray,
        training: "Intervals | None" = None,
    ) -> None:
        """For held-out rows, pass the intervals of the `training` rows, whose classes and axes they then share."""
        self.table, self.y, self.weight, self.attacks = table, y, weight, attacks
        self.n_classes: int = training.n_classes if training else int(y.max()) + 1
        self.scored_classes = range(self.n_classes == 2, self.n_classes)  # two classes need only one score
        own_axes = (axis for j in range(len(table.columns)) for axis in self._axes(j))
        self.axes: list[Axis] = training.axes if training else list(own_axes)
        self.allowed = threat.thinned(table, self._outermost).allowed_moves(table)
        self.box = enclosed(self.allowed, table).require_complete()

    def _outermost(self, j: int, codes: np.ndarray) -> np.ndarray:
        """Of the categories that a row may take, only the first and the last along each axis widen its interval."""
        places = [axis.place(codes) for axis in self.axes if axis.column == j]
        return np.append(np.argmin(places, axis=1), np.argmax(places, axis=1))

    def _axes(self, j: int) -> Iterator[Axis]:
        values, categories = self.table.values[:, j], self.table.columns[j].categories
        is_missing = np.isnan(values)
        if categories is None:
            if is_missing.any():
                yield from (Axis(j, -FAR), Axis(j, FAR))
            else:
                yield Axis(j, float(values.mean()))
            return
        codes, size = np.where(is_missing, len(categories), values).astype(np.intp), len(categories) + 1
        # Ordering by the labels of a handful of rows would let a column of identifiers leak the labels.
        trusted = np.bincount(codes, minlength=size) >= np.clip(len(codes) / 100, 2, RARE)
        total = np.bincount(codes, self.weight, size) + RARE * self.weight.mean()
        for k in self.scored_classes:
            excess = (self.y == k) - np.average(self.y == k, weights=self.weight)
            excess_share = np.bincount(codes, self.weight * excess, size) / total
            places = np.unique(np.where(trusted, excess_share, 0).round(12), return_inverse=True)[1].astype(float)
            yield Axis(j, places[-1], places[:-1])

    def span(self, axis: Axis, box: AllowedMoves | None = None) -> Span:
        """The rows' intervals on one axis, within `box`. The default is the box around the whole threat."""
        value = axis.place(self.table.values[:, axis.column])
        low, high = (box or self.box).ends(axis.column, axis.place)
        return Span(value, np.where(self.attacks, low, value), np.where(self.attacks, high, value))

    def spans(self) -> Span:
        """All the axes at once, as arrays of shape (axes, rows)."""
        return Span(*map(np.array, zip(*map(self.span, self.axes), strict=True)))

    def tree(self, nodes: Sequence[Node], output: int = 0) -> SingleTree:
        """Turn a tree that splits on axes into one that splits on the table's columns."""
        value, axis, threshold, left, right = map(np.array, zip(*nodes, strict=True))
        feature, missing_left, subsets = np.zeros(len(nodes), int), np.zeros(len(nodes), bool), {}
        for n in np.flatnonzero(left >= 0):
            column, missing, places = self.axes[axis[n]]
            feature[n], missing_left[n] = column, missing <= threshold[n]
            if places is not None:
                subsets[n] = np.append(places, missing) <= threshold[n]
        return SingleTree(feature, threshold, left, right, missing_left, value, output, subsets)


def between(below: Any, above: Any) -> np.ndarray:
    """Thresholds halfway from `below` to `above`. For adjacent floats it is `below`, so that they still split."""
    middle = below / 2 + above / 2
    return np.where(middle < above, middle, below)

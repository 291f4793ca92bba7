"""Training rows as intervals: the lowest and highest value that the attacker can give each column."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from paperlib.data.table import Table
from paperlib.ensemble import Tree
from paperlib.threats import Ball, Box

FAR = 1e300  # where missing numbers are put, beyond every real one
RARE = 10  # a category with fewer rows than this says little, and is drawn towards the average


class Axis(NamedTuple):
    """One way to lay a column along a line, so that a learner needs only splits of the form x <= t."""

    column: int
    missing: float  # where a missing value, or an unseen category, stands
    places: np.ndarray | None = None  # where each category stands

    def place(self, values: np.ndarray) -> np.ndarray:
        gaps = np.isnan(values)
        if self.places is None:
            placed = values.clip(-FAR, FAR)
            placed[gaps] = self.missing
            return placed
        return np.append(self.places, self.missing)[np.where(gaps, -1, values).astype(np.intp)]


class Span(NamedTuple):
    """Where each row is along an axis, and how far it can go."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Reach:
    """What every robust learner is given.

    A column of numbers is one axis, or two if it has gaps: one with the gaps first and one with them last.
    Categories are ordered by their share of a class. A row that may change category spans all those between,
    and each column of a one-hot group moves on its own. Both can only overstate the attacker.
    """

    def __init__(
        self,
        table: Table,
        y: np.ndarray,
        n_classes: int,
        weight: np.ndarray,
        threat: Any,
        attacks: np.ndarray,
    ) -> None:
        self.table, self.y, self.n_classes, self.weight, self.attacks = table, y, n_classes, weight, attacks
        self.prices = threat.allowed_moves(table)
        self.columns = tuple(replace(column, allows_unseen=True) for column in table.columns)
        self.axes = [axis for j in range(len(table.columns)) for axis in self._axes(j)]

    def _axes(self, j: int) -> Iterator[Axis]:
        values, categories = self.table.values[:, j], self.table.columns[j].categories
        gaps = np.isnan(values)
        if categories is None:
            if gaps.any():
                yield from (Axis(j, -FAR), Axis(j, FAR))
            else:
                yield Axis(j, float(values.mean()))
            return
        codes, size = np.where(gaps, len(categories), values).astype(np.intp), len(categories) + 1
        # Ordering by the labels of a handful of rows would let a column of names give the labels away.
        trusted = np.bincount(codes, minlength=size) >= np.clip(len(codes) / 100, 2, RARE)
        total = np.bincount(codes, self.weight, size) + RARE * self.weight.mean()
        for k in range(self.n_classes == 2, self.n_classes):
            excess = (self.y == k) - np.average(self.y == k, weights=self.weight)
            lean = np.bincount(codes, self.weight * excess, size) / total
            places = np.unique(np.where(trusted, lean, 0).round(12), return_inverse=True)[1].astype(float)
            yield Axis(j, places[-1], places[:-1])

    def span(self, axis: Axis) -> Span:
        j = axis.column
        value, low, high = (axis.place(a[:, j]) for a in (self.table.values, self.prices.low, self.prices.high))
        for choice in self.prices.choices:
            if j in choice.columns:
                states = axis.place(choice.values[:, choice.columns.index(j)])
                np.minimum.at(low, choice.rows, states)
                np.maximum.at(high, choice.rows, states)
        return Span(value, np.where(self.attacks, low, value), np.where(self.attacks, high, value))

    def spans(self) -> Span:
        """All the axes at once, as arrays of shape (axes, rows)."""
        return Span(*map(np.array, zip(*map(self.span, self.axes), strict=True)))

    def tree(self, axis: Any, threshold: Any, left: Any, right: Any, value: Any, output: int = 0) -> Tree:
        """A tree that splits on axes, as one that splits on the table's columns. A leaf has `left` < 0."""
        feature, missing_left, subsets = np.zeros(len(left), int), np.zeros(len(left), bool), {}
        for n in np.flatnonzero(np.asarray(left) >= 0):
            column, missing, places = self.axes[axis[n]]
            feature[n], missing_left[n] = column, missing <= threshold[n]
            if places is not None:
                subsets[n] = np.append(places, missing) <= threshold[n]
        threshold, left, right, value = map(np.asarray, (threshold, left, right, value))
        return Tree(feature, threshold, left, right, missing_left, value, output, subsets)


def between(below: Any, above: Any) -> np.ndarray:
    """Thresholds halfway, which keep `below` on the left and `above` on the right even one float apart."""
    middle = below / 2 + above / 2
    return np.where(middle < above, middle, below)


def check_threat(threat: Any) -> None:
    if not isinstance(threat, Ball | Box):
        raise TypeError(
            f"This classifier trains against a Ball or a Box, not {type(threat).__name__}. "
            "For a radius r pass Ball(r); for Rules use AdversarialTrainingClassifier."
        )
    if isinstance(threat, Ball) and threat.norm != "inf":
        raise ValueError(
            f"This classifier trains against L-infinity balls, not norm {threat.norm}. "
            "The L-infinity ball of the same radius contains the L1 and L2 balls."
        )

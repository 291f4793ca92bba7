"""Boosting on each row's exact worst case, with trees that are single boxes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from paperlib.defences import boxes
from paperlib.defences.base import IntervalClassifier
from paperlib.defences.bins import Bins, bin_intervals
from paperlib.defences.intervals import Intervals, Node
from paperlib.ensemble import LOGISTIC, SOFTMAX, SingleTree, Trees, join
from paperlib.types import Labels, TableLike

if TYPE_CHECKING:
    import lightgbm

MAX_BINS = 64
GUESSES = 0.6  # the share of boxes that start from a random side
WARM_UP = 0.3  # the share of rounds over which the loss goes from logistic to bounded
MIN_GAIN = 1.0  # what each further side must gain, as a multiple of the gain from noise alone
SEARCHED = 4000  # the search for a box looks at about this many views, or one in 20; its value comes from all


@dataclass(eq=False, repr=False)
class RobustBoostingClassifier(IntervalClassifier):
    """Boosted trees that are trained on each row's exact worst case. Each tree is a single box.

    Parameters
    ----------
    threat : Ball, Box or Changes
        A ball's norm must be "inf".
    clean_weight : float
        The share of the loss that is on the clean rows. Raise it for clean accuracy, and lower it for robust accuracy.
    n_estimators, max_depth
        The most rounds, and the most sides of a box. A side is added only if it gains more than noise would.
    learning_rate, caution
        The share of each Newton step that is taken, after shrinking it by `caution` standard errors. That drops the
        trees that the training rows do not support.
    random_state : int, RandomState or None
        Seeds the random first sides, which find pairs of splits that pay only together.

    Examples
    --------
    >>> from paperlib import Ball, defences, verify
    >>> X, y = [[0], [5]] * 30, [0, 1] * 30
    >>> verify(defences.RobustBoostingClassifier(Ball(2)).fit(X, y), X, y, Ball(2)).robust_accuracy
    (1.0, 1.0)
    """

    clean_weight: float = 0.25
    n_estimators: int = 300
    max_depth: int = 6
    learning_rate: float = 0.7
    caution: float = 1.0
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: TableLike, y: Labels, sample_weight: ArrayLike | None = None) -> Self:
        """Train against the threat.

        Parameters
        ----------
        X, y
            The rows and their labels. A DataFrame may hold categories, text and missing values.
        sample_weight : array-like, optional
            A weight counts as that many rows. Weights that average less than 1 are scaled up to average 1.

        Returns
        -------
        self
            With `classes_`, and the fitted trees as `ensemble_`.
        """
        return self._fit(*self._read(X, y, sample_weight))

    def to_lightgbm(self) -> lightgbm.Booster:
        """Export the model, for use without paperlib.

        Returns
        -------
        lightgbm.Booster
            It has the same raw scores, bit for bit. It takes columns by position, and text as the dtype `category`.
        """
        from paperlib.defences.export import to_lightgbm

        check_is_fitted(self, "ensemble_")
        return to_lightgbm(self.ensemble_)

    def _grow(self, intervals: Intervals) -> Trees:
        self._check_counts(n_estimators=1, max_depth=1)
        self._check_number("clean_weight", 0, 1)
        self._check_number("learning_rate", 0, 2, closed="right")
        self._check_number("caution", 0)
        if self.clean_weight == 1:
            intervals.attacks = np.zeros_like(intervals.attacks)
        booster = _BoxBooster(self, intervals, bin_intervals(intervals, MAX_BINS))
        learnt = intervals.scored_classes
        for turn in range(self.n_estimators if booster.bins.sizes.any() else 0):
            for k in learnt:
                booster.step(k, 1 - 2 * (turn % 2), min(1.0, turn / (WARM_UP * self.n_estimators)))
        # The offsets are trees of one leaf, as in LightGBM, so that both add the same numbers in the same order.
        offsets = [intervals.tree([Node(booster.offset[k])], k) for k in learnt]
        return join(offsets + booster.trees, np.zeros(intervals.n_classes), SOFTMAX if len(learnt) > 1 else LOGISTIC)


class _BoxBooster:
    """The state of one fit. `odds` is each view's exp(score), with each tree at its worst. `boxes` has the terms."""

    def __init__(self, model: RobustBoostingClassifier, intervals: Intervals, bins: Bins) -> None:
        self.model, self.intervals, self.bins = model, intervals, bins
        self.rng = np.random.default_rng(check_random_state(model.random_state).randint(2**31 - 1))
        n = 2 * len(intervals.y)
        self.ends, self.splittable = bins.ends.reshape(n, 2, -1), np.flatnonzero(bins.sizes)
        self.odds, self.offset = np.ones((n, intervals.n_classes)), np.zeros(intervals.n_classes)
        self.weight, self.role, self.inside = np.empty(n), np.empty(n, np.uint8), np.empty(n, np.uint8)
        self.trees: list[SingleTree] = []

    def step(self, k: int, sign: int, bounded: float) -> None:
        """Add a box that raises (`sign` = 1) or lowers (-1) the score of class `k`."""
        model, intervals, weight, role = self.model, self.intervals, self.weight, self.role
        share, totals = float(model.clean_weight), np.empty(2)
        noise = boxes.weigh_views(
            self.odds, intervals.y, intervals.weight, share, k, sign, bounded, weight, role, totals
        )
        box = self._search(totals[0] + totals[1], noise)
        gain, step_in, step_out = boxes.measure(self.ends, role, weight, totals, box, self.inside)
        overall = 2 * (totals[1] - totals[0]) / (totals[1] + totals[0] + boxes.PRIOR)
        # gain / noise is the square of a z-score, so this is soft thresholding.
        trust = max(0.0, 1 - model.caution * math.sqrt(noise / gain)) if gain > 0 and step_in > step_out else 0.0
        rate = sign * model.learning_rate
        outside, height = rate * (overall + trust * (step_out - overall)), rate * trust * (step_in - step_out)
        boxes.advance(self.odds, k, self.inside, np.array([math.exp(outside), math.exp(outside + height)]))
        self.offset[k] += outside
        if trust:
            self.trees.append(self._tree(box, height, k))

    def _search(self, total: float, noise: float) -> np.ndarray:
        """Find the sides of the next box. `total` is the weight of all views, and `noise` the gain from noise."""
        guess, axis, edge, above, start = self.rng.random(5).tolist()
        box = np.empty((self.model.max_depth, 3), np.int64)
        a = self.splittable[int(axis * len(self.splittable))]
        box[0] = a, int(edge * self.bins.sizes[a]), above < 0.5
        n_given = int(guess < GUESSES and len(box) > 1)
        floor = total / max(SEARCHED, len(self.weight) / 20) if len(self.weight) > SEARCHED else 0.0
        weight = np.empty_like(self.weight)
        views = boxes.subsample(self.weight, floor, start, weight)
        min_gain = MIN_GAIN * (noise + floor)
        return box[: boxes.find_box(self.ends, self.bins.sizes, self.role, weight, views, box, n_given, min_gain)]

    def _tree(self, box: np.ndarray, value: float, k: int) -> SingleTree:
        """A chain of splits, each with a leaf of 0 for the rows that fail it."""
        sides: dict[tuple[int, int], int] = {}
        for axis, edge, above in box.tolist():
            sides[axis, above] = (max if above else min)(edge, sides.get((axis, above), edge))
        nodes: list[Node] = []
        for (axis, above), edge in sides.items():
            outside, onward = len(nodes) + 1, len(nodes) + 2
            children = (outside, onward) if above else (onward, outside)
            nodes += [Node(0.0, axis, self.bins.edges[axis][edge], *children), Node(0.0)]
        return self.intervals.tree([*nodes, Node(value)], k)

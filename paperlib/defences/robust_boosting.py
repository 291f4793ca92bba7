"""Boosting on each row's exact worst case, with trees that are single boxes."""

import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from paperlib.defences import boxes
from paperlib.defences.base import RobustClassifier
from paperlib.defences.bins import Bins, bin_reach
from paperlib.defences.reach import Reach
from paperlib.ensemble import LOGISTIC, SOFTMAX, Tree, Trees, join

if TYPE_CHECKING:
    import lightgbm

MAX_BINS = 64
GUESSES = 0.6  # the share of boxes that start from a random side
WARM_UP = 0.3  # the share of rounds over which the loss goes from logistic to bounded
TOLL = 1.0  # what each further side must gain, as a multiple of what chance gains
SEARCHED = 4000  # the search for a box looks at about this many cases, or one in 20; its value comes from all


class RobustBoostingClassifier(RobustClassifier):
    """Boosted trees that are trained against `threat`, an L-infinity `Ball` or a `Box`.

    The loss is `clean_weight` parts on the rows as they are, and the rest on their worst case: raise it for
    clean accuracy and lower it for robust accuracy. `n_estimators` and `max_depth` are upper limits. A tree
    stops growing when a further split gains little more than chance would, and its step is shrunk by
    `caution` standard errors, which drops the trees that the training rows do not support.
    """

    def __init__(
        self,
        threat: Any,
        clean_weight: float = 0.25,
        n_estimators: int = 300,
        max_depth: int = 6,
        learning_rate: float = 0.7,
        caution: float = 1.0,
        random_state: Any = 0,
    ) -> None:
        self.threat = threat
        self.clean_weight = clean_weight
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.learning_rate = learning_rate
        self.caution = caution
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """A weight counts as that many rows. Weights that average less than 1 are scaled up to average 1."""
        table, labels = self._read(X, y)
        weight = np.ones(len(labels)) if sample_weight is None else np.array(sample_weight, np.float64)
        if weight.shape != labels.shape:
            raise ValueError(f"There are {len(labels)} rows, but sample_weight has the shape {weight.shape}.")
        if not (np.isfinite(weight).all() and weight.min() >= 0 and weight.any()):
            raise ValueError("Sample weights must be finite and not negative, and cannot all be zero.")
        if not weight.all():
            table, labels, weight = table.take(weight > 0), labels[weight > 0], weight[weight > 0]
        return self._fit(table, labels, weight / min(weight.mean(), 1))

    def to_lightgbm(self) -> "lightgbm.Booster":
        """The same model as an ordinary booster, whose `predict` gives the probabilities of `classes_`."""
        from paperlib.defences.export import to_lightgbm

        check_is_fitted(self, "ensemble_")
        return to_lightgbm(self.ensemble_)

    def _grow(self, reach: Reach) -> Trees:
        self._check_counts(n_estimators=1, max_depth=1)
        self._check_number("clean_weight", 0, 1)
        self._check_number("learning_rate", 0, 2, closed="right")
        self._check_number("caution", 0)
        if self.clean_weight == 1:
            reach.attacks = np.zeros_like(reach.attacks)
        booster = _Booster(self, reach, bin_reach(reach, MAX_BINS))
        learnt = range(reach.n_classes == 2, reach.n_classes)
        for turn in range(self.n_estimators if booster.bins.sizes.any() else 0):
            for k in learnt:
                booster.step(k, 1 - 2 * (turn % 2), min(1.0, turn / (WARM_UP * self.n_estimators)))
        # The offsets are trees of one leaf, as in LightGBM, so that both add the same numbers in the same order.
        offsets = [reach.tree([0], [0.0], [-1], [-1], [booster.offset[k]], k) for k in learnt]
        return join(offsets + booster.trees, np.zeros(reach.n_classes), SOFTMAX if len(learnt) > 1 else LOGISTIC)


class _Booster:
    """The state of one fit. `odds` is exp(score), with each tree at its worst for the case."""

    def __init__(self, model: RobustBoostingClassifier, reach: Reach, bins: Bins) -> None:
        self.model, self.reach, self.bins = model, reach, bins
        self.rng = np.random.default_rng(check_random_state(model.random_state).randint(2**31 - 1))
        n = 2 * len(reach.y)
        self.ends, self.splittable = bins.ends.reshape(n, 2, -1), np.flatnonzero(bins.sizes)
        self.odds, self.offset = np.ones((n, reach.n_classes)), np.zeros(reach.n_classes)
        self.weight, self.role, self.inside = np.empty(n), np.empty(n, np.uint8), np.empty(n, np.uint8)
        self.trees: list[Tree] = []

    def step(self, k: int, sign: int, bounded: float) -> None:
        """Add a box that raises (`sign` = 1) or lowers (-1) the score of class `k`."""
        model, reach, weight, role = self.model, self.reach, self.weight, self.role
        share, totals = float(model.clean_weight), np.empty(2)
        chance = boxes.weigh(self.odds, reach.y, reach.weight, share, k, sign, bounded, weight, role, totals)
        box = self._search(totals[0] + totals[1], chance)
        gain, within, without = boxes.measure(self.ends, role, weight, totals, box, self.inside)
        overall = 2 * (totals[1] - totals[0]) / (totals[1] + totals[0] + boxes.PRIOR)
        # gain / chance is the square of a z-score, so this is soft thresholding.
        trust = max(0.0, 1 - model.caution * math.sqrt(chance / gain)) if gain > 0 and within > without else 0.0
        rate = sign * model.learning_rate
        outside, jump = rate * (overall + trust * (without - overall)), rate * trust * (within - without)
        boxes.advance(self.odds, k, self.inside, np.array([math.exp(outside), math.exp(outside + jump)]))
        self.offset[k] += outside
        if trust:
            self.trees.append(self._tree(box, jump, k))

    def _search(self, total: float, chance: float) -> np.ndarray:
        guess, axis, edge, above, start = self.rng.random(5).tolist()
        box = np.empty((self.model.max_depth, 3), np.int64)
        a = self.splittable[int(axis * len(self.splittable))]
        box[0] = a, int(edge * self.bins.sizes[a]), above < 0.5
        given = int(guess < GUESSES and len(box) > 1)
        floor = total / max(SEARCHED, len(self.weight) / 20) if len(self.weight) > SEARCHED else 0.0
        cases, weight = boxes.thin(self.weight, floor, start)
        toll = TOLL * (chance + floor)
        return box[: boxes.find_box(self.ends, self.bins.sizes, self.role, weight, cases, box, given, toll)]

    def _tree(self, box: np.ndarray, value: float, k: int) -> Tree:
        """A chain of splits, each with a leaf of 0 for the rows that fail it."""
        sides: dict[tuple[int, int], int] = {}
        for axis, edge, above in box.tolist():
            sides[axis, above] = (max if above else min)(edge, sides.get((axis, above), edge))
        nodes: list[tuple] = []
        for (axis, above), edge in sides.items():
            out, on = len(nodes) + 1, len(nodes) + 2
            split = (axis, self.bins.edges[axis][edge], *((out, on) if above else (on, out)), 0.0)
            nodes += [split, (0, 0.0, -1, -1, 0.0)]
        return self.reach.tree(*zip(*nodes, (0, 0.0, -1, -1, value), strict=True), output=k)  # type: ignore[misc, arg-type]

"""The rounds of robust boosting, each of which adds a box. `boxes` defines the terms and has the compiled steps."""

import math
from typing import NamedTuple

import numpy as np

from treeproof.defences.bins import bin_intervals
from treeproof.defences.intervals import Intervals, Node
from treeproof.defences.robust_boosting import boxes
from treeproof.defences.robust_boosting.views import Views
from treeproof.model.trees import SingleTree

MAX_BINS = 64
RANDOM_STARTS = 0.6  # the share of boxes that start from a random side
WARM_UP = 0.3  # the share of rounds over which the loss goes from logistic to bounded
MIN_GAIN = 1.0  # what each further side must gain, as a multiple of the gain from noise alone
DECAY_EVERY = 10  # rounds between applications of `decay`, each of which takes longer than adding a box
SEARCHED_VIEWS = 4000  # a box's sides are found on about this many views, or on one in 20; its value uses all
# The log loss has a gradient even on rows that cannot be saved, and its scores are read as log-odds. So it takes short,
# cautious steps: these multiply the learning rate and the caution.
LOG_RATE, LOG_CAUTION = 0.5, 2.0


class Settings(NamedTuple):
    """The classifier's parameters of these names."""

    clean_weight: float
    n_estimators: int
    max_depth: int
    learning_rate: float
    caution: float
    loss: str
    n_iter_no_change: int | None
    max_features: float
    decay: float


class BoxBooster:
    """The state of one fit. For each axis, `directions` is 1 if the score may only rise, -1 if only fall, or 0."""

    def __init__(
        self,
        settings: Settings,
        intervals: Intervals,
        held_out: Intervals | None,
        directions: np.ndarray,
        class_weights: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.intervals, self.rng = settings, intervals, rng
        self.bins = bin_intervals(intervals, MAX_BINS)
        self.is_bounded, self.offset = settings.loss == "bounded", np.zeros(intervals.n_classes)
        if not self.is_bounded:  # start from the classes' shares, so that the first boxes need not make up for them
            totals = np.bincount(intervals.y, intervals.weight)
            self.offset = np.log(totals / totals[0])
        self.class_weights = class_weights
        self.rate = settings.learning_rate * (1 if self.is_bounded else LOG_RATE)
        self.caution = settings.caution * (1 if self.is_bounded else LOG_CAUTION)
        self.views = Views(intervals, self.bins, self.offset, rng)
        self.held_out: Views | None = None
        if held_out:
            self.held_out = Views(held_out, bin_intervals(held_out, MAX_BINS, self.bins), self.offset, rng)
        self.splittable, self.weight = np.flatnonzero(self.bins.sizes), np.empty(2 * len(intervals.y))
        # A box that raises the score may bound a rising axis only from below. Then each tree is monotone on its own.
        # So for each sign of box, `sizes` counts each axis's edges as an upper and as a lower side, or 0 if forbidden.
        self.sizes = {
            sign: self.bins.sizes[:, None] * np.column_stack([sign * directions <= 0, sign * directions >= 0])
            for sign in (1, -1)
        }
        self.n_tried = math.ceil(settings.max_features * len(self.splittable))
        self.found: list[tuple[np.ndarray, int]] = []  # each box, and the class whose score it moves
        self.heights: list[float] = []  # what each box adds to that score
        self.losses: list[float] = []  # on the held-out rows, after each round

    def run(self) -> int:
        """Boost, and give the number of rounds that are kept."""
        settings, n_rounds = self.settings, self.settings.n_estimators if len(self.splittable) else 0
        warm_up = WARM_UP * settings.n_estimators if self.is_bounded else 0
        least, kept, best = math.inf, n_rounds, (self.heights, self.offset)
        for turn in range(n_rounds):
            if settings.decay and turn % DECAY_EVERY == 0:
                self._shrink((1 - settings.decay) ** DECAY_EVERY)
            for k in self.intervals.scored_classes:
                self.step(k, 1 - 2 * (turn % 2), min(1.0, turn / warm_up) if self.is_bounded else 0.0)
            if self.held_out:
                self.losses.append(self.held_out.loss(float(settings.clean_weight), self.is_bounded))
                if self.losses[-1] < least:
                    least, kept, best = self.losses[-1], turn + 1, (self.heights.copy(), self.offset.copy())
                elif turn + 1 - max(kept, warm_up) >= (settings.n_iter_no_change or math.inf):
                    break
        if self.losses:
            self.heights, self.offset = best
            del self.found[len(self.heights) :]
        return kept

    def _shrink(self, factor: float) -> None:
        self.heights, self.offset = [height * factor for height in self.heights], self.offset * factor
        for views in filter(None, (self.views, self.held_out)):
            views.shrink(factor)

    def step(self, k: int, sign: int, bounded: float) -> None:
        """Add a box that raises (`sign` = 1) or lowers (-1) the score of class `k`. `weigh_views` defines `bounded`."""
        settings, views, weight = self.settings, self.views, self.weight
        share, totals = float(settings.clean_weight), np.empty(2)
        noise = boxes.weigh_views(
            views.odds, views.y, views.weight, self.class_weights, share, k, sign, bounded, weight, views.role, totals
        )
        hurt, helped = totals.tolist()
        box = self._search(sign, hurt + helped, noise)
        gain, step_in, step_out = boxes.measure(views.ends, views.role, weight, totals, box, views.inside)
        overall = boxes.newton_step(hurt, helped)
        # Shrink the step by `caution` standard errors (soft thresholding): gain / noise is the square of its z-score.
        trust = max(0.0, 1 - self.caution * math.sqrt(noise / gain)) if gain > 0 and step_in > step_out else 0.0
        rate = sign * self.rate
        outside, height = rate * (overall + trust * (step_out - overall)), rate * trust * (step_in - step_out)
        views.add(box, k, outside, height)
        if self.held_out:
            self.held_out.place(box, k, sign)
            self.held_out.add(box, k, outside, height)
        self.offset[k] += outside
        if trust:
            self.found.append((box, k))
            self.heights.append(height)

    def _search(self, sign: int, total: float, noise: float) -> np.ndarray:
        """Find the sides of the next box. `total` is the weight of all views, and `noise` the gain from noise."""
        guess, axis, edge, above, start = self.rng.random(5).tolist()
        floor = total / max(SEARCHED_VIEWS, len(self.weight) / 20) if len(self.weight) > SEARCHED_VIEWS else 0.0
        ends, sizes, role, weight = self.views.ends, self.sizes[sign], self.views.role, np.empty_like(self.weight)
        views, axes = boxes.subsample(self.weight, floor, start, weight), None
        a = self.splittable[int(axis * len(self.splittable))]
        if self.n_tried < len(self.splittable):  # search a small copy, which has only the drawn axes
            axes, a = np.sort(self.rng.choice(self.splittable, self.n_tried, replace=False)), int(axis * self.n_tried)
            ends = np.empty((len(views), 2, len(axes)), np.uint8)
            boxes.gather(self.views.ends, views, axes, ends)
            sizes, role, weight, views = sizes[axes], role[views], weight[views], np.arange(len(views))
        box, is_above = np.empty((self.settings.max_depth, 3), np.int64), int(above < 0.5)
        is_above ^= not sizes[a, is_above]
        box[0] = a, int(edge * sizes[a, is_above]), is_above
        n_given, min_gain = int(guess < RANDOM_STARTS and len(box) > 1), MIN_GAIN * (noise + floor)
        box = box[: boxes.find_box(ends, MAX_BINS, sizes, role, weight, views, box, n_given, min_gain)]
        if axes is not None:
            box[:, 0] = axes[box[:, 0]]
        return box

    def trees(self) -> list[SingleTree]:
        """The offsets are trees of one leaf, as in LightGBM, so that both add the same numbers in the same order."""
        offsets = [self.intervals.tree([Node(self.offset[k])], k) for k in self.intervals.scored_classes]
        return offsets + [self._tree(*found, height) for found, height in zip(self.found, self.heights, strict=True)]

    def _tree(self, box: np.ndarray, k: int, value: float) -> SingleTree:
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

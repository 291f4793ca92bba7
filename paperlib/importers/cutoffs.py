"""Moving the point at which a binary model changes its answer."""

from collections.abc import Callable

import numpy as np

from paperlib.ensemble import LOGISTIC, MEAN, ONE_SCORE, SHARE, SHORTFALL, SOFTMAX, Trees, probabilities
from paperlib.importers.splits import cut_where

Link = Callable[[Trees, np.ndarray], np.ndarray]


def with_cutoff(trees: Trees, link: Link | None, cutoff: float) -> Trees:
    single = one_score(trees)
    if not 0 < cutoff < 1:
        raise ValueError(f"The cut-off is a probability between 0 and 1, not {cutoff!r}.")
    return cut(single, lambda scores: binary_probabilities(single, link, scores)[:, 1].astype(float) < cutoff)


def one_score(trees: Trees, by_first: bool = False) -> Trees:
    """The trees of a binary model, adding to the second class's score alone.

    A forest's two shares add up to 1 only within rounding, so one that decides `by_first` keeps the first class's.
    """
    if len(trees.base) != 2:
        raise ValueError(f"A cut-off needs a binary model, but this one has {len(trees.base)} classes.")
    if trees.value.shape[1] == 2:
        if by_first and trees.link == MEAN:
            return trees._replace(value=-trees.value[:, :1], output=trees.output + 1, link=SHORTFALL)
        # Votes for both classes: the second class's votes decide alone. AdaBoost's are each other's negatives.
        link, slope = {MEAN: (SHARE, 1.0), SOFTMAX: (LOGISTIC, 2 * trees.slope)}[trees.link]
        return trees._replace(value=trees.value[:, 1:].copy(), output=trees.output + 1, link=link, slope=slope)
    if trees.link not in ONE_SCORE:
        raise ValueError("A cut-off needs a binary objective, but this model has one score for each class.")
    return trees


def binary_probabilities(trees: Trees, link: Link | None, scores: np.ndarray) -> np.ndarray:
    """What the model's own `predict_proba` gives at these scores of the second class, in its own precision."""
    if link:
        return link(trees, scores)
    second = probabilities(trees, np.column_stack([np.zeros(len(scores)), scores]))[:, 1]
    second = second.astype(np.float32 if trees.single else np.float64)
    return np.column_stack([-scores / trees.divisor if trees.link == SHORTFALL else 1 - second, second])


def cut(trees: Trees, is_negative: Callable[[np.ndarray], np.ndarray]) -> Trees:
    """`is_negative` says at which scores the model answers its first class."""
    return trees._replace(base=np.array([cut_where(trees, is_negative), trees.base[1]]))


def cut_at_half(trees: Trees, link: Link | None) -> Trees:
    """A booster answers its second class when the rounded probability is over 0.5, which takes a margin above 0."""
    return cut(trees, lambda scores: binary_probabilities(trees, link, scores)[:, 1] <= 0.5)

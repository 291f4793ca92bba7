"""Turning a binary model's cut-off on its probability into a cut-off on the trees' score, to the last bit."""

from collections.abc import Callable, Mapping
from numbers import Real

import numpy as np

from treeproof.model.evaluation import probabilities
from treeproof.model.head import TERM, UNIT
from treeproof.model.links import Link
from treeproof.model.splits import last_true
from treeproof.model.trees import (
    LOGISTIC,
    MEAN,
    ONE_SCORE,
    SHARE,
    SHORTFALL,
    SOFTMAX,
    VALUE,
    Trees,
    require_probabilities,
)
from treeproof.tables.grids import FLOAT32, FLOAT64, round_down
from treeproof.types import Cutoff


def read_cutoff(cutoff: Cutoff, classes: np.ndarray) -> tuple[int, float]:
    """The position of the class that a cut-off is about, and the probability from which that class is answered."""
    label, level = None, cutoff
    if isinstance(cutoff, Mapping):
        if len(cutoff) != 1:
            raise ValueError(f"A cut-off names one class and its probability, as in {{'bad': 0.1}}, not {cutoff!r}.")
        ((label, level),) = cutoff.items()
        if label not in classes.tolist():
            raise ValueError(f"The cut-off names {label!r}, but the model's classes are {classes.tolist()}.")
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"The cut-off is a probability between 0 and 1, not {level!r}.")
    return 1 if label is None else classes.tolist().index(label), float(level)


def with_cutoff(trees: Trees, link: Link | None, cutoff: Cutoff, classes: np.ndarray) -> Trees:
    """Trees that answer the cut-off's class where its probability is at least the cut-off."""
    with_one_score(trees)  # a model that takes no cut-off is refused before the cut-off is read
    k, level = read_cutoff(cutoff, classes)
    single = with_one_score(trees, by_first=k == 0)
    return cut_where(single, lambda scores: (binary_proba(single, link, scores)[:, k].astype(float) >= level) != k)


def with_one_score(trees: Trees, by_first: bool = False) -> Trees:
    """Rewrite a binary model so that its trees add to the second class's score alone.

    A forest's two shares add up to 1 only within rounding, so one that decides `by_first` keeps the first class's.
    """
    if trees.n_scores != 2 or trees.link == VALUE:
        kind = "is a regressor" if trees.link == VALUE else f"has {trees.n_scores} classes"
        raise ValueError(f"A cut-off needs a binary model, but this one {kind}.")
    require_probabilities(trees)
    if trees.head is not None:
        return trees if trees.link in ONE_SCORE else with_one_output(trees, int(not by_first), by_first)
    if trees.value.shape[1] == 2:
        if by_first and trees.link == MEAN:
            return trees._replace(value=-trees.value[:, :1], output=trees.output + 1, link=SHORTFALL)
        # The second class's votes decide alone. AdaBoost's two votes are each other's negatives, hence the 2.
        link, slope = {MEAN: (SHARE, 1.0), SOFTMAX: (LOGISTIC, 2 * trees.slope)}[trees.link]
        return trees._replace(value=trees.value[:, 1:].copy(), output=trees.output + 1, link=link, slope=slope)
    if trees.link not in ONE_SCORE:
        raise ValueError("A cut-off needs a binary objective, but this model has one score for each class.")
    return trees


def with_one_output(trees: Trees, k: int, is_negated: bool = False) -> Trees:
    """Trees whose head gives sum 0, which is a constant, and the score of class k or its negative."""
    head = trees.head
    assert head is not None
    unit, term = np.zeros(1, UNIT), np.array([(head.outputs[k], -1.0 if is_negated else 1.0)], TERM)
    unit["first"], unit["stop"], unit["divisor"] = len(head.terms), len(head.terms) + 1, 1
    outputs = np.array([0, ~len(head.units)])
    head = head._replace(units=np.append(head.units, unit), terms=np.append(head.terms, term), outputs=outputs)
    return trees._replace(head=head, link=SHORTFALL if is_negated else SHARE)


def binary_proba(trees: Trees, link: Link | None, scores: np.ndarray) -> np.ndarray:
    """What the model's own `predict_proba` gives at these scores of the second class, in its own precision."""
    if link:
        return link(trees, scores)
    second = probabilities(trees, np.column_stack([np.zeros(len(scores)), scores]))[:, 1]
    second = second.astype(np.float32 if trees.float32 else np.float64)
    return np.column_stack([-scores / trees.divisor if trees.link == SHORTFALL else 1 - second, second])


def linked_proba(trees: Trees, link: Link | None, scores: np.ndarray) -> np.ndarray:
    """What the model's own `predict_proba` gives at these scores of all its classes."""
    if trees.link in ONE_SCORE:
        return binary_proba(trees, link, scores[:, 1]).astype(np.float64)
    return probabilities(trees, scores)


def cut_where(trees: Trees, is_first_class: Callable[[np.ndarray], np.ndarray]) -> Trees:
    """Set the first class's constant score to the largest score of the second at which the model `is_first_class`."""
    grid = FLOAT32 if trees.float32 else FLOAT64
    with np.errstate(all="ignore"):
        cut = last_true(lambda scores: is_first_class(round_down(scores.ravel(), grid)), 1, limit=1e30, ways=255)
    return trees._replace(base=np.append(round_down(cut, grid), trees.base[1:]))


def cut_at_half(trees: Trees, link: Link | None) -> Trees:
    """A booster answers its second class when the rounded probability is over 0.5, which takes a margin above 0."""
    return cut_where(trees, lambda scores: binary_proba(trees, link, scores)[:, 1] <= 0.5)

"""The link functions that libraries share, from the trees' score to a probability or a prediction. None decreases."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from treeproof.model.trees import Trees

# From the second class's scores to the model's own output, in its own precision. A prediction is in column 1.
Link = Callable[[Trees, np.ndarray], np.ndarray]


def both_classes(second: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - second, second])


def _margins(trees: Trees, scores: np.ndarray) -> np.ndarray:
    return np.asarray(scores / trees.divisor, np.float32 if trees.float32 else np.float64)


def identity(trees: Trees, scores: np.ndarray) -> np.ndarray:
    return both_classes(_margins(trees, scores))


def step(trees: Trees, scores: np.ndarray) -> np.ndarray:
    return both_classes(_margins(trees, 1.0 * (scores > 0)))


def sigmoid(trees: Trees, scores: np.ndarray) -> np.ndarray:
    return both_classes(expit(trees.slope * _margins(trees, scores)))


def exponential(trees: Trees, scores: np.ndarray) -> np.ndarray:
    return both_classes(np.exp(_margins(trees, scores)))


def softplus(trees: Trees, scores: np.ndarray) -> np.ndarray:
    return both_classes(np.log1p(np.exp(_margins(trees, scores))))


def signed_square(trees: Trees, scores: np.ndarray) -> np.ndarray:
    return both_classes(_margins(trees, scores) * abs(_margins(trees, scores)))

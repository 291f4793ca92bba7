"""Adversarial training of boosted trees (Calzavara, Lucchese and Tolomei, 2019)."""

import math
from dataclasses import dataclass

import numpy as np

from treeproof._support.compiled import compiled, helper
from treeproof._support.validation import require
from treeproof.attacks.margins import Margins
from treeproof.defences.adversarial.base import AttackedBooster, Batch, logistic_batch, logistic_loss
from treeproof.defences.adversarial.objective import Objective, evaluate


@dataclass(eq=False, repr=False, kw_only=True)
class AdversarialTrainingClassifier(AttackedBooster):
    """Binary LightGBM that minimises each row's worst logistic loss over its perturbations, or a smooth maximum.

    Parameters
    ----------
    threat : Rules, Changes, Box or Ball
        Its perturbations are all listed, so a box or a ball must move few columns.
    temperature : float
        At T, a row's loss is `T * log(sum(exp(loss / T)))`. That is the paper's equation 3 at T = 1, and the hard
        maximum of its equation 2 at T = 0.
    objective : callable, optional
        Your own loss, in place of that one and of `sample`. ``objective(margins, y)`` is called for each group of rows
        with equally many perturbations. `margins` has a line for each row, with the row's own margin first, and `y`
        has their labels as 0 and 1. It returns each row's loss, and the gradient and hessian of each margin.
        A tree is fitted to the perturbations for which either of those is not 0.
    sample : bool
        Above T = 0, fit each tree to one perturbation of each row, drawn by its softmax, and not to all of them.
    n_estimators, learning_rate, num_leaves, min_child_samples, reg_lambda, n_jobs
        As in LightGBM.
    n_iter_no_change, validation_fraction
        Stop after this many rounds without a lower objective on attacked validation rows, which are this share of
        the rows unless `fit` is given others. With `n_iter_no_change=None`, every tree is kept.
    random_state : int, RandomState or None
        Seeds the validation split and `sample`.

    Attributes
    ----------
    n_estimators_, n_perturbations_ : int
        The number of trees kept, and of perturbations of the training rows.
    validation_loss_ : ndarray
        The objective on the validation rows after each round, if there were any.

    Examples
    --------
    >>> from treeproof import Ball, defences
    >>> model = defences.AdversarialTrainingClassifier(Ball(1)).fit([[0], [5]] * 30, [0, 1] * 30)
    >>> model.predict([[0], [5]])
    array([0, 1])
    """

    temperature: float = 0.0
    objective: Objective | None = None
    sample: bool = True

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check_number("temperature", 0)
        require(self.objective is None or callable(self.objective), "The objective is a function", self.objective)

    def _fit_batch(self, state: Margins, rng: np.random.RandomState) -> Batch:
        if self.objective:
            return evaluate(self.objective, state)[1]
        return soft_batch(state, self.temperature, rng if self.sample else None)

    def _fit_loss(self, state: Margins) -> float:
        losses = evaluate(self.objective, state)[0] if self.objective else soft_loss(state, self.temperature)
        return float(losses.mean())


def soft_loss(state: Margins, temperature: float) -> np.ndarray:
    """Each row's LogSumExp of its perturbations' losses."""
    worst = logistic_loss(state.margins[state.worst], state.y)
    if temperature == 0:
        return worst
    weights = _weights(state.margins, state.listed.start, state.worst, state.y, float(temperature))
    return worst + temperature * np.log(np.add.reduceat(weights, state.own))


def soft_batch(state: Margins, temperature: float, rng: np.random.RandomState | None = None) -> Batch:
    """The gradient of `soft_loss` for each perturbation, or with `rng` an unbiased sample of it.

    The hessian is the softmax times the logistic loss's own. It leaves out the softmax's curvature, which
    is zero when a row's perturbations move together, as those that share a leaf do.
    """
    if temperature == 0:
        return logistic_batch(state.worst, state.margins[state.worst], state.y)
    rows = (state.margins, state.listed.start, state.worst, state.y, float(temperature))
    if rng is not None:
        drawn = _draw(*rows, rng.randint(2**31))
        return logistic_batch(drawn, state.margins[drawn], state.y)
    return Batch(None, *_derivatives(state.margins, state.listed.start, state.y, _weights(*rows)))


@helper(inline=True)
def _softplus(x: float) -> float:
    return x if x > 40 else math.log1p(math.exp(x))


@compiled()
def _weights(
    margins: np.ndarray, start: np.ndarray, worst: np.ndarray, y: np.ndarray, temperature: float
) -> np.ndarray:
    """Each perturbation's exp(loss / temperature), as a share of the largest in its row."""
    weights = np.empty(len(margins))
    for i in range(len(y)):
        sign = 1 - 2 * y[i]
        top, last, weight = _softplus(sign * margins[worst[i]]), math.nan, 0.0
        for p in range(start[i], start[i + 1]):
            if margins[p] != last:
                last, weight = margins[p], math.exp((_softplus(sign * margins[p]) - top) / temperature)
            weights[p] = weight
    return weights


@compiled()
def _derivatives(margins: np.ndarray, start: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The gradient and the hessian of each perturbation, as the two rows of one array."""
    both = np.empty((2, len(margins)), np.float32)
    gradient, hessian = both[0], both[1]
    for i in range(len(y)):
        total = 0.0
        for p in range(start[i], start[i + 1]):
            total += weights[p]
        for p in range(start[i], start[i + 1]):
            share, proba = weights[p] / total, 1 / (1 + math.exp(-margins[p]))
            gradient[p], hessian[p] = share * (proba - y[i]), share * proba * (1 - proba)
    return both


@compiled()
def _draw(
    margins: np.ndarray, start: np.ndarray, worst: np.ndarray, y: np.ndarray, temperature: float, seed: int
) -> np.ndarray:
    """One perturbation of each row, by its softmax. Rejection sampling needs few of the weights."""
    np.random.seed(seed)  # Numba's own generator for this thread, not NumPy's
    drawn = np.empty(len(y), np.int64)
    for i in range(len(y)):
        sign = 1 - 2 * y[i]
        top = _softplus(sign * margins[worst[i]])
        while True:
            drawn[i] = start[i] + int(np.random.random() * (start[i + 1] - start[i]))
            if not math.exp((_softplus(sign * margins[drawn[i]]) - top) / temperature) < np.random.random():
                break
    return drawn

"""Adversarial training of boosted trees (Calzavara, Lucchese and Tolomei, 2019)."""

import math
from typing import Any

import numpy as np

from paperlib.attacks.exhaustive import Margins
from paperlib.compiled import compiled
from paperlib.defences.attacked_booster import AttackedBooster, logistic_batch, logistic_loss
from paperlib.defences.lightgbm_rounds import Batch
from paperlib.threats.allowed import Threat


class AdversarialTrainingClassifier(AttackedBooster):
    """LightGBM that minimises each row's worst logistic loss over its perturbations, or a smooth stand-in.

    A row's loss is `T * log(sum(exp(loss / T)))` at `temperature` T. That is the paper's equation 3 at T = 1,
    and the hard maximum of its equation 2 at T = 0. Above 0, each tree is fitted to all perturbations,
    weighted by their softmax. With `sample`, it is fitted to one for each row, drawn by those weights.

    Training stops after `n_iter_no_change` rounds without a better loss on attacked validation rows. The
    other parameters are LightGBM's. `ensemble_` is the fitted model, and `to_lightgbm()` its booster.
    """

    def __init__(
        self,
        threat: Threat,
        *,
        temperature: float = 0.0,
        sample: bool = True,
        n_estimators: int = 500,
        learning_rate: float = 0.05,
        num_leaves: int = 24,
        min_child_samples: int = 20,
        reg_lambda: float = 10.0,
        n_iter_no_change: int | None = 50,
        validation_fraction: float | None = 0.1,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            threat,
            n_estimators=n_estimators,
            learning_rate=learning_rate,
            num_leaves=num_leaves,
            min_child_samples=min_child_samples,
            reg_lambda=reg_lambda,
            n_iter_no_change=n_iter_no_change,
            validation_fraction=validation_fraction,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.temperature = temperature
        self.sample = sample

    def _check_parameters(self) -> None:
        super()._check_parameters()
        self._check_number("temperature", 0)

    def _batch(self, state: Margins, rng: np.random.RandomState) -> Batch:
        return soft_batch(state, self.temperature, rng if self.sample else None)

    def _loss(self, state: Margins) -> float:
        return float(soft_loss(state, self.temperature).mean())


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


@compiled(inline=True)
def _softplus(x: float) -> float:
    return x if x > 40 else math.log1p(math.exp(x))


@compiled()
def _weights(margins: np.ndarray, start: np.ndarray, worst: np.ndarray, y: np.ndarray, heat: float) -> np.ndarray:
    """exp(loss / heat), as a share of the row's largest."""
    weights = np.empty(len(margins))
    for i in range(len(y)):
        sign = 1 - 2 * y[i]
        top, last, weight = _softplus(sign * margins[worst[i]]), math.nan, 0.0
        for p in range(start[i], start[i + 1]):
            if margins[p] != last:
                last, weight = margins[p], math.exp((_softplus(sign * margins[p]) - top) / heat)
            weights[p] = weight
    return weights


@compiled()
def _derivatives(margins: np.ndarray, start: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The gradients in one row, and the hessians in another."""
    both = np.empty((2, len(margins)), np.float32)
    gradient, hessian = both[0], both[1]
    for i in range(len(y)):
        total = 0.0
        for p in range(start[i], start[i + 1]):
            total += weights[p]
        for p in range(start[i], start[i + 1]):
            share, chance = weights[p] / total, 1 / (1 + math.exp(-margins[p]))
            gradient[p], hessian[p] = share * (chance - y[i]), share * chance * (1 - chance)
    return both


@compiled()
def _draw(
    margins: np.ndarray, start: np.ndarray, worst: np.ndarray, y: np.ndarray, heat: float, seed: int
) -> np.ndarray:
    """One perturbation of each row, by its softmax. Rejection sampling needs few of the weights."""
    np.random.seed(seed)  # Numba's own generator for this thread, not NumPy's
    drawn = np.empty(len(y), np.int64)
    for i in range(len(y)):
        sign = 1 - 2 * y[i]
        top = _softplus(sign * margins[worst[i]])
        while True:
            drawn[i] = start[i] + int(np.random.random() * (start[i + 1] - start[i]))
            if not math.exp((_softplus(sign * margins[drawn[i]]) - top) / heat) < np.random.random():
                break
    return drawn

"""Adversarial boosting (Kantchelian, Tygar and Joseph, 2016)."""

import numpy as np

from treeproof.attacks.margins import Margins
from treeproof.defences.adversarial.base import AttackedBooster, Batch, logistic_batch, logistic_loss


class AdversarialBoostingClassifier(AttackedBooster):
    """Binary LightGBM that fits each tree to the training rows, and to the worst perturbation of each that can move.

    If only one class attacks, that class counts twice.

    Parameters
    ----------
    threat, n_estimators, learning_rate, num_leaves, min_child_samples, reg_lambda
        As in `AdversarialTrainingClassifier`.
    n_iter_no_change, validation_fraction, random_state, n_jobs
        Likewise, and so are the fitted attributes.

    Examples
    --------
    >>> from treeproof import Ball, defences
    >>> model = defences.AdversarialBoostingClassifier(Ball(1)).fit([[0], [5]] * 30, [0, 1] * 30)
    >>> model.predict([[0], [5]])
    array([0, 1])
    """

    def _fit_batch(self, state: Margins, rng: np.random.RandomState) -> Batch:
        which, y = _augmented(state)
        return logistic_batch(which, state.margins[which], y)

    def _fit_loss(self, state: Margins) -> float:
        which, y = _augmented(state)
        return float(logistic_loss(state.margins[which], y).mean())


def _augmented(state: Margins) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the clean rows and of their worst perturbations, and the label of each."""
    moves = state.listed.sizes > 1
    return np.sort(np.append(state.own, state.worst[moves])), np.repeat(state.y, 1 + moves)

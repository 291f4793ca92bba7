"""The two boosters that the code of Calzavara, Lucchese and Tolomei (2019) runs, where it differs from their paper."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from treeproof.defences import AdversarialBoostingClassifier
from treeproof.extend import AttackedBooster, Batch, Margins, Table, compiled, logistic_loss, perturb


class AuthorsBoostingClassifier(AdversarialBoostingClassifier):
    """Adversarial boosting as the authors' code runs it. This is only for reproducing their Census experiment.

    Derivatives are divided by the number of rows, and a row's worst perturbation is never the row itself.
    To train a model of your own, use `AdversarialBoostingClassifier`.

    Parameters
    ----------
    threat, n_estimators, learning_rate, num_leaves, min_child_samples, reg_lambda
        As in `AdversarialTrainingClassifier`.
    n_iter_no_change, validation_fraction, random_state, n_jobs
        Likewise, and so are the fitted attributes.

    Examples
    --------
    >>> from paperlib import Rules, defences
    >>> model = defences.AuthorsBoostingClassifier(Rules([], budget=0)).fit([[0], [5]] * 30, [0, 1] * 30)
    >>> model.predict([[0], [5]])
    array([0, 1])
    """

    def _fit_rows_to_bin(self, table: Table, attacks: np.ndarray, rng: np.random.RandomState) -> Table:
        """LightGBM, given an augmented training set, takes thresholds from the perturbed rows too."""
        listed = perturb(self.threat, table, attacks)
        drawn = listed.values((listed.start[:-1] + rng.randint(listed.sizes))[attacks])
        return replace(table, values=np.vstack([table.values, drawn]))

    def _fit_batch(self, state: Margins, rng: np.random.RandomState) -> Batch:
        others = _worst_other(state.margins, state.listed.start, state.worst, state.y)
        which, gradient, hessian = super()._fit_batch(replace(state, worst=others), rng)
        return Batch(which, gradient / len(gradient), hessian / len(gradient))


@compiled()
def _worst_other(margins: np.ndarray, start: np.ndarray, worst: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each row's worst perturbation other than itself, if it has any."""
    others = worst.copy()
    for i in range(len(y)):
        if worst[i] == start[i]:
            for p in range(start[i] + 1, start[i + 1]):
                if others[i] == start[i] or (1 - 2 * y[i]) * (margins[p] - margins[others[i]]) > 0:
                    others[i] = p
    return others


@dataclass(eq=False, repr=False, kw_only=True)
class AuthorsTrainingClassifier(AttackedBooster):
    """What the authors' code runs in place of their equation 3. This is only for reproducing their Census experiment.

    It is fitted to the clean rows alone. Its gradient mixes the plain one with
    -y exp(-y h(x)) / max_z (1 + exp(-y h(z))). To train a model of your own, use `AdversarialTrainingClassifier`.

    Parameters
    ----------
    threat, n_estimators, learning_rate, num_leaves, min_child_samples, reg_lambda
        As in `AdversarialTrainingClassifier`.
    n_iter_no_change, validation_fraction, random_state, n_jobs
        Likewise, and so are the fitted attributes.
    alpha : float, default 0.5
        The share of the gradient that is not the plain one. The published models have 0.5.

    Examples
    --------
    >>> from paperlib import Ball, defences
    >>> model = defences.AuthorsTrainingClassifier(Ball(1)).fit([[0], [5]] * 30, [0, 1] * 30)
    >>> model.predict([[0], [5]])
    array([0, 1])
    """

    alpha: float = 0.5

    def _fit_batch(self, state: Margins, rng: np.random.RandomState) -> Batch:
        sign = 2 * state.y - 1
        own, worst = sign * state.margins[state.own], sign * state.margins[state.worst]
        sizes, scale = np.array([expit(-own), np.exp(-own - np.logaddexp(0, -worst))]), 100 / len(sign)
        return Batch(state.own, -scale * sign * self._fit_mix(sizes), scale * self._fit_mix(sizes * (1 - sizes)))

    def _fit_loss(self, state: Margins) -> float:
        """The formula is no loss's gradient. Early stopping watches the same mix of the plain and the worst loss."""
        return float(self._fit_mix(logistic_loss(state.margins[np.stack([state.own, state.worst])], state.y)).mean())

    def _fit_mix(self, plain_and_attacked: np.ndarray) -> np.ndarray:
        self._check_number("alpha", 0, 1)
        return (1 - self.alpha) * plain_and_attacked[0] + self.alpha * plain_and_attacked[1]

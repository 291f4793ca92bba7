"""The two boosters that the code of Calzavara, Lucchese and Tolomei (2019) runs, where it differs from their paper."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from paperlib.attacks.exhaustive import Margins
from paperlib.compiled import compiled
from paperlib.data.table import Table
from paperlib.defences.adversarial_boosting import AdversarialBoostingClassifier
from paperlib.defences.attacked_booster import AttackedBooster
from paperlib.defences.lightgbm_rounds import Batch
from paperlib.threats.perturbations import perturb


class AuthorsBoostingClassifier(AdversarialBoostingClassifier):
    """Adversarial boosting as in the authors' code.

    Derivatives are divided by the number of rows, and a row's worst perturbation is never the row itself.
    """

    def _rows_to_bin(self, table: Table, attacks: np.ndarray, rng: np.random.RandomState) -> Table:
        """LightGBM, given an augmented training set, takes thresholds from the perturbed rows too."""
        listed = perturb(self.threat, table, attacks)
        drawn = listed.values((listed.start[:-1] + rng.randint(listed.sizes))[attacks])
        return replace(table, values=np.vstack([table.values, drawn]))

    def _batch(self, state: Margins, rng: np.random.RandomState) -> Batch:
        others = _worst_other(state.margins, state.listed.start, state.worst, state.y)
        which, gradient, hessian = super()._batch(replace(state, worst=others), rng)
        return Batch(which, gradient / len(gradient), hessian / len(gradient))


@compiled()
def _worst_other(margins: np.ndarray, start: np.ndarray, worst: np.ndarray, y: np.ndarray) -> np.ndarray:
    others = worst.copy()
    for i in range(len(y)):
        if worst[i] == start[i]:
            for p in range(start[i] + 1, start[i + 1]):
                if others[i] == start[i] or (1 - 2 * y[i]) * (margins[p] - margins[others[i]]) > 0:
                    others[i] = p
    return others


class AuthorsTrainingClassifier(AttackedBooster):
    """What the authors' code runs in place of equation 3. It is fitted to the unperturbed rows alone.

    Half of its gradient is the plain one, and half is -y exp(-y h(x)) / max_z (1 + exp(-y h(z))).
    """

    def _batch(self, state: Margins, rng: np.random.RandomState) -> Batch:
        sign = 2 * state.y - 1
        own, worst = sign * state.margins[state.own], sign * state.margins[state.worst]
        sizes = np.array([expit(-own), np.exp(-own - np.logaddexp(0, -worst))])
        scale = 100 / len(sign)
        return Batch(state.own, -scale * sign * sizes.mean(axis=0), scale * (sizes * (1 - sizes)).mean(axis=0))

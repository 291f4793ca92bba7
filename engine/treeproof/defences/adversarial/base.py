"""What adversarial training and adversarial boosting share. They differ in each round's rows and in their loss."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.special import expit, logit
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from treeproof.attacks.margins import Margins
from treeproof.defences.base import RobustClassifier
from treeproof.importers.prepare import as_ensemble
from treeproof.tables.table import Table
from treeproof.threats import Threat, check_threat
from treeproof.threats.perturbations import perturb
from treeproof.types import Labels, TableLike

if TYPE_CHECKING:
    import lightgbm

    from treeproof.defences.adversarial.lightgbm_rounds import LightGBMRounds

MAX_LEAVES = 131_072  # LightGBM's limit


class Batch(NamedTuple):
    """What one tree is fitted to."""

    which: np.ndarray | None  # ascending positions among the perturbations, or None for all
    gradient: np.ndarray
    hessian: np.ndarray


def logistic_loss(margins: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, (1 - 2 * y) * margins)


def logistic_batch(which: np.ndarray | None, margins: np.ndarray, y: np.ndarray) -> Batch:
    proba = expit(margins)
    return Batch(which, proba - y, proba * (1 - proba))


@dataclass(eq=False, repr=False, kw_only=True)
class AttackedBooster(RobustClassifier):
    """A binary LightGBM model, boosted while the margins of all perturbations are kept up to date."""

    n_estimators: int = 500
    learning_rate: float = 0.05
    num_leaves: int = 24
    min_child_samples: int = 20
    reg_lambda: float = 10.0
    n_iter_no_change: int | None = 50
    validation_fraction: float | None = 0.1
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None

    _binary_only = True

    def _fit_batch(self, state: Margins, rng: np.random.RandomState) -> Batch:
        """The rows, gradients and hessians for the next tree."""
        raise NotImplementedError

    def _fit_loss(self, state: Margins) -> float:
        """The objective, as a mean over rows."""
        raise NotImplementedError

    def _fit_rows_to_bin(self, table: Table, attacks: np.ndarray, rng: np.random.RandomState) -> Table:
        """Thresholds come from the training rows alone, so that no tree can single out the attacker's steps."""
        return table

    def fit(self, X: TableLike, y: Labels, *, X_val: TableLike | None = None, y_val: Labels | None = None) -> Self:
        """Boost until the objective on attacked validation rows stops falling, and keep the best round.

        Parameters
        ----------
        X, y
            The rows and their labels, of two classes. A DataFrame may hold categories, text and missing values.
        X_val, y_val : optional
            The validation rows. Without them, `validation_fraction` of `X` is held out.

        Returns
        -------
        self
            With `classes_`, and the fitted trees as `ensemble_`.
        """
        from treeproof.defences.adversarial.lightgbm_rounds import LightGBMRounds, values_to_bin

        self._check_parameters()
        rng = check_random_state(self.random_state)
        stops = self.n_iter_no_change is not None
        parts = self._split(self._read(X, y), X_val, y_val, self.validation_fraction if stops else None, rng)
        parts = parts if stops else parts[:1]  # validation rows serve only to stop early
        table, labels, _ = parts[0]

        to_bin = self._fit_rows_to_bin(table, self._attackers(labels), rng)
        binned, partitions = values_to_bin(to_bin, _moving_columns(self.threat, table))
        start = float(logit(labels.mean()))
        states = [
            Margins.at(perturb(self.threat, rows, self._attackers(y), partitions), y, start) for rows, y, _ in parts
        ]
        settings = {
            "learning_rate": self.learning_rate,
            "num_leaves": self.num_leaves,
            "min_data_in_leaf": self.min_child_samples,
            "lambda_l2": self.reg_lambda,
            "num_threads": effective_n_jobs(self.n_jobs),
        }
        rounds = LightGBMRounds(states[0].listed, binned, table.columns, **settings)
        texts, losses = self._boost(rounds, states, rng)

        self._booster = rounds.join(texts, start)
        self.n_estimators_, self.validation_loss_ = len(texts), np.array(losses)
        self.n_perturbations_ = len(states[0].margins)
        return self._keep(as_ensemble(self._booster).trees, table)

    def _boost(
        self, rounds: LightGBMRounds, states: list[Margins], rng: np.random.RandomState
    ) -> tuple[list[str], list[float]]:
        """The trees to keep, as text, and each round's validation loss. `states[0]` is for the training rows."""
        texts: list[str] = []
        losses: list[float] = []
        keep = 0
        while len(texts) < self.n_estimators and len(texts) - keep < (self.n_iter_no_change or 1):
            booster = rounds.grow(*self._fit_batch(states[0], rng))
            trees = as_ensemble(booster).trees
            if texts and len(trees.nodes) == 1:  # no split is left
                break
            texts.append(booster.model_to_string())
            for state in states:
                state.add(trees)
            losses.extend(self._fit_loss(state) for state in states[1:])
            keep = int(np.argmin(losses)) + 1 if losses else len(texts)
        return texts[:keep], losses

    def _check_parameters(self) -> None:
        check_threat(self.threat)
        self._check_counts(n_estimators=1, num_leaves=2, min_child_samples=0)
        self._check_number("num_leaves", 2, MAX_LEAVES)
        self._check_number("learning_rate", 0, closed="neither")
        self._check_number("reg_lambda", 0)
        self._check_counts(n_iter_no_change=1, or_none=True)
        if self.validation_fraction is not None:
            self._check_number("validation_fraction", 0, 1, closed="neither")

    def decision_function(self, X: TableLike) -> np.ndarray:
        """Give each row's margin, which is the log-odds of `classes_[1]`.

        Parameters
        ----------
        X : table
            As in `predict`.

        Returns
        -------
        ndarray of shape (rows,)
        """
        X = self._checked(X)
        return self.ensemble_.scores(self.ensemble_.read(X).values)[:, 1]

    def to_lightgbm(self) -> lightgbm.Booster:
        """Export the model, for use without this package.

        Returns
        -------
        lightgbm.Booster
            It predicts the probability of `classes_[1]`, and takes columns by position and text as `category`.
        """
        from treeproof.defences.export import store_categories

        check_is_fitted(self, "ensemble_")
        return store_categories(copy.deepcopy(self._booster), self.ensemble_.columns)


def _moving_columns(threat: Threat, table: Table) -> list[int]:
    """The columns that some row can change."""
    variables = threat.allowed_moves(table).variables(table)
    return [
        j for variable in variables if variable.count_states(table.values, None).max() > 1 for j in variable.columns
    ]

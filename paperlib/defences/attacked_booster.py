"""What adversarial training and adversarial boosting share: all but the rows and the loss of a round."""

import copy
import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from scipy.special import expit, logit
from sklearn.model_selection import train_test_split
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted

from paperlib.attacks.exhaustive import Margins
from paperlib.data.table import Table
from paperlib.defences.base import RobustClassifier
from paperlib.defences.lightgbm_rounds import Batch, Grower, bins, stitch
from paperlib.ensemble import Ensemble
from paperlib.importers import as_ensemble
from paperlib.threats.allowed import Threat, attackers
from paperlib.threats.perturbations import perturb

if TYPE_CHECKING:
    import lightgbm

MAX_LEAVES = 131_072  # LightGBM's limit
MIN_HELD_OUT = 5  # rows of each class; with fewer, nothing is held out and every round is kept


def logistic_loss(margins: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, (1 - 2 * y) * margins)


def logistic_batch(which: np.ndarray | None, margins: np.ndarray, y: np.ndarray) -> Batch:
    chance = expit(margins)
    return Batch(which, chance - y, chance * (1 - chance))


class AttackedBooster(RobustClassifier):
    """A binary LightGBM model, boosted while the margins of all perturbations are kept up to date."""

    _binary_only = True

    def __init__(
        self,
        threat: Threat,
        *,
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
        self.threat = threat
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.num_leaves = num_leaves
        self.min_child_samples = min_child_samples
        self.reg_lambda = reg_lambda
        self.n_iter_no_change = n_iter_no_change
        self.validation_fraction = validation_fraction
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _batch(self, state: Margins, rng: np.random.RandomState) -> Batch:
        """The rows, gradients and hessians for the next tree."""
        raise NotImplementedError

    def _loss(self, state: Margins) -> float:
        """The objective, as a mean over rows."""
        raise NotImplementedError

    def _rows_to_bin(self, table: Table, attacks: np.ndarray, rng: np.random.RandomState) -> Table:
        """Thresholds come from the training rows alone, so that no tree can single out the attacker's steps."""
        return table

    def fit(self, X: Any, y: Any, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Boost until the objective on attacked validation rows stops falling, and keep the best round.

        Those rows are `X_val` and `y_val`, or else `validation_fraction` of `X`.
        """
        self._check_parameters()
        rng = check_random_state(self.random_state)
        table, y = self._read(X, y)
        columns, named = table.columns, not table.is_array
        (table, y), *held_out = self._split(table, y, X_val, y_val, rng)

        attacks = attackers(self.threat, self.classes_, self.classes_)  # for each class
        binned, partitions = bins(self._rows_to_bin(table, attacks[y], rng), _moves(self.threat, table))
        start = float(logit(y.mean()))
        states = [
            Margins.at(perturb(self.threat, rows, attacks[labels], partitions), labels, start)
            for rows, labels in [(table, y), *held_out]
        ]
        params = {
            "learning_rate": self.learning_rate,
            "num_leaves": self.num_leaves,
            "min_data_in_leaf": self.min_child_samples,
            "lambda_l2": self.reg_lambda,
            "num_threads": effective_n_jobs(self.n_jobs),
        }
        texts, losses = self._boost(Grower(states[0].listed, binned, columns, params), states, rng)

        self._booster = stitch(texts, start, columns)
        self.n_estimators_, self.validation_loss_ = len(texts), np.array(losses)
        self.n_perturbations_ = len(states[0].margins)
        self.ensemble_ = Ensemble(as_ensemble(self._booster).trees, columns, self.classes_, named)
        return self

    def _boost(
        self, grower: Grower, states: list[Margins], rng: np.random.RandomState
    ) -> tuple[list[str], list[float]]:
        """The trees to keep, as text, and the validation loss after each round."""
        texts: list[str] = []
        losses: list[float] = []
        keep = 0
        while len(texts) < self.n_estimators and len(texts) - keep < (self.n_iter_no_change or 1):
            booster = grower.grow(self._batch(states[0], rng))
            trees = as_ensemble(booster).trees
            if texts and len(trees.nodes) == 1:  # no split is left
                break
            texts.append(booster.model_to_string())
            for state in states:
                state.add(trees)
            losses.extend(self._loss(state) for state in states[1:])
            keep = int(np.argmin(losses)) + 1 if losses else len(texts)
        return texts[:keep], losses

    def _read(self, X: Any, y: Any) -> tuple[Table, np.ndarray]:
        """The table, and labels 0 and 1."""
        table, y = super()._read(X, y)
        self.classes_, y = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            found = "one class" if len(self.classes_) == 1 else f"{len(self.classes_)} classes"
            raise ValueError(f"Only binary classification is supported, and y has {found}.")
        return replace(table, columns=tuple(replace(c, allows_unseen=True) for c in table.columns)), y

    def _split(
        self, table: Table, y: np.ndarray, X_val: Any, y_val: Any, rng: np.random.RandomState
    ) -> list[tuple[Table, np.ndarray]]:
        """The training rows, and then the validation rows if there are any."""
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val go together; pass both or neither.")
        if self.n_iter_no_change is None:
            return [(table, y)]
        if X_val is not None:
            rows = Table.of(X_val, table.columns, named=not table.is_array)
            labels = pd.Index(self.classes_).get_indexer(column_or_1d(y_val))
            check_consistent_length(rows.values, labels)
            if (labels < 0).any():
                raise ValueError(f"y_val has a label that is not among y's {self.classes_.tolist()}.")
            return [(table, y), (rows, labels)]
        share = self.validation_fraction or 0
        if np.bincount(y).min() * min(share, 1 - share) < MIN_HELD_OUT:
            return [(table, y)]
        parts = train_test_split(np.arange(len(y)), test_size=share, stratify=y, random_state=rng)
        return [(table.take(part), y[part]) for part in parts]

    def _check_parameters(self) -> None:
        if not hasattr(self.threat, "allowed_moves"):
            raise TypeError(f"The threat should be a Ball, a Box or Rules, not {self.threat!r}.")
        self._check_counts(n_estimators=1, num_leaves=2, min_child_samples=0)
        self._check_number("num_leaves", 2, MAX_LEAVES)
        self._check_number("learning_rate", 0, closed="neither")
        self._check_number("reg_lambda", 0)
        if self.n_iter_no_change is not None:
            self._check_counts(n_iter_no_change=1)
        if self.validation_fraction is not None:
            self._check_number("validation_fraction", 0, 1, closed="neither")

    def decision_function(self, X: Any) -> np.ndarray:
        X = self._checked(X)
        return self.ensemble_.scores(self.ensemble_.read(X).values)[:, 1]

    def to_lightgbm(self) -> "lightgbm.Booster":
        """An ordinary booster, whose `predict` is the probability of `classes_[1]`. It needs no paperlib.

        As with any booster, columns go by position, and text columns must have the dtype `category`.
        """
        check_is_fitted(self, "ensemble_")
        booster = copy.deepcopy(self._booster)
        worded = [column for column in self.ensemble_.columns if column.categories is not None]
        for column in worded:
            try:
                json.dumps(column.categories)
            except TypeError:
                raise TypeError(
                    f"LightGBM cannot store the categories of {column.name!r}; make them text or numbers."
                ) from None
        booster.pandas_categorical = [list(column.categories or ()) for column in worded]
        return booster


def _moves(threat: Threat, table: Table) -> np.ndarray:
    """Which columns some row can change."""
    prices = threat.allowed_moves(table)
    moves = np.asarray((prices.low < prices.high).any(axis=0))
    for choice in prices.choices:
        moves[list(choice.columns)] = len(choice.rows) > len(table)
    return moves

"""Boosting on each row's exact worst case, with trees that are single boxes."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from treeproof._support.validation import error_prefix, is_finite
from treeproof.defences.base import IntervalClassifier, LabelledRows
from treeproof.defences.robust_boosting.booster import BoxBooster, Settings
from treeproof.model.evaluation import leaf_counts
from treeproof.model.trees import LOGISTIC, SOFTMAX, join
from treeproof.tables.table import Table
from treeproof.types import Labels, TableLike

if TYPE_CHECKING:
    import lightgbm


@dataclass(eq=False, repr=False)
class RobustBoostingClassifier(IntervalClassifier):
    """Boosted trees that are trained on each row's exact worst case. Each tree is a single box.

    Parameters
    ----------
    threat : Ball, Box or Changes
        A ball's norm must be "inf". The budget and the cap of `Changes` hold in training too.
    clean_weight : float
        The share of the loss that is on the clean rows. Raise it for clean accuracy, and lower it for robust accuracy.
    n_estimators, max_depth
        The most rounds, and the most sides of a box. A side is added only if it gains more than noise would.
    learning_rate, caution
        The share of each Newton step that is taken, after shrinking it by `caution` standard errors. That drops the
        trees that the training rows do not support. The log loss halves this rate and doubles this caution.
    random_state : int, RandomState or None
        Seeds the random first sides, which find pairs of splits that pay only together, and all other draws.
    loss : {"log", "bounded"}
        The log loss gives probabilities, and serves a rare class or a cut-off of your own. The bounded loss aims only
        at accuracy under attack. It gives up on rows that it cannot save, and its `predict_proba` is no probability.
    class_weight : mapping or "balanced", optional
        Multiplies the weight of each class's rows. The probabilities are then those of a table with that mix.
    monotone_constraints : mapping or list, optional
        For each column, 1 if the second of two classes may only grow more probable with it, -1 if less, or 0.
    n_iter_no_change, validation_fraction
        Hold out this share of the rows, and stop after this many rounds without a lower loss on them under attack.
        The bounded loss starts to count after 30% of `n_estimators`. By default no row is held out.
    max_features : float
        The share of the columns, drawn at random, among which each box is sought. Lower it for speed on a wide table.
    decay : float
        All trees shrink by this share for each round, so that later ones can replace them. Try 0.003 with thousands of
        rounds on a large table.

    Attributes
    ----------
    n_estimators_ : int
        The number of rounds kept.
    validation_loss_ : ndarray
        The loss on the held-out rows after each round, if there were any.

    Examples
    --------
    >>> from treeproof import Ball, defences, verify
    >>> X, y = [[0], [5]] * 30, [0, 1] * 30
    >>> verify(defences.RobustBoostingClassifier(Ball(2)).fit(X, y), X, y, Ball(2)).robust_accuracy
    (1.0, 1.0)
    """

    clean_weight: float = 0.25
    n_estimators: int = 300
    max_depth: int = 6
    learning_rate: float = 0.7
    caution: float = 1.0
    random_state: int | np.random.RandomState | None = 0
    _: KW_ONLY
    loss: Literal["log", "bounded"] = "log"
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None
    monotone_constraints: Mapping[Any, int] | Sequence[int] | None = None
    n_iter_no_change: int | None = None
    validation_fraction: float = 0.2
    max_features: float = 1.0
    decay: float = 0.0

    def fit(
        self,
        X: TableLike,
        y: Labels,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: TableLike | None = None,
        y_val: Labels | None = None,
    ) -> Self:
        """Train against the threat.

        Parameters
        ----------
        X, y
            The rows and their labels. A DataFrame may hold categories, text and missing values.
        sample_weight : array-like, optional
            A weight counts as that many rows. Weights that average less than 1 are scaled up to average 1.
        X_val, y_val : optional
            Held-out rows, in place of `validation_fraction` of `X`. The round that is best on them is kept.

        Returns
        -------
        self
            With `classes_`, and the fitted trees as `ensemble_`.
        """
        self._check_parameters()
        rows, rng = self._read(X, y, sample_weight), check_random_state(self.random_state)
        seed, share = rng.randint(2**31 - 1), self.validation_fraction if self.n_iter_no_change else None
        parts = self._split(rows, X_val, y_val, share, rng)
        if share and len(parts) == 1:
            message = (
                "A class has too few rows to hold some out, so training does not stop early. Pass X_val and y_val."
            )
            warnings.warn(message, stacklevel=2)
        class_weights = self._class_weights(parts[0])
        parts = [part._replace(weight=part.weight * class_weights[part.y]) for part in parts]
        intervals = self._intervals(parts[0])
        held_out = self._intervals(parts[1], intervals) if len(parts) > 1 else None
        if self.clean_weight == 1:
            intervals.attacks = np.zeros_like(intervals.attacks)
        directions = self._directions(rows.table)[[axis.column for axis in intervals.axes]]
        settings = Settings(*(getattr(self, name) for name in Settings._fields))
        booster = BoxBooster(settings, intervals, held_out, directions, class_weights, np.random.default_rng(seed))
        self.n_estimators_, self.validation_loss_ = booster.run(), np.array(booster.losses)
        trees = join(booster.trees(), np.zeros(intervals.n_classes), SOFTMAX if intervals.n_classes > 2 else LOGISTIC)
        self._leaf_counts = leaf_counts(trees, intervals.table.values)
        return self._keep(trees, rows.table)

    def to_lightgbm(self) -> lightgbm.Booster:
        """Export the model, for use without this package.

        Returns
        -------
        lightgbm.Booster
            It has the same raw scores, bit for bit, and the node counts that `pred_contrib` and SHAP need. It takes the
            training table's columns in their order, and any that held text or categories as the dtype `category`.
        """
        from treeproof.defences.export import to_lightgbm

        check_is_fitted(self, "ensemble_")
        return to_lightgbm(self.ensemble_, self._leaf_counts)

    def _upgrade(self) -> None:
        """A model of version 1 has the bounded loss, and no counts of its training rows."""
        self.__dict__ = {"loss": "bounded", "_leaf_counts": None} | vars(self)

    def _check_parameters(self) -> None:
        self._check_counts(n_estimators=1, max_depth=1)
        self._check_counts(n_iter_no_change=1, or_none=True)
        self._check_number("clean_weight", 0, 1)
        self._check_number("learning_rate", 0, 2, closed="right")
        self._check_number("caution", 0)
        self._check_number("validation_fraction", 0, 1, closed="neither")
        self._check_number("decay", 0, 1, closed="left")
        self._check_number("max_features", 0, 1, closed="right")
        if self.loss not in ("bounded", "log"):
            raise ValueError(f"loss is 'bounded' or 'log', not {self.loss!r}.")

    def _class_weights(self, rows: LabelledRows) -> np.ndarray:
        """`class_weight` for each class, scaled so that the training rows keep their total weight."""
        given, totals, classes = self.class_weight, np.bincount(rows.y, rows.weight), self.classes_.tolist()
        if given is None:
            return np.ones(len(classes))
        if isinstance(given, str) and given == "balanced":
            weights = 1 / totals
        elif hasattr(given, "items") and all(k in classes and is_finite(w) and w > 0 for k, w in given.items()):
            weights = np.array([dict(given).get(label, 1) for label in classes], float)
        else:
            raise ValueError(f"class_weight is 'balanced', or maps some of {classes} to weights over 0, not {given!r}.")
        return weights * totals.sum() / (totals @ weights)

    def _directions(self, table: Table) -> np.ndarray:
        """`monotone_constraints`, with an entry for each column."""
        given, directions = self.monotone_constraints, np.zeros(len(table.columns), np.int64)
        if given is None:
            return directions
        with error_prefix("In monotone_constraints,"):
            if hasattr(given, "items"):
                pairs = [(table.position(name), way) for name, way in given.items()]
            elif np.shape(given) == directions.shape:
                pairs = list(enumerate(given))
            else:
                raise ValueError(f"give a mapping by name, or an entry for each of the {len(directions)} columns.")
            for j, way in pairs:
                if way not in (-1, 0, 1):
                    raise ValueError(f"column {table.columns[j].name!r} needs 1, -1 or 0, not {way!r}.")
                if way and table.columns[j].categories is not None:
                    raise ValueError(f"column {table.columns[j].name!r} holds categories. Give it as numbers.")
                directions[j] = way
        if directions.any() and len(self.classes_) > 2:
            raise ValueError(f"monotone_constraints needs two classes, but there are {len(self.classes_)}.")
        return directions

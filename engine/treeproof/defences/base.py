"""What all the robust classifiers share: reading and checking their input, and predicting from `ensemble_`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import train_test_split
from sklearn.utils import Tags, check_array, check_consistent_length, check_scalar, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from treeproof._support.stored import Stored
from treeproof.defences.intervals import Intervals
from treeproof.model.ensemble import Ensemble
from treeproof.model.trees import Trees
from treeproof.tables.column import describe
from treeproof.tables.frames import Source, source_of
from treeproof.tables.table import Table
from treeproof.threats import Threat
from treeproof.types import Labels, TableLike

MIN_HELD_OUT = 5  # rows of each class; with fewer, nothing is held out and every round is kept


class LabelledRows(NamedTuple):
    """Rows to train or to validate on."""

    table: Table
    y: np.ndarray  # positions in `classes_`
    weight: np.ndarray


class DataclassEstimator(Stored):
    """An estimator whose parameters are the fields of a dataclass."""

    def __dask_tokenize__(self) -> tuple[type, Any]:
        """Dask identifies a dataclass by its fields alone, and so would take one fitted model for another."""
        return type(self), vars(self)


@dataclass(eq=False, repr=False)
class RobustClassifier(DataclassEstimator, ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier whose `fit` sets `ensemble_`, which is all that `verify` needs.

    Each subclass is a dataclass too, whose fields are its parameters. It passes `eq=False, repr=False`, to keep
    scikit-learn's own behaviour.
    """

    threat: Threat

    _binary_only = False

    def predict(self, X: TableLike) -> np.ndarray:
        """Predict each row's class.

        Parameters
        ----------
        X : table
            Its columns go by name if it and the training table have names, and otherwise by position.

        Returns
        -------
        ndarray of shape (rows,)
        """
        X = self._checked(X)
        return self.ensemble_.predict(X)

    def predict_proba(self, X: TableLike) -> np.ndarray:
        """Give each row's probabilities, in the order of `classes_`.

        Parameters
        ----------
        X : table
            As in `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)
        """
        X = self._checked(X)
        return self.ensemble_.predict_proba(X)

    def _read(self, X: Any, y: Labels, sample_weight: ArrayLike | None = None) -> LabelledRows:
        """Check the arguments of `fit` and set `classes_`. Rows whose weight is 0 are dropped."""
        source, labels, weight = read_rows(self, X, y, sample_weight)
        table = Table.of(source)
        if not weight.all():
            table, labels, weight = table.take(weight > 0), labels[weight > 0], weight[weight > 0]

        classes, labels = classes_of(labels)
        if len(classes) > 2 and self._binary_only:
            raise ValueError(f"Only binary classification is supported, but there are {len(classes)} classes.")
        self.classes_ = classes
        if isinstance(self.threat, Threat):  # anything else is refused by each learner, in its own words
            self.threat.check(table)
            table = self.threat.with_infinities(table)
        columns = tuple(replace(column, allows_unseen=True) for column in table.columns)
        return LabelledRows(replace(table, columns=columns), labels, weight / min(weight.mean(), 1))

    def _split(
        self, rows: LabelledRows, X_val: TableLike | None, y_val: Labels | None, share: float | None, random_state: Any
    ) -> list[LabelledRows]:
        """The training rows, and then the validation rows if there are any: those given, or else `share` of `rows`."""
        table, y, weight = rows
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val go together; pass both or neither.")
        if X_val is not None:
            given = Table.of(X_val, table.columns, named=not table.is_array)
            labels = pd.Index(self.classes_).get_indexer(column_or_1d(y_val))
            check_consistent_length(given.values, labels)
            if (labels < 0).any():
                raise ValueError(f"y_val has a label that is not among y's {self.classes_.tolist()}.")
            return [rows, LabelledRows(given, labels, np.ones(len(labels)))]
        if not share or np.bincount(y).min() * min(share, 1 - share) < MIN_HELD_OUT:
            return [rows]
        parts = train_test_split(np.arange(len(y)), test_size=share, stratify=y, random_state=random_state)
        return [LabelledRows(table.take(part), y[part], weight[part]) for part in parts]

    def _attackers(self, y: np.ndarray) -> np.ndarray:
        """Whether the attacker may change each row, given its label as a position in `classes_`."""
        return self.threat.attackers(self.classes_, self.classes_)[y]

    def _keep(self, trees: Trees, table: Table) -> Self:
        """Finish `fit`: store the trees as `ensemble_`, with the columns of the training table."""
        self.ensemble_ = Ensemble(trees, table.columns, self.classes_, named=not table.is_array)
        return self

    def _checked(self, X: TableLike) -> TableLike:
        """An array gets scikit-learn's checks. A frame's columns are matched by name later, by the ensemble."""
        check_is_fitted(self, "ensemble_")
        if _is_frame(X) or any(column.categories for column in self.ensemble_.columns):
            return X
        return validate_data(self, X, reset=False, accept_sparse=True, ensure_all_finite="allow-nan")

    def _check_counts(self, *, or_none: bool = False, **least: int) -> None:
        """Refuse each named parameter unless it is an integer of at least the given value."""
        for name, bound in least.items():
            if not (or_none and getattr(self, name) is None):
                check_scalar(getattr(self, name), name, Integral, min_val=bound)

    def _check_number(self, name: str, low: float, high: float = np.inf, closed: str = "both") -> None:
        value = check_scalar(getattr(self, name), name, Real, min_val=low, max_val=high, include_boundaries=closed)
        if not np.isfinite(value):
            raise ValueError(f"{name} must be a finite number, not {value}.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = not self._binary_only
        return tags


class IntervalClassifier(RobustClassifier):
    """Trains against a box, or the box around `Changes`. A subclass defines `_grow`, to turn intervals into trees."""

    def _grow(self, intervals: Intervals) -> Trees:
        raise NotImplementedError

    def fit(self, X: TableLike, y: Labels) -> Self:
        """Train against the threat.

        Parameters
        ----------
        X, y
            The rows and their labels. A DataFrame may hold categories, text and missing values.

        Returns
        -------
        self
            With `classes_`, and the fitted trees as `ensemble_`.
        """
        intervals = self._intervals(self._read(X, y))
        return self._keep(self._grow(intervals), intervals.table)

    def _intervals(self, rows: LabelledRows, training: Intervals | None = None) -> Intervals:
        if not isinstance(self.threat, Threat) or self.threat.is_discrete:
            raise TypeError(
                f"This classifier trains against a Ball, a Box or Changes, not {type(self.threat).__name__}. "
                "For a radius r pass Ball(r); for Rules use AdversarialTrainingClassifier."
            )
        if self.threat.for_box_learners() != self.threat:
            raise ValueError(
                "This classifier trains against a Box or an L-infinity ball, in which each column moves on its own. "
                "The L-infinity ball of the same radius contains the L1 and L2 balls."
            )
        return Intervals(*rows, self.threat, self._attackers(rows.y), training)


def read_rows(
    estimator: BaseEstimator, X: Any, y: Labels, sample_weight: ArrayLike | None = None
) -> tuple[Source, np.ndarray, np.ndarray]:
    """Check the arguments of an estimator's `fit`, and record the columns on it. Gives the rows, labels and weights."""
    if not _is_frame(X):
        X = check_array(X, accept_sparse=True, ensure_all_finite="allow-nan", estimator=estimator)
    source = source_of(X)
    validate_data(estimator, X, y, skip_check_array=True)
    if pd.isna(np.asarray(y, object) if isinstance(y, pd.Series) else np.asarray(y)).any():
        raise ValueError("The labels have missing values (NaN); drop those rows.")
    labels = column_or_1d(y, warn=True)
    check_consistent_length(range(len(source)), labels)
    check_classification_targets(labels)

    weight = np.ones(len(labels)) if sample_weight is None else np.array(sample_weight, np.float64)
    if weight.shape != labels.shape:
        raise ValueError(f"There are {len(labels)} rows, but sample_weight has the shape {weight.shape}.")
    if not (np.isfinite(weight).all() and weight.min() >= 0 and weight.any()):
        raise ValueError("Sample weights must be finite and not negative, and cannot all be zero.")
    return source, labels, weight


def own_table(source: Source) -> Table:
    """Rows by their own dtypes, for a model that is not ours and may take infinities."""
    frame = source.frame(range(len(source.names)))
    columns = [replace(describe(cells), allows_infinite=True) for _, cells in frame.items()]
    return Table.of(source, columns, named=False)


def classes_of(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The classes, and each label's position among them."""
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"Training needs two classes, but the rows have one class: {classes.tolist()}.")
    return classes, codes


def _is_frame(X: Any) -> bool:
    return isinstance(nw.from_native(X, pass_through=True), nw.DataFrame)

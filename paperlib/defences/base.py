"""What the robust tree classifiers share: reading their input, and predicting from `ensemble_`."""

from numbers import Integral, Real
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, check_scalar, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from paperlib.data.table import Table
from paperlib.defences.reach import Reach, check_threat
from paperlib.ensemble import Ensemble, Trees
from paperlib.threats.allowed import attackers


class RobustClassifier(ClassifierMixin, BaseEstimator):
    """A subclass turns a `Reach` into `Trees`, in `_grow`."""

    threat: Any
    _binary_only = False

    def _grow(self, reach: Reach) -> Trees:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        table, labels = self._read(X, y)
        return self._fit(table, labels, np.ones(len(labels)))

    def predict(self, X: Any) -> np.ndarray:
        X = self._checked(X)
        return self.ensemble_.predict(X)

    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._checked(X)
        return self.ensemble_.predict_proba(X)

    def _read(self, X: Any, y: Any) -> tuple[Table, np.ndarray]:
        if not _is_frame(X):
            X = check_array(X, accept_sparse=True, ensure_all_finite="allow-nan", estimator=self)
        table = Table.of(X)
        validate_data(self, X, y, skip_check_array=True)
        if pd.isna(np.asarray(y, object) if isinstance(y, pd.Series) else np.asarray(y)).any():
            raise ValueError("The labels have missing values (NaN); drop those rows.")
        y = column_or_1d(y, warn=True)
        check_consistent_length(table.values, y)
        check_classification_targets(y)
        return table, y

    def _fit(self, table: Table, y: np.ndarray, weight: np.ndarray) -> Self:
        check_threat(self.threat)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"Training needs two classes, but the rows have one class: {classes.tolist()}.")
        if len(classes) > 2 and self._binary_only:
            raise ValueError(f"Only binary classification is supported, but there are {len(classes)} classes.")
        reach = Reach(table, codes, len(classes), weight, self.threat, attackers(self.threat, y, classes))
        self.ensemble_ = Ensemble(self._grow(reach), reach.columns, classes, named=not table.is_array)
        self.classes_ = classes
        return self

    def _checked(self, X: Any) -> Any:
        """A frame's columns are matched by name later. An array gets scikit-learn's checks."""
        check_is_fitted(self, "ensemble_")
        if _is_frame(X) or any(column.categories for column in self.ensemble_.columns):
            return X
        return validate_data(self, X, reset=False, accept_sparse=True, ensure_all_finite="allow-nan")

    def _check_counts(self, **least: int) -> None:
        for name, bound in least.items():
            check_scalar(getattr(self, name), name, Integral, min_val=bound)

    def _check_number(self, name: str, low: float, high: float = np.inf, closed: str = "both") -> None:
        value = check_scalar(getattr(self, name), name, Real, min_val=low, max_val=high, include_boundaries=closed)
        if not np.isfinite(value):
            raise ValueError(f"{name} must be a finite number, not {value}.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = not self._binary_only
        return tags


def _is_frame(X: Any) -> bool:
    return isinstance(nw.from_native(X, pass_through=True), nw.DataFrame)

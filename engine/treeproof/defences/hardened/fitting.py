"""Fitting a clone of a user's estimator to rows that have been added to, as if each real row still counted once."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import TunedThresholdClassifierCV, check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from treeproof.importers.registry import library_of
from treeproof.tables.table import Table


class Examples(NamedTuple):
    """What a model is fitted to. `table.rows` has the real row that each comes from."""

    table: Table
    y: np.ndarray  # positions among the classes
    share: np.ndarray  # of its real row's weight


@dataclass(frozen=True, eq=False)
class Fitter:
    """An estimator, and the real rows of one call of `fit`."""

    estimator: Any
    table: Table
    classes: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    given: Callable[[Table], Any]  # the table that the estimator takes for some rows
    fit_params: Mapping[str, Any]
    seed: int

    def real(self, rows: np.ndarray) -> Examples:
        return Examples(self.table.take(rows), self.y[rows], np.ones(len(rows)))

    def fit(self, examples: Examples) -> Any:
        model, rng = cloned(self.estimator), np.random.default_rng(self.seed)
        table, y, share = examples
        parents = np.unique(table.rows)
        is_added_to = len(table) > len(parents) or table.changed.any()
        # The rows that come from one real row stay side by side, so that an unshuffled split keeps them together.
        order = np.argsort(table.rows, kind="stable")
        key, weight = _weight_argument(model), self.weight[table.rows]
        if key is None:
            share, weight = share * weight, np.ones(len(y))
        if key is None or (is_added_to and _counts_classes(model)):
            order, share = order[repeats(share[order], rng)], np.ones(len(y))
        table, y, weight = table.take(order), y[order], (share * weight)[order]

        splitter = _splitting_part(model) if is_added_to else None
        if splitter is not None:
            own_cv = splitter.cv
            table, y, weight, splitter.cv = self._folds(splitter, table, y, weight, key is not None)
        weights = {} if key is None or (weight == 1).all() else {key: weight}
        with config_context(enable_metadata_routing=False):  # which would have the user request our weights
            model.fit(self.given(table), self.classes[y], **weights, **self.fit_params)
        if splitter is not None:
            splitter.cv = own_cv
        return model

    def _folds(
        self, splitter: Any, table: Table, y: np.ndarray, weight: np.ndarray, is_weighted: bool
    ) -> tuple[Table, np.ndarray, np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
        """The estimator's own folds of the real rows, each with the rows that come from them.

        Otherwise a fold would be judged on near copies of rows that it has learnt. Where every fold is calibrated on
        its own, that is done on the real rows alone, which are added at the end.
        """
        parents, size = np.unique(table.rows), len(table)
        folds = check_cv(splitter.cv, self.y[parents], classifier=True).split(parents, self.y[parents])
        is_calibrated = isinstance(splitter, CalibratedClassifierCV) and splitter.ensemble is not False
        found = []
        for seen, held in folds:
            train, test = (np.flatnonzero(np.isin(table.rows, parents[part])) for part in (seen, held))
            if not is_weighted:
                held = held[repeats(self.weight[parents[held]], np.random.default_rng(self.seed))]
            found.append((train, size + held if is_calibrated else test))
        if is_calibrated:
            table = self.table.stacked([table, self.table.take(parents)])
            y, weight = np.append(y, self.y[parents]), np.append(weight, self.weight[parents])
        return table, y, weight, found


def repeats(weight: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Positions, each repeated in proportion to its weight, by systematic sampling. Small whole weights are exact."""
    is_count = (weight % 1 == 0).all() and weight.mean() <= 10
    ends = np.cumsum(weight if is_count else weight * (2 / weight.mean()))
    return np.repeat(np.arange(len(weight)), np.diff(np.floor(ends + rng.random()), prepend=0).astype(np.int64))


def sample_of(y: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """The ascending positions of about `most` rows, or of all if there are fewer, with the same share of each class."""
    by_class = (rng.permutation(np.flatnonzero(y == k)) for k in np.unique(y))
    return np.sort(np.concatenate([rows[: math.ceil(len(rows) * most / len(y))] for rows in by_class]))


def cloned(estimator: Any) -> Any:
    """CatBoost copies the lists among its settings, such as `cat_features`, and scikit-learn's `clone` refuses that."""
    if library_of(estimator) == "catboost":
        return type(estimator)(**estimator.get_params())
    if isinstance(estimator, Pipeline):
        *steps, (name, last) = estimator.steps
        model = clone(copy(estimator).set_params(steps=[*steps, (name, "passthrough")]))
        return model.set_params(**{name: cloned(last)})
    return clone(estimator)


def _weight_argument(model: Any) -> str | None:
    """The argument of `fit` that takes weights to all the trees, if there is one."""
    if isinstance(model, Pipeline):
        inner = None if _resamples(model) else _weight_argument(model[-1])
        return inner and f"{model.steps[-1][0]}__{inner}"
    member = getattr(model, "estimator", None)
    reaches_member = member is None or _weight_argument(member) == "sample_weight"
    return "sample_weight" if reaches_member and has_fit_parameter(model, "sample_weight") else None


def _counts_classes(model: Any) -> bool:
    """Whether it balances the classes by counting their rows, which added rows would throw off."""
    for name, value in model.get_params().items():
        if name.endswith("class_weight") and isinstance(value, str):
            return True
        if name.endswith("is_unbalance") and value:
            return True
    return type(model).__module__.startswith("imblearn.ensemble")


def _splitting_part(model: Any) -> Any:
    """The part of an estimator that gets all the rows, and splits them into folds of its own, if there is one."""
    if isinstance(model, Pipeline):
        return None if _resamples(model) else _splitting_part(model[-1])
    splits = isinstance(model, CalibratedClassifierCV | TunedThresholdClassifierCV | BaseSearchCV)
    return model if splits and not isinstance(model.cv, float) else None  # a share is drawn in the estimator's own way


def _resamples(pipeline: Pipeline) -> bool:
    return any(hasattr(step, "fit_resample") for _, step in pipeline.steps)

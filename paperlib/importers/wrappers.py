"""scikit-learn's wrappers around a fitted model: searches, frozen models and thresholds."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils.validation import check_is_fitted

from paperlib.data.frames import Source
from paperlib.ensemble import Trees
from paperlib.importers.cutoffs import binary_probabilities, cut, one_score
from paperlib.importers.predictor import Import, Reading

WRAPPERS = (BaseSearchCV, FrozenEstimator, FixedThresholdClassifier, TunedThresholdClassifierCV)


def from_wrapper(model: Any, X: Any, import_model: Callable[[Any, Any], Import]) -> Import:
    inner = import_model(_wrapped(model), X)
    if isinstance(model, BaseSearchCV | FrozenEstimator):
        return inner._replace(predictor=replace(inner.predictor, model=model))

    def build(source: Source | None) -> Reading:
        trees, columns = inner.build(source)
        return Reading(_thresholded(model, inner, trees), columns)

    return inner._replace(predictor=replace(inner.predictor, model=model, gives="labels"), build=build)


def _wrapped(model: Any) -> Any:
    if isinstance(model, FrozenEstimator):
        return model.estimator
    if isinstance(model, FixedThresholdClassifier):
        return getattr(model, "estimator_", model.estimator)
    check_is_fitted(model)
    if isinstance(model, BaseSearchCV) and not model.refit:
        raise ValueError(f"This {type(model).__name__} has refit=False, so it holds no fitted model.")
    return model.best_estimator_ if isinstance(model, BaseSearchCV) else model.estimator_


def _thresholded(model: Any, inner: Import, trees: Trees) -> Trees:
    """It answers its positive label, which may be the first class, when that label's response reaches the threshold."""
    is_margin = model.response_method == "decision_function"
    if isinstance(model, TunedThresholdClassifierCV):
        threshold, positive = model.best_threshold_, model._curve_scorer._get_pos_label()
    else:
        threshold, positive = model.threshold, model.pos_label
        threshold = (0.0 if is_margin else 0.5) if threshold == "auto" else threshold
    first_is_positive = bool(positive is not None and positive == inner.predictor.classes[0])
    trees = one_score(trees, by_first=first_is_positive)

    def is_negative(scores: np.ndarray) -> np.ndarray:
        # The response is an array in the library's precision, so that it is compared just as the wrapper compares it.
        if is_margin:
            margins = inner.margin(trees, scores).astype(np.float32 if trees.single else np.float64)
            response = np.negative(margins) if first_is_positive else margins
        else:
            response = binary_probabilities(trees, inner.predictor.link, scores)[:, int(not first_is_positive)]
        return np.asarray((response >= threshold) == first_is_positive)

    return cut(trees, is_negative)

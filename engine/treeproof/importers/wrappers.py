"""scikit-learn's wrappers around a fitted model: searches, frozen models, thresholds and transformed targets."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from treeproof.errors import UnsupportedModelError
from treeproof.importers.predictor import ParsedModel, Predictor
from treeproof.importers.registry import import_model
from treeproof.model.cutoffs import binary_proba, cut_where, with_one_score
from treeproof.model.links import Link, both_classes, identity
from treeproof.model.trees import Trees


class Delegating:
    """Marks an estimator of ours whose every answer is that of its fitted `estimator_`."""

    estimator: Any


WRAPPERS = (
    Delegating,
    BaseSearchCV,
    FrozenEstimator,
    FixedThresholdClassifier,
    TunedThresholdClassifierCV,
    TransformedTargetRegressor,
)
# The inverse transforms that are known to be non-decreasing over all numbers.
_RISING = (None, np.exp, np.expm1, np.exp2, np.sinh)


def parse_wrapper(model: Any, X: Any) -> ParsedModel:
    inner = import_model(_wrapped(model), X)
    if isinstance(model, BaseSearchCV | FrozenEstimator | Delegating):
        return inner.with_predictor(model=model)
    if isinstance(model, TransformedTargetRegressor):
        link = partial(_inverted, _rising(model.transformer_), inner.predictor.link or identity)
        return inner.with_predictor(model=model, link=link)
    thresholded = inner.with_trees(partial(_thresholded, model, inner.predictor))
    return thresholded.with_predictor(model=model, returns="labels")


def _wrapped(model: Any) -> Any:
    if isinstance(model, FrozenEstimator):
        return model.estimator
    if isinstance(model, FixedThresholdClassifier):
        return getattr(model, "estimator_", model.estimator)
    check_is_fitted(model)
    if isinstance(model, TransformedTargetRegressor):
        return model.regressor_
    if isinstance(model, BaseSearchCV) and not model.refit:
        raise ValueError(f"This {type(model).__name__} has refit=False, so it holds no fitted model.")
    return model.best_estimator_ if isinstance(model, BaseSearchCV) else model.estimator_


def _rising(transformer: Any) -> Any:
    """The target's transformer, which is refused unless its inverse is known to be non-decreasing."""
    is_function = type(transformer) is FunctionTransformer and transformer.inverse_func in _RISING
    if not (is_function or type(transformer) in (StandardScaler, MinMaxScaler, RobustScaler)):
        raise UnsupportedModelError(
            "The inverse of this TransformedTargetRegressor is not known to rise, as np.exp, np.expm1 and the scalers "
            "do. Pass its `regressor_`, and transform the bounds yourself."
        )
    return transformer


def _inverted(transformer: Any, link: Link, trees: Trees, scores: np.ndarray) -> np.ndarray:
    inner = link(trees, scores)[:, 1:]
    largest = np.finfo(inner.dtype).max  # the transformer refuses an infinity
    return both_classes(np.asarray(transformer.inverse_transform(inner.clip(-largest, largest)))[:, 0])


def own_cutoff(model: Any) -> dict[Any, float] | None:
    """The cut-off on a probability that a threshold wrapper holds, with its class, if the model ends in one."""
    if isinstance(model, Pipeline):
        return own_cutoff(model[-1])
    if isinstance(model, BaseSearchCV | FrozenEstimator | Delegating):
        return own_cutoff(_wrapped(model))
    if not isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return None
    threshold, positive = _threshold(model)
    label = _wrapped(model).classes_[1] if positive is None else positive
    return None if model.response_method == "decision_function" else {label: float(threshold)}


def _threshold(model: Any) -> tuple[Any, Any]:
    """A wrapper's threshold, and its positive label if it has named one."""
    if isinstance(model, TunedThresholdClassifierCV):
        return model.best_threshold_, model._curve_scorer._get_pos_label()
    default = 0.0 if model.response_method == "decision_function" else 0.5
    return default if model.threshold == "auto" else model.threshold, model.pos_label


def _thresholded(model: Any, inner: Predictor, trees: Trees) -> Trees:
    """The wrapper answers its positive label, which may be the first class, where its response reaches a threshold."""
    is_margin = model.response_method == "decision_function"
    threshold, positive = _threshold(model)
    if is_margin and trees.head is not None:
        raise UnsupportedModelError(
            f"This {type(model).__name__} cuts a committee's decision_function. Let it use predict_proba."
        )
    first_is_positive = bool(positive is not None and positive == inner.classes[0])
    trees = with_one_score(trees, by_first=first_is_positive)

    def is_first_class(scores: np.ndarray) -> np.ndarray:
        # The response is an array in the library's precision, so that it is compared just as the wrapper compares it.
        if is_margin:
            margins = inner.margin(trees, scores) if inner.margin else scores
            response = (-margins if first_is_positive else margins).astype(np.float32 if trees.float32 else np.float64)
        else:
            response = binary_proba(trees, inner.link, scores)[:, int(not first_is_positive)]
        return np.asarray((response >= threshold) == first_is_positive)

    return cut_where(trees, is_first_class)

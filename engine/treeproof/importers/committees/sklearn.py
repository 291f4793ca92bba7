"""scikit-learn's models that calibrate or combine other fitted models. Each follows its `predict`, sum by sum."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn import calibration
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier, VotingRegressor
from sklearn.isotonic import IsotonicRegression
from sklearn.utils.validation import check_is_fitted

from treeproof.errors import UnsupportedModelError
from treeproof.importers.committees.heads import DOUBLE, SINGLE, HeadBuilder, Member
from treeproof.importers.committees.members import combined
from treeproof.importers.libraries.integrity import check_fields
from treeproof.importers.predictor import ParsedModel, Predictor
from treeproof.importers.registry import import_model
from treeproof.model.ensemble import positions
from treeproof.model.head import KNOTS, LOG, LOGIT, SIGMOID, STEP
from treeproof.model.trees import COUNTS, LEAF, ONE_VS_ALL, Trees

COMMITTEES = (CalibratedClassifierCV, VotingClassifier, VotingRegressor)
MAX_MEDIAN_CELLS = 20_000_000  # nodes times distinct leaves


def parse_committee(model: Any, X: Any) -> ParsedModel:
    check_is_fitted(model)
    if isinstance(model, CalibratedClassifierCV):
        folds = model.calibrated_classifiers_
        return combined(model, [import_model(fold.estimator, X) for fold in folds], partial(_calibrated, folds))
    members = [import_model(member, X) for member in model.estimators_]
    gives_float32 = model.weights is None and all(member.predictor.gives_float32 for member in members)
    return combined(model, members, partial(_voted, model)).with_predictor(gives_float32=gives_float32)


def parse_bagging(model: Any) -> ParsedModel:
    """Bagging of models other than single trees, such as boosters."""
    members = [import_model(member, None) for member in model.estimators_]
    return combined(model, members, partial(_bagged, model), model.estimators_features_)


def _mean(
    builder: HeadBuilder, outputs: Sequence[dict[int, int]], n_classes: int, weights: Any = None, **fields: Any
) -> list[int]:
    """For each class, the weighted sum over the members that have it, divided by the sum of the weights."""
    weights = np.ones(len(outputs)) if weights is None else np.array(weights, float)
    fields.setdefault("divisor", weights.sum())
    if not fields["divisor"] > 0:
        raise UnsupportedModelError("The weights of this model's members do not add up to more than 0.")
    return [
        builder.unit([(own[k], weight) for own, weight in zip(outputs, weights, strict=True) if k in own], **fields)
        for k in range(n_classes)
    ]


def _calibrated(folds: Sequence[Any], builder: HeadBuilder, members: list[Member]) -> Trees:
    outputs = [dict(enumerate(_fold_proba(builder, *pair))) for pair in zip(folds, members, strict=True)]
    return builder.trees(_mean(builder, outputs, len(folds[0].classes)))


def _fold_proba(builder: HeadBuilder, fold: Any, member: Member) -> list[int]:
    check_fields("scikit-learn", [f"method={fold.method}"], "method=sigmoid method=isotonic method=temperature")
    # From 1.10, scikit-learn prefers probabilities to margins, and gives their logits to all but the isotonic method.
    takes_logits = hasattr(calibration, "_get_calibration_logits")
    methods = calibration._CLASSIFIER_RESPONSE_METHODS if takes_logits else ("decision_function", "predict_proba")
    has_margins = next(name for name in methods if hasattr(fold.estimator, name)) == "decision_function"
    is_binary, error = len(fold.classes) == 2, member.error
    response = builder.margins(member) if has_margins else builder.proba(member)[len(member.scores) == 2 :]
    least = float(np.finfo(np.float32 if member.predictor.gives_float32 else np.float64).eps)
    if fold.method == "temperature":
        if member.trees.link == ONE_VS_ALL and not (has_margins or takes_logits):  # what it does depends on other rows
            raise UnsupportedModelError("This model's temperature scaling is of probabilities that do not add up to 1.")
        if is_binary:
            (value,) = response
            response = [builder.unit([(value, -1)]), value] if has_margins else builder.complement(value, error)
        guard: dict[str, Any] = {"clip": least} if takes_logits else {"bias": 1e-12}
        logits = response if has_margins else [builder.unit([(p, 1)], LOG, error=error, **guard) for p in response]
        # The newer versions also subtract the logits' mean, which changes only the rounding.
        return builder.softmax(logits, float(fold.calibrators[0].beta_), error * (1 + 7 * takes_logits))
    if fold.method == "sigmoid" and takes_logits and not has_margins:
        response = [builder.unit([(p, 1)], LOGIT, error=error, clip=least) for p in response]
    values = [_calibrator(builder, *pair, error) for pair in zip(fold.calibrators, response, strict=False)]
    if is_binary:
        return builder.complement(values[0])
    known = dict(zip(positions(np.sort(fold.classes), fold.estimator.classes_).tolist(), values, strict=False))
    return builder.normalised([known[k] if k in known else builder.unit([]) for k in range(len(fold.classes))])


def _calibrator(builder: HeadBuilder, calibrator: Any, value: int, error: float) -> int:
    if not isinstance(calibrator, IsotonicRegression):
        return builder.unit([(value, -float(calibrator.a_))], SIGMOID, bias=-float(calibrator.b_), error=error)
    x, y = calibrator.X_thresholds_, calibrator.y_thresholds_.astype(np.float64)
    error = SINGLE if x.dtype == np.float32 else DOUBLE
    # Rounding can take the end of a slope a little past the flat segment after it, so the calibrator is asked.
    at_knots, before = calibrator.predict(x), calibrator.predict(np.nextafter(x, -np.inf, dtype=x.dtype))
    most = np.maximum.accumulate(np.max([y, at_knots, before], axis=0))
    least = np.minimum.accumulate(np.minimum(y, at_knots)[::-1])[::-1]
    if _rounds_on_flat_segments(x.dtype):
        least, most = least * (1 - error), most * (1 + error)
    return builder.unit([(value, 1)], KNOTS, list(zip(x, y, least, most, strict=True)), error=error)


@cache
def _rounds_on_flat_segments(dtype: np.dtype) -> bool:
    """Whether the installed SciPy's interpolation between two equal values can give another. Its formulas differ."""
    x, y = np.array([0.1, 0.47, 0.53, 0.9], dtype), np.array([0.3, 0.3, 0.75, 0.75], dtype)
    found = (
        IsotonicRegression().fit(x, y).predict(np.append(np.linspace(0.11, 0.46, 999), np.linspace(0.54, 0.89, 999)))
    )
    return len(np.unique(found)) > 2


def _voted(model: Any, builder: HeadBuilder, members: list[Member]) -> Trees:
    weights = model._weights_not_none
    if getattr(model, "voting", "") == "hard":
        answers = [dict(zip(m.predictor.classes.tolist(), builder.answer(m), strict=True)) for m in members]
        return builder.trees(_mean(builder, answers, len(model.classes_), weights, divisor=1.0))._replace(link=COUNTS)
    # NumPy averages in float32 if all members give that. Otherwise it adds in our order, except for a regressor,
    # whose members' predictions lie along a row.
    error = min(member.error for member in members)
    if isinstance(model, VotingRegressor):
        values = [{0: builder.proba(member)[1]} for member in members]
        return builder.trees(_mean(builder, values, 1, weights, error=error), is_value=True)
    outputs = [dict(enumerate(builder.proba(member))) for member in members]
    return builder.trees(_mean(builder, outputs, len(model.classes_), weights, error=error * (error == SINGLE)))


def _bagged(model: Any, builder: HeadBuilder, members: list[Member]) -> Trees:
    if not hasattr(model, "classes_"):
        values = [{0: builder.proba(member)[1]} for member in members]
        return builder.trees(_mean(builder, values, 1, error=min(m.error for m in members)), is_value=True)
    share = builder.proba if hasattr(model.estimators_[0], "predict_proba") else builder.answer  # then it counts votes
    outputs = [dict(zip(m.predictor.classes.tolist(), share(m), strict=True)) for m in members]
    error, margins = DOUBLE * (model.n_jobs not in (None, 1)), []  # several jobs each add up some of the members
    if hasattr(model, "decision_function") and all(len(own) == len(model.classes_) for own in outputs):
        each = [dict(enumerate(builder.margins(member))) for member in members]
        margins = _mean(builder, each, len(each[0]), error=DOUBLE)
    return builder.trees(_mean(builder, outputs, len(model.classes_), error=error), margins)


def weighted_median(trees: Trees, weights: np.ndarray) -> Trees:
    """AdaBoost's regressor. Its median exceeds a value if the trees that predict more have over half of the weight."""
    is_leaf = trees.nodes["feature"] == LEAF
    levels = np.unique(trees.value[is_leaf])
    if len(levels) * len(trees.nodes) > MAX_MEDIAN_CELLS:
        raise UnsupportedModelError(
            f"This AdaBoostRegressor has {len(trees.nodes):,} nodes and {len(levels):,} different leaves; the limit "
            f"on their product is {MAX_MEDIAN_CELLS:,}. Train it with shallower trees."
        )
    weight = np.repeat(weights, np.diff(trees.roots, append=len(trees.nodes)))
    over = (trees.value > levels) * (weight * is_leaf)[:, None]
    votes = trees._replace(value=over, output=np.zeros_like(trees.output), base=np.zeros(len(levels)), divisor=1.0)
    builder = HeadBuilder()
    sums = builder.member(votes, Predictor(None, np.empty(0), (), False)).scores
    is_past = [builder.unit([(own, 1)], STEP, bias=-weights.sum() / 2, error=DOUBLE) for own in sums[:-1]]
    median = builder.unit(list(zip(is_past, np.diff(levels), strict=True)), bias=levels[0], error=DOUBLE * 16)
    return builder.trees([median], is_value=True)

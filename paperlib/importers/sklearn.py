"""scikit-learn's tree classifiers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import ensemble as sk
from sklearn.base import BaseEstimator, is_regressor
from sklearn.dummy import DummyClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags
from sklearn.utils.extmath import softmax
from sklearn.utils.validation import check_is_fitted

from paperlib.data.features import Column, mixed_gaps_error
from paperlib.data.frames import Source
from paperlib.ensemble import LEAF, LOGISTIC, MEAN, SOFTMAX, Tree, Trees, join, sides
from paperlib.importers.fields import SKLEARN_HISTOGRAM_NODE, SKLEARN_NODE, check_fields
from paperlib.importers.predictor import Import, Predictor, Reading
from paperlib.importers.splits import bits, recoded, through_float32

_BY_BITS, _BY_HASH = 1, 2


def from_sklearn(model: Any) -> Import:
    name = type(model).__name__
    if isinstance(model, BaseEstimator):
        if is_regressor(model):
            raise TypeError(f"{name} is a regressor; only classifiers can be attacked.")
        check_is_fitted(model)
    convert = next((convert for kinds, convert in _CONVERTERS if isinstance(model, kinds)), None)
    if convert is None:
        raise TypeError(
            f"{name} is not a supported tree model. Supported are scikit-learn's decision tree, random forest, "
            "extra trees, bagging, AdaBoost and both gradient boostings, XGBoost, LightGBM and paperlib's own."
        )
    if getattr(model, "n_outputs_", 1) != 1:
        raise TypeError(f"This {name} predicts {model.n_outputs_} outputs; only one is supported.")
    if len(model.classes_) < 2:
        raise ValueError(f"This {name} has seen only one class, so nothing can change its answer.")
    named = hasattr(model, "feature_names_in_")
    names = model.feature_names_in_ if named else range(model.n_features_in_)
    columns = [Column(name, allows_missing=get_tags(model).input_tags.allow_nan) for name in names]
    trees = convert(model, columns)
    known = tuple(
        replace(c, categories=c.categories and tuple(v for v in c.categories if v is not None)) for c in columns
    )
    predictor = Predictor(model, model.classes_, known, named)
    build = partial(_with_gaps, trees, columns, known)
    if isinstance(model, sk.AdaBoostClassifier):
        return Import(replace(predictor, link=_adaboost_link), build, margin=_adaboost_margin)
    return Import(predictor, build)


def _with_gaps(trees: Trees, found: list[Column], known: tuple[Column, ...], source: Source | None) -> Reading:
    """To a model's own encoder, a None that it saw in training is a category, and a NaN is a gap."""
    listed = {j: column.categories for j, column in enumerate(found) if column.categories and None in column.categories}
    # None comes last among the categories, so the others keep their codes.
    without = recoded(trees, {j: np.append(np.arange(len(values) - 1), np.nan) for j, values in listed.items()})
    for j, values in listed.items():
        marks = () if source is None else source.gap_marks.get(j, ())
        if len(marks) > 1:
            raise mixed_gaps_error(known[j].name, marks)
        if marks == (None,):
            at = trees.nodes["feature"] == j
            without.nodes["missing_left"][at] = sides(trees.nodes[at], trees.sets, np.array(len(values) - 1.0))
    return Reading(without, known)


def _tree(estimator: Any, value: np.ndarray, output: int = 0, columns: Sequence[Column] = ()) -> Tree:
    t, subsets = estimator.tree_, {}
    nodes = t.__getstate__()["nodes"]
    check_fields("scikit-learn", nodes.dtype.names, SKLEARN_NODE)
    for n in np.flatnonzero(nodes["split_kind"] > 0).tolist() if "split_kind" in nodes.dtype.names else ():
        if not columns or (categories := columns[t.feature[n]].categories) is None:
            raise TypeError("This model's trees each encode categories on their own, which is not supported.")
        subsets[n] = _members_going_left(_codes_going_left(nodes[n], len(categories)), categories, nodes[n])
    threshold = through_float32(t.threshold)
    return Tree(t.feature, threshold, t.children_left, t.children_right, t.missing_go_to_left, value, output, subsets)


def _codes_going_left(node: Any, n_categories: int) -> Any:
    check_fields("scikit-learn", [f"split_kind={node['split_kind']}"], f"split_kind={_BY_BITS} split_kind={_BY_HASH}")
    if node["split_kind"] == _BY_BITS:
        return bits(node["left_cat_bitset"])
    from sklearn.tree._utils import _py_mix_uint32

    return [code for code in range(n_categories) if _py_mix_uint32(int(node["left_cat_bitset"][0]) ^ code) & 1]


def _members_going_left(codes: Any, categories: Sequence[Any], node: Any) -> np.ndarray:
    """For each category, and lastly for an unseen one, which scikit-learn takes for a gap."""
    return np.append(np.isin(np.arange(len(categories)), codes), bool(node["missing_go_to_left"]))


def _write_categories(model: Any, step: str, columns: list[Column]) -> None:
    """Those that the model's own encoder found."""
    encoder = model._preprocessor.named_transformers_[step]
    for j, found in zip(np.flatnonzero(model.is_categorical_), encoder.categories_, strict=True):
        columns[j] = replace(columns[j], categories=tuple(v for v in found.tolist() if v == v), allows_unseen=True)


def _members(model: Any) -> list[Any]:
    for member in model.estimators_:
        if not isinstance(member, DecisionTreeClassifier):
            raise TypeError(f"This {type(model).__name__} is made of {type(member).__name__}, not of decision trees.")
    return model.estimators_


def _forest(model: Any, columns: list[Column]) -> Trees:
    """Also writes any categories into `columns`."""
    if getattr(model, "is_categorical_", None) is not None:
        _write_categories(model, "categorical", columns)
    trees = [_tree(member, member.tree_.value[:, 0], 0, columns) for member in getattr(model, "estimators_", [model])]
    return _averaged(model, trees)


def _bagging(model: Any, columns: list[Column]) -> Trees:
    trees = []
    for member, features in zip(_members(model), model.estimators_features_, strict=True):
        value = np.zeros((member.tree_.node_count, len(model.classes_)))
        value[:, member.classes_] = member.tree_.value[:, 0]  # a member's sample may lack a class
        tree = _tree(member, value)
        trees.append(tree._replace(feature=features[tree.feature.clip(0)]))
    return _averaged(model, trees)


def _averaged(model: Any, trees: list[Tree]) -> Trees:
    """With several jobs, the votes are added in another order than ours, which can tip a tie between fractions."""
    joined = join(trees, np.zeros(len(model.classes_)), MEAN, divisor=len(trees))
    has_fractions = (joined.value[joined.nodes["feature"] == LEAF] * 2**10 % 1).any()
    if getattr(model, "n_jobs", None) in (None, 1) or not has_fractions:
        return joined
    return joined._replace(doubt=(len(trees) * 2.0**-51,) * 2)


def _adaboost(model: Any, columns: list[Column]) -> Trees:
    k, trees = len(model.classes_), []
    for member, weight in zip(_members(model), model.estimator_weights_, strict=False):
        vote = member.classes_[member.tree_.value[:, 0].argmax(axis=1)]
        trees.append(_tree(member, np.where(vote[:, None] == model.classes_, weight, -1 / (k - 1) * weight)))
    return join(trees, np.zeros(k), SOFTMAX, slope=1 / (k - 1), divisor=model.estimator_weights_.sum())


def _adaboost_margin(trees: Trees, scores: np.ndarray) -> np.ndarray:
    return 2 * (scores / trees.divisor)


def _adaboost_link(trees: Trees, scores: np.ndarray) -> np.ndarray:
    """A softmax of both classes' votes, which rounds otherwise than a sigmoid."""
    return softmax(np.outer(_adaboost_margin(trees, scores), [-0.5, 0.5]))


def _gradient_boosting(model: Any, columns: list[Column]) -> Trees:
    init = model.init_
    if not (init == "zero" or (isinstance(init, DummyClassifier) and init.strategy == "prior")):
        raise TypeError(f"This gradient boosting starts from a {type(init).__name__}, which is not a constant.")
    base = model._raw_predict_init(np.zeros((1, len(columns)), np.float32))[0]
    binary = len(base) == 1
    trees = [
        _tree(member, model.learning_rate * member.tree_.value[:, 0, 0], k + binary)
        for stage in model.estimators_
        for k, member in enumerate(stage)
    ]
    if not binary:
        return join(trees, base, SOFTMAX)
    # Unlike the other libraries, it gives a margin of exactly 0 to the second class.
    return join(trees, [np.nextafter(0, -1), *base], LOGISTIC, slope=2 if model.loss == "exponential" else 1)


def _histogram_boosting(model: Any, columns: list[Column]) -> Trees:
    """Also writes the categories into `columns`."""
    order = np.arange(len(columns))
    columns[:] = [replace(column, allows_infinite=True) for column in columns]
    if model.is_categorical_ is not None:
        order = np.argsort(~model.is_categorical_, kind="stable")  # its encoder puts the categories first
        _write_categories(model, "encoder", columns)
    base = model._baseline_prediction.ravel()
    binary, trees = len(base) == 1, []
    for stage in model._predictors:
        for k, predictor in enumerate(stage):
            n, subsets = predictor.nodes, {}
            check_fields("scikit-learn", n.dtype.names, SKLEARN_HISTOGRAM_NODE)
            feature = order[n["feature_idx"]]
            for at in np.flatnonzero(n["is_categorical"]):
                codes = bits(predictor.raw_left_cat_bitsets[n["bitset_idx"][at]])
                subsets[at] = _members_going_left(codes, columns[feature[at]].categories or (), n[at])
            left = np.where(n["is_leaf"], -1, n["left"].astype(int))
            tree = Tree(feature, n["num_threshold"], left, n["right"], n["missing_go_to_left"], n["value"])
            trees.append(tree._replace(output=k + binary, subsets=subsets))
    return join(trees, [0, *base], LOGISTIC) if binary else join(trees, base, SOFTMAX)


_CONVERTERS = [
    ((DecisionTreeClassifier, sk.RandomForestClassifier, sk.ExtraTreesClassifier), _forest),
    (sk.BaggingClassifier, _bagging),
    (sk.AdaBoostClassifier, _adaboost),
    (sk.GradientBoostingClassifier, _gradient_boosting),
    (sk.HistGradientBoostingClassifier, _histogram_boosting),
]

"""scikit-learn's tree models. Its pipelines, wrappers and committees are passed on to their own modules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sklearn
from sklearn import ensemble as sk
from sklearn.base import BaseEstimator, is_regressor
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_selection import RFE
from sklearn.pipeline import Pipeline
from sklearn.tree import BaseDecisionTree
from sklearn.utils import get_tags
from sklearn.utils.extmath import softmax
from sklearn.utils.validation import check_is_fitted

from treeproof.errors import UnsupportedModelError
from treeproof.importers.committees.sklearn import COMMITTEES, parse_bagging, parse_committee, weighted_median
from treeproof.importers.libraries.integrity import check_fields, check_tree, ensure, within
from treeproof.importers.pipelines.pipeline import parse_pipeline
from treeproof.importers.pipelines.steps import flatten
from treeproof.importers.predictor import ParsedModel, Predictor, recorded_columns
from treeproof.importers.registry import custom_method
from treeproof.importers.wrappers import WRAPPERS, parse_wrapper
from treeproof.model import links
from treeproof.model.splits import TreesAndColumns, bitset_codes, recoded, through_float32
from treeproof.model.trees import LEAF, LOGISTIC, MEAN, SOFTMAX, VALUE, SingleTree, Trees, adds_exactly, join, sides
from treeproof.tables.column import Column, mixed_markers_error
from treeproof.tables.frames import Source

NODE_FIELDS = """feature impurity left_cat_bitset left_child missing_go_to_left n_node_samples right_child split_kind
    threshold weighted_n_node_samples"""
HISTOGRAM_NODE_FIELDS = """bin_threshold bitset_idx count depth feature_idx gain is_categorical is_leaf left
    missing_go_to_left num_threshold right value"""
# What the supported models hold, beyond the types that skops trusts by itself. It is a verbose regular expression.
SKOPS_TYPES = r"""collections\.OrderedDict | functools\.partial | numpy\.dtype
    | _loss\.Cy\w+Loss  # as conda-forge's build of scikit-learn names them
    | imblearn\.(pipeline\.Pipeline | (over_sampling|under_sampling|combine|ensemble)\.[\w.]+\.[A-Z]\w+)
    | sklearn\.(
        tree\._tree\.Tree | ensemble\._hist_gradient_boosting\.(predictor\.TreePredictor | binning\._BinMapper)
        | _loss\.(_loss|loss|link)\.[A-Z]\w+ | compose\._column_transformer\.(make_column_selector | _RemainderColsList)
        | metrics\.((_classification|_ranking)\.\w+_(score|loss|corrcoef) | _scorer\._\w*Scorer)
        | calibration\._(CalibratedClassifier | SigmoidCalibration | TemperatureScaling)
        | metrics\._regression\.\w+_(error|score|loss|deviance)
        | metrics\._dist_metrics\.\w+Distance\d\d | neighbors\._(kd|ball)_tree\.(KD|Ball)Tree  # of a sampler
        | model_selection\._split\.\w+(Fold|Split|Out)
        | utils\.(_metadata_requests\.(Method)?MetadataRequest | validation\.check_array | _bunch\.Bunch)
    )"""
_BY_BITS, _BY_HASH = 1, 2  # the two values of split_kind for a categorical split


def parse(model: Any, X: Any) -> ParsedModel:
    try:
        if isinstance(model, Pipeline | RFE):
            return parse_pipeline(model, X)
        if isinstance(model, COMMITTEES):
            return parse_committee(model, X)
        return parse_wrapper(model, X) if isinstance(model, WRAPPERS) else _parse_trees(model)
    except AttributeError as error:
        if isinstance(error, ValueError):  # scikit-learn's NotFittedError is both
            raise
        raise ValueError(
            f"This {type(model).__name__} lacks a part that scikit-learn {sklearn.__version__} gives it ({error}). "
            "It was probably saved with another version: use that one, or train it again."
        ) from error


def converter_of(model: Any) -> Callable[[Any, list[Column]], Trees]:
    """The function that reads the trees of this kind of model, which need not be fitted yet."""
    name = type(model).__name__
    convert = next((convert for kinds, convert in _CONVERTERS if isinstance(model, kinds)), None)
    if isinstance(model, sk.StackingClassifier | sk.StackingRegressor):
        raise UnsupportedModelError(
            f"{name} is not supported, since its final model can combine the others in any way. Verify each of its "
            "`estimators_` alone, or use voting, which is exact."
        )
    if convert is None:
        raise UnsupportedModelError(
            f"{name} is not a supported tree model. Supported are scikit-learn's decision tree, random forest, "
            "extra trees, bagging, AdaBoost and both gradient boostings, XGBoost, LightGBM, CatBoost and our own "
            "models. A class of your own states its trees by setting `self.ensemble_` in `fit`, to one of those or to "
            "Ensemble.from_trees(...). An attack that only queries, such as Cheng or Papernot, takes any classifier, "
            "but proves nothing."
        )
    return convert


def _parse_trees(model: Any) -> ParsedModel:
    name = type(model).__name__
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    convert = converter_of(model)
    if getattr(model, "n_outputs_", 1) != 1:
        raise UnsupportedModelError(f"This {name} predicts {model.n_outputs_} outputs; only one is supported.")
    if convert is _bagging and not all(isinstance(flatten(m)[0], BaseDecisionTree) for m in model.estimators_):
        return parse_bagging(model)
    if not is_regressor(model) and len(model.classes_) < 2:
        raise ValueError(f"This {name} has seen only one class, so nothing can change its answer.")
    names, named = recorded_columns(model)
    is_histogram, allows_missing = convert is _histogram_boosting, get_tags(model).input_tags.allow_nan
    columns = [Column(name, allows_missing=allows_missing, allows_infinite=is_histogram) for name in names]
    if convert in (_forest, _histogram_boosting) and getattr(model, "is_categorical_", None) is not None:
        encoder = model._preprocessor.named_transformers_["encoder" if is_histogram else "categorical"]
        for j, found in zip(np.flatnonzero(model.is_categorical_), encoder.categories_, strict=True):
            columns[j] = replace(columns[j], categories=tuple(v for v in found.tolist() if v == v), allows_unseen=True)
    known = [replace(c, categories=c.categories and tuple(v for v in c.categories if v is not None)) for c in columns]
    predictor = Predictor(model, getattr(model, "classes_", np.empty(0)), tuple(known), named)
    if convert in (_bagging, _adaboost):  # their trees are all clones of one, which may be of the user's own class
        predictor = replace(predictor, custom_method=custom_method(flatten(model.estimators_[0])[0]))
    if is_regressor(model):
        has_log_link = is_histogram and type(model._loss.link).__name__ == "LogLink"
        predictor = replace(predictor, returns="values", link=links.exponential if has_log_link else links.identity)
    elif convert is _adaboost:
        predictor = replace(predictor, link=_adaboost_link, margin=_adaboost_margin)
    return ParsedModel(predictor, partial(_none_as_missing, convert(model, columns), columns, predictor.columns))


def _none_as_missing(
    trees: Trees, found: list[Column], known: tuple[Column, ...], source: Source | None
) -> TreesAndColumns:
    """To a model's own encoder, a None that it saw in training is a category. To us it is a missing value.

    So that category is dropped, and in a table that writes missing values as None they go the way that it went.
    """
    listed = {j: column.categories for j, column in enumerate(found) if column.categories and None in column.categories}
    # None comes last among the categories, so the others keep their codes.
    without = recoded(trees, {j: np.append(np.arange(len(values) - 1), np.nan) for j, values in listed.items()})
    for j, values in listed.items():
        markers = () if source is None else source.missing_markers.get(j, ())
        if len(markers) > 1:
            raise mixed_markers_error(known[j].name, markers)
        if markers == (None,):
            at = trees.nodes["feature"] == j
            without.nodes["missing_left"][at] = sides(trees.nodes[at], trees.sets, np.array(len(values) - 1.0))
    return without, known


def _tree(estimator: Any, value: np.ndarray, output: int = 0, columns: Sequence[Column] = ()) -> SingleTree:
    t, subsets = estimator.tree_, {}
    nodes = t.__getstate__()["nodes"]
    check_fields("scikit-learn", nodes.dtype.names, NODE_FIELDS)
    for n in np.flatnonzero(nodes["split_kind"] > 0).tolist() if "split_kind" in nodes.dtype.names else ():
        if not columns or (categories := columns[t.feature[n]].categories) is None:
            raise UnsupportedModelError(
                "This model's trees each encode categories on their own, which is not supported."
            )
        subsets[n] = _left_mask(_codes_going_left(nodes[n], len(categories)), categories, nodes[n])
    threshold, left, right = through_float32(t.threshold), t.children_left, t.children_right
    return SingleTree(t.feature, threshold, left, right, t.missing_go_to_left, value, output, subsets)


def _codes_going_left(node: Any, n_categories: int) -> Any:
    check_fields("scikit-learn", [f"split_kind={node['split_kind']}"], f"split_kind={_BY_BITS} split_kind={_BY_HASH}")
    if node["split_kind"] == _BY_BITS:
        return bitset_codes(node["left_cat_bitset"])
    from sklearn.tree._utils import _py_mix_uint32

    return [code for code in range(n_categories) if _py_mix_uint32(int(node["left_cat_bitset"][0]) ^ code) & 1]


def _left_mask(codes: Any, categories: Sequence[Any], node: Any) -> np.ndarray:
    """Whether each category goes left, and lastly an unseen one, which scikit-learn takes for missing."""
    return np.append(np.isin(np.arange(len(categories)), codes), bool(node["missing_go_to_left"]))


def _members(model: Any) -> list[Any]:
    """The trees of a bagging or AdaBoost model. In imbalanced-learn's bagging, each comes after a sampler."""
    members = [flatten(member)[0] for member in model.estimators_]
    for member in members:
        if not isinstance(member, BaseDecisionTree):
            raise UnsupportedModelError(
                f"This {type(model).__name__} is made of {type(member).__name__}, not of decision trees."
            )
    return members


def _forest(model: Any, columns: list[Column]) -> Trees:
    trees = [_tree(member, member.tree_.value[:, 0], 0, columns) for member in getattr(model, "estimators_", [model])]
    return _averaged(model, trees)


def _bagging(model: Any, columns: list[Column]) -> Trees:
    trees = []
    for member, features in zip(_members(model), model.estimators_features_, strict=True):
        value = member.tree_.value[:, 0]
        if not is_regressor(model):  # a member's sample may lack a class
            value = value @ np.eye(len(model.classes_))[member.classes_]
        tree = _tree(member, value)
        trees.append(tree._replace(feature=features[tree.feature.clip(0)]))
    return _averaged(model, trees)


def _averaged(model: Any, trees: list[SingleTree]) -> Trees:
    """Average the votes. With several jobs scikit-learn adds them in any order, which can tip a tie of fractions."""
    if is_regressor(model):
        joined = join([tree._replace(output=1) for tree in trees], [0, 0], VALUE, divisor=len(trees))
    else:
        joined = join(trees, np.zeros(len(model.classes_)), MEAN, divisor=len(trees))
    votes = joined.value[joined.nodes["feature"] == LEAF].ravel()
    if getattr(model, "n_jobs", None) in (None, 1) or adds_exactly(votes):
        return joined
    return joined._replace(tie_tolerance=(len(trees) * 2.0**-51 * max(1.0, float(abs(votes).max())),) * 2)


def _adaboost(model: Any, columns: list[Column]) -> Trees:
    if is_regressor(model):
        trees = [_tree(member, member.tree_.value[:, 0]) for member in _members(model)]
        return weighted_median(join(trees, [0], VALUE), model.estimator_weights_[: len(trees)])
    k, trees = len(model.classes_), []
    for member, weight in zip(_members(model), model.estimator_weights_, strict=False):
        vote = member.classes_[member.tree_.value[:, 0].argmax(axis=1)]
        trees.append(_tree(member, np.where(vote[:, None] == model.classes_, weight, -1 / (k - 1) * weight)))
    return join(trees, np.zeros(k), SOFTMAX, slope=1 / (k - 1), divisor=model.estimator_weights_.sum())


def _adaboost_margin(trees: Trees, scores: np.ndarray) -> np.ndarray:
    return (2 if len(trees.base) == 2 else 1) * (scores / trees.divisor)


def _adaboost_link(trees: Trees, scores: np.ndarray) -> np.ndarray:
    """A softmax of both classes' votes, which rounds differently from a sigmoid."""
    return softmax(np.outer(_adaboost_margin(trees, scores), [-0.5, 0.5]))


def _gradient_boosting(model: Any, columns: list[Column]) -> Trees:
    init = model.init_
    is_prior = isinstance(init, DummyClassifier) and init.strategy == "prior"
    if not (init == "zero" or is_prior or isinstance(init, DummyRegressor)):
        raise UnsupportedModelError(
            f"This gradient boosting starts from a {type(init).__name__}, which is not a constant."
        )
    base = model._raw_predict_init(np.zeros((1, len(columns)), np.float32))[0]
    binary = len(base) == 1
    trees = [
        _tree(member, model.learning_rate * member.tree_.value[:, 0, 0], k + binary)
        for stage in model.estimators_
        for k, member in enumerate(stage)
    ]
    if is_regressor(model):
        return join(trees, [0, *base], VALUE)
    if not binary:
        return join(trees, base, SOFTMAX)
    # Unlike the other libraries, it gives a margin of exactly 0 to the second class.
    return join(trees, [np.nextafter(0, -1), *base], LOGISTIC, slope=2 if model.loss == "exponential" else 1)


def _histogram_boosting(model: Any, columns: list[Column]) -> Trees:
    order = np.arange(len(columns))
    if model.is_categorical_ is not None:
        order = np.argsort(~model.is_categorical_, kind="stable")  # its encoder puts the categories first
    base = model._baseline_prediction.ravel()
    binary, trees = len(base) == 1, []
    for stage in model._predictors:
        for k, predictor in enumerate(stage):
            n, subsets = predictor.nodes, {}
            check_fields("scikit-learn", n.dtype.names, HISTOGRAM_NODE_FIELDS)
            feature = order[n["feature_idx"]]
            for at in np.flatnonzero(n["is_categorical"]):
                codes = bitset_codes(predictor.raw_left_cat_bitsets[n["bitset_idx"][at]])
                subsets[at] = _left_mask(codes, columns[feature[at]].categories or (), n[at])
            left = np.where(n["is_leaf"], -1, n["left"].astype(int))
            tree = SingleTree(feature, n["num_threshold"], left, n["right"], n["missing_go_to_left"], n["value"])
            trees.append(tree._replace(output=k + binary, subsets=subsets))
    return join(trees, [0, *base], VALUE if is_regressor(model) else LOGISTIC) if binary else join(trees, base, SOFTMAX)


_CONVERTERS = [
    ((BaseDecisionTree, sk.RandomForestClassifier, sk.RandomForestRegressor), _forest),
    ((sk.ExtraTreesClassifier, sk.ExtraTreesRegressor), _forest),
    ((sk.BaggingClassifier, sk.BaggingRegressor), _bagging),
    ((sk.AdaBoostClassifier, sk.AdaBoostRegressor), _adaboost),
    ((sk.GradientBoostingClassifier, sk.GradientBoostingRegressor), _gradient_boosting),
    ((sk.HistGradientBoostingClassifier, sk.HistGradientBoostingRegressor), _histogram_boosting),
]


def check_loaded(parts: Iterable[Any]) -> None:
    """Check the trees among the parts of a loaded model, before scikit-learn's compiled code walks them."""
    for part in parts:
        if type(part).__name__ == "Tree":
            ensure(part.node_count == part.capacity, "a tree lacks some of its nodes")
            check_tree(part.children_left, part.children_right, part.feature, part.n_features)
        elif type(part).__name__ == "TreePredictor":
            n = part.nodes
            check_tree(
                np.where(n["is_leaf"], -1, n["left"].astype(int)), n["right"].astype(int), n["feature_idx"], 2**31
            )
            within(n["bitset_idx"][n["is_categorical"] > 0], len(part.raw_left_cat_bitsets), "a split's categories")

"""XGBoost, read from its JSON model."""

import itertools
import json
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from treeproof.errors import UnsupportedModelError
from treeproof.importers.libraries.boosters import (
    MAX_DENSE_CODE,
    check_estimator,
    code_set,
    listed_codes,
    valid_codes,
    with_categories,
    with_open_codes,
)
from treeproof.importers.libraries.integrity import check_fields
from treeproof.importers.predictor import ParsedModel, Predictor
from treeproof.model import links
from treeproof.model.cutoffs import cut_at_half
from treeproof.model.splits import TreesAndColumns, range_as_missing, through_float32
from treeproof.model.trees import LEAF, LOGISTIC, SOFTMAX, VALUE, SingleTree, Trees, join
from treeproof.tables.column import Column
from treeproof.tables.frames import ArrowSource, PandasSource, Source, source_of
from treeproof.tables.table import find_columns

# The known fields of each mapping in the model, by the key that leads to it. `attributes` holds notes, of any name.
FIELDS = {
    "learner": "attributes feature_names feature_types gradient_booster learner_model_param objective",
    "learner_model_param": "base_score boost_from_average num_class num_feature num_target",
    "objective": """aft_loss_param expectile_loss_param name poisson_regression_param pseudo_huber_param
        quantile_loss_param reg_loss_param softmax_multiclass_param tweedie_regression_param""",
    "reg_loss_param": "scale_pos_weight",
    "softmax_multiclass_param": "num_class",
    "gradient_booster": "gbtree model name weight_drop",
    "gbtree": "model name",
    "model": "cats gbtree_model_param iteration_indptr tree_info trees weight_drop",
    "gbtree_model_param": "num_parallel_tree num_trees size_leaf_vector",
    "cats": "enc feature_segments sorted_idx",
    "enc": "offsets type utf8_bytes values",
    "trees": """base_weights categories categories_nodes categories_segments categories_sizes default_left id parents
        leaf_child_counts left_children loss_changes right_children split_conditions split_indices split_type
        sum_hessian tree_param""",
    "tree_param": "num_deleted num_feature num_nodes size_leaf_vector",
}
_LOGISTIC = ("binary:logistic", "reg:logistic")
_MARGIN = ("binary:logitraw", "binary:hinge")
_SOFTMAX = ("multi:softprob", "multi:softmax")
_DEFAULT = "reg:squarederror"  # which is also what a bare booster records if it had a custom objective
_LOSSES = "squarederror squaredlogerror pseudohubererror absoluteerror quantileerror expectileerror"
_REGRESSION = dict.fromkeys([*(f"reg:{loss}" for loss in _LOSSES.split()), "binary:logitraw"], links.identity)
_REGRESSION |= dict.fromkeys(_LOGISTIC, links.sigmoid)
_REGRESSION |= dict.fromkeys(
    ["count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"], links.exponential
)
_CATEGORY_DTYPES = dict(enumerate(["f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], 7))
# A bare booster is told what is missing at each call, and has no place for that but its attributes.
MISSING_ATTRIBUTE = "paperlib_missing"
Json = dict[str, Any]


def parse(model: Any, X: Any) -> ParsedModel:
    import xgboost

    is_bare = isinstance(model, xgboost.Booster)
    if not is_bare:
        check_estimator(model, xgboost.XGBClassifier, xgboost.XGBRegressor)
    learner = learner_of(model)
    forest, objective = forest_of(learner), learner["objective"]["name"]
    if is_bare and has_custom_classes(learner):
        objective = "multi:softmax"
    classifies = objective in _LOGISTIC + _MARGIN + _SOFTMAX
    is_regressor = not classifies if is_bare else isinstance(model, xgboost.XGBRegressor)
    if not (objective in _REGRESSION if is_regressor else classifies):
        raise UnsupportedModelError(
            f"This {type(model).__name__} has the objective {objective}, which is not supported for it."
        )
    if int(learner["learner_model_param"]["num_target"]) > 1:
        raise UnsupportedModelError("This XGBoost model predicts several outputs; only one is supported.")
    if not forest["trees"]:
        raise ValueError("This XGBoost model has no trees.")
    check_known_fields([learner], "learner")

    columns, categoricals, codes, shown = _columns(learner, X)
    trees = _trees(learner, objective, is_bare, is_regressor, {j: np.array(found) for j, found in codes.items()})
    missing = np.float32(missing_of(model))
    if not np.isnan(missing):
        low, high = through_float32(np.array([np.nextafter(missing, np.float32(-np.inf)), missing]))
        trees = range_as_missing(trees, trees.nodes["feature"] != LEAF, low, high)
    is_margin = objective in (*_MARGIN, "multi:softmax")
    predictor = Predictor(
        model,
        np.arange(len(trees.base)),
        columns,
        named=bool(learner["feature_names"]),
        returns="labels" if not is_bare else "margins" if is_margin else "probabilities",
        call=partial(_predict, is_margin) if is_bare else None,
        categoricals=categoricals,
        link=_margin_link(model, objective) if objective in _MARGIN and not is_regressor else None,
        gives_float32=True,
        may_be_classifier=is_bare and objective == _DEFAULT,
        notes=_notes(model) if is_bare else (),
    )
    predictor = with_open_codes(predictor)
    if is_regressor:
        predictor = replace(predictor, classes=np.empty(0), returns="values", link=_REGRESSION[objective])

    def as_code(numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            narrow = numbers.astype(np.float32)
        return np.where(narrow == missing, np.nan, valid_codes(narrow))

    def trees_for(source: Source | None) -> TreesAndColumns:
        recoded, read = with_categories(trees, predictor, source, codes, as_code)
        for j in (j for j in codes if categoricals[columns[j].name] is None and codes[j][-1] <= MAX_DENSE_CODE):
            _check_no_category_lost(read[j].name, len(read[j].categories or ()), len(codes[j]))
        return recoded, read

    def has_other_codes(source: Source) -> bool:
        """Whether XGBoost would go by this table's own codes, and those differ from the ones that `X` showed."""
        dtypes = source.frame(shown).dtypes if shown and isinstance(source, PandasSource | ArrowSource) else ()
        found = {j: d.categories for j, d in zip(shown, dtypes, strict=False) if isinstance(d, pd.CategoricalDtype)}
        return any(tuple(categories) != columns[j].categories for j, categories in found.items())

    return ParsedModel(predictor, trees_for, must_convert=has_other_codes, absent_is_missing=True)


def learner_of(model: Any) -> Json:
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    return json.loads(booster.save_raw("json"))["learner"]


def has_custom_classes(learner: Json) -> bool:
    """Whether it has a custom multiclass objective. XGBoost records that as the squared error with several classes."""
    return learner["objective"]["name"] == _DEFAULT and int(learner["learner_model_param"]["num_class"]) > 1


def missing_of(model: Any) -> float:
    """The number that a model takes for missing, besides NaN."""
    stated = model.missing if hasattr(model, "get_booster") else model.attr(MISSING_ATTRIBUTE)
    return np.nan if stated is None else float(stated)


def best_rounds(booster: Any) -> int | None:
    """The number of rounds up to a bare booster's best iteration, if it has more than those."""
    best = booster.attr("best_iteration")
    return None if best is None or int(best) + 1 >= booster.num_boosted_rounds() else int(best) + 1


def _notes(booster: Any) -> tuple[str, ...]:
    """A warning if a bare booster has rounds after its best iteration, which the user may not expect to count."""
    if (count := best_rounds(booster)) is None:
        return ()
    return (
        f"This XGBoost Booster stores best_iteration={count - 1}, but its predict uses all "
        f"{booster.num_boosted_rounds()} rounds, and so do the verdicts. If it is used with iteration_range, pass "
        f"booster[:{count}].",
    )


def forest_of(learner: Json) -> Json:
    """The part of the model that has the trees, which must have a number in each leaf."""
    part = learner["gradient_booster"]
    if part["name"] == "gblinear":
        raise UnsupportedModelError("This XGBoost model is linear (gblinear), not made of trees.")
    forest = (part["gbtree"] if part["name"] == "dart" else part)["model"]
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in forest["trees"]):
        raise UnsupportedModelError(
            "This XGBoost model has a vector in each leaf (multi_output_tree), which is not supported."
        )
    return forest


def dart_weights(learner: Json) -> list[float]:
    """Each tree's weight, which newer versions keep with the trees. A model without dropout has none."""
    return learner["gradient_booster"].get("weight_drop") or forest_of(learner).get("weight_drop") or []


def base_score_of(learner: Json) -> np.ndarray:
    return np.array(json.loads(learner["learner_model_param"]["base_score"]), np.float32).ravel()


def check_known_fields(entries: Sequence[Json], key: str) -> None:
    """Check all the mappings that stand under one key, and then those inside them."""
    found = set().union(*entries)
    check_fields("XGBoost", found, FIELDS[key])
    for name in found & FIELDS.keys():
        parts = [entry[name] for entry in entries if name in entry]
        check_known_fields([one for part in parts for one in (part if isinstance(part, list) else [part])], name)


def _trees(learner: Json, objective: str, is_bare: bool, is_regressor: bool, codes: dict[int, np.ndarray]) -> Trees:
    forest, base = forest_of(learner), base_score_of(learner)
    weights, is_binary = dart_weights(learner), objective not in _SOFTMAX
    # An estimator predicts with the trees up to its best iteration, and a bare booster with all of them.
    best = None if is_bare else learner["attributes"].get("best_iteration")
    used = forest["trees"][: forest["iteration_indptr"][-1 if best is None else int(best) + 1]]
    each = zip(used, forest["tree_info"], weights or itertools.repeat(1.0), strict=False)
    trees = [_tree(tree, k + is_binary, weight, codes) for tree, k, weight in each]
    if objective in _LOGISTIC:  # the base score is stored as a prediction
        base = np.array([_logit_of_base(base[0])], np.float32)
    elif _REGRESSION.get(objective) is links.exponential:
        base = np.array([math.log(base[0])], np.float32)
    if is_regressor:
        flat = join(trees, [0, base[0]], VALUE, float32=True)
    elif objective in _LOGISTIC:
        flat = cut_at_half(join(trees, [0, base[0]], LOGISTIC, float32=True), None)
    elif is_binary:
        cut = 0.5 if objective == "binary:logitraw" and not is_bare else 0.0  # an estimator cuts even a margin at 0.5
        flat = join(trees, [cut, base[0]], LOGISTIC, float32=True)
    else:
        n_classes = int(learner["learner_model_param"]["num_class"])
        flat = join(trees, np.broadcast_to(base, n_classes), SOFTMAX, float32=True)
    # XGBoost goes left when float32(x) < condition.
    flat.nodes["threshold"] = through_float32(np.nextafter(flat.nodes["threshold"].astype("f4"), np.float32(-np.inf)))
    # Versions differ in how they round a weighted leaf, each by about one step of float32.
    weighted = len(trees) * 2.0**-22 * (1 + abs(flat.value).max() + abs(base).max()) if weights else 0.0
    # The softmax can round two scores that are this close to one probability, and then the first class wins.
    tied = 2.0**-21 if objective == "multi:softprob" else 0.0
    return flat._replace(tie_tolerance=(float(weighted + tied), float(weighted)))


def _logit_of_base(base: np.float32) -> float:
    if 1e-6 < base < 1 - 1e-6:
        return -math.log(np.float32(1) / base - np.float32(1))
    import xgboost  # some versions first clamp so extreme a value, so ask the installed one, with an empty booster

    row = xgboost.DMatrix(np.zeros((1, 1)), [0], nthread=1)
    empty = xgboost.train({"objective": "binary:logistic", "base_score": float(base), "nthread": 1}, row, 0)
    return float(empty.predict(row, output_margin=True)[0])


def _tree(tree: Json, output: int, weight: float, codes: dict[int, np.ndarray]) -> SingleTree:
    feature, left = np.array(tree["split_indices"]), np.array(tree["left_children"])
    condition = np.array(tree["split_conditions"], np.float32)  # a leaf keeps its value here
    subsets = {n: ~code_set(found, codes[feature[n]]) for n, found in _categories_going_right(tree) if left[n] >= 0}
    right, missing_left = np.array(tree["right_children"]), np.array(tree["default_left"], bool)
    value = np.where(left < 0, condition, 0) * np.float32(weight)
    return SingleTree(feature, condition, left, right, missing_left, value, output, subsets)


def _categories_going_right(tree: Json) -> list[tuple[int, list[int]]]:
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    return [(n, tree["categories"][start : start + size]) for n, start, size in spans]


def _columns(
    learner: Json, X: Any
) -> tuple[tuple[Column, ...], dict[Hashable, pd.Index | None], dict[int, tuple[int, ...]], list[int]]:
    """The columns, `Predictor.categoricals`, their codes, and the columns whose categories only `X` has shown us."""
    names = learner["feature_names"] or range(int(learner["learner_model_param"]["num_feature"]))
    columns, forest = [Column(name, allows_infinite=True) for name in names], forest_of(learner)
    in_splits: dict[int, set[int]] = {j: set() for j, kind in enumerate(learner["feature_types"]) if kind == "c"}
    for tree in forest["trees"]:
        for n, members in _categories_going_right(tree):
            in_splits.setdefault(tree["split_indices"][n], set()).update(members)
    stored, shown, codes = forest.get("cats", {}).get("enc"), [], {}
    categoricals: dict[Hashable, pd.Index | None] = {}
    for j, found in in_splits.items():
        known = _stored_categories(stored[j], columns[j], X) if stored else None
        if known is None and (given := _shown_categories(columns, j, bool(learner["feature_names"]), X)) is not None:
            _check_no_category_lost(names[j], len(given), max(found, default=0) + 1)
            known = given
            shown.append(j)
        categoricals[names[j]], codes[j] = known, listed_codes(found) if known is None else tuple(range(len(known)))
        columns[j] = Column(names[j], codes[j] if known is None else tuple(known.tolist()), allows_unseen=known is None)
    return tuple(columns), categoricals, codes, shown


def _shown_categories(columns: Sequence[Column], j: int, named: bool, X: Any) -> pd.Index | None:
    if X is None or not isinstance(source := source_of(X), PandasSource):
        return None
    try:
        dtype = source.dtypes[find_columns(source, columns, named)[j]]
    except ValueError:  # it is not the table that this model gets, as behind a Pipeline's steps
        return None
    return dtype.categories if isinstance(dtype, pd.CategoricalDtype) else None


def _stored_categories(stored: Json, column: Column, X: Any) -> pd.Index | None:
    if not (values := stored.get("utf8_bytes") or stored.get("values")):
        return None
    if "offsets" not in stored:
        return pd.Index(values, _CATEGORY_DTYPES[stored["type"]])
    text, offsets = bytes(byte % 256 for byte in values), stored["offsets"]
    pieces = [text[start:end] for start, end in itertools.pairwise(offsets)]
    if text.isascii() or "utf8_bytes" in stored:
        return pd.Index([piece.decode() for piece in pieces])
    if len(set(pieces)) < len(pieces):
        raise ValueError(f"XGBoost itself confuses the non-ASCII categories of column {column.name!r}. Rename them.")
    # XGBoost 3.2 counts characters and stores bytes, which cuts such names short. The table has them whole.
    if X is not None and (source := source_of(X)).named:
        whole = source.frame(find_columns(source, [column], True)).iloc[:, 0].astype("category").cat.categories
        if len(whole) == len(pieces) and "".join(map(str, whole)).encode().startswith(text):
            return whole
    raise ValueError(
        f"XGBoost stores the non-ASCII categories of column {column.name!r} incompletely. "
        "Pass a table in which that column has the categories it had in training."
    )


def _check_no_category_lost(name: Hashable, n_categories: int, n_codes: int) -> None:
    """A table that lacks a category gives the later ones other codes, and XGBoost would not notice."""
    if n_categories < n_codes:
        raise ValueError(
            f"Column {name!r} has {n_categories} categories, but the model was trained with at least {n_codes}. "
            "It has kept only their codes, as XGBoost did before 3.1, so the column needs the categories that it had "
            "in training, in the same order."
        )


def _predict(is_margin: bool, booster: Any, X: Any) -> np.ndarray:
    from xgboost import DMatrix

    rows = DMatrix(X, missing=missing_of(booster), enable_categorical=True)
    return booster.predict(rows, output_margin=is_margin, validate_features=False)


def _margin_link(model: Any, objective: str) -> links.Link:
    """For an objective that has only a margin, an estimator's `predict_proba` need not be a sigmoid."""
    from xgboost import Booster, XGBClassifier

    if isinstance(model, Booster):
        return links.sigmoid
    if objective == "binary:hinge":
        return links.step
    row = np.zeros((1, model.n_features_in_))  # versions differ, so ask the installed one
    margin = XGBClassifier.predict(model, row, output_margin=True)[0]
    return links.identity if XGBClassifier.predict_proba(model, row)[0, 1] == margin else links.sigmoid

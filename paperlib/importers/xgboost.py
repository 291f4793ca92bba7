"""XGBoost, read from its JSON model."""

import itertools
import json
import math
import warnings
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from scipy.special import expit

from paperlib.data.features import Column
from paperlib.data.frames import ArraySource, ArrowSource, PandasSource, Source, source_of
from paperlib.data.table import locate
from paperlib.ensemble import LEAF, LOGISTIC, SOFTMAX, Tree, Trees, join
from paperlib.importers.boosters import SOFTMAX_DOUBT, check_classifier, codes_up_to, valid_codes, with_categories
from paperlib.importers.cutoffs import Link, cut_at_half
from paperlib.importers.fields import check_xgboost_fields, dart_weights
from paperlib.importers.predictor import Import, Predictor, Reading
from paperlib.importers.splits import banded, subset, through_float32

_LOGISTIC = ("binary:logistic", "reg:logistic")
_MARGIN = ("binary:logitraw", "binary:hinge")
_SOFTMAX = ("multi:softprob", "multi:softmax")
_CATEGORY_DTYPES = dict(enumerate(["f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], 7))


def from_xgboost(model: Any, X: Any) -> Import:
    bare = isinstance(model, xgboost.Booster)
    if not bare:
        check_classifier(model, xgboost.XGBClassifier)
    booster = model if bare else model.get_booster()
    learner = json.loads(booster.save_raw("json"))["learner"]
    forest, objective = _supported_forest(learner), learner["objective"]["name"]
    # An estimator predicts with the trees up to its best iteration, and a bare booster with all of them.
    best = None if bare else booster.attr("best_iteration")
    used = forest["trees"][: forest["iteration_indptr"][-1 if best is None else int(best) + 1]]
    trees = _trees(learner, used, bare)
    missing = np.float32(np.nan if bare or model.missing is None else model.missing)
    if not np.isnan(missing):
        low, high = through_float32(np.array([np.nextafter(missing, np.float32(-np.inf)), missing]))
        trees = banded(trees, np.unique(trees.nodes["feature"]), low, high)

    columns, categoricals, n_codes, shown = _columns(learner, forest, X)
    about: dict[str, Any] = {"categoricals": categoricals, "link": _link(model, objective)}
    if bare:
        is_margin = objective in (*_MARGIN, "multi:softmax")
        about |= {"predict": partial(_predict, is_margin), "gives": "margins" if is_margin else "probabilities"}
    predictor = Predictor(model, np.arange(len(trees.base)), columns, bool(learner["feature_names"]), **about)

    def as_code(numbers: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            narrow = numbers.astype(np.float32)
        return np.where(narrow == missing, np.nan, valid_codes(narrow))

    def build(source: Source | None) -> Reading:
        if isinstance(source, ArraySource) and np.isnan(missing) and not predictor.named:
            _warn_if_once_sparse(trees, source.X)
        reading = with_categories(trees, predictor, source, n_codes, as_code)
        for j, size in n_codes.items():
            if categoricals[columns[j].name] is None:
                _check_codes(reading.columns[j], size)
        return reading

    def declines(source: Source) -> bool:
        """The model would go by this table's own codes, which are not those that we were shown."""
        if not shown or not isinstance(source, PandasSource | ArrowSource):
            return False
        found = zip(shown, source.frame(shown).dtypes, strict=True)
        return any(
            isinstance(d, pd.CategoricalDtype) and tuple(d.categories) != columns[j].categories for j, d in found
        )

    return Import(predictor, build, declines, absent_is_missing=True)


def _supported_forest(learner: dict[str, Any]) -> dict[str, Any]:
    objective, part = learner["objective"]["name"], learner["gradient_booster"]
    if part["name"] == "gblinear":
        raise TypeError("This XGBoost model is linear (gblinear), not made of trees.")
    if objective not in _LOGISTIC + _MARGIN + _SOFTMAX:
        raise TypeError(
            f"This XGBoost model has the objective {objective}, so it is a regressor or a ranker. If it is a "
            "classifier trained with a custom objective, say so: booster.set_param('objective', 'binary:logitraw')."
        )
    if int(learner["learner_model_param"]["num_target"]) > 1:
        raise TypeError("This XGBoost model predicts several outputs; only one is supported.")
    forest = part.get("gbtree", part)["model"]
    if not forest["trees"]:
        raise ValueError("This XGBoost model has no trees.")
    if any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in forest["trees"]):
        raise TypeError("This XGBoost model has a vector in each leaf (multi_output_tree), which is not supported.")
    check_xgboost_fields([learner])
    return forest


def _trees(learner: dict[str, Any], used: Sequence[dict[str, Any]], bare: bool) -> Trees:
    objective, settings = learner["objective"]["name"], learner["learner_model_param"]
    part, weights, binary = learner["gradient_booster"], dart_weights(learner), objective not in _SOFTMAX
    each = zip(used, part.get("gbtree", part)["model"]["tree_info"], weights or itertools.repeat(1.0), strict=False)
    trees = [_tree(tree, k + binary, weight) for tree, k, weight in each]
    base = np.array(json.loads(settings["base_score"]), np.float32).ravel()
    if objective in _LOGISTIC:
        margin = np.float32(-math.log(np.float32(1) / base[0] - np.float32(1)))
        flat = cut_at_half(join(trees, [0, margin], LOGISTIC, single=True), None)
    elif binary:
        # The estimator compares even a raw margin with 0.5.
        cut = 0.5 if objective == "binary:logitraw" and not bare else 0.0
        flat = join(trees, [cut, base[0]], LOGISTIC, single=True)
    else:
        flat = join(trees, np.broadcast_to(base, int(settings["num_class"])), SOFTMAX, single=True)
    # Its test is float32(x) < condition.
    flat.nodes["threshold"] = through_float32(np.nextafter(flat.nodes["threshold"].astype("f4"), np.float32(-np.inf)))
    # Versions differ in how they round a weighted leaf, each by about one step of float32.
    weighted = len(trees) * 2.0**-22 * (1 + abs(flat.value).max() + abs(base).max()) if weights else 0.0
    tied = SOFTMAX_DOUBT[np.float32] if objective == "multi:softprob" else 0.0
    return flat._replace(doubt=(float(weighted + tied), float(weighted)))


def _tree(tree: dict[str, Any], output: int, weight: float) -> Tree:
    feature, left = np.array(tree["split_indices"]), np.array(tree["left_children"])
    condition = np.array(tree["split_conditions"], np.float32)  # a leaf keeps its value here
    subsets = {n: ~subset(codes) for n, codes in _categories_going_right(tree) if left[n] >= 0}
    right, missing_left = np.array(tree["right_children"]), np.array(tree["default_left"], bool)
    value = np.where(left < 0, condition, 0) * np.float32(weight)
    return Tree(feature, condition, left, right, missing_left, value, output, subsets)


def _categories_going_right(tree: dict[str, Any]) -> list[tuple[int, list[int]]]:
    spans = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    return [(n, tree["categories"][start : start + size]) for n, start, size in spans]


def _columns(
    learner: dict[str, Any], forest: dict[str, Any], X: Any
) -> tuple[tuple[Column, ...], dict[Hashable, pd.Index | None], dict[int, int], list[int]]:
    """The columns, the categories of those that hold some, and how many codes each of these has.

    Lastly, the columns whose categories the model has not stored, and that a pandas categorical in `X` has shown.
    """
    names = learner["feature_names"] or range(int(learner["learner_model_param"]["num_feature"]))
    columns = [Column(name, allows_infinite=True) for name in names]
    largest = {j: 0 for j, kind in enumerate(learner["feature_types"]) if kind == "c"}
    for tree in forest["trees"]:
        for n, codes in _categories_going_right(tree):
            largest[tree["split_indices"][n]] = max(largest.get(tree["split_indices"][n], 0), *codes)
    stored, n_codes = forest.get("cats", {}).get("enc"), {}
    shown = []
    categoricals: dict[Hashable, pd.Index | None] = {}
    for j in largest:
        known = _stored_categories(stored[j], columns[j], X) if stored else None
        if known is None and (given := _shown_categories(columns, j, bool(learner["feature_names"]), X)) is not None:
            _check_codes(Column(names[j], tuple(given)), largest[j] + 1)
            known = given
            shown.append(j)
        categoricals[names[j]] = known
        categories = codes_up_to(largest[j]) if known is None else tuple(known.tolist())
        columns[j], n_codes[j] = Column(names[j], categories, allows_unseen=known is None), len(categories)
    return tuple(columns), categoricals, n_codes, shown


def _shown_categories(columns: Sequence[Column], j: int, named: bool, X: Any) -> pd.Index | None:
    if X is None or not isinstance(source := source_of(X), PandasSource):
        return None
    try:
        dtype = source.dtypes[locate(source, columns, named)[j]]
    except ValueError:  # it is not the table that this model gets, as behind a Pipeline's steps
        return None
    return dtype.categories if isinstance(dtype, pd.CategoricalDtype) else None


def _stored_categories(stored: dict[str, Any], column: Column, X: Any) -> pd.Index | None:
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
        whole = source.frame(locate(source, [column], True)).iloc[:, 0].astype("category").cat.categories
        if len(whole) == len(pieces) and "".join(map(str, whole)).encode().startswith(text):
            return whole
    raise ValueError(
        f"XGBoost stores the non-ASCII categories of column {column.name!r} incompletely. "
        "Pass a table in which that column has the categories it had in training."
    )


def _check_codes(column: Column, n_codes: int) -> None:
    """A table that lacks a category gives the later ones other codes, and XGBoost would not notice."""
    if len(column.categories or ()) < n_codes:
        raise ValueError(
            f"Column {column.name!r} has {len(column.categories or ())} categories, but the model was trained with at "
            f"least {n_codes}. It has kept only their codes, as XGBoost did before 3.1, so the column needs the "
            "categories that it had in training, in the same order."
        )


def _warn_if_once_sparse(trees: Trees, X: np.ndarray) -> None:
    """XGBoost does not record that it was trained on a sparse matrix, but it shows in how it treats gaps.

    A column that had no gaps in training sends them the same way at every split.
    """
    splits = trees.nodes[trees.nodes["feature"] != LEAF]
    had_gaps = np.intersect1d(*(splits["feature"][splits["missing_left"] == side] for side in (False, True)))
    if X.dtype.kind in "fiu" and (X[:, had_gaps] == 0).any() and not np.isnan(X).any():
        warnings.warn(
            "This XGBoost model was trained with missing values in columns where this array has zeros and no gaps. "
            "If it is used on a sparse matrix, pass that: XGBoost takes an absent cell for missing, and not for 0, "
            "so verdicts on the dense array do not hold for it.",
            stacklevel=2,
        )


def _predict(is_margin: bool, booster: xgboost.Booster, X: Any) -> np.ndarray:
    rows = xgboost.DMatrix(X, enable_categorical=True)
    return booster.predict(rows, output_margin=is_margin, validate_features=False)


def _link(model: Any, objective: str) -> Link | None:
    """The estimator's `predict_proba` need not be a sigmoid for the objectives that have only a margin."""
    if objective not in _MARGIN:
        return None
    if isinstance(model, xgboost.Booster):
        return _sigmoid
    if objective == "binary:hinge":
        return _step
    row = np.zeros((1, model.n_features_in_))
    margin = xgboost.XGBClassifier.predict(model, row, output_margin=True)[0]
    return _identity if xgboost.XGBClassifier.predict_proba(model, row)[0, 1] == margin else _sigmoid  # by version


def _identity(trees: Trees, scores: np.ndarray) -> np.ndarray:
    second = scores.astype(np.float32)
    return np.column_stack([1 - second, second])


def _step(trees: Trees, scores: np.ndarray) -> np.ndarray:
    return _identity(trees, scores > 0)


def _sigmoid(trees: Trees, scores: np.ndarray) -> np.ndarray:
    return _identity(trees, expit(scores.astype(np.float32)))

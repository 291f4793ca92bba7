"""LightGBM, read from its text model."""

import json
import re
from dataclasses import replace
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd

from treeproof.errors import UnsupportedModelError
from treeproof.importers.libraries.boosters import (
    check_estimator,
    code_set,
    listed_codes,
    model_text,
    valid_codes,
    with_categories,
    with_open_codes,
)
from treeproof.importers.libraries.integrity import (
    MAX_CLASSES,
    MAX_COLUMNS,
    check_fields,
    check_offsets,
    check_tree,
    ensure,
    within,
)
from treeproof.importers.libraries.lightgbm_categories import categorical_positions
from treeproof.importers.predictor import ParsedModel, Predictor
from treeproof.model import links
from treeproof.model.cutoffs import cut_at_half
from treeproof.model.splits import TreesAndColumns, bitset_codes, range_as_missing, through_float32
from treeproof.model.trees import LOGISTIC, ONE_VS_ALL, SOFTMAX, VALUE, SingleTree, join
from treeproof.tables.column import Column
from treeproof.tables.frames import ArraySource, ArrowSource, Source, SparseSource

HEADER_FIELDS = """average_output feature_infos feature_names label_index max_feature_idx monotone_constraints num_class
    num_tree_per_iteration objective tree tree_sizes version"""
TREE_FIELDS = """cat_boundaries cat_threshold decision_type internal_count internal_value internal_weight is_linear
    leaf_count leaf_value leaf_weight left_child num_cat num_leaves right_child shrinkage split_feature split_gain
    threshold"""
SKOPS_TYPES = r"lightgbm\.(basic\.Booster|sklearn\.LGBM(Classifier|Regressor))"
ZERO = float(np.float32(1e-35))  # LightGBM reads anything up to this size as 0
UNDER_ZERO = float(np.nextafter(-ZERO, -1))
_LINKS = dict.fromkeys(("binary", "cross_entropy", "cross_entropy_lambda"), LOGISTIC)
_LINKS |= {"multiclass": SOFTMAX, "multiclassova": ONE_VS_ALL}
_REGRESSION = dict.fromkeys(
    ["regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom"], links.identity
)
_REGRESSION |= dict.fromkeys(("poisson", "gamma", "tweedie"), links.exponential)
_REGRESSION |= {"binary": links.sigmoid, "cross_entropy": links.sigmoid, "cross_entropy_lambda": links.softplus}
# Scores this close can round to one probability, and then the first class wins. With one sigmoid for each class that
# happens sooner the larger the margins are, and the figure covers margins up to about 20.
_TIE_TOLERANCES = {"multiclass": 2.0**-50, "multiclassova": 1e-7}
CATEGORICAL, DEFAULT_LEFT, ZERO_IS_MISSING, NAN_IS_MISSING = 1, 2, 4, 8  # the bits of a node's decision_type
_ARROW_TYPES = r"U?Int(8|16|32|64)|Float(32|64)|Boolean"
Fields = dict[str, str]


def parse(model: Any, X: Any) -> ParsedModel:
    import lightgbm

    is_bare = isinstance(model, lightgbm.Booster)
    if not is_bare:
        check_estimator(model, lightgbm.LGBMClassifier, lightgbm.LGBMRegressor)
        if str(model.get_params().get("pred_early_stop")).lower() in ("true", "+", "1"):
            raise UnsupportedModelError(
                "This LightGBM model has pred_early_stop, so its answer is not the sum of all its trees. "
                "Turn that off, for the audit and in use: model.set_params(pred_early_stop=False)."
            )
    booster = model if is_bare else model.booster_
    text = booster.model_to_string()  # like predict, it stops at the best iteration
    header, blocks, objective, options = _sections(text)
    width, classifies = int(header["num_tree_per_iteration"]), objective in (*_LINKS, "custom")
    is_regressor = not classifies if is_bare else isinstance(model, lightgbm.LGBMRegressor)
    if not (objective in _REGRESSION and width == 1 if is_regressor else classifies):
        raise UnsupportedModelError(
            f"This LightGBM model has the objective {objective}, which is not supported for it."
        )
    if not blocks:
        raise ValueError("This LightGBM model has no trees.")

    link: links.Link | None = links.softplus if objective == "cross_entropy_lambda" else None
    if is_regressor:
        link = links.signed_square if "sqrt" in options else _REGRESSION[objective]
    # feature_infos has "[least:most]" for a numeric column, "none" for an unused one, and otherwise the codes.
    infos = header["feature_infos"].split(" ")
    coded = {j: info for j, info in enumerate(infos) if not info.startswith(("[", "none"))}
    codes = {j: listed_codes(list(map(int, info.split(":")))) for j, info in coded.items()}
    arrays = {j: np.array(found) for j, found in codes.items()}
    trees = join(
        [_tree(block, t % width + (width == 1), arrays) for t, block in enumerate(blocks)],
        np.zeros(max(width, 2)),
        VALUE if is_regressor else _LINKS.get(objective, LOGISTIC if width == 1 else SOFTMAX),
        slope=float(options.get("sigmoid", 1)),
        divisor=len(blocks) // width if "average_output" in header else 1,
    )._replace(tie_tolerance=(_TIE_TOLERANCES.get(objective, 0.0), 0.0))
    zero_is_missing = np.concatenate([_by_node(block, "decision_type", 0) for block in blocks]) & ZERO_IS_MISSING > 0
    if zero_is_missing.any():
        trees = range_as_missing(trees, zero_is_missing, UNDER_ZERO, ZERO)
    if trees.link == LOGISTIC and objective != "custom":
        trees = cut_at_half(trees, link)

    names, stored = header["feature_names"].split(" "), booster.pandas_categorical or []
    positions, needs_table = categorical_positions(names, infos, text, stored, X)
    named = dict(zip(positions, map(tuple, stored), strict=False))
    columns = [Column(name, allows_infinite=True) for name in names]
    for j, categories in (codes | named).items():
        columns[j] = Column(names[j], categories, allows_unseen=True)
    predictor = Predictor(
        model,
        np.arange(max(2, width)) if is_bare or is_regressor else model.classes_,
        tuple(columns),
        named=names != [f"Column_{j}" for j in range(len(names))],
        returns="margins" if objective == "custom" else "probabilities" if is_bare else "labels",
        categoricals={names[j]: pd.Index(list(categories)) for j, categories in named.items()},
        link=link,
        may_be_regressor=is_bare and objective == "custom" and width == 1,
        may_be_classifier=is_bare and objective == "regression" and "sqrt" not in options,
        needs_table=needs_table,
    )
    predictor = with_open_codes(predictor)
    if is_regressor:
        predictor = replace(predictor, classes=np.empty(0), returns="values")
    # Before 4.7, an estimator turned an Arrow table into an array.
    reads_arrow = is_bare or tuple(map(int, lightgbm.__version__.split(".")[:2])) >= (4, 7)

    def trees_for(source: Source | None) -> TreesAndColumns:
        seen = ArraySource(source.X) if isinstance(source, ArrowSource) and not reads_arrow else source
        nodes = trees.nodes.copy()
        # -ZERO itself is read as 0, except in Arrow's columns and in a sparse matrix that is read by rows.
        if not (isinstance(seen, ArrowSource) or (isinstance(seen, SparseSource) and seen.X.format != "csc")):
            nodes["threshold"][nodes["threshold"] == -ZERO] = UNDER_ZERO
        # An array that is not of floats becomes float32, though an estimator first turns objects into float64.
        if isinstance(seen, ArraySource) and seen.X.dtype.kind in ("iuO" if is_bare else "iu"):
            nodes["threshold"] = through_float32(nodes["threshold"])
        return with_categories(trees._replace(nodes=nodes), predictor, source, codes, _as_code)

    return ParsedModel(predictor, trees_for, must_convert=_has_unknown_arrow_type)


def _sections(text: str) -> tuple[Fields, list[Fields], str, Fields]:
    """Split a text model into the fields of its header and of each tree, its objective, and the objective's options."""
    header, *blocks = map(_fields, re.split(r"\nTree=\d+\n", text.partition("\nend of trees\n")[0]))
    objective, *listed = header.get("objective", "custom").split(" ")
    options = dict(option.partition(":")[::2] for option in listed)
    if any(block.get("is_linear", "0") != "0" for block in blocks):
        raise UnsupportedModelError(
            "This LightGBM model has linear leaves (linear_tree); only constant leaves are supported."
        )
    check_fields("LightGBM", header, HEADER_FIELDS)
    check_fields("LightGBM", options, "num_class sigmoid sqrt")
    check_fields("LightGBM", (key for block in blocks for key in block), TREE_FIELDS)
    check_fields("LightGBM", [f"version={header.get('version')}"], "version=v2 version=v3 version=v4")
    return header, blocks, objective, options


def _fields(block: str) -> Fields:
    lines = block.strip("\n").split("\n")
    fields = dict(line.partition("=")[::2] for line in lines)
    ensure(len(fields) == len(lines), "it has a line twice")
    ensure(all(re.fullmatch("[a-z_]+", key) for key in fields), "a line is damaged")
    return fields


def _array(block: Fields, key: str, dtype: Any = np.int64) -> np.ndarray:
    return np.array(block.get(key, "").split(), dtype)


def _by_node(block: Fields, key: str, at_leaves: int, dtype: Any = np.int64) -> np.ndarray:
    """A field of the splits, extended to all the nodes. LightGBM numbers leaves separately; here they come last."""
    return np.append(_array(block, key, dtype), np.full(int(block["num_leaves"]), at_leaves))


def _children(block: Fields, key: str) -> np.ndarray:
    """The left or right child of each node, where LightGBM writes a leaf as ~leaf."""
    child, n_leaves = _array(block, key), int(block["num_leaves"])
    return np.append(np.where(child < 0, len(child) + ~child, child), np.full(n_leaves, -1))


def _tree(block: Fields, output: int, codes: dict[int, np.ndarray]) -> SingleTree:
    threshold, kind = _by_node(block, "threshold", -1, float), _by_node(block, "decision_type", 0)
    if (kind >= 12).any():
        check_fields("LightGBM", [f"decision_type={kind.max()}"], "")
    # In a column that had no missing values in training, LightGBM takes one for 0.
    missing_left = np.where(kind & (ZERO_IS_MISSING | NAN_IS_MISSING), kind & DEFAULT_LEFT > 0, threshold >= 0)
    missing_left &= kind & CATEGORICAL == 0
    words, bounds, subsets = _array(block, "cat_threshold", "<u4"), _array(block, "cat_boundaries"), {}
    feature = _by_node(block, "split_feature", -1)
    for n in np.flatnonzero(kind & CATEGORICAL).tolist():
        ensure(feature[n] in codes, "a column of numbers is split by categories")
        start, end = bounds[int(threshold[n]) :][:2]
        subsets[n] = code_set(bitset_codes(words[start:end]), codes[feature[n]])
    threshold = np.where(abs(threshold) <= ZERO, np.where(threshold < 0, -ZERO, ZERO), threshold)
    leaves = _array(block, "leaf_value", float)
    value = np.append(np.zeros(len(kind) - len(leaves)), leaves)
    left, right = _children(block, "left_child"), _children(block, "right_child")
    return SingleTree(feature, threshold, left, right, missing_left, value, output, subsets)


def _as_code(numbers: np.ndarray) -> np.ndarray:
    return valid_codes(np.trunc(numbers))  # truncating first makes -0.5 the code 0


def _has_unknown_arrow_type(source: Source) -> bool:
    """An Arrow column of a type that LightGBM does not know can end the process."""
    dtypes = source.wrapped.schema.values() if isinstance(source, ArrowSource) else ()
    return not all(re.fullmatch(_ARROW_TYPES, str(dtype)) for dtype in dtypes)


def is_binary(content: bytes) -> bool:
    return False


def load(content: bytes) -> Any:
    """The booster in a text model file, or None if the file is in another format."""
    if not re.match(r"tree *[\r\n]", text := model_text(content)):
        return None
    import lightgbm

    return lightgbm.Booster(model_str=_checked_text(text))


def check_in_skops(kind: str, attributes: dict[str, Any], archive: ZipFile) -> None:
    """Check a booster in a skops file, given the schema of its attributes, and put the checked text in its handle."""
    for handle in filter(None, map(attributes.get, ("handle", "_handle") * (kind == "Booster"))):
        ensure("file" not in handle, "its trees are not text")
        if (text := json.loads(handle["content"])) is not None:
            handle["content"] = json.dumps(_checked_text(text))


def _checked_text(text: str) -> str:
    """Check a saved model, and drop its tree sizes, with which LightGBM parses on threads that cannot report errors."""
    text = "\n".join(line.rstrip(" ") for line in re.split(r"\r\n?|\n", text) if not line.startswith("tree_sizes="))
    ensure("\0" not in text, "it has stray control characters")
    _, found, rest = text.partition("\nend of trees\n")
    ensure(bool(found), "it ends early")
    if "\nparameters:" in "\n" + rest:
        listed = r"(?:^|\n)parameters:\n(\[\w+: [^\n]*\]\n|\n)*end of parameters\n"
        ensure(re.search(listed, rest) and rest.count("parameters:\n") == 1, "it ends early")
    header, blocks, _, _ = _sections(text)
    n_columns, width = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
    within(n_columns, MAX_COLUMNS, "the number of columns", start=1)
    within(width, MAX_CLASSES, "the number of classes", start=1)
    objective = header.get("objective", "custom")
    ensure(re.fullmatch(r"\w+( \w+(:[-+.\de]+)?)*", objective), "its objective is damaged")
    stated = re.findall(r"num_class:(\S+)", objective) or [width if objective == "custom" else 1]
    ensure([int(count) == width for count in (header["num_class"], *stated)], "it has two numbers of classes")
    ensure(len(blocks) % width == 0, "it lacks some of its trees")
    for block in blocks:
        _check_block(block, n_columns)
    return text


def _check_block(block: Fields, n_columns: int) -> None:
    def checked(key: str, size: int, dtype: type = np.int64) -> np.ndarray:
        ensure(re.fullmatch(r"[-+.a-zA-Z0-9 ]*", block[key]), f"{key} is damaged")  # Python reads more than LightGBM
        ensure(len(values := _array(block, key, dtype)) == size, f"a tree's {key} has the wrong length")
        return values

    (n_leaves,), (n_sets,) = checked("num_leaves", 1), checked("num_cat", 1)
    ensure(n_leaves > 0 and np.isfinite(checked("leaf_value", n_leaves, float)).all(), "a leaf is not a number")
    within(n_sets, n_leaves, "the number of category sets")
    if (n := n_leaves - 1) == 0:
        return
    within([checked("left_child", n), checked("right_child", n)], n, "a node's child", start=-n_leaves)
    feature = np.append(checked("split_feature", n), np.full(n_leaves, -1))
    check_tree(_children(block, "left_child"), _children(block, "right_child"), feature, n_columns)
    for key in block:
        if key.startswith(("leaf_", "internal_", "split_gain")):
            checked(key, n_leaves if key.startswith("leaf_") else n, float)
    kinds, thresholds = checked("decision_type", n), checked("threshold", n, float)
    within(kinds, 12, "a split's type")
    ensure(~np.isnan(thresholds), "a threshold is not a number")
    within(thresholds[kinds & CATEGORICAL > 0], n_sets, "a split's categories")
    if n_sets:
        bounds = checked("cat_boundaries", n_sets + 1)
        check_offsets(bounds, bounds[-1])
        within(checked("cat_threshold", bounds[-1]), 2**32, "a split's categories")

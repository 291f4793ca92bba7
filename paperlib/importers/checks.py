"""Checking a saved model before its library sees it.

The libraries' compiled readers trust a file's counts and indices, and a wrong one ends the process.
"""

import io
import json
import re
from typing import Any

import numpy as np

from paperlib.importers.fields import check_lightgbm_fields, check_xgboost_fields, dart_weights

MAX_COLUMNS = 1_000_000
MAX_CLASSES = 10_000
_UBJSON_NUMBERS = dict(zip(b"iUIlLdD", map(np.dtype, [">i1", ">u1", ">i2", ">i4", ">i8", ">f4", ">f8"]), strict=True))
_UBJSON_CONSTANTS = {b"T": True, b"F": False, b"Z": None}


def require(condition: Any, fault: str) -> None:
    if not np.all(condition):
        raise ValueError(fault)


def within(values: Any, stop: Any, what: str, start: int = 0) -> None:
    values = np.asarray(values)
    require((start <= values) & (values < stop), f"{what} is out of range")


def check_tree(left: np.ndarray, right: np.ndarray, feature: np.ndarray, n_columns: int) -> None:
    """With one parent at most for each node and none for the root, every walk ends at a leaf (`left` is -1)."""
    splits = left != -1
    children = np.append(left[splits], right[splits])
    require(len(left), "a tree is empty")
    within(children, len(left), "a node's child", start=1)
    require(np.bincount(children) <= 1, "a node has two parents")
    within(feature[splits], n_columns, "a split's column")


def read_ubjson(content: bytes) -> Any:
    """The part of UBJSON that XGBoost writes."""
    file = io.BytesIO(content)

    def take(size: int) -> bytes:
        require(0 <= size <= len(content) - file.tell(), "it ends early")
        return file.read(size)

    def skip(marker: bytes) -> bool:
        return content.startswith(marker, file.tell()) and bool(file.read(1))

    def numbers(marker: bytes, count: int) -> list:
        require(marker[0] in _UBJSON_NUMBERS, "it is not UBJSON")
        dtype = _UBJSON_NUMBERS[marker[0]]
        return np.frombuffer(take(count * dtype.itemsize), dtype).tolist()

    def size() -> int:
        return numbers(take(1), 1)[0]

    def value() -> Any:
        marker = take(1)
        if marker == b"S":
            return take(size()).decode()
        if marker == b"{":
            return {take(size()).decode(): value() for _ in iter(lambda: skip(b"}"), True)}
        if marker != b"[":
            return _UBJSON_CONSTANTS[marker] if marker in _UBJSON_CONSTANTS else numbers(marker, 1)[0]
        if skip(b"$"):
            kind = take(2)
            return numbers(kind, size())
        return [value() for _ in (range(size()) if skip(b"#") else iter(lambda: skip(b"]"), True))]

    return value()


def check_xgboost(model: dict[str, Any]) -> None:
    learner = model["learner"]
    settings, part = learner["learner_model_param"], learner["gradient_booster"]
    if part["name"] == "gblinear":
        raise TypeError("This XGBoost model is linear (gblinear), not made of trees.")
    n_columns, n_classes = int(settings["num_feature"]), int(settings["num_class"])
    within(n_columns, MAX_COLUMNS, "the number of columns", start=1)
    within([n_classes, int(settings.get("num_target", 1))], MAX_CLASSES, "the number of classes")
    n_outputs = max(n_classes, int(settings.get("num_target", 1)), 1)
    if softmax := learner["objective"].get("softmax_multiclass_param"):
        require(int(softmax["num_class"]) == n_classes > 1, "it has two numbers of classes")
    require(softmax or n_classes < 2, "it has several classes and a binary objective")
    base = np.array(json.loads(settings["base_score"]), float).ravel()
    require(len(base) in (1, n_outputs) and np.isfinite(base).all(), "its base score is wrong")
    for key in ("feature_names", "feature_types"):
        require(len(learner.get(key, ())) in (0, n_columns), f"{key} has the wrong length")

    forest = (part["gbtree"] if part["name"] == "dart" else part)["model"]
    trees, counts = forest["trees"], forest["gbtree_model_param"]
    sizes = [int(counts["num_trees"]), len(forest["tree_info"]), len(dart_weights(learner) or trees)]
    require([size == len(trees) for size in sizes], "it lacks some of its trees")
    within(forest["tree_info"], n_outputs, "a tree's class")
    within(int(counts.get("num_parallel_tree", 1)), len(trees) + 2, "num_parallel_tree", start=1)
    rounds = _offsets(forest.get("iteration_indptr", range(len(trees) + 1)), len(trees))
    if (best := learner["attributes"].get("best_iteration")) is not None:
        within(int(best), len(rounds) - 1, "the best iteration")
    require([tree["id"] for tree in trees] == list(range(len(trees))), "its trees are misnumbered")
    is_category = np.array([kind == "c" for kind in learner.get("feature_types") or [""] * n_columns])
    for tree in trees:
        if int(tree["tree_param"]["size_leaf_vector"]) > 1:
            raise TypeError("This XGBoost model has a vector in each leaf, which is not supported.")
        _check_xgboost_tree(tree, is_category)
    if cats := forest.get("cats"):
        _check_xgboost_categories(cats, n_columns)
    # The library passes over a field that it does not know, so it has to be looked for in the file.
    is_classifier = learner["objective"]["name"].startswith(("binary:", "multi:", "reg:logistic"))
    check_xgboost_fields([learner if is_classifier else learner | {"objective": {}}])


def _offsets(offsets: Any, end: int) -> np.ndarray:
    offsets = np.array(offsets, int)
    require(offsets[0] == 0 and offsets[-1] == end and (np.diff(offsets) >= 0).all(), "its offsets are wrong")
    return offsets


def _check_xgboost_tree(tree: dict[str, Any], is_category: np.ndarray) -> None:
    n = int(tree["tree_param"]["num_nodes"])
    for key, stop in (("size_leaf_vector", 2), ("num_deleted", n), ("num_feature", MAX_COLUMNS)):
        within(int(tree["tree_param"].get(key, 0)), stop, f"a tree's {key}")
    keys = ("left_children", "right_children", "split_indices", "parents", "split_conditions", "default_left")
    for key in (*keys, "base_weights", "loss_changes", "sum_hessian"):
        require(len(tree[key]) == n, f"a tree's {key} has the wrong length")
    left, right, feature, parents = (np.array(tree[key], int) for key in keys[:4])
    check_tree(left, right, feature, len(is_category))
    splits = np.flatnonzero(left != -1)
    require(right[splits] == left[splits] + 1, "a node's children are not neighbours")
    require((parents[left[splits]] == splits) & (parents[right[splits]] == splits), "a node's parent is wrong")
    within(parents[1:], n, "a node's parent")
    within(np.array(tree["default_left"], int), 2, "a node's default")
    require(np.isfinite(np.array(tree["split_conditions"], np.float32)[left == -1]), "a leaf is not a number")

    kinds = np.array(tree.get("split_type", [0] * n), int)
    within(kinds, 2, "a split's type")
    nodes, starts, sizes, codes = (
        np.array(tree.get(f"categories{end}", ()), int) for end in ("_nodes", "_segments", "_sizes", "")
    )
    require(len(kinds) == n and np.array_equal(nodes, np.flatnonzero(kinds)), "a split has no categories")
    require(len(nodes) == len(starts) == len(sizes) and (sizes > 0).all(), "a split has no categories")
    _offsets([*starts, len(codes)], len(codes))
    require(starts + sizes <= len(codes), "a split's categories are cut short")
    within(codes, 2**24, "a category")
    require(is_category[feature[splits]] >= kinds[splits], "a column of numbers has categories")


def _check_xgboost_categories(cats: dict[str, Any], n_columns: int) -> None:
    sizes = []
    for column in cats["enc"]:
        values = column["utf8_bytes"] if "utf8_bytes" in column else column["values"]
        if offsets := column.get("offsets"):
            _offsets(offsets, len(values))
        require(bool(offsets) or "offsets" not in column or not values, "its categories are damaged")
        sizes.append(len(offsets) - 1 if offsets else len(values))
    require(len(sizes) in (0, n_columns), "its categories are damaged")
    segments = [0, *np.cumsum(sizes).tolist()]
    require(cats["feature_segments"] == segments or not (sizes or cats["feature_segments"]), "its offsets are wrong")
    require(len(cats["sorted_idx"]) == segments[-1], "its categories are damaged")
    within(cats["sorted_idx"], np.repeat(sizes, sizes) if sizes else 0, "a category")


def checked_lightgbm(text: str) -> str:
    """The model without its table of tree sizes, which makes LightGBM parse on threads that cannot report errors."""
    text = "\n".join(line.rstrip(" ") for line in re.split(r"\r\n?|\n", text) if not line.startswith("tree_sizes="))
    require("\0" not in text, "it has stray control characters")
    trees, found, rest = text.partition("\nend of trees\n")
    require(bool(found), "it ends early")
    if "\nparameters:" in "\n" + rest:
        listed = r"(?:^|\n)parameters:\n(\[\w+: [^\n]*\]\n|\n)*end of parameters\n"
        require(re.search(listed, rest) and rest.count("parameters:\n") == 1, "it ends early")
    header, *blocks = (_fields(block) for block in re.split(r"\nTree=\d+\n", trees))
    check_lightgbm_fields(header, blocks)
    n_columns, width = int(header["max_feature_idx"]) + 1, int(header["num_tree_per_iteration"])
    within(n_columns, MAX_COLUMNS, "the number of columns", start=1)
    within(width, MAX_CLASSES, "the number of classes", start=1)
    objective = header.get("objective", "custom")
    require(re.fullmatch(r"\w+( \w+(:[-+.\de]+)?)*", objective), "its objective is damaged")
    stated = re.findall(r"num_class:(\S+)", objective) or [width if objective == "custom" else 1]
    require([int(count) == width for count in (header["num_class"], *stated)], "it has two numbers of classes")
    require(len(blocks) % width == 0, "it lacks some of its trees")
    for tree in blocks:
        _check_lightgbm_tree(tree, n_columns)
    return text


def _fields(block: str) -> dict[str, str]:
    lines = block.strip("\n").split("\n")
    fields = dict(line.partition("=")[::2] for line in lines)
    require(len(fields) == len(lines), "it has a line twice")
    require([re.fullmatch(r"[a-z_]+(=.*)?", line) is not None for line in lines], "a line is damaged")
    return fields


def _check_lightgbm_tree(tree: dict[str, str], n_columns: int) -> None:
    def read(key: str, size: int, dtype: type = int) -> np.ndarray:
        require(re.fullmatch(r"[-+.\w ]*", tree[key], re.ASCII) and "_" not in tree[key], f"{key} is damaged")
        values: np.ndarray = np.array(tree[key].split(), dtype)
        require(len(values) == size, f"a tree's {key} has the wrong length")
        return values

    (n_leaves,), (n_sets,) = read("num_leaves", 1), read("num_cat", 1)
    require(n_leaves > 0 and np.isfinite(read("leaf_value", n_leaves, float)).all(), "a leaf is not a number")
    within(n_sets, n_leaves, "the number of category sets")
    if (n := n_leaves - 1) == 0:
        return
    left, right = (read(key, n) for key in ("left_child", "right_child"))
    within([left, right], n, "a node's child", start=-n_leaves)
    left, right, feature = (
        np.append(array, np.full(n_leaves, -1))
        for array in (*(np.where(c < 0, n + ~c, c) for c in (left, right)), read("split_feature", n))
    )
    check_tree(left, right, feature, n_columns)
    for key in tree:
        if key.startswith(("leaf_", "internal_", "split_gain")):
            read(key, n_leaves if key.startswith("leaf_") else n, float)
    kinds, thresholds = read("decision_type", n), read("threshold", n, float)
    within(kinds, 12, "a split's type")
    require(~np.isnan(thresholds), "a threshold is not a number")
    within(thresholds[kinds % 2 == 1], n_sets, "a split's categories")
    if n_sets:
        bounds = read("cat_boundaries", n_sets + 1)
        within(read("cat_threshold", _offsets(bounds, bounds[-1])[-1]), 2**32, "a split's categories")

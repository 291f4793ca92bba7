"""Loading XGBoost's own files, whose every count and index is checked first."""

import io
import json
import re
from typing import Any
from zipfile import ZipFile

import numpy as np

from treeproof.importers.libraries.boosters import model_text
from treeproof.importers.libraries.integrity import (
    MAX_CLASSES,
    MAX_COLUMNS,
    Refused,
    check_offsets,
    check_tree,
    ensure,
    within,
)
from treeproof.importers.libraries.xgboost import (
    Json,
    base_score_of,
    check_known_fields,
    dart_weights,
    forest_of,
    has_custom_classes,
    learner_of,
)

SKOPS_TYPES = r"xgboost\.(core\.Booster|sklearn\.XGB(RF)?(Classifier|Regressor))"
# The old binary format has 136 bytes of settings, and then the names of the objective and the booster.
_OLD_BINARY = re.compile(rb"(binf)?.{137}\0{7}[\w:]+.\0{7}(gbtree|dart|gblinear)", re.DOTALL)
_UBJSON_NUMBERS = dict(zip(b"iUIlLdD", map(np.dtype, [">i1", ">u1", ">i2", ">i4", ">i8", ">f4", ">f8"]), strict=True))
_UBJSON_CONSTANTS = {b"T": True, b"F": False, b"Z": None}


def is_binary(content: bytes) -> bool:
    return bool(re.match(rb"\{[iUIlL]", content) or _OLD_BINARY.match(content))


def load(content: bytes) -> Any:
    """The model in a JSON or UBJSON file, or None if the file is in another format."""
    if _OLD_BINARY.match(content):
        raise Refused(
            "This is XGBoost's old binary format, which cannot be checked. Load it with an XGBoost before 3.1, and "
            'save it again with save_model("model.json").'
        )
    if is_binary(content):
        model = _read_ubjson(content)
    elif (text := model_text(content)).startswith("{") and "learner" in (model := json.loads(text)):
        content = json.dumps(model, ensure_ascii=False).encode()
    else:
        return None
    import xgboost

    _check_learner(model["learner"])
    # An estimator stops at its best iteration and a booster does not, so each comes back as what was saved.
    saved = json.loads(model["learner"]["attributes"].get("scikit_learn", "{}"))
    kind = saved.get("_estimator_type") or str(saved.get("type")).lower()  # XGBoost 1.2 names only the class
    kinds = {"classifier": xgboost.XGBClassifier, "regressor": xgboost.XGBRegressor}
    loaded = next((made for word, made in kinds.items() if kind.endswith(word)), xgboost.Booster)()
    if saved and "_estimator_type" not in saved:  # today's estimators refuse such a record
        del model["learner"]["attributes"]["scikit_learn"]
        content = json.dumps(model, ensure_ascii=False).encode()
    loaded.load_model(bytearray(content))
    if saved.get("missing") is not None and not isinstance(loaded, xgboost.Booster):  # only older versions store it
        loaded.set_params(missing=float(saved["missing"]))
    before, after = _versioned_parts(model["learner"]), _versioned_parts(learner_of(loaded))
    if lost := [part for part in before if before[part] != after[part]]:
        raise Refused(
            f"XGBoost {xgboost.__version__} does not read the {lost[0]} of this model, which was saved with version "
            f"{'.'.join(map(str, model.get('version', ['?'])))}. Install that version."
        )
    return loaded


def _versioned_parts(learner: Json) -> dict[str, Any]:
    """The parts that versions of XGBoost store differently. An older version drops them without an error."""
    categories = forest_of(learner).get("cats", {}).get("enc", ())
    return {
        "weights of the trees": [float(np.float32(weight)) for weight in dart_weights(learner) if weight != 1],
        "base score": set(base_score_of(learner).tolist()),
        "categories": sum(bool(column.get("utf8_bytes") or column.get("values")) for column in categories),
    }


def check_in_skops(kind: str, attributes: Json, archive: ZipFile) -> None:
    """Check a booster in a skops file, given the schema of its attributes. Its handle is a snapshot of the model."""
    if kind == "Booster" and ("file" in (handle := attributes["handle"]) or json.loads(handle["content"]) is not None):
        content = archive.read(handle["file"])
        _check_learner((_read_ubjson if content[1:2] == b"L" else json.loads)(content)["Model"]["learner"])


def _read_ubjson(content: bytes) -> Any:
    """Parse the part of UBJSON that XGBoost writes."""
    file = io.BytesIO(content)

    def take(size: int) -> bytes:
        ensure(0 <= size <= len(content) - file.tell(), "it ends early")
        return file.read(size)

    def skip(marker: bytes) -> bool:
        return content.startswith(marker, file.tell()) and bool(file.read(1))

    def numbers(marker: bytes, count: int) -> list:
        ensure(marker[0] in _UBJSON_NUMBERS, "it is not UBJSON")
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
            return numbers(take(2), size())
        return [value() for _ in (range(size()) if skip(b"#") else iter(lambda: skip(b"]"), True))]

    return value()


def _check_learner(learner: Json) -> None:
    """Check every count and index of a saved model, before XGBoost's compiled code follows it."""
    forest, settings, base = forest_of(learner), learner["learner_model_param"], base_score_of(learner)
    n_columns, n_classes = int(settings["num_feature"]), int(settings["num_class"])
    within(n_columns, MAX_COLUMNS, "the number of columns", start=1)
    within([n_classes, int(settings.get("num_target", 1))], MAX_CLASSES, "the number of classes")
    n_outputs = max(n_classes, int(settings.get("num_target", 1)), 1)
    if softmax := learner["objective"].get("softmax_multiclass_param"):
        ensure(int(softmax["num_class"]) == n_classes > 1, "it has two numbers of classes")
    ensure(softmax or n_classes < 2 or has_custom_classes(learner), "it has several classes and a binary objective")
    ensure(len(base) in (1, n_outputs) and np.isfinite(base).all(), "its base score is wrong")
    for key in ("feature_names", "feature_types"):
        ensure(len(learner.get(key, ())) in (0, n_columns), f"{key} has the wrong length")

    trees, counts = forest["trees"], forest["gbtree_model_param"]
    sizes = [int(counts["num_trees"]), len(forest["tree_info"]), len(dart_weights(learner) or trees)]
    ensure([size == len(trees) for size in sizes], "it lacks some of its trees")
    within(forest["tree_info"], n_outputs, "a tree's class")
    within(int(counts.get("num_parallel_tree", 1)), len(trees) + 2, "num_parallel_tree", start=1)
    check_offsets(rounds := forest.get("iteration_indptr", range(len(trees) + 1)), len(trees))
    if (best := learner["attributes"].get("best_iteration")) is not None:
        within(int(best), len(rounds) - 1, "the best iteration")
    ensure([tree["id"] for tree in trees] == list(range(len(trees))), "its trees are misnumbered")
    is_categorical = np.array([kind == "c" for kind in learner.get("feature_types") or [""] * n_columns])
    for tree in trees:
        _check_tree(tree, is_categorical)
    if cats := forest.get("cats"):
        _check_categories(cats, n_columns)
    # XGBoost passes over a field that it does not know, so it has to be looked for in the file.
    is_ranker = learner["objective"]["name"].startswith("rank:")
    check_known_fields([learner | {"objective": {}} if is_ranker else learner], "learner")


def _check_tree(tree: Json, is_categorical: np.ndarray) -> None:
    n = int(tree["tree_param"]["num_nodes"])
    for key, stop in (("size_leaf_vector", 2), ("num_deleted", n), ("num_feature", MAX_COLUMNS)):
        within(int(tree["tree_param"].get(key, 0)), stop, f"a tree's {key}")
    keys = ("left_children", "right_children", "split_indices", "parents", "split_conditions", "default_left")
    for key in (*keys, "base_weights", "loss_changes", "sum_hessian"):
        ensure(len(tree[key]) == n, f"a tree's {key} has the wrong length")
    left, right, feature, parents = (np.array(tree[key], int) for key in keys[:4])
    check_tree(left, right, feature, len(is_categorical))
    splits = np.flatnonzero(left != -1)
    ensure(right[splits] == left[splits] + 1, "a node's children are not neighbours")
    ensure((parents[left[splits]] == splits) & (parents[right[splits]] == splits), "a node's parent is wrong")
    within(parents[1:], n, "a node's parent")
    within(np.array(tree["default_left"], int), 2, "a node's default")
    ensure(np.isfinite(np.array(tree["split_conditions"], np.float32)[left == -1]), "a leaf is not a number")

    kinds = np.array(tree.get("split_type", [0] * n), int)
    within(kinds, 2, "a split's type")
    nodes, starts, sizes, codes = (
        np.array(tree.get(f"categories{end}", ()), int) for end in ("_nodes", "_segments", "_sizes", "")
    )
    ensure(len(kinds) == n and np.array_equal(nodes, np.flatnonzero(kinds)), "a split has no categories")
    ensure(len(nodes) == len(starts) == len(sizes) and (sizes > 0).all(), "a split has no categories")
    check_offsets([*starts, len(codes)], len(codes))
    ensure(starts + sizes <= len(codes), "a split's categories are cut short")
    within(codes, 2**24, "a category")
    ensure(is_categorical[feature[splits]] >= kinds[splits], "a column of numbers has categories")


def _check_categories(cats: Json, n_columns: int) -> None:
    sizes = []
    for column in cats["enc"]:
        values = column["utf8_bytes"] if "utf8_bytes" in column else column["values"]
        if offsets := column.get("offsets"):
            check_offsets(offsets, len(values))
        ensure(bool(offsets) or "offsets" not in column or not values, "its categories are damaged")
        sizes.append(len(offsets) - 1 if offsets else len(values))
    ensure(len(sizes) in (0, n_columns), "its categories are damaged")
    segments = [0, *np.cumsum(sizes).tolist()]
    ensure(cats["feature_segments"] == segments or not (sizes or cats["feature_segments"]), "its offsets are wrong")
    ensure(len(cats["sorted_idx"]) == segments[-1], "its categories are damaged")
    within(cats["sorted_idx"], np.repeat(sizes, sizes) if sizes else 0, "a category")

"""Loading CatBoost's own files, whose every count and index is checked first."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from treeproof.errors import UnsupportedModelError
from treeproof.importers.libraries.boosters import model_text
from treeproof.importers.libraries.catboost import (
    LINKS,
    READS_TEXT,
    Json,
    asymmetric_tree,
    check_known_fields,
    counts_of,
    features_of,
    loss_of,
    read_export,
    width_of,
    with_finite_borders,
)
from treeproof.importers.libraries.integrity import MAX_CLASSES, MAX_COLUMNS, Refused, ensure, within

SKOPS_TYPES = r"catboost\.core\.CatBoost(Classifier|Regressor)?"
MAX_DEPTH = 16  # of a symmetric tree, as in CatBoost


def is_binary(content: bytes) -> bool:
    return content.startswith(b"CBM1")


def load(content: bytes) -> Any:
    """The model in a .cbm or JSON file, or None if the file is in another format."""
    if is_cbm := is_binary(content):
        saved = _read_binary(content)
    elif not ((text := model_text(content)).startswith("{") and "features_info" in (saved := json.loads(text))):
        return None
    _check_saved(saved)
    catboost = _library()
    is_classifier = loss_of(saved) in LINKS or "class_params" in saved["model_info"]
    model = catboost.CatBoostClassifier() if is_classifier else catboost.CatBoostRegressor()
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model")).write_bytes(content if is_cbm else text.encode())
        return model.load_model(str(path), format="cbm" if is_cbm else "json")


def _library() -> Any:
    try:
        import catboost
    except ImportError:
        raise Refused("This is a CatBoost model. To read it: pip install catboost") from None
    return catboost


def check_in_skops(kind: str, attributes: Json, archive: ZipFile) -> None:
    """Check a model in a skops file, given the schema of its attributes."""
    if "__model" in attributes:
        _check_saved(_read_binary(archive.read(attributes["__model"]["file"])))


def _read_binary(content: bytes) -> Json:
    """CatBoost's reader trusts the indices in a .cbm file, so the first to read one is a process that may crash."""
    _library()
    script = "import sys, catboost; catboost.CatBoost().load_model(sys.argv[1]).save_model(sys.argv[2], format='json')"
    with tempfile.TemporaryDirectory() as folder:
        given, written = Path(folder, "model.cbm"), Path(folder, "model.json")
        given.write_bytes(with_finite_borders(content))
        ended = subprocess.run([sys.executable, "-P", "-c", script, given, written], capture_output=True, timeout=600)
        if b"text features" in ended.stderr.lower() or b"embedding features" in ended.stderr.lower():
            raise UnsupportedModelError(READS_TEXT)
        ensure(ended.returncode == 0, "CatBoost cannot read it")
        return read_export(written.read_bytes())


def _check_saved(saved: Json) -> None:
    """Check every count and index of a saved model, before CatBoost's compiled code follows it."""
    check_known_fields(saved)
    info, width = saved["features_info"], width_of(saved)
    numbers, categoricals = features_of(info, "float"), features_of(info, "categorical")
    counters = info.get("ctrs") or []
    within(width, MAX_CLASSES, "the number of classes", start=1)
    within(len(numbers + categoricals), MAX_COLUMNS, "the number of columns", start=1)
    places = [f["flat_feature_index"] for f in numbers + categoricals]
    is_numbered = all([f["feature_index"] for f in part] == list(range(len(part))) for part in (numbers, categoricals))
    ensure(is_numbered and sorted(places) == list(range(len(places))), "its columns are misnumbered")
    labels = saved["model_info"].get("class_params", {}).get("class_to_label") or ()
    ensure(
        len(labels) in (0, max(2, width)) and len(saved["scale_and_bias"][1]) in (0, width), "its classes are damaged"
    )
    borders = [part["borders"] or [] for part in numbers + counters]
    ensure([(np.diff(np.array(part, float)) > 0).all() for part in borders], "its borders are out of order")
    for counter in counters:
        counts = counts_of(saved, counter)[1]
        ensure(json.loads(counter["identifier"])["type"] == counter["ctr_type"], "a counter is damaged")
        ensure(counts.shape[1] > (counter["ctr_type"] not in ("Counter", "FeatureFreq")), "a counter is damaged")
        within(counter["target_border_idx"], counts.shape[1], "a counter's class")
        for element in counter["elements"]:
            is_number = element["combination_element"] == "float_feature"
            k = element["float_feature_index" if is_number else "cat_feature_index"]
            within(k, len(numbers if is_number else categoricals), "a counter's column")
    n_splits = sum(map(len, borders)) + sum(len(feature.get("values", ())) for feature in categoricals)
    for tree in saved.get("oblivious_trees") or saved["trees"]:
        if "oblivious_trees" in saved:
            splits, leaves = [split["split_index"] for split in tree["splits"] or ()], tree["leaf_values"]
            within(len(splits), MAX_DEPTH + 1, "a tree's depth")
            ensure(len(leaves) == width << len(splits), "a tree lacks some of its leaves")
        else:
            read = asymmetric_tree(tree)
            splits, leaves = read.feature[read.left >= 0].tolist(), read.value
            ensure(read.value.shape[1] == width, "a tree lacks some of its leaves")
        within(splits, n_splits, "a split's number")
        ensure(np.isfinite(np.array(leaves, float)), "a leaf is not a number")

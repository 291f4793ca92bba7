"""Model files: XGBoost's JSON and UBJSON, LightGBM's text, skops, and pickles on request."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paperlib.data.text import decode
from paperlib.importers import as_ensemble
from paperlib.importers.checks import check_tree, check_xgboost, checked_lightgbm, read_ubjson, require, within
from paperlib.importers.fields import dart_weights
from paperlib.importers.versions import Refused, saved_with, sklearn_version_in_pickle, sklearn_version_in_skops

MAX_BYTES = 1_000_000_000  # after decompression
# What supported models hold, beyond the types that skops trusts by itself.
_TRUSTED = re.compile(
    r"""collections\.OrderedDict | functools\.partial | numpy\.dtype
    | lightgbm\.(basic\.Booster | sklearn\.LGBMClassifier) | xgboost\.(core\.Booster | sklearn\.XGB(RF)?Classifier)
    | _loss\.Cy\w+Loss  # as conda-forge's build of scikit-learn names them
    | imblearn\.(pipeline\.Pipeline | (over_sampling|under_sampling|combine)\.[\w.]+\.[A-Z]\w+)
    | sklearn\.(
        tree\._tree\.Tree | ensemble\._hist_gradient_boosting\.(predictor\.TreePredictor | binning\._BinMapper)
        | _loss\.(_loss|loss|link)\.[A-Z]\w+ | compose\._column_transformer\.(make_column_selector | _RemainderColsList)
        | metrics\.((_classification|_ranking)\.\w+_(score|loss|corrcoef) | _scorer\._\w*Scorer)
        | model_selection\._split\.\w+(Fold|Split|Out)
        | utils\.(_metadata_requests\.(Method)?MetadataRequest | validation\.check_array | _bunch\.Bunch)
    )""",
    re.VERBOSE,
)
_PICKLES = (b"\x80", b"\x78", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x5d\x00", b"\x04\x22\x4d\x18", b"ZF")


def load_model(path: str | Path, *, allow_pickle: bool = False) -> Any:
    """The library's own object. The file's content decides its format, not its name.

    A pickle or joblib file runs code as it loads, and so can a skops file with unknown types. Both need
    `allow_pickle`, which is for files that you trust.
    """
    with open(path, "rb") as file:
        if Path(path).stat().st_size > MAX_BYTES:
            raise ValueError(f"{path}: The model is larger than the limit of {MAX_BYTES:,} bytes.")
        content = file.read(MAX_BYTES)
    try:
        with np.errstate(all="ignore"):
            return _load(content, allow_pickle)
    except Refused as error:
        raise ValueError(f"{path}: {error}") from None
    except Exception as error:  # damage shows as whatever error the reader happens to meet first
        if isinstance(error, TypeError) and str(error).startswith("This "):
            raise TypeError(f"{path}: {error}") from None
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0][:200]
        if isinstance(error, ImportError):
            raise ValueError(f"{path}: The model needs code that is not installed: {cause}.") from None
        raise ValueError(f"{path}: The model is damaged or cut short: {cause.rstrip('.')}.") from None


def _load(content: bytes, allow_pickle: bool) -> Any:
    if content.startswith(b"PK"):
        return _skops(content, allow_pickle)
    if re.match(rb"\{[iUIlL]", content):
        return _xgboost(read_ubjson(content), content)
    if content.startswith(_PICKLES):
        if not allow_pickle:
            raise Refused(
                "This looks like a pickle or joblib file, which runs code as it loads. If you trust it, "
                "pass --allow-pickle (allow_pickle=True in Python). Otherwise save the model with skops."
            )
        import joblib

        with saved_with(sklearn_version_in_pickle(content)) as is_other_version:
            model = joblib.load(io.BytesIO(content))
            return _tried_out(model) if is_other_version else model
    try:
        text = decode(content).text.lstrip()
    except ValueError:
        text = ""  # it is not text, and so in none of the formats that are left
    if text.startswith("{"):
        model = json.loads(text)
        if "learner" in model:
            return _xgboost(model, json.dumps(model, ensure_ascii=False).encode())
    elif re.match(r"tree *[\r\n]", text):
        import lightgbm

        return lightgbm.Booster(model_str=checked_lightgbm(text))
    raise Refused(
        "This is not a model in a known format. Those are XGBoost's JSON and UBJSON and LightGBM's text, "
        "each from save_model (not dump_model), skops, and pickle."
    )


def _xgboost(model: dict[str, Any], content: bytes) -> Any:
    import xgboost

    check_xgboost(model)
    # An estimator stops at its best iteration and a booster does not, so each comes back as what was saved.
    saved = json.loads(model["learner"]["attributes"].get("scikit_learn", "{}"))
    loaded = xgboost.XGBClassifier() if saved.get("_estimator_type") == "classifier" else xgboost.Booster()
    loaded.load_model(bytearray(content))
    booster = loaded if isinstance(loaded, xgboost.Booster) else loaded.get_booster()
    before, after = _essentials(model["learner"]), _essentials(json.loads(booster.save_raw("json"))["learner"])
    if lost := [part for part in before if before[part] != after[part]]:
        raise Refused(
            f"XGBoost {xgboost.__version__} does not read the {lost[0]} of this model, which was saved with version "
            f"{'.'.join(map(str, model.get('version', ['?'])))}. Install that version."
        )
    return loaded


def _essentials(learner: dict[str, Any]) -> dict[str, Any]:
    """The parts that versions of XGBoost store differently. An older one drops them in silence."""
    part = learner["gradient_booster"]
    categories = part.get("gbtree", part)["model"].get("cats", {}).get("enc", ())
    base = np.array(json.loads(learner["learner_model_param"]["base_score"]), np.float32)
    return {
        "weights of the trees": [float(np.float32(weight)) for weight in dart_weights(learner) if weight != 1],
        "base score": set(base.ravel().tolist()),
        "categories": [bool(column.get("utf8_bytes") or column.get("values")) for column in categories].count(True),
    }


def _skops(content: bytes, trust_all: bool) -> Any:
    import skops.io

    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise Refused(f"The model is larger than the limit of {MAX_BYTES:,} bytes.")
    types = skops.io.get_untrusted_types(data=content)
    if not trust_all and (unknown := [name for name in types if not _TRUSTED.fullmatch(name)]):
        raise Refused(
            f"The model holds {', '.join(unknown[:5])}, which is not known to be safe to load. "
            "If you trust the file, pass --allow-pickle (allow_pickle=True in Python)."
        )
    checked = _with_checked_boosters(archive)
    with saved_with(sklearn_version_in_skops(archive.read("schema.json"))):
        model = skops.io.loads(checked, trusted=types)
        for part in _parts(model):
            _check_sklearn_tree(part)
        return _tried_out(model)


def _tried_out(model: Any) -> Any:
    """An object with parts missing loads well enough, and fails when it is used."""
    try:
        ensemble = as_ensemble(model)
        trees, columns = ensemble.trees, ensemble.columns
    except (ValueError, TypeError) as error:
        if isinstance(error.__cause__, AttributeError):
            raise error.__cause__ from None
        return model  # a refusal, which whoever uses the model will get
    within(trees.nodes["feature"], len(columns), "a split's column", start=-1)
    within(trees.output + trees.value.shape[1] - 1, len(trees.base), "a tree's class")
    require(len(trees.base) == len(ensemble.classes_), "it has two numbers of classes")
    try:
        ensemble.replay(ensemble.read(pd.DataFrame({c.name: [(c.categories or [0.0])[0]] for c in columns})))
    except (ValueError, TypeError) as error:
        if error.__cause__ and not isinstance(error.__cause__, ValueError | TypeError):
            raise error.__cause__ from None
    return model


def _with_checked_boosters(archive: zipfile.ZipFile) -> bytes:
    """A booster inside a skops file is in its library's own format."""
    schema, packed = json.loads(archive.read("schema.json")), io.BytesIO()
    for part in _parts(schema):
        if not isinstance(part, dict) or part.get("__class__") != "Booster":
            continue
        for saved in filter(None, map(part["content"]["content"].get, ("handle", "_handle"))):
            if "file" in saved:
                raw = archive.read(saved["file"])
                check_xgboost((read_ubjson if raw[1:2] == b"L" else json.loads)(raw)["Model"])
            elif (text := json.loads(saved["content"])) is not None:
                saved["content"] = json.dumps(checked_lightgbm(text))
    with zipfile.ZipFile(packed, "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, json.dumps(schema) if name == "schema.json" else archive.read(name))
    return packed.getvalue()


def _parts(whole: Any) -> Iterator[Any]:
    """Everything that an object holds, however deep."""
    waiting, seen = [whole], set()
    while waiting:
        if id(part := waiting.pop()) in seen or isinstance(part, type):
            continue
        seen.add(id(part))
        yield part
        if isinstance(part, list | tuple) or (isinstance(part, np.ndarray) and part.dtype == object):
            waiting.extend(part.flat if isinstance(part, np.ndarray) else part)
        else:
            waiting.extend((part if isinstance(part, dict) else getattr(part, "__dict__", {})).values())


def _check_sklearn_tree(part: Any) -> None:
    if type(part).__name__ == "Tree":
        require(part.node_count == part.capacity, "a tree lacks some of its nodes")
        check_tree(part.children_left, part.children_right, part.feature, part.n_features)
    elif type(part).__name__ == "TreePredictor":
        nodes = part.nodes
        left = np.where(nodes["is_leaf"], -1, nodes["left"].astype(int))
        check_tree(left, nodes["right"].astype(int), nodes["feature_idx"], 2**31)
        sets = nodes["bitset_idx"][nodes["is_categorical"] > 0]
        within(sets, len(part.raw_left_cat_bitsets), "a split's categories")

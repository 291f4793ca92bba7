"""Loading a saved model. skops files and pickles can hold any library's model; other formats go to their importer."""

import bz2
import io
import json
import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from treeproof.errors import UnsupportedModelError
from treeproof.importers.imported import ImportedEnsemble
from treeproof.importers.libraries.integrity import Refused, ensure, within
from treeproof.importers.predictor import example_row
from treeproof.importers.registry import FILE_READERS, STEP_LIBRARIES, import_model, importer

MAX_BYTES = 1_000_000_000  # after decompression
# The first bytes of a pickle, plain or as joblib compresses it, with a decompressor if Python has one.
_PICKLES: dict[tuple[bytes, ...], Callable[[], Any] | None] = {
    (b"\x80", b"\x04\x22\x4d\x18", b"ZF"): None,
    (b"\x78", b"\x1f\x8b"): lambda: zlib.decompressobj(zlib.MAX_WBITS | 32),  # zlib or gzip
    (b"BZh",): bz2.BZ2Decompressor,
    (b"\xfd7zXZ", b"\x5d\x00"): lzma.LZMADecompressor,
}


class OtherVersionWarning(UserWarning):
    """Another version of scikit-learn saved the model. What it loads as may not be what was deployed."""


def load_model(path: str | Path, *, allow_pickle: bool = False) -> Any:
    """Load a saved model as its library's own object. A damaged file is a ValueError.

    Parameters
    ----------
    path : str or Path
        XGBoost's JSON or UBJSON, LightGBM's text, CatBoost's .cbm or JSON, a skops file, or a pickle. The content
        decides, and not the name.
    allow_pickle : bool
        Also load a pickle or joblib file, or a skops file with unknown types. Those can run code as they load, so
        allow it only for files that you trust.

    Returns
    -------
    object
        The estimator, Pipeline or booster that was saved.

    Examples
    --------
    >>> import pathlib, tempfile, lightgbm, treeproof
    >>> model = lightgbm.LGBMClassifier(n_estimators=3, verbose=-1).fit([[0], [1]] * 50, [0, 1] * 50)
    >>> path = pathlib.Path(tempfile.mkdtemp(), "model.txt")
    >>> _ = model.booster_.save_model(path)
    >>> treeproof.load_model(path).num_trees()
    3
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
        if isinstance(error, TypeError) and str(error).startswith("This "):  # an importer's refusal
            raise UnsupportedModelError(f"{path}: {error}") from None
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0][:200]
        if isinstance(error, ImportError):
            raise ValueError(f"{path}: The model needs code that is not installed: {cause}.") from None
        raise ValueError(f"{path}: The model is damaged or cut short: {cause.rstrip('.')}.") from None


def is_pickled(path: str | Path) -> bool:
    """Whether a model's file holds the whole object, as skops and pickle do, and not a library's own record of it."""
    with open(path, "rb") as file:
        return file.read(8).startswith((b"PK", *(start for starts in _PICKLES for start in starts)))


def _load(content: bytes, allow_pickle: bool) -> Any:
    if content.startswith(b"PK"):
        return _load_skops(content, allow_pickle)
    for starts, decompressor in _PICKLES.items():
        if content.startswith(starts):
            return _load_pickle(content, decompressor, allow_pickle)
    readers = list(map(importer, FILE_READERS.values()))
    binary = [reader for reader in readers if reader.is_binary(content)]
    for reader in binary or readers:  # the others would first decode it as text
        if (model := reader.load(content)) is not None:
            return model
    raise Refused(
        "This is not a model in a known format. Those are XGBoost's JSON and UBJSON, LightGBM's text and "
        "CatBoost's .cbm and JSON, each from save_model (not dump_model), skops, and pickle."
    )


def _load_pickle(content: bytes, decompressor: Callable[[], Any] | None, is_allowed: bool) -> Any:
    if not is_allowed:
        raise Refused(
            "This looks like a pickle or joblib file, which runs code as it loads. If you trust it, "
            "pass --allow-pickle (allow_pickle=True in Python). Otherwise save the model with skops."
        )
    import joblib

    start = content  # the version is looked for in the bytes, since loading may fail before it comes to it
    with suppress(OSError, zlib.error, lzma.LZMAError):  # loading will report the damage
        start = decompressor().decompress(content, 200_000_000) if decompressor else content
    saved = re.search(rb"_sklearn_version.{1,12}?(\d\.\d+(\.\d+|\.dev\d|rc\d){0,2})", start, re.DOTALL)
    with _naming_versions(saved) as is_other_version:
        model = joblib.load(io.BytesIO(content))
        return _smoke_tested(model) if is_other_version else model


def _load_skops(content: bytes, trust_all: bool) -> Any:
    import skops.io

    archive = zipfile.ZipFile(io.BytesIO(content))
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise Refused(f"The model is larger than the limit of {MAX_BYTES:,} bytes.")
    types = skops.io.get_untrusted_types(data=content)
    modules = *FILE_READERS.values(), "libraries.sklearn", *STEP_LIBRARIES.values()
    safe = "|".join(importer(module).SKOPS_TYPES for module in modules)
    if not trust_all and (unknown := [name for name in types if not re.fullmatch(safe, name, re.VERBOSE)]):
        raise Refused(
            f"The model holds {', '.join(unknown[:5])}, which is not known to be safe to load. "
            "If you trust the file, pass --allow-pickle (allow_pickle=True in Python)."
        )
    checked = _with_checked_boosters(archive)
    saved = re.search(rb'"_sklearn_version": \{[^}]*?"content": "\\"([\w.]{1,30})', archive.read("schema.json"))
    with _naming_versions(saved):
        model = skops.io.loads(checked, trusted=types)
        importer("libraries.sklearn").check_loaded(parts_of(model))
        return _smoke_tested(model)


def _with_checked_boosters(archive: zipfile.ZipFile) -> bytes:
    """Check each booster in a skops file, where it is in its library's own format, and repack the file."""
    schema, packed = json.loads(archive.read("schema.json")), io.BytesIO()
    for part in parts_of(schema):
        is_object = isinstance(part, dict) and isinstance(part.get("__module__"), str) and "content" in part
        if is_object and (library := part["__module__"].partition(".")[0]) in FILE_READERS:
            importer(FILE_READERS[library]).check_in_skops(part["__class__"], part["content"]["content"], archive)
    with zipfile.ZipFile(packed, "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, json.dumps(schema) if name == "schema.json" else archive.read(name))
    return packed.getvalue()


def parts_of(whole: Any) -> Iterator[Any]:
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


@contextmanager
def _naming_versions(saved: re.Match[bytes] | None) -> Iterator[bool]:
    """Yield whether another scikit-learn saved the model. If so, a failure, or else a warning, names both versions."""
    installed = version("scikit-learn")
    if not saved or (theirs := saved[1].decode()) == installed:
        yield False
        return
    both = f"The model was saved with scikit-learn {theirs}, and this is scikit-learn {installed}"
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Trying to unpickle estimator")  # once for each kind of part
            yield True
    except Exception as error:  # a part may have been renamed, moved or added, and each fails in its own way
        cause = str(error).partition("\n")[0][:200]
        raise Refused(f"{both}, which cannot use it ({cause}). Install {theirs}, or train it again.") from None
    warnings.warn(f"{both}. It loads, but may not predict as it did.", OtherVersionWarning, stacklevel=2)


def _smoke_tested(model: Any) -> Any:
    """Import the model and predict one row, since an object with parts missing loads, and fails only when used."""
    try:
        ensemble = ImportedEnsemble.of(import_model(model, None), None, None)
    except (ValueError, TypeError) as error:
        if isinstance(error.__cause__, AttributeError):
            raise error.__cause__ from None
        return model  # a refusal, which whoever uses the model will get
    trees = ensemble.trees
    n_made = len(trees.formulas.outputs) if trees.formulas else 0
    within(
        trees.on_extended_rows(len(ensemble.columns)).nodes["feature"],
        len(ensemble.columns) + n_made,
        "a split's column",
        start=-1,
    )
    within(trees.output + trees.value.shape[1] - 1, len(trees.base), "a tree's class")
    ensure(trees.n_scores == (len(ensemble.classes_) or 2), "it has two numbers of classes")
    try:
        ensemble.predict_original(ensemble.read(example_row(ensemble.columns)))
    except (ValueError, TypeError) as error:
        if error.__cause__ and not isinstance(error.__cause__, ValueError | TypeError):
            raise error.__cause__ from None
    return model

"""A saved model of scikit-learn works only in the version that saved it, and fails obscurely in others."""

import bz2
import lzma
import re
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

SEARCHED = 200_000_000  # bytes of a compressed pickle
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[], Any]] = {
    (b"\x78", b"\x1f\x8b"): lambda: zlib.decompressobj(zlib.MAX_WBITS | 32),  # zlib or gzip
    (b"BZh",): bz2.BZ2Decompressor,
    (b"\xfd7zXZ", b"\x5d\x00"): lzma.LZMADecompressor,
}


class Refused(ValueError):
    """The file is whole, but may not be loaded."""


def sklearn_version_in_pickle(content: bytes) -> str | None:
    """From its bytes, since loading may fail before it comes to the version."""
    for starts, decompressor in _DECOMPRESSORS.items():
        if content.startswith(starts):
            with suppress(OSError, zlib.error, lzma.LZMAError):  # loading will report the damage
                content = decompressor().decompress(content, SEARCHED)
            break
    found = re.search(rb"_sklearn_version.{1,12}?(\d\.\d+(\.\d+|\.dev\d|rc\d){0,2})", content, re.DOTALL)
    return found[1].decode() if found else None


def sklearn_version_in_skops(schema: bytes) -> str | None:
    found = re.search(rb'"_sklearn_version": \{[^}]*?"content": "\\"([\w.]{1,30})', schema)
    return found[1].decode() if found else None


@contextmanager
def saved_with(saved: str | None) -> Iterator[bool]:
    """Says whether that is another version than ours. If so, a failure or a warning names both."""
    installed = version("scikit-learn")
    if saved in (None, installed):
        yield False
        return
    both = f"The model was saved with scikit-learn {saved}, and this is scikit-learn {installed}"
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Trying to unpickle estimator")  # once for each kind of part
            yield True
    except Exception as error:  # a part may have been renamed, moved or added, and each fails in its own way
        cause = str(error).partition("\n")[0][:200]
        raise Refused(f"{both}, which cannot use it ({cause}). Install {saved}, or train it again.") from None
    warnings.warn(f"{both}. It loads, but may not predict as it did.", stacklevel=2)

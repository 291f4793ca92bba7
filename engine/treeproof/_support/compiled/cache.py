"""Keeping compiled code between runs, under a name that changes with any source that can have gone into it.

Numba looks only at a function's own file, and would use stale code after a change to a callee or a constant elsewhere.
"""

import hashlib
import logging
import math
import re
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching

import treeproof

NOTICE = "Compiling code that this call needs. That takes some seconds, and later runs use the result."
QUIET_SECONDS = 30  # between two notices
_IMPORT = re.compile(r"^from (\w+)([\w.]*) import (\([^)]*|.*)", re.MULTILINE)
log = logging.getLogger("treeproof.compiled")
_announced = -math.inf


class _Files(caching.CompileResultCacheImpl):
    def __init__(self, function: Any) -> None:
        self.sources = sorted(imported_by(Path(function.__code__.co_filename), function.__module__))
        self.digest = hashlib.sha256(b"".join(map(_source, self.sources))).hexdigest()[:16]
        super().__init__(function)

    def is_current(self) -> bool:
        """False if a source has been written to since the engine was imported, so that memory and disk may differ."""
        try:
            stamps = [stamp for s in map(Path.stat, self.sources) for stamp in (s.st_mtime, s.st_ctime)]
        except OSError:
            return False
        imported_at = vars(treeproof)["_IMPORTED_AT"]
        return not any(imported_at <= stamp <= time.time() for stamp in stamps)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        self.name = fullname
        return super().get_filename_base(f"{fullname}-{self.digest}", abiflags)


class Cache(caching.FunctionCache):
    """Numba's cache, which is beside the source or, if that is read-only, in the user's cache folder."""

    _impl_class = _Files

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        found = super().load_overload(sig, target_context) if self._impl.is_current() else None
        if found is None:
            _announce()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        if not self._impl.is_current():
            return
        with suppress(OSError):  # a full disk costs only the next run's time
            for path in Path(self.cache_path).glob(f"{self._impl.name}-*.nb[ic]"):
                if self._impl.digest not in path.name:
                    path.unlink(missing_ok=True)
            super().save_overload(sig, data)


def _announce() -> None:
    """Say that compilation has begun. The functions of one call follow each other closely, and share one notice."""
    global _announced
    if time.monotonic() > _announced + QUIET_SECONDS:
        _announced = time.monotonic()
        log.warning(NOTICE)


def imported_by(path: Path, module: str) -> set[Path]:
    """A module's file, and all that it imports, directly or not, from the engine and from its own package."""
    packages = frozenset({"treeproof", module.partition(".")[0]})
    found, waiting = set(), {path}
    while waiting:
        found.add(path := waiting.pop())
        waiting |= _imports(path, packages) - found
    return found


@cache
def _imports(path: Path, packages: frozenset[str]) -> set[Path]:
    """The files of these packages that a file's top-level `from ... import` lines name."""
    modules = []
    for package, module, names in _IMPORT.findall(_source(path).decode()):
        for folder in getattr(sys.modules[package], "__path__", ()) if package in packages else ():
            place = Path(folder, *module.split("."))
            modules += [place, place / "__init__", *(place / name for name in re.findall(r"\w+", names))]
    return {file for module in modules if (file := module.with_suffix(".py")).is_file()}


@cache
def _source(path: Path) -> bytes:
    return path.read_bytes()

"""How the innermost loops are compiled, and how the result is kept.

A compiled function that Python calls must not return a tuple with an array in it. Numba runs Python code to hand
over an array, a waiting Ctrl-C is raised in that code, and Numba fills the tuple without checking, which turns the
KeyboardInterrupt into a SystemError. Return one array, or write into arrays that the caller passes.

Compiled code sees no signal, so long work goes in short blocks, or watches the clock of `paperlib.threads`.
"""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit
from numba.core import caching
from numba.extending import register_jitable

PACKAGE = Path(__file__).parent
NOTICE = "paperlib is compiling the code that this call needs. That takes some seconds, and is kept for later runs."
_IMPORT = re.compile(rb"^from paperlib([\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
log = logging.getLogger(__name__)


def compiled(*, allocates: bool = True) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function that Python calls: cached on disk, without the GIL, and dividing by zero as NumPy does.

    A function that makes no array says `allocates=False`. It then does without reference counts, which threads
    would contend for.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = njit(nogil=True, _nrt=allocates, **_OPTIONS)(function)
        with suppress(RuntimeError):  # no folder can be written to, so each process compiles for itself
            dispatcher._cache = _Cache(function)
        return dispatcher

    return decorate


def helper(*, allocates: bool = False, inline: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Let compiled functions call this one. It is compiled and cached as a part of them.

    That is several times quicker than `compiled`, which also writes code to unpack Python's arguments, and makes
    another copy for each constant that it is called with.
    """
    return register_jitable(_nrt=allocates, forceinline=inline, **_OPTIONS)


class _CacheFiles(caching.CompileResultCacheImpl):
    """Names a function's cache files after all the source that can be compiled into it.

    Numba looks only at the function's own file, and so would use stale code after a change to a callee or a constant.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.source = Path(function.__code__.co_filename)
        super().__init__(function)

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        self.name, self.digest = fullname, source_digest(self.source)
        return super().get_filename_base(f"{fullname}-{self.digest}", abiflags)


class _Cache(caching.FunctionCache):
    """Numba's cache, which is beside the source or, if that is read-only, in the user's cache folder."""

    _impl_class = _CacheFiles

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        found = super().load_overload(sig, target_context)
        if found is None:
            _announce()
        return found

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next run's time
            for path in Path(self.cache_path).glob(f"{self._impl.name}-*.nb[ic]"):
                if self._impl.digest not in path.name:
                    path.unlink(missing_ok=True)
            super().save_overload(sig, data)


@cache
def _announce() -> None:
    log.warning(NOTICE)


@cache
def source_digest(path: Path) -> str:
    """A digest of a file and of all in the package that it imports, directly or not."""
    return hashlib.sha256(b"".join(map(_source, sorted(imported_by(path))))).hexdigest()[:16]


def imported_by(path: Path) -> set[Path]:
    found, waiting = set(), {path}
    while waiting:
        found.add(path := waiting.pop())
        waiting |= _imports(path) - found
    return found


@cache
def _imports(path: Path) -> set[Path]:
    """The files that a file's top-level `from paperlib... import` lines name."""
    modules = []
    for module, names in _IMPORT.findall(_source(path)):
        place = PACKAGE.joinpath(*module.decode().split("."))
        modules += [place, place / "__init__", *(place / name for name in re.findall(r"\w+", names.decode()))]
    return {file for module in modules if (file := module.with_suffix(".py")).is_file()}


@cache
def _source(path: Path) -> bytes:
    return path.read_bytes()

"""How the innermost loops are compiled: `compiled` for those that Python calls, and `helper` for those that they call.

A compiled function that Python calls must not return a tuple with an array in it. Numba runs Python code to hand
over an array, a waiting Ctrl-C is raised in that code, and Numba fills the tuple without checking, which turns the
KeyboardInterrupt into a SystemError. Return one array, or write into arrays that the caller passes.

Compiled code sees no signal, so long work goes in short blocks, or watches the clock of `treeproof._support.threads`.
"""

import gc
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba import njit

from treeproof._support.compiled.cache import Cache
from treeproof._support.compiled.helpers import OptimisingOnce, helper

__all__ = ["compiled", "helper"]


def compiled(*, allocates: bool = True) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function at its first call: cached on disk, without the GIL, and dividing by zero as NumPy does.

    A function that makes no array says `allocates=False`. It then does without reference counts, which threads
    would contend for.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": allocates}
        dispatcher: Any = njit(**options, pipeline_class=OptimisingOnce)(function)
        if dispatcher is function:  # NUMBA_DISABLE_JIT is set
            return function
        dispatcher.compile = _without_collections(dispatcher.compile)
        with suppress(RuntimeError):  # no folder can be written to, so each process compiles for itself
            dispatcher._cache = Cache(function)
        return dispatcher

    return decorate


def _without_collections(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The compiler makes millions of objects, and the garbage collector would spend a tenth of the time on them."""

    def call(argument: Any) -> Any:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return function(argument)
        finally:
            if was_enabled:
                gc.enable()

    return call

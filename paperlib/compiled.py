"""How the innermost loops are compiled.

A compiled function that Python calls must not return a tuple with an array in it. Numba runs Python code to hand
over an array, a waiting Ctrl-C is raised in that code, and Numba fills the tuple without checking, which turns the
KeyboardInterrupt into a SystemError. Return one array, or write into arrays that the caller passes.

Compiled code sees no signal, so long work goes in short blocks, or watches the clock of `paperlib.threads`.
"""

from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(*, allocates: bool = True, inline: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function with Numba, cached on disk, with the GIL released and NumPy's rules for division by zero.

    A function that makes no array says `allocates=False`. It then does without reference counts, which threads
    would contend for.
    """
    options: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy"}
    if allocates:
        return njit(inline="always" if inline else "never", **options)
    options["_nrt"] = False
    return njit(forceinline=inline, **options)

"""How the innermost loops are compiled.

A compiled function that Python calls must not return a tuple with an array in it. Numba runs Python code to hand
over an array, a waiting Ctrl-C is raised in that code, and Numba fills the tuple without checking, which turns the
KeyboardInterrupt into a SystemError. Return one array, or write into arrays that the caller passes.

Compiled code sees no signal, so long work goes in short blocks, or watches the clock of `paperlib.threads`.
"""

from functools import partial
from typing import Any

from numba import njit

# A kernel allocates nothing, so it can do without reference counts, which threads would fight over.
kernel: Any = partial(njit, cache=True, nogil=True, _nrt=False, error_model="numpy")

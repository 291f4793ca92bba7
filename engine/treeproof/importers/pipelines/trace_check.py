"""Checking that a user's code treats the stand-in of `tracing` as it treats the real table.

The stand-in cannot fool everything: `type(X)` tells the two apart, and so does catching an error. So the code is run
on both, and counts as followed only if it executes the same instructions on each, with nothing raised.
"""

import dis
import gc
import sys
import sysconfig
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

import numpy as np
import pandas as pd

from treeproof.importers.pipelines.stand_in import RAISED, TracedRun, Untraceable
from treeproof.importers.pipelines.tracing import code_of, traced_run
from treeproof.importers.predictor import copy_of
from treeproof.tables.frames import source_of

# The stand-in takes the place of these libraries' own code, so that differs between the two runs.
_TABLE_LIBRARIES = ("numpy", "pandas", "scipy", "pyarrow", "polars", "numexpr", "bottleneck", "treeproof")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib"), "<frozen "
MAX_INSTRUCTIONS = 2_000_000  # in one run, on a few rows


@dataclass
class _Execution:
    """What the user's code did in one run."""

    instructions: list[tuple[CodeType, int]] = field(default_factory=list)
    errors: list[BaseException] = field(default_factory=list)

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Callable | None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        is_standard = package in sys.stdlib_module_names and frame.f_code.co_filename.startswith(_STANDARD_LIBRARY)
        if is_standard or package in _TABLE_LIBRARIES or package.startswith("namedtuple_"):  # whose code is generated
            return None
        frame.f_trace, frame.f_trace_opcodes = self.on_event, True
        return self.on_event

    def on_event(self, frame: FrameType, event: str, argument: Any) -> Callable:
        if event == "exception" and not isinstance(argument[1], StopIteration | GeneratorExit):
            self.errors.append(argument[1])
        elif event == "opcode":
            self.instructions.append((frame.f_code, frame.f_lasti))
            if len(self.instructions) > MAX_INSTRUCTIONS:
                raise Untraceable(f"runs over {MAX_INSTRUCTIONS:,} instructions")
        return self.on_event


@contextmanager
def _recorded() -> Iterator[_Execution]:
    execution, debugger = _Execution(), sys.gettrace()
    token = RAISED.set(execution.errors)  # type: ignore[arg-type]
    sys._getframe().f_trace_opcodes = True  # Python 3.12 reports no instructions unless some frame has asked before
    was_collecting = gc.isenabled()
    gc.disable()  # the finaliser of some unrelated object would be taken for the user's code
    sys.settrace(execution.on_call)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield execution
    finally:
        sys.settrace(debugger)
        RAISED.reset(token)
        if was_collecting:
            gc.enable()


def followed_run(step: Any, X: Any) -> TracedRun:
    """`traced_run`, if what it shows is known to hold for the real table. Otherwise that is `Untraceable`."""
    function, X = code_of(step, X)
    with _recorded() as traced:
        run = traced_run(step, function, X)
    for error in traced.errors:
        raise error if isinstance(error, Untraceable) else Untraceable(f"catches a {type(error).__name__}")
    if run.may_raise and any(map(_catches_errors, {code for code, _ in traced.instructions})):
        raise Untraceable("can catch an error that only some values cause")
    with _recorded() as real:
        result = function(copy_of(X))
    if real.errors or real.instructions != traced.instructions or not _is_same(result, run.result):
        raise Untraceable("does not treat a stand-in for its table as it treats the table, as a test of `type(X)` does")
    return run


def _catches_errors(code: CodeType) -> bool:
    """Whether a function has a `try` or a `with`."""
    return any(instruction.opname == "PUSH_EXC_INFO" for instruction in dis.get_instructions(code))


def _is_same(a: Any, b: Any) -> bool:
    if type(a) is not type(b) or a.shape != b.shape:
        return False
    first, second = (source_of(table).frame(range(a.shape[1])) for table in (a, b))
    return bool(pd.DataFrame.equals(first, second))

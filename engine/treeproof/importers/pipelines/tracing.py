"""Finding out what a user's own code does to each column, by running it on a `stand_in` for its table.

`trace_check` checks that the code treats the stand-in as it treats the real table.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import check_array

from treeproof.importers.pipelines.effects import StepOutput, refusal
from treeproof.importers.pipelines.numpy_formulas import plain_dtype
from treeproof.importers.pipelines.proxies import with_proxies
from treeproof.importers.pipelines.stand_in import TermFormula, TracedRun, Untraceable, dtypes_of
from treeproof.importers.pipelines.table_methods import Traced
from treeproof.importers.predictor import copy_of
from treeproof.importers.registry import custom_method
from treeproof.model.formulas import terms


def code_of(step: Any, X: Any) -> tuple[Callable[[Any], Any], Any]:
    """A FunctionTransformer's function, or the `transform` of a user's own class, and the table that it gets."""
    if "transform" in vars(step):
        return step.transform, X
    if type(step) is FunctionTransformer and step.func and not custom_method(step):
        X = check_array(X, accept_sparse=step.accept_sparse) if step.validate else X
        return partial(step.func, **(step.kw_args or {})), X
    method = type(step).transform  # scikit-learn may have wrapped it, to change the kind of its output
    is_wrapped = getattr(method, "__globals__", {}).get("__name__") == "sklearn.utils._set_output"
    return partial(method.__wrapped__ if is_wrapped else method, step), X


def traced_run(step: Any, function: Callable[[Any], Any], X: Any) -> TracedRun:
    """Call a step's code on a stand-in for `X`."""
    if len(X.shape) != 2:
        raise Untraceable("is given one column as a series")
    run = TracedRun(partial(_input_of, step))
    inputs = [terms.column(j, plain_dtype(dtype) or terms.FLOAT, "input") for j, dtype in enumerate(dtypes_of(X))]
    given = Traced(copy_of(X), [StepOutput(j, formula=TermFormula(term)) for j, term in enumerate(inputs)], run, [])
    run.has_index = isinstance(X, pd.DataFrame)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        found = with_proxies(function)(given)
    if type(found) is not Traced or len(found._real.shape) != 2:
        raise Untraceable("does not return its columns")
    run.outputs, run.writes_input = found._known(), any(view._is_written for view in given._views)
    run.result = found._real
    return run


def _input_of(step: Any, k: int, X: Any) -> Any:
    """The input of operation k, when the step is given `X`."""
    try:
        found = traced_run(step, *code_of(step, X)).inputs[k]
    except Untraceable as error:
        raise refusal(step, f"whose code {error} on some tables") from None
    return pd.DataFrame(found) if len(found.shape) == 1 else found

"""The stand-in that a user's code is `tracing` on. It notes each operation, as effects and as a formula.

It never shows a value. So the code cannot branch on its data or look at other rows, and what is noted holds for every
table of that kind.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin

from treeproof.importers.pipelines import numpy_formulas, numpy_steps
from treeproof.importers.pipelines.effects import MONOTONE, UNKNOWN, Effect, Inside, StepOutput, combining
from treeproof.importers.pipelines.numpy_formulas import plain_dtype
from treeproof.importers.predictor import copy_of
from treeproof.model.formulas import terms
from treeproof.model.formulas.program import substituted
from treeproof.model.formulas.terms import Term

RAISED: ContextVar[list[Untraceable] | None] = ContextVar("raised", default=None)


class Untraceable(BaseException):
    """Says what the code does. The code, or NumPy on its behalf, may catch it, so each one is noted in `RAISED`."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        if (raised := RAISED.get()) is not None:
            raised.append(self)


@dataclass
class TracedRun:
    """One call of a step's code."""

    input_of: Callable[[int, Any], Any]  # gives the input of an operation, for any table that the step is given
    inputs: list[Any] = field(default_factory=list)  # of each operation, in their order
    outputs: list[StepOutput] = field(default_factory=list)
    writes_input: bool = False
    may_raise: bool = False  # whether it has an operation that fails for some values, and not for others
    result: Any = None  # what the stand-in that it returned stands for
    has_index: bool = False  # whether its input has one. A new frame has to take that over, or pandas would mix rows.


@dataclass(frozen=True)
class TermFormula:
    """The formula of an output, whose term reads the step's inputs."""

    term: Term

    def __call__(self, dtype: np.dtype, inputs: Callable[[Any], Term]) -> Term:
        return substituted([self.term], lambda leaf: inputs(leaf.data), knows_dtypes=False)[0]


def is_traced(value: Any) -> bool:
    """`isinstance` would not do, since a stand-in claims the class of what it stands for."""
    return issubclass(type(value), StandIn)


def real_of(value: Any) -> Any:
    return value._real if is_traced(value) else value


def dtypes_of(real: Any) -> list[Any]:
    if isinstance(real, pd.DataFrame):
        return real.dtypes.tolist()
    dtype = real.dtype if hasattr(getattr(real, "dtype", None), "kind") else np.asarray(real).dtype
    return [dtype] * (1 if len(real.shape) == 1 else real.shape[1])


def _cell(operand: Any, k: int) -> tuple[Any, Any]:
    """An operand's term or number in column k of a result, if it has one, and the dtype of a term."""
    if not is_traced(operand):
        value = operand[k] if isinstance(operand, list) else operand
        return value if numpy_formulas.is_number(value) else None, None
    formula = operand._outputs[k := k % len(operand._outputs)].formula
    term, dtype = formula.term if isinstance(formula, TermFormula) else None, dtypes_of(operand._real)[k]
    # Widening changes no value, but it does change how a constant beside it is rounded.
    if term and (plain := plain_dtype(dtype)) is not None and plain.kind == "f" and plain != term.dtype:
        term = Term("cast", (term,), plain)
    return term, dtype


def _may_fail(before: Any, after: Any) -> bool:
    """Whether an operation between these dtypes fails for some cells: for text, or for NaN cast to an integer."""
    pairs = zip(dtypes_of(before), dtypes_of(after), strict=False)
    return any(old.kind not in "fiub" or (old.kind == "f" and new.kind in "iu") for old, new in pairs)


class StandIn(NDArrayOperatorsMixin):
    """What is known of each column of a table, through operations that go cell by cell or along a row."""

    __pandas_priority__ = 5000
    _real: Any
    _outputs: list[StepOutput]  # for each of its columns
    _run: TracedRun
    _views: list[StandIn]  # all that may share its memory. A write to one makes what is known of the others stale.
    _stale_by: StandIn | None
    _is_written: bool

    def __init__(self, real: Any, outputs: list[StepOutput], run: TracedRun, views: list[StandIn]) -> None:
        if len(outputs) != len(dtypes_of(real)):
            raise Untraceable("changes the shape of its table")
        vars(self).update(_real=real, _outputs=outputs, _run=run, _views=views, _stale_by=None, _is_written=False)
        views.append(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that `isinstance` takes the code the way that real data does
        return type(self._real)

    def _known(self) -> list[StepOutput]:
        if self._stale_by is not None:
            raise Untraceable("writes into a view of its table")
        return self._outputs

    def _new(self, real: Any, outputs: list[StepOutput]) -> Self:
        return type(self)(real, outputs, self._run, [])

    def _view(self, real: Any, outputs: list[StepOutput] | None = None) -> Self:
        return type(self)(real, self._known() if outputs is None else outputs, self._run, self._views)

    def _after(self, real: Any, effects: Effect | Iterable[Effect], may_wrap: bool = False) -> Self:
        """The result of an operation on each cell, with one effect for all columns or one for each."""
        order, outputs = len(self._run.inputs), []
        self._run.inputs.append(copy_of(self._real))
        self._run.may_raise |= "raise" in np.geterr().values() or _may_fail(self._real, real)
        each = [effects] * len(self._outputs) if isinstance(effects, Effect) else effects
        for j, (output, effect, dtype) in enumerate(zip(self._known(), each, dtypes_of(real), strict=False)):
            effect = numpy_steps.in_dtype(effect, dtype) if may_wrap else effect
            inside = Inside(order, partial(self._run.input_of, order), j)
            outputs.append(StepOutput(output.source, [*output.effects, effect._replace(inside=inside)], output.others))
        return self._new(real, outputs)

    def _by(self, name: str, formula: numpy_formulas.Formula, *operands: Any) -> Self:
        """Note how this result follows from its operands. A list has a constant for each column."""
        for k, (output, dtype) in enumerate(zip(self._outputs, dtypes_of(self._real), strict=True)):
            parts = [_cell(x, k) for x in operands]
            dtypes = [dtype, *(own for _, own in parts if own is not None)]
            given = [part for part, _ in parts]
            is_known = all(part is not None for part in given) and numpy_formulas.is_settled(name, dtypes, given)
            term = formula(plain_dtype(dtype), *given) if is_known else None
            self._outputs[k] = output._replace(formula=TermFormula(term) if term else None)
        return self

    def _constants(self, value: Any, by_column: bool = True) -> list[Any]:
        """A constant's value for each column. One that could differ from row to row is refused."""
        width, names = len(self._outputs), getattr(self._real, "columns", None)
        if not is_traced(value) and np.ndim(value) == 0 and not isinstance(value, dict):
            return [value] * width
        is_row = not is_traced(value) and by_column and len(self._real.shape) == 2 and np.shape(value) == (width,)
        if not is_row or (isinstance(value, pd.Series) and names is not None and not value.index.equals(names)):
            raise Untraceable("uses a table of its own")
        return list(value)

    def _joined(self, real: Any, name: str, inputs: Sequence[Any], formula: numpy_formulas.Formula) -> Self:
        """The result of an operation on several values, each of which has its cells in the same rows."""
        traced = [x for x in inputs if is_traced(x)]
        operands = [x._asked() if is_traced(x) else traced[0]._constants(x) * len(dtypes_of(real)) for x in inputs]
        names = {tuple(x._real.columns) for x in traced if isinstance(x._real, pd.DataFrame)}
        if len({len(x._real.shape) for x in traced}) > 1 or len(names) > 1:
            raise Untraceable("combines tables of different shapes")
        if not is_traced(inputs[0]):
            raise Untraceable("uses a table of its own")
        outputs = []
        for k in range(len(dtypes_of(real))):
            parts = [x._known()[k % len(x._outputs)] for x in traced]
            reads = frozenset().union(*(part.reads for part in parts))
            effects = numpy_steps.joined([part.effects for part in parts], name)
            outputs.append(combining(reads) if len(reads) > 1 else StepOutput(parts[0].source, effects))
        found = self._new(real, outputs)._after(real, Effect(MONOTONE), name in numpy_steps.WRAPPING)
        return found._by(name, formula, *operands)

    def _asked(self) -> Self:
        """The same cells. For those without a formula, such as `X.job == "fixed"`, the code itself will be asked."""
        order, outputs = len(self._run.inputs), []
        self._run.inputs.append(copy_of(self._real))
        for j, (output, dtype) in enumerate(zip(self._known(), dtypes_of(self._real), strict=True)):
            inside = Inside(order, partial(self._run.input_of, order), j)
            term = Term("input", (), plain_dtype(dtype) or terms.FLOAT, (inside, output.reads))
            is_asked = output.formula is None and plain_dtype(dtype) is not None
            outputs.append(output._replace(formula=TermFormula(term)) if is_asked else output)
        return self._new(self._real, outputs)

    def _along_row(self, name: str, axis: Any = None, *, keepdims: bool = False) -> Self:
        """A sum or the like of each row. Any other axis would mix the rows."""
        if len(self._real.shape) != 2 or axis not in (1, -1, "columns"):
            raise Untraceable(f"uses `{name}` across rows")
        is_frame = isinstance(self._real, pd.DataFrame)
        real = getattr(self._real, name)(axis=axis, **{"keepdims": True} if keepdims else {})
        found = self._new(real, [combining(frozenset().union(*(output.reads for output in self._known())))])
        self._run.may_raise |= _may_fail(self._real, self._real)
        columns = [self._new(_column(self._real, k), [output]) for k, output in enumerate(self._outputs)]
        return found._by(name, numpy_formulas.along_row(name, is_frame, ddof=int(is_frame)), *columns)

    def _side_by_side(self, parts: Sequence[StandIn], join: Callable[[tuple], Any]) -> Self:
        return self._new(join(tuple(map(real_of, parts))), [output for part in parts for output in part._known()])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Sequence[Any] = (), **more: Any) -> Any:
        if method == "__call__" and more.keys() == {"where"} and len(out) == 1 and is_traced(out[0]):
            out[0][...] = np.where(more["where"], ufunc(*inputs), out[0])
            return out[0]
        if method != "__call__" or ufunc.nout != 1 or ufunc.signature or more:
            raise Untraceable(f"calls {ufunc.__name__}.{method}")
        name, traced = ufunc.__name__, [x for x in inputs if is_traced(x)]
        if not traced or any(not is_traced(target) for target in out):
            raise Untraceable("uses a table of its own")
        real, may_wrap = ufunc(*map(real_of, inputs)), name in numpy_steps.WRAPPING
        if may_wrap and any(is_whole := [dtype.kind == "i" for dtype in dtypes_of(real)]):
            as_floats = ufunc(*(np.asarray(real_of(x), np.float64) for x in inputs))
            if (np.array(is_whole) & (abs(as_floats) >= 2.0**63)).any():
                raise OverflowError("a whole number has passed the end of int64")
        formula = numpy_formulas.of_ufunc(name)
        if len(traced) > 1:
            found = self._joined(real, name, inputs, formula)
        elif len(inputs) == 1:
            found = (
                traced[0]
                ._after(real, numpy_steps.UNARY.get(name, Effect(UNKNOWN)), may_wrap)
                ._by(name, formula, *inputs)
            )
        else:
            is_first = inputs[0] is traced[0]
            constants = traced[0]._constants(inputs[is_first])
            found = traced[0]._after(real, [numpy_steps.with_constant(name, c, is_first) for c in constants], may_wrap)
            found._by(name, formula, *(x if is_traced(x) else constants for x in inputs))
        if not out:
            return found
        out[0][...] = found
        return out[0]


def _column(real: Any, k: int) -> Any:
    return real.iloc[:, k] if isinstance(real, pd.DataFrame) else real[:, k]

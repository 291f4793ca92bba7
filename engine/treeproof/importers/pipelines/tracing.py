"""Finding out what a user's own code does to each column, by running it on a stand-in that notes every operation.

The stand-in allows only operations that are known to go cell by cell, and never shows a value. So the code cannot
branch on its data or look at other rows, and what is noted holds for every table of that kind. Anything else is
`Untraceable`. `trace_check` checks that the code treats the stand-in as it treats the real table.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import check_array

from treeproof.importers.pipelines import numpy_formulas, numpy_steps
from treeproof.importers.pipelines.effects import (
    BINNED,
    FILLED,
    MONOTONE,
    UNKNOWN,
    Effect,
    Inside,
    StepOutput,
    combining,
    refusal,
)
from treeproof.importers.pipelines.numpy_formulas import plain_dtype
from treeproof.importers.pipelines.proxies import with_proxies
from treeproof.importers.predictor import copy_of
from treeproof.importers.registry import custom_method
from treeproof.model.formulas import terms
from treeproof.model.formulas.program import substituted
from treeproof.model.formulas.terms import Term

_ALONG_ROW = ("sum", "prod", "mean", "min", "max", "std", "var")
_OPERATORS: dict[str, Any] = {"add": np.add, "sub": np.subtract, "subtract": np.subtract, "pow": np.power}
_OPERATORS |= {"mul": np.multiply, "multiply": np.multiply} | dict.fromkeys(("div", "divide", "truediv"), np.divide)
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

    step: Any
    inputs: list[Any] = field(default_factory=list)  # of each operation, in their order
    outputs: list[StepOutput] = field(default_factory=list)
    writes_input: bool = False
    may_raise: bool = False  # whether it has an operation that fails for some values, and not for others
    result: Any = None  # what the stand-in that it returned stands for
    has_index: bool = False  # whether its input has one. A new frame has to take that over, or pandas would mix rows.


@dataclass(frozen=True)
class _TermFormula:
    """The formula of an output, whose term reads the step's inputs."""

    term: Term

    def __call__(self, dtype: np.dtype, inputs: Callable[[Any], Term]) -> Term:
        return substituted([self.term], lambda leaf: inputs(leaf.data), knows_dtypes=False)[0]


@dataclass(frozen=True)
class _Index:
    """Stands in for a frame's index, which can only be handed on."""

    real: pd.Index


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
    run = TracedRun(step)
    inputs = [terms.column(j, plain_dtype(dtype) or terms.FLOAT, "input") for j, dtype in enumerate(_dtypes(X))]
    given = Traced(copy_of(X), [StepOutput(j, formula=_TermFormula(term)) for j, term in enumerate(inputs)], run, [])
    run.has_index = isinstance(X, pd.DataFrame)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        found = with_proxies(function, lambda value: type(value) is Traced)(given)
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


def _real(value: Any) -> Any:
    return value._real if type(value) is Traced else value


def _dtypes(real: Any) -> list[Any]:
    if isinstance(real, pd.DataFrame):
        return real.dtypes.tolist()
    dtype = real.dtype if hasattr(getattr(real, "dtype", None), "kind") else np.asarray(real).dtype
    return [dtype] * (1 if len(real.shape) == 1 else real.shape[1])


def _cell(operand: Any, k: int) -> tuple[Any, Any]:
    """An operand's term or number in column k of a result, if it has one, and the dtype of a term."""
    if type(operand) is not Traced:
        value = operand[k] if isinstance(operand, list) else operand
        return value if numpy_formulas.is_number(value) else None, None
    formula = operand._outputs[k := k % len(operand._outputs)].formula
    term, dtype = formula.term if isinstance(formula, _TermFormula) else None, _dtypes(operand._real)[k]
    # Widening changes no value, but it does change how a constant beside it is rounded.
    if term and (plain := plain_dtype(dtype)) is not None and plain.kind == "f" and plain != term.dtype:
        term = Term("cast", (term,), plain)
    return term, dtype


def _may_fail(before: Any, after: Any) -> bool:
    """Whether an operation between these dtypes fails for some cells: for text, or for NaN cast to an integer."""
    pairs = zip(_dtypes(before), _dtypes(after), strict=False)
    return any(old.kind not in "fiub" or (old.kind == "f" and new.kind in "iu") for old, new in pairs)


class Traced(NDArrayOperatorsMixin):
    """Stands in for an array, a frame or a series. Each method `_do_x` is the method `x` of those."""

    __pandas_priority__ = 5000
    _real: Any
    _outputs: list[StepOutput]  # for each of its columns
    _run: TracedRun
    _views: list[Traced]  # all that may share its memory. A write to one makes what is known of the others stale.
    _stale_by: Traced | None
    _is_written: bool

    def __init__(self, real: Any, outputs: list[StepOutput], run: TracedRun, views: list[Traced]) -> None:
        if len(outputs) != len(_dtypes(real)):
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

    def _new(self, real: Any, outputs: list[StepOutput]) -> Traced:
        return Traced(real, outputs, self._run, [])

    def _view(self, real: Any, outputs: list[StepOutput] | None = None) -> Traced:
        return Traced(real, self._known() if outputs is None else outputs, self._run, self._views)

    def _after(self, real: Any, effects: Effect | Iterable[Effect], may_wrap: bool = False) -> Traced:
        """The result of an operation on each cell, with one effect for all columns or one for each."""
        order, outputs = len(self._run.inputs), []
        self._run.inputs.append(copy_of(self._real))
        self._run.may_raise |= "raise" in np.geterr().values() or _may_fail(self._real, real)
        each = [effects] * len(self._outputs) if isinstance(effects, Effect) else effects
        for j, (output, effect, dtype) in enumerate(zip(self._known(), each, _dtypes(real), strict=False)):
            effect = numpy_steps.in_dtype(effect, dtype) if may_wrap else effect
            inside = Inside(order, partial(_input_of, self._run.step, order), j)
            outputs.append(StepOutput(output.source, [*output.effects, effect._replace(inside=inside)], output.others))
        return self._new(real, outputs)

    def _by(self, name: str, formula: numpy_formulas.Formula, *operands: Any) -> Traced:
        """Note how this result follows from its operands. A list has a constant for each column."""
        for k, (output, dtype) in enumerate(zip(self._outputs, _dtypes(self._real), strict=True)):
            parts = [_cell(x, k) for x in operands]
            dtypes = [dtype, *(own for _, own in parts if own is not None)]
            given = [part for part, _ in parts]
            is_known = all(part is not None for part in given) and numpy_formulas.is_settled(name, dtypes, given)
            term = formula(plain_dtype(dtype), *given) if is_known else None
            self._outputs[k] = output._replace(formula=_TermFormula(term) if term else None)
        return self

    def _constants(self, value: Any, by_column: bool = True) -> list[Any]:
        """A constant's value for each column. One that could differ from row to row is refused."""
        width, names = len(self._outputs), getattr(self._real, "columns", None)
        if type(value) is not Traced and np.ndim(value) == 0 and not isinstance(value, dict):
            return [value] * width
        is_row = type(value) is not Traced and by_column and len(self._real.shape) == 2 and np.shape(value) == (width,)
        if not is_row or (isinstance(value, pd.Series) and names is not None and not value.index.equals(names)):
            raise Untraceable("uses a table of its own")
        return list(value)

    def _joined(self, real: Any, name: str, inputs: Sequence[Any], formula: numpy_formulas.Formula) -> Traced:
        """The result of an operation on several values, each of which has its cells in the same rows."""
        traced = [x for x in inputs if type(x) is Traced]
        operands = [x._asked() if type(x) is Traced else traced[0]._constants(x) * len(_dtypes(real)) for x in inputs]
        names = {tuple(x._real.columns) for x in traced if isinstance(x._real, pd.DataFrame)}
        if len({len(x._real.shape) for x in traced}) > 1 or len(names) > 1:
            raise Untraceable("combines tables of different shapes")
        if type(inputs[0]) is not Traced:
            raise Untraceable("uses a table of its own")
        outputs = []
        for k in range(len(_dtypes(real))):
            parts = [x._known()[k % len(x._outputs)] for x in traced]
            reads = frozenset().union(*(part.reads for part in parts))
            effects = numpy_steps.joined([part.effects for part in parts], name)
            outputs.append(combining(reads) if len(reads) > 1 else StepOutput(parts[0].source, effects))
        found = self._new(real, outputs)._after(real, Effect(MONOTONE), name in numpy_steps.WRAPPING)
        return found._by(name, formula, *operands)

    def _asked(self) -> Traced:
        """The same cells. For those without a formula, such as `X.job == "fixed"`, the code itself will be asked."""
        order, outputs = len(self._run.inputs), []
        self._run.inputs.append(copy_of(self._real))
        for j, (output, dtype) in enumerate(zip(self._known(), _dtypes(self._real), strict=True)):
            inside = Inside(order, partial(_input_of, self._run.step, order), j)
            term = Term("input", (), plain_dtype(dtype) or terms.FLOAT, (inside, output.reads))
            is_asked = output.formula is None and plain_dtype(dtype) is not None
            outputs.append(output._replace(formula=_TermFormula(term)) if is_asked else output)
        return self._new(self._real, outputs)

    def _along_row(self, name: str, axis: Any = None, *, keepdims: bool = False) -> Traced:
        """A sum or the like of each row. Any other axis would mix the rows."""
        if len(self._real.shape) != 2 or axis not in (1, -1, "columns"):
            raise Untraceable(f"uses `{name}` across rows")
        is_frame = isinstance(self._real, pd.DataFrame)
        real = getattr(self._real, name)(axis=axis, **{"keepdims": True} if keepdims else {})
        found = self._new(real, [combining(frozenset().union(*(output.reads for output in self._known())))])
        self._run.may_raise |= _may_fail(self._real, self._real)
        columns = [self._new(_column(self._real, k), [output]) for k, output in enumerate(self._outputs)]
        return found._by(name, numpy_formulas.along_row(name, is_frame, ddof=int(is_frame)), *columns)

    def _side_by_side(self, parts: Sequence[Traced], join: Callable[[tuple], Any]) -> Traced:
        return self._new(join(tuple(map(_real, parts))), [output for part in parts for output in part._known()])

    def _as_array(self, function: Callable[..., Any], dtype: Any = None) -> Traced:
        found = self._view(np.asarray(self._real))
        outputs = found._outputs if dtype is None else found._do_astype(dtype)._outputs
        return (self._view if function is np.asarray else self._new)(function(self._real, dtype), outputs)

    def _as_frame(self, data: Any, index: Any = None, columns: Any = None) -> Traced:
        parts = list(data.values()) if type(data) is dict else [data]
        if not all(type(part) is Traced for part in parts) or not (index is None or type(index) is _Index):
            raise Untraceable("uses a table of its own")
        has_index = [not isinstance(part._real, np.ndarray) for part in parts]
        if (self._run.has_index and index is None and not any(has_index)) or (
            columns is not None and (type(data) is dict or any(has_index))
        ):
            raise Untraceable("makes a frame without its table's index")
        real = pd.DataFrame(
            {k: _real(v) for k, v in data.items()} if type(data) is dict else data._real, index and index.real, columns
        )
        return (self._new if type(data) is dict else self._view)(
            real, [output for part in parts for output in part._known()]
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Sequence[Any] = (), **more: Any) -> Any:
        if method == "__call__" and more.keys() == {"where"} and len(out) == 1 and type(out[0]) is Traced:
            out[0][...] = np.where(more["where"], ufunc(*inputs), out[0])
            return out[0]
        if method != "__call__" or ufunc.nout != 1 or ufunc.signature or more:
            raise Untraceable(f"calls {ufunc.__name__}.{method}")
        name, traced = ufunc.__name__, [x for x in inputs if type(x) is Traced]
        if not traced or any(type(target) is not Traced for target in out):
            raise Untraceable("uses a table of its own")
        real, may_wrap = ufunc(*map(_real, inputs)), name in numpy_steps.WRAPPING
        if may_wrap and any(is_whole := [dtype.kind == "i" for dtype in _dtypes(real)]):
            as_floats = ufunc(*(np.asarray(_real(x), np.float64) for x in inputs))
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
            found._by(name, formula, *(x if type(x) is Traced else constants for x in inputs))
        if not out:
            return found
        out[0][...] = found
        return out[0]

    def __array_function__(self, function: Any, types: Any, arguments: tuple, options: dict[str, Any]) -> Traced:
        first, rest = arguments[0] if arguments else (), arguments[1:]
        name = {"amin": "min", "amax": "max", "around": "round"}.get(function.__name__, function.__name__)
        is_numpy = function is getattr(np, function.__name__, None)
        if first is self and is_numpy and name in ("clip", "round"):
            names = {"a_min": "min", "a_max": "max"}
            return self._method(name, *rest, **{names.get(key, key): value for key, value in options.items()})
        if first is self and is_numpy and name in _ALONG_ROW[:5]:
            return self._method(name, *rest, **options)
        if first is self and function is np.nan_to_num and not rest and options.keys() <= {"nan", "posinf", "neginf"}:
            for value in options.values():
                self._constants(value, by_column=False)
            found = self._after(function(self._real, **options), Effect(MONOTONE))
            return found._by(name, partial(numpy_formulas.nan_to_num, **options), self)
        if first is self and function in (np.zeros_like, np.ones_like, np.full_like) and options.keys() <= {"dtype"}:
            value = (
                self._constants(rest[0], by_column=False)
                if function is np.full_like
                else 1.0 * (function is np.ones_like)
            )
            return self._after(function(self._real, *rest, **options), Effect(BINNED))._by(
                "cast", lambda dtype, x: numpy_formulas.cast(dtype, terms.number(x)), value
            )
        if function is np.where and len(arguments) == 3:
            return self._joined(np.where(*map(_real, arguments)), "where", arguments, numpy_formulas.where)
        is_flat = len(self._real.shape) == 1
        is_stack = function is np.column_stack or (function is np.hstack and not is_flat)
        is_joined = function is np.concatenate and not is_flat and [*rest, *options.values()] in ([1], [-1])
        if ((is_stack and not options) or is_joined) and all(type(part) is Traced for part in first):
            return self._side_by_side(first, lambda parts: function(parts, *rest, **options))
        raise Untraceable(f"calls {function.__name__}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__array"):
            raise Untraceable("converts its table, as np.asarray does")
        if not hasattr(self._real, name):
            raise AttributeError(name)
        if name in ("columns", "ndim"):
            return getattr(self._real, name)
        if name == "values":
            return self._view(self._real.values)
        if name == "index":
            return _Index(self._real.index)
        if name in ("loc", "iloc"):
            return _ByLabel(self) if name == "loc" else _ByPosition(self)
        if hasattr(Traced, f"_do_{name}") or name in (*_ALONG_ROW, *_OPERATORS):
            return partial(self._method, name)
        if isinstance(self._real, pd.DataFrame) and name in self._real.columns and not hasattr(pd.DataFrame, name):
            return self[name]
        raise Untraceable(f"uses `{name}`")

    def _method(self, name: str, *arguments: Any, **options: Any) -> Traced:
        try:
            if name in (*_ALONG_ROW, *_OPERATORS):
                return (self._along_row if name in _ALONG_ROW else self._operator)(name, *arguments, **options)
            return getattr(self, f"_do_{name}")(*arguments, **options)
        except TypeError:
            raise Untraceable(f"uses `{name}` with other options than the plain ones") from None

    def _operator(self, name: str, other: Any, axis: Any = None) -> Traced:
        """A method of pandas such as `div`. With axis 0, a series stands for each column of a frame."""
        if axis in (0, "index"):
            if type(other) is not Traced:
                self._constants(other, by_column=False)
            elif isinstance(self._real, pd.DataFrame) and isinstance(other._real, pd.Series):
                spread = pd.concat([other._real] * len(self._outputs), axis=1).set_axis(self._real.columns, axis=1)
                other = self._new(spread, other._known() * len(self._outputs))
        return _OPERATORS[name](self, other)

    def _do_abs(self) -> Traced:
        return abs(self)

    def _do_apply(self, function: Any) -> Traced:
        if not isinstance(function, np.ufunc):
            raise Untraceable("uses `apply` with a function of its own")
        return function(self)

    def _do_assign(self, **columns: Any) -> Traced:
        found = self._do_copy()
        for name, value in columns.items():
            found[name] = value(found) if type(value) is not Traced and callable(value) else value
        return found

    def _do_astype(self, dtype: Any) -> Traced:
        if not isinstance(dtype, dict):
            return self._after(self._real.astype(dtype), numpy_steps.of_cast(dtype))._by(
                "cast", numpy_formulas.cast, self
            )
        return self._do_assign(**{name: self[name]._do_astype(own) for name, own in dtype.items()})

    def _do_clip(self, *limits: Any, axis: Any = None, **named: Any) -> Traced:
        if len(limits) > 2 or named.keys() - {"lower", "upper", "min", "max"}:
            raise TypeError
        given = dict(zip(("lower", "upper"), limits, strict=False)) | named
        ends = []
        for keys, endless in ((("lower", "min"), -np.inf), (("upper", "max"), np.inf)):
            limit = next((given[key] for key in keys if given.get(key) is not None), endless)
            ends.append(self._constants(limit, by_column=axis in (1, "columns") or isinstance(self._real, np.ndarray)))
        if isinstance(self._real, np.ndarray) or not named.keys() & {"min", "max"}:
            real = self._real.clip(*limits, **named, **{"axis": axis} if axis else {})
        else:
            real = np.clip(self._real, given.get("lower", given.get("min")), given.get("max"))
        return self._after(real, Effect(MONOTONE))._by("clip", numpy_formulas.clip, self, *ends)

    def _do_copy(self) -> Traced:
        return self._new(self._real.copy(), self._known())

    def _do_drop(self, labels: Any = None, *, axis: Any = 0, columns: Any = None, errors: str = "raise") -> Traced:
        if labels is not None and axis not in (1, "columns"):
            raise Untraceable("picks rows")
        return self[list(self._real.drop(columns=columns if labels is None else labels, errors=errors).columns)]

    def _do_fillna(self, value: Any) -> Traced:
        if type(value) is not Traced and isinstance(value, dict | pd.Series) and isinstance(self._real, pd.DataFrame):
            return self._do_assign(**{n: self[n]._do_fillna(value[n]) for n in self._real.columns if n in value})
        if type(value) is Traced:
            return self._joined(self._real.fillna(value._real), "fill", [self, value], numpy_formulas.fill)
        self._constants(value, by_column=False)
        return self._after(self._real.fillna(value), Effect(FILLED))._by("fill", numpy_formulas.fill, self, value)

    def _do_isin(self, values: Iterable[Any]) -> Traced:
        if type(values) not in (list, tuple, set):
            raise TypeError
        return self._after(self._real.isin(values), Effect(UNKNOWN))

    def _do_isna(self) -> Traced:
        return self._after(self._real.isna(), Effect(BINNED))._by("isnan", numpy_formulas.of_ufunc("isnan"), self)

    def _do_notna(self) -> Traced:
        return ~self._do_isna()

    _do_isnull, _do_notnull = _do_isna, _do_notna

    def _do_map(self, mapping: dict) -> Traced:
        if type(mapping) is not dict:
            raise Untraceable("uses `map` with a function of its own")
        return self._after(self._real.map(mapping), Effect(UNKNOWN))

    def _do_mask(self, condition: Any, other: Any = np.nan) -> Traced:
        return self._joined(
            self._real.mask(_real(condition), _real(other)), "where", [condition, other, self], numpy_formulas.where
        )

    def _do_replace(self, old: Any, *new: Any) -> Traced:
        if len(new) != (type(old) is not dict) or any(type(part) is Traced for part in (old, *new)):
            raise TypeError  # with no new value, pandas 2 takes one from the row before
        real = self._real.replace(old, *new)
        olds = list(old) if type(old) in (dict, list, tuple) else [old]
        news = (
            list(old.values()) if not new else list(new[0]) if type(new[0]) in (list, tuple) else [new[0]] * len(olds)
        )
        if not all(map(numpy_formulas.is_number, [*olds, *news])):
            return self._after(real, Effect(UNKNOWN))
        # Each number that is replaced becomes a piece of its own, and the others stay as they are.
        effects = [
            Effect(MONOTONE, olds)
            if own.kind == "f"
            else Effect(UNKNOWN)
            if any(map(np.isfinite, olds))
            else Effect(FILLED)
            for own in _dtypes(self._real)
        ]
        formula = partial(numpy_formulas.replaced, new=dict(zip(map(float, olds), map(float, news), strict=True)))
        return self._after(real, effects)._by("replace", lambda dtype, x, *_: formula(dtype, x), self, *news)

    def _do_reshape(self, *shape: Any) -> Traced:
        if shape not in ((-1, 1), ((-1, 1),)) or len(self._outputs) != 1:
            raise TypeError
        return self._view(self._real.reshape(-1, 1))

    def _do_round(self, decimals: int = 0) -> Traced:
        found = self._after(self._real.round(int(decimals)), Effect(MONOTONE))
        return found._by("round", lambda dtype, x: terms.rounded(x, int(decimals), dtype), self)

    def _do_rename(self, name: str | None = None, *, columns: dict | None = None) -> Traced:
        if not (type(name) is str or (name is None and type(columns) is dict)):
            raise TypeError
        return self._view(self._real.rename(name) if columns is None else self._real.rename(columns=columns))

    def _do_to_frame(self, *name: Any) -> Traced:
        return self._view(self._real.to_frame(*name))

    def _do_to_numpy(self, dtype: Any = None) -> Traced:
        found = self._view(self._real.to_numpy())
        return found if dtype is None else self._view(self._real.to_numpy(dtype), found._do_astype(dtype)._outputs)

    def _do_where(self, condition: Any, other: Any = np.nan) -> Traced:
        return self._joined(
            self._real.where(_real(condition), _real(other)), "where", [condition, self, other], numpy_formulas.where
        )

    def _positions(self, key: Any) -> list[int]:
        """The columns that a key picks. A new one is after the last. A key that picks rows is refused."""
        if key is Ellipsis:
            return list(range(len(self._outputs)))
        if isinstance(self._real, pd.DataFrame) and type(key) is not Traced and isinstance(key, str | list | pd.Index):
            names = [key] if isinstance(key, str) else list(key)
            if all(isinstance(name, str) for name in names):
                return [list(dict.fromkeys([*self._real.columns, *names])).index(name) for name in names]
        if isinstance(self._real, np.ndarray) and self._real.ndim == 2 and type(_columns_of(key)) in (int, list, slice):
            return np.ravel(np.arange(len(self._outputs))[_columns_of(key)]).tolist()
        raise Untraceable("picks rows")

    def __getitem__(self, key: Any) -> Traced:
        if isinstance(self._real, np.ndarray) and self._real.ndim == 1 and _columns_of(key) is None:
            return self._do_reshape(-1, 1)
        positions, real = self._positions(key), self._real[key]
        found = self._view(real, [self._known()[j] for j in positions])
        vars(found).update(_place=(self, positions))
        return found

    def __setitem__(self, key: Any, value: Any) -> None:
        positions = self._positions(key)
        if type(value) is not Traced or len(value._outputs) != len(positions):
            raise Untraceable("uses a table of its own")
        parent, place = vars(value).get("_place", (None, None))
        if self._stale_by is value and parent is self and place == positions:  # as in X["a"] /= 2
            vars(self).update(_stale_by=None)
        outputs, written = dict(enumerate(self._known())), value
        if isinstance(self._real, np.ndarray):  # an array casts what is written to its own dtype
            written = value._after(value._real, numpy_steps.of_cast(self._real.dtype))
            if (plain := plain_dtype(self._real.dtype)) is not None:
                written._by("cast", lambda _, x: numpy_formulas.cast(plain, x), value)
        outputs |= dict(zip(positions, written._known(), strict=True))
        if key is Ellipsis and not isinstance(self._real, np.ndarray):
            vars(self).update(_real=value._real)
        else:
            self._real[key] = value._real
        for view in self._views:
            if view is not self and view._stale_by is not self:  # a view with two writers gets itself, and stays stale
                vars(view).update(_stale_by=self if view._stale_by is None else view)
        vars(self).update(_outputs=[outputs[j] for j in sorted(outputs)], _is_written=True)

    def _refuse(self, *arguments: Any, **options: Any) -> Any:
        raise Untraceable("looks at the values")

    __array__ = __bool__ = __float__ = __int__ = __index__ = __iter__ = __len__ = __setattr__ = _refuse
    __contains__ = __repr__ = __delitem__ = _refuse


def _columns_of(key: Any) -> Any:
    """What follows the comma in [:, columns]."""
    if not (type(key) is tuple and len(key) == 2 and type(key[0]) is slice and key[0] == slice(None)):
        raise Untraceable("picks rows")
    return key[1]


@dataclass(frozen=True)
class _ByLabel:
    """`loc`, for whole columns."""

    frame: Traced

    def __getitem__(self, key: Any) -> Traced:
        return self.frame[_columns_of(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is tuple and len(key) == 2 and type(key[0]) is Traced and type(key[1]) is str:
            rows, name = key
            self.frame[name] = self.frame[name].mask(rows, value)
        else:
            self.frame[_columns_of(key)] = value


@dataclass(frozen=True)
class _ByPosition:
    """`iloc`, for reading whole columns."""

    frame: Traced

    def __getitem__(self, key: Any) -> Traced:
        if type(_columns_of(key)) not in (int, list, slice):
            raise Untraceable("picks rows")
        known = self.frame._known()
        positions = np.ravel(np.arange(len(known))[key[1]]).tolist()
        return self.frame._view(self.frame._real.iloc[key], [known[j] for j in positions])


def _column(real: Any, k: int) -> Any:
    return real.iloc[:, k] if isinstance(real, pd.DataFrame) else real[:, k]

"""Building formulas. A `Term` is one operation on other terms, and is worked out in one dtype, as NumPy would.

Most operations have the names of NumPy's functions. The others are:

- `column`, `old` and `number`: a cell, what that cell held before the attack, and a constant.
- `cast` only rounds to its dtype. `printed` is the decimal that a narrow float prints as.
- `fill(x, value)` replaces a blank. `steps` is a table: it is constant up to and including each of some cuts.
- `given` looks its operands up among some rows. It stands for a step that has no formula.
- `rough(x, error)` is x, of which only so much is known.

A truth is 1 or 0. Every value is carried as a float64.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from treeproof.tables.grids import grid_of, round_nearest

FLOAT, TRUTH = np.dtype(np.float64), np.dtype(bool)
UNARY = ["negative", "absolute", "square", "sqrt", "floor", "ceil", "rint", "trunc", "sign"]
# Libraries do not round these correctly, so only NumPy itself knows their last bits.
INEXACT = ["log", "log2", "log10", "log1p", "exp", "expm1", "tanh", "arctan", "arcsinh", "cbrt"]
BINARY = ["add", "subtract", "multiply", "divide", "floor_divide", "remainder", "power", "minimum", "maximum"]
TESTS = ["less", "less_equal", "equal", "isnan"]
_MAKES_WHOLE = (*TESTS, "floor", "ceil", "rint", "trunc", "sign", "floor_divide")
_KEEPS_WHOLE = (*UNARY[:3], "add", "subtract", "multiply", "minimum", "maximum", "cast", "printed", "fill", "where")


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    name: str
    operands: tuple[Term, ...] = ()
    dtype: np.dtype = FLOAT
    data: Any = None
    is_whole: bool = field(init=False)  # whether it is a whole number wherever it is finite

    def __post_init__(self) -> None:
        if self.name in ("number", "steps"):
            values = np.append(self.data[0][:, 1], self.data[1]) if self.operands else self.data
            is_whole = bool(np.all((np.rint(values) == values) | np.isnan(values)))
        elif self.name in _KEEPS_WHOLE:
            is_whole = all(operand.is_whole for operand in self.operands)
        else:
            is_whole = self.name in _MAKES_WHOLE or self.dtype.kind in "iub"
        vars(self)["is_whole"] = is_whole

    @property
    def is_integer(self) -> bool:
        """Whether a dtype of whole numbers can hold it, which has no blanks and no infinities."""
        if self.name in ("number", "steps"):
            return self.is_whole and bool(np.isfinite(self.data[0][:, 1] if self.operands else self.data).all())
        return self.dtype.kind in "iub"


Operand = Term | float


def column(j: int, dtype: np.dtype = FLOAT, name: str = "column") -> Term:
    return Term(name, (), dtype, j)


def number(value: Any) -> Term:
    return Term("number", (), FLOAT, float(value))


def cast(x: Operand, dtype: np.dtype) -> Term:
    """An operand as a function in this dtype gets it. Only a narrower float changes it."""
    x = x if isinstance(x, Term) else number(x)
    if dtype.kind != "f" or dtype == FLOAT or np.can_cast(x.dtype, dtype):
        return x
    if x.name == "number":
        return number(round_nearest(np.array(x.data), grid_of(dtype)))
    return Term("cast", (x,), dtype)


def call(name: str, *given: Operand, dtype: np.dtype = FLOAT) -> Term:
    """One of NumPy's functions, or `fill`, on operands that are first brought to `dtype`."""
    operands = tuple(cast(x, dtype) for x in given)
    if name in _COMPOSED:
        return _COMPOSED[name](dtype, *operands)
    if name == "power" and operands[1].name == "number" and operands[1].data in _SHORTCUTS:
        return _SHORTCUTS[operands[1].data](dtype, operands[0])
    return Term(name, operands, TRUTH if name in TESTS else dtype)


def knows(name: str) -> bool:
    return name in (*UNARY, *INEXACT, *BINARY, *TESTS, *_COMPOSED)


def where(condition: Term, a: Operand, b: Operand, dtype: np.dtype = FLOAT) -> Term:
    a, b = cast(a, dtype), cast(b, dtype)
    return Term("where", (condition, a, b), dtype)


def negated(truth: Term) -> Term:
    return call("equal", truth, 0)


def all_of(truths: Sequence[Term]) -> Term:
    return reduce(lambda a, b: call("minimum", a, b, dtype=TRUTH), truths) if truths else number(1)


def any_of(truths: Sequence[Term]) -> Term:
    return reduce(lambda a, b: call("maximum", a, b, dtype=TRUTH), truths) if truths else number(0)


def steps(x: Term, cuts: Any, values: Any, if_blank: float = np.nan) -> Term:
    """`values[k]` where x is above `cuts[k - 1]` and at most `cuts[k]`. The last value holds beyond the last cut."""
    table = np.column_stack([np.append(cuts, np.inf), np.asarray(values, np.float64)])
    return Term("steps", (x,), FLOAT, (table, float(if_blank)))


def by_code(x: Term, values: Any, if_blank: float = np.nan) -> Term:
    """`values[k]` for the category with the code k."""
    return steps(x, np.arange(len(values) - 1), values, if_blank) if len(values) else number(if_blank)


def is_within(x: Term, low: np.ndarray, high: np.ndarray) -> Term:
    """Whether x lies in one of some closed ranges, whose lower and upper ends are each in ascending order."""
    cuts = np.unique(np.append(np.nextafter(low, -np.inf), high))
    inside = np.searchsorted(low, cuts, "right") > np.searchsorted(high, cuts)
    return steps(x, cuts, np.append(inside, False), 0)


def rough(x: Operand, error: Term) -> Term:
    x = cast(x, FLOAT)
    return Term("rough", (x, error), x.dtype if x.dtype.kind == "f" else FLOAT)


def rounded(x: Term, places: int, dtype: np.dtype) -> Term:
    """`np.round`, which scales by a power of ten that is an exact float."""
    if not places or (places > 0 and dtype.kind != "f" and dtype.itemsize < 8):
        return call("rint", x, dtype=dtype)
    there, back = ("multiply", "divide") if places > 0 else ("divide", "multiply")
    scale, dtype = 10.0 ** min(abs(places), 308), dtype if dtype.kind == "f" else FLOAT
    return call(back, call("rint", call(there, x, scale, dtype=dtype), dtype=dtype), scale, dtype=dtype)


def _is_infinite(x: Term) -> Term:
    return call("equal", call("absolute", x), np.inf)


def _truth(x: Term) -> Term:
    return x if x.dtype == TRUTH else negated(call("equal", x, 0))


def _skipping_blanks(name: str) -> Callable[..., Term]:
    return lambda dtype, a, b: call(name, call("fill", a, b, dtype=dtype), call("fill", b, a, dtype=dtype), dtype=dtype)


_COMPOSED: dict[str, Callable[..., Term]] = {
    "positive": lambda _, x: x,
    "fabs": lambda dtype, x: call("absolute", x, dtype=dtype),
    "greater": lambda _, a, b: call("less", b, a),
    "greater_equal": lambda _, a, b: call("less_equal", b, a),
    "not_equal": lambda _, a, b: negated(call("equal", a, b)),
    "isinf": lambda _, x: _is_infinite(x),
    "isfinite": lambda _, x: call("less", call("absolute", x), np.inf),
    "logical_not": lambda _, x: negated(x),
    "logical_and": lambda _, a, b: all_of([_truth(a), _truth(b)]),
    "logical_or": lambda _, a, b: any_of([_truth(a), _truth(b)]),
    "fmin": _skipping_blanks("minimum"),
    "fmax": _skipping_blanks("maximum"),
}
_SHORTCUTS: dict[float, Callable[..., Term]] = {  # powers that need no rounding of their own
    1.0: lambda _, x: x,
    2.0: lambda dtype, x: call("square", x, dtype=dtype),
}

"""What the operators and functions of an expression mean, as `terms`."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from treeproof.model.formulas import terms
from treeproof.model.formulas.program import evaluate, flattened
from treeproof.model.formulas.terms import FLOAT, TRUTH, Term, call
from treeproof.tables.grids import FLOAT64, grid_of
from treeproof.threats.changes.expressions import TESTS

MAX_FACTORS = 16  # a whole number to a power up to this is multiplied out, which is exact


class Operand(NamedTuple):
    term: Term
    dtype: np.dtype | None  # what NumPy would hold it in. A constant has none, and takes that of what it meets.


def called(function: str, operands: list[Operand]) -> Operand:
    """Call a function in the precision that NumPy chooses for these operands. Whole numbers never wrap around here."""
    dtypes = [operand.dtype for operand in operands if operand.dtype is not None]
    dtype = np.result_type(*dtypes) if dtypes else None
    precision = dtype if dtype is not None and dtype.kind == "f" else FLOAT
    given = [terms.cast(operand.term, precision) for operand in operands]
    found = (
        _FUNCTIONS[function](precision, *given) if function in _FUNCTIONS else call(function, *given, dtype=precision)
    )
    if dtype is None:
        found = terms.number(evaluate(flattened([found])[0], {}, 1)[-1][0])
    if function in TESTS:
        return Operand(found, TRUTH)
    has_fractions = any(operand.dtype is None and not operand.term.is_whole for operand in operands)
    stays_whole = precision is not dtype and function not in ("divide", "log") and not has_fractions
    return Operand(found, dtype if stays_whole or dtype is None else FLOAT if function == "float64" else precision)


def is_true(x: Term) -> Term:
    """A number counts as true unless it is 0 or missing."""
    return x if x.dtype == TRUTH else call("less", 0, call("absolute", x))


def as_printed(x: Term, dtype: np.dtype) -> Term:
    """The decimal that each number prints as, in float64."""
    return x if dtype.kind != "f" or grid_of(dtype) == FLOAT64 else Term("printed", (x,), FLOAT, grid_of(dtype))


def _rounded(dtype: np.dtype, x: Term, places: Term | None = None) -> Term:
    if places is None or (places.name == "number" and places.is_whole):
        return terms.rounded(x, 0 if places is None else int(np.clip(places.data, -400, 400)), dtype)
    scale = call("power", 10, call("absolute", places))  # a negative power of ten is no exact float
    scale = call("rint", scale) if places.is_whole else scale
    fine, coarse = (
        call(back, call("rint", call(there, x, scale, dtype=dtype), dtype=dtype), scale, dtype=dtype)
        for there, back in (("multiply", "divide"), ("divide", "multiply"))
    )
    return terms.where(call("less_equal", 0, places), fine, coarse, dtype)


def _power(dtype: np.dtype, x: Term, exponent: Term) -> Term:
    if dtype == FLOAT and x.is_whole and exponent.name == "number" and exponent.data in range(3, MAX_FACTORS + 1):
        return reduce(lambda a, b: call("multiply", a, b), [x] * int(exponent.data))
    return call("power", x, exponent, dtype=dtype)


def _of_all(name: str) -> Callable[..., Term]:
    return lambda dtype, *values: reduce(lambda a, b: call(name, a, b, dtype=dtype), values)


_FUNCTIONS: dict[str, Callable[..., Term]] = {
    "abs": lambda dtype, x: call("absolute", x, dtype=dtype),
    "min": _of_all("minimum"),
    "max": _of_all("maximum"),
    "round": _rounded,
    "power": _power,
    "finite": lambda dtype, x: terms.where(call("isinf", x), np.nan, x, dtype),
    "float64": lambda dtype, x: as_printed(x, dtype),
    "missing": lambda _, x: call("isnan", x),
    # Every comparison with a missing value is false, and so is this one.
    "differs": lambda _, a, b: terms.any_of([call("less", a, b), call("less", b, a)]),
    "and": lambda _, a, b: terms.all_of([is_true(a), is_true(b)]),
    "or": lambda _, a, b: terms.any_of([is_true(a), is_true(b)]),
    "not": lambda _, x: terms.negated(is_true(x)),
}

"""The formulas of NumPy's and pandas' operations, each in the dtype that it works in.

A formula that is None is not known to the last bit. Its result then has to come from columns that do not move.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np

from treeproof.model.formulas import terms
from treeproof.model.formulas.terms import FLOAT, Operand, Term, call

# A formula gets the dtype of its result and its operands. An operand is a term, or a constant as the code has it.
Formula = Callable[..., Term | None]
PAIRWISE = 8  # NumPy adds so many numbers or more in an order that depends on how they lie in memory
_ON_TRUTHS = {"bitwise_and": "logical_and", "multiply": "logical_and", "bitwise_or": "logical_or", "add": "logical_or"}
_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
# A nullable column can hold a NaN that is not missing, and a test of a missing value is missing. Arithmetic is alike.
_ON_NULLABLE_WHOLE = ("fill", "isnan", "replace")
_ON_NULLABLE = (*terms.UNARY, *terms.INEXACT, "add", "subtract", "multiply", "divide", "cast", "clip", "round")


def plain_dtype(dtype: Any) -> np.dtype | None:
    """The NumPy dtype in which a column of numbers is worked on."""
    found = getattr(dtype, "numpy_dtype", dtype)
    return found if isinstance(found, np.dtype) and found.kind in "fiub" and found.itemsize <= 8 else None


def is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_) or (isinstance(value, np.ndarray) and value.dtype.kind in "fiub")


def is_settled(name: str, dtypes: Sequence[Any], operands: Sequence[Any]) -> bool:
    """Whether an operation has one formula in every batch of rows. The first of the dtypes is that of its result."""
    for dtype in dtypes[:1] if name == "cast" else dtypes:
        if (plain := plain_dtype(dtype)) is None:
            return False
        if plain is not dtype and name not in _ON_NULLABLE and not (plain.kind in "iu" and name in _ON_NULLABLE_WHOLE):
            return False
        # pandas widens a column only if some row takes a value that it cannot hold. Narrow integers wrap until then.
        is_narrow = may_widen(plain, *operands) or (plain.kind in "iu" and plain.itemsize < 8 and name != "fill")
        if name in ("where", "clip", "replace", "fill") and is_narrow:
            return False
    return True


def of_ufunc(name: str) -> Formula:
    def formula(dtype: np.dtype, *x: Any) -> Term | None:
        if name in _COMPARISONS:
            return _compared(name, *x)
        if dtype.kind == "b":
            own = "logical_not" if name == "invert" else _ON_TRUTHS.get(name, name)
            return call(own, *x) if own.startswith(("logical_", "is")) and terms.knows(own) else None
        if name == "reciprocal" and dtype.kind == "f":
            return call("divide", 1, *x, dtype=dtype)
        return call(name, *x, dtype=dtype) if terms.knows(name) else None

    return formula


def _compared(name: str, *x: Any) -> Term | None:
    """A Python number is rounded to the column's dtype first. With one of NumPy's, pandas and NumPy can differ."""
    dtype = np.result_type(*(part.dtype for part in x if isinstance(part, Term)))
    return None if may_widen(dtype, *x) else call(name, *x, dtype=dtype)


def may_widen(dtype: np.dtype, *operands: Any) -> bool:
    """Whether one is a number of NumPy's that a narrow float cannot hold. pandas widens a column once it takes that."""
    constants = [float(x) for x in operands if isinstance(x, np.generic | np.ndarray)]
    return any(terms.cast(x, dtype).data != x and x == x for x in constants)


def where(dtype: np.dtype, condition: Term, a: Operand, b: Operand) -> Term:
    return terms.where(condition if condition.dtype.kind == "b" else call("not_equal", condition, 0), a, b, dtype)


def cast(dtype: np.dtype, x: Term) -> Term:
    if dtype.kind == "b":
        return call("not_equal", x, 0)
    return terms.cast(x, dtype) if dtype.kind == "f" else call("trunc", x, dtype=dtype)


def fill(dtype: np.dtype, x: Term, value: Operand) -> Term:
    return call("fill", x, value, dtype=dtype)


def clip(dtype: np.dtype, x: Term, low: Operand, high: Operand) -> Term | None:
    for name, limit, endless in (("maximum", low, -np.inf), ("minimum", high, np.inf)):
        if limit != limit:  # pandas takes NaN for no limit, and NumPy does not
            return None
        x = x if limit == endless else call(name, x, limit, dtype=dtype)
    return x


def nan_to_num(dtype: np.dtype, x: Term, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Term:
    largest = float(np.finfo(dtype if dtype.kind == "f" else FLOAT).max)
    ends = {np.inf: largest if posinf is None else posinf, -np.inf: -largest if neginf is None else neginf}
    return replaced(dtype, x, {np.nan: nan, **ends}) or x


def replaced(dtype: np.dtype, x: Term, new: dict[float, float]) -> Term | None:
    found = x
    for old, value in new.items():
        if old == old and terms.cast(old, x.dtype).data != old:
            return None
        found = terms.where(call("isnan", x) if old != old else call("equal", x, old), value, found, dtype)
    return found


def along_row(name: str, skips_blanks: bool, ddof: int = 1) -> Formula:
    """A sum, product, mean, extreme or spread of several columns. pandas skips the blanks, and NumPy does not."""

    def fold(operation: str, values: Sequence[Operand], dtype: np.dtype) -> Term:
        return terms.cast(reduce(lambda a, b: call(operation, a, b, dtype=dtype), values), dtype)

    def filled(values: Sequence[Term], value: float, dtype: np.dtype) -> list[Term]:
        return [fill(dtype, x, value) if skips_blanks else x for x in values]

    def formula(dtype: np.dtype, *x: Term) -> Term | None:
        if name in ("min", "max"):
            return fold(f"f{name}" if skips_blanks else f"{name}imum", x, dtype)
        if name == "prod":
            return fold("multiply", filled(x, 1, dtype), dtype)
        if name not in ("sum", "mean", "var", "std"):
            return None
        parts, unit = filled(x, 0, dtype), len(x) * float(np.finfo(dtype if dtype.kind == "f" else FLOAT).eps)
        total, size = fold("add", parts, dtype), fold("add", [call("absolute", part) for part in parts], FLOAT)
        if len(x) >= PAIRWISE and dtype.kind == "f":
            total = terms.rough(total, call("multiply", size, unit))
        if name == "sum":
            return total
        blanks = [call("isnan", part) for part in x if skips_blanks]
        count = fold("subtract", [len(x), *blanks], FLOAT)
        mean = call("divide", total, count, dtype=dtype)
        if name == "mean":
            return mean
        # There are several ways to work out a variance, so it is known only to within their errors.
        squares = [call("square", call("subtract", part, mean)) for part in x]
        spread, free = fold("add", filled(squares, 0, FLOAT), FLOAT), call("subtract", count, ddof)
        variance = terms.rough(call("divide", spread, free), call("multiply", call("square", size), 4 * unit))
        variance = terms.where(call("less", 0, free), call("maximum", variance, 0), np.nan, dtype)
        return variance if name == "var" else call("sqrt", variance, dtype=dtype)

    return formula

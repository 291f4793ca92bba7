"""Terms as a flat list, in which each operation follows its operands and none is repeated. See `terms` for them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treeproof.model.formulas.terms import FLOAT, TESTS, Term, cast
from treeproof.tables.decimals import as_printed
from treeproof.tables.grids import EXACT, limits

Cells = Mapping[int, np.ndarray] | np.ndarray  # columns of `Table.values`, by position


class Operation(NamedTuple):
    name: str
    operands: tuple[int, ...]
    dtype: np.dtype
    data: Any
    is_whole: bool


Program = tuple[Operation, ...]


def flattened(terms: Sequence[Term]) -> tuple[Program, list[int]]:
    """The program, and where each of the terms is in it."""
    program, by_content, places = list[Operation](), dict[Hashable, int](), dict[Term, int]()
    waiting = list(reversed(terms))
    while waiting:
        if (term := waiting[-1]) in places:
            waiting.pop()
        elif missing := [operand for operand in term.operands if operand not in places]:
            waiting += missing
        else:
            operands = tuple(places[operand] for operand in term.operands)
            places[term] = by_content.setdefault((term.name, operands, term.dtype, content(term.data)), len(program))
            if places[term] == len(program):
                program.append(Operation(term.name, operands, term.dtype, term.data, term.is_whole))
    return tuple(program), [places[term] for term in terms]


def content(data: Any) -> Hashable:
    """A key that tells an operation's data from any other. A float's own equality would not do, for NaN and -0."""
    if isinstance(data, tuple):
        return tuple(map(content, data))
    return data.tobytes() if isinstance(data, np.ndarray) else data.hex() if isinstance(data, float) else data


def terms_of(program: Program, leaf: Callable[[Term], Term], knows_dtypes: bool = True) -> list[Term]:
    """A term for each operation, with `leaf(term)` in the place of each one that has no operands and is no number.

    pandas turns whole numbers into floats only once a fraction or a blank turns up, so the dtype that an operation had
    on a few rows can be too narrow. If the new leaves have their true dtypes, it is widened.
    """
    terms: list[Term] = []
    for name, places, dtype, data, _ in program:
        operands = tuple(terms[k] for k in places)
        if knows_dtypes and dtype.kind in "iu" and name != "trunc" and not all(x.is_integer for x in operands):
            dtype = FLOAT
        term = cast(operands[0], dtype) if name == "cast" else Term(name, operands, dtype, data)
        terms.append(leaf(term) if not operands and name != "number" else term)
    return terms


def substituted(terms: Sequence[Term], leaf: Callable[[Term], Term], knows_dtypes: bool = True) -> list[Term]:
    program, places = flattened(terms)
    made = terms_of(program, leaf, knows_dtypes)
    return [made[k] for k in places]


def columns_read(program: Program) -> list[int]:
    return sorted({operation.data for operation in program if operation.name == "column"})


def depending(program: Program, marks: Sequence[bool]) -> list[bool]:
    """Which operations are marked, or depend on one that is."""
    found: list[bool] = []
    for operation, is_marked in zip(program, marks, strict=True):
        found.append(is_marked or any(found[k] for k in operation.operands))
    return found


def evaluate(program: Program, cells: Cells, n_rows: int, old: Cells | None = None) -> list[np.ndarray]:
    """Each operation's value in each row. `old` has the cells before the attack, if those are others."""
    found: list[np.ndarray] = []
    with np.errstate(all="ignore"):
        for name, operands, dtype, data, _ in program:
            if name in ("column", "old"):
                value = (old if name == "old" and old is not None else cells)[data]
            else:
                value = np.float64(data) if name == "number" else apply(name, [found[k] for k in operands], dtype, data)
            found.append(value)
    return [value if value.ndim else np.broadcast_to(value, n_rows) for value in found]


def apply(name: str, x: list[np.ndarray], dtype: np.dtype, data: Any) -> np.ndarray:
    """One operation on its operands' values."""
    if name in _OTHERS:
        return np.asarray(_OTHERS[name](data, *x), np.float64)
    if name == "cast" or (dtype.kind == "f" and name not in TESTS):
        x = [np.asarray(operand, dtype) for operand in x]
    found = np.asarray(x[0] if name == "cast" else getattr(np, name)(*x), np.float64)
    if dtype.kind in "iu":
        least, most = limits(dtype)
        if (wraps := ((found < max(least, -EXACT)) | (found > min(most, EXACT))) & np.isfinite(found)).any():
            whole = getattr(np, name)(*(np.nan_to_num(operand).astype(np.int64) for operand in x))
            found = np.where(wraps, whole.astype(dtype), found)
        found = found + 0.0  # a whole number has only one zero
    return found


def row_keys(columns: Sequence[np.ndarray]) -> np.ndarray:
    """One key for each row of these columns, which can be sorted and searched for."""
    rows = np.column_stack(np.broadcast_arrays(*columns))
    return np.ascontiguousarray(np.where(np.isnan(rows), np.nan, rows + 0.0)).view(f"V{8 * rows.shape[1]}").ravel()


def _looked_up(data: tuple[np.ndarray, np.ndarray], *columns: np.ndarray) -> np.ndarray:
    """A row that is not among the keys gets a blank. `Formulas.covers` says whether there is one."""
    (keys, values), wanted = data, row_keys(columns)
    at = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[at] == wanted, values[at], np.nan)


def _in_steps(data: tuple[np.ndarray, float], x: np.ndarray) -> np.ndarray:
    table, if_blank = data
    return np.where(np.isnan(x), if_blank, table[:, 1].take(np.searchsorted(table[:, 0], x), mode="clip"))


_OTHERS: dict[str, Callable[..., Any]] = {
    "where": lambda _, condition, a, b: np.where(condition != 0, a, b),
    "fill": lambda _, x, value: np.where(np.isnan(x), value, x),
    "printed": lambda grid, x: as_printed(np.ravel(x), grid).reshape(np.shape(x)),
    "rough": lambda _, x, error: x,
    "steps": _in_steps,
    "given": _looked_up,
}

"""The arrays that the search of tied columns reads and writes, and its terms.

- An *input* is a column that the attacker moves and a formula reads. Columns with a joint list of states are one
  input, whose value is the position of its state.
- An *output* is a column that a formula gives. A *condition* is an output that has to be 1.
- A *cell* is a point of a variable, or a range that lies to one side of the row's own value.
- A *box* gives each input a run of its cells, and an interval within those.
- An output's *target* is the interval that it has to end in.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from treeproof._support.arrays import record
from treeproof.model.formulas import intervals
from treeproof.model.formulas.program import Cells, Program, content, depending, evaluate, flattened
from treeproof.model.formulas.terms import Term
from treeproof.tables.grids import EXACT, FLOAT64, grid_of, limits
from treeproof.threats.moves.segments import SEGMENT, Pricing, Segments

MAX_BOXES = 4096  # that wait to be looked at. Past half of this, the search goes depth first.
# The boxes that have a place of their own: where a search starts, the one in hand, two for a trial, the best point
# found, and a point that is kept from one search for later.
ROOT, CURRENT, TRIAL, SAVED, BEST, KEPT, WAITING = range(7)

VALUE = record(
    low="f8",
    high="f8",
    marks="i8",
    same="i4",  # the first operation that is known to have the very same value throughout the box
    is_own="?",  # whether it is just what it is at the row itself
    is_loose="?",  # whether it may have wrapped around, so that nothing follows for its operands
    is_active="?",  # whether it varies in this row, and leads to some target
    is_marked="?",
)
TIED = record(
    **dict.fromkeys(Pricing._fields, "f8"),
    own="f8",  # an input's value in this row
    origin="f8",
    low="f8",  # an output's target
    high="f8",
    marks="i8",
    value="f8",  # these three are room for the tree search to put things aside
    price="f8",
    choice="i4",
    kept="i4",
    operation="i4",
    column="i4",  # or -1 for a condition
    grid="i4",
    is_ordered="?",  # otherwise the tree search takes it as states, one for each of its segments
    is_used="?",  # whether it matters in this row
)
SIDE = record(low="f8", high="f8", cost="f8", changes="f8", start="i4", stop="i4", splits="i4")  # of a box
ENTRY = record(cost="f8", depth="i4", box="i4")  # in the heap of waiting boxes
STATE = record(
    lower="f8",  # no point that meets the targets costs less than this,
    upper="f8",  # and the one in the box BEST costs this
    kept_lower="f8",  # the same two for the box KEPT
    kept_upper="f8",
    unraised="f8",  # the cost that the option `raised` had, before the tree search added to it
    **dict.fromkeys(("row", "inputs", "active", "waiting", "boxes", "raised", "kept_patience"), "i8"),
    **dict.fromkeys(("summed", "has_slopes", "has_doubt", "has_conflict"), "?"),
)


class Ties(NamedTuple):
    """The formulas for a block of rows, and one thread's scratch space. The inputs are the first `variables`."""

    operations: np.ndarray
    knots: np.ndarray
    own: np.ndarray  # (rows, operations): the values at the rows themselves, as NumPy works them out
    values: np.ndarray  # for each operation
    active: np.ndarray
    variables: np.ndarray
    segments: np.ndarray  # variable v of row i has those from `first[v, i]` to `first[v, i + 1]`
    first: np.ndarray
    origins: np.ndarray  # (rows, variables)
    reach: np.ndarray  # (rows, variables, 3): the interval of each, with the row's own value
    cells: np.ndarray
    boxes: np.ndarray  # (boxes, inputs)
    heap: np.ndarray
    point: np.ndarray
    state: np.ndarray


class Variable(NamedTuple):
    """An input or an output, before it is packed."""

    term: Term
    column: int = -1
    grid: int = FLOAT64
    segments: Segments | None = None  # an output has those only if it is not ordered
    is_ordered: bool = True


def pack_ties(inputs: Sequence[Variable], outputs: Sequence[Variable], cells: Cells, n_rows: int) -> Ties:
    """`cells` has the columns that the terms read. The term of an input is a plain column."""
    every = [*inputs, *outputs]
    program, places = flattened([variable.term for variable in every])
    own = evaluate(program, cells, n_rows)
    operations, knots, kept = _operations(program, places[: len(inputs)], places)
    variables, origins = np.zeros(len(every), TIED), np.zeros((n_rows, len(every)))
    first, parts = np.zeros((len(every), n_rows + 1), np.int64), [np.empty(0, SEGMENT)]
    for v, (variable, place) in enumerate(zip(every, places, strict=True)):
        fields = {"operation": kept[place], "column": variable.column, "grid": variable.grid}
        if (segments := variable.segments) is not None:
            first[v] = sum(map(len, parts)) + np.searchsorted(segments.rows, np.arange(n_rows + 1))
            fields, origins[:, v] = fields | segments.pricing._asdict(), segments.origin
            parts.append(segments.parts)
        for name, value in (*fields.items(), ("is_ordered", variable.is_ordered)):
            variables[name][v] = value
    heap, state = np.zeros(MAX_BOXES, ENTRY), np.zeros(1, STATE)
    heap["box"], state["inputs"] = WAITING + np.arange(MAX_BOXES), len(inputs)
    state["has_slopes"] = ((variables["unit_cost"] > 0) | (variables["power"] > 0)).any()
    return Ties(
        operations,
        knots,
        own=np.column_stack([own[k] for k in kept]),
        values=np.zeros(len(kept), VALUE),
        active=np.empty(len(kept), np.int32),
        variables=variables,
        segments=np.concatenate(parts, dtype=SEGMENT),
        first=first,
        origins=origins,
        reach=np.empty((n_rows, len(every), 3)),
        cells=np.empty(int(np.diff(first).max(axis=1).sum()), SEGMENT),
        boxes=np.empty((WAITING + MAX_BOXES, len(inputs)), SIDE),
        heap=heap,
        point=np.empty(0),
        state=state,
    )


def _operations(
    program: Program, inputs: Sequence[int], needed: Sequence[int]
) -> tuple[np.ndarray, np.ndarray, Mapping[int, int]]:
    """The operations in compiled form, their tables, and the new place of each that is kept.

    One that no input leads to becomes a constant of each row, and its operands are left out.
    """
    starts = set(inputs)
    varies = depending(program, [k in starts or op.name == "rough" for k, op in enumerate(program)])
    moves, wanted = depending(program, [k in starts for k in range(len(program))]), set(needed)
    for k in reversed(range(len(program))):
        varies[k] &= moves[k] or program[k].name != "given"
        wanted.update(program[k].operands if varies[k] and k in wanted else ())
    kept = {k: place for place, k in enumerate(sorted(wanted))}
    rows, knots, n_knots = [], [np.empty((0, 2))], 0
    shapes, last_of_shape, shape_of = dict[object, int](), dict[int, int](), list[int]()
    for k, place in kept.items():
        name, operands, dtype, data, is_whole = program[k]
        kind = intervals.INPUT if k in starts else intervals.NAMES.index(name) if varies[k] else intervals.CONSTANT
        at = [kept[operand] for operand in operands] if kind < intervals.INPUT else [place]
        least, most = limits(dtype) if dtype.kind in "iu" and kind < intervals.INPUT else (-math.inf, math.inf)
        least, most = (max(least, -EXACT), min(most, EXACT)) if most < math.inf else (least, most)
        grid = data if kind == intervals.PRINTED else grid_of(dtype) if dtype.kind == "f" else FLOAT64
        table, if_blank = data if kind == intervals.STEPS else (knots[0], 0.0)
        # Two operations are twins if they have one shape, which is their formula without the fills.
        twin = -1
        if kind >= intervals.INPUT or kind == intervals.FILL:
            is_fill = name == "fill" and operands[0] in kept
            shape_of.append(shape_of[kept[operands[0]]] if is_fill else _shape(shapes, _unfilled(program, k)))
        else:
            shape_of.append(_shape(shapes, (name, dtype, content(data), *(shape_of[operand] for operand in at))))
            twin, last_of_shape[shape_of[-1]] = last_of_shape.get(shape_of[-1], -1), place
        rows.append(
            (if_blank, least, most, kind, *(*at, at[0], at[0])[:3], grid, n_knots, n_knots + len(table), twin, is_whole)
        )
        knots.append(table)
        n_knots += len(table)
    return np.array(rows, intervals.OPERATION), np.vstack(knots), kept


def _shape(shapes: dict[object, int], key: object) -> int:
    return shapes.setdefault(key, len(shapes))


def _unfilled(program: Program, k: int) -> int:
    while program[k].name == "fill":
        k = program[k].operands[0]
    return k

"""From a block's allowed moves, and a model's own formulas, to the `Ties` that can be searched."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from treeproof._support.threads import interruptible
from treeproof.model.formulas import terms
from treeproof.model.formulas.made import Formulas
from treeproof.model.formulas.program import depending, flattened
from treeproof.model.formulas.terms import Term
from treeproof.tables.grids import FLOAT64, FLOATS, LIMIT, WHOLE, grid_of
from treeproof.tables.table import Table
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.segments import Pricing, Segments, of_points, with_range
from treeproof.threats.moves.variables import ROUNDING, Choices
from treeproof.threats.ties.boxes import bound_rows, find_points
from treeproof.threats.ties.layout import Ties, Variable, pack_ties

MAX_TRIED = 1_000_000  # boxes of one row, to rule out that a formula gives what its column cannot hold
UNSETTLED = (
    "The search could not rule out that a formula in `derived` gives a value which its column or the model refuses. "
    "Say what your own code gives there, with finite(...), fill(..., value) or round(...)."
)


class Tied(NamedTuple):
    """The ties of a block of rows, and the rest of their moves."""

    ties: Ties
    others: AllowedMoves  # without groups, and without the tied columns
    states: list[Choices]  # the tied variables that are not ordered, each with its states in the order of its segments


def tied_moves(allowed: AllowedMoves, table: Table, formulas: Formulas | None, budgets: np.ndarray) -> Tied | None:
    """Tie the groups, and all that the model's formulas read. Made column k comes k places after the table's own."""
    gathered = _Gathered(allowed, table, formulas.reads if formulas else ())
    outputs, conditions = gathered.derived_variables(), [*gathered.conditions, *gathered.taken, *gathered.possible()]
    if formulas:
        made, accepted = formulas.terms(gathered.leaf)
        for k, (term, varies) in enumerate(zip(made, gathered.vary(made), strict=True)):
            grid = WHOLE if term.is_whole else grid_of(term.dtype) if term.dtype.kind == "f" else FLOAT64
            outputs += [Variable(term, len(table.columns) + k, grid)] * varies
        conditions += accepted if gathered.inputs else []
    if not (outputs or conditions or gathered.inputs):
        return None
    ties = gathered.packed(outputs, conditions)
    bound_rows(ties, np.ascontiguousarray(budgets, np.float64), float(allowed.max_changes))
    return Tied(ties, gathered.others, gathered.states)


def extremes(allowed: AllowedMoves, table: Table) -> list[Choices]:
    """For each column of the groups, values that mark out all it can take: its ends and a blank, or its categories."""
    tied = tied_moves(allowed, table, None, np.full(len(table), allowed.budget * (1 + ROUNDING)))
    assert tied
    found, states = reach_of(tied.ties), {choice.columns[0]: choice for choice in tied.states}
    for v, variable in enumerate(tied.ties.variables):
        if choice := states.get(variable["column"]):
            low, high, has_blank = tied.ties.reach[choice.rows, v].T
            keys = np.arange(len(low)) if v < tied.ties.state[0]["inputs"] else choice.values[:, 0]
            found.append(choice.take(np.where(np.isnan(keys), has_blank > 0, (low <= keys) & (keys <= high))))
    return [Choices(choice.columns, choice.rows, choice.values, np.zeros(len(choice.rows))) for choice in found]


def reach_of(ties: Ties) -> list[Choices]:
    """For each ordered variable, three values for each row: its two ends, and a blank or else its low end again."""
    found, rows = [], np.repeat(np.arange(len(ties.reach)), 3)
    for v in np.flatnonzero(ties.variables["is_ordered"] & (ties.variables["column"] >= 0)):
        low, high, has_blank = ties.reach[:, v].T
        values = np.column_stack([low, high, np.where(has_blank, np.nan, low)])
        values[low > high] = np.nan
        found.append(Choices((int(ties.variables["column"][v]),), rows, values.reshape(-1, 1), np.zeros(len(rows))))
    return found


def with_open_formulas(allowed: AllowedMoves, table: Table) -> AllowedMoves:
    """Mark the rows in which a derived column can come to what it, or the model, does not take."""
    groups = [group for group in allowed.groups if group.derived_columns]
    if not groups:
        return allowed
    gathered = _Gathered(allowed._replace(groups=[group for group in allowed.groups if group.is_tied]), table, ())
    ties = gathered.packed([], [*gathered.conditions, terms.negated(terms.all_of(gathered.taken))])
    found = np.zeros((len(table), 2 + len(gathered.inputs)))
    limits = float(allowed.budget * (1 + ROUNDING)), float(allowed.max_changes), MAX_TRIED
    interruptible(lambda clock: find_points(ties, np.arange(len(table)), *limits, clock, found))
    if not (is_open := found[:, 0] < np.inf).any():
        return allowed
    rows, reasons = np.flatnonzero(found[:, 1] < np.inf), np.full(len(table), UNSETTLED, object)
    points = gathered.points(rows, found[rows, 2:])
    for group in groups:
        own = group.why_not_taken(table.values[rows], points)
        reasons[rows[own != ""]] = own[own != ""]
    return allowed.marked_incomplete(is_open, reasons)


def some_point(allowed: AllowedMoves, table: Table, formulas: Formulas) -> tuple[np.ndarray, bool]:
    """A move of one row that meets the formulas' conditions, or else the row, and whether there surely is none."""
    gathered = _Gathered(allowed, table, formulas.reads)
    ties = gathered.packed([], [*formulas.terms(gathered.leaf)[1], *gathered.possible()])
    found, row = np.zeros((1, 2 + len(gathered.inputs))), np.zeros(1, np.int64)
    interruptible(lambda clock: find_points(ties, row, np.inf, np.inf, MAX_TRIED, clock, found))
    return gathered.points(row, found[:, 2:]) if found[0, 1] < np.inf else table.values, found[0, 0] == np.inf


class _Gathered:
    """The inputs, and the threat's formulas in terms of those."""

    def __init__(self, allowed: AllowedMoves, table: Table, read: Collection[int]) -> None:
        self.table, self.cells, self.is_summed = table, dict(enumerate(table.values.T)), allowed.is_summed
        self.inputs, self.states, self.leaves = list[Variable](), list[Choices](), dict[int, Term]()
        for group in allowed.groups:
            for segments in group.segments(table.values):
                self._add(segments)
        choices = [choice for choice in allowed.choices if not any(j in read for j in choice.columns)]
        ranged = [j for j in read if (allowed.low[:, j] < allowed.high[:, j]).any()]
        for choice in (choice for choice in allowed.choices if any(j in read for j in choice.columns)):
            if len(choice.columns) > 1:
                self._add_states(choice)
            elif choice.columns[0] not in ranged:
                self._add(of_points(choice))
        for j in ranged:
            self._add(_range_of(allowed, table, j))
        self.others = allowed._replace(groups=(), choices=choices)
        self.derived, self.conditions, self.taken = dict[int, Term](), list[Term](), list[Term]()
        for group in allowed.groups:
            derived, conditions, taken = group.terms(self.leaf)
            self.derived, self.conditions, self.taken = (
                self.derived | derived,
                self.conditions + conditions,
                self.taken + taken,
            )

    def leaf(self, term: Term) -> Term:
        """What stands for a column in a formula."""
        return self.derived.get(term.data, self.leaves.get(term.data, term)) if term.name == "column" else term

    def _add(self, segments: Segments) -> None:
        j, parts = segments.column, segments.parts
        if self.table.columns[j].categories is not None:
            self._add_states(Choices((j,), segments.rows, parts["low"][:, None], parts["cost"], None, parts["changes"]))
            return
        self.leaves[j] = terms.column(j, np.dtype(FLOATS.get(self.table.grid[j], int)))
        self.inputs.append(Variable(self.leaves[j], j, self.table.grid[j], segments))

    def _add_states(self, choice: Choices) -> None:
        choice = choice.take(~self.table.is_excluded(choice.values, choice.columns).any(axis=1))
        choice = choice.take(np.lexsort((choice.values[:, 0], choice.rows)))
        position, own, hits = np.arange(len(choice.rows)), np.zeros(len(self.table)), choice.matches(self.table.values)
        own[choice.rows[hits]] = position[hits]
        self.cells[key := -1 - len(self.inputs)] = own
        term = terms.column(key, np.dtype(int))
        self.leaves |= {j: terms.by_code(term, choice.values[:, k]) for k, j in enumerate(choice.columns)}
        segments = of_points(choice._replace(values=1.0 * position[:, None]))
        self.inputs.append(Variable(term, choice.columns[0], WHOLE, segments, is_ordered=False))
        self.states.append(choice)

    def derived_variables(self) -> list[Variable]:
        """The threat's derived columns. One that holds categories can take each of them, as far as the trees know."""
        found = []
        for j, term in self.derived.items():
            if (categories := self.table.columns[j].categories) is None:
                found.append(Variable(term, j, self.table.grid[j]))
                continue
            codes, n = np.append(np.arange(len(categories)), np.nan), len(self.table)
            every = Choices(
                (j,), np.repeat(np.arange(n), len(codes)), np.tile(codes, n)[:, None], np.zeros(n * len(codes))
            )
            segments = of_points(every._replace(values=np.nan_to_num(every.values, nan=np.inf)))
            segments.parts["low"] = segments.parts["high"] = every.values[:, 0]
            found.append(Variable(term, j, WHOLE, segments, is_ordered=False))
            self.states.append(every)
        return found

    def possible(self) -> list[Term]:
        """That no tied column takes a value that the model refuses."""
        tied = [(self.table.columns[j], term) for j, term in (self.leaves | self.derived).items()]
        return [terms.negated(terms.is_within(term, *c.excluded_ends)) for c, term in tied if c.excluded]

    def vary(self, made: Sequence[Term]) -> list[bool]:
        """Which of the terms read an input, or are not known to the last bit."""
        program, places = flattened(made)
        keys = {variable.term.data for variable in self.inputs}
        starts = [op.name == "rough" or (op.name == "column" and op.data in keys) for op in program]
        return np.array(depending(program, starts), bool)[places].tolist()

    def packed(self, outputs: Sequence[Variable], conditions: Sequence[Term]) -> Ties:
        ties = pack_ties(self.inputs, [*outputs, *map(Variable, conditions)], self.cells, len(self.table))
        ties.state["summed"] = self.is_summed
        return ties

    def points(self, rows: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Some rows, with the values that the search has given their inputs."""
        points, states = self.table.values[rows], iter(self.states)
        for variable, values in zip(self.inputs, inputs.T, strict=True):
            if variable.is_ordered:
                points[:, variable.column] = values
            else:
                choice = next(states)
                points[:, choice.columns] = choice.values[values.astype(int)]
        return points


def _range_of(allowed: AllowedMoves, table: Table, j: int) -> Segments:
    """A column's range, around its list of values if it has one too. Without a list, a blank stays as it is."""
    own, listed = table.values[:, j], next((choice for choice in allowed.choices if choice.columns == (j,)), None)
    low, high = (ends[:, j].clip(-LIMIT, LIMIT) for ends in (allowed.low, allowed.high))
    if listed is None:
        listed = Choices((j,), np.arange(len(own)), own[:, None], np.zeros(len(own)))
        low = np.where(np.isfinite(own), low, np.nan)
    down = allowed.unit if allowed.unit_down is None else allowed.unit_down
    pricing = Pricing(power=allowed.power, unit=allowed.unit[j], unit_down=down[j])
    return with_range(of_points(listed), low, high, table.grid[j], 0)._replace(pricing=pricing)

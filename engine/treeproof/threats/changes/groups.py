"""Columns of `Changes` that formulas tie together. Most columns stand alone, each in a group of its own."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from treeproof._support.arrays import runs
from treeproof.model.formulas.program import substituted
from treeproof.model.formulas.terms import Term
from treeproof.tables.table import same
from treeproof.threats.changes.columns import ColumnMoves
from treeproof.threats.changes.formulas import Derived, Formula
from treeproof.threats.changes.functions import is_true
from treeproof.threats.moves.segments import Segments
from treeproof.threats.moves.variables import BARRED, ROUNDING, Choices, Partition, group_leaders

# Where they have to be listed, as for training on every perturbation. No search lists them.
MAX_STATES_PER_ROW = 1_000_000


@dataclass(frozen=True)
class Group:
    """Columns that the attacker moves, those that follow from them, and the conditions on both. It holds no rows.

    A group may have no columns at all, if it is only conditions on columns that stay.
    """

    moves: Sequence[ColumnMoves]
    derived: Sequence[Derived] = ()  # each after those that it reads
    conditions: Sequence[Formula] = ()

    @property
    def columns(self) -> tuple[int, ...]:
        return (*(move.j for move in self.moves), *(formula.j for formula in self.derived))

    @property
    def is_tied(self) -> bool:
        return bool(self.derived or self.conditions)

    @property
    def derived_columns(self) -> list[int]:
        return [formula.j for formula in self.derived]

    def is_endless(self, j: int) -> bool:
        return any(move.is_endless for move in self.moves if move.j == j or j in self.derived_columns)

    def apart(self) -> list[Group]:
        """Its moves, each as if no formula read it."""
        return [Group([move]) for move in self.moves]

    def segments(self, values: np.ndarray) -> list[Segments]:
        return [move.segments(values[:, move.j]) for move in self.moves]

    def terms(self, leaf: Callable[[Term], Term]) -> tuple[dict[int, Term], list[Term], list[Term]]:
        """Its derived columns, its conditions, and that each derived value is taken. `leaf` replaces the others."""
        derived, taken = dict[int, Term](), list[Term]()

        def cell(term: Term) -> Term:
            return derived[term.data] if term.name == "column" and term.data in derived else leaf(term)

        for formula in self.derived:
            derived[formula.j], is_taken = substituted(formula.encoding, cell)
            taken.append(is_taken)
        return derived, substituted([is_true(condition.term) for condition in self.conditions], cell), taken

    def why_not_taken(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """For rows that the threat can take to `after`: why a derived value there is left open, or else ""."""
        return self._completed(before, np.arange(len(before)), dict(enumerate(after.T)), is_reached=True)[2]

    def ends(self, values: np.ndarray) -> Choices:
        """For a column that stands alone, its listed values and the two ends of its range."""
        return self.moves[0].ends(values[:, self.moves[0].j])

    def free_ranges(self, values: np.ndarray) -> list[int]:
        """The columns in which some row has a range without steps."""
        ranged = (move for move in self.moves if move.has_range and not move.change.step)
        return [move.j for move in ranged if len(move.ends(values[:, move.j]).rows) > len(values)]

    def cost(self, before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What each row pays, or infinity if it may not move so, and how many changes that is. Nothing is listed."""
        cost, changes = np.zeros((2, len(before)))
        for move in self.moves:
            if len(rows := np.flatnonzero(~same(before[:, move.j], after[:, move.j]))):
                cost[rows] += move.cost(before[rows, move.j], after[rows, move.j])
                changes[rows] += 1
        if not self.is_tied:
            return cost, changes
        cells, is_possible, reasons = self._completed(before, np.arange(len(before)), dict(enumerate(after.T)))
        is_possible &= reasons == ""
        for formula in self.derived:
            is_possible &= same(cells[formula.j], after[:, formula.j])
        return np.where(is_possible, cost, np.inf), changes

    def follow(self, before: np.ndarray, after: np.ndarray) -> None:
        """Bring the derived columns of `after` into line with the others, in place."""
        if not self.derived:
            return
        cells = self._completed(before, np.arange(len(before)), dict(enumerate(after.T)))[0]
        for formula in self.derived:
            after[:, formula.j] = cells[formula.j]

    def nearest(self, before: np.ndarray, wanted: np.ndarray, outward: bool) -> dict[int, np.ndarray]:
        """For each column that moves, the values nearest to those wanted that it could take if it stood alone."""
        return {move.j: move.nearest(before[:, move.j], wanted[:, move.j], outward) for move in self.moves}

    def count_states(self, values: np.ndarray, partitions: Sequence[Partition] | None) -> np.ndarray:
        """The most states that `choices` can give each row."""
        if self.is_tied:
            with np.errstate(over="ignore"):
                product = np.prod([move.count(values[:, move.j], None) for move in self.moves], axis=0)
            return np.broadcast_to(np.minimum(product, MAX_STATES_PER_ROW), len(values))
        move = self.moves[0]
        return move.count(values[:, move.j], partitions[move.j] if partitions else None)

    def choices(
        self, values: np.ndarray, partitions: Sequence[Partition] | None, budget: float, max_changes: float
    ) -> tuple[Choices, np.ndarray]:
        """Each row's states, and why it has others that are not among them, or else "".

        A row's own state comes first, and is `BARRED` if it breaks a condition. With partitions, a column that stands
        alone has only the nearest value in each class.
        """
        incomplete = np.full(len(values), "", object)
        if not self.is_tied:
            move = self.moves[0]
            return move.choices(values[:, move.j], partitions[move.j] if partitions else None), incomplete
        for move in (move for move in self.moves if move.is_endless):
            raise ValueError(
                f"This needs every change listed, and a formula reads column {move.name!r}, which has a continuous "
                "range. Give it whole numbers, a `step`, or a `to`."
            )
        rows, moved = np.arange(len(values)), dict[int, np.ndarray]()
        cost, changes = np.zeros(len(values)), np.zeros(len(values), np.int64)
        for move in self.moves:
            own = values[:, move.j]
            is_over = ~(move.count(own, None) <= MAX_STATES_PER_ROW)
            options = move.choices(np.where(is_over, np.inf, own), None)  # an infinite value has no moves
            first = np.searchsorted(options.rows, np.arange(len(values) + 1))
            options.values[first[:-1], 0] = own
            sizes = np.where(changes < max_changes, np.diff(first)[rows], 1)
            is_over |= np.bincount(rows, sizes) > MAX_STATES_PER_ROW
            sizes[is_over[rows]], incomplete[is_over] = 1, self._too_many  # the states so far can still be witnesses
            parent, at = runs(first[rows], sizes)
            with np.errstate(over="ignore"):
                cost = np.nan_to_num(cost[parent] + options.cost[at])
            is_affordable = cost <= budget * (1 + ROUNDING)
            parent, at, cost = parent[is_affordable], at[is_affordable], cost[is_affordable]
            rows, changes = rows[parent], changes[parent] + (at > first[rows[parent]])
            moved = {j: column[parent] for j, column in moved.items()} | {move.j: options.values[at, 0]}
        cells, is_possible, reasons = self._completed(values, rows, moved, is_reached=True)
        is_open = is_possible & (reasons != "")
        incomplete[rows[is_open]], is_possible = reasons[is_open], is_possible & ~is_open
        states = np.array([cells[j] for j in self.columns]).T.reshape(len(rows), -1)
        found = Choices(self.columns, rows, states, cost, None, np.where(is_possible, changes, BARRED))
        return found.take(is_possible | (changes == 0)), incomplete

    def without(self, frozen: Collection[int]) -> Group | None:
        """What is left with these columns frozen, if anything. To freeze a derived column is to freeze all it reads."""
        frozen = set(frozen)
        for formula in reversed(self.derived):
            frozen.update(formula.reads if formula.j in frozen else ())
        moves = [move for move in self.moves if move.j not in frozen]
        return replace(self, moves=moves) if moves or self.conditions else None

    def why_stuck(self, j: int, is_zero: bool) -> str:
        """The likely reason why no row can change a column."""
        cause = next(move for move in self.moves if move.j == j).why_stuck(is_zero)
        return cause + ", or the conditions forbid it" * bool(self.conditions)

    def _completed(
        self, before: np.ndarray, rows: np.ndarray, moved: dict[int, np.ndarray], is_reached: bool = False
    ) -> tuple[dict[int, np.ndarray], np.ndarray, np.ndarray]:
        """States of some `rows` of `before` with their derived columns, and whether each meets the conditions.

        Lastly, for a state with a derived value that cannot be given to the model, the reason why, and else "".
        """
        read = {j for formula in (*self.derived, *self.conditions) for j in (*formula.reads, *formula.reads_old)}
        own = {j: before[rows, j] for j in read.union(self.columns)}
        cells, is_possible = own | {move.j: moved[move.j] for move in self.moves}, np.ones(len(rows), bool)
        reasons = np.full(len(rows), "", object)
        has_moved = {move.j: ~same(cells[move.j], own[move.j]) for move in self.moves}
        for formula in self.derived:
            inputs = [has_moved[j] for j in formula.reads if j in has_moved]
            has_moved[formula.j] = np.any([np.zeros(len(rows), bool), *inputs], axis=0)
            at, cells[formula.j] = np.flatnonzero(has_moved[formula.j]), own[formula.j].copy()
            cells[formula.j][at], is_taken = formula.encoded(
                {j: cells[j][at] for j in formula.reads}, len(at), is_reached
            )
            reasons[at[~is_taken]] = formula.why_not_taken
        for condition in self.conditions:
            is_possible &= condition.holds(cells, len(rows), own)
        return cells, is_possible, reasons

    @property
    def _too_many(self) -> str:
        return (
            f"The row has too many ways to change {', '.join(repr(move.name) for move in self.moves)}. This needs "
            f"them listed together, and the limit is {MAX_STATES_PER_ROW:,} states. Give them larger steps, or a `max`."
        )


def tie_together(
    moves: Sequence[ColumnMoves], derived: Sequence[Derived], conditions: Sequence[Formula]
) -> list[Group]:
    """Group the columns. Two go together if one formula reads both, itself or through derived columns."""
    changing = [move.j for move in moves]
    for formula in derived:
        changing += [formula.j] * any(j in changing for j in formula.reads)
    leader = group_leaders(changing, [*((f.j, *f.reads) for f in derived), *(f.reads for f in conditions)])
    members: dict[int | None, tuple[list, list, list]] = {}
    for move in moves:
        members.setdefault(leader[move.j], ([], [], []))[0].append(move)
    for formula in (formula for formula in derived if formula.j in leader):
        members[leader[formula.j]][1].append(formula)
    for condition in conditions:
        first = next((leader[j] for j in condition.reads if j in leader), None)
        members.setdefault(first, ([], [], []))[2].append(condition)
    return [Group(*parts) for parts in members.values()]

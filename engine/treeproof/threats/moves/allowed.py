"""The one form that every threat takes on a table: where each row can move each column, and at what cost."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treeproof.tables.grids import WHOLE
from treeproof.tables.table import Table, same
from treeproof.threats.moves.metric import Metric, column_costs, moves_between
from treeproof.threats.moves.variables import ROUNDING, Choices, Range, Unlisted, Variable


class AllowedMoves(NamedTuple):
    """Each row's moves, as `variables` under one budget and one cap on the number of changes.

    The ranges of all columns are held as two matrices, which keeps a wide table quick. A move within one costs
    `(move / unit) ** power`. `listing` turns the `groups` into `choices`, which is the form that compiled code takes.
    """

    low: np.ndarray  # (rows, columns); a column that stays, or has choices, has the row's own value at both ends
    high: np.ndarray
    unit: np.ndarray  # (columns,)
    power: float = 1.0
    choices: Sequence[Choices] = ()
    budget: float = np.inf  # on the sum of the columns' costs
    # How long each row's choices took to list. It is infinite where time ran out and left them incomplete.
    seconds: np.ndarray | float = 0.0
    # The exact ends of the ranges in columns whose integers are too large for floats.
    whole: Mapping[int, tuple[np.ndarray, np.ndarray]] = {}
    groups: Sequence[Unlisted] = ()
    max_changes: float = np.inf
    is_summed: bool = True  # otherwise a row's cost is the largest of its columns' costs
    unit_down: np.ndarray | None = None  # for moves down, if those have other units
    # For each row, why some of its moves are not among these, or else "". Nothing can be proved of such a row.
    incomplete: np.ndarray | None = None

    def variables(self, table: Table) -> list[Variable]:
        is_countable = (table.grid == WHOLE) & ~np.isin(np.arange(len(table.grid)), list(table.whole_numbers()))
        ranged = np.flatnonzero((self.low < self.high).any(axis=0)).tolist()
        ranges = (Range((j,), self.low[:, j], self.high[:, j], table.grid[j], is_countable[j]) for j in ranged)
        return [*ranges, *self.other_variables]

    @property
    def other_variables(self) -> list[Variable]:
        """Those that are not a plain range."""
        return [*self.choices, *self.groups]

    @property
    def is_listed(self) -> bool:
        return not self.groups

    def ends(self, j: int, key: Callable[[np.ndarray], np.ndarray] = np.copy) -> tuple[np.ndarray, np.ndarray]:
        """Each row's least and greatest `key` among the values of column j, once `enclosed` has replaced the groups."""
        low, high = key(self.low[:, j]), key(self.high[:, j])
        for choice in (choice for choice in self.choices if j in choice.columns):
            keys = key(choice.values[:, choice.columns.index(j)])
            np.fmin.at(low, choice.rows, keys)
            np.fmax.at(high, choice.rows, keys)
        return low, high

    def affordable(self, table: Table, budget: np.ndarray) -> AllowedMoves:
        """Without what each row's own budget cannot pay for. The ranges stay a little too wide."""
        narrowed = self._replace(choices=[choice.take(choice.cost <= budget[choice.rows]) for choice in self.choices])
        if not self.power or not (self.low < self.high).any():
            return narrowed
        with np.errstate(over="ignore"):
            # The least reach is for moves whose cost is too small for a float.
            reach = budget[:, None] ** (1 / self.power) * (1 + 1e-9) + 1e-150
            margin = 4 * np.spacing(abs(np.nan_to_num(table.values, posinf=0, neginf=0)))
            down = reach * (self.unit if self.unit_down is None else self.unit_down) + margin
            low, high = table.reach(-down, reach * self.unit + margin)
        return narrowed._replace(low=np.fmax(self.low, low), high=np.fmin(self.high, high))

    def marked_incomplete(self, rows: np.ndarray, reason: Any) -> AllowedMoves:
        """The same moves, with a reason why those of the marked rows are incomplete."""
        if not rows.any():
            return self
        known = self.reasons()
        return self._replace(incomplete=np.where(rows & (known == ""), reason, known))

    def reasons(self) -> np.ndarray:
        return np.full(len(self.low), "", object) if self.incomplete is None else self.incomplete

    def require_complete(self) -> AllowedMoves:
        """The moves, for a use that needs all of every row's."""
        if reason := next(filter(None, self.reasons()), ""):
            raise ValueError(reason)
        return self

    def can_move(self, values: np.ndarray) -> np.ndarray:
        """Which rows may have a move. The others certainly have none."""
        counts = (variable.count_states(values, None) > 1 for variable in self.other_variables)
        return np.asarray(np.any([(self.low < self.high).any(axis=1), *counts], axis=0))

    def whole_numbers(self, table: Table, after: np.ndarray) -> dict[int, np.ndarray]:
        """For the table's columns of very large integers, the allowed integer that each float of `after` stands for."""
        found = {j: np.array([int(x) for x in np.nan_to_num(after[:, j])], object) for j in table.whole_numbers()}
        for j in found.keys() & self.whole.keys():
            found[j] = np.clip(found[j], *self.whole[j])
        for choice in self.choices:
            if choice.beyond is None:
                continue
            hits = choice.matches(after)
            for k, j in enumerate(choice.columns):
                if j in found:
                    found[j][choice.rows[hits]] += choice.beyond[hits, k].astype(int).astype(object)
        return found

    def cost(self, before: np.ndarray, after: np.ndarray, moves: np.ndarray | None = None) -> np.ndarray:
        """The least that each row of `before` pays to become that row of `after`, or infinity if it may not.

        `moves` can give the exact distances between integers that are too large for floats.
        """
        moved, changes, parts = ~same(before, after), np.zeros(len(before)), []
        stays = ~moved.any(axis=1)
        for choice in self.choices:
            parts.append(choice.cost_of(after))
            moved[:, choice.columns] = False
        for group in self.groups:
            cost, count = group.cost(before, after)
            parts.append(cost)
            changes, moved[:, group.columns] = changes + count, False
        is_allowed = (~moved | ((self.low <= after) & (after <= self.high))).all(axis=1) & (changes <= self.max_changes)
        is_allowed &= np.isfinite(parts).all(axis=0)
        at = np.flatnonzero(moved.any(axis=0))
        before, after, unit = before[:, at], after[:, at], self.unit[at]
        moves = np.where(moved[:, at], moves_between(before, after) if moves is None else moves[:, at], 0)
        unit = unit if self.unit_down is None else np.where(after < before, self.unit_down[at], unit)
        costs = np.column_stack([np.zeros(len(before)), *parts, column_costs(moves, unit, self.power)])
        with np.errstate(over="ignore"):  # a cost that overflowed would look out of reach
            spent = np.nan_to_num(costs.sum(axis=1) if self.is_summed else costs.max(axis=1))
        return np.where(stays | (is_allowed & (spent <= self.budget * (1 + 2 * ROUNDING))), spent * ~stays, np.inf)

    def allows(self, before: np.ndarray, after: np.ndarray, moves: np.ndarray | None = None) -> np.ndarray:
        """Whether each row of `before` may become that row of `after`."""
        if self.choices or self.groups or self.budget < np.inf:
            return self.cost(before, after, moves) < np.inf
        return np.asarray((same(before, after) | ((self.low <= after) & (after <= self.high))).all(axis=1))

    def followed(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """`after`, with each derived column worked out from the others."""
        after = after.copy()
        for group in self.groups:
            group.follow(before, after)
        return after

    @property
    def derived(self) -> list[int]:
        """The columns that only follow from others."""
        return [j for group in self.groups for j in group.derived_columns]

    def has_free_range(self, values: np.ndarray) -> np.ndarray:
        """Marks the columns in which some row can take every value that its dtype holds within a range."""
        is_free = np.asarray((self.low < self.high).any(axis=0))
        is_free[[j for group in self.groups for j in group.free_ranges(values)]] = True
        return is_free

    def of_rows(self, rows: np.ndarray) -> AllowedMoves:
        """The moves of some rows."""
        if np.array_equal(rows, np.arange(len(self.low))):
            return self
        return self._replace(
            low=self.low[rows],
            high=self.high[rows],
            choices=[choice.of_rows(rows) for choice in self.choices],
            seconds=np.broadcast_to(self.seconds, len(self.low))[rows],
            incomplete=None if self.incomplete is None else self.incomplete[rows],
            whole={j: (least[rows], most[rows]) for j, (least, most) in self.whole.items()},
        )

    def of_variable(self, j: int) -> tuple[AllowedMoves, tuple[int, ...]]:
        """Only the moves of the variable that a column belongs to, and that variable's columns."""
        choices, groups = [c for c in self.choices if j in c.columns], [g for g in self.groups if j in g.columns]
        alone = self._replace(choices=choices, groups=groups)
        return alone, next((variable.columns for variable in alone.other_variables), (j,))

    @property
    def unlisted_columns(self) -> list[int]:
        """The columns that have neither a plain range nor a list. In the moves that a search has, those are tied."""
        return [j for group in self.groups for j in group.columns]

    def nearest(self, j: int, before: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The values nearest to those wanted that one of the `unlisted_columns` could take if it stood alone."""
        return next(group for group in self.groups if j in group.columns).nearest(before, wanted, False)[j]

    def without(self, values: np.ndarray, columns: Sequence[int]) -> AllowedMoves:
        """Only the moves that leave these columns as they are in `values`."""
        low, high, choices = self.low.copy(), self.high.copy(), []
        low[:, columns] = high[:, columns] = values[:, columns]
        for choice in self.choices:
            stays = same(choice.values, values[:, choice.columns][choice.rows])
            choices.append(choice.take(stays[:, np.isin(choice.columns, columns)].all(axis=1)))
        groups = [kept for group in self.groups if (kept := group.without(columns))]
        return self._replace(low=low, high=high, choices=choices, groups=groups)


def unlimited_moves(table: Table, metric: Metric, units: np.ndarray) -> AllowedMoves:
    """Each column whose unit is above 0 may take any value, at the metric's cost."""
    reach, unit = np.where(units > 0, np.inf, 0), np.where(units > 0, units, 1)
    return AllowedMoves(*table.reach(-reach, reach), unit, metric.power, is_summed=metric.norm != "inf")

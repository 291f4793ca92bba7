"""The one form that every threat takes on a table: where each row can move each column, and at what cost."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from paperlib.data.table import Table, same
from paperlib.threats.metric import column_costs, moves_between

if TYPE_CHECKING:
    from paperlib.threats.groups import Group

# A row that breaks a condition cannot leave its columns as they are. That state counts as more changes than any cap.
BARRED = 2**20
# Costs that are added up may pass the budget by this share, so that three steps of 0.1 fit in 0.3.
ROUNDING = 1e-12


class Choices(NamedTuple):
    """Every state that each row can put a group of columns in, with its cost. A row's own state is among them."""

    columns: tuple[int, ...]
    rows: np.ndarray  # (m,), ascending; every row of the table appears
    values: np.ndarray  # (m, len(columns)), encoded as in `Table.values`
    cost: np.ndarray  # (m,)
    beyond: np.ndarray | None = None  # like `values`: what each very large integer lost by becoming a float
    changes: np.ndarray | None = None  # (m,): how many changes each state counts as, if not one for each column moved

    def counts(self, before: np.ndarray) -> np.ndarray:
        """How many changes each state is, for rows that start as `before`."""
        if self.changes is not None:
            return self.changes
        return np.asarray((~same(before[:, self.columns][self.rows], self.values)).sum(axis=1))

    def matches(self, after: np.ndarray) -> np.ndarray:
        """Which of the states are the ones that their rows are in, in `after`."""
        return np.asarray(same(after[:, self.columns][self.rows], self.values).all(axis=1))

    def take(self, which: Any) -> Choices:
        return Choices(self.columns, *(None if part is None else part[which] for part in self[1:]))  # type: ignore

    def of_rows(self, rows: np.ndarray) -> Choices:
        """The choices of some rows, which are numbered anew."""
        first, stop = (np.searchsorted(self.rows, rows, side) for side in ("left", "right"))  # type: ignore[call-overload]
        owner, at = runs(first, stop - first)
        return self.take(at)._replace(rows=owner)


class AllowedMoves(NamedTuple):
    """A column takes one of its `choices`, or else any value from `low` to `high` at `(move / unit) ** power`.

    Or it is in one of the `groups`, which may have too many states to hold. `listing` turns those into choices.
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
    groups: Sequence[Group] = ()
    max_changes: float = np.inf
    is_summed: bool = True  # otherwise a row's cost is the largest of its columns' costs
    unit_down: np.ndarray | None = None  # for moves down, if those have other units
    # For each row, why some of its moves are not among these, or else "". Nothing can be proved of such a row.
    incomplete: np.ndarray | None = None

    def lacking(self, rows: np.ndarray, reason: Any) -> AllowedMoves:
        """The same moves, with a reason why those of the marked rows are incomplete."""
        if not rows.any():
            return self
        known = self.reasons()
        return self._replace(incomplete=np.where(rows & (known == ""), reason, known))

    def reasons(self) -> np.ndarray:
        return np.full(len(self.low), "", object) if self.incomplete is None else self.incomplete

    def completely(self) -> AllowedMoves:
        """The moves, for a use that needs all of every row's."""
        if reason := next(filter(None, self.reasons()), ""):
            raise ValueError(reason)
        return self

    def can_move(self, values: np.ndarray) -> np.ndarray:
        """Which rows may have a move. The others certainly have none."""
        found = [(self.low < self.high).any(axis=1), *(np.bincount(choice.rows) > 1 for choice in self.choices)]
        return np.asarray(np.any([*found, *(group.count(values, None) > 1 for group in self.groups)], axis=0))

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
            hits, cheapest = choice.matches(after), np.full(len(before), np.inf)
            np.minimum.at(cheapest, choice.rows[hits], choice.cost[hits])
            parts.append(cheapest)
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
        return [formula.j for group in self.groups for formula in group.derived]

    def slides(self, values: np.ndarray) -> np.ndarray:
        """The columns in which some row can take every value of a range that its dtype holds, and has a choice."""
        slides = np.asarray((self.low < self.high).any(axis=0))
        for move in (move for group in self.groups for move in group.moves):
            if move.has_range and not move.change.step:
                slides[move.j] = len(move.ends(values[:, move.j]).rows) > len(values)
        return slides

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

    def without(self, values: np.ndarray, columns: Sequence[int]) -> AllowedMoves:
        """Only the moves that leave these columns as they are in `values`."""
        low, high, choices = self.low.copy(), self.high.copy(), []
        low[:, columns] = high[:, columns] = values[:, columns]
        for choice in self.choices:
            stays = same(choice.values, values[:, choice.columns][choice.rows])
            choices.append(choice.take(stays[:, np.isin(choice.columns, columns)].all(axis=1)))
        groups = [group.without(columns) for group in self.groups]
        groups = [group for group in groups if group.moves or group.conditions]
        return self._replace(low=low, high=high, choices=choices, groups=groups)


def runs(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay `range(starts[i], starts[i] + sizes[i])` end to end for all i. Returns each entry's i, and the entries."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (starts + sizes - np.cumsum(sizes))[owner]

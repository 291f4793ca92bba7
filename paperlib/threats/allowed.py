"""The one form that every threat takes on a table: where each row can move each column, and at what cost."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from paperlib.data.table import Table, same
from paperlib.threats.metric import column_costs, moves_between

# Costs that are added up may pass the budget by this share, so that three steps of 0.1 fit in 0.3.
ROUNDING = 1e-12


class Choices(NamedTuple):
    """Every state that each row can put a group of columns in, with its cost. A row's own state is among them."""

    columns: tuple[int, ...]
    rows: np.ndarray  # (m,), ascending; every row of the table appears
    values: np.ndarray  # (m, len(columns)), encoded as in `Table.values`
    cost: np.ndarray  # (m,)
    beyond: np.ndarray | None = None  # like `values`: what each very large integer lost by becoming a float

    def matches(self, after: np.ndarray) -> np.ndarray:
        """Which of the states are the ones that their rows are in, in `after`."""
        return np.asarray(same(after[:, self.columns][self.rows], self.values).all(axis=1))

    def take(self, which: Any) -> "Choices":
        beyond = None if self.beyond is None else self.beyond[which]
        return Choices(self.columns, self.rows[which], self.values[which], self.cost[which], beyond)


class AllowedMoves(NamedTuple):
    """A column takes one of its `choices`, or else any value from `low` to `high` at `(move / unit) ** power`."""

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
        moved, spent = ~same(before, after), np.zeros(len(before))
        for choice in self.choices:
            hits, cheapest = choice.matches(after), np.full(len(before), np.inf)
            np.minimum.at(cheapest, choice.rows[hits], choice.cost[hits])
            spent += cheapest
            moved[:, choice.columns] = False
        if self.budget < np.inf:
            moves = moves_between(before, after) if moves is None else moves
            spent += column_costs(np.where(moved, moves, 0), self.unit, self.power).sum(axis=1)
        is_in_range = (~moved | ((self.low <= after) & (after <= self.high))).all(axis=1)
        return np.where(is_in_range & (spent <= self.budget * (1 + 2 * ROUNDING)), spent, np.inf)

    def allows(self, before: np.ndarray, after: np.ndarray, moves: np.ndarray | None = None) -> np.ndarray:
        """Whether each row of `before` may become that row of `after`."""
        return self.cost(before, after, moves) < np.inf

    def without(self, values: np.ndarray, columns: Sequence[int]) -> "AllowedMoves":
        """Only the moves that leave these columns as they are in `values`."""
        low, high, choices = self.low.copy(), self.high.copy(), []
        low[:, columns] = high[:, columns] = values[:, columns]
        for choice in self.choices:
            stays = same(choice.values, values[:, choice.columns][choice.rows])
            choices.append(choice.take(stays[:, np.isin(choice.columns, columns)].all(axis=1)))
        return self._replace(low=low, high=high, choices=choices)


def runs(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay `range(starts[i], starts[i] + sizes[i])` end to end for all i. Returns each entry's i, and the entries."""
    owner = np.repeat(np.arange(len(sizes)), sizes)
    return owner, np.arange(len(owner)) + (starts + sizes - np.cumsum(sizes))[owner]

"""The forms that one part of a row's moves can take: a range, a list of states, or columns that formulas tie."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from treeproof._support.arrays import runs
from treeproof.model.formulas.terms import Term
from treeproof.tables.grids import next_above, round_down
from treeproof.tables.table import same

# A row that breaks a condition cannot leave its columns as they are. That state counts as more changes than any cap.
BARRED = 2**20
# Costs that are added up may pass the budget by this share, so that three steps of 0.1 fit in 0.3.
ROUNDING = 1e-12
FAR = 1e100  # further than any move, and still safe to scale and to add up


class Partition(NamedTuple):
    """One column's classes: (-inf, t1], (t1, t2], ..., (tk, inf), or a class for each category's code."""

    thresholds: np.ndarray
    merged: np.ndarray | None = None  # for a categorical column, the class of each code

    def classes(self, values: np.ndarray) -> np.ndarray:
        """The class of each value. A missing value is in a class of its own."""
        if self.merged is None:
            found = np.searchsorted(self.thresholds, values)
        else:
            found = self.merged.take(np.nan_to_num(values).astype(np.int64), mode="clip")
        return np.where(np.isnan(values), -1, found)

    def edges(self, grid: int) -> tuple[np.ndarray, np.ndarray]:
        """The last value of a grid at or below each threshold, and the first above it."""
        below = np.unique(round_down(self.thresholds, grid))
        return below, next_above(below, grid)


class Variable(Protocol):
    """Columns that move together. Only the budget and the cap on changes relate them to a row's other variables."""

    @property
    def columns(self) -> tuple[int, ...]: ...

    def count_states(self, values: np.ndarray, partitions: Sequence[Partition] | None) -> np.ndarray:
        """The most states that each row has, its own included. With partitions, one counts for each class."""

    def is_endless(self, j: int) -> bool:
        """Whether one of its columns can take more values than could be listed."""


class Range(NamedTuple):
    """A column that takes any value from `low` to `high` that its grid has."""

    columns: tuple[int]
    low: np.ndarray
    high: np.ndarray
    grid: int
    is_countable: bool  # whether it holds whole numbers that floats can count through

    def count_states(self, values: np.ndarray, partitions: Sequence[Partition] | None) -> np.ndarray:
        if partitions is None:
            with np.errstate(invalid="ignore"):
                return np.asarray(np.nan_to_num(self.high - self.low) + 1)
        below, _ = partitions[self.columns[0]].edges(self.grid)
        return np.searchsorted(below, self.high) - np.searchsorted(below, self.low) + 1

    def is_endless(self, j: int) -> bool:
        return not self.is_countable


class Choices(NamedTuple):
    """Every state that each row can put a group of columns in, with its cost. A row's own state is among them."""

    columns: tuple[int, ...]
    rows: np.ndarray  # (m,), ascending; every row of the table appears
    values: np.ndarray  # (m, len(columns)), encoded as in `Table.values`
    cost: np.ndarray  # (m,)
    beyond: np.ndarray | None = None  # like `values`: what each very large integer lost by becoming a float
    changes: np.ndarray | None = None  # (m,): how many changes each state counts as, if not one for each column moved

    def count_states(self, values: np.ndarray, partitions: Sequence[Partition] | None) -> np.ndarray:
        return np.bincount(self.rows)

    def is_endless(self, j: int) -> bool:
        return False

    def counts(self, before: np.ndarray) -> np.ndarray:
        """How many changes each state is, for rows that start as `before`."""
        if self.changes is not None:
            return self.changes
        return np.asarray((~same(before[:, self.columns][self.rows], self.values)).sum(axis=1))

    def matches(self, after: np.ndarray) -> np.ndarray:
        """Which of the states are the ones that their rows are in, in `after`."""
        return np.asarray(same(after[:, self.columns][self.rows], self.values).all(axis=1))

    def cost_of(self, after: np.ndarray) -> np.ndarray:
        """The least that each row pays for its state in `after`, or infinity if that is not among its choices."""
        hits, cheapest = self.matches(after), np.full(len(after), np.inf)
        np.minimum.at(cheapest, self.rows[hits], self.cost[hits])
        return cheapest

    def take(self, which: Any) -> Choices:
        return Choices(self.columns, *(None if part is None else part[which] for part in self[1:]))  # type: ignore

    def of_rows(self, rows: np.ndarray) -> Choices:
        """The choices of some rows, which are numbered anew."""
        first, stop = (np.searchsorted(self.rows, rows, side) for side in ("left", "right"))  # type: ignore[call-overload]
        owner, at = runs(first, stop - first)
        return self.take(at)._replace(rows=owner)


class Unlisted(Variable, Protocol):
    """A variable that holds no rows, and lists their states on demand. `changes/groups.py` has the one kind."""

    @property
    def is_tied(self) -> bool:
        """Whether formulas read its columns, so that the model's own splits do not say which values are alike."""

    @property
    def derived_columns(self) -> list[int]: ...

    def cost(self, before: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...

    def apart(self) -> Sequence[Unlisted]: ...

    def segments(self, values: np.ndarray) -> Sequence[Any]: ...

    def terms(self, leaf: Callable[[Term], Term]) -> tuple[dict[int, Term], list[Term], list[Term]]: ...

    def why_not_taken(self, before: np.ndarray, after: np.ndarray) -> np.ndarray: ...

    def follow(self, before: np.ndarray, after: np.ndarray) -> None: ...

    def nearest(self, before: np.ndarray, wanted: np.ndarray, outward: bool) -> dict[int, np.ndarray]: ...

    def choices(
        self, values: np.ndarray, partitions: Sequence[Partition] | None, budget: float, max_changes: float
    ) -> tuple[Choices, np.ndarray]: ...

    def ends(self, values: np.ndarray) -> Choices: ...

    def free_ranges(self, values: np.ndarray) -> list[int]: ...

    def without(self, frozen: Collection[int]) -> Unlisted | None: ...

    def why_stuck(self, j: int, is_zero: bool) -> str: ...


def mismatch(own: np.ndarray, offered: np.ndarray, wanted: np.ndarray, outward: bool = False) -> np.ndarray:
    """How far each offered value is from the wanted one. A blank is far from any number.

    With `outward`, so is a value that stops short of the wanted one, as seen from the row's `own`.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        off = np.where(same(offered, wanted), 0, np.nan_to_num(abs(offered - wanted), nan=FAR).clip(max=FAR))
        return np.where(outward & ((offered - wanted) * (wanted - own) < 0), off * 1e6, off)


def group_leaders(columns: Iterable[int], links: Iterable[Iterable[int]]) -> dict[int, int]:
    """For each of the columns that can change, the first of its group. A link joins those of them that it names."""
    leader = {j: j for j in columns}
    for link in links:
        joined = {leader[j] for j in link if j in leader}
        leader = {j: min(joined) if first in joined else first for j, first in leader.items()}
    return leader

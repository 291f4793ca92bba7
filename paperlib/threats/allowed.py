"""A threat is a price list: where each row can move each column, and at what cost."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from paperlib.data.table import Table
from paperlib.threats.language import is_budget, show

# Costs that are added up may pass the budget by this share, so that three steps of 0.1 fit in 0.3.
ROUNDING = 1e-12


class Choices(NamedTuple):
    """Every state that some columns, which move together, can be put in. A row's own state is among them."""

    columns: tuple[int, ...]
    rows: np.ndarray  # (m,), ascending; every row of the table appears
    values: np.ndarray  # (m, len(columns)), encoded as in `Table.values`
    cost: np.ndarray  # (m,)
    beyond: np.ndarray | None = None  # like `values`: what each integer has beyond the float that stands for it


class AllowedMoves(NamedTuple):
    """A column takes one of its `choices`, or else any value from `low` to `high` at `(move / unit) ** power`."""

    low: np.ndarray  # (rows, columns); a column that stays, or has choices, has the row's own value at both ends
    high: np.ndarray
    unit: np.ndarray  # (columns,)
    power: float = 1.0
    choices: Sequence[Choices] = ()
    budget: float = np.inf  # on the sum of the columns' costs
    # How long each row took to price. It is infinite where the time ran out, and that row's choices are incomplete.
    seconds: np.ndarray | float = 0.0
    # The exact ends of the ranges in columns whose integers are too large for floats.
    whole: Mapping[int, tuple[np.ndarray, np.ndarray]] = {}

    def whole_numbers(self, table: Table, after: np.ndarray) -> dict[int, np.ndarray]:
        """For the table's columns of very large integers, an integer within reach for each value of `after`."""
        found = {j: np.array([int(x) for x in np.nan_to_num(after[:, j])], object) for j in table.whole_numbers()}
        for j in found.keys() & self.whole.keys():
            found[j] = np.clip(found[j], *self.whole[j])
        for choice in self.choices:
            if choice.beyond is None:
                continue
            hits = same(after[choice.rows][:, choice.columns], choice.values).all(axis=1)
            for k, j in enumerate(choice.columns):
                if j in found:
                    found[j][choice.rows[hits]] += choice.beyond[hits, k].astype(int).astype(object)
        return found

    def allows(self, before: np.ndarray, after: np.ndarray, moves: np.ndarray | None = None) -> np.ndarray:
        """Whether each row of `before` can afford to become that row of `after`. `moves` can give exact distances."""
        moved = ~same(before, after)
        spent = np.zeros(len(before))
        affordable = np.ones(len(before), bool)
        for choice in self.choices:
            hits = same(after[choice.rows][:, choice.columns], choice.values).all(axis=1)
            cheapest = np.full(len(before), np.inf)
            np.minimum.at(cheapest, choice.rows[hits], choice.cost[hits])
            spent += cheapest
            affordable &= cheapest < np.inf
            moved[:, choice.columns] = False
        affordable &= (~moved | ((self.low <= after) & (after <= self.high))).all(axis=1)
        if self.budget < np.inf:
            moves = abs(np.subtract(after, before, np.zeros_like(after), where=moved)) if moves is None else moves
            spent += np.where(moved, (moves / self.unit) ** self.power, 0).sum(axis=1)
        return affordable & (spent <= self.budget * (1 + 2 * ROUNDING))


class Threat(Protocol):
    """What `Ball`, `Box` and `Rules` have in common."""

    @property
    def labels(self) -> Sequence[Any] | None:
        """The classes whose rows attack, or None for all."""

    @property
    def names(self) -> Sequence[Hashable]:
        """The columns that it mentions."""

    def movable(self, table: Table) -> np.ndarray:
        """Which of the table's columns it may change."""

    def allowed_moves(self, table: Table, timeout: float = np.inf) -> AllowedMoves:
        """What each row can do, found in at most `timeout` seconds for each."""

    def scaled(self, factor: float) -> "Threat":
        """The same attacker with `factor` times the reach."""


def same(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a == b) | (np.isnan(a) & np.isnan(b))


def attackers(threat: Threat, y: Any, classes: np.ndarray) -> np.ndarray:
    """Which rows the threat lets attack."""
    if threat.labels is None:
        return np.ones(len(y), bool)
    for label in threat.labels:
        if label not in classes.tolist():
            raise ValueError(f"The threat names the label {label!r}, but the classes are {classes.tolist()}.")
    return pd.Series(np.asarray(y), dtype=object).isin(list(threat.labels)).to_numpy()


def as_labels(labels: Any) -> tuple[Any, ...] | None:
    """One label may stand for a list of one. An empty list is refused, since it would prove every row robust."""
    if labels is None:
        return None
    listed = as_list(labels) if pd.api.types.is_list_like(labels) else (labels,)
    if not listed or not all(map(is_single, listed)):
        raise ValueError(f"A threat's labels are one label or a list of one or more, not {show(labels)}.")
    return listed


def as_list(entry: Any) -> tuple[Any, ...] | None:
    """A copy that the caller cannot change afterwards, or None if `entry` is no list. A mapping is none."""
    return tuple(entry) if pd.api.types.is_list_like(entry) and not isinstance(entry, Mapping) else None


def is_single(value: Any) -> bool:
    """Whether it is one value, and not a missing one."""
    return isinstance(value, Hashable) and not pd.api.types.is_list_like(value) and not pd.isna(value)


def times(size: float, factor: float) -> float:
    """A reach multiplied by a factor. If either is 0 so is the product, even when the other is infinite."""
    if not is_budget(factor):
        raise ValueError(f"A threat is scaled by a number of at least 0, not {show(factor)}.")
    return size * factor if size and factor else 0.0

"""The threat `Ball`: every point within a distance of the row."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from treeproof._support.validation import as_labels, is_non_negative, require, warn
from treeproof.tables.table import Table
from treeproof.threats.base import Threat, holds_numbers, range_moves, times
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.metric import Metric, moves_between
from treeproof.types import AttackerLabels, Norm, Scale


@dataclass(frozen=True)
class Ball(Threat):
    """Every point within `radius` of a row, the edge included. Missing values, flags and categories stay.

    Parameters
    ----------
    radius : float
        How far a row may move. With `norm=0`, how many columns may change, by any amount.
    norm : {"inf", 2, 1, 0}, default "inf"
        How the columns' moves add up to a distance.
    scale : float, list or mapping, optional
        Each column's unit: one number, one for each column, or a mapping by name in which other columns have unit 1.
        A unit of 0 freezes a column.
    labels : label or list of labels, optional
        Only rows of these classes attack. By default all do.

    Examples
    --------
    >>> from treeproof import Ball
    >>> Ball(0.1, scale={"income": 20_000, "age": 0}).scaled(2)
    Ball(radius=0.2, norm='inf', scale={'income': 20000, 'age': 0}, labels=None)
    """

    radius: float
    norm: Norm = "inf"
    scale: Scale = None
    labels: AttackerLabels = None
    lists_columns = False
    cost_note = "A cost is the distance that a row moves, measured as the radius is."

    def __post_init__(self) -> None:
        require(is_non_negative(self.radius), "A ball's radius is a number of at least 0", self.radius)
        metric = self.metric
        vars(self).update(norm=metric.norm, scale=metric.scale, labels=as_labels(self.labels))

    @cached_property  # checking a long scale would cost more than searching a block of easy rows
    def metric(self) -> Metric:
        return Metric(self.norm, self.scale)

    @property
    def names(self) -> Sequence[Hashable]:
        return list(self.scale) if isinstance(self.scale, Mapping) else []

    def _scaled(self, factor: float) -> Self:
        return replace(self, radius=times(self.radius, factor))

    def describe(self, table: Table) -> list[str]:
        units = {name: unit for name, unit in zip(table.frame, self.metric.units(table), strict=True) if unit}
        if self.norm == 0:
            return [f"may give any value to {self.radius:g} of:", *map(str, units)]
        how = "all at once" if self.norm == "inf" else f"within one L{self.norm} budget"
        lines = [f"{name} by up to {self.radius * unit:.4g} either way" for name, unit in units.items()]
        return [f"may change, {how}:", *lines]

    def budget_share(self, table: Table, values: np.ndarray) -> np.ndarray:
        return self.metric.length(moves_between(table.values, values), self.metric.units(table)) / self.radius

    @property
    def is_box(self) -> bool:  # type: ignore[override]
        return self.norm == "inf"

    @property
    def is_idle_on_purpose(self) -> bool:
        return self.radius == 0

    def as_reported(self, cost: np.ndarray) -> np.ndarray:
        return np.sqrt(cost) * self._l2_unit if self.norm == 2 else cost

    @property
    def _l2_unit(self) -> float:
        """Where the square of the radius could overflow or underflow, the radius itself becomes the unit."""
        is_extreme = self.norm == 2 and 0 < self.radius < math.inf and not 1e-100 < self.radius < 1e100
        return float(self.radius) if is_extreme else 1.0

    def for_box_learners(self) -> Self | None:
        """The L-infinity ball contains the L1 and L2 balls of its radius. An L0 ball has no bounds at all."""
        return None if self.norm == 0 else replace(self, norm="inf")

    def of_column(self, table: Table, j: int) -> Self:
        return replace(self, scale=float(self.metric.units(table)[j]))

    def movable(self, table: Table) -> np.ndarray:
        return self.metric.units(table) > 0

    def check(self, table: Table) -> None:
        """A ball moves only numbers. It may not leave out a column that its user has reason to think is one."""
        is_by_name = isinstance(self.scale, Mapping)
        named = {table.position(name) for name in self.names if name in table.frame.columns}
        for j in np.flatnonzero((self.metric.stated_units(table) > 0) & ~table.is_quantity).tolist():
            name, column = table.frame.columns[j], table.columns[j]
            is_named = j in named if is_by_name else isinstance(self.scale, tuple) and table.dtypes[j].kind in "fiu"
            if holds_numbers(table, j) and (is_named or column.is_number_too):
                raise ValueError(
                    f"The ball would move column {name!r}, but its numbers are categories, to the model or by their "
                    "dtype, and a ball cannot move those. Give it a `scale` of 0 to keep it still, or use Changes and "
                    "list the values that it may take under `to`."
                )
            if is_named and is_by_name:
                warn(f"The ball's scale names column {name!r}, which holds flags or words, and so stays as it is.")

    def allowed_moves(self, table: Table, timeout: float = math.inf) -> AllowedMoves:
        units = self.metric.units(table)
        reach = np.zeros(len(units))
        reach[units > 0] = (math.inf if self.radius >= 1 else 0) if self.norm == 0 else self.radius * units[units > 0]
        allowed = range_moves(table, -reach, reach)._replace(unit=np.where(units > 0, units, 1))
        if self.norm == "inf":
            return allowed
        radius = float(self.radius) / self._l2_unit
        budget = radius * radius if self.norm == 2 else radius
        return allowed._replace(
            unit=allowed.unit * self._l2_unit, power=float(self.norm), budget=budget, is_summed=True
        )

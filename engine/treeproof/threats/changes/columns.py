"""One column of a table under `Changes`: the values that each row can give it, and what they cost."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from treeproof._support.arrays import runs
from treeproof._support.validation import is_finite, show
from treeproof.tables.decimals import as_printed, decimal_sum, first_from, tidy
from treeproof.tables.grids import LARGEST, WHOLE, limits, round_nearest
from treeproof.tables.table import Table
from treeproof.threats.changes.entry import Change, in_digits
from treeproof.threats.moves.segments import Pricing, Segments, of_points, with_range
from treeproof.threats.moves.variables import ROUNDING, Choices, Partition, mismatch


class ColumnMoves:
    """A `Change` on column `j`, within a budget. It holds no rows: its methods take the rows' own values as `own`.

    A row may keep its value, take a *listed* one (of `to`, or of `if_missing` for categories), or move in its *range*.
    """

    def __init__(self, table: Table, j: int, change: Change, budget: float) -> None:
        self.j, self.change, self.budget, self.grid = j, change, budget, table.grid[j]
        self.name, self.is_quantity = table.names[j], bool(table.is_quantity[j])
        self.least, self.most, self.fill_range = -math.inf, math.inf, None
        if self.is_quantity:
            least, most = limits(table.dtypes[j])
            self.least, self.most = max(change.min, least), min(change.max, most)
            self.fill_range = change.fill_range()
        self._check(table)
        self.to = self._encoded(table, change.to)
        self.fills = self._encoded(table, () if self.fill_range else change.if_missing)

    @property
    def has_range(self) -> bool:
        return self.change.has_reach or self.fill_range is not None

    @property
    def is_endless(self) -> bool:
        """Whether a row can have a range that holds more values than can be listed."""
        has_width = self.change.has_reach or len(set(self.fill_range or ())) > 1
        return has_width and not self.change.step and self.grid != WHOLE

    def _check(self, table: Table) -> None:
        change = self.change
        is_limited = change.step or change.min > -math.inf or change.max < math.inf
        if not self.is_quantity and (change.has_reach or change.unit_cost or is_limited):
            raise ValueError("it holds categories or flags, so it takes only the keys to, if_missing and cost.")
        if self.grid == WHOLE and change.step % 1:
            raise ValueError(f"it holds whole numbers, and the step {change.step} is not one. Make it a float column.")
        if self.grid == WHOLE and self.j in table.whole_numbers():
            raise ValueError("it holds integers beyond 2**52, which only a Box or Rules can move exactly.")

    def _encoded(self, table: Table, values: Sequence[Any]) -> np.ndarray:
        """Listed values as `Table.values` writes them, without the numbers that are outside the legal range."""
        if not values:
            return np.empty(0)
        if not self.is_quantity:
            return np.unique([float(table.code(self.j, value)) for value in values])
        least, most = limits(table.dtypes[self.j])
        for value in values:
            if not (is_finite(value) or isinstance(value, bool | np.bool_)):
                raise ValueError(f"it holds numbers, so it cannot be set to {show(value)}.")
            if not least <= value <= most or (self.grid == WHOLE and value % 1):
                raise ValueError(f"it is {table.dtypes[self.j]}, and cannot hold {show(value)}.")
        legal = [float(value) for value in values if self.least <= value <= self.most]
        return np.unique(round_nearest(np.array(legal, float), self.grid))

    def cost(self, own: np.ndarray, after: np.ndarray) -> np.ndarray:
        """What each row pays to change to its value of `after`, or infinity if it may not."""
        is_allowed = np.zeros(len(own), bool)
        for listed, takers in self._lists(own):
            is_allowed |= takers & np.isin(after, listed)
        if self.has_range:
            start, low, high = self._range(own)
            is_allowed |= (low <= after) & (after <= high) & (self._step_from(start, after, 1) == after)
        return np.where(is_allowed, self._price(own, after), np.inf)

    def count(self, own: np.ndarray, partition: Partition | None) -> np.ndarray:
        """The most values that `choices` can give each row."""
        sizes = self._sizes(*self._range(own)[1:], partition) if self.has_range else np.zeros(len(own))
        return np.asarray(1 + sizes + np.where(np.isnan(own), len(self.fills), len(self.to)))

    def choices(self, own: np.ndarray, partition: Partition | None) -> Choices:
        """Every value that each row can afford, or with a partition the nearest value of its range in each class."""
        if not self.has_range:
            return self._with_listed(own, np.empty(0, np.int64), np.empty(0))
        start, low, high = self._range(own)
        sizes = self._sizes(low, high, partition).astype(np.int64)
        if partition is None:
            step = self.change.step or 1.0
            origin = start if self.change.step else low
            rows, k = runs(np.zeros_like(sizes), sizes)
            values = self._after_steps(origin[rows], np.rint((low - origin) / step)[rows] + k, step)
            is_inside = (low[rows] <= values) & (values <= high[rows])
            return self._with_listed(own, rows[is_inside], values[is_inside])
        below, above = partition.edges(self.grid)
        rows, k = runs(np.searchsorted(below, low), sizes)
        first = np.maximum(low[rows], np.append(-np.inf, above)[k])
        last = np.minimum(high[rows], np.append(below, np.inf)[k])
        way = np.where(last < own[rows], -1, 1)  # a blank is filled from the low end up
        values = self._step_from(start[rows], np.where(way < 0, last, first), way)
        is_inside = (first <= values) & (values <= last) & ~((first <= own[rows]) & (own[rows] <= last))
        return self._with_listed(own, rows[is_inside], values[is_inside])

    def segments(self, own: np.ndarray) -> Segments:
        """All that each row can give it, with its range left unlisted."""
        points = of_points(self._with_listed(own, np.empty(0, np.int64), np.empty(0)))
        if not self.has_range:
            return points
        start, low, high = self._range(own)
        pricing = Pricing(self.change.step, self.change.cost, self.change.unit_cost)
        return with_range(points, low, high, self.grid, 1)._replace(origin=start, pricing=pricing)

    def ends(self, own: np.ndarray) -> Choices:
        """As `choices`, with only the two ends of each range."""
        _, low, high = self._range(own) if self.has_range else np.full((3, len(own)), np.nan)
        rows = np.flatnonzero(low <= high)
        return self._with_listed(own, np.tile(rows, 2), np.append(low[rows], high[rows]))

    def nearest(self, own: np.ndarray, wanted: np.ndarray, outward: bool) -> np.ndarray:
        """Each row's value that is nearest to the one wanted, by `mismatch`."""
        offered = [own]
        for listed, takers in self._lists(own):
            for side in (-1, 0):
                offered.append(np.where(takers, listed.take(listed.searchsorted(wanted) + side, mode="clip"), own))
        if self.has_range:
            start, low, high = self._range(own)
            steps = (self._step_from(start, wanted.clip(low, high), way).clip(low, high) for way in (-1, 1))
            offered += [np.where(np.isnan(values), own, values) for values in steps]
        return np.choose(mismatch(own, np.array(offered), wanted, outward).argmin(axis=0), offered)

    def why_stuck(self, is_zero: bool) -> str:
        """The likely reason why no row can change it. `is_zero` says whether all its values are 0 or blank."""
        change = self.change
        if change.cost > self.budget:
            return f"its cost, {in_digits(change.cost)}, is over the budget"
        if not change.has_reach:
            return "no row can take a value that it does not have"
        if is_zero and all(reach.is_percentage or not reach.size for reach in (change.up, change.down)):
            return "it is 0 in every row, and a percentage of 0 is no move"
        if change.step:
            return f"a step of {in_digits(change.step)} is more than its reach, its legal range or the budget allows"
        if self.grid == WHOLE:
            return "it holds whole numbers, and its reach, its legal range or the budget allows less than 1"
        return "its reach, its legal range or the budget leaves it no room"

    def _lists(self, own: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each list that has values, with the rows that may take them."""
        return [(listed, test(own)) for listed, test in ((self.to, np.isfinite), (self.fills, np.isnan)) if len(listed)]

    def _with_listed(self, own: np.ndarray, rows: np.ndarray, values: np.ndarray) -> Choices:
        """Add the listed values and each row's own to those of the ranges. A row's values go from the nearest out."""
        for listed, takers in self._lists(own):
            rows = np.append(rows, np.repeat(np.flatnonzero(takers), len(listed)))
            values = np.append(values, np.tile(listed, takers.sum()))
        cost = self._price(own[rows], values)
        keep = (values != own[rows]) & (cost <= self.budget * (1 + ROUNDING))
        rows, values, cost = rows[keep], values[keep], cost[keep]
        with np.errstate(over="ignore"):
            distance = np.append(np.full(len(own), -1), np.fmax(abs(values - own[rows]), 0))
        rows, values = np.append(np.arange(len(own)), rows), np.append(own, values)
        found = Choices(
            (self.j,), rows, values[:, None], np.append(np.zeros(len(own)), cost), None, 1 * (distance >= 0)
        )
        return found.take(np.lexsort((distance, rows)))

    def _price(self, own: np.ndarray, after: np.ndarray) -> np.ndarray:
        """Filling a blank moves it by no units."""
        price = np.full(len(own), self.change.cost)
        if self.change.unit_cost:
            start = as_printed(own, self.grid)
            moves = decimal_sum(as_printed(after, self.grid), -start)
            if step := self.change.step:  # a step is paid for as it is meant, however the dtype has rounded its value
                with np.errstate(all="ignore"):
                    k = np.rint(moves / step)
                    moves = np.where(self._after_steps(start, k, step) == after, tidy(k * step), moves)
            with np.errstate(over="ignore"):  # a price that overflowed would look out of reach
                price = np.minimum(tidy(price + self.change.unit_cost * np.fmax(abs(moves), 0)), LARGEST)
        return price

    def _range(self, own: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each row's steps count from, and its least and greatest value. A row without a range has NaN."""
        change, start = self.change, np.where(np.isinf(own), np.nan, as_printed(own, self.grid))
        affordable = math.inf
        if change.unit_cost and self.budget < math.inf:
            left = decimal_sum(np.array(self.budget), -change.cost)
            # The budget ends a continuous range exactly. Other ranges get a margin, so that rounding loses no last
            # step, and `_with_listed` then drops any value that costs too much.
            with np.errstate(over="ignore"):
                affordable = float(left / change.unit_cost * (1 if self.is_endless else 1 + 1e-9))
        low = decimal_sum(start, -np.minimum(change.down.of(start), affordable))
        high = decimal_sum(start, np.minimum(change.up.of(start), affordable))
        if self.fill_range:
            blank = np.isnan(own)
            low[blank], high[blank] = self.fill_range
            start[blank] = np.ceil(low[blank]) if self.grid == WHOLE else low[blank]
        low, high = np.maximum(low, self.least), np.minimum(high, self.most)
        if self.grid != WHOLE and (change.step or not self.is_endless):  # the value of a step is the nearest float
            low, high = round_nearest(low, self.grid), round_nearest(high, self.grid)
        else:
            low, high = first_from(low, self.grid), 0.0 - first_from(-high, self.grid)
        low, high = self._step_from(start, low, 1), self._step_from(start, high, -1)
        has_range = low <= high
        return start, np.where(has_range, low, np.nan), np.where(has_range, high, np.nan)

    def _sizes(self, low: np.ndarray, high: np.ndarray, partition: Partition | None) -> np.ndarray:
        """How many classes each range meets, or without a partition how many steps it holds."""
        if partition is not None:
            below, _ = partition.edges(self.grid)
            return np.where(low <= high, np.searchsorted(below, high) - np.searchsorted(below, low) + 1, 0)
        with np.errstate(over="ignore"):
            return np.where(low <= high, np.rint((high - low) / (self.change.step or 1)) + 1, 0)

    def _step_from(self, start: np.ndarray, values: np.ndarray, way: Any) -> np.ndarray:
        """The first step that is at each value or past it, going up (`way` = 1) or down (-1)."""
        if not (step := self.change.step):
            return values
        with np.errstate(all="ignore"):
            k, found = np.rint((values - start) / step), values
            for more in (1, 0):
                trial = self._after_steps(start, k + more * way, step)
                found = np.where(way * trial >= way * values, trial, found)
            # So far out, floats are no closer together than the steps, and each one stands for a step.
            return np.where(step < 2 * np.spacing(np.maximum(abs(values), abs(start))), values, found)

    def _after_steps(self, start: np.ndarray, k: np.ndarray, step: float) -> np.ndarray:
        return round_nearest(decimal_sum(start, k * step), self.grid)

"""Searching a claim's pairs: first those that start from real rows, and then all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from treeproof._support.threads import interruptible
from treeproof.exact.driver.blocks import Block
from treeproof.exact.driver.maximising import maximise
from treeproof.exact.driver.solver import RUNG_METHODS, solve_within_budget
from treeproof.exact.driver.tasks import new_tasks, share_of_limits
from treeproof.exact.kernel.layout import BEAT_ALL, ROBUST, UNKNOWN
from treeproof.exact.pairs.claims import Demand
from treeproof.exact.pairs.comparison import Comparison
from treeproof.model.ensemble import Ensemble
from treeproof.model.trees import Trees, rounding_error
from treeproof.tables.table import Table
from treeproof.threats.moves.listing import blocks_for_search
from treeproof.threats.moves.partitions import model_classes

MAX_ROWS = 10_000  # real rows that are tried. A longer table is sampled.
ROWS_SHARE = 0.2  # of the time, after which no more rows are tried
ROW_NODES, LEAST_SECONDS = 2000, 0.05  # the limits of one row
LIMIT = "The search reached its limit. A larger `timeout` or `max_nodes`, or a narrower domain, takes it further."
TOO_LARGE = "The domain reaches more leaves of this model than the search can hold. List fewer categories in it."
NEAR_TIE = (
    "Some pair comes so near to breaking the claim that the model's own rounding decides, and the search does not "
    "follow that. A slightly larger `tolerance`, or a wider band, may settle it."
)
UNCLOSED = (
    "Intervals could not settle some range of the columns that formulas tie together. A list of `values` for those "
    "columns in the domain, or a `tolerance`, may settle it."
)
LOOSE = (
    "From an arbitrary row, this threat's moves are known only roughly, and the pair that the search found is not one "
    "of them. Short lists of `values` for its columns in the domain may settle it."
)


@dataclass
class Side:
    """One sign of one comparison. No pair's fall is above `upper`."""

    comparison: Comparison
    sign: int
    upper: float = np.inf
    holds: bool = False  # whether it is proved that no pair breaks the claim
    reason: str = LIMIT  # why it is not
    has_parts: bool = True  # whether the bound by the comparison's parts is still to be tried


class Found(NamedTuple):
    """A pair that the user's own model has confirmed."""

    side: Side
    pair: np.ndarray
    fall: float
    clearance: float  # see `Comparison.judge`

    @property
    def rank(self) -> tuple[bool, float]:
        """A pair on the very edge of a band is an answer that changes only by one rule for ties, so it comes last."""
        return self.clearance > 0, self.fall


class PairSearch:
    """What is known of a claim. `best` is the worst pair found so far, and `real` the worst with a row of the table."""

    def __init__(
        self, comparisons: Sequence[Comparison], demand: Demand, timeout: float | None, max_nodes: int | None
    ) -> None:
        self.demand, self.limits = demand, new_tasks(np.zeros(1), timeout, max_nodes)
        self.sides = [Side(comparison, sign) for comparison in comparisons for sign in comparison.signs]
        self.best: Found | None = None
        self.real: Found | None = None
        self.n_tried = self.n_touched = 0
        for side in self.sides:
            if not side.comparison.can_fall(side.sign):
                side.upper, side.holds = 0.0, True

    @property
    def lower(self) -> float:
        return self.best.fall if self.best else 0.0

    @property
    def fails(self) -> bool:
        return self.lower > self.demand.tolerance

    @property
    def holds(self) -> bool:
        return not self.fails and all(side.holds for side in self.sides)

    @property
    def upper(self) -> float:
        """With a band, only the pairs that cross it count, and a side that holds has none above the tolerance."""
        tolerance = self.demand.tolerance
        return max(self.lower, *(min(side.upper, tolerance) if side.holds else side.upper for side in self.sides))

    @property
    def reason(self) -> str:
        """Why the widest of the sides is open."""
        return max(self.sides, key=lambda side: (not side.holds, side.upper)).reason

    def try_rows(self, rows: Table) -> None:
        """Look for each real row's worst partner, in a seeded order and in ever larger blocks, while there is time."""
        order = np.random.default_rng(0).permutation(len(rows))[:MAX_ROWS]
        with share_of_limits(self.limits, ROWS_SHARE):
            while (start := self.n_tried) < len(order) and (not start or self.limits["seconds"][0] > 0):
                part = rows.take(order[start : start + np.clip(3 * start, 32, 2048)])
                is_touched = [self._try(side, part) for side in self.sides if not side.holds]
                self.n_tried, self.n_touched = start + len(part), self.n_touched + int(np.any(is_touched, axis=0).sum())
        self.real = self.best if self.fails else None

    def _try(self, side: Side, rows: Table) -> np.ndarray:
        """Which of the rows are in a pair that breaks the claim."""
        relation, is_touched = side.comparison.relation, np.zeros(len(rows), bool)
        if not len(at := np.flatnonzero(relation.region.contains(rows.values))):
            return is_touched
        rows = rows.take(at)
        either = relation.starts_either_row or (relation.is_symmetric and len(relation.columns) > 0)
        for is_first in (True, False)[: 1 + either]:
            partners = self._partners(side, rows, is_first) if relation.columns else rows.values
            is_touched[at] |= self._offer(side, np.array([rows.values, partners][:: 1 if is_first else -1]))
        return is_touched

    def _partners(self, side: Side, rows: Table, is_first: bool) -> np.ndarray:
        """For each row, the other row of its pair of greatest fall, as far as a short search finds that."""
        relation, way = side.comparison.relation, -side.sign if is_first else side.sign
        rows, found = relation.limited(rows), rows.values.copy()
        ensemble = Ensemble(side.comparison.first.searched, rows.columns, np.arange(2))
        allowed = relation.moves(rows, ensemble, is_first)
        partitions = None if allowed.is_listed else model_classes(ensemble, rows)
        seconds, nodes = max(self.limits["seconds"][0] / len(rows), LEAST_SECONDS), self.limits["nodes"][0]
        for some, part, _, listed in blocks_for_search(allowed, rows, partitions, ensemble.formula_columns):
            tasks = new_tasks(np.full(len(part), way < 0), seconds, int(np.clip(nodes, 0, ROW_NODES)))
            tasks["maximises"], tasks["bound"] = True, np.inf
            tasks["lead"] = way * ensemble.extreme_scores(part.values, way)[:, 1]
            found[some] = interruptible(
                partial(solve_within_budget, ensemble, part, listed, tasks, methods=RUNG_METHODS)
            )
            self.limits["seconds"] -= (seconds - tasks["seconds"]).sum() if seconds < np.inf else 0
        return relation.region.completed(found)

    def _offer(self, side: Side, pairs: np.ndarray) -> np.ndarray:
        """Keep the worst of some pairs, if it is the worst so far. Gives which of them break the claim."""
        fall, clearance = side.comparison.judge(pairs, side.sign, self.demand, asks_model=True)
        breaks = fall > self.demand.tolerance
        if self.demand.band:
            fall *= breaks
        k = np.lexsort((fall, breaks & (clearance > 0)))[-1]
        found = Found(side, pairs[:, k], float(fall[k]), float(clearance[k]))
        if found.fall > 0 and (self.best is None or found.rank > self.best.rank):
            self.best = found
        return np.asarray(breaks)

    def decide(self, share: float) -> None:
        """Look for a pair that breaks the claim, or prove that there is none."""
        self._in_turn([side for side in self.sides if not side.holds], share, self._decide)

    def bound(self, share: float) -> None:
        """Look for the greatest fall, and narrow each side's `upper`."""
        sides = [side for side in self.sides if side.upper > 0 and not (side.holds and self.demand.band)]
        self._in_turn(sides, share, self._bound)

    def _in_turn(self, sides: Sequence[Side], share: float, work: Callable[[Side], None]) -> None:
        """Each side gets an equal part of a share of the limits, and leaves what it does not use to the others."""
        with share_of_limits(self.limits, share):
            for k, side in enumerate(sides):
                with share_of_limits(self.limits, 1 / (len(sides) - k)):
                    work(side)

    def _decide(self, side: Side) -> None:
        comparison, least = side.comparison, side.comparison.least_fall(self.demand, is_clear=False)
        if comparison.is_linear and (self.demand.band or least < 0) and not self.fails:
            with share_of_limits(self.limits, 0.5):  # a fall that is large enough is quicker to ask for alone
                side.holds = self._finds_none(side, comparison.falls(side.sign), abs(least)) and least >= 0
        if least > 0 and not self.fails:
            self._bound_by_parts(side)
        for is_clear in (False, True):
            is_settled = self.fails and not (is_clear and self.best and self.demand.band and self.best.clearance <= 0)
            if side.holds or is_settled or (is_clear and not self.fails and side.reason == LIMIT):
                continue
            least, reason = comparison.least_fall(self.demand, is_clear), side.reason
            if comparison.is_linear and not self.demand.band and least >= 0:
                finds_none = self._finds_none(side, comparison.falls(side.sign), least)
            else:
                finds_none = self._finds_none(side, comparison.breaks(side.sign, self.demand, is_clear), None)
            side.holds, side.reason = (False, reason) if is_clear else (finds_none, side.reason)

    def _finds_none(self, side: Side, trees: Trees, least: float | None) -> bool:
        """Look for a point whose fall is above the least, or without that for one at which score 0 beats all."""
        task, layout, ensemble = self.limits.copy(), side.comparison.layout, side.comparison.ensemble(trees)
        if least is None:
            task["aim"], task["target"], task["own"] = BEAT_ALL, 0, 1
        else:
            task["lead"] = least / side.comparison.scale
        search = partial(solve_within_budget, ensemble, layout.table, layout.moves(ensemble), task)
        side.reason = self._take_in(side, task, interruptible(partial(search, methods=RUNG_METHODS))[0])
        return bool(task["answer"][0] == ROBUST)

    def _bound(self, side: Side) -> None:
        comparison = side.comparison
        if not self.demand.band:
            self._bound_by_parts(side)
        bound, reason = self._greatest(side, comparison.falls(side.sign), self.lower / comparison.scale)
        side.upper = min(side.upper, bound * comparison.scale + comparison.rounding)
        side.holds |= side.upper <= self.demand.tolerance
        side.reason = side.reason if self.demand.band else reason

    def _bound_by_parts(self, side: Side) -> None:
        """Bound a score that is no sum by the greatest fall of each of its sums, which is far easier to find."""
        comparison, total = side.comparison, 0.0
        parts, side.has_parts = comparison.parts(side.sign) if side.has_parts else [], False
        with share_of_limits(self.limits, 0.7):
            for k, (slope, trees) in enumerate(parts):
                with share_of_limits(self.limits, 1 / (len(parts) - k)):
                    total += slope * (self._greatest(side, trees, 0.0)[0] + rounding_error(trees))
        if parts:
            side.upper = min(side.upper, total + comparison.first.rounding + comparison.second.rounding)
            side.holds = side.holds or side.upper <= comparison.least_fall(self.demand, is_clear=False)

    def _greatest(self, side: Side, trees: Trees, least: float) -> tuple[float, str]:
        """A bound on the trees' score 1, which is no lower than `least`, and why it may not be reached."""
        layout, task, ensemble = side.comparison.layout, self.limits.copy(), side.comparison.ensemble(trees)
        task["maximises"], task["bound"], allowed = True, np.inf, layout.moves(ensemble)
        task["lead"] = max(least, ensemble.extreme_scores(layout.table.values, 1)[0, 1])
        block = partial(Block, layout.table, task, allowed, allowed)
        point = interruptible(lambda clock: maximise(ensemble, block(clock), RUNG_METHODS, RUNG_METHODS[-1:]))[0]
        return float(task["bound"][0]), self._take_in(side, task, point)

    def _take_in(self, side: Side, task: np.ndarray, point: np.ndarray) -> str:
        """Count what a search has spent, and offer its pair. Gives the reason why it may have left something open."""
        self.limits[["seconds", "nodes"]] = task[["seconds", "nodes"]]
        comparison, pair = side.comparison, side.comparison.layout.pair(point)
        self._offer(side, pair[:, None])
        relation = comparison.relation
        if is_loose := relation.region.contains(pair).all() and not relation.allows(pair[:1], pair[1:])[0]:
            self._try(side, comparison.as_table(pair[:1]))
        if task["answer"][0] == UNKNOWN:
            return TOO_LARGE if task["is_too_large"][0] else UNCLOSED if task["is_unclosed"][0] else LIMIT
        return LOOSE if is_loose else NEAR_TIE

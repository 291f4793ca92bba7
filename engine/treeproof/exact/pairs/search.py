"""Searching a claim's pairs: first those that start from real rows, and then all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from treeproof._support.threads import interruptible
from treeproof.exact.driver.blocks import Block
from treeproof.exact.driver.maximising import maximise
from treeproof.exact.driver.reasons import LIMIT, NEAR_TIE, TOO_LARGE, UNCLOSED
from treeproof.exact.driver.solver import RUNG_METHODS, solve_within_budget
from treeproof.exact.driver.tasks import new_tasks, share_of_limits
from treeproof.exact.kernel.layout import BEAT_ALL, ROBUST, UNKNOWN
from treeproof.exact.pairs.comparison import Comparison, Demand
from treeproof.model.ensemble import Ensemble
from treeproof.model.trees import Trees
from treeproof.tables.table import Table
from treeproof.threats.moves.listing import blocks_for_search
from treeproof.threats.moves.partitions import model_classes

MAX_ROWS = 10_000  # real rows that are tried. A longer table is sampled.
ROWS_SHARE = 0.2  # of the time, after which no more rows are tried
ROW_NODES, LEAST_SECONDS = 2000, 0.05  # the limits of one row
LOOSE = (
    "From an arbitrary row, this threat's moves are known only roughly, and the pair that the search found is not one "
    "of them. Whole numbers, or a shorter list of `values` in the domain, may decide it."
)


@dataclass
class Side:
    """One sign of one comparison. No pair's fall is above `upper`."""

    comparison: Comparison
    sign: int
    upper: float = np.inf
    holds: bool = False  # whether it is proved that no pair breaks the claim
    reason: str = LIMIT  # why it is not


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
        self.n_touched = 0
        for side in self.sides:
            if not side.comparison.can_fall(side.sign):
                side.upper, side.holds = 0.0, True

    @property
    def lower(self) -> float:
        return self.best.fall if self.best else 0.0

    @property
    def fails(self) -> bool:
        return self.lower > self.demand.tolerance

    def try_rows(self, rows: Table) -> int:
        """Look for each row's worst partner, in a seeded order, while there is time. Gives how many were tried."""
        order, start = np.random.default_rng(0).permutation(len(rows))[:MAX_ROWS], 0
        with share_of_limits(self.limits, ROWS_SHARE):
            while start < len(order) and (not start or self.limits["seconds"][0] > 0):
                part = rows.take(order[start : start + np.clip(3 * start, 32, 2048)])
                is_touched = [self._try(side, part) for side in self.sides if not side.holds]
                start, self.n_touched = start + len(part), self.n_touched + int(np.any(is_touched, axis=0).sum())
        self.real = self.best if self.fails else None
        return start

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

    def _offer_point(self, side: Side, point: np.ndarray) -> None:
        comparison, pair = side.comparison, side.comparison.layout.pair(point)
        self._offer(side, pair[:, None])
        side.reason = NEAR_TIE
        if comparison.relation.region.contains(pair).all() and not comparison.relation.allows(pair[:1], pair[1:])[0]:
            side.reason = LOOSE
            self._try(side, comparison.as_table(pair[:1]))

    def decide(self, share: float) -> None:
        """Look for a pair that breaks the claim, or prove that there is none."""
        sides = [side for side in self.sides if not side.holds]
        with share_of_limits(self.limits, share):
            for k, side in enumerate(sides):
                with share_of_limits(self.limits, 1 / (len(sides) - k)):
                    self._decide(side)

    def _decide(self, side: Side) -> None:
        comparison, (tolerance, band) = side.comparison, self.demand

        def is_settled() -> bool:
            return self.fails and (band is None or (self.best is not None and self.best.clearance > 0))

        if comparison.is_linear and not is_settled():  # a fall that is large enough is quicker to ask for alone
            least = max(tolerance, comparison.width_of(band)) - comparison.rounding * (
                not comparison.is_exact or tolerance > 0 or band is not None
            )
            with share_of_limits(self.limits, 0.5 if band or least < 0 else 1):
                finds_none = self._find(side, comparison.falls(side.sign), abs(least) / comparison.scale)
            side.holds = finds_none and least >= 0
            if side.holds or (band is None and side.reason == LIMIT and not finds_none):
                return
        if not is_settled() and not self.fails:
            side.holds = self._find(side, comparison.breaks(side.sign, self.demand, is_clear=False))
        if not (is_settled() or side.holds):
            reason = side.reason
            self._find(side, comparison.breaks(side.sign, self.demand, is_clear=True))
            side.reason = reason

    def _find(self, side: Side, trees: Trees, lead: float | None = None) -> bool:
        """Look for a point at which score 1 is above `lead`, or else score 0 beats all. True if there is none."""
        task, layout, ensemble = self.limits.copy(), side.comparison.layout, side.comparison.ensemble(trees)
        if lead is None:
            task["aim"], task["target"], task["own"] = BEAT_ALL, 0, 1
        task["lead"] = lead or 0
        point = interruptible(
            partial(solve_within_budget, ensemble, layout.table, layout.moves(ensemble), task, methods=RUNG_METHODS)
        )
        self._spend(side, task)
        if task["answer"][0] not in (ROBUST, UNKNOWN):
            self._offer_point(side, point[0])
        return bool(task["answer"][0] == ROBUST)

    def bound(self, share: float) -> None:
        """Look for the greatest fall, and narrow each side's `upper`."""
        sides = [side for side in self.sides if side.upper > 0 and not (side.holds and self.demand.band)]
        with share_of_limits(self.limits, share):
            for k, side in enumerate(sides):
                with share_of_limits(self.limits, 1 / (len(sides) - k)):
                    self._bound(side)

    def _bound(self, side: Side) -> None:
        comparison, layout, task = side.comparison, side.comparison.layout, self.limits.copy()
        ensemble, scale = (
            comparison.ensemble(comparison.falls(side.sign)),
            comparison.scale if comparison.is_linear else 1,
        )
        lead = max(self.lower / scale, ensemble.extreme_scores(layout.table.values, 1)[0, 1])
        task["maximises"], task["lead"], task["bound"], allowed = True, lead, np.inf, layout.moves(ensemble)
        point = interruptible(
            lambda clock: maximise(
                ensemble, Block(layout.table, task, allowed, allowed, clock), RUNG_METHODS, RUNG_METHODS[-1:]
            )
        )
        reason = side.reason
        self._spend(side, task)
        side.upper = min(side.upper, float(task["bound"][0]) * scale + comparison.rounding)
        side.holds |= side.upper <= self.demand.tolerance
        at_limit = side.reason
        self._offer_point(side, point[0])
        side.reason = at_limit if task["answer"][0] == UNKNOWN else side.reason
        side.reason = reason if self.demand.band else side.reason

    def _spend(self, side: Side, task: np.ndarray) -> None:
        self.limits[["seconds", "nodes"]] = task[["seconds", "nodes"]]
        side.reason = TOO_LARGE if task["is_too_large"][0] else UNCLOSED if task["is_unclosed"][0] else LIMIT

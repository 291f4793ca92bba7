"""Closing in on each row's nearest witness, by asking the search about balls of one size after another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from paperlib.data.table import Table, same
from paperlib.ensemble import LEAF, Ensemble
from paperlib.exact.layout import MISCLASSIFIED, ROBUST, UNKNOWN, index_of
from paperlib.exact.solver import ALL_METHODS, NO_LIMIT, WITH_TOLLS, Method, Solver
from paperlib.threads import over_rows
from paperlib.threats.allowed import ROUNDING, AllowedMoves
from paperlib.threats.metric import Metric, moves_between

FREE_PATIENCE = 50  # of the one local search that no limit holds back
NARROW = 0.97  # bisection ends where the lower bound is this share of the upper one
PROOF_SHARE = 0.8  # of a row's limits, for ruling out anything nearer. If that fails, the rest raises the lower bound.


@dataclass(frozen=True)
class BallSearch:
    """The search in balls whose size differs from row to row. Sizes are given as the metric's costs."""

    ensemble: Ensemble
    metric: Metric
    units: np.ndarray

    def cost(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return self.metric.cost(moves_between(before, after), self.units)

    @property
    def clear_lead(self) -> float:
        """A lead that no rounding can overturn."""
        return 2 * index_of(self.ensemble).rounding

    def just_below(self, cost: np.ndarray) -> np.ndarray:
        """The largest budget that cannot pay `cost`. An infinite cost gives an infinite budget."""
        if self.metric.norm == 0:
            return cost - 1
        below = np.nextafter(cost if self.metric.norm == "inf" else cost * (1 - ROUNDING), -np.inf)
        return np.where(cost < np.inf, below, np.inf)

    def probe(
        self, table: Table, tasks: np.ndarray, clock: np.ndarray, methods: Sequence[Method] = ALL_METHODS
    ) -> np.ndarray:
        """Solve with each task's own budget. The ranges are a little too wide, and the costs draw the exact line."""
        moving, power = self.units > 0, self.metric.power
        reach = np.zeros(table.values.shape)
        farthest = tasks["budget"][:, None].clip(0) ** (1 / power) if power else np.inf
        size = abs(np.nan_to_num(table.values[:, moving], posinf=0, neginf=0))
        reach[:, moving] = farthest * self.units[moving] * (1 + 1e-9) + 4 * np.spacing(size)
        allowed = AllowedMoves(*table.reach(-reach, reach), np.where(moving, self.units, 1), power)
        return Solver(self.ensemble, table, allowed, clock, summed=self.metric.norm != "inf").solve(tasks, methods)

    def nearest(
        self, table: Table, tasks: np.ndarray, *, n_jobs: int | None, progress: bool | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A lower bound on the cost of each row's witnesses, and the cheapest one found."""

        def close_in(bounds: Bounds) -> None:
            bounds.grow([Solver.plainly, Solver.locally])
            bounds.bisect(Solver.plainly, persists=False)
            bounds.undercut([Solver.locally], share=0.5)  # a nearer witness makes the next ball's problem smaller
            bounds.undercut(WITH_TOLLS, share=PROOF_SHARE)
            bounds.bisect(Solver.with_tolls, persists=True)
            bounds.walk_freely(~bounds.has_walked)  # a limit may have left a row with a poor first witness

        return self._over_blocks(close_in, table, tasks, n_jobs, progress)

    def near(self, table: Table, tasks: np.ndarray, walk: Method = Solver.locally, *, n_jobs: int | None) -> np.ndarray:
        """The cheapest witnesses that the local search alone finds. `walk` is its last and longest run."""

        def close_in(bounds: Bounds) -> None:
            bounds.grow([Solver.locally])
            bounds.undercut([Solver.locally], share=1)
            bounds.undercut([walk], share=1)

        return self._over_blocks(close_in, table, tasks, n_jobs, progress=False)[1]

    def _over_blocks(
        self,
        close_in: Callable[[Bounds], None],
        table: Table,
        tasks: np.ndarray,
        n_jobs: int | None,
        progress: bool | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        index_of(self.ensemble)
        first = 1.0 if self.metric.norm == 0 else _first_radius(self.ensemble, self.units) ** self.metric.power

        def work(rows: slice, clock: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            close_in(bounds := Bounds(self, table.take(rows), tasks[rows].copy(), first, clock))
            return np.where(bounds.is_tied, 0.0, bounds.lower), bounds.best

        lower, values = zip(*over_rows(work, len(table), n_jobs=n_jobs, progress=progress), strict=True)
        return np.concatenate(lower), np.concatenate(values)


class Bounds:
    """What is known of a block of rows: no witness costs less than `lower`, and the one in `best` costs `upper`."""

    def __init__(self, balls: BallSearch, table: Table, tasks: np.ndarray, first: float, clock: np.ndarray) -> None:
        self.balls, self.table, self.tasks, self.clock = balls, table, tasks, clock
        self.first = first  # the budget to start from
        self.lower = np.full(len(table), float(balls.metric.norm == 0))  # some column has to change
        self.upper, self.best = np.full(len(table), np.inf), table.values.copy()
        self.has_walked, self.is_tied = np.zeros((2, len(table)), bool)

    def grow(self, methods: Sequence[Method]) -> None:
        """Double the radius until there is a witness. The last ball holds everything."""
        power = self.balls.metric.power
        for budget in [*(self.first * 2.0 ** (power * np.arange(10 if power else 1))), np.inf]:
            if len(rows := self._open_rows(self.upper == np.inf)):
                # With no budget the plain search would change every column, so the local search goes first.
                self._probe(rows, np.full(len(rows), budget), methods if budget < np.inf else methods[::-1], share=0.5)
        self.walk_freely(self.upper == np.inf)
        self.walk_freely(self.is_tied & (self.upper == np.inf))  # that walk may have been the first to notice the tie

    def bisect(self, method: Method, *, persists: bool) -> None:
        """Halve the gap between the bounds, and once it is narrow rule out anything cheaper than the witness.

        At a budget that the method cannot settle, a row stops, or if it `persists` turns to smaller ones.
        """
        too_hard = np.where(self.upper < np.inf, np.inf, 0)
        while len(rows := self._open_rows(self.lower < NARROW * too_hard)):
            lower, upper = self.lower[rows], np.minimum(self.upper[rows], too_hard[rows])
            if self.balls.metric.norm == 0:  # `lower` is a count that has not been ruled out
                budget = (lower + upper - 1) // 2
            else:
                is_wide = (lower < NARROW * upper - self.first / 64) | (upper < self.upper[rows])
                budget = np.where(is_wide, lower / 2 + upper / 2, self.balls.just_below(upper))
            answer = self._probe(rows, budget, [method], share=0.5)
            too_hard[rows] = np.where(answer == UNKNOWN, budget * persists, too_hard[rows])
            too_hard[rows[answer == MISCLASSIFIED]] = 0

    def walk_freely(self, among: np.ndarray) -> None:
        """Walk from each of these rows that has a gap until it wins. That is quick, and is done whatever the limits."""
        rows = np.flatnonzero(among & (self.lower < self.upper))
        if len(rows):
            tasks, self.has_walked[rows] = self.tasks[rows], True
            tasks["budget"], tasks["nodes"], tasks["seconds"] = np.inf, NO_LIMIT, np.inf
            # In L-infinity every move would be free, so the walk goes by L1, which keeps it near the row.
            balls = self.balls
            balls = BallSearch(balls.ensemble, Metric(1), balls.units) if balls.metric.norm == "inf" else balls
            method = partial(Solver.locally, patience=FREE_PATIENCE)
            self._note(rows, tasks, balls.probe(self.table.take(rows), tasks, self.clock, [method]))

    def undercut(self, methods: Sequence[Method], share: float) -> None:
        """Look for the cheapest witness under each row's best, with this share of what is left of its limits."""
        if len(rows := self._open_rows()):
            self._probe(rows, self.balls.just_below(self.upper[rows]), methods, share, minimises=True)

    def _open_rows(self, among: np.ndarray | bool = True) -> np.ndarray:
        """The rows that have a gap, and something left of their limits."""
        has_time = (self.tasks["nodes"] > 0) & (self.tasks["seconds"] > 0) & (self.clock[0] < np.inf)
        return np.flatnonzero(among & has_time & (self.lower < self.upper))

    def _probe(
        self, rows: np.ndarray, budget: np.ndarray, methods: Sequence[Method], share: float, minimises: bool = False
    ) -> np.ndarray:
        """Ask about one ball for each of the rows, and give the answers."""
        tasks = self.tasks[rows]
        kept_nodes = (tasks["nodes"] * (1 - share)).astype(np.int64)
        kept_seconds = tasks["seconds"] * (1 - share) if share < 1 else 0.0
        tasks["nodes"], tasks["seconds"] = tasks["nodes"] - kept_nodes, tasks["seconds"] * share
        tasks["budget"], tasks["minimises"] = budget, minimises
        self._note(rows, tasks, self.balls.probe(self.table.take(rows), tasks, self.clock, methods))
        self.tasks["nodes"][rows] = tasks["nodes"] + kept_nodes
        self.tasks["seconds"][rows] = tasks["seconds"] + kept_seconds
        return np.asarray(tasks["answer"])

    def _note(self, rows: np.ndarray, tasks: np.ndarray, witness: np.ndarray) -> None:
        """Take in what a probe has found and proved."""
        cost = self.balls.cost(self.table.values[rows], witness)
        is_better = ~same(witness, self.table.values[rows]).all(axis=1) & (cost <= self.upper[rows])
        self.best[rows[is_better]], self.upper[rows[is_better]] = witness[is_better], cost[is_better]
        # Where rounding could tip the row itself, nothing can be ruled out. The search goes on, for a clear win.
        tied = rows[tasks["answer"] == MISCLASSIFIED]
        self.is_tied[tied], self.tasks["lead"][tied] = True, self.balls.clear_lead
        is_last = tasks["minimises"] | (tasks["budget"] >= self.balls.just_below(self.upper[rows]))
        proved = np.where(is_last, self.upper[rows], tasks["budget"] + (self.balls.metric.norm == 0))
        self.lower[rows] = np.where(tasks["answer"] == ROBUST, proved, self.lower[rows])


def _first_radius(ensemble: Ensemble, units: np.ndarray) -> float:
    """A fraction of how far the thresholds of a typical column spread. It affects only the speed of the search."""
    nodes = ensemble.trees.nodes[:20_000]
    nodes = nodes[(nodes["feature"] != LEAF) & (abs(nodes["threshold"]) < 1e30)]
    spreads = [nodes["threshold"][nodes["feature"] == j].std() / units[j] for j in set(nodes["feature"]) if units[j]]
    return float(np.median([spread for spread in spreads if spread > 0] or [1]).clip(1e-100, 1e100)) / 16

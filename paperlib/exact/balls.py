"""Closing in on each row's nearest witness, by asking the search about balls of one size after another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from paperlib.data.table import Table
from paperlib.ensemble import LEAF, Ensemble
from paperlib.exact.bounds import PROOF_SHARE, Bounds, just_below
from paperlib.exact.layout import index_of
from paperlib.exact.solver import ALL_METHODS, NO_LIMIT, WITH_TOLLS, Method, Solver
from paperlib.threads import over_rows
from paperlib.threats.allowed import AllowedMoves
from paperlib.threats.metric import Metric, moves_between

FREE_PATIENCE = 50  # of the one local search that no limit holds back


@dataclass(frozen=True)
class BallSearch:
    """The search in balls whose size differs from row to row. Sizes are given as the metric's costs."""

    ensemble: Ensemble
    metric: Metric
    units: np.ndarray

    def cost(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return self.metric.cost(moves_between(before, after), self.units)

    def just_below(self, cost: np.ndarray) -> np.ndarray:
        return just_below(cost, self.metric.norm != "inf", self.metric.norm == 0)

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

        def close_in(bounds: BallBounds) -> None:
            bounds.grow([Solver.plainly, Solver.locally])
            bounds.bisect(Solver.plainly, persists=False)
            bounds.undercut([Solver.locally], share=0.5)  # a nearer witness makes the next ball's problem smaller
            bounds.undercut(WITH_TOLLS, share=PROOF_SHARE)
            bounds.bisect(Solver.with_tolls, persists=True)
            bounds.walk_freely(~bounds.has_walked)  # a limit may have left a row with a poor first witness

        return self._over_blocks(close_in, table, tasks, n_jobs, progress)

    def near(self, table: Table, tasks: np.ndarray, walk: Method = Solver.locally, *, n_jobs: int | None) -> np.ndarray:
        """The cheapest witnesses that the local search alone finds. `walk` is its last and longest run."""

        def close_in(bounds: BallBounds) -> None:
            bounds.grow([Solver.locally])
            bounds.undercut([Solver.locally], share=1)
            bounds.undercut([walk], share=1)

        return self._over_blocks(close_in, table, tasks, n_jobs, progress=False)[1]

    def _over_blocks(
        self,
        close_in: Callable[[BallBounds], None],
        table: Table,
        tasks: np.ndarray,
        n_jobs: int | None,
        progress: bool | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        index_of(self.ensemble)
        first = 1.0 if self.metric.norm == 0 else _first_radius(self.ensemble, self.units) ** self.metric.power

        def work(rows: slice, clock: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            close_in(bounds := BallBounds(self, table.take(rows), tasks[rows].copy(), first, clock))
            return np.where(bounds.is_tied, 0.0, bounds.lower), bounds.best

        lower, values = zip(*over_rows(work, len(table), n_jobs=n_jobs, progress=progress), strict=True)
        return np.concatenate(lower), np.concatenate(values)


class BallBounds(Bounds):
    """`Bounds` on a distance. No budget is given, so a ball first has to grow until it holds a witness."""

    def __init__(self, balls: BallSearch, table: Table, tasks: np.ndarray, first: float, clock: np.ndarray) -> None:
        super().__init__(balls.ensemble, table, tasks, clock, balls.metric.norm != "inf", balls.metric.norm == 0)
        self.balls, self.first = balls, first  # the budget to start from
        self.has_walked, self.resolution = np.zeros(len(table), bool), first / 64

    def grow(self, methods: Sequence[Method]) -> None:
        """Double the radius until there is a witness. The last ball holds everything."""
        power = self.balls.metric.power
        for budget in [*(self.first * 2.0 ** (power * np.arange(10 if power else 1))), np.inf]:
            if len(rows := self.open_rows(self.upper == np.inf)):
                # With no budget the plain search would change every column, so the local search goes first.
                self.probe(rows, np.full(len(rows), budget), methods if budget < np.inf else methods[::-1], share=0.5)
        self.walk_freely(self.upper == np.inf)
        self.walk_freely(self.is_tied & (self.upper == np.inf))  # that walk may have been the first to notice the tie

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
            witness = balls.probe(self.table.take(rows), tasks, self.clock, [method])
            self.note(rows, tasks, witness, self.balls.cost(self.table.values[rows], witness))

    def solve(self, rows: np.ndarray, tasks: np.ndarray, methods: Sequence[Method]) -> tuple[np.ndarray, np.ndarray]:
        witness = self.balls.probe(self.table.take(rows), tasks, self.clock, methods)
        return witness, self.balls.cost(self.table.values[rows], witness)


def _first_radius(ensemble: Ensemble, units: np.ndarray) -> float:
    """A fraction of how far the thresholds of a typical column spread. It affects only the speed of the search."""
    nodes = ensemble.trees.nodes[:20_000]
    nodes = nodes[(nodes["feature"] != LEAF) & (abs(nodes["threshold"]) < 1e30)]
    spreads = [nodes["threshold"][nodes["feature"] == j].std() / units[j] for j in set(nodes["feature"]) if units[j]]
    return float(np.median([spread for spread in spreads if spread > 0] or [1]).clip(1e-100, 1e100)) / 16

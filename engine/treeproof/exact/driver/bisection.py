"""Finding each row's cheapest witness, by asking the search about one budget after another."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from treeproof._support.threads import over_rows
from treeproof.exact.driver.solver import (
    ALL_METHODS,
    BRANCHING_NODES,
    LAGRANGIAN_METHODS,
    Method,
    Solver,
    solve_with_own_budgets,
    whole_budget,
)
from treeproof.exact.driver.tasks import NO_LIMIT, clear_lead, has_limits_left, share_of_limits
from treeproof.exact.kernel.layout import MISCLASSIFIED, ROBUST, UNKNOWN, index_of
from treeproof.model.ensemble import Ensemble
from treeproof.model.trees import LEAF
from treeproof.tables.table import Table, same
from treeproof.threats.moves.allowed import AllowedMoves, unlimited_moves
from treeproof.threats.moves.metric import Metric
from treeproof.threats.moves.variables import ROUNDING

NARROW = 0.97  # bisection ends where the lower bound is this share of the upper one
PROOF_SHARE = 0.8  # of a row's limits, for ruling out anything better. If that fails, the rest tightens the bound.
FIRST_PATIENCE = 50  # of the tabu search for a row's first witness, which no limit holds back


def just_below(cost: np.ndarray, allowed: AllowedMoves) -> np.ndarray:
    """The largest budget that cannot pay `cost`. An infinite cost gives an infinite budget."""
    if allowed.power == 0:  # the cost is the number of columns that change
        return cost - 1
    return np.where(cost < np.inf, np.nextafter(cost * (1 - ROUNDING) if allowed.is_summed else cost, -np.inf), np.inf)


class CostBounds:
    """What is known of a block of rows: no witness costs less than `lower`, and the one in `best` costs `upper`."""

    def __init__(
        self, ensemble: Ensemble, table: Table, allowed: AllowedMoves, tasks: np.ndarray, clock: np.ndarray
    ) -> None:
        self.ensemble, self.table, self.allowed, self.tasks, self.clock = ensemble, table, allowed, tasks, clock
        self.is_count, budget = allowed.power == 0, whole_budget(table, allowed)
        self.most = np.floor(budget) if self.is_count else budget  # no witness may cost more
        self.lower = np.full(len(table), float(self.is_count))  # some column has to change
        self.upper, self.best = np.full(len(table), np.inf), table.values.copy()
        self.is_tied = np.zeros(len(table), bool)  # the rows that rounding alone could tip
        self.resolution = np.zeros(len(table))  # a gap this small is not worth halving
        self.has_formulas = bool(ensemble.trees.formulas) or not allowed.is_listed
        self.has_first_witness = np.zeros(len(table), bool)  # see `first_witness`

    def within_budget(self) -> None:
        """Close the gaps where the threat has a budget, which many rows cannot win within."""
        # So the whole budget is tried first. A row that proves tied needs a second try, for a clear win.
        for among in (np.ones(len(self.table), bool), self.is_tied):
            if len(rows := np.flatnonzero(among)):
                self.probe(rows, np.full(len(rows), self.most), ALL_METHODS, share=PROOF_SHARE)
        self.resolution = np.minimum(self.upper, self.most) / 1024
        if not self.allowed.is_summed:
            self.bisect(Solver.branch_and_bound, persists=False)
        self.minimise([Solver.tabu_search], share=0.5)  # a cheaper witness makes the next problem smaller
        self.minimise([partial(Solver.branch_and_bound, most=BRANCHING_NODES)], share=0.5)  # enough if few columns move
        self.minimise(LAGRANGIAN_METHODS, share=PROOF_SHARE)
        self.bisect(Solver.lagrangian_search, persists=True)

    def without_budget(self, first: float) -> None:
        """Close the gaps where a row may go anywhere, starting with the budget `first`."""
        self.resolution[:] = first / 64
        self.grow(first, [Solver.branch_and_bound, Solver.tabu_search])
        self.bisect(Solver.branch_and_bound, persists=False)
        self.minimise([Solver.tabu_search], share=0.5)
        self.minimise(LAGRANGIAN_METHODS, share=PROOF_SHARE)
        self.bisect(Solver.lagrangian_search, persists=True)
        self.first_witness(~self.has_first_witness)  # a limit may have left a row with a poor one

    def without_proof(self, first: float, last: Method = Solver.tabu_search) -> None:
        """As `without_budget`, with the tabu search alone. `last` is its longest run."""
        self.grow(first, [Solver.tabu_search])
        self.minimise([Solver.tabu_search], share=1)
        self.minimise([last], share=1)

    def grow(self, first: float, methods: Sequence[Method]) -> None:
        """Double the distance until there is a witness. The last budget is infinite."""
        power = self.allowed.power
        for budget in [*(first * 2.0 ** (power * np.arange(10 if power else 1))), np.inf]:
            if len(rows := self._open_rows(self.upper == np.inf)):
                # With no budget, branch and bound would change every column, so the tabu search goes first.
                self.probe(rows, np.full(len(rows), budget), methods if budget < np.inf else methods[::-1], share=0.5)
        self.first_witness(self.upper == np.inf)
        self.first_witness(self.is_tied & (self.upper == np.inf))  # that may have been the first to notice the tie

    def first_witness(self, among: np.ndarray) -> None:
        """Run the tabu search on these rows until it wins. That is quick, and is done whatever the limits."""
        if len(rows := np.flatnonzero(among & (self.lower < self.upper))):
            tasks, self.has_first_witness[rows] = self.tasks[rows], True
            tasks["budget"], tasks["nodes"], tasks["seconds"] = np.inf, NO_LIMIT, np.inf
            table, allowed = self.table.take(rows), self.allowed.of_rows(rows)
            # In L-infinity every move would be free. Summing the costs keeps the search near the row.
            solver = Solver(self.ensemble, table, allowed, self.clock, summed=True, budgets=tasks["budget"])
            witness = solver.solve(tasks, [partial(Solver.tabu_search, patience=FIRST_PATIENCE)])
            self._update(rows, tasks, witness, allowed.cost(table.values, witness))

    def bisect(self, method: Method, *, persists: bool) -> None:
        """Halve the gap between the bounds, and once it is narrow rule out anything cheaper than the witness.

        At a budget that the method cannot settle, a row stops, or if it `persists` turns to smaller ones.
        """
        too_hard = np.where(self.upper < np.inf, np.inf, self.most if self.most < np.inf else 0)
        while len(rows := self._open_rows(self.lower < NARROW * too_hard)):
            lower, upper = self.lower[rows], np.minimum(self.upper[rows], too_hard[rows])
            minimises: np.ndarray | bool = False
            if self.is_count:  # `lower` is a count that has not been ruled out
                budget = (lower + upper - 1) // 2
            else:
                is_wide = (lower < NARROW * upper - self.resolution[rows]) | (upper < self.upper[rows])
                budget = np.where(is_wide, lower / 2 + upper / 2, self._just_below(upper))
                minimises = ~is_wide & self.has_formulas  # there, the next witness may be cheaper by just one bit
            answer = self.probe(rows, budget, [method], 0.5, minimises)
            too_hard[rows] = np.where(answer == UNKNOWN, budget * persists, too_hard[rows])
            too_hard[rows[answer == MISCLASSIFIED]] = 0

    def minimise(self, methods: Sequence[Method], share: float) -> None:
        """Look for the cheapest witness under each row's best, with this share of what is left of its limits."""
        if len(rows := self._open_rows()):
            self.probe(rows, self._just_below(self.upper[rows]), methods, share, minimises=True)

    def probe(
        self,
        rows: np.ndarray,
        budget: np.ndarray,
        methods: Sequence[Method],
        share: float,
        minimises: np.ndarray | bool = False,
    ) -> np.ndarray:
        """Ask about one budget for each of the rows, and give the answers."""
        tasks, table, allowed = self.tasks[rows], self.table.take(rows), self.allowed.of_rows(rows)
        tasks["budget"], tasks["minimises"] = budget, minimises
        with share_of_limits(tasks, share):
            witness = solve_with_own_budgets(self.ensemble, table, allowed, tasks, self.clock, methods)
            self._update(rows, tasks, witness, tasks["cost"])
        for name in ("nodes", "seconds", "is_too_large", "is_unclosed"):
            self.tasks[name][rows] = tasks[name]
        return np.asarray(tasks["answer"])

    def _open_rows(self, among: np.ndarray | bool = True) -> np.ndarray:
        return np.flatnonzero(among & has_limits_left(self.tasks, self.clock) & (self.lower < self.upper))

    def _update(self, rows: np.ndarray, tasks: np.ndarray, witness: np.ndarray, cost: np.ndarray) -> None:
        """Take in what a probe has found and proved."""
        has_moved = ~same(witness, self.table.values[rows]).all(axis=1)
        is_better = has_moved & (cost <= self.upper[rows])
        self.best[rows[is_better]], self.upper[rows[is_better]] = witness[is_better], cost[is_better]
        # Where rounding could tip the row itself, nothing can be ruled out. The search goes on, for a clear win.
        tasks["answer"][~has_moved & (tasks["cost"] < np.inf)] = MISCLASSIFIED
        tied = rows[tasks["answer"] == MISCLASSIFIED]
        self.is_tied[tied], self.tasks["lead"][tied] = True, clear_lead(self.ensemble)
        is_last = (tasks["minimises"] & has_moved) | (tasks["budget"] >= self._just_below(self.upper[rows]))
        proved = np.where(is_last, self.upper[rows], tasks["budget"] + self.is_count)
        self.lower[rows] = np.where(tasks["answer"] == ROBUST, proved, self.lower[rows])

    def _just_below(self, cost: np.ndarray) -> np.ndarray:
        return np.minimum(just_below(cost, self.allowed), self.most)


def nearest_witnesses(
    ensemble: Ensemble,
    table: Table,
    metric: Metric,
    units: np.ndarray,
    tasks: np.ndarray,
    strategy: Callable[[CostBounds, float], None] = CostBounds.without_budget,
    *,
    n_jobs: int | None,
    progress: bool | None = False,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bounds on the metric's cost from each row to another answer, and the witness at the upper one."""
    index_of(ensemble)
    first = 1.0 if metric.norm == 0 else _first_radius(ensemble, units) ** metric.power

    def work(rows: slice, clock: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        part = table.take(rows)
        bounds = CostBounds(ensemble, part, unlimited_moves(part, metric, units), tasks[rows].copy(), clock)
        strategy(bounds, first)
        return np.where(bounds.is_tied, 0.0, bounds.lower), bounds.upper, bounds.best

    blocks = over_rows(work, len(table), n_jobs=n_jobs, progress=progress)
    lower, upper, best = map(np.concatenate, zip(*blocks, strict=True))
    return lower, upper, best


def _first_radius(ensemble: Ensemble, units: np.ndarray) -> float:
    """A fraction of how far the thresholds of a typical column spread. It affects only the speed of the search."""
    nodes = ensemble.trees.nodes[:20_000]
    nodes = nodes[(nodes["feature"] > LEAF) & (abs(nodes["threshold"]) < 1e30)]
    spreads = [nodes["threshold"][nodes["feature"] == j].std() / units[j] for j in set(nodes["feature"]) if units[j]]
    return float(np.median([spread for spread in spreads if spread > 0] or [1]).clip(1e-100, 1e100)) / 16

"""Closing in on each row's cheapest witness, by asking the search about one budget after another."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from paperlib.data.table import Table, same
from paperlib.ensemble import Ensemble
from paperlib.exact.layout import MISCLASSIFIED, ROBUST, UNKNOWN, index_of
from paperlib.exact.solver import Method, share_of_limits
from paperlib.threats.allowed import ROUNDING

NARROW = 0.97  # bisection ends where the lower bound is this share of the upper one
PROOF_SHARE = 0.8  # of a row's limits, for ruling out anything better. If that fails, the rest tightens the bound.
HEAD_LEAD = 1e-5  # of a probability


def clear_lead(ensemble: Ensemble) -> float:
    """A lead that no rounding can overturn."""
    return 2 * index_of(ensemble).rounding if ensemble.trees.head is None else HEAD_LEAD


def just_below(cost: np.ndarray, is_summed: bool, is_count: bool) -> np.ndarray:
    """The largest budget that cannot pay `cost`. An infinite cost gives an infinite budget."""
    if is_count:
        return cost - 1
    return np.where(cost < np.inf, np.nextafter(cost * (1 - ROUNDING) if is_summed else cost, -np.inf), np.inf)


class Bounds(ABC):
    """What is known of a block of rows: no witness costs less than `lower`, and the one in `best` costs `upper`."""

    most = np.inf  # no witness may cost more
    resolution: np.ndarray | float = 0.0  # a gap this small is not worth halving

    def __init__(
        self, ensemble: Ensemble, table: Table, tasks: np.ndarray, clock: np.ndarray, is_summed: bool, is_count: bool
    ) -> None:
        """With `is_count`, a cost is the number of columns that change."""
        self.ensemble, self.table, self.tasks, self.clock = ensemble, table, tasks, clock
        self.is_summed, self.is_count = is_summed, is_count
        self.lower = np.full(len(table), float(is_count))  # some column has to change
        self.upper, self.best = np.full(len(table), np.inf), table.values.copy()
        self.is_tied = np.zeros(len(table), bool)

    @abstractmethod
    def solve(self, rows: np.ndarray, tasks: np.ndarray, methods: Sequence[Method]) -> tuple[np.ndarray, np.ndarray]:
        """Search some rows, each with its task's own budget, and give the witnesses and their costs."""

    def bisect(self, method: Method, *, persists: bool) -> None:
        """Halve the gap between the bounds, and once it is narrow rule out anything cheaper than the witness.

        At a budget that the method cannot settle, a row stops, or if it `persists` turns to smaller ones.
        """
        too_hard = np.where(self.upper < np.inf, np.inf, self.most if self.most < np.inf else 0)
        while len(rows := self.open_rows(self.lower < NARROW * too_hard)):
            lower, upper = self.lower[rows], np.minimum(self.upper[rows], too_hard[rows])
            if self.is_count:  # `lower` is a count that has not been ruled out
                budget = (lower + upper - 1) // 2
            else:
                resolution = np.broadcast_to(self.resolution, len(self.table))[rows]
                is_wide = (lower < NARROW * upper - resolution) | (upper < self.upper[rows])
                budget = np.where(is_wide, lower / 2 + upper / 2, self._just_below(upper))
            answer = self.probe(rows, budget, [method], share=0.5)
            too_hard[rows] = np.where(answer == UNKNOWN, budget * persists, too_hard[rows])
            too_hard[rows[answer == MISCLASSIFIED]] = 0

    def undercut(self, methods: Sequence[Method], share: float) -> None:
        """Look for the cheapest witness under each row's best, with this share of what is left of its limits."""
        if len(rows := self.open_rows()):
            self.probe(rows, self._just_below(self.upper[rows]), methods, share, minimises=True)

    def open_rows(self, among: np.ndarray | bool = True) -> np.ndarray:
        """The rows that have a gap, and something left of their limits."""
        has_time = (self.tasks["nodes"] > 0) & (self.tasks["seconds"] > 0) & (self.clock[0] < np.inf)
        return np.flatnonzero(among & has_time & (self.lower < self.upper))

    def probe(
        self, rows: np.ndarray, budget: np.ndarray, methods: Sequence[Method], share: float, minimises: bool = False
    ) -> np.ndarray:
        """Ask about one budget for each of the rows, and give the answers."""
        tasks = self.tasks[rows]
        tasks["budget"], tasks["minimises"] = budget, minimises
        with share_of_limits(tasks, share):
            self.note(rows, tasks, *self.solve(rows, tasks, methods))
        self.tasks["nodes"][rows], self.tasks["seconds"][rows] = tasks["nodes"], tasks["seconds"]
        self.tasks["is_too_large"][rows] = tasks["is_too_large"]
        return np.asarray(tasks["answer"])

    def note(self, rows: np.ndarray, tasks: np.ndarray, witness: np.ndarray, cost: np.ndarray) -> None:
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
        return np.minimum(just_below(cost, self.is_summed, self.is_count), self.most)

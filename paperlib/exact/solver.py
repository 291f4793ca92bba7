"""Which method searches a row, and when: the plain search briefly, then the local search, then the one with tolls."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

import numpy as np

from paperlib.data.table import Table
from paperlib.ensemble import Ensemble
from paperlib.exact.all_classes import scores_for, search_all_classes
from paperlib.exact.layout import (
    BEAT_ALL,
    MISCLASSIFIED,
    OVERTAKE,
    TASK,
    UNKNOWN,
    VULNERABLE,
    index_of,
    pack_moves,
    workspace_for,
)
from paperlib.exact.local import Walker, walk, walker_for
from paperlib.exact.pruning import Pruned, pruned_for
from paperlib.exact.reach import lanes_for
from paperlib.exact.search import search_rows
from paperlib.exact.toll_search import search_with_tolls
from paperlib.threats.allowed import ROUNDING, AllowedMoves
from paperlib.threats.validation import require

NO_LIMIT = 2**62  # of nodes
# The plain search settles most rows in a few nodes. Its bound is good in a box, and poor under a summed budget.
PLAIN_NODES, PLAIN_NODES_SUMMED = 200, 20
# A row that the tolls do not settle in this many nodes is worth a more patient local search, before they try again.
BRIEF_NODES, PATIENCE, LONG_PATIENCE = 3000, 2, 20


def new_tasks(own: np.ndarray, timeout: float | None, max_nodes: int | None) -> np.ndarray:
    """A task for each row, whose class is `own`, with the limits on its search."""
    require(timeout is None or timeout > 0, "timeout is a number of seconds above 0, or None", timeout)
    require(max_nodes is None or max_nodes >= 0, "max_nodes is a count, or None", max_nodes)
    tasks = np.zeros(len(own), TASK)
    tasks["own"] = own
    tasks["seconds"] = math.inf if timeout is None else timeout
    tasks["nodes"] = NO_LIMIT if max_nodes is None else min(max_nodes, NO_LIMIT)
    return tasks


def aim_at(tasks: np.ndarray, ensemble: Ensemble, goal: int | None) -> None:
    """Let only the class `goal` win. Between two classes, that is the same as overtaking the other."""
    if goal is not None and len(ensemble.classes_) > 2:
        tasks["aim"], tasks["target"] = BEAT_ALL, goal


class Solver:
    """The search on one block of rows and their allowed moves. With `summed`, the columns share a task's budget."""

    def __init__(
        self, ensemble: Ensemble, table: Table, allowed: AllowedMoves, clock: np.ndarray, summed: bool
    ) -> None:
        self.ensemble, self.trees, self.index, self.clock = ensemble, ensemble.trees, index_of(ensemble), clock
        self.moves = pack_moves(table, allowed)
        self.workspace = workspace_for(self.trees, self.index, self.moves, summed, allowed.max_changes)
        self.is_shared = summed or allowed.max_changes < math.inf  # whether the columns share a budget or a cap
        self.lanes = lanes_for(self.trees, self.index, self.moves)
        self.witness = table.values.copy()

    def solve(self, tasks: np.ndarray, methods: Sequence[Method]) -> np.ndarray:
        """Write each row's answer, and give the witnesses. A row without one comes back as it was.

        Each method gets the pairs of a row and a target class that those before it have left open.
        """
        if (tasks["aim"] == OVERTAKE).all():
            targets = self._targets(tasks["own"])
        else:
            targets, methods = tasks["target"][:, None].copy(), [Solver.with_all_classes]
        is_open = np.ones(targets.shape, bool)
        tasks["row"], tasks["cost"], tasks["answer"] = np.arange(len(tasks)), np.inf, UNKNOWN
        for method in methods:
            for rank in range(targets.shape[1]):
                rows = np.flatnonzero(is_open[:, rank])
                if len(rows):
                    part = tasks[rows]
                    part["target"] = targets[rows, rank]
                    method(self, part)
                    tasks[rows], is_open[rows, rank] = part, part["answer"] == UNKNOWN
                    is_open[rows[(part["answer"] == VULNERABLE) | (part["answer"] == MISCLASSIFIED)]] = False
        tasks["answer"][is_open.any(axis=1)] = UNKNOWN
        return self.witness

    def _targets(self, own: np.ndarray) -> np.ndarray:
        """Each row's other classes, from the highest score down."""
        if len(self.trees.base) == 2:
            return 1 - own[:, None]
        order = np.argsort(-self.ensemble.scores(self.moves.x), axis=1, kind="stable")
        return order[order != own[:, None]].reshape(len(own), -1)

    def plainly(self, tasks: np.ndarray, most: int | None = None) -> None:
        """The plain search, for at most some of the tasks' nodes."""
        most = (PLAIN_NODES_SUMMED if self.is_shared else PLAIN_NODES) if most is None else most
        with _at_most(tasks, most):
            search_rows(self.trees, self.index, self.moves, tasks, self.clock, self.lanes, self.workspace, self.witness)

    def locally(self, tasks: np.ndarray, patience: float = PATIENCE, seed: int = 0) -> None:
        """The local search, which can find a witness but not rule one out.

        It gives up after `patience` steps without progress, times the square root of the number of variables.
        """
        for task in self._set_up_each(tasks):
            witness = self.witness[task["row"]]
            steps = math.ceil(min(patience * self.workspace.tally[0]["moving"] ** 0.5, NO_LIMIT))
            walk(self.trees, self.moves, task, self.clock, self.workspace, self._walker, witness, steps, seed)

    def with_tolls(self, tasks: np.ndarray, most: int = NO_LIMIT) -> None:
        """The search with tolls, for at most some of the tasks' nodes."""
        with _at_most(tasks, most):
            for task in self._set_up_each(tasks):
                witness = self.witness[task["row"]]
                search_with_tolls(self.trees, self.moves, task, self.clock, self.workspace, self._pruned, witness)

    def with_all_classes(self, tasks: np.ndarray) -> None:
        """The one method for the aims in which more than two classes' scores matter."""
        leads, scores = tasks["lead"].copy(), scores_for(self.trees)
        tasks["lead"][tasks["aim"] != BEAT_ALL] = -np.inf  # setting up knows only leads between two classes
        for task in self._set_up_each(tasks, even_if_spent=True):
            task["lead"] = leads[np.searchsorted(tasks["row"], task["row"])]
            scratch = self.workspace, self._pruned, scores
            search_all_classes(
                self.trees, self.index, self.moves, task, self.clock, *scratch, self.witness[task["row"]]
            )
        tasks["lead"] = np.maximum(tasks["lead"], leads)

    def _set_up_each(self, tasks: np.ndarray, even_if_spent: bool = False) -> Iterator[np.void]:
        """Each task that has some of its limits left and that the plain bound leaves open, with its problem set up."""
        tasks["answer"] = UNKNOWN
        for i in np.flatnonzero(((tasks["nodes"] > 0) & (tasks["seconds"] > 0)) | even_if_spent):
            self.plainly(tasks[i : i + 1], most=0)
            if self.clock[0] == math.inf:
                return
            if tasks[i]["answer"] == UNKNOWN:
                yield tasks[i]

    @cached_property
    def _walker(self) -> Walker:
        return walker_for(self.workspace)

    @cached_property
    def _pruned(self) -> Pruned:
        return pruned_for(self.workspace)


@contextmanager
def share_of_limits(tasks: np.ndarray, share: float) -> Iterator[None]:
    """Hold back all but this share of what is left of each task's limits."""
    kept_nodes = (tasks["nodes"] * (1 - share)).astype(np.int64)
    kept_seconds = tasks["seconds"] * (1 - share) if share < 1 else 0.0
    tasks["nodes"], tasks["seconds"] = tasks["nodes"] - kept_nodes, tasks["seconds"] * share
    yield
    tasks["nodes"], tasks["seconds"] = tasks["nodes"] + kept_nodes, tasks["seconds"] + kept_seconds


@contextmanager
def _at_most(tasks: np.ndarray, nodes: int) -> Iterator[None]:
    """Hold back all but this many of each task's nodes."""
    kept = np.maximum(tasks["nodes"] - nodes, 0)
    tasks["nodes"] -= kept
    yield
    tasks["nodes"] += kept


Method = Callable[[Solver, np.ndarray], None]
WITH_TOLLS: Sequence[Method] = (
    partial(Solver.with_tolls, most=BRIEF_NODES),
    partial(Solver.locally, patience=LONG_PATIENCE),
    Solver.with_tolls,
)
ALL_METHODS: Sequence[Method] = (Solver.plainly, Solver.locally, *WITH_TOLLS)


def solve_within_budget(
    ensemble: Ensemble,
    table: Table,
    allowed: AllowedMoves,
    tasks: np.ndarray,
    clock: np.ndarray,
    methods: Sequence[Method],
) -> np.ndarray:
    """`Solver.solve`, with the threat's own budget for every task."""
    tasks["budget"] = whole_budget(table, allowed)
    # With no budget, the costs need adding up only to find the cheapest witness.
    summed = allowed.is_summed and (allowed.budget < math.inf or bool(tasks["minimises"].any()))
    return Solver(ensemble, table, allowed, clock, summed).solve(tasks, methods)


def whole_budget(table: Table, allowed: AllowedMoves) -> float:
    """The threat's budget, with a margin for rounding."""
    budget = allowed.budget
    if allowed.whole and allowed.power:  # floats may overstate a move between very large integers
        budget = (budget ** (1 / allowed.power) + (table.resolution() / allowed.unit).sum()) ** allowed.power
    return budget * (1 + ROUNDING)

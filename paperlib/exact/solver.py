"""Which method searches a row, and when: the plain search briefly, then the local search, then the one with tolls."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

import numpy as np

from paperlib.data.table import Table
from paperlib.ensemble import Ensemble
from paperlib.exact.layout import (
    BEAT_ALL,
    MISCLASSIFIED,
    OVERTAKE,
    TASK,
    UNKNOWN,
    VULNERABLE,
    Index,
    index_of,
    pack_moves,
    workspace_for,
)
from paperlib.exact.local import Walker, walk, walker_for
from paperlib.exact.pruning import Pruned, pruned_for
from paperlib.exact.reach import lanes_for
from paperlib.exact.relaxation import Scores, scores_for
from paperlib.exact.search import search_rows
from paperlib.exact.toll_search import search_with_tolls
from paperlib.exact.unfolding import unfold, unfolder_for
from paperlib.head import no_head
from paperlib.threats.allowed import ROUNDING, AllowedMoves
from paperlib.threats.validation import require

NO_LIMIT = 2**62  # of nodes
# The plain search settles most rows in a few nodes. Its bound is good in a box, and poor under a summed budget.
PLAIN_NODES, PLAIN_NODES_SUMMED = 200, 20
# A row that the tolls do not settle in this many nodes is worth a more patient local search, before they try again.
BRIEF_NODES, PATIENCE, LONG_PATIENCE = 3000, 2, 20
MAX_COPIES = 8  # trees are unfolded for each row if, written out in full, they would have so many times their nodes
LONGEST_TRAIL = 2**22  # for one such row, whose search then takes about a gigabyte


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
        self.ensemble, self.trees, self.index, self.clock = ensemble, ensemble.trees.headless, index_of(ensemble), clock
        self.moves, self.summed, self.cap = pack_moves(table, allowed), summed, allowed.max_changes
        self.is_shared = summed or allowed.max_changes < math.inf  # whether the columns share a budget or a cap
        self.witness = table.values.copy()
        self.head = ensemble.trees.head  # or one without units, where several sums matter for another reason
        self.unfolds = self.index.size > MAX_COPIES * len(self.trees.nodes)
        if self.unfolds:  # the room grows with the trails
            size = min(32 * len(self.trees.roots), LONGEST_TRAIL)
            self.index = self.index._replace(size=size, total_depth=4 * size)
        self.lanes = lanes_for(self.trees, self.index, self.moves, not self.unfolds)
        self.workspace = workspace_for(self.trees, self.index, self.moves, summed, self.cap)

    def _make_room(self, index: Index) -> None:
        """New scratch space for longer or deeper trails. Those that are written stay, unless they need more room."""
        if index.size > self.index.size:
            self.lanes = lanes_for(self.trees, index, self.moves, together=False)
        self.index, self.workspace = index, workspace_for(self.trees, index, self.moves, self.summed, self.cap)
        for name in ("_walker", "_pruned", "_scores"):
            vars(self).pop(name, None)

    def solve(self, tasks: np.ndarray, methods: Sequence[Method]) -> np.ndarray:
        """Write each row's answer, and give the witnesses. A row without one comes back as it was.

        Each method gets the pairs of a row and a target class that those before it have left open.
        """
        overtakes = (tasks["aim"] == OVERTAKE).all()
        targets = self._targets(tasks["own"]) if overtakes else tasks["target"][:, None].copy()
        if self.head is None and not overtakes:
            self.head = no_head(len(self.trees.base), self.trees.single, self.index.rounding)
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
        if self.ensemble.trees.n_scores == 2:
            return 1 - own[:, None]
        order = np.argsort(-self.ensemble.scores(self.moves.x), axis=1, kind="stable")
        return order[order != own[:, None]].reshape(len(own), -1)

    def plainly(self, tasks: np.ndarray, most: int | None = None) -> None:
        """The plain search, for at most some of the tasks' nodes."""
        most = (PLAIN_NODES_SUMMED if self.is_shared else PLAIN_NODES) if most is None else most
        with _at_most(tasks, most):
            for part in self._unfolded(tasks) if self.unfolds else [tasks]:
                scratch = self.lanes, self.workspace, self._scores
                search_rows(self.trees, self.index, self.moves, part, self.clock, *scratch, self.witness)

    def _unfolded(self, tasks: np.ndarray) -> Iterator[np.ndarray]:
        """The tasks in runs, each with its trails written. One whose trail is too long loses all of its time."""
        unfolder, tasks["answer"] = unfolder_for(self.index, self.moves), UNKNOWN
        while len(tasks) and self.clock[0] < math.inf:
            part = tasks[: len(self.lanes.trails) if self.index.size < LONGEST_TRAIL else 1]
            if (total_depth := unfold(self.trees, self.moves, part, self.lanes, unfolder)) > self.index.total_depth:
                self._make_room(self.index._replace(total_depth=2 * total_depth))
            if total_depth >= 0:
                yield part
            elif self.index.size < LONGEST_TRAIL:
                self._make_room(self.index._replace(size=min(2 * self.index.size, LONGEST_TRAIL)))
                continue
            else:
                part["seconds"], part["is_too_large"] = 0, True
            tasks = tasks[len(part) :]

    def locally(self, tasks: np.ndarray, patience: float = PATIENCE, seed: int = 0) -> None:
        """The local search, which can find a witness but not rule one out.

        It gives up after `patience` steps without progress, times the square root of the number of variables.
        """
        for task in self._set_up_each(tasks):
            witness = self.witness[task["row"]]
            steps = math.ceil(min(patience * self.workspace.tally[0]["moving"] ** 0.5, NO_LIMIT))
            scratch = self.workspace, self._scores, self._walker
            walk(self.trees, self.moves, task, self.clock, *scratch, witness, steps, seed)

    def with_tolls(self, tasks: np.ndarray, most: int = NO_LIMIT) -> None:
        """The search with tolls, for at most some of the tasks' nodes."""
        with _at_most(tasks, most):
            for task in self._set_up_each(tasks):
                scratch = self.workspace, self._scores, self._pruned
                search_with_tolls(self.trees, self.moves, task, self.clock, *scratch, self.witness[task["row"]])

    def _set_up_each(self, tasks: np.ndarray) -> Iterator[np.void]:
        """Each task that has some of its limits left and that the plain bound leaves open, with its problem set up."""
        tasks["answer"] = UNKNOWN
        for i in np.flatnonzero((tasks["nodes"] > 0) & (tasks["seconds"] > 0)):
            self.plainly(tasks[i : i + 1], most=0)
            if self.clock[0] == math.inf:
                return
            if tasks[i]["answer"] == UNKNOWN and tasks[i]["seconds"] > 0:
                yield tasks[i]

    @cached_property
    def _scores(self) -> Scores | None:
        return None if self.head is None else scores_for(self.head, self.workspace)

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

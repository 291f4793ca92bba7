"""Which method searches a row, and when: branch and bound briefly, then tabu search, then the Lagrangian search."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from treeproof.exact.driver.packing import packed, plain_trees
from treeproof.exact.driver.tasks import NO_LIMIT, at_most_nodes, has_limits_left
from treeproof.exact.kernel.branch_and_bound import search_rows
from treeproof.exact.kernel.lagrangian_search import lagrangian_search
from treeproof.exact.kernel.layout import (
    MISCLASSIFIED,
    OVERTAKE,
    UNKNOWN,
    VULNERABLE,
    SplitIndex,
    index_of,
    workspace_for,
)
from treeproof.exact.kernel.pruning import Pruned, pruned_for
from treeproof.exact.kernel.reach import lanes_for
from treeproof.exact.kernel.relaxation import SumRanges, sum_ranges_for
from treeproof.exact.kernel.rungs import Ladders, ladders_for
from treeproof.exact.kernel.tabu_search import TabuState, tabu_search, tabu_state_for
from treeproof.exact.kernel.unfolding import unfold, unfolder_for
from treeproof.model.ensemble import Ensemble
from treeproof.model.head import no_head
from treeproof.tables.table import Table
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.variables import ROUNDING

# Branch and bound settles most rows in a few nodes. Its bound is good in a box, and poor under a summed budget.
BRANCHING_NODES, BRANCHING_NODES_SUMMED = 200, 20
# A row that the Lagrangian search leaves open after this many nodes first gets a more patient tabu search.
BRIEF_NODES, PATIENCE, LONG_PATIENCE, GREAT_PATIENCE = 3000, 2, 20, 300
NODES_A_STEP = 25  # of that patience, where branch and bound stands in for the tabu search
MAX_COPIES = 8  # trees are unfolded for each row if, written out in full, they would have so many times their nodes
LONGEST_TRAIL = 2**22  # for one such row, whose search then takes about a gigabyte


class Solver:
    """The search on one block of rows and their allowed moves. With `summed`, the columns share a task's budget."""

    def __init__(
        self,
        ensemble: Ensemble,
        table: Table,
        allowed: AllowedMoves,
        clock: np.ndarray,
        summed: bool,
        budgets: np.ndarray,
    ) -> None:
        self.ensemble, self.index, self.clock, self.rows = ensemble, index_of(ensemble), clock, table.values
        self.trees, self.allowed = plain_trees(ensemble, len(table.columns)), allowed
        self.moves, self.ties = packed(ensemble, table, allowed._replace(is_summed=summed), budgets)
        self.summed, self.cap = summed, allowed.max_changes
        self.n_cells = 0 if self.ties is None else len(self.ties.cells) + 2 * len(self.ties.variables)
        self.is_shared = summed or allowed.max_changes < math.inf  # whether the columns share a budget or a cap
        self.witness = self.moves.x.copy()
        self.head = ensemble.trees.head  # or one without units, where several sums matter for another reason
        self.unfolds = self.index.size > MAX_COPIES * len(self.trees.nodes)
        if self.unfolds:  # the room grows with the trails
            size = min(32 * len(self.trees.roots), LONGEST_TRAIL)
            self.index = self.index._replace(size=size, total_depth=4 * size)
        self.lanes = lanes_for(self.trees, self.index, self.moves, not self.unfolds)
        self.workspace = workspace_for(self.trees, self.index, self.moves, summed, self.cap, self.n_cells)
        if self.ties is not None:
            cells = np.empty(len(self.workspace.options), self.ties.cells.dtype)
            self.ties = self.ties._replace(cells=cells, point=np.empty(self.witness.shape[1]))

    def _make_room(self, index: SplitIndex) -> None:
        """New scratch space for longer or deeper trails. Those that are written stay, unless they need more room."""
        if index.size > self.index.size:
            self.lanes = lanes_for(self.trees, index, self.moves, together=False)
        self.index, self.workspace = (
            index,
            workspace_for(self.trees, index, self.moves, self.summed, self.cap, self.n_cells),
        )
        for name in ("_tabu", "_pruned", "_ranges"):
            vars(self).pop(name, None)

    def solve(self, tasks: np.ndarray, methods: Sequence[Method]) -> np.ndarray:
        """Write each row's answer, and give the witnesses. A row without one comes back as it was.

        Each method gets the pairs of a row and a target class that those before it have left open.
        """
        overtakes = (tasks["aim"] == OVERTAKE).all()
        targets = self._targets(tasks["own"]) if overtakes else tasks["target"][:, None].copy()
        if self.head is None and not overtakes:
            self.head = no_head(len(self.trees.base), self.trees.float32, self.index.rounding)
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
        # The search knows a derived value only to within an option.
        return self.allowed.followed(self.rows, self.witness[:, : self.rows.shape[1]])

    def _targets(self, own: np.ndarray) -> np.ndarray:
        """Each row's other classes, from the highest score down."""
        if self.ensemble.trees.n_scores == 2:
            return 1 - own[:, None]
        order = np.argsort(-self.ensemble.scores(self.rows), axis=1, kind="stable")
        return order[order != own[:, None]].reshape(len(own), -1)

    def branch_and_bound(self, tasks: np.ndarray, most: int | None = None) -> None:
        """Branch and bound on each tree's best leaf, for at most `most` of each task's nodes."""
        most = (BRANCHING_NODES_SUMMED if self.is_shared else BRANCHING_NODES) if most is None else most
        with at_most_nodes(tasks, most):
            for part in self._unfolded(tasks) if self.unfolds else [tasks]:
                scratch = self.lanes, self.workspace, self._ranges, self.ties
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

    def tabu_search(self, tasks: np.ndarray, patience: float = PATIENCE, seed: int = 0) -> None:
        """Look for a witness. This cannot rule one out.

        It gives up after `patience` steps without progress, times the square root of the number of variables.
        It moves one variable at a time, which formulas do not allow, so with those a short branching takes its place.
        """
        if self.ties is not None:
            return self.branch_and_bound(tasks, most=math.ceil(min(patience * NODES_A_STEP, NO_LIMIT)))
        for task in self._set_up_each(tasks):
            witness = self.witness[task["row"]]
            steps = math.ceil(min(patience * self.workspace.tally[0]["moving"] ** 0.5, NO_LIMIT))
            scratch = self.workspace, self._ranges, self._tabu
            tabu_search(self.trees, self.moves, task, self.clock, *scratch, witness, steps, seed)

    def lagrangian_search(self, tasks: np.ndarray, most: int = NO_LIMIT, by_rungs: bool = False) -> None:
        """Branch and bound on the Lagrangian bound, or on that of `rungs`, for at most `most` of each task's nodes."""
        with at_most_nodes(tasks, most):
            for task in self._set_up_each(tasks):
                scratch = self.workspace, self._ranges, self.ties, self._pruned, self._ladders if by_rungs else None
                lagrangian_search(self.trees, self.moves, task, self.clock, *scratch, self.witness[task["row"]])

    def _set_up_each(self, tasks: np.ndarray) -> Iterator[np.void]:
        """Each task that has some of its limits left and that the first bound does not settle, ready to search."""
        tasks["answer"] = UNKNOWN
        for i in np.flatnonzero(has_limits_left(tasks, self.clock)):
            self.branch_and_bound(tasks[i : i + 1], most=0)
            if self.clock[0] == math.inf:
                return
            if tasks[i]["answer"] == UNKNOWN and tasks[i]["seconds"] > 0:
                yield tasks[i]

    @cached_property
    def _ranges(self) -> SumRanges | None:
        return None if self.head is None else sum_ranges_for(self.head, self.workspace)

    @cached_property
    def _tabu(self) -> TabuState:
        return tabu_state_for(self.workspace)

    @cached_property
    def _pruned(self) -> Pruned:
        return pruned_for(self.workspace)

    @cached_property
    def _ladders(self) -> Ladders | None:
        """None if the trees share nodes, since what a path has paid for is then not known from its last node."""
        if self.unfolds or self.index.size > len(self.trees.nodes):
            return None
        return ladders_for(self.trees, np.isnan(self.moves.low).any(axis=0), self.workspace)


Method = Callable[[Solver, np.ndarray], None]
LAGRANGIAN_METHODS: Sequence[Method] = (
    partial(Solver.lagrangian_search, most=BRIEF_NODES),
    partial(Solver.tabu_search, patience=LONG_PATIENCE),
    Solver.lagrangian_search,
)
ALL_METHODS: Sequence[Method] = (Solver.branch_and_bound, Solver.tabu_search, *LAGRANGIAN_METHODS)
# For one hard row on trees of differences, where a good witness spares more nodes than a patient search for it takes.
RUNG_METHODS: Sequence[Method] = (
    Solver.branch_and_bound,
    Solver.tabu_search,
    partial(Solver.lagrangian_search, most=BRIEF_NODES, by_rungs=True),
    partial(Solver.tabu_search, patience=GREAT_PATIENCE),
    partial(Solver.lagrangian_search, by_rungs=True),
)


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
    return Solver(ensemble, table, allowed, clock, summed, tasks["budget"]).solve(tasks, methods)


def solve_with_own_budgets(
    ensemble: Ensemble,
    table: Table,
    allowed: AllowedMoves,
    tasks: np.ndarray,
    clock: np.ndarray,
    methods: Sequence[Method] = ALL_METHODS,
) -> np.ndarray:
    """`Solver.solve`, on just the moves that each task's budget can pay for."""
    allowed = allowed.affordable(table, tasks["budget"].clip(0))
    return Solver(ensemble, table, allowed, clock, allowed.is_summed, tasks["budget"].clip(0)).solve(tasks, methods)


def whole_budget(table: Table, allowed: AllowedMoves) -> float:
    """The threat's budget, with a margin for rounding."""
    budget = allowed.budget
    if allowed.whole and allowed.power:  # floats may overstate a move between very large integers
        budget = (budget ** (1 / allowed.power) + (table.resolution() / allowed.unit).sum()) ** allowed.power
    return budget * (1 + ROUNDING)

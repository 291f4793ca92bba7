"""The local search that seeds `min_distance` and `verify`, as an attack of its own."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from treeproof._support.validation import is_finite, require
from treeproof.attacks.base import Attack
from treeproof.attacks.victim import Victim
from treeproof.exact.driver.bisection import CostBounds, nearest_witnesses
from treeproof.exact.driver.solver import Solver
from treeproof.exact.driver.tasks import new_tasks
from treeproof.exact.questions.verify import search_within
from treeproof.tables.table import Table
from treeproof.threats import Metric
from treeproof.types import Norm


@dataclass(kw_only=True)
class LocalSearch(Attack):
    """Move one column at a time, to and fro across the model's boundary, and keep the nearest example on the way.

    It is a tabu search over the stretches between the trees' thresholds. It reads the trees, and so makes no queries.

    Parameters
    ----------
    norm, scale, max_queries
        As for any `Attack`. With a `threat`, the first two only measure the result.
    threat : Changes, Ball, Box or Rules, optional
        Stay within this, which can change categories too. The example is then the cheapest that was found, in the
        threat's own cost, as for `cheapest`.
    patience : float, default 30
        A row's search ends after this many steps without a better example, times the square root of the number of
        columns that it can change.
    random_state : int, Generator or None, default 0
        Seeds the noise that varies the moves. A row's result does not depend on the other rows.
    n_jobs : int, default -1
        Threads over rows; -1 is one for each core.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import Box, attacks
    >>> model = DecisionTreeClassifier().fit([[0], [4]], [0, 1])
    >>> attacks.LocalSearch(norm=2).run(model, [[1]]).examples
    array([[3]])
    >>> attacks.LocalSearch(threat=Box({0: (0, 2)})).run(model, [[0], [1]]).success
    array([False,  True])
    """

    norm: Norm = field(default="inf", kw_only=False)
    patience: float = 30
    random_state: int | np.random.Generator | None = 0
    n_jobs: int | None = -1

    _needs_exact_trees = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(is_finite(self.patience) and self.patience > 0, "patience is a number above 0", self.patience)

    def search(self, victim: Victim) -> np.ndarray | Table:
        ensemble, table, labels = victim.ensemble, victim.table, victim.labels
        assert ensemble
        seed = int(np.random.default_rng(self.random_state).integers(2**62))
        walk, tasks = partial(Solver.tabu_search, patience=self.patience, seed=seed), new_tasks(labels, None, None)
        if self.threat is None:
            values, rows = table.values.copy(), victim.to_attack
            if len(rows):
                metric, strategy = Metric(self.norm), partial(CostBounds.without_proof, last=walk)
                found = nearest_witnesses(
                    ensemble, table.take(rows), metric, victim.units, tasks[rows], strategy, n_jobs=self.n_jobs
                )
                values[rows] = found[2]
            return values
        tasks["minimises"] = True
        return search_within(ensemble, table, self.threat, tasks, [walk], None, n_jobs=self.n_jobs)[1]

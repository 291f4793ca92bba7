"""The local search that seeds `min_distance` and `verify`, as an attack of its own."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np

from paperlib.attacks.base import Attack, AttackInput
from paperlib.data.table import Table
from paperlib.ensemble import Ensemble
from paperlib.exact.balls import BallSearch
from paperlib.exact.solver import Solver, new_tasks
from paperlib.exact.verify import search_within
from paperlib.threats import Metric, Threat, check_threat
from paperlib.threats.validation import is_finite, require
from paperlib.types import Norm, Scale


@dataclass(frozen=True)
class LocalSearch(Attack):
    """Move one column at a time, to and fro across the model's boundary, and keep the nearest example on the way.

    It is a tabu search over the stretches between the trees' thresholds. It reads the trees, and so makes no queries.

    Parameters
    ----------
    norm, scale
        As for a `Ball`. With a `threat`, they only measure the result.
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
    >>> from paperlib import Box, attacks
    >>> model = DecisionTreeClassifier().fit([[0], [4]], [0, 1])
    >>> attacks.LocalSearch(norm=2).run(model, [[1]]).examples
    array([[3]])
    >>> attacks.LocalSearch(threat=Box({0: (0, 2)})).run(model, [[0], [1]]).success
    array([False,  True])
    """

    norm: Norm = "inf"
    _: KW_ONLY
    scale: Scale = None
    threat: Threat | None = None
    patience: float = 30
    random_state: int | np.random.Generator | None = 0
    n_jobs: int | None = -1

    _needs_exact_trees = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require(is_finite(self.patience) and self.patience > 0, "patience is a number above 0", self.patience)
        if self.threat is not None:
            check_threat(self.threat)

    def _search(self, given: AttackInput) -> tuple[np.ndarray | Table, int]:
        ensemble, table, labels, units = given
        assert isinstance(ensemble, Ensemble)
        seed = int(np.random.default_rng(self.random_state).integers(2**62))
        walk, tasks = partial(Solver.locally, patience=self.patience, seed=seed), new_tasks(labels, None, None)
        if self.threat is None:
            values, rows = table.values.copy(), given.correct_rows()
            if len(rows):
                balls = BallSearch(ensemble, Metric(self.norm), units)
                values[rows] = balls.near(table.take(rows), tasks[rows], walk, n_jobs=self.n_jobs)
            return values, 0
        tasks["minimises"] = True
        return search_within(ensemble, table, self.threat, tasks, [walk], None, n_jobs=self.n_jobs)[1], 0

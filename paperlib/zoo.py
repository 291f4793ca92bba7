"""ZOO (Chen et al., 2017): descent along coordinates, with slopes estimated from the model's probabilities."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from paperlib.zoo_steps import BEGIN, CELL, JUDGE, PROBE, ROW, STEP, ZooSettings, attack_trees, for_running_rows
from treeproof.extend import (
    Attack,
    AttackInput,
    BlackBox,
    Ensemble,
    Table,
    is_finite,
    new_paths,
    over_rows,
    require,
    require_count,
)
from treeproof.types import Scale

TREE_BLOCK = 128  # rows that a thread takes at a time
BATCH_VALUES = 2_000_000  # numbers in one call of a black box's predict_proba
LARGEST = float(np.finfo(np.float32).max)  # the tree libraries refuse anything larger


@dataclass(frozen=True, kw_only=True)
class Zoo(Attack):
    """Minimise the squared L2 distance plus `c` times a hinge on the model's log-probabilities.

    Missing values, flags and categories stay, and whole numbers stay whole. A tree model is flat almost everywhere,
    so the default `h`, which is the paper's, seldom finds a slope on one: see `like_art`.

    Parameters
    ----------
    h, coordinates, learning_rate, solver
        Each iteration draws `coordinates` columns, measures their slopes over `h` to either side, and takes a step.
    max_iter, stop_early
        The iterations in a round, and whether to end one whose loss has not fallen for a tenth of them.
    search_steps, c
        The number of rounds, and the hinge's first weight. That grows tenfold until a round succeeds, then is bisected.
    loss, kappa
        What the hinge compares, and the lead in it that the new class must have.
    targeted, compound : bool
        Whether `y` holds the classes to reach, and whether each iteration adds all the noise so far again.
    scale, bounds
        Each column's unit, as for a `Ball`, and its range `(low, high)`: each a number, or one for each column.
    random_state, n_jobs
        The result depends on the seed, and not on the number of threads.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from paperlib import attacks
    >>> model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    >>> attacks.Zoo(h=0.2).run(model, [[0.4], [0.0]]).success
    array([ True, False])
    """

    h: float = 1e-4
    learning_rate: float = 0.01
    max_iter: int = 200
    search_steps: int = 9
    c: float = 0.01
    kappa: float = 0.0
    solver: Literal["adam", "newton"] = "adam"
    targeted: bool = False
    coordinates: int = 128
    stop_early: bool = True
    loss: Literal["log", "probability"] = "log"
    compound: bool = False
    scale: Scale = None
    bounds: tuple[ArrayLike, ArrayLike] | None = None
    random_state: int | np.random.Generator | None = None
    n_jobs: int | None = -1

    norm = 2

    def __post_init__(self) -> None:
        for name in ("h", "learning_rate", "c"):
            value = getattr(self, name)
            require(is_finite(value) and value > 0, f"ZOO's {name} is a finite number above 0", value)
        require(is_finite(self.kappa) and self.kappa >= 0, "ZOO's kappa is a finite number of at least 0", self.kappa)
        for name in ("max_iter", "search_steps", "coordinates"):
            require_count(getattr(self, name), f"ZOO's {name}", least=1)
        require(self.solver in ("adam", "newton"), "ZOO's solver is 'adam' or 'newton'", self.solver)
        require(self.loss in ("log", "probability"), "ZOO's loss is 'log' or 'probability'", self.loss)
        if self.compound and self.solver == "newton":
            raise ValueError("Newton steps need compound=False, so that the probes surround the current point.")
        super().__post_init__()

    @classmethod
    def like_art(cls, **changes: Any) -> Zoo:
        """The Adversarial Robustness Toolbox's variant, with settings that suit trees on columns in [0, 1].

        Parameters
        ----------
        **changes
            Any arguments of `Zoo`, which replace those settings.

        Returns
        -------
        Zoo
        """
        steps = {"h": 0.2, "learning_rate": 0.1, "max_iter": 20, "search_steps": 10, "c": 1e-3}
        variant = {"coordinates": 1, "loss": "probability", "compound": True}
        settings: dict[str, Any] = {**steps, **variant, **changes}
        return cls(**settings)

    def _search(self, given: AttackInput) -> tuple[np.ndarray, np.ndarray]:
        victim, table, labels, units = given
        settings, (low, high) = self._settings(len(units)), self._limits(table)
        seeds = np.random.default_rng(self.random_state).integers(2**63, size=len(table))
        best, queries = table.values.copy(), np.zeros(len(table), np.int64)

        def work(block: slice, clock: np.ndarray) -> None:
            values = table.values[block]
            rows, cells = np.zeros(len(values), ROW), np.zeros(values.shape, CELL)
            free = (units > 0) & np.isfinite(values)
            rows["label"], rows["random"], rows["free"] = labels[block], seeds[block], free.sum(axis=1)
            cells["origin"] = cells["best"] = values
            cells["unit"], cells["low"], cells["high"] = units, low[block], high[block]
            cells["grid"], cells["order"] = table.grid, np.argsort(~free, axis=1, kind="stable")
            if isinstance(victim, Ensemble) and victim.trees.head is None:
                attack_trees(settings, victim.trees, new_paths(victim.trees, len(units)), rows, cells, clock)
            else:
                _attack_in_batches(settings, victim, table.take(block), rows, cells)
            best[block], queries[block] = cells["best"], rows["queries"]

        if isinstance(victim, Ensemble):
            over_rows(work, len(table), n_jobs=self.n_jobs, block=TREE_BLOCK, progress=None)
        else:  # on this thread, since an unknown model may not be thread-safe
            size = max(1, BATCH_VALUES // (2 * settings.coordinates * len(units)))
            for first in range(0, len(table), size):
                work(slice(first, first + size), np.zeros(1))
        return best, queries

    def _settings(self, n_columns: int) -> ZooSettings:
        check_every = (self.max_iter // 10 or self.max_iter) if self.stop_early else 0
        return ZooSettings(
            float(self.h),
            float(self.learning_rate),
            float(self.kappa),
            float(self.c),
            int(self.max_iter),
            int(self.search_steps),
            int(min(self.coordinates, n_columns)),
            int(check_every),
            self.solver == "newton",
            self.loss == "log",
            bool(self.compound),
            bool(self.targeted),
        )

    def _limits(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        """Each value's range. A value that is already out of bounds may stay, but goes no further out."""
        n_columns = len(table.source.names)
        bounds = (-np.inf, np.inf) if self.bounds is None else self.bounds
        try:
            low, high = (np.array(side, float) for side in bounds)
            valid = {low.shape, high.shape} <= {(), (n_columns,)} and bool(np.all(low <= high))
        except (TypeError, ValueError):
            valid = False
        require(valid, "ZOO's bounds are (low, high) with low <= high, each a number or one for each column", bounds)
        low, high = (np.broadcast_to(side, n_columns)[table.origin].clip(-LARGEST, LARGEST) for side in (low, high))
        return table.round_inward(np.fmin(low, table.values), np.fmax(high, table.values))


def _attack_in_batches(
    s: ZooSettings, model: Ensemble | BlackBox, table: Table, rows: np.ndarray, cells: np.ndarray
) -> None:
    """Advance all rows together, so that each iteration calls the model only twice."""
    unused = np.empty((0, 0))
    rows["running"] = True
    for_running_rows(BEGIN, s, rows, cells, model.proba(table), unused)
    while len(running := np.flatnonzero(rows["running"])):
        owners = np.repeat(running, 2 * rows["chosen"][running])
        probes, points = np.empty((len(owners), cells.shape[1])), np.empty((len(running), cells.shape[1]))
        for_running_rows(PROBE, s, rows, cells, unused, probes)
        for_running_rows(STEP, s, rows, cells, model.proba(table.take(owners).moved(probes)), points)
        for_running_rows(JUDGE, s, rows, cells, model.proba(table.take(running).moved(points)), points)

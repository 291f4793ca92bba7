"""ZOO (Chen et al., 2017): descent along coordinates, with slopes estimated from the model's probabilities."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from paperlib import zoo_steps
from paperlib.zoo_steps import BEGIN, CELL, JUDGE, LEAST_PROBA, PROBE, ROW, STEP, ZooSettings, for_running_rows
from treeproof.attacks import Attack, Victim
from treeproof.extend import is_finite, new_paths, over_rows, require, require_count
from treeproof.types import Norm

TREE_BLOCK = 128  # rows that a thread takes at a time
BATCH_VALUES = 2_000_000  # numbers in one call of a black box's predict_proba
LARGEST = float(np.finfo(np.float32).max)  # the tree libraries refuse anything larger
LOSSES: dict[str, Callable] = {"log": lambda own, other: np.log(own) - np.log(other), "probability": np.subtract}


@dataclass(kw_only=True)
class Zoo(Attack):
    """Minimise the squared L2 distance plus `c` times a hinge on the model's log-probabilities.

    Missing values, flags and categories stay, and whole numbers stay whole. A tree model is flat almost everywhere,
    so the default `h`, which is the paper's, seldom finds a slope on one: see `like_art`.

    Parameters
    ----------
    h, coordinates, learning_rate, solver
        Each iteration draws `coordinates` columns, measures their slopes over `h` to either side, and takes a step.
        The solver is "adam", "newton" or your own ``solver(up, here, down, h, memory)``. That gets arrays of the
        objective at both probes and between them, and returns the steps, in learning rates and uphill. `memory` has
        the fields "t", "mean" and "square" for each, which are 0 when a descent starts.
    max_iter, stop_early
        The iterations in a round, and whether to end one whose loss has not fallen for a tenth of them.
    search_steps, c
        The number of rounds, and the hinge's first weight. That grows tenfold until a round succeeds, then is bisected.
    loss, kappa
        What the hinge compares, and the lead in it that the new class must have. Your own ``loss(own, other)`` gets
        the probabilities of the class to leave and of the class to reach, and is under 0 once that one leads.
    targeted, compound : bool
        Whether `y` holds the classes to reach, and whether each iteration adds all the noise so far again.
    scale, bounds
        Each column's unit, as for a `Ball`, and its range `(low, high)`: each a number, or one for each column.
    threat, max_queries
        As for any `Attack`. Each point that it asks about is first pulled into the threat.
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
    solver: Literal["adam", "newton"] | Callable[..., np.ndarray] = "adam"
    targeted: bool = False
    coordinates: int = 128
    stop_early: bool = True
    loss: Literal["log", "probability"] | Callable[..., np.ndarray] = "log"
    compound: bool = False
    bounds: tuple[ArrayLike, ArrayLike] | None = None
    n_jobs: int | None = -1
    norm: Norm = field(default=2, init=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("h", "learning_rate", "c"):
            value = getattr(self, name)
            require(is_finite(value) and value > 0, f"ZOO's {name} is a finite number above 0", value)
        require(is_finite(self.kappa) and self.kappa >= 0, "ZOO's kappa is a finite number of at least 0", self.kappa)
        for name in ("max_iter", "search_steps", "coordinates"):
            require_count(getattr(self, name), f"ZOO's {name}", least=1)
        for name, known in (("solver", ("adam", "newton")), ("loss", tuple(LOSSES))):
            value = getattr(self, name)
            require(value in known or callable(value), f"ZOO's {name} is a function or one of {known}", value)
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
        sizes = {"h": 0.2, "learning_rate": 0.1, "max_iter": 20, "search_steps": 10, "c": 1e-3}
        variant = {"coordinates": 1, "loss": "probability", "compound": True}
        settings: dict[str, Any] = {**sizes, **variant, **changes}
        return cls(**settings)

    def search(self, victim: Victim) -> np.ndarray:
        (n, d), best, trees = victim.values.shape, victim.values.copy(), victim.ensemble and victim.ensemble.trees
        settings, (low, high), units = self._settings(d), self._limits(victim), victim.units
        seeds = np.random.default_rng(self.random_state).integers(2**63, size=(n,))
        is_compiled = not (victim.threat or callable(self.solver) or callable(self.loss))

        def work(block: slice, clock: np.ndarray) -> None:
            values = victim.values[block]
            rows, cells = np.zeros(len(values), ROW), np.zeros(values.shape, CELL)
            free = (units > 0) & np.isfinite(values) & (low[block] < high[block] if victim.threat else True)
            rows["label"], rows["random"], rows["free"] = victim.labels[block], seeds[block], free.sum(axis=1)
            cells["origin"] = cells["best"] = values
            cells["unit"], cells["low"], cells["high"] = units, low[block], high[block]
            cells["grid"], cells["order"] = victim.table.grid, np.argsort(~free, axis=1, kind="stable")
            if is_compiled and trees and trees.head is None:
                zoo_steps.attack_trees(settings, trees, new_paths(trees, d), rows, cells, clock)
                victim.queries[block] = rows["queries"]
            else:
                self._in_batches(settings, victim, np.arange(n)[block], rows, cells)
            best[block] = cells["best"]

        if is_compiled and trees:
            over_rows(work, n, n_jobs=self.n_jobs, block=TREE_BLOCK, progress=None)
        else:  # on this thread, since an unknown model or function may not be thread-safe
            size = max(1, BATCH_VALUES // (2 * settings.coordinates * d))
            for first in range(0, n, size):
                work(slice(first, first + size), np.zeros(1))
        return best

    def _in_batches(self, s: ZooSettings, victim: Victim, at: np.ndarray, rows: np.ndarray, cells: np.ndarray) -> None:
        """Advance all the rows together, so that each iteration calls the model only twice. `at` is where they are."""

        def ask(points: np.ndarray, owners: np.ndarray) -> np.ndarray:
            """Pull the points into the threat, in place, and give each one's hinge, and whether it fools the model."""
            if victim.threat:
                points[:] = victim.project(points, at[owners])
            proba, labels = victim.predict_proba(points, at[owners]), rows["label"][owners]
            is_own = np.arange(proba.shape[1]) == labels[:, None]
            pair = np.array([proba[is_own], (proba * ~is_own).max(axis=1)]).clip(LEAST_PROBA)
            leads = (self.loss if callable(self.loss) else LOSSES[self.loss])(*(pair[::-1] if s.targeted else pair))
            return np.column_stack([np.maximum(leads + s.kappa, 0.0), (proba.argmax(axis=1) == labels) == s.targeted])

        unused = np.empty((0, 0))
        rows["running"] = True
        for_running_rows(BEGIN, s, rows, cells, ask(cells["origin"].copy(), np.arange(len(rows))), unused)
        while len(running := np.flatnonzero(rows["running"])):
            owners = np.repeat(running, 2 * rows["chosen"][running])
            probes, points = np.empty((len(owners), cells.shape[1])), np.empty((len(running), cells.shape[1]))
            for_running_rows(PROBE, s, rows, cells, unused, probes)
            answers = ask(probes, owners)
            if callable(self.solver):
                _take_own_steps(self.solver, s.h, rows, cells, answers[:, 0])
            for_running_rows(STEP, s, rows, cells, answers, points)
            for_running_rows(JUDGE, s, rows, cells, ask(points, running), points)

    def _settings(self, d: int) -> ZooSettings:
        check_every = (self.max_iter // 10 or self.max_iter) if self.stop_early else 0
        sizes = self.h, self.learning_rate, self.kappa, self.c
        counts = self.max_iter, self.search_steps, min(self.coordinates, d), check_every, self.max_queries or 2**62
        choices = self.solver == "adam", self.solver == "newton", self.loss == "log", self.compound, self.targeted
        return ZooSettings._make([*map(float, sizes), *map(int, counts), *map(bool, choices)])

    def _limits(self, victim: Victim) -> tuple[np.ndarray, np.ndarray]:
        """Each value's range. A value that is already out of bounds may stay, but goes no further out."""
        table, n_columns = victim.table, len(victim.table.source.names)
        bounds = (-np.inf, np.inf) if self.bounds is None else self.bounds
        try:
            low, high = (np.array(side, float) for side in bounds)
            valid = {low.shape, high.shape} <= {(), (n_columns,)} and bool(np.all(low <= high))
        except (TypeError, ValueError):
            valid = False
        require(valid, "ZOO's bounds are (low, high) with low <= high, each a number or one for each column", bounds)
        low, high = (np.broadcast_to(side, n_columns)[table.origin].clip(-LARGEST, LARGEST) for side in (low, high))
        low, high = table.round_inward(np.fmin(low, table.values), np.fmax(high, table.values))
        return (np.fmax(low, victim.low), np.fmin(high, victim.high)) if victim.threat else (low, high)


def _take_own_steps(solver: Callable, h: float, rows: np.ndarray, cells: np.ndarray, hinges: np.ndarray) -> None:
    """Set each chosen cell's `move` by the user's solver. The distance that other columns add is left out."""
    i, b = np.nonzero(rows["running"][:, None] & (np.arange(cells.shape[1]) < rows["chosen"][:, None]))
    chosen = i, cells["order"][i, b]
    noise, c, memory = cells["noise"][chosen], rows["c"][i], cells[["t", "mean", "square"]][chosen]
    up, down = (noise + h) ** 2 + c * hinges[::2], (noise - h) ** 2 + c * hinges[1::2]
    cells["move"][chosen] = moves = solver(up, noise**2 + c * rows["hinge"][i], down, h, memory)
    require(np.isfinite(moves).all(), "ZOO's solver returns finite steps", moves)
    cells[["t", "mean", "square"]][chosen] = memory

"""ZOO (Chen et al., 2017): descent along coordinates, with slopes estimated from the model's probabilities."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from paperlib.attacks import zoo_steps
from paperlib.attacks.black_box import BlackBox, as_victim
from paperlib.attacks.nearby import new_home
from paperlib.attacks.result import AttackResult, labels_of, replayed
from paperlib.attacks.zoo_steps import CELL, ROW, Settings
from paperlib.data.table import Table
from paperlib.ensemble import Ensemble
from paperlib.threads import over_rows
from paperlib.threats import Ball

TREE_BLOCK = 128  # rows that a thread takes at a time
BATCH_VALUES = 2_000_000  # numbers in one call of a black box's predict_proba
LARGEST = float(np.finfo(np.float32).max)  # the tree libraries refuse anything larger


@dataclass(frozen=True)
class Zoo:
    """Minimise the squared L2 distance plus `c` times a hinge on the model's log-probabilities.

    Each of `search_steps` rounds starts at the row with a new `c`. Each of a round's `max_iter` iterations moves
    `coordinates` columns, by slopes measured over `h` to either side. `scale` gives each column's unit, as for a
    `Ball`, and `bounds` is (low, high), each a number or one for each column of X.
    Missing values, flags and categories stay, and whole numbers stay whole.

    A tree model is flat almost everywhere, so the default `h`, which is the paper's, seldom finds a slope on one.
    """

    _: KW_ONLY
    h: float = 1e-4
    learning_rate: float = 0.01
    max_iter: int = 200
    search_steps: int = 9
    c: float = 0.01
    kappa: float = 0.0
    solver: str = "adam"  # or "newton"
    targeted: bool = False
    coordinates: int = 128
    stop_early: bool = True
    loss: str = "log"  # or "probability"
    compound: bool = False  # add all the noise so far again at each iteration
    scale: Any = None
    bounds: Any = None
    random_state: Any = None
    n_jobs: int | None = -1

    def __post_init__(self) -> None:
        for name in ("h", "learning_rate", "c", "kappa"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf or (value == 0 and name != "kappa"):
                least = "of at least 0" if name == "kappa" else "above 0"
                raise ValueError(f"ZOO's {name} is a finite number {least}, not {value!r}.")
        for name in ("max_iter", "search_steps", "coordinates"):
            if not isinstance(value := getattr(self, name), Integral) or value < 1:
                raise ValueError(f"ZOO's {name} is a whole number of at least 1, not {value!r}.")
        for name, known in (("solver", ("adam", "newton")), ("loss", ("log", "probability"))):
            if (value := getattr(self, name)) not in known:
                raise ValueError(f"ZOO's {name} is {known[0]!r} or {known[1]!r}, not {value!r}.")
        if self.compound and self.solver == "newton":
            raise ValueError("Newton steps need compound=False, so that the probes surround the current point.")
        Ball(0, scale=self.scale)  # checks the scale

    @classmethod
    def like_art(cls, **changes: Any) -> "Zoo":
        """The Adversarial Robustness Toolbox's variant, with settings that suit trees on columns in [0, 1]."""
        preset: dict[str, Any] = {
            "h": 0.2,
            "learning_rate": 0.1,
            "max_iter": 20,
            "search_steps": 10,
            "c": 1e-3,
        }
        preset.update(coordinates=1, loss="probability", compound=True)
        return cls(**preset | changes)

    def run(self, model: Any, X: Any, y: Any = None) -> AttackResult:
        """Move each row out of its class in `y`, or into it if `targeted`. Without `y`, flip the prediction."""
        if self.targeted and y is None:
            raise ValueError("A targeted attack needs y: the class that each row should be given.")
        victim, table = as_victim(model, X)
        labels, units = labels_of(victim, table, y), Ball(0, scale=self.scale).units(table)
        low, high = self._limits(table, len(table.source.names))
        seeds = np.random.default_rng(self.random_state).integers(2**63, size=len(table))
        settings = self._settings(len(units))
        best, queries = table.values.copy(), np.zeros(len(table), np.int64)

        def work(block: slice, clock: np.ndarray) -> None:
            rows, cells = _state(table.values[block], table.grid, units, low[block], high[block])
            rows["label"], rows["random"] = labels[block], seeds[block]
            if isinstance(victim, Ensemble):
                home = new_home(victim.trees, len(units))
                zoo_steps.attack_trees(settings, victim.trees, home, rows, cells, clock)
            else:
                _attack_in_batches(settings, victim, table.take(block), rows, cells)
            best[block], queries[block] = cells["best"], rows["queries"]

        if isinstance(victim, Ensemble):
            over_rows(work, len(table), n_jobs=self.n_jobs, block=TREE_BLOCK, progress=None)
        else:  # on this thread, since a stranger's model may not be safe on others
            size = max(1, BATCH_VALUES // (2 * settings.coordinates * len(units)))
            for first in range(0, len(table), size):
                work(slice(first, first + size), np.zeros(1))
        return replayed(victim, table, best, labels, queries, norm=2, units=units, targeted=self.targeted)

    def _settings(self, n_columns: int) -> Settings:
        check_every = (self.max_iter // 10 or self.max_iter) if self.stop_early else 0
        return Settings(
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

    def _limits(self, table: Table, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
        """Each value's range. A value that is already out of bounds may stay, but goes no further out."""
        bounds = (-np.inf, np.inf) if self.bounds is None else self.bounds
        try:
            low, high = (np.array(side, float) for side in bounds)
            valid = {low.shape, high.shape} <= {(), (n_columns,)} and bool(np.all(low <= high))
        except (TypeError, ValueError):
            valid = False
        if not valid:
            raise ValueError(
                "ZOO's bounds are (low, high) with low <= high, each a number or one for each column, "
                f"not {self.bounds!r}."
            )
        low, high = (np.broadcast_to(side, n_columns)[table.origin].clip(-LARGEST, LARGEST) for side in (low, high))
        return table.inward(np.fmin(low, table.values), np.fmax(high, table.values))


def _state(
    values: np.ndarray, grid: np.ndarray, units: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    rows, cells = np.zeros(len(values), ROW), np.zeros(values.shape, CELL)
    free = (units > 0) & np.isfinite(values)
    rows["free"], cells["order"] = free.sum(axis=1), np.argsort(~free, axis=1, kind="stable")
    cells["origin"] = cells["best"] = values
    cells["unit"], cells["low"], cells["high"], cells["grid"] = units, low, high, grid
    return rows, cells


def _attack_in_batches(s: Settings, model: BlackBox, table: Table, rows: np.ndarray, cells: np.ndarray) -> None:
    """All rows in step, with two calls of the model for each iteration."""
    zoo_steps.begin_all(s, rows, cells, model.chances(table))
    while len(live := np.flatnonzero(rows["running"])):
        owners = np.repeat(live, 2 * rows["chosen"][live])
        probes, points = np.empty((len(owners), cells.shape[1])), np.empty((len(live), cells.shape[1]))
        zoo_steps.probe_all(s, rows, cells, live, probes)
        zoo_steps.step_all(s, rows, cells, live, model.chances(table.take(owners).moved(probes)), points)
        zoo_steps.judge_all(s, rows, cells, live, model.chances(table.take(live).moved(points)), points)

"""The mixed-integer program of Kantchelian, Tygar and Joseph (2016), on the free solver HiGHS."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import optimize, sparse

from treeproof._support.highs import milp
from treeproof.attacks.base import Attack
from treeproof.attacks.victim import Victim
from treeproof.model.ensemble import Ensemble
from treeproof.model.leaves import Leaves, leaves_for, nearest_in
from treeproof.model.trees import require_one_sum
from treeproof.tables.table import Table
from treeproof.types import Norm

# The solver's tolerances are absolute, near 1e-6, so gains and costs are magnified. A win needs this much of a lead.
MAGNIFY, LEAD = 1e3, 1e-5


@dataclass(kw_only=True)
class Kantchelian(Attack):
    """Find the smallest change that alters a tree model's answer, to within the solver's tolerances.

    Parameters
    ----------
    norm, scale, threat, max_queries
        As for any `Attack`. It reads the trees, and so makes no queries. It moves only numbers, within the threat's
        ranges. Steps, formulas and budgets are no part of its program, and its point is pulled into those afterwards.
    timeout, max_nodes
        The solver's limits in seconds and nodes for each row and class, or None. It then gives its best point so far.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import attacks
    >>> attacks.Kantchelian().run(DecisionTreeClassifier().fit([[0], [4]], [0, 1]), [[1]]).distance
    array([2.])
    """

    norm: Norm = field(default="inf", kw_only=False)
    random_state: None = field(default=None, init=False, repr=False)
    timeout: float | None = 60
    max_nodes: int | None = None

    _needs_exact_trees = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.timeout is not None and not self.timeout >= 0:  # HiGHS would ignore it, and run without a limit
            raise ValueError(f"timeout is a number of seconds, or None, not {self.timeout!r}.")

    def search(self, victim: Victim) -> np.ndarray:
        assert victim.ensemble
        require_one_sum(victim.ensemble.trees, "Kantchelian's attack", "min_distance")
        values = victim.values.copy()
        for i in victim.to_attack.tolist():
            values[i] = self._nearest(victim.ensemble, victim, i)
        return victim.project(values, outward=True)

    def _nearest(self, ensemble: Ensemble, victim: Victim, i: int) -> np.ndarray:
        table, x, own, units, base = victim.table, victim.values[i], victim.labels[i], victim.units, ensemble.trees.base
        leaves = leaves_for(ensemble.trees, x, units).within(victim.low[i], victim.high[i])
        program = _EvasionProgram(leaves, table, x, units, float(self.norm))
        best, least = x, math.inf
        for target in sorted(set(range(len(base))) - {own}):
            need = base[own] - base[target] + LEAD * (target > own)  # the first class wins a tie
            deadline = time.monotonic() + (math.inf if self.timeout is None else self.timeout)
            cost, point = program.solve(leaves.gain(own, target), need, deadline, self.max_nodes)
            # The solver's point may be a tie that the model's rounding breaks the other way.
            if point is not None and ensemble.predict_encoded(point[None])[0] == own:
                cost, point = program.solve(leaves.gain(own, target), need + LEAD, deadline, self.max_nodes)
            if point is not None and cost < least:
                best, least = point, cost
        return best


class _EvasionProgram:
    """The program for one row. Its variables come in three runs.

    First is a continuous one for each leaf, which says whether the new point is in it. Then comes the L-infinity
    distance. Last is a binary one for each threshold of each column, which says whether the point is at or under it.
    """

    def __init__(self, leaves: Leaves, table: Table, x: np.ndarray, units: np.ndarray, norm: float) -> None:
        self.x, self.n_leaves = x, len(leaves.tree)
        self.constraints: list[tuple[Any, Any, float, float]] = []  # variables, coefficients, and both bounds
        self.cells: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # a column's variables, and its cells' values
        self.objective = [0.0] * self.n_leaves + [float(norm == math.inf)]
        self.trees = np.split(np.arange(self.n_leaves), np.flatnonzero(np.diff(leaves.tree)) + 1)
        self.constraints += [(tree, 1, 1, 1) for tree in self.trees]
        for j in range(len(x)):
            cuts = np.setdiff1d([leaves.low[:, j], leaves.high[:, j]], [-np.inf, np.inf])
            if len(cuts):
                under = len(self.objective) + np.arange(len(cuts))
                self._add_column(table, j, cuts, under, units[j], norm)
                self._link_leaves(leaves.low[:, j], leaves.high[:, j], cuts, under)

    def _add_column(self, table: Table, j: int, cuts: np.ndarray, under: np.ndarray, unit: float, norm: float) -> None:
        """The thresholds cut column j into cells. Add the cost of moving to the nearest value of each."""
        low, high = np.full((2, len(cuts) + 1, len(self.x)), [[[-np.inf]], [[np.inf]]])
        low[1:, j], high[:-1, j] = cuts, cuts
        points, exists = nearest_in(table, self.x, low, high)
        self.cells[j] = under, points[:, j]
        move = np.where(exists, abs(points[:, j] - self.x[j]) / unit, 0)
        cost = MAGNIFY * np.where(move > 0, move ** (1 if norm == math.inf else norm), 0)
        # The point is in cell i when under[i] - under[i - 1] is 1. That is forbidden if the dtype has no value there.
        self.constraints += [(under[i - 1 : i + 1], [-1, 1], 0, exists[i]) for i in range(1, len(cuts))]
        self.constraints += [(under[:1], 1, 0, exists[0]), (under[-1:], 1, not exists[-1], 1)]
        if norm == math.inf:
            self.constraints.append(([*under, self.n_leaves], [*np.diff(cost), 1], cost[-1], math.inf))
        self.objective += list(-np.diff(cost) * (norm != math.inf))

    def _link_leaves(self, low: np.ndarray, high: np.ndarray, cuts: np.ndarray, under: np.ndarray) -> None:
        """The point can be in a leaf that lies under a threshold only if it is under it too, and likewise over it."""
        for tree in self.trees:
            for cut in np.unique(high[tree][high[tree] < np.inf]):
                below, threshold = tree[high[tree] <= cut], under[cuts.searchsorted(cut)]
                self.constraints.append(([*below, threshold], [1] * len(below) + [-1], -math.inf, 0))
            for cut in np.unique(low[tree][low[tree] > -np.inf]):
                self.constraints.append(([*tree[low[tree] >= cut], under[cuts.searchsorted(cut)]], 1, -math.inf, 1))

    def solve(
        self, gain: np.ndarray, need: float, deadline: float, max_nodes: int | None
    ) -> tuple[float, np.ndarray | None]:
        """The least cost at which the leaves' `gain` adds up to `need`, and that point, or None if none is found."""
        rows = [*self.constraints, (np.arange(self.n_leaves), MAGNIFY * gain, MAGNIFY * need, math.inf)]
        variables, coefficients, least, most = zip(*rows, strict=True)
        data = np.concatenate([np.broadcast_to(c, len(v)) for v, c in zip(variables, coefficients, strict=True)])
        starts, place = np.cumsum([0, *map(len, variables)]), np.arange(len(self.objective))
        matrix = sparse.csr_array((data, np.concatenate(variables), starts), (len(rows), len(place)), float)
        result = milp(
            self.objective,
            integrality=place > self.n_leaves,
            bounds=optimize.Bounds(0, np.where(place == self.n_leaves, np.inf, 1)),
            constraints=optimize.LinearConstraint(matrix, least, most),
            options={"time_limit": max(deadline - time.monotonic(), 0), "node_limit": max_nodes, "mip_rel_gap": 0},
        )
        if result.x is None:
            return math.inf, None
        point = self.x.copy()
        for j, (under, values) in self.cells.items():
            point[j] = values[(result.x[under] < 0.5).sum()]
        return result.fun, point

"""The smallest change that alters a model's answer, found by asking the search about one radius after another."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from paperlib.data.table import Table, same
from paperlib.ensemble import LEAF, Ensemble
from paperlib.exact import search
from paperlib.exact.layout import index_of
from paperlib.exact.solver import new_tasks, solve
from paperlib.importers import prepare
from paperlib.results import Result
from paperlib.threads import over_rows
from paperlib.threats.allowed import ROUNDING, AllowedMoves
from paperlib.threats.metric import HUGE, Metric, moves_between
from paperlib.types import Model, Norm, Scale, TableLike

# The square of an L2 distance outside these bounds overflows or underflows, so it is measured again in other units.
SHORTEST, LONGEST, RESCALE = 1e-140, HUGE**0.49, 2.0**600


@dataclass(frozen=True, repr=False, eq=False)
class Nearest(Result):
    """What `min_distance` found for each row.

    Attributes
    ----------
    lower, upper : ndarray
        Bounds on the distance to another answer. They are equal where the search finished, and both infinite if no
        change alters the answer.
    examples : table
        Shaped and typed like X: a witness at distance `upper`, or the row itself where that is infinite.
    """

    lower: np.ndarray
    upper: np.ndarray
    examples: Any

    def _summary(self) -> str:
        return f"{(self.lower == self.upper).sum()} of {len(self.lower)} rows exact"

    def _table(self) -> pd.DataFrame:
        return pd.DataFrame({"lower": self.lower, "upper": self.upper})


def min_distance(
    model: Model,
    X: TableLike,
    norm: Norm = "inf",
    *,
    scale: Scale = None,
    timeout: float | None = 10,
    max_nodes: int | None = None,
    n_jobs: int | None = -1,
    cutoff: float | None = None,
    progress: bool | None = None,
) -> Nearest:
    """The radius of the smallest `Ball(radius, norm, scale)` in which the model's answer changes, for each row.

    Parameters
    ----------
    model, X
        As in `verify`.
    norm, scale
        As in `Ball`.
    timeout, max_nodes, n_jobs, cutoff, progress
        As in `verify`. The limits hold for each row's whole search.

    Returns
    -------
    Nearest
        The bounds `lower` and `upper`, which are sound even at a limit, and the witnesses in `examples`.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from paperlib import min_distance
    >>> model = DecisionTreeClassifier().fit([[0], [10]], ["no", "yes"])  # it splits at 5
    >>> nearest = min_distance(model, [[0], [9]])
    >>> nearest.upper.tolist(), nearest.examples.tolist()
    ([6.0, 4.0], [[6], [5]])
    """
    metric = Metric(norm, scale)
    ensemble, table, own = prepare(model, X, None, metric, cutoff=cutoff)
    units, tasks = metric.units(table), new_tasks(own, timeout, max_nodes)
    balls = BallSearch(ensemble, metric, units)
    least, values = balls.nearest(table, tasks, n_jobs=n_jobs, progress=progress)
    cost = balls.cost(table.values, values)
    is_exact, lower = least >= cost, least ** (1 / (metric.power or 1))
    if metric.norm == 2:
        is_far = (lower > LONGEST) & (lower < np.inf)
        is_near = (cost < SHORTEST**2) & ~same(values, table.values).all(axis=1)
        for rows, factor in ((np.flatnonzero(is_far), RESCALE), (np.flatnonzero(is_near), 1 / RESCALE)):
            if len(rows):
                part, rescaled = table.take(rows), replace(balls, units=units * factor)
                least, values[rows] = rescaled.nearest(part, tasks[rows], n_jobs=n_jobs, progress=False)
                is_exact[rows], lower[rows] = least >= rescaled.cost(part.values, values[rows]), least**0.5 * factor

    # A witness counts only if the user's dtypes hold it and the model's own predict confirms it.
    moved = table.moved(values)
    confirmed = (ensemble.replay(moved) != own) & same(moved.values, values).all(axis=1)
    moved = table.moved(np.where(confirmed[:, None], values, table.values))
    upper = np.where(confirmed, _enclosing_radius(metric, units, table, moved), np.inf)
    lower = np.where(confirmed & is_exact, upper, lower)
    if metric.norm != 0:  # floats may overstate a move between very large integers
        lower = (lower - 2 * (table.resolution() / np.where(units > 0, units, np.inf)).sum()).clip(0)
    return Nearest(lower, upper, moved.native())


def _enclosing_radius(metric: Metric, units: np.ndarray, before: Table, after: Table) -> np.ndarray:
    """The distance, raised by the last bit where rounding would leave `after` outside a ball of that radius."""
    moves = before.moves(after)
    radius = metric.length(moves, units)
    step = np.maximum(np.spacing(radius), moves.max(axis=1) * (radius == 0))
    while metric.norm != 0:
        reach = radius[:, None] * units
        short = ((after.values > before.values + reach) | (after.values < before.values - reach)).any(axis=1)
        if not short.any():
            break
        radius, step = radius + step * short, 2 * step
    return radius


@dataclass(frozen=True)
class BallSearch:
    """The search in balls whose size differs from row to row. Sizes are given as the metric's costs."""

    ensemble: Ensemble
    metric: Metric
    units: np.ndarray

    def cost(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return self.metric.cost(moves_between(before, after), self.units)

    def just_below(self, cost: np.ndarray) -> np.ndarray:
        """The largest budget that cannot pay `cost`."""
        return np.nextafter(cost if self.metric.norm == "inf" else cost * (1 - ROUNDING), -np.inf)

    def probe(self, table: Table, tasks: np.ndarray, clock: np.ndarray) -> np.ndarray:
        """`solve` with each task's own budget. The ranges are a little too wide, and the costs draw the exact line."""
        moving, power = self.units > 0, self.metric.power
        reach = np.zeros(table.values.shape)
        farthest = tasks["budget"][:, None] ** (1 / power) if power else np.inf
        size = abs(np.nan_to_num(table.values[:, moving], posinf=0, neginf=0))
        reach[:, moving] = farthest * self.units[moving] * (1 + 1e-9) + 4 * np.spacing(size)
        allowed = AllowedMoves(*table.reach(-reach, reach), np.where(moving, self.units, 1), power)
        return solve(self.ensemble, table, allowed, tasks, clock, summed=self.metric.norm != "inf")

    def nearest(
        self, table: Table, tasks: np.ndarray, *, n_jobs: int | None, progress: bool | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A lower bound on the cost of each row's witnesses, and the cheapest one found."""
        index_of(self.ensemble)
        first = 1.0 if self.metric.norm == 0 else _first_radius(self.ensemble, self.units) ** self.metric.power

        def work(rows: slice, clock: np.ndarray) -> tuple[np.ndarray, ...]:
            return self._bisect(table.take(rows), tasks[rows].copy(), first, clock)

        lower, values = zip(*over_rows(work, len(table), n_jobs=n_jobs, progress=progress), strict=True)
        return np.concatenate(lower), np.concatenate(values)

    def _bisect(self, table: Table, tasks: np.ndarray, first: float, clock: np.ndarray) -> tuple[np.ndarray, ...]:
        """Grow the budget from `first` until there is a witness, bisect, and end by ruling out anything cheaper."""
        n, best, power = len(table), table.values.copy(), self.metric.power
        lower, upper = np.zeros(n), np.full(n, np.inf)
        tried = np.zeros(n)  # the largest budget without a witness, whether or not the search finished there
        rows = np.arange(n)
        while len(rows) and clock[0] < np.inf:
            growing, wide = upper[rows] == np.inf, tried[rows] < 0.97 * upper[rows] - first / 64
            budget = np.where(wide, (tried[rows] + upper[rows]) / 2, self.just_below(upper[rows]))
            larger = np.maximum(first, tried[rows] * 2**power)
            budget[growing] = np.where(larger < first * 2 ** (10 * power), larger, np.inf)[growing]
            if power == 0:  # try one column, then any number, and then one fewer than the best witness changes
                budget = np.where(growing & (tried[rows] > 0), np.inf, np.where(growing, 1, upper[rows] - 1))

            # One probe may use only half of what is left, so that a hard one still leaves time for an upper bound.
            probe = tasks[rows]
            kept_nodes, kept_seconds = probe["nodes"] // 2, probe["seconds"] / 2
            probe["budget"], probe["nodes"], probe["seconds"] = budget, probe["nodes"] - kept_nodes, kept_seconds
            witness = self.probe(table.take(rows), probe, clock)
            tasks["nodes"][rows], tasks["seconds"][rows] = probe["nodes"] + kept_nodes, probe["seconds"] + kept_seconds

            found, proved = probe["answer"] == search.VULNERABLE, probe["answer"] == search.ROBUST
            best[rows[found]] = witness[found]
            upper[rows[found]] = self.cost(table.values[rows[found]], witness[found])
            tried[rows[~found]] = budget[~found]
            last = ~found & (budget >= np.where(growing, np.inf, self.just_below(upper[rows])))
            lower[rows[proved]] = np.where(last, upper[rows], budget + (power == 0))[proved]
            spent = (tasks["nodes"][rows] <= 0) | (tasks["seconds"][rows] <= 0)
            rows = rows[~last & ~spent & (lower[rows] < upper[rows])]
        return lower, best


def _first_radius(ensemble: Ensemble, units: np.ndarray) -> float:
    """A fraction of how far the thresholds of a typical column spread. It affects only the speed of the search."""
    nodes = ensemble.trees.nodes[:20_000]
    nodes = nodes[(nodes["feature"] != LEAF) & (abs(nodes["threshold"]) < 1e30)]
    spreads = [nodes["threshold"][nodes["feature"] == j].std() / units[j] for j in set(nodes["feature"]) if units[j]]
    return float(np.median([spread for spread in spreads if spread > 0] or [1]).clip(1e-100, 1e100)) / 16

"""The smallest change that alters a model's answer, found by asking the search about one radius after another."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from paperlib.data.table import Table
from paperlib.ensemble import LEAF, Ensemble
from paperlib.exact import search
from paperlib.exact.layout import index_of
from paperlib.exact.problem import HUGE
from paperlib.exact.solver import new_tasks, solve
from paperlib.importers import prepare
from paperlib.threads import over_rows
from paperlib.threats import Ball
from paperlib.threats.allowed import ROUNDING, AllowedMoves, same

# The square of an L2 distance outside these bounds is no float, so it is measured again in other units.
SHORTEST, LONGEST, RESCALE = 1e-140, HUGE**0.49, 2.0**600


@dataclass(frozen=True, repr=False, eq=False)
class Nearest:
    """Bounds on each row's distance to another answer. They are equal where the search finished.

    `examples` has a point at distance `upper`, or the row itself where that is infinite.
    """

    lower: np.ndarray
    upper: np.ndarray
    examples: Any

    def __repr__(self) -> str:
        return f"Nearest({(self.lower == self.upper).sum()} of {len(self.lower)} rows exact)"


def min_distance(
    model: Any,
    X: Any,
    norm: Any = "inf",
    *,
    scale: Any = None,
    timeout: float | None = 10,
    max_nodes: int | None = None,
    n_jobs: int | None = -1,
    cutoff: float | None = None,
    progress: bool | None = None,
) -> Nearest:
    """The radius of the smallest `Ball(radius, norm, scale)` in which the model's answer changes, for each row.

    The other arguments are those of `verify`. The limits hold for each row's whole search.
    """
    ball = Ball(0, norm, scale)
    ensemble, table = prepare(model, X, ball, cutoff=cutoff)
    ruler = Ruler(ball.units(table), float(ball.norm))
    tasks = new_tasks(ensemble.replay(table), timeout, max_nodes)
    lower, values = nearest_points(ensemble, table, ruler, tasks, n_jobs=n_jobs, progress=progress)
    is_exact, lower = lower >= ruler.cost(table.values, values), lower ** (1 / (ruler.power or 1))
    if ruler.norm == 2:
        is_far = (lower > LONGEST) & (lower < np.inf)
        is_near = (ruler.cost(table.values, values) < SHORTEST**2) & ~same(values, table.values).all(axis=1)
        for rows, factor in ((np.flatnonzero(is_far), RESCALE), (np.flatnonzero(is_near), 1 / RESCALE)):
            if len(rows):
                part, other = table.take(rows), Ruler(ruler.units * factor, 2)
                least, values[rows] = nearest_points(ensemble, part, other, tasks[rows], n_jobs=n_jobs, progress=False)
                is_exact[rows], lower[rows] = least >= other.cost(part.values, values[rows]), least**0.5 * factor

    moved = table.moved(values)
    changed = (ensemble.replay(moved) != tasks["own"]) & same(moved.values, values).all(axis=1)
    moved = table.moved(np.where(changed[:, None], values, table.values))
    upper = np.where(changed, ruler.radius(table, moved), np.inf)
    lower = np.where(changed & is_exact, upper, lower)
    if ruler.norm:  # between very large integers, the search's distances are only this fine
        lower = (lower - 2 * (table.resolution() / np.where(ruler.units > 0, ruler.units, np.inf)).sum()).clip(0)
    return Nearest(lower, upper, moved.native())


@dataclass(frozen=True)
class Ruler:
    """A norm as the search measures it. A *cost* is a distance, except that in L2 it is its square."""

    units: np.ndarray
    norm: float

    @property
    def power(self) -> float:
        return 1.0 if self.norm == np.inf else self.norm

    def cost(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        moves = abs(np.subtract(after, before, np.zeros_like(after), where=np.isfinite(before)))
        moves /= np.where(self.units > 0, self.units, 1)
        if self.norm == np.inf:
            return moves.max(axis=1)
        with np.errstate(over="ignore"):
            return np.where(moves > 0, (moves**self.norm).clip(None, HUGE if self.norm == 2 else np.inf), 0).sum(axis=1)

    def radius(self, before: Table, after: Table) -> np.ndarray:
        """The distance, raised by the last bit where rounding would leave `after` outside a ball of that radius."""
        moves = before.moves(after)
        if self.norm == 2:
            radius = np.hypot.reduce(moves / np.where(self.units > 0, self.units, 1), axis=1)
        else:
            radius = self.cost(np.zeros_like(moves), moves)
        step = np.maximum(np.spacing(radius), moves.max(axis=1) * (radius == 0))
        while self.norm != 0:
            reach = radius[:, None] * self.units
            short = ((after.values > before.values + reach) | (after.values < before.values - reach)).any(axis=1)
            if not short.any():
                break
            radius, step = radius + step * short, 2 * step
        return radius

    def below(self, cost: np.ndarray) -> np.ndarray:
        """The largest budget that cannot pay `cost`."""
        return np.nextafter(cost if self.norm == np.inf else cost * (1 - ROUNDING), -np.inf)

    def probe(self, ensemble: Ensemble, table: Table, tasks: np.ndarray, clock: np.ndarray) -> np.ndarray:
        """`solve` with each task's own budget. The ranges are a little wide, and the costs draw the exact line."""
        moving = self.units > 0
        reach = np.zeros(table.values.shape)
        farthest = tasks["budget"][:, None] ** (1 / self.power) if self.power else np.inf
        size = abs(np.nan_to_num(table.values[:, moving], posinf=0, neginf=0))
        reach[:, moving] = farthest * self.units[moving] * (1 + 1e-9) + 4 * np.spacing(size)
        low, high = table.reach(-reach, reach)
        prices = AllowedMoves(low, high, np.where(moving, self.units, 1), self.power)
        return solve(ensemble, table, prices, tasks, clock, summed=self.norm != np.inf)


def nearest_points(
    ensemble: Ensemble,
    table: Table,
    ruler: Ruler,
    tasks: np.ndarray,
    *,
    n_jobs: int | None,
    progress: bool | None,
) -> tuple[np.ndarray, np.ndarray]:
    """A lower bound on each row's cost, and the cheapest witness found."""
    index_of(ensemble)
    first = 1.0 if ruler.norm == 0 else _small_move(ensemble, ruler.units) ** ruler.power

    def work(rows: slice, clock: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _close_in(ensemble, table.take(rows), ruler, tasks[rows].copy(), first, clock)

    lower, values = zip(*over_rows(work, len(table), n_jobs=n_jobs, progress=progress), strict=True)
    return np.concatenate(lower), np.concatenate(values)


def _small_move(ensemble: Ensemble, units: np.ndarray) -> float:
    """Where to start: a fraction of how far the thresholds of a typical column spread. It affects speed alone."""
    nodes = ensemble.trees.nodes[:20_000]
    nodes = nodes[(nodes["feature"] != LEAF) & (abs(nodes["threshold"]) < 1e30)]
    spreads = [nodes["threshold"][nodes["feature"] == j].std() / units[j] for j in set(nodes["feature"]) if units[j]]
    return float(np.median([spread for spread in spreads if spread > 0] or [1]).clip(1e-100, 1e100)) / 16


def _close_in(
    ensemble: Ensemble, table: Table, ruler: Ruler, tasks: np.ndarray, first: float, clock: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Grow the budget until there is a witness, halve the gap, and end by ruling out anything cheaper."""
    n, best = len(table), table.values.copy()
    lower, upper = np.zeros(n), np.full(n, np.inf)
    tried = np.zeros(n)  # the largest budget without a witness, whether or not the search finished there
    rows = np.arange(n)
    while len(rows) and clock[0] < np.inf:
        growing, wide = upper[rows] == np.inf, tried[rows] < 0.97 * upper[rows] - first / 64
        budget = np.where(wide, (tried[rows] + upper[rows]) / 2, ruler.below(upper[rows]))
        larger = np.maximum(first, tried[rows] * 2**ruler.power)
        budget[growing] = np.where(larger < first * 2 ** (10 * ruler.power), larger, np.inf)[growing]
        if ruler.norm == 0:
            budget = np.where(growing & (tried[rows] > 0), np.inf, np.where(growing, 1, upper[rows] - 1))

        # One question may use only half of what is left, so that a hard one still leaves time for an upper bound.
        probe = tasks[rows]
        kept_nodes, kept_seconds = probe["nodes"] // 2, probe["seconds"] / 2
        probe["budget"], probe["nodes"], probe["seconds"] = budget, probe["nodes"] - kept_nodes, kept_seconds
        witness = ruler.probe(ensemble, table.take(rows), probe, clock)
        tasks["nodes"][rows], tasks["seconds"][rows] = (
            probe["nodes"] + kept_nodes,
            probe["seconds"] + kept_seconds,
        )

        found, proved = probe["answer"] == search.VULNERABLE, probe["answer"] == search.ROBUST
        best[rows[found]] = witness[found]
        upper[rows[found]] = ruler.cost(table.values[rows[found]], witness[found])
        tried[rows[~found]] = budget[~found]
        last = ~found & (budget >= np.where(growing, np.inf, ruler.below(upper[rows])))
        lower[rows[proved]] = np.where(last, upper[rows], budget + (ruler.norm == 0))[proved]
        spent = (tasks["nodes"][rows] <= 0) | (tasks["seconds"][rows] <= 0)
        rows = rows[~last & ~spent & (lower[rows] < upper[rows])]
    return lower, best

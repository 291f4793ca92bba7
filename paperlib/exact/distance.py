"""The smallest change that alters a model's answer."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from paperlib.data.table import Table, same
from paperlib.ensemble import Ensemble
from paperlib.exact.balls import BallSearch
from paperlib.exact.bounds import clear_lead
from paperlib.exact.reasons import LIMIT, NEAR_TIE, ProofResult
from paperlib.exact.solver import new_tasks
from paperlib.importers import prepare
from paperlib.threats.metric import HUGE, Metric
from paperlib.types import Cutoff, Model, Norm, Scale, TableLike

# The square of an L2 distance outside these bounds overflows or underflows, so it is measured again in other units.
SHORTEST, LONGEST, RESCALE = 1e-140, HUGE**0.49, 2.0**600


@dataclass(frozen=True, repr=False, eq=False)
class Nearest(ProofResult):
    """What `min_distance` found for each row.

    Attributes
    ----------
    lower, upper : ndarray
        Bounds on the distance to another answer. They are equal where the search finished, and both infinite if no
        change alters the answer.
    examples : table
        Shaped and typed like X: a witness at distance `upper`, or the row itself where that is infinite.
    reason : ndarray of str
        Why a row has a gap between its bounds, or an empty string if it has none.
    """

    lower: np.ndarray
    upper: np.ndarray
    examples: Any
    _reason: np.ndarray | None = field(default=None, kw_only=True)

    def _summary(self) -> str:
        return f"{(self.lower == self.upper).sum()} of {len(self.lower)} rows exact"

    def _table(self) -> pd.DataFrame:
        return self._with_reasons(pd.DataFrame({"lower": self.lower, "upper": self.upper}))


def min_distance(
    model: Model,
    X: TableLike,
    norm: Norm = "inf",
    *,
    scale: Scale = None,
    timeout: float | None = 10,
    max_nodes: int | None = None,
    n_jobs: int | None = -1,
    cutoff: Cutoff | None = None,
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
        The local search for a row's first witness does not count against the limits.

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

    confirmed = _confirms(ensemble, table, values, own)
    refuted = np.flatnonzero(~confirmed & ~same(values, table.values).all(axis=1))
    if len(refuted):  # the model has broken a near tie the other way, so look for a point that wins clearly
        part, clear = table.take(refuted), new_tasks(own[refuted], None, None)
        clear["lead"], is_exact[refuted] = clear_lead(ensemble), False
        values[refuted] = balls.near(part, clear, n_jobs=n_jobs)
        confirmed[refuted] = _confirms(ensemble, part, values[refuted], own[refuted])
    moved = table.moved(np.where(confirmed[:, None], values, table.values))
    upper = np.where(confirmed, _enclosing_radius(metric, units, table, moved), np.inf)
    lower = np.where(confirmed & is_exact, upper, lower)
    if metric.norm != 0:  # floats may overstate a move between very large integers
        lower = (lower - 2 * (table.resolution() / np.where(units > 0, units, np.inf)).sum()).clip(0)
    reason = np.full(len(table), LIMIT, object)
    reason[refuted] = reason[is_exact] = NEAR_TIE  # an exact row has a gap only among very large integers
    if ensemble.open_fact and (units > 0).any():
        lower[:], reason[:] = 0, ensemble.open_fact
    return Nearest(lower, upper, moved.native(), _reason=np.where(lower < upper, reason, ""))


def _confirms(ensemble: Ensemble, table: Table, values: np.ndarray, own: np.ndarray) -> np.ndarray:
    """A witness counts only if the user's dtypes hold it and the model's own predict gives it another class."""
    moved = table.moved(values)
    return np.asarray((ensemble.replay(moved) != own) & same(moved.values, values).all(axis=1))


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

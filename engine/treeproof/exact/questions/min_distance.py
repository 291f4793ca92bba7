"""The smallest change that alters a model's answer."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from treeproof.exact.driver.bisection import CostBounds, nearest_witnesses
from treeproof.exact.driver.blocks import confirmed_witnesses, is_win
from treeproof.exact.driver.reasons import LIMIT, NEAR_TIE, ProofResult
from treeproof.exact.driver.tasks import clear_lead, new_tasks
from treeproof.importers.prepare import prepare
from treeproof.tables.table import Table, same
from treeproof.threats.moves.metric import HUGE, Metric
from treeproof.types import Cutoff, Model, Norm, Scale, TableLike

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
    >>> from treeproof import min_distance
    >>> model = DecisionTreeClassifier().fit([[0], [10]], ["no", "yes"])  # it splits at 5
    >>> nearest = min_distance(model, [[0], [9]])
    >>> nearest.upper.tolist(), nearest.examples.tolist()
    ([6.0, 4.0], [[6], [5]])
    """
    metric = Metric(norm, scale)
    ensemble, table, own = prepare(model, X, None, metric, cutoff=cutoff)
    units, tasks = metric.units(table), new_tasks(own, timeout, max_nodes)
    search = partial(nearest_witnesses, ensemble, metric=metric, n_jobs=n_jobs)
    least, cost, values = search(table, units=units, tasks=tasks, progress=progress)
    is_exact, lower = least >= cost, least ** (1 / (metric.power or 1))
    if metric.norm == 2:
        for rows, factor in (((lower > LONGEST) & (lower < np.inf), RESCALE), (cost < SHORTEST**2, 1 / RESCALE)):
            if rows.any():
                least, most, values[rows] = search(table.take(rows), units=units * factor, tasks=tasks[rows])
                is_exact[rows], lower[rows] = least >= most, least**0.5 * factor

    def search_again(rows: np.ndarray) -> Table:
        clear = new_tasks(own[rows], None, None)
        clear["lead"] = clear_lead(ensemble)
        values[rows] = search(table.take(rows), units=units, tasks=clear, strategy=CostBounds.without_proof)[2]
        return table.moved(values)

    moved, is_refuted = confirmed_witnesses(
        ensemble, table, table.moved(values), partial(is_win, own=own), search_again
    )
    confirmed = moved.changed.any(axis=1)
    upper = np.where(confirmed, _enclosing_radius(metric, units, table, moved), np.inf)
    is_exact &= ~is_refuted & same(moved.values, values).all(axis=1)  # the user's dtypes may not hold the witness
    lower = np.where(confirmed & is_exact, upper, lower)
    if metric.norm != 0:  # floats may overstate a move between very large integers
        lower = (lower - 2 * (table.resolution() / np.where(units > 0, units, np.inf)).sum()).clip(0)
    reason = np.full(len(table), LIMIT, object)
    reason[is_refuted | is_exact] = NEAR_TIE  # an exact row has a gap only among very large integers
    if ensemble.unchecked_assumption and (units > 0).any():
        lower[:], reason[:] = 0, ensemble.unchecked_assumption
    return Nearest(lower, upper, moved.to_native(), _reason=np.where(lower < upper, reason, ""))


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

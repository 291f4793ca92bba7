"""Each row's least-cost change that alters a model's answer, within a threat."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from paperlib.data.table import same
from paperlib.ensemble import Ensemble
from paperlib.exact.bounds import PROOF_SHARE, Bounds, clear_lead
from paperlib.exact.layout import MISCLASSIFIED
from paperlib.exact.outcomes import BeforeAndAfter
from paperlib.exact.reasons import ProofResult
from paperlib.exact.simplify import simplified
from paperlib.exact.solver import ALL_METHODS, PLAIN_NODES, WITH_TOLLS, Method, Solver, aim_at, new_tasks, whole_budget
from paperlib.exact.within import Block, attacking_rows, search_blocks
from paperlib.importers import position_of, prepare
from paperlib.threats import Threat
from paperlib.threats.allowed import AllowedMoves
from paperlib.types import Cutoff, Model, TableLike


@dataclass(frozen=True, repr=False, eq=False)
class Cheapest(ProofResult):
    """What `cheapest` found for each row.

    Attributes
    ----------
    lower, upper : ndarray
        Bounds on the least cost. They are equal where the search finished: both infinite if nothing within the
        threat works, and both 0 for a row that is already at the goal.
    examples : table
        Shaped and typed like X: a witness that costs `upper`, or the row itself where there is none.
    reason : ndarray of str
        Why a row has a gap between its bounds, or an empty string if it has none.
    """

    lower: np.ndarray
    upper: np.ndarray
    examples: Any
    _rows: BeforeAndAfter = field(kw_only=True)
    _reason: np.ndarray | None = field(default=None, kw_only=True)

    def to_frame(self) -> pd.DataFrame:
        """Lay the result out for reading.

        Returns
        -------
        DataFrame
            For each row of X: `lower`, `upper`, the `changes` in words, and the probability before and after them,
            and any `reason`, as in the report of `verify`.
        """
        return self._with_reasons(self._rows.frame(lower=self.lower, upper=self.upper))

    def _summary(self) -> str:
        found = (~same(self._rows.before.values, self._rows.after.values)).any(axis=1).sum()
        return f"a change for {found} of {len(self.lower)} rows, {(self.lower == self.upper).sum()} exact"

    def _table(self) -> pd.DataFrame:
        return self.to_frame()


def cheapest(
    model: Model,
    X: TableLike,
    threat: Threat,
    *,
    goal: Hashable | None = None,
    timeout: float | None = 10,
    max_nodes: int | None = None,
    n_jobs: int | None = -1,
    cutoff: Cutoff | None = None,
    progress: bool | None = None,
) -> Cheapest:
    """The least that each row has to pay for another answer from the model, and a change that does it.

    The cost is the threat's own: the sum under `Changes` or `Rules`, a ball's distance, or in a box the largest share
    of any range that is used, where a new category counts as the whole. No change in an example is needless, and its
    numbers are round wherever that costs no more.

    Parameters
    ----------
    model, X, threat
        As in `verify`. The threat's `labels` refer to the model's own answers.
    goal : label, optional
        The answer to get. By default any other answer will do.
    timeout, max_nodes, n_jobs, cutoff, progress
        As in `verify`. The limits hold for each row's whole search.

    Returns
    -------
    Cheapest
        The bounds `lower` and `upper`, which are sound even at a limit, the `examples`, and `to_frame()`.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from paperlib import Changes, cheapest
    >>> X = pd.DataFrame({"income": [40_000.0, 50_000.0, 53_998.0]})
    >>> model = DecisionTreeClassifier().fit(X, ["no", "no", "yes"])  # it splits at 51,999
    >>> cheapest(model, X, Changes({"income": {"up": "10%"}}), goal="yes").to_frame()[["upper", "changes"]]
       upper                changes
    0    inf
    1    1.0  income 50000 -> 52000
    2    0.0
    """
    ensemble, table, own = prepare(model, X, None, threat, cutoff=cutoff)
    target, tasks = position_of(ensemble, goal, "goal"), new_tasks(own, timeout, max_nodes)
    aim_at(tasks, ensemble, target)
    tasks["bound"] = tasks["cost"] = np.where(own == target, 0, np.inf)
    attacking, again = attacking_rows(ensemble, threat, own, target), tasks.copy()
    run = partial(search_blocks, ensemble, table, threat, search=partial(_search, ensemble), n_jobs=n_jobs)

    def confirmed(answers: np.ndarray) -> np.ndarray:
        return answers != own if target is None else answers == target

    found = run(tasks, attacking, progress=progress)
    has_witness, is_confirmed = attacking & (tasks["cost"] < np.inf), confirmed(ensemble.replay(found.table))
    lower, upper = np.where(found.proves, tasks["bound"], 0), np.where(is_confirmed, tasks["cost"], np.inf)
    moved = found.only(is_confirmed, table)
    if (refuted := has_witness & ~is_confirmed).any():  # the model broke a near tie the other way, so win clearly
        again["lead"] = clear_lead(ensemble)
        second = run(again, refuted, progress=False, warns=False)
        refuted &= confirmed(ensemble.replay(second.table))
        whole = {j: np.where(refuted, second.whole[j], found.whole[j]) for j in found.whole}
        moved = table.moved(np.where(refuted[:, None], second.table.values, moved.values), whole)
        upper[refuted] = again["cost"][refuted]
    rows = BeforeAndAfter.of(ensemble, table, moved, own, target)
    is_tied = (has_witness & ~is_confirmed) | (tasks["answer"] == MISCLASSIFIED)
    lower, upper = threat.as_reported(np.minimum(lower, upper)), threat.as_reported(upper)
    return Cheapest(lower, upper, moved.native(), _rows=rows, _reason=found.why_open(lower < upper, tasks, ~is_tied))


def _search(ensemble: Ensemble, block: Block) -> np.ndarray:
    """Give each row's cheapest witness, and write its cost and the lower bound into the row's task."""
    bounds, table, allowed = _ThreatBounds(ensemble, block), block.table, block.allowed
    # Many rows have no witness at all, so the whole budget is tried first. A row that proves tied needs a second go.
    for among in (np.ones(len(table), bool), bounds.is_tied):
        if len(rows := np.flatnonzero(among)):
            bounds.probe(rows, np.full(len(rows), bounds.most), ALL_METHODS, share=PROOF_SHARE)
    bounds.resolution = np.minimum(bounds.upper, bounds.most) / 1024
    if not allowed.is_summed:
        bounds.bisect(Solver.plainly, persists=False)
    bounds.undercut([Solver.locally], share=0.5)  # a cheaper witness makes the next problem smaller
    bounds.undercut([partial(Solver.plainly, most=PLAIN_NODES)], share=0.5)  # enough if few columns move
    bounds.undercut(WITH_TOLLS, share=PROOF_SHARE)
    bounds.bisect(Solver.with_tolls, persists=True)

    best = simplified(ensemble, block, bounds.best)
    exact = allowed.whole_numbers(table, best)
    cost = allowed.cost(table.values, best, table.moves(table.moved(best, exact)) if exact else None)
    # A cost that is infinite here is one that the threat refuses, which the caller finds out for itself.
    cost = np.where((bounds.upper < np.inf) & (cost < np.inf), cost, bounds.upper)
    lower = np.where(bounds.lower >= bounds.upper, cost, bounds.lower)
    if allowed.whole and allowed.power:  # floats may overstate a move between very large integers
        units = allowed.unit if allowed.unit_down is None else np.minimum(allowed.unit, allowed.unit_down)
        lower = (lower ** (1 / allowed.power) - 2 * (table.resolution() / units).sum()).clip(0) ** allowed.power
    block.tasks["cost"], block.tasks["bound"] = cost, np.where(bounds.is_tied, 0, lower)
    block.tasks["answer"][bounds.is_tied] = MISCLASSIFIED
    return best


class _ThreatBounds(Bounds):
    """`Bounds` on the cost within a threat."""

    def __init__(self, ensemble: Ensemble, block: Block) -> None:
        allowed = block.listed
        super().__init__(ensemble, block.table, block.tasks, block.clock, allowed.is_summed, allowed.power == 0)
        self.allowed, self.most = allowed, whole_budget(block.table, allowed)
        self.most = np.floor(self.most) if self.is_count else self.most

    def solve(self, rows: np.ndarray, tasks: np.ndarray, methods: Sequence[Method]) -> tuple[np.ndarray, np.ndarray]:
        table = self.table.take(rows)
        allowed = _affordable(self.allowed.of_rows(rows), table.values, tasks["budget"].clip(0))
        return Solver(self.ensemble, table, allowed, self.clock, self.is_summed).solve(tasks, methods), tasks["cost"]


def _affordable(allowed: AllowedMoves, values: np.ndarray, budget: np.ndarray) -> AllowedMoves:
    """Leave out what each row cannot pay for, to make its problem smaller. The ranges stay a little too wide."""
    choices = [choice.take(choice.cost <= budget[choice.rows]) for choice in allowed.choices]
    if not allowed.power:
        return allowed._replace(choices=choices)
    with np.errstate(all="ignore"):  # fmax and fmin pass over the NaN of a missing value, or of 0 times infinity
        # The least reach is for moves whose cost is too small for a float.
        reach = budget[:, None] ** (1 / allowed.power) * (1 + 1e-9) + 1e-150
        down = reach * (allowed.unit if allowed.unit_down is None else allowed.unit_down)
        margin = 4 * np.spacing(abs(values))
        low = np.fmax(allowed.low, values - down - margin)
        high = np.fmin(allowed.high, values + reach * allowed.unit + margin)
    return allowed._replace(low=low, high=high, choices=choices)

"""Each row's least-cost change that alters a model's answer, within a threat."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from treeproof.exact.driver.bisection import CostBounds
from treeproof.exact.driver.blocks import Block, attacking_rows, confirmed_witnesses, is_win, search_blocks
from treeproof.exact.driver.reasons import ProofResult
from treeproof.exact.driver.simplify import simplified
from treeproof.exact.driver.tasks import aim_at, clear_lead, new_tasks
from treeproof.exact.kernel.layout import MISCLASSIFIED
from treeproof.exact.questions.outcomes import BeforeAndAfter
from treeproof.importers.prepare import position_of, prepare
from treeproof.model.ensemble import Ensemble
from treeproof.tables.table import Table, same
from treeproof.threats import Threat
from treeproof.types import Cutoff, Model, TableLike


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
    >>> from treeproof import Changes, cheapest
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

    def search_again(rows: np.ndarray) -> Table:
        again["lead"] = clear_lead(ensemble)
        return run(again, rows, progress=False, warns=False).table

    found = run(tasks, attacking, progress=progress)
    moved, is_refuted = confirmed_witnesses(
        ensemble, table, found.table, partial(is_win, own=own, goal=target), search_again
    )
    upper = np.where(moved.changed.any(axis=1), np.where(is_refuted, again["cost"], tasks["cost"]), np.inf)
    lower, upper[own == target] = np.where(found.proves, tasks["bound"], 0), 0
    rows = BeforeAndAfter.of(ensemble, table, moved, own, target)
    is_tied = is_refuted | ~found.is_allowed | (tasks["answer"] == MISCLASSIFIED)
    lower, upper = threat.as_reported(np.minimum(lower, upper)), threat.as_reported(upper)
    return Cheapest(lower, upper, moved.to_native(), _rows=rows, _reason=found.why_open(lower < upper, tasks, ~is_tied))


def _search(ensemble: Ensemble, block: Block) -> np.ndarray:
    """Give each row's cheapest witness, and write its cost and the lower bound into the row's task."""
    table, allowed = block.table, block.allowed
    bounds = CostBounds(ensemble, table, block.listed, block.tasks, block.clock)
    bounds.within_budget()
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

"""Whether any change that a threat allows makes a model wrong."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from treeproof.exact.driver.blocks import Block, attacking_rows, is_win, search_blocks
from treeproof.exact.driver.reasons import ProofResult
from treeproof.exact.driver.solver import ALL_METHODS, Method, solve_within_budget
from treeproof.exact.driver.tasks import aim_at, new_tasks
from treeproof.exact.kernel.layout import MISCLASSIFIED, ROBUST, UNKNOWN, VULNERABLE
from treeproof.exact.questions.outcomes import BeforeAndAfter
from treeproof.exact.questions.tolerance import search_tolerance
from treeproof.importers.prepare import position_of, prepare, prepare_rows
from treeproof.model.ensemble import Ensemble
from treeproof.tables.table import Table
from treeproof.threats import Threat
from treeproof.types import Cutoff, Labels, Model, TableLike

VERDICTS = np.array(["robust", "vulnerable", "unknown", "misclassified"], dtype=object)


@dataclass(frozen=True, repr=False, eq=False)
class Report(ProofResult):
    """What `verify` found for each row.

    Attributes
    ----------
    verdict : ndarray of str
        "robust": proved right wherever the threat lets the row go. "vulnerable": `examples` has a witness.
        "misclassified": wrong on the row as it is. "unknown": it has neither a proof nor a witness.
    reason : ndarray of str
        Why a row is unknown, or an empty string if it is not.
    examples : table
        Shaped and typed like X: the witness where a row is vulnerable, and otherwise the row itself.
    robust_accuracy : tuple of float
        A lower and an upper bound on the share of robust rows.
    """

    verdict: np.ndarray
    examples: Any
    _rows: BeforeAndAfter | None = field(default=None, kw_only=True)

    @property
    def _n_rows(self) -> int:
        return len(self.verdict)

    @property
    def robust_accuracy(self) -> tuple[float, float]:
        """A lower and an upper bound on the share of robust rows. They are equal when no row is unknown."""
        robust, unknown = self.verdict == "robust", self.verdict == "unknown"
        return float(robust.mean()), float((robust | unknown).mean())

    def to_frame(self) -> pd.DataFrame:
        """Lay the report out for reading.

        Returns
        -------
        DataFrame
            For each row of X: its `verdict`, its witness's `changes` in words, and `probability_before` and
            `probability_after` them. That is the probability of the goal, or without one of the second of two classes,
            or else of the row's own class. A regressor has `prediction_before` and `prediction_after`.
            If some row is unknown, the last column is `reason`.
        """
        if self._rows is None:
            raise ValueError("This report does not hold its rows. Call `verify` again for one that does.")
        return self._with_reasons(self._rows.frame(verdict=self.verdict))

    def _summary(self) -> str:
        return ", ".join(f"{count} {verdict}" for verdict, count in self._table()["rows"].items())

    def _table(self) -> pd.DataFrame:
        counts = np.array([(self.verdict == verdict).sum() for verdict in VERDICTS])
        return pd.DataFrame({"rows": counts, "share": (counts / len(self.verdict)).round(3)}, VERDICTS)


def verify(
    model: Model,
    X: TableLike,
    y: Labels | None,
    threat: Threat,
    *,
    goal: Hashable | None = None,
    tolerance: ArrayLike | None = None,
    timeout: float | None = 10,
    max_nodes: int | None = None,
    n_jobs: int | None = -1,
    cutoff: Cutoff | None = None,
    progress: bool | None = None,
) -> Report:
    """Prove each row robust against `threat`, or find a change that makes the model wrong on it.

    Parameters
    ----------
    model : classifier or regressor
        A fitted tree model, or the result of `as_ensemble`. It is refused unless its trees give its own answers.
    X : table
        An array, a sparse matrix, or a pandas, Polars or Arrow table.
    y : array-like or None
        The true label of each row. With None, the model's own answers take their place.
    threat : Changes, Ball, Box or Rules
        What the attacker may do.
    goal : label, optional
        Only this answer counts as a win for the attacker. Rows of this class have nothing to gain, and do not attack.
    tolerance : float or array-like, optional
        For a regressor: a prediction is wrong if it is more than this from `y`. So with ``y=None``, a row is
        vulnerable if its prediction can move by more than this. Each row may have a tolerance of its own.
    timeout : float or None, default 10
        Seconds for each row, to expand rules and to search. A row that needs more is "unknown".
    max_nodes : int, optional
        Nodes for each row: one for each bound that is worked out, and each move of the local search.
        With `timeout=None`, the answers are the same on every machine.
    n_jobs : int, default -1
        Threads over rows; -1 is one for each core.
    cutoff : float or mapping, optional
        A binary model answers a class when that class's probability is at least this. Name the class, as in
        ``{"bad": 0.1}``. A bare number is about the second of the model's classes.
    progress : bool, optional
        Whether to show a progress bar. By default only a terminal gets one.

    Returns
    -------
    Report
        Each row's `verdict`, the witnesses in `examples`, bounds on the `robust_accuracy`, and `to_frame()`.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import Ball, verify
    >>> model = DecisionTreeClassifier().fit([[0], [10]], ["no", "yes"])  # it splits at 5
    >>> report = verify(model, [[0], [4], [9]], ["no", "no", "no"], Ball(2))
    >>> report
    Report(1 robust, 1 vulnerable, 0 unknown, 1 misclassified)
    >>> report.verdict.tolist(), report.examples.tolist()
    (['robust', 'vulnerable', 'misclassified'], [[0], [6], [9]])
    >>> verify(model, [[0], [4], [6]], None, Ball(2), goal="yes").to_frame()
          verdict           changes  probability_before  probability_after
    0      robust                                   0.0                0.0
    1  vulnerable  column 0: 4 -> 6                 0.0                1.0
    2      robust                                   1.0                1.0
    """
    if tolerance is not None:
        if goal is not None or cutoff is not None:
            raise ValueError("A tolerance is for a regressor, and `goal` and `cutoff` are for a classifier.")
        ensemble, table = prepare_rows(model, X, threat, as_values=True)
        tasks, target = new_tasks(own := np.ones(len(table), np.int64), timeout, max_nodes), None
        found = search_tolerance(ensemble, table, threat, tasks, y, tolerance, n_jobs=n_jobs, progress=progress)
    else:
        ensemble, table, own = prepare(model, X, None if y is None else np.asarray(y), threat, cutoff=cutoff)
        target, tasks = position_of(ensemble, goal, "goal"), new_tasks(own, timeout, max_nodes)
        found = search_within(ensemble, table, threat, tasks, ALL_METHODS, target, n_jobs=n_jobs, progress=progress)
    answer, moved, reason = found
    rows = BeforeAndAfter.of(ensemble, table, moved, own, target)
    return Report(VERDICTS[answer], moved.to_native(), _rows=rows, _reason=reason)


def search_within(
    ensemble: Ensemble,
    table: Table,
    threat: Threat,
    tasks: np.ndarray,
    methods: Sequence[Method],
    goal: int | None,
    *,
    n_jobs: int | None,
    progress: bool | None = False,
) -> tuple[np.ndarray, Table, np.ndarray]:
    """Each row's answer, the rows moved to their witnesses, and the reason for each unknown row.

    The witnesses are within the threat, and have been replayed.
    """
    own, attacking = tasks["own"], attacking_rows(ensemble, threat, tasks["own"], goal)
    aim_at(tasks, ensemble, goal)

    def search(block: Block) -> np.ndarray:
        return solve_within_budget(ensemble, block.table, block.listed, block.tasks, block.clock, methods)

    found = search_blocks(ensemble, table, threat, tasks, attacking, search, n_jobs=n_jobs, progress=progress)
    # The model's own predict has the last word. It sees each row once: as its witness, or else as it is.
    has_moved, answers = found.table.changed.any(axis=1), ensemble.predict_original(found.table)
    is_witness = has_moved & is_win(answers, own, goal)
    has_candidate = attacking & (tasks["cost"] < np.inf)  # even one that was refuted leaves the row without a proof
    is_proved = (tasks["answer"] == ROBUST) & ~has_candidate
    is_wrong = ~has_moved & (answers != own)
    # The search for a goal does not notice a row that is in a third class already. And through code that we cannot
    # follow, a row's answer may depend on how the other rows have moved.
    if tasks["aim"].any() or ensemble.unchecked_assumption:
        is_wrong = ensemble.predict_original(table) != own
        is_witness &= ~is_wrong
    answer = np.select([is_witness, is_wrong, is_proved], [VULNERABLE, MISCLASSIFIED, ROBUST], UNKNOWN)
    reason = found.why_open(answer == UNKNOWN, tasks, tasks["answer"] == UNKNOWN)
    return answer, table.with_rows_of(found.table, is_witness), reason

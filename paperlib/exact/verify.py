"""Whether any change that a threat allows makes a model wrong."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from paperlib.data.table import Table, same
from paperlib.ensemble import Ensemble
from paperlib.exact.layout import MISCLASSIFIED, UNKNOWN, VULNERABLE, index_of
from paperlib.exact.solver import ALL_METHODS, Method, new_tasks, solve_within_budget
from paperlib.importers import prepare
from paperlib.results import Result
from paperlib.threads import over_rows
from paperlib.threats import Threat
from paperlib.types import Labels, Model, TableLike

VERDICTS = np.array(["robust", "vulnerable", "unknown", "misclassified"], dtype=object)


@dataclass(frozen=True, repr=False, eq=False)
class Report(Result):
    """What `verify` found for each row.

    Attributes
    ----------
    verdict : ndarray of str
        "robust": proved right wherever the threat lets the row go. "vulnerable": `examples` has a witness.
        "misclassified": wrong on the row as it is. "unknown": the search reached a limit, or the model's own
        `predict` did not confirm what it found.
    examples : table
        Shaped and typed like X: the witness where a row is vulnerable, and otherwise the row itself.
    robust_accuracy : tuple of float
        A lower and an upper bound on the share of robust rows.
    """

    verdict: np.ndarray
    examples: Any

    @property
    def robust_accuracy(self) -> tuple[float, float]:
        """A lower and an upper bound on the share of robust rows. They are equal when no row is unknown."""
        robust, unknown = self.verdict == "robust", self.verdict == "unknown"
        return float(robust.mean()), float((robust | unknown).mean())

    def _summary(self) -> str:
        return ", ".join(f"{count} {verdict}" for verdict, count in self._table()["rows"].items())

    def _table(self) -> pd.DataFrame:
        counts = np.array([(self.verdict == verdict).sum() for verdict in VERDICTS])
        return pd.DataFrame({"rows": counts, "share": (counts / len(self.verdict)).round(3)}, VERDICTS)


def verify(
    model: Model,
    X: TableLike,
    y: Labels,
    threat: Threat,
    *,
    timeout: float | None = 10,
    max_nodes: int | None = None,
    n_jobs: int | None = -1,
    cutoff: float | None = None,
    progress: bool | None = None,
) -> Report:
    """Prove each row robust against `threat`, or find a change that makes the model wrong on it.

    Parameters
    ----------
    model : classifier
        A fitted tree model, or the result of `as_ensemble`. It is refused unless its trees give its own answers.
    X : table
        An array, a sparse matrix, or a pandas, Polars or Arrow table.
    y : array-like
        The true label of each row.
    threat : Ball, Box or Rules
        What the attacker may do.
    timeout : float or None, default 10
        Seconds for each row, to expand rules and to search. A row that needs more is "unknown".
    max_nodes : int, optional
        Nodes for each row: one for each bound that is worked out, and each move of the local search.
        With `timeout=None`, the answers are the same on every machine.
    n_jobs : int, default -1
        Threads over rows; -1 is one for each core.
    cutoff : float, optional
        A binary model answers its second class when that class's probability is at least this.
    progress : bool, optional
        Whether to show a progress bar. By default only a terminal gets one.

    Returns
    -------
    Report
        Each row's `verdict`, the witnesses in `examples`, and bounds on the `robust_accuracy`.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from paperlib import Ball, verify
    >>> model = DecisionTreeClassifier().fit([[0], [10]], ["no", "yes"])  # it splits at 5
    >>> report = verify(model, [[0], [4], [9]], ["no", "no", "no"], Ball(2))
    >>> report
    Report(1 robust, 1 vulnerable, 0 unknown, 1 misclassified)
    >>> report.verdict.tolist(), report.examples.tolist()
    (['robust', 'vulnerable', 'misclassified'], [[0], [6], [9]])
    """
    ensemble, table, own = prepare(model, X, np.asarray(y), threat, cutoff=cutoff)  # as an array, None is refused
    tasks = new_tasks(own, timeout, max_nodes)
    answer, moved = search_within(ensemble, table, threat, tasks, ALL_METHODS, n_jobs=n_jobs, progress=progress)
    return Report(VERDICTS[answer], moved.native())


def search_within(
    ensemble: Ensemble,
    table: Table,
    threat: Threat,
    tasks: np.ndarray,
    methods: Sequence[Method],
    *,
    n_jobs: int | None,
    progress: bool | None,
) -> tuple[np.ndarray, Table]:
    """Each row's answer, and the rows moved to their witnesses. Those are within the threat, and have been replayed."""
    own, answer, seconds = tasks["own"], tasks["answer"], tasks["seconds"].max()
    attacking = threat.attackers(ensemble.classes_[own], ensemble.classes_)
    values, is_allowed, whole = table.values.copy(), np.ones(len(table), bool), table.whole_numbers()
    is_box = threat.is_box
    index_of(ensemble)

    def work(block: slice, clock: np.ndarray) -> None:
        rows = block.start + np.flatnonzero(attacking[block])
        if len(rows):
            part, part_tasks = table.take(rows), tasks[rows]
            allowed = threat.allowed_moves(part, seconds)
            timed_out = np.broadcast_to(np.isinf(allowed.seconds), len(rows))
            part_tasks["seconds"] -= np.where(timed_out, 0, allowed.seconds)
            part_tasks["nodes"][timed_out] = 0
            values[rows] = solve_within_budget(ensemble, part, allowed, part_tasks, clock, methods, is_box)
            part_tasks["answer"][part_tasks["cost"] < np.inf] = VULNERABLE  # which a task that minimises does not say
            # A row whose choices were not all listed in time was searched over too few, which proves nothing.
            answer[rows] = np.where(timed_out, UNKNOWN, part_tasks["answer"])
            exact = allowed.whole_numbers(part, values[rows])
            moves = part.moves(part.moved(values[rows], exact)) if exact else None
            is_allowed[rows] = allowed.allows(part.values, values[rows], moves)
            for j in whole:
                whole[j][rows] = exact.get(j, values[rows, j])

    if not attacking.any():
        threat.allowed_moves(table.take(slice(1)), seconds)  # a threat that does not fit is still an error
    over_rows(work, len(table), n_jobs=n_jobs, progress=progress)

    # The model's own predict has the last word. It sees each row once: as its witness, or else as it is.
    moved, found = table.moved(values, whole), answer == VULNERABLE
    wrong = ensemble.replay(moved) != own
    refuted = found & ~(wrong & is_allowed & same(moved.values, values).all(axis=1))
    answer[refuted | (answer == MISCLASSIFIED)] = UNKNOWN
    answer[wrong & ~found] = MISCLASSIFIED
    if refuted.any():
        moved = table.moved(np.where(refuted[:, None], table.values, values), whole)
    return answer, moved

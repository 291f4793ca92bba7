"""The rows that gain by lying, and whether the model stops each. Every part of an audit's story counts these.

A row is stopped if it cannot get the goal or, without a goal, if the model is right on it whatever it does.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from paperlib.audit.inputs import AuditInput
from paperlib.audit.rows import Limits, Outcome, attack_rows, verify_quietly
from paperlib.threats import Threat


@dataclass(frozen=True, eq=False)
class Attackers:
    """Those rows, in a seeded random order that does not depend on the table's, so that any first few are a sample."""

    inputs: AuditInput  # its threat lets every row attack, and `y` is the answer that a row has to get away from
    # "robust" is stopped, "vulnerable" gets through by lying, and "misclassified" gets through as it is.
    outcome: Outcome
    limits: Limits
    rows: np.ndarray  # their positions among the audited rows

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def verdict(self) -> np.ndarray:
        return self.outcome.verdict

    @property
    def through(self) -> Self:
        """Those that get through by lying."""
        return self.take(np.flatnonzero(self.verdict == "vulnerable"))

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, inputs=self.inputs.take(rows), outcome=self.outcome.take(rows), rows=self.rows[rows])

    def first(self, count: int) -> Self:
        return self.take(np.arange(min(count, len(self))))

    def against(self, threat: Threat, verdict: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A copy of some verdicts, in which those that the mask `rows` picks are against another threat."""
        verdict = verdict.copy()
        if rows.any():
            X, y = self.inputs.X[rows], self.inputs.y[rows]
            verdict[rows] = verify_quietly(self.inputs.model, X, y, threat, self.limits).verdict
        return verdict


def find_attackers(
    inputs: AuditInput, outcome: Outcome, counted: np.ndarray, limits: Limits, scheduler: str | None = None
) -> Attackers:
    """The rows of the `counted` classes, or all of a regressor's."""
    rows = inputs.shuffled()
    if inputs.tolerance is None:
        rows = rows[counted[inputs.model.positions(inputs.y)[rows]]]
    threat = inputs.threat.with_labels(None).in_name_order()
    own, found = replace(inputs.take(rows), threat=threat), outcome.take(rows)
    if inputs.goal is not None and len(inputs.class_names) > 2 and len(rows):
        # So far any wrong answer has counted, but only the goal lets a row through.
        own, limits = replace(own, y=inputs.model.classes_[found.before]), replace(limits, goal=inputs.goal)
        found = attack_rows(own.model, own.X, own.y, own.threat, limits, scheduler)
        found.verdict[own.y == inputs.goal] = "misclassified"
    return Attackers(own, found, limits, rows)

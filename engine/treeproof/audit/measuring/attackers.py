"""The rows that gain by lying, and whether the model stops each. Every part of an audit's story counts these.

A row is stopped if it cannot get the goal or, without a goal, if the model is right on it whatever it does.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from treeproof.audit.inputs import AuditInput
from treeproof.audit.measuring.rows import Limits, Outcome, attack_rows, verify_quietly
from treeproof.exact.questions.verify import VERDICTS
from treeproof.threats import Threat


@dataclass(frozen=True, eq=False)
class Attackers:
    """Those rows, in a seeded random order that does not depend on the table's, so that any first few are a sample."""

    # They are the rows `_at` of these two. A large table is not copied, since only a sample's cells are ever read.
    _inputs: AuditInput
    _outcome: Outcome
    _at: np.ndarray
    limits: Limits
    rows: np.ndarray  # their positions among the audited rows

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def inputs(self) -> AuditInput:
        """Its threat lets every row attack, and its `y` is the answer that a row has to get away from."""
        return self._inputs.take(self._at)

    @cached_property
    def outcome(self) -> Outcome:
        return self._outcome.take(self._at)

    @cached_property
    def verdict(self) -> np.ndarray:
        """Stopped is "robust", through by lying is "vulnerable", and through without a lie is "misclassified"."""
        return np.asarray(self._outcome.verdict[self._at])

    def counts(self) -> dict[str, int]:
        return {verdict: int(np.sum(self.verdict == verdict)) for verdict in VERDICTS}

    def reasons(self) -> dict[str, int]:
        return self._outcome.take(self._at[self.verdict == "unknown"]).reasons()

    @property
    def through(self) -> Self:
        """Those that get through by lying."""
        return self.take(np.flatnonzero(self.verdict == "vulnerable"))

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, _at=self._at[rows], rows=self.rows[rows])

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
    own = replace(inputs, threat=inputs.threat.with_labels(None).in_name_order())
    if inputs.goal is None or len(inputs.class_names) == 2 or not len(rows):
        return Attackers(own, outcome, rows, limits, rows)
    # So far any wrong answer has counted, but only the goal lets a row through.
    own, limits = replace(own, y=inputs.model.classes_[outcome.before]).take(rows), replace(limits, goal=inputs.goal)
    found = attack_rows(own.model, own.X, own.y, own.threat, limits, scheduler)
    found.verdict[own.y == inputs.goal] = "misclassified"
    return Attackers(own, found, np.arange(len(rows)), limits, rows)

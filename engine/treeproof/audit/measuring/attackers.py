"""The attackers: the rows that gain by lying, and whether the model stops each. Most of the report counts these.

An attacker is *stopped* if it cannot get the goal or, without a goal, if the model is right on it whatever it does.
It is *successful* if a lie gets it past the model, which the report calls "getting through".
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
    """The attackers in a seeded random order that does not depend on the table's, so the first few are a sample."""

    # `_at` indexes `_inputs` and `_outcome`. A large table is not copied, since only a sample's cells are ever read.
    _inputs: AuditInput
    _outcome: Outcome
    _at: np.ndarray
    limits: Limits
    rows: np.ndarray  # their positions among the audited rows

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def inputs(self) -> AuditInput:
        """The attackers' rows. Their threat lets every row attack, and `y` is the answer that each tries to escape."""
        return self._inputs.take(self._at)

    @cached_property
    def outcome(self) -> Outcome:
        return self._outcome.take(self._at)

    @cached_property
    def verdict(self) -> np.ndarray:
        """A stopped attacker is "robust", a successful one "vulnerable", and one that needs no lie "misclassified"."""
        return np.asarray(self._outcome.verdict[self._at])

    def counts(self) -> dict[str, int]:
        return {verdict: int(np.sum(self.verdict == verdict)) for verdict in VERDICTS}

    def reasons(self) -> dict[str, int]:
        return self._outcome.take(self._at[self.verdict == "unknown"]).reasons()

    @property
    def successful(self) -> Self:
        return self.take(self.verdict == "vulnerable")

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, _at=self._at[rows], rows=self.rows[rows])

    def sample(self, count: int) -> Self:
        return self.take(np.arange(min(count, len(self))))

    def reverify(self, threat: Threat, verdict: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """A copy of `verdict`, in which the rows of the mask `rows` have been verified against another threat."""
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
        rows = rows[counted[inputs.truth[rows]]]
    attacking = replace(inputs, threat=inputs.threat.with_labels(None).in_name_order())
    if inputs.goal is None or len(inputs.class_names) == 2 or not len(rows):
        return Attackers(attacking, outcome, rows, limits, rows)
    # `outcome` counts any wrong answer as a success, but here only the goal is one, so the rows are verified again.
    attacking = replace(attacking, y=inputs.model.classes_[outcome.before]).take(rows)
    limits = replace(limits, goal=inputs.goal)
    found = attack_rows(attacking.model, attacking.X, attacking.y, attacking.threat, limits, scheduler)
    found.verdict[attacking.y == inputs.goal] = "misclassified"
    return Attackers(attacking, found, np.arange(len(rows)), limits, rows)

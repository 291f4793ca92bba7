"""All that one audit has measured."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from treeproof.audit.inputs import AuditInput
from treeproof.audit.measuring.attackers import Attackers
from treeproof.audit.measuring.attacks import ATTACK_KEYS, Attacks
from treeproof.audit.measuring.exposure import Exposure
from treeproof.audit.measuring.gate import Gate
from treeproof.audit.measuring.retraining import Retraining
from treeproof.audit.measuring.rows import Limits, Outcome
from treeproof.errors import IdleThreatWarning
from treeproof.exact.questions.proof import Proof

MAX_CHECKS = 3


@dataclass(frozen=True, eq=False)
class Findings:
    """An optional part is None if it does not apply, or if it failed. `failures` then has its error."""

    inputs: AuditInput
    outcome: Outcome
    limits: Limits
    scores: pd.DataFrame
    gate: Gate
    attackers: Attackers
    n_sampled: int  # the attackers on which the curve is measured
    n_frozen: int  # the successful attackers on which the columns are ranked
    one_answer: tuple[str, str] | None  # if every row gets the same answer, the likely cause and what to do
    has_seen_rows: bool  # whether the model is known to have learnt from this table
    idle: tuple[IdleThreatWarning, ...]  # warnings that the threat, or a column of it, can cross no split
    exposure: Exposure | None  # a regressor turns nobody down, and has none
    groups: pd.DataFrame | None
    curve: pd.DataFrame | None
    attacks: Attacks | None
    features: pd.DataFrame | None
    retraining: Retraining | None
    failures: dict[str, str]
    proofs: tuple[Proof, ...] = ()  # one for each of the inputs' properties

    @property
    def measure(self) -> str:
        """The report's word for an attacker that does not succeed."""
        return "stopped" if self.inputs.goal is not None else "right" if self.inputs.has_labels else "unchanged"

    @property
    def checks(self) -> pd.DataFrame | None:
        """The columns to verify: the first few of `features`, up to the last that stops more attackers."""
        if self.features is None:
            return None
        first = self.features[:MAX_CHECKS]
        return first[: np.argmax([0, *first["together"]])]

    def results(self) -> dict[str, pd.DataFrame]:
        """The tidy tables, by the names under which they are shown."""
        tables = {
            "scores": self.scores,
            "groups": self.groups,
            "curve": self.curve,
            "attacks": self.attacks.table if self.attacks else pd.DataFrame(columns=ATTACK_KEYS),
            "features": self.features,
            "hardening": self.retraining and self.retraining.side_by_side("stopped"),
        }
        return {name: rows for name, rows in tables.items() if rows is not None}

"""Every row's verdict and witness, on this machine or on a Dask cluster."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from treeproof._support.cluster import map_blocks
from treeproof._support.validation import without_threat_warnings
from treeproof.audit.inputs import encode_like, is_wrong
from treeproof.exact.driver.simplify import readable_witnesses
from treeproof.exact.questions.verify import VERDICTS, Report, verify
from treeproof.model.ensemble import Ensemble
from treeproof.threats import Threat

BLOCK = 20_000  # rows handled at a time, which bounds the memory that a large table takes


@dataclass(frozen=True)
class Limits:
    """The arguments of `verify` for every search. Without a timeout, the answers are the same on every machine."""

    max_nodes: int | None = 100_000
    timeout: float | None = None
    n_jobs: int = -1
    tolerance: float | None = None
    goal: Any = None

    def effort(self, most_nodes: int | None = None) -> dict[str, Any]:
        """The keywords for a search other than `verify`. `most_nodes` lowers the node limit for a costly one."""
        nodes = min((limit for limit in (self.max_nodes, most_nodes) if limit is not None), default=None)
        return {"max_nodes": nodes, "timeout": self.timeout, "n_jobs": self.n_jobs, "progress": False}


@dataclass(frozen=True, eq=False)
class Outcome:
    """What the search found for each row."""

    verdict: np.ndarray
    before: np.ndarray  # the model's answer to the row, as a position in its classes or as a prediction
    after: np.ndarray  # its answer to the row's example
    examples: pd.DataFrame  # the witness of a vulnerable row, and otherwise the row itself
    reason: np.ndarray  # why a row is unknown

    def counts(self) -> dict[str, int]:
        return {verdict: int((self.verdict == verdict).sum()) for verdict in VERDICTS}

    def reasons(self) -> dict[str, int]:
        """How many rows are unknown for each reason, the commonest first."""
        return dict(Counter(self.reason[self.verdict == "unknown"]).most_common())

    def take(self, rows: np.ndarray | slice) -> "Outcome":
        return Outcome(
            self.verdict[rows], self.before[rows], self.after[rows], self.examples.iloc[rows], self.reason[rows]
        )


def attack_rows(
    model: Ensemble, X: pd.DataFrame, y: np.ndarray, threat: Threat, limits: Limits, scheduler: str | None = None
) -> Outcome:
    """Verify the rows in blocks, and undo the needless changes in each witness."""
    size = BLOCK if scheduler is None else int(np.clip(len(X) // 32, 16, BLOCK))
    blocks = ((X.iloc[at : at + size], y[at : at + size]) for at in range(0, len(X), size))
    if scheduler is None:
        parts = [_attack_block((model, threat, limits), *block) for block in blocks]
    else:
        parts = map_blocks(scheduler, _attack_block, (model, threat, replace(limits, n_jobs=1)), blocks)
    arrays = ("verdict", "before", "after", "reason")
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays}
    return Outcome(**joined, examples=pd.concat([part.examples for part in parts]))


@without_threat_warnings()  # it also runs on Dask workers, which do not share the caller's filters
def verify_quietly(model: Ensemble, X: pd.DataFrame, y: np.ndarray | None, threat: Threat, limits: Limits) -> Report:
    """`verify` for a part of the table, or a part of the threat."""
    return verify(model, X, y, threat, progress=False, **vars(limits))


def _attack_block(task: tuple[Ensemble, Threat, Limits], X: pd.DataFrame, y: np.ndarray) -> Outcome:
    model, threat, limits = task
    report = verify_quietly(model, X, y, threat, limits)
    table, truth = model.read(X, also=threat.names), model.positions(y)
    before = truth.copy() if limits.tolerance is None else model.predict_original(table)
    values = encode_like(table, report.examples)
    if len(wrong := np.flatnonzero(report.verdict == "misclassified")):
        before[wrong] = model.predict_original(table.take(wrong))
    after = before.copy()
    if len(vulnerable := np.flatnonzero(report.verdict == "vulnerable")):
        part, truth = table.take(vulnerable), truth[vulnerable]

        def accepts(rows: np.ndarray, answers: np.ndarray) -> np.ndarray:
            if limits.goal is None:
                return is_wrong(answers, truth[rows], limits.tolerance)
            return np.asarray(model.classes_[answers] == limits.goal)

        values[vulnerable] = readable_witnesses(model, part, threat, values[vulnerable], accepts)
        after[vulnerable] = model.predict_original(part.moved(values[vulnerable]))
    return Outcome(report.verdict, before, after, table.moved(values).to_native(), report.reason)

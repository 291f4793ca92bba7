"""An audit as one object, which runs its steps and shows their results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from treeproof._support.results import Result
from treeproof._support.validation import is_non_negative, without_threat_warnings
from treeproof.audit.inputs import AuditInput, table_digest
from treeproof.audit.measuring import attacks, gate, measures
from treeproof.audit.measuring.attackers import find_attackers
from treeproof.audit.measuring.exposure import measure_exposure
from treeproof.audit.measuring.findings import Findings
from treeproof.audit.measuring.proofs import prove_properties
from treeproof.audit.measuring.retraining import retrain
from treeproof.audit.measuring.rows import Limits, attack_rows
from treeproof.audit.measuring.training import MAX_TRAINING_ROWS
from treeproof.audit.report import formatting, outputs, page
from treeproof.exact.questions.proof import Proof

Part = TypeVar("Part")


class Audit(Result):
    """The audit of one model. `audit_model` returns one that has run, and `load_audit` one that waits for `run`.

    Do not make one yourself: its arguments are what those two functions have read and checked.

    Attributes
    ----------
    y : ndarray
        The true label of each audited row, or without labels the model's own answer.
    verdict, examples : ndarray, DataFrame
        Set by `run`, as in the report of `verify`, but indexed by position. A witness has no needless change.
    summary : dict
        The content of summary.json. Its `answers` are the sentences of the report's first screen.
    proofs : tuple of Proof
        What `prove` found for each of the audit's properties.
    hardened : classifier or None
        The model that our trainer fitted against the threat. It takes a DataFrame like `examples`, by name. Deploy it
        with the cut-off in ``summary["hardened"]``.
    recommended : classifier or None
        The best candidate on held-out training rows: `hardened`, or a refit of the audited model, which takes the
        tables that the audited model does. Its cut-off is in ``summary["recommended"]``.
    """

    proofs: tuple[Proof, ...] = ()

    def __init__(self, inputs: AuditInput, harden: bool) -> None:
        self._inputs, self._harden = inputs, harden
        self._found: Findings | None = None
        self.y = inputs.table_labels(inputs.truth)

    def _upgrade(self) -> None:
        """Drop an older pickle's findings, which had other fields. Its summary, verdicts and hardened model stay."""
        self._found, self.recommended = None, vars(self).get("hardened")

    def describe(self) -> list[str]:
        """Say what is audited.

        Returns
        -------
        list of str
            A sentence on the model and the rows, one on who attacks, and a line for each change that they may make.
        """
        size = f"The model has {self._inputs.model.n_trees:,} trees, and is audited on {len(self.y):,} rows."
        if (tolerance := self._inputs.tolerance) is not None:
            size += f" A prediction counts as right if it is within {tolerance:g} of the true value."
        return [size, *self._inputs.describe_threat()]

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        """Ask the audited model's own `predict`.

        Parameters
        ----------
        X : DataFrame
            Rows with the columns of `examples`.

        Returns
        -------
        ndarray
            Labels, spelt as in `y`, or a regressor's predictions.
        """
        return self._inputs.table_labels(self._inputs.model.predict_original(self._inputs.model.read(X)))

    @without_threat_warnings()
    def run(
        self,
        *,
        max_nodes: int | None = Limits.max_nodes,
        timeout: float | None = None,
        n_jobs: int = -1,
        scheduler: str | None = None,
        sample: int = 5000,
        budgets: Sequence[float] = measures.BUDGETS,
        trainer: Callable[..., Any] | None = None,
        refit: bool = True,
        max_rows: int = MAX_TRAINING_ROWS,
        metric: str | None = None,
        fpr: float | None = None,
    ) -> pd.DataFrame:
        """Prove any properties, verify every row, try other budgets and frozen columns, and harden if asked to.

        If any but the first two of those fails, the rest is kept, and ``summary["failures"]`` has the error.

        Parameters
        ----------
        max_nodes, timeout, n_jobs
            The limits for each row or property, and the threads, as in `verify`.
        scheduler : str, optional
            The address of a Dask scheduler, whose workers then verify the rows.
        sample : int, default 5000
            The most attackers, drawn at random, that are searched at other budgets, and with each column frozen.
        budgets : sequence of float
            The multiples of the threat's budget that make the curve. 0 and 1 are always included.
        trainer : callable, optional
            The hardened model is ``trainer(threat, random_state=seed)``. The default is `AdversarialTrainingClassifier`
            for rules on two classes, and otherwise `RobustBoostingClassifier`.
        refit : bool, default True
            Whether the audited model is hardened too, by `HardenedClassifier`. That fits it up to 35 times.
        max_rows : int, default 50_000
            The most rows, drawn at random, that a new model learns from.
        metric, fpr : optional
            As in `robust_scorer`, for ``summary["gate"]``. By default that has the least recall of any class.

        Returns
        -------
        DataFrame
            Accuracy and each class's precision and recall: `clean`, and from `lower` to `upper` under attack.
        """
        inputs, limits = self._inputs, Limits(max_nodes, timeout, n_jobs, self._inputs.tolerance)
        if sample < 1:
            raise ValueError(f"The sample is at least one row, not {sample}.")
        if not all(map(is_non_negative, budgets)):
            raise ValueError(f"The budgets are multiples of the threat's own, of at least 0, not {budgets!r}.")
        gate.check_gate(inputs, metric, fpr)
        proofs = prove_properties(inputs, limits)  # first, since a misspelt one should not wait for the long work
        outcome = attack_rows(inputs.model, inputs.X, inputs.y, inputs.threat, limits, scheduler)
        attackers = find_attackers(inputs, outcome, inputs.attacker_classes, limits, scheduler)
        sampled, successful, failures = attackers.sample(sample), attackers.successful.sample(sample), {}

        def optional(title: str, applies: object, work: Callable[..., Part], *arguments: Any) -> Part | None:
            """Measure a part that the report can do without. `title` is its key in `failures`."""
            try:
                return work(*arguments) if applies else None
            except Exception as error:  # whatever stopped this part, the others still hold
                failures[title] = f"{type(error).__name__}: {error}"
                return None

        if is_regressor := inputs.tolerance is not None:
            shown, tie_breaker = optional("ways", True, attacks.largest_attacks, sampled), None
        else:
            shown = optional("ways", len(successful), attacks.cheapest_attacks, successful)
            tie_breaker = shown.table if shown else None
        training = inputs, outcome, limits, scheduler, trainer, refit, max_rows
        retraining = optional("hardening", self._harden, retrain, *training)
        self._found = Findings(
            inputs=inputs,
            outcome=outcome,
            limits=limits,
            scores=measures.scores(inputs, outcome),
            gate=gate.measure_gate(inputs, outcome, limits, metric, fpr),
            attackers=attackers,
            n_sampled=len(sampled),
            n_frozen=len(successful),
            one_answer=gate.likely_cause(inputs, outcome) if gate.has_one_answer(inputs, outcome) else None,
            has_seen_rows=_has_seen_rows(inputs),
            idle=tuple(inputs.idle_columns(outcome.before, timeout)),
            exposure=optional("exposure", not is_regressor, measure_exposure, inputs, outcome, attackers, limits),
            groups=optional("groups", True, measures.by_group, inputs, outcome),
            curve=optional("curve", len(sampled), measures.budget_curve, sampled, budgets),
            attacks=shown,
            features=optional("features", len(successful), measures.rank_columns, attackers, successful, tie_breaker),
            retraining=retraining,
            failures=failures,
            proofs=proofs,
        )
        self.verdict, self.examples, self.summary = outcome.verdict, outcome.examples, outputs.summarise(self._found)
        self.proofs = proofs
        self.hardened = retraining and retraining.hardened.new.model
        self.recommended = retraining and retraining.recommended.new.model
        return self._found.scores.copy()

    def table(self, name: str) -> pd.DataFrame:
        """Lay out a result for reading.

        Parameters
        ----------
        name : {"scores", "groups", "curve", "attacks", "features", "hardening"}
            There are groups only if the audit was given `by`, and features only if some row gets through by lying.

        Returns
        -------
        DataFrame
        """
        return self._present(name, formatting.tables(self._findings()))

    def figure(self, name: str) -> Figure:
        """Plot a result.

        Parameters
        ----------
        name : {"risk", "groups", "curve", "features", "hardening"}
            "risk" is the first screen's picture, and the others go with the tables of the same names.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return self._present(name, page.figures(self._findings()))()

    def save(self, folder: str | Path) -> list[Path]:
        """Write report.html, rows.csv and summary.json, and the files of any new models.

        Parameters
        ----------
        folder : str or Path
            If a file there is in the way and no audit wrote it, that is a ValueError and nothing is replaced.

        Returns
        -------
        list of Path
            The files that were written.
        """
        return outputs.write_audit(Path(folder).expanduser(), self._findings())

    def _findings(self) -> Findings:
        if self._found is None:
            raise ValueError("The rows have no verdicts yet. Call the audit's `run` first.")
        return self._found

    def _present(self, name: str, ready: dict[str, Part]) -> Part:
        if name not in ready:
            raise ValueError(f"There is no result {name!r} to show this way. This audit has {list(ready)}.")
        return ready[name]

    def _summary(self) -> str:
        counts = self._found.outcome.counts() if self._found else {"not verified yet": len(self.y)}
        return f"{self._inputs.origin.table_name}: " + ", ".join(f"{n:,} {verdict}" for verdict, n in counts.items())

    def _table(self) -> pd.DataFrame:
        return self._inputs.X

    def _repr_html_(self) -> str:
        return page.render(self._found, self.summary, in_notebook=True) if self._found else super()._repr_html_()


def _has_seen_rows(inputs: AuditInput) -> bool:
    """Whether an earlier audit hardened the model on this very table."""
    if not (digest := inputs.origin.learnt_from):
        return False
    return digest == table_digest(inputs.X, inputs.columns[: len(inputs.model.columns)])

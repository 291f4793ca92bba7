"""The steps of an audit, as one object."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from paperlib.audit import formatting, measures, outputs, report
from paperlib.audit.inputs import AuditInput
from paperlib.audit.rows import Limits, attack_rows
from paperlib.audit.training import MAX_TRAINING_ROWS
from paperlib.results import Result


class Audit(Result):
    """The audit of one model, which `load_audit` returns. Call `verify` first, and then any of the other steps.

    Each step returns its figures as a tidy table, and keeps them for `table`, `figure`, `summary` and `save`.

    Attributes
    ----------
    y : ndarray
        The true label of each audited row.
    verdict, examples : ndarray, DataFrame
        Set by `verify`, as in the report of `paperlib.verify`. A witness has only the changes that it needs.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from paperlib.audit import load_audit
    >>> audit = load_audit("heart", baseline=DecisionTreeClassifier(max_depth=3, random_state=0).fit)
    >>> scores = audit.verify()
    >>> audit.summary["verdicts"]
    {'robust': 68, 'vulnerable': 2, 'unknown': 0, 'misclassified': 19}
    """

    def __init__(self, inputs: AuditInput) -> None:
        self._inputs, self._names = inputs, pd.Series(inputs.class_names).to_numpy()
        self._verified: measures.Findings | None = None
        self.y = self._names[inputs.model.positions(inputs.y)]

    def describe(self) -> list[str]:
        """Say what is audited.

        Returns
        -------
        list of str
            A sentence on the model and the rows, one on who attacks, and a line for each change that they may make.
        """
        size = f"The model has {self._inputs.model.n_trees:,} trees, and is audited on {len(self.y):,} rows."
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
            Labels, spelt as in `y`.
        """
        return self._names[self._inputs.model.replay(self._inputs.model.read(X))]

    def verify(
        self,
        *,
        max_nodes: int | None = Limits.max_nodes,
        timeout: float | None = None,
        n_jobs: int = -1,
        scheduler: str | None = None,
        sample: int = 5000,
    ) -> pd.DataFrame:
        """Prove each row robust, or find an attack on it. This discards the results of the other steps.

        Parameters
        ----------
        max_nodes, timeout, n_jobs
            As in `paperlib.verify`. The other steps use them too.
        scheduler : str, optional
            The address of a Dask scheduler, whose workers then verify the rows.
        sample : int, default 5000
            How many rows to draw for `vary_budget` and `freeze_features`, which search each row many times.

        Returns
        -------
        DataFrame
            Accuracy and each class's precision and recall: `clean`, and from `lower` to `upper` under attack.
        """
        inputs, limits = self._inputs, Limits(max_nodes, timeout, n_jobs)
        outcome = attack_rows(inputs.model, inputs.X, inputs.y, inputs.threat, limits, scheduler)
        self._sample, self._scheduler = measures.sampled(inputs, outcome, sample), scheduler
        self._verified = measures.Findings(inputs, outcome, limits, len(self._sample[0].y))
        self.verdict, self.examples = outcome.verdict, outcome.examples
        return measures.scores(inputs, outcome)

    def vary_budget(self, budgets: Sequence[float] = measures.BUDGETS) -> pd.DataFrame:
        """Verify the sample against weaker and stronger attackers, which also finds the cheapest attacks.

        Parameters
        ----------
        budgets : sequence of float
            Multiples of the threat's own budget. 0 and 1 are always included.

        Returns
        -------
        DataFrame
            Accuracy under attack at each `budget`.
        """
        found = self._findings
        found.curve, examples = measures.budget_curve(*self._sample, found.limits, budgets)
        found.attacks = measures.cheapest_attacks(self._sample[0], examples)
        return found.curve

    def freeze_features(self) -> pd.DataFrame:
        """Verify the sample again with each of the 15 most attacked columns out of the attacker's reach.

        Returns
        -------
        DataFrame
            For each `feature`, the share of the attacks that `used` it, and the `gain` in accuracy from freezing it.
        """
        found = self._findings
        found.features = measures.features(*self._sample, found.limits)
        return found.features

    def harden(self, trainer: Callable[..., Any] | None = None, max_rows: int = MAX_TRAINING_ROWS) -> pd.DataFrame:
        """Train a model against the threat, and compare it with the audited one on rows that it did not see.

        Parameters
        ----------
        trainer : class, optional
            A booster of `paperlib.defences`, called as ``trainer(threat, random_state=seed)``. The default is
            `RobustBoostingClassifier` for a box or a ball, and `AdversarialTrainingClassifier` for rules.
        max_rows : int, default 50000
            The most rows that it learns from.

        Returns
        -------
        DataFrame
            What `verify` returns, for each `model`: "audited" and "hardened".
        """
        found = self._findings
        found.hardening = measures.harden_model(
            found.inputs, found.outcome, found.limits, self._scheduler, trainer, max_rows
        )
        return found.hardening.comparison

    def table(self, name: str) -> pd.DataFrame:
        """Lay out a step's result for reading.

        Parameters
        ----------
        name : {"scores", "groups", "curve", "attacks", "features", "hardening"}
            There are groups only if `load_audit` was given `by`.

        Returns
        -------
        DataFrame
        """
        return self._present(name, formatting.TABLES)

    def figure(self, name: str) -> Figure:
        """Plot a step's result.

        Parameters
        ----------
        name : {"groups", "curve", "features", "hardening"}

        Returns
        -------
        matplotlib.figure.Figure
        """
        return self._present(name, report.FIGURES)

    def save(self, folder: str | Path) -> None:
        """Write report.html, rows.csv and summary.json, and after `harden` also hardened.txt.

        Like `summary`, this first runs `vary_budget` and `freeze_features` if they have not run yet.

        Parameters
        ----------
        folder : str or Path
            If a file there is in the way and no audit wrote it, that is a ValueError and nothing is replaced.
        """
        outputs.write_audit(folder, self._completed())

    @property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        return outputs.summarise(self._completed())

    @property
    def _findings(self) -> measures.Findings:
        if self._verified is None:
            raise ValueError("The rows have no verdicts yet. Call the audit's `verify` first.")
        return self._verified

    def _completed(self) -> measures.Findings:
        if self._findings.curve is None:
            self.vary_budget()
        if self._findings.features is None:
            self.freeze_features()
        return self._findings

    def _present(self, name: str, layouts: dict[str, Callable[[pd.DataFrame], Any]]) -> Any:
        results = self._findings.results()
        if name not in (ready := [key for key in layouts if key in results]):
            raise ValueError(f"There is no result {name!r} to show this way. The steps so far have given {ready}.")
        return layouts[name](results[name])

    def _summary(self) -> str:
        counts = self._verified.outcome.counts() if self._verified else {"not verified yet": len(self.y)}
        return f"{self._inputs.table_name}: " + ", ".join(f"{n:,} {verdict}" for verdict, n in counts.items())

    def _table(self) -> pd.DataFrame:
        return self.table("scores") if self._verified else self._inputs.X

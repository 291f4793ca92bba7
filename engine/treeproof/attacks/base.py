"""What all attacks share: `run` reads the input, calls the attack's own search, and checks what that has found.

No attack is believed. An adversarial example counts only if the threat allows it, and it fools the model's own
`predict`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from treeproof._support.results import Result
from treeproof._support.stored import Stored
from treeproof._support.validation import require_count
from treeproof.attacks.black_box import BlackBox, prepare_black_box
from treeproof.attacks.victim import Victim
from treeproof.errors import UnsupportedModelError
from treeproof.importers.imported import ImportedEnsemble
from treeproof.importers.prepare import prepare
from treeproof.importers.registry import import_model, stating_class
from treeproof.model.ensemble import Ensemble
from treeproof.tables.table import Table
from treeproof.threats import Metric, Threat, check_threat
from treeproof.types import Labels, Model, Norm, Scale, TableLike


@dataclass(frozen=True, eq=False, repr=False)
class AttackResult(Result):
    """What an attack's `run` found. A row that the model already gets wrong is a success at distance 0.

    Parameters
    ----------
    examples : table
        The adversarial examples, shaped and typed like `X`. Where the attack failed, this has the row itself.
    success, distance, queries : ndarray
        For each row: whether the model is fooled; how far the row moved, in the attack's norm and scale, or
        infinity if it failed; and at how many points the attack asked the model.
    cost, outside : ndarray
        What the example costs in the threat's own terms, as in `cheapest`, or without a threat its distance; and
        whether the attack offered a point that is not allowed, which counts as a failure. A result that an earlier
        version saved has None for both.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import attacks
    >>> attacks.Papernot().run(DecisionTreeClassifier().fit([[0], [4]], [0, 1]), [[1]])
    AttackResult(1 of 1 rows succeeded)
    """

    examples: TableLike
    success: np.ndarray
    distance: np.ndarray
    queries: np.ndarray
    cost: np.ndarray | None = None
    outside: np.ndarray | None = None

    def _summary(self) -> str:
        return f"{self.success.sum()} of {len(self.success)} rows succeeded"

    def _table(self) -> pd.DataFrame:
        names = "success", "distance", "queries", "cost", "outside"
        return pd.DataFrame({name: getattr(self, name) for name in names})


@dataclass(eq=False, kw_only=True)
class Attack(Stored, ABC):
    """The base of every attack. To write one, derive a class from this, and define `search`.

    Parameters
    ----------
    norm, scale
        As for a `Ball`. They measure the result's `distance`. Without a threat, a column of unit 0 has to stay.
    threat : Changes, Ball, Box or Rules, optional
        An example counts only if this allows it. Without one, numbers may move by any amount, and categories, flags
        and missing values stay.
    max_queries : int, optional
        The most points at which the model may be asked, for each row.
    random_state : int, Generator or None
        The seed, for an attack that draws at random.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import Ball, attacks
    >>> class AllUp(attacks.Attack):
    ...     def search(self, victim):
    ...         return victim.project(victim.high)
    >>> model = DecisionTreeClassifier().fit([[0], [10]], ["no", "yes"])  # it splits at 5
    >>> AllUp(threat=Ball(2)).run(model, [[1], [4]]).success
    array([False,  True])
    """

    norm: Norm = "inf"
    scale: Scale = None
    threat: Threat | None = None
    max_queries: int | None = None
    random_state: int | np.random.Generator | None = None

    targeted = False
    _needs_exact_trees = False  # if so, black boxes are refused, and the trees are checked against the model

    def __post_init__(self) -> None:
        """Refuse bad settings when the attack is made. `run` does so again, since they may have been set later."""
        Metric(self.norm, self.scale)
        if self.threat is not None:
            check_threat(self.threat)
        if self.max_queries is not None:
            require_count(self.max_queries, "max_queries", least=1)

    @abstractmethod
    def search(self, victim: Victim) -> np.ndarray | Table:
        """Find a candidate for each row. Nothing that it returns is believed: `run` checks every point.

        Parameters
        ----------
        victim : Victim
            The rows, what the threat lets them do, and the model to ask.

        Returns
        -------
        ndarray
            Shaped like `victim.values`. Where it has found nothing, it gives the row itself.
        """

    def run(self, model: Model, X: TableLike, y: Labels | None = None) -> AttackResult:
        """Look for an adversarial example near each row. A failure proves nothing; for a proof, use `verify`.

        Parameters
        ----------
        model, X
            As in `verify`. Except for `Kantchelian` and `LocalSearch`, the model may also be anything with
            `predict_proba`.
        y : array-like, optional
            The class that each row should leave, or reach if the attack is targeted. By default, the model's answer.

        Returns
        -------
        AttackResult
            Each of its examples has been checked against the threat, and with the model's own `predict`.
        """
        self.__post_init__()
        if self.targeted and y is None:
            raise ValueError("A targeted attack needs y: the class that each row should be given.")
        metric = Metric(self.norm, self.scale)
        asked, table, labels = self._prepare(model, X, y, metric)
        answers = labels if y is None else asked.predict_original(table)
        victim = Victim(
            asked,
            table,
            labels,
            answers,
            metric=metric,
            threat=self.threat,
            max_queries=self.max_queries,
            is_targeted=self.targeted,
        )
        moved, cost = victim.settle(self.search(victim))

        is_done = (answers == labels) == self.targeted
        is_fooled = ((asked.predict_original(moved) == labels) == self.targeted) & moved.changed.any(axis=1) & ~is_done
        moved, success = table.with_rows_of(moved, is_fooled), is_fooled | is_done
        distance = np.where(success, metric.distance(table, moved), np.inf)
        outside = np.isinf(cost) & ~is_done
        cost = distance if self.threat is None else np.select([is_done, is_fooled], [0, cost], np.inf)
        return AttackResult(moved.to_native(), success, distance, victim.queries, cost, outside)

    def _prepare(
        self, model: Model, X: TableLike, y: Labels | None, metric: Metric
    ) -> tuple[Ensemble | BlackBox, Table, np.ndarray]:
        """A tree model is asked through its trees, which is faster, and any other as a black box."""
        if self._needs_exact_trees:
            return prepare(model, X, y, self.threat or metric)
        try:
            ensemble, table, labels = prepare(model, X, y, self.threat or metric, proof=False)
            # Its trees hold only for the table's own values, or are not on the table's own columns.
            if any(column.is_listed or column.is_combined for column in table.columns):
                return prepare_black_box(model, X, y, self.threat)
            # A threat may name columns that the model does not read, and categories that no row has. And trees that
            # a class has stated stand in for it only once they have been compared with it.
            if self.threat or _is_stated(ensemble):
                return prepare(ensemble, X, y, self.threat or metric)
            return ensemble, table, labels
        except (UnsupportedModelError, ValueError) as error:
            has_no_trees = isinstance(error, UnsupportedModelError) or _is_stated(model)
            if not (has_no_trees and hasattr(model, "predict_proba")):
                raise
        return prepare_black_box(model, X, y, self.threat)


def _is_stated(model: Any) -> bool:
    """Whether the trees are only those that a class of the user's has named `ensemble_`."""
    if isinstance(model, Ensemble):
        return isinstance(model, ImportedEnsemble) and model.predictor.is_stated
    try:
        return import_model(model, None).predictor.is_stated
    except ValueError:
        return stating_class(model) is not None

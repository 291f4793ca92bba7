"""What all attacks share: `run` reads the input, calls the attack's own search, and checks what that has found.

No attack is believed. An adversarial example counts only if the model's own `predict` is fooled by it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from treeproof._support.results import Result
from treeproof._support.stored import Stored
from treeproof.attacks.black_box import BlackBox, prepare_black_box
from treeproof.errors import UnsupportedModelError
from treeproof.importers.prepare import prepare
from treeproof.model.ensemble import Ensemble
from treeproof.tables.table import Table
from treeproof.threats import Metric, Threat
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

    def _summary(self) -> str:
        return f"{self.success.sum()} of {len(self.success)} rows succeeded"

    def _table(self) -> pd.DataFrame:
        return pd.DataFrame({"success": self.success, "distance": self.distance, "queries": self.queries})


class AttackInput(NamedTuple):
    """The model and the rows, as an attack's search gets them."""

    victim: Ensemble | BlackBox
    table: Table
    labels: np.ndarray  # positions in `classes_`
    units: np.ndarray  # of each column, and 0 for those that must stay

    def take(self, rows: np.ndarray | slice) -> AttackInput:
        return self._replace(table=self.table.take(rows), labels=self.labels[rows])

    def correct_rows(self) -> np.ndarray:
        """The positions of the rows that the model gets right. The others need no attack."""
        return np.flatnonzero(self.victim.predict_original(self.table) == self.labels)

    def answers(self, values: np.ndarray) -> np.ndarray:
        """The model's class for each row, once moved to `values`. The columns' dtypes must be able to hold those."""
        if isinstance(self.victim, Ensemble):
            return self.victim.predict_encoded(values)
        return self.victim.predict_original(self.table.moved(values))


class Attack(Stored, ABC):
    """An attack is a frozen dataclass that derives from this, has a `norm` and a `scale`, and defines `_search`."""

    norm: Norm
    scale: Scale
    targeted: bool = False
    threat: Threat | None = None  # for an attack that can be kept within one
    _needs_exact_trees = False  # if so, black boxes are refused, and the trees are checked against the model

    def __post_init__(self) -> None:
        Metric(self.norm, self.scale)  # refuses a bad norm or scale before any run

    @abstractmethod
    def _search(self, given: AttackInput) -> tuple[np.ndarray | Table, np.ndarray | int]:
        """A candidate for each row, and the queries that each one took.

        The candidates are encoded like `given.table.values`, or are already a table.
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
            Each of its examples has been checked with the model's own `predict`.
        """
        if self.targeted and y is None:
            raise ValueError("A targeted attack needs y: the class that each row should be given.")
        metric = Metric(self.norm, self.scale)
        victim: Ensemble | BlackBox
        try:
            reach = metric if self.threat is None else self.threat
            victim, table, labels = prepare(model, X, y, reach, proof=self._needs_exact_trees)
            if not self._needs_exact_trees and any(column.is_listed for column in table.columns):
                victim, table, labels = prepare_black_box(model, X, y)  # its trees hold only for the table's own values
        except UnsupportedModelError:
            if self._needs_exact_trees or not hasattr(model, "predict_proba"):
                raise
            victim, table, labels = prepare_black_box(model, X, y)
        found, queries = self._search(AttackInput(victim, table, labels, metric.units(table)))

        # In the user's own dtypes, which may round a candidate back over the boundary.
        moved = found if isinstance(found, Table) else table.moved(found)
        success = (victim.predict_original(moved) == labels) == self.targeted
        if moved.changed[~success].any():
            moved = table.moved(np.where(success[:, None], moved.values, table.values))
        distance = np.where(success, metric.distance(table, moved), np.inf)
        return AttackResult(moved.to_native(), success, distance, np.zeros(len(table), np.int64) + queries)

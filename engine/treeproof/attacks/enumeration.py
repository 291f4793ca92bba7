"""Every perturbation that a threat allows, and the attack that tries them all (Calzavara et al., 2019)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from treeproof._support.results import Result
from treeproof.attacks.margins import Margins
from treeproof.importers.checking.widening import mark_unlisted_values
from treeproof.importers.prepare import prepare, require_proof
from treeproof.model.trees import LOGISTIC, require_own_columns
from treeproof.tables.frames import source_of
from treeproof.tables.table import Table
from treeproof.threats import Threat, check_threat
from treeproof.threats.moves.partitions import model_classes, training_classes
from treeproof.threats.perturbations import Perturbations, perturb
from treeproof.types import Labels, Model, TableLike


@dataclass(frozen=True, eq=False, repr=False)
class PerturbationList(Result):
    """What `perturbations` returns. It is held compactly until `to_frame` writes it out.

    Attributes
    ----------
    sizes : ndarray of int
        The number of perturbations of each row, the row itself included.
    """

    sizes: np.ndarray
    _rows: Table
    _listed: Perturbations

    def to_frame(self) -> pd.DataFrame:
        """Write the perturbations out.

        Returns
        -------
        DataFrame
            In the columns of `X`, and indexed by the position of the row perturbed. That row itself comes first.
        """
        rows = np.repeat(np.arange(len(self.sizes)), self.sizes)
        written = source_of(self._rows.take(rows).moved(self._listed.values()).to_native())
        return written.frame(np.arange(len(written.names))).set_axis(pd.Index(rows, name="row"))

    def _summary(self) -> str:
        return f"{self.sizes.sum():,} perturbations of {len(self.sizes):,} rows"

    def _table(self) -> pd.DataFrame:
        return pd.DataFrame({"perturbations": self.sizes})


def perturbations(X: TableLike, threat: Threat, classes: TableLike | Model | None = None) -> PerturbationList:
    """List everything that a threat lets each row become.

    Parameters
    ----------
    X, threat
        As in `verify`. Every row is perturbed, whatever the threat's `labels`.
    classes : table or fitted tree model, optional
        Keep only the cheapest perturbation of each equivalence class, which is a set of points that no threshold
        separates. A table's values are the thresholds, as in the paper. A model's thresholds are its own splits.
        A ball or a range has endless perturbations without this.

    Returns
    -------
    PerturbationList
        With `sizes` and `to_frame()`.

    Examples
    --------
    >>> from treeproof import Box, attacks
    >>> attacks.perturbations([[1]], Box({0: (0, 5)}), classes=[[2], [4], [9]]).to_frame()[0].tolist()
    [1, 3, 5]
    """
    check_threat(threat)
    is_model = callable(getattr(classes, "predict", None))
    if classes is None:
        table, partitions = Table.of(X), None
    elif is_model:
        ensemble, table, _ = prepare(cast(Model, classes), X, None, threat)
        require_own_columns(ensemble.trees, "A list of a model's equivalence classes", "verify")
        partitions = model_classes(ensemble, table)
    else:
        known = Table.of(classes)
        table = Table.of(X, [replace(column, allows_unseen=True) for column in known.columns], named=not known.is_array)
        partitions = training_classes(known)
    if not is_model:  # for a model, `prepare` has done this
        threat.check(table)
        table = threat.with_infinities(table)
    listed = perturb(threat, table, partitions=partitions)
    return PerturbationList(listed.sizes, table, listed)


def worst_margins(model: Model, X: TableLike, y: Labels, threat: Threat) -> np.ndarray:
    """Attack a binary booster exhaustively, by trying one perturbation from each of its equivalence classes.

    Parameters
    ----------
    model, X, y, threat
        As in `verify`. The model is a booster with the logistic loss. Only rows of the threat's `labels` move.

    Returns
    -------
    ndarray of float
        The log-odds of the second class at each row's worst perturbation: the greatest that a row of the first
        class can reach, and the least for a row of the second.

    Examples
    --------
    >>> from sklearn.ensemble import GradientBoostingClassifier
    >>> from treeproof import Ball, attacks
    >>> model = GradientBoostingClassifier(n_estimators=5).fit([[0.0], [1.0]], [0, 1])
    >>> attacks.worst_margins(model, [[0.0], [0.4]], [0, 0], Ball(0.2)) > 0
    array([False,  True])
    """
    ensemble, table, labels = prepare(model, X, y, threat)
    require_proof(ensemble, "worst_margins")
    require_own_columns(ensemble.trees, "worst_margins", "score_range")
    trees, classes = ensemble.trees, ensemble.classes_
    if any(column.is_listed for column in table.columns):
        mark_unlisted_values(table, threat.allowed_moves(table)).require_complete()
    if trees.link != LOGISTIC:
        raise ValueError("worst_margins needs a binary booster with the logistic loss. For other models, use verify.")
    listed = perturb(threat, table, threat.attackers(classes[labels], classes), model_classes(ensemble, table))
    state = Margins.at(listed, labels)
    state.add(trees)
    return trees.slope * ensemble.scores(listed.values(state.worst))[:, 1] / trees.divisor

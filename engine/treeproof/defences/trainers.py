"""Which of our trainers suits a threat, and the rows as it takes them."""

from typing import Any

import numpy as np
import pandas as pd

from treeproof.defences.adversarial.training import AdversarialTrainingClassifier
from treeproof.defences.base import RobustClassifier
from treeproof.defences.robust_boosting.classifier import RobustBoostingClassifier
from treeproof.tables.table import Table
from treeproof.threats import Threat
from treeproof.threats.enclosing import enclosing_threat


def trainer_for(threat: Threat, table: Table, classes: np.ndarray, loss: Any, seed: int) -> RobustClassifier:
    """An unfitted classifier: adversarial training for rules on two classes, and otherwise robust boosting."""
    if threat.is_discrete and len(classes) == 2:
        return AdversarialTrainingClassifier(threat, random_state=seed)
    return RobustBoostingClassifier(enclosing_threat(threat, table), random_state=seed, loss=loss)


def teacher_for(threat: Threat, table: Table, classes: np.ndarray, loss: Any, seed: int) -> RobustClassifier:
    """That trainer, with a smooth maximum if it has a choice.

    Where a column that can be forged gives the class away, the hard maximum only ever undoes its last tree.
    """
    trainer = trainer_for(threat, table, classes, loss, seed)
    return trainer.set_params(temperature=0.1) if isinstance(trainer, AdversarialTrainingClassifier) else trainer


def with_categories(table: Table) -> pd.DataFrame:
    """The table's frame, in which the numbers that its model takes for categories have that dtype."""
    columns = zip(table.frame.items(), table.columns, strict=True)
    coded = {name: c.categories for (name, cells), c in columns if c.categories and cells.dtype.kind in "fiu"}
    return table.frame.astype({name: pd.CategoricalDtype(list(categories)) for name, categories in coded.items()})


def teachers_rows(table: Table) -> pd.DataFrame:
    """The rows for a teacher. A column that the table's model does not read is 0, since no student could copy its use.

    Our trainers take no infinity, so the largest float32 stands for one.
    """
    frame, largest = with_categories(table), float(np.finfo(np.float32).max)
    for j in np.flatnonzero(np.isinf(table.values).any(axis=0)).tolist():
        frame.isetitem(j, frame.iloc[:, j].replace({np.inf: largest, -np.inf: -largest}))
    # The columns that are read come in the model's order, so that the table's own order cannot break a teacher's ties.
    order = np.arange(len(table.source.names))
    order[np.sort(table.origin)] = table.origin
    read = dict(zip(table.origin.tolist(), (cells.array for _, cells in frame.items()), strict=True))
    columns = {j: read.get(j, 0.0) for j in order.tolist()}
    return pd.DataFrame(columns).set_axis(table.source.names[order], axis=1)

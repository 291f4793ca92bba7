"""Which of our trainers suits a threat."""

from typing import Any

import numpy as np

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

"""The boosters of the Census paper's own code."""

import numpy as np
import pytest

from engine.tests.defences.test_adversarial_training import SMALL
from engine.tests.support.models import table
from engine.tests.support.rules import RULES
from paperlib.defences import AuthorsTrainingClassifier
from treeproof.attacks import worst_margins


def test_the_authors_gradient_stops_early_on_half_plain_and_half_worst_loss():
    (X, y), (X_val, y_val) = (table(seed, missing=True, categories=True, rows=150) for seed in (0, 1))
    model = AuthorsTrainingClassifier(RULES, **SMALL, reg_lambda=0).fit(X, y, X_val=X_val, y_val=y_val)
    margins = np.stack([model.decision_function(X_val), worst_margins(model, X_val, y_val, RULES)])
    assert model.validation_loss_.min() == pytest.approx(np.logaddexp(0, (1 - 2 * y_val) * margins).mean())

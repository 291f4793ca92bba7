"""The boosters of the Census paper's own code."""

import numpy as np
import pytest

from engine.tests.defences.test_adversarial_training import SMALL
from engine.tests.support.models import table
from engine.tests.support.rules import RULES
from paperlib.defences import AuthorsTrainingClassifier
from treeproof.attacks import worst_margins


@pytest.mark.parametrize(("given", "alpha"), [({}, 0.5), ({"alpha": 0.25}, 0.25), ({"alpha": 1}, 1)])
def test_the_authors_gradient_stops_early_on_its_mix_of_plain_and_worst_loss(given, alpha):
    (X, y), (X_val, y_val) = (table(seed, missing=True, categories=True, rows=150) for seed in (0, 1))
    model = AuthorsTrainingClassifier(RULES, **SMALL, **given, reg_lambda=0).fit(X, y, X_val=X_val, y_val=y_val)
    margins = np.stack([model.decision_function(X_val), worst_margins(model, X_val, y_val, RULES)])
    losses = np.logaddexp(0, (1 - 2 * y_val) * margins).mean(axis=1)
    assert model.validation_loss_.min() == pytest.approx(losses @ [1 - alpha, alpha])


def test_an_alpha_of_0_trains_as_if_there_were_no_attacker():
    X, y = table(0, missing=True, categories=True, rows=150)
    unmixed, placebo, mixed = (
        AuthorsTrainingClassifier(threat, **SMALL, reg_lambda=0, alpha=alpha).fit(X, y).decision_function(X)
        for threat, alpha in [(RULES, 0), (RULES.scaled(0), 1), (RULES, 1)]
    )
    assert np.allclose(unmixed, placebo, atol=1e-5) and not np.allclose(mixed, placebo, atol=1e-3)


@pytest.mark.parametrize("alpha", [-0.1, 2, "half"])
def test_alpha_is_a_share(alpha):
    with pytest.raises((ValueError, TypeError), match="alpha"):
        AuthorsTrainingClassifier(RULES, **SMALL, alpha=alpha).fit(*table(0, missing=True, categories=True, rows=150))

"""`perturbations` and `worst_margins`, against the rule interpreter, the models' own answers and `verify`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from engine.tests.support.models import fitted
from engine.tests.support.rules import RULES, interpret, random_rules, records, small_table
from treeproof import Ball, Box, verify
from treeproof.attacks import perturbations, worst_margins


def test_the_frame_holds_what_the_rules_allow_and_starts_with_the_row():
    rng = np.random.default_rng(0)
    for _ in range(5):
        X, threat = small_table(rng), random_rules(rng)
        listed = perturbations(X.set_axis(list("uvwxyz")), threat)
        frame = listed.to_frame()
        assert frame.dtypes.equals(X.dtypes) and frame.groupby("row").size().tolist() == listed.sizes.tolist()
        for i, row in enumerate(records(X)):
            made = records(frame.loc[[i]])
            assert made[0] == row and {tuple(one.values()) for one in made} == set(interpret(threat, row))


def test_a_table_or_a_model_gives_the_classes_by_name():
    model, X, _ = fitted("lightgbm", 0)
    shuffled = X[X.columns[::-1]].assign(note="kept")
    for classes in X, model:
        listed = perturbations(shuffled, RULES, classes)
        assert listed.sizes.tolist() == perturbations(X, RULES, classes).sizes.tolist()
        assert len(X) < listed.sizes.sum() < perturbations(X, RULES).sizes.sum()
        assert list(listed.to_frame()) == list(shuffled)
    assert repr(perturbations([[1]], Box({0: (0, 5)}), [[2]])) == "PerturbationList(2 perturbations of 1 rows)"


@pytest.mark.parametrize("labels", [None, [0]])
@pytest.mark.parametrize("family", ["lightgbm", "lightgbm_forest", "xgboost", "histogram"])
def test_the_worst_margin_is_the_worst_of_all_perturbations(family, labels):
    model, X, y = fitted(family, 0)
    X, y, threat = X[:30], y[:30], replace(RULES, labels=labels)
    frame = perturbations(X, threat).to_frame()
    proba = frame.assign(proba=model.predict_proba(frame)[:, 1]).groupby("row").proba
    margins = worst_margins(model, X, y, threat)
    expected = np.where(y == 0, proba.max(), proba.first() if labels else proba.min())
    np.testing.assert_allclose(expit(margins), expected, atol=1e-6)
    np.testing.assert_array_equal((margins > 0) == y, verify(model, X, y, threat).verdict == "robust")


def test_refusals_name_the_cause():
    model, X, y = fitted("boosting", 0)
    with pytest.raises(ValueError, match="3 labels"):
        worst_margins(model, X, y[:3], Ball(0.1))
    with pytest.raises(ValueError, match="binary booster"):
        worst_margins(*fitted("forest", 0), Ball(0.1))
    with pytest.raises(ValueError, match="need thresholds"):
        perturbations(X, Ball(0.1))

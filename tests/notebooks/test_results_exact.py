"""The committed exact curves are what today's code gives, and the verdicts follow from them."""

import numpy as np
import pytest

from paperlib import Ball, verify
from paperlib.compat.notebooks import definitions
from paperlib.experiments import folds, numeric_table
from tests.support.notebooks import saved


def test_the_curves_are_fresh_and_agree_with_verify():
    fold, keys = folds(*numeric_table("heart"), 10)[0], ["model", "training", "multiple"]
    new = definitions("06", models=["GradientBoosting"]).measure_fold(fold).set_index(keys)
    old = saved("exact").query("dataset == 'heart' and fold == 0").set_index(keys)
    np.testing.assert_allclose(new, old.loc[new.index, new.columns], rtol=1e-5)
    model = definitions("05").fit("GradientBoosting", fold, gamma=0.1, p=5)
    report = verify(model, fold.X_test, fold.y_test, Ball(0.1))
    assert new.loc[("GradientBoosting", "aada", 1), "lower"] == report.robust_accuracy[0]


@pytest.mark.parametrize(("shift", "verdict"), [(0.1, "yes"), (-0.1, "no")])
def test_a_planted_exact_gain_decides_the_verdict(shift, verdict):
    curves = saved("exact")
    curves["lower"] = 0.5 + shift * (curves.training == "aada")
    found = definitions("00").aada_claims(saved("table1"), saved("ablation"), curves, saved("lipschitz")).iloc[1]
    assert (found.question, found["mean"], found.verdict) == ("holds", pytest.approx(shift), verdict)

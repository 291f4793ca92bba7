"""The committed exact curves are what today's code gives, and the verdicts follow from them."""

import numpy as np
import pandas as pd
import pytest

from paperlib import Ball, verify
from paperlib.experiments import exact, verdicts
from paperlib.experiments.aada import fit_aada
from paperlib.experiments.protocol import numeric_table, split
from paperlib.files import HOME


def saved(table):
    return pd.concat(map(pd.read_csv, sorted((HOME / "results" / table).glob("*.csv"))), ignore_index=True)


def test_the_curves_are_fresh_and_agree_with_verify():
    fold, keys = next(split(*numeric_table("heart"), 10)), ["model", "training", "multiple"]
    new = exact.curve_rows(fold, 0.1, ["GradientBoosting"]).set_index(keys)
    old = saved("exact").query("dataset == 'heart' and fold == 0").set_index(keys)
    np.testing.assert_allclose(new, old.loc[new.index, new.columns], rtol=1e-5)
    report = verify(fit_aada("GradientBoosting", fold, 0), fold.X_test, fold.y_test, Ball(0.1))
    assert new.loc[("GradientBoosting", "aada", 1), "lower"] == report.robust_accuracy[0]


@pytest.mark.parametrize(("shift", "verdict"), [(0.1, "yes"), (-0.1, "no")])
def test_a_planted_exact_gain_decides_the_verdict(shift, verdict):
    curves = saved("exact")
    curves["lower"] = 0.5 + shift * (curves.training == "aada")
    found = verdicts.aada_verdicts(saved("table1"), saved("ablation"), curves, saved("lipschitz")).iloc[1]
    assert (found.question, found["mean"], found.verdict) == ("holds", pytest.approx(shift), verdict)

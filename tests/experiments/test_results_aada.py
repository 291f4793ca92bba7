"""The committed rows of the AADA paper's experiments are what today's code gives, and they meet the paper's table."""

import numpy as np
import pandas as pd
import pytest
import yaml

from paperlib.experiments import aada, smoothness, zoo
from paperlib.experiments import aada_summary as summary
from paperlib.experiments.protocol import numeric_table, split
from paperlib.files import HOME

RADIUS = yaml.safe_load((HOME / "params/heart.yml").read_text())["radius"]


def saved(table, name="*"):
    return pd.concat(map(pd.read_csv, sorted((HOME / "results" / table).glob(f"{name}.csv"))), ignore_index=True)


def first_fold(n_folds):
    return next(split(*numeric_table("heart"), n_folds))


def assert_fresh(rows, table, keys):
    rows = rows.set_index(keys)
    old = saved(table, "heart").set_index(keys).loc[rows.index, rows.columns]
    np.testing.assert_allclose(rows.to_numpy(float), old.to_numpy(float), rtol=1e-5, err_msg=f"{table} is stale")


def test_table1_is_fresh():
    rows = aada.table1_rows(first_fold(10), RADIUS, lipschitz_rows=1).query("measure != 'lipschitz'")
    assert_fresh(rows, "table1", ["fold", "model", "training", "measure"])


def test_ablation_is_fresh():
    fold = first_fold(saved("ablation", "heart").fold.nunique())
    assert_fresh(aada.ablation_rows(fold, [10], [0.2]), "ablation", ["fold", "model", "p", "gamma"])


def test_lipschitz_is_fresh():
    fold = aada.some_test_rows(first_fold(10), saved("lipschitz", "heart").row.nunique())
    rows = smoothness.smoothness_rows(fold, RADIUS, models=["CART", "AdaBoost"])
    assert_fresh(rows, "lipschitz", ["fold", "model", "training", "row"])


def test_zoo_is_fresh():
    fold = aada.some_test_rows(first_fold(5), 60)
    rows = zoo.sweep_rows(aada.fit_plain("GradientBoosting", fold, 0), fold.X_test, [0.2], zoo.VARIANTS)
    assert_fresh(rows.assign(model="GradientBoosting"), "zoo", ["model", "variant", "h"])


def test_table1_is_whole_and_near_the_papers():
    rows = saved("table1")
    cells = summary.table1(rows)
    assert len(cells) == len(summary.published()) == 6 * 11 * 3
    assert (rows.groupby(summary.CELL).size() == 10).all()
    error = summary.errors(cells)["mean absolute error"]
    assert error["accuracy"] <= 0.03 and error["under attack"] <= 0.08


@pytest.mark.parametrize(("shifts", "verdict"), [((0.1, 0.12), "yes"), ((-0.1, -0.12), "no"), ((0.1, -0.1), "unclear")])
def test_a_planted_gain_is_found(shifts, verdict):
    rows = saved("table1").assign(value=0.5)
    shift = rows.dataset.map(dict(zip(summary.DATASETS, shifts * 3, strict=True)))
    rows["value"] += shift * ((rows.training == "aada") & (rows.measure == "replayed"))
    claim = summary.claims(rows, saved("ablation")).loc["robust"]
    assert (claim["mean"], claim.reproduces) == (pytest.approx(np.mean(shifts)), verdict)
    gains = summary.gains(rows).query("model == 'all'").set_index("measurement")["mean"]
    assert gains.tolist() == pytest.approx([0, 0, np.mean(shifts), 0])


@pytest.mark.parametrize("name", ["heart", "my_own_table"])
def test_summaries_cope_with_a_small_run(name):
    rows = saved("table1", "heart").query("fold < 2 and model == 'CART'").assign(dataset=name)
    ablation = saved("ablation", "heart").query("p <= 5 and gamma <= 0.1").assign(dataset=name)
    assert len(summary.side_by_side(summary.table1(rows))) == (12 if name == "heart" else 6)
    assert (summary.claims(rows, ablation).reproduces[["groot_robust", "p", "gamma"]] == "unclear").all()

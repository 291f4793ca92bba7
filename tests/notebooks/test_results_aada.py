"""The committed rows of the AADA paper's experiments are what today's code gives, and they meet the paper's table."""

import numpy as np
import pytest

from paperlib import as_ensemble
from paperlib.compat.notebooks import definitions
from paperlib.experiments import beside_published, folds, numeric_table, paired_intervals, published, side_by_side
from tests.support.notebooks import run_cells, saved, source_of


@pytest.fixture(scope="module")
def summary():
    return definitions("00")


def first_fold(n_folds):
    return folds(*numeric_table("heart"), n_folds)[0]


def assert_fresh(rows, table, keys):
    rows = rows.set_index(keys)
    old = saved(table, "heart").set_index(keys).loc[rows.index, rows.columns]
    np.testing.assert_allclose(rows.to_numpy(float), old.to_numpy(float), rtol=1e-5, err_msg=f"{table} is stale")


def cells_of(summary, rows):
    return beside_published(summary.table1(summary.by_measure(rows)), "aada")


def verdicts(summary, rows, ablation):
    claims = summary.aada_claims(rows, ablation, saved("exact"), saved("lipschitz", "heart"))
    return claims[claims.question == "reproduces"].set_index("claim")


def test_table1_is_fresh():
    rows = definitions("02", lipschitz_rows=1).measure_fold(first_fold(10)).query("measure != 'lipschitz'")
    assert_fresh(rows, "table1", ["fold", "model", "training", "measure"])


def test_ablation_is_fresh():
    fold = first_fold(saved("ablation", "heart").fold.nunique())
    rows = definitions("05", ps=[10], gammas=[0.2]).measure_fold(fold)
    assert_fresh(rows, "ablation", ["fold", "model", "p", "gamma"])


def test_lipschitz_is_fresh():
    fold = first_fold(10).with_test_rows(saved("lipschitz", "heart").row.nunique())
    rows = definitions("03", models=["CART", "AdaBoost"]).measure_fold(fold)
    assert_fresh(rows, "lipschitz", ["fold", "model", "training", "row"])


def test_zoo_is_fresh():
    fold = first_fold(5).with_test_rows(60)
    model = as_ensemble(definitions("02").classifiers(0)["GradientBoosting"].fit(fold.X_train, fold.y_train))
    rows = definitions("01", hs=[0.2]).sweep(model, fold.X_test, ["Adam", "Newton", "like_art"])
    assert_fresh(rows.assign(model="GradientBoosting"), "zoo", ["model", "variant", "h"])


def test_every_notebook_has_the_same_five_models():
    listed = [repr(definitions(number).classifiers(3)) for number in ("02", "03", "05", "06")]
    assert listed == listed[:1] * 4


def test_table1_is_whole_and_near_the_papers(summary):
    rows = saved("table1")
    cells = cells_of(summary, rows)
    assert len(cells) == len(published("aada")) == 6 * 11 * 3
    assert (rows.groupby(["dataset", "model", "training", "measure"]).size() == 10).all()
    error = summary.errors(cells)["mean absolute error"]
    assert error["accuracy"] <= 0.03 and error["under attack"] <= 0.08


@pytest.mark.parametrize(("shifts", "verdict"), [((0.1, 0.12), "yes"), ((-0.1, -0.12), "no"), ((0.1, -0.1), "unclear")])
def test_a_planted_gain_is_found(summary, shifts, verdict):
    rows = saved("table1").assign(value=0.5)
    shift = rows.dataset.map(dict(zip(rows.dataset.unique(), shifts * 3, strict=True)))
    rows["value"] += shift * ((rows.training == "aada") & (rows.measure == "replayed"))
    claim = verdicts(summary, rows, saved("ablation")).loc["AADA raises accuracy under ZOO"]
    assert (claim["mean"], claim.verdict) == (pytest.approx(np.mean(shifts)), verdict)
    gains = paired_intervals(summary.gains(summary.by_measure(rows)), "model").loc["all"]
    assert [gain.mean for gain in gains] == pytest.approx([0, 0, np.mean(shifts), 0])


@pytest.mark.parametrize("name", ["heart", "my_own_table"])
def test_summaries_cope_with_a_small_run(summary, name):
    rows = saved("table1", "heart").query("fold < 2 and model == 'CART'").assign(dataset=name)
    ablation = saved("ablation", "heart").query("p <= 5 and gamma <= 0.1").assign(dataset=name)
    assert len(side_by_side(cells_of(summary, rows), ["model"])) == (12 if name == "heart" else 6)
    undecidable = ["AADA beats GROOT under ZOO", "p hardly matters", "γ of 0.4 or more does harm"]
    assert (verdicts(summary, rows, ablation).verdict[undecidable] == "unclear").all()


def test_groot_can_be_the_only_model(shown):
    notebook = run_cells(source_of("02"), {"models": ["GROOT"], "n_folds": 2, "lipschitz_rows": 1})
    assert set(notebook.rows.model) == {"GROOT"} and "no gain to measure" in shown["text"][-1]

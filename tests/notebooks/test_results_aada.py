"""The committed rows of the AADA paper's experiments are what today's code gives, and they meet the paper's table."""

import numpy as np
import pytest

from paperlib.experiments import published
from tests.support.definitions import definitions
from tests.support.notebooks import assert_fresh, first_fold, run_cells, saved, source_of
from treeproof.importers.prepare import as_ensemble


def test_table1_is_fresh():
    rows = definitions("02", lipschitz_rows=1).measure_fold(first_fold(10))
    rows = rows[~rows.measure.str.startswith("lipschitz")]  # which the published run takes on more rows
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


def test_transfer_is_fresh():
    fold = first_fold(saved("transfer", "heart").fold.nunique())
    rows = definitions("09", models=["CART", "XGBoost"]).measure_fold(fold)
    assert_fresh(rows, "transfer", ["fold", "model", "change"])


def test_the_original_meets_the_same_examples_replayed_and_direct():
    rows = saved("transfer")
    original = rows[rows.change == "none"]
    assert original.replayed.equals(original.direct) and rows.exact.isna().equals(rows.model == "MLP")
    assert (rows[["direct", "upper"]].max(axis=1) <= rows.clean).all()


def test_the_notebooks_differ_only_in_xgboosts_split_method():
    listed = {number: definitions(number).classifiers(3) for number in ("02", "05", "03", "06", "09")}
    del listed["09"]["MLP"]
    assert [models["XGBoost"].tree_method for models in listed.values()] == [None, None, "exact", "exact", "exact"]
    for models in listed.values():
        models["XGBoost"].set_params(tree_method=None)
    assert len(set(map(repr, listed.values()))) == 1


def test_both_notebooks_sum_the_score_as_its_formula_says():
    rng = np.random.default_rng(0)
    X, answers, radii = rng.random((12, 3)), rng.integers(0, 2, 12), np.arange(1, 101) / 100
    distances = [abs(X[i] - X[j]).max() for i in range(12) for j in range(12) if answers[i] != answers[j]]
    by_hand = np.mean([sum(1 / d for d in distances if d < radius) / 12 for radius in radii])
    for notebook in (definitions("02"), definitions("03", epsilons=radii)):
        assert notebook.summed_score(X, answers) == pytest.approx(by_hand)


def test_table1_is_whole_and_near_the_papers():
    keys = ["dataset", "model", "training", "measure"]
    ours = saved("readings").query("reading == reading.max()").groupby(keys).value
    assert ours.ngroups == len(published("aada")) == 6 * 11 * 3 and (ours.size() == 10).all()
    error = (ours.mean() - published("aada").set_index(keys).paper).abs().groupby("measure").mean()
    assert error.accuracy <= 0.03 and error.replayed <= 0.05


def test_groot_can_be_the_only_model(shown):
    notebook = run_cells(source_of("02"), {"models": ["GROOT"], "n_folds": 2, "lipschitz_rows": 1})
    assert set(notebook.rows.model) == {"GROOT"} and "no gain to measure" in shown["text"][-1]

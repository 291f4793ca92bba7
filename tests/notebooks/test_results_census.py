"""The Census experiment: its parts against independent answers, and its saved rows against a fresh run."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, precision_score

from paperlib import attacks
from paperlib.experiments import published
from paperlib.files import HOME
from tests.support.definitions import definitions
from treeproof.importers.prepare import as_ensemble

CODE, DROPPED, PLAIN = "Authors' code", "Attacked columns dropped", "Undefended LightGBM"


@pytest.fixture(scope="module")
def saved():
    return pd.read_csv(HOME / "results" / "census" / "census.csv")


def set_up(n_rows, n_trees, dataset="census"):
    census = definitions("04", n_rows=n_rows, n_trees=n_trees, dataset=dataset)
    X, y, threat = census.load()
    return census, census.split_rows(X, y, 0), threat


@pytest.mark.sweep
@pytest.mark.parametrize("method", [PLAIN, "Worst-case training (ours)"])
def test_saved_rows_are_fresh(saved, method):
    census, split, threat = set_up(None, 500)
    mine = saved[(saved.seed == 0) & (saved.method == method) & (saved.cutoff == "half")]
    mine = mine[(mine.test_budget == 0) & (mine.train_budget == 300)].iloc[0]
    leaves, penalty = map(int, re.findall(r"\d+", mine.setting))
    model = as_ensemble(census.methods(split, threat)[method](leaves, penalty))
    assert model.n_trees == mine.trees
    assert f1_score(split.y_test, model.predict(split.X_test)) == pytest.approx(mine.f1, abs=1e-5)


@pytest.mark.parametrize("method", [CODE, DROPPED])
def test_scores_match_the_attack_by_enumeration(method):
    census, split, rules = set_up(1000, 30)
    model = as_ensemble(census.methods(split, rules)[method](24, 0, *[0.75] * (method == CODE)))
    for row in census.measure(model, split, rules):
        threat = replace(rules, budget=row["test_budget"])
        threat = census.finer(threat, split.X_test) if row["grid"] == "finer" else threat
        margins = attacks.worst_margins(model, split.X_test, split.y_test, threat)
        accepted = 1 / (1 + np.exp(-margins)) >= row["cutoff_value"]
        assert row["f1"] == pytest.approx(f1_score(split.y_test, accepted))
        assert row["precision"] == pytest.approx(precision_score(split.y_test, accepted, zero_division=0))


def test_the_tuned_cutoff_is_the_best():
    rng = np.random.default_rng(0)
    proba = rng.integers(1, 20, 80) / 20
    y = (rng.random(80) < proba).astype(int)
    f1 = f1_score(y, proba >= definitions("04").best_cutoff(proba, y))
    assert f1 == pytest.approx(max(f1_score(y, proba >= other) for other in np.unique(proba)))


def test_every_method_has_five_splits_one_cap_and_both_attackers(saved):
    census, split, threat = set_up(100, 1)
    tuned = saved[saved.cutoff == "tuned"]
    assert set(tuned.method) == set(census.methods(split, threat)) == set(saved[saved.setting != "published"].method)
    assert (tuned.groupby(["method", "grid"]).seed.nunique().unstack() == 5).all(axis=None)
    assert saved.trees[saved.method != census.ROBUST].max() <= 500 and not saved.unknown.any()
    placebos = saved[saved.train_budget == 0].groupby("method").seed.nunique()
    assert set(saved.method) - set(placebos[placebos == 5].index) == {census.GBDT, *census.NO_ATTACKER}


def test_the_search_never_looks_at_the_test_rows():
    census, split, threat = set_up(600, 5)
    _, setting = census.search(PLAIN, split._replace(X_test=None, y_test=None), threat, threat.budget)
    fit = census.methods(split, threat)[PLAIN]
    scores = {penalty: census.attacked_f1(fit(24, penalty), split.X_val, split.y_val, threat) for penalty in (0, 10)}
    assert len(set(scores.values())) == 2 and setting == f"24 leaves, penalty {max(scores, key=scores.get)}"


def test_a_placebo_that_is_plain_boosting_scores_as_the_undefended_model(saved):
    own = saved[(saved.cutoff == "tuned") & (saved.grid == "paper") & (saved.test_budget == 300)]
    f1 = own.groupby(["train_budget", "method"]).f1.mean()
    assert f1[0, "Adversarial boosting"] == pytest.approx(f1[300, PLAIN], abs=0.003)
    assert f1[300, "Adversarial boosting"] != pytest.approx(f1[300, PLAIN], abs=0.01)


@pytest.mark.parametrize("dataset", ["census", "wine", "spambase"])
def test_the_finer_attacker_and_robust_boosting_s_threat_allow_every_stated_lie(dataset):
    notebook, split, rules = set_up(200, 1, dataset)
    X = split.X_train[split.y_train == 0].reset_index(drop=True)
    lies = attacks.perturbations(X, rules).to_frame()
    assert len(lies) > 5 * len(X)
    assert np.isfinite(notebook.finer(rules, X).cost(X.loc[lies.index], lies)).all()
    # Rules and changes may differ in a sum's last bit.
    assert np.isfinite(notebook.as_changes(rules).cost(X.loc[lies.index], lies.round(9))).all()


def test_the_authors_recorded_curves_end_at_their_printed_table():
    curves = published("census_curves").set_index(["method", "train_budget", "test_budget"])
    for cell in published("census").itertuples():
        recorded = curves.loc[(cell.method, 300, 300 * (cell.attack == "attacked")), cell.measure]
        assert recorded == pytest.approx(cell.paper, abs=0.001)

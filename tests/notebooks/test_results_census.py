"""The Census experiment: its parts against independent answers, and its saved rows against a fresh run."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, precision_score

from paperlib import as_ensemble, attacks
from paperlib.compat.notebooks import definitions
from paperlib.files import HOME

AUTHORS, GBDT, STOCK = "Authors' formula", "GBDT at 1/n", "Stock LightGBM"
DEFAULT, DROPPED = "Adv. training (default)", "Attacked columns dropped"


@pytest.fixture(scope="module")
def saved():
    return pd.read_csv(HOME / "results" / "census" / "census.csv")


def set_up(n_rows, n_trees):
    census = definitions("04", n_rows=n_rows, n_trees=n_trees)
    X, y, threat = census.load()
    return census, census.split_rows(X, y, 0), threat


@pytest.mark.parametrize("method", [STOCK, DEFAULT])
def test_saved_rows_are_fresh(saved, method):
    census, split, threat = set_up(None, 500)
    mine = saved[(saved.seed == 0) & (saved.method == method) & (saved.cutoff == "half")]
    mine = mine[(mine.train_budget == mine.train_budget.min()) & (mine.test_budget == 0)].iloc[0]
    model = as_ensemble(census.methods(split, replace(threat, budget=mine.train_budget))[method]())
    assert model.n_trees == mine.trees
    assert f1_score(split.y_test, model.predict(split.X_test)) == pytest.approx(mine.f1, abs=1e-5)


@pytest.mark.parametrize("method", [AUTHORS, DROPPED])
def test_scores_match_the_attack_by_enumeration(method):
    census, split, rules = set_up(1000, 30)
    model = as_ensemble(census.methods(split, rules)[method]())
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


def test_claims_are_paired_differences(saved):
    (census, split, threat), summary = set_up(100, 1), definitions("00")
    assert set(saved.method) == set(census.methods(split, threat)) and not saved.unknown.any()
    clean = saved.query("test_budget == 0 and train_budget == 300 and cutoff == 'half'").groupby("method").f1.mean()
    claim = summary.census_claims(saved).set_index(["claim", "question"]).loc["It beats GBDT with no attack"]
    assert claim["mean"].tolist() == pytest.approx([clean[AUTHORS] - clean[GBDT], clean[AUTHORS] - clean[STOCK]])
    assert set(summary.census_claims(saved[saved.seed == 0]).verdict) == {"unclear"}

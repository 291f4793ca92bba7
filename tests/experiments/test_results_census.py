"""The Census experiment: its parts against independent answers, and its saved rows against a fresh run."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, precision_score

from paperlib import as_ensemble
from paperlib.experiments import census, census_claims
from paperlib.experiments.census_models import AUTHORS, DEFAULT, DROPPED, GBDT, METHODS, STOCK, fit
from paperlib.files import HOME


@pytest.fixture(scope="module")
def saved():
    return pd.read_csv(HOME / "results" / "census" / "census.csv")


@pytest.mark.parametrize("method", [STOCK, DEFAULT])
def test_saved_rows_are_fresh(saved, method):
    split = census.census_split(0)
    mine = saved[(saved.seed == 0) & (saved.method == method) & (saved.cutoff == "half")]
    mine = mine[(mine.train_budget == mine.train_budget.min()) & (mine.test_budget == 0)].iloc[0]
    model = as_ensemble(fit(method, split, census.census_threat(mine.train_budget)))
    assert len(model.trees.roots) == mine.trees
    assert f1_score(split.y_test, model.predict(split.X_test)) == pytest.approx(mine.f1, abs=1e-5)


@pytest.mark.parametrize("method", [AUTHORS, DROPPED])
def test_scores_match_the_attack_by_enumeration(method):
    split = census.census_split(0, 1000)
    model = as_ensemble(fit(method, split, census.census_threat(), 30))
    for row in census.measure(model, split):
        threat = census.census_threat(row["test_budget"])
        threat = census.finer(threat) if row["grid"] == "finer" else threat
        margins = census.worst_margins(model, split.X_test, split.y_test, threat)
        accepted = 1 / (1 + np.exp(-margins)) >= row["cutoff_value"]
        assert row["f1"] == pytest.approx(f1_score(split.y_test, accepted))
        assert row["precision"] == pytest.approx(precision_score(split.y_test, accepted, zero_division=0))


def test_the_tuned_cutoff_is_the_best():
    rng = np.random.default_rng(0)
    chance = rng.integers(1, 20, 80) / 20
    y = (rng.random(80) < chance).astype(int)
    cutoff, f1 = census.best_cutoff(chance, y)
    assert f1 == pytest.approx(f1_score(y, chance >= cutoff))
    assert f1 == pytest.approx(max(f1_score(y, chance >= other) for other in np.unique(chance)))


def test_claims_are_paired_differences(saved):
    assert set(saved.method) == set(METHODS) and not saved.unknown.any()
    clean = saved.query("test_budget == 0 and train_budget == 300 and cutoff == 'half'").groupby("method").f1.mean()
    claim = census_claims.claims(saved).set_index(["claim", "question"]).loc["It beats GBDT with no attack"]
    assert claim["mean"].tolist() == pytest.approx([clean[AUTHORS] - clean[GBDT], clean[AUTHORS] - clean[STOCK]])
    assert set(census_claims.claims(saved[saved.seed == 0]).verdict) == {"unclear"}

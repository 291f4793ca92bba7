"""The Census experiment: its parts against independent answers, and its saved rows against a fresh run."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, precision_score

from paperlib import attacks
from paperlib.files import HOME
from tests.support.definitions import definitions
from treeproof.importers.prepare import as_ensemble

CODE, DROPPED, PLAIN = "Authors' code", "Attacked columns dropped", "Undefended LightGBM"


@pytest.fixture(scope="module")
def saved():
    return pd.read_csv(HOME / "results" / "census" / "census.csv")


def set_up(n_rows, n_trees):
    census = definitions("04", n_rows=n_rows, n_trees=n_trees)
    X, y, threat = census.load()
    return census, census.split_rows(X, y, 0), threat


@pytest.mark.sweep
@pytest.mark.parametrize("method", [PLAIN, "Worst-case training (ours)"])
def test_saved_rows_are_fresh(saved, method):
    census, split, threat = set_up(None, 500)
    mine = saved[(saved.seed == 0) & (saved.method == method) & (saved.cutoff == "half")]
    mine = mine[mine.test_budget == 0].iloc[0]
    leaves, penalty = map(int, re.findall(r"\d+", mine.setting))
    model = as_ensemble(census.methods(split, threat)[method](leaves, penalty))
    assert model.n_trees == mine.trees
    assert f1_score(split.y_test, model.predict(split.X_test)) == pytest.approx(mine.f1, abs=1e-5)


@pytest.mark.parametrize("method", [CODE, DROPPED])
def test_scores_match_the_attack_by_enumeration(method):
    census, split, rules = set_up(1000, 30)
    model = as_ensemble(census.methods(split, rules)[method](24, 0))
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
    assert saved.trees.max() <= 500 and not saved.unknown.any()


def test_the_search_never_looks_at_the_test_rows():
    census, split, threat = set_up(600, 5)
    _, setting = census.search(PLAIN, split._replace(X_test=None, y_test=None), threat)
    fit = census.methods(split, threat)[PLAIN]
    scores = {penalty: census.validation_f1(fit(24, penalty), split, threat) for penalty in (0, 10)}
    assert len(set(scores.values())) == 2 and setting == f"24 leaves, penalty {max(scores, key=scores.get)}"

"""Cutting the ranges of a committee's members: it loses no point, and it shortens the search."""

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, VotingClassifier
from xgboost import XGBClassifier

from engine.tests.campaign.wide import GRID
from engine.tests.support.methods import lagrangian_only
from treeproof import Ball, as_ensemble, min_distance, score_range, verify
from treeproof.exact.kernel import relaxation


def committee(kind, seed):
    """Its members are sure of themselves and often disagree, so that a win may need some of them to be low."""
    light = LGBMClassifier(n_estimators=15, learning_rate=0.8, min_child_samples=3, verbose=-1, n_jobs=1)
    extreme = XGBClassifier(n_estimators=12, learning_rate=1.5, max_depth=4, min_child_weight=0, n_jobs=1)
    if kind == "vote":
        plain = GradientBoostingClassifier(n_estimators=15, learning_rate=1.0, subsample=0.6, random_state=seed)
        return VotingClassifier([("light", light), ("extreme", extreme), ("plain", plain)], voting="soft")
    return CalibratedClassifierCV(light if kind == "margins" else extreme, cv=3 + seed % 3)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in (1, 2))])
@pytest.mark.parametrize("kind", ["vote", "margins", "probabilities"])
def test_distances_and_ranges_are_those_of_every_point(kind, seed):
    rng = np.random.default_rng(seed)
    training, effects = GRID[rng.integers(len(GRID), size=300)], rng.normal(size=(7, 4)).cumsum(axis=1)
    score = effects[np.arange(7), training].sum(axis=1) + rng.normal(0, 1, len(training))
    model = committee(kind, seed).fit(training, score > np.median(score))
    proba, answers, rows = model.predict_proba(GRID)[:, 1], model.predict(GRID), rng.integers(len(GRID), size=40)
    distances = abs(GRID[rows, None] - GRID).sum(axis=2)
    with lagrangian_only():
        nearest, span = min_distance(model, GRID[rows], 1), score_range(model, GRID[rows], Ball(2, 1))
    least = np.where(answers != answers[rows, None], distances, np.inf).min(axis=1)
    assert nearest.lower.tolist() == nearest.upper.tolist() == least.tolist()
    np.testing.assert_allclose(span.upper, np.where(distances <= 2, proba, 0).max(axis=1), atol=1e-6)
    np.testing.assert_allclose(span.lower, np.where(distances <= 2, proba, 1).min(axis=1), atol=1e-6)


def test_rows_are_proved_in_fewer_nodes_than_without_cuts(monkeypatch):
    X, y = make_classification(1500, 30, n_informative=12, random_state=0)
    model = as_ensemble(CalibratedClassifierCV(LGBMClassifier(n_estimators=60, verbose=-1, n_jobs=1)).fit(X, y))
    with_cuts = verify(model, X[:60], None, Ball(1, 1), max_nodes=1000).verdict
    monkeypatch.setattr(relaxation, "_first_curves", lambda head: False)
    without = verify(model, X[:60], None, Ball(1, 1), max_nodes=1000).verdict
    assert 2 * (with_cuts == "unknown").sum() < (without == "unknown").sum()
    assert ((with_cuts == without) | (with_cuts == "unknown") | (without == "unknown")).all()

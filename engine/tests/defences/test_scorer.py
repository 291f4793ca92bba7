"""Robust boosting as a score that a team deploys: its probabilities, weights, constraints, stopping and export."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from engine.tests.support.boosters import fit_and_watch
from engine.tests.support.models import table
from treeproof import Ball, Box, score_range, verify
from treeproof.defences import AdversarialTrainingClassifier, RobustBoostingClassifier

THREAT = Box({"a": (-0.25, 0.25), "n": (0, 1), "colour": ["red"]})


def rare(rows, seed=0):
    """About one row in twenty is of class 1. Also gives each row's true probability."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    truth = expit(X.a + X.b / 2 - 3.5).to_numpy()
    return X, (rng.random(rows) < truth) * 1, truth


def test_the_default_loss_gives_the_probabilities_of_a_rare_class_and_the_bounded_one_does_not():
    (X, y, _), (X_new, _, truth), threat = rare(8000), rare(4000, 1), Box({"b": (-0.2, 0)}, labels=[1])
    log, bounded = (RobustBoostingClassifier(threat, **loss).fit(X, y) for loss in ({}, {"loss": "bounded"}))
    proba = log.predict_proba(X_new)[:, 1]
    for band in np.array_split(np.argsort(proba), 3):
        assert proba[band].mean() == pytest.approx(truth[band].mean(), rel=0.2, abs=0.006)
    assert bounded.predict_proba(X_new)[:, 1].mean() < truth.mean() / 2


def test_the_log_loss_finds_the_shares_of_three_classes():
    X, y = np.repeat([[0.0], [1.0]], 2000, axis=0), np.repeat([0, 1, 2, 0, 1, 2], [1400, 400, 200, 200, 800, 1000])
    proba = RobustBoostingClassifier(Ball(0.2), loss="log").fit(X, y).predict_proba([[0], [1]])
    np.testing.assert_allclose(proba, [[0.7, 0.2, 0.1], [0.1, 0.4, 0.5]], atol=0.03)


@pytest.mark.parametrize(("weights", "expected"), [(None, 0.1), ("balanced", 0.5), ({"b": 3}, 0.25)])
def test_class_weights_set_the_mix(weights, expected):
    X, y = np.arange(1000.0)[:, None] % 2, np.where(np.arange(1000) < 100, "b", "a")
    model = RobustBoostingClassifier(Ball(0), loss="log", class_weight=weights).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X[:2])[:, 1], expected)


def test_a_class_s_weight_is_not_taken_for_evidence():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 6))
    y = 1.2 * X[:, 0] + 0.8 * X[:, 1] + rng.logistic(size=8000) > 4.6
    model, weight = RobustBoostingClassifier(Ball(0.05), loss="log"), np.where(y, 0.5 / y.mean(), 0.5 / (1 - y.mean()))
    as_copies = model.fit(X[:700], y[:700], weight[:700]).predict_proba(X[700:])
    with pytest.warns(UserWarning, match="does not stop early"):
        model.set_params(class_weight="balanced", n_iter_no_change=10).fit(X[:700], y[:700])
    losses = [log_loss(y[700:], p, sample_weight=weight[700:]) for p in (model.predict_proba(X[700:]), as_copies)]
    assert losses[0] < 0.6 * losses[1]


@pytest.mark.parametrize("settings", [{"loss": "bounded"}, {"max_features": 0.5}])
@pytest.mark.parametrize("ways", [{"a": 1, "b": -1}, [1, -1, 0], pd.Series({"b": -1, "a": 1})])
def test_monotone_constraints_are_proved_to_hold(ways, settings):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-3, 3, (1500, 3)), columns=list("abc"))
    y = X.a - X.b + 3 * np.sin(3 * X.a) * np.sign(X.c) + 2 * np.cos(3 * X.b) > 0
    X, lowering = X.assign(a=X.a.mask(X.c > 2.5)), Box({"a": (-9, 0), "b": (0, 9)})

    def rise(constraints):
        model = RobustBoostingClassifier(Ball(0.05), n_estimators=60, monotone_constraints=constraints, **settings)
        assert model.fit(X, y).score(X, y) > 0.7
        return (score_range(model, X[:200], lowering).upper - model.predict_proba(X[:200])[:, 1]).max()

    assert rise(ways) == 0 and rise(None) > 0.1


@pytest.mark.parametrize("decay", [0, 0.01])
def test_early_stopping_keeps_the_round_that_is_best_under_attack(decay):
    (X, y, _), (X_val, y_val, _), threat = rare(400), rare(2000, 1), Box({"a": (-0.3, 0)}, labels=[1])
    settings = {"loss": "log", "clean_weight": 0, "caution": 0, "max_depth": 1, "monotone_constraints": {"a": 1}}
    model = RobustBoostingClassifier(threat, n_iter_no_change=15, decay=decay, **settings)
    losses = model.fit(X, y, X_val=X_val, y_val=y_val).validation_loss_
    assert 1 < model.n_estimators_ == losses.argmin() + 1 == len(losses) - 15
    # The model rises with a, so the bound is exact, and the worst case is the whole move.
    attacked = X_val.assign(a=X_val.a - 0.3 * y_val)
    assert losses.min() == pytest.approx(log_loss(y_val, model.predict_proba(attacked)))


def test_held_out_rows_are_not_trained_on_and_may_have_new_categories(monkeypatch):
    X, y = table(0, 3, missing=True, categories=True, rows=400)
    model = RobustBoostingClassifier(THREAT, n_estimators=40, n_iter_no_change=2)
    booster = fit_and_watch(monkeypatch, model, X, y)
    assert (len(booster.views.y), len(booster.held_out.y)) == (320, 80)
    assert len(model.validation_loss_) >= 14  # it does not stop while the loss is still turning into the bounded one
    model.set_params(clean_weight=1, loss="log").fit(X, y, X_val=(new := X.assign(colour="mauve")), y_val=y)
    assert model.validation_loss_.min() == pytest.approx(log_loss(y, model.predict_proba(new)))


@pytest.mark.parametrize(
    ("settings", "classes", "message"),
    [
        ({"loss": "logistic"}, 2, "'bounded' or 'log'"),
        ({"class_weight": {2: 1}}, 2, r"maps some of \[0, 1\]"),
        ({"class_weight": {1: 0}}, 2, "over 0"),
        ({"monotone_constraints": {"colour": 1}}, 2, "holds categories"),
        ({"monotone_constraints": {"colur": 1}}, 2, "did you mean 'colour'"),
        ({"monotone_constraints": {"a": "up"}}, 2, "needs 1, -1 or 0"),
        ({"monotone_constraints": [1]}, 2, "an entry for each"),
        ({"monotone_constraints": {"a": 1}}, 3, "needs two classes"),
        ({"max_features": 0}, 2, "max_features"),
        ({"decay": 1}, 2, "decay"),
    ],
)
def test_refusals_name_the_cause(settings, classes, message):
    with pytest.raises(ValueError, match=message):
        RobustBoostingClassifier(THREAT, **settings).fit(*table(0, classes, categories=True))


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (RobustBoostingClassifier(THREAT, n_estimators=60, loss="bounded"), 2),
        (RobustBoostingClassifier(THREAT, n_estimators=60, loss="log"), 3),
        (AdversarialTrainingClassifier(THREAT, n_estimators=10, n_jobs=1), 2),
    ],
)
def test_the_export_s_contributions_are_finite_and_add_up(model, classes):
    X, y = table(1, classes, missing=True, categories=True, rows=500)
    booster = lightgbm.Booster(model_str=model.fit(X, y).to_lightgbm().model_to_string())
    rows = pd.concat([X, X.assign(a=-X.a * 9, b=np.nan)]).astype({"colour": "category"})
    parts = booster.predict(rows, pred_contrib=True).reshape(len(rows), -1, X.shape[1] + 1)
    raw = booster.predict(rows, raw_score=True).reshape(len(rows), -1)
    np.testing.assert_allclose(parts.sum(axis=2), raw, atol=1e-9)
    assert booster.feature_importance("gain").sum() > 0 and booster.params["objective"] in ("binary", "multiclass")
    if isinstance(model, RobustBoostingClassifier):  # with true counts, the base value is the training rows' mean
        np.testing.assert_allclose(parts[0, :, -1], raw[:500].mean(axis=0), atol=0.01)


@pytest.mark.parametrize("trainer", [RobustBoostingClassifier, AdversarialTrainingClassifier])
def test_an_export_finds_its_columns_under_names_that_lightgbm_cannot_keep(trainer):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=['a "b"', "c\\d", "rate [%], net"])
    y, threat = X.sum(axis=1) > 0, Ball(0.2)
    model = trainer(threat, n_estimators=5).fit(X, y)
    booster = model.to_lightgbm()
    assert len(booster.dump_model()["feature_names"]) == 3  # which is how SHAP reads it
    found = verify(booster, X.iloc[:, ::-1], y.astype(int), threat)
    assert list(found.verdict) == list(verify(model, X, y, threat).verdict)

"""Robust boosting: its bound, the tables that defeat greedy learners, and its export."""

from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import pytest

from engine.tests.support.boosters import fit_and_watch
from engine.tests.support.models import table
from treeproof import Ball, Box, as_ensemble, robust_scorer, verify
from treeproof.defences import GrootClassifier, RobustBoostingClassifier
from treeproof.defences.robust_boosting import boxes

THREAT = Box({"a": (-0.25, 0.25), "n": (0, 1), "colour": ["red"]})

Bounded = partial(RobustBoostingClassifier, loss="bounded")  # test_scorer.py has the default loss


def held_out(model, X, y):
    half = len(y) // 2
    return robust_scorer(model.threat, "accuracy")(model.fit(X[:half], y[:half]), X[half:], y[half:])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("threat", [THREAT, Ball(0.3, labels=[1])])
def test_the_scores_that_training_keeps_are_true_and_its_bound_is_sound(monkeypatch, threat, classes):
    X, y = table(0, classes, missing=True, categories=True, rows=400)
    model = Bounded(threat, n_estimators=60)
    odds = fit_and_watch(monkeypatch, model, X, y).views.odds
    attacked, clean = odds[::2], odds[1::2]
    np.testing.assert_allclose(clean / clean.sum(axis=1, keepdims=True), model.predict_proba(X), atol=1e-12)
    certified, robust = attacked.argmax(axis=1) == y, verify(model, X, y, threat).verdict == "robust"
    assert robust[certified].all()
    assert 0.4 < robust.mean() < certified.mean() + 0.05


@pytest.mark.parametrize("seed", range(5))
def test_the_first_side_is_the_best_by_brute_force(seed):
    rng = np.random.default_rng(seed)
    ends = np.sort(rng.integers(0, 6, (40, 1, 3)) + rng.integers(0, 2, (40, 2, 3)), axis=1).astype(np.uint8)
    role, weight = (ends[:, 0, seed % 3] + rng.normal(0, 1, 40) > 3).astype(np.uint8), rng.random(40)
    role ^= seed % 2

    def gain(axis, edge, above):
        passes = (ends[:, :, axis] > edge) == above
        inside = np.where(role, passes.all(axis=1), passes.any(axis=1))
        residual = weight * (role - np.average(role, weights=weight))
        return max(residual[inside].sum(), 0) ** 2 / np.prod([weight[s].sum() + 6 for s in (inside, ~inside)])

    box = np.zeros((1, 3), np.int64)
    assert boxes.find_box(ends, 7, np.full((3, 2), 6), role, weight, np.arange(40), box, 0, 0.0) == 1
    assert gain(*box[0]) == pytest.approx(max(gain(*side) for side in np.ndindex(3, 6, 2)))


def test_subsampling_keeps_the_total_weight():
    weight = np.random.default_rng(0).exponential(size=5000) ** 2
    stands_for = np.empty_like(weight)
    views = boxes.subsample(weight, 5.0, 0.5, stands_for)
    assert len(views) < 2000 and set(np.flatnonzero(weight > 5)) <= set(views)
    assert stands_for[views].sum() == pytest.approx(weight.sum(), abs=5)


def test_interleaved_clusters_where_no_single_split_pays():
    X = np.random.default_rng(0).random((5000, 4))
    y = (X[:, 0] > 0.5) ^ (X[:, 1] > 0.5)
    assert held_out(GrootClassifier(Ball(0.05)), X, y) < 0.55
    assert held_out(Bounded(Ball(0.05)), X, y) > 0.9**2 - 0.04  # the true boundary keeps 0.9**2


def test_few_rows_and_many_columns():
    rng = np.random.default_rng(0)
    X, y = rng.random((240, 300)), np.arange(240) % 2
    X[:, 7] = y + rng.normal(0, 0.25, 240)
    assert held_out(Bounded(Ball(0.1)), X, y) > 0.88


def test_a_column_of_names_is_not_memorised():
    X, y = table(0, rows=400)
    named = X.assign(name=[f"row {i}" for i in range(400)])
    with_names = Bounded(Ball(0.1)).fit(named, y)
    assert (with_names.predict(named) == Bounded(Ball(0.1)).fit(X, y).predict(X)).all()


def test_clean_weight_trades_one_accuracy_for_the_other():
    X = np.random.default_rng(0).random((1500, 5))
    y, threat = X.sum(axis=1) > 2.5, Ball(0.08)
    models = [Bounded(threat, weight, 100).fit(X, y) for weight in (0, 0.6, 1)]
    assert (np.diff([model.score(X, y) for model in models]) > 0).all()
    assert (np.diff([robust_scorer(threat, "accuracy")(model, X, y) for model in models]) < 0).all()


def test_with_no_attacker_it_is_plain_boosting():
    X, y = table(2, rows=300)
    plain = Bounded(Ball(0.5), clean_weight=1).fit(X, y)
    np.testing.assert_allclose(Bounded(Ball(0)).fit(X, y).predict_proba(X), plain.predict_proba(X))


def test_weights_shift_the_answer_at_any_scale():
    X, y = np.repeat([[0.0], [1.0]], 100, axis=0), np.tile([0, 1], 100)
    for scale in 1, 1e-6:
        weight = scale * np.where(y == X[:, 0], 4, 1)
        assert Bounded(Ball(0.2)).fit(X, y, weight).predict([[0], [1]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="not negative"):
        Bounded(Ball(0.2)).fit(X, y, -weight)


def probes(model, X):
    """Rows on and next to every threshold, with gaps and with a new category."""
    nodes = model.ensemble_.trees.nodes
    splits = nodes[(nodes["feature"] >= 0) & (nodes["subset"] < 0)]
    X = X.astype({name: float for name in X if name != "colour"})
    parts = [X, X.assign(colour=pd.Categorical(["mauve"] * len(X)))]
    for j, t in set(splits[["feature", "threshold"]].tolist()):
        for value in t, np.nextafter(t, -np.inf), np.nextafter(t, np.inf), np.nan, 0.0, 5e-324:
            parts.append(X[:25].assign(**{X.columns[j]: value}))
    return pd.concat(parts).astype({"colour": "category"})


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", range(2))
def test_lightgbm_gives_the_same_scores(tmp_path, seed, classes):
    X, y = table(seed, classes, missing=True, categories=True, rows=500)
    X = X.assign(**{"sign of a": np.where(X.a > 0, 1.0, -1.0)})  # a threshold at 0, and spaces in a name
    y = np.where(X.b.isna(), 0, y)
    model = Bounded(THREAT, n_estimators=60).fit(X, np.array(["x", "y", "z"])[y])
    model.to_lightgbm().save_model(tmp_path / "model.txt")
    booster, rows = lightgbm.Booster(model_file=tmp_path / "model.txt"), probes(model, X)
    ours, own = model.ensemble_.scores(model.ensemble_.read(rows).values), slice(classes == 2, None)
    assert (booster.predict(rows, raw_score=True).reshape(len(rows), -1) == ours[:, own]).all()
    np.testing.assert_allclose(booster.predict(rows).reshape(len(rows), -1), model.predict_proba(rows)[:, own])
    assert (model.classes_[as_ensemble(booster).predict(rows)] == model.predict(rows)).all()


def test_lightgbm_takes_arrays_and_many_categories():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 70, 3000)
    for X in pd.DataFrame({"code": pd.Categorical(codes)}), (codes % 3.0)[:, None]:
        model = Bounded(Ball(0.1), n_estimators=10).fit(X, codes % 3 == 0)
        assert ((model.to_lightgbm().predict(X) > 0.5) == (codes % 3 == 0)).all()

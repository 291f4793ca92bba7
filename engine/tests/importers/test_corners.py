"""Rounding, thresholds and column names that a library treats its own way."""

import json

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import treeproof
from engine.tests.support.models import LGB, XGB, table
from engine.tests.support.verdicts import assert_exact, make, step_n
from treeproof import Ball, Box, attacks, verify

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("dtype", ["i8", "i4", "u4"])
def test_lightgbm_rounds_an_array_of_integers_to_float32(dtype):
    A = (1_500_000_000 + np.random.default_rng(0).integers(0, 3000, (400, 1))).astype(dtype)
    model = make("lightgbm").fit(A, A[:, 0] // 600 % 2)
    assert_exact(model, A, Ball(40), [(A.astype("i8") + step).astype(dtype) for step in (-40, 40)])


@pytest.mark.parametrize("output", ["polars", "pandas"])
def test_a_pipeline_may_hand_on_a_frame_and_write_into_its_input(output):
    X, y = table(0)
    X = X.astype(float)
    model = make_pipeline(StandardScaler(copy=False), make("cart")).set_output(transform=output).fit(X.copy(), y)
    y, before = model.predict(X.copy()), X.copy()
    fooled = np.any([model.predict(X.assign(n=X.n + step)) != y for step in np.linspace(-1, 1, 9)], axis=0)
    assert ((verify(model, X, y, Box({"n": (-1, 1)})).verdict == "vulnerable") == fooled).all() and X.equals(before)
    array = make_pipeline(StandardScaler(copy=False), make("cart")).fit(X.to_numpy(copy=True), y)
    rows = X.to_numpy(copy=True)
    assert verify(array, rows, y, Ball(0)).robust_accuracy[0] > 0.9 and (rows == X.to_numpy()).all()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (xgb.XGBClassifier(objective="binary:logitraw", n_estimators=6, **XGB), {"threshold": 0.3}),
        (xgb.XGBClassifier(objective="binary:hinge", n_estimators=6, **XGB), {"threshold": 0.3}),
        (lgb.LGBMClassifier(objective="cross_entropy_lambda", n_estimators=9, **LGB), {"threshold": 0.7}),
        (make("lightgbm_forest"), {"threshold": 1.0, "response_method": "decision_function"}),
        (RandomForestClassifier(7, max_depth=2, random_state=0), {"threshold": 0.45, "pos_label": 0}),
    ],
    ids=["logitraw", "hinge", "lambda", "rf", "first class"],
)
def test_a_threshold_is_on_the_models_own_response(model, options):
    X, y = table(0)
    if not hasattr(model, options.get("response_method", "predict_proba")):
        pytest.skip("This version has no such response.")
    assert_exact(model.fit(X, y), X, Box({"n": (-2, 2)}), step_n(X, range(-2, 3)))
    wrapper = FixedThresholdClassifier(FrozenEstimator(model), **options).fit(X, y)
    assert_exact(wrapper, X, Box({"n": (-2, 2)}), step_n(X, range(-2, 3)))
    at = model.predict_proba(X)[:, 1] >= 0.3
    fooled = np.any([(model.predict_proba(Z)[:, 1] >= 0.3) != at for Z in step_n(X)], axis=0)
    assert ((verify(model, X, at.astype(int), Box({"n": (-1, 1)}), cutoff=0.3).verdict == "robust") == ~fooled).all()


def test_scores_that_a_softmax_rounds_to_a_tie_are_no_proof():
    X, y = np.repeat([[0.0], [1.0], [2.0]], 9, axis=0), np.repeat([0, 1, 2], 9)
    saved = json.loads(
        xgb.XGBClassifier(n_estimators=1, base_score=0.0, **XGB).fit(X, y).get_booster().save_raw("json")
    )
    for k, tree in enumerate(saved["learner"]["gradient_booster"]["model"]["trees"]):
        leaves = np.flatnonzero(np.array(tree["left_children"]) < 0)
        for place, leaf in enumerate(leaves):  # class 1 leads everywhere, but in the first leaf of class 0 only just
            tree["split_conditions"][leaf] = [0.0 if place == 0 else -1.0, 1e-9, -1.0][k]
    model = xgb.XGBClassifier()
    model.load_model(bytearray(json.dumps(saved).encode()))
    assert model.predict([[0.0], [1.0]]).tolist() == [0, 1]
    assert verify(model, [[1.0]], [1], Ball(1)).verdict == ["vulnerable"]


def test_xgboost_takes_columns_of_several_levels():
    X, y = table(0)
    X.columns = pd.MultiIndex.from_tuples([("p", "a"), ("p", "b"), ("q", "n")])
    tries = [X + np.array([0, 0, step], "i1") for step in (-1, 1)]
    assert_exact(make("xgboost").fit(X, y), X, Box({("q", "n"): (-1, 1)}), tries)


def test_a_scale_may_name_columns_that_the_model_does_not_read():
    X, y = table(0)
    model, wider = make("forest").fit(X, y), X[:4].assign(extra=1.0)[["extra", *X]]
    for scale in (X.assign(extra=X.a)[wider.columns].std(), [9, *X.std()]):
        for run in (
            lambda X, scale: treeproof.clique_bound(model, X, scale=scale),
            lambda X, scale: attacks.Cheng(scale=scale, max_iter=2, random_state=0).run(model, X).distance,
            lambda X, scale: attacks.Kantchelian(scale=scale, timeout=None).run(model, X).distance,
        ):
            np.testing.assert_array_equal(run(wider, scale), run(X[:4], X.std()))
    with pytest.raises(ValueError, match="no column 'extar'"):
        treeproof.clique_bound(model, wider, scale={"extar": 1})

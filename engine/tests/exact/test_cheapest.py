"""`cheapest`, `score_range` and goals under the other threats, on wider models, and how their results read."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from engine.tests.campaign.wide import GRID, NAMES, draw_model
from engine.tests.support import brute
from engine.tests.support.methods import lagrangian_only
from engine.tests.support.models import FAMILIES, LGB, XGB, fitted
from engine.tests.support.rules import rule
from engine.tests.support.stumps import stump
from treeproof import Ball, Box, Changes, Rules, as_ensemble, cheapest, score_range, verify
from treeproof.model.ensemble import Ensemble
from treeproof.tables.column import Column

pytestmark = pytest.mark.filterwarnings("ignore::treeproof.ThreatWarning")


def threats_on_the_grid(rng, row):
    """Each threat, with the cost of every point of `GRID` from a row, which is infinite outside the threat."""
    moves, (down, up), (fixed, per_unit) = GRID - row, rng.integers(0, 4, (2, 7)), rng.integers(0, 4, (2, 7)) / 2
    for norm, radius in (("inf", 2), (2, 2.5), (1, 4), (0, 3), (0, 1.5)):
        cost = np.linalg.norm(moves, np.inf if norm == "inf" else norm, axis=1)
        yield Ball(radius, norm), np.where(cost <= radius, cost, np.inf)
    in_box = ((-down <= moves) & (moves <= up)).all(axis=1)
    shares = (abs(moves) / np.where(moves > 0, up, down).clip(1)).max(axis=1)
    yield Box(dict(zip(NAMES, zip(-down, up, strict=True), strict=True))), np.where(in_box, shares, np.inf)
    cost = abs(moves) @ (1 + per_unit)
    rules = [rule(name, increment=way, cost=1 + c) for name, c in zip(NAMES, per_unit, strict=True) for way in (-1, 1)]
    yield Rules(rules, 6), np.where(cost <= 6, cost, np.inf)
    keys = pd.DataFrame({"down": down, "up": up, "cost": fixed, "unit_cost": per_unit}, NAMES).to_dict("index")
    cost = (moves != 0) @ fixed + abs(moves) @ per_unit
    for cap, budget in ((2, 4), (3, np.inf), (4, 5)):
        is_allowed = in_box & ((moves != 0).sum(axis=1) <= cap) & (cost <= budget)
        yield Changes(keys, max_changes=cap, budget=budget), np.where(is_allowed, cost, np.inf)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(8))
def test_seven_columns_against_every_point(seed):
    rng, points, classes = np.random.default_rng(seed), pd.DataFrame(GRID, columns=NAMES), 2 + seed % 3
    train = points.sample(250, random_state=seed)
    score = train @ rng.normal(size=7) + rng.normal(0, 1.5, len(train))
    model = draw_model(rng, seed)[0].fit(train, pd.qcut(score, classes, labels=False))
    answers, proba, ensemble = model.predict(points), model.predict_proba(points), as_ensemble(model, points)
    for i in rng.integers(len(GRID), size=3):
        goal, X = (answers[i] + rng.integers(1, classes)) % classes, points[i : i + 1]
        for threat, cost in threats_on_the_grid(rng, GRID[i]):
            with lagrangian_only(rng.random() < 0.5):
                best, span = cheapest(ensemble, X, threat, goal=goal), score_range(ensemble, X, threat, label=goal)
                verdict = verify(ensemble, X, None, threat, goal=goal).verdict[0]
            least, reached = cost[answers == goal].min(initial=np.inf), proba[cost < np.inf, goal]
            assert verdict == ("vulnerable" if least < np.inf else "robust"), threat
            np.testing.assert_allclose([*best.lower, *best.upper], least, 1e-9, err_msg=str(threat))
            np.testing.assert_allclose([*span.lower, *span.upper], [reached.min(), reached.max()], 0, 1e-6)
            rough = cheapest(ensemble, X, threat, goal=goal, timeout=None, max_nodes=rng.choice([5, 50, 150]))
            assert rough.lower[0] <= least * (1 + 1e-9) and least <= rough.upper[0] * (1 + 1e-9)
            example = best.examples.to_numpy()[0]
            undone = np.where(np.eye(7, dtype=bool), GRID[i], example)[example != GRID[i]]
            assert not len(undone) or (model.predict(pd.DataFrame(undone, columns=NAMES)) != goal).all()


@pytest.mark.sweep
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_s_range_and_distance_in_a_ball(family, classes):
    model, X, _ = fitted(family, 1, classes)
    X, label = brute.on_thresholds(model, X[:4], 1), list(FAMILIES).index(family) % classes
    span, values = score_range(model, X, Ball(1.1), label=label), brute.candidates(model, X)
    for i in range(len(X)):
        points = brute.grid(X, brute.around(X, i, values))
        near = points[brute.distances(points, points.iloc[0], "inf", dict.fromkeys("abn", 1)) <= 1.1]
        proba = model.predict_proba(near)[:, label]
        np.testing.assert_allclose([span.lower[i], span.upper[i]], [proba.min(), proba.max()], 0, 2e-7)
    for norm, true in brute.nearest(model, X, dict.fromkeys("abn", 1)).items():
        best = cheapest(model, X, Ball(1.1, norm))
        np.testing.assert_allclose([best.lower, best.upper], [np.where(true <= 1.1, true, np.inf)] * 2, 1e-9, 1e-100)


@pytest.mark.parametrize(
    ("own", "split", "keys", "expected"),
    [
        (50_000, 51_999, {"up": "10%"}, 52_000),
        (50_000, 51_999, {"up": np.inf}, 52_000),
        (51_999, 51_999, {"up": 5000}, 52_000),
        (50_000, 51_234.5, {"up": 1260}, 51_240),
        (50_030, 51_999, {"up": 5000, "step": 50}, 52_030),
        (50_000, 52_480, {"up": 5000, "step": 50}, 52_500),
        (2015, 2016.5, {"up": 200}, 2017),
        (0.5, 0.123, {"down": 1}, 0.12),
        (-3, -1.2345, {"up": 9}, -1.2),
        (0, 0, {"up": 0.5}, 0.1),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_value_is_round_where_that_costs_no_more(own, split, keys, expected, dtype):
    best = cheapest(stump(split - 0.25, split + 0.25), np.array([[own]], dtype), Changes({0: keys}))
    assert best.examples[0, 0] == dtype(expected) and best.upper[0] == 1


def test_a_value_stays_at_the_threshold_where_a_round_one_costs_more():
    best = cheapest(stump(51_998, 52_000), [[50_000.0]], Changes({0: {"up": "10%", "unit_cost": 1}}))
    assert 51_999 < best.examples[0, 0] < 51_999.01 and best.upper[0] == pytest.approx(best.examples[0, 0] - 50_000)


def test_a_free_move_is_no_longer_than_it_has_to_be():
    x = np.arange(200.0)[:, None]
    model = LGBMClassifier(min_child_samples=1, min_data_in_bin=1, verbose=-1, n_estimators=5, learning_rate=0.5)
    model.fit(np.tile(x, (20, 1)), (np.arange(20)[:, None] < x.T / 10).ravel())
    first = x[model.predict(x)][0, 0]
    assert cheapest(model, [[90]], Changes({0: {"up": 100}})).examples[0, 0] <= first + 10 < 150


def test_a_new_category_is_the_whole_of_a_box_and_other_rows_stay():
    X = pd.DataFrame({"x": [0.0, 0, 9, 9], "flag": [False, True, False, True]})
    model, rows = (
        DecisionTreeClassifier().fit(X, ["no", "yes", "yes", "yes"]),
        X.iloc[[0, 0, 2]].assign(x=[-20.0, 2, 9]),
    )
    box = Box({"x": (-9, 10), "flag": [True]}, labels="no")
    np.testing.assert_allclose(cheapest(model, rows, box).upper, [1, 0.25, np.inf], 1e-6)
    np.testing.assert_allclose(cheapest(model, rows, box, goal="yes").lower, [1, 0.25, 0], 1e-6)
    assert score_range(model, rows, box, model.predict(rows)).lower.tolist() == [0, 0, 1]


def test_results_read_as_tables_with_the_user_s_index_whatever_happens_to_the_inputs():
    X = pd.DataFrame({"<b>": [0, 4, 9]}, ["p", "q", "r"])
    model, threat = DecisionTreeClassifier().fit(X[::2], ["no", "yes"]), Changes({"<b>": {"up": 2, "unit_cost": 3}})
    results = verify(model, X, None, threat), cheapest(model, X, threat, goal="yes"), score_range(model, X, threat)
    X.iloc[1, 0] = 7
    model.fit(X[::2], ["yes", "no"])
    report, best, span = (pickle.loads(pickle.dumps(result)).to_frame() for result in results)
    assert report.loc["q"].tolist() == ["vulnerable", "<b> 4 -> 5", 0, 1]
    assert best.loc["q"].tolist() == [3, 3, "<b> 4 -> 5", 0, 1] and best.loc["r"].tolist() == [0, 0, "", 1, 1]
    assert span.loc["q"].tolist() == [0, 1, True, "", "<b> 4 -> 5"]
    assert "<b>" not in results[1]._repr_html_() + results[2]._repr_html_()


def test_a_cutoff_a_polars_table_and_a_wrong_goal():
    X = pl.DataFrame({"x": [0, 4, 4, 8]})
    model, threat = DecisionTreeClassifier().fit(X, [0, 0, 1, 1]), Changes({"x": {"up": 9, "unit_cost": 1}})
    assert [cheapest(model, X[:1], threat, cutoff=cutoff).examples["x"][0] for cutoff in (0.4, 0.6)] == [3, 7]
    with pytest.raises(ValueError, match=r"The goal is 'yes', but the model's classes are \[0, 1\]"):
        verify(model, X, None, threat, goal="yes")


@pytest.mark.parametrize(
    ("classes", "make", "cutoff"),
    [
        (3, lambda: LGBMClassifier(n_estimators=4, objective="multiclassova", **LGB), None),
        (2, lambda: LGBMClassifier(n_estimators=4, objective="cross_entropy_lambda", **LGB), None),
        (2, lambda: XGBClassifier(n_estimators=4, objective="multi:softprob", num_class=2, **XGB), None),
        (2, lambda: FAMILIES["shallow_forest"][0](0), 0.3),
        (2, lambda: FAMILIES["adaboost"][0](0), 0.45),
    ],
)
def test_the_range_of_each_class_under_the_rarer_links(classes, make, cutoff):
    points, rng = pd.DataFrame(GRID[:: 4**3, :4], columns=NAMES[:4]), np.random.default_rng(0)
    model = make().fit(points, pd.qcut(points @ [1, -2, 1, 1] + rng.normal(0, 2, 256), classes, labels=False))
    proba, X = model.predict_proba(points), points[::37]
    ensemble = as_ensemble(model.get_booster() if hasattr(model, "get_booster") else model, points, cutoff=cutoff)
    is_near = (abs(X.to_numpy()[:, None] - points.to_numpy()) <= 1).all(axis=2)
    for label in range(classes):
        truth = np.array([[proba[near, label].min(), proba[near, label].max()] for near in is_near]).T
        span, rough = (score_range(ensemble, X, Ball(1), label=label, max_nodes=nodes) for nodes in (None, 1))
        np.testing.assert_allclose([span.lower, span.upper], truth, 0, 1e-7)
        assert (rough.lower <= truth[0] + 1e-7).all() and (truth[1] <= rough.upper + 1e-7).all()


@pytest.mark.parametrize("goal", [None, 1])
def test_a_near_tie_that_the_model_refuses_gives_way_to_a_clear_win(goal, monkeypatch):
    """The model is made to answer 0 at the nearest witness, where its trees answer 1 by a hair."""
    model = DecisionTreeClassifier().fit([[0], [2], [2], [4]], [0, 0, 1, 1], [1, 1, 1 + 1e-15, 1])
    ensemble = Ensemble(
        as_ensemble(model).trees._replace(tie_tolerance=(1e-9, 1e-9)), (Column(0),), np.arange(2), False
    )
    monkeypatch.setattr(Ensemble, "predict_original", lambda self, table: 1 * (table.values[:, 0] > 3))
    best = cheapest(ensemble, [[0]], Changes({0: {"up": 9, "unit_cost": 1}}), goal=goal)
    assert (best.lower[0], best.upper[0], best.examples[0, 0]) == (2, 4, 4)


def test_integers_too_large_for_floats_stay_within_a_box():
    big = 2**60
    model, X = stump(big, big + 2**40, np.int64), np.array([[big + 1]])
    best, span = cheapest(model, X, Box({0: (0, 2**41)})), score_range(model, X, Box({0: (0, 2**41)}))
    assert model.predict(best.examples) == "yes" and span.upper == 1
    assert best.lower[0] <= best.upper[0] == pytest.approx((best.examples - X)[0, 0] / 2**41)
    with pytest.raises(ValueError, match="integers beyond"):
        cheapest(model, X, Changes({0: {"up": 1}}))

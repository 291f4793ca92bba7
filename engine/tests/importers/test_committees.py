"""Calibrated models and committees: their members' columns, their ties, and what they refuse."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import treeproof
from engine.tests.support import brute
from engine.tests.support.built import CALIBRATIONS
from engine.tests.support.models import FAMILIES, fitted, made, table
from treeproof import Ball, Box, as_ensemble, attacks, verify

RANGES = {"a": (-0.5, 0.5), "n": (-1, 1)}


def check(model, X, ranges=RANGES):
    breaks = brute.breaks_in_box(model, X, model.predict(X), ranges)
    assert verify(model, X, None, Box(ranges)).verdict.tolist() == np.where(breaks, "vulnerable", "robust").tolist()


@pytest.mark.sweep
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("method", CALIBRATIONS)
@pytest.mark.parametrize(
    "family", ["forest", "adaboost", "boosting", "xgboost", "lightgbm_forest", "easy", "soft_vote"]
)
def test_each_method_calibrates_what_the_member_gives_it(family, method, classes):
    member, X, y = fitted(family, 0, classes)
    model = CalibratedClassifierCV(FrozenEstimator(member), method=method).fit(X[30:], y[30:])
    np.testing.assert_allclose(as_ensemble(model, X).predict_proba(X), model.predict_proba(X), atol=2e-4)
    report = verify(model, X, None, Box(RANGES))
    assert ((model.predict(report.examples) != model.predict(X)) == (report.verdict == "vulnerable")).all()


@pytest.mark.parametrize("kind", ["soft", "hard"])
@pytest.mark.parametrize("classes", [2, 3])
def test_exact_ties_go_to_the_first_class_and_leave_nothing_unknown(kind, classes):
    X, y = table(3, classes)
    trees = [(str(k), made("cart", k).set_params(max_depth=None, max_features=1, splitter="random")) for k in range(2)]
    model, X = VotingClassifier(trees, voting=kind).fit(X, y), X[:12].assign(a=X.a[12:24].to_numpy())
    assert (model.estimators_[0].predict(X) != model.estimators_[1].predict(X)).any()
    check(model, X)


def test_a_category_that_some_folds_have_not_seen():
    X, y = table(0, categories=True)
    X = X.astype({"colour": object}).assign(note="text")
    X.loc[0, "colour"] = "pink"
    front = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["colour"]), ("passthrough", ["a", "n"]))
    model = CalibratedClassifierCV(make_pipeline(front, made("boosting", 0)), cv=3).fit(X, y)
    rows = X[1:30]
    report = verify(model, rows[["n", "colour", "a"]], None, Box({"colour": ["pink"]}))
    breaks = model.predict(rows.assign(colour="pink")) != model.predict(rows)
    assert report.verdict.tolist() == np.where(breaks, "vulnerable", "robust").tolist() and breaks.any()


def test_one_member_reads_a_column_as_a_category_and_another_as_a_number():
    X, y = table(0)
    X = X.rename(columns={"a": "net pay"})
    encoded = make_pipeline(make_column_transformer((OneHotEncoder(), ["n"]), remainder="passthrough"), made("cart", 0))
    model = VotingClassifier([("light", made("lightgbm", 0)), ("encoded", encoded)], voting="soft").fit(X, y)
    breaks = np.any([model.predict(X.assign(n=n)) != model.predict(X) for n in (-2, 1, 3)], axis=0)
    assert (verify(model, X, None, Box({"n": [-2, 1, 3]})).verdict == np.where(breaks, "vulnerable", "robust")).all()


def test_a_member_that_is_refitted_is_noticed():
    model, X, y = fitted("soft_vote", 0)
    ensemble = as_ensemble(model, X)
    verify(ensemble, X, y, Ball(0.3))
    model.estimators_[2].fit(X, 1 - y)
    with pytest.raises(ValueError, match="refitted or changed"):
        verify(ensemble, X, y, Ball(0.3))


@pytest.mark.parametrize("attack", [attacks.Papernot(queries=500), attacks.Cheng()])
def test_the_attacks_that_query_take_a_committee(attack):
    model, X, _ = fitted("isotonic", 0)
    X = X.dropna().astype(float)[:10]
    found = attack.run(model, X)
    assert found.success.any() and ((model.predict(found.examples) != model.predict(X)) == found.success).all()
    assert (found.distance >= treeproof.min_distance(model, X, attack.norm).lower - 1e-9).all()


def test_methods_for_one_sum_and_members_that_are_no_trees_are_refused():
    model, X, _ = fitted("isotonic", 0)
    for ask in (
        attacks.Kantchelian(timeout=None).run,
        treeproof.clique_bound,
    ):
        with pytest.raises(ValueError, match="needs a plain sum of trees"):
            ask(model, X)
    with pytest.raises(ValueError, match="hard vote"):
        treeproof.score_range(fitted("hard_vote", 0)[0], X.dropna(), Ball(1))
    mixed = VotingClassifier([("tree", FAMILIES["cart"][0](0)), ("line", LogisticRegression())]).fit(*table(0))
    with pytest.raises(TypeError, match="LogisticRegression is not a supported tree model"):
        as_ensemble(mixed)


def test_a_report_shows_the_calibrated_probabilities():
    model, X, _ = fitted("sigmoid", 0)
    report = verify(model, X, None, Box(RANGES))
    shown = report.to_frame()[["probability_before", "probability_after"]]
    expected = pd.DataFrame(dict(zip(shown, (model.predict_proba(Z)[:, 1] for Z in (X, report.examples)), strict=True)))
    pd.testing.assert_frame_equal(shown, expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["soft", "hard", "calibrated"])
def test_a_committee_allows_for_the_rounding_of_its_members(kind):
    member, X, y = fitted("xgboost", 0, 3)
    if kind == "calibrated":
        model = CalibratedClassifierCV(FrozenEstimator(member)).fit(X, y)
    else:
        model = VotingClassifier([("booster", member)], voting=kind).fit(X, y)
    tolerance = max(as_ensemble(member, X).trees.tie_tolerance)
    assert as_ensemble(model, X).trees.head.units["input_error"].max() >= tolerance > 0

"""What a proof says and shows, what `prove` refuses, and the steps on which its soundness rests."""

import pickle
import re
from dataclasses import replace

import lightgbm as lgb
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from engine.tests.support.models import LGB, fitted
from engine.tests.support.rules import rule
from treeproof import Ball, Changes, Domain, Ensemble, Rules, as_ensemble, prove
from treeproof.exact.driver.solver import RUNG_METHODS
from treeproof.exact.pairs import search
from treeproof.importers.checking import probes

NAME = "<b>$x$"
ROWS = pd.DataFrame({"income": [1234.5, 98765.25, 40000.125], "age": [23, 61, 44], NAME: ["<i>", "$a$", "<i>"]})


def split(column, threshold, left, right):
    return {"column": column, "threshold": threshold, "left": left, "right": right}


def model_of(*trees, rows=ROWS):
    return Ensemble.from_trees(trees, rows, ["bad", "good"], leaves="margins")


DIP = model_of(split("age", 70.5, split("income", 51987.3, 0.5, split("age", 30.5, -1.5, 1.0)), 0.0))


def test_a_pair_is_near_a_real_row_and_in_round_values():
    proof = prove(DIP, ROWS, monotone={"income": 1})
    assert proof.pair.to_numpy().tolist() == [[1234.5, 23, "<i>"], [52000, 23, "<i>"]] and list(proof.pair.index) == [
        0,
        0,
    ]
    assert proof.sentence == (
        "Raising income can lower the margin of 'good': the largest such change is 2; the claim was found to break "
        "for 1 of the 3 real rows that were tried."
    )
    assert proof.to_frame().index.tolist() == ["(margin of 'good')", "(probability of 'good')", "income", "age", NAME]
    far = prove(DIP, Domain(ROWS[1:], {"age": {"min": 18}}), monotone={"income": 1})
    assert far.pair.to_numpy().tolist() == [[40000.125, 30, "<i>"], [52000, 30, "<i>"]]
    assert (far.touched, far.real_pair) == (0, None)


def test_each_verdict_has_its_sentence():
    blind, stable = prove(DIP, ROWS, ignores=[NAME]), prove(DIP, ROWS, stable=Changes({"age": {"up": 1}}), tolerance=3)
    assert blind.sentence == (
        f"Throughout the domain, changing only {NAME} never changes the margin of 'good'. This concerns that column "
        "alone, and not other columns that may stand in for it."
    )
    assert "never changes the margin of 'good' by more than 3: the largest such change is 2.5." in stable.sentence
    assert blind and blind.pair is None and blind.to_frame().empty and (stable.lower, stable.pair) == (2.5, None)
    model, X, _ = fitted("xgboost", 0)
    open_ = prove(model, X[:2], ignores=["a", "b"], tolerance=1, max_nodes=0)
    assert not open_ and open_.verdict == "unknown" and "reached its limit" in repr(open_)
    assert float(re.search(r"at most ([\d.]*\d)", open_.sentence)[1]) >= open_.upper > 1


def test_a_falling_claim_is_told_as_its_pair_shows_it():
    both = model_of(split("age", 30.5, 0.0, -1.0), split("income", 5000, 0.0, 1.0))
    assert prove(both, ROWS, monotone={"income": 1, "age": -1, NAME: 0}).sentence == (
        "Throughout the domain, raising income never lowers the margin of 'good', and raising age never raises the "
        "margin of 'good'."
    )
    assert prove(both, ROWS, monotone={"age": -1, "income": -1}).sentence.startswith("Raising income can raise the")


def test_a_direction_counts_only_rises_or_only_falls():
    older = Changes({"age": {"up": 1}})
    assert prove(DIP, ROWS, stable=older, direction=1).lower == 2.5 and prove(DIP, ROWS, stable=older, direction=-1)


def test_a_proof_shows_its_pair_and_its_curve_and_keeps_text_as_text():
    by_word = model_of({"column": NAME, "categories": ["<i>"], "left": 1.0, "right": -1.0})
    page = pickle.loads(pickle.dumps(prove(by_word, ROWS, ignores=[NAME])))._repr_html_()
    assert "<i>" not in page and "&lt;b&gt;$x$" in page and "<table" in page and "data:image/png" in page
    ax = prove(DIP, ROWS, monotone={"income": 1}).plot()
    incomes, margins = ax.lines[0].get_data()
    truth = np.log(np.divide(*DIP.predict_proba(ROWS.iloc[[0] * len(incomes)].assign(income=incomes)).T[::-1]))
    assert np.allclose(margins, truth) and (incomes[0], incomes[-1], ax.get_xlabel()) == (1234.5, 98765.25, "income")
    assert [line.get_xydata().tolist() for line in ax.get_legend_handles_labels()[0]] == [
        [[1234.5, 0.5]],
        [[52000, -1.5]],
    ]
    plt.close(ax.figure)


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        ({}, "This has none"),
        ({"ignores": ["age"], "monotone": {"age": 1}}, "This has monotone and ignores"),
        ({"ignores": []}, "one or more columns"),
        ({"ignores": ["agee"]}, "no column 'agee'.*'age'"),
        ({"monotone": {"age": 0}}, "1 or -1"),
        ({"monotone": ["age"]}, "1 or -1"),
        ({"stable": 0.1}, "The threat is Changes"),
        ({"ignores": ["age"], "tolerance": -1}, "at least 0"),
        ({"ignores": ["age"], "between": (0.7, 0.3)}, "the lower one first"),
        ({"ignores": ["age"], "between": (30, 70)}, "two probabilities"),
        ({"ignores": ["age"], "label": "fine"}, "classes are"),
        ({"ignores": ["age"], "direction": 1}, "for `stable`"),
        ({"matches": DecisionTreeRegressor().fit(ROWS[["age"]], [1, 2, 3])}, "is a regressor"),
    ],
)
def test_a_wrong_argument_is_named(claim, message):
    with pytest.raises((ValueError, TypeError), match=message):
        prove(DIP, ROWS, **claim)


def with_ratio(X):
    return X.assign(ratio=X.debt / X.income)


def constrained(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 3)), columns=list("abc")).mask(rng.random((600, 3)) < 0.1)
    y = np.sin(3 * X.a) + X.a - X.b * (X.c > 0) + rng.normal(size=600) > 0
    if kind == "lightgbm":
        return lgb.LGBMClassifier(n_estimators=40, monotone_constraints=[1, -1, 0], **LGB).fit(X, y), X
    return xgb.XGBClassifier(n_estimators=40, monotone_constraints=(1, -1, 0), n_jobs=1).fit(X, y), X


@pytest.mark.parametrize("kind", ["lightgbm", "xgboost"])
def test_monotone_constraints_are_proved_without_a_search(kind):
    model, X = constrained(kind)
    proof = prove(model, X, monotone={"a": 1, "b": -1}, max_nodes=0)
    assert proof.verdict == "holds" and proof.upper == 0 and prove(model, X, monotone={"c": 1}).verdict == "fails"


@pytest.mark.parametrize("is_in_pipeline", [False, True])
def test_monotone_constraints_are_proved_through_a_ratio(is_in_pipeline):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": rng.uniform(1, 9, 500), "debt": rng.uniform(0, 9, 500), "age": rng.random(500)})
    X["debt"] = X.debt.mask(rng.random(500) < 0.1)
    rows, y = with_ratio(X), X.debt.fillna(4) / X.income + X.age + rng.normal(size=500) < 1.5
    model = lgb.LGBMClassifier(n_estimators=30, monotone_constraints=[1, -1, 0, -1], **LGB).fit(rows, y)
    domain = X if is_in_pipeline else Domain(rows, derived={"ratio": "debt / income"})
    model = make_pipeline(FunctionTransformer(with_ratio).fit(X), model) if is_in_pipeline else model
    assert prove(model, domain, monotone={"income": 1, "debt": -1}, max_nodes=0)
    owed = Domain(X if is_in_pipeline else rows, {"debt": {"min": -9}}, None if is_in_pipeline else domain.derived)
    assert prove(model, owed, monotone={"income": 1}, max_nodes=0).upper > 0, "a negative debt reverses the ratio"


@pytest.mark.sweep
def test_a_calibrated_model_is_bounded_by_its_steepest_slopes():
    model, X, _ = fitted("sigmoid", 0)
    grid = X.merge(pd.DataFrame({"other": range(-2, 4)}), "cross")
    moved = model.predict_proba(grid.assign(n=grid.other)[X.columns])[:, 1].reshape(len(X), -1)
    steepest = [abs(member.calibrators[0].a_) / 16 for member in model.calibrated_classifiers_]
    falls = [prove(member.estimator, X, ignores=["n"]).upper for member in model.calibrated_classifiers_]
    proof = prove(model, X[:40], ignores=["n"], tolerance=np.mean(np.multiply(steepest, falls)) + 1e-3, max_nodes=400)
    assert proof.verdict == "holds" and np.ptp(moved[:40], axis=1).max() <= proof.upper


def test_trees_that_fall_while_their_sum_does_not_are_proved_by_the_search():
    falls = split("age", 40, 0.1, 0.0)
    assert prove(model_of(split("age", 40, 0.0, 0.3), falls), ROWS, monotone={"age": 1})
    assert prove(model_of(split("age", 40, 0.0, 0.25), split("age", 40, 0.25, 0.0)), ROWS, monotone={"age": 1})
    # Here the last bit decides: 0.1 + 0.2 is more than 0.3.
    cancelling = model_of(falls, split("age", 40, 0.2, 0.0), split("age", 40, 0.0, 0.3))
    assert prove(cancelling, ROWS, monotone={"age": 1}).verdict == "fails"
    assert prove(cancelling, ROWS, monotone={"age": -1}).verdict == "unknown"
    assert prove(cancelling, ROWS, ignores=["age"], tolerance=1e-9)


def test_models_of_different_kinds_are_compared_in_probability():
    (booster, X, y), grid = fitted("lightgbm_zero", 0), pd.DataFrame({"n": range(-2, 4)})
    forest = RandomForestClassifier(3, random_state=0).fit(X[["n"]], y)
    booster = booster.fit(X[["n"]], y)
    proof = prove(booster, X, matches=forest)
    assert "probability" in proof.sentence and proof.exact
    assert proof.lower == pytest.approx(abs(booster.predict_proba(grid) - forest.predict_proba(grid)).max())


def test_more_trees_are_compared_by_those_alone():
    _, X, y = fitted("xgboost", 0)
    old, new = (xgb.XGBClassifier(n_estimators=n, enable_categorical=True, n_jobs=1).fit(X, y) for n in (60, 62))
    proof = prove(new, X, matches=old, max_nodes=500)
    gap = abs(new.predict(proof.pair, output_margin=True) - old.predict(proof.pair, output_margin=True))
    assert proof.exact and gap == pytest.approx(proof.lower) and prove(new, X, matches=old, tolerance=proof.upper)


@pytest.mark.parametrize(
    ("threat", "reaches"),
    [
        (Ball(1000, scale={"age": 0}), True),
        (Ball(999, 1, scale={"age": 0}), False),
        (Changes({"income": {"up": "2%"}}), True),
        (Changes({"income": {"up": "1.9%"}}), False),
        (Changes({"income": {"down": 5000, "unit_cost": 0.001}}, budget=1), True),
        (Changes({"income": {"down": 5000, "unit_cost": 0.001, "cost": 0.01}}, budget=1), False),
        (Changes({"income": {"up": 1200, "step": 250}}), True),
        (Rules([rule("income", increment=400, cost=1)], 2), False),
        (Rules([rule("income", increment=400, cost=1)], 3), True),
    ],
)
def test_a_continuous_column_moves_as_far_as_the_threat_says_and_no_further(threat, reaches):
    two_steps = model_of(split("income", 50000, 0.0, 1.0), split("income", 50999.5, 0.0, 1.0))
    proof = prove(two_steps, ROWS, stable=threat)
    assert proof.exact and proof.lower == 1 + reaches


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(3))
def test_the_bound_of_rungs_alone_finds_the_largest_change(seed, monkeypatch):
    """Branch and bound would settle most of these before that bound is reached."""
    monkeypatch.setattr(search, "RUNG_METHODS", RUNG_METHODS[-1:])
    rng, levels = np.random.default_rng(seed), [0, 1, 2, np.nan if seed else 3]
    grid = pd.DataFrame(np.array(levels)[np.indices([4] * 6).reshape(6, -1).T], columns=list("abcdef"))
    grid["f"] = pd.Categorical(grid.f.fillna(3).astype(int))
    rows = grid.sample(500, random_state=seed)
    model = lgb.LGBMRegressor(n_estimators=30, **LGB | {"num_leaves": 20}).fit(rows, rng.normal(size=500))
    scores = model.predict(grid).reshape([4] * 6)
    domain = Domain(grid.iloc[[0, 1365, 2730, 4095]], {name: {"values": range(3 + (not seed))} for name in "abcde"})
    for axes in ((0,), (5,), (1, 5)):
        proof = prove(model, domain, ignores=list(grid.columns[list(axes)]))
        assert proof.exact and proof.lower == pytest.approx(np.ptp(scores, axis=axes).max())


def test_every_leaf_is_put_to_the_model_before_a_proof(monkeypatch):
    """The first comparison only samples a large model's splits, and would miss one misread leaf."""
    monkeypatch.setattr(probes, "MAX_CELLS", 0)
    grid = pd.DataFrame(np.indices((12, 12, 2)).reshape(3, -1).T, columns=["a", "b", "sex"])
    model = DecisionTreeClassifier(random_state=0).fit(grid.assign(sex=0), (grid.a + grid.b) % 2)
    corners = grid.iloc[[0, -1]]
    right = as_ensemble(model, corners)
    assert prove(right, corners, ignores=["sex"])
    for leaf in np.flatnonzero(right.trees.nodes["feature"] == -1)[10:-10:25]:
        value = right.trees.value.copy()
        value[leaf] = value[leaf, ::-1]
        with pytest.raises(ValueError, match="does not match it"):
            prove(replace(right, trees=right.trees._replace(value=value)), corners, ignores=["sex"])

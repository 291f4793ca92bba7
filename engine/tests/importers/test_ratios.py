"""Pipelines that combine columns, against their own `predict` on every point that a threat allows."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from feature_engine.outliers import ArbitraryOutlierCapper
from lightgbm import LGBMClassifier
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from engine.tests.support import ratios
from engine.tests.support.changes import applicants, position_among, random_arguments, reachable
from engine.tests.support.methods import lagrangian_only
from engine.tests.support.ratios import NUMBERS, STEPS, on_numbers, own
from treeproof import Ball, Box, Changes, Rules, as_ensemble, attacks, cheapest, min_distance, score_range, verify
from treeproof.errors import UnsupportedModelError

pytestmark = pytest.mark.filterwarnings(
    "ignore::treeproof.ThreatWarning", "ignore::RuntimeWarning", "ignore::UserWarning"
)
SEEDS = range(int(os.environ.get("PAPERLIB_SEEDS", "1")))
LIMITS = {"n_jobs": 1, "timeout": None, "max_nodes": 200_000}


def table(seed, zeros=True, blanks=True):
    X, y = applicants(seed, blanks=blanks, infinities=zeros, rows=300)
    y = np.where(X.ratio.abs() < 0.4, 1, y)
    return X.drop(columns=["ratio", "high"]).assign(tenure=np.arange(300) % 7 / 2, age=20.0 + y + np.arange(300) % 5), y


def booster():
    return LGBMClassifier(n_estimators=12, num_leaves=8, min_child_samples=5, learning_rate=0.3, verbose=-1, n_jobs=1)


def assert_as_enumerated(model, X, seed, refuses=None, turns=2):
    ensemble, rng = as_ensemble(model, X), np.random.default_rng(seed)
    assert ensemble.trees.formulas.outputs
    for turn in range(turns):
        arguments = random_arguments(rng) | {"derived": {}}
        arguments["require"] = [text for text in arguments["require"] if "ratio" not in text]
        rows, threat = X.sample(10, random_state=turn).reset_index(drop=True), Changes(**arguments)
        owners, points, costs = reachable(rows, arguments)
        if refuses:
            kept = ~np.asarray(refuses(points))
            owners, points, costs = owners[kept], points[kept].reset_index(drop=True), costs[kept]
        with lagrangian_only(turn % 2):
            report, best = verify(ensemble, rows, None, threat, **LIMITS), cheapest(ensemble, rows, threat, **LIMITS)
            span = score_range(ensemble, rows, threat, **LIMITS)
        wins, proba = model.predict(points) != model.predict(rows)[owners], pd.Series(model.predict_proba(points)[:, 1])
        least = pd.Series(np.where(wins, costs, np.inf)).groupby(owners).min().to_numpy()
        assert report.verdict.tolist() == np.where(least < np.inf, "vulnerable", "robust").tolist(), threat
        np.testing.assert_allclose([best.lower, best.upper], [least] * 2, 1e-9, err_msg=str(threat))
        assert (wins[position_among(owners, points, best.examples)] == (least < np.inf)).all()
        ends = [proba.groupby(owners).min(), proba.groupby(owners).max()]
        np.testing.assert_allclose([span.lower, span.upper], ends, 0, 1e-7, err_msg=str(threat))


@pytest.mark.sweep
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", STEPS)
def test_each_way_to_combine_columns_is_exact(name, seed):
    steps, refuses = STEPS[name]
    X, y = table(seed, zeros=refuses is None)
    assert_as_enumerated(make_pipeline(*steps(), booster()).fit(X, y), X, [seed, len(name)], refuses)


@pytest.mark.sweep
@pytest.mark.parametrize("name", STEPS)
def test_each_way_is_read_without_a_search(name):
    """The other sets of versions run this one, since they would each take minutes to compile the tied search."""
    X, y = table(0, zeros=STEPS[name][1] is None)
    model = make_pipeline(*STEPS[name][0](), booster()).fit(X[:200], y[:200])
    np.testing.assert_allclose(as_ensemble(model, X).predict_proba(X), model.predict_proba(X), 1e-9)


def cleaned(model):
    return make_pipeline(*on_numbers(SimpleImputer().set_output(transform="pandas"), own(ratios.guarded)), model)


def in_front_of_a_committee():
    inner = make_pipeline(pre.PolynomialFeatures(interaction_only=True), booster())
    front = on_numbers(own(ratios.guarded), SimpleImputer(), columns=NUMBERS)
    return make_pipeline(*front, CalibratedClassifierCV(inner, cv=2))


AROUND = {
    "calibration": lambda: CalibratedClassifierCV(cleaned(booster()), cv=3),
    "threshold": lambda: FixedThresholdClassifier(cleaned(booster()), threshold=0.3),
    "vote": lambda: VotingClassifier(
        [
            ("a", cleaned(RandomForestClassifier(3, max_depth=4, random_state=0))),
            ("b", make_pipeline(*STEPS["class"][0](), booster())),
            ("c", booster()),
        ],
        voting="soft",
    ),
    "nested": in_front_of_a_committee,
}


@pytest.mark.sweep
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", AROUND)
def test_ratios_inside_wrappers_and_committees(name, seed):
    X, y = table(seed)
    assert_as_enumerated(AROUND[name]().fit(X, y), X, [seed, len(name)])


def test_a_ratio_that_the_model_refuses_is_no_attack():
    X, y = table(0, zeros=False, blanks=False)
    X = X.assign(paid=X.paid + 1)
    forest = RandomForestClassifier(5, max_depth=4, random_state=0)
    model = make_pipeline(*on_numbers(own(ratios.add_ratios)), forest).fit(X, y)
    assert_as_enumerated(model, X, 0, lambda X: np.isinf(ratios.add_ratios(X)[["burden", "share"]]).any(axis=1), 5)


@pytest.fixture(scope="module")
def lender():
    X, y = table(1)
    return make_pipeline(*STEPS["beside PCA"][0](), booster()).fit(X, y), X


def dense_draws(rows, reach, count=1500):
    """Points of a box, many of them on its faces and at zero."""
    rng, points = np.random.default_rng(0), rows.loc[rows.index.repeat(count)].reset_index(drop=True)
    for name, size in reach.items():
        moved = points[name] + size * rng.uniform(-1.2, 1.2, len(points)).clip(-0.999999, 0.999999)
        is_zero = (points[name].abs() < size) & (rng.random(len(points)) < 0.1)
        points[name] = moved.mask(is_zero, 0.0).astype(rows[name].dtype)
    return np.repeat(np.arange(len(rows)), count), points


@pytest.mark.parametrize("kind", ["changes", "box", "ball"])
def test_continuous_ranges_through_zero_hold_every_draw_and_are_reached(lender, kind):
    (model, X), reach = lender, {"income": 0.7, "debt": 0.4, "rate": 0.15}
    threat = {
        "changes": Changes({name: {"up": size, "down": size} for name, size in reach.items()}),
        "box": Box({name: (-size, size) for name, size in reach.items()}),
        "ball": Ball(1, scale=dict.fromkeys(X, 0) | reach),
    }[kind]
    (owners, points), span = dense_draws(X[:30], reach), score_range(model, X[:30], threat, **LIMITS)
    proba = model.predict_proba(points)[:, 1]
    assert (span.lower[owners] <= proba).all() and (proba <= span.upper[owners]).all()
    assert (model.predict_proba(span.upper_examples)[:, 1] == span.upper)[span.exact].all()
    # About a zero denominator, intervals may leave a range open.
    is_near_zero = X.income[:30].abs() <= reach["income"]
    assert span.exact.mean() > 0.9 and span.exact[~is_near_zero].all()


@pytest.mark.parametrize("norm", ["inf", 1, 2])
def test_distances_through_a_ratio_match_the_closed_form(norm):
    X = pd.DataFrame({"debt": [1.0, 3.0], "income": [4.0, 4.0]})
    tree = RandomForestClassifier(1, bootstrap=False)
    model = make_pipeline(own(lambda X: (X.debt / X.income).to_frame()), tree).fit(X, [0, 1])  # it splits at a half
    nearest = min_distance(model, X, norm, **LIMITS)
    truth = 1 / np.linalg.norm([1, 0.5], {"inf": 1, 1: np.inf, 2: 2}[norm])  # to the line debt - income / 2 = 0
    np.testing.assert_allclose(nearest.upper, truth, 1e-6)
    np.testing.assert_allclose(nearest.lower, truth, 0.04 if norm == 2 else 1e-6)
    assert (nearest.lower <= truth * (1 + 1e-6)).all() and (model.predict(nearest.examples) == [1, 0]).all()


def test_rules_that_link_the_columns_of_a_ratio(lender):
    model, X = lender
    more = {"actions": {"name": "perturb_paid", "params": {"increment": 1, "cost": 1}}}
    unlocked = {"name": "paid", "operator": "greater_than", "value": 2}
    fewer = {"conditions": unlocked, "actions": {"name": "perturb_late", "params": {"increment": -1, "cost": 1}}}
    listed = attacks.perturbations(X[:40], threat := Rules([more, fewer], budget=3))
    proba = pd.Series(model.predict_proba(listed.to_frame())[:, 1]).groupby(np.repeat(range(40), listed.sizes))
    span = score_range(model, X[:40], threat, **LIMITS)
    assert span.lower.tolist() == proba.min().tolist() and span.upper.tolist() == proba.max().tolist()


def test_a_step_without_a_formula_is_refused_only_where_its_columns_move(lender):
    model, X = lender
    with pytest.raises(UnsupportedModelError, match=r"PCA step.*can move column 'age'"):
        verify(model, X, None, Changes({"age": {"up": 1}}))
    # It has been asked only about the first rows, and so has to be asked again about others, even after a pickle.
    ensemble, threat = as_ensemble(model, X[:5]), Changes({"debt": {"down": 0.5}})
    expected = verify(model, X[100:], None, threat).verdict
    for known in (ensemble, pickle.loads(pickle.dumps(ensemble))):
        assert (known.predict(X[5:100]) == model.predict(X[5:100])).all()
        assert (verify(known, X[100:], None, threat).verdict == expected).all()
    assert set(expected) == {"robust", "vulnerable"}


def test_code_that_cannot_be_followed_needs_its_owner_s_word_and_columns_that_stay():
    X, y = table(0)
    unread = own(lambda X: X.apply(lambda row: row.tenure * row.age, axis=1).to_frame())
    model = make_pipeline(make_column_transformer((unread, ["tenure", "age"]), ("passthrough", NUMBERS)), booster())
    with pytest.raises(UnsupportedModelError, match="trust_code"):
        as_ensemble(model.fit(X, y), X)
    trusted = as_ensemble(model, X, trust_code=True)
    report, other = verify(trusted, X, None, Changes({"late": {"to": [0]}})), model.predict(X.assign(late=0))
    assert report.verdict.tolist() == np.where(other != model.predict(X), "vulnerable", "robust").tolist()
    with pytest.raises(UnsupportedModelError, match="can move column 'age'"):
        verify(trusted, X, None, Changes({"age": {"up": 1}}))


def test_a_wrong_formula_is_refused(monkeypatch):
    X, y = table(0)
    model = make_pipeline(*STEPS["polynomial"][0](), booster()).fit(X, y)
    monkeypatch.setattr("treeproof.importers.pipelines.sklearn_formulas.scaled", lambda step, j, dtype, x: x(j))
    with pytest.raises(UnsupportedModelError, match="where our formula gives"):
        as_ensemble(model, X)


def test_methods_for_trees_on_the_table_s_own_columns_refuse_and_the_others_attack():
    X, y = table(0, zeros=False, blanks=False)
    X, ball = X[NUMBERS].astype(float), Ball(0.3)
    model = make_pipeline(pre.PolynomialFeatures(), booster()).fit(X, y)
    for call in (attacks.Kantchelian().run, lambda *given: attacks.worst_margins(*given, ball)):
        with pytest.raises(ValueError, match="makes some from others"):
            call(model, X[:3], y[:3])
    is_robust = verify(model, X[:20], None, ball).verdict == "robust"
    for attack in (attacks.LocalSearch(threat=ball), attacks.Cheng(threat=ball, max_queries=60)):
        found = attack.run(as_ensemble(model), X[:20]).success
        assert found.any() and not (found & is_robust).any()


def _widened(X):
    X = X.astype(float)
    return X.assign(c=np.where(X.rate > 0.1, X.a, 0))


# pandas chooses these dtypes by the values in a batch, and the first rows of the table show only the narrower one.
CHANGING_DTYPES = {
    "capped, then added": [ArbitraryOutlierCapper(min_capping_dict={"b": 0.5}), own(lambda X: X.assign(c=X.a + X.b))],
    "clipped and rounded": [own(lambda X: X.assign(c=(X.a * X.b.clip(lower=0.25)).round(1)))],
    "blank for zero": [own(lambda X: X.assign(c=X.a / X.b.replace(0, np.nan)))],
    "mean without zeros": [own(lambda X: X.assign(c=X[["a", "b"]].replace(0, np.nan).mean(axis=1)))],
    "widened": [own(_widened)],
    "by a word": [
        own(lambda X: X.assign(c=(X.job == "fixed") * X.a + X.job.map({"fixed": 1, "free": 3}) * np.sin(X.b)))
    ],
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", CHANGING_DTYPES)
def test_formulas_hold_whatever_dtype_pandas_chooses(name):
    grid = np.meshgrid([3, 2, 1, 0], range(1, 8), np.float32([0.2, 0.1, 0.05]), indexing="ij")
    X = pd.DataFrame({column: values.ravel() for column, values in zip(["b", "a", "rate"], grid, strict=True)})
    X = X.assign(job=pd.Series(np.where(X.a % 2, "fixed", "free"), dtype=object)) if name == "by a word" else X
    steps = make_pipeline(*CHANGING_DTYPES[name], make_column_transformer(("passthrough", ["c"])))
    made = pd.Series(steps.fit_transform(X)[:, 0]).rank(method="dense", na_option="top")
    model = make_pipeline(steps, DecisionTreeRegressor()).fit(X, made)  # so it tells every two values apart
    rows, threat = X[(X.b > 0) & (X.rate != np.float32(0.1))], Changes({"b": {"down": 1}, "rate": {"to": [0.1]}})
    tries = [
        model.predict(rows.assign(b=rows.b - k, rate=rate)) for k in (0, 1) for rate in (rows.rate, np.float32(0.1))
    ]
    span = score_range(model, rows, threat, **LIMITS)
    assert (span.lower == np.min(tries, axis=0)).all() and (span.upper == np.max(tries, axis=0)).all()


def test_whole_numbers_go_through_a_function_to_members_whose_own_steps_could_wrap_around():
    X, y = table(0, zeros=False, blanks=False)
    X = X[NUMBERS].astype({"paid": "int64"})
    negated = make_column_transformer((make_pipeline(own(np.negative), SimpleImputer()), ["paid", "load"]))
    members = [("a", booster()), ("b", make_pipeline(negated, booster()))]
    model = make_pipeline(own(lambda X: X.assign(load=X.rate * X.debt)), VotingClassifier(members, voting="soft"))
    np.testing.assert_allclose(as_ensemble(model.fit(X, y), X).predict_proba(X), model.predict_proba(X), 1e-9)

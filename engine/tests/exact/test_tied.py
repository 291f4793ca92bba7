"""Columns that a threat's formulas tie together, where they are continuous or have too many states to list."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

from engine.tests.support.methods import lagrangian_only, unfolded
from treeproof import Changes, Ensemble, attacks, cheapest, score_range, verify
from treeproof.defences import RobustBoostingClassifier, ThreatAnchors

pytestmark = pytest.mark.filterwarnings("ignore::treeproof.ThreatWarning")
LIMITS = {"n_jobs": 1, "timeout": None, "max_nodes": 100_000}


def stump(X, column, threshold):
    """It answers 1 where the column is at most the threshold."""
    split = {"column": column, "threshold": threshold, "left": 1.0, "right": -1.0}
    return Ensemble.from_trees([split], X, [0, 1], leaves="margins")


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_the_cheapest_way_to_a_ratio_is_that_of_the_closed_form(dtype):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.uniform(600, 900, 40), "income": rng.uniform(900, 1100, 40)}).astype(dtype)
    X["burden"] = X.debt / X.income
    changes = {"debt": {"down": 200, "unit_cost": 3}, "income": {"up": 100, "unit_cost": 1}}
    best = cheapest(stump(X, "burden", 0.5), X, Changes(changes, {"burden": "debt / income"}), **LIMITS)
    # A unit of income closes half a unit of the gap, so that is used up first.
    gap = X.debt.astype(float) - X.income.astype(float) / 2
    truth = np.where(gap > 250, np.inf, np.minimum(2 * gap, 100) + 3 * (gap - 50).clip(0))
    np.testing.assert_allclose([best.lower, best.upper], [truth] * 2, 1e-9 if dtype == "f8" else 1e-5)
    assert (best.lower == best.upper).all() and 0 < np.isinf(truth).sum() < 30
    assert (best.examples.burden == best.examples.debt / best.examples.income).all()


def test_five_tied_columns_of_a_million_steps_each_need_no_list():
    X = pd.DataFrame(np.arange(20.0).reshape(4, 5) + 1e4, columns=list("abcde"))
    X["total"] = X.a + X.b + X.c + X.d + X.e
    changes = {name: {"down": 10_000, "step": 0.01, "unit_cost": k + 1} for k, name in enumerate("abcde")}
    best = cheapest(stump(X, "total", 35_000.005), X, Changes(changes, {"total": "a + b + c + d + e"}), **LIMITS)
    np.testing.assert_allclose([best.lower, best.upper], [10_000 + 2 * (X.total - 45_000)] * 2, 1e-12)


@pytest.mark.parametrize("dtype", [int, float])
def test_a_condition_sees_the_old_values(dtype):
    X = pd.DataFrame({"seniority": [0, 2, 4, 1], "age": [20, 30, 40, 64]}).astype(dtype)
    model = stump(X, "seniority", 4.9)
    changes = {"seniority": {"up": 9, "unit_cost": 1}, "age": {"up": 4, "max": 65, "unit_cost": 2}}
    threat = Changes(changes, require="seniority - old(seniority) == age - old(age)")
    best, years = cheapest(model, X, threat, **LIMITS), (5 if dtype is int else 4.9) - X.seniority
    np.testing.assert_allclose([best.lower, best.upper], [np.where([0, 1, 1, 0], 3 * years, np.inf)] * 2, 1e-9)
    assert threat.cost(X, X.assign(seniority=X.seniority + 1, age=[21, 30, 42, 65])).tolist() == [
        3,
        np.inf,
        np.inf,
        3,
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"require": "old(a + 1) > 0"}, "old takes the name of a column"),
        ({"derived": {"b": "old(a)"}}, "only `require`"),
    ],
)
def test_old_is_only_for_a_column_in_a_condition(arguments, message):
    X = pd.DataFrame({"a": [1.0], "b": [1.0]})
    with pytest.raises(ValueError, match=message):
        verify(stump(X, "a", 0), X, None, Changes({"a": {"up": 1}}, **arguments))


def test_a_range_that_intervals_cannot_close_is_unknown_until_it_has_steps():
    X = pd.DataFrame({"a": [1.0], "b": [1.0], "none": [0.0]})
    model, derived = stump(X, "none", -1e-9), {"none": "a * b - b * a"}
    endless = verify(model, X, None, Changes({"a": {"up": 1}, "b": {"up": 1}}, derived), **LIMITS)
    assert endless.verdict[0] == "unknown" and "A `step`" in endless.reason[0]
    stepped = Changes({name: {"up": 1, "step": 0.05} for name in "ab"}, derived)
    assert verify(model, X, None, stepped, **LIMITS).verdict[0] == "robust"


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"debt": rng.integers(-4, 9, 400) / 4, "income": (rng.integers(-3, 9, 400) / 4).astype("f4")})
    X.loc[::9, "income"] = np.nan
    X["burden"] = X.debt / X.income
    y = np.where(X.burden.isna(), X.debt > 0.5, X.burden.abs() + X.income / 3 + rng.normal(0, 0.3, 400) > 1)
    changes = {"debt": {"up": 0.3, "down": 0.3}, "income": {"up": 0.4, "down": 0.4, "if_missing": [-0.2, 0.6]}}
    threat = Changes(changes, {"burden": "debt / income"})
    return LGBMClassifier(n_estimators=15, min_child_samples=5, verbose=-1, n_jobs=1).fit(X, y), X, y, threat


@pytest.mark.parametrize(("is_lagrangian", "is_unfolded"), [(False, False), (True, False), (False, True)])
def test_ranges_through_zero_and_from_a_blank_hold_every_draw(loans, is_lagrangian, is_unfolded):
    (model, X, _, threat), rng = loans, np.random.default_rng(0)
    with lagrangian_only(is_lagrangian), unfolded(is_unfolded):
        span = score_range(model, X[:40], threat, **LIMITS)
    points = X.loc[owners := np.repeat(np.arange(40), 1000)]
    debt, income = (
        points[name] + size * rng.uniform(-1, 1, len(points)) for name, size in (("debt", 0.299), ("income", 0.399))
    )
    fills = np.where(rng.random(len(points)) < 0.1, np.nan, rng.uniform(-0.19, 0.59, len(points)))
    income = np.where(
        points.income.isna(), fills, np.where((points.income.abs() < 0.4) & (rng.random(len(points)) < 0.1), 0, income)
    )
    points = points.assign(
        debt=debt.mask((points.debt.abs() < 0.3) & (rng.random(len(points)) < 0.1), 0), income=income.astype("f4")
    )
    proba = model.predict_proba(points.assign(burden=points.debt / points.income))[:, 1]
    assert span.exact.all() and (span.lower[owners] <= proba).all() and (proba <= span.upper[owners]).all()
    assert (threat.cost(X[:40], span.upper_examples) < np.inf).all()
    assert (model.predict_proba(span.upper_examples)[:, 1] == span.upper).all()


def test_training_takes_continuous_tied_columns_unless_it_has_to_list_them(loans):
    plain, X, y, threat = loans
    X, y = X[np.isfinite(X.burden)], y[np.isfinite(X.burden)]
    threat = Changes(threat.changes, {"burden": "finite(debt / income)"})
    robust = RobustBoostingClassifier(threat, n_estimators=10).fit(X, y)
    assert verify(robust, X, y, threat).robust_accuracy[0] > verify(plain, X, y, threat).robust_accuracy[1]
    more = ThreatAnchors(threat, random_state=0).fit_resample(X, y)[0]
    assert len(more) > len(X) and more.burden.equals(more.debt / more.income)
    with pytest.raises(ValueError, match="'debt', which has a continuous range"):
        attacks.perturbations(X, threat, X)

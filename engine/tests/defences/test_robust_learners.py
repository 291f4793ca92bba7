"""What every robust learner must do, and the published ones against brute force."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from engine.tests.support.models import table
from treeproof import Ball, Box, Rules, accuracy_ceiling, robust_scorer
from treeproof.defences import (
    ChenBoostingClassifier,
    FprdtClassifier,
    GrootClassifier,
    GrootForestClassifier,
    ProvableBoostingClassifier,
    RiskScoreClassifier,
    RobustBoostingClassifier,
    RoctClassifier,
)

LEARNERS = {
    "groot": GrootClassifier,
    "forest": lambda threat: GrootForestClassifier(threat, 7, max_features=None, random_state=0),
    "chen": lambda threat: ChenBoostingClassifier(threat, 8),
    "bbm_rs": RiskScoreClassifier,
    "roct": lambda threat: RoctClassifier(threat, max_splits=2, max_nodes=5, time_limit=None),
    "boosting": lambda threat: RobustBoostingClassifier(threat, n_estimators=40, loss="bounded"),
    "log_loss": lambda threat: RobustBoostingClassifier(threat, n_estimators=40, loss="log"),
    "provable": lambda threat: ProvableBoostingClassifier(threat, 8),
    "fprdt": FprdtClassifier,
}
every_learner = pytest.mark.parametrize("make", LEARNERS.values(), ids=LEARNERS)


def kept(model, X, y, threat):
    return robust_scorer(threat, "accuracy")(model, X, y)


@pytest.mark.sweep
@every_learner
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks(make):
    check_estimator(make(Ball(0.01)))


def bait(kind, rows=300):
    """`bait` gives the label away but can be forged, and `solid` is right nine times in ten."""
    rng = np.random.default_rng(0)
    y = rng.random(rows) < 0.5
    forged = {"number": y * 1.0, "whole": y * 1, "flag": y, "text": np.where(y, "high", "low")}[kind]
    X = pd.DataFrame({"bait": forged, "solid": np.where(rng.random(rows) < 0.9, y, ~y) * 10.0})
    return X, np.where(y, "yes", "no")


@pytest.mark.sweep
@every_learner
@pytest.mark.parametrize(
    ("kind", "threat"),
    [
        ("number", Ball(1.0)),
        ("whole", Box({"bait": (0, 1)})),
        ("number", Box({"bait": (-math.inf, 0)}, labels=["yes"])),
        ("flag", Box({"bait": [True]})),
        ("text", Box({"bait": ["high"]}, labels=["no"])),
    ],
)
def test_a_column_that_can_be_forged_is_not_relied_on(make, kind, threat):
    X, y = bait(kind)
    assert kept(make(Ball(0)).fit(X, y), X, y, threat) < 0.6
    if make is not LEARNERS["chen"]:  # its leaves ignore the attacker, so deeper splits take the bait
        assert kept(make(threat).fit(X, y), X, y, threat) > 0.85


@every_learner
@pytest.mark.parametrize(
    "threat", [Box({"bait": (0, 1)}, labels=["yes"]), Box({"bait": (-1, 0)}, labels=["no"]), Ball(0.49)]
)
def test_a_harmless_threat_costs_nothing(make, threat):
    X, y = bait("number")
    assert kept(make(threat).fit(X, y), X, y, threat) == 1


@every_learner
def test_gaps_are_a_signal_that_cannot_be_forged(make):
    X = pd.DataFrame({"x": np.tile([np.nan, -5.0, np.nan, 7.0], 30), "other": 1.0})
    model = make(Ball(100)).fit(X, X.x.isna())
    assert kept(model, X, X.x.isna(), Ball(100)) == 1
    assert model.predict(pd.DataFrame({"other": 0.0, "x": [-1e9, np.nan]})).tolist() == [False, True]


@every_learner
def test_units_do_not_matter(make):
    X, y = table(1, missing=True, categories=True)
    scaled = X.assign(a=X.a * 4096 - 65536)
    models = make(Box({"a": (-0.25, 0.5)})).fit(X, y), make(Box({"a": (-1024, 2048)})).fit(scaled, y)
    np.testing.assert_allclose(models[0].predict_proba(X), models[1].predict_proba(scaled))


@every_learner
def test_constant_columns_give_the_majority(make):
    X, y = np.ones((30, 2)), np.arange(30) % 3 > 0
    assert make(Ball(0.1)).fit(X, y).predict(X).all()


@every_learner
def test_grid_search_prefers_the_right_threat(make):
    X, y = bait("number", 120)
    grid = {"threat": [Ball(0), Ball(1.0)]}
    search = GridSearchCV(make(Ball(0)), grid, scoring=robust_scorer(Ball(1.0)), cv=2).fit(X, y)
    assert search.best_params_ == {"threat": Ball(1.0)}


def test_the_scorer_takes_any_tree_model():
    X, y = bait("number")
    for radius, expected in (0.4, 1), (0.6, 0):
        scores = cross_val_score(DecisionTreeClassifier(), X, y, scoring=robust_scorer(Ball(radius), "accuracy"))
        assert (scores == expected).all()


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (GrootClassifier(0.1), "Ball\\(r\\)"),
        (GrootClassifier(Rules([], budget=1)), "AdversarialTrainingClassifier"),
        (GrootClassifier(Ball(0.1, norm=2)), "L-infinity"),
        (GrootClassifier(Ball(0.1, labels=["maybe"])), "maybe"),
        (GrootClassifier(Box({"bate": (0, 1)})), "did you mean 'bait'"),
        (GrootClassifier(Ball(0.1), max_depth=0), "max_depth"),
        (GrootForestClassifier(Ball(0.1), max_features="half"), "max_features"),
        (RoctClassifier(Ball(0.1), max_depth=20), "max_depth"),
        (RiskScoreClassifier(Ball(0.1), gamma=0.5), "gamma"),
        (RobustBoostingClassifier(Ball(0.1), clean_weight=1.5), "clean_weight"),
        (RobustBoostingClassifier(Ball(0.1), caution=np.nan), "caution"),
    ],
)
def test_refusals_name_the_cause(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*bait("number"))


def tiny(seed, rows=14):
    rng = np.random.default_rng(seed)
    return rng.integers(0, 7, (rows, 2)).astype(float), rng.permutation(rows) % 2


def gini(y, left):
    return sum(2 * part.sum() * (1 - part.mean()) for part in (y[left], y[~left]) if len(part))


@pytest.mark.parametrize("seed", range(8))
def test_groot_takes_the_split_with_the_least_impurity_under_attack(seed):
    X, _ = tiny(seed, 12)
    y = (X.sum(axis=1) + np.random.default_rng(seed).normal(0, 1, 12) > 6) * 1

    def attacked(j, t):
        sides = [{x - 1 <= t, x + 1 <= t} for x in X[:, j]]
        return max(gini(y, np.array(left)) for left in itertools.product(*sides))

    root = GrootClassifier(Ball(1), max_depth=1).fit(X, y).ensemble_.trees.nodes[0]
    least = min(attacked(j, t + 0.5) for j in range(2) for t in range(-1, 7))
    assert root["feature"] >= 0 and attacked(root["feature"], root["threshold"]) == pytest.approx(least)


def test_with_no_attacker_groot_is_cart_and_chen_is_xgboost():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 40, (400, 3)).astype(float)
    y = X[:, 0] + X[:, 1] + rng.normal(0, 15, 400) > 40
    for ours, plain in (
        (GrootClassifier(Ball(0), 3), DecisionTreeClassifier(max_depth=3)),
        (
            ChenBoostingClassifier(Ball(0), 5, 3, 0.3),
            xgboost.XGBClassifier(n_estimators=5, max_depth=3, base_score=0.5, tree_method="exact", n_jobs=1),
        ),
    ):
        np.testing.assert_allclose(ours.fit(X, y).predict_proba(X), plain.fit(X, y).predict_proba(X), atol=1e-5)


def test_groot_separates_several_classes():
    X, y = np.arange(40.0)[:, None] // 10 * 5, np.arange(40) // 10
    assert kept(GrootClassifier(Ball(2)).fit(X, y), X, y, Ball(2)) == 1


@pytest.mark.parametrize("seed", range(4))
def test_chen_takes_the_split_whose_worst_of_four_is_best(seed):
    X, _ = tiny(seed, 60)
    y = X.sum(axis=1) + np.random.default_rng(seed).normal(0, 1, 60) > 6

    def worst(j, t):
        left, near = X[:, j] <= t, abs(X[:, j] - t) < 1
        moves = left, left | near, left & ~near, left ^ near
        return min(sum((y[s] - 0.5).sum() ** 2 / (s.sum() / 4 + 1) for s in (m, ~m)) for m in moves)

    root = ChenBoostingClassifier(Ball(1), 1, 1).fit(X, y).ensemble_.trees.nodes[0]
    best = max(worst(j, t + 0.5) for j in range(2) for t in range(6))
    assert worst(root["feature"], root["threshold"]) == pytest.approx(best)


def fewest_lost(low, high, y, depth):
    """Every way that a tree of this depth can lose rows, as bit masks."""
    bits = 1 << np.arange(len(y))
    cuts = [(j, t + 0.5) for j in range(2) for t in range(-2, 8)]
    turns = [(bits[low[:, j] <= t].sum(), bits[high[:, j] > t].sum()) for j, t in cuts]
    masks = np.array([bits[y == 0].sum(), bits[y == 1].sum()])
    for _ in range(depth):
        masks = np.unique([(masks & left)[:, None] | (masks & right) for left, right in turns])
    return np.bitwise_count(masks).min()


@pytest.mark.sweep
@pytest.mark.parametrize(("seed", "depth"), [(0, 1), (1, 1), (2, 2), (3, 2), (4, 2), (5, 2), (6, 2), (7, 3)])
def test_roct_equals_exhaustive_search(seed, depth):
    X, y = tiny(seed, 14 if depth < 3 else 9)
    threat = Box({0: (-1, 1), 1: (0, 1)})
    best = 1 - fewest_lost(X - [1, 0], X + 1, y, depth) / len(y)
    model = RoctClassifier(threat, depth, time_limit=None).fit(X, y)
    assert model.optimal_
    assert [kept(model, X, y, threat), *model.bounds_] == pytest.approx([best] * 3)
    assert best <= accuracy_ceiling(X, y, threat) + 1e-12


@pytest.mark.parametrize("limit", [{"time_limit": 1e-9}, {"max_splits": 2, "time_limit": None}])
def test_roct_cut_short_is_no_worse_than_groot_and_claims_no_proof(limit):
    X = np.random.default_rng(0).random((150, 3))
    y, threat = X.sum(axis=1) > 1.5, Ball(0.05)
    model = RoctClassifier(threat, **limit).fit(X, y)
    assert not model.optimal_
    assert kept(model, X, y, threat) >= kept(GrootClassifier(threat, 2).fit(X, y), X, y, threat)


def test_roct_refuses_a_huge_program():
    X = np.random.default_rng(0).random((1000, 30))
    with pytest.raises(ValueError, match="max_splits"):
        RoctClassifier(Ball(0.01), max_depth=6).fit(X, X[:, 0] > X[:, 1])


@pytest.mark.parametrize("rounds", [4, 15])
def test_the_risk_score_read_as_printed_is_the_model(rounds):
    X, y = table(3, missing=True, categories=True, rows=300)
    model = RiskScoreClassifier(Ball(0.1), rounds).fit(X, y)
    total = np.zeros(len(X))
    for condition, points, if_missing in model.risk_score().itertuples(index=False):
        if condition == "always":
            total += points
            continue
        gaps = X[condition.split()[0]].isna()
        met = X.eval(condition) if " is " not in condition else condition.endswith("present")
        total += points * np.where(gaps, if_missing, met)
    assert ((total > 0) == model.predict(X)).all()
    assert model.score(X, y) > 0.7


def test_boost_by_majority_learns_a_vote_that_no_stump_can():
    X = np.array(list(itertools.product([0.0, 1.0], repeat=5)))
    y = X[:, :3].sum(axis=1) - X[:, 3:].sum(axis=1) > 0
    assert RiskScoreClassifier(Ball(0.4), 1).fit(X, y).score(X, y) < 0.7
    assert kept(RiskScoreClassifier(Ball(0.4), 15, gamma=0.1).fit(X, y), X, y, Ball(0.4)) == 1


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", range(6))
def test_the_ceiling_is_the_largest_set_of_rows_that_never_meet(seed, classes):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"n": rng.choice([0, 1, 2, 3, np.nan], 11), "c": rng.choice(["a", "b", "c"], 11)})
    X.loc[0, "c"], y, labels = "a", rng.permutation(11) % classes, [None, [0]][seed % 2]
    reach = [
        {(str(n + step), other) for step in (0, 1) for other in (c, "a")}
        if labels is None or label in labels
        else {(str(n), c)}
        for n, c, label in zip(X.n, X.c, y, strict=True)
    ]
    clashes = [1 << a | 1 << b for a in range(11) for b in range(a) if y[a] != y[b] and reach[a] & reach[b]]
    best = max(s.bit_count() for s in range(1 << 11) if all(s & pair != pair for pair in clashes)) / 11
    ceiling = accuracy_ceiling(X, y, Box({"n": (0, 1), "c": ["a"]}, labels=labels))
    assert ceiling == pytest.approx(best) if classes == 2 else best - 1e-12 <= ceiling <= best + 2 / 11


def test_the_ceiling_refuses_what_it_cannot_bound():
    with pytest.raises(ValueError, match="L-infinity"):
        accuracy_ceiling(*tiny(0), Ball(1, norm=2))
    with pytest.raises(ValueError, match="Pass a sample"):
        accuracy_ceiling(np.zeros((200_000, 1)), np.arange(200_000) % 2, Ball(1))

"""Papernot's, Cheng's and Kantchelian's attacks and the clique bound, against the exact minimum."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from engine.tests.support import brute
from engine.tests.support.models import FAMILIES, fitted
from treeproof import attacks, clique_bound, min_distance

SCALE = {"a": 1, "b": 0.5, "n": 3}


@pytest.fixture(scope="module", params=[(family, 2 + i % 2) for i, family in enumerate(FAMILIES)], ids=str)
def case(request):
    model, X, _ = fitted(request.param[0], 7, request.param[1])
    return model, brute.on_thresholds(model, X[:4], 7)


@pytest.mark.sweep
@pytest.mark.parametrize("norm", ["inf", 2, 1, 0])
def test_the_milp_and_the_search_agree(case, norm):
    model, X = case
    result = attacks.Kantchelian(norm, scale=SCALE, timeout=None).run(model, X[:2])
    np.testing.assert_allclose(result.distance, min_distance(model, X[:2], norm, scale=SCALE).upper, atol=1e-4)


@pytest.mark.sweep
@pytest.mark.parametrize(
    "attack",
    [
        attacks.Papernot(norm=2, scale=SCALE, queries=300, random_state=0),
        attacks.Cheng(scale=SCALE, max_iter=3, random_state=0),
        attacks.LocalSearch(1, scale=SCALE),
    ],
    ids=lambda attack: type(attack).__name__,
)
def test_no_attack_beats_the_exact_minimum(case, attack):
    model, X = case
    result = attack.run(model, X)
    np.testing.assert_array_equal(result.success, model.predict(result.examples) != model.predict(X))
    assert (result.distance >= min_distance(model, X, attack.norm, scale=SCALE).lower * (1 - 1e-9)).all()
    assert (result.examples.dtypes == X.dtypes).all()


def test_the_clique_bound_rises_to_the_exact_minimum_and_no_further(case):
    model, X = case
    bounds = [clique_bound(model, X, levels=levels, scale=SCALE) for levels in (0, 1, 5)]
    exact = min_distance(model, X, scale=SCALE).upper
    assert (np.diff(np.minimum([*bounds, exact], 1e9), axis=0) >= 0).all()
    if not hasattr(model, "estimators_") and not hasattr(model, "tree_"):  # votes can tie, which the bound counts
        np.testing.assert_allclose(bounds[-1], exact, atol=1e-12)


def test_papernot_takes_the_leaf_that_is_near_in_the_tree_and_not_in_space():
    X, y = np.array([[0, 0]] * 2 + [[0, 10]] + [[1, 0], [1, 10]] * 4, float), [0, 0] + [1] * 9
    tree = DecisionTreeClassifier(random_state=0).fit(X, y)
    assert tree.tree_.feature[0] == 0
    np.testing.assert_allclose(attacks.Papernot().run(tree, X[:1]).examples, [[0, 5]], atol=1e-5)
    np.testing.assert_allclose(min_distance(tree, X[:1]).examples, [[0.5, 0]], atol=1e-5)


@pytest.mark.parametrize(("norm", "dual"), [(2, 2), ("inf", 1)])
def test_cheng_finds_the_distance_to_a_plane(norm, dual):
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = LogisticRegression().fit(X, X @ [1, 2, -1] > 0)
    ratio = attacks.Cheng(norm=norm, random_state=0).run(model, X).distance * np.linalg.norm(model.coef_[0], dual)
    ratio /= abs(model.decision_function(X))
    assert ratio.min() >= 1 - 1e-9 and np.median(ratio) < 1.05


def test_the_substitute_tree_carries_over_to_an_ensemble():
    model, X, _ = fitted("boosting", 0)
    assert attacks.Papernot(random_state=0).run(model, X).success.mean() > 0.5


@pytest.mark.parametrize(
    "attack", [attacks.Papernot(), attacks.Cheng(max_iter=2), attacks.Kantchelian(timeout=None), attacks.LocalSearch()]
)
def test_a_failure_is_flagged_and_a_wrong_row_needs_no_change(attack):
    X = np.zeros((3, 2))
    result = attack.run(DecisionTreeClassifier().fit(X, [0, 0, 1]), X, [0, 0, 1])
    np.testing.assert_array_equal(result.distance, [np.inf, np.inf, 0])
    np.testing.assert_array_equal(result.success, [False, False, True])
    np.testing.assert_array_equal(result.examples, X)

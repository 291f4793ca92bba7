"""The local search as an attack. Brute force judges it under boxes and rules, in the search's own tests."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from engine.tests.support.rules import rule
from engine.tests.support.stumps import stump
from treeproof import Ball, Box, Rules, as_ensemble, min_distance
from treeproof.attacks import LocalSearch


@pytest.fixture(scope="module", params=[2, 4], ids="{} classes".format)
def case(request):
    X, y = make_classification(600, 20, n_informative=12, n_classes=request.param, random_state=0)
    return as_ensemble(XGBClassifier(n_estimators=30, max_depth=4, n_jobs=1).fit(X[20:], y[20:])), X[:20]


@pytest.mark.parametrize("norm", ["inf", 2, 1, 0])
def test_it_comes_near_the_minimum(case, norm):
    model, X = case
    result = LocalSearch(norm).run(model, X)
    ratio = result.distance / min_distance(model, X, norm).lower
    assert (model.predict(result.examples) != model.predict(X)).all() and not result.queries.any()
    assert ratio.min() >= 1 - 1e-9 and ratio.mean() < 1.05


def test_a_row_s_result_depends_on_the_seed_and_not_on_the_other_rows(case):
    model, X = case
    whole = LocalSearch(2, patience=3, n_jobs=2).run(model, X).examples
    np.testing.assert_array_equal(LocalSearch(2, patience=3, n_jobs=1).run(model, X[5:9]).examples, whole[5:9])
    assert (LocalSearch(2, patience=3, random_state=1).run(model, X).examples != whole).any()


def test_it_crosses_a_plateau_on_which_no_single_move_helps():
    X = np.array([[(i >> bit) & 1 for bit in range(6)] for i in range(64)])
    tree = DecisionTreeClassifier(random_state=0).fit(X, X.all(axis=1))
    np.testing.assert_array_equal(LocalSearch(0).run(tree, X[:1]).examples, X[-1:])


def test_under_rules_it_takes_the_cheapest_way_and_only_for_those_who_attack():
    X = pd.DataFrame({"income": [1, 9, 1, 9] * 5, "job": pd.Categorical(["a", "a", "b", "b"] * 5)})
    y = (X.income > 5) | (X.job == "b")
    model = XGBClassifier(n_estimators=5, min_child_weight=0, enable_categorical=True, n_jobs=1).fit(X, y)
    for price, changed in ((3, "job"), (12, "income")):
        rules = [rule("income", increment=1), rule("income", increment=-1), rule("job", value="b", cost=price)]
        result = LocalSearch(threat=Rules(rules, 15, labels=0)).run(model, X[:2])
        assert result.success.tolist() == [True, False]
        assert X.columns[(result.examples != X[:2]).any()].tolist() == [changed]


def test_a_ball_without_an_edge_still_measures_in_its_own_norm(case):
    model, X = case
    wide, endless = (LocalSearch(1, threat=Ball(radius, 1)).run(model, X).distance for radius in (1e6, np.inf))
    np.testing.assert_allclose(endless, wide)


def test_a_missing_value_stays():
    X = np.array([[0, 0], [0, 9], [np.nan, 0], [np.nan, 9], [9, 0], [9, 9]] * 3)
    model = DecisionTreeClassifier(random_state=0).fit(X, [0, 1, 0, 1, 1, 1] * 3)
    np.testing.assert_allclose(LocalSearch(1).run(model, X[2:3]).examples, [[np.nan, 4.5]], atol=1e-5)


def test_an_integer_too_large_for_a_float_stays_within_the_threat():
    X, threat = np.array([[2**60 + 1], [0]]), Box({0: (0, 2**58 + 2)})
    result = LocalSearch(threat=threat).run(stump(2**60, 2**60 + 2**58, np.int64), X)
    assert result.success.tolist() == [True, False] and 0 < result.examples[0, 0] - X[0, 0] <= 2**58 + 2


def test_bad_arguments_are_refused():
    for options, message in (({"patience": 0}, "patience"), ({"patience": "5"}, "patience"), ({"norm": 3}, "norm")):
        with pytest.raises(ValueError, match=message):
            LocalSearch(**options)
    with pytest.raises(TypeError, match="threat"):
        LocalSearch(threat=0.1)
    with pytest.raises(TypeError, match="LogisticRegression"):
        LocalSearch(threat=Ball(1)).run(LogisticRegression().fit([[0], [1]], [0, 1]), [[0]])

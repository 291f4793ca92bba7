"""Balls and boxes on real tables: scales, flags and one-hot groups."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from engine.tests.support.stumps import stump
from treeproof import Ball, Box, verify


def test_frozen_columns_stay_and_a_one_hot_group_keeps_its_one():
    rng = np.random.default_rng(0)
    X = pd.get_dummies(pd.DataFrame({"x": rng.random(200), "z": rng.random(200), "c": rng.choice([*"pqr"], 200)}))
    model = RandomForestClassifier(9, random_state=0).fit(X, X.x + X.z + 0.5 * X.c_q > 1.2)
    y, group = model.predict(X), ["c_p", "c_q", "c_r"]
    report = verify(model, X, y, Box({}, one_hot=[group]))
    flips = [model.predict(X.assign(**{name: name == on for name in group})) != y for on in group]
    np.testing.assert_array_equal(report.verdict == "vulnerable", np.any(flips, axis=0))
    assert (report.examples[group].sum(axis=1) == 1).all() and report.examples[["x", "z"]].equals(X[["x", "z"]])
    examples = verify(model, X, y, Ball(5, scale={"z": 0})).examples
    assert examples.drop(columns="x").equals(X.drop(columns="x")) and not examples.x.equals(X.x)


def test_a_one_hot_group_may_have_a_reference_level():
    X = pd.get_dummies(pd.DataFrame({"c": [*"pqr"]}), drop_first=True)
    model, box = DecisionTreeClassifier().fit(X, [1, 0, 0]), Box({}, one_hot=[[None, "c_q", "c_r"]])
    report = verify(model, X, [1, 0, 0], box)
    assert box.names == ["c_q", "c_r"] and set(report.verdict) == {"vulnerable"}
    assert report.examples.sum(axis=1).tolist() == [1, 0, 0]
    # A row of zeros shows that there is such a level. Without one, the group is taken as complete.
    unnamed = Box({}, one_hot=[["c_q", "c_r"]])
    assert verify(model, X, [1, 0, 0], unnamed).examples.equals(report.examples)
    assert set(verify(model, X[1:], [0, 0], unnamed).verdict) == {"robust"}
    assert set(verify(model, X[1:], [0, 0], box).verdict) == {"vulnerable"}
    with pytest.raises(ValueError, match="at most one 1"):
        verify(model, X | True, [1, 0, 0], box)


@pytest.mark.parametrize("dtype", [int, float, bool])
def test_false_and_true_set_a_flag_however_it_is_stored(dtype):
    model, X, y = stump(0, 1), np.array([[0], [1]], dtype), ["no", "yes"]
    assert verify(model, X, y, Box({0: [False, True]})).examples.tolist() == [[1], [0]]
    assert list(verify(model, X, y, Box({0: [False]})).verdict) == ["robust", "vulnerable"]
    with pytest.raises(ValueError, match="holds 2 and so is no flag"):
        verify(model, X * 2, y, Box({0: [False, True]}))


def test_scale_by_position_follows_the_table_and_not_the_model():
    X = pd.DataFrame({"a": [0.0, 1.0], "b": [0.0, 0.0]})
    model = DecisionTreeClassifier().fit(X, [0, 1])
    assert verify(model, X[["b", "a"]], [0, 1], Ball(1, scale=[0, 1])).robust_accuracy == (0, 0)
    assert verify(model, X[["b", "a"]], [0, 1], Ball(1, scale=[1, 0])).robust_accuracy == (1, 1)

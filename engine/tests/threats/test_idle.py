"""The warning for a threat, or a column of it, that cannot cross any split."""

import warnings

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

from engine.tests.support.rules import rule, where
from treeproof import Ball, Box, Changes, Rules, ThreatWarning, cheapest, robust_scorer, score_range, verify
from treeproof.errors import IdleThreatWarning

rng = np.random.default_rng(0)
TRAIN = pd.DataFrame({"x": rng.choice([0.0, 10], 400), "n": rng.choice([0, 2], 400), "flat": 1.0})
TRAIN["job"] = pd.Categorical(rng.choice(["a", "b", "c"], 400))
MODEL = LGBMClassifier(n_estimators=1, learning_rate=1, num_leaves=4, verbose=-1).fit(
    TRAIN, (TRAIN.x > 5) | (TRAIN.n > 1) | (TRAIN.job == "c")
)
X = TRAIN[(TRAIN.x == 0) & (TRAIN.n == 0) & (TRAIN.job == "a")].assign(other=0, twice=0.0)
WORKS = {"x": {"up": 20}}


def warned(threat, rows=X):
    with warnings.catch_warnings(record=True, action="always") as caught:
        verify(MODEL, rows, None, threat)
    assert all(warning.category is IdleThreatWarning and warning.filename == __file__ for warning in caught)
    return " ".join(str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("threat", "start", "reason"),
    [
        (
            Ball(0.5, scale={"x": 0}),
            "The threat cannot",
            "column 'n', it holds whole numbers, and may move by less than 1",
        ),
        (Ball(1, scale=0), "The threat cannot", "It moves no column"),
        (Box({"x": (-9, 0)}), "The threat cannot", "too little, or the wrong way"),
        (Box({"x": (0, 20), "flat": (0, 1)}), "Column 'flat'", "no tree splits on it"),
        (Box({"x": (0, 20), "job": ["b"]}), "Column 'job'", "treats the values that it may take like"),
        (
            Rules([rule("x", increment=20), rule("n", where("n", "equal_to", 7), increment=2)], 1),
            "Column 'n'",
            "conditions",
        ),
        (Changes(WORKS | {"other": {"up": 1}}), "Column 'other'", "the model does not read it"),
        (Changes(WORKS | {"n": {"up": 2, "cost": 3}}, budget=2), "Column 'n'", "its cost, 3, is over the budget"),
        (Changes(WORKS | {"n": {"up": 2, "step": 5}}), "Column 'n'", "a step of 5 is more than its reach"),
        (Changes(WORKS | {"n": {"up": "50%"}}), "Column 'n'", "percentage of 0"),
        (Changes(WORKS, max_changes=0), "The threat cannot", "max_changes is 0"),
    ],
)
def test_the_warning_says_why(threat, start, reason):
    message = warned(threat)
    assert message.startswith(start) and reason in message and f"the {len(X)} attacking rows" in message


def test_a_column_that_is_always_blank_is_named():
    assert "always blank" in warned(Changes(WORKS), X.assign(x=np.nan))


@pytest.mark.parametrize(
    "threat",
    [
        Ball(20),
        Ball(0),
        Box({"x": (0, 20)}).scaled(0),
        Changes(WORKS),
        Changes({"other": {"up": 1}}, {"x": "10 * other"}),
    ],
)
def test_there_is_no_warning_if_all_is_in_use_or_nothing_is_meant_to_move(threat):
    assert warned(threat) == ""


def test_one_row_among_many_that_can_cross_is_enough():
    rows = pd.concat([X.assign(x=-50.0)] * 9 + [X[:1]])
    assert warned(Changes(WORKS), rows) == "" != warned(Changes(WORKS), rows[:-1])


def test_each_question_warns_once_and_a_scorer_never():
    with pytest.warns(ThreatWarning) as caught:
        cheapest(MODEL, X, Ball(1e-40, scale={"n": 0}))
        score_range(MODEL, X, Box({"flat": (0, 1)}))
        robust_scorer(Box({"flat": (0, 1)}))(MODEL, X, [False] * len(X))
    assert len(caught) == 2

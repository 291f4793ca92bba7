"""Verdicts hold on the values that a dtype has: float16, very large integers, and infinities."""

import numba
import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from engine.tests.support.models import table
from engine.tests.support.verdicts import assert_exact, make, step_n
from treeproof import Ball, Box, Rules, min_distance, verify
from treeproof.tables import grids
from treeproof.tables.compiled_grids import above, at_most

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@numba.njit
def both_compiled(x, grid):
    return at_most(x, grid), above(x, grid)


@pytest.mark.parametrize("steps", [[], [StandardScaler()]], ids=["alone", "scaled"])
def test_float16_is_searched_on_its_own_values(steps):
    X = pd.DataFrame(np.random.default_rng(0).normal(300, 2, (120, 2)), dtype="f2", columns=["a", "b"])
    model = make_pipeline(*steps, make("forest")).fit(X, X.a > X.b)
    tries = [X.assign(a=X.a + np.float16(step / 4)) for step in range(-3, 4)]  # float16 has steps of 1/4 here
    assert_exact(model, X, Box({"a": (-0.9, 0.9)}), tries)
    nearest = min_distance(model, X)
    assert (nearest.lower == nearest.upper).all() and (nearest.upper % 0.25 == 0).all()


@pytest.mark.filterwarnings("ignore:overflow encountered in nextafter")
@pytest.mark.parametrize("grid", [grids.FLOAT16, grids.FLOAT32, grids.WHOLE])
def test_the_compiled_grids_agree_with_numpy(grid):
    rng = np.random.default_rng(0)
    values = rng.normal(size=300) * 10.0 ** rng.integers(-9, 7 if grid != grids.WHOLE else 19, 300)
    for x in np.append(values, [0, 1, -2048, 65504]):
        below, over = grids.round_down(np.array(x), grid), grids.next_above(np.array(x), grid)
        assert below <= x < over and both_compiled(x, grid) == (below, over)
        assert grid == grids.WHOLE or np.nextafter(grids.FLOATS[grid](below), grids.FLOATS[grid](np.inf)) == over


@pytest.mark.parametrize(("start", "dtype"), [(2**53, "i8"), (-(2**54), "Int64"), (2**55, "u8")])
def test_integers_that_floats_skip(start, dtype):
    def frame(offsets):
        return pd.DataFrame({"t": pd.array([start + int(offset) for offset in offsets], dtype)})

    offsets = np.arange(0, 400, 3)
    model, X = make("histogram").fit(frame(offsets), offsets // 100 % 2), frame(offsets)
    rule = {
        "conditions": {"name": "t", "operator": "greater_than", "value": start + 93},
        "actions": {"name": "perturb_t", "params": {"increment": 7, "cost": 1}},
    }
    for threat, moves in (
        (Box({"t": (-5, 9)}), [np.full(len(X), move) for move in range(-5, 10)]),
        (Rules(rule, 2), [np.where(offsets > 93, move, 0) for move in (0, 7, 14)]),
    ):
        report = assert_exact(model, X, threat, [frame(offsets + move) for move in moves])
        made = np.array([int(t) - start for t in report.examples.t]) - offsets
        assert (made == np.array(moves)).any(axis=0).all()
    answers = model.predict(frame(range(-100, 500)))
    true = np.array([abs(np.flatnonzero(answers != answers[o + 100]) - o - 100).min() for o in offsets])
    nearest = min_distance(model, X)
    assert (
        (nearest.lower <= true).all() and (true <= nearest.upper).all() and (nearest.upper - nearest.lower < 50).all()
    )
    verdict = verify(model, X, model.predict(X), Ball(9, 1)).verdict
    assert "robust" not in verdict[true <= 9] and "vulnerable" not in verdict[true > 9]


@pytest.mark.parametrize("family", ["lightgbm", "xgboost", "histogram"])
def test_an_infinite_value_stays_where_the_library_takes_it(family):
    X, y = table(0)
    model = make(family).fit(X, y)
    X["a"] = X.a.mask(X.a > 0.7, np.inf).mask(X.a < -0.7, -np.inf)
    assert_exact(model, X, Box({"n": (-1, 1)}), step_n(X))
    for examples in (
        verify(model, X, y, Ball(1, 0)).examples,
        min_distance(model, X, 2).examples,
    ):
        assert examples.a[np.isinf(X.a)].equals(X.a[np.isinf(X.a)]) and not examples.equals(X)


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_l2_distances_whose_squares_are_no_floats(size):
    X = np.array([[1.0, 1.0], [1, 3], [3, 1], [3, 3]] * 9)
    model = make("histogram").fit(X * size, (X == 3).all(axis=1))
    rows, true = np.array([[-1.0, -2.0]]) * size, 5 * size
    assert verify(model, rows, [False], Ball(0.99 * true, 2)).verdict == ["robust"]
    assert verify(model, rows, [False], Ball(1.01 * true, 2)).verdict == ["vulnerable"]
    nearest = min_distance(model, rows, 2)
    assert nearest.lower <= true * (1 + 1e-9) and nearest.upper == pytest.approx(true, rel=1e-9, abs=0)
    assert nearest.lower == nearest.upper

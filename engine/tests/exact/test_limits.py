"""Limits on time, nodes and memory, and Ctrl-C."""

import time
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier

from engine.tests.support.datasets import load_dataset
from engine.tests.support.interrupts import interrupt
from engine.tests.support.rules import rule, slow_rules
from engine.tests.support.stumps import stump
from treeproof import Ball, Rules, as_ensemble, min_distance, verify
from treeproof._support import threads


@pytest.fixture(scope="module")
def hard():
    """Rows that take the search seconds, which is hundreds of times what any limit below allows."""
    rng = np.random.default_rng(0)
    X = rng.random((400, 30))
    model = ExtraTreesClassifier(100, random_state=0).fit(X, rng.random(400) < 0.03)
    return model, X[1:3], model.predict(X[1:3]), Ball(1.1, 2)


@pytest.mark.parametrize("limit", [{"max_nodes": 20}, {"timeout": 0.001}])
def test_a_row_that_is_not_finished_is_unknown(hard, limit):
    model, X, y, ball = hard
    report = verify(model, X, y, ball, **limit)
    assert "unknown" in report.verdict and report.robust_accuracy[0] < report.robust_accuracy[1]
    nearest = min_distance(model, X, 2, **limit)
    assert (nearest.lower < nearest.upper).any() and (nearest.lower <= nearest.upper).all()


@pytest.mark.parametrize("norm", ["inf", 2, 1, 0])
def test_even_the_smallest_limit_gives_an_example(hard, norm):
    model, X, y, _ = hard
    for limit in ({"max_nodes": 0}, {"timeout": 1e-9}):
        nearest = min_distance(model, X, norm, **limit)
        assert np.isfinite(nearest.upper).all() and (model.predict(nearest.examples) != y).all()


def test_both_bounds_close_in_as_the_limit_grows(hard):
    model, X, _, _ = hard
    brief, longer = (min_distance(model, X, 2, timeout=None, max_nodes=nodes) for nodes in (10, 3000))
    assert (brief.lower < longer.lower).all() and (longer.lower < longer.upper).all()
    assert (longer.upper < brief.upper).all()


def test_a_limit_on_nodes_gives_the_same_bounds_on_any_number_of_threads_and_rows(hard):
    model = as_ensemble(hard[0])
    X = np.random.default_rng(1).random((20, 30))
    one, two = (min_distance(model, X, 1, timeout=None, max_nodes=60, n_jobs=n) for n in (1, 2))
    alone = min_distance(model, X[7:8], 1, timeout=None, max_nodes=60)
    np.testing.assert_array_equal([one.lower, one.upper], [two.lower, two.upper])
    assert (alone.lower[0], alone.upper[0]) == (one.lower[7], one.upper[7])


def test_another_row_s_missing_values_change_no_verdict_at_a_limit():
    X, y = load_dataset("diabetes")
    model, X = as_ensemble(ExtraTreesClassifier(30, random_state=0).fit(X[64:], y[64:])), X[:64].astype(float)
    threat = Rules([rule(name, increment=way * X[name].std() / 8) for name in X for way in (-1, 1)], 6)
    alone = verify(model, X[1:], y[1:64], threat, timeout=None, max_nodes=3, n_jobs=1).verdict
    X.iloc[0] = np.nan
    assert "unknown" in alone
    np.testing.assert_array_equal(
        verify(model, X, y[:64], threat, timeout=None, max_nodes=3, n_jobs=1).verdict[1:], alone
    )


@pytest.mark.parametrize("norm", ["inf", 2, 1])
def test_a_move_whose_cost_overflows_is_within_an_infinite_radius(norm):
    assert verify(stump(0, 1e10), [[0.0]], ["no"], Ball(np.inf, norm, 1e-300)).verdict == ["vulnerable"]


def test_ctrl_c_stops_a_search_without_limits(hard):
    verify(*hard, max_nodes=100)
    with pytest.raises(KeyboardInterrupt):
        interrupt(lambda: verify(*hard, timeout=None))


@pytest.mark.parametrize("threat", [slow_rules(), slow_rules().frozen([0])])
def test_a_row_whose_rules_are_not_expanded_in_time_is_unknown(threat, monkeypatch):
    # The last row must be finished in time. By the CPU's clock, a busy machine cannot take that time away from it.
    monkeypatch.setattr(threads, "time", SimpleNamespace(monotonic=time.process_time))
    report = verify(stump(0, 1e6), [[1.0], [2.0], [-1.0]], ["no", "yes", "no"], threat, timeout=0.1)
    assert list(report.verdict) == ["unknown", "misclassified", "robust"]
    assert report.examples.tolist() == [[1], [2], [-1]]


def test_memory_does_not_grow_with_the_search(hard):
    model, X, y, ball = hard
    ensemble, peaks = as_ensemble(model), []
    for nodes in (5000, 5000, 25_000):  # the first call loads the code
        tracemalloc.start()
        verify(ensemble, X, y, ball, max_nodes=nodes, timeout=None, n_jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.05 * peaks[1]

"""The search against brute force. PAPERLIB_SEEDS=40 makes a long campaign of it."""

import os

import numpy as np
import pandas as pd
import pytest

from engine.tests.support import brute
from engine.tests.support.methods import lagrangian_only
from engine.tests.support.models import BUILT, COLOURS, FAMILIES, fitted
from treeproof import Ball, Box, Rules, as_ensemble, attacks, min_distance, verify

SEEDS = range(int(os.environ.get("PAPERLIB_SEEDS", 1)))
ROWS = 6
CASES = [(family, classes, seed) for seed in SEEDS for family in FAMILIES for classes in (2, 3)]
# These are slower, so they take two classes and three in turn.
CASES += [(family, 2 + (k + seed) % 2, seed) for seed in SEEDS for k, family in enumerate(BUILT)]


@pytest.fixture(scope="module", params=CASES, ids=str)
def case(request):
    family, classes, seed = request.param
    seed = 100 * seed + list(FAMILIES | BUILT).index(family)
    model, X, _ = fitted(family, seed, classes)
    X = brute.on_thresholds(model, X[:ROWS], seed)
    return model, X, model.predict(X).ravel(), seed


def check(report, model, X, y, breaks):
    np.testing.assert_array_equal(report.verdict, np.where(breaks, "vulnerable", "robust"))
    np.testing.assert_array_equal(model.predict(report.examples).ravel() != y, breaks)
    pd.testing.assert_frame_equal(report.examples[~breaks], X[~breaks])


def check_each_method(model, X, y, threat, breaks):
    check(verify(model, X, y, threat), model, X, y, breaks)
    with lagrangian_only():
        check(verify(model, X, y, threat), model, X, y, breaks)
    np.testing.assert_array_equal(attacks.LocalSearch(threat=threat, patience=300).run(model, X).success, breaks)


@pytest.mark.sweep
def test_balls_and_minimal_distances(case):
    model, X, y, seed = case
    rng = np.random.default_rng(seed)
    scale = {"a": 1.0, "b": rng.choice([0.5, 1, 2]), "n": rng.choice([1, 4])}
    ensemble = as_ensemble(model, X)
    for norm, true in brute.nearest(model, X, scale).items():
        given = model if norm == "inf" else ensemble  # converting the model for each call takes longer than the search
        nearest = min_distance(given, X, norm, scale=scale)
        np.testing.assert_allclose(nearest.upper, true, rtol=1e-9, atol=1e-100)
        np.testing.assert_array_equal(nearest.lower, nearest.upper)
        with lagrangian_only():
            np.testing.assert_allclose(min_distance(given, X, norm, scale=scale).lower, true, rtol=1e-9, atol=1e-100)
        np.testing.assert_array_equal(model.predict(nearest.examples).ravel() != y, true < np.inf)
        for radius in (1, 2) if norm == 0 else rng.uniform(0, 1.2, 2):
            check(verify(given, X, y, Ball(radius, norm, scale)), model, X, y, true <= radius)
        if (i := true.argmin()) < ROWS and true[i] < np.inf:  # the ball is closed
            assert verify(given, X, y, Ball(nearest.upper[i], norm, scale)).verdict[i] == "vulnerable"
        rough = min_distance(given, X, norm, scale=scale, max_nodes=4)
        assert (rough.lower <= nearest.upper).all() and (nearest.upper <= rough.upper * (1 + 1e-9)).all()
        np.testing.assert_array_equal(
            min_distance(given, X, norm, scale=scale, max_nodes=0).upper < np.inf, true < np.inf
        )


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(12))
def test_a_leaf_that_no_point_can_reach_hides_no_witness(seed):
    model, X, _ = fitted("tangled", seed)
    X, y, ranges = X[:30], model.predict(X[:30]), {"a": (-1, 1), "b": (-0.5, 0.5), "n": (-2, 2)}
    check_each_method(model, X, y, Box(ranges), brute.breaks_in_box(model, X, y, ranges))
    for norm, true in brute.nearest(model, X, dict.fromkeys("abn", 1)).items():
        np.testing.assert_allclose(min_distance(model, X, norm).lower, true, rtol=1e-9, atol=1e-100)


def test_boxes(case):
    model, X, y, seed = case
    rng = np.random.default_rng(seed)
    for _ in range(2):
        ranges = {name: (-rng.choice([0, 0.25, 0.7, 2]), rng.choice([0, 0.25, 0.6, 1])) for name in "abn"}
        if "colour" in X:
            ranges["colour"] = list(rng.choice(COLOURS, rng.integers(1, 4), replace=False))
        check_each_method(model, X, y, Box(ranges), brute.breaks_in_box(model, X, y, ranges))


@pytest.mark.sweep
def test_rules(case):
    model, X, y, seed = case
    rng = np.random.default_rng(seed)
    for _ in range(2):
        rules, budget = brute.random_rules(rng, "colour" in X), int(rng.integers(1, 7))
        threat = Rules([brute.as_written(rule) for rule in rules], budget)
        check_each_method(model, X, y, threat, brute.breaks_by_rules(model, X, y, rules, budget))

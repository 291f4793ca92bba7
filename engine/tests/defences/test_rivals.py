"""Andriushchenko and Hein's booster, and FPRDT, against brute force on toys."""

import itertools

import numpy as np
import pytest

from treeproof import Ball, Box, score_range, verify
from treeproof.defences import FprdtClassifier, ProvableBoostingClassifier

THREAT = Box({0: (-1, 1), 1: (0, 1)})
MOVES = np.array(list(itertools.product([-1, 0, 1], [0, 1])))
CUTS = [(j, t + 0.5) for j in range(2) for t in range(-1, 10)]


def toy(seed, rows=60):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 10, (rows, 2)).astype(float)
    return X, (abs(X[:, 0] - 4.5) + X[:, 1] / 2 + rng.normal(0, 0.7, rows) > 4.7) * 1


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 5])
def test_fprdt_takes_a_best_split_at_every_leaf_and_stops_only_where_none_saves_a_row(seed):
    X, y = toy(seed)
    points, model = X[:, None] + MOVES, FprdtClassifier(THREAT, min_samples_split=2, min_samples_leaf=1).fit(X, y)
    nodes, answers = model.ensemble_.trees.nodes, np.full(points.shape[:2], int(y.mean() > 0.5))

    def lost(answers):
        return (answers != y[:, None]).any(axis=1).sum()

    def with_split(inside, j, t, label):
        return np.where(inside, np.where(points[..., j] <= t, label, 1 - label), answers)

    def visit(at, inside):
        splits = [(j, t) for j, t in CUTS if len(np.unique(points[inside][:, j] <= t)) == 2]
        least = min((lost(with_split(inside, j, t, label)) for j, t in splits for label in (0, 1)), default=np.inf)
        j, t, left, right = (nodes[at][key] for key in ("feature", "threshold", "left", "right"))
        if j < 0:
            assert least >= lost(answers)
            return
        after = with_split(inside, j, t, model.ensemble_.trees.value[left, 1])
        assert lost(after) == least < lost(answers)
        answers[:] = after
        visit(left, inside & (points[..., j] <= t))
        visit(right, inside & (points[..., j] > t))

    visit(0, np.ones(answers.shape, bool))
    assert len(nodes) > 1 and lost(answers) == (verify(model, X, y, THREAT).verdict != "robust").sum()


def exponential_loss(model, X, y):
    """Of each row's worst margin, which is half of the log-odds. For one tree, the bound is that."""
    span = score_range(model, X, model.threat)
    right = np.where(y, span.lower, 1 - span.upper)
    return np.sqrt((1 - right) / right).sum()


@pytest.mark.parametrize("seed", range(4))
def test_the_booster_s_first_stump_has_the_least_exponential_loss(seed):
    X, y = toy(seed)
    points, sign, values = X[:, None] + MOVES, 2 * y[:, None] - 1, np.linspace(-1, 1, 81)
    least = np.inf
    for j, t in CUTS:
        goes_left = points[..., j] <= t
        left = np.where(goes_left.any(axis=1)[:, None], np.exp(-sign * values), 0)
        right = np.where(goes_left.all(axis=1)[:, None], 0, np.exp(-sign * values))
        least = min(least, np.maximum(left[:, :, None], right[:, None]).sum(axis=0).min())
    model = ProvableBoostingClassifier(THREAT, 1, 1, 1.0, min_samples_leaf=1, validation_fraction=None).fit(X, y)
    assert least - 0.02 < exponential_loss(model, X, y) <= least + 1e-9


@pytest.mark.parametrize("seed", range(4))
def test_pruning_leaves_a_deeper_tree_no_worse_and_more_rounds_do_better(seed):
    X, y = toy(seed, 120)
    losses = [
        exponential_loss(
            ProvableBoostingClassifier(THREAT, rounds, depth, 1.0, validation_fraction=None).fit(X, y), X, y
        )
        for rounds, depth in ((1, 1), (1, 2), (1, 5), (20, 5))
    ]
    assert (np.diff(losses) < 1e-9).all() and losses[-1] < 0.95 * losses[0]


def test_the_booster_keeps_the_first_round_that_is_best_on_held_out_rows():
    X, y = np.repeat([[0.0], [5.0]], 50, axis=0), np.repeat([0, 1], 50)
    kept = [
        ProvableBoostingClassifier(Ball(1), 9, validation_fraction=v).fit(X, y).ensemble_.n_trees for v in (0.2, None)
    ]
    assert kept == [1, 9]

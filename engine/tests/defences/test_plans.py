"""Training against a budget and a cap: the plans against listing every change, and the bound against the search."""

import itertools

import numpy as np
import pandas as pd
import pytest

from engine.tests.support.boosters import fit_and_watch
from treeproof import Changes, robust_scorer, score_range
from treeproof.defences import RobustBoostingClassifier
from treeproof.defences.robust_boosting import views
from treeproof.tables.table import Table
from treeproof.threats.changes.plans import STAYS, spending_plans

X = pd.DataFrame({"a": [5], "b": [2.0], "c": [7], "d": [0.0], "e": pd.Categorical(["x"], ["x", "y"])})


def random_threat(rng):
    """A threat, and each column's possible costs, with None for no change. Column d is tried at a few values."""
    cost, unit = rng.integers(0, 3, 5) / 10, rng.integers(0, 3, 4) / 10
    changes = {"a": {"up": 3}, "b": {"down": 1, "step": 0.5}, "c": {"to": [6, 9]}, "d": {"up": 2}, "e": {"to": ["y"]}}
    moves = [1, 2, 3], [0.5, 1], [1, 2], [1e-3, 0.5, 1, 4 / 3, 2]
    for j, entry in enumerate(changes.values()):
        entry.update({"cost": cost[j]} | ({"unit_cost": unit[j]} if j < 4 else {}))
    costs = [[None, *(cost[j] + unit[j] * np.array(moves[j]))] for j in range(4)] + [[None, cost[4]]]
    return Changes(changes, max_changes=rng.choice([1, 2, 3, 5]), budget=rng.integers(0, 9) / 10), costs


def is_planned(plans, way):
    return np.all([plans[:, j] >= cost - 1e-12 for j, cost in enumerate(way) if cost is not None], axis=0).any()


@pytest.mark.parametrize("limit", [64, 6, 2])
def test_every_allowed_change_is_within_a_plan(limit):
    rng, table, sizes = np.random.default_rng(limit), Table.of(X), set()
    for _ in range(25):
        threat, costs = random_threat(rng)
        plans = spending_plans(threat.allowed_moves(table), table, limit)
        sizes.add(len(plans))
        for way in itertools.product(*costs):
            paid = [cost for cost in way if cost is not None]
            if 0 < len(paid) <= threat.max_changes and sum(paid) <= threat.budget + 1e-12:
                assert is_planned(plans, way), (threat, way)
    assert 1 < max(sizes) <= limit


def test_with_fixed_costs_and_steps_a_plan_holds_nothing_else():
    changes = {"a": {"up": 3, "unit_cost": 0.1}, "c": {"up": 1, "cost": 0.2}, "e": {"to": ["y"], "cost": 0.1}}
    plans = spending_plans(Changes(changes, max_changes=2, budget=0.3).allowed_moves(Table.of(X)), Table.of(X), 64)
    for way in itertools.product([None, 0.1, 0.2, 0.3], [None, 0.2], [None, 0.1]):
        if paid := [cost for cost in way if cost]:
            assert is_planned(plans, way) == (len(paid) <= 2 and sum(paid) < 0.31)


def test_many_columns_are_bundled():
    table = Table.of(pd.DataFrame(np.zeros((1, 200))))
    plans = spending_plans(Changes({j: {"up": 1} for j in range(200)}, max_changes=2).allowed_moves(table), table, 64)
    moves = (plans != STAYS) * 1
    assert len(plans) == 55 and (moves.T @ moves).all() and moves.mean() < 0.2  # any two columns share a plan


def spread_out(classes, rows=900):
    """Six columns that each say a little of the class."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    X = pd.DataFrame(rng.normal(y[:, None], 1, (rows, 6)).round(1), columns=list("abcdef"))
    return X.assign(a=X.a.mask(X.f > 1.5), sum=X.b + X.c), y


EITHER_WAY = {"up": 1.5, "down": 1.5, "step": 0.5}
TIED = Changes(
    {"a": {"up": 1, "if_missing": [0, 1]}, "b": EITHER_WAY, "c": EITHER_WAY, "d": {"down": 2, "unit_cost": 1}},
    derived={"sum": "b + c"},
    require="b >= c - 9",
    budget=2,
)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("classes", "settings"), [(2, {}), (3, {"loss": "bounded"}), (2, {"loss": "bounded", "decay": 0.02})]
)
def test_the_bound_over_plans_is_sound_and_tighter_than_that_of_the_box(monkeypatch, classes, settings):
    X, y = spread_out(classes, 300)
    model = RobustBoostingClassifier(TIED, n_estimators=40, **settings)
    odds = fit_and_watch(monkeypatch, model, X, y).views.odds[::2]
    bound = odds[np.arange(len(y)), y] / odds.sum(axis=1)
    exact = np.choose(y, [score_range(model, X, TIED, label=k).lower for k in range(classes)])
    loose = Changes(TIED.changes, TIED.derived, TIED.require)
    without_budget = np.choose(y, [score_range(model, X, loose, label=k).lower for k in range(classes)])
    assert (bound <= exact + 1e-9).all() and (bound > without_budget + 1e-3).any()


def test_the_cap_lets_it_use_columns_that_the_box_would_rule_out(monkeypatch):
    X, y = spread_out(2)
    X, threat = X[list("bcdef")], Changes(dict.fromkeys("bcdef", EITHER_WAY), max_changes=1)

    def held_out():
        return robust_scorer(threat, "accuracy")(
            RobustBoostingClassifier(threat, loss="bounded").fit(X[:600], y[:600]), X[600:], y[600:]
        )

    assert held_out() > 0.6
    monkeypatch.setattr(views, "MAX_PLANS", 1)
    assert held_out() < 0.55

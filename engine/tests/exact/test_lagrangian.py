"""The bound with a shared budget: how strong it is, and that it agrees with other methods past brute force's reach."""

import numba
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from xgboost import XGBClassifier

from engine.tests.campaign.wide import GRID, LEVELS, NAMES
from engine.tests.support.methods import lagrangian_only
from engine.tests.support.rules import rule
from treeproof import Ball, Rules, as_ensemble, attacks, min_distance, verify
from treeproof.exact.driver import solver
from treeproof.exact.driver.tasks import new_tasks
from treeproof.exact.kernel.lagrangian_search import choose_cells
from treeproof.exact.kernel.layout import UNKNOWN
from treeproof.exact.kernel.multipliers import lagrangian_slack
from treeproof.exact.kernel.pruning import prune, pruned_for
from treeproof.model.ensemble import Ensemble
from treeproof.model.trees import LOGISTIC, SingleTree, join
from treeproof.tables.column import Column


@numba.njit(_nrt=False)
def bound_and_trim(task, w, p, need, rounds):
    prune(task.budget, w, p)
    slack = lagrangian_slack(task, w, p, need - w.tally[0].fixed, rounds)
    choose_cells(w, p, slack)
    return slack


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(4))
def test_no_multipliers_prune_bound_or_trim_away_a_point_that_wins(seed):
    """One branch, from the inside: a whole search would often find its witness before a mistake could matter."""
    rng = np.random.default_rng(seed)
    points = pd.DataFrame(GRID, columns=NAMES).astype({"g": "category"})
    model = XGBClassifier(n_estimators=12, max_depth=7, min_child_weight=0, enable_categorical=True, n_jobs=1)
    model.fit(points.sample(300, random_state=seed), rng.random(300) < 0.5)
    margins, ensemble = model.predict(points, output_margin=True), as_ensemble(model, points)
    leaves = model.apply(points).astype(int) + ensemble.trees.roots
    rules = [rule(name, increment=step) for name in NAMES[:-1] for step in (-1, 1)]
    threat = Rules(rules + [rule("g", value=level, cost=2) for level in range(LEVELS)], 5)
    for i in rng.choice(np.flatnonzero(margins < 0), 25):
        allowed = abs(GRID - GRID[i])[:, :-1].sum(axis=1) + 2 * (GRID[:, -1] != GRID[i, -1]) <= threat.budget
        need = np.sort(margins[allowed])[-rng.choice([1, 2, 5, 20])] - 1e-4
        table, task = ensemble.read(points[i : i + 1]), new_tasks(np.zeros(1), None, None)
        one = solver.Solver(ensemble, table, threat.allowed_moves(table), np.zeros(1), True, None)
        task["target"], task["budget"], task["lead"] = 1, threat.budget, need
        one.branch_and_bound(task, most=0)
        if task["answer"] != UNKNOWN:
            assert margins[i] > need - 1e-4
            continue
        w, p = one.workspace, pruned_for(one.workspace)
        p.multipliers[:], p.state["price"] = rng.exponential(0.05, len(p.multipliers)), rng.exponential()
        assert bound_and_trim(task[0], w, p, need, rng.choice([1, 20, 300])) >= 0

        tops, live = w.tally["tops"][0], slice(2 * p.state["first"][0], 2 * p.state["stop"][0])
        kept = ~np.concatenate(
            [w.slots["below"][: 2 * ensemble.n_trees : 2], p.sides["below"][:tops], p.sides["below"][live]]
        )
        assert set(ensemble.trees.value[leaves[allowed], 0].ravel()) <= set(ensemble.trees.value[kept[kept >= 0], 0])
        wins = is_left = allowed & (margins > need)
        for v in set(w.moving[: w.tally["moving"][0]]) - {len(NAMES) - 1}:
            is_left = is_left & np.isin(
                GRID[:, v], w.options["value"][w.variables["start"][v] : w.variables["stop"][v]]
            )
        assert set(margins[is_left]) == set(margins[wins])


def stumps(thresholds, gains, offset):
    """Class 1 where the gains of the columns that are over their thresholds add up to more than `offset`."""
    sides = np.array([1, -1, -1]), np.array([2, -1, -1]), np.zeros(3, bool)
    trees = [
        SingleTree(np.full(3, j), np.full(3, threshold), *sides, np.array([0, 0, gain]), 1)
        for j, (threshold, gain) in enumerate(zip(thresholds, gains, strict=True))
    ]
    return Ensemble(join(trees, [offset, 0], LOGISTIC), tuple(map(Column, range(len(gains)))), np.arange(2), False)


@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_a_knapsack_is_proved_at_once_where_its_linear_relaxation_falls_short(size):
    rng = np.random.default_rng(0)
    costs, gains = rng.uniform(1, 2, (2, 200))
    relaxed = -linprog(-gains, [costs], [40], bounds=(0, 1)).fun
    model = stumps(costs / size, gains * size, 1.03 * relaxed * size)
    assert verify(model, np.zeros((1, 200)), [0], Ball(40 / size, 1), max_nodes=150).verdict[0] == "robust"


def test_a_knapsack_s_least_cost_is_that_of_dynamic_programming():
    rng = np.random.default_rng(1)
    costs, gains = rng.integers(5, 40, 60), rng.uniform(1, 4, 60)
    best = np.zeros(costs.sum() + 1)  # the most gain at each cost
    for cost, gain in zip(costs, gains, strict=True):
        best[cost:] = np.maximum(best[cost:], best[:-cost] + gain)
    with lagrangian_only():
        nearest = min_distance(stumps(costs - 0.5, gains, 50), np.zeros((1, 60), int), 1)
    assert nearest.lower[0] == nearest.upper[0] == np.argmax(best > 50)


@pytest.fixture(scope="module")
def rows():
    return make_classification(300, 14, n_informative=10, random_state=0)


@pytest.mark.parametrize("norm", [2, 1, 0])
def test_distances_in_fourteen_columns_are_the_milp_s(rows, norm):
    X, y = rows
    model = GradientBoostingClassifier(n_estimators=25, random_state=0).fit(X, y)
    with lagrangian_only():
        nearest = min_distance(model, X[:3], norm)
    milp = attacks.Kantchelian(norm, timeout=None).run(model, X[:3])
    np.testing.assert_allclose(nearest.lower, milp.distance, atol=1e-4)


@pytest.mark.parametrize("cutoff", [None, 0.3])
def test_a_forest_s_tied_votes_are_not_tried_one_by_one(rows, cutoff, monkeypatch):
    X, y = rows
    X, y = np.vstack([X, X[:1], X[:1]]), np.append(y, 1 - y[[0, 0]])  # one row splits its leaves' votes in thirds
    model = as_ensemble(RandomForestClassifier(20, random_state=0).fit(X, y), cutoff=cutoff)
    with lagrangian_only():
        nearest = min_distance(model, X[1:13], timeout=None, max_nodes=20_000)
    monkeypatch.setattr(solver, "BRANCHING_NODES", solver.NO_LIMIT)
    np.testing.assert_array_equal(nearest.lower, min_distance(model, X[1:13], timeout=None).upper)

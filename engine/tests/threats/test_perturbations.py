"""Enumeration and its reduction, against the rule interpreter, dense grids and the models' own predict."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from engine.tests.support.datasets import HOME, load_dataset
from engine.tests.support.models import fitted
from engine.tests.support.rules import RULES, interpret, owners, random_rules, records, rule, small_table
from treeproof import Ball, Box, Rules, as_ensemble, load_threat
from treeproof.attacks.margins import Margins
from treeproof.tables.table import Table
from treeproof.threats.moves.partitions import model_classes, training_classes
from treeproof.threats.perturbations import perturb


def costs(threat, table, listed):
    repeated = table.take(owners(listed))
    return threat.allowed_moves(repeated).cost(repeated.values, listed.values())


def extremes(listed, scores):
    return np.array([ufunc.reduceat(scores, listed.start[:-1]) for ufunc in (np.minimum, np.maximum)])


@pytest.mark.parametrize("seed", range(4))
def test_enumeration_matches_the_interpreter(seed):
    rng = np.random.default_rng(seed)
    for _ in range(15):
        X, threat, attacks = small_table(rng), random_rules(rng), rng.random(6) < 0.8
        table = Table.of(X)
        listed = perturb(threat, table, attacks)
        np.testing.assert_array_equal(listed.values(listed.start[:-1]), table.values)
        rows = records(table.take(owners(listed)).moved(listed.values()).frame)
        made = [(tuple(row.values()), cost) for row, cost in zip(rows, costs(threat, table, listed), strict=True)]
        for i, row in enumerate(records(X)):
            expected = interpret(threat, row) if attacks[i] else {tuple(row.values()): 0}
            assert listed.sizes[i] == len(expected)
            assert dict(made[listed.start[i] : listed.start[i + 1]]) == expected


def test_census_counts():
    X, y = load_dataset("census")
    threat, table = load_threat(HOME / "params/threats/census.yml"), Table.of(X[y == 0].head(2000))
    # Marital status, occupation, education, hours and capital gain have 2, 2, 3, 3 and 6 states.
    assert perturb(threat, table).sizes.max() == 2 * 2 * 3 * 3 * 6
    # Budget 5 buys any of the first three, or four hours with at most one other step.
    assert perturb(replace(threat, budget=5), table).sizes.max() == 2 * 2 * 3 + 4


@pytest.mark.parametrize("family", ["lightgbm", "lightgbm_zero", "xgboost", "histogram"])
@pytest.mark.parametrize("seed", range(3))
def test_a_models_classes_keep_every_worst_case_at_every_budget(family, seed):
    model, X, _ = fitted(family, seed)
    ensemble = as_ensemble(model, X)
    table = ensemble.read(X)
    reduced = perturb(RULES, table, partitions=model_classes(ensemble, table))
    margins = ensemble.scores(reduced.values())[:, 1]
    for budget in (1, 3):
        whole = perturb(replace(RULES, budget=budget), table)
        expected = extremes(whole, ensemble.scores(whole.values())[:, 1])
        within = np.where(costs(RULES, table, reduced) <= budget, margins, margins[reduced.start[owners(reduced)]])
        np.testing.assert_array_equal(extremes(reduced, within), expected)
    assert reduced.start[-1] < whole.start[-1]


@pytest.mark.parametrize("seed", range(3))
def test_training_classes_keep_the_worst_case_of_trees_that_cut_at_training_values(seed):
    model, X, _ = fitted("lightgbm", seed)
    ensemble = as_ensemble(model, X)
    table = ensemble.read(X)
    rng = np.random.default_rng(seed)
    for node in ensemble.trees.nodes:
        if node["feature"] >= 0 and node["subset"] < 0:
            node["threshold"] = rng.choice(pd.Series(table.values[:, node["feature"]]).dropna())
    whole, reduced = perturb(RULES, table), perturb(RULES, table, partitions=training_classes(table))
    assert reduced.start[-1] < whole.start[-1]
    np.testing.assert_array_equal(*(extremes(p, ensemble.scores(p.values())[:, 1]) for p in (whole, reduced)))


@pytest.mark.parametrize(
    "threat",
    [
        Ball(1.1),
        Ball(1.2, 2),
        Ball(1.3, 1),
        Ball(1, 0),
        Box({"a": (0, 0.6), "n": (-2, 1), "colour": ["red"]}),
    ],
)
@pytest.mark.parametrize("family", ["lightgbm", "xgboost"])
def test_no_allowed_point_beats_the_representatives_of_a_region(family, threat):
    model, X, _ = fitted(family, 0)
    ensemble = as_ensemble(model, X)
    table = ensemble.read(X.head(25))
    listed = perturb(threat, table, partitions=model_classes(ensemble, table))
    repeated = table.take(owners(listed))
    written = repeated.moved(listed.values()).values
    np.testing.assert_array_equal(written, listed.values())
    assert threat.allowed_moves(repeated).allows(repeated.values, written).all()
    least, most = extremes(listed, ensemble.scores(written)[:, 1])

    rng, rows = np.random.default_rng(0), np.repeat(np.arange(len(table)), 1000)
    repeated = table.take(rows)
    points = repeated.values + rng.uniform(-2, 2, (len(rows), 4)) * (rng.random((len(rows), 4)) < 0.5)
    points[:, 1] = np.where(rng.random(len(rows)) < 0.3, 2, repeated.values[:, 1])
    points = repeated.moved(points).values
    allowed = threat.allowed_moves(repeated).allows(repeated.values, points)
    margins, rows = ensemble.scores(points[allowed])[:, 1], rows[allowed]
    assert ((least[rows] <= margins) & (margins <= most[rows])).all()
    assert len(np.unique(rows[margins == most[rows]])) > len(table) / 2


@pytest.mark.parametrize("family", ["lightgbm", "lightgbm_zero"])
def test_margins_match_lightgbm(family):
    model, X, y = fitted(family, 1)
    ensemble = as_ensemble(model, X)
    state = Margins.at(perturb(RULES, ensemble.read(X), np.arange(len(y)) % 5 > 0), y)
    state.add(ensemble.trees)
    expected = model.booster_.predict(state.listed.values(), raw_score=True)
    np.testing.assert_array_equal(state.margins, expected)
    np.testing.assert_array_equal(expected[state.worst], extremes(state.listed, expected)[1 - y, range(len(y))])


def test_too_many_are_refused_with_their_count():
    table, rules = Table.of(np.zeros((3, 20))), [rule(j, increment=1, cap=10) for j in range(20)]
    with pytest.raises(ValueError, match=r"3 rows 2.02e\+21 perturbations"):  # 3 * 11 ** 20
        perturb(Rules(rules, 200), table)
    with pytest.raises(ValueError, match="3 rows 90,135,045 perturbations"):  # 3 * (30 choose 10)
        perturb(Rules(rules, 10), table)
    assert perturb(Rules(rules, 2), table).sizes[0] == len(list(itertools.combinations(range(22), 2)))


def test_regions_with_too_many_are_refused():
    table = Table.of(np.random.default_rng(0).random((400, 8)))
    with pytest.raises(ValueError, match="need thresholds"):
        perturb(Ball(0.1), table)
    with pytest.raises(ValueError, match=r"at least [\d,]+ perturbations"):
        perturb(Ball(0.5, 2), table, partitions=training_classes(table))
    table = Table.of(np.random.default_rng(0).random((5000, 1)))
    with pytest.raises(ValueError, match=r"at least [\d,]+ perturbations of one column"):
        perturb(Ball(1), table, partitions=training_classes(table))

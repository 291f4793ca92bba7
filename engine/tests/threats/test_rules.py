"""The rule language, against an interpreter that tries every sequence of applications."""

import itertools
import json
import operator
import pickle
from collections import UserDict
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

from engine.tests.support.datasets import HOME, load_dataset
from engine.tests.support.rules import interpret, random_rules, records, rule, small_table, where
from treeproof import Rules, load_threat
from treeproof.tables.table import Table
from treeproof.threats.rules import dijkstra as moves

TABLE_1 = """{
  "conditions": {
    "name": "hours_per_week",
    "operator": "greater_than",
    "value": 0 },
  "actions": {
    "name": "perturb_hours_per_week",
    "params": { "increment": 4,
               "cost": 4,
               "max-budget": 8 }
  }
}"""


def multiplied_out(threat, X):
    table = Table.of(X)
    allowed = threat.allowed_moves(table)
    for i, row in enumerate(table.values):
        options = [list(zip(c.values[c.rows == i], c.cost[c.rows == i], strict=True)) for c in allowed.choices]
        reached = {}
        for picks in itertools.product(*options):
            new = row.copy()
            for choice, (values, _) in zip(allowed.choices, picks, strict=True):
                new[list(choice.columns)] = values
            key = tuple(
                None if np.isnan(v) else column.categories[int(v)] if column.categories else v
                for v, column in zip(new, table.columns, strict=True)
            )
            assert key not in reached
            if (cost := sum(cost for _, cost in picks)) <= threat.budget:
                reached[key] = cost
        yield reached


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(8))
def test_allowed_moves_match_an_interpreter(seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        X, threat = small_table(rng), random_rules(rng)
        assert list(multiplied_out(threat, X)) == [interpret(threat, row) for row in records(X)]


def states(threat, X):
    (choice,) = threat.allowed_moves(Table.of(X)).choices
    return dict(zip(choice.values[:, 0].tolist(), choice.cost.tolist(), strict=True))


def test_table_1_parses_as_printed():
    threat = Rules([json.loads(TABLE_1)], budget=300)
    assert states(threat, pd.DataFrame({"hours_per_week": [40]})) == {40: 0, 44: 4, 48: 8}
    assert states(threat, pd.DataFrame({"hours_per_week": [0]})) == {0: 0}
    assert pickle.loads(pickle.dumps(threat)) == threat


def test_census_rules_match_the_interpreter():
    X = load_dataset("census")[0].head(12)
    X["workclass"] = X.workclass.cat.add_categories("Never-worked")
    X.loc[0, "workclass"] = "Never-worked"
    for budget in (5, 300):
        threat = replace(load_threat(HOME / "params/threats/census.yml"), budget=budget)
        assert list(multiplied_out(threat, X)) == [interpret(threat, row) for row in records(X)]


def test_independent_rules_are_not_multiplied_out():
    threat = Rules([rule(j, increment=1, cap=10) for j in range(20)], budget=200)
    choices = threat.allowed_moves(Table.of(np.random.default_rng(0).random((50, 20)))).choices
    assert [(c.columns, len(c.rows)) for c in choices] == [((j,), 50 * 11) for j in range(20)]


def test_only_columns_that_move_link_rules():
    rules = [
        rule("a", where("d", "less_than", 1), increment=1),
        rule("b", where("d", "less_than", 1), increment=1),
    ]
    table = Table.of(pd.DataFrame(0, [0], list("abcd")))
    assert [c.columns for c in Rules(rules, 2).allowed_moves(table).choices] == [(0,), (1,)]
    assert [c.columns for c in Rules([*rules, rule("d", value=5)], 2).allowed_moves(table).choices] == [(0, 1, 3)]


def test_many_values_for_one_category_stay_few_states():
    X = pd.DataFrame({"job": pd.Categorical([0], range(60))})
    assert len(states(Rules([rule("job", value=v, cap=1) for v in range(60)], 60), X)) == 60


def test_decimal_steps_do_not_drift():
    threat = Rules([rule(0, increment=step, cost=0.1) for step in (0.1, 0.2, -0.3)], budget=0.3)
    sums = {sum(steps) for n in range(4) for steps in itertools.product([1, 2, -3], repeat=n)}
    assert set(states(threat, np.zeros((1, 1)))) == {float(Fraction(total, 10)) for total in sums}


COMPARISONS = {
    "equal_to": operator.eq,
    "not_equal_to": operator.ne,
    "greater_than": operator.gt,
    "less_than": operator.lt,
    "is_in": operator.eq,
}


def unlocking_costs(starts, dtype, steps, test, value, budget):
    """What each start pays for steps that make a condition true, which a free rule then marks in column z."""
    X = pd.DataFrame({"x": np.array(starts, dtype), "z": 0})
    mark = rule("z", where("x", test, [value] if test == "is_in" else value), cost=0, value=1)
    (choice,) = Rules([*steps, mark], budget).allowed_moves(Table.of(X)).choices
    return [choice.cost[(choice.rows == i) & (choice.values[:, 1] == 1)].min(initial=np.inf) for i in range(len(X))]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("test", COMPARISONS)
def test_conditions_follow_decimal_arithmetic(dtype, test):
    rng = np.random.default_rng(0)
    for _ in range(40):
        unit = Fraction(1, 10 ** int(rng.integers(1, 4)))
        value = int(rng.choice([0, 3, -7, 12345])) * unit / int(rng.choice([1, 10]))
        steps = [int(n) * unit for n in rng.choice([-3, -1, 1, 2, 7], 2)]
        starts = [value + n * unit / 2 for n in range(-14, 15)]
        sums = [(n, sum(taken)) for n in range(4) for taken in itertools.product(steps, repeat=n)]
        expected = [min((n for n, s in sums if COMPARISONS[test](x + s, value)), default=np.inf) for x in starts]
        rules = [rule("x", increment=float(step)) for step in steps]
        assert unlocking_costs([float(x) for x in starts], dtype, rules, test, float(value), 3) == expected


@pytest.mark.parametrize(
    ("start", "steps", "test", "value", "cost"),
    [
        (0.1 + 0.2, [], "equal_to", 0.3, np.inf),
        (0.1 + 0.2, [], "greater_than", 0.3, 0),
        (0.1 + 0.2, [{"increment": 0.1}], "equal_to", 0.4, np.inf),
        (1e-20, [{"increment": 0.1}], "greater_than", 0.1, 1),
        (1e308, [{"increment": 0.1}], "less_than", 1e308, np.inf),
        (5.0, [{"value": 0.1}, {"increment": 0.2}], "equal_to", 0.3, 2),
        (1e-305, [], "equal_to", 0, 0),
        (1e-305, [], "greater_than", 0, np.inf),
        (1e-305, [], "not_equal_to", 0, np.inf),
        (1e-305, [{"increment": 0.1}], "equal_to", 0.1, 1),
        (1e-299, [], "greater_than", 0, 0),
    ],
)
def test_only_rounding_and_negligible_differences_are_forgiven(start, steps, test, value, cost):
    rules = [rule("x", cap=0, increment=1), *(rule("x", **step) for step in steps)]
    assert unlocking_costs([start], float, rules, test, value, 2) == [cost]


@pytest.mark.parametrize("seed", range(4))
def test_repeated_rules_with_caps_match_the_interpreter(seed):
    rng = np.random.default_rng(seed)
    for _ in range(10):
        X, few = small_table(rng, 3), random_rules(rng).rules
        threat = Rules([few[k] for k in rng.integers(len(few), size=6)], 4)
        assert list(multiplied_out(threat, X)) == [interpret(threat, row) for row in records(X)]


def test_many_similar_rules_stay_few_states():
    alike = Rules([rule(0, increment=k % 5 + 1, cap=1) for k in range(100)], 10)
    assert states(alike, np.zeros((1, 1))) == {total: -(-total // 5) for total in range(51)}
    distinct = Rules([rule(0, increment=k + 1, cap=1) for k in range(100)], 3)
    assert set(states(distinct, np.zeros((1, 1)))) == set(range(100 + 99 + 98 + 1))


def test_values_are_ones_that_the_dtype_holds():
    up = Rules([rule(0, increment=100)], budget=5)
    assert list(states(up, np.array([[100]], np.uint8))) == [100, 200]
    tenths = list(states(Rules([rule(0, increment=0.1)], 3), np.ones((1, 1), np.float32)))
    assert tenths == np.array([1, 1.1, 1.2, 1.3], np.float32).tolist()
    # Single steps vanish in rounding, but they add up.
    assert list(states(Rules([rule(0, increment=1)], 8), np.full((1, 1), 1e8, np.float32))) == [1e8, 1e8 + 8]


def test_free_steps_may_end_at_a_condition():
    threat = Rules([rule(0, where(0, "less_than", 3), cost=0, increment=1)], budget=0)
    assert states(threat, np.zeros((1, 1))) == {0: 0, 1: 0, 2: 0, 3: 0}
    assert not threat.scaled(0).allowed_moves(Table.of(np.zeros((1, 1)))).choices


def test_cost_of_a_witness():
    X = pd.DataFrame({"n": [0, 0, 0, 0], "colour": ["red"] * 4, "other": 1.0})
    threat = Rules([rule("n", increment=1, cost=2), rule("colour", value="blue")], budget=4)
    examples = X.assign(n=[0, 1, 2, 0], colour=["red", "blue", "blue", "red"], other=[1, 1, 1, 2.0])
    assert threat.cost(X, examples).tolist() == [0, 3, np.inf, np.inf]


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        (rule("m", increment=1), "no column 'm'"),
        (rule("n", where("color", "equal_to", "red"), increment=1), "did you mean 'colour'"),
        (rule("colour", value="reed"), "no category 'reed'; did you mean 'red'"),
        (rule("n", where("colour", "is_in", ["red", "pink"]), increment=1), "no category 'pink'"),
        (rule("n", where("n", "greater", 1), increment=1), "did you mean 'greater_than'"),
        (rule("n", where("colour", "less_than", 1), increment=1), "holds categories"),
        (rule("n", where("n", "equal_to", "one"), increment=1), "holds numbers"),
        (rule("n", where("n", "is_in", 1), increment=1), "needs a list"),
        (rule("n", {"all": []}, increment=1), "one or more conditions"),
        (rule("n", increment=1, max_budget=2), "did you mean 'max-budget'"),
        (rule("n", increment=1, value=2), "exactly one"),
        (rule("n", increment=1, cost=-1), "negative"),
        (rule("n", increment=1, cost=0, cap=3), "free and have no end"),
        (rule("n", where("n", "greater_than", 0), increment=1, cost=0), "free and have no end"),
        (rule("n", increment=0), "other than 0"),
        (rule("n", increment=0.5), "whole numbers"),
        (rule("n", value=1e30), "cannot hold"),
        (rule("colour", increment=1), "takes a value"),
        ({"actions": {"name": "n", "params": {}}}, "'perturb_'"),
        ("n", "should be a mapping"),
        (rule("n", increment=True), "increment is a finite number"),
        (rule("n", increment="1"), "increment is a finite number"),
        (rule("n", increment=1, cost=10**400), "cost is a finite"),
        (rule("n", increment=1, cap=np.nan), "max-budget is a number"),
        (rule("n", value=None), "one number or category"),
        (rule("n", where("n", "equal_to", 1, optional=1), increment=1), "true or false"),
        (rule("n", {"all": [], "any": []}, increment=1), "that key alone"),
        ({"actions": {"name": "perturb_n", "params": {"increment": 1}}}, "lacks the key 'cost'"),
        (rule("n", increment=1) | {3: 4}, "unknown key '3'"),
    ],
)
def test_errors_name_the_rule_and_the_cause(wrong, cause):
    table = Table.of(small_table(np.random.default_rng(0)))
    with pytest.raises(ValueError, match=rf"^Rule 2\b.*{cause}"):
        Rules([rule("flag", value=True), wrong], budget=5).allowed_moves(table)


def test_numpy_numbers_and_any_mapping_make_a_rule():
    entry = rule(0, increment=np.int8(2), cost=np.float32(0.5), cap=np.int64(1))
    assert states(Rules([UserDict(entry)], 5), np.zeros((1, 1))) == {0: 0, 2: 0.5, 4: 1}


def test_steps_need_some_finite_budget():
    with pytest.raises(ValueError, match="no end"):
        Rules([rule("n", increment=1)], budget=np.inf)
    assert len(states(Rules([rule(0, increment=1, cap=2)], budget=np.inf), np.zeros((1, 1)))) == 3


def test_too_many_states_in_all_are_refused():
    with pytest.raises(ValueError, match=f"limit of {moves.MAX_STATES:,}"):
        Rules([rule(0, increment=1)], budget=5000).allowed_moves(Table.of(np.zeros((5000, 1))))

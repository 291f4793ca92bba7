"""`Changes`: its arguments, its edges, and how it meets a table. tests/exact/test_questions.py has the random mixes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.tree import DecisionTreeClassifier

from engine.tests.support.changes import applicants, random_arguments, reachable
from engine.tests.support.stumps import stump
from treeproof import Changes, ThreatWarning, attacks, cheapest, defences, robust_scorer, verify
from treeproof.tables.table import Table
from treeproof.threats.moves import listing

X = pd.DataFrame({"income": [1000.0, 2000.0], "debt": [500, 0], "job": ["free", "fixed"], "burden": [0.5, 0.0]})
ARGUMENTS = {
    "changes": {
        "income": {"up": "10%", "step": 50, "cost": 1, "if_missing": [500, 9000]},
        "debt": {"down": 500, "min": 0, "step": 50, "unit_cost": 0.01},
        "job": {"to": ["fixed"], "cost": 6},
    },
    "derived": {"burden": "debt / income"},
    "require": ["debt <= income"],
    "max_changes": 2,
    "budget": 10,
    "labels": ["rejected"],
}


def values(own, dtype=float, **keys):
    """All that one cell can become, as it prints."""
    listed = attacks.perturbations(np.array([[own]], dtype), Changes({0: keys})).to_frame()[0]
    return sorted(float(str(value)) for value in listed.to_numpy()[1:])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_steps_and_percentages_are_decimal(dtype):
    assert values(0.1, dtype, up=0.2, step=0.1) == [0.2, 0.3]
    assert values(0.3, dtype, down=1, min=0, step=0.1) == [0, 0.1, 0.2]
    assert values(100, dtype, up="29%", step=29) == [129]
    assert values(-50, dtype, up="10%", down="4 %", step=2) == [-52, -48, -46]
    assert values(0, dtype, up="500%", down="500%", step=1) == []
    assert values(15, dtype, up=4, down=1, min=18, step=1) == [18, 19]
    assert values(np.nan, dtype, up=1, step=0.1, if_missing=[0.1, 9], max=0.3) == [0.1, 0.2, 0.3]
    assert values(np.nan, dtype, to=[1]) == []


def test_whole_numbers_stay_whole_and_within_their_dtype():
    assert values(125, np.int8, up=9) == [126, 127]
    assert values(25, np.uint8, down="10%") == [23, 24]


def test_a_continuous_move_reaches_exactly_as_far_as_the_budget():
    model, rows = (
        LGBMClassifier(min_child_samples=1, min_data_in_bin=1, verbose=-1).fit([[1.0], [20.0]] * 9, [0, 1] * 9),
        [[0.5]],
    )
    threats = [Changes({0: {"up": np.inf, "cost": 0.2, "unit_cost": 0.01}}, budget=b) for b in (0.3, 0.3000001)]
    with pytest.warns(ThreatWarning):  # the split is just over 10.5
        assert [verify(model, rows, None, threat).verdict[0] for threat in threats] == ["robust", "vulnerable"]


def test_a_file_and_a_pickle_give_the_same_threat(load):
    text = """
changes:
  income: {up: 10%, step: 50, cost: 1, if_missing: [500, 9000]}
  debt: {down: 500, min: 0, step: 50, unit_cost: 0.01}
  job: {to: fixed, cost: 6}
derived: {burden: debt / income}
require: debt <= income
max_changes: 2
budget: 10
labels: rejected
"""
    assert load(text) == Changes(**ARGUMENTS) == pickle.loads(pickle.dumps(load(text)))
    with pytest.raises(ValueError, match="unknown key 'max_change'; did you mean 'max_changes'"):
        load(text.replace("max_changes", "max_change"))


def test_it_describes_itself():
    assert Changes(**ARGUMENTS).describe(Table.of(X)) == [
        "may spend 10 to change at most 2 of:",
        "income up by at most 10% or from a blank to 500 up to 9,000, in steps of 50, at a cost of 1",
        "debt down by at most 500, in steps of 50, to no less than 0, at a cost of 0.01 a unit",
        "job to fixed, at a cost of 6",
        "and burden follows, as debt / income",
        "as long as debt <= income",
    ]


def test_scaling_takes_the_budget_or_else_the_reach_and_a_later_edit_changes_nothing():
    entry = {"up": "10%", "down": 3, "to": [1]}
    threat = Changes({"a": entry})
    entry["to"].append(2)
    assert threat.scaled(0.3) == Changes({"a": {"up": "3.0%", "down": 0.9, "to": [1]}})
    assert Changes(**ARGUMENTS).scaled(0.5) == Changes(**ARGUMENTS | {"budget": 5})
    assert attacks.perturbations(X, Changes(**ARGUMENTS).scaled(0)).sizes.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("changes", "others", "message"),
    [
        ({"debt": {"donw": 1}}, {}, "The change to 'debt': its entry has the unknown key 'donw'; did you mean 'down'"),
        ({"debt": [0, 1]}, {}, "should be a mapping"),
        ({"debt": {"down": -500}}, {}, "down is a size"),
        ({"debt": {"up": "10,5%"}}, {}, "percentage such as '2.5%', not '10,5%'"),
        ({"debt": {"cost": 1}}, {}, "needs up, down, to or if_missing"),
        ({"debt": {"up": 1, "min": 2, "max": 1}}, {}, "above its max"),
        ({"debt": {"up": 1, "step": 0.5}}, {}, "whole numbers, and the step 0.5"),
        ({"debt": {"to": [0.5]}}, {}, "cannot hold 0.5"),
        ({"debt": {"if_missing": [2, 1]}}, {}, "if_missing is a range"),
        ({"dept": {"up": 1}}, {}, "no column 'dept'; did you mean 'debt'"),
        ({"job": {"up": 1}}, {}, "takes only the keys to, if_missing and cost"),
        ({"job": {"to": "fxed"}}, {}, "did you mean 'fixed'"),
        ({"burden": {"up": 1}}, {"derived": {"burden": "debt"}}, "also derived"),
        ({}, {"derived": {"burden": "debt", "debt": "burden"}}, "follows from itself: '.*' reads '.*' reads"),
        ({}, {"derived": {"job": "debt"}}, "holds text"),
        ({}, {"require": "debt - income"}, "Condition 1 should be true or false"),
        ({}, {"require": ["debt > 0"] * 201}, "the limit is 200"),
        ({}, {"max_changes": 1.5}, "max_changes is a whole number"),
        ({}, {"budget": -1}, "budget is a number"),
        (
            {"income": {"up": 1, "step": 1}},
            {"derived": {"debt": "round(1000 - income / 2, 1)"}},
            "come to 499.5, which is not a whole",
        ),
    ],
)
def test_a_mistake_is_named(changes, others, message):
    with pytest.raises(ValueError, match=message):
        verify(DecisionTreeClassifier().fit(X[["income"]], [0, 1]), X, None, Changes(changes, **others))


def test_a_formula_is_compared_with_the_table_before_any_verdict():
    rows = X.assign(debt=[500, 100], burden=[0.5, 0.05], income=[1000.0, 2100.0])
    model, changes = DecisionTreeClassifier().fit(rows[["burden"]], [0, 1]), {"debt": {"down": 500, "step": 100}}
    with pytest.raises(ValueError, match=r"'burden' disagrees with the table in 2 of 2 rows.*has 0.5, .* gives 2\."):
        verify(model, rows, None, Changes(changes, {"burden": "income / debt"}))
    with pytest.raises(ValueError, match=r"1 of 2 rows.*write round\(debt / income, 2\)"):
        verify(model, rows, None, Changes(changes, {"burden": "debt / income"}))
    examples = cheapest(model, rows, Changes(changes, {"burden": "round(debt / income, 2)"})).examples
    assert examples.burden.tolist() == [0.2, 0.05]


def test_a_row_that_breaks_a_condition_has_to_mend_it():
    rows = pd.DataFrame({"x": [0, 0, 0], "late": [0, 2, 5], "paid": [1, 1, 1]})
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": [0, 1]}), [0, 1])
    threat = Changes({"x": {"up": 1}, "late": {"down": 2, "unit_cost": 3}}, require="late <= paid")
    with pytest.warns(ThreatWarning) as caught:
        best = cheapest(model, rows, threat)
    assert "already false in 2 of 3 rows" in str(caught[0].message)
    assert best.upper.tolist() == [1, 4, np.inf] and best.examples.late.tolist() == [0, 1, 5]


def test_independent_columns_are_not_multiplied_out():
    """Forty columns of a million steps each. The model adds up their effects, so a cap has a closed form."""
    rng, rows = np.random.default_rng(0), np.zeros((1, 40))
    train = rng.integers(0, 2, (4000, 40)) * 2.0
    model = LGBMClassifier(max_depth=1, n_estimators=200, learning_rate=1, verbose=-1).fit(
        train, train.sum(axis=1) > 40
    )
    gains = model.predict(2 * np.eye(40), raw_score=True) - model.predict(rows, raw_score=True)
    needed = np.argmax(np.cumsum(np.sort(gains)[::-1]) > -model.predict(rows, raw_score=True)) + 1
    changes = {j: {"up": 1000, "step": 0.001} for j in range(40)}
    for cap, verdict in ((needed - 1, "robust"), (needed, "vulnerable")):
        assert verify(model, rows, None, Changes(changes, max_changes=cap), max_nodes=20_000).verdict[0] == verdict


def test_rows_are_listed_a_block_at_a_time(monkeypatch):
    model, rows = stump(0, 100), np.arange(60.0)[:, None]
    threat = Changes({0: {"up": 20, "step": 1, "unit_cost": 1}}, require="`0` != 51")
    monkeypatch.setattr(listing, "STATES_AT_ONCE", 50)
    with pytest.warns(ThreatWarning, match="already false"):
        costs = cheapest(model, rows, threat, goal="yes").upper
    assert costs.tolist() == [np.inf] * 32 + list(range(20, 1, -1)) + [0] * 9


@pytest.mark.filterwarnings("ignore::treeproof.ThreatWarning")
@pytest.mark.parametrize("seed", range(15))
def test_the_box_for_training_is_the_smallest_that_holds_each_group(seed):
    rows, arguments = applicants(seed, blanks=True, rows=10)[0], random_arguments(np.random.default_rng(seed))
    arguments |= {"require": []}
    (owners, points, _), table = reachable(rows, arguments), Changes(**arguments).with_infinities(Table.of(rows))
    reached, box = (
        Table.of(points, table.columns).values,
        listing.enclosed(Changes(**arguments).allowed_moves(table), table),
    )
    assert {j for choice in box.choices for j in choice.columns} >= {
        *np.flatnonzero(np.any(reached != table.values[owners], axis=0, where=~np.isnan(reached)))
    }
    for choice in box.choices:
        ours, theirs = (
            pd.Series(choice.values[:, 0]).groupby(choice.rows),
            pd.Series(reached[:, choice.columns[0]]).groupby(owners),
        )
        for extreme in ("min", "max", lambda cells: cells.hasnans):
            np.testing.assert_array_equal(ours.agg(extreme), theirs.agg(extreme))


@pytest.mark.sweep
@pytest.mark.parametrize(
    "name",
    [
        "RobustBoostingClassifier",
        "GrootClassifier",
        "GrootForestClassifier",
        "ChenBoostingClassifier",
        "RiskScoreClassifier",
        "RoctClassifier",
        "AdversarialTrainingClassifier",
        "AdversarialBoostingClassifier",
    ],
)
def test_a_trainer_takes_it_and_gains_by_it(name):
    """The burden tells the classes apart, but is easy to fake. A noisier column cannot be faked."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    rows = pd.DataFrame({"debt": 100 * (y + 1), "income": 1000.0, "record": y + rng.normal(0, 0.35, 600)})
    rows["burden"] = rows.debt / rows.income
    threat = Changes({"debt": {"down": "50%", "step": 50}}, {"burden": "debt / income"}, max_changes=1, labels=1)
    plain = DecisionTreeClassifier().fit(rows[:400], y[:400])
    limits = {"time_limit": None} if name == "RoctClassifier" else {}
    hardened = getattr(defences, name)(threat, **limits).fit(rows[:400], y[:400])
    assert (
        robust_scorer(threat, "accuracy")(plain, rows[400:], y[400:])
        < 0.6
        < 0.8
        < robust_scorer(threat, "accuracy")(hardened, rows[400:], y[400:])
    )


@pytest.mark.parametrize(("dtype", "step", "offset"), [(np.float32, 1, 0), (np.float64, 1 / 12, 10_000)])
def test_a_step_costs_what_it_says_however_its_value_is_rounded(dtype, step, offset):
    rows = (offset + step * np.random.default_rng(0).uniform(0.1, 0.9, (200, 1))).astype(dtype)
    threat = Changes({0: {"up": 5, "step": step, "unit_cost": 1 / step}}, budget=1)
    np.testing.assert_allclose(cheapest(stump(offset, offset + 2 * step), rows, threat).upper, 1, 1e-12)


def test_a_formula_may_read_a_derived_column_by_the_model_s_spelling():
    rows = pd.DataFrame({"debt": np.arange(100), "debt ratio": np.arange(100) / 100, "flag": np.arange(100) > 50})
    model = LGBMClassifier(verbose=-1).fit(rows.assign(**{"debt": 0, "debt ratio": 0.0}), rows.flag)
    threat = Changes({"debt": {"up": 20}}, derived={"flag": "debt_ratio > 0.5", "debt ratio": "debt / 100"})
    assert (verify(model, rows, None, threat).verdict == "vulnerable").sum() == 20


def test_a_value_that_the_threat_cannot_reach_is_no_error_in_a_whole_derived_column():
    rows = pd.DataFrame({"months": [120, 132], "years": [10, 11]})
    threat = Changes({"months": {"up": 24, "step": 12}}, derived={"years": "months / 12"})
    assert cheapest(DecisionTreeClassifier().fit(rows, [0, 1]), rows, threat).examples.years[0] == 11
    assert threat.cost(rows, rows.assign(months=[121, 132])).tolist() == [np.inf, 0]


def test_a_cost_needs_no_row_of_each_category():
    assert Changes(**ARGUMENTS).cost(X[:1], X[:1].assign(debt=400, burden=0.4)).tolist() == [1]


def test_under_a_cap_one_dear_change_can_beat_two_cheap_ones_to_the_same_effect():
    rows = pd.DataFrame({"total": [0, 2, 0, 2], "c": [0, 0, 1, 1]})
    model, row = DecisionTreeClassifier().fit(rows, [0, 0, 0, 1]), rows[:1].assign(a=0, b=0, d=0)
    changes = {"a": {"up": 1}, "b": {"up": 1}, "d": {"to": 2, "cost": 5}, "c": {"up": 1}}
    threats = (Changes(changes, {"total": "a + b + d"}, max_changes=cap) for cap in (3, 2))
    assert [cheapest(model, row, threat).upper[0] for threat in threats] == [3, 6]

"""What a `Domain` holds, and what it refuses."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from engine.tests.support.rules import rule
from treeproof import Box, Changes, Domain, Ensemble, IdleThreatWarning, Rules, UnsupportedModelError, prove

X = pd.DataFrame(
    {
        "age": [16, 30, 70],
        "debt": [0.0, 2.5, np.nan],
        "job": pd.Categorical(["a", "b", "a"], ["a", "b", "c"]),
        "town": ["x", "y", None],
        "owns": [True, True, True],
    }
)


def model_of(tree, rows=X):
    return Ensemble.from_trees([tree], rows, ["no", "yes"], leaves="margins")


def above(column, threshold, then, otherwise=0.0):
    return {"column": column, "threshold": threshold, "left": otherwise, "right": then}


def among(column, categories, then):
    return {"column": column, "categories": categories, "left": then, "right": 0.0}


def test_a_table_gives_ranges_categories_and_blanks():
    assert Domain(X).to_frame()["values"].tolist() == [
        "whole numbers from 16 to 70",
        "numbers from 0 to 2.5 or blank",
        "a, b or c",
        "x, y or blank",
        "False or True",
    ]
    stated = {"age": {"min": 17.5, "max": 120}, "debt": {"values": [1, 2], "missing": False}, "job": {"values": ["c"]}}
    assert Domain(X, stated).to_frame()["values"].tolist()[:3] == ["whole numbers from 18 to 120", "1 or 2", "c"]


@pytest.mark.parametrize(
    ("tree", "stated"),
    [
        (lambda then: above("age", 17.5, 0.0, then), {"age": {"min": 18}}),
        (lambda then: above("debt", 9, then), {"debt": {"missing": False}}),  # only a blank goes right
        (lambda then: among("job", ["c"], then), {"job": {"values": ["a", "b"]}}),
        (lambda then: above("debt", 1, above("debt", 1.001, 0.0, then)), {"debt": {"values": [0, 1, 2.5]}}),
    ],
)
def test_a_violation_outside_the_domain_does_not_count(tree, stated):
    model = model_of(tree(above("owns", 0.5, 1.0)))
    assert prove(model, X, ignores="owns").verdict == "fails"
    assert prove(model, Domain(X, stated), ignores="owns").verdict == "holds"


def test_a_range_can_be_wider_than_the_table_s():
    model = model_of(above("age", 1000, -1.0))
    assert prove(model, X, monotone={"age": 1})
    proof = prove(model, Domain(X, {"age": {"max": np.inf}}), monotone={"age": 1})
    assert not proof and proof.pair.age.tolist()[1] in (1001, 1100) and proof.touched == 1


def test_derived_columns_follow_and_conditions_hold():
    rows = pd.DataFrame({"income": [10, 40, 25], "debt": [0, 30, 9]}).eval("burden = debt / income")
    rows["is_high"] = pd.Categorical(rows.burden > 0.5)
    derived = {"burden": "debt / income", "is_high": "burden > 0.5"}
    for tree in (above("burden", 0.5, -1.0), among("is_high", [True], -1.0)):
        model = model_of(tree, rows)
        assert prove(model, rows, ignores=["income"]), "on its own, the column is not read"
        assert prove(model, Domain(rows, derived=derived), monotone={"income": 1, "debt": -1})
        pair = prove(model, Domain(rows, derived=derived), monotone={"income": -1}).pair
        assert (pair.burden == pair.debt / pair.income).all() and pair.is_high.tolist() == [True, False]
        assert prove(model, Domain(rows, derived=derived, require="2 * debt <= income"), ignores=["income"])
        assert prove(model, Domain(rows, {"burden": {"min": 0.6}}, derived), ignores=["income"])
    with pytest.raises(ValueError, match="'burden' is derived"):
        prove(model, Domain(rows, derived=derived), ignores=["burden"])


def test_a_condition_that_leaves_out_every_blank_says_so():
    with pytest.warns(UserWarning, match="false wherever the table's 'debt' is blank"):
        Domain(X, require="debt < age")
    with warnings.catch_warnings(action="error"):
        Domain(X, require="debt < age or missing(debt)")
        Domain(X, {"debt": {"missing": False}}, require="debt < age")


def test_a_domain_without_a_real_row_is_searched_all_the_same():
    model = model_of(above("age", 40, above("owns", 0.5, 2.0)))
    on_a_line = Domain(X, {"debt": {"missing": False}}, require="age == 20 * debt + 11 and debt > 2")
    for domain in (Domain(X, {"age": {"min": 80, "max": 90}}), on_a_line):
        proof = prove(model, domain, ignores=["owns"])
        assert (proof.verdict, proof.lower, proof.n_rows, proof.real_pair) == ("fails", 2, 0, None)
        assert (proof.pair.age >= 80).all() or (proof.pair.age == 20 * proof.pair.debt + 11).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"columns": {"age": {"min": 80}}}, "'age': it is empty, since no number is from 80 up to 70"),
        ({"columns": {"age": {"min": 20.2, "max": 20.8}}}, "'age': it is empty"),
        ({"columns": {"age": {"values": [20], "min": 30}}}, "'age': it is empty"),
        ({"require": ["age > 40", "age < 30"]}, "The domain is empty"),
        ({"require": "age + debt > 100"}, "The domain is empty"),
        ({"require": "job == 'a' and job == 'b'"}, "The domain is empty"),
        ({"require": "1 > 2"}, "The domain is empty"),
        ({"require": "age > old(age)"}, "cannot read a column's old value"),
        ({"derived": {"debt": "age / 2"}}, "disagrees with the table"),
        ({"columns": {"agee": {"min": 18}}}, "no column 'agee'.*'age'"),
        ({"columns": {"age": {"minimum": 18}}}, "unknown key 'minimum'"),
        ({"columns": {"age": (18, 60)}}, "should be a mapping"),
        ({"columns": {"age": {"values": [1.5]}}}, "cannot hold 1.5"),
        ({"columns": {"age": {"values": []}}}, "one or more"),
        ({"columns": {"age": {"missing": True}}}, "the table has no blank there"),
        ({"columns": {"town": {"min": 1}}}, "holds words or flags"),
    ],
)
def test_an_empty_or_wrong_domain_is_an_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        Domain(X, **arguments)


def test_a_claim_that_has_no_pair_is_no_proof():
    model = model_of(above("age", 40, 1.0))
    for claim in ({"ignores": ["age"]}, {"monotone": {"age": -1}}):
        with pytest.raises(ValueError, match="only one value"):
            prove(model, X[:1], **claim)
    with pytest.raises(ValueError, match="The domain is empty"):
        prove(model, Domain(X, require="missing(debt)"), monotone={"debt": 1})
    dummies = pd.DataFrame({"man": [0, 1], "woman": [1, 0]})
    by_sex, one_hot = model_of(above("man", 0.5, 1.0), dummies), Domain(dummies, require="man + woman == 1")
    with pytest.raises(ValueError, match="no two rows differ only in 'man'"):
        prove(by_sex, one_hot, ignores=["man"])
    assert prove(by_sex, one_hot, ignores=["man", "woman"]).pair.to_numpy().tolist() == [[1, 0], [0, 1]]
    with pytest.warns(IdleThreatWarning, match="cannot cross any split"):
        assert prove(model, X[:2], stable=Changes({"age": {"up": 30}}))


def test_categories_rise_in_their_own_order():
    rows = pd.DataFrame({"grade": pd.Categorical(["low", "top", "mid"], ["low", "mid", "top"], ordered=True)})
    model = model_of(among("grade", ["mid", "top"], 1.0), rows)
    assert prove(model, rows, monotone={"grade": 1})
    assert prove(model, rows, monotone={"grade": -1}).pair.grade.tolist()[0] == "low"
    with pytest.raises(ValueError, match="in no order"):
        prove(model_of(among("job", ["a"], 1.0)), X, monotone={"job": 1})


def test_numbers_that_a_model_takes_for_categories_are_all_that_it_knows_in_the_range():
    rows = pd.DataFrame({"month": np.tile(np.arange(1, 13), 2), "sex": np.repeat([0, 1], 12)})
    front = make_column_transformer((OneHotEncoder(), ["month"]), remainder="passthrough")
    model = make_pipeline(front, DecisionTreeClassifier(random_state=0)).fit(rows, (rows.month == 7) & (rows.sex == 1))
    assert prove(model, rows.iloc[[0, -1]], ignores=["sex"]).pair.month.tolist() == [7, 7]
    assert prove(model, rows.iloc[[0, 17]], ignores=["sex"])


def test_a_column_of_one_number_and_blanks_takes_both():
    rows = pd.DataFrame({"seen": [np.nan, 1.0], "a": [0, 9], "b": [0, 1]})
    model = model_of(above("seen", 5, above("a", 4, 0.0, above("b", 0.5, 1.0))) | {"missing": "right"}, rows)
    flipped = model_of(above("seen", 5, 0.0, above("a", 4, 0.0, above("b", 0.5, 1.0))), rows)
    for each in (model, flipped):
        assert prove(each, Domain(rows, require="missing(seen) or seen + a > 0"), ignores=["b"]).verdict == "fails"


@pytest.mark.filterwarnings("ignore:Condition 1")
def test_a_threat_s_conditions_see_the_domain_s_derived_columns_follow():
    rows = pd.DataFrame({"a": [0, 3], "b": [2, 2], "s": [2, 5]})
    model, domain = model_of(above("a", 2.5, 1.0), rows), Domain(rows, derived={"s": "a + b"})
    assert prove(model, domain, stable=Changes({"a": {"up": 1}}, require="s >= 5")).pair.s.tolist() == [4, 5]
    assert prove(model, domain, stable=Changes({"a": {"up": 1}}, require="s <= 4"))


def test_the_ends_of_an_open_range_and_an_infinity_move_as_the_threat_says():
    rows = pd.DataFrame({"x": [0.5, 5.5, np.inf]})
    finite = Ensemble.from_trees([above("x", 1, above("x", 9, 2.0, 1.0))], rows[:2], ["no", "yes"], leaves="margins")
    everything = Domain(rows[:2], {"x": {"min": -np.inf, "max": np.inf}})
    assert prove(finite, everything, stable=Changes({"x": {"up": "10%", "down": "10%"}})).upper < 1.01
    model = LGBMClassifier(n_estimators=1, min_child_samples=1, min_data_in_bin=1, verbose=-1).fit(rows, [0, 0, 1])
    domain = Domain(rows, require="x > 1e300 or x < 1")
    assert prove(model, domain, stable=Rules([rule("x", value=0.5)], 1)).pair.x.tolist() == [np.inf, 0.5]


def test_a_one_hot_group_keeps_its_single_one():
    rows = pd.DataFrame(np.eye(3), columns=list("abc"))
    threat = Box({}, one_hot=[list("abc")])
    assert prove(model_of(above("a", 0.5, above("b", 0.5, 9.0, 1.0)), rows), rows, stable=threat).upper < 1.01
    with pytest.raises(ValueError, match="does not have zeros and at most one 1"):
        prove(model_of(above("a", 0.5, 1.0), rows), pd.concat([rows, rows + 1]), stable=threat)


def test_where_the_trees_hold_only_for_the_table_nothing_is_proved():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(0, 6, (80, 3)) / 2, columns=list("abc"))
    for step, columns, cause in (
        (PCA(1), ["a", "b"], "tried only as"),
        (FunctionTransformer(np.sin), ["a"], "monotone"),
    ):
        front = make_column_transformer((step, columns), remainder="passthrough")
        model = make_pipeline(front, DecisionTreeRegressor(random_state=0)).fit(rows, rows.c)
        proof = prove(model, rows, monotone={"c": 1})
        assert (proof.verdict, proof.upper) == ("unknown", np.inf) and cause in proof.reason
        assert prove(model, rows, monotone={"c": -1}).lower == 2.5
    assert prove(model, Domain(rows, {"a": {"values": [0, 0.3, 9]}}), monotone={"c": 1})
    mixing = make_pipeline(PCA(2), DecisionTreeRegressor()).fit(rows, rows.c)
    with pytest.raises(UnsupportedModelError, match="can move column 'c'"):
        prove(mixing, rows, monotone={"c": 1})


def test_a_domain_keeps_its_own_copy_and_survives_a_pickle():
    rows = X.copy()
    domain = Domain(rows, {"age": {"min": 18}}, require="age < 60")
    rows["age"] = 0
    assert pickle.loads(pickle.dumps(domain)).to_frame().equals(Domain(X, {"age": {"min": 18}}).to_frame())
    assert repr(domain) == "Domain(5 columns, from 3 rows, where age < 60)"


@pytest.mark.parametrize("kind", [pl.from_pandas, pd.DataFrame.to_numpy])
def test_the_pair_is_a_table_of_the_domain_s_own_kind(kind):
    rows = kind(pd.DataFrame({"a": np.arange(40.0), "b": np.arange(40.0) % 7}))
    model = LGBMClassifier(n_estimators=3, min_child_samples=3, verbose=-1).fit(rows, np.arange(40) % 7 > 3)
    pair = prove(model, rows, ignores=[1 if isinstance(rows, np.ndarray) else "b"]).pair
    assert type(pair) is type(rows) and len(set(model.predict(pair))) == 2

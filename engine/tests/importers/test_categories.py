"""Categories, their codes and their missing values, as each library reads them."""

import itertools
import json

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import treeproof
from engine.tests.support.loans import load_inputs
from engine.tests.support.models import LGB, XGB, table
from engine.tests.support.verdicts import assert_exact, make, step_n
from treeproof import Ball, Box, Rules, verify

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("family", ["histogram", "lightgbm", "forest"])
def test_a_category_of_true_and_false(family):
    X, y = table(0)
    X["owner"] = pd.Categorical((y == 1) ^ (X.index % 5 == 0))
    tries = [X.assign(owner=pd.Categorical([flag] * len(X), [False, True])) for flag in (False, True)]
    assert_exact(make(family).fit(X, y), X, Box({"owner": [True, False]}), tries)


@pytest.mark.parametrize("dtype", ["i4", "u1", "i8"])
def test_xgboost_takes_integer_categories_of_any_width(dtype):
    X, y = table(0)
    X["n"] = (X.n + 3).astype(dtype).astype("category")
    model = make("xgboost").fit(X, y)
    tries = [X.assign(n=pd.Categorical([n] * len(X), dtype=X.n.dtype)) for n in (1, 6)]
    report = assert_exact(model, X, Box({"n": [1, 6]}), tries)
    if "cats" in model.get_booster().save_raw("json").decode():  # then it refuses plain integers, and we convert them
        assert (
            verify(model, X.astype({"n": int}), model.predict(X), Box({"n": [1, 6]})).verdict == report.verdict
        ).all()


@pytest.mark.parametrize("family", ["xgboost", "lightgbm"])
def test_an_array_holds_the_codes_of_a_model_that_was_trained_on_categoricals(family):
    X, y = table(0, categories=True)
    X["colour"] = X.colour.cat.rename_categories([3, 0, 1, 2])
    A = X.assign(colour=X.colour.cat.codes).to_numpy(float)
    assert_exact(make(family).fit(X, y), A, Box({1: [1]}), [A * [1, 0, 1, 1] + [0, 1, 0, 0]])


@pytest.mark.parametrize("family", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("odd", [2.5, -0.5, -1, 40])
def test_odd_codes_go_where_the_library_sends_them(family, odd):
    X, y = table(0, categories=True, rows=200)
    A = X.assign(colour=X.colour.cat.codes.mask(X.index % 4 == 0, -1)).to_numpy(float)
    if family == "xgboost":
        model = xgb.XGBClassifier(n_estimators=6, missing=-1, feature_types=list("qcqq"), **XGB).fit(A, y)
    else:
        model = lgb.LGBMClassifier(n_estimators=6, learning_rate=0.5, **LGB).fit(A, y, categorical_feature=[1])
    A[::3, 1] = odd
    rule = {"actions": {"name": "perturb_3", "params": {"increment": 1, "cost": 1}}}
    assert_exact(model, A, Rules(rule, 1), [A + np.eye(4)[3]])


def test_xgboost_from_before_it_stored_categories_needs_them_all(tmp_path):
    X, y = table(0, categories=True, rows=300)
    y = (y | (X.colour == "white")).astype(int)
    saved = json.loads(
        xgb.XGBClassifier(n_estimators=9, max_cat_to_onehot=9, **XGB).fit(X, y).get_booster().save_raw("json")
    )
    saved["learner"]["gradient_booster"]["model"].pop("cats", None)
    (tmp_path / "model.json").write_text(json.dumps(saved))
    booster, model = treeproof.load_model(tmp_path / "model.json"), xgb.XGBClassifier(enable_categorical=True)
    model.load_model(tmp_path / "model.json")
    assert_exact(model, X, Box({"n": (-1, 1)}), step_n(X))
    some = X[X.colour != "blue"]
    with pytest.raises(ValueError, match="'colour' has 3 categories, but the model was trained with at least 4"):
        verify(booster, some.assign(colour=some.colour.cat.remove_unused_categories()), y[some.index], Ball(1))
    with pytest.raises(ValueError, match="only the codes of this column's categories"):
        verify(booster, X.astype({"colour": object}), y, Ball(1))

    # Once it has been shown the categories of its training, other tables go by name.
    shown, expected = treeproof.as_ensemble(booster, X), verify(model, X, y, Ball(1)).verdict
    for colour in (some.colour.cat.remove_unused_categories(), some.colour.astype(object)):
        assert (verify(shown, some.assign(colour=colour), y[some.index], Ball(1)).verdict == expected[some.index]).all()

    def audited(rows, **stated):
        rows.assign(y=y[rows.index]).to_csv(tmp_path / "rows.csv", index=False)
        case = load_inputs(str(tmp_path / "rows.csv"), target="y", model_file=str(tmp_path / "model.json"), **stated)
        return case.model.predict(case.X)

    assert (audited(X.assign(colour=X.colour.cat.codes)) == model.predict(X)).all()
    for rows in (X, some):
        assert (audited(rows, categories={"colour": X.colour.cat.categories.tolist()}) == model.predict(rows)).all()
        with pytest.raises(ValueError, match=r"only the codes of the categories of column 'colour'.*`categories`"):
            audited(rows)


@pytest.mark.parametrize(("trained", "given"), list(itertools.product([None, np.nan], repeat=2)))
@pytest.mark.parametrize("front", ["imputer", "encoder", "histogram"])
def test_none_and_nan_are_two_things_to_an_encoder(front, trained, given):
    X, y = table(0, missing=True, categories=True, rows=200)
    y = y | X.colour.isna()

    def marked(gap):
        return X.assign(colour=pd.Series(np.where(X.colour.isna(), gap, X.colour.astype(object)), dtype=object))

    steps = [SimpleImputer(strategy="most_frequent")] * (front == "imputer")
    encoded = make_column_transformer(
        (make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore")), ["colour"]), remainder="passthrough"
    )
    model = (
        make("histogram").set_params(categorical_features=["colour"])
        if front == "histogram"
        else make_pipeline(encoded, make("cart"))
    )
    model.fit(marked(trained), y)
    assert_exact(model, marked(given), Box({"n": (-1, 1)}), step_n(marked(given)))
    mixed = pd.concat([marked(None), marked(np.nan)], ignore_index=True)
    if (model.predict_proba(marked(None)) != model.predict_proba(marked(np.nan))).any():
        with pytest.raises(ValueError, match="'colour' writes missing values both as None and as nan"):
            verify(model, mixed, model.predict(mixed), Ball(1))


@pytest.mark.parametrize("is_encoded", [False, True])
def test_a_threat_may_set_a_category_that_only_the_dtype_has(is_encoded):
    job = pd.Categorical(["none", "fixed", None] * 30, ["none", "fixed", "rare"])
    X, y = pd.DataFrame({"job": job}), [0, 1, 1] * 30
    model = HistGradientBoostingClassifier(max_iter=20)
    if is_encoded:
        X, y = X.dropna(), [0, 1] * 30
        model = make_pipeline(OneHotEncoder(handle_unknown="ignore", sparse_output=False), model)
    model.fit(X, y)
    flips = model.predict(X.assign(job=pd.Categorical(["rare"] * len(X), job.categories))) != y
    assert flips.any() and ((verify(model, X, y, Box({"job": ["rare"]})).verdict == "vulnerable") == flips).all()
    with pytest.raises(ValueError, match="no category 'rar'"):
        verify(model, X, y, Box({"job": ["rar"]}))

import pickle
import re

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn import ensemble as sk
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from engine.tests.support.models import BUILT, FAMILIES, LGB, XGB, fitted, table
from treeproof import as_ensemble


def around_thresholds(ensemble, X, dtype):
    """Rows of X with one column on a threshold, or a step of float32 or float64 to either side."""
    nodes = ensemble.trees.nodes
    splits = nodes[(nodes["feature"] >= 0) & (nodes["subset"] < 0) & (abs(nodes["threshold"]) < 1e30)]
    X = X.astype({name: dtype for name in X if name != "colour"})
    parts = [X]
    for j in np.unique(splits["feature"]):
        cuts = np.append(np.unique(splits["threshold"][splits["feature"] == j]), 0)
        near = [np.nextafter(c, c.dtype.type(to)) for c in (cuts, cuts.astype("f4")) for to in (-np.inf, np.inf)]
        values = np.concatenate([cuts, cuts.astype("f4"), *near]).astype(dtype)
        part = X.sample(20 * len(values), replace=True, random_state=0)
        parts.append(part.assign(**{X.columns[j]: np.tile(values, 20)}))
    return pd.concat(parts, ignore_index=True)


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("family", FAMILIES | BUILT)
def test_agrees_with_the_library_on_and_next_to_every_threshold(family, classes, dtype):
    model, X, _ = fitted(family, 1, classes)
    ensemble = as_ensemble(model, X if family in BUILT else None)
    ensemble = ensemble if family == "steps" else pickle.loads(pickle.dumps(ensemble))  # it holds a lambda
    Z = around_thresholds(ensemble, X, dtype)
    if family in BUILT:  # a pipeline's thresholds depend on the dtypes
        Z = around_thresholds(ensemble := as_ensemble(ensemble, Z), X, dtype)
    if family != "hard_vote":
        np.testing.assert_allclose(ensemble.predict_proba(Z), model.predict_proba(Z), atol=1e-6)
    np.testing.assert_array_equal(ensemble.predict(Z), model.predict(Z).ravel())
    np.testing.assert_array_equal(ensemble.predict_original(ensemble.read(Z)), model.predict(Z).ravel())


@pytest.mark.parametrize("classes", [2, 3])
def test_xgboost_margins_agree_to_the_last_bit(classes):
    X, y = table(0, classes, True, True, rows=301)
    model = xgb.XGBClassifier(n_estimators=60, **XGB).fit(X, np.where(np.arange(301) < 40, 0, y))
    ensemble = as_ensemble(model, X)
    scores = ensemble.scores(ensemble.read(X).values)
    np.testing.assert_array_equal(scores[:, 1] if classes == 2 else scores, model.predict(X, output_margin=True))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_margin_of_zero_goes_where_the_library_sends_it(family):
    X, y = np.zeros((40, 2)), np.arange(40) % 2
    X[:20, 0] = 1
    y[:20] = np.arange(20) < (18 if family == "adaboost" else 10)  # AdaBoost refuses a coin toss
    model = FAMILIES[family][0](0).fit(X, y)
    np.testing.assert_array_equal(as_ensemble(model).predict(X), model.predict(X))


@pytest.mark.parametrize("cutoff", [0.25, 0.5, 0.7])
@pytest.mark.parametrize("family", FAMILIES)
def test_cutoff(family, cutoff):
    model, X, _ = fitted(family, 2)
    ensemble, expected = (
        as_ensemble(model, cutoff=cutoff),
        model.predict_proba(X)[:, 1].astype(float) >= cutoff,
    )
    np.testing.assert_array_equal(ensemble.predict(X), expected)
    np.testing.assert_array_equal(ensemble.predict_original(ensemble.read(X)), expected)


@pytest.mark.parametrize("labels", [["no", "yes"], [-1, 1], [True, False], ["c", "a", "b"]])
@pytest.mark.parametrize("family", ["cart", "bagging", "adaboost", "boosting", "histogram", "lightgbm"])
def test_labels_go_through_classes(family, labels):
    X, y = table(0, len(labels))
    model = FAMILIES[family][0](0).fit(X, np.array(labels)[y])
    np.testing.assert_array_equal(as_ensemble(model).predict(X), model.predict(X))


@pytest.mark.filterwarnings("ignore:This XGBoost Booster stores best_iteration")
def test_early_stopping_uses_the_trees_that_predict_uses():
    (X, y), (V, w) = table(0), table(1)
    boosted = xgb.XGBClassifier(n_estimators=99, early_stopping_rounds=9, **XGB).fit(
        X, y, eval_set=[(V, w)], verbose=False
    )
    light = lgb.train(
        LGB | {"objective": "binary"},
        lgb.Dataset(X, y),
        200,
        valid_sets=[lgb.Dataset(V, w)],
        callbacks=[lgb.early_stopping(9, verbose=False)],
        keep_training_booster=True,
    )
    stopped = sk.GradientBoostingClassifier(n_estimators=200, n_iter_no_change=3, random_state=0).fit(X, y)
    assert light.best_iteration < light.num_trees()
    for model, expected in [
        (boosted, boosted.predict_proba(V)[:, 1]),
        (boosted.get_booster(), boosted.get_booster().predict(xgb.DMatrix(V))),
        (light, light.predict(V)),
        (stopped, stopped.predict_proba(V)[:, 1]),
    ]:
        np.testing.assert_allclose(as_ensemble(model).predict_proba(V)[:, 1], expected, atol=1e-6)


def test_bare_boosters_with_categories_and_a_custom_objective_are_cut_at_zero():
    X, y = table(0, 2, True, True)

    def logistic(margin, _):
        p = 1 / (1 + np.exp(-margin))
        return p - y, p * (1 - p)

    light = lgb.train(LGB | {"objective": logistic, "cat_smooth": 1, "max_cat_to_onehot": 9}, lgb.Dataset(X, y), 8)
    data = xgb.DMatrix(X, y, enable_categorical=True)
    boosted = xgb.train({"objective": "binary:logitraw"}, data, 8, obj=logistic)
    for booster, margin in [(light, light.predict(X)), (boosted, boosted.predict(data))]:
        ensemble = as_ensemble(booster)
        assert len(ensemble.trees.sets)
        np.testing.assert_array_equal(ensemble.predict(X), margin > 0)
        np.testing.assert_array_equal(ensemble.predict_original(ensemble.read(X)), margin > 0)


@pytest.mark.parametrize("family", ["histogram", "xgboost", "lightgbm"])
@pytest.mark.parametrize("names", [["café", "blå", "grün", "white"], [7, 3, 50, 9]])
@pytest.mark.parametrize("ordered", [False, True])
def test_categories_of_any_spelling_and_order(family, names, ordered):
    X, y = table(0, 2, True, True)
    X["colour"] = X.colour.cat.rename_categories(names).cat.set_categories(names, ordered=ordered)
    model = FAMILIES[family][0](0).fit(X, y)
    ensemble = as_ensemble(model, X)
    np.testing.assert_allclose(ensemble.predict_proba(X.astype({"colour": object})), model.predict_proba(X), atol=1e-6)
    np.testing.assert_array_equal(ensemble.predict_original(ensemble.read(X)), model.predict(X))


@pytest.mark.parametrize("family", ["histogram", "lightgbm"])
def test_an_unseen_category_goes_where_the_library_sends_it(family):
    model, X, _ = fitted(family, 0)
    X["colour"] = X.colour.cat.rename_categories({"red": "pink"})
    np.testing.assert_allclose(as_ensemble(model).predict_proba(X), model.predict_proba(X))


def test_lightgbm_takes_a_gap_for_0_in_a_column_that_had_none():
    """Training never puts a threshold on 0 itself, but a model that was converted from another library can."""
    X = np.repeat([[-1.0], [1.0]], 20, axis=0)
    text = lgb.LGBMClassifier(n_estimators=1, **LGB).fit(X, X[:, 0] > 0).booster_.model_to_string()
    booster = lgb.Booster(model_str=re.sub(r"\nthreshold=.*", "\nthreshold=0", re.sub(r"tree_sizes=.*\n", "", text)))
    rows = np.array([[np.nan], [0.0], [1.0]])
    np.testing.assert_allclose(as_ensemble(booster).predict_proba(rows)[:, 1], booster.predict(rows))


def test_categories_coded_as_numbers():
    X, y = table(0, 2, False, True)
    X = X.assign(colour=X.colour.cat.codes * 11).to_numpy(float)
    for model in [
        lgb.LGBMClassifier(**LGB).fit(X, y, categorical_feature=[1]),
        xgb.XGBClassifier(feature_types=["q", "c", "q", "q"], **XGB).fit(X, y),
        sk.HistGradientBoostingClassifier(categorical_features=[1]).fit(X, y),
    ]:
        Z = np.vstack([X, X + np.array([0, 1, 0, 0])])
        np.testing.assert_allclose(as_ensemble(model).predict_proba(Z), model.predict_proba(Z), atol=1e-6)


@pytest.mark.parametrize("family", ["forest", "xgboost", "lightgbm"])
@pytest.mark.parametrize("names", [["f2", "f0", "f1"], ["2", "0", "1"], ["a b", "c", "d"]])
def test_columns_match_by_name(family, names):
    X, y = table(0)
    X.columns = names
    model = FAMILIES[family][0](0).fit(X, y)
    shuffled = X[sorted(names, reverse=True)].assign(extra="text")
    np.testing.assert_array_equal(as_ensemble(model).predict(shuffled), model.predict(X))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (sk.StackingClassifier([("tree", DecisionTreeClassifier())]), "StackingClassifier.*use voting"),
        (lgb.LGBMClassifier(linear_tree=True, **LGB), "linear leaves"),
        (xgb.XGBClassifier(booster="gblinear"), "linear"),
        (LogisticRegression(), "LogisticRegression is not a supported"),
        (sk.BaggingClassifier(LogisticRegression()), "LogisticRegression is not a supported"),
        (sk.AdaBoostClassifier(LogisticRegression()), "made of LogisticRegression"),
        (sk.GradientBoostingClassifier(init=LogisticRegression(), n_estimators=2), "not a constant"),
    ],
)
def test_refusals_name_the_cause(model, cause):
    model.fit(*table(0))
    bare = [model.get_booster()] if isinstance(model, xgb.XGBModel) else [getattr(model, "booster_", model)]
    for refused in [model, *bare]:
        with pytest.raises(TypeError, match=cause):
            as_ensemble(refused)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), xgb.XGBClassifier(), lgb.LGBMClassifier()])
def test_unfitted_models_are_refused(model):
    with pytest.raises(NotFittedError):
        as_ensemble(model)


@pytest.mark.parametrize(
    ("family", "spoil", "cause"),
    [
        ("boosting", lambda X: X.assign(a=np.nan), "'a' has missing values"),
        ("adaboost", lambda X: X.assign(a=np.nan), "'a' has missing values"),
        ("cart", lambda X: X.assign(a="high"), "'a' should hold numbers, but has 'high'"),
        ("cart", lambda X: X.assign(a=np.inf), "infinite"),
        ("cart", lambda X: X.rename(columns={"a": "A"}), "lacks the model's column 'a'; did you mean 'A'"),
        ("cart", lambda X: X.to_numpy()[:, :2], "has 2 columns, but the model expects 3"),
        ("cart", lambda X: X[:0], "empty"),
        ("histogram", lambda X: X.assign(colour=1).to_numpy(float), "'colour' holds numbers, but .* words"),
        (
            "xgboost",
            lambda X: X.assign(colour="Red"),
            "'Red', which the model has not seen; did you mean 'red'",
        ),
    ],
)
def test_bad_rows_name_the_cause(family, spoil, cause):
    model, X, _ = fitted(family, 0)
    with pytest.raises(ValueError, match=cause):
        as_ensemble(model, X).predict(spoil(X))

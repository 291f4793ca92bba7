"""Pipelines and wrappers, against their own predict."""

import pickle

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from imblearn.pipeline import make_pipeline as with_sampler
from imblearn.under_sampling import RandomUnderSampler
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer
from sklearn.compose import make_column_transformer as by_column
from sklearn.decomposition import PCA, KernelPCA
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline

import treeproof
from engine.tests.support import brute
from engine.tests.support.models import COLOURS, FAMILIES, LGB, fitted, table
from treeproof import Ball, Box, Rules, as_ensemble, verify

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NUMBERS = ["a", "b", "n"]
FRONTS = {
    "usual": lambda: by_column(
        (make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler()), NUMBERS),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder(drop="first")), ["colour"]),
    ),
    "float32": lambda: by_column(
        (make_pipeline(pre.RobustScaler(), SimpleImputer(strategy="median")), ["b"]),
        (make_pipeline(SimpleImputer(), pre.MinMaxScaler((-1, 3), clip=True)), ["a"]),
        (pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=9), [1]),
        remainder="passthrough",
    ),
    "sparse": lambda: by_column(
        (pre.MaxAbsScaler(), ["a", "b"]),
        (pre.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=4), ["colour"]),
        remainder="passthrough",
        sparse_threshold=1,
    ),
    "zero_is_imputed": lambda: ColumnTransformer(
        [
            ("zero", make_pipeline(SimpleImputer(missing_values=0, fill_value=2, strategy="constant")), ["n"]),
            ("rest", "passthrough", ["a", "b"]),
            ("again", pre.StandardScaler(), ["n"]),
        ],
        transformer_weights={"rest": 0.3},
    ),
    "native": lambda: by_column(
        (pre.StandardScaler(), ["a", "b"]), remainder="passthrough", verbose_feature_names_out=False
    ).set_output(transform="pandas"),
}
CASES = [
    *(("usual", family) for family in ("forest", "adaboost", "boosting", "xgboost", "lightgbm_zero")),
    *(("float32", family) for family in ("cart", "histogram", "lightgbm", "xgboost")),
    *(("sparse", family) for family in ("xgboost", "lightgbm", "xgboost_zero")),
    *(("zero_is_imputed", family) for family in ("shallow_forest", "xgboost")),
    *(("native", family) for family in ("histogram", "xgboost", "lightgbm")),
]


def pipeline(front, family, classes=2):
    X, y = table(1, classes, missing=True, categories=True)
    X = X.assign(b=X.b + np.float32(0.7) * (front != "sparse"))
    return make_pipeline(FRONTS[front](), FAMILIES[family][0](0)).fit(X, y), X, y


@pytest.mark.sweep
@pytest.mark.parametrize(("front", "family"), CASES)
def test_a_pipeline_agrees_with_its_own_predict_on_and_beside_every_threshold(front, family):
    model, X, _ = pipeline(front, family, classes=3 if family in ("forest", "lightgbm") else 2)
    ensemble, rng = as_ensemble(model, X), np.random.default_rng(0)
    assert scipy.sparse.issparse(model[0].transform(X)) == (front == "sparse")
    points = [X]
    for name, values in brute.candidates(ensemble, X).items():
        rows = X.sample(12 * len(values), replace=True, random_state=rng)
        points.append(rows.assign(**{name: np.repeat(values, 12)}))
    points = pd.concat(points).astype(X.dtypes)
    assert len(points) > 3 * len(X)
    assert (ensemble.predict(points) == model.predict(points)).all()
    np.testing.assert_allclose(ensemble.predict_proba(points), model.predict_proba(points), atol=1e-6)


@pytest.mark.parametrize(("front", "family"), CASES[::3])
def test_verdicts_are_those_of_trying_every_cell_through_the_pipeline(front, family, monkeypatch):
    model, X, y = pipeline(front, family)
    ensemble, X, y = as_ensemble(model, X), X[:10], y[:10]
    monkeypatch.setattr(brute, "as_ensemble", lambda *_: ensemble)
    ranges = {"a": (-0.3, 0.25), "b": (0, 0.4), "n": (-1, 1), "colour": ["red", "green"]}
    report = treeproof.verify(model, X, y, Box(ranges))
    assert ((report.verdict != "robust") == brute.breaks_in_box(model, X, y, ranges)).all()
    broken = report.verdict == "vulnerable"
    assert broken.any() and "unknown" not in report.verdict
    assert (model.predict(report.examples) != y)[broken].all()
    assert report.examples.dtypes.equals(X.dtypes)


def test_rules_and_distances_are_in_raw_units(monkeypatch):
    model, X, y = pipeline("usual", "shallow_forest")
    ensemble, X, y = as_ensemble(model, X), X[:8], y[:8]
    monkeypatch.setattr(brute, "as_ensemble", lambda *_: ensemble)
    rules = brute.random_rules(np.random.default_rng(3), categories=True)
    verdict = treeproof.verify(ensemble, X, y, Rules([brute.as_written(rule) for rule in rules], 3)).verdict
    assert ((verdict != "robust") == brute.breaks_by_rules(model, X, y, rules, 3)).all()
    least = brute.nearest(model, X, dict.fromkeys(NUMBERS, 1))["inf"]
    np.testing.assert_allclose(treeproof.min_distance(ensemble, X).upper, least, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_arrays_keep_their_own_arithmetic(dtype):
    rng = np.random.default_rng(0)
    X = (rng.normal(0, 300, (80, 2)) + 1000).astype(dtype)
    model = make_pipeline(pre.StandardScaler(), "passthrough", FAMILIES["lightgbm"][0](0))
    model.fit(X, X[:, 0] + rng.normal(0, 200, 80) > X[:, 1])
    nearest = treeproof.min_distance(model, X)
    assert (nearest.lower == nearest.upper).all() and nearest.examples.dtype == dtype
    assert (model.predict(nearest.examples) != model.predict(X)).all()
    closer = treeproof.verify(model, X[:1], model.predict(X[:1]), treeproof.Ball(nearest.upper[0] * (1 - 1e-9)))
    assert closer.verdict.tolist() == ["robust"]


def test_unseen_categories_and_gaps_are_refused_only_where_the_pipeline_refuses_them():
    model, X, _ = pipeline("sparse", "xgboost")
    new = X.assign(colour=["pink", *X.colour[1:]])
    assert (as_ensemble(model).predict(new) == model.predict(new)).all()
    with pytest.raises(ValueError, match="'pink', which the model has not seen"):
        as_ensemble(pipeline("usual", "cart")[0]).predict(new)
    with pytest.raises(ValueError, match="'n' has missing values"):
        as_ensemble(pipeline("zero_is_imputed", "cart")[0]).predict(X.assign(n=np.nan))


def test_dropped_columns_may_be_absent_and_numbers_may_be_categories():
    X, y = table(0)
    X["name"] = [f"person {i}" for i in X.index]
    front = by_column((pre.OneHotEncoder(), ["n"]), ("passthrough", ["a"]))
    model = with_sampler(front, RandomUnderSampler(random_state=0), FAMILIES["cart"][0](0)).fit(X, y)
    for given in (X, X[["n", "a"]]):
        assert (pickle.loads(pickle.dumps(as_ensemble(model, given))).predict(given) == model.predict(X)).all()
    flipped = np.any([model.predict(X.assign(n=n)) != y for n in (X.n, 3)], axis=0)
    assert ((treeproof.verify(model, X, y, Box({"n": [3]})).verdict != "robust") == flipped).all()


def test_codes_from_an_encoder_may_be_the_models_categories():
    X, y = table(2, categories=True)
    front = by_column((pre.OrdinalEncoder(categories=[COLOURS[::-1]]), ["colour"]), remainder="passthrough")
    model = make_pipeline(front, lgb.LGBMClassifier(n_estimators=8, cat_smooth=0, **LGB))
    model.fit(X, y, lgbmclassifier__categorical_feature=[0])
    assert as_ensemble(model[-1]).columns[0].categories
    np.testing.assert_allclose(as_ensemble(model, X).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("family", ["forest", "adaboost", "boosting", "xgboost", "lightgbm"])
@pytest.mark.parametrize("positive", [0, 1])
def test_a_threshold_on_a_rows_own_response_goes_the_wrappers_way(family, positive):
    model, X, y = fitted(family, 0)
    responses = {"predict_proba": [0.25, *model.predict_proba(X)[:3, positive].tolist()]}
    if family in ("adaboost", "boosting"):
        responses["decision_function"] = ["auto", *(model.decision_function(X)[:3] * (2 * positive - 1))]
    if family == "adaboost":  # its softmax rounds otherwise than a logistic function
        responses["predict_proba"] = [0.45, 0.55]
    for method, thresholds in responses.items():
        for threshold in thresholds:
            options = {"threshold": threshold, "pos_label": positive, "response_method": method}
            wrapper = FixedThresholdClassifier(FrozenEstimator(model), **options).fit(X, y)
            ensemble = as_ensemble(wrapper, X)
            assert (ensemble.predict(X) == wrapper.predict(X)).all()
            assert (ensemble.predict_original(ensemble.read(X)) == wrapper.predict(X)).all()


def test_a_tuned_threshold_around_a_search_around_a_pipeline():
    model, X, y = pipeline("sparse", "xgboost")
    search = GridSearchCV(model, {"xgbclassifier__max_depth": [1, 2]}, cv=2)
    tuned = TunedThresholdClassifierCV(search, scoring="f1", cv=0.5, random_state=0).fit(X, y)
    assert (tuned.predict(X) != tuned.estimator_.predict(X)).any()
    report = treeproof.verify(tuned, X, y, Box({"a": (-0.5, 0.5)}))
    assert ((tuned.predict(X) != y) == (report.verdict == "misclassified")).all()
    assert ((tuned.predict(report.examples) == y) == (report.verdict == "robust")).all()


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (PCA(2), "PCA step"),
        (pre.FunctionTransformer(lambda X: X - X.mean()), "FunctionTransformer step, whose code uses `mean`"),
        (by_column((KNNImputer(), ["a", "b"])), "KNNImputer step.*Verify the rest"),
        (KernelPCA(2), "KernelPCA step, which is not known"),
    ],
)
def test_other_steps_are_refused_by_name(step, message):
    with pytest.raises(TypeError, match=message):
        verify(make_pipeline(step, FAMILIES["cart"][0](0)).fit(*table(0)), *table(0), Ball(1))


def test_models_that_cannot_predict_are_refused():
    with pytest.raises(ValueError, match="not fitted"):
        as_ensemble(make_pipeline(pre.StandardScaler(), FAMILIES["cart"][0](0)))
    with pytest.raises(ValueError, match="refit=False"):
        as_ensemble(GridSearchCV(FAMILIES["cart"][0](0), {}, cv=2, refit=False).fit(*table(0)))

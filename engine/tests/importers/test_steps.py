"""Steps on one column at a time, against the pipeline's own predict on every whole number in reach."""

import category_encoders as ce
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from feature_engine import creation, discretisation, encoding, imputation, outliers, scaling, transformation, wrappers
from sklearn import feature_selection as fs
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier

from engine.tests.support.built import bins
from engine.tests.support.models import LGB
from treeproof import Ball, Box, Changes, as_ensemble, attacks, cheapest, min_distance, verify
from treeproof.importers.pipelines import category_encoders_steps as category_encoders
from treeproof.importers.pipelines import feature_engine_steps as feature_engine
from treeproof.importers.pipelines import sklearn_steps as preprocessing

# The steps are tried outside their domains, and on columns that do not suit them.
pytestmark = pytest.mark.filterwarnings(
    "ignore:(invalid value|divide by zero) encountered",
    "ignore:Could not infer format",
    "ignore:No categorical columns found",
    "ignore:Bins whose width",
    "ignore::treeproof.ThreatWarning",
)
JOBS = ["clerk", "cook", "judge", "nurse", "pilot"]


def people(rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"n": rng.integers(1, 40, rows), "m": rng.integers(1, 9, rows), "job": rng.choice(JOBS, rows)})
    score = np.sin(X.n / 3) + X.m / 4 + X.job.isin(["cook", "pilot"]) + rng.normal(0, 0.4, rows)
    return X.astype({"job": object}), (score > score.median()).to_numpy().astype(int)


def on_numbers(*steps, model=None):
    front = make_column_transformer((make_pipeline(*steps), ["n", "m"]), (pre.OrdinalEncoder(), ["job"]))
    return make_pipeline(
        front, lgb.LGBMClassifier(n_estimators=8, learning_rate=0.5, **LGB) if model is None else model
    )


def check_against_enumeration(model, X, down=4, jobs=("cook", "judge")):
    """A point that the pipeline refuses is no attack."""
    X, threat = X[:25], Box({"n": (-down, 4), "job": list(jobs)})
    own, breaks = model.predict(X), np.zeros(len(X), bool)
    for value in range(X.n.min() - down, X.n.max() + 5):
        near = ((X.n - down <= value) & (value <= X.n + 4)).to_numpy()
        points = pd.concat([X.assign(n=value), *(X.assign(n=value, job=job) for job in jobs)]).astype(X.dtypes)
        try:
            breaks |= near & (model.predict(points).reshape(-1, len(X)) != own).any(axis=0)
        except ValueError:
            assert value <= 0
    report = verify(model, X, None, threat)
    assert report.verdict.tolist() == np.where(breaks, "vulnerable", "robust").tolist()
    assert ((model.predict(report.examples) != own) == breaks).all() and breaks.any()


ON_NUMBERS = [
    [pre.FunctionTransformer(np.log)],
    [pre.FunctionTransformer(np.sqrt), SimpleImputer()],
    [pre.FunctionTransformer(np.clip, kw_args={"a_min": 3, "a_max": 30})],
    [pre.FunctionTransformer(lambda X: np.log(X + 1))],
    [pre.FunctionTransformer(lambda X: -((X - 20) ** 2))],
    [pre.FunctionTransformer(lambda X: X % 7)],
    [pre.PowerTransformer("box-cox")],
    [pre.RobustScaler(), pre.PowerTransformer()],
    [pre.QuantileTransformer(n_quantiles=20)],
    [bins(6, "onehot")],
    [bins(6), pre.TargetEncoder()],
    [pre.Binarizer(threshold=5)],
    [pre.SplineTransformer(3, 2)],
    [pre.MinMaxScaler(), pre.OneHotEncoder(handle_unknown="ignore")],
    [pre.FunctionTransformer(lambda X: X - 3), SimpleImputer(missing_values=4, add_indicator=True)],
    [make_union(pre.FunctionTransformer(np.negative), MissingIndicator(missing_values=5))],
    [transformation.LogCpTransformer(C=2)],
    [transformation.BoxCoxTransformer()],
    [transformation.PowerTransformer()],
    [transformation.ReciprocalTransformer()],
    [scaling.MeanNormalizationScaler(), transformation.YeoJohnsonTransformer()],
    [outliers.Winsorizer("quantiles", "both", 0.15, add_indicators=True)],
    [outliers.ArbitraryOutlierCapper({"n": 30})],
    [discretisation.DecisionTreeDiscretiser(regression=False, scoring="roc_auc")],
    [discretisation.EqualFrequencyDiscretiser(q=4, return_object=True), encoding.WoEEncoder()],
    [discretisation.EqualWidthDiscretiser(bins=5, return_boundaries=True), ce.TargetEncoder()],
    [creation.CyclicalFeatures()],
    [wrappers.SklearnTransformerWrapper(pre.QuantileTransformer(n_quantiles=9), ["n"])],
]


@pytest.mark.sweep
@pytest.mark.parametrize("steps", ON_NUMBERS, ids=lambda steps: "-".join(type(step).__name__ for step in steps))
def test_a_step_on_numbers(steps):
    X, y = people()
    check_against_enumeration(on_numbers(*steps).fit(X, y), X)


ENCODERS = [
    *(getattr(ce, f"{name}Encoder") for name in category_encoders.ENCODERS.split() if hasattr(ce, f"{name}Encoder")),
    *(getattr(encoding, name) for name in feature_engine.KINDS if name.endswith("Encoder") and "Rare" not in name),
]


@pytest.mark.sweep
@pytest.mark.parametrize("kind", ENCODERS, ids=lambda kind: f"{kind.__module__.split('.')[0]}.{kind.__name__}")
def test_each_encoder_of_the_two_libraries(kind):
    (X, y), settings = people(), {"HashingEncoder": {"max_process": 1}, "DecisionTreeEncoder": {"regression": False}}
    model = make_pipeline(kind(**settings.get(kind.__name__, {})), DecisionTreeClassifier(max_depth=5, random_state=0))
    check_against_enumeration(model.fit(X, y), X)


@pytest.mark.sweep
@pytest.mark.parametrize("kind", preprocessing.SELECTORS, ids=lambda kind: kind.__name__)
def test_each_selector(kind):
    (X, y), tree = people(), DecisionTreeClassifier(max_depth=4, random_state=0)
    selector = kind(tree) if "estimator" in kind.__init__.__code__.co_varnames else kind()
    front = make_column_transformer((pre.OneHotEncoder(sparse_output=False), ["job"]), remainder="passthrough")
    for name, value in {"k": 5, "percentile": 70, "param": 70, "n_features_to_select": 5, "threshold": 0.01}.items():
        selector.set_params(**{name: value} if name in selector.get_params() else {})
    check_against_enumeration(make_pipeline(front, selector, tree).fit(X, y), X)


@pytest.mark.parametrize("trees", [RandomForestClassifier(5, max_depth=5), GradientBoostingClassifier(n_estimators=9)])
def test_beyond_a_logarithms_domain_is_a_missing_value_or_no_attack(trees):
    """A forest takes the NaN of a negative number, and refuses the infinity of 0. The boosting refuses both."""
    X, y = people()
    model = on_numbers(pre.FunctionTransformer(np.log), model=trees.set_params(random_state=0)).fit(X, y)
    check_against_enumeration(model, X, down=30)
    best = cheapest(model, X[:40], Changes({"n": {"down": "100%", "step": 1, "unit_cost": 1}}))
    assert (best.lower == best.upper).all() and (best.examples.n > 0).all()
    with pytest.raises(ValueError, match="refuses"):
        verify(model, X.assign(n=np.where(X.index == 7, 0, X.n)), None, Box({"n": (0, 1)}))


def test_a_step_that_is_not_known_to_be_monotone_needs_values_that_can_be_listed():
    X, y = people()
    model = on_numbers(pre.FunctionTransformer(np.cos)).fit(X := X.astype({"n": float}), y)
    for ask in (lambda: verify(model, X, y, Box({"n": (0, 1)})), lambda: min_distance(model, X)):
        with pytest.raises(ValueError, match=r"'n' goes through a step that is not known to be monotone.*`step`"):
            ask()
    endless = verify(model, X, None, Box({"m": (0, 10**9)}))
    assert "robust" not in endless.verdict and "over 200,000 values" in repr(endless)
    assert attacks.Cheng().run(model, X[:9]).success.any()
    report, own = verify(model, X, None, Changes({"n": {"up": 1, "step": 0.25}})), model.predict(X)
    breaks = np.any([model.predict(X.assign(n=X.n + k / 4)) != own for k in range(5)], axis=0)
    assert report.verdict.tolist() == np.where(breaks, "vulnerable", "robust").tolist() and 0 < breaks.mean() < 1


def test_a_spike_between_any_probes_is_found_in_code_that_cannot_be_followed():
    def spiked(X):
        return np.array([[1000.0 if x == 777 else x] for x in np.ravel(X)])

    X = pd.DataFrame({"n": [0, 100, 900, 1000]})
    model = make_pipeline(pre.FunctionTransformer(spiked), DecisionTreeClassifier()).fit(X, [0, 0, 0, 1])
    for judge, first in ((model, "unknown"), (as_ensemble(model, X, trust_code=True), "robust")):
        report = verify(judge, X[:2], None, Box({"n": (0, 700)}))
        assert report.examples.n.tolist() == [0, 777] and report.verdict.tolist() == [first, "vulnerable"]


def test_whole_numbers_that_wrap_around_are_followed():
    X = pd.DataFrame({"n": np.array([3, 20, 200, 250], np.uint8)})
    model = make_pipeline(pre.FunctionTransformer(lambda X: X - 3), DecisionTreeClassifier()).fit(X, [0, 0, 1, 1])
    assert verify(model, X[:2], None, Ball(2)).verdict.tolist() == ["vulnerable", "robust"]


def test_a_function_that_steps_back_by_its_last_bit_is_followed_value_by_value(monkeypatch):
    X = np.array([[1.0], [3.0]], np.float32)
    model = make_pipeline(pre.PowerTransformer(standardize=False), DecisionTreeClassifier()).fit(X, [0, 1])
    edge = np.float32(2) + np.spacing(np.float32(2)) * np.arange(-9, 10, dtype=np.float32)[:, None]
    model[-1].tree_.threshold[0] = 2
    monkeypatch.setattr(model[0], "transform", lambda X: np.where(edge[5] == X, edge[12], X))
    assert (np.diff(model.predict(edge)) < 0).any()
    assert (as_ensemble(model, X).predict(edge) == model.predict(edge)).all()


def test_categories_that_only_the_threat_names_go_through_a_function_of_ones_own():
    X, y = people()
    words = make_pipeline(pre.FunctionTransformer(lambda X: X.replace({"pilot": "cook"})), pre.OneHotEncoder())
    front = make_column_transformer((words, ["job"]), remainder="passthrough")
    model = make_pipeline(front, DecisionTreeClassifier(max_depth=5, random_state=0)).fit(X, y)
    check_against_enumeration(model, X[X.job == "nurse"], jobs=["cook"])


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (ce.HashingEncoder(cols=["m", "job"], max_process=1), "HashingEncoder step, which mixes several columns"),
        (imputation.RandomSampleImputer(["n"]), "RandomSampleImputer step, which is not known to work on one column"),
        (creation.MathFeatures(["n", "m"], [lambda row: row.iloc[0]]), "MathFeatures step"),
    ],
)
def test_steps_that_mix_columns_or_draw_at_random_are_refused(step, message):
    X, y = people()
    with pytest.raises(TypeError, match=message):
        as_ensemble(make_pipeline(step, ce.OrdinalEncoder(), DecisionTreeClassifier()).fit(X, y), X)


def flips(model, X, threat, changed):
    """Check that the verdicts are those of these changed copies of the rows."""
    breaks = np.any([model.predict(rows) != model.predict(X) for rows in changed], axis=0)
    assert verify(model, X, None, threat).verdict.tolist() == np.where(breaks, "vulnerable", "robust").tolist()
    assert breaks.any()


def test_a_blank_from_a_formula_still_counts_when_another_column_is_listed():
    X = pd.DataFrame({"a": [5, 6, 7, 8], "n": [0, 0, 1, 0], "d": [1, 0, 1, 2]}).eval("q = n / d")
    front = pre.FunctionTransformer(lambda X: X.assign(a=X.a % 12)[["a", "q"]])
    model, X = make_pipeline(front, DecisionTreeClassifier()).fit(X, X.q.isna()), X[:1]
    ensemble = as_ensemble(model, X)
    for more in ({}, {"a": {"up": 2}}):
        threat = Changes({"d": {"down": 1}, **more}, derived={"q": "n / d"})
        assert verify(ensemble, X, None, threat).verdict == verify(model, X, None, threat).verdict == "vulnerable"


@pytest.mark.parametrize(
    ("outer", "inner", "dtype"),
    [
        (pre.FunctionTransformer(lambda X: np.sqrt(X - 3)), SimpleImputer(), float),
        (fs.VarianceThreshold(), pre.FunctionTransformer(lambda X: np.log(X + 9)), np.int32),
        (fs.VarianceThreshold(), pre.FunctionTransformer(lambda X: np.log(X + 9)), float),
    ],
)
def test_steps_around_a_calibrated_pipeline(outer, inner, dtype):
    X = pd.DataFrame({"n": np.tile(np.arange(40), 4)}, dtype=dtype)
    calibrated = CalibratedClassifierCV(make_pipeline(inner, DecisionTreeClassifier(max_depth=3)), cv=2)
    model, X = make_pipeline(outer, calibrated).fit(X, (X.n > 30) | (X.n < 3)), X.iloc[[5, 15, 28]]
    flips(model, X, Changes({"n": {"up": 5, "down": 5, "step": 1}}), [X + step for step in range(-5, 6)])


def test_int64_that_wraps_around_within_reach_is_followed():
    X = pd.DataFrame({"n": [0, 10**5, 1_500_000, 2_050_000]})
    model = make_pipeline(pre.FunctionTransformer(lambda X: X**3), DecisionTreeClassifier()).fit(X, X.n > 1e6)
    flips(model, X, Changes({"n": {"up": 10**5, "step": 50_000}}), [X + 50_000, X + 10**5])


def test_one_member_lists_a_column_that_another_encodes():
    X = pd.DataFrame({"n": np.tile(np.arange(24), 3)})
    parts = {"listed": pre.FunctionTransformer(lambda X: X % 12), "encoded": pre.OneHotEncoder()}
    members = [(name, make_pipeline(step, DecisionTreeClassifier())) for name, step in parts.items()]
    model, X = VotingClassifier(members, voting="soft", weights=[3, 1]).fit(X, X.n % 12 == 7), X[:3]
    flips(model, X, Changes({"n": {"to": [7]}}), [X.assign(n=7)])


def test_numbers_that_are_binned_into_words_stay_numbers():
    X = pd.DataFrame({"n": np.arange(60.0)})
    words = pre.FunctionTransformer(lambda X: np.where(X > 30, "high", "low"))
    model = make_pipeline(words, pre.OneHotEncoder(), DecisionTreeClassifier()).fit(X, X.n > 30)
    flips(model, X, Box({"n": (0, 0.5)}), [X + 0.5])


def test_a_step_that_writes_into_a_shared_table_is_refused():
    def writes(X):
        X["n"] = -X["n"]
        return X[["m"]]

    (X, y), union = people(), make_union(pre.FunctionTransformer(writes), pre.FunctionTransformer())
    with pytest.raises(TypeError, match="writes into a table that other steps read"):
        as_ensemble(make_pipeline(union, DecisionTreeClassifier()).fit(X[["n", "m"]], y), X[["n", "m"]])


def test_listed_numbers_in_an_array_of_objects_stay_numbers():
    X = np.array([[float(n), "cook"] for n in range(24)], object)
    cycle = make_pipeline(SimpleImputer(), pre.FunctionTransformer(np.cos))
    model = make_pipeline(make_column_transformer((cycle, [0]), (pre.OneHotEncoder(), [1])), DecisionTreeClassifier())
    model.fit(X, np.cos(np.arange(24)) > 0)
    flips(model, X, Changes({0: {"up": 1, "step": 1}}), [np.column_stack([X[:, 0] + 1, X[:, 1]])])

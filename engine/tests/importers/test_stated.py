"""A class of the user's own states its trees as `ensemble_`, and is held to that."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from treeproof import (
    Box,
    Ensemble,
    UnsupportedModelError,
    as_ensemble,
    attacks,
    check_verifiable,
    defences,
    score_range,
    verify,
)

RNG = np.random.default_rng(0)
X = pd.DataFrame({"age": RNG.integers(20, 80, 120), "cars": RNG.integers(0, 4, 120)})
y = np.where(X.age + 5 * X.cars + RNG.normal(0, 5, 120) > 58, "yes", "no")
THREAT = Box({"age": (-1, 2), "cars": (0, 1)})
TREE = DecisionTreeClassifier(max_depth=4, random_state=0)
STUMP = {"column": "age", "threshold": 50, "left": 0.2, "right": 0.9}


class OnlyLabels(ClassifierMixin, BaseEstimator):
    def __init__(self, inner=TREE):
        self.inner = inner

    def fit(self, X, y):
        self.ensemble_, self.classes_ = clone(self.inner).fit(X, y), np.unique(y)
        return self

    def predict(self, X):
        return self.ensemble_.predict(X)


class Wrapper(OnlyLabels):
    def fit(self, X, y):
        self.ensemble_ = super().fit(X, y).ensemble_
        return self

    def predict_proba(self, X):
        return self.ensemble_.predict_proba(X)


class OfArrays(ClassifierMixin, BaseEstimator):
    """It knows the names and the labels, and its booster knows neither."""

    def fit(self, X, y):
        self.feature_names_in_, (self.classes_, codes) = X.columns.to_numpy(), np.unique(y, return_inverse=True)
        self.ensemble_ = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(X.values, codes), 5)
        return self

    def predict(self, X):
        return self.classes_[1 * (self.ensemble_.predict(X[self.feature_names_in_].to_numpy()) > 0.5)]


class WithCutoff(Wrapper):
    def fit(self, X, y):
        self.tree_ = super().fit(X, y).ensemble_
        self.ensemble_ = as_ensemble(self.tree_, cutoff={"yes": 0.1})
        return self

    def predict(self, X):
        return self.classes_[1 * (self.tree_.predict_proba(X)[:, 1] >= 0.1)]


class ByHand(ClassifierMixin, BaseEstimator):
    def __init__(self, rule="age > 50"):
        self.rule = rule

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.ensemble_ = Ensemble.from_trees([STUMP], X, self.classes_, leaves="probabilities")
        return self

    def predict(self, X):
        return self.classes_[1 * X.eval(self.rule).to_numpy()]


class FarRule(Wrapper):
    """Its rule is where no probe goes."""

    def predict(self, X):
        return np.where(X.age == 1000, "no", super().predict(X))


class Restated(FarRule):
    ensemble_ = None


class OursWithRule(defences.GrootClassifier):
    def fit(self, X, y):
        return super().fit(X, y)

    def predict(self, X):
        return np.where(X.age == 1000, "no", super().predict(X))


def assert_as_brute_force(model, asked=None, rows=X):
    tries = [rows.assign(age=rows.age + a, cars=rows.cars + c) for a in range(-1, 3) for c in (0, 1)]
    holds = np.all([model.predict(Z) == y for Z in tries], axis=0)
    verdict = verify(asked or model, rows, y, THREAT).verdict
    assert ((verdict == "robust") == holds).all() and set(verdict) == {"robust", "vulnerable", "misclassified"}


@pytest.mark.filterwarnings("error:(?!.*cannot cross)")
@pytest.mark.parametrize(
    "model",
    [
        *(OnlyLabels(), Wrapper(), OfArrays(), WithCutoff(), ByHand(), Restated(), Wrapper(Wrapper())),
        Wrapper(make_pipeline(StandardScaler(), TREE)),
        Wrapper(defences.GrootClassifier(THREAT)),
        make_pipeline(StandardScaler(), OnlyLabels()),
        CalibratedClassifierCV(Wrapper(), cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_stated_model_is_verified_as_its_own_predict_answers(model):
    check_verifiable(model)
    model = clone(model).fit(X, y)
    assert_as_brute_force(model, pickle.loads(pickle.dumps(as_ensemble(model))))


def test_columns_go_by_the_names_that_the_class_knows():
    assert_as_brute_force(OfArrays().fit(X, y), rows=X[["cars", "age"]])


@pytest.mark.parametrize("rule", ["age >= 50", "age > 51", "age > 50 and cars < 3"])
def test_a_false_statement_is_refused(rule):
    with pytest.raises(ValueError, match="does not predict just as its `ensemble_` does"):
        verify(ByHand(rule).fit(X, y), X, y, THREAT)


def test_a_library_s_subclass_is_compared_with_the_trees_that_it_states():
    model = type("Mine", (DecisionTreeClassifier,), {})().fit(X, y)
    model.ensemble_ = ByHand().fit(X, y).ensemble_
    with pytest.raises(ValueError, match="does not match"):
        verify(model, X, y, THREAT)


@pytest.mark.parametrize("model", [FarRule(), Wrapper(FarRule()), OursWithRule(THREAT)], ids=repr)
def test_a_statement_covers_neither_a_subclass_nor_the_code_inside(model):
    report = verify(model.fit(X, y), X, y, THREAT)
    assert "robust" not in report.verdict and "Rule.predict is your own code" in repr(report)


@pytest.mark.parametrize("model", [FarRule(), OursWithRule(THREAT)], ids=repr)
def test_a_wrapper_that_forwards_the_attribute_states_nothing(model):
    assert "robust" not in verify(FrozenEstimator(model.fit(X, y)), X, y, THREAT).verdict


def test_a_copied_attribute_states_nothing():
    class Copy:
        def predict(self, X):
            return self.ensemble_.predict(X)

    vars(model := Copy()).update(vars(Wrapper().fit(X, y)))
    assert "robust" not in verify(model, X, y, THREAT).verdict


@pytest.mark.parametrize("step", [StandardScaler(), PCA(1)], ids=repr)
def test_an_attack_asks_a_class_itself_if_its_ensemble_is_only_a_part_of_it(step):
    class Transforms(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            self.whole_ = make_pipeline(step, clone(TREE)).fit(X, y)
            self.ensemble_, self.classes_ = self.whole_[-1], self.whole_.classes_
            return self

        def predict_proba(self, X):
            return self.whole_.predict_proba(X)

        def predict(self, X):
            return self.whole_.predict(X)

    assert attacks.Cheng(max_iter=1, random_state=0).run(Transforms().fit(X, y), X[:20]).success.all()


def test_trust_in_the_code_inside_is_kept():
    model = Wrapper(FarRule()).fit(X, y)
    model.ensemble_ = as_ensemble(model.ensemble_, trust_code=True)
    assert_as_brute_force(model)


@pytest.mark.parametrize(
    ("model", "cause"),
    [(GaussianNB(), "setting `self.ensemble_`"), (FarRule(), "`ensemble_ = None`"), (OursWithRule(THREAT), "own code")],
)
def test_what_cannot_be_verified_is_known_before_the_fit(model, cause):
    with pytest.raises(UnsupportedModelError, match=cause):
        check_verifiable(model)


def test_a_booster_with_its_own_objective_has_to_be_called_a_classifier():
    model = Wrapper().fit(X, y)
    model.ensemble_ = xgboost.train({}, xgboost.DMatrix(X, y == "yes"), 2)
    with pytest.raises(UnsupportedModelError, match=r"is a regressor.*`output`"):
        verify(model, X, y, THREAT)


def test_a_cutoff_needs_the_class_s_own_probabilities():
    with pytest.raises(ValueError, match="OnlyLabels gives none"):
        verify(OnlyLabels().fit(X, y), X, y, THREAT, cutoff=0.2)


def test_a_regressor_can_be_stated():
    class Mine(BaseEstimator):
        ensemble_ = None

        def predict(self, X):
            return self.ensemble_.predict(X)

    model = Mine()
    model.ensemble_ = DecisionTreeRegressor(max_depth=3).fit(X, X.age)
    expected = np.max([model.predict(X.assign(age=X.age + a)) for a in range(-1, 3)], axis=0)
    np.testing.assert_allclose(score_range(model, X, THREAT).upper, expected)

"""`robust_scorer`, cut-offs that name their class, and which rows `score_range` moves, against trying every change."""

import pickle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from treeproof import Box, as_ensemble, cheapest, min_distance, robust_scorer, score_range, verify
from treeproof.defences import GrootForestClassifier

RANGES, STEPS = {"n": (-1, 1)}, (0, -1, 1)
MODELS = {
    "forest": lambda: RandomForestClassifier(10, random_state=0),  # its shares tie with a cut-off of 0.3
    "lightgbm": lambda: LGBMClassifier(n_estimators=10, min_child_samples=5, n_jobs=1, verbose=-1),
    "xgboost": lambda: XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1),
    "ours": lambda: GrootForestClassifier(Box({"n": (0, 0)}), n_estimators=10, random_state=0),
}


def table(seed, starts=(5,)):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"n": rng.integers(0, 12, 200), "x": rng.normal(size=200)})
    return X, np.searchsorted(starts, X.n + 2 * X.x + rng.normal(size=200))


def reachable(model, X):
    return np.array([model.predict_proba(X.assign(n=X.n + step)) for step in STEPS]).astype(float)


@pytest.mark.parametrize("labels", [None, 0, 1])
@pytest.mark.parametrize("name", ["forest", "lightgbm"])
def test_each_metric_is_scikit_learn_s_under_the_worst_change(name, labels):
    model, (X, y), threat = MODELS[name]().fit(*table(0)), table(1), Box(RANGES, labels=labels)
    k, tried = 1 if labels is None else labels, reachable(model, X)
    worst = np.where(y == k, tried[..., k].min(axis=0), tried[..., k].max(axis=0))
    proba = worst if labels is None else np.where(y == labels, worst, tried[0, :, k])
    false, true, _ = metrics.roc_curve(y == k, proba, drop_intermediate=False)
    assert robust_scorer(threat, "recall", fpr=0.1)(model, X, y) == true[false <= 0.1].max()
    for metric, score in {
        "accuracy": metrics.accuracy_score(y == k, proba >= 0.3),
        "balanced_accuracy": metrics.balanced_accuracy_score(y == k, proba >= 0.3),
        "recall": metrics.recall_score(y == k, proba >= 0.3),
        "f1": metrics.f1_score(y == k, proba >= 0.3),
        "roc_auc": metrics.roc_auc_score(y == k, proba),
        "average_precision": metrics.average_precision_score(y == k, proba),
        "neg_log_loss": -metrics.log_loss(y == k, proba),
    }.items():
        assert robust_scorer(threat, metric, {k: 0.3})(model, X, y) == pytest.approx(score), metric
        assert robust_scorer(threat, metric, {k: 0.3}, max_nodes=0)(model, X, y) <= score + 1e-9, metric


def test_three_classes():
    model, (X, y) = MODELS["lightgbm"]().fit(*table(0, (3, 8))), table(1, (3, 8))
    tried = reachable(model, X)
    is_robust, own = (tried.argmax(axis=2) == y).all(axis=0), tried[:, np.arange(len(y)), y].min(axis=0)
    assert robust_scorer(Box(RANGES))(model, X, y) == pytest.approx(pd.Series(is_robust).groupby(y).mean().mean())
    assert robust_scorer(Box(RANGES), "neg_log_loss")(model, X, y) == pytest.approx(np.log(own).mean())
    assert robust_scorer(Box(RANGES), "recall", pos_label=2)(model, X, y) == is_robust[y == 2].mean()
    for metric in ("recall", "f1", "roc_auc"):
        with pytest.raises(ValueError, match="two classes"):
            robust_scorer(Box(RANGES), metric)(model, X, y)


def test_a_search_for_a_rare_class_does_not_pick_the_model_that_catches_nothing():
    X = pd.DataFrame({"n": np.tile(np.arange(40), 6)})
    y = X.n >= 37  # an attacker takes two of these three values across the split, and two of the others
    sizes = {"min_samples_split": [1000, 2]}
    assert DummyClassifier().fit(X, y).score(X, y) > 0.85

    def chosen(**options):
        search = GridSearchCV(DecisionTreeClassifier(random_state=0), sizes, cv=3)
        return search.set_params(scoring=robust_scorer(Box({"n": (-2, 2)}), **options)).fit(X, y).best_estimator_

    assert chosen().predict(X).any() and not chosen(metric="accuracy").predict(X).any()


def test_a_scorer_that_was_pickled_without_a_metric_keeps_to_accuracy():
    model, (X, y), scorer = MODELS["lightgbm"]().fit(*table(0)), table(1), robust_scorer(Box(RANGES))
    del scorer.keywords["metric"]
    assert pickle.loads(pickle.dumps(scorer))(model, X, y) == verify(model, X, y, Box(RANGES)).robust_accuracy[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "auc"}, "roc_auc"),
        ({"fpr": 0.1}, "needs the `metric` recall"),
        ({"metric": "recall", "fpr": 5}, "share from 0 to 1"),
        ({"metric": "recall", "fpr": 0.1, "cutoff": 0.2}, "one or the other"),
    ],
)
def test_wrong_options_are_refused_before_any_search(options, cause):
    with pytest.raises(ValueError, match=cause):
        robust_scorer(Box(RANGES), **options)


@pytest.mark.parametrize("k", [0, 1])
@pytest.mark.parametrize("name", MODELS)
def test_a_cutoff_can_name_either_class(name, k):
    model, (X, y), cutoff = MODELS[name]().fit(*table(0)), table(1), {k: 0.3}
    tried = reachable(model, X)[..., k]
    answers = np.where(tried >= 0.3, k, 1 - k)
    can_change = (answers != answers[0]).any(axis=0)
    assert (as_ensemble(model, cutoff=cutoff).predict(X) == answers[0]).all()
    assert ((verify(model, X, y, Box(RANGES), cutoff=cutoff).verdict == "robust") == (answers == y).all(axis=0)).all()
    assert (np.isfinite(cheapest(model, X, Box(RANGES), cutoff=cutoff).upper) == can_change).all()
    assert ((min_distance(model, X, scale={"n": 1, "x": 0}, cutoff=cutoff).upper <= 1) == can_change).all()

    threat = Box(RANGES, labels=k)
    for given, moves in (({}, True), ({"y": y}, y == k), ({"cutoff": cutoff}, answers[0] == k)):
        span = score_range(model, X, threat, label=k, **given)
        np.testing.assert_allclose(span.lower, np.where(moves, tried.min(axis=0), tried[0]), atol=1e-6)
        np.testing.assert_allclose(span.upper, np.where(moves, tried.max(axis=0), tried[0]), atol=1e-6)


@pytest.mark.parametrize(
    ("cutoff", "cause"), [({2: 0.3}, "classes are"), ({0: 0.3, 1: 0.7}, "one class"), ({0: 30}, "between 0 and 1")]
)
def test_a_wrong_cutoff_is_named(cutoff, cause):
    with pytest.raises(ValueError, match=cause):
        verify(MODELS["lightgbm"]().fit(*table(0)), *table(1), Box(RANGES), cutoff=cutoff)

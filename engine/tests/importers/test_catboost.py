"""CatBoost against its own predict: counters and their combinations, options, and files."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
import skops.io
from catboost import CatBoost, CatBoostClassifier, CatBoostRegressor, Pool
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import treeproof
from engine.tests.support.built import CATBOOST
from engine.tests.support.methods import lagrangian_only, unfolded
from treeproof import Box, Changes, as_ensemble, verify
from treeproof.exact.driver import solver

LEVELS = {"job": list("pqrstu"), "town": [3, 10, 25, 70, 99], "flag": ["no", "yes"], "grade": list("abcd")}


def table(rows=600, classes=2):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(levels, rows) for name, levels in LEVELS.items()}).assign(
        n=rng.integers(0, 6, rows)
    )
    X = X.assign(x=np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows))).astype({"job": object})
    y = ((X.job < "s") ^ (X.town > 20) ^ (X.n > 2)) * 1 + ((X.flag == "no") ^ (X.grade < "c") ^ (X.x.fillna(2) > 0))
    return X, y.to_numpy() % classes


def trained(kind=CatBoostClassifier, classes=2, **settings):
    X, y = table(classes=classes)
    defaults = {"iterations": 30, "depth": 5, "learning_rate": 0.3, "max_ctr_complexity": 4, "cat_features": [*LEVELS]}
    return kind(**CATBOOST | defaults | settings).fit(X, y), X


@pytest.fixture(scope="module")
def usual():
    return trained()


def everything(X):
    """Every combination of the categories, and of one that the model has not seen."""
    levels = LEVELS | {"job": [*LEVELS["job"], "new"], "n": range(6), "x": [-1.0, 0.1, np.nan, 3.5e38]}
    return pd.DataFrame(itertools.product(*levels.values()), columns=list(levels)).astype(X.dtypes)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"classes": 3},
        {"classes": 3, "loss_function": "MultiClassOneVsAll"},
        {"nan_mode": "Max", "one_hot_max_size": 4},
        {"grow_policy": "Lossguide"},
        {"grow_policy": "Depthwise", "classes": 3},
        {"simple_ctr": ["BinarizedTargetMeanValue", "Counter"], "combinations_ctr": ["Buckets:Prior=0.3"]},
        {"boost_from_average": True, "model_shrink_rate": 0.1, "loss_function": "CrossEntropy"},
    ],
    ids=str,
)
def test_every_combination_gets_the_models_own_probabilities(settings):
    model, X = trained(**settings)
    ensemble, Z = as_ensemble(model), everything(X)
    np.testing.assert_allclose(ensemble.predict_proba(Z), model.predict_proba(Z), 1e-12, 1e-15)
    np.testing.assert_array_equal(ensemble.predict(Z), model.predict(Z).ravel())


@pytest.mark.parametrize("loss", ["RMSE", "Poisson", "Tweedie:variance_power=1.5", "Quantile:alpha=0.3"])
def test_a_regressor_has_its_link(loss):
    model, X = trained(CatBoostRegressor, 3, loss_function=loss, iterations=10)
    np.testing.assert_allclose(as_ensemble(model).predict(everything(X)), model.predict(everything(X)), 1e-12, 1e-14)


def test_a_threshold_a_scale_and_the_plain_class():
    model, X = trained(iterations=8)
    ensemble, threat = as_ensemble(model, X), Box({"n": (0, 1)})
    model.set_probability_threshold(0.6)
    model.set_scale_and_bias(1.5, 0.2)
    np.testing.assert_array_equal(as_ensemble(model).predict(X), model.predict(X))
    with pytest.raises(ValueError, match="refitted or changed"):
        verify(ensemble, X, None, threat)
    plain = CatBoost(CATBOOST | {"iterations": 8, "loss_function": "Logloss"}).fit(
        Pool(*table(), cat_features=[*LEVELS])
    )
    report = verify(plain, X, None, threat)
    assert (((plain.predict(report.examples) > 0) != (plain.predict(X) > 0)) == (report.verdict == "vulnerable")).all()


@pytest.mark.parametrize("is_lagrangian", [False, True])
@pytest.mark.parametrize("cap", [1, 2])
def test_verdicts_where_combined_columns_move_together(usual, cap, is_lagrangian):
    model, X = usual
    ensemble = as_ensemble(model, X)
    moves = {"job": ["p", "q"], "town": [3, 10], "grade": ["a", "b"], "n": [0, 1]}
    X, threat = X[:40], Changes({name: {"to": values} for name, values in moves.items()}, max_changes=cap)
    own, least = model.predict_proba(X)[:, 1], []
    for names in itertools.combinations(moves, cap):
        for values in itertools.product(*([*moves[name], None] for name in names)):
            changed = {name: value for name, value in zip(names, values, strict=True) if value is not None}
            least.append(model.predict_proba(X.assign(**changed))[:, 1])
    with lagrangian_only(is_lagrangian), unfolded(cap == 2):
        report, span = verify(ensemble, X, None, threat), treeproof.score_range(ensemble, X, threat)
    breaks = ((np.array(least) > 0.5) != (own > 0.5)).any(axis=0)
    assert report.verdict.tolist() == np.where(breaks, "vulnerable", "robust").tolist() and 0 < breaks.mean() < 1
    np.testing.assert_allclose([span.lower, span.upper], [np.min(least, axis=0), np.max(least, axis=0)], 1e-12)


def test_a_row_that_reaches_too_many_leaves_is_unknown(usual, monkeypatch):
    model, X = usual
    monkeypatch.setattr(solver, "LONGEST_TRAIL", 200)
    with unfolded():
        report = verify(model, X[:30], None, Box(LEVELS), n_jobs=1)
    assert set(report.verdict) == {"unknown"} and all("more leaves" in reason for reason in report.reason)


def test_a_threat_may_name_a_category_that_only_the_training_rows_had(usual):
    model, X = usual
    X = X[X.job == "p"]
    report = verify(model, X, None, Box({"job": ["u"]}))
    assert ((model.predict(X.assign(job="u")) != model.predict(X)) == (report.verdict == "vulnerable")).all()
    with pytest.raises(ValueError, match="no category 'z'"):
        verify(model, X, None, Box({"job": ["z"]}))


@pytest.mark.sweep
@pytest.mark.parametrize("kind", [CatBoostClassifier, CatBoostRegressor])
@pytest.mark.parametrize("form", ["cbm", "json", "skops"])
def test_files(kind, form, tmp_path):
    model, X = trained(kind, 3, iterations=5)
    skops.io.dump(model, tmp_path / "saved") if form == "skops" else model.save_model(tmp_path / "saved", format=form)
    loaded = treeproof.load_model(tmp_path / "saved")
    assert type(loaded) is kind
    np.testing.assert_allclose(as_ensemble(loaded).predict(X), model.predict(X).ravel(), 1e-12, 1e-14)


@pytest.mark.parametrize(
    ("damage", "error"),
    [
        (lambda m: m["oblivious_trees"][0]["splits"][0].update(split_index=10**6), "a split's number is out of range"),
        (lambda m: m["oblivious_trees"][1]["leaf_values"].pop(), "lacks some of its leaves"),
        (lambda m: m["features_info"]["ctrs"][0]["elements"][0].update(cat_feature_index=9), "a counter's column"),
        (lambda m: m["features_info"]["float_features"].pop(0), "misnumbered"),
        (lambda m: m["ctr_data"].clear(), "it lacks"),
        (lambda m: m["features_info"]["ctrs"][0].update(decay=1), "the field 'decay'"),
    ],
)
def test_a_damaged_json_file_is_an_error(usual, damage, error, tmp_path):
    usual[0].save_model(path := tmp_path / "model.json", format="json")
    damage(saved := json.loads(path.read_text()))
    path.write_text(json.dumps(saved))
    with pytest.raises((ValueError, TypeError), match=error):
        treeproof.load_model(path)


def test_a_cut_binary_file_is_an_error(usual, tmp_path):
    usual[0].save_model(path := tmp_path / "model.cbm")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="damaged or cut short"):
        treeproof.load_model(path)


def test_several_targets_and_too_many_combinations_are_refused(usual, monkeypatch):
    X, y = table()
    several = CatBoostRegressor(2, loss_function="MultiRMSE", **CATBOOST).fit(X[["n"]], np.c_[y, y])
    with pytest.raises(TypeError, match="2 outputs"):
        as_ensemble(several)
    monkeypatch.setattr("treeproof.importers.libraries.catboost.MAX_COMBINATIONS", 20)
    with pytest.raises(TypeError, match="max_ctr_complexity=1"):
        as_ensemble(*usual)


def test_a_step_in_front_of_a_vote_in_which_only_catboost_takes_a_number_for_a_category():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=300), "k": rng.integers(5, size=300)})
    y = X.a + 2 * X.k.isin([1, 3]) > 1
    cat = CatBoostClassifier(iterations=8, cat_features=(1,), one_hot_max_size=9, verbose=0, allow_writing_files=False)
    vote = VotingClassifier([("cat", cat), ("tree", DecisionTreeClassifier(max_depth=2))], voting="soft")
    model = make_pipeline(FunctionTransformer(lambda X: X.assign(a=2 * X.a)), vote).fit(X, y)
    rows = X[X.k == 0]
    breaks = model.predict(rows.assign(k=3)) != model.predict(rows)
    verdict = verify(model, rows, None, Changes({"k": {"to": [3]}})).verdict
    assert (verdict == np.where(breaks, "vulnerable", "robust")).all() and breaks.any()

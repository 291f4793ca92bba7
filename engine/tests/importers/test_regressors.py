"""Regressors and bare boosters: `score_range` and a tolerance, against every point in reach."""

import lightgbm as lgb
import numpy as np
import pytest
import skops.io
import xgboost as xgb
from catboost import CatBoostRegressor
from sklearn import ensemble as sk
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import treeproof
from engine.tests.support import brute
from engine.tests.support.built import CATBOOST
from engine.tests.support.methods import lagrangian_only
from engine.tests.support.models import LGB, XGB, fitted, table
from treeproof import Box, as_ensemble, score_range, verify

RANGES = {"a": (-0.5, 0.25), "b": (0, 0.4), "n": (-1, 1)}
TREE = DecisionTreeRegressor(max_depth=3, random_state=0)
XGBOOST = ["reg:squarederror", "count:poisson", "reg:gamma", "reg:tweedie", "reg:absoluteerror", "reg:logistic"]
REGRESSORS = [
    TREE,
    sk.RandomForestRegressor(4, max_depth=4, random_state=0, n_jobs=2),
    sk.ExtraTreesRegressor(3, max_depth=3, random_state=0),
    sk.BaggingRegressor(TREE, 3, max_features=2, random_state=0),
    sk.BaggingRegressor(lgb.LGBMRegressor(n_estimators=3, **LGB), 2, max_features=2, random_state=0),
    sk.AdaBoostRegressor(n_estimators=7, random_state=0),
    sk.GradientBoostingRegressor(loss="huber", n_estimators=6),
    *(
        sk.HistGradientBoostingRegressor(loss=loss, max_iter=5, min_samples_leaf=5)
        for loss in ("squared_error", "poisson", "gamma")
    ),
    *(xgb.XGBRegressor(objective=name, n_estimators=5, **XGB) for name in XGBOOST),
    *(
        lgb.LGBMRegressor(objective=name, n_estimators=5, **LGB)
        for name in ("l1", "poisson", "gamma", "tweedie", "xentropy")
    ),
    lgb.LGBMRegressor(reg_sqrt=True, n_estimators=5, **LGB),
    CatBoostRegressor(6, depth=3, loss_function="Poisson", **CATBOOST),
    sk.VotingRegressor(
        [("tree", TREE), ("claims", xgb.XGBRegressor(objective="count:poisson", n_estimators=4, **XGB))], weights=[1, 3]
    ),
    TransformedTargetRegressor(TREE, func=np.log1p, inverse_func=np.expm1),
    TransformedTargetRegressor(TREE, transformer=StandardScaler()),
]


def amounts():
    X, y = table(0, classes=5)
    return X, (y + np.random.default_rng(0).random(len(y))) / 5


def extremes(model, predict, X):
    """Each row's least and greatest prediction in the box."""
    values, found = brute.candidates(model, X), []
    for i in range(len(X)):
        own = {name: X[name].iloc[i] for name in X}
        near = {
            n: [x, *(v for v in values[n] if float(x) + RANGES[n][0] <= float(v) <= float(x) + RANGES[n][1])]
            for n, x in own.items()
        }
        found.append(np.quantile(predict(brute.grid(X, near)).astype(float), [0, 1]))
    return np.array(found).T


@pytest.mark.sweep
@pytest.mark.parametrize("model", REGRESSORS, ids=lambda model: type(model).__name__)
def test_ranges_and_verdicts_are_those_of_enumeration(model, tmp_path):
    X, y = amounts()
    skops.io.dump(model.fit(X, y), tmp_path / "model.skops")
    X, y = brute.on_thresholds(model, X[:14], 0), y[:14]
    (least, most), own = extremes(model, model.predict, X), model.predict(X).astype(float)
    span = score_range(treeproof.load_model(tmp_path / "model.skops"), X, Box(RANGES))
    np.testing.assert_allclose([span.lower, span.upper], [least, most], 1e-6)
    np.testing.assert_allclose(model.predict(span.upper_examples), most, 1e-6)
    rough = score_range(model, X, Box(RANGES), max_nodes=0)
    assert (rough.lower <= least + 1e-12).all() and (most <= rough.upper + 1e-12).all()

    for turn, (truth, centre) in enumerate([(None, own), (y, y)]):
        reach = np.maximum(most - centre, centre - least)
        for tolerance in (np.median(reach) * 0.999, reach * np.resize([0.999, 1.001], len(X)) + 1e-5):
            with lagrangian_only(turn):
                report = verify(model, X, truth, Box(RANGES), tolerance=tolerance)
            cases = [abs(own - centre) > tolerance, reach > tolerance], ["misclassified", "vulnerable"]
            assert report.verdict.tolist() == np.select(*cases, "robust").tolist()
            assert ((abs(model.predict(report.examples) - centre) > tolerance) == (reach > tolerance)).all()
    np.testing.assert_allclose(report.to_frame()["prediction_after"], model.predict(report.examples), 1e-6)


def test_a_move_of_exactly_the_tolerance_is_not_more_than_it():
    model, threat = DecisionTreeRegressor().fit([[0], [2], [4]], [-1, 0, 3]), Box({0: (-2, 2)})
    for tolerance, expected in ((0, "vvv"), (1, "rvv"), (np.nextafter(3, 0), "rvv"), (3, "rrr")):
        assert (
            "".join(v[0] for v in verify(model, [[0], [2], [4]], None, threat, tolerance=tolerance).verdict) == expected
        )


def test_a_question_for_the_other_kind_of_model_is_refused():
    (X, y), threat, classifier = amounts(), Box(RANGES), fitted("boosting", 0)[0]
    model = TREE.fit(X, y)
    for ask in (lambda: verify(model, X, y, threat), lambda: treeproof.cheapest(model, X, threat)):
        with pytest.raises(TypeError, match=r"regressor.*score_range.*tolerance"):
            ask()
    for options, message in [
        ({"model": classifier}, "for a regressor"),
        ({"tolerance": -1}, "at least 0"),
        ({"tolerance": [1, 2]}, "one for each of the 90 rows"),
        ({"y": np.full(90, np.nan)}, "y is a finite number"),
        ({"threat": Box(RANGES, labels=[1])}, "names labels"),
        ({"goal": 1}, "for a classifier"),
    ]:
        with pytest.raises(ValueError, match=message):
            verify(**{"model": model, "X": X, "y": None, "threat": threat, "tolerance": 1} | options)
    with pytest.raises(TypeError, match="not known to rise"):
        as_ensemble(TransformedTargetRegressor(TREE, func=np.sqrt, inverse_func=np.square).fit(X, y))


def logistic_loss(margins, rows):
    chance = 1 / (1 + np.exp(-margins))
    return chance - rows.get_label(), chance * (1 - chance)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_custom_objective_is_a_classifier_or_a_regressor_as_the_question_needs(library, tmp_path):
    X, y = table(0)
    if library == "xgboost":
        booster = xgb.train({"max_depth": 3, "nthread": 1}, xgb.DMatrix(X, y), 5, obj=logistic_loss)
    else:
        booster = lgb.train(LGB | {"objective": logistic_loss}, lgb.Dataset(X, y), 5)

    def margins(Z):
        return booster.predict(xgb.DMatrix(Z) if library == "xgboost" else Z)

    booster.save_model(path := tmp_path / "model.json")
    # XGBoost records a custom objective as the squared error, and LightGBM says that it had one.
    ensemble = as_ensemble(treeproof.load_model(path), output="margin" if library == "xgboost" else None)
    (least, most), X = extremes(ensemble, margins, X[:20]), X[:20]
    assert (
        verify(ensemble, X, None, Box(RANGES)).verdict == np.where((least <= 0) & (most > 0), "vulnerable", "robust")
    ).all()
    for model in (booster, ensemble):
        np.testing.assert_allclose(score_range(model, X, Box(RANGES)).upper, most)
        moves = np.maximum(most - margins(X), margins(X) - least)
        assert ((verify(model, X, None, Box(RANGES), tolerance=0.5).verdict == "robust") == (moves <= 0.5)).all()


def test_a_custom_objective_of_several_classes():
    X, y = table(0, 3)
    rows, errors = xgb.DMatrix(X, y), lambda margins, _: (margins - np.eye(3)[y], np.ones_like(margins))
    booster = xgb.train({"max_depth": 2, "num_class": 3, "objective": "reg:squarederror"}, rows, 3, obj=errors)
    assert (as_ensemble(booster).predict(X) == booster.predict(rows, output_margin=True).argmax(axis=1)).all()


def test_a_best_iteration_that_a_bare_booster_does_not_use_gets_a_note():
    X, y = table(0)
    held_out = [(xgb.DMatrix(X[60:], y[60:]), "held_out")]
    settings = {"objective": "binary:logistic", "eta": 1, "nthread": 1}
    booster = xgb.train(
        settings, xgb.DMatrix(X[:60], y[:60]), 50, evals=held_out, early_stopping_rounds=3, verbose_eval=0
    )
    with pytest.warns(
        UserWarning, match=rf"uses all {booster.num_boosted_rounds()} rounds.*booster\[:{booster.best_iteration + 1}\]"
    ):
        assert as_ensemble(booster).n_trees == booster.num_boosted_rounds()
    assert not as_ensemble(booster[: booster.best_iteration + 1]).predictor.notes

"""HardenedClassifier, judged by trying every lie on the refitted estimator's own `predict`."""

import pickle
import pickletools

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from sklearn import config_context
from sklearn import ensemble as sk
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA, KernelPCA
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from engine.tests.support import teams
from engine.tests.support.rules import rule
from treeproof import Ball, Box, Changes, Rules, ThreatWarning, UnsupportedModelError, verify
from treeproof.defences import HardenedClassifier
from treeproof.defences.hardened import ways
from treeproof.defences.hardened.fitting import repeats

THREAT = Changes({"stated": {"up": 8}}, labels="bad")
TREE = DecisionTreeClassifier(max_depth=3, min_samples_leaf=10, random_state=0)


def loans(seed, n=800, cut=18):
    """A stated figure tells best who is bad, and can be faked. A checked one tells nearly as well."""
    rng = np.random.default_rng(seed)
    means = rng.normal(20, 4, n)
    X = pd.DataFrame({"stated": means.round().astype(int), "checked": means + rng.normal(0, 1.5, n)})
    return X, np.where(means + rng.normal(0, 1.5, n) < cut, "bad", "good")


def light(**settings):
    return lightgbm.LGBMClassifier(n_estimators=20, num_leaves=4, learning_rate=0.2, n_jobs=1, verbose=-1, **settings)


def lies(X):
    return [X.assign(stated=X["stated"] + up) for up in range(9)]


def attacked(model, X, y):
    """Balanced accuracy when every bad row tries every lie."""
    is_caught = np.all([model.predict(lie) == "bad" for lie in lies(X)], axis=0)
    return balanced_accuracy_score(y, np.where((y == "bad") & ~is_caught, "good", model.predict(X)))


def forced(way, estimator, threat=THREAT, **settings):
    """One whose scorer prefers a way, by the place of its last model in `results_`."""
    calls = iter(range(99))

    def scorer(model, X, y):
        return next(calls) == {"unhardened": 0, "anchors": 1, "worst cases": 4}[way]

    return HardenedClassifier(estimator, threat, scorer, **{"n_rounds": 4, "max_splits": 1} | settings)


@pytest.fixture(scope="module")
def hardened():
    return HardenedClassifier(light(), THREAT, n_rounds=8, max_splits=2).fit(*loans(0))


def test_the_result_is_a_clone_that_holds_and_needs_nothing_of_ours(hardened):
    model, (X, y) = hardened.estimator_, loans(1, 3000)
    assert type(model) is lightgbm.LGBMClassifier and model.get_params() == light().get_params()
    assert attacked(light().fit(*loans(0)), X, y) < 0.55 and attacked(model, X, y) > 0.78
    assert not any("treeproof" in str(argument) for _, argument, _ in pickletools.genops(pickle.dumps(model)))
    assert not hasattr(hardened.estimator, "classes_")
    assert (pickle.loads(pickle.dumps(hardened)).predict_proba(X) == model.predict_proba(X)).all()
    assert (verify(hardened, X, y, THREAT).verdict == verify(model, X, y, THREAT).verdict).all()


def test_the_results_are_those_of_rows_that_the_ways_did_not_see(hardened):
    (X, y), results, expected = loans(0), hardened.results_, []
    assert len(np.union1d(*(held for _, held in hardened.splits_))) == pytest.approx(400, abs=5)
    assert list(zip(results["way"], results["rounds"], strict=True)) == [
        ("unhardened", 0),
        ("anchors", 0),
        *(("worst cases", rounds) for rounds in (2, 4, 8)),
    ]
    for seen, held in hardened.splits_:
        assert sorted([*seen, *held]) == list(range(800))
        plain, rows = light().fit(X.iloc[seen], y[seen]), (X.iloc[held], y[held])
        expected.append([attacked(plain, *rows), plain.score(*rows), log_loss(rows[1], plain.predict_proba(rows[0]))])
    assert results.loc[0, ["score", "accuracy", "log_loss"]].tolist() == pytest.approx(np.mean(expected, axis=0))
    assert results["chosen"].tolist() == (results.index == results["score"].argmax()).tolist()


def test_a_rare_class_is_judged_by_its_ranking_and_the_plain_model_can_win():
    X, y = loans(0, 1200, cut=14)
    model = HardenedClassifier(light(), THREAT, n_rounds=0, max_splits=1).fit(X, y)
    (seen, held), proba = model.splits_[0], lambda X: plain.predict_proba(X)[:, 0]
    plain, is_bad = light().fit(X.iloc[seen], y[seen]), y[held] == "bad"
    worst = np.where(is_bad, np.min([proba(lie) for lie in lies(X.iloc[held])], axis=0), proba(X.iloc[held]))
    assert model.results_["score"][0] == pytest.approx(roc_auc_score(is_bad, worst))
    model = forced("unhardened", light(), n_rounds=0).fit(X, y)
    assert (model.predict_proba(X) == light().fit(X, y).predict_proba(X)).all()


class Unweighted(lightgbm.LGBMClassifier):
    def fit(self, X, y):
        return super().fit(X, y)


CALIBRATED = {
    "weights": light,
    "no weights": lambda: Unweighted(**light().get_params()),
    "pipeline": lambda: make_pipeline(StandardScaler(), light()),
    "calibrated": lambda: CalibratedClassifierCV(sk.ExtraTreesClassifier(10, random_state=0), cv=3),
    "calibrated once": lambda: CalibratedClassifierCV(sk.ExtraTreesClassifier(10, random_state=0), ensemble=False),
    "calibrated pipeline": lambda: CalibratedClassifierCV(make_pipeline(StandardScaler(), TREE), cv=3),
}


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("way", ["anchors", "worst cases"])
@pytest.mark.parametrize("name", CALIBRATED)
def test_each_way_keeps_the_probabilities_calibrated(name, way):
    estimator, (X, y) = CALIBRATED[name](), loans(1, 5000)
    model = forced(way, estimator, max_nodes=50).fit(*loans(0)).estimator_

    def calibration_error(model):
        proba = model.predict_proba(X)[:, 0]
        return abs(pd.Series(proba - (y == "bad")).groupby(np.floor(proba * 5)).sum()).sum() / len(y)

    assert repr(model) == repr(estimator) and roc_auc_score(y == "good", model.predict_proba(X)[:, 1]) > 0.8
    assert calibration_error(model) < calibration_error(estimator.fit(*loans(0))) + 0.04


@pytest.mark.parametrize("way", ["anchors", "worst cases"])
@pytest.mark.parametrize("name", ["weights", "no weights", "balanced", "calibrated pipeline"])
def test_weights_and_balanced_classes_shift_the_probabilities_as_they_do_without_hardening(name, way):
    (X, y), X_new = loans(0, cut=15), loans(1)[0]
    weight = np.where(y == "bad", (y == "good").sum() / (y == "bad").sum(), 1.0)
    expected = light().fit(X, y, sample_weight=weight).predict_proba(X_new)[:, 0].mean()
    estimator = light(class_weight="balanced") if name == "balanced" else CALIBRATED[name]()
    with config_context(enable_metadata_routing=True):
        model = forced(way, estimator).fit(X, y, None if name == "balanced" else weight)
    assert model.predict_proba(X_new)[:, 0].mean() == pytest.approx(expected, abs=0.07)
    assert expected > np.mean(y == "bad") + 0.08


def test_rows_of_weight_0_are_as_good_as_absent():
    X, y = loans(0, 400)
    wrong = np.append(y, ["other"] * 400)
    model = HardenedClassifier(TREE, THREAT, n_rounds=1)
    expected = model.fit(X, y).predict_proba(X)
    assert (model.fit(pd.concat([X, X]), wrong, wrong != "other").predict_proba(X) == expected).all()


def test_repeats_follow_the_weights():
    weight, rng = np.array([0.1, 0.5, 2.2, 1.2]), np.random.default_rng(0)
    counts = np.array([np.bincount(repeats(weight, rng), minlength=4) for _ in range(2000)])
    assert counts.mean(axis=0) == pytest.approx(2 * weight, abs=0.04) and abs(counts - 2 * weight).max() < 1
    assert repeats(np.array([2.0, 0, 1]), rng).tolist() == [0, 0, 2]


def test_a_large_table_is_sampled_for_the_choice_and_for_the_attacks_and_all_of_it_is_learnt(monkeypatch):
    monkeypatch.setattr(ways, "MAX_ATTACKED", 100)
    X, y = loans(0, 3000)
    model = forced("worst cases", TREE, max_rows=800).fit(X, y)
    assert sum(map(len, model.splits_[0])) < 810 and model.estimator_.tree_.n_node_samples[0] == 3000 + 4 * 100
    totals = model.estimator_.tree_.value[0, 0] * model.estimator_.tree_.weighted_n_node_samples[0]
    assert totals == pytest.approx([(y == "bad").sum(), (y == "good").sum()])


def test_the_sample_grows_until_it_has_enough_of_a_rare_class():
    X, y = loans(0, 6000, cut=13)
    ((seen, held),) = HardenedClassifier(TREE, THREAT, n_rounds=0, max_rows=100).fit(X, y).splits_
    assert (y[np.append(seen, held)] == "bad").sum() == pytest.approx(200, abs=3) and len(seen) + len(held) < 5000


def test_the_teacher_takes_codes_as_the_model_does_and_infinities_and_no_column_that_it_drops():
    X, y = loans(0)
    X = X.assign(code=np.arange(800) % 3 * 10, outcome=1.0 * (y == "bad"), ratio=np.where(X.index % 9, 1, np.inf))
    front = make_column_transformer((OneHotEncoder(), ["code"]), ("passthrough", ["stated", "checked"]), ("drop", [3]))
    box = Box({"code": [10, 20], "stated": (0, 8)}, labels="bad")
    assert attacked(forced("anchors", make_pipeline(front, TREE), box, n_rounds=0).fit(X, y), X, y) > 0.78
    X = X.drop(columns="outcome")
    assert attacked(forced("anchors", light(), n_rounds=0).fit(X, y), X, y) > 0.78


def test_what_is_tied_to_the_given_rows_is_refused():
    X, y = loans(0)
    with pytest.raises(ValueError, match="init_score has an entry for each row"):
        HardenedClassifier(light(), THREAT).fit(X, y, init_score=np.zeros(len(y)))
    with pytest.raises(ValueError, match="cv lists rows"):
        HardenedClassifier(CalibratedClassifierCV(TREE, cv=[(range(400), range(400, 800))]), THREAT).fit(X, y)


def test_a_category_that_one_row_has_is_never_held_out():
    X, y = loans(0, 300)
    X["town"] = [f"town {k}" for k in range(20)] + ["city"] * 280
    front = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = HardenedClassifier(make_pipeline(front, TREE), THREAT, n_rounds=1).fit(X, y)
    assert len(model.results_) == 3 and min(held.min() for _, held in model.splits_) > 20


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in teams.CLASSIFIERS if name not in ("easy ensemble", "soft vote")])
def test_both_ways_run_on_models_as_teams_build_them(name):
    (X, y), estimator = teams.census(400), teams.CLASSIFIERS[name]()
    changes = {"capital_gain": {"up": 8000, "step": 4000}, "occupation": {"to": ["Exec-managerial"]}}
    model = HardenedClassifier(estimator, Changes(changes, labels=0), n_rounds=1, max_nodes=50, max_splits=1).fit(X, y)
    assert model.results_["way"].tolist() == ["unhardened", "anchors", "worst cases"]
    assert type(model.estimator_) is type(estimator) and model.results_["score"].notna().all()


@pytest.mark.sweep
@pytest.mark.parametrize(
    "threat", [Ball(8, 1, {"checked": 0}), Rules([rule("stated", increment=4)], 2)], ids=["ball", "rules"]
)
def test_three_classes_and_catboost_s_list_of_categories(threat):
    X = loans(0, 500)[0].assign(town=["a", "b"] * 250)
    y = np.digitize(X["stated"], [18, 22])
    settings = {"cat_features": ["town"], "verbose": 0, "allow_writing_files": False, "thread_count": 1}
    estimator = CatBoostClassifier(15, 0.5, 3, **settings)
    model = HardenedClassifier(estimator, threat, "accuracy", n_rounds=2, max_splits=1).fit(X, y)
    before, after = (verify(each, X, y, threat).robust_accuracy[0] for each in (estimator.fit(X, y), model))
    assert after > before + 0.2 and model.estimator_.get_params() == estimator.get_params()


class Louder(DecisionTreeClassifier):
    def predict(self, X):
        return super().predict(X)


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (LogisticRegression(), "LogisticRegression is not a supported tree model"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "LogisticRegression is not"),
        (make_pipeline(PCA(), TREE), "a PCA step"),
        (make_pipeline(make_column_transformer((make_pipeline(KernelPCA()), [0, 1])), TREE), "a KernelPCA step"),
        (CalibratedClassifierCV(GridSearchCV(LogisticRegression(), {})), "LogisticRegression is not"),
        (sk.VotingClassifier([("a", TREE), ("b", LogisticRegression())]), "LogisticRegression is not"),
        (sk.BaggingClassifier(LogisticRegression()), "LogisticRegression is not"),
        (sk.AdaBoostClassifier(LogisticRegression()), "made of LogisticRegression"),
        (sk.StackingClassifier([("a", TREE)]), "final model"),
        (xgboost.XGBClassifier(booster="gblinear"), "is linear"),
        (light(linear_tree=True), "linear leaves"),
        (DecisionTreeRegressor(), "Only a classifier"),
        (Louder(), "Louder.predict is your own code"),
        (CalibratedClassifierCV(FrozenEstimator(TREE)), "frozen model"),
    ],
)
def test_an_estimator_that_cannot_be_verified_is_refused_before_any_fit(estimator, cause, monkeypatch):
    for part in (estimator, *estimator.get_params().values()):
        if isinstance(part, BaseEstimator):
            monkeypatch.setattr(type(part), "fit", lambda *_, **__: pytest.fail("It was fitted."))
    with pytest.raises(ValueError if "frozen" in cause else UnsupportedModelError, match=cause):
        HardenedClassifier(estimator, THREAT).fit(*loans(0))


def test_own_code_is_taken_on_the_user_s_word():
    model = HardenedClassifier(Louder(max_depth=2), THREAT, "roc_auc", n_rounds=1, trust_code=True).fit(*loans(0))
    assert attacked(model, *loans(1)) > 0.7


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"scoring": "acuracy"}, "accuracy"), ({"n_rounds": -1}, "n_rounds"), ({"validation_fraction": 1}, "a share")],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        HardenedClassifier(TREE, THREAT, **settings).fit(*loans(0))


def test_a_threat_that_can_do_nothing_is_said_once():
    with pytest.warns(ThreatWarning, match="cannot cross") as caught:
        HardenedClassifier(TREE, Changes({"stated": {"up": 0.5}}), n_rounds=1).fit(*loans(0))
    assert len(caught) == 1


def test_too_few_rows_or_a_way_that_fails_are_said(monkeypatch, capsys):
    with pytest.warns(ThreatWarning, match="not hardened"):
        assert HardenedClassifier(TREE, THREAT).fit(*loans(0, 20)).results_["way"].tolist() == ["unhardened"]
    monkeypatch.setattr("treeproof.threats.perturbations.MAX_PERTURBATIONS", 10)
    model = HardenedClassifier(TREE, Rules([rule("stated", increment=1)], 8, "bad"), n_rounds=1, progress=True)
    with pytest.warns(ThreatWarning, match="by anchors failed.*perturbations"):
        assert model.fit(*loans(0)).results_["way"].tolist() == ["unhardened", "worst cases"]
    assert "Hardening" in capsys.readouterr().err and list(model.failures_) == ["anchors"]


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore")
def test_estimator_checks():
    check_estimator(HardenedClassifier(DecisionTreeClassifier(random_state=0), Ball(0.01), n_rounds=1, max_splits=1))

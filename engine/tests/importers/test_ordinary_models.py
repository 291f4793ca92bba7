"""Models and tables that are a little unusual, each held to the model's own `predict`."""

import json
import logging
import struct
import tracemalloc

import category_encoders as ce
import feature_engine.encoding as fe
import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost as xgb
from catboost import CatBoostClassifier, CatBoostRegressor, sum_models, to_regressor
from feature_engine.imputation import AddMissingIndicator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from engine.tests.support.built import CATBOOST
from engine.tests.support.models import LGB
from engine.tests.support.verdicts import assert_exact, step_n
from treeproof import Box, Changes, as_ensemble, load_model, score_range, verify

# Some pipelines are tried outside their steps' domains.
pytestmark = pytest.mark.filterwarnings(
    "ignore:(invalid value|divide by zero) encountered", "ignore:Could not infer format"
)

STEP = Box({"n": (-1, 1)})


def rows(words, count=240):
    rng = np.random.default_rng(3)
    k, n = rng.integers(len(words), size=count), rng.integers(0, 12, count)
    return pd.DataFrame({"n": n, "kind": pd.Series(words)[k].to_numpy()}), (n + 5 * (k % 2) > 7).astype(int)


@pytest.mark.parametrize("library", [lgb, xgb])
@pytest.mark.parametrize("share", [0.5, 0.3])
def test_a_booster_with_the_squared_error_is_a_classifier_only_if_its_owner_says_so(library, share):
    X = rows(["a"])[0][["n"]].assign(m=np.arange(240) % 17)
    y = ((X.n + X.m / 20).rank(method="first") > 240 * (1 - share)).astype(int)
    booster = (
        xgb.train({"nthread": 1}, xgb.DMatrix(X, y), 4) if library is xgb else lgb.train(LGB, lgb.Dataset(X, y), 9)
    )
    with pytest.raises(TypeError, match=r"regressor.*`output`"):
        verify(booster, X, y, STEP)
    least, own, most = (booster.predict(xgb.DMatrix(Z) if library is xgb else Z) for Z in step_n(X, (-1, 0, 1)))
    flips = ((least > 0.5) != (own > 0.5)) | ((most > 0.5) != (own > 0.5))
    report = verify(as_ensemble(booster, output="probability"), X, None, STEP)
    assert report.verdict.tolist() == np.where(flips, "vulnerable", "robust").tolist() and flips.any()


def test_output_is_refused_for_a_model_that_records_it():
    X, y = rows([1, 2])
    with pytest.raises(ValueError, match="records what it predicts"):
        as_ensemble(DecisionTreeClassifier().fit(X, y), output="margin")


@pytest.mark.parametrize("first", [100_003, 940_000])
def test_lightgbm_takes_large_codes_whether_they_move_or_not(first):
    X, y = rows([first + 7 * k for k in range(6)])
    model = lgb.LGBMClassifier(**LGB).fit(X, y, categorical_feature=["kind"])
    assert_exact(model, X, STEP, step_n(X))
    codes = [first, first + 1, first + 7]  # the second is new to it
    assert_exact(model, X, Box({"kind": codes}), [X.assign(kind=code) for code in codes])


@pytest.mark.parametrize("base", [3e-8, 1 - 2e-7])
def test_xgboost_with_an_extreme_base_score(base):
    X, y = rows([1, 2])
    model = xgb.XGBClassifier(n_estimators=3, base_score=base, min_child_weight=0, n_jobs=1).fit(X, y)
    np.testing.assert_allclose(as_ensemble(model).predict_proba(X), model.predict_proba(X), atol=1e-6)
    assert score_range(model, X, STEP).exact.all()


@pytest.mark.filterwarnings("ignore:.*JSON model saved before")
def test_a_classifier_in_the_json_of_xgboost_1_2(tmp_path):
    X, y = rows([1, -5])
    model = xgb.XGBClassifier(n_estimators=5, missing=-5, base_score=0.5, n_jobs=1).fit(X := X.to_numpy(), y)
    saved = json.loads(model.get_booster().save_raw("json"))
    saved["learner"]["attributes"]["scikit_learn"] = json.dumps({"type": "XGBClassifier", "missing": -5, "n_jobs": 0})
    for tree in saved["learner"]["gradient_booster"]["model"]["trees"]:
        tree["leaf_child_counts"] = [0] * len(tree["parents"])
    (tmp_path / "old.json").write_text(json.dumps(saved))
    loaded = load_model(tmp_path / "old.json")
    assert isinstance(loaded, xgb.XGBClassifier) and (loaded.predict_proba(X) == model.predict_proba(X)).all()


@pytest.mark.parametrize("mark", [b"", b"binf"])
def test_the_old_binary_format_of_xgboost_is_named(tmp_path, mark):
    names = b"".join(struct.pack("<Q", len(name)) + name for name in (b"reg:squarederror", b"dart"))
    (tmp_path / "old.model").write_bytes(mark + struct.pack("<fI128x", 0.5, 4) + names + bytes(200))
    with pytest.raises(ValueError, match=r"old binary format.*save_model"):
        load_model(tmp_path / "old.model")


def test_bagging_counts_the_votes_of_members_without_probabilities():
    X, y = rows([1, 2, 3])
    vote = VotingClassifier([(str(depth), DecisionTreeClassifier(max_depth=depth)) for depth in (1, 2, 4)])
    assert_exact(BaggingClassifier(vote, 4, max_samples=30, random_state=0).fit(X, y), X, STEP, step_n(X))


def test_catboost_s_counters_that_share_a_table_are_named():
    X, y = rows(list("abcdef"))
    parts = [CatBoostRegressor(20, depth=3, cat_features=["kind"], **CATBOOST).fit(X[k::3], y[k::3]) for k in range(3)]
    with pytest.raises(TypeError, match=r"several counters.*KeepAllTables"):
        as_ensemble(to_regressor(sum_models(parts, ctr_merge_policy="KeepAllTables")), X)
    summed = to_regressor(sum_models(parts))
    np.testing.assert_allclose(as_ensemble(summed, X).predict(X), summed.predict(X), atol=1e-12)


def test_catboost_takes_a_polars_categorical_and_its_own_file_quietly(tmp_path, caplog):
    X, y = rows(["inner", "outer", "rural"])
    model = CatBoostClassifier(9, depth=3, cat_features=["kind"], **CATBOOST).fit(X, y)
    model.save_model(str(tmp_path / "model.cbm"))
    with caplog.at_level(logging.WARNING):
        loaded = load_model(tmp_path / "model.cbm")
    report = verify(loaded, pl.from_pandas(X).cast({"kind": pl.Categorical}), None, STEP)
    assert not caplog.records and (report.verdict == assert_exact(model, X, STEP, step_n(X)).verdict).all()


@pytest.mark.parametrize("step", [fe.OneHotEncoder(), ce.SummaryEncoder(), AddMissingIndicator()], ids=repr)
def test_a_column_whose_name_starts_with_another_s(step):
    X, y = rows([1.0, np.nan] if isinstance(step, AddMissingIndicator) else ["car", "van"])
    X = X.assign(kind_of_car=X.kind[::-1].to_numpy())
    X = X if isinstance(step, AddMissingIndicator) else X.astype({"kind": object, "kind_of_car": object})
    assert_exact(make_pipeline(step, DecisionTreeClassifier(random_state=0)).fit(X, pd.Series(y)), X, STEP, step_n(X))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "steps",
    [
        [fe.OneHotEncoder(top_categories=2)],
        [fe.RareLabelEncoder(0.2, n_categories=2), fe.OneHotEncoder()],
        [ce.CountEncoder(min_group_size=40, min_group_name="few")],
        [ce.HashingEncoder(max_process=1)],
    ],
    ids=lambda steps: type(steps[0]).__name__,
)
def test_a_threat_may_name_a_category_that_an_encoder_has_not_kept(steps):
    X, _ = rows(["car"] * 5 + ["van"] * 4 + ["bus"])
    X, y = X.astype({"kind": object}), pd.Series((X.n + 4 * (X.kind == "bus") > 7).astype(int))
    model, X = make_pipeline(*steps, DecisionTreeClassifier(random_state=0)).fit(X, y), X[X.kind != "bus"]
    assert_exact(model, X, Box({"kind": ["bus"]}), [X.assign(kind="bus").astype({"kind": object})])


def test_a_row_near_the_limit_of_a_pipeline_s_numbers_is_unknown():
    X = pd.DataFrame({"n": [0, 1e3, 9e24, 9e25]})
    model = make_pipeline(FunctionTransformer(np.log1p), DecisionTreeClassifier()).fit(X, [0, 0, 0, 1])
    report = verify(model, X[:3], None, Changes({"n": {"up": "900%"}}))
    assert report.verdict.tolist() == ["robust", "robust", "unknown"] and "beyond ±1e+20" in report.reason[2]


def test_reading_an_encoder_takes_memory_in_proportion_to_its_categories():
    def peak(count):
        X = pd.DataFrame({"n": np.arange(2 * count) % 7, "kind": [f"k{i % count}" for i in range(2 * count)]})
        front = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
        model = make_pipeline(front, DecisionTreeClassifier(max_depth=3)).fit(X, X.n > 3)
        tracemalloc.start()
        try:
            assert set(verify(model, X[:20], None, STEP, n_jobs=1).verdict) == {"robust", "vulnerable"}
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(20)  # which compiles what is not cached
    assert peak(4000) < 12 * peak(400)


def test_a_categorical_of_integers_that_the_model_reads_as_numbers_can_be_probed_between_them():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"n": rng.integers(0, 9, 200), "k": pd.Categorical(rng.choice([7, 3, 12, 9], 200))})
    y = (X.n > 4) ^ (X.k.astype(int) > 8)
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    assert (verify(model, X, y, STEP).verdict == np.where(X.n.isin([4, 5]), "vulnerable", "robust")).all()


@pytest.mark.sweep
@pytest.mark.parametrize("has_blanks", [False, True])
def test_a_catboost_model_that_has_learnt_a_border_at_minus_infinity(has_blanks, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"n": rng.integers(0, 9, 200), "logged": rng.normal(size=200), "k": rng.choice([*"abcd"], 200)})
    X.loc[:40, "logged"], X.loc[50:70, "logged"] = -np.inf, np.nan if has_blanks else 0
    model = CatBoostClassifier(iterations=10, depth=3, cat_features=["k"], **CATBOOST)
    model.fit(X, (X.n > 4) ^ np.isinf(X.logged)).save_model(tmp_path / "model.cbm")
    assert -np.inf in model.get_borders()[1]
    expected = assert_exact(model, X, STEP, step_n(X)).verdict
    assert (verify(load_model(tmp_path / "model.cbm"), X, None, STEP).verdict == expected).all()

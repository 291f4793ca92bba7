"""The audit refits the audited model, recommends the best candidate, and saves it in its library's own format."""

import json
from functools import partial

import catboost
import cloudpickle
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from treeproof import Ball, Box, Changes, Rules, audit_model, load_model
from treeproof.audit import load_audit
from treeproof.audit.in_memory import checked_inputs
from treeproof.audit.measuring.refitting import settings_of
from treeproof.defences import GrootClassifier, RobustBoostingClassifier

CHANGES = {"stated income": {"up": 8}}
THREAT = Changes(CHANGES, labels=1)
USELESS = partial(RobustBoostingClassifier, caution=1e6)  # so that the refit is the one to be recommended
QUICK = {"n_jobs": 1, "budgets": []}


def applicants(seed, n=500):
    rng = np.random.default_rng(seed)
    means = rng.normal(20, 4, n)
    X = pd.DataFrame({"stated income": means.round().astype(int), "checked": (means + rng.normal(0, 2, n)).round(1)})
    X["town"] = pd.Categorical(rng.choice(["north", "south"], n))
    return X, (means + rng.normal(0, 1, n) < 18).astype(int)


def piped(*steps):
    front = make_column_transformer((OneHotEncoder(), ["town"]), ("passthrough", ["stated income", "checked"]))
    return make_pipeline(front, *steps, DecisionTreeClassifier(max_depth=3, random_state=0))


MODELS = {
    "txt": lambda: lightgbm.LGBMClassifier(n_estimators=8, num_leaves=4, learning_rate=0.3, n_jobs=1, verbose=-1),
    "json": lambda: xgboost.XGBClassifier(n_estimators=8, max_depth=2, enable_categorical=True, n_jobs=1),
    "cbm": lambda: catboost.CatBoostClassifier(8, 0.5, 2, cat_features=["town"], thread_count=1),
    "skops": piped,
}


def probability(model, X):
    return model.predict(X) if isinstance(model, lightgbm.Booster) else model.predict_proba(X)[:, 1]


def assert_reported(model, X, y, found):
    """The saved model stops as many as the summary says, by trying every lie on its own library's `predict`."""
    lies = [X.assign(**{"stated income": X["stated income"] + up}) for up in range(9)]
    least = np.min([probability(model, lie) for lie in lies], axis=0)
    assert found["attackers"][1]["lower"] == pytest.approx(np.mean(least[y == 1] >= found["cutoff"]))
    assert found["advice"] == "helps"


@pytest.mark.parametrize("suffix", ["txt", *(pytest.param(each, marks=pytest.mark.sweep) for each in list(MODELS)[1:])])
def test_the_refit_is_saved_in_its_own_format_and_does_what_the_report_says(suffix, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    model, (X, y) = MODELS[suffix]().fit(*applicants(0)), applicants(1)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    capfd.readouterr()
    audit = audit_model(model, X, y, THREAT, training=applicants(0), trainer=USELESS, **QUICK)
    assert not capfd.readouterr().out and not list((tmp_path / "work").iterdir())
    names = {path.name for path in audit.save("out")}
    found = json.loads((tmp_path / "work/out/summary.json").read_text())["recommended"]
    assert {"hardened.txt", found["file"]} <= names and found["file"] == f"recommended.{suffix}"
    assert type(audit.recommended) is type(model) and audit.summary["hardened"]["advice"] != "helps"
    best = max(found["candidates"], key=lambda row: row["score"] or 0)
    assert [row for row in found["candidates"] if row["chosen"]] == [best] and best["method"] == found["method"]
    assert_reported(load_model(f"out/{found['file']}"), X, y, found)
    audit_model(model, X, y, THREAT, False, **QUICK).save("out")
    assert not list((tmp_path / "work/out").glob("recommended.*"))


@pytest.mark.sweep
@pytest.mark.parametrize("suffix", MODELS)
def test_a_model_from_a_file_is_refitted_at_its_own_size(suffix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, (X, y) = MODELS[suffix]().fit(*applicants(0)), applicants(1, 900)
    path = f"model.{suffix}"
    skops.io.dump(model, path) if suffix == "skops" else getattr(model, "booster_", model).save_model(path)
    X.assign(default=y).to_csv("table.csv", index=False)
    (tmp_path / "threat.json").write_text(json.dumps({"changes": CHANGES, "labels": [1]}))
    audit = load_audit("table.csv", "default", path, "threat.json", harden=True)
    audit.run(trainer=USELESS, **QUICK)
    audit.save("out")
    found = audit.summary["recommended"]
    assert found["file"] == f"recommended.{suffix}" and found["advice"] == "helps"
    assert ("XGBoost's defaults" in found["note"]) == (suffix == "json")
    again = load_audit("table.csv", "default", f"out/{found['file']}", "threat.json")
    assert again.describe()[0] == audit.describe()[0]
    assert probability(load_model(f"out/{found['file']}"), X) == pytest.approx(audit.recommended.predict_proba(X)[:, 1])


@pytest.mark.sweep
def test_a_pipeline_with_a_lambda_and_a_dropped_column_is_refitted_and_pickled(tmp_path):
    (X, y), (X_seen, y_seen) = ((X.assign(id=X.index), y) for X, y in map(applicants, (1, 0)))
    model = piped(FunctionTransformer(lambda values: 2 * values)).fit(X_seen, y_seen)
    audit = audit_model(model, X, y, THREAT, training=(X_seen, y_seen), trainer=USELESS, **QUICK)
    audit.save(tmp_path)
    assert_reported(cloudpickle.loads((tmp_path / "recommended.pkl").read_bytes()), X, y, audit.summary["recommended"])


@pytest.mark.sweep
def test_a_booster_that_stopped_early_is_refitted_with_the_rounds_that_it_kept():
    model = MODELS["json"]().set_params(n_estimators=500, early_stopping_rounds=2)
    model.fit(*applicants(0), eval_set=[applicants(2)], verbose=False)
    audit = audit_model(model, *applicants(1), THREAT, training=applicants(0), trainer=USELESS, **QUICK)
    assert audit.recommended.get_booster().num_boosted_rounds() == model.best_iteration + 1 < 100


@pytest.mark.filterwarnings("ignore:The argument .eval_set. is deprecated")
def test_a_refit_keeps_settings_that_had_other_names_or_were_given_only_to_fit():
    X, y = applicants(0)
    X["town"] = X["town"].cat.codes.astype(int)
    aliases = {"eta": 0.5, "reg_lambda": 30, "max_leaves": 4, "monotone_constraint": [-1, -1, 0], "verbose": -1}
    bare = lightgbm.train({"objective": "binary", **aliases}, lightgbm.Dataset(X, y, categorical_feature=["town"]), 8)
    early = lightgbm.LGBMClassifier(num_iterations=300, early_stopping=2, verbose=-1, learning_rate=0.5)
    early.fit(X[:400], y[:400], eval_set=[(X[400:], y[400:])], categorical_feature=["town"])
    cat = catboost.CatBoostClassifier(num_trees=5, learning_rate=0.5, silent=True, allow_writing_files=False)
    for model, rows in ((bare, 500), (early, 400), (cat.fit(X, y, cat_features=["town"]), 500)):
        inputs = checked_inputs(model, X, y, THREAT, None, None, None, None, None, 0.3, 0, None)
        estimator, fit_params, note = settings_of(inputs)
        again = estimator.fit(X[:rows], y[:rows], **fit_params)
        assert probability(again, X) == pytest.approx(probability(model, X)) and not note


@pytest.mark.sweep
def test_the_refit_of_a_baseline_has_the_table_s_names_and_is_known_on_that_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = applicants(0, 900)
    X.assign(default=y).to_csv("table.csv", index=False)
    (tmp_path / "threat.json").write_text(json.dumps({"changes": CHANGES, "labels": [1]}))
    audit = load_audit(
        "table.csv", "default", None, "threat.json", harden=True, baseline=lambda *rows: MODELS["txt"]().fit(*rows)
    )
    audit.run(trainer=USELESS, **QUICK)
    audit.save("out")
    again = load_audit("table.csv", "default", "out/recommended.txt", "threat.json")
    again.run(**QUICK)
    assert "learnt from most of these very rows" in again.summary["answers"]["warnings"][0]


def test_numbers_that_the_model_takes_for_categories_are_hardened_as_such():
    X, y = applicants(0)
    X["town"] = X["town"].cat.codes * 10
    audit = audit_model(
        piped().fit(X, y), X, y, Box({"town": [10], "stated income": (0, 8)}, labels=1), refit=False, **QUICK
    )
    assert audit.summary["hardened"]["columns"][-1] == {"name": "town", "categories": [0, 10]}


def test_a_model_that_cannot_be_refitted_leaves_our_trainer_s_and_says_why(tmp_path):
    (tmp_path / "splits.json").write_text('{"feature": 1, "threshold": 18}')
    forced = MODELS["txt"]().set_params(forcedsplits_filename=str(tmp_path / "splits.json"))
    for model, cause in ((forced, "names a file or a machine"), (GrootClassifier(Ball(0)), "robust learners already")):
        audit = audit_model(model.fit(*applicants(0)), *applicants(1), THREAT, **QUICK)
        assert audit.recommended is audit.hardened and cause in audit.summary["recommended"]["note"]
        assert audit.summary["recommended"]["file"] == "hardened.txt" and not audit.summary["failures"]


@pytest.mark.parametrize("kind", ["L0", "rules"])
def test_an_l0_ball_and_rules_on_three_classes_are_hardened_against(kind):
    """One column gives the class away and can be forged. Five others each nearly tell it."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 3, 600)
    X = pd.DataFrame({name: np.where(rng.random(600) < 0.97, y, 1) for name in "abcde"}).assign(bait=y)
    steps = [{"actions": {"name": "perturb_bait", "params": {"increment": k, "cost": 1}}} for k in (-1, 1)]
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    audit = audit_model(model, X, y, Ball(1, 0) if kind == "L0" else Rules(steps, 2), refit=False, **QUICK)
    found = audit.summary["hardened"]
    assert found["audited"]["robust_accuracy"][1] == 0 and found["robust_accuracy"][0] > 0.6

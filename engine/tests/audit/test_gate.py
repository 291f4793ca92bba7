"""The gate, a cut-off that names its class, a model with one answer, and an audit of which a part fails."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.tree import DecisionTreeClassifier

from treeproof import Changes, audit_model
from treeproof.audit import load_audit

THREAT = Changes({"income": {"up": 2}}, labels="bad")


def loans(seed, n=600):
    """About a tenth go bad, and no row is more likely to than not."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"income": rng.integers(0, 30, n), "age": rng.integers(20, 60, n)})
    return X, pd.Series(np.where(rng.random(n) < 0.35 * (X.income < 8) + 0.01, "bad", "good"), name="status")


X, Y = loans(1)
MODEL = LGBMClassifier(n_estimators=12, num_leaves=3, n_jobs=1, verbose=-1).fit(*loans(0))
RISK = MODEL.predict_proba(X)[:, 0]
LEAST = np.where(
    Y == "bad", np.min([MODEL.predict_proba(X.assign(income=X.income + up))[:, 0] for up in range(3)], axis=0), RISK
)


def audited(model=MODEL, y=Y, **options):
    return audit_model(model, X, y, THREAT, **{"harden": False, "n_jobs": 1, "budgets": []} | options)


@pytest.fixture
def files(tmp_path):
    X.assign(status=Y).to_csv(tmp_path / "t.csv", index=False)
    MODEL.booster_.save_model(tmp_path / "m.txt")
    (tmp_path / "t.json").write_text(json.dumps({"changes": {"income": {"up": 2}}, "labels": ["bad"]}))
    return str(tmp_path / "t.csv"), "status", str(tmp_path / "m.txt"), str(tmp_path / "t.json")


def test_the_gate_is_the_least_recall_of_any_class():
    recalls = np.mean(LEAST[Y == "bad"] >= 0.2), np.mean(RISK[Y == "good"] < 0.2)
    gate = audited(cutoff={"bad": 0.2}).summary["gate"]
    assert (gate["value"], gate["label"]) == min(zip(recalls, ("bad", "good"), strict=True))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "no cut-off was given"),
        ({"cutoff": 0.2}, "probably meant for “status = bad”"),
        ({"cutoff": {"bad": 0.99}}, "The highest probability of “status = bad” is about"),
        ({"y": None}, "no cut-off was given"),
        ({"metric": "accuracy"}, "no cut-off was given"),
        (
            {"model": DecisionTreeClassifier(min_samples_split=9999).fit(X, Y), "metric": "neg_log_loss"},
            "one probability",
        ),
    ],
)
def test_one_answer_for_every_row_never_passes_and_gets_no_all_clear(options, cause):
    summary = audited(**options).summary
    lead, why = summary["answers"]["risk"]
    assert "for every row" in lead and cause in why and summary["advice"] == "advice"
    assert "proved" not in json.dumps(summary["answers"]) and summary["gate"]["is_constant"]


def test_rows_of_one_class_that_are_all_caught_are_not_taken_for_one_answer():
    rows = (Y == "bad") & (RISK >= 0.2)
    summary = audit_model(MODEL, X[rows], Y[rows], THREAT, False, cutoff={"bad": 0.2}, budgets=[]).summary
    assert not summary["has_one_answer"] and summary["gate"]["value"] == np.mean(LEAST[rows] >= 0.2)


def test_a_threshold_that_the_model_holds_is_reported():
    model = FixedThresholdClassifier(FrozenEstimator(MODEL), threshold=0.2, pos_label="bad").fit(X, Y)
    own, given = audited(model).summary, audited(cutoff={"bad": 0.2}).summary
    assert (own["cutoff"], own["cutoff_class"]) == (0.2, "bad") and own["answers"] == given["answers"]


def test_a_model_that_an_audit_hardened_is_known_on_the_same_table(files, tmp_path):
    def is_noticed(audit):
        return any("learnt from most of these" in text for text in audit.summary["answers"]["warnings"])

    first = audited(cutoff={"bad": 0.2}, harden=True)
    first.save(tmp_path)
    again = load_audit(*files[:2], tmp_path / "hardened.txt", files[3], classes=["bad", "good"], cutoff=0.8)
    again.run(n_jobs=1, budgets=[])
    assert is_noticed(again) and is_noticed(audited(first.hardened, cutoff=0.8)) and not is_noticed(first)
    assert not is_noticed(audit_model(first.hardened, *loans(2), THREAT, False, cutoff=0.8, budgets=[]))


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("part", "target"),
    [
        ("hardening", "audit.retrain"),
        ("exposure", "audit.measure_exposure"),
        ("ways", "measuring.attacks.cheapest_attacks"),
        ("curve", "measuring.measures.budget_curve"),
        ("features", "measuring.measures.rank_columns"),
        (None, "report.charts.risk"),
    ],
)
def test_a_part_that_fails_loses_nothing_else(part, target, monkeypatch, tmp_path):
    whole = audited(cutoff={"bad": 0.2}).summary
    monkeypatch.setattr(f"treeproof.audit.{target}", lambda *_: 1 / 0)
    audit = audited(cutoff={"bad": 0.2}, harden=part == "hardening")
    audit.save(tmp_path)
    assert list(audit.summary["failures"]) == [part] * bool(part)
    assert all(audit.summary[key] == whole[key] for key in ("attackers", "gate", "scores"))
    assert "ZeroDivisionError" in (tmp_path / "report.html").read_text("utf-8")


def test_the_first_screen_has_no_argument_and_no_long_number(tmp_path):
    rows = X.assign(income=X.income * 133.3371).eval("ratio = income / age")
    model = LGBMClassifier(n_estimators=12, n_jobs=1, verbose=-1).fit(rows, Y)
    threat = Changes(
        {"income": {"up": "20%", "step": 1, "unit_cost": 1}}, derived={"ratio": "income / age"}, labels="bad"
    )
    audit_model(model, rows, Y, threat, False, cutoff={"bad": 0.2}, n_jobs=1, budgets=[]).save(tmp_path)
    screen = (tmp_path / "report.html").read_text("utf-8").split("<section")[1].split("</section>")[0]
    text = re.sub(r"<[^>]*>", " ", screen)
    assert screen.count("<img") == 1 and "changing income from" in text
    assert "`" not in text and "<code>" not in screen and not re.search(r"\.\d{5}|ratio", text)

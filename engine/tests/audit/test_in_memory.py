"""`audit_model` on objects: its first screen against trying every change."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from treeproof import Ball, Changes, audit_model

REACH, COST = {"income": 6, "years": 2, "debt": -3}, {"income": 1, "years": 2.5, "debt": 1.75}
CHANGES = {name: {"up" if far > 0 else "down": abs(far), "unit_cost": COST[name]} for name, far in REACH.items()}
THREAT = Changes(CHANGES, budget=8, labels="bad")


def applicants(seed, n=240):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(0, [40, 12, 20], (n, 3)), columns=list(REACH))
    score = X.income / 4 + X.years / 2 - X.debt / 2 + rng.normal(0, 1, n)
    return X, pd.Series(np.where(score > 2, "good", "bad"), name="status")


def lender(seed=0):
    return LGBMClassifier(n_estimators=15, min_child_samples=5, n_jobs=1, verbose=-1).fit(*applicants(seed + 100))


def least_costs(model, X, frozen=()):
    """What it costs each row to be answered "good", by trying every change."""
    steps = [[0] if name in frozen else range(min(far, 0), max(far, 0) + 1) for name, far in REACH.items()]
    moves = np.array(list(itertools.product(*steps)))
    costs = abs(moves) @ list(COST.values())
    passes = model.predict(pd.concat([X + move for move in moves])).reshape(len(moves), -1) == "good"
    return np.where(passes & (costs <= 8)[:, None], costs[:, None], np.inf).min(axis=0)


def audited(model, X, y, threat=THREAT, **options):
    return audit_model(model, X, y, threat, **{"harden": False, "n_jobs": 1, "budgets": []} | options)


@pytest.mark.parametrize("seed", range(3))
def test_who_gets_through_and_what_stops_them(seed):
    model, (X, y) = lender(seed), applicants(seed)
    summary, costs = audited(model, X, y).summary, least_costs(model, X)
    refused = costs > 0
    through = refused & np.isfinite(costs)
    counts = {"rows": refused.sum(), "through": through.sum(), "deserved": (through & (y == "bad")).sum()}
    assert summary["exposure"]["classes"] == [{"label": "bad", "unknown": 0, **counts}]
    ways = summary["cheapest_attacks"]
    cheats = through & (y == "bad")
    for way in filter(lambda way: way["columns"], ways):
        assert way["rows"] == (least_costs(model, X, set(REACH) - set(way["columns"])) == costs)[cheats].sum()
    assert all(way["median_cost"] == costs[way["row"] - 1] == 8 * way["cost"] for way in ways) and len(ways) > 1

    frozen = []
    for check in summary["exposure"]["checks"]:
        frozen.append(check["column"])
        assert check["stopped"] == np.isinf(least_costs(model, X[cheats], frozen)).sum()
    assert summary["answers"]["checks"][0] == f"Verify {frozen[0]} first."


def test_without_labels_the_same_rows_get_through_and_nothing_is_called_right(tmp_path):
    model, (X, y) = lender(), applicants(0)
    known, blind = audited(model, X, y), audited(model, X, None, Changes(CHANGES, budget=8), goal="good", harden=True)
    (turned_down,), attackers = known.summary["exposure"]["classes"], blind.summary["attackers"]
    assert (attackers["rows"], attackers["through"]) == (turned_down["rows"], turned_down["through"])
    assert (blind.y == model.predict(X)).all() and blind.hardened is None
    assert "needs true labels" in blind.summary["answers"]["hardening"][1]
    blind.save(tmp_path)
    assert "is right on" not in (tmp_path / "report.html").read_text("utf-8")
    assert pd.read_csv(tmp_path / "rows.csv").label.isna().all()


@pytest.mark.sweep
@pytest.mark.parametrize("kind", [np.asarray, pl.from_pandas, lambda X: X.set_axis(["twin"] * len(X))])
def test_any_kind_of_table_gives_the_same_audit(kind):
    (X, y), threat = applicants(0), Ball(2, labels="bad")
    plain, other = (
        audited(DecisionTreeClassifier(max_depth=4, random_state=0).fit(rows, y), rows, y, threat, harden=True).summary
        for rows in (X, kind(X))
    )
    assert plain["verdicts"] == other["verdicts"] and plain["exposure"]["classes"] == other["exposure"]["classes"]
    assert plain["verdicts"]["vulnerable"] and plain["hardened"]["gains"] == other["hardened"]["gains"]


def test_blanks_that_the_threat_cannot_fill_are_pointed_out():
    X, y = applicants(0, 400)
    X, y = X.assign(income=X.income.mask(X.index < 40)), y.mask(y.index < 40, "bad")
    model = LGBMClassifier(n_estimators=15, n_jobs=1, verbose=-1).fit(X, y)
    summary, usual = audited(model, X, y).summary, X.income.quantile(0.5, "higher")
    through = (model.predict(X[:40].assign(income=usual)) == "good").sum()
    blank = {"column": "income", "rows": 40, "usual": f"{usual:g}", "through": through}
    assert through and summary["exposure"]["blanks"] == [blank]
    assert "blank income" in summary["answers"]["warnings"][0]
    filling = Changes(CHANGES | {"income": {"up": 6, "if_missing": [usual]}}, labels="bad")
    assert audited(model, X, y, filling).summary["exposure"]["blanks"] == []


def test_a_threat_that_crosses_no_split_is_on_the_first_screen():
    X, y = applicants(0)
    answers = audited(lender(), X.astype(float), y, Changes({"income": {"up": 0.1}}, labels="bad")).summary["answers"]
    assert "gains them nothing" in answers["risk"][-1] and "split" in answers["warnings"][0]


def test_a_row_that_is_undecided_is_never_called_safe():
    X, y = applicants(0)
    summary = audited(lender(), X, y, max_nodes=1).summary
    (found,), through = (
        summary["exposure"]["classes"],
        np.isfinite(least_costs(lender(), X)[lender().predict(X) == "bad"]),
    )
    assert found["unknown"] and found["through"] <= through.sum() <= found["through"] + found["unknown"]
    stopped, unknown = summary["attackers"]["stopped"], summary["attackers"]["unknown"]
    assert summary["answers"]["risk"][0].endswith(f"it stops {stopped} to {stopped + unknown}.")
    assert "proved" not in " ".join(summary["answers"]["risk"])


def test_a_regressor_is_audited_and_not_hardened():
    X, _ = applicants(0)
    model = DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, X.income)
    summary = audited(model, X, None, Changes({"income": {"up": 2}}), tolerance=1, harden=True).summary
    moved = np.max([abs(model.predict(X.assign(income=X.income + up)) - model.predict(X)) for up in (1, 2)], axis=0)
    assert summary["robust_accuracy"] == [np.mean(moved <= 1)] * 2 and summary["hardened"] is None


def test_rows_that_are_turned_down_by_mistake_are_counted_apart_and_a_sample_is_called_one():
    model = DecisionTreeClassifier().fit([[9], [10]], [0, 1])
    X, y = np.array([[8]] * 20 + [[9]] * 10 + [[12]] * 20), [0] * 20 + [1] * 30
    answers = audited(model, X, y, Changes({0: {"up": 2}}), goal=1, sample=4).summary["answers"]
    assert (
        answers["risk"][0] == "The model stops 20 of the 20 rows that truly are class 0. If they all lie, it stops 0."
    )
    assert answers["others"][0].startswith("Of the 10 rows") and not answers["warnings"]
    assert "a sample of 4" in answers["ways"][0] and "a sample of 4" in answers["checks"][1]


def test_with_three_classes_the_sentences_say_whom_they_count():
    model = DecisionTreeClassifier().fit([[0], [10], [20]], ["low", "mid", "top"])
    X = np.array([[4]] * 20 + [[14]] * 30 + [[20]] * 30)
    for labels, headline in (
        (None, "50 rows that truly are “low” or “mid”. If they all lie, it stops 20."),
        ("low", "20 rows that truly are “low”. If they all lie, it stops 20."),
    ):
        risk = audited(model, X, model.predict(X), Ball(2, labels=labels), goal="top").summary["answers"]["risk"]
        assert risk[0].endswith(headline) and "unless it can be answered “top”" in risk[2]


def test_columns_of_any_type_are_saved(tmp_path):
    X, y = applicants(0)
    X = X.assign(band=pd.cut(X.debt, 3), lists=[[1, 2]] * len(X), mixed=[-1, "=A7"] * (len(X) // 2))
    front = make_column_transformer(("passthrough", list(REACH)), (OneHotEncoder(), ["band"]))
    model = make_pipeline(front, DecisionTreeClassifier(max_depth=4, random_state=0)).fit(X, y)
    audit = audited(model, X, y, by="mixed", harden=True)
    audit.save(tmp_path)
    rows = pd.read_csv(tmp_path / "rows.csv").query("verdict == 'vulnerable'")
    assert set(rows["witness:mixed"]) == {"'-1", "'=A7"} and set(rows["witness:lists"]) == {"[1, 2]"}
    assert (rows["witness:band"] == X.band[rows.index].astype(str)).all()
    assert "cannot store the categories of 'band'" in audit.summary["answers"]["hardening"][1]


def test_bad_arguments_are_named():
    model, (X, y) = lender(), applicants(0)
    for options, message in (
        ({"goal": "bad"}, "that very class"),
        ({"goal": "fine"}, "fine"),
        ({"by": "incom"}, "'income'"),
        ({"by": [1, 2]}, "`by` has 2"),
        ({"by": y[::-1]}, "another index"),
        ({"training": (X[::-1], y[::-1])}, "holds the audited rows"),
        ({"cutoff": 30}, "between 0 and 1"),
        ({"cutoff": {"bda": 0.1}}, "classes are"),
        ({"metric": "auc"}, "roc_auc"),
        ({"budgets": [-1]}, "at least 0"),
        ({"tolerance": 1}, "classifier"),
    ):
        with pytest.raises(ValueError, match=message):
            audited(model, X, y, **options)
    with pytest.raises(TypeError, match="dense"):
        audited(model, sparse.csr_array(X), y)

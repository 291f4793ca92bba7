"""ThreatAnchors and HardenedClassifier on tables that none of their settings was chosen with, and what they cost.

python benchmarks/hardening.py [anchors] [teams] [speed]
"""

import time
import tracemalloc
import warnings
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import tables
from catboost import CatBoostClassifier
from joblib import Parallel, delayed
from lightgbm import LGBMClassifier
from peers import run_parts
from recording import record
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from paperlib.datasets import load_dataset
from paperlib.experiments import paired_interval
from treeproof import Ball, Changes, ThreatWarning, defences, robust_scorer, verify

FPR = 0.05


def _encoded(encoder: Any, model: Any, numbers: Any = "passthrough") -> Any:
    words = make_column_selector(dtype_include="category")
    return make_pipeline(make_column_transformer((encoder, words), remainder=numbers), model)


def _students() -> dict[str, Any]:
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    return {
        "XGBoost": XGBClassifier(enable_categorical=True, n_jobs=1),
        "forest": _encoded(codes, RandomForestClassifier(random_state=0)),
    }


def _taught(name: str) -> list[dict[str, Any]]:
    warnings.simplefilter("ignore", ThreatWarning)
    X, labels, radius = tables.unseen(name)
    y, rows = pd.factorize(labels, sort=True)[0], []
    for train, test in StratifiedKFold(3, shuffle=True, random_state=0).split(X, y):
        threat = Ball(radius, scale=X.iloc[train].select_dtypes("number").std())
        anchors = defences.ThreatAnchors(threat)
        more = anchors.fit_resample(X.iloc[train], y[train])
        models = {"teacher": anchors.teacher_}
        # The control has the teacher's labels and no anchors. Like the anchors, it keeps one row of a lost class.
        answers = anchors.teacher_.predict(X.iloc[train])
        for lost in np.setdiff1d(y, answers):
            answers[np.argmax(y[train] == lost)] = lost
        for kind, student in _students().items():
            models |= {f"plain {kind}": clone(student).fit(X.iloc[train], y[train]), kind: clone(student).fit(*more)}
            models[f"relabelled {kind}"] = clone(student).fit(X.iloc[train], answers)
        for kind, model in models.items():
            report = verify(model, X.iloc[test], y[test], threat, timeout=None, max_nodes=20_000, n_jobs=1)
            (lower, upper), clean = report.robust_accuracy, np.mean(report.verdict != "misclassified")
            rows.append({"table": name, "model": kind, "robust": lower, "unknown": upper - lower, "clean": clean})
    return [row | {"columns": X.shape[1]} for row in rows]


def anchors() -> bool:
    """Default XGBoost and a default forest, with default anchors, beside their teacher. Three folds of each table."""
    rows = pd.DataFrame(row for part in Parallel(n_jobs=-1)(map(delayed(_taught), tables.UNSEEN)) for row in part)
    record("thirty_anchors", rows)
    robust = rows.pivot_table("robust", ["table", "columns"], "model", sort=False)
    means = rows.groupby("model", sort=False)[["robust", "unknown", "clean"]].mean()
    print(f"Exact robust accuracy\n{robust.round(3).to_string()}\n\n{means.round(4).to_string()}")
    gaps = {kind: robust["teacher"] - robust[kind] for kind in _students()}
    for kind, gap in gaps.items():
        print(
            f"{kind} is behind its teacher by {paired_interval(gap)}, and within 0.02 on {(gap <= 0.02).sum()} tables"
        )
    return all(gap.mean() <= 0.02 for gap in gaps.values())


def _email() -> tuple:
    changes = {
        "num_char": {"up": 5, "step": 1, "unit_cost": 0.4},
        "line_breaks": {"up": 100, "step": 20, "unit_cost": 0.02},
        "exclaim_mess": {"down": 5, "min": 0, "cost": 1},
        "dollar": {"down": 5, "min": 0, "cost": 2},
        "winner": {"to": ["no"], "cost": 1},
        "format": {"to": [0, 1], "cost": 1},
        "re_subj": {"to": [1], "cost": 2},
    }
    settings = {"learning_rate": 0.03, "num_leaves": 16, "min_child_samples": 10, "colsample_bytree": 0.7}
    model = LGBMClassifier(n_estimators=300, verbose=-1, n_jobs=1, **settings)
    return *tables.load("openintro/email", "spam", ["time"]), 1, Changes(changes, budget=3), model


def _credit() -> tuple:
    changes = {
        "Seniority": {"up": 3, "cost": 1},
        "Income": {"up": "20%", "cost": 1},
        "Expenses": {"down": 15, "min": 35, "cost": 1},
        "Assets": {"up": 3000, "step": 500, "cost": 1},
        "Job": {"to": ["fixed"], "cost": 2},
    }
    model = XGBClassifier(n_estimators=200, learning_rate=0.05, max_depth=4, enable_categorical=True, n_jobs=1)
    return *tables.load("modeldata/credit_data", "Status", []), "bad", Changes(changes, budget=3), model


def _lending() -> tuple:
    changes = {
        "annual_inc": {"up": "25%", "cost": 1},
        "revol_util": {"down": 20, "min": 0, "cost": 1},
        "all_util": {"down": 20, "min": 0, "cost": 1},
        "inq_last_6mths": {"down": 2, "min": 0, "cost": 1},
        "inq_last_12m": {"down": 2, "min": 0, "cost": 1},
    }
    # The grade and the rate are the lender's own verdict on the applicant.
    X, y = tables.load("modeldata/lending_club", "Class", ["sub_grade", "int_rate", "addr_state"])
    words = tuple(X.select_dtypes("category"))
    model = CatBoostClassifier(300, 0.03, 4, cat_features=words, thread_count=1, verbose=0, allow_writing_files=False)
    return X, y, "bad", Changes(changes, budget=3), model


def _churn() -> tuple:
    changes = {
        "total_day_minutes": {"up": 25, "down": 25, "unit_cost": 0.04},
        "total_eve_minutes": {"up": 25, "down": 25, "unit_cost": 0.04},
        "number_customer_service_calls": {"down": 1, "min": 0, "cost": 1},
        "total_intl_calls": {"up": 2, "cost": 1},
    }
    # Each charge is its minutes at a fixed rate.
    charges = [f"total_{part}_charge" for part in ("day", "eve", "night", "intl")]
    boosting = HistGradientBoostingClassifier(max_depth=5, random_state=0)
    model = _encoded(OneHotEncoder(handle_unknown="ignore", sparse_output=False), boosting, SimpleImputer())
    return *tables.load("modeldata/mlc_churn", "churn", ["state", *charges]), "yes", Changes(changes, budget=2), model


def _census() -> tuple:
    changes = {
        "hours_per_week": {"up": 5, "cost": 1},
        "education_num": {"up": 1, "max": 16, "cost": 1},
        "occupation": {"to": ["Exec-managerial"], "cost": 2},
        "capital_gain": {"up": 5000, "step": 500, "cost": 2},
    }
    X, y = load_dataset("census")
    model = CalibratedClassifierCV(LGBMClassifier(verbose=-1, n_jobs=1), cv=3)
    return X[:15_000], y[:15_000], 0, Changes(changes, budget=3), model


# Each gives the rows, their labels, the class that attacks, the threat and the team's own estimator.
TEAMS: dict[str, Callable[[], tuple]] = {
    "email, LightGBM": _email,
    "credit_data, XGBoost": _credit,
    "lending_club, CatBoost": _lending,
    "mlc_churn, Pipeline": _churn,
    "Census, calibrated LightGBM": _census,
}


def _hardened(name: str) -> list[dict[str, Any]]:
    warnings.simplefilter("ignore", ThreatWarning)
    X, labels, attacker, threat, estimator = TEAMS[name]()
    y, threat, rows = np.asarray(labels == attacker, int), threat.with_labels([1]), []
    clean, attacked = (robust_scorer(each, "recall", fpr=FPR) for each in (threat.scaled(0), threat))
    splits = [(name, *split) for split in StratifiedShuffleSplit(5, test_size=0.3, random_state=0).split(X, y)]
    if name.startswith("email"):  # the splits on which rounds of worst cases were first tried
        first = (train_test_split(np.arange(len(y)), test_size=0.3, stratify=y, random_state=seed) for seed in range(3))
        splits += [(f"{name}, first splits", *split) for split in first]
    for title, train, test in splits:
        rows_seen, rows_held = (X.iloc[train], y[train]), (X.iloc[test], y[test])
        models = {
            "unhardened": clone(estimator),
            "hardened": defences.HardenedClassifier(estimator, threat, n_jobs=1),
            "robust boosting": defences.RobustBoostingClassifier(threat),
        }
        for kind, model in models.items():
            proba = model.fit(*rows_seen).predict_proba(rows_held[0])[:, 1]
            way = model.results_.query("chosen").way.item()[0] if hasattr(model, "results_") else ""
            scores = {"attacked": attacked(model, *rows_held), "clean": clean(model, *rows_held)}
            scores |= {"log loss": log_loss(y[test], proba), "mean probability": proba.mean(), "rate": y[test].mean()}
            rows.append({"table": title, "model": kind, **scores, "ways": way})
    return rows


def teams() -> bool:
    """Recall at 5% false positives, as means over five 70/30 splits. `ways` has the initial of each chosen way."""
    rows = pd.DataFrame(row for part in Parallel(n_jobs=-1)(map(delayed(_hardened), TEAMS)) for row in part)
    groups = rows.groupby(["table", "model"], sort=False)
    means = groups.mean(numeric_only=True).assign(ways=groups["ways"].sum())
    print(means.round(3).to_string())
    plain, hardened = (means.loc["email, LightGBM", kind] for kind in ("unhardened", "hardened"))
    is_cheap = hardened["clean"] >= plain["clean"] - 0.03 and hardened["log loss"] <= 1.1 * plain["log loss"]
    return bool(hardened["attacked"] >= 0.55 and is_cheap)


def _cost(model: Any, X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """CPU seconds, and then in a second run the peak of the memory that Python and NumPy allocate, in MB."""
    start = time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - start
    tracemalloc.start()
    clone(model).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def _latest(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """A score under which the last model wins. That has the most rounds, and is the slowest to fit again."""
    return time.monotonic()


@threadpool_limits.wrap(limits=1)
def speed() -> bool:
    """On made-up tables of 20 columns, of which a fifth of the rows are of class 1."""
    warnings.simplefilter("ignore", ThreatWarning)
    X, y = make_classification(1_000_000, 20, n_informative=10, weights=[0.8], flip_y=0.05, random_state=0)
    threats = {
        "ball": Ball(0.2),
        "changes": Changes({j: {"up": 1, "down": 1, "unit_cost": 1} for j in range(6)}, budget=1.5, labels=1),
    }
    estimators = {"LightGBM": LGBMClassifier(verbose=-1, n_jobs=1), "XGBoost": XGBClassifier(n_jobs=1)}
    rows = []
    for (kind, estimator), (name, threat), scoring in product(estimators.items(), threats.items(), (None, _latest)):
        model = defences.HardenedClassifier(estimator, threat, scoring, n_jobs=1)
        clone(model).set_params(n_rounds=1).fit(X[:500], y[:500])  # which loads the compiled code
        for size in (10_000, 100_000, 1_000_000)[: 2 + (kind == "LightGBM" and name == "changes")]:
            (own, _), (seconds, memory) = (_cost(each, X[:size], y[:size]) for each in (estimator, model))
            way = "{0.way} {0.rounds}".format(model.results_.query("chosen").iloc[0])
            rows.append((kind, name, bool(scoring), size, way, seconds, seconds / own, memory))
    table = pd.DataFrame(rows, columns=["model", "threat", "forced", "rows", "way", "seconds", "times own fit", "MB"])
    by_case = table.groupby(["model", "threat", "forced"])[["seconds", "MB"]]
    table[["time grows", "memory grows"]] = growth = by_case.pct_change() + 1
    print(table.round(1).to_string())
    return bool(table.query("rows == 100_000")["times own fit"].max() <= 30 and growth.max().max() <= 12)


if __name__ == "__main__":
    run_parts(anchors, teams, speed)

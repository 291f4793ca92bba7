"""Robust boosting as a credit score, and against a budget. Every figure under attack is exact.

python benchmarks/scorer.py [rare] [loans] [budget]
"""

import warnings
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
import robust_training
import tables
from lightgbm import LGBMClassifier
from peers import run_parts
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split

from paperlib.datasets import load_dataset
from treeproof.defences.adversarial.training import AdversarialTrainingClassifier
from treeproof.defences.robust_boosting import views
from treeproof.defences.robust_boosting.classifier import RobustBoostingClassifier
from treeproof.errors import ThreatWarning
from treeproof.exact.questions.score_range import score_range
from treeproof.exact.questions.verify import verify
from treeproof.threats.ball import Ball
from treeproof.threats.changes.threat import Changes

# Each table's label, the columns left out, what a bad loan may do, and the target for the AUC under attack.
LOANS = {
    "credit_data": ("Status", [], {"Income": {"up": 40}, "Seniority": {"up": 3}, "Expenses": {"down": 15}}, 0.79),
    "lending_club": (
        "Class",
        ["addr_state"],
        {"annual_inc": {"up": 10_000}, "revol_util": {"down": 10}, "inq_last_12m": {"down": 2}},
        0.73,
    ),
}
# Tables in which one class has under a fifth of the rows: each one's label, and the columns left out.
RARE = {
    "AER/HMDA": ("deny", []),
    "ISLR/Caravan": ("Purchase", []),
    "ISLR/Default": ("default", []),
    "modeldata/attrition": ("Attrition", []),
    "modeldata/lending_club": ("Class", ["addr_state"]),
    "modeldata/mlc_churn": ("churn", []),
    "openintro/email": ("spam", ["time"]),
}
REACH = 0.1  # how far each number may move there, in standard deviations
# Twelve settings for each, chosen by the log loss on three folds of the training rows.
PLAIN = {"num_leaves": [4, 12], "n_estimators": [100, 200, 400], "min_child_samples": [20, 100]}
OURS = {"max_depth": [2, 6], "caution": [1, 0.5, 1.5], "clean_weight": [0.25, 0.5]}
FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def as_a_score(model: Any, X: pd.DataFrame, y: np.ndarray, threat: Changes) -> dict[str, float]:
    """Every row of class 1 makes its probability as low as it can."""
    proba = model.predict_proba(X)[:, 1]
    span = score_range(model, X[y == 1], threat, timeout=None)
    assert span.exact.all()
    attacked = proba.copy()
    attacked[y == 1] = span.lower
    scores = {"AUC": roc_auc_score(y, proba), "attacked AUC": roc_auc_score(y, attacked)}
    return scores | {"log loss": log_loss(y, proba), "mean probability": proba.mean()}


def rare() -> bool:
    """The default booster's probabilities, whether only the rare class attacks or every row does."""
    rows = []
    for name, (label, leave_out) in RARE.items():
        X, labels = tables.load(name, label, leave_out)
        y = (labels == labels.value_counts().idxmin()).to_numpy(int)
        X, X_test, y, y_test = train_test_split(X, y, test_size=1 / 3, stratify=y, random_state=0)
        ball = Ball(REACH, scale=X.select_dtypes("number").std())
        plain = LGBMClassifier(learning_rate=0.03, reg_lambda=1.0, n_jobs=1, verbose=-1)
        models = {
            "LightGBM, tuned": GridSearchCV(plain, PLAIN, scoring="neg_log_loss", cv=FOLDS),
            "the rare class attacks": RobustBoostingClassifier(ball.with_labels([1])),
            "every row attacks": RobustBoostingClassifier(ball),
        }
        for title, model in models.items():
            proba = model.fit(X, y).predict_proba(X_test)[:, 1]
            found = {"log loss": log_loss(y_test, proba), "mean probability": proba.mean(), "rate": y_test.mean()}
            rows.append({"table": name, "model": title, **found})
    table = pd.DataFrame(rows).set_index(["table", "model"])
    losses = table["log loss"].unstack()
    ratios = losses.div(losses.pop("LightGBM, tuned"), axis=0).mean()
    print(f"\nOn a third of the rows\n{table.round(4).to_string()}")
    print(f"\nMean log loss over LightGBM's\n{ratios.round(3).to_string()}")
    ours = table.drop("LightGBM, tuned", level="model")
    return bool((ratios <= 1.1).all() and (abs(ours["mean probability"] / ours["rate"] - 1) <= 0.25).all())


def loans() -> bool:
    is_met = True
    for name, (label, leave_out, changes, target) in LOANS.items():
        X, labels = tables.load(f"modeldata/{name}", label, leave_out)
        y, threat = (labels == "bad").to_numpy(int), Changes(changes, labels=1)
        plain = LGBMClassifier(learning_rate=0.03, reg_lambda=1.0, n_jobs=1, verbose=-1)
        ours = RobustBoostingClassifier(threat)
        models = {
            "LightGBM, tuned": GridSearchCV(plain, PLAIN, scoring="neg_log_loss", cv=FOLDS),
            "Log loss, tuned": GridSearchCV(ours, OURS, scoring="neg_log_loss", cv=FOLDS),
            "Log loss, defaults": ours,
            "Bounded loss": RobustBoostingClassifier(threat, loss="bounded"),
        }
        rows = [
            {"model": title, **as_a_score(model.fit(X.iloc[train], y[train]), X.iloc[test], y[test], threat)}
            for train, test in FOLDS.split(X, y)
            for title, model in models.items()
        ]
        table = pd.DataFrame(rows).groupby("model", sort=False).mean()
        print(f"\n{name}, {y.mean():.1%} bad, means over three folds\n{table.round(4).to_string()}", flush=True)
        peer, own = table.iloc[0], table.iloc[1]
        is_close = own["AUC"] >= peer["AUC"] - 0.02 and own["log loss"] <= 1.05 * peer["log loss"]
        is_met &= is_close and own["attacked AUC"] >= target
    return is_met


def _budget_cases() -> dict[str, tuple[str, Changes]]:
    """Every column may move by four steps of a quarter of its standard deviation."""
    cases = {}
    for name in ("diabetes", "phoneme"):
        spreads = load_dataset(name)[0].std()
        moves = {column: {"up": sd, "down": sd, "step": sd / 4} for column, sd in spreads.items()}
        priced = {column: move | {"unit_cost": 1 / spreads[column]} for column, move in moves.items()}
        cases[f"{name}, any one column"] = name, Changes(moves, max_changes=1)
        cases[f"{name}, two steps in all"] = name, Changes(priced, budget=0.501)
    return cases


def budget() -> bool:
    rows = {}
    for title, (name, threat) in _budget_cases().items():
        X, y = load_dataset(name)
        X, X_test, y, y_test = train_test_split(X.astype(float), y, test_size=1 / 3, stratify=y, random_state=0)
        for method, model, n_plans in (
            ("the box around the threat", RobustBoostingClassifier(threat, loss="bounded"), 1),
            ("plans", RobustBoostingClassifier(threat, loss="bounded"), views.MAX_PLANS),
            ("adversarial training", AdversarialTrainingClassifier(threat, n_jobs=1), 1),
            ("plain LightGBM", LGBMClassifier(n_estimators=300, max_depth=6, num_leaves=64, n_jobs=1, verbose=-1), 1),
        ):
            with mock.patch.object(views, "MAX_PLANS", n_plans):
                seconds = min(robust_training.seconds(model, X, y) for _ in range(3))
            robust = verify(model, X_test, y_test, threat).robust_accuracy[0]
            rows[title, method] = {"robust": robust, "clean": model.score(X_test, y_test), "seconds": seconds}
    table = pd.DataFrame(rows).T
    print(f"\nAgainst a cap or a budget, on a third of the rows\n{table.round(3).to_string()}")
    seconds = table["seconds"].unstack()
    return bool((seconds["plans"] <= 2 * seconds["plain LightGBM"]).all())


if __name__ == "__main__":
    warnings.simplefilter("ignore", ThreatWarning)  # a robust model may well leave out a column that can be faked
    run_parts(rare, loans, budget)

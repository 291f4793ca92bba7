"""CatBoost and calibrated models on Census, on one thread: python benchmarks/models.py [catboost] [calibrated]"""

import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import paperlib
from paperlib.files import locate
from treeproof.threats.ball import Ball
from treeproof.threats.changes.threat import Changes

X, y = paperlib.load_dataset("census")
ROWS, FEW_ROWS, REPEATS = 10_000, 1000, 3  # the first rows are verified, and the models learn from the others
WORDS = list(X.select_dtypes("category"))
RULES = paperlib.load_threat(locate("params/threats/census.yml"))
NUMBERS = {
    "age": {"up": 5, "down": 5, "min": 17, "unit_cost": 0.5},
    "education_num": {"up": 2, "max": 16, "unit_cost": 2},
    "hours_per_week": {"up": "25%", "max": 99, "cost": 1, "unit_cost": 0.2},
    "capital_gain": {"up": 8000, "step": 250, "cost": 1, "unit_cost": 0.001},
}
ANY = {name: {"to": X[name].cat.categories.tolist(), "cost": 3} for name in ("occupation", "workclass", "education")}
SIX_COLUMNS = Changes(
    NUMBERS | {"occupation": ANY["occupation"], "workclass": ANY["workclass"]}, budget=8, max_changes=2
)


def timed(call: Callable[..., Any], *arguments: Any, repeats: int = REPEATS, **options: Any) -> tuple[float, Any]:
    """The median CPU seconds of a call, and its result."""
    seconds = []
    for _ in range(repeats):
        start, result = time.process_time(), call(*arguments, **options)
        seconds.append(time.process_time() - start)
    return float(np.median(seconds)), result


def verified(model: Any, rows: Any, labels: Any, threat: Any, repeats: int = REPEATS) -> tuple[float, int]:
    """The seconds of a whole call with any conversion, and the rows that are unknown."""
    if repeats == 1:  # otherwise the median passes over the run that compiles
        paperlib.verify(model, rows[:20], labels[:20], threat, n_jobs=1)
    seconds, report = timed(paperlib.verify, model, rows, labels, threat, n_jobs=1, repeats=repeats)
    return seconds, int((report.verdict == "unknown").sum())


def catboost() -> None:
    model = CatBoostClassifier(cat_features=WORDS, verbose=0, allow_writing_files=False, thread_count=1)
    model.fit(X[ROWS:], y[ROWS:])
    seconds, ensemble = timed(paperlib.as_ensemble, model, X)
    print(f"{ensemble.n_trees} trees become {len(ensemble.trees.nodes):,} nodes in {seconds:.1f} s.")
    print("| Threat | Rows | Rows a CPU second | Unknown |")
    for title, threat, rows, repeats in (
        ("The Census rules", RULES, ROWS, REPEATS),
        ("Six columns, two of them categories", SIX_COLUMNS, FEW_ROWS // 5, 1),
        ("Any two of three categories", Changes(ANY, max_changes=2), FEW_ROWS // 20, 1),
    ):
        seconds, unknown = verified(model, X[:rows], y[:rows], threat, repeats)
        print(f"| {title} | {rows:,} | {rows / seconds:,.0f} | {unknown} |", flush=True)


def calibrated() -> None:
    """Each model against the first of its five members. Spambase has 57 columns that all move, scaled to [0, 1]."""
    mail, is_spam = paperlib.load_dataset("spambase")
    order = np.random.default_rng(0).permutation(len(mail))
    mail, is_spam = ((mail - mail.min()) / (mail.max() - mail.min())).iloc[order], is_spam.iloc[order]
    light, extreme = LGBMClassifier(n_jobs=1, verbose=-1), XGBClassifier(enable_categorical=True, n_jobs=1)
    on_census = {"The Census rules": (RULES, ROWS), "Six columns": (SIX_COLUMNS, 2 * FEW_ROWS)}
    on_mail = {"Spambase, L∞ of 0.0024": (Ball(0.0024), 500), "Spambase, L1 of 0.012": (Ball(0.012, 1), 100)}
    print("| Member | Calibration | Threat | One member, s | Five folds, s | Ratio | Ratio once converted | Unknown |")
    for member, method, rows, labels, threats in (
        (light, "sigmoid", X, y, on_census),
        (extreme, "isotonic", X, y, on_census),
        (light, "sigmoid", mail, is_spam, on_mail),
    ):
        held_out = max(count for _, count in threats.values())
        model = CalibratedClassifierCV(member, method=method).fit(rows[held_out:], labels[held_out:])
        pair = [model.calibrated_classifiers_[0].estimator, model]
        converted = [paperlib.as_ensemble(one, rows) for one in pair]
        for title, (threat, count) in threats.items():
            found = [verified(one, rows[:count], labels[:count], threat) for one in pair + converted]
            (alone, _), (seconds, unknown), (alone_again, _), (again, _) = found
            figures = f"{alone:.2f} | {seconds:.2f} | {seconds / alone:.1f} | {again / alone_again:.1f} | {unknown}"
            print(f"| {type(member).__name__} | {method} | {title} | {figures} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", paperlib.ThreatWarning)
    with threadpool_limits(1):
        for part in sys.argv[1:] or ["catboost", "calibrated"]:
            {"catboost": catboost, "calibrated": calibrated}[part]()

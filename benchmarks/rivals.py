"""Robust boosting against the published robust learners, each with the same search for its settings.

python benchmarks/rivals.py [unseen] [published]
"""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import tables
from fashion import images
from joblib import Parallel, delayed
from peers import run_parts
from recording import record
from sklearn.model_selection import GridSearchCV, ParameterGrid, RepeatedStratifiedKFold, StratifiedKFold
from sklearn.preprocessing import MinMaxScaler, minmax_scale

from paperlib import defences
from paperlib.datasets import load_dataset
from paperlib.experiments import paired_interval
from treeproof.errors import ThreatWarning
from treeproof.exact.questions.scorer import robust_scorer
from treeproof.exact.questions.verify import verify
from treeproof.threats.ball import Ball

OURS = "Robust boosting"
# Six settings for each learner, of which one is its default.
SEARCHES: dict[str, tuple[Any, Any]] = {
    OURS: (
        partial(defences.RobustBoostingClassifier, loss="bounded"),
        {"clean_weight": [0.25, 0.1], "caution": [1, 2, 0.5]},
    ),
    "Andriushchenko and Hein": (
        defences.ProvableBoostingClassifier,
        [
            {"max_depth": [4, 2, 1]},
            {"max_depth": [4, 2, 1], "n_estimators": [30], "validation_fraction": [None]},
        ],
    ),
    "FPRDT": (defences.FprdtClassifier, {"max_depth": [None, 4, 2], "min_samples_leaf": [5, 25]}),
    "GROOT tree": (defences.GrootClassifier, {"max_depth": [4, 2, 6], "min_samples_leaf": [1, 25]}),
    "GROOT forest": (
        defences.GrootForestClassifier,
        [
            {"max_depth": [None, 5, 3], "random_state": [0]},
            {"max_depth": [None, 5, 3], "random_state": [0], "max_features": [None], "n_estimators": [15]},
        ],
    ),
    "Chen et al.": (defences.ChenBoostingClassifier, {"n_estimators": [30, 5], "max_depth": [4, 2, 6]}),
    "BBM-RS": (defences.RiskScoreClassifier, {"n_estimators": [15, 5, 31], "gamma": [0.01, 0.1]}),
}
# Andriushchenko and Hein's radius and learning rate, and their robust and clean errors in percent.
PUBLISHED: dict[str, tuple] = {
    "cancer with ID": (0.3, 0.01, 6.6, 0.7),
    "cancer": (0.3, 0.01, None, None),
    "diabetes": (0.05, 0.2, 35.7, 27.3),
    "sandals and sneakers": (0.1, 0.2, 8.0, 3.6),
}


def judged(model: Any, X: Any, y: Any, threat: Ball) -> dict[str, float]:
    lower, upper = verify(model, X, y, threat, timeout=None, max_nodes=100_000, n_jobs=1).robust_accuracy
    return {"robust": lower, "unknown": upper - lower, "clean": np.mean(model.predict(X) == y)}


def contest(name: str, X: pd.DataFrame, y: pd.Series, radius: float) -> list[dict[str, Any]]:
    """Three folds. In each, every learner picks its settings by three folds of the training rows."""
    warnings.simplefilter("ignore", ThreatWarning)
    folds, rows = StratifiedKFold(3, shuffle=True, random_state=0), []
    for train, test in folds.split(X, y):
        threat = Ball(radius, scale=X.iloc[train].select_dtypes("number").std())
        majority = np.mean(y.iloc[test] == y.iloc[train].mode()[0])
        rows.append({"dataset": name, "method": "Majority class", "robust": majority, "clean": majority})
        for method, (learner, grid) in SEARCHES.items():
            start, scorer = time.process_time(), robust_scorer(threat, "accuracy", max_nodes=1000)
            search = GridSearchCV(learner(threat), grid, scoring=scorer, cv=folds, error_score="raise")
            model = search.fit(X.iloc[train], y.iloc[train]).best_estimator_
            scores = judged(model, X.iloc[test], y.iloc[test], threat)
            rows.append({"dataset": name, "method": method, **scores, "seconds": time.process_time() - start})
    return rows


def unseen() -> bool:
    assert {len(ParameterGrid(grid)) for _, grid in SEARCHES.values()} == {6}
    contests = [delayed(contest)(name, *tables.unseen(name)) for name in tables.UNSEEN]
    found = pd.DataFrame([row for rows in Parallel(n_jobs=-1)(contests) for row in rows])
    record("thirty_tables", found)
    return report(found)


def report(rows: pd.DataFrame) -> bool:
    robust = rows.pivot_table("robust", "dataset", "method", sort=False)
    leads = {method: paired_interval(robust[OURS] - robust[method]) for method in robust if method != OURS}
    table = rows.groupby("method", sort=False).mean(numeric_only=True).round(4)
    table["our lead"] = pd.Series({name: f"{x.mean:+.4f} ({x.low:+.4f} to {x.high:+.4f})" for name, x in leads.items()})
    table["ahead"], table["behind"] = robust.lt(robust[OURS], axis=0).sum(), robust.gt(robust[OURS], axis=0).sum()
    print(f"Exact robust accuracy\n{robust.round(3).to_string()}\n\nOver {len(robust)} tables\n{table.to_string()}")
    return all(lead.low > 0 for lead in leads.values())


def _their_splits() -> dict[str, tuple]:
    """Andriushchenko and Hein's training and test rows. Of a table, the first 80% train and set the scale."""
    biopsies, kinds = tables.load("MASS/biopsy", "class", [])  # Cancer with the samples' ID, which they keep
    is_whole, splits = biopsies.notna().all(axis=1), {}
    with_id = biopsies[is_whole].astype(float), kinds[is_whole] == "malignant"
    for name, parts in {"cancer with ID": with_id, **{n: load_dataset(n) for n in ("cancer", "diabetes")}}.items():
        X, y = map(np.asarray, parts)
        n = int(0.8 * len(y))
        X = MinMaxScaler().fit(X[:n]).transform(X)
        splits[name] = X[:n], y[:n], X[n:], y[n:]
    shoes = [(X[np.isin(y, [5, 7])] / 255, y[np.isin(y, [5, 7])]) for X, y in map(images, ("train", "t10k"))]
    return splits | {"sandals and sneakers": (*shoes[0], *shoes[1])}


def published() -> bool:
    """The two rivals at their authors' settings and splits. Only the first has figures that we could obtain."""
    print("\nAndriushchenko and Hein's booster: exact robust error in percent, with the clean error in brackets")
    rows = []
    for name, (X, y, X_test, y_test) in _their_splits().items():
        radius, rate, robust, clean = PUBLISHED[name]
        seeds = range(5 if len(y) < 1000 else 1)  # which draw the held-out rows
        models = (defences.ProvableBoostingClassifier(Ball(radius), learning_rate=rate, random_state=s) for s in seeds)
        errors = 100 - 100 * pd.DataFrame(judged(model.fit(X, y), X_test, y_test, Ball(radius)) for model in models)
        spread = f"{errors.robust.min():.1f} to {errors.robust.max():.1f}"
        print(f"{name}: {errors.robust.mean():.1f} ({errors.clean.mean():.1f}), {spread}; published {robust} ({clean})")
        ours = {"dataset": name, "radius": radius, "robust_error": errors.robust.mean(), "error": errors.clean.mean()}
        rows.append(ours | {"published_robust_error": robust, "published_error": clean})
    record("provable_boosting", found := pd.DataFrame(rows))

    print("\nFPRDT: exact robust accuracy over five times five folds, at the radii of its authors' code")
    for name, radius in {"ionosphere": 0.2, "cancer": 0.3, "diabetes": 0.05, "spambase": 0.05, "wine": 0.05}.items():
        X, y = (np.asarray(part) for part in load_dataset(name))
        X, threat = minmax_scale(X), Ball(radius)
        folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=5, random_state=0).split(X, y)
        scores = [judged(defences.FprdtClassifier(threat).fit(X[a], y[a]), X[b], y[b], threat) for a, b in folds]
        print(f"{name}, {radius}: {pd.DataFrame(scores).robust.mean():.3f}")
    return bool((found.robust_error - found.published_robust_error).abs().max() <= 2)


if __name__ == "__main__":
    run_parts(unseen, published)

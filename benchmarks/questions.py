"""`cheapest` on Census, and `score_range` against Veritas, on one thread: python benchmarks/questions.py [PART ...]"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.stats import gmean
from threadpoolctl import threadpool_limits
from verifier import CASES, LIMIT, halfway_radius, table, theirs
from xgboost import XGBClassifier

import paperlib
from paperlib import Changes
from paperlib.ensemble import Ensemble

ROWS, RANGE_ROWS = 10_000, 200


def timed(call: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = call(*arguments, **options, n_jobs=1)
    return time.process_time() - start, result


def census() -> tuple[pd.DataFrame, dict[str, Any], dict[str, Changes]]:
    """Rows that the models have not seen, the models, and three threats in which six columns can change."""
    X, y = paperlib.load_dataset("census")
    X = X.assign(gain_per_hour=X.capital_gain / X.hours_per_week)
    models = {
        "LightGBM": LGBMClassifier(n_estimators=300, n_jobs=1, verbose=-1),
        "XGBoost": XGBClassifier(n_estimators=300, learning_rate=0.1, enable_categorical=True, n_jobs=1),
    }
    changes = {
        "age": {"up": 5, "down": 5, "min": 17, "unit_cost": 0.5},
        "education_num": {"up": 2, "max": 16, "unit_cost": 2},
        "hours_per_week": {"up": "25%", "max": 99, "cost": 1, "unit_cost": 0.2},
        "capital_gain": {"up": 8000, "step": 250, "cost": 1, "unit_cost": 0.001},
        "capital_loss": {"up": 2000, "down": "100%", "cost": 1, "unit_cost": 0.002},
        "occupation": {"to": X.occupation.cat.categories.tolist(), "cost": 3},
    }
    threats = {
        "No limit": Changes(changes),
        "Budget of 8, and 2 changes": Changes(changes, budget=8, max_changes=2),
        "The same, with a derived column": Changes(
            changes, {"gain_per_hour": "capital_gain / hours_per_week"}, budget=8, max_changes=2
        ),
    }
    return X[:ROWS], {name: model.fit(X[ROWS:], y[ROWS:]) for name, model in models.items()}, threats


def cheapest() -> None:
    """The whole call on the library's own model, with its conversion, and then on a tenth of the rows."""
    X, models, threats = census()
    print("| Model | Threat | Seconds | Exact | Rows with a change | Over a tenth of the rows |")
    for name, model in models.items():
        for title, threat in threats.items():
            paperlib.cheapest(model, X[:300], threat, goal=1)  # compiles
            (seconds, best), (tenth, _) = (timed(paperlib.cheapest, model, X[:n], threat, goal=1) for n in (ROWS, ROWS // 10))
            changed = ((best.upper > 0) & (best.upper < np.inf)).mean()
            exact = (best.lower == best.upper).mean()
            print(f"| {name} | {title} | {seconds:.1f} | {exact:.2%} | {changed:.0%} | {seconds / tenth:.1f} |", flush=True)


def score_range() -> None:
    """The models and radii of `verifier.py`. Both sides' ends are compared as sums of leaves in float64."""
    print("| Table | Model | Ours, s | Veritas, s | Ratio | Open rows: ours, Veritas | Differ | Over a tenth |")
    ratios = []
    for name, title, estimator in CASES:
        X_train, X, y_train, y = table(name)
        model = paperlib.as_ensemble(estimator.fit(X_train, y_train))
        ball = paperlib.Ball(halfway_radius(model, X, y))
        paperlib.score_range(model, X[-20:], ball, timeout=LIMIT)  # compiles
        tenth = timed(paperlib.score_range, model, X[: RANGE_ROWS // 10], ball, timeout=LIMIT)[0]
        seconds, span = timed(paperlib.score_range, model, X[:RANGE_ROWS], ball, timeout=LIMIT)
        peer_seconds, peer = theirs(model, X[:RANGE_ROWS], None, ball.radius)
        exact = Ensemble(model.trees._replace(single=False), model.columns, model.classes_)
        mine = np.column_stack([np.diff(exact.scores(end))[:, 0] for end in (span.lower_examples, span.upper_examples)])
        differ = (abs(mine - peer) > 1e-5).any(axis=1) & span.exact
        ratios.append(peer_seconds / seconds)
        print(
            f"| {name} | {title} | {seconds:.3f} | {peer_seconds:.2f} | {ratios[-1]:.0f} "
            f"| {(~span.exact).sum()}, {np.isnan(peer).any(axis=1).sum()} | {differ.sum()} | {seconds / tenth:.1f} |",
            flush=True,
        )
    print(f"Geometric mean {gmean(ratios):.0f}, least {min(ratios):.0f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[1:] or ["cheapest", "score_range"]:
            {"cheapest": cheapest, "score_range": score_range}[part]()

"""`cheapest` and `score_range`, on one thread: python benchmarks/questions.py [census] [veritas]"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.stats import gmean
from threadpoolctl import threadpool_limits
from verifier import CASES, LIMIT, REPEATS, halfway_radius, table, theirs
from xgboost import XGBClassifier

import paperlib
from treeproof.model.ensemble import Ensemble
from treeproof.threats.changes.threat import Changes

ROWS, RANGE_ROWS = 10_000, 1000
FEW_ROWS = 25  # for the forests and the largest boosters, on which Veritas reaches its limit in many rows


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


def on_census() -> None:
    """Each whole call on the library's own model, with its conversion, on all the rows and on a tenth of them."""
    X, models, threats = census()
    print(
        "| Model | Threat | Rows with a change | `cheapest`, s | Exact | Growth | `score_range`, s | Exact | Growth |"
    )
    for name, model in models.items():
        for title, threat in threats.items():
            cells, results = [], []
            for question, rows in ((partial(paperlib.cheapest, goal=1), ROWS), (paperlib.score_range, RANGE_ROWS)):
                question(model, X[:rows], threat)  # only the hard rows compile all of the search
                (tenth, _), (seconds, found) = (timed(question, model, X[:n], threat) for n in (rows // 10, rows))
                exact = getattr(found, "exact", found.lower == found.upper).mean()
                cells += [f"{seconds:.1f}", f"{exact:.2%}", f"{seconds / tenth:.1f}"]
                results.append(found)
            changed = ((results[0].upper > 0) & (results[0].upper < np.inf)).mean()
            print(f"| {name} | {title} | {changed:.0%} | {' | '.join(cells)} |", flush=True)


def against_veritas() -> None:
    """The models and radii of `verifier.py`. Both sides' ends are compared as sums of leaves in float64."""
    print("| Table | Model | Rows | Ours, s | Veritas, s | Ratio | Open rows: ours, Veritas | Differ |")
    ratios, rng = [], np.random.default_rng(0)
    for name, title, estimator in CASES:
        X_train, X, y_train, y = table(name)
        model = paperlib.as_ensemble(estimator.fit(X_train, y_train))
        ball = paperlib.Ball(halfway_radius(model, X, y))
        X = X[:FEW_ROWS] if "forest" in title or model.n_trees >= 1000 else X
        # In another order the rows count as new, and are compared with the model again.
        runs = [timed(paperlib.score_range, model, rng.permutation(X), ball, timeout=LIMIT) for _ in range(REPEATS)]
        seconds, span = np.median([run[0] for run in runs]), paperlib.score_range(model, X, ball, timeout=LIMIT)
        peer_seconds, peer = theirs(model, X, None, ball.radius)
        exact = Ensemble(model.trees._replace(float32=False), model.columns, model.classes_)
        mine = np.column_stack([np.diff(exact.scores(end))[:, 0] for end in (span.lower_examples, span.upper_examples)])
        differ = (abs(mine - peer) > 1e-5).any(axis=1) & span.exact
        ratios.append(peer_seconds / seconds)
        print(
            f"| {name} | {title} | {len(X)} | {seconds:.3f} | {peer_seconds:.2f} | {ratios[-1]:.0f} "
            f"| {(~span.exact).sum()}, {np.isnan(peer).any(axis=1).sum()} | {differ.sum()} |",
            flush=True,
        )
    print(f"Geometric mean {gmean(ratios):.0f}, least {min(ratios):.0f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[1:] or ["census", "veritas"]:
            {"census": on_census, "veritas": against_veritas}[part]()

"""`Zoo.like_art` against ART's `ZooAttack`: the same models and rows, one thread each, in CPU time."""

import pickle
import sys
import time
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from peers import HERE, run_peer
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from paperlib.attacks import Zoo
from paperlib.experiments import folds, numeric_table
from treeproof.importers.prepare import as_ensemble

MODELS = {
    "CART": DecisionTreeClassifier(random_state=0),
    "AdaBoost": AdaBoostClassifier(random_state=0),
    "GradientBoosting": GradientBoostingClassifier(random_state=0),
    "RandomForest": RandomForestClassifier(random_state=0),
    "XGBoost": XGBClassifier(random_state=0, n_jobs=1),
}
DATASETS, REPEATS = ("heart", "diabetes"), 5
ROWS = {"AdaBoost": 60, "RandomForest": 60}  # ART is slowest on these; the others get every test row
MOST_APART, LEAST_SPEED_UP = 0.1, 100
# The models travel as pickles, so the peer has our versions of their libraries.
REQUIREMENTS = [
    *("adversarial-robustness-toolbox==1.20.1", "packaging", f"xgboost-cpu=={version('xgboost')}"),
    *(f"{name}=={version(name)}" for name in ("scikit-learn", "numpy")),
]


def run_art(cases: dict[str, tuple[Any, np.ndarray]], coordinates: int) -> dict[str, Any]:
    payload = {"cases": np.frombuffer(pickle.dumps(cases), np.uint8), "coordinates": coordinates}
    return run_peer("art", REQUIREMENTS, HERE / "zoo_peer.py", payload)


def timed(model: Any, X: np.ndarray) -> tuple[float, float]:
    """The share flipped and the seconds, over several seeds. The time includes replaying the examples."""
    Zoo.like_art().run(model, X[:1])  # loads the compiled code
    start = time.process_time()
    runs = [Zoo.like_art(random_state=seed, n_jobs=1).run(model, X) for seed in range(REPEATS)]
    return float(np.mean([run.success for run in runs])), (time.process_time() - start) / REPEATS


def compare(dataset: str) -> pd.DataFrame:
    fold, rows = folds(*numeric_table(dataset), 2)[0], []
    for name in MODELS:
        model, X = MODELS[name].fit(fold.X_train, fold.y_train), fold.X_test[: ROWS.get(name)]
        art = run_art({name: (model, X)}, coordinates=1)
        (flipped, seconds), theirs = timed(as_ensemble(model), X), float(art[f"{name} seconds"])
        rows.append(
            {
                "dataset": dataset,
                "model": name,
                "rows": len(X),
                "flipped": flipped,
                "ART flipped": np.mean(model.predict(art[name]) != model.predict(X)),
                "ms per row": 1000 * seconds / len(X),
                "ART ms per row": 1000 * theirs / len(X),
                "speed-up": theirs / seconds,
                "with conversion": theirs / timed(model, X)[1],
            }
        )
    return pd.DataFrame(rows)


def same_examples() -> float:
    """With every coordinate at every step neither side is random, so the examples themselves can be compared."""
    fold = folds(*numeric_table("diabetes"), 3)[0]
    X, model = fold.X_test[:99], MODELS["GradientBoosting"].fit(fold.X_train, fold.y_train)
    theirs = run_art({"GradientBoosting": (model, X)}, coordinates=X.shape[1])["GradientBoosting"]
    ours = Zoo.like_art(coordinates=X.shape[1]).run(model, X).examples
    return float(np.mean(np.abs(ours - theirs).max(axis=1) < 1e-4))


if __name__ == "__main__":
    print(f"With all coordinates, {same_examples():.0%} of the examples equal ART's within 0.0001.", flush=True)
    table = pd.concat(map(compare, DATASETS))
    print(table.round(2).to_string(index=False))
    apart, slowest = (table["flipped"] - table["ART flipped"]).abs().max(), table["speed-up"].min()
    print(f"The shares flipped are at most {apart:.3f} apart. The least speed-up is {slowest:.0f}.")
    sys.exit(int(apart > MOST_APART or slowest < LEAST_SPEED_UP))

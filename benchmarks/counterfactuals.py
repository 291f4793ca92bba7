"""`cheapest` under `Changes`, against the equal `Ball` and treecf, on one thread.

python benchmarks/counterfactuals.py
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tables
from peers import HERE, run_peer
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import paperlib

ROWS, REPEATS, LIMIT = 20, 15, 0.5  # the limit is seconds a row, on all sides
MOST_RATIO = 1.5
CASES = (("ionosphere", 200, 5), ("credit_data", 100, 4), ("diabetes", 30, 3), ("phoneme", 100, 6), ("wine", 50, 3))


def cases() -> Iterator[tuple[str, XGBClassifier, pd.DataFrame, pd.Series]]:
    """Each model, with rows that it has not seen, and the unit of each column: its standard deviation."""
    for name, trees, depth in CASES:
        if name == "credit_data":
            X, y = tables.load("modeldata/credit_data", "Status", [])
            X, y = X.select_dtypes("number").fillna(0), y == "bad"
        else:
            X, y = paperlib.load_dataset(name)
        X = X.loc[:, X.std() > 0].astype(float)
        X_train, X, y_train, _ = train_test_split(X, y, test_size=ROWS, random_state=0)
        model = XGBClassifier(n_estimators=trees, max_depth=depth, learning_rate=0.1, n_jobs=1).fit(X_train, y_train)
        yield f"{name} ({X.shape[1]}) | {trees} of depth {depth}", model, X, X_train.std()


def ours(model: XGBClassifier, X: pd.DataFrame, *threats: Any) -> tuple[np.ndarray, list[Any]]:
    """For each threat, the median of whole calls on rows that count as new. Conversion is left out on all sides."""
    ensemble, rng, seconds = paperlib.as_ensemble(model, X), np.random.default_rng(0), []
    found = [paperlib.cheapest(ensemble, X, threat, timeout=LIMIT, n_jobs=1) for threat in threats]
    for threat in threats * REPEATS:  # in turn, so that other work on the machine slows both alike
        rows, start = X.iloc[rng.permutation(len(X))], time.process_time()
        paperlib.cheapest(ensemble, rows, threat, timeout=LIMIT, n_jobs=1)
        seconds.append(time.process_time() - start)
    return np.median(np.reshape(seconds, (REPEATS, -1)), axis=0), found


def theirs(model: XGBClassifier, X: pd.DataFrame, units: pd.Series) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(path := Path(folder, "model.json"))
        task = {
            "model": str(path),
            "X": X.to_numpy(),
            "scale": units.to_numpy(),
            "answers": model.predict(X),
            "limit": LIMIT,
        }
        return run_peer("treecf", ["treecf==0.3.2"], HERE / "treecf_peer.py", task)


def main() -> bool:
    print("| Table | Trees | `Changes`, s | `Ball`, s | Ratio | treecf, s | Proved: ours, treecf | Their mean costs |")
    is_met = True
    for title, model, X, units in cases():
        anywhere = {name: {"up": np.inf, "down": np.inf, "unit_cost": 1 / unit} for name, unit in units.items()}
        threats = paperlib.Changes(anywhere), paperlib.Ball(np.inf, 1, units)
        ((seconds, ball_seconds), (found, ball)), peer = ours(model, X, *threats), theirs(model, X, units)
        is_exact = found.lower == found.upper
        np.testing.assert_allclose(*(own.upper[is_exact & (ball.lower == ball.upper)] for own in (found, ball)), 1e-6)
        np.testing.assert_allclose(*(own[is_exact & peer["proved"]] for own in (found.upper, peer["costs"])), 0, 1e-4)
        print(
            f"| {title} | {seconds:.3f} | {ball_seconds:.3f} | {seconds / ball_seconds:.2f} | {peer['seconds']:.3f} "
            f"| {is_exact.sum()}, {peer['proved'].sum()} | {found.upper.mean():.3f}, {peer['costs'].mean():.3f} |",
            flush=True,
        )
        is_met &= bool(seconds <= MOST_RATIO * ball_seconds and seconds < peer["seconds"])
    return is_met


if __name__ == "__main__":
    warnings.simplefilter("ignore", paperlib.ThreatWarning)
    with threadpool_limits(1):
        sys.exit(0 if main() else "A target was missed.")

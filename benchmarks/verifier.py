"""`verify` against Veritas, on one thread each: python benchmarks/verifier.py [--standard FOLDER] [MODEL NUMBER ...]"""

import argparse
import time
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from peers import run_peer
from recording import record
from scipy.stats import gmean
from sklearn import datasets, ensemble
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import minmax_scale
from standard import standard_models
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import paperlib
from treeproof.model.ensemble import Ensemble

ROWS, LIMIT = 500, 1.0  # the limit is seconds per row, on both sides
REPEATS = 5  # each side gives the median of this many runs, or of as many as Veritas can start in five seconds
CALLS = {
    "seconds": "On new rows",
    "repeat_seconds": "On rows that have been compared",
    "first_seconds": "On a model's first call, with its probes",
}


def xgb(trees: int, depth: int) -> tuple[str, Any]:
    model = XGBClassifier(n_estimators=trees, max_depth=depth, learning_rate=0.1, n_jobs=1)
    return f"XGBoost, {trees} trees of depth {depth}", model


def lgb(trees: int, leaves: int) -> tuple[str, Any]:
    return f"LightGBM, {trees} trees of {leaves} leaves", LGBMClassifier(
        n_estimators=trees, num_leaves=leaves, n_jobs=1, verbose=-1
    )


def forest(trees: int) -> tuple[str, Any]:
    return f"Random forest, {trees} full trees", ensemble.RandomForestClassifier(trees, random_state=0)


CASES = [
    ("phoneme", *xgb(100, 6)),
    ("phoneme", *xgb(1000, 8)),
    ("wine", *xgb(300, 6)),
    ("wine", *lgb(500, 31)),
    ("spambase", *xgb(300, 4)),
    ("spambase", *lgb(100, 31)),
    ("digits", *xgb(200, 6)),
    ("synthetic", *xgb(1000, 8)),
    ("phoneme", *forest(100)),
    ("wine", *forest(100)),
    ("spambase", *forest(50)),
    ("digits", *forest(50)),
]
BOOSTING = "scikit-learn's default boosting"
SMALL = [
    ("phoneme", BOOSTING, ensemble.GradientBoostingClassifier(random_state=0)),
    ("spambase", BOOSTING, ensemble.GradientBoostingClassifier(random_state=0)),
    ("wine", *xgb(100, 3)),
    ("wine", *lgb(50, 8)),
]


def table(name: str) -> list[np.ndarray]:
    if name == "digits":
        X, y = datasets.load_digits(return_X_y=True)
    elif name == "synthetic":
        X, y = datasets.make_classification(5000, 64, n_informative=12, random_state=0)
    else:
        X, y = paperlib.load_dataset(name)
    return train_test_split(minmax_scale(X), np.asarray(y) % 2, test_size=ROWS, random_state=0)


def halfway_radius(model: Ensemble, X: np.ndarray, y: np.ndarray) -> float:
    """A radius at which about half of the rows that the model gets right break."""
    low, high = 1e-4, 0.3
    for _ in range(9):
        radius = (low * high) ** 0.5
        verdict = paperlib.verify(model, X[:150], y[:150], paperlib.Ball(radius), max_nodes=300, n_jobs=1).verdict
        low, high = (radius, high) if (verdict == "robust").sum() > (verdict == "vulnerable").sum() else (low, radius)
    return float(f"{radius:.2g}")


def ours(model: Ensemble, X: np.ndarray, y: np.ndarray, radius: float) -> tuple[float, np.ndarray]:
    """The whole call: reading the rows, any comparison with the model that is still due, the search, and the replay."""
    start = time.process_time()
    report = paperlib.verify(model, X, y, paperlib.Ball(radius), timeout=LIMIT, n_jobs=1)
    return time.process_time() - start, report.verdict


def theirs(model: Ensemble, X: np.ndarray, y: np.ndarray | None, radius: float) -> tuple[float, np.ndarray]:
    """Veritas's seconds and verdicts, or without labels the least and greatest margin of each row."""
    trees = model.trees
    margin = trees.value[:, 0] if trees.value.shape[1] == 1 else trees.value[:, 1] - trees.value[:, 0]
    task = {
        "nodes": trees.nodes,
        "roots": trees.roots,
        "margin": margin,
        "base": trees.base[1] - trees.base[0],
    }
    task |= {"X": X, "radius": radius, "limit": LIMIT, "repeats": REPEATS} | ({} if y is None else {"y": y})
    result = run_peer("veritas", ["dtai-veritas==0.3.1"], Path(__file__).with_name("veritas_peer.py"), task)
    return float(result["seconds"]), result["verdict"]


def mixtures(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`ROWS` points, each somewhere between two rows of one class."""
    rng = np.random.default_rng(0)
    first, share = rng.integers(len(X), size=ROWS), rng.random((ROWS, 1))
    second = [rng.choice(np.flatnonzero(y == label)) for label in y[first]]
    return share * X[first] + (1 - share) * X[second], y[first]


def cases(chosen: list[int], standard: Path | None) -> Iterator[tuple[str, str, Any, np.ndarray, np.ndarray]]:
    for name, title, estimator in [(CASES + SMALL)[number] for number in chosen] or CASES + SMALL:
        X_train, X, y_train, y = table(name)
        yield name, title, estimator.fit(X_train, y_train), X, y
    for name, booster, X in standard_models(standard) if standard else ():
        y = paperlib.as_ensemble(booster).predict(X)
        yield name, "Standard", booster, *mixtures(X, y)
        yield name, f"... on its {len(X)} test rows", booster, X, y


def compare(name: str, title: str, estimator: Any, X: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    """Print a line, and give it as a row."""
    model, rng = paperlib.as_ensemble(estimator), np.random.default_rng(0)
    radius = halfway_radius(model, X, y)
    (peer_seconds, peer), mine, times = theirs(model, X, y, radius), ours(model, X, y, radius)[1], []
    for order in (rng.permutation(len(X)) for _ in range(REPEATS)):  # in another order, the rows count as new
        versions = model, model, paperlib.as_ensemble(estimator)
        times.append([ours(version, X[order], y[order], radius)[0] for version in versions])
    seconds = np.median(times, axis=0)
    predict = estimator.inplace_predict if title.startswith(("Standard", "...")) else estimator.predict
    own = np.median(timeit.repeat(lambda: predict(X), timer=time.process_time, repeat=REPEATS, number=1))
    disagree = ((mine != peer) & (mine != "unknown") & (peer != "unknown")).sum()
    print(
        f"| {name} ({X.shape[1]}) | {title} | {radius} | {(mine == 'vulnerable').mean():.0%} | {seconds[0]:.3f} "
        f"| {peer_seconds:.2f} | {peer_seconds / seconds[0]:.0f} | {seconds[0] / own:.1f} "
        f"| {(mine == 'unknown').sum()}, {(peer == 'unknown').sum()} | {disagree} |",
        flush=True,
    )
    row = {"dataset": name, "model": title, "rows": len(X), "radius": radius, "broken": (mine == "vulnerable").mean()}
    row |= dict(zip(CALLS, seconds, strict=True)) | {"predict_seconds": own, "peer_seconds": peer_seconds}
    return row | {"unknown": (mine == "unknown").sum(), "peer_unknown": (peer == "unknown").sum(), "disagree": disagree}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--standard", type=Path, metavar="FOLDER", help="add the standard models in this folder")
    parser.add_argument("chosen", type=int, nargs="*", metavar="MODEL NUMBER", help="from 0; by default all sixteen")
    arguments = parser.parse_args()
    print("| Table | Model | Radius | Broken | Ours, s | Veritas, s | Ratio | Over predict | Unknown | Disagree |")
    rows = pd.DataFrame([compare(*case) for case in cases(arguments.chosen, arguments.standard)])
    small = {(name, title) for name, title, _ in SMALL}
    rows["size"] = ["small" if case in small else "large" for case in zip(rows.dataset, rows.model, strict=True)]
    for size, own in rows[rows.rows == ROWS].groupby("size"):
        for column, call in CALLS.items():
            ratios = own.peer_seconds / own[column]
            print(f"{len(own)} {size} models. {call}: geometric mean {gmean(ratios):.0f}, least {min(ratios):.0f}")
    if arguments.standard and not arguments.chosen:
        record("veritas", rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

"""GROOT and robust boosting against groot-trees and plain LightGBM, in CPU seconds on one thread.

python benchmarks/robust_training.py [groot] [boosting] [lightgbm] [million]
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from lightgbm import LGBMClassifier
from peers import run_parts, run_peer
from recording import record

from paperlib.experiments import Fold, folds, numeric_table, paired_interval
from paperlib.files import HOME
from treeproof.defences.rivals.groot import GrootClassifier, GrootForestClassifier
from treeproof.defences.robust_boosting.classifier import RobustBoostingClassifier
from treeproof.exact.questions.scorer import robust_scorer
from treeproof.threats.ball import Ball

SMALL, LARGE = ["heart", "diabetes", "cancer", "ionosphere"], ["phoneme", "wine", "spambase"]
# Its boosting compares arrays with empty lists, which NumPy refuses from 1.25 on.
PEER = ["groot-trees==0.0.17", "numpy==1.24.4", "scikit-learn==1.3.2", "scipy<1.12", "pandas<2.2"]
Case = tuple[str, float, Fold]


def cases(datasets: list[str], n_folds: int) -> list[Case]:
    return [
        (name, yaml.safe_load((HOME / f"params/{name}.yml").read_text())["radius"], fold)
        for name in datasets
        for fold in folds(*numeric_table(name), 5)[:n_folds]
    ]


def seconds(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    model.fit(X[:: len(X) // 100], y[:: len(X) // 100])  # loads the compiled code
    start = time.process_time()
    model.fit(X, y)
    return time.process_time() - start


def against_peer(kind: str, size: int, chosen: list[Case], make: Any) -> pd.DataFrame:
    arrays = {f"{i} {part}": array for i, case in enumerate(chosen) for part, array in enumerate(case[2][1:])}
    payload = arrays | {"kind": kind, "size": size, "radii": [radius for _, radius, _ in chosen]}
    theirs = run_peer("groot", PEER, Path(__file__).with_name("groot_peer.py"), payload)
    rows = []
    for name, radius, fold in chosen:
        model = make(Ball(radius))
        rows.append({"dataset": name, "seconds": seconds(model, fold.X_train, fold.y_train)})
        if kind == "tree":
            rows[-1]["robust"] = robust_scorer(Ball(radius), "accuracy")(model, fold.X_test, fold.y_test)
    table = pd.DataFrame(rows).assign(peer_seconds=theirs["seconds"], peer_robust=theirs["robust"])
    table = table.dropna(axis=1).groupby("dataset", sort=False).mean()
    return table.assign(speed_up=table.peer_seconds / table.seconds)


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def groot() -> bool:
    tree = against_peer("tree", 1, cases(SMALL + LARGE, 5), GrootClassifier)
    show("GROOT, one tree of depth 4, five folds", tree)
    record("groot", tree.reset_index())
    gap = paired_interval(tree.robust - tree.peer_robust)
    print(f"Robust accuracy, ours less theirs: {gap}")
    forest = against_peer("forest", 10, cases(SMALL + LARGE, 1), lambda t: GrootForestClassifier(t, 10, random_state=0))
    show("GROOT, a forest of 10 trees", forest)
    return min(tree.speed_up.min(), forest.speed_up.min()) >= 1 and gap.high >= 0


def boosting() -> bool:
    chosen = cases(SMALL, 1)
    table = against_peer(
        "boosting", 30, chosen, lambda t: RobustBoostingClassifier(t, n_estimators=30, max_depth=4, loss="bounded")
    )
    default = [
        seconds(RobustBoostingClassifier(Ball(r), loss="bounded"), fold.X_train, fold.y_train) for _, r, fold in chosen
    ]
    table["speed_up_at_our_default"] = table.peer_seconds / default
    show("Provably robust boosting, 30 trees of depth 4", table)
    return table.speed_up.min() >= 30


def plain(rounds: int, depth: int) -> LGBMClassifier:
    return LGBMClassifier(n_estimators=rounds, max_depth=depth, num_leaves=2**depth, n_jobs=1, verbose=-1)


def lightgbm() -> bool:
    def ratio(ours: RobustBoostingClassifier, fold: Fold) -> float:
        """The quickest of five fits of each, since those of a small table take milliseconds."""
        models = ours, plain(ours.n_estimators, ours.max_depth)
        times = np.min([[seconds(model, *fold[1:3]) for model in models] for _ in range(5)], axis=0)
        return times[0] / times[1]

    ratios = {
        name: {
            f"{loss}, {rounds} x depth {depth}": ratio(
                RobustBoostingClassifier(Ball(radius), n_estimators=rounds, max_depth=depth, loss=loss), fold
            )
            for loss in ("bounded", "log")
            for rounds, depth in ((100, 2), (100, 4), (300, 6))
        }
        for name, radius, fold in cases(SMALL + LARGE, 1)
    }
    table = pd.DataFrame(ratios).T
    show("Our time over plain LightGBM's", table)
    return table.to_numpy().max() <= 2


def fit_million(model: Any) -> dict[str, float]:
    rng = np.random.default_rng(0)
    X = rng.random((1_000_000, 30))
    y = X[:, 0] + X[:, 1] * X[:, 2] + np.sin(6 * X[:, 3]) / 3 + rng.normal(0, 0.1, len(X)) > 0.75
    taken = seconds(model, X, y)
    unit = 1e9 if sys.platform == "darwin" else 1e9 / 1024
    return {"seconds": taken, "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit}


def million() -> bool:
    models = {"ours": RobustBoostingClassifier(Ball(0.02), n_estimators=100, loss="bounded"), "LightGBM": plain(100, 6)}
    # A process for each, so that its peak memory is its own. The peak includes Python and the table.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        table = pd.DataFrame(pool.map(fit_million, models.values()), index=list(models))
    show("1,000,000 rows by 30 columns, 100 rounds of depth 6", table)
    return table["peak GB"]["ours"] <= 2 and table.seconds["ours"] <= 2 * table.seconds["LightGBM"]


if __name__ == "__main__":
    run_parts(groot, boosting, lightgbm, million)

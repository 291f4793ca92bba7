"""`min_distance` on one thread: python benchmarks/distances.py [--standard FOLDER] [PART ...]"""

import argparse
import resource
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from recording import record
from relaxation import highs_seconds
from sklearn import datasets, ensemble
from sklearn.preprocessing import minmax_scale
from standard import standard_models
from threadpoolctl import threadpool_limits
from verifier import table, xgb
from xgboost import XGBClassifier

import paperlib

Case = tuple[str, Any, np.ndarray]  # a name, a model and its rows
ROWS, MILP_ROWS, HIGHS_ROWS = 20, 5, 3
# The mean distance that LT-attack (Zhang, Zhang and Hsieh, 2020) found on the first 20 test rows, from 20 starts.
LT_ATTACK = {
    "ijcnn": {2: 0.03547, 1: 0.04421},
    "webspam": {2: 0.001323, 1: 0.003858},
    "webspam_robust": {2: 0.03874, 1: 0.1077},
    "mnist_2_6": {2: 0.1652, 1: 0.6515},
}


def timed(call: Callable[[], Any], clock: Callable[[], float] = time.process_time) -> tuple[float, Any]:
    start = clock()
    result = call()
    return clock() - start, result


def unseen_models() -> Iterator[Case]:
    """Models on which no setting of the search was chosen."""
    wide = datasets.make_classification(8000, 400, n_informative=200, class_sep=3, random_state=7)
    digits, spambase = datasets.load_digits(return_X_y=True), paperlib.load_dataset("spambase")
    for name, (X, y), model in [
        ("400 synthetic columns, XGBoost, 1000 trees of depth 4", wide, xgb(1000, 4)[1]),
        ("ten digits, LightGBM, 100 rounds", digits, LGBMClassifier(n_jobs=1, verbose=-1)),
        ("spambase, XGBoost, 200 trees of depth 10", spambase, XGBClassifier(n_estimators=200, max_depth=10, n_jobs=1)),
        ("ionosphere, 100 full trees", paperlib.load_dataset("ionosphere"), forest(ensemble.RandomForestClassifier)),
        ("diabetes, 100 full extra trees", paperlib.load_dataset("diabetes"), forest(ensemble.ExtraTreesClassifier)),
    ]:
        order = np.random.default_rng(7).permutation(len(y))
        X, y = minmax_scale(X)[order], np.asarray(y)[order]
        yield name, model.fit(X[ROWS:], y[ROWS:]), X[:ROWS]


def forest(kind: type) -> Any:
    return kind(100, random_state=7)


def within_limits(cases: Iterable[Case]) -> pd.DataFrame:
    rows = []
    print("| Model | Norm | LT-attack | `LocalSearch` | ms | At 0.2 s | Exact | At 10 s | Exact | ms |")
    for name, model, X in cases:
        model = paperlib.as_ensemble(model)
        for norm in (2, 1, 0):
            paperlib.min_distance(model, X[:2], norm, max_nodes=500)  # compile, and compare with the model
            local_time, local = timed(partial(paperlib.attacks.LocalSearch(norm, n_jobs=1).run, model, X))
            brief = paperlib.min_distance(model, X, norm, timeout=0.2, n_jobs=1)
            seconds, full = timed(partial(paperlib.min_distance, model, X, norm, timeout=10, n_jobs=1))
            assert (np.maximum(brief.lower, full.lower) <= np.minimum(local.distance, brief.upper) * (1 + 1e-9)).all()
            found = " | ".join(f"{r.upper.mean():.4g} | {(r.lower == r.upper).sum()}" for r in (brief, full))
            print(
                f"| {name} | L{norm} | {LT_ATTACK.get(name, {}).get(norm, '')} | {local.distance.mean():.4g} "
                f"| {1000 * local_time / len(X):.0f} | {found} | {1000 * seconds / len(X):.0f} |",
                flush=True,
            )
            about = {"model": name, "trees": model.n_trees, "columns": X.shape[1], "norm": f"L{norm}", "rows": len(X)}
            ours = {"distance": full.upper.mean(), "exact": (full.lower == full.upper).sum(), "seconds": seconds}
            rows.append(about | ours | {"lt_attack": LT_ATTACK.get(name, {}).get(norm)})
    return pd.DataFrame(rows)


def against_the_milp() -> None:
    print("| Table | Model | Norm | Ours, ms a row | MILP, ms a row | Ratio | Largest difference |")
    for name, title, estimator in [("phoneme", *xgb(50, 4)), ("wine", *xgb(100, 3)), ("spambase", *xgb(100, 4))]:
        X_train, X, y_train, _ = table(name)
        model, X = paperlib.as_ensemble(estimator.fit(X_train, y_train)), X[:MILP_ROWS]
        for norm in ("inf", 2, 1, 0):
            search = partial(paperlib.min_distance, model, X, norm, timeout=None, n_jobs=1)
            milp = paperlib.attacks.Kantchelian(norm, timeout=None)
            search(), paperlib.attacks.Kantchelian(timeout=0).run(model, X[:1])  # compile, and start HiGHS's process
            # By the clock, since the solver runs in a process of its own.
            ours, nearest = timed(search, time.perf_counter)
            theirs, result = timed(partial(milp.run, model, X), time.perf_counter)
            times = " | ".join(f"{1000 * seconds / len(X):.1f}" for seconds in (ours, theirs))
            difference = abs(nearest.lower - result.distance).max()
            print(f"| {name} | {title} | {norm} | {times} | {theirs / ours:.0f} | {difference:.0e} |", flush=True)


def against_highs(cases: Iterable[Case]) -> None:
    print("| Model | Norm | Ours, the whole call, ms a row | HiGHS, the first relaxation alone | Ratio |")
    for name, model, X in cases:
        model, X = paperlib.as_ensemble(model), X[:HIGHS_ROWS]
        for norm in (2, 1):
            search = partial(paperlib.min_distance, model, X, norm, n_jobs=1)
            upper, ours = search().upper, timed(search)[0]
            theirs = sum(highs_seconds(model, x, norm, distance) for x, distance in zip(X, upper, strict=True))
            times = " | ".join(f"{1000 * seconds / len(X):.0f}" for seconds in (ours, theirs))
            print(f"| {name} | L{norm} | {times} | {theirs / ours:.1f} |", flush=True)


def peak_memory(timeout: float) -> tuple[float, bool]:
    """The process's peak in MB, after a search that is far too hard for its limit, and whether it was."""
    rng = np.random.default_rng(0)
    X = rng.random((400, 30))
    model = ensemble.ExtraTreesClassifier(100, random_state=0).fit(X, rng.random(400) < 0.03)
    nearest = paperlib.min_distance(model, X[1:2], 1, timeout=timeout, n_jobs=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return peak, bool(nearest.lower[0] < nearest.upper[0])


def memory() -> None:
    print("| Limit, s | Peak memory, MB | Reached the limit |")
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as fresh:
        fresh.submit(peak_memory, 1).result()  # compiling takes memory too
        for timeout in (1, 30):
            print("| {} | {:.1f} | {} |".format(timeout, *fresh.submit(peak_memory, timeout).result()), flush=True)


def two_threads() -> None:
    print("| Table | Model | One thread, s | Two threads, s | Ratio |")
    name, title, estimator = "phoneme", *xgb(1000, 8)
    X_train, X, y_train, _ = table(name)
    run = partial(paperlib.min_distance, paperlib.as_ensemble(estimator.fit(X_train, y_train)), X)
    tries = [[timed(partial(run, n_jobs=n), time.perf_counter)[0] for n in (1, 2)] for _ in range(2)]
    one, two = np.min(tries, axis=0)
    print(f"| {name} | {title} | {one:.2f} | {two:.2f} | {one / two:.2f} |")


def main() -> None:
    parts: dict[str, Callable[[], object]] = {
        "standard": lambda: record("distances", within_limits(standard)) if standard else None,
        "unseen": lambda: within_limits(unseen_models()),
        "milp": against_the_milp,
        "highs": lambda: against_highs(standard),
        "memory": memory,
        "threads": two_threads,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--standard", type=Path, metavar="FOLDER", help="the standard models, for standard and highs")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; by default all")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    standard = list(standard_models(arguments.standard)) if arguments.standard else []
    for name in arguments.parts or parts:
        parts[name]()


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

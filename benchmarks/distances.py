"""`min_distance` against the MILP, and on two threads against one: python benchmarks/distances.py"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits
from verifier import table, xgb

import paperlib

MILP_ROWS = 5


def timed(call: Callable[[], Any], clock: Callable[[], float]) -> tuple[float, Any]:
    start = clock()
    result = call()
    return clock() - start, result


def against_the_milp() -> None:
    print("| Table | Model | Ours, ms a row | MILP, ms a row | Ratio | Largest difference |")
    for name, title, estimator in [("phoneme", *xgb(50, 4)), ("wine", *xgb(100, 3)), ("spambase", *xgb(100, 4))]:
        X_train, X, y_train, _ = table(name)
        model, X = paperlib.as_ensemble(estimator.fit(X_train, y_train)), X[:MILP_ROWS]
        milp = paperlib.attacks.Kantchelian(timeout=None)
        paperlib.min_distance(model, X[:1]), milp.run(model, X[:1])  # compile ours, and start the solver's process
        # By the clock, since the solver runs in a process of its own.
        ours, nearest = timed(partial(paperlib.min_distance, model, X, n_jobs=1), time.perf_counter)
        theirs, result = timed(partial(milp.run, model, X), time.perf_counter)
        times = " | ".join(f"{1000 * seconds / len(X):.1f}" for seconds in (ours, theirs))
        print(
            f"| {name} | {title} | {times} | {theirs / ours:.0f} | {abs(nearest.upper - result.distance).max():.0e} |"
        )


def two_threads() -> None:
    print("| Table | Model | One thread, s | Two threads, s | Ratio |")
    for name, title, estimator in [("phoneme", *xgb(1000, 8))]:
        X_train, X, y_train, _ = table(name)
        run = partial(paperlib.min_distance, paperlib.as_ensemble(estimator.fit(X_train, y_train)), X)
        tries = [[timed(partial(run, n_jobs=n), time.perf_counter)[0] for n in (1, 2)] for _ in range(2)]
        one, two = np.min(tries, axis=0)
        print(f"| {name} | {title} | {one:.2f} | {two:.2f} | {one / two:.2f} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        against_the_milp()
        two_threads()

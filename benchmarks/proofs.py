"""`prove`, on one thread: python benchmarks/proofs.py [--ensense FOLDER] [largest] [band] [monotone] [matches] [memory]

FOLDER has the three models of Ensense, which the first two parts need. docs/benchmarks.md says where they are from.
"""

import argparse
import gzip
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from lightgbm import LGBMClassifier
from peers import HERE, run_peer
from threadpoolctl import threadpool_limits

import paperlib

ENSENSE = ("adult_t200_d5", "adult_t500_d6", "german_credit_t800_d6")
LIMIT, BAND = 10, (0.3, 0.7)  # seconds for each column, and Ensense's own question
RISING = {"education_num": 1, "capital_gain": 1, "hours_per_week": 1}


def timed(model: Any, domain: Any, **claim: Any) -> tuple[float, Any]:
    start = time.process_time()
    proof = paperlib.prove(model, domain, **claim)
    return time.process_time() - start, proof


def ensense_models(folder: Path | None) -> Iterator[tuple[str, xgboost.Booster, np.ndarray]]:
    """Each model, with a table of two rows that makes every column's range [0, 1]. No real row helps the search."""
    for name in ENSENSE if folder else sys.exit("This part needs --ensense FOLDER."):
        content = bytearray(gzip.decompress(Path(folder or "", f"{name}.json.gz").read_bytes()))
        booster = xgboost.Booster({"nthread": 1}, model_file=content)
        yield name, booster, np.outer([0.0, 1.0], np.ones(booster.num_features()))


def margins(booster: xgboost.Booster, X: np.ndarray) -> np.ndarray:
    return np.asarray(booster.inplace_predict(X, predict_type="margin"), float)


def largest(folder: Path | None) -> bool:
    """The largest change in the margin that each column can make, against Veritas on two copies of the model."""
    rows = []
    for name, booster, X in ensense_models(folder):
        model = paperlib.as_ensemble(booster, X)
        task = {"nodes": model.trees.nodes, "roots": model.trees.roots, "margin": model.trees.value[:, 0]}
        task |= {"n_columns": X.shape[1], "limit": LIMIT}
        theirs = run_peer("veritas", ["dtai-veritas==0.3.1"], HERE / "veritas_pairs_peer.py", task)["found"]
        for j, (their_seconds, their_lower, their_upper) in enumerate(theirs):
            seconds, proof = timed(model, X, ignores=[j], timeout=LIMIT)
            assert np.isclose(np.ptp(margins(booster, proof.pair)), proof.lower, atol=1e-4)
            assert not (their_lower > proof.upper or proof.lower > their_upper + 0.01)
            ours = {"seconds": seconds, "exact": proof.exact and seconds <= LIMIT, "lower": proof.lower}
            peer = {"Veritas: seconds": their_seconds, "Veritas: exact": their_upper - their_lower < 1e-3}
            peer |= {"Veritas: a pair": their_lower > 0, "Veritas: upper over ours": their_upper / proof.upper}
            rows.append({"model": name, "column": j, **ours, "upper": proof.upper, **peer})
    found = pd.DataFrame(rows).set_index(["model", "column"])
    ways = {
        name: "sum" if dtype.kind == "b" else "median" for name, dtype in found.dtypes.drop(["lower", "upper"]).items()
    }
    print(found.round(3).to_string(), found.groupby("model").agg(ways).round(2).to_string(), sep="\n\n")
    print(f"{found.exact.sum()} of {len(found)} columns are exact; the target is 42.")
    return bool(found.exact.sum() >= 42)


def band(folder: Path | None) -> bool:
    """Whether one column can take the probability across the band, for a converted model and for the booster."""
    rows = []
    for name, booster, X in ensense_models(folder):
        model = paperlib.as_ensemble(booster, X)
        for j in range(X.shape[1]):
            seconds, proof = timed(model, X, ignores=[j], between=BAND, timeout=LIMIT)
            if proof.verdict == "fails":
                low, high = np.sort(booster.inplace_predict(proof.pair))
                assert low <= BAND[0] and high >= BAND[1] and np.flatnonzero(np.ptp(proof.pair, axis=0)) == [j]
            whole = timed(booster, X, ignores=[j], between=BAND, timeout=LIMIT)[0]
            rows.append({"model": name, "verdict": proof.verdict, "seconds": seconds, "with reading": whole})
    found = pd.DataFrame(rows)
    counts, times = pd.crosstab(found.model, found.verdict), found.drop(columns="verdict").groupby("model").median()
    print(counts.join(times).round(2).to_string())
    decided, (median, with_reading) = (found.verdict != "unknown").sum(), found.iloc[:, 2:].median()
    print(f"{decided} of {len(found)} are decided, in a median of {median:.2f} s, or {with_reading:.2f} s with reading")
    print("the model anew; the targets are 46 and 0.5 s.")
    return bool(decided >= 46 and median < 0.5)


def census() -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame]:
    X, y = paperlib.load_dataset("census")
    return X[:36_000], y[:36_000], X[36_000:]


def monotone(_: Path | None) -> bool:
    """500 trees with three monotone columns. The time has the reading and the checking of the model in it."""
    (X, y, rows), is_met = census(), True
    ways, both = [RISING.get(name, 0) for name in X], {"n_estimators": 500, "n_jobs": 1}
    models = {
        f"LightGBM, {method}": LGBMClassifier(
            **both, monotone_constraints=ways, monotone_constraints_method=method, verbose=-1
        )
        for method in ("basic", "intermediate", "advanced")
    }
    for method in ("hist", "approx"):
        settings = {"tree_method": method, "monotone_constraints": RISING, "enable_categorical": True}
        models[f"XGBoost, {method}"] = xgboost.XGBClassifier(**both, **settings)
    for name, model in models.items():
        seconds, proof = timed(model.fit(X, y), rows, monotone=RISING)
        print(f"{name}: {proof.verdict} in {seconds:.2f} s; the target is 2 s.")
        if proof.verdict == "fails":
            print(proof.sentence, proof.to_frame(), sep="\n")
        is_met &= proof.verdict != "unknown" and seconds < 2
    return is_met


def matches(_: Path | None) -> bool:
    """300 trees against the same with 10 more, at tolerances just under and just over their largest difference."""
    (X, y, rows), is_met = census(), True
    for kind, settings in ((LGBMClassifier, {"verbose": -1}), (xgboost.XGBClassifier, {"enable_categorical": True})):
        old, new = (kind(n_estimators=count, n_jobs=1, **settings).fit(X, y) for count in (300, 310))
        gap = timed(new, rows, matches=old)[1].lower
        for share, verdict in ((0.99, "fails"), (1.01, "holds")):
            seconds, proof = timed(new, rows, matches=old, tolerance=share * gap)
            print(f"{kind.__name__} at {share * gap:.3f}: {proof.verdict} in {seconds:.2f} s; the target is 10 s.")
            is_met &= proof.verdict == verdict and seconds < 10
    return is_met


def memory(_: Path | None) -> bool:
    """The process's peak memory after ever longer searches of a question that none of them closes."""
    X, y, rows = census()
    model, peaks = (
        paperlib.as_ensemble(
            xgboost.XGBClassifier(n_estimators=300, n_jobs=1, enable_categorical=True).fit(X, y), rows
        ),
        [],
    )
    for limit in (3, 3, 30):
        assert not paperlib.prove(model, rows[:100], ignores=["age"], timeout=limit).exact
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
    print(f"The peak is {peaks[1]:.0f} MB after 3 s, and {peaks[2]:.0f} MB after 30 s.")
    return peaks[2] < 1.02 * peaks[1]


def warm_up() -> None:
    """Compile what the parts need, on a model of our own."""
    X = np.random.default_rng(0).random((2000, 6))
    model = xgboost.XGBClassifier(n_estimators=60, n_jobs=1).fit(X, X.prod(axis=1) > X[::-1].prod(axis=1))
    for between in (None, (1e-4, 1 - 1e-4), (1e-3, 1 - 1e-3), (0.01, 0.99)):
        paperlib.prove(model, X[:2], ignores=[0], between=between, timeout=None, max_nodes=20_000)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, largest, band, monotone, matches)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ensense", type=Path, metavar="FOLDER")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    with threadpool_limits(1):
        warm_up()
        # In this order whatever was typed, since a part before `memory` would set the peak that it measures.
        missed = [name for name in parts if name in (args.parts or parts) and not parts[name](args.ensense)]
    sys.exit(f"Targets missed: {', '.join(missed)}" if missed else 0)

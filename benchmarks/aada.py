"""AADA against SciPy's KDTree on the same centres, on one thread: python benchmarks/aada.py [ROWS ...]"""

import sys
import time

import numpy as np
from scipy.spatial import KDTree
from threadpoolctl import threadpool_limits

from paperlib.defences import AADA

PEER_CENTRES = 300  # the peer's queries are timed on this many centres of each class, and scaled up to all
# Columns, the independent directions among them, and the share of missing values.
TABLES = [(3, 3, 0), (3, 3, 0.05), (30, 5, 0), (30, 30, 0), (30, 30, 0.05)]


def table(n: int, columns: int, directions: int, missing: float) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, directions))
    y = X[:, :5].sum(axis=1) > 0
    if directions < columns:
        X = X @ rng.normal(size=(directions, columns))
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def peer(X: np.ndarray, y: np.ndarray, aada: AADA) -> float:
    """The seconds that it needs. A KDTree cannot hold gaps, so a table with any gets a NumPy scan."""
    seconds, has_gaps = 0.0, np.isnan(X).any()
    for label in (False, True):
        own = np.flatnonzero(y[aada.centres_] == label)
        some, others = own[: PEER_CENTRES // (10 if has_gaps else 1)], X[y != label]
        centres, start = X[aada.centres_[some]], time.process_time()
        tree = None if has_gaps else KDTree(others)
        built = time.process_time()
        if tree is None:
            distance = np.sqrt([np.nansum((others - centre) ** 2, axis=1).min() for centre in centres])
        else:
            distance = tree.query(centres)[0]
        seconds += built - start + (time.process_time() - built) * len(own) / len(some)
        np.testing.assert_allclose(aada.radii_[some], distance / 2, rtol=1e-14)
    return seconds


def main(sizes: list[int]) -> None:
    print("| Columns | Directions | Missing | Rows | Ours, s | Peer, s | Peer / ours |")
    AADA().fit(*table(3000, 3, 3, 0))  # so that no import is timed
    for columns, directions, missing in TABLES:
        for n in sizes:
            X, y = table(n, columns, directions, missing)
            start = time.process_time()
            aada = AADA(random_state=0).fit(X, y)
            ours = time.process_time() - start
            theirs = peer(X, y, aada)
            times = f"{ours:.3f} | {theirs:.3f} | {theirs / ours:.1f}"
            print(f"| {columns} | {directions} | {missing:.0%} | {n:,} | {times} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main([int(n) for n in sys.argv[1:]] or [3_000, 30_000, 100_000, 300_000])

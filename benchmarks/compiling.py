"""The CPU time of a first `verify` and a first fit, with nothing cached.

python benchmarks/compiling.py [COMMIT]. With a commit, it times that too, to show what a change has cost.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from peers import ONE_THREAD, ROOT, checked_out

REPEATS = 5
PROGRAM = """
import time
import numpy as np
from sklearn.ensemble import GradientBoostingClassifier
from paperlib import Ball, verify
from paperlib.defences import RobustBoostingClassifier

X = np.random.default_rng(0).random((200, 4))
y = X[:, 0] + X[:, 1] > 1
model = GradientBoostingClassifier(n_estimators=20).fit(X, y)
for call in (lambda: verify(model, X, y, Ball(0.1)), lambda: RobustBoostingClassifier(Ball(0.1)).fit(X, y)):
    start = time.process_time()
    call()
    print(time.process_time() - start)
"""


def cold_seconds(folder: Path) -> list[float]:
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ONE_THREAD | {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(folder / "engine")}
        command = [sys.executable, "-c", PROGRAM]  # -c looks in the folder first
        printed = subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True).stdout
    verify, fit = map(float, printed.split())
    return [verify, fit, verify + fit]


def main(commit: str | None = None) -> None:
    with checked_out(commit) if commit else nullcontext() as other:
        # The work is the same every time, so the quickest run is the one that other programs disturbed least.
        times = np.min([[cold_seconds(folder) for folder in (ROOT, other) if folder] for _ in range(REPEATS)], axis=0)
    for name, (ours, *theirs) in zip(("verify", "fit", "both"), times.T, strict=True):
        print(f"{name:<8}{ours:6.1f} s", *(f"against {t:.1f} s at {commit}: a ratio of {ours / t:.2f}" for t in theirs))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The CPU time of a first `verify` and a first fit, with nothing cached, against an earlier commit's.

python benchmarks/compiling.py [COMMIT]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from peers import ONE_THREAD, RELEASE, ROOT, checked_out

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
        environment = os.environ | ONE_THREAD | {"NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-c", PROGRAM]  # -c looks in the folder first
        printed = subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True).stdout
    verify, fit = map(float, printed.split())
    return [verify, fit, verify + fit]


def main(commit: str = RELEASE) -> None:
    with checked_out(commit) as earlier:
        # Both do the same work every time, so the quickest run is the one that other programs disturbed least.
        now, before = np.min([[cold_seconds(ROOT), cold_seconds(earlier)] for _ in range(REPEATS)], axis=0)
    for name, ours, theirs in zip(("verify", "fit", "both"), now, before, strict=True):
        print(f"{name:<8}{ours:6.1f} s, against {theirs:.1f} s at {commit}: a ratio of {ours / theirs:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])

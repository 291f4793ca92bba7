"""Robust boosting on all ten classes of Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), at a radius of 0.1.

python benchmarks/fashion.py

It reads the images where Debian's package `dataset-fashion-mnist` puts them, or from the folder in FASHION_MNIST.
"""

import gzip
import os
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from recording import record

from treeproof.defences.robust_boosting.classifier import RobustBoostingClassifier
from treeproof.exact.questions.verify import verify
from treeproof.threats.ball import Ball

FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
PUBLISHED_ERROR = 0.2317  # the robust error of Andriushchenko and Hein's (2019) boosted trees
# These were chosen on the training images alone, as docs/benchmarks.md describes.
SETTINGS = {
    "clean_weight": 0,
    "n_estimators": 2000,
    "max_depth": 12,
    "caution": 0.5,
    "max_features": 0.4,
    "decay": 0.003,
}


def images(part: str) -> tuple[np.ndarray, np.ndarray]:
    """The pixels, from 0 to 255, and the labels of "train" or "t10k"."""
    X, y = (
        np.frombuffer(gzip.decompress((FOLDER / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=header)
        for name, header in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return X.reshape(len(y), -1), y


def main() -> bool:
    (X, y), (X_test, y_test), threat = images("train"), images("t10k"), Ball(0.1)
    start = time.process_time()
    model = RobustBoostingClassifier(threat, loss="bounded", **SETTINGS).fit(X / 255, y)
    minutes = (time.process_time() - start) / 60
    lower, upper = verify(model, X_test / 255, y_test, threat, timeout=None).robust_accuracy
    print(f"{model.ensemble_.n_trees:,} trees, fitted in {minutes:.1f} CPU minutes")
    clean = model.score(X_test / 255, y_test)
    print(f"Clean error {1 - clean:.2%}, robust error {1 - upper:.2%} to {1 - lower:.2%}")
    row = {"rows": len(y_test), "radius": threat.radius, "trees": model.ensemble_.n_trees, "fit_minutes": minutes}
    row |= {"clean": clean, "robust": lower, "unknown": upper - lower, "published_robust": 1 - PUBLISHED_ERROR}
    record("fashion", pd.DataFrame([row]))
    return 1 - lower <= 0.22 and minutes <= 15


if __name__ == "__main__":
    sys.exit(0 if main() else "Target missed")

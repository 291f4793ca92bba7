"""The four XGBoost models of Chen et al. (2019), on which the field compares attacks. See docs/benchmarks.md."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import xgboost

NAMES = ("ijcnn", "webspam", "webspam_robust", "mnist_2_6")


def standard_models(folder: Path) -> Iterator[tuple[str, xgboost.Booster, np.ndarray]]:
    """Each model in NAME.json.gz, with the rows in NAME.csv.gz, which has no header and no labels."""
    for name in NAMES:
        content = bytearray(gzip.decompress((folder / f"{name}.json.gz").read_bytes()))
        model = xgboost.Booster({"nthread": 1}, model_file=content)
        yield name, model, np.loadtxt(folder / f"{name}.csv.gz", delimiter=",")

"""Adversarial training on Census at budget 300: against calling predict each round, and at ten times the rows.

    python benchmarks/adversarial_training.py [--rounds N]

Each measurement is a process of its own on one thread, so that its peak memory is its own.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple
from unittest.mock import patch

import lightgbm
import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from paperlib.datasets import load_dataset
from paperlib.files import HOME
from treeproof.attacks.margins import Margins
from treeproof.defences.adversarial.lightgbm_rounds import LightGBMRounds
from treeproof.defences.adversarial.training import AdversarialTrainingClassifier
from treeproof.threats.files import load_threat


class Run(NamedTuple):
    seconds: float
    megabytes: float
    perturbations: int
    margins: np.ndarray


class WithPredict:
    """Stands in for `Margins.add`. It predicts with the newest tree alone, the cheapest way to use predict."""

    def __init__(self) -> None:
        self.values: np.ndarray | None = None
        self.real_grow = LightGBMRounds.grow

    def grow(self, rounds: LightGBMRounds, *batch: np.ndarray) -> lightgbm.Booster:
        self.booster = self.real_grow(rounds, *batch)
        return self.booster

    def add(self, state: Margins) -> None:
        if self.values is None:
            self.values = state.listed.values()
        state.margins += self.booster.predict(self.values, raw_score=True, num_threads=1)
        sizes = state.listed.sizes
        signed = state.margins * np.repeat(1 - 2 * state.y, sizes)
        ties = np.flatnonzero(signed == np.repeat(np.maximum.reduceat(signed, state.own), sizes))
        state.worst = ties[np.searchsorted(ties, state.own)]


def train(rounds: int, copies: int, with_predict: bool) -> Run:
    X, y = load_dataset("census")
    X, X_test, y, _ = train_test_split(X.drop(columns="education"), y, train_size=0.6, stratify=y, random_state=0)
    X, y, threat = pd.concat([X] * copies), np.tile(y, copies), load_threat(HOME / "params/threats/census.yml")
    model = AdversarialTrainingClassifier(threat, n_estimators=2, n_iter_no_change=None)
    model.fit(X[:500], y[:500]).set_params(n_estimators=rounds)  # loads the compiled code
    if with_predict:
        slow = WithPredict()
        patch.object(LightGBMRounds, "grow", lambda *arguments: slow.grow(*arguments)).start()
        patch.object(Margins, "add", lambda state, _: slow.add(state)).start()
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(X, y)
        seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(seconds, peak / 1e6, model.n_perturbations_, model.decision_function(X_test))


def measure(name: str, rounds: int, copies: int = 1, with_predict: bool = False) -> Run:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        run = pool.submit(train, rounds, copies, with_predict).result()
    print(
        f"{name:<20}{run.perturbations:>12,} perturbations{run.seconds:8.1f} CPU s{run.megabytes:7.0f} MB", flush=True
    )
    return run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=500)
    rounds = parser.parse_args().rounds
    ours = measure("paperlib", rounds)
    slow = measure("predict each round", rounds, with_predict=True)
    large = measure("ten times the rows", rounds, copies=10)
    np.testing.assert_array_equal(ours.margins, slow.margins)
    print(f"The same model, {slow.seconds / ours.seconds:.1f} times faster, in {ours.megabytes:.0f} MB.")
    print(
        f"Ten times the rows take {large.seconds / ours.seconds:.1f} times the time "
        f"and {large.megabytes / ours.megabytes:.1f} times the memory (about 10 at most)."
    )


if __name__ == "__main__":
    main()

"""The two models that an audit may train: a baseline, and one hardened against the threat."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from treeproof.defences.trainers import trainer_for
from treeproof.importers.imported import import_renamed
from treeproof.model.ensemble import Ensemble
from treeproof.tables.column import is_numeric
from treeproof.tables.table import Table
from treeproof.threats import Threat
from treeproof.types import Cutoff

MAX_TRAINING_ROWS = 50_000  # for hardening


def hold_out(labels: np.ndarray, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Split the rows into those to train on and those to judge on, which are `share` of each class, rounded."""
    rng, held = np.random.default_rng(seed), np.zeros(len(labels), bool)
    for code in range((codes := pd.factorize(labels)[0]).max() + 1):
        rows = rng.permutation(np.flatnonzero(codes == code))
        held[rows[: min(round(share * len(rows)), len(rows) - 1)]] = True  # every class keeps a row to train on
    if not held.any():
        raise ValueError(f"The table has {len(labels)} rows, which is too few to train on some and audit the rest.")
    return np.flatnonzero(~held), np.flatnonzero(held)


def train_baseline(
    train: Callable[..., Any], X: pd.DataFrame, y: np.ndarray, cutoff: Cutoff | None
) -> tuple[Any, Ensemble]:
    """The model that `train` fits, and its ensemble for tables like `X`."""
    names = {name: f"x{j}" for j, name in enumerate(X)}  # LightGBM refuses many of the names that columns have
    rows = X.astype({name: float if is_numeric(X[name].dtype) else "category" for name in X}).rename(columns=names)
    model = train(rows, y)
    return model, import_renamed(model, X, names, cutoff)


def check_hardening(labels: np.ndarray, n_classes: int) -> None:
    if len(pd.unique(labels)) != n_classes:
        raise ValueError("Hardening needs rows of every class that the model has.")


def for_labels(threat: Threat, y: np.ndarray) -> Threat:
    """The threat without the labels that these rows lack, which a trainer would refuse."""
    if threat.labels is None:
        return threat
    present = [label for label in threat.labels if (y == label).any()]
    return threat.with_labels(present) if present else threat.with_labels(None).scaled(0)


def train_hardened(
    trainer: Callable[..., Any] | None, X: pd.DataFrame, y: np.ndarray, threat: Threat, seed: int
) -> Any:
    """Fit a booster whose probabilities can be used. An L1 or L2 ball is replaced by the box that encloses it."""
    threat = for_labels(threat, y)
    if trainer is None:
        return trainer_for(threat, Table.of(X), np.unique(y), "log", seed).fit(X, y)
    model = trainer(threat.for_box_learners() or threat, random_state=seed)
    if not hasattr(model, "to_lightgbm"):
        raise TypeError(f"An audit saves its hardened model for LightGBM, which {type(model).__name__} cannot do.")
    return model.fit(X, y)

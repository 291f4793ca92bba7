"""The two models that an audit may train: a baseline, and one hardened against the threat."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from paperlib import defences
from paperlib.data.features import is_numeric
from paperlib.ensemble import Ensemble
from paperlib.importers.imported import import_renamed
from paperlib.threats import Ball, Rules

HELD_OUT = 0.3
MAX_TRAINING_ROWS = 50_000  # for hardening


def hold_out(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows to learn from and rows to judge on, with the same share of each class. A class's only row is learnt."""
    rng, held = np.random.default_rng(seed), np.zeros(len(labels), bool)
    for code in range((codes := pd.factorize(labels)[0]).max() + 1):
        rows = rng.permutation(np.flatnonzero(codes == code))
        held[rows[: round(HELD_OUT * len(rows))]] = True
    if not held.any():
        raise ValueError(f"The table has {len(labels)} rows, which is too few to train on some and audit the rest.")
    return np.flatnonzero(~held), np.flatnonzero(held)


def baseline(X: pd.DataFrame, y: np.ndarray, seed: int, cutoff: float | None = None) -> Ensemble:
    """Gradient boosting as LightGBM does it by default, with smaller leaves allowed on a small table."""
    import lightgbm

    model = lightgbm.LGBMClassifier(
        min_child_samples=int(np.clip(len(X) // 50, 2, 20)),
        reg_lambda=1.0,  # without it, rare classes get huge leaves
        random_state=seed,
        deterministic=True,
        force_row_wise=True,
        verbose=-1,
    )
    names = {name: f"x{j}" for j, name in enumerate(X)}  # LightGBM refuses many of the names that columns have
    rows = X.astype({name: float if is_numeric(X[name].dtype) else "category" for name in X}).rename(columns=names)
    return import_renamed(model.fit(rows, y), X, names, cutoff)


def check_hardening(threat: Any, labels: np.ndarray) -> None:
    n_classes = len(pd.unique(labels))
    if isinstance(threat, Ball) and threat.norm == 0:
        raise ValueError("No model here trains against a ball of norm 0. Leave --harden out, or use a box.")
    if n_classes < 2 or (isinstance(threat, Rules) and n_classes > 2):
        raise ValueError(f"Hardening needs two classes, or more for a ball or a box, but the table has {n_classes}.")
    hold_out(labels, 0)


def hardened(X: pd.DataFrame, y: np.ndarray, threat: Any, seed: int) -> Any:
    rows = np.sort(np.random.default_rng(seed).permutation(len(X))[:MAX_TRAINING_ROWS])
    if threat.labels is not None:
        kept = [label for label in threat.labels if (y[rows] == label).any()]
        threat = replace(threat, labels=kept) if kept else replace(threat, labels=None).scaled(0)
    if isinstance(threat, Rules):
        model: Any = defences.AdversarialTrainingClassifier(threat, random_state=seed)
    else:  # the L-infinity ball contains the L1 and L2 balls
        enclosing = replace(threat, norm="inf") if isinstance(threat, Ball) else threat
        model = defences.RobustBoostingClassifier(enclosing, random_state=seed)
    return model.fit(X.iloc[rows], y[rows])

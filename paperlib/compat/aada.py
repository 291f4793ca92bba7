"""What notebooks 01 to 03, 05 and 06 of version 0.1.0 call to fit and measure."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from paperlib.compat.notebooks import definitions
from paperlib.experiments import Fold, folds, numeric_table  # noqa: F401

MODELS = ("CART", "AdaBoost", "GradientBoosting", "RandomForest", "XGBoost")
VARIANTS = ("Adam", "Newton", "like_art")
_lipschitz, _exact = definitions("03"), definitions("06")
FORMS = {"estimate": "estimate", "exact": "exact", "exact_label": "exact, of the label"}
some_test_rows = Fold.with_test_rows
ratios, shortfall_table = _exact.ratios, _exact.shortfall_table


def split(X: pd.DataFrame, y: np.ndarray, n_folds: int, seed: int = 0) -> Iterator[Fold]:
    return iter(folds(X, y, n_folds, seed))


def make_model(name: str, seed: int = 0) -> Any:
    return definitions("02").classifiers(seed)[name]


def fit_plain(name: str, fold: Fold, seed: int) -> Any:
    return definitions("05", seed=seed).fit_plain(name, fold)


def fit_aada(name: str, fold: Fold, seed: int, gamma: float = 0.1, p: int = 5) -> Any:
    return definitions("05", seed=seed).fit(name, fold, gamma, p)


def zoo_examples(model: Any, fold: Fold, seed: int, **changes: Any) -> np.ndarray:
    return definitions("02", seed=seed).attack(model, fold, **changes)


def sweep_rows(model: Any, X: np.ndarray, hs: Sequence[float], variants: Sequence[str], seed: int = 0) -> pd.DataFrame:
    return definitions("01", hs=hs, seed=seed).sweep(model, X, variants)


def table1_rows(fold: Fold, radius: float, **settings: Any) -> pd.DataFrame:
    return definitions("02", radius=radius, **{"lipschitz_rows": 10} | settings).measure_fold(fold)


def smoothness_rows(fold: Fold, radius: float, **settings: Any) -> pd.DataFrame:
    return definitions("03", radius=radius, **settings).measure_fold(fold)


def ablation_rows(fold: Fold, ps: Sequence[int], gammas: Sequence[float], **settings: Any) -> pd.DataFrame:
    return definitions("05", ps=ps, gammas=gammas, **settings).measure_fold(fold)


def curve_rows(fold: Fold, radius: float, models: Sequence[str], seed: int = 0) -> pd.DataFrame:
    return definitions("06", radius=radius, models=models, seed=seed).measure_fold(fold)


def shortfall_rows(fold: Fold, models: Sequence[str], n_rows: int, milp_rows: int, seed: int = 0) -> pd.DataFrame:
    notebook = definitions("06", attack_rows=n_rows, milp_rows=milp_rows, seed=seed)
    return pd.concat([notebook.distances(name, fold) for name in models], ignore_index=True)


def by_model(rows: pd.DataFrame, keys: Sequence[str] = ("model", "training")) -> pd.DataFrame:
    return _lipschitz.by_model(rows, list(keys))


def tracking(rows: pd.DataFrame) -> pd.DataFrame:
    found = _lipschitz.tracking(rows).set_axis(list(FORMS.values()), axis=1).stack().rename_axis(["question", "form"])
    return found.map(vars).apply(pd.Series).reset_index()


def at_radius(curves: pd.DataFrame, by: str) -> pd.DataFrame:
    return curves.query("multiple == 1").pivot_table("lower", by, "training", sort=False)


def gains(curves: pd.DataFrame, by: str) -> pd.DataFrame:
    return _exact.gains(curves).rename(lambda name: name.replace(" minus ", " less ")).map(vars).apply(pd.Series)

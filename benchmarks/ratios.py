"""Pipelines that combine columns, on one thread: python benchmarks/ratios.py [lender] [polynomial]"""

import time
from typing import Any

import numpy as np
import pandas as pd
import tables
from lightgbm import LGBMClassifier
from peers import run_parts
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import paperlib
from paperlib import Ball, Changes

LEAST_RATE, MOST_UNKNOWN = 100, 0.01  # rows a CPU second, and their share
LIES = {
    "Income": {"up": "20%", "unit_cost": 0.05},
    "Expenses": {"down": "20%", "unit_cost": 0.1},
    "Debt": {"down": "100%", "unit_cost": 0.001},
    "Assets": {"up": 2000, "unit_cost": 0.001},
    "Amount": {"down": "10%", "unit_cost": 0.01},
}
HEADER = "| Model | Threat | Rows | Vulnerable | Unknown | Conversion, s | Rows a CPU second |"


def add_ratios(X: pd.DataFrame) -> pd.DataFrame:
    """Many applicants have no assets, so the second can be infinite or 0 / 0."""
    X = X.assign(spent=X.Expenses / X.Income, leverage=X.Debt / X.Assets, burden=X.Amount / X.Income)
    return X.replace([np.inf, -np.inf], np.nan)


def measured(title: str, model: Any, X: pd.DataFrame, name: str, threat: Any) -> tuple[float, float]:
    """Print a line, and give the rate of the whole call, with its conversion, and the share that is unknown."""
    paperlib.verify(model, X, None, threat, n_jobs=1, timeout=1)  # on all rows, since only hard ones compile everything
    start = time.process_time()
    paperlib.as_ensemble(model, X)
    converted = time.process_time()
    verdict = paperlib.verify(model, X, None, threat, n_jobs=1, timeout=1).verdict
    rate, unknown = len(X) / (time.process_time() - converted), (verdict == "unknown").mean()
    shares = f"{(verdict == 'vulnerable').mean():.0%} | {unknown:.1%}"
    print(f"| {title} | {name} | {len(X):,} | {shares} | {converted - start:.1f} | {rate:,.0f} |", flush=True)
    return rate, unknown


def lender() -> bool:
    """Three ratios over five continuous columns, in a Pipeline that is calibrated on five folds."""
    X, y = tables.load("modeldata/credit_data", "Status", [])
    X_train, X, y_train, _ = train_test_split(
        X.astype(dict.fromkeys(LIES, float)), y == "bad", test_size=1000, random_state=0
    )
    ratios, found = FunctionTransformer(add_ratios), []
    imputer = SimpleImputer(strategy="median").set_output(transform="pandas")
    print(HEADER)
    for title, steps, trees, method in (
        ("Ratios, LightGBM, sigmoid", [ratios], LGBMClassifier(n_jobs=1, verbose=-1), "sigmoid"),
        (
            "Imputer, ratios, scaler, XGBoost, isotonic",
            [imputer, ratios, StandardScaler()],
            XGBClassifier(n_estimators=200, learning_rate=0.05, max_depth=4, n_jobs=1),
            "isotonic",
        ),
    ):
        numbers = make_pipeline(*steps), make_column_selector(dtype_include="number")
        front = make_column_transformer(numbers, remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False))
        model = CalibratedClassifierCV(make_pipeline(front, trees), method=method).fit(X_train, y_train)
        for name, threat in (("All five", Changes(LIES)), ("A budget of 2", Changes(LIES, budget=2))):
            found.append(measured(title, model, X, name, threat))
    return all(rate >= LEAST_RATE and unknown < MOST_UNKNOWN for rate, unknown in found)


def polynomial() -> bool:
    """The bad case: every column moves, and is in a product with every other. It has no target."""
    print(HEADER)
    for name, radius in (("phoneme", 0.1), ("wine", 0.03)):
        X, y = paperlib.load_dataset(name)
        X_train, X, y_train, _ = train_test_split(X.astype(float), y, test_size=100, random_state=0)
        trees = LGBMClassifier(n_jobs=1, verbose=-1)
        model = make_pipeline(StandardScaler(), PolynomialFeatures(), trees).fit(X_train, y_train)
        title = f"Products of the {X.shape[1]} columns of {name}, LightGBM"
        measured(title, model, X, f"L∞, {radius} standard deviations", Ball(radius, scale=X_train.std()))
    return True


if __name__ == "__main__":
    with threadpool_limits(1):
        run_parts(lender, polynomial)

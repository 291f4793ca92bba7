"""Pipelines that combine columns, as teams write them, on the table of `changes.applicants`."""

import numpy as np
import pandas as pd
from feature_engine.creation import MathFeatures, RelativeFeatures
from feature_engine.imputation import MeanMedianImputer
from feature_engine.outliers import Winsorizer
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union

NUMBERS = ["income", "debt", "rate", "late", "paid"]


def add_ratios(X):
    return X.assign(burden=X.debt / X.income, share=X["late"] / (X["late"] + X["paid"]), load=X.rate * X.debt)


def without_infinities(X):
    return X.replace([np.inf, -np.inf], np.nan)


def guarded(X):
    X = X.copy()
    X["burden"] = (X["debt"] / X["income"].replace(0, np.nan)).fillna(-1).clip(upper=4).round(2)
    X["behind"] = ((X.late > X.paid) & X.income.notna()).astype(int)
    X["either"] = np.where(X.income > 0, X.debt / X.income, X.rate)
    X.loc[X.paid == 0, "either"] = 7.0
    return X


def banded(X):
    X = X.assign(weight=0.5)
    burden = X.debt / X.income
    X["band"] = np.select([burden > 2, burden > 0.5, X.late > X.paid], [3, X.rate, 0.1], default=-1)
    X["flag"] = 0
    X.loc[(burden < 0) | (X.late > 1), "flag"] = 1
    return X.assign(weighted=X.weight * X.band + X.flag).drop(columns=["debt", "late"])


def on_array(X):
    X = np.asarray(X, dtype=np.float32)
    safe = np.divide(X[:, 1], X[:, 0], out=np.zeros_like(X[:, 0]), where=X[:, 0] != 0)
    return np.c_[X, safe, np.log1p(abs(X[:, 2] * X[:, 4])), X[:, :3].sum(axis=1)]


def new_frames(X):
    shares = X[["debt", "late"]].div(X["income"], axis=0).rename(columns={"debt": "a", "late": "b"})
    others = pd.DataFrame({"most": X[["income", "debt"]].max(axis=1), "mean": X[["rate", "income"]].mean(axis=1)})
    return pd.concat([shares, others, X.paid], axis=1)


def first_over_second(X):
    return X[:, [0]] / X[:, [1]]


def inverse(X):
    return 1 / (abs(X) + 1)


class Margins(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.usual_ = float(X["income"].median())
        return self

    def transform(self, X):
        income = X["income"].fillna(self.usual_)
        return X.assign(
            left=(income - X["debt"]) / (X["paid"].abs() + 1), net=X["paid"] - X["late"], rest=X.paid % (X.late + 2)
        )


def own(function):
    return pre.FunctionTransformer(function)


def on_numbers(*steps, columns=NUMBERS):
    words = pre.OneHotEncoder(sparse_output=False, handle_unknown="ignore")
    return [make_column_transformer((make_pipeline(*steps), columns), (words, ["job"]))]


def _sums():
    return MathFeatures(["income", "debt", "late"], ["sum", "prod", "mean", "min", "max"], missing_values="ignore")


def _relative(fill_value):
    return RelativeFeatures(["debt", "late"], ["income", "paid"], ["sub", "div", "mul"], fill_value)


def _by_ratio():
    ratio = make_pipeline(SimpleImputer(), own(first_over_second), own(np.arctan), pre.StandardScaler())
    return [make_column_transformer((ratio, ["debt", "income"]), ("passthrough", ["late", "rate"]))]


def _beside_pca():
    ratios = make_pipeline(own(add_ratios), own(without_infinities))
    return [make_column_transformer((PCA(1), ["tenure", "age"]), (ratios, NUMBERS))]


# Each has its steps, and says which points they refuse.
STEPS = {
    "function": (lambda: on_numbers(own(add_ratios)), None),
    "cleaned and scaled": (
        lambda: on_numbers(own(add_ratios), own(without_infinities), SimpleImputer(), pre.StandardScaler()),
        None,
    ),
    "binned": (
        lambda: on_numbers(
            own(guarded), SimpleImputer(), pre.KBinsDiscretizer(6, encode="ordinal", strategy="uniform")
        ),
        None,
    ),
    "bands": (lambda: on_numbers(own(banded)), None),
    "array": (lambda: on_numbers(own(on_array)), None),
    "new frames": (lambda: on_numbers(own(new_frames), own(without_infinities)), None),
    "class": (lambda: on_numbers(Margins(), pre.RobustScaler()), None),
    "in a branch": (_by_ratio, None),
    "twice": (lambda: on_numbers(own(guarded), make_union(own(inverse), pre.MinMaxScaler())), None),
    "sums": (lambda: on_numbers(_sums()), None),
    "relative": (lambda: on_numbers(MeanMedianImputer(), Winsorizer(fold=1.5, variables=["debt"]), _relative(0)), None),
    "polynomial": (
        lambda: on_numbers(SimpleImputer(), pre.StandardScaler(), pre.PolynomialFeatures(3), columns=NUMBERS[:3]),
        None,
    ),
    "polynomial in float32": (
        lambda: on_numbers(own(to_float32), SimpleImputer(), pre.MinMaxScaler(), pre.PolynomialFeatures()),
        None,
    ),
    "polynomial of categories": (
        lambda: [*on_numbers(SimpleImputer(), columns=["debt", "late"]), pre.PolynomialFeatures(interaction_only=True)],
        None,
    ),
    "beside PCA": (_beside_pca, None),
    "refusing zero": (
        lambda: on_numbers(MeanMedianImputer(), RelativeFeatures(["debt"], ["income"], ["div"])),
        lambda X: X.income == 0,
    ),
}


def to_float32(X):
    return X.astype(np.float32)

"""From a notebook's parameters to what it works on: a table, its folds, and the models that were named."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import MinMaxScaler

from paperlib.datasets import NAMES, load_dataset
from treeproof import read_table

Entry = TypeVar("Entry")


class Fold(NamedTuple):
    """One fold of a cross-validation, as `folds` makes it.

    Attributes
    ----------
    number : int
    X_train, y_train, X_test, y_test : ndarray
        The rows of a fold that is not scaled are DataFrames.
    """

    number: int
    X_train: np.ndarray
    y_train: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    def with_test_rows(self, count: int) -> "Fold":
        """Keep only some of the test rows, evenly spaced.

        Parameters
        ----------
        count : int
            The most to keep.

        Returns
        -------
        Fold
        """
        rows = np.unique(np.linspace(0, len(self.y_test) - 1, count).round().astype(int))
        return self._replace(X_test=self.X_test.take(rows, axis=0), y_test=self.y_test[rows])


def load_table(dataset: str, target: str | None = None) -> tuple[pd.DataFrame, pd.Series]:
    """Load a bundled dataset or a file, whichever a notebook's parameter `dataset` names.

    Parameters
    ----------
    dataset : str
        A name for `load_dataset`, or a path for `read_table`.
    target : str, optional
        The file's column of labels. The default is the last.

    Returns
    -------
    X : DataFrame
    y : Series

    Examples
    --------
    >>> load_table("heart")[0].shape
    (297, 13)
    """
    is_name = dataset in NAMES or not (target or Path(dataset).suffix)
    return load_dataset(dataset) if is_name else read_table(dataset, target=target)


def numeric_table(dataset: str, target: str | None = None) -> tuple[pd.DataFrame, np.ndarray]:
    """Load a table with every category as one-hot columns, for models that take only numbers.

    Heart and Mammo are encoded as Moshkovitz et al. (2021) encode them. Missing values are refused.

    Parameters
    ----------
    dataset, target : str
        As in `load_table`.

    Returns
    -------
    X : DataFrame of floats
    y : ndarray
        Labels that count from 0.

    Examples
    --------
    >>> numeric_table("heart")[0].shape
    (297, 20)
    """
    X, y = load_table(dataset, target)
    if dataset == "heart":
        X = pd.get_dummies(X, columns=["chest_pain", "resting_ecg", "thal"])
    if dataset == "mammo":
        ages = {"age_under_30": X.age < 30} | {f"age_from_{age}": X.age >= age for age in (30, 45, 60)}
        X = pd.get_dummies(X.drop(columns="age").assign(**ages), columns=["shape", "margin"])
    X = pd.get_dummies(X).astype(float)
    if incomplete := X.columns[X.isna().any()].tolist():
        raise ValueError(f"AdaBoost and GradientBoosting refuse missing values; fill or drop those in {incomplete}.")
    return X, np.unique(y, return_inverse=True)[1]


def folds(X: pd.DataFrame, y: np.ndarray, n_folds: int, seed: int = 0, *, scaled: bool = True) -> list[Fold]:
    """Make stratified folds, each scaled to [0, 1] by its own training rows.

    Parameters
    ----------
    X, y : DataFrame and ndarray
        As `numeric_table` gives them.
    n_folds : int
        How many folds to make. Each row is a test row in one of them.
    seed : int, default 0
        For the shuffle that deals the rows to the folds.
    scaled : bool, default True
        With False, the same folds hold DataFrames in the table's own units and dtypes.

    Returns
    -------
    list of Fold

    Examples
    --------
    >>> [len(fold.y_test) for fold in folds(*numeric_table("heart"), 3)]
    [99, 99, 99]
    """
    values, made = X.to_numpy(), []
    for number, (train, test) in enumerate(StratifiedKFold(n_folds, shuffle=True, random_state=seed).split(X, y)):
        rows = MinMaxScaler().fit(values[train]).transform(values) if scaled else X
        made.append(Fold(number, rows.take(train, axis=0), y[train], rows.take(test, axis=0), y[test]))
    return made


def select(models: Mapping[str, Entry], names: Sequence[str] | None) -> dict[str, Entry]:
    """Keep the models that a notebook's parameter `models` names.

    Parameters
    ----------
    models : mapping
        Every model that the notebook offers, by its name.
    names : list of str or None
        Those to keep. None keeps all, and a name that is not offered is an error.

    Returns
    -------
    dict
        The chosen entries, in the order of `names`.

    Examples
    --------
    >>> select({"CART": 1, "XGBoost": 2}, ["GROOT"])
    Traceback (most recent call last):
    ValueError: The parameter 'models' takes one or more of CART, XGBoost, not ['GROOT'].
    """
    if names is not None and not (names and set(names) <= set(models)):
        raise ValueError(f"The parameter 'models' takes one or more of {', '.join(models)}, not {list(names)}.")
    return {name: models[name] for name in names or models}

"""Precision, recall and F1 of a binary model under attack."""

import numpy as np
import pandas as pd
from sklearn.metrics import precision_recall_curve, precision_recall_fscore_support

from paperlib.exact.verify import Report


def scores_under_attack(report: Report, y: np.ndarray) -> pd.Series:
    """Score a binary model once every row that can fool it has done so. An unknown row counts against the model.

    Parameters
    ----------
    report : Report
        From `verify`.
    y : ndarray
        The rows' labels, 0 and 1.

    Returns
    -------
    Series
        "precision", "recall" and "f1" of class 1, and the number of "unknown" rows.

    Examples
    --------
    >>> import paperlib
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = [[0], [4], [6]], np.array([0, 0, 1])
    >>> report = paperlib.verify(DecisionTreeClassifier().fit(X, y), X, y, paperlib.Ball(2, labels=[0]))
    >>> scores_under_attack(report, y)[["precision", "recall"]].tolist()
    [0.5, 1.0]
    """
    answers = np.where(report.verdict == "robust", y, 1 - y)
    precision, recall, f1, _ = precision_recall_fscore_support(y, answers, average="binary", zero_division=0)
    unknown = (report.verdict == "unknown").sum()
    return pd.Series({"precision": precision, "recall": recall, "f1": f1, "unknown": unknown})


def best_cutoff(proba: np.ndarray, y: np.ndarray) -> float:
    """Find the cut-off with the highest F1. It lies halfway between the probabilities of two rows.

    Parameters
    ----------
    proba, y : ndarray
        Each row's probability of class 1, and its label.

    Returns
    -------
    float

    Examples
    --------
    >>> best_cutoff(np.array([0.1, 0.25, 0.5]), np.array([0, 0, 1]))
    0.375
    """
    precision, recall, cutoffs = precision_recall_curve(y, proba)
    best = np.argmax(precision * recall / np.maximum(precision + recall, 1e-12))
    return float(cutoffs[max(best - 1, 0) : best + 1].mean())

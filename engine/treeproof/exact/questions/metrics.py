"""scikit-learn's metrics when every row that attacks does its worst.

Each metric only falls as a row gets a wrong answer or a worse probability, so the rows can be attacked one by one.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from sklearn import metrics

from treeproof._support.spelling import did_you_mean
from treeproof._support.validation import is_number
from treeproof.exact.driver.blocks import attacking_rows
from treeproof.exact.questions.score_range import furthest
from treeproof.importers.prepare import position_of
from treeproof.model.cutoffs import read_cutoff
from treeproof.model.ensemble import Ensemble
from treeproof.tables.table import Table
from treeproof.threats import Threat
from treeproof.types import Cutoff

OF_ANSWERS = ("accuracy", "balanced_accuracy", "recall", "f1")
OF_PROBABILITIES = ("roc_auc", "average_precision", "neg_log_loss")


def check_metric(metric: str | None, fpr: float | None) -> None:
    if metric is not None and metric not in (names := OF_ANSWERS + OF_PROBABILITIES):
        raise ValueError(
            f"The `metric` is one of {', '.join(names)}, not {metric!r}{did_you_mean(metric, names) or '.'}"
        )
    if fpr is not None and metric != "recall":
        raise ValueError("`fpr` is the false-positive rate at which recall is taken, so it needs the `metric` recall.")
    if fpr is not None and not (is_number(fpr) and 0 <= fpr <= 1):
        raise ValueError(f"`fpr` is a share from 0 to 1, not {fpr!r}.")


def takes_probabilities(metric: str | None, fpr: float | None) -> bool:
    return metric in OF_PROBABILITIES or fpr is not None


def positive_class(
    ensemble: Ensemble,
    threat: Threat,
    metric: str,
    fpr: float | None,
    cutoff: Cutoff | None,
    label: Hashable | None = None,
) -> int:
    """The position of the class that is named, or else of the only one that attacks, the cut-off's, or the second."""
    classes = ensemble.classes_
    attacking, k = np.flatnonzero(threat.attackers(classes, classes)), position_of(ensemble, label, "pos_label")
    k = int(attacking[0]) if k is None and len(attacking) == 1 else k
    if len(classes) > 2 and (metric in ("f1", "roc_auc", "average_precision") or fpr is not None):
        raise ValueError(f"The `metric` {metric} needs two classes here, but the model has {len(classes)}.")
    if len(classes) > 2 and metric == "recall" and k is None:
        raise ValueError("With more than two classes, recall needs a threat whose `labels` name one, or `pos_label`.")
    return k if k is not None else 1 if cutoff is None else read_cutoff(cutoff, classes)[0]


def score_answers(metric: str, truth: np.ndarray, is_robust: np.ndarray, k: int) -> float:
    """The metric when every row that is not proved robust gets a wrong answer."""
    if metric == "accuracy":
        return float(is_robust.mean())
    if metric == "balanced_accuracy":
        return float(np.mean([is_robust[truth == own].mean() for own in np.unique(truth)]))
    score = metrics.recall_score if metric == "recall" else metrics.f1_score
    return float(score(truth == k, (truth == k) == is_robust))


def score_probabilities(
    metric: str,
    fpr: float | None,
    ensemble: Ensemble,
    table: Table,
    truth: np.ndarray,
    threat: Threat,
    k: int,
    **effort: Any,
) -> tuple[float, float]:
    """A proved lower bound on the metric, and its value under the attacks found. `effort` has the limits."""
    attacking, ends = attacking_rows(ensemble, threat, truth), np.empty((2, len(truth)))
    for own in np.unique(truth):
        # For the log loss, a row lowers its own class's probability. For a ranking, it moves that of the positive one.
        about, rows = own if metric == "neg_log_loss" else k, truth == own
        end = furthest(ensemble, table.take(rows), threat, about, -1 if about == own else 1, attacking[rows], **effort)
        ends[:, rows] = end.bound, end.reached
    lower, upper = (_score(metric, fpr, truth == k, end) for end in ends)
    return lower, upper


def _score(metric: str, fpr: float | None, is_positive: np.ndarray, proba: np.ndarray) -> float:
    if metric == "neg_log_loss":
        return float(np.log(proba.clip(np.finfo(float).eps, 1)).mean())
    if is_positive.all() or not is_positive.any():
        return np.nan
    if metric == "recall":
        false, true, _ = metrics.roc_curve(is_positive, proba, drop_intermediate=False)
        return float(true[false <= fpr].max())
    return float(
        (metrics.roc_auc_score if metric == "roc_auc" else metrics.average_precision_score)(is_positive, proba)
    )

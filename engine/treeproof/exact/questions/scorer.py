"""A metric under the exact attack, as a scikit-learn scorer."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from treeproof.errors import IdleThreatWarning
from treeproof.exact.questions.metrics import (
    check_metric,
    positive_class,
    score_answers,
    score_probabilities,
    takes_probabilities,
)
from treeproof.exact.questions.verify import verify
from treeproof.importers.prepare import as_ensemble, prepare, require_proof
from treeproof.threats import Threat, check_threat
from treeproof.types import Cutoff, Labels, Model, TableLike


def robust_scorer(
    threat: Threat,
    metric: str = "balanced_accuracy",
    cutoff: Cutoff | None = None,
    fpr: float | None = None,
    *,
    pos_label: Hashable | None = None,
    max_nodes: int | None = 100_000,
    trust_code: bool = False,
) -> Callable[[Model, TableLike, Labels], float]:
    """A scorer for `GridSearchCV` or `cross_validate`: what a metric is proved to keep under attack.

    Parameters
    ----------
    threat : Changes, Ball, Box or Rules
        What the attacker may do.
    metric : str, default "balanced_accuracy"
        One of scikit-learn's "accuracy", "balanced_accuracy", "recall", "f1", "roc_auc", "average_precision" and
        "neg_log_loss". For the last three, each row that attacks takes its worst probability.
    cutoff : float or mapping, optional
        As in `verify`. It sets the answers that the first four metrics count.
    fpr : float, optional
        For "recall", in place of a cut-off: the highest false-positive rate, under attack, at which it is taken.
    pos_label : label, optional
        The positive class. By default it is the only class that attacks, or else the cut-off's, or else the second.
    max_nodes : int or None, default 100_000
        A row that is undecided after this many search nodes counts as lost, or takes the proved bound on its
        probability. So scores repeat on any machine.
    trust_code : bool, default False
        As in `as_ensemble`. Without it, a model with code that cannot be followed is refused, since it would score 0.

    Returns
    -------
    callable
        `scorer(model, X, y)`, to pass as `scoring`.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import Ball, robust_scorer
    >>> model = DecisionTreeClassifier().fit([[0], [10]], ["no", "yes"])  # it splits at 5
    >>> X, y = [[0], [1], [2], [6]], ["no", "no", "no", "yes"]
    >>> robust_scorer(Ball(2))(model, X, y), robust_scorer(Ball(2), "accuracy")(model, X, y)
    (0.5, 0.75)
    """
    check_threat(threat)
    check_metric(metric or "", fpr)
    if fpr is not None and cutoff is not None:
        raise ValueError("`fpr` chooses the cut-off, so give one or the other.")
    given = {"cutoff": cutoff, "fpr": fpr, "pos_label": pos_label, "trust_code": trust_code or None}
    options = {name: value for name, value in given.items() if value is not None}
    return _Scorer(_score, threat=threat, metric=metric, max_nodes=max_nodes, **options)


class _Scorer(partial):
    def __repr__(self) -> str:
        options = {"metric": "accuracy"} | self.keywords
        threat = options.pop("threat")
        return f"robust_scorer({threat!r}, {', '.join(f'{name}={value!r}' for name, value in options.items())})"


def _score(
    model: Model,
    X: TableLike,
    y: Labels,
    *,
    threat: Threat,
    max_nodes: int | None,
    metric: str = "accuracy",  # a scorer that version 0.1.0 pickled has none, and means this one
    cutoff: Cutoff | None = None,
    fpr: float | None = None,
    pos_label: Hashable | None = None,
    trust_code: bool = False,
) -> float:
    ensemble = as_ensemble(model, X, cutoff=cutoff, trust_code=trust_code)
    require_proof(ensemble, "robust_scorer, which takes `trust_code` too,")
    k = positive_class(ensemble, threat, metric, fpr, cutoff, pos_label)
    effort: dict[str, Any] = {"timeout": None, "max_nodes": max_nodes, "n_jobs": 1, "progress": False}
    # A model without a split in reach may be just what a search of settings is after.
    with warnings.catch_warnings(action="ignore", category=IdleThreatWarning):
        if takes_probabilities(metric, fpr):
            ensemble, table, truth = prepare(ensemble, X, np.asarray(y), threat)
            return score_probabilities(metric, fpr, ensemble, table, truth, threat.fixed_for(table), k, **effort)[0]
        is_robust = verify(ensemble, X, y, threat, **effort).verdict == "robust"
    return score_answers(metric, ensemble.positions(np.asarray(y)), is_robust, k)

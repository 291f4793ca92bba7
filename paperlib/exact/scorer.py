"""Exact robust accuracy as a scikit-learn scorer."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial

from paperlib.exact.verify import verify
from paperlib.importers import as_ensemble, require_proof
from paperlib.threats import Threat, ThreatWarning, check_threat
from paperlib.types import Labels, Model, TableLike


def robust_scorer(
    threat: Threat, *, max_nodes: int | None = 100_000, trust_code: bool = False
) -> Callable[[Model, TableLike, Labels], float]:
    """A scorer for `GridSearchCV` or `cross_validate`: the share of rows that are proved robust.

    Parameters
    ----------
    threat : Changes, Ball, Box or Rules
        What the attacker may do.
    max_nodes : int or None, default 100_000
        A row that is undecided after this many search nodes counts as lost, so scores repeat on any machine.
    trust_code : bool, default False
        As in `as_ensemble`. Without it, a model with code that cannot be followed is refused, since it would score 0.

    Returns
    -------
    callable
        `scorer(model, X, y)`, to pass as `scoring`.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from paperlib import Ball, robust_scorer
    >>> model = DecisionTreeClassifier().fit([[0], [10]], ["no", "yes"])  # it splits at 5
    >>> robust_scorer(Ball(2))(model, [[0], [4]], ["no", "no"])
    0.5
    """
    check_threat(threat)
    return _Scorer(_score, threat=threat, max_nodes=max_nodes, trust_code=trust_code)


class _Scorer(partial):
    def __repr__(self) -> str:
        trusts = ", trust_code=True" * self.keywords.get("trust_code", False)
        return f"robust_scorer({self.keywords['threat']!r}, max_nodes={self.keywords['max_nodes']}{trusts})"


def _score(
    model: Model, X: TableLike, y: Labels, *, threat: Threat, max_nodes: int | None, trust_code: bool = False
) -> float:
    ensemble = as_ensemble(model, X, trust_code=trust_code)
    require_proof(ensemble, "robust_scorer, which takes `trust_code` too,")
    with warnings.catch_warnings():  # a model without a split in reach may be just what a search of settings is after
        warnings.filterwarnings("ignore", ".*cannot cross", ThreatWarning)
        report = verify(ensemble, X, y, threat, timeout=None, max_nodes=max_nodes, n_jobs=1, progress=False)
    return report.robust_accuracy[0]

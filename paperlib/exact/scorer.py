"""Exact robust accuracy as a scikit-learn scorer."""

from functools import partial
from typing import Any

from paperlib.exact.verify import verify
from paperlib.threats.allowed import Threat


def robust_scorer(threat: Threat, *, max_nodes: int | None = 100_000) -> Any:
    """For `scoring=` in `GridSearchCV` or `cross_validate`: the share of rows that are proved robust.

    A row that is undecided after `max_nodes` search nodes counts as lost, so scores repeat on any machine.
    """
    if not hasattr(threat, "allowed_moves"):
        raise TypeError(f"The threat is a Ball, a Box or Rules, not {threat!r}.")
    return partial(_score, threat=threat, max_nodes=max_nodes)


def _score(model: Any, X: Any, y: Any, *, threat: Threat, max_nodes: int | None) -> float:
    report = verify(model, X, y, threat, timeout=None, max_nodes=max_nodes, n_jobs=1, progress=False)
    return report.robust_accuracy[0]

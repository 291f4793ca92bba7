"""Attacks on equal terms, each set against the exact optimum."""

from __future__ import annotations

import copy
import traceback
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from treeproof.attacks.base import Attack
from treeproof.exact.questions.cheapest import cheapest
from treeproof.importers.prepare import as_ensemble
from treeproof.threats import Threat
from treeproof.types import Model, TableLike

COLUMNS = ["attack", "row", "lower", "upper", "cost", "found", "ratio", "outside", "queries", "failure"]
LEAST_COST = 1e-4  # a row that lies on the boundary has no useful ratio


def compare(
    attacks: Mapping[str, Attack],
    model: Model,
    X: TableLike,
    threat: Threat,
    max_queries: int | None = None,
    *,
    max_nodes: int | None = 20_000,
) -> pd.DataFrame:
    """Run attacks within one threat and one budget of queries, and set each example against the cheapest there is.

    Parameters
    ----------
    attacks : mapping
        Each `Attack` by its name. A copy of it is given `threat` and `max_queries`, in place of any that it has.
    model, X, threat
        As in `cheapest`. The attacks try to change the model's own answers.
    max_queries : int, optional
        For each row.
    max_nodes : int or None, default 20_000
        The exact search's limit for each row.

    Returns
    -------
    DataFrame
        A line for each "attack" and "row". "lower" and "upper" bound the least cost, and "cost" is the attack's.
        "found" is 1 or 0 where an example is known to exist, and "ratio" is the cost over the least where both are
        known and that is over 0.0001. Elsewhere they are NaN. "outside" and "queries" are the `AttackResult`'s.
        An attack that raised an error has its message as "failure", and NaN for all that it would have measured.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import Ball, attacks
    >>> model = DecisionTreeClassifier().fit([[0], [10]], ["no", "yes"])  # it splits at 5
    >>> attacks.compare({"Papernot": attacks.Papernot()}, model, [[1], [4]], Ball(2))[["cost", "found", "ratio"]]
       cost  found  ratio
    0   inf    NaN    NaN
    1   2.0    1.0    1.0
    """
    for name, attack in attacks.items():
        if not isinstance(attack, Attack):
            raise TypeError(f"{name!r} should be an instance of a class that derives from attacks.Attack.")
    ensemble = as_ensemble(model, X)
    least = cheapest(ensemble, X, threat, timeout=None, max_nodes=max_nodes, n_jobs=1, progress=False)
    exact = pd.DataFrame({"row": range(len(least.lower)), "lower": least.lower, "upper": least.upper})
    is_settled, parts = (least.lower == least.upper) & (least.upper > LEAST_COST) & (least.upper < np.inf), []
    for name, attack in attacks.items():
        attack = copy.copy(attack)
        vars(attack).update(threat=threat, max_queries=max_queries)
        try:
            result = attack.run(ensemble, X)
        except Exception as error:  # whatever stopped this attack, the others go on
            parts.append(exact.assign(attack=name, failure=_described(error)))
            continue
        measured = exact.assign(attack=name, cost=result.cost, outside=result.outside, queries=result.queries)
        measured["found"] = np.where(result.success | (least.upper < np.inf), result.success, np.nan)
        measured["ratio"] = (measured.cost / measured.upper).where(result.success & is_settled)
        parts.append(measured.astype({"outside": float}))
    return pd.concat(parts or [exact[:0]], ignore_index=True).reindex(columns=COLUMNS)


def _described(error: Exception) -> str:
    """The error in one line, with the line of the attack's own `search` that led to it."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "search"]
    where = f" ({Path(frames[0].filename).name}, line {frames[0].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}".partition("\n")[0] + where

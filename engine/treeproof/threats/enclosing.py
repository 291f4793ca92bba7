"""A stand-in for a threat that the learners against boxes do not take."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from treeproof.tables.table import Table, same
from treeproof.threats.base import Threat
from treeproof.threats.changes.threat import Changes


def enclosing_threat(threat: Threat, table: Table) -> Threat:
    """A threat that those learners take, and that lets these rows cross every split that this one lets them.

    Rules and an L0 ball become `Changes` with the same budget. Each column gets the furthest move that any row has,
    at the least that any row pays to change it.
    """
    if (box := threat.for_box_learners()) is not None:
        return box
    allowed, changes = threat.allowed_moves(table), dict[Hashable, dict[str, Any]]()
    for j in np.flatnonzero(threat.movable(table)).tolist():
        own, cost, reached, fills = table.values[:, j], 1.0, np.empty(0), np.empty(0)
        for choice in (choice for choice in allowed.choices if j in choice.columns):
            before, after = own[choice.rows], choice.values[:, choice.columns.index(j)]
            moved = ~same(after, before)
            costs = choice.cost[moved] / choice.counts(table.values)[moved]
            cost = float(costs.min()) if moved.any() else 0.0
            reached, fills = (np.unique(after[moved & rows & ~np.isnan(after)]) for rows in (moved, np.isnan(before)))
        if table.is_quantity[j]:
            (low, high), known = allowed.ends(j), np.isfinite(own)
            span = np.ptp(own[known]) if known.any() else 0.0  # a longer move crosses no further split
            up, down = (float(min(move[known].max(initial=0), span)) for move in (high - own, own - low))
            keys: dict[str, Any] = {
                "up": up,
                "down": down,
                "if_missing": fills[[0, -1]].tolist() if len(fills) else None,
            }
        else:
            keys = {"to": _cells(table, j, reached), "if_missing": _cells(table, j, fills) or None}
        if table.is_quantity[j] or len(reached):
            changes[table.frame.columns[j]] = keys | {"cost": cost}
    return Changes(changes, budget=allowed.budget, labels=threat.labels)


def _cells(table: Table, j: int, codes: np.ndarray) -> list[Any]:
    """The categories or flags of a column that these codes stand for."""
    categories = table.columns[j].categories
    if categories is not None:
        return [categories[int(code)] for code in codes]
    return list(codes.astype(bool) if table.dtypes[j].kind == "b" else codes)

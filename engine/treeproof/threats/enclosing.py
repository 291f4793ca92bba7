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
        own, cost, reached = table.values[:, j], 1.0, np.empty(0)
        for choice in (choice for choice in allowed.choices if j in choice.columns):
            after = choice.values[:, choice.columns.index(j)]
            moved = ~same(after, own[choice.rows])
            costs = choice.cost[moved] / choice.counts(table.values)[moved]
            cost, reached = float(costs.min()) if moved.any() else 0.0, np.unique(after[moved])
        if table.is_quantity[j]:
            (low, high), known = allowed.ends(j), np.isfinite(own)
            span = np.ptp(own[known]) if known.any() else 0.0  # a longer move crosses no further split
            up, down = (float(min(move[known].max(initial=0), span)) for move in (high - own, own - low))
            changes[table.frame.columns[j]] = {"up": up, "down": down, "cost": cost}
        elif len(reached := reached[~np.isnan(reached)]):
            cells = table.take(np.zeros(len(reached), int))
            values = np.where(np.arange(len(table.columns)) == j, reached[:, None], cells.values)
            changes[table.frame.columns[j]] = {"to": cells.moved(values).frame.iloc[:, j].tolist(), "cost": cost}
    return Changes(changes, budget=allowed.budget, labels=threat.labels)

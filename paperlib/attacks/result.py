"""What every attack returns. No attack is believed: its examples go through the model's own `predict`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from paperlib.attacks.black_box import BlackBox
from paperlib.data.table import Table
from paperlib.ensemble import Ensemble


@dataclass(frozen=True, eq=False, repr=False)
class AttackResult:
    """One entry for each row. A row that the model already gets wrong is a success at distance 0."""

    examples: Any  # shaped and typed like X; the row itself where the attack failed
    success: np.ndarray
    distance: np.ndarray  # in the attack's norm; infinite where it failed
    queries: np.ndarray  # points at which the attack asked the model for its answer

    def __repr__(self) -> str:
        return f"AttackResult({self.success.sum()} of {len(self.success)} rows succeeded)"


def labels_of(model: Ensemble | BlackBox, table: Table, y: Any) -> np.ndarray:
    """Positions in `classes_` of the labels `y`, or without them of the model's own answers."""
    if y is None:
        return model.replay(table)
    labels = model.positions(y)
    if len(labels) != len(table):
        raise ValueError(f"X has {len(table)} rows, but y has {len(labels)} labels.")
    return labels


def replayed(
    model: Ensemble | BlackBox,
    table: Table,
    values: np.ndarray,
    labels: np.ndarray,
    queries: Any,
    *,
    norm: Any,
    units: np.ndarray | None = None,
    targeted: bool = False,
) -> AttackResult:
    """Judge an attack's `values`, which are encoded like `table`.

    A row succeeds if, written in the user's dtypes, it leaves its class in `labels`, or reaches it if `targeted`.
    `norm` is "inf", 2, 1 or 0, over moves divided by `units`. A change of category is a move of 1.
    """
    moved = table.moved(values)
    success = (model.replay(moved) == labels) == targeted
    moved = table.moved(np.where(success[:, None], moved.values, table.values))
    moves = table.moves(moved)
    if units is not None:
        moves /= np.where(units > 0, units, 1)
    distance = np.where(success, np.linalg.norm(moves, float(norm), axis=1), np.inf)
    return AttackResult(moved.native(), success, distance, np.zeros(len(table), np.int64) + queries)

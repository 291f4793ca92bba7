"""A classifier that is not a tree model, behind the few methods of `Ensemble` that an attack needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treeproof.importers.prepare import labels_of
from treeproof.model.ensemble import positions
from treeproof.tables.column import Column
from treeproof.tables.frames import source_of
from treeproof.tables.table import Table
from treeproof.types import Labels, TableLike


@dataclass(frozen=True)
class BlackBox:
    """Anything with `predict_proba`. It is called on the kind of table that the user gave."""

    model: Any
    classes_: np.ndarray  # empty while they are not yet known

    def positions(self, labels: Labels) -> np.ndarray:
        return positions(self.classes_, labels)

    def proba(self, table: Table) -> np.ndarray:
        proba = np.array(self.model.predict_proba(_as_given(table)), np.float64, order="C")
        n_classes = len(self.classes_) or max(2, proba.shape[-1])
        if proba.shape != (len(table), n_classes):
            raise ValueError(
                f"predict_proba should give {len(table)} rows of {n_classes} classes, but its shape is {proba.shape}."
            )
        if not (np.isfinite(proba) & (proba >= 0)).all():
            raise ValueError("predict_proba gave a negative, missing or infinite probability.")
        return proba

    def predict_original(self, table: Table) -> np.ndarray:
        """Positions in `classes_`, according to the model's own `predict` if it has one."""
        if hasattr(self.model, "predict"):
            return self.positions(self.model.predict(_as_given(table)))
        return self.proba(table).argmax(axis=1)


def prepare_black_box(model: Any, X: TableLike, y: Labels | None) -> tuple[BlackBox, Table, np.ndarray]:
    """As `importers.prepare`. A model without `classes_` is asked about one row, to count its classes."""
    table = Table.of(X)
    if not table.is_array and hasattr(model, "feature_names_in_"):
        known = {column.name: column for column in table.columns}
        table = Table.of(X, [known.get(name, Column(name)) for name in model.feature_names_in_])
    if hasattr(model, "classes_"):
        victim = BlackBox(model, np.asarray(model.classes_))
    else:
        victim = BlackBox(model, np.arange(BlackBox(model, np.empty(0)).proba(table.take(slice(1))).shape[1]))
    return victim, table, labels_of(victim, table, y)


def _as_given(table: Table) -> Any:
    """The model's columns, in its order and in the user's kind of table."""
    return source_of(table.to_native()).select(table.origin).X

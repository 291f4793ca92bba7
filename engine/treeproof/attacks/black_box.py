"""A classifier that is not a tree model, behind the few methods of `Ensemble` that an attack needs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treeproof.importers.prepare import labels_of
from treeproof.model.ensemble import positions
from treeproof.tables.column import Column
from treeproof.tables.frames import source_of
from treeproof.tables.table import Table
from treeproof.threats import Threat
from treeproof.types import Labels, TableLike


@dataclass(frozen=True)
class BlackBox:
    """Anything with `predict_proba`. It is called on the kind of table that the user gave."""

    model: Any
    classes_: np.ndarray  # empty while they are not yet known
    n_columns: int  # the table has the model's columns first, and then those that only a threat names

    def positions(self, labels: Labels) -> np.ndarray:
        return positions(self.classes_, labels)

    def proba(self, table: Table) -> np.ndarray:
        proba = np.array(self.model.predict_proba(self._as_given(table)), np.float64, order="C")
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
            return self.positions(self.model.predict(self._as_given(table)))
        return self.proba(table).argmax(axis=1)

    def _as_given(self, table: Table) -> Any:
        """The model's columns, in its order and in the user's kind of table."""
        return source_of(table.to_native()).select(table.origin[: self.n_columns]).X


def prepare_black_box(
    model: Any, X: TableLike, y: Labels | None, threat: Threat | None
) -> tuple[BlackBox, Table, np.ndarray]:
    """As `importers.prepare`. A model without `classes_` is asked about one row, to count its classes."""
    table = Table.of(X)
    n_columns = len(table.columns)
    if not table.is_array and hasattr(model, "feature_names_in_"):
        known, n_columns = {column.name: column for column in table.columns}, len(model.feature_names_in_)
        columns = [known.get(name, Column(name)) for name in model.feature_names_in_]
        table = Table.of(X, columns, also=threat.names if threat else ())
    if threat is not None:
        table = _with_named_categories(table, threat)
        threat.check(table)
    victim = BlackBox(model, np.asarray(getattr(model, "classes_", ())), n_columns)
    if not len(victim.classes_):
        victim = replace(victim, classes_=np.arange(victim.proba(table.take(slice(1))).shape[1]))
    return victim, table, labels_of(victim, table, y)


def _with_named_categories(table: Table, threat: Threat) -> Table:
    """A threat may set a word that none of these rows has. Whether the model knows it shows only when it is asked."""
    columns = list(table.columns)
    for name, word in threat.categories():
        for j in np.flatnonzero(table.frame.columns.astype(str) == str(name)):
            if isinstance(word, str) and (known := columns[j].categories) is not None and word not in known:
                columns[j] = replace(columns[j], categories=(*known, word))
    return replace(table, columns=tuple(columns))

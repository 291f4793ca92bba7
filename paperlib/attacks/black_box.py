"""A classifier that is not a tree model, behind the few methods of `Ensemble` that an attack needs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from paperlib.data.features import Column
from paperlib.data.frames import source_of
from paperlib.data.table import Table
from paperlib.ensemble import Ensemble, positions
from paperlib.importers import read


@dataclass(frozen=True)
class BlackBox:
    """Anything with `predict_proba`. It gets the kind of table that the user gave."""

    model: Any
    classes_: np.ndarray

    def positions(self, labels: Any) -> np.ndarray:
        return positions(self.classes_, labels)

    def read(self, X: Any) -> Table:
        table = Table.of(X)
        if table.is_array or not hasattr(self.model, "feature_names_in_"):
            return table
        known = {column.name: column for column in table.columns}
        return Table.of(X, [known.get(name, Column(name)) for name in self.model.feature_names_in_])

    def chances(self, table: Table) -> np.ndarray:
        chances = np.array(self.model.predict_proba(_as_given(table)), np.float64, order="C")
        n_classes = len(self.classes_) or max(2, chances.shape[-1])
        if chances.shape != (len(table), n_classes):
            raise ValueError(
                f"predict_proba should give {len(table)} rows of {n_classes} classes, but its shape is {chances.shape}."
            )
        if not (np.isfinite(chances) & (chances >= 0)).all():
            raise ValueError("predict_proba gave a negative, missing or infinite probability.")
        return chances

    def replay(self, table: Table) -> np.ndarray:
        """Positions in `classes_`, according to the model's own `predict` if it has one."""
        if hasattr(self.model, "predict"):
            return self.positions(self.model.predict(_as_given(table)))
        return self.chances(table).argmax(axis=1)


def as_victim(model: Any, X: Any) -> tuple[Ensemble | BlackBox, Table]:
    """The model as flat trees if it converts, and otherwise as a black box, with the rows as it reads them."""
    try:
        return read(model, X)
    except TypeError:
        if not hasattr(model, "predict_proba"):
            raise
    unlabelled = BlackBox(model, np.empty(0))
    table = unlabelled.read(X)
    if hasattr(model, "classes_"):
        return BlackBox(model, np.asarray(model.classes_)), table
    return BlackBox(model, np.arange(unlabelled.chances(table.take(slice(1))).shape[1])), table


def answers(victim: Ensemble | BlackBox, table: Table, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The table's rows moved to `values` as nearly as their dtypes allow, and the position of each one's class."""
    values = table.snapped(values)
    return values, victim.decide(values) if isinstance(victim, Ensemble) else victim.replay(table.moved(values))


def _as_given(table: Table) -> Any:
    return source_of(table.native()).select(table.origin).X

"""Translating between the labels that a table has and the classes that a model has, which may be only 0, 1, ..."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from treeproof._support.spelling import spelt_as
from treeproof.importers.registry import import_model
from treeproof.types import Cutoff

MAX_CLASSES = 100


class LabelMap(NamedTuple):
    """The user writes labels as the table does, and the search needs the model's classes."""

    names: list[Any]  # the table's label for each class
    classes: list[Any]

    @classmethod
    def for_model(cls, classes: list[Any], stated: Sequence[str] | None) -> Self:
        """The table spells the classes as the model does, unless the user has `stated` other labels for them."""
        if stated and len(set(stated)) != len(classes):
            raise ValueError(
                f"The option `classes` names {len(set(stated))} classes, but the model has {len(classes)}."
            )
        return cls(list(stated or classes), classes)

    @classmethod
    def for_baseline(cls, y: pd.Series, stated: Sequence[str] | None) -> Self:
        """A baseline learns the classes 0, 1, ... for the labels in their `stated` order, or else in sorted order."""
        found = sorted(y.unique().tolist())
        if not 2 <= len(found) <= MAX_CLASSES:
            raise ValueError(
                f"Column {y.name!r} has {len(found):,} different labels, and a baseline needs 2 to {MAX_CLASSES}."
            )
        names = [spelt_as(name, found) for name in stated] if stated else found
        if stated and sorted(names, key=str) != sorted(found, key=str):
            raise ValueError(f"The option `classes` has {list(stated)}, but the labels are {found}.")
        return cls(names, list(range(len(names))))

    def positions(self, y: pd.Series) -> np.ndarray:
        """Each row's label as a position among the classes."""
        codes, found = pd.factorize(y)
        meant = [spelt_as(label, self.names) for label in found.tolist()]
        if unknown := [label for label in meant if label not in self.names]:
            raise ValueError(
                f"The model does not know the label {unknown[0]!r} in column {y.name!r}; its classes are {self.names}. "
                "If the table has other names for them, give those in this order in the option `classes`."
            )
        return np.array([self.names.index(label) for label in meant])[codes]

    def to_class(self, label: Any, source: str) -> Any:
        """The model's class for a label. An error names the `source` of the label, such as the threat."""
        if (meant := spelt_as(label, self.names)) not in self.names:
            raise ValueError(f"The {source} names the label {meant!r}, but the classes are {self.names}.")
        return self.classes[self.names.index(meant)]

    def to_cutoff(self, cutoff: Mapping[Any, float]) -> Cutoff:
        return {self.to_class(label, "option `cutoff`"): level for label, level in cutoff.items()}


def classes_of(model: Any) -> list[Any]:
    """A model's classes, before its table is read. A bare booster's are 0 and 1."""
    with suppress(ValueError):  # some models cannot be read without a table
        return import_model(model, None).predictor.classes.tolist() or [0, 1]
    return np.asarray(getattr(model, "classes_", [0, 1])).tolist()

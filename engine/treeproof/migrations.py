"""Stand-ins for what pickles of versions 1 and 2 name, and what no longer exists. Nothing else uses them.

An ensemble of version 1 holds a `source`: a partial of one of several adapters, whose old paths lead here.
`Ensemble._upgrade` calls that partial with the ensemble, which makes it an `ImportedEnsemble`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from treeproof.importers.imported import ImportedEnsemble, Memo
from treeproof.importers.predictor import example_row
from treeproof.importers.registry import import_model
from treeproof.model.ensemble import Ensemble
from treeproof.model.head import UNIT, Head
from treeproof.model.links import sigmoid


class Discarded:
    """A cache, or another part that its owner works out anew as it is unpickled."""

    def __init__(self, *_: object) -> None:
        pass


class OldHead:
    """A head whose units have another name for one field."""

    def __new__(cls, units: np.ndarray, *rest: np.ndarray) -> Any:
        return Head(units.view(UNIT), *rest)


def attach_model(model: Any, *settings: Any) -> None:
    """Give the ensemble, which comes after the adapter's old settings, a predictor for its model."""
    ensemble = settings[-1]
    # Its columns say which of a booster's were categories, so they can stand in for the user's table.
    dtypes = {c.name: "category" for c in ensemble.columns if c.categories and not _are_codes(c.categories)}
    predictor = import_model(model, example_row(ensemble.columns).astype(dtypes) if dtypes else None).predictor
    if predictor.may_be_classifier:  # it was taken for one with a custom objective
        predictor = replace(predictor, returns="margins", link=sigmoid, notes=("It seems to have had one.",))
    kept = {column.name for column in ensemble.columns}
    columns = tuple(column for column in predictor.columns if column.name in kept)
    object.__setattr__(ensemble, "__class__", ImportedEnsemble)
    vars(ensemble).update(predictor=replace(predictor, classes=ensemble.classes_, columns=columns), memo=Memo())


def _are_codes(categories: tuple[Any, ...]) -> bool:
    return categories == tuple(range(len(categories)))


def attach_cutoff(source: Callable[[Ensemble], None], classes: np.ndarray, cutoff: float, ensemble: Ensemble) -> None:
    source(ensemble)
    if isinstance(ensemble, ImportedEnsemble):
        vars(ensemble).update(predictor=replace(ensemble.predictor, cutoff=cutoff))


class Feed:
    """The adapter of a Pipeline, under the name that the pickles give it."""

    model: Any

    def __call__(self, ensemble: Ensemble) -> None:
        attach_model(self.model, ensemble)


def own_predict(model: Any, *settings: Any) -> None:
    """Two adapters had this name. The one with settings was for our own boosters, which now need none."""
    if len(settings) == 1:
        attach_model(model, *settings)

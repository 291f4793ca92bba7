"""Opens the pickles of version 1. Nothing else uses it.

An ensemble then held a `source`: a partial of one of several adapters, which this module supplies under their old
names. `Ensemble.__setstate__` calls that partial with the ensemble, which makes it one of today's.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from paperlib.ensemble import Ensemble
from paperlib.importers.families import import_model
from paperlib.importers.imported import ImportedEnsemble
from paperlib.importers.links import sigmoid
from paperlib.importers.predictor import example_row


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
    vars(ensemble).update(predictor=replace(predictor, classes=ensemble.classes_, columns=columns))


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


class Input:
    """One of a `Feed`'s columns."""


def own_predict(model: Any, *settings: Any) -> None:
    """Two adapters had this name. The one with settings was for our own boosters, which now need none."""
    if len(settings) == 1:
        attach_model(model, *settings)


# The names under which the pickles look for the others.
_own_predict = _predict = attach_model
_predict_at = attach_cutoff

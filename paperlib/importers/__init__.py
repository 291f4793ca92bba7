"""From a library's model to an `Ensemble` that has been checked against it. Each library's quirks stop here."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

from paperlib.data.frames import source_of
from paperlib.data.table import Table
from paperlib.ensemble import Ensemble
from paperlib.importers.agreement import check_agreement
from paperlib.importers.cutoffs import with_cutoff
from paperlib.importers.families import custom_method, import_model
from paperlib.importers.imported import Imported, build
from paperlib.threats.allowed import Threat


def as_ensemble(model: Any, X: Any = None, *, cutoff: float | None = None) -> Ensemble:
    """Convert a fitted tree classifier, which may be in a Pipeline or a wrapper, or refuse with the cause.

    The result adapts itself to each kind of table that it meets. With `X`, its `trees` are those for tables like `X`.
    A booster that has not recorded which of its columns held categories needs `X`.
    With `cutoff`, a binary model answers its second class when that class's probability is at least `cutoff`.
    """
    if isinstance(model, Imported):
        if X is not None:
            return model.meet(X, cutoff=cutoff)[0]
        return model if cutoff is None else build(import_model, model.original(None), None, cutoff)
    if isinstance(getattr(model, "ensemble_", None), Ensemble) and not custom_method(model):
        model = model.ensemble_  # our own classifiers predict by this very ensemble
    if isinstance(model, Ensemble):
        return model if cutoff is None else replace(model, trees=with_cutoff(model.trees, None, cutoff))
    return build(import_model, import_model(model, X), X, cutoff)


def read(model: Any, X: Any, *, cutoff: float | None = None, also: Iterable[Hashable] = ()) -> tuple[Ensemble, Table]:
    """The ensemble and the rows, for an attack. That proves nothing, and whatever it finds is replayed."""
    source = source_of(X)
    if isinstance(model, Imported):
        return model.meet(source, also, cutoff)
    ensemble = as_ensemble(model, source, cutoff=cutoff)
    return ensemble, ensemble.read(source, also)


def prepare(model: Any, X: Any, threat: Threat, *, cutoff: float | None = None) -> tuple[Ensemble, Table]:
    """The ensemble and the rows, for a proof. Refuses unless the ensemble agrees with the user's own model."""
    ensemble, table = read(model, X, cutoff=cutoff, also=threat.names)
    if isinstance(ensemble, Imported):
        check_agreement(ensemble, table, threat)
    return ensemble, table

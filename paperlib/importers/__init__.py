"""From a library's model to an `Ensemble` that has been checked against it. Each library's quirks stop here."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from paperlib.data.frames import source_of
from paperlib.data.table import Table
from paperlib.ensemble import Ensemble
from paperlib.importers.agreement import check_agreement
from paperlib.importers.cutoffs import with_cutoff
from paperlib.importers.families import custom_method, import_model
from paperlib.importers.imported import Imported, build
from paperlib.threats import Ball, Metric, Threat, check_threat
from paperlib.types import Labels, Model, TableLike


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


def prepare(
    model: Model,
    X: TableLike,
    y: Any,
    threat: Threat | Metric | None = None,
    *,
    cutoff: float | None = None,
    proof: bool = True,
) -> Any:
    """The first step of every entry point: the ensemble, the rows as it reads them, and `labels_of` the rows.

    For a proof, the table also has the columns that only `threat` names, and the ensemble has to agree with the
    user's own model. An attack passes `proof=False` and skips both, since whatever it finds is replayed.
    """
    if is_former := threat is None:
        y, threat = None, y
    if isinstance(threat, Metric):  # it says which columns may move, but gives no reach within which to probe
        threat = Ball(0, threat.norm, threat.scale)
    check_threat(threat)
    assert threat is not None
    ensemble, table = read(model, X, cutoff=cutoff, also=threat.names if proof else ())
    if proof and isinstance(ensemble, Imported):
        check_agreement(ensemble, table, threat)
    return (ensemble, table) if is_former else (ensemble, table, labels_of(ensemble, table, y))


def labels_of(model: Any, table: Table, y: Labels | None) -> np.ndarray:
    """The positions in `classes_` of the labels `y`, or without them of the model's own answers."""
    if y is None:
        return model.replay(table)
    labels = model.positions(y)
    if len(labels) != len(table):
        raise ValueError(f"X has {len(table)} rows, but y has {len(labels)} labels.")
    return labels

"""The first step of every question: convert the model, read the rows, and check the one against the other."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from treeproof._support.validation import is_single, show
from treeproof.importers.checking.agreement import check_agreement, check_unchanged, checked_proba
from treeproof.importers.checking.fingerprint import fingerprint
from treeproof.importers.checking.widening import widened
from treeproof.importers.imported import ImportedEnsemble
from treeproof.importers.predictor import Output
from treeproof.importers.registry import import_model, own_ensemble
from treeproof.importers.statements import ASK_OUTPUT, read_as
from treeproof.model.cutoffs import with_cutoff
from treeproof.model.ensemble import Ensemble
from treeproof.model.trees import VALUE
from treeproof.tables.frames import source_of
from treeproof.tables.table import Table
from treeproof.threats import Ball, Metric, check_threat
from treeproof.types import Cutoff, Labels, Model, TableLike


def as_ensemble(
    model: Model,
    X: TableLike | None = None,
    *,
    cutoff: Cutoff | None = None,
    output: Output | None = None,
    trust_code: bool = False,
) -> Ensemble:
    """Convert a tree model to flat trees, so that several calls pay only once for reading and checking it.

    Parameters
    ----------
    model : classifier or regressor
        A fitted tree model, which may be in a Pipeline, a wrapper or a committee, or a class of your own that states
        its trees as `ensemble_`. Any other is refused, with the cause.
    X : table, optional
        A table like those to come. Only a booster that has not recorded which columns held categories needs it,
        since the result adapts itself to each kind of table that it meets.
    cutoff : float or mapping, optional
        A binary model answers a class when that class's probability is at least this. Name the class, as in
        ``{"bad": 0.1}``. A bare number is about the second of the model's classes.
    output : {"margin", "probability"}, optional
        Makes a classifier of a bare booster that does not record being one. A margin, as from a custom objective, is
        cut at 0. A probability, as from the squared error on labels of 0 and 1, is cut at 0.5.
    trust_code : bool, default False
        States what cannot be checked of your own code: that a method which you have overridden answers just as the
        library's does, and that a step which cannot be followed treats each row alone. Without it, no row of such a
        model is proved robust.

    Returns
    -------
    Ensemble
        It has `predict`, `predict_proba`, `classes_` and `n_trees`, and is accepted wherever a model is.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import as_ensemble
    >>> model = DecisionTreeClassifier().fit([[0], [10]], ["no", "yes"])  # it splits at 5
    >>> ensemble = as_ensemble(model)
    >>> ensemble.n_trees, ensemble.predict([[4], [6]]).tolist()
    (1, ['no', 'yes'])
    """
    if isinstance(model, ImportedEnsemble) and (output is not None or trust_code):
        known = model.predictor
        cutoff, output = known.cutoff if cutoff is None else cutoff, output or known.output
        model, trust_code = known.model, trust_code or known.is_trusted
    if isinstance(model, ImportedEnsemble):
        if X is not None:
            ensemble = model.adapt_to(X, cutoff=cutoff)[0]
        else:
            ensemble = model if cutoff is None else model.of(model.parsed(None), None, cutoff)
        _pass_on_fingerprint(model, ensemble)
        return ensemble
    found = _convert(model, X, cutoff, False, output, trust_code)
    if isinstance(found, ImportedEnsemble):
        found.memo.fingerprint = fingerprint(model)
    return found


def _convert(
    model: Model, X: Any, cutoff: Cutoff | None, as_values: bool, output: Output | None = None, trust_code: bool = False
) -> Ensemble:
    """With `as_values`, a model that may be a regressor is read as one."""
    model = own_ensemble(model) or model
    if isinstance(model, Ensemble):
        return model if cutoff is None else replace(model, trees=with_cutoff(model.trees, None, cutoff, model.classes_))
    parsed = read_as(import_model(model, X), output, trust_code, as_values)
    for note in parsed.predictor.notes:
        warnings.warn(note, stacklevel=3)
    if cutoff is not None and parsed.predictor.may_be_classifier:
        raise ValueError(f"A cut-off needs a binary model, but this one is a regressor.{ASK_OUTPUT}")
    return ImportedEnsemble.of(parsed, X, cutoff)


def _pass_on_fingerprint(given: ImportedEnsemble, made: ImportedEnsemble) -> None:
    """An ensemble that is made from another has the trees that were read for that one."""
    if made.memo.fingerprint == "unknown":
        made.memo.fingerprint = given.memo.fingerprint


def prepare(
    model: Model,
    X: TableLike,
    y: Labels | None,
    threat: Any,
    *,
    cutoff: Cutoff | None = None,
    proof: bool = True,
) -> tuple[Ensemble, Table, np.ndarray]:
    """The first step of every entry point: the ensemble, the rows as it reads them, and `labels_of` the rows.

    `threat` may also be a `Metric`. For a proof, the table has the columns that only the threat names too, and the
    ensemble has to agree with the user's own model. An attack passes `proof=False`, since what it finds is replayed.
    """
    ensemble, table = prepare_rows(model, X, threat, cutoff=cutoff, proof=proof)
    if ensemble.trees.link == VALUE:
        raise TypeError(
            "This model is a regressor, which has no classes to confuse. Use score_range, or give verify a tolerance."
            + classifier_hint(ensemble)
        )
    return ensemble, table, labels_of(ensemble, table, y)


def prepare_rows(
    model: Model,
    X: TableLike,
    threat: Any,
    *,
    cutoff: Cutoff | None = None,
    proof: bool = True,
    as_values: bool = False,
    n_compared: int | None = None,
) -> tuple[Ensemble, Table]:
    """`prepare` without the labels, and for regressors too. For `as_values`, see `_convert`.

    A proof that is not about the rows themselves needs only `n_compared` of them put to the model.
    """
    has_no_limit = isinstance(threat, Metric)
    if has_no_limit:  # a metric says which columns may move, but gives no reach within which to probe
        threat = Ball(0, threat.norm, threat.scale)
    check_threat(threat)
    source, also = source_of(X), threat.names if proof else ()
    if isinstance(model, ImportedEnsemble):
        read = model.as_regressor() if as_values and model.predictor.may_be_regressor else model
        ensemble, table = read.adapt_to(source, also, cutoff)
        if proof:
            _pass_on_fingerprint(model, ensemble)
            check_unchanged(ensemble, table)
    else:
        ensemble = _convert(model, source, cutoff, as_values)  # type: ignore[assignment]
        table = ensemble.read(source, also)
    if ensemble.trees.link == VALUE and threat.labels is not None:
        raise ValueError("The threat names labels, but the model is a regressor. Pass only the rows that attack.")
    if proof and isinstance(ensemble, ImportedEnsemble):
        ensemble, table = widened(ensemble, table, threat, lambda X: ensemble.adapt_to(X, also)[0], has_no_limit)
        threat.check(table)
        check_agreement(ensemble, table.take(slice(n_compared)) if n_compared else table, threat)
    elif proof:
        threat.check(table)
    return ensemble, table


def classifier_hint(ensemble: Ensemble) -> str:
    """The end of a message that refuses a regressor, if its owner may be using it as a classifier."""
    return ASK_OUTPUT * (isinstance(ensemble, ImportedEnsemble) and ensemble.predictor.may_be_classifier)


def require_proof(ensemble: Ensemble, name: str) -> None:
    """Refuse a model with an unchecked assumption, for a result that has no place to say that a row is unknown."""
    if ensemble.unchecked_assumption:
        raise ValueError(f"{name} needs a proof. {ensemble.unchecked_assumption}")


def position_of(ensemble: Ensemble, label: Hashable | None, argument: str) -> int | None:
    """Where the class is that an argument names, if it names one."""
    classes = ensemble.classes_.tolist()
    if label is not None and not (is_single(label) and label in classes):
        raise ValueError(f"The {argument} is {show(label)}, but the model's classes are {classes}.")
    return None if label is None else classes.index(label)


def original_proba(ensemble: Ensemble, table: Table) -> np.ndarray:
    """The probabilities that the user's own model gives these rows."""
    if isinstance(ensemble, ImportedEnsemble):
        return checked_proba(ensemble, table)
    return ensemble.proba(table)


def labels_of(model: Any, table: Table, y: Labels | None) -> np.ndarray:
    """The positions in `classes_` of the labels `y`, or without them of the model's own answers."""
    if y is None:
        return model.predict_original(table)
    labels = model.positions(y)
    if len(labels) != len(table):
        raise ValueError(f"X has {len(table)} rows, but y has {len(labels)} labels.")
    return labels

"""`audit_model`: an audit of a model, rows and a threat that are at hand as objects."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treeproof._support.spelling import did_you_mean
from treeproof.audit.audit import Audit
from treeproof.audit.claims import Claims
from treeproof.audit.inputs import AuditInput, Origin
from treeproof.audit.measuring.retraining import why_not_hardenable
from treeproof.audit.measuring.rows import BLOCK
from treeproof.importers.imported import ImportedEnsemble
from treeproof.importers.prepare import classifier_hint, labels_of, position_of, prepare_rows
from treeproof.model.ensemble import Ensemble
from treeproof.model.trees import VALUE
from treeproof.tables.frames import SparseSource, source_of
from treeproof.tables.table import Table
from treeproof.threats import Threat, ThreatWarning
from treeproof.threats.domains.domain import Domain
from treeproof.types import Cutoff, Labels, Model, TableLike


def audit_model(
    model: Model,
    X: TableLike,
    y: Labels | None,
    threat: Threat,
    harden: bool = True,
    *,
    goal: Hashable | None = None,
    cutoff: Cutoff | None = None,
    tolerance: float | None = None,
    by: Hashable | pd.Series | None = None,
    training: tuple[TableLike, Labels] | None = None,
    held_out: float = 0.3,
    seed: int = 0,
    properties: Sequence[Mapping[str, Any]] | Claims | None = None,
    domain: Domain | Mapping[str, Any] | None = None,
    origin: Origin | None = None,
    **effort: object,
) -> Audit:
    """Find who could game a model, how, which columns to verify, and whether retraining would help.

    Parameters
    ----------
    model, X, threat
        As in `verify`, but not a sparse matrix. The model should not have been trained on these rows.
    y : array-like or None
        The true labels. With None, the audit is of the model's own answers.
    harden : bool, default True
        Whether to retrain against the threat and compare the models. Where that cannot be done, the audit says why.
    goal : label, optional
        The answer that people want. By default it is the class that the threat's `labels` leave out, if only one is.
    cutoff, tolerance : optional
        As in `verify`. Give the cut-off that is deployed, as in ``{"bad": 0.1}``. A regressor needs a tolerance.
    by : column name or Series, optional
        The groups to break the results down by.
    training : tuple of table and labels, optional
        Rows for the hardened model to learn from, such as the audited model's own. All of `X` is then compared.
    held_out : float, default 0.3
        Without `training`, the share of each class that the hardened model does not learn from, and is compared on.
    seed : int, default 0
        For the split, the samples and the hardening.
    properties : list of dict, optional
        Claims about every row that could occur. Each is some keywords of `prove`, such as ``{"ignores": ["sex"]}``.
        ``{"stable": True}`` is about this audit's threat.
    domain : Domain or dict, optional
        The rows that those are about, or keywords of `Domain` for `X`. The threat's derived columns are added to those.
    origin : optional
        The names of the files and of the classes, for the report. `read_inputs` supplies it.
    **effort
        The arguments of `Audit.run`: trainer, refit, max_rows, sample, budgets, max_nodes, timeout, n_jobs, scheduler,
        metric and fpr.

    Returns
    -------
    Audit
        It shows its report in Jupyter, and has `summary`, `recommended`, `hardened` and `save(folder)`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import Changes, audit_model
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> model = DecisionTreeClassifier(max_depth=1).fit(X[:300], y[:300])
    >>> audit = audit_model(model, X[300:], y[300:], Changes({"worst perimeter": {"down": 15}}), False, goal=1)
    >>> audit.summary["answers"]["checks"][0]
    'Verify worst perimeter first.'
    """
    arguments = goal, cutoff, tolerance, by, training, held_out, seed, origin, properties, domain
    inputs = checked_inputs(model, X, y, threat, *arguments)
    audit = Audit(inputs, harden and why_not_hardenable(inputs) is None)
    audit.run(**effort)  # type: ignore[arg-type]
    return audit


def checked_inputs(
    model: Model,
    X: TableLike,
    y: Labels | None,
    threat: Threat,
    goal: Hashable | None,
    cutoff: Cutoff | None,
    tolerance: float | None,
    by: Hashable | pd.Series | None,
    training: tuple[TableLike, Labels] | None,
    held_out: float,
    seed: int,
    origin: Origin | None,
    properties: Sequence[Mapping[str, Any]] | Claims | None = None,
    domain: Domain | Mapping[str, Any] | None = None,
) -> AuditInput:
    """Check the arguments of `audit_model` against each other, before any long work."""
    check_settings(cutoff, held_out, tolerance)
    claims = properties if isinstance(properties, Claims) else Claims.read(properties, domain)
    if isinstance(source_of(X), SparseSource):
        raise TypeError("An audit takes a dense table. For a sparse matrix, use verify and cheapest.")
    with warnings.catch_warnings(record=True, action="always") as caught:
        ensemble, table = prepare_rows(model, X, threat, cutoff=cutoff, as_values=tolerance is not None)
        if claims.properties:
            claims.domain_of(X, threat)  # for its errors and its warnings
    check_kind(ensemble, tolerance)
    if origin is None:
        target = None if (name := getattr(y, "name", None)) in (None, "") else str(name)
        origin = Origin("the table", target, type(model).__name__, tuple(ensemble.classes_.tolist()))
        origin = replace(origin, learnt_from=getattr(model, "_learnt_from", ""))
    notes = [*origin.notes, *(str(warning.message) for warning in caught if warning.category is ThreatWarning)]
    if isinstance(ensemble, ImportedEnsemble):
        notes += ensemble.predictor.notes
        if ensemble.own_code and not ensemble.unchecked_assumption:
            notes.append(f"The proofs rest on your statement that {ensemble.own_code} adds nothing to the trees.")

    answers = labels_of(ensemble, table, None if y is None else np.asarray(y))
    if not np.isfinite(answers).all():
        raise ValueError(f"y has no finite value in row {np.isfinite(answers).argmin() + 1}.")
    threat, goal = _with_goal(ensemble, threat.fixed_for(table), goal)  # fixed, since blocks are verified separately
    ensemble, frame = _as_dataframe(ensemble, table, threat)
    frame.index = pd.RangeIndex(len(frame)) if origin.rows is None else pd.Index(origin.rows)
    return AuditInput(
        model=ensemble,
        X=frame,
        y=answers if tolerance is not None else ensemble.classes_[answers],
        threat=threat,
        cutoff=cutoff,
        groups=read_groups(frame, by, X.index if isinstance(X, pd.DataFrame) else None),
        training=None if training is None else _training(ensemble, frame, threat, training),
        held_out=held_out,
        seed=seed,
        origin=origin,
        notes=tuple(dict.fromkeys(notes)),
        tolerance=tolerance,
        goal=goal,
        has_labels=y is not None,
        claims=claims,
    )


def check_settings(cutoff: Cutoff | None, held_out: float, tolerance: float | None) -> None:
    levels = cutoff.values() if isinstance(cutoff, Mapping) else [cutoff]
    for name, share in (
        *(("The cut-off is a probability", level) for level in levels),
        ("`held_out` is a share", held_out),
    ):
        if share is not None and not 0 < share < 1:
            raise ValueError(f"{name} between 0 and 1, not {share!r}.")
    if tolerance is not None and not (np.ndim(tolerance) == 0 and 0 <= tolerance < np.inf):
        raise ValueError(f"A `tolerance` is a number of at least 0, not {tolerance!r}.")


def check_kind(ensemble: Ensemble, tolerance: float | None) -> None:
    """Refuse a regressor without a tolerance, and a classifier with one."""
    if (ensemble.trees.link == VALUE) != (tolerance is not None):
        raise ValueError(
            "The model is a classifier, so it takes no `tolerance`."
            if tolerance is not None
            else "The model is a regressor. Give a `tolerance`: how far a prediction may be from the target."
            + classifier_hint(ensemble)
        )


def _with_goal(ensemble: Ensemble, threat: Threat, goal: Hashable | None) -> tuple[Threat, Hashable | None]:
    """The goal and the threat's labels each imply the other, since nobody attacks who has the answer that they want."""
    classes = ensemble.classes_
    attacks = threat.attackers(classes, classes).copy()
    if (k := position_of(ensemble, goal, "goal")) is None:
        return threat, classes[~attacks].tolist()[0] if (~attacks).sum() == 1 else None
    attacks[k] = False
    if not attacks.any():
        raise ValueError(f"The goal is {goal!r}, but the threat's labels let only the rows of that very class attack.")
    return threat.with_labels(classes[attacks].tolist()), goal


def _as_dataframe(ensemble: Ensemble, table: Table, threat: Threat) -> tuple[Ensemble, pd.DataFrame]:
    """The user's table as a DataFrame, and an ensemble that reads it just as it read the table that they gave."""
    source = table.source
    frame = source.frame(list(range(len(source.names)))).copy(deep=table.is_array)  # the user may yet write to an array
    if table.is_array and ensemble.named and all(isinstance(name, str) for name in threat.names):
        frame.columns = pd.Index([column.name for column in ensemble.columns])
    ensemble = replace(ensemble, named=ensemble.named and not table.is_array)
    return replace(ensemble, form=source_of(frame).form) if isinstance(ensemble, ImportedEnsemble) else ensemble, frame


def _training(ensemble: Ensemble, frame: pd.DataFrame, threat: Threat, given: Any) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows to harden on, with the audited rows' names for their columns."""
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise TypeError("`training` is a pair: a table, and its labels.")
    rows, audited = ensemble.read(given[0], also=threat.names), ensemble.read(frame[:BLOCK], also=threat.names).frame
    X = rows.frame.set_axis(audited.columns, axis=1)
    # A table of few values repeats its rows by chance, so only rows that occur once are a sign of overlap.
    once = pd.util.hash_pandas_object(audited, index=False).drop_duplicates(keep=False)
    if once.isin(pd.util.hash_pandas_object(X, index=False)).sum() > 0.9 * len(audited):
        raise ValueError("`training` holds the audited rows, but the hardened model must be judged on others.")
    return X, ensemble.classes_[labels_of(ensemble, rows, given[1])]


def read_groups(frame: pd.DataFrame, by: Any, given_index: pd.Index | None) -> pd.Series | None:
    """Each row's group. `by` names a column or holds the groups, and a Series needs the index that X was given with."""
    if by is None:
        return None
    if not np.ndim(by):
        if by not in frame:
            raise ValueError(f"The table has no column {by!r}{did_you_mean(by, frame)}")
        return frame[by]
    if len(by) != len(frame):
        raise ValueError(f"X has {len(frame)} rows, but `by` has {len(by)}.")
    if isinstance(by, pd.Series) and given_index is not None and not by.index.equals(given_index):
        raise ValueError("`by` has another index than X. Align the two, or give `by` as an array in the order of X.")
    groups = pd.Series(by).set_axis(frame.index)
    return groups.rename("group") if groups.name is None else groups

"""Reading a table, a model and a threat, and checking them against each other before any long work."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treeproof._support.folders import digest
from treeproof._support.spelling import fold
from treeproof._support.validation import is_number, without_threat_warnings
from treeproof.audit.audit import Audit
from treeproof.audit.claims import Claims
from treeproof.audit.files.ambiguities import Reading, Resolver, resolve_categoricals
from treeproof.audit.files.checks import check_fractions, check_unseen, check_version
from treeproof.audit.files.columns import Columns, read_columns
from treeproof.audit.files.labels import LabelMap, classes_of
from treeproof.audit.files.properties import read_claims
from treeproof.audit.files.statements import Statements
from treeproof.audit.in_memory import check_settings, checked_inputs, read_groups
from treeproof.audit.inputs import Origin
from treeproof.audit.measuring.retraining import learnt_from
from treeproof.audit.measuring.training import check_hardening, hold_out, train_baseline
from treeproof.importers.checking.widening import widened
from treeproof.importers.files import OtherVersionWarning, is_pickled, load_model
from treeproof.importers.registry import import_model
from treeproof.model.ensemble import Ensemble
from treeproof.tables.frames import source_of
from treeproof.tables.io.formats import GuessedEncodingWarning
from treeproof.tables.table import Table
from treeproof.threats import Ball, Threat, load_threat
from treeproof.types import Cutoff, Model


class NamedTable(NamedTuple):
    """A table that is at hand already, to give `read_inputs` in place of a file.

    Parameters
    ----------
    name, X, y
        What the report calls it, its columns, and its labels.
    threat : optional
        For an audit that is given no `threat_file`.
    """

    name: str
    X: pd.DataFrame
    y: pd.Series
    threat: Threat | None = None


class Inputs(NamedTuple):
    """The arguments of `audit_model`. `options` are its keywords."""

    model: Ensemble
    X: pd.DataFrame
    y: np.ndarray | None
    threat: Threat
    options: dict[str, Any]


def load_audit(
    dataset: str | Path | NamedTable,
    target: str | None = None,
    model_file: str | Path | None = None,
    threat_file: str | Path | None = None,
    *,
    harden: bool = False,
    **options: object,
) -> Audit:
    """Read an audit's files and check them, but leave the work to `Audit.run`.

    Parameters
    ----------
    dataset, target, model_file, threat_file, **options
        As in `read_inputs`.
    harden : bool, default False
        Whether the audit also trains a model against the threat, and compares the two.

    Returns
    -------
    Audit

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof.audit import NamedTable, load_audit
    >>> table = NamedTable("cancer", *load_breast_cancer(return_X_y=True, as_frame=True))
    >>> load_audit(table, baseline=DecisionTreeClassifier(max_depth=3).fit, radius=0.1)
    Audit(cancer: 171 not verified yet)
    """
    given = read_inputs(dataset, target, model_file, threat_file, harden=harden, **options)  # type: ignore[arg-type]
    return Audit(checked_inputs(*given[:4], **given.options), harden)


def read_inputs(
    dataset: str | Path | NamedTable,
    target: str | None = None,
    model_file: str | Path | None = None,
    threat_file: str | Path | None = None,
    *,
    baseline: Callable[[pd.DataFrame, np.ndarray], Model] | None = None,
    held_out: float = 0.3,
    radius: float = 0.05,
    has_labels: bool = True,
    goal: Hashable | None = None,
    cutoff: Cutoff | None = None,
    tolerance: float | None = None,
    by: str | None = None,
    classes: Sequence[str] | None = None,
    allow_pickle: bool = False,
    allow_unseen: bool = False,
    harden: bool = False,
    reading: Mapping[str, Any] | None = None,
    seed: int = 0,
    properties: Sequence[Mapping[str, Any]] | None = None,
    domain: Mapping[str, Any] | None = None,
    **statements: object,
) -> Inputs:
    """Read a table, a model and a threat from their files, for `audit_model`.

    Where the files leave open how the model reads the table, that is a ValueError which names the argument to set.

    Parameters
    ----------
    dataset : str, Path or NamedTable
        A table's file. `paperlib.audit` also takes the name of a bundled table.
    target : str, optional
        The column with the true labels. The default is the last.
    model_file, threat_file : str or Path, optional
        Files for `load_model` and `load_threat`. The default threat is a named table's own, or a ball of `radius`.
    baseline : callable, optional
        Needed without a model. ``baseline(X, y)`` returns a fitted tree model, which is audited on the other rows.
        It gets text as pandas categoricals, the names x0, x1, ... for the columns, and 0, 1, ... for the labels.
    held_out : float, default 0.3
        The share of each class that a baseline or a hardened model does not learn from.
    radius : float, default 0.05
        How far the default ball moves each number, as a share of its column's range.
    has_labels : bool, default True
        Without true labels, the audit is of the model's own answers.
    goal : label, optional
        As in `audit_model`, spelt as in the table.
    cutoff, tolerance : optional
        As in `verify`, with a cut-off's class spelt as in the table. A regressor needs a tolerance, and is right where
        it is that near to the target.
    by : str, optional
        A column to break the results down by.
    classes : sequence of str, optional
        The table's labels for the model's classes, in their order.
    allow_pickle, allow_unseen : bool, default False
        Whether to load a pickle, which runs its code, and whether to audit categories that the model has not seen.
    harden : bool, default False
        Whether to refuse now what no model can be hardened for.
    reading : mapping, optional
        Keyword arguments of `read_table`.
    seed : int, default 0
        For the split, the sample and the hardening.
    properties, domain : optional
        As in `audit_model`, where `matches` is a model's file. They follow the threat file's properties, and replace
        its domain.
    **statements
        What the files leave open, by the keywords that follow.
    scores : str or sequence of str, optional
        The column with the deployed model's own probability of its second class, or its prediction, or else a column
        for each class. The reading of the files has to reproduce them, which resolves what those leave open.
    categories : mapping, optional
        For a column whose categories the model does not record, those of its training, in their order and spelling.
        An empty list says that the column holds the model's codes.
    model_missing : float, optional
        The number that an XGBoost model takes for missing: 0 if it is used on a sparse matrix, or NaN for none.
    rounds : {"all", "best"}, optional
        Whether a bare XGBoost Booster that stopped early is used with all its rounds, or up to its best iteration.
    output, trust_code
        As in `as_ensemble`.
    whole : sequence of str
        Columns that can hold only whole numbers, though the file writes those as 12.0.
    recompute : bool, default False
        Whether to work the threat's derived columns out from their formulas, in place of reading them.
    allow_version : bool, default False
        Whether to audit a model that another version of scikit-learn saved, as the installed one runs it.

    Returns
    -------
    tuple
        The model, `X`, `y`, the threat, and a dict of further keywords for `audit_model`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof.audit import NamedTable, read_inputs
    >>> table = NamedTable("cancer", *load_breast_cancer(return_X_y=True, as_frame=True))
    >>> model, X, y, threat, options = read_inputs(table, baseline=DecisionTreeClassifier(max_depth=3).fit)
    >>> model.n_trees, len(X), threat.radius
    (1, 171, 0.05)
    """
    named = dataset if isinstance(dataset, NamedTable) else None
    threat: Threat | None = load_threat(threat_file) if threat_file else named.threat if named else None
    claims = Claims.of_file(threat_file or None, properties, domain)
    check_settings(cutoff, held_out, tolerance)
    if tolerance is not None and (not model_file or harden or classes or (threat and threat.labels)):
        raise ValueError(
            "A `tolerance` is for a regressor in a model's file. It does not go with hardening, with `classes`, or "
            "with a threat that has labels."
        )
    if not has_labels and (harden or not model_file):
        raise ValueError("Without true labels no model can be trained. Give your own model, and leave out `harden`.")
    stated = Statements(**{name: value for name, value in statements.items() if value is not None})  # type: ignore[arg-type]
    if not model_file and replace(stated, recompute=False) != Statements():
        raise ValueError("`scores`, and the options that state how a model reads the table, need a model's file.")

    def read(table_options: Mapping[str, Any]) -> tuple[Columns, Reading | None]:
        """The table's columns and, if there is a model's file, how that model reads them."""
        if named:
            columns = _named_columns(named, by, model, stated)
        else:
            kind = None if not has_labels else "classes" if tolerance is None else "values"
            columns = read_columns(
                str(dataset), target, model, threat, by, classes, table_options, kind, stated, claims.names
            )
        if not model_file:
            return columns, None
        moves = threat or _default_ball(columns.X, radius)
        found = Resolver(model, is_pickled(model_file), columns, moves, stated, cutoff, tolerance).checked_reading()
        return replace(columns, X=found.X), found

    # Read the model and the table. Two kinds of warning become notes in the report, and the others are dropped.
    with warnings.catch_warnings(record=True, action="ignore") as caught:
        for category in (GuessedEncodingWarning, OtherVersionWarning):
            warnings.simplefilter("always", category)
        model = load_model(model_file, allow_pickle=allow_pickle) if model_file else None
        check_version(caught, stated)
        if model is not None and isinstance(cutoff, Mapping):
            cutoff = LabelMap.for_model(classes_of(model), classes).to_cutoff(cutoff)
        columns, resolved = resolve_categoricals(read, reading or {}, bool(stated.scores))
    X, y = columns.X, columns.y
    if claims.properties and (
        kept := [name for name in (reading or {}).get("ignore") or () if fold(name) in map(fold, X)]
    ):
        raise ValueError(
            f"The option `ignore` leaves a column of the table unread, but {kept[0]!r} is needed. To prove that a "
            "column never matters, use the property ignores."
        )
    notes = [*dict.fromkeys(str(warning.message) for warning in caught), *stated.notes()]
    if has_labels and target is None and not named:
        notes.append(f"The labels are taken from the last column, {y.name!r}. To use another, give `target`.")
    if threat is None:
        coded = _numeric_categoricals(resolved.table) if resolved else []
        threat = _default_ball(X, radius, coded)
        notes.append(f"No threat was given, so each number may move by {100 * radius:g}% of its column's range.")
        notes += [f"To the model, the numbers in {name!r} are categories, so they stay." for name in coded]

    # Put the labels in the model's terms, wherever the user has written one.
    labels: Any = None
    if resolved:
        notes += [columns.scores.note] if columns.scores else []
        ensemble, table = widened(resolved.ensemble, resolved.table, threat, resolved.convert)
        ensemble = replace(ensemble, form=source_of(X).form)  # the wider table may have had more categories
        # A Pipeline's encoder takes new categories only if its owner told it to, so that needs no further consent.
        notes += check_unseen(ensemble.predictor, table, allow_unseen or ensemble.predictor.is_pipeline)
        label_map = LabelMap.for_model(ensemble.classes_.tolist(), classes)
        if has_labels:
            labels = y.to_numpy() if tolerance is not None else ensemble.classes_[label_map.positions(y)]
    else:
        label_map = LabelMap.for_baseline(y, classes)
        labels, table = label_map.positions(y), Table.of(X)
        cutoff = label_map.to_cutoff(cutoff) if isinstance(cutoff, Mapping) else cutoff
    if threat.labels is not None:
        threat = threat.with_labels([label_map.to_class(label, "threat") for label in threat.labels])
    goal = None if goal is None else label_map.to_class(goal, "option `goal`")

    # Refuse now what would otherwise fail after the long work.
    if cutoff is not None and len(label_map.names) != 2:
        raise ValueError(f"A cut-off needs a binary model, but there are {len(label_map.names)} classes.")
    threat.allowed_moves(table.take(slice(200)))  # raises if the threat does not fit the table
    threat = threat.fixed_for(table)  # since only a part of the table may be audited
    if resolved and columns.may_be_floats:
        check_fractions(columns, ensemble, resolved.convert, labels, threat, tolerance)
    if harden:
        check_hardening(labels, len(label_map.names))
        hold_out(labels, held_out, seed)  # raises if there are too few rows

    paths: dict[str, Any] = {"table": None if named else dataset, "model": model_file, "threat": threat_file}
    origin = Origin(
        table_name=named.name if named else Path(paths["table"]).name,
        target=str(y.name) if has_labels else None,
        model_type=type(model).__name__,
        class_names=tuple(label_map.names),
        files={role: path and {"name": Path(path).name, "sha256": digest(Path(path))} for role, path in paths.items()},
        notes=tuple(notes),
        scores=tuple(columns.scores.names if columns.scores else ()),
        learnt_from=learnt_from(model_file),
        is_library_file=bool(model_file and not is_pickled(model_file)),
    )
    options = {"goal": goal, "cutoff": cutoff, "tolerance": tolerance, "by": columns.groups, "training": None}
    claims = read_claims(claims, columns, resolved, threat, label_map, stated, tolerance, allow_pickle)
    options |= {"held_out": held_out, "seed": seed, "origin": origin, "properties": claims}
    if resolved:
        return Inputs(ensemble, X, labels, threat, options)
    if baseline is None:
        raise ValueError("There is no model to audit. Give `model_file`, or a `baseline` that trains one.")
    with without_threat_warnings():  # the audit notes those for the rows that it audits
        threat.check(table)
    return _with_baseline(baseline, X, labels, threat, options)


def _with_baseline(
    baseline: Callable[..., Model], X: pd.DataFrame, y: np.ndarray, threat: Threat, options: dict[str, Any]
) -> Inputs:
    """Train a baseline on some of the rows, and give the inputs for an audit of it on the others."""
    origin, groups = options["origin"], options["by"]
    notes, named = list(origin.notes), [*threat.names, *options["properties"].names]
    if unused := [name for name in X if _is_identifier(X[name]) and name not in named]:
        notes.append(f"The baseline leaves out {', '.join(unused)}: most of the rows have a text of their own.")
    X = X.drop(columns=unused)
    seen, held = hold_out(y, options["held_out"], options["seed"])
    training = X.iloc[seen], y[seen]
    model, ensemble = train_baseline(baseline, *training, options["cutoff"])
    notes.append(
        f"No model was given. A baseline learnt from {len(seen):,} rows, and the other {len(held):,} are audited."
    )
    origin = replace(origin, model_type=type(model).__name__, notes=tuple(notes), is_baseline=True, rows=held)
    options = options | {"by": None if groups is None else groups.iloc[held], "training": training, "origin": origin}
    return Inputs(ensemble, X.iloc[held], y[held], threat, options)


def _named_columns(table: NamedTable, by: str | None, model: Any, stated: Statements) -> Columns:
    _, X, y, _ = table
    columns = Columns(X.copy(), y, read_groups(X, by, None))
    if stated.scores or stated.recompute:
        raise ValueError("`scores` and `recompute` are for a table's file, and not for a bundled table.")
    with suppress(ValueError):  # a model that cannot be imported without a table has stored its categories
        if model is not None:
            columns.order_categories(import_model(model, None).predictor, stated.categories)
    return columns


def _default_ball(X: pd.DataFrame, radius: float, frozen: Sequence[Hashable] = ()) -> Ball:
    """A ball that moves each numeric column, but for the `frozen` ones, by a share of its range."""
    spans = X.select_dtypes("number").agg(lambda column: float(column.max() - column.min()))
    return Ball(radius, scale=spans.fillna(0).mask(spans.index.isin(frozen), 0))


def _numeric_categoricals(table: Table) -> list[Hashable]:
    """The columns whose numbers the model takes for categories."""
    columns = zip(table.frame.columns, table.columns, strict=True)
    return [name for name, column in columns if column.categories and all(map(is_number, column.categories))]


def _is_identifier(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and column.nunique() > max(20, len(column) / 2)

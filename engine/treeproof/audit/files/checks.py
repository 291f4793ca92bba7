"""Checks that stop an audit from files, and name the option to set, where going on would take a guess."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from treeproof._support.spelling import did_you_mean
from treeproof.audit.files.columns import Columns
from treeproof.audit.files.statements import Statements
from treeproof.audit.measuring.rows import BLOCK, Limits, verify_quietly
from treeproof.importers.files import OtherVersionWarning
from treeproof.importers.predictor import Predictor
from treeproof.model.ensemble import Ensemble
from treeproof.tables.table import Table
from treeproof.threats import Threat


def check_version(caught: Sequence[warnings.WarningMessage], stated: Statements) -> None:
    """Refuse a model that another version of scikit-learn saved, unless scores will check it or the user allows it."""
    for warning in caught:
        if warning.category is OtherVersionWarning and not (stated.scores or stated.allow_version):
            raise ValueError(
                f"{warning.message} Install that version, or name a column of the deployed model's own `scores` to "
                "check it against. To audit it as this version runs it, set `allow_version`."
            )


def check_fractions(
    columns: Columns,
    ensemble: Ensemble,
    convert: Callable[..., Ensemble],
    y: Any,
    threat: Threat,
    tolerance: float | None,
) -> None:
    """Refuse columns of whole numbers that are written as 12.0, if some row is robust only while they stay whole."""
    table, limits = ensemble.read(columns.X[:BLOCK], also=threat.names), Limits(tolerance=tolerance)
    moves = np.setdiff1d(np.flatnonzero(threat.movable(table) & table.is_quantity), threat.derived_columns(table))
    names = [
        name
        for name in columns.may_be_floats
        if name in table.frame.columns[moves] and not table.columns[table.position(name)].is_listed
    ]
    if not names:
        return
    X = columns.X.astype(dict.fromkeys(names, float))
    with_fractions = convert(X)
    for rows in gen_batches(len(X), BLOCK):
        labels = None if y is None else y[rows]
        is_broken = verify_quietly(with_fractions, X[rows], labels, threat, limits).verdict != "robust"
        if is_broken.any():
            part = columns.X[rows][is_broken], None if labels is None else labels[is_broken]
            if (verify_quietly(ensemble, *part, threat, limits).verdict == "robust").any():
                raise ValueError(
                    f"The table has only whole numbers in {', '.join(map(repr, names))}, but stores them as floats, "
                    "and some rows are robust only if they stay whole. Name each such column in the option `whole`, "
                    "or in `continuous` if it can take fractions."
                )


def check_percentages(ensemble: Ensemble, table: Table, names: Sequence[Hashable]) -> None:
    """We read 33% as 0.33. Refuse a column whose splits show that the model has learnt it as 33."""
    for name, j in zip(names, map(table.position, names), strict=True):
        thresholds, values = ensemble.trees.nodes["threshold"][ensemble.trees.nodes["feature"] == j], table.values[:, j]
        if not table.is_quantity[j] or np.isnan(values).all():
            continue
        # A few rows need not span the training's range, so each reading gets a tenfold margin.
        size, splits = np.nanmax(abs(values)), abs(thresholds[np.isfinite(thresholds)])
        if ((10 * size < splits) & (splits <= 1000 * size)).sum() > (splits <= 10 * size).sum():
            raise ValueError(
                f"Column {name!r} has percentages, so 33% is read as 0.33. But the model splits it at values such as "
                f"{np.median(splits):.3g}, as if it had learnt 33. If so, take the % signs out of the column. If not, "
                "name a column of the deployed model's own `scores`, which settles it."
            )


def check_unseen(predictor: Predictor, table: Table, allowed: bool) -> list[str]:
    """Refuse unseen categories, or if `allowed` return notes on them. A model that takes any hides a misread table."""
    notes = []
    for j, column in enumerate(predictor.columns):
        name, known = table.frame.columns[j], column.categories or ()
        seen, categories = predictor.seen.get(column.name, set(known)), table.columns[j].categories or ()
        if not (column.name in predictor.seen and not known) and not any(isinstance(word, str) for word in known):
            continue
        present = np.unique(table.values[:, j][~np.isnan(table.values[:, j])]).astype(int).tolist()
        codes = [code for code in present if categories and categories[code] not in seen]
        if not (new := [categories[code] for code in codes]):
            continue
        if not allowed:
            raise ValueError(
                f"Column {name!r} has the category {new[0]!r}, which the model has not seen"
                f"{did_you_mean(new[0], known) or '.'} To audit such rows too, set `allow_unseen`."
            )
        count = np.isin(table.values[:, j], codes).sum()
        notes.append(f"The model has not seen the {name} of {count:,} of the rows, such as {new[0]!r}.")
    return notes

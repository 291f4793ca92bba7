"""A table, a model and a threat, read and checked against each other before any long work."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from paperlib.audit.training import baseline, check_hardening, hold_out
from paperlib.data.datasets import NAMES, load_dataset
from paperlib.data.reading import TableFile
from paperlib.data.spelling import did_you_mean, fold, spelt_as
from paperlib.data.table import Column, Table
from paperlib.ensemble import Ensemble
from paperlib.files import locate
from paperlib.folders import digest
from paperlib.importers.families import import_model
from paperlib.importers.files import load_model
from paperlib.importers.imported import import_renamed
from paperlib.importers.predictor import ParsedModel, Predictor
from paperlib.threats import Ball, Box, load_threat
from paperlib.threats.allowed import Threat

FILE_OPTIONS = ("sep", "decimal", "encoding", "header", "sheet", "missing")
COLUMN_OPTIONS = ("categorical", "continuous", "ignore")
MAX_CLASSES = 100


@dataclass(frozen=True, eq=False)
class Case:
    """What is audited. `y` has the model's own labels, and `class_names` what the user calls each class."""

    model: Ensemble
    X: pd.DataFrame  # its index is the row's position in the table
    y: np.ndarray
    threat: Threat
    class_names: tuple[Any, ...]
    cutoff: float | None = None
    groups: pd.Series | None = None
    training: tuple[pd.DataFrame, np.ndarray] | None = None  # the rows that a baseline learnt from
    about: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def take(self, rows: np.ndarray) -> "Case":
        groups = None if self.groups is None else self.groups.iloc[rows]
        return replace(self, X=self.X.iloc[rows], y=self.y[rows], groups=groups)


def load_case(
    dataset: str,
    target: str | None = None,
    model_file: str | None = None,
    threat_file: str | None = None,
    *,
    radius: float = 0.05,
    cutoff: float | None = None,
    by: str | None = None,
    classes: Sequence[str] | None = None,
    allow_pickle: bool = False,
    allow_unseen: bool = False,
    harden: bool = False,
    reading: Mapping[str, Any] | None = None,
    seed: int = 0,
) -> Case:
    """`dataset` is a file or a bundled table's name. Without a model, a baseline learns from part of the rows.

    Without a threat, Census gets the paper's rules, and other tables a ball of `radius` times each column's range.
    """
    bundled = dataset in NAMES and not Path(dataset).is_file()
    files = {"table": None if bundled else dataset, "model": model_file, "threat": threat_file}
    if bundled and dataset == "census" and not threat_file:
        threat_file = str(locate("params/threats/census.yml"))
    threat: Any = load_threat(threat_file) if threat_file else None
    if cutoff is not None and not 0 < cutoff < 1:
        raise ValueError(f"The cut-off is a probability between 0 and 1, not {cutoff!r}.")

    own_names: dict[str, Any] = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", ".* was read as |The model was saved with|The model has kept only")
        model = load_model(model_file, allow_pickle=allow_pickle) if model_file else None
        if bundled:
            X, y = load_dataset(dataset)
            if by is not None and by not in X:
                raise ValueError(f"The table has no column {by!r}{did_you_mean(by, X)}")
            groups = None if by is None else X[by]
        else:
            X, y, groups, own_names = _read(dataset, target, model, threat, by, classes, dict(reading or {}))
    notes = list(dict.fromkeys(str(warning.message) for warning in caught))
    if threat is None:
        spans = X.select_dtypes("number").agg(lambda column: float(column.max() - column.min()))
        threat = Ball(radius, scale=spans.fillna(0))

    ensemble: Ensemble | None
    if model is None:
        names = _classes_to_learn(y, classes)
        ensemble, labels = None, pd.Index(names).get_indexer(y)
    else:
        ensemble = import_renamed(model, X, own_names, cutoff)
        # An encoder takes new categories only if its owner told it to.
        notes += _check_unseen(ensemble.predictor, ensemble.read(X), allow_unseen or ensemble.predictor.is_pipeline)
        names, positions = _classes_of(ensemble, y, classes)
        labels = ensemble.classes_[positions]
    own = list(range(len(names))) if ensemble is None else ensemble.classes_.tolist()
    threat = _with_labels(threat, names, own)
    if cutoff is not None and len(names) != 2:
        raise ValueError(f"A cut-off needs a binary model, but there are {len(names)} classes.")
    first = (ensemble.read(X, also=threat.names) if ensemble else Table.of(X)).take(slice(200))
    threat.allowed_moves(first)
    if isinstance(threat, Box):  # once, since parts of the table are verified apart
        threat = threat.with_reference_levels(first)
    if harden:
        check_hardening(threat, labels)

    training, rows = None, np.arange(len(X))
    if ensemble is None:
        if idle := [name for name in X if _is_identifier(X[name]) and name not in threat.names]:
            notes.append(f"The baseline leaves out {', '.join(idle)}: most of the rows have a text of their own.")
        X, (seen, rows) = X.drop(columns=idle), hold_out(labels, seed)
        training = X.iloc[seen], labels[seen]
        model, ensemble = None, baseline(*training, seed, cutoff)
    about = {
        "table": Path(dataset).name,
        "model": type(model).__name__ if model_file else "baseline",
        "seed": seed,
        "inputs": {key: path and _fingerprint(Path(path)) for key, path in files.items()},
    }
    return Case(ensemble, X, labels, threat, tuple(names), cutoff, groups, training, about, tuple(notes)).take(rows)


def open_table(path: str, reading: Mapping[str, Any]) -> TableFile:
    for key in reading:
        if key not in FILE_OPTIONS + COLUMN_OPTIONS:
            raise ValueError(f"There is no reading option {key!r}{did_you_mean(key, FILE_OPTIONS + COLUMN_OPTIONS)}")
    return TableFile(path, **{key: reading[key] for key in FILE_OPTIONS if key in reading})


def _read(
    path: str, target: str | None, model: Any, threat: Any, by: str | None, classes: Any, reading: dict[str, Any]
) -> tuple[pd.DataFrame, pd.Series, pd.Series | None, dict[str, Any]]:
    """Rows, labels, groups, and the model's name for each column.

    Columns are spelt as the threat, or else the model, spells them. For categories the model comes first.
    """
    file = open_table(path, reading)
    label = file.names[-1] if target is None else file.find(target)
    categorical, continuous, ignore = (file.find_all(reading.get(key, ())) for key in COLUMN_OPTIONS)
    mentioned = list(threat.names) if threat else []
    found = None if model is None else _first_look(model, file, label)
    predictor = found and found.predictor
    wanted: dict[str, Any]  # the model's Column for each name, if it has one
    if found and predictor and predictor.named:
        wanted = {
            file.find(c.name, "column for the model's"): c for c in predictor.columns if c.name not in found.optional
        }
    else:
        names = [name for name in file.names if name not in (label, *ignore)]
        wanted = dict.fromkeys(names) if predictor is None else _by_position(names, predictor, file, by)
    if label in wanted:
        raise ValueError(f"The target {label!r} is one of the model's own columns.")
    own = {name: c.name for name, c in wanted.items() if predictor and predictor.named}
    spelling = dict(own)
    for word in (word for word in mentioned if isinstance(word, str) and not word.isdigit()):
        name = file.find(word, "column for the threat's")
        if name == label:
            raise ValueError(f"The threat names the target {label!r}. An attacker changes features, not labels.")
        wanted.setdefault(name, None)
        spelling[name] = word

    columns, words = {}, list(_words(vars(threat))) if threat else []
    for name, column in wanted.items():
        kind = "float" if name in continuous else "number" if column else "text" if name in categorical else None
        values = file.column(name, kind, column.categories if column else None)
        if predictor and column and predictor.categoricals.get(column.name, ()) is None:
            values = _for_codes(file, name, values, len(column.categories))
        if column is None and isinstance(values.dtype, pd.CategoricalDtype) and kind is None:
            values = values.cat.rename_categories(_respelt(values.cat.categories, words))
        columns[spelling.get(name, name)] = values
    if not columns:
        raise ValueError(f"{path}: The table has only labels. If it has more, set the option `sep`.")
    known = classes or (None if predictor is None else predictor.classes.tolist())
    groups = None
    if by is not None:
        groups = file.column(name := file.find(by), "text" if name in categorical else "labels")
    return pd.DataFrame(columns, copy=False), file.labels(label, known), groups, {spelling[n]: own[n] for n in own}


def _for_codes(file: TableFile, name: str, values: pd.Series, n_codes: int) -> pd.Series:
    """A column of which the model knows only codes. The file has those, or words that we can only assume to match."""
    if pd.api.types.is_numeric_dtype(codes := values.astype(object).infer_objects()):
        return codes
    words = file.column(name)
    limit = f"The model has kept only the codes of the categories of column {name!r}, as XGBoost did before 3.1"
    if (count := len(words.cat.categories)) != n_codes:
        raise ValueError(
            f"{limit}. It uses {n_codes}, and the table has {count} categories. Put the codes in the table."
        )
    warnings.warn(
        f"{limit}. The verdicts hold only if it was trained with these {count} in alphabetical order, as pandas lists "
        "them by default. Otherwise put the codes in the table.",
        stacklevel=2,
    )
    return words


def _first_look(model: Any, file: TableFile, label: str) -> ParsedModel:
    """The model's columns. Some boosters have to be shown which of them hold categories."""
    with suppress(ValueError):
        return import_model(model, None)
    columns = {}
    for name in (name for name in file.names if name != label):
        with suppress(ValueError):
            columns[name] = file.column(name)
    return import_model(model, pd.DataFrame(columns))


def _by_position(names: list[str], predictor: Predictor, file: TableFile, by: str | None) -> dict[str, Any]:
    if by is not None and len(names) == len(predictor.columns) + 1:
        names = [name for name in names if name != file.find(by)]
    if len(names) != len(predictor.columns):
        raise ValueError(
            f"The model has {len(predictor.columns)} columns and no names for them, but the table has {len(names)} "
            "besides the target. Give the model's columns in its order, and name others in the option `ignore`."
        )
    return dict(zip(names, predictor.columns, strict=True))


def _words(entry: Any) -> Iterator[str]:
    if isinstance(entry, str):
        yield entry
    elif isinstance(entry, Mapping | list | tuple):
        for part in entry.values() if isinstance(entry, Mapping) else entry:
            yield from _words(part)


def _respelt(categories: pd.Index, words: list[str]) -> list[str]:
    spelt = {fold(word): word for word in words}
    return [category if category in words else spelt.get(fold(category), category) for category in categories]


def _classes_to_learn(y: pd.Series, classes: Sequence[str] | None) -> list[Any]:
    found = sorted(y.unique().tolist())
    if not 2 <= len(found) <= MAX_CLASSES:
        raise ValueError(
            f"Column {y.name!r} has {len(found):,} different labels, and a baseline needs 2 to {MAX_CLASSES}."
        )
    if classes and sorted(names := [spelt_as(name, found) for name in classes], key=str) != sorted(found, key=str):
        raise ValueError(f"The option `classes` has {list(classes)}, but the labels are {found}.")
    return names if classes else found


def _classes_of(ensemble: Ensemble, y: pd.Series, classes: Sequence[str] | None) -> tuple[list[Any], np.ndarray]:
    known, (codes, found) = ensemble.classes_.tolist(), pd.factorize(y)
    if classes and len(set(classes)) != len(known):
        raise ValueError(f"The option `classes` names {len(set(classes))} classes, but the model has {len(known)}.")
    names = list(classes or known)
    meant = [spelt_as(label, names) for label in found.tolist()]
    if unknown := [label for label in meant if label not in names]:
        raise ValueError(
            f"The model does not know the label {unknown[0]!r} in column {y.name!r}; its classes are {names}. "
            "If the table has other names for them, give those in this order in the option `classes`."
        )
    return names, np.array([names.index(label) for label in meant])[codes]


def _with_labels(threat: Any, names: list[Any], own: list[Any]) -> Threat:
    """A threat names labels as the table does, and the search as the model does."""
    if threat.labels is None:
        return threat
    meant = [spelt_as(label, names) for label in threat.labels]
    if unknown := [label for label in meant if label not in names]:
        raise ValueError(f"The threat names the label {unknown[0]!r}, but the classes are {names}.")
    return replace(threat, labels=[own[names.index(label)] for label in meant])


def _check_unseen(predictor: Predictor, table: Table, allowed: bool) -> list[str]:
    """Some libraries take any new word without complaint, which would hide a misspelt or misread table."""
    notes = []
    for j, (column, read) in enumerate(zip(predictor.columns, table.columns, strict=True)):
        if not _is_worded(column) or not (new := (read.categories or ())[len(column.categories or ()) :]):
            continue
        if not allowed:
            raise ValueError(
                f"Column {table.frame.columns[j]!r} has the category {new[0]!r}, which the model has not seen"
                f"{did_you_mean(new[0], column.categories or ()) or '.'} To audit such rows too, pass --allow-unseen."
            )
        count = (table.values[:, j] >= len(column.categories or ())).sum()
        notes.append(
            f"The model has not seen the {table.frame.columns[j]} of {count:,} of the rows, such as {new[0]!r}."
        )
    return notes


def _is_worded(column: Column) -> bool:
    return any(isinstance(category, str) for category in column.categories or ())


def _is_identifier(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and column.nunique() > max(20, len(column) / 2)


def _fingerprint(path: Path) -> dict[str, str]:
    return {"name": path.name, "sha256": digest(path)}

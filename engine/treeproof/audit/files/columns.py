"""Reading the columns that a model and a threat need from a table's file, however the file spells them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from treeproof._support.spelling import fold
from treeproof._support.validation import error_prefix
from treeproof.audit.files.category_codes import are_codes, in_stated_order
from treeproof.audit.files.scores import DeployedScores
from treeproof.audit.files.spellings import Spellings, keeps_no_list, spellings_of, untested_spellings
from treeproof.audit.files.statements import Statements
from treeproof.importers.predictor import ParsedModel, Predictor
from treeproof.importers.registry import import_model
from treeproof.tables.column import Column, describe, is_numeric
from treeproof.tables.io.reading import TableFile
from treeproof.tables.table import Table
from treeproof.threats import Threat


@dataclass
class Columns:
    """What an audit takes from a table, and which of its columns are still ambiguous."""

    X: pd.DataFrame
    y: Any  # a Series, or None for a table without labels
    groups: pd.Series | None
    model_names: dict[Any, Any] = field(default_factory=dict)  # what the model calls each column of X
    scores: DeployedScores | None = None
    spellings: dict[Hashable, Spellings] = field(default_factory=dict)  # for the columns that have several candidates
    unordered: dict[Hashable, int] = field(default_factory=dict)  # the number of codes, if their order is unknown
    may_be_floats: list[Hashable] = field(default_factory=list)  # whole numbers that the file writes as 12.0
    percentages: list[Hashable] = field(default_factory=list)  # the model's columns that the file writes as 33%

    def order_categories(self, predictor: Predictor, stated: Mapping[Any, Sequence[Any]]) -> None:
        """Where the model has kept only a column's codes, apply the `stated` order, or list the column as unordered."""
        in_table = {model_name: name for name, model_name in self.model_names.items()}
        for j, column in enumerate(predictor.columns):
            if predictor.categoricals.get(column.name, ()) is None:
                name = in_table.get(column.name, column.name) if predictor.named else self.X.columns[j]
                if name in stated or are_codes(self.X[name]):
                    self.X[name] = in_stated_order(self.X[name], stated.get(name, ()))
                else:
                    self.unordered[name] = len(column.categories or ())


def read_columns(
    path: str,
    target: str | None,
    model: Any,
    threat: Threat | None,
    by: str | None,
    classes: Sequence[str] | None,
    reading: Mapping[str, Any],
    kind: str | None,
    stated: Statements,
    claimed: Sequence[Hashable] = (),
) -> Columns:
    """Read the columns that the model, the threat and any properties use, and the labels, groups and deployed scores.

    A column takes the threat's spelling of its name, or else the model's. A category takes the model's, or else the
    threat's. The labels' `kind` is "classes", "values" for a regressor, or None for a table without labels.
    """
    file = TableFile(path, **reading)
    label, score_columns = file.target(target) if kind else None, file.find_all(stated.scores)
    file.ignore += score_columns
    found = None if model is None else _import_for_columns(model, file, label)
    predictor = found and found.predictor
    wanted: dict[str, Any]  # the model's Column for each name, if it has one
    if found and predictor and predictor.named:
        wanted = {
            file.find(c.name, "column for the model's"): c for c in predictor.columns if c.name not in found.optional
        }
    else:
        names = file.feature_names(label)
        wanted = dict.fromkeys(names) if predictor is None else _by_position(names, predictor, file, by)
    if label in wanted:
        raise ValueError(f"The target {label!r} is one of the model's own columns.")
    if label in score_columns:
        raise ValueError(f"The target {label!r} is named in `scores` too. Give `target`, if that is another column.")
    in_model = {name: c.name for name, c in wanted.items() if predictor and predictor.named}
    spelling = {name: in_model.get(name, name) for name in file.names}
    for whose, names_used in (("property's", claimed), ("threat's", threat.names if threat else ())):
        for word in (word for word in names_used if isinstance(word, str) and not word.isdigit()):
            with error_prefix(threat.place_of(word) if threat else ""):
                name = file.find(word, f"column for the {whose}")
            if name == label and whose == "threat's":
                raise ValueError(f"The threat names the target {label!r}. An attacker changes features, not labels.")
            if name == label:
                raise ValueError(
                    f"A property or its domain names the target {label!r}, which is no input of the model."
                )
            wanted.setdefault(name, None)
            spelling[name] = word
    if not wanted:
        raise ValueError(f"{path}: The table has only labels. If it has more, set the option `sep`.")

    categories = {file.find(name): words for name, words in stated.categories.items()}
    recomputed = file.find_all(list(map(str, threat.derived_names))) if threat and stated.recompute else []
    whole = file.find_all(stated.whole)
    words, choices = list(_strings(vars(threat))) if threat else [], {}
    for name in (name for name in wanted if name not in recomputed):
        choices[name] = _candidates(file, name, wanted[name], predictor, categories.get(name), words)
        if name in whole:
            choices[name] = Spellings(choices[name].candidates[:1])
        if file.is_encoding_guessed and not score_columns and predictor and wanted[name]:
            _check_encoding(name, choices[name].candidates[0], predictor.seen.get(wanted[name].name), wanted[name])
    cells = {spelling[name]: choices[name].candidates[0] if name in choices else np.nan for name in wanted}
    X, groups = pd.DataFrame(cells, copy=False), None
    if threat and recomputed:
        table = Table.of(X, [replace(describe(X[name]), allows_infinite=True) for name in X])
        values = threat.recomputed(table)
        for name in recomputed:
            X[spelling[name]] = values[:, table.position(spelling[name])]
    if by is not None:
        groups = file.column(name := file.find(by), "text" if name in file.categorical else "labels")
    known = classes or (None if predictor is None else predictor.classes.tolist() or None)
    y = None if label is None else _read_values(file, label) if kind == "values" else file.labels(label, known)
    scores = DeployedScores.read(file, score_columns) if score_columns else None
    columns = Columns(X, y, groups, {spelling[name]: in_model[name] for name in in_model}, scores)
    columns.spellings = {spelling[name]: found for name, found in choices.items() if len(found.candidates) > 1}
    is_whole = {name: X[spelling[name]].dtype.kind == "i" and name not in whole for name in choices}
    columns.may_be_floats = [spelling[name] for name in choices if is_whole[name] and file.is_written_as_floats(name)]
    if predictor:
        columns.percentages = [spelling[name] for name in choices if wanted[name] and file.has_percentages(name)]
        columns.order_categories(predictor, {spelling[name]: words for name, words in categories.items()})
    return columns


def _candidates(
    file: TableFile, name: str, column: Column | None, predictor: Any, stated: Sequence[Any] | None, words: list[str]
) -> Spellings:
    """The candidates for one column. `stated` has the user's categories for it, and `words` has the threat's."""
    if column is None:
        cells = file.column(name)
        if isinstance(cells.dtype, pd.CategoricalDtype) and name not in file.categorical:
            cells = cells.cat.rename_categories(_respelt(cells.cat.categories, words))
    elif predictor.categoricals.get(column.name, ()) is None:  # the model has kept only the codes
        cells = file.column(name, known=stated) if stated else file.column(name)
        if stated is None and isinstance(cells.dtype, pd.CategoricalDtype):  # a word such as ? may have had a code
            return Spellings(untested_spellings(file, name, column, needs_integers=False))
    elif _holds_codes(column, predictor):
        cells = file.column(name, "number")
    elif not keeps_no_list(column, seen := predictor.seen.get(column.name)):
        if stated is not None:
            raise ValueError(f"The model records what column {name!r} holds, so `categories` has nothing to say of it.")
        cells = file.column(name, "number", column.categories)
    else:
        found = Spellings([file.column(name, known=stated)]) if stated else spellings_of(file, name, column, seen)
        return found._replace(candidates=list(map(_plain_numbers, found.candidates))) if column.is_listed else found
    return Spellings([cells])


def _plain_numbers(cells: pd.Series) -> pd.Series:
    """Turn a categorical of numbers or flags into a plain column, which is how the user's own code gets it."""
    is_number = isinstance(cells.dtype, pd.CategoricalDtype) and is_numeric(cells.cat.categories.dtype)
    return cells.astype(object).infer_objects() if is_number else cells


def _holds_codes(column: Column, predictor: Predictor) -> bool:
    """Whether the model was given a column as plain integers, and told to take those for categories."""
    is_plain = column.name not in predictor.categoricals and not predictor.is_pipeline
    return is_plain and bool(column.categories) and all(type(code) is int for code in column.categories or ())


def _check_encoding(name: str, cells: pd.Series, seen: Any, column: Column) -> None:
    """Refuse a non-ASCII word that the model does not know, since the file's encoding was only a guess."""
    words = cells.cat.categories.tolist() if isinstance(cells.dtype, pd.CategoricalDtype) else []
    for word in (word for word in words if not str(word).isascii() and word not in (column.categories or ())):
        if not (hasattr(seen, "records") and seen.records([word])[0]):
            raise ValueError(
                f"Column {name!r} has {word!r} if the file is in cp1252, which it does not state, and the model has no "
                "record of that word. Set the option `encoding`, to cp1252 if that is right."
            )


def _read_values(file: TableFile, label: str) -> pd.Series:
    values = file.column(label, "float").astype(float)
    if not (is_finite := np.isfinite(values.to_numpy())).all():
        raise ValueError(f"Column {label!r} has no finite value in row {is_finite.argmin() + 1} below the header.")
    return values


def _import_for_columns(model: Any, file: TableFile, label: str | None) -> ParsedModel:
    """Import the model to learn its columns. Some boosters first need a table that shows which hold categories."""
    with suppress(ValueError):
        if not (parsed := import_model(model, None)).predictor.needs_table:
            return parsed
    columns = {}
    for name in (name for name in file.names if name != label and name not in file.ignore):
        with suppress(ValueError):
            columns[name] = file.column(name)
    return import_model(model, pd.DataFrame(columns))


def _by_position(names: list[str], predictor: Predictor, file: TableFile, by: str | None) -> dict[str, Any]:
    """Pair the file's columns with those of a model that has no names. One extra column is allowed, if it is `by`."""
    if by is not None and len(names) == len(predictor.columns) + 1:
        names = [name for name in names if name != file.find(by)]
    if len(names) != len(predictor.columns):
        raise ValueError(
            f"The model has {len(predictor.columns)} columns and no names for them, but the table has {len(names)} "
            "besides the target. Give the model's columns in its order, and name others in the option `ignore`."
        )
    return dict(zip(names, predictor.columns, strict=True))


def _strings(entry: Any) -> Iterator[str]:
    """Every string among a threat's fields, and so every category that it names."""
    if isinstance(entry, str):
        yield entry
    elif isinstance(entry, Mapping | list | tuple):
        for part in entry.values() if isinstance(entry, Mapping) else entry:
            yield from _strings(part)


def _respelt(categories: pd.Index, words: list[str]) -> list[str]:
    """The categories in the spelling of the threat's `words`, where they differ only in case or spacing."""
    spelt = {fold(word): word for word in words}
    return [category if category in words else spelt.get(fold(category), category) for category in categories]

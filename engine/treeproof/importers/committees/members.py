"""Several models that read one table, each in its own way, as one model with one set of columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from treeproof.errors import UnsupportedModelError
from treeproof.importers.committees.heads import HeadBuilder, Member
from treeproof.importers.predictor import ParsedModel, Predictor, recorded_columns
from treeproof.model import links
from treeproof.model.formulas import terms
from treeproof.model.splits import TreesAndColumns, on_columns, recoded, with_leaves
from treeproof.model.trees import Trees
from treeproof.tables.column import Column
from treeproof.tables.frames import ArraySource, Source, SparseSource
from treeproof.tables.table import Table, find_columns

Combine = Callable[[HeadBuilder, list[Member]], Trees]


def combined(
    model: Any, members: Sequence[ParsedModel], combine: Combine, subsets: Sequence[np.ndarray] | None = None
) -> ParsedModel:
    """A model whose head `combine` makes. With `subsets`, each member gets only those columns, as a plain array."""
    predictors = [member.predictor for member in members]
    names, named = _names(predictors) if subsets is None else recorded_columns(model)
    places = [_places(predictor, names) for predictor in predictors] if subsets is None else subsets
    predictor = _predictor(model, names, named, predictors, places)
    # A table with names may lack a member's optional columns. Each member needs its others, so those are required.
    needed = [
        np.array([j for j, c in zip(at, m.predictor.columns, strict=True) if c.name not in m.optional], np.int64)
        for m, at in zip(members, places, strict=True)
    ]
    required = np.unique(np.concatenate(needed)) if subsets is None else np.arange(len(names))

    def present(source: Source | None) -> np.ndarray:
        """Which columns the table has: all of them, or only the required ones."""
        return np.arange(len(names)) if source is not None and len(source.names) == len(names) else required

    def member_tables(source: Source | None) -> list[tuple[np.ndarray, Source | None]]:
        """For each member, where its columns are in the table, and the table that it gets."""
        if source is not None and len(source.names) == len(names) and (subsets is not None or not source.named):
            return [(at, source if subsets is None else _as_array(source, at)) for at in places]
        found = (np.searchsorted(present(source), own) for own in needed)
        return [(at, None if source is None else source.select(at)) for at in found]

    def trees_for(source: Source | None) -> TreesAndColumns:
        parts = [(at, *_own_trees(m, given)) for m, (at, given) in zip(members, member_tables(source), strict=True)]
        kept = [names[j] for j in present(source)]
        found: list[list[Column]] = [[] for _ in kept]
        for at, _, own in parts:
            for j, column in zip(at, own, strict=True):
                found[j].append(column)
        columns, builder = tuple(map(in_common, kept, found)), HeadBuilder()
        each = [on_common_columns(trees, own, at, columns) for at, trees, own in parts]
        return combine(builder, list(map(builder.member, each, predictors))), columns

    def must_convert(source: Source) -> bool:
        pairs = zip(members, member_tables(source), strict=True)
        return any(given is not None and member.must_convert(given) for member, (_, given) in pairs)

    return ParsedModel(predictor, trees_for, must_convert, frozenset(names) - {names[j] for j in required})


def _names(predictors: Sequence[Predictor]) -> tuple[list[Any], bool]:
    """The columns, and whether they have names. LightGBM writes "_" for a space, so another member's are preferred."""
    named = any(predictor.named for predictor in predictors)
    listed = ([column.name for column in predictor.columns] for predictor in predictors if predictor.named == named)
    return max(listed, key=lambda names: sum(" " in str(name) for name in names)), named


def _predictor(
    model: Any, names: list[Any], named: bool, members: Sequence[Predictor], places: Sequence[np.ndarray]
) -> Predictor:
    readings: dict[Any, list[Column]] = {name: [] for name in names}
    categoricals, seen = {}, dict[Any, list[Any]]()
    for member, at in zip(members, places, strict=True):
        for column, name in zip(member.columns, (names[j] for j in at), strict=True):
            readings[name].append(column)
            if column.name in member.categoricals:
                categoricals[name] = member.categoricals[column.name]
            if column.categories or column.name in member.seen:
                seen.setdefault(name, []).append(member.seen.get(column.name, column.categories))
    is_value = members[0].returns == "values"
    return Predictor(
        model,
        np.empty(0) if is_value else model.classes_,
        tuple(_as_trained(name, columns) for name, columns in readings.items()),
        named,
        returns="values" if is_value else "labels",
        categoricals=categoricals,
        link=links.identity if is_value else None,
        is_pipeline=any(member.is_pipeline for member in members),
        custom_method=next((member.custom_method for member in members if member.custom_method), ""),
        is_stated=any(member.is_stated for member in members),
        needs_table=any(member.needs_table for member in members),
        seen={name: _SeenByAny(tuple(parts)) for name, parts in seen.items()},
    )


@dataclass(frozen=True)
class _SeenByAny:
    members: tuple[Any, ...]

    def __contains__(self, category: Any) -> bool:
        return any(category in seen for seen in self.members)


def _places(predictor: Predictor, names: list[Any]) -> np.ndarray:
    """Where a member's columns are among all the columns."""
    if len(predictor.columns) != len(names):
        raise UnsupportedModelError(
            "The members of this model were trained on different columns, which is not supported."
        )
    if not predictor.named:
        return np.arange(len(names))
    return np.array(find_columns(Source(np.empty((1, len(names))), pd.Index(names)), predictor.columns, True))


def _as_array(source: Source, at: np.ndarray) -> Source:
    """These columns as bagging passes them to a member."""
    if isinstance(source, SparseSource):
        return SparseSource(source.by_row[:, at])
    return ArraySource(check_array(source.X, dtype=None, ensure_all_finite=False)[:, at])


def _own_trees(member: ParsedModel, given: Source | None) -> TreesAndColumns:
    """A member's trees, with columns that list all of the table's categories."""
    trees, columns = member.trees_with_absent_cells(given)
    if given is not None and (listed := [j for j, column in enumerate(columns) if column.categories is not None]):
        read = dict(zip(listed, Table.of(given, [columns[j] for j in listed], at=listed).columns, strict=True))
        columns = tuple(read.get(j, column) for j, column in enumerate(columns))
    return trees, columns


def _as_trained(name: Any, columns: Sequence[Column]) -> Column:
    """A column with every category that some member was trained on. It is a number only if none lists any."""
    listed = [column.categories for column in columns if column.categories is not None]
    is_number = not any(listed) and len(listed) < max(1, len(columns))
    categories = None if is_number else tuple(dict.fromkeys(category for known in listed for category in known))
    return replace(in_common(name, columns), categories=categories, allows_unseen=True)


def in_common(name: Any, columns: Sequence[Column]) -> Column:
    """A column that allows only what all members do. How a member treats any other category is not known."""
    listed = [column.categories for column in columns if column.categories]
    categories = None if any(column.categories is None for column in columns) or not columns else ()
    if listed:
        shared = set.intersection(*map(set, listed))
        for column in (column for column in columns if column.excluded):  # a member that reads them as numbers
            shared = {c for c in shared if isinstance(c, Real) and not column.excludes(np.array(float(c)))}
        categories = tuple(category for category in listed[0] if category in shared)
    return Column(
        name,
        categories,
        allows_missing=all(column.allows_missing for column in columns),
        allows_unseen=not listed and all(column.allows_unseen for column in columns),
        allows_infinite=all(column.allows_infinite for column in columns),
        absent_is_missing=any(column.absent_is_missing for column in columns),
        excluded=tuple(span for column in columns for span in column.excluded) if categories is None else (),
        is_listed=not listed and any(column.is_listed for column in columns),
        is_number_too=bool(listed) and any(column.categories is None or column.is_number_too for column in columns),
        unread_code=next((column.unread_code for column in columns if column.unread_code), ""),
        is_combined=any(column.is_combined for column in columns),
        mixed_by=next((column.mixed_by for column in columns if column.mixed_by), ""),
    )


def on_common_columns(trees: Trees, own: Sequence[Column], at: np.ndarray, columns: Sequence[Column]) -> Trees:
    """A member's trees, whose `own` columns are those `at` some places among the common `columns`."""
    values = {}
    read = np.append(trees.nodes["feature"], trees.formulas.reads if trees.formulas else []).astype(int)
    for k in np.intersect1d(read, np.arange(len(own))).tolist():
        common, known = columns[at[k]].categories, own[k].categories
        if common and common != known:  # a member may also read a category as the number that it is
            codes = {category: code for code, category in enumerate(known or ())}
            values[k] = np.array([*(float(c) if known is None else codes[c] for c in common), np.nan])
    trees = with_leaves(trees, lambda x: terms.by_code(terms.column(x.data), values[x.data]) if x.data in values else x)
    return on_columns(recoded(trees, values), at)

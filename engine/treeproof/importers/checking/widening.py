"""Converting a model again for the values that a threat can bring, where its trees hold only for a table's own.

That is so for a Pipeline's missing and infinite values, for CatBoost's categories, and behind a step that is not known
to be monotone. The table gets more rows, which hold those values, and the conversion is repeated on it.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from treeproof.errors import UnsupportedModelError
from treeproof.importers.imported import ImportedEnsemble
from treeproof.model.ensemble import Ensemble
from treeproof.tables.column import Column
from treeproof.tables.table import Table
from treeproof.threats.base import Threat, position
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.listing import moves_of_column, values_in_reach

MAX_LISTED = 200_000  # values of one column
FAR = 1e20  # well short of `grids.LIMIT`, so that a change by a percentage stays within that
ColumnValues = dict[int, np.ndarray]  # for some columns, the values to add to the table
Additions = tuple[Sequence[Column], ColumnValues]  # the columns list every category among those values


def widened(
    ensemble: ImportedEnsemble, table: Table, threat: Threat, convert: Callable[[Any], Any], has_no_limit: bool = False
) -> tuple[ImportedEnsemble, Table]:
    """The ensemble and the table as it reads them. `convert` makes an ensemble for a table of the user's kind."""
    also, shown = table.frame.columns[len(ensemble.columns) :], table
    if has_no_limit:
        _refuse_mixed(table, threat)
        _refuse_endless(table, threat.movable(table))
    # The rows of each round are kept for the next. The second pass adds what only the first ensemble had allowed.
    for find in (_named_categories, _special_values, _reachable_values) * 2:
        columns, cells = find(ensemble, table, threat)
        if cells := {j: values for j, values in cells.items() if len(values)}:
            wider = tuple(columns[j] if j in cells else column for j, column in enumerate(shown.columns))
            ensemble = convert(X := _with_rows(replace(shown, columns=wider), cells).to_native())
            table, shown = ensemble.read(table.source, also), ensemble.read(X, also)
        elif find is _reachable_values and shown is table:
            break
    return ensemble, _with_unseen_categories(ensemble, table, threat)


def _with_rows(table: Table, cells: ColumnValues) -> Table:
    """The table, and then copies of its first row that have these values."""
    added = np.repeat(table.values[:1], max(map(len, cells.values())), axis=0)
    for j, values in cells.items():
        added[: len(values), j] = values
    return table.without_exclusions().extended(added)


def _accepted(ensemble: ImportedEnsemble, table: Table, j: int, values: np.ndarray) -> np.ndarray:
    """Those of the values that the model takes in column j. It refuses a whole table at a time, so they are halved."""
    predictor = ensemble.predictor
    if not len(values) or predictor.accepts(predictor.input_for(_with_rows(table.take(slice(1)), {j: values}))):
        return values
    halves = np.array_split(values, 2) if len(values) > 1 else []
    return np.concatenate([values[:0], *(_accepted(ensemble, table, j, half) for half in halves)])


def _named_categories(ensemble: ImportedEnsemble, table: Table, threat: Threat) -> Additions:
    """The categories that the threat names, and the model or the dtype knows, but none of these rows has."""
    seen = ensemble.predictor.seen
    if not ((seen or ensemble.predictor.is_pipeline) and (named := _named(ensemble, table, threat))):
        return table.columns, {}
    names = [column.name for column in ensemble.predictor.columns]
    known = [(j, c) for j, c in named if c in seen.get(names[j], ()) or _is_in_dtype(table, j, c)]
    wider, cells = _with_categories(table, known), {}
    for j, (old, new) in enumerate(zip(table.columns, wider.columns, strict=True)):
        cells[j] = _accepted(ensemble, wider, j, np.arange(len(old.categories or ()), len(new.categories or ())))
    return wider.columns, cells


def _with_unseen_categories(ensemble: ImportedEnsemble, table: Table, threat: Threat) -> Table:
    """A category that the dtype lists is no misspelling, even if it is too rare for the training rows to have had it.

    Trees that do not depend on the table need no new conversion: they have one way for all that they have not seen.
    """
    if ensemble.predictor.seen or ensemble.predictor.is_pipeline:
        return table
    named = _named(ensemble, table, threat)
    known = [(j, c) for j, c in named if table.columns[j].allows_unseen and _is_in_dtype(table, j, c)]
    return _with_categories(table, known)


def _with_categories(table: Table, added: Sequence[tuple[int, Any]]) -> Table:
    """The table, with each of these categories listed last in its column."""
    columns = list(table.columns)
    for j, category in added:
        columns[j] = replace(columns[j], categories=(*(columns[j].categories or ()), category))
    return replace(table, columns=tuple(columns))


def _named(ensemble: ImportedEnsemble, table: Table, threat: Threat) -> list[tuple[int, Any]]:
    """Each of the model's columns with each category that the threat names, and that the table does not list there."""
    named = {}
    for name, category in threat.categories():
        with suppress(ValueError):  # a fault in the threat is reported later
            known = table.columns[j := position(table, name)].categories
            if known is not None and j < len(ensemble.columns) and isinstance(category, str | int):
                named[j, category] = category not in known
    return [pair for pair, is_new in named.items() if is_new]


def _is_in_dtype(table: Table, j: int, category: Any) -> bool:
    return category in getattr(table.dtypes[j], "categories", ())


def _special_values(ensemble: ImportedEnsemble, table: Table, threat: Threat) -> Additions:
    """The NaNs and infinities that a Pipeline accepts in a derived column. Dividing by zero can make those."""
    cells = {}
    for j in threat.derived_columns(table) if ensemble.predictor.is_pipeline else ():
        if j < len(ensemble.columns) and table.is_quantity[j]:
            column, dtype = table.columns[j], table.dtypes[j]
            values = [np.nan] * (not column.allows_missing and (dtype.kind == "f" or not isinstance(dtype, np.dtype)))
            values += [np.inf, -np.inf] * (not column.allows_infinite and dtype.kind == "f")
            cells[j] = _accepted(ensemble, table, j, np.array(values))
    return table.columns, cells


def _reachable_values(ensemble: ImportedEnsemble, table: Table, threat: Threat) -> Additions:
    """Every value that the threat can give a column whose trees are right only for listed values."""
    _refuse_mixed(table, threat)
    is_listed = np.array([column.is_listed for column in table.columns])
    if not is_listed.any():
        return table.columns, {}
    cells, allowed = {}, threat.allowed_moves(table)
    for j in np.flatnonzero(is_listed).tolist():
        if any(
            variable.is_endless(j) for variable in moves_of_column(allowed, j).variables(table) if j in variable.columns
        ):
            _refuse_endless(table, np.arange(len(table.columns)) == j)
        if not len(kept := np.flatnonzero(_reachable_counts(table, allowed, j) <= MAX_LISTED)):
            continue  # `mark_unlisted_values` leaves such rows unknown
        if len(values := values_in_reach(allowed.of_rows(kept), table.take(kept), j, MAX_LISTED)) > MAX_LISTED:
            raise ValueError(_too_many(table, j, ", or pass fewer rows"))
        is_new = table.is_excluded(values[:, None], [j])[:, 0]
        if len(new := _accepted(ensemble, table, j, values[is_new])):
            cells[j] = np.append(values[~is_new], new)
    return table.columns, cells


def _reachable_counts(table: Table, allowed: AllowedMoves, j: int) -> np.ndarray:
    """The most values that each row can give a column of whole numbers or of steps."""
    counts = (
        variable.count_states(table.values, None)
        for variable in moves_of_column(allowed, j).variables(table)
        if j in variable.columns
    )
    return np.asarray(np.max([np.ones(len(table)), *counts], axis=0))


def mark_unlisted_values(table: Table, allowed: AllowedMoves) -> AllowedMoves:
    """Mark the rows that can reach too many values for the trees to have been made right for all of them."""
    for j in (j for j, column in enumerate(table.columns) if column.is_listed):
        allowed = allowed.marked_incomplete(_reachable_counts(table, allowed, j) > MAX_LISTED, _too_many(table, j, ""))
    return allowed


def mark_huge_values(ensemble: Ensemble, table: Table, allowed: AllowedMoves) -> AllowedMoves:
    """Mark the rows that come near the end of the range in which a pipeline's steps have been followed."""
    if not (isinstance(ensemble, ImportedEnsemble) and ensemble.predictor.is_pipeline):
        return allowed
    if large := sorted(table.whole_numbers().keys() & set(ensemble.formula_columns)):
        reason = f"Column {table.frame.columns[large[0]]!r} holds integers beyond 2**52, which a formula would round."
        allowed = allowed.marked_incomplete(allowed.can_move(table.values), reason)
    ends = abs(np.array([table.values, allowed.low, allowed.high])[..., : len(ensemble.columns)])
    if not (is_far := ((ends > FAR) & (ends < np.inf)).any(axis=(0, 2))).any():
        return allowed
    reason = f"The row has or can reach a number beyond ±{FAR:g}, which is the limit for a model with steps."
    return allowed.marked_incomplete(is_far & allowed.can_move(table.values), reason)


def _refuse_mixed(table: Table, threat: Threat) -> None:
    """Refuse if a column can move that a step without a formula mixes with others."""
    mixed = [j for j, column in enumerate(table.columns) if column.mixed_by]
    for j in np.intersect1d(mixed, np.flatnonzero(threat.movable(table))).tolist() if mixed else ():
        raise UnsupportedModelError(
            f"{table.columns[j].mixed_by}, and the threat can move column {table.frame.columns[j]!r}, which goes into "
            "that. Keep such columns from moving. Verify the rest of the pipeline on that step's output, if they have "
            "to move. An attack that only queries the model, such as Cheng or Papernot, takes any threat, but proves "
            "nothing."
        )


def _refuse_endless(table: Table, moves: np.ndarray) -> None:
    """Refuse if a column that `moves` over endlessly many values has trees that are right only for listed ones."""
    for j in (j for j in np.flatnonzero(moves) if table.columns[j].is_listed):
        cause = "is not known to be monotone" + ", or has no formula" * table.columns[j].is_combined
        raise ValueError(
            f"Column {table.frame.columns[j]!r} goes through a step that {cause}, so each value that it can reach has "
            "to be tried. Give it whole numbers in a bounded range, or in Changes a `step` or a `to`, or keep it from "
            "moving."
        )


def _too_many(table: Table, j: int, or_else: str) -> str:
    return (
        f"Column {table.frame.columns[j]!r} goes through a step that is not known to be monotone, and can reach over "
        f"{MAX_LISTED:,} values, each of which has to be tried. Give it a larger `step`{or_else}."
    )

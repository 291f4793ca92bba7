"""Writing out the groups of `AllowedMoves` as choices: for a search, a block of rows at a time, or as a box."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from treeproof._support.arrays import runs
from treeproof.tables.table import Table
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.partitions import representatives
from treeproof.threats.moves.variables import BARRED, Choices, Partition, Unlisted
from treeproof.threats.ties.gathering import extremes

STATES_AT_ONCE = 1_000_000  # which bounds the memory that listing takes, however many rows there are
FEW_STATES = 10_000  # of one row's tied columns, up to which a box around them, or a draw, comes from their list


def row_blocks(allowed: AllowedMoves, table: Table, partitions: Sequence[Partition] | None) -> Iterator[np.ndarray]:
    """The rows' positions, in runs whose groups have about `STATES_AT_ONCE` states between them."""
    counts = sum((group.count_states(table.values, partitions) for group in allowed.groups), np.zeros(len(table)))
    block = np.cumsum(counts) // STATES_AT_ONCE
    yield from np.split(np.arange(len(table)), np.flatnonzero(np.diff(block)) + 1)


def listed(allowed: AllowedMoves, table: Table, partitions: Sequence[Partition] | None) -> AllowedMoves:
    """The same moves without groups. With partitions, those keep only their cheapest states in each class."""
    if not allowed.groups:
        return allowed
    choices = []
    for group in allowed.groups:
        choice, reasons = group.choices(table.values, partitions, allowed.budget, allowed.max_changes)
        choices.append(choice)
        allowed = allowed.marked_incomplete(reasons != "", reasons) if group.is_tied else allowed
    can_change = np.ones(len(table), bool)  # a row that cannot mend a broken condition can change nothing
    for choice in choices:
        can_change &= np.bincount(choice.rows, choice.counts(table.values) < BARRED) > 0
    kept, cap = [], allowed.max_changes
    for group, choice in (
        (group, choice) for group, choice in zip(allowed.groups, choices, strict=True) if group.columns
    ):
        changes, is_own = choice.counts(table.values), np.diff(choice.rows, prepend=-1) > 0
        changes = np.where(can_change[choice.rows], changes, 0)
        choice = choice._replace(changes=changes).take(is_own | (can_change[choice.rows] & (changes <= cap)))
        kept.append(representatives(table, choice, partitions) if group.is_tied and partitions else choice)
    if any((choice.counts(table.values) == BARRED).any() for choice in kept):
        cap = min(cap, len(table.columns))  # the cap is what rules out a BARRED state, and this one no other
    return allowed._replace(groups=(), choices=[*allowed.choices, *kept], max_changes=cap)


def enclosed(allowed: AllowedMoves, table: Table) -> AllowedMoves:
    """A box around each row's groups, in which every column has only its extreme values, or all of its categories.

    The budget and the cap still hold within a group, and no longer between groups. Around tied columns with many
    states, the box comes from intervals, and so may be wider than it need be.
    """
    groups = [group for group in allowed.groups if group.columns and allowed.max_changes]
    choices = [*allowed.choices, *(group.ends(table.values) for group in groups if not group.is_tied)]
    for group in (group for group in groups if group.is_tied):
        alone = allowed._replace(groups=[group])
        if not has_few_states(group, table):
            choices += extremes(alone, table)
            continue
        parts, reasons = [], np.full(len(table), "", object)
        for rows in row_blocks(alone, table, None):
            states, reasons[rows] = group.choices(table.values[rows], None, allowed.budget, allowed.max_changes)
            states = states._replace(rows=rows[states.rows])
            parts.append([_extremes(states, k, table.is_quantity[j]) for k, j in enumerate(group.columns)])
        allowed = allowed.marked_incomplete(reasons != "", reasons)
        for j, pieces in zip(group.columns, zip(*parts, strict=True), strict=True):
            rows, values = map(np.concatenate, zip(*pieces, strict=True))
            choices.append(Choices((j,), rows, values[:, None], np.zeros(len(rows))))
    return allowed._replace(groups=(), choices=choices)


def has_few_states(group: Unlisted, table: Table) -> bool:
    return not any(map(group.is_endless, group.columns)) and group.count_states(table.values, None).max() <= FEW_STATES


def _extremes(states: Choices, k: int, is_quantity: bool) -> tuple[np.ndarray, np.ndarray]:
    """The rows and values that mark out one column: each row's least, greatest and missing value, or all categories."""
    rows, values = states.rows, states.values[:, k]
    if not is_quantity:
        _, first = np.unique(np.column_stack([rows, np.nan_to_num(values, nan=-np.inf)]), axis=0, return_index=True)
        return rows[first], values[first]
    first = np.flatnonzero(np.diff(rows, prepend=-1))
    ends = [function.reduceat(values, first) for function in (np.fmin, np.fmax, np.maximum)]  # the last keeps a NaN
    return np.repeat(rows[first], len(ends)), np.column_stack(ends).ravel()


def blocks_for_search(
    allowed: AllowedMoves, table: Table, partitions: Sequence[Partition] | None, read: Collection[int]
) -> Iterator[tuple[np.ndarray, Table, AllowedMoves, AllowedMoves]]:
    """Runs of rows, each with its table, its moves, and those again with the columns that stand alone listed.

    Tied columns stay as groups, and so do those that the model's formulas `read`.
    """
    alone = [group for group in allowed.groups if not (group.is_tied or group.columns[0] in read)]
    tied = [group for group in allowed.groups if all(group is not other for other in alone)]
    for rows in row_blocks(allowed._replace(groups=alone), table, partitions):
        part, moves = table.take(rows), allowed.of_rows(rows)
        yield rows, part, moves, listed(moves._replace(groups=alone), part, partitions)._replace(groups=tied)


def moves_of_column(allowed: AllowedMoves, j: int) -> AllowedMoves:
    """Only the group that gives a column its values. A column that a formula merely reads is taken on its own."""
    groups = [part for group in allowed.groups for part in ([group] if j in group.derived_columns else group.apart())]
    return allowed._replace(groups=[group for group in groups if j in group.columns])


def values_in_reach(allowed: AllowedMoves, table: Table, j: int, limit: int) -> np.ndarray:
    """The finite values that some row can give a column that is not endless. Past `limit`, it gives up on the rest."""
    rows = np.flatnonzero(allowed.low[:, j] < allowed.high[:, j])
    order = rows[np.argsort(allowed.low[rows, j])]
    low, high = allowed.low[order, j], np.maximum.accumulate(allowed.high[order, j])
    low = np.maximum(low, np.append(-np.inf, high[:-1] + 1))  # without what the ranges before it have covered
    sizes = np.diff(np.cumsum(high - low + 1).clip(max=limit + 1), prepend=0)
    values = runs(low.astype(np.int64), sizes.astype(np.int64))[1].astype(np.float64)
    allowed = moves_of_column(allowed, j)
    for rows in row_blocks(allowed, table, None):
        for choice in listed(allowed.of_rows(rows), table.take(rows), None).choices if len(values) <= limit else ():
            if j in choice.columns:
                values = np.union1d(values, choice.values[:, choice.columns.index(j)])
    return values[np.isfinite(values)]

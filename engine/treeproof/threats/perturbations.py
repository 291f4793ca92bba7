"""Every row that an attacker can make. They are counted first, so that too many are refused before any is made.

To save memory, a perturbation is stored as one small index for each group of columns that move together.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from treeproof._support.arrays import runs
from treeproof._support.compiled import compiled
from treeproof._support.threads import interruptible
from treeproof.tables.table import Table
from treeproof.threats.base import Threat
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.listing import listed, row_blocks
from treeproof.threats.moves.partitions import crossings, representatives
from treeproof.threats.moves.variables import BARRED, ROUNDING, Choices, Partition, Range

MAX_PERTURBATIONS = 50_000_000
MAX_PER_ROW = 1_000_000
MAX_CROSSINGS = 10_000_000  # thresholds within a ball's or a box's reach, over all rows and columns
_MAX_KINDS = 1000  # of row to count exactly for the error message, once it is clear that there are too many
_ENDLESS = "A ball or a range has endless perturbations; they need thresholds to be listed."
_BLOCK = 65_536  # perturbations written out in one compiled call, since Ctrl-C is seen only between calls


class Perturbations(NamedTuple):
    """Row i's perturbations are those from `start[i]` up to `start[i + 1]`. The first is the row itself.

    Perturbation p puts the columns of group g in their state `first[g, i] + picks[g, p]`.
    """

    originals: np.ndarray
    start: np.ndarray
    picks: np.ndarray  # (groups, perturbations)
    first: np.ndarray  # (groups, rows + 1)
    group: np.ndarray  # of each column, or -1 if it stays
    offset: np.ndarray  # in state s, column j has the value options[offset[j] + s]
    options: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.start)

    def values(self, which: np.ndarray | None = None) -> np.ndarray:
        """Some perturbations, or all, written out as in `Table.values`."""
        which = np.arange(self.start[-1]) if which is None else which
        values = np.empty((len(which), len(self.group)))
        for first in range(0, len(which), _BLOCK):
            some = which[first : first + _BLOCK]
            _write(self, some, np.searchsorted(self.start, some, side="right") - 1, values[first:])
        return values


class _Limits(NamedTuple):
    """What each state costs and how many changes it is, and the most that a row may have of each."""

    cost: np.ndarray
    changes: np.ndarray
    budget: float
    cap: float


def perturb(
    threat: Threat,
    table: Table,
    attacks: np.ndarray | None = None,
    partitions: Sequence[Partition] | None = None,
) -> Perturbations:
    """What the rows marked in `attacks` can become. With `partitions`, one row for each equivalence class."""
    attacks = np.ones(len(table), bool) if attacks is None else attacks
    choices, budget, cap = _choices(threat, table, attacks, partitions)
    first = np.zeros((len(choices), len(table) + 1), np.int64)
    group, offset = np.full(len(table.columns), -1), np.zeros(len(table.columns), np.int64)
    options, n_states, n_options = [np.empty(0)], 0, 0
    for g, choice in enumerate(choices):
        first[g] = n_states + np.searchsorted(choice.rows, np.arange(len(table) + 1))
        for j, values in zip(choice.columns, choice.values.T, strict=True):
            group[j], offset[j] = g, n_options - n_states
            options.append(values)
            n_options += len(values)
        n_states += len(choice.rows)
    cost = np.concatenate([np.empty(0), *(choice.cost for choice in choices)])
    changes = np.concatenate([np.empty(0, np.int64), *(choice.counts(table.values) for choice in choices)])
    is_barred = changes[first[:, :-1]] == BARRED  # a row's own state, which is listed like any other and then left out
    limits = _Limits(cost, changes % BARRED, budget, cap)
    start = np.append(0, np.cumsum(_count(first, limits)))
    picks = np.zeros((len(choices), start[-1]), np.min_scalar_type(np.diff(first).max(initial=1) - 1))
    interruptible(partial(_combine, first, limits, start, picks))
    if is_barred.any():
        kept = ~(np.repeat(is_barred, np.diff(start), axis=1) & (picks == 0)).any(axis=0)
        kept[start[:-1]] = True
        start, picks = np.append(0, np.cumsum(kept))[start], np.ascontiguousarray(picks[:, kept])
    return Perturbations(table.values, start, picks, first, group, offset, np.concatenate(options))


def _choices(
    threat: Threat, table: Table, attacks: np.ndarray, partitions: Sequence[Partition] | None
) -> tuple[list[Choices], float, float]:
    """The states of each group of columns that can move, for all rows, cheapest first, and the budget and the cap."""
    movers, others = np.flatnonzero(attacks), np.flatnonzero(~attacks)
    if not len(movers):
        return [], math.inf, math.inf
    part = table.take(movers)
    allowed = threat.allowed_moves(part).require_complete()
    allowed = _without_groups(part, allowed, partitions)
    budget = allowed.budget * (1 + ROUNDING)
    choices = []
    for choice in (*allowed.choices, *_ranges(part, allowed, partitions)):
        rows = np.append(movers[choice.rows], others)
        values = np.vstack([choice.values, table.values[:, choice.columns][others]])
        cost = np.append(choice.cost, np.zeros(len(others)))
        changes = None if choice.changes is None else np.append(choice.changes, np.zeros_like(others))
        affordable = Choices(choice.columns, rows, values, cost, None, changes).take(cost <= budget)
        choices.append(representatives(table, affordable, partitions))
    return [choice for choice in choices if len(choice.rows) > len(table)], budget, float(allowed.max_changes)


def _without_groups(table: Table, allowed: AllowedMoves, partitions: Sequence[Partition] | None) -> AllowedMoves:
    """List the groups, a block of rows at a time, since partitions may leave only a few of their states."""
    if not allowed.groups:
        return allowed
    if partitions is None and any(group.is_endless(j) for group in allowed.groups for j in group.columns):
        raise ValueError(_ENDLESS)
    too_many = f"The threat gives these {len(table):,} rows more than the limit of {MAX_CROSSINGS:,} values to take."
    if max(group.count_states(table.values, partitions).max() for group in allowed.groups) > MAX_CROSSINGS:
        raise ValueError(too_many)
    blocks, total, cap = [], 0, allowed.max_changes
    for rows in row_blocks(allowed, table, partitions):
        block = listed(allowed.of_rows(rows), table.take(rows), partitions).require_complete()
        total, cap = total + sum(len(choice.rows) for choice in block.choices), min(cap, block.max_changes)
        if total > MAX_CROSSINGS:
            raise ValueError(too_many)
        blocks.append([choice._replace(rows=rows[choice.rows]) for choice in block.choices])
    return allowed._replace(groups=(), choices=list(map(_joined, zip(*blocks, strict=True))), max_changes=cap)


def _joined(parts: Sequence[Choices]) -> Choices:
    columns, rows, values, cost, _, changes = zip(*parts, strict=True)
    return Choices(columns[0], np.hstack(rows), np.vstack(values), np.hstack(cost), None, np.hstack(changes))


def _ranges(table: Table, allowed: AllowedMoves, partitions: Sequence[Partition] | None) -> list[Choices]:
    """The columns that move within a range, as choices of one value for each equivalence class."""
    if not (ranges := [variable for variable in allowed.variables(table) if isinstance(variable, Range)]):
        return []
    if partitions is None:
        raise ValueError(_ENDLESS)
    crossed = sum((variable.count_states(table.values, partitions) - 1).sum() for variable in ranges)
    if crossed > MAX_CROSSINGS:
        raise ValueError(
            f"These rows have at least {crossed:,} perturbations of one column each; the limit is {MAX_CROSSINGS:,}."
        )
    return [crossings(table, allowed, j, partitions[j]) for variable in ranges for j in variable.columns]


def _count(first: np.ndarray, limits: _Limits) -> np.ndarray:
    """How many perturbations each row can afford, without making any. Refuses past the limits."""
    with np.errstate(over="ignore"):
        counts = np.diff(first).prod(axis=0, dtype=float)
    # Only rows that cannot afford everything at once need more than a product.
    cost, changes, budget, cap = limits
    left = np.full(len(counts), budget)
    for ends in first[:, 1:]:
        left -= cost[ends - 1]
    tight = np.flatnonzero((left < 0) | (cap < math.inf))
    counts[tight], exact = 1, True
    known: dict[tuple[bytes, ...], float] = {}
    total = counts.sum()
    for i, bounds in zip(tight, np.stack([first[:, tight].T, first[:, tight + 1].T], axis=2), strict=True):
        lists = [(cost[low:high], changes[low:high] * (cap < math.inf)) for low, high in bounds.tolist()]
        key = tuple(part.tobytes() for parts in lists for part in parts)
        if key not in known:
            if not exact or (total > MAX_PERTURBATIONS and len(known) > _MAX_KINDS):
                exact = False
                break
            known[key], exact = _affordable(lists, budget, cap)
        counts[i] = known[key]
        total += counts[i] - 1
    if total > MAX_PERTURBATIONS or counts.max() > MAX_PER_ROW:
        raise ValueError(
            f"The threat gives these {len(counts):,} rows {'' if exact else 'at least '}{_format_count(total)} "
            f"perturbations, and one of them {_format_count(counts.max())}. The limits are {MAX_PERTURBATIONS:,} "
            f"and {MAX_PER_ROW:,}. Lower the budget or move fewer columns; verify and "
            "RobustBoostingClassifier list no perturbations."
        )
    return counts.astype(np.int64)


def _affordable(lists: Sequence[tuple[np.ndarray, np.ndarray]], budget: float, cap: float) -> tuple[float, bool]:
    """How many ways there are to take one state from each list within both limits, and whether that is exact.

    A list has the states' costs, which ascend, and their changes.
    """
    left, made = np.array([budget]), np.zeros(1)
    ways: np.ndarray = np.ones(1)
    for costs, changes in lists:
        sizes = np.where(made < cap, np.searchsorted(costs, left, side="right"), 1)
        if sizes.sum() > MAX_PER_ROW:
            return float((sizes * ways).sum()), False
        parent, pick = runs(np.zeros_like(sizes), sizes)
        fits = made[parent] + changes[pick] <= cap
        parent, pick = parent[fits], pick[fits]
        pairs = np.column_stack([left[parent] - costs[pick], made[parent] + changes[pick]])
        distinct, kind = np.unique(pairs.view(complex).ravel(), return_inverse=True)  # quicker than by rows
        left, made, ways = distinct.real, distinct.imag, np.bincount(kind, ways[parent])
    return float(ways.sum()), True


def _format_count(count: float) -> str:
    return f"{count:,.0f}" if count < 1e15 else f"{count:.3g}" if count < math.inf else "over 1e+308"


@compiled()
def _combine(first: np.ndarray, limits: _Limits, start: np.ndarray, picks: np.ndarray, clock: np.ndarray) -> None:
    """Fill `picks` with every combination of the groups' states that is within both limits, in odometer order."""
    groups, cost, changes = len(first), limits.cost, limits.changes
    left, changes_left = np.empty(groups + 1), np.empty(groups + 1)  # before paying for each group
    for i in range(len(start) - 1):
        if clock[0] == np.inf:
            return
        left[:], changes_left[:] = limits.budget, limits.cap
        for p in range(start[i] + 1, start[i + 1]):
            g = groups - 1
            state = first[g, i] + picks[g, p - 1] + 1
            while True:
                if state == first[g, i + 1] or cost[state] > left[g] or changes_left[g] == 0:
                    g -= 1
                    state = first[g, i] + picks[g, p - 1] + 1
                elif changes[state] > changes_left[g]:
                    state += 1
                else:
                    break
            for earlier in range(g):
                picks[earlier, p] = picks[earlier, p - 1]
            picks[g, p] = state - first[g, i]
            left[g + 1 :], changes_left[g + 1 :] = left[g] - cost[state], changes_left[g] - changes[state]


@compiled()
def _write(listed: Perturbations, which: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
    for k in range(len(which)):
        for j, g in enumerate(listed.group):
            if g < 0:
                values[k, j] = listed.originals[rows[k], j]
            else:
                state = listed.first[g, rows[k]] + listed.picks[g, which[k]]
                values[k, j] = listed.options[listed.offset[j] + state]

"""Random moves that a threat allows, drawn from the far edge of each row's reach.

A tree is fooled where a split passes through a row's reach, and the points that show such a split best lie on the edge.
"""

from collections.abc import Sequence

import numpy as np

from treeproof.tables.grids import FLOAT64
from treeproof.tables.table import Table
from treeproof.threats.base import Threat
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.listing import has_few_states, listed, row_blocks
from treeproof.threats.moves.variables import BARRED, ROUNDING, Choices, Unlisted

ROWS_AT_ONCE = 4096
BUDGET_SHARES = (0.75, 0.5, 0.25)  # that one column may also stop at, so that a draw can divide the budget


def draw_moves(threat: Threat, table: Table, attacks: np.ndarray, count: int, rng: np.random.Generator) -> Table:
    """Each row `count` times over, moved at random. A row that does not attack, or whose draw is not allowed, stays.

    The threat has to be `fixed_for` the whole table already.
    """
    copies = table.take(np.repeat(np.arange(len(table)), count))
    values, whole = copies.values.copy(), copies.whole_numbers()
    span = np.fmin.reduce(table.values), np.fmax.reduce(table.values)
    movers = np.flatnonzero(attacks)
    for chunk in (movers[first : first + ROWS_AT_ONCE] for first in range(0, len(movers), ROWS_AT_ONCE)):
        rows = table.take(chunk)
        moves = threat.allowed_moves(rows)
        few = _with_few_states(moves, rows)
        tied = few._replace(groups=[group for group in few.groups if group.is_tied])
        for some in row_blocks(tied, rows, None):
            part, allowed = rows.take(some), moves.of_rows(some)
            states = listed(_with_ends(threat, part, few.of_rows(some)), part, None)
            for at in (chunk[some] * count + k for k in range(count)):
                drawn = _in_ranges(part, allowed, table.values, span, rng)
                _choose_states(drawn, part.values, states, rng)
                drawn = allowed.followed(part.values, drawn)
                exact = states.whole_numbers(part, drawn)
                after = part.moved(drawn, exact)
                is_allowed = allowed.allows(part.values, after.values, part.moves(after) if exact else None)
                values[at[is_allowed]] = after.values[is_allowed]
                for j in whole:
                    whole[j][at[is_allowed]] = exact.get(j, drawn[:, j])[is_allowed]
    return copies.moved(values, whole)


def _with_few_states(allowed: AllowedMoves, table: Table) -> AllowedMoves:
    """Tied columns with many states are drawn one by one. A draw that then breaks a condition is not allowed."""
    groups: list[Unlisted] = []
    for group in allowed.groups:
        groups += group.apart() if group.is_tied and not has_few_states(group, table) else [group]
    return allowed._replace(groups=groups)


def _with_ends(threat: Threat, table: Table, allowed: AllowedMoves) -> AllowedMoves:
    """The same moves, where a column that stands alone has only its listed values and the ends of its range."""
    alone = [group for group in allowed.groups if not group.is_tied]
    if not alone:
        return allowed
    shares = BUDGET_SHARES if 0 < allowed.budget < np.inf else ()
    poorer = [
        group
        for share in shares
        for whole in threat.scaled(share).allowed_moves(table).groups
        for group in whole.apart()
    ]
    ends = [
        _merged([each.ends(table.values) for each in (group, *poorer) if each.columns == group.columns])
        for group in alone
    ]
    return allowed._replace(choices=[*allowed.choices, *ends], groups=[g for g in allowed.groups if g.is_tied])


def _merged(parts: Sequence[Choices]) -> Choices:
    """The distinct states among several lists for one column."""
    rows, values, cost = (np.concatenate([part[k] for part in parts]) for k in (1, 2, 3))  # type: ignore[misc]
    first = np.unique(np.column_stack([rows, np.nan_to_num(values, nan=-np.inf)]), axis=0, return_index=True)[1]
    return Choices(parts[0].columns, rows[first], values[first], cost[first])


def _in_ranges(
    table: Table, allowed: AllowedMoves, seen: np.ndarray, span: tuple[np.ndarray, ...], rng: np.random.Generator
) -> np.ndarray:
    """A corner of each row's box. Under a budget, some of the columns share it equally, and the others stay.

    No value leaves the `span` of its column, since a tree treats all values beyond that as it does the last.
    An L0 ball has no edge, so a column that it moves takes its value in another of the rows `seen`.
    """
    low, high, has_range = allowed.low, allowed.high, allowed.low < allowed.high
    if not has_range.any():
        return table.values.copy()
    if allowed.is_summed and allowed.budget < np.inf:
        # One column and all columns are both strong attacks, so their number is uniform on a logarithmic scale.
        n_free = has_range.sum(axis=1, keepdims=True)
        n_moved = np.floor((n_free + 1) ** rng.random(n_free.shape)) if allowed.power else np.floor(allowed.budget)
        is_moved = np.where(has_range, rng.random(low.shape), 1).argsort(axis=1).argsort(axis=1) < n_moved
        if not allowed.power:
            others = np.take_along_axis(seen, rng.integers(len(seen), size=low.shape), axis=0)
            return np.where(is_moved & has_range & np.isfinite(others), others, table.values)
        step = (allowed.budget / n_moved) ** (1 / allowed.power) * allowed.unit
        # A sum of floats may round away from the row, which would overspend.
        step = step - np.where(table.grid == FLOAT64, np.spacing(abs(np.nan_to_num(table.values))), 0)
        step = np.where(is_moved, step.clip(0), 0)
        nearer = table.reach(-step, step)
        low, high = np.fmax(low, nearer[0]), np.fmin(high, nearer[1])
    return np.where(rng.random(low.shape) < 0.5, low, high).clip(*span)


def _choose_states(drawn: np.ndarray, own: np.ndarray, allowed: AllowedMoves, rng: np.random.Generator) -> None:
    """Draw a state from each list, and write into `drawn`, in a random order, those that the row can still afford."""
    if not allowed.choices:
        return
    rows, picks, prices = np.arange(len(own)), [], []
    for choice in allowed.choices:
        first = np.searchsorted(choice.rows, np.arange(len(own) + 1))
        picks.append(choice.take(rng.integers(first[:-1], first[1:])))
        prices.append([picks[-1].cost, picks[-1].counts(own) % BARRED])
    price, is_kept = np.array(prices), np.zeros((len(picks), len(own)), bool)
    left = np.tile([allowed.budget * (1 + ROUNDING), allowed.max_changes], (len(own), 1))
    for turn in rng.random(is_kept.shape).argsort(axis=0):
        is_kept[turn, rows] = fits = (price[turn, :, rows] <= left).all(axis=1)
        left[fits] -= price[turn, :, rows][fits]
    for pick, kept in zip(picks, is_kept, strict=True):
        drawn[np.ix_(kept, np.array(pick.columns))] = pick.values[kept]

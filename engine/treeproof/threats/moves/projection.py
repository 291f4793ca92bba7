"""Pulling any point back to one that a threat allows, for the attacks that search without knowing the threat."""

from collections.abc import Callable

import numpy as np

from treeproof.tables.table import Table
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.variables import Choices, mismatch

HALVINGS = 12


def project(
    allowed: AllowedMoves, table: Table, own: np.ndarray, wanted: np.ndarray, units: np.ndarray, outward: bool = False
) -> np.ndarray:
    """For each of the rows `own`, an allowed point near the one that is `wanted`. It need not be the very nearest.

    Each column first takes its nearest allowed value. If that breaks a budget or a condition, either all moves
    are shortened or the smallest are left out, whichever changes less. `table` gives only the dtypes.
    With `outward`, a value between two allowed ones takes that which is further from the row.
    """
    points = _by_column(allowed, own, wanted, units, outward)
    if not len(rows := np.flatnonzero(~allowed.allows(own, points))):
        return points
    allowed, own, wanted = allowed.of_rows(rows), own[rows], points[rows]
    sizes = mismatch(own, wanted, own) / units
    sizes[:, allowed.derived] = 0
    rank, n_moved = (-sizes).argsort(axis=1, kind="stable").argsort(axis=1), (sizes > 0).sum(axis=1, keepdims=True)
    has_way = table.is_quantity & np.isfinite(own) & np.isfinite(wanted)

    def shortened(share: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            between = np.where(has_way, own + share * (wanted - own), np.where(share < 0.5, own, wanted))
        return _by_column(allowed, own, table.snapped(between), units)

    def thinned(share: np.ndarray) -> np.ndarray:
        return _by_column(allowed, own, np.where(rank < share * n_moved, wanted, own), units)

    first, second = (_furthest_allowed(allowed, own, path) for path in (shortened, thinned))
    first_off, second_off = (np.hypot.reduce(mismatch(own, z, wanted) / units, axis=1) for z in (first, second))
    points[rows] = np.where((first_off < second_off)[:, None], first, second)
    return points


def _furthest_allowed(allowed: AllowedMoves, own: np.ndarray, path: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Bisect a path that leads from each row, at 0, to a point that is not allowed, at 1."""
    best, low, high = own.copy(), np.zeros((len(own), 1)), np.ones((len(own), 1))
    for _ in range(HALVINGS):
        points = path(middle := (low + high) / 2)
        fits = allowed.allows(own, points)[:, None]
        best, low, high = np.where(fits, points, best), np.where(fits, middle, low), np.where(fits, high, middle)
    return best


def _by_column(
    allowed: AllowedMoves, own: np.ndarray, wanted: np.ndarray, units: np.ndarray, outward: bool = False
) -> np.ndarray:
    points = np.where(np.isfinite(own) & ~np.isnan(wanted), wanted.clip(allowed.low, allowed.high), own)
    for choice in allowed.choices:
        points[:, choice.columns] = _nearest_states(choice, own, wanted, units, outward)
    for group in allowed.groups:
        for j, values in group.nearest(own, wanted, outward).items():
            points[:, j] = values
    return allowed.followed(own, points)


def _nearest_states(
    choice: Choices, own: np.ndarray, wanted: np.ndarray, units: np.ndarray, outward: bool
) -> np.ndarray:
    own, wanted = (values[:, choice.columns][choice.rows] for values in (own, wanted))
    off = (mismatch(own, choice.values, wanted, outward) / units[list(choice.columns)]).sum(axis=1)
    order = np.lexsort((choice.cost, off, choice.rows))
    return choice.values[order[np.flatnonzero(np.diff(choice.rows, prepend=-1))]]

"""Making witnesses easier to read: no needless change, no needlessly long move, and round numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from treeproof.exact.driver.blocks import Block
from treeproof.exact.kernel.layout import BEAT_ALL
from treeproof.model.ensemble import Ensemble
from treeproof.tables.decimals import DIGITS, NEARLY_ZERO, as_printed, tidy
from treeproof.tables.grids import WHOLE, round_nearest
from treeproof.tables.table import Table, same
from treeproof.threats.base import Threat
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.listing import blocks_for_search
from treeproof.threats.moves.metric import moves_between
from treeproof.threats.moves.partitions import column_classes, crossings, model_classes
from treeproof.threats.moves.variables import ROUNDING, Choices
from treeproof.threats.thinning import without_equivalent_categories

TRIED = 8  # shorter moves that are tried at a time, evenly spread, for each row and variable
# A tied column crosses no threshold of its own, so these shares of its move are tried. The last ends the search.
SHARES_KEPT = (1 / 64, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99)


Wins = Callable[[np.ndarray, np.ndarray], np.ndarray]  # whether each point is a witness for the row at that position


def simplified(ensemble: Ensemble, block: Block, witnesses: np.ndarray) -> np.ndarray:
    """Plainer witnesses for a block's rows, at no more cost. A row without a witness stays as it is."""
    if not len(rows := np.flatnonzero(~same(witnesses, block.table.values).all(axis=1))):
        return witnesses
    moves, wins = (block.allowed.of_rows(rows), block.listed.of_rows(rows)), partial(_wins, ensemble, block.tasks[rows])
    work, witnesses = _Simplifier(ensemble, block.table.take(rows), *moves, witnesses[rows], wins), witnesses.copy()
    witnesses[rows] = work.simplify(block.clock)
    return witnesses


def readable_witnesses(
    ensemble: Ensemble, table: Table, threat: Threat, witnesses: np.ndarray, accepts: Wins, *, rounds: bool = False
) -> np.ndarray:
    """Undo each change that a witness does not need. With `rounds`, also round its fractions, at any cost.

    `accepts(rows, answers)` says whether those answers of the model would still do for the rows at those positions.
    """
    threat = without_equivalent_categories(ensemble, table, threat.in_name_order())
    allowed, values = threat.allowed_moves(table), witnesses.copy()
    partitions = None if allowed.is_listed else model_classes(ensemble, table)
    for rows, part, moves, listed in blocks_for_search(allowed, table, partitions, ensemble.formula_columns):

        def wins(some: np.ndarray, points: np.ndarray, rows: np.ndarray = rows) -> np.ndarray:
            return accepts(rows[some], ensemble.predict_encoded(points))

        work = _Simplifier(ensemble, part, moves, listed, values[rows], wins)
        while work.improve(drops=True):
            pass
        if rounds:
            work.round(at_any_cost=True)
        values[rows] = np.where(moves.allows(part.values, work.values)[:, None], work.values, values[rows])
    is_confirmed = accepts(np.arange(len(table)), ensemble.predict_original(table.moved(values)))
    return np.where(is_confirmed[:, None], values, witnesses)


def brought_near(ensemble: Ensemble, table: Table, points: np.ndarray, is_witness: Wins) -> np.ndarray:
    """Witnesses that may be anywhere, each brought as near to its row as it can stay one, and then rounded."""
    anywhere = np.full(table.values.shape, np.inf)
    allowed = AllowedMoves(-anywhere, anywhere, np.ones(len(table.columns)), power=0.0)
    return _Simplifier(ensemble, table, allowed, allowed, points.copy(), is_witness).simplify(np.zeros(1))


def _wins(ensemble: Ensemble, tasks: np.ndarray, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Whether each point is a witness for its row, by the trees, with the lead that its task asks for."""
    tasks, scores, each = tasks[rows], ensemble.scores(points), np.arange(len(rows))
    top, is_goal = np.argmax(scores / ensemble.trees.divisor, axis=1), tasks["aim"] == BEAT_ALL
    beaten = np.where(is_goal, np.sort(scores)[:, -2], scores[each, tasks["own"]])
    is_clear = (tasks["lead"] == 0) | (scores[each, top] - beaten >= tasks["lead"])
    return np.asarray(np.where(is_goal, top == tasks["target"], top != tasks["own"]) & is_clear)


@dataclass
class _Simplifier:
    """The witnesses, in `values`, of rows that all have one. `listed` is `allowed` as the search has it."""

    ensemble: Ensemble
    table: Table
    allowed: AllowedMoves
    listed: AllowedMoves
    values: np.ndarray
    is_witness: Wins

    def __post_init__(self) -> None:
        self.before, (n_rows, n_columns) = self.table.values, self.values.shape
        self.is_own_move = ~np.isin(np.arange(n_columns), self.allowed.derived)
        self.spent = [choice.cost_of(self.values) for choice in self.listed.choices]  # by each row, on each variable
        # For dropping and for shortening: the rows in which something has changed since that was last tried.
        self.is_stale = {drops: np.ones(n_rows, bool) for drops in (True, False)}

    def wins(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        if not len(rows):  # a library's own link may refuse an empty table
            return np.zeros(0, bool)
        formulas, is_excluded = self.ensemble.trees.formulas, self.table.is_excluded(points).any(axis=1)
        return np.asarray(
            self.is_witness(rows, points) & ~is_excluded & (formulas.accepts(points) if formulas else True)
        )

    def simplify(self, clock: np.ndarray) -> np.ndarray:
        # Each step can make room for another, since a model need not be monotone.
        while clock[0] < np.inf and (self.improve(drops=True) or self.improve(drops=False)):
            pass
        self.round()
        while self.improve(drops=True):
            self.round()
        return self.values

    def improve(self, *, drops: bool) -> bool:
        """Give each variable in turn a state of fewer changes, or else a shorter move. False if none has one."""
        is_stale, self.is_stale[drops] = self.is_stale[drops], np.zeros(len(self.values), bool)
        changed = ~same(self.values, self.before) & is_stale[:, None]
        for choice, spent in zip(self.listed.choices, self.spent, strict=True):
            is_candidate = changed[:, choice.columns].any(axis=1)[choice.rows] & (choice.cost <= spent[choice.rows])
            taken = self._take_best(choice.take(is_candidate), drops)
            spent[taken.rows], changed[:, choice.columns] = taken.cost, False
        for j in self.listed.unlisted_columns:
            if self.is_own_move[j]:
                self._improve_tied(j, np.flatnonzero(changed[:, j]), drops)
            changed[:, j] = False
        for j in np.flatnonzero(changed.any(axis=0)).tolist():  # the columns that move in a range
            self._take_best(self._ways_back(j, np.flatnonzero(changed[:, j]), drops), drops)
        return bool(self.is_stale[drops].any())

    def _improve_tied(self, j: int, rows: np.ndarray, drops: bool) -> None:
        """Take back a tied column's move, alone or with all that it is tied to, or else a part of that move."""
        is_moved = ~same(self.values[rows, j], self.before[rows, j])
        rows = rows[is_moved & (drops or (self.table.is_quantity[j] & np.isfinite(self.before[rows, j])))]
        owner = np.repeat(rows, 2 if drops else len(SHARES_KEPT))
        (alone, columns), own, points = self.listed.of_variable(j), self.before[owner], self.values[owner]
        if drops:
            points[::2, columns], points[:, j] = own[::2, columns], own[:, j]
        else:
            move, wanted = points[:, j] - own[:, j], points.copy()
            wanted[:, j] = round_nearest(own[:, j] + np.tile(SHARES_KEPT, len(rows)) * move, self.table.grid[j])
            points[:, j] = alone.nearest(j, own, wanted)
            share = (points[:, j] - own[:, j]) / move
            is_shorter = (share >= 0) & (share < 1) & (np.diff(points[:, j], prepend=np.nan) != 0)
            owner, own, points = owner[is_shorter], own[is_shorter], points[is_shorter]
        points = alone.followed(own, points)
        at = np.flatnonzero(self.wins(owner, points))
        allowed = self.allowed.of_rows(owner[at])
        limit = allowed.cost(own[at], self.values[owner[at]]) * (1 + ROUNDING)
        at = at[(allowed.cost(own[at], points[at]) <= limit) & (limit < np.inf)]
        at = at[np.diff(owner[at], prepend=-1) > 0]
        self.values[owner[at]] = points[at]
        self._mark(owner[at])

    def _ways_back(self, j: int, rows: np.ndarray, drops: bool) -> Choices:
        """Each row's own value in a column, or the nearest value of each class on its way from there."""
        if drops:
            return Choices((j,), rows, self.before[rows, j : j + 1], np.zeros(len(rows)))
        ends = self.before[rows], self.values[rows]
        between = self.listed._replace(low=np.minimum(*ends), high=np.maximum(*ends))
        found = crossings(self.table.take(rows), between, j, column_classes(self.ensemble, self.table, j))
        return found._replace(rows=rows[found.rows])

    def _take_best(self, states: Choices, drops: bool) -> Choices:
        """Move each row to the best of these states that is an improvement and still wins, and give those."""
        columns = np.array(states.columns)
        own, now = (cells[:, columns][states.rows] for cells in (self.before, self.values))
        counts, is_own_move = states.counts(self.before), self.is_own_move[columns]
        counts_now = (~same(own, now) & is_own_move).sum(axis=1)
        # The length of a state is the sum of its moves, each as a share of the present one. A fill cannot shorten.
        is_measured = is_own_move & self.table.is_quantity[columns] & np.isfinite(own) & (own != now)
        with np.errstate(all="ignore"):
            shares = np.where(is_measured, moves_between(own, states.values) / moves_between(own, now), 0)
        length = shares.sum(axis=1)
        if drops:
            at = np.flatnonzero(counts < counts_now)
        else:
            keeps_the_rest = (same(states.values, now) | is_measured | ~is_own_move).all(axis=1)
            is_shorter = (shares <= 1).all(axis=1) & (length < is_measured.sum(axis=1))
            at = np.flatnonzero((counts <= counts_now) & keeps_the_rest & is_shorter)
        at = at[np.lexsort((length[at], counts[at], states.rows[at]))]
        if not drops:
            at = at[_spread(states.rows[at])]
        points = self.values[states.rows[at]]
        points[:, columns] = states.values[at]
        at = at[self.wins(states.rows[at], points)]
        best = states.take(at[np.diff(states.rows[at], prepend=-1) > 0])
        self.values[np.ix_(best.rows, columns)] = best.values
        self._mark(best.rows)
        return best

    def round(self, at_any_cost: bool = False) -> None:
        """Give each number that has moved, and is not round yet, as few digits as it can have."""
        can_round = self.is_own_move & self.table.is_quantity & ~(at_any_cost & (self.table.grid == WHOLE))
        can_round[list(self.table.whole_numbers())] = False
        changed = ~same(self.values, self.before) & can_round & np.isfinite(self.values)
        changed[changed] = ~_is_round(self._printed(changed))
        if not changed.any():
            return
        spare = np.full(len(changed), np.inf if at_any_cost else 0.0)  # beyond what each variable costs now
        if not (at_any_cost or self.allowed.is_summed):  # then only the dearest column counts
            spare = self.allowed.cost(self.before, self.values)
        for j in np.flatnonzero(changed.any(axis=0)).tolist():
            rows, grid = np.flatnonzero(changed[:, j]), self.table.grid[j]
            tried = _rounder_values(self.before[rows, j], self.values[rows, j], grid)
            owner, k = np.nonzero(np.isfinite(tried))
            self._take_first(rows[owner], j, tried[owner, k], spare, at_any_cost)

    def _printed(self, cells: np.ndarray) -> np.ndarray:
        values, grids = self.values[cells], self.table.grid[np.nonzero(cells)[1]]
        for grid in set(grids.tolist()):
            values[grids == grid] = as_printed(values[grids == grid], grid)
        return values

    def _take_first(self, rows: np.ndarray, j: int, values: np.ndarray, spare: np.ndarray, at_any_cost: bool) -> None:
        """Give each row the first of its values that the threat allows at no more cost, and that still wins.

        A row's values are together, and the last of them is the one that it has.
        """
        (alone, columns), own, points = self.allowed.of_variable(j), self.before[rows], self.values[rows]
        points[:, j], is_last = values, np.diff(rows, append=-1) != 0
        points, moved = alone.followed(own, points), own.copy()
        moved[:, columns] = points[:, columns]
        cost = alone.of_rows(rows).cost(own, moved)
        limit = cost[is_last][np.cumsum(is_last) - is_last] * (1 + ROUNDING)
        at = np.flatnonzero((cost <= np.maximum(limit, spare[rows])) & (cost < np.inf) & ~is_last)
        at = at[self.wins(rows[at], points[at])]
        if at_any_cost or self.allowed.budget < np.inf:  # the other columns have to be paid for too
            at = at[self.allowed.of_rows(rows[at]).allows(own[at], points[at])] if len(at) else at
        at = at[np.diff(rows[at], prepend=-1) > 0]
        self.values[rows[at]] = points[at]
        self._mark(rows[at])

    def _mark(self, rows: np.ndarray) -> None:
        for is_stale in self.is_stale.values():
            is_stale[rows] = True


def _spread(rows: np.ndarray) -> np.ndarray:
    """Mark about `TRIED` entries of each run of equal rows, at even steps from its last one back."""
    first, stop = np.searchsorted(rows, rows, "left"), np.searchsorted(rows, rows, "right")
    position = np.arange(len(rows))
    return np.asarray((position == first) | ((stop - 1 - position) % -((first - stop) // TRIED) == 0))


def _rounder_values(own: np.ndarray, now: np.ndarray, grid: int) -> np.ndarray:
    """For each number, the multiples of ever smaller units on each side of it, then any NaNs, and lastly itself."""
    value = as_printed(now, grid)
    outward = np.where(np.isnan(own) | (value > own), 1, -1)[:, None, None]
    units = _coarsest_unit(np.where(np.isnan(own), 0, own), value)[:, None, None] / 10.0 ** np.arange(DIGITS)[:, None]
    units = np.maximum(units, 1) if grid == WHOLE else units
    inner = outward * np.floor(tidy(outward * value[:, None, None] / units))
    near = round_nearest(tidy((inner + outward * np.arange(2)) * units) + 0.0, grid).reshape(len(now), -1)
    near[np.logical_or.accumulate(near == now[:, None], axis=1)] = np.nan
    return np.column_stack([near, now])


def _is_round(values: np.ndarray) -> np.ndarray:
    """Whether each has at most three digits, as 52,500 does, and is not a library's stand-in for 0."""
    return np.array([float(f"{x:.3g}") == x and not 0 < abs(x) < NEARLY_ZERO for x in values.tolist()], bool)


def _coarsest_unit(own: np.ndarray, value: np.ndarray) -> np.ndarray:
    """The largest power of ten to round to. It leaves two digits, and more if the move is small beside the value.

    So 50,000 to 51,999.1 becomes 52,000, but the year 2015 to 2017 does not become 2100.
    """
    size = np.maximum(abs(own), abs(value))
    with np.errstate(divide="ignore", over="ignore"):
        of_size, of_move = np.floor(np.log10(size)), np.floor(np.log10(abs(value - own)))
    exponent = np.minimum(of_size - 1, np.maximum(of_move, np.minimum(0, of_size - 2)))
    return np.asarray(10.0 ** np.where(size < NEARLY_ZERO, 0, exponent))

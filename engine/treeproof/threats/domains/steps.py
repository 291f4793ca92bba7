"""Where a threat can take one column from anywhere in its span: from which class of values to which, at what cost."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from treeproof.model.ensemble import Ensemble
from treeproof.model.formulas import terms
from treeproof.model.formulas.terms import Term
from treeproof.tables.grids import FLOAT16, FLOAT64, LARGEST, next_above
from treeproof.tables.table import Table, same
from treeproof.threats.base import Threat
from treeproof.threats.domains.spans import Span
from treeproof.threats.moves.listing import listed
from treeproof.threats.moves.partitions import column_classes, crossings
from treeproof.threats.moves.variables import Partition

MAX_CLASSES = 512  # of one column's numbers. Past this, neighbouring classes are taken together.
MAX_STARTS, MAX_MOVES = 1_000_000, 10_000_000  # for a threat with steps to be tried from every whole number
MOVES_AT_ONCE = 1_000_000
FAR = 1e30  # beyond this lies only the end of an open range
N_LEVELS = 8  # of cost, in which a long list of steps is summed up


class Steps(NamedTuple):
    """For each two classes, the cheapest move from one to the other. Staying in a class is one of them."""

    start: np.ndarray
    end: np.ndarray
    cost: np.ndarray
    partition: Partition
    is_coarse: bool = False  # whether values of one class can differ to the model

    @property
    def moves(self) -> np.ndarray:
        return np.asarray(~same(self.start, self.end))

    def cheapest(self, partition: Partition) -> Self:
        """Only one step between any two classes of a partition."""
        start, end = partition.classes(self.start), partition.classes(self.end)
        order = np.lexsort((abs(self.start), self.cost, self.moves, end, start))
        at = order[(np.diff(start[order], prepend=-2) != 0) | (np.diff(end[order], prepend=-2) != 0)]
        return self._replace(start=self.start[at], end=self.end[at], cost=self.cost[at], partition=partition)

    def like(self, start: float, end: float) -> tuple[float, float]:
        """The step between the classes of two values, or those values if there is none."""
        wanted = self.partition.classes(np.array([[start], [end]]))
        at = np.flatnonzero((self.partition.classes(np.array([self.start, self.end])) == wanted).all(axis=0))
        return (self.start[at[0]], self.end[at[0]]) if len(at) else (start, end)

    def class_ends(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest number of each value's class, and NaN for a blank."""
        cuts, at = self.partition.thresholds, self.partition.classes(values)
        least = np.concatenate([[-np.inf], next_above(cuts, FLOAT64), [np.nan]])
        return least[at], np.append(cuts, [np.inf, np.nan])[at]

    def bands(self, start: Term, end: Term, level: Term, is_priced: bool) -> tuple[np.ndarray, list[Term]]:
        """Conditions that every step meets, once it has paid for a `level`, and the cost of each level.

        Level 0 stays in its class. At each of the others, a class reaches a range around all of its steps that cost
        less than the next level does.
        """
        costs, cuts = np.unique(self.cost[self.moves]), self.partition.thresholds
        costs = (
            costs[np.unique(np.linspace(0, len(costs), N_LEVELS, endpoint=False).astype(int))] if len(costs) else costs
        )
        classes, conditions = self.partition.classes(self.start), []
        stays_blank = terms.all_of([terms.call("isnan", start), terms.call("isnan", end)])
        for k, limit in list(enumerate([-np.inf, *costs[1:], np.inf]))[0 if is_priced else -1 :]:
            is_paid, (low, high) = ~self.moves | (self.cost < limit), np.full((2, len(cuts) + 2), np.nan)
            for ends, extreme, own in zip((low, high), (np.fmin, np.fmax), self.class_ends(self.end), strict=True):
                extreme.at(ends, classes[is_paid], own[is_paid])
            least, most = (terms.steps(start, cuts, ends[:-1], ends[-1]) for ends in (low, high))
            is_within = terms.all_of([terms.call("less_equal", least, end), terms.call("less_equal", end, most)])
            others = [stays_blank] * bool((classes < 0).any()) + [terms.call("less", k, level)] * bool(limit < np.inf)
            conditions.append(terms.any_of([is_within, *others]))
        return np.append(0.0, costs), conditions


def threat_steps(threat: Threat, table: Table, j: int, span: Span, ensemble: Ensemble, is_read: bool) -> Steps:
    """The steps that stay within the span. If a formula reads the column, its splits do not say what is alike."""
    threat, column = threat.of_column(table, j), table.of_columns([j]).take(slice(1))
    partition, is_coarse = _classes(table, j, span, column_classes(ensemble, table, j).thresholds, is_read)
    # The threat lists one value of each class, which has to be in the span if any is.
    gaps = np.reshape([*span.outside(), *table.columns[j].excluded], (-1, 2))
    finer = Partition(np.unique([*partition.thresholds, *-next_above(-gaps[:, 0], FLOAT64), *gaps[:, 1]]))
    own = np.append(*span.pieces(partition.thresholds, column.grid[0], column.columns[0]))
    found = Steps(own, own, np.zeros(len(own)), partition, is_coarse).cheapest(partition)
    for asked, starts, given in _questions(threat, column, span, partition, finer):
        for rows, ends, cost in _moves(asked, column, given, finer):
            is_in = span.holds(ends) & ~table.columns[j].excludes(ends) & ~same(ends, given[rows])
            start, end, cost = map(np.append, found[:3], (starts[rows[is_in]], ends[is_in], cost[is_in]))
            found = found._replace(start=start, end=end, cost=cost).cheapest(partition)
    return found


def _classes(table: Table, j: int, span: Span, thresholds: np.ndarray, is_read: bool) -> tuple[Partition, bool]:
    """Classes of the column's values, and whether the model can tell the values of one apart."""
    n_classes = span.size(table.grid[j]) if is_read else len(thresholds)
    if is_coarse := bool(table.is_quantity[j]) and n_classes > MAX_CLASSES:
        known = np.append(thresholds, [*table.values[:, j], span.low, span.high] if is_read else [])
        thresholds = np.quantile(known[np.isfinite(known)], np.linspace(0, 1, MAX_CLASSES), method="lower")
    elif is_read or not table.is_quantity[j]:
        thresholds = _every_value(span.without_blank())
    infinities = [-np.inf, LARGEST] * bool(np.isinf(span.points).any())  # each is a class of its own
    return Partition(np.unique([*thresholds, *infinities])), is_coarse


def _questions(
    threat: Threat, column: Table, span: Span, partition: Partition, finer: Partition
) -> list[tuple[Threat, np.ndarray, np.ndarray]]:
    """Threats to ask, each with starts whose moves cover all of the span's, and with those starts as it is given them.

    The ends of the classes serve, unless the threat moves in steps. It is then asked from every whole number, or else
    its steps are widened to ranges.
    """
    low, high = span.pieces(partition.thresholds, column.grid[0], column.columns[0])
    ends, size = np.append(low, high), span.size(column.grid[0])
    if not span.has_range or (widened := threat.without_steps(column)) is threat:
        return [(threat, ends, ends)]
    if size <= MAX_STARTS:
        owners = next(_moves(threat, column, ends[:: len(ends) // 64 + 1], finer))[0]
        if size * np.bincount(owners).mean() <= MAX_MOVES:
            every = _every_value(span)
            every = every[~column.columns[0].excludes(every)]
            return [(threat, every, every)]
    # Starting a little outside each class makes up for the rounding of a step.
    margin = abs(ends[abs(ends) < FAR]).max(initial=0) * (2.0**-8 if column.grid[0] == FLOAT16 else 2.0**-20)
    outside = column.snapped(np.append(low - margin, high + margin)[:, None])[:, 0]
    return [(threat, span.points, span.points), (widened, np.tile(ends, 2), np.append(ends, outside))]


def _every_value(span: Span) -> np.ndarray:
    return np.append(np.arange(span.high - span.low + 1) + span.low if span.has_range else [], span.points)


def _moves(threat: Threat, column: Table, starts: np.ndarray, partition: Partition) -> Iterator[tuple[np.ndarray, ...]]:
    """For blocks of the starts: whose each move is, where it ends and what it costs, with one or more in each class."""
    size = max(MOVES_AT_ONCE // (len(partition.thresholds) + 1), 65)
    for first in range(0, len(starts), size):
        values = starts[first : first + size, None]
        rows = column.without_exclusions().take(np.zeros(len(values), int)).moved(values)
        allowed = listed(threat.allowed_moves(rows), rows, [partition]).require_complete()
        choice = allowed.choices[0] if allowed.choices else crossings(rows, allowed, 0, partition)
        yield first + choice.rows, choice.values[:, 0], choice.cost

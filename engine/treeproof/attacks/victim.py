"""The model and the rows as an attack's search sees them, with its threat and its budget of queries."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from treeproof.attacks.black_box import BlackBox
from treeproof.model.ensemble import Ensemble
from treeproof.model.evaluation import probabilities
from treeproof.tables.table import Table, same
from treeproof.threats import Metric, Threat
from treeproof.threats.moves.allowed import AllowedMoves, unlimited_moves
from treeproof.threats.moves.listing import enclosed
from treeproof.threats.moves.projection import project

POINTS_AT_ONCE = 4096  # that are projected or checked together, since each needs a list of its row's moves
FAR_OUT = 1e15  # stands for an infinity, which models refuse; floats still count whole numbers exactly there


class Victim:
    """What `Attack.search` is given. Only `Attack.run` makes one.

    Rows and points are arrays of floats, in the model's order of columns. A category is a whole number, its code, and
    a missing value is NaN. A class is its position among the model's `classes_`.

    Attributes
    ----------
    values : ndarray of shape (rows, columns)
        The rows as they are.
    labels : ndarray
        The class that each row should leave, or reach if the attack is targeted.
    to_attack : ndarray
        The positions of the rows that may move and are not yet answered as the attacker wants.
    low, high : ndarray of shape (rows, columns)
        The least and the greatest value that each cell can take. Without a threat, they are infinite for a number.
    units : ndarray
        A size for the steps in each column: the attack's `scale`, or else the usual width of the threat's range, or
        else 1. It is 0 for categories and for the columns that cannot move.
    queries, queries_left : ndarray
        How many queries each row has used, and has left. Without a budget, infinitely many are left.
    ensemble : Ensemble or None
        The model's trees, if it has any. Reading them costs no query.
    """

    def __init__(
        self,
        model: Ensemble | BlackBox,
        table: Table,
        labels: np.ndarray,
        answers: np.ndarray,
        *,
        metric: Metric,
        threat: Threat | None,
        max_queries: int | None,
        is_targeted: bool,
    ) -> None:
        self._metric, self._max_queries = metric, max_queries
        self._model, self._answers, self.table = model, answers, table
        self.threat = threat and threat.fixed_for(table)
        self.ensemble = model if isinstance(model, Ensemble) else None
        self.values, self.labels = _read_only(table.values), _read_only(labels)
        self.queries: np.ndarray = np.zeros(len(table), np.int64)
        self._may_move = np.ones(len(table), bool)
        if threat is not None:
            self._may_move = threat.attackers(model.classes_[answers if is_targeted else labels], model.classes_)
        self.to_attack = np.flatnonzero(self._may_move & ((answers == labels) != is_targeted))

    @property
    def queries_left(self) -> np.ndarray:
        return (np.inf if self._max_queries is None else self._max_queries) - self.queries

    @property
    def low(self) -> np.ndarray:
        return self._box[0]

    @property
    def high(self) -> np.ndarray:
        return self._box[1]

    @cached_property
    def units(self) -> np.ndarray:
        units = self._metric.units(self.table)
        if self.threat is None:
            return units
        units[self._allowed.derived] = 0
        units *= (self.low < self.high).any(axis=0)
        return units if self._metric.scale is not None else np.where(units > 0, self._widths, 0)

    def predict(self, points: ArrayLike, rows: ArrayLike | None = None) -> np.ndarray:
        """Ask for the model's class at some points. Each costs its row one query.

        Once a row has no query left, the model is not asked, and the answer is that for the row as it is.

        Parameters
        ----------
        points : array of shape (points, columns)
            They need not be within the threat.
        rows : int or array of int, optional
            The row that each point is for. By default there is one point for each row.

        Returns
        -------
        ndarray
            A class for each point, to compare with `labels`.
        """
        points, rows, paid = self._charge(points, rows)
        answers = self._answers[rows]
        if len(points) and self.ensemble:
            answers[paid] = self.ensemble.predict_encoded(points)
        elif len(points):
            answers[paid] = self._model.predict_original(self.table.take(rows[paid]).moved(points))
        return answers

    def predict_proba(self, points: ArrayLike, rows: ArrayLike | None = None) -> np.ndarray:
        """As `predict`, for the probabilities. Past a row's budget, its own answer gets the probability 1.

        Parameters
        ----------
        points, rows
            As in `predict`.

        Returns
        -------
        ndarray of shape (points, classes)
        """
        points, rows, paid = self._charge(points, rows)
        proba = np.eye(len(self._model.classes_))[self._answers[rows]]
        if len(points) and self.ensemble:
            proba[paid] = probabilities(self.ensemble.trees, self.ensemble.scores(points))
        elif len(points):
            proba[paid] = self._model.proba(self.table.take(rows[paid]).moved(points))
        return proba

    def project(self, points: ArrayLike, rows: ArrayLike | None = None, *, outward: bool = False) -> np.ndarray:
        """Pull each point back to a near one that the threat allows its row. That costs no query.

        Values keep to their ranges, steps and dtypes, derived columns follow, and no budget or condition is broken.

        Parameters
        ----------
        points, rows
            As in `predict`.
        outward : bool, default False
            Whether a value between two of the threat's steps takes the one further from the row, and not the nearer.

        Returns
        -------
        ndarray
            Shaped like `points`. A point that is allowed already stays as it is.
        """
        points, rows = self._read(points, rows)
        if np.isinf(points).any():  # such as the end of a range that has none
            points = self.table.snapped(np.where(np.isinf(points), np.sign(points) * FAR_OUT, points))
        points = np.where(self._may_move[rows, None], points, self.values[rows])
        for first in range(0, len(rows), POINTS_AT_ONCE):
            at = slice(first, first + POINTS_AT_ONCE)
            allowed, own = self._allowed.of_rows(rows[at]), self.values[rows[at]]
            points[at] = project(allowed, self.table, own, points[at], self._widths, outward)
        return points

    def settle(self, found: ArrayLike | Table) -> tuple[Table, np.ndarray]:
        """The candidates in the user's dtypes, and their costs. One that is not allowed stays, and costs infinity."""
        values = found.values if isinstance(found, Table) else self._read(found, None)[0]
        values, cost, whole = values.copy(), np.zeros(len(values)), self.table.whole_numbers()
        movers = np.flatnonzero(~same(values, self.values).all(axis=1))
        for rows in (movers[first : first + POINTS_AT_ONCE] for first in range(0, len(movers), POINTS_AT_ONCE)):
            part = self.table.take(rows)
            allowed = self._moves_of(part)
            is_usable = np.isfinite(values[rows]) | same(values[rows], part.values)
            is_usable[:, allowed.derived] = True  # only a formula may give a column an infinity or a blank
            fits = self._may_move[rows] & allowed.allows(part.values, values[rows]) & is_usable.all(axis=1)
            kept = np.where(fits[:, None], values[rows], part.values)
            exact = allowed.whole_numbers(part, kept)
            after = part.moved(kept, exact)
            cost[rows] = np.where(fits, allowed.cost(part.values, after.values, part.moves(after)), np.inf)
            values[rows] = np.where(cost[rows, None] < np.inf, after.values, part.values)
            for j in whole:
                whole[j][rows] = exact[j]
        return self.table.moved(values, whole), self.threat.as_reported(cost) if self.threat else cost

    def _moves_of(self, table: Table) -> AllowedMoves:
        if self.threat is None:
            return unlimited_moves(table, self._metric, self._metric.units(table))
        return self.threat.allowed_moves(table)

    @cached_property
    def _allowed(self) -> AllowedMoves:
        return self._moves_of(self.table)

    @cached_property
    def _box(self) -> np.ndarray:
        allowed = enclosed(self._allowed, self.table)
        ends = np.transpose([allowed.ends(j) for j in range(self.values.shape[1])], (1, 2, 0))
        return _read_only(np.ascontiguousarray(np.where(self._may_move[:, None], ends, self.values)))

    @cached_property
    def _widths(self) -> np.ndarray:
        """The median width of each column's range, by which moves in different columns are compared."""
        with np.errstate(invalid="ignore", over="ignore"):
            widths = [column[(column > 0) & (column < np.inf)] for column in (self.high - self.low).T]
        return np.array([np.median(own) if len(own) else 1.0 for own in widths])

    def _read(self, points: ArrayLike, rows: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
        """The points as the columns' dtypes would hold them, and the position of each one's row."""
        if points is None:
            raise ValueError("An attack's `search` has to return its points, one for each row.")
        given, (n, d) = np.array(points, np.float64, ndmin=2), self.values.shape
        owners = np.arange(n) if rows is None else np.arange(n)[np.asarray(rows) if np.size(rows) else []]
        owners = np.full(len(given), owners) if np.ndim(owners) == 0 else owners
        if given.shape != (len(owners), d):
            raise ValueError(
                f"The points should have the shape {(len(owners), d)}, one for each row, not {given.shape}."
            )
        given = self.table.snapped(given)
        for j, column in enumerate(self.table.columns):
            if column.categories is not None:
                given[:, j] = given[:, j].round().clip(0, max(len(column.categories) - 1, 0))
        return given, owners

    def _charge(self, points: ArrayLike, rows: ArrayLike | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Count the queries. Gives the points that are paid for, the rows of all points, and which are paid for."""
        given, owners = self._read(points, rows)
        paid = np.ones(len(owners), bool)
        if self._max_queries is not None:
            order = np.argsort(owners, kind="stable")
            earlier = np.arange(len(order)) - owners[order].searchsorted(owners[order])
            paid[order] = self.queries[owners[order]] + earlier < self._max_queries
        np.add.at(self.queries, owners[paid], 1)
        return given[paid], owners, paid


def _read_only(array: np.ndarray) -> np.ndarray:
    """A view that an attack cannot change by mistake."""
    view = array.view()
    view.flags.writeable = False
    return view

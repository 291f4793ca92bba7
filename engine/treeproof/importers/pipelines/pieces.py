"""Cutting a pipeline's raw columns of numbers into pieces, in each of which every output only rises or only falls.

A split on an output then changes its side at most once in a piece, and bisection finds where. The values that lie in
no piece are those that the pipeline refuses, such as the logarithm of 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treeproof.importers.pipelines.effects import UNKNOWN
from treeproof.importers.pipelines.steps import Break, Stage, Trace
from treeproof.model.splits import last_true
from treeproof.tables.column import Column
from treeproof.tables.grids import EXACT, FLOAT16, FLOAT32, LARGEST, LIMIT, next_above, round_nearest
from treeproof.tables.table import Table

PROBE_CELLS = 2_000_000
PROBE_ROWS = 2000  # a transform of this many rows takes little longer than one of a single row
Reader = Callable[[Table], np.ndarray]  # from raw rows to some outputs, as numbers


class Pieces(NamedTuple):
    """Closed ranges, by column and then in ascending order. Their ends are values that the columns' dtypes hold."""

    column: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def take(self, which: Any) -> "Pieces":
        return Pieces(*(part[which] for part in self))

    @classmethod
    def of(cls, *parts: "Pieces") -> "Pieces":
        whole = cls(*map(np.concatenate, zip(*parts, strict=True)))
        return whole.take(np.lexsort((whole.low, whole.column)))


class Prober:
    """Writes values into copies of an ordinary row. Each output reads one column, so a row can probe them all."""

    def __init__(self, samples: Table) -> None:
        self.samples, self.height = samples, max(1, PROBE_CELLS // len(samples.columns))
        self.least, self.most = np.vstack(
            samples.round_inward(*np.full((2, 1, len(samples.grid)), [[[-np.inf]], [[np.inf]]]))
        )

    def snapped(self, columns: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The nearest values that the columns' dtypes hold."""
        x = np.where(np.isinf(x), x, x.clip(self.least[columns], self.most[columns]))
        for grid in set(self.samples.grid[columns].tolist()):
            x = np.where(self.samples.grid[columns] == grid, round_nearest(x, grid), x)
        return x

    def beside(self, columns: np.ndarray, x: np.ndarray, way: int) -> np.ndarray:
        """The next values above (`way` = 1) or below (-1)."""
        found = np.array(x)
        for grid in set(self.samples.grid[columns].tolist()):
            found = np.where(self.samples.grid[columns] == grid, 0.0 + way * next_above(way * x, grid), found)
        return found

    def table(self, columns: np.ndarray, x: np.ndarray) -> tuple[Table, np.ndarray]:
        """A table that has these values, and the row of each. `x` may have several rows of values for the columns.

        The missing values come last, since without them a step may choose another dtype.
        """
        rows = pd.Series(columns).groupby(columns).cumcount().to_numpy()
        rows = rows + (rows.max(initial=0) + 1) * np.arange(len(np.atleast_2d(x)))[:, None]
        blank = self.samples.take(np.append(np.zeros(rows.max(initial=0) + 1, int), -1))
        values = blank.values.copy()
        values[rows, columns] = self.snapped(columns, x)
        return blank.moved(values), rows.reshape(np.shape(x))

    def read(self, reader: Reader, columns: np.ndarray, x: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """For each value of a column, what the reader gives in an output that comes from that column."""
        size, found = max(1, self.height // len(np.atleast_2d(x))), np.empty(np.shape(x))
        batch = pd.Series(columns).groupby(columns).cumcount().to_numpy() // size
        for part in (np.flatnonzero(batch == k) for k in np.unique(batch)):
            table, rows = self.table(columns[part], x[..., part])
            found[..., part] = reader(table)[rows, outputs[part]]
        return found

    def last_alike(
        self, reader: Reader, pieces: Pieces, outputs: np.ndarray, is_alike: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """In each piece, the last float64 whose output `is_alike` that of the low end. The high end's is not."""
        if not len(outputs):
            return np.empty(0)
        ways = max(1, min(self.height, PROBE_ROWS) // np.bincount(pieces.column).max())

        def holds(x: np.ndarray) -> np.ndarray:
            return is_alike(self.read(reader, pieces.column, x, outputs))

        return last_true(holds, len(outputs), LARGEST, ways, (pieces.low, pieces.high))


def reader_of(stage: Stage, positions: Sequence[int], columns: Sequence[Column] | None = None) -> Reader:
    columns = columns or [Column(j, allows_infinite=True) for j in positions]
    return lambda table: Table.of(stage(table.to_native()), columns, at=list(positions)).values


def raw_pieces(
    predict: Stage,
    table: Table,
    prober: Prober,
    raw: Sequence[Column],
    traces: Sequence[Trace],
    far: Sequence[int] = (),
) -> tuple[Pieces, list[Column]]:
    """The pieces of the columns of numbers, and the columns with all other values excluded.

    Where a column is not known to be monotone, each value that the table has is a piece of its own.
    The columns in `far` are followed beyond `LIMIT`, to the end of their dtypes.
    """
    traces = [t for t in traces if raw[t.column].categories is None]
    listed = {t.column for t in traces if t.kind == UNKNOWN or (t.may_wrap and _wraps(prober, t))}
    numbers = sorted({t.column for t in traces})
    breaks = [(t.column, b) for t in traces for b in t.breaks]
    parts = [_monotone_pieces(prober, np.setdiff1d(numbers, list(listed)).astype(np.int64), breaks, predict, far)]
    for j in numbers:
        own = np.append(table.values[:, j], prober.samples.values[0, j])
        alone = np.unique(own[~np.isnan(own) if j in listed else np.isinf(own)])
        parts.append(Pieces(np.full(len(alone), j), alone, alone))
    pieces, columns = Pieces.of(*parts), [replace(column, is_listed=j in listed) for j, column in enumerate(raw)]
    for j in numbers:
        columns[j] = replace(columns[j], excluded=_gaps(prober, pieces, j))
    if (refused := np.argwhere(replace(table, columns=tuple(columns)).is_excluded(table.values))).size:
        i, j = refused[0]
        raise ValueError(f"Column {raw[j].name!r} has the value {table.values[i, j]:.15g}, which this model refuses.")
    return pieces, columns


def _wraps(prober: Prober, t: Trace) -> bool:
    """Whether arithmetic passes the end of int64 for a value that floats hold exactly. Larger ones are not checked."""
    for b, end in product(t.breaks, (-EXACT, EXACT)):
        try:
            b.stage(prober.table(np.array([t.column]), np.array([end]))[0].to_native())
        except OverflowError:
            return True
        except ValueError:  # a step refuses the value before it can overflow
            continue
    return False


def _monotone_pieces(
    prober: Prober, columns: np.ndarray, breaks: Sequence[tuple[int, Break]], predict: Stage, far: Sequence[int]
) -> Pieces:
    """The pieces of these columns. Each of the `breaks` comes with its raw column."""
    pieces = Pieces(columns, *prober.snapped(columns, np.where(np.isin(columns, far), LARGEST, LIMIT) * [[-1], [1]]))
    wanted = sorted({(b.order, j, b.position): b for j, b in breaks if j in columns}.items(), key=lambda item: item[0])
    for _, group in groupby(wanted, key=lambda item: item[0][0]):
        keys, here = zip(*group, strict=True)
        pieces = _accepted(prober, here[0].stage, pieces)
        pieces = _cut(prober, pieces, [(j, b) for (_, j, _), b in zip(keys, here, strict=True)])
    return _accepted(prober, predict, pieces, LIMIT)


def _cut(prober: Prober, pieces: Pieces, breaks: Sequence[tuple[int, Break]]) -> Pieces:
    """Cut the pieces where one stage's outputs come to a break, and where they leave it."""
    positions, tests = sorted({b.position for _, b in breaks}), []
    for j, b in breaks:
        exact = np.array(b.values, np.float64)  # a step may compare in the dtype of its input
        values = np.unique([exact, round_nearest(exact, FLOAT32), round_nearest(exact, FLOAT16)])
        levels, own = np.append(values, np.nextafter(values, -np.inf)), np.flatnonzero(pieces.column == j)
        tests.append(np.meshgrid(own, levels, [positions.index(b.position)], indexing="ij"))
    at, level, outputs = (np.concatenate(parts, axis=None) for parts in zip(*tests, strict=True))
    if not len(at):
        return pieces
    reader, tried = reader_of(breaks[0][1].stage, positions), pieces.take(at)
    starts_under, ends_under = prober.read(reader, tried.column, np.array([tried.low, tried.high]), outputs) <= level
    crosses = starts_under != ends_under
    at, level, starts_under = at[crosses], level[crosses], starts_under[crosses]
    last = prober.last_alike(reader, pieces.take(at), outputs[crosses], lambda z: (z <= level) == starts_under)
    cuts = pd.DataFrame({"at": at, "last": prober.snapped(pieces.column[at], last)}).drop_duplicates()
    at, last = cuts["at"].to_numpy(), cuts["last"].to_numpy()
    column = np.append(pieces.column, pieces.column[at])
    low, high = np.append(pieces.low, prober.beside(pieces.column[at], last, 1)), np.append(pieces.high, last)
    return Pieces(np.sort(column), low[np.lexsort((low, column))], high[np.lexsort((high, column))])


def _accepted(prober: Prober, stage: Stage, pieces: Pieces, limit: float = LARGEST) -> Pieces:
    """What a stage accepts of the pieces. Its inputs are monotone in each, so it accepts one range of it, or none.

    It is tried only within the limit, and is taken to accept what lies beyond if it accepts that.
    """

    def accepts(some: Pieces) -> bool:
        try:
            stage(prober.table(some.column, np.clip([some.low, some.high], -limit, limit))[0].to_native())
        except (ValueError, ArithmeticError):
            return False
        return True

    def kept(some: Pieces) -> Pieces:
        if not len(some.low) or accepts(some):
            return some
        if len(some.low) > 1:
            return Pieces.of(*(kept(some.take(half)) for half in np.array_split(np.arange(len(some.low)), 2)))
        return _accepted_range(prober, some, cache(lambda x: accepts(Pieces(some.column, *np.full((2, 1), x)))))

    return kept(pieces)


def _accepted_range(prober: Prober, piece: Pieces, accepts: Callable[[float], bool]) -> Pieces:
    (low,), (high,), ordinary = piece.low, piece.high, prober.samples.values[0, piece.column[0]]

    def holds(x: Any) -> bool:
        return accepts(float(prober.snapped(piece.column, np.ravel(x))[0]))

    inner = next((x for x in (ordinary, low, high, -1.0, 1.0) if low <= x <= high and holds(x)), None)
    if inner is None:
        return piece.take([])
    ends = []
    for way, end in ((-1, low), (1, high)):
        if not holds(end):
            bounds = np.array([way * inner]), np.array([way * end])
            end = way * last_true(lambda x, way=way: np.array(holds(way * x)), 1, LARGEST, 1, bounds)[0]  # type: ignore[misc]
        ends.append(prober.snapped(piece.column, np.array([end])))
    return Pieces(piece.column, *ends)


def _gaps(prober: Prober, pieces: Pieces, j: int) -> tuple[tuple[float, float], ...]:
    """The ranges of a column that lie in no piece, as `Column.excluded`."""
    own = pieces.take(slice(*np.searchsorted(pieces.column, [j, j + 1])))
    own = own.take(np.isfinite(own.low))
    least, most = prober.snapped(np.array([j, j]), np.array([-LIMIT, LIMIT]))
    low = np.append(-LARGEST if own.low.min(initial=most) > least else np.inf, prober.beside(own.column, own.high, 1))
    high = np.append(prober.beside(own.column, own.low, -1), LARGEST if own.high.max(initial=least) < most else -np.inf)
    return tuple(zip(low[low <= high].tolist(), high[low <= high].tolist(), strict=True))

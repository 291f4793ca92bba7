"""The exact distance from some rows to the nearest row of another class, over the columns that both have.

A k-d tree rules out whole boxes of rows, which leaves little to do when the rows vary in few directions. Its leaves
are large, so that when they vary in many, a matrix product can rule out most pairs quickly. Both only discard rows:
every distance that is kept comes from `_squared`, so no result depends on how BLAS rounds.

Each step is short, and the loops around them are Python's, so Ctrl-C is seen at once.
"""

import math
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from paperlib.compiled import compiled

LEAF = 2048  # the most rows in a leaf
BLOCK = 128  # centres in one product, whose result then fits in the processor's cache
FAR = 1e15  # a centre is taken to be at most this many leaf widths away, so that float32 can hold the square


@dataclass(eq=False)
class _Node:
    """Rows, and a box around them. A column in which one of them has a gap has no bounds, as it may add nothing."""

    rows: np.ndarray
    low: np.ndarray
    high: np.ndarray
    children: list["_Node"] = field(default_factory=list)


def nearest_other(points: np.ndarray, classes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The L2 distance from each of the rows `centres` to the nearest row whose class, a whole number, differs."""
    points = np.ascontiguousarray(points)
    own, best = points[centres], np.full(len(centres), np.inf)
    gappy = np.isnan(points).any(axis=0)
    # Setting half of the classes against the other half, and so on within each, meets every pair of classes once.
    waiting = [(np.arange(len(points)), np.arange(len(centres)), 0, classes.max() + 1)]
    while waiting:
        rows, asking, first, stop = waiting.pop()
        if stop - first > 1 and len(asking):
            middle = (first + stop) // 2
            lower, asks_lower = classes[rows] < middle, classes[centres[asking]] < middle
            # The products are small, and on a busy machine BLAS's threads make them ten times slower.
            with _thread_pools().limit(limits=1, user_api="blas"):
                _search(points, rows[lower], own, asking[~asks_lower], gappy, best)
                _search(points, rows[~lower], own, asking[asks_lower], gappy, best)
            waiting += [(rows[lower], asking[asks_lower], first, middle)]
            waiting += [(rows[~lower], asking[~asks_lower], middle, stop)]
    return np.sqrt(best)


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the libraries takes longer than searching a small table, so it is done once."""
    return ThreadpoolController()


def _search(
    points: np.ndarray, rows: np.ndarray, centres: np.ndarray, asking: np.ndarray, gappy: np.ndarray, best: np.ndarray
) -> None:
    """Lower `best[asking]` to those centres' squared distances from the nearest of `rows`."""
    if not len(rows) or not len(asking):
        return
    root = _tree(points, rows)
    # Each centre first tries its likeliest leaf. The distance found there lets it skip most of the others.
    home, waiting = np.full(len(centres), -1), [(root, asking)]
    while waiting:
        node, some = waiting.pop()
        if not node.children:
            home[some] = node.rows[0]
            _scan(points, node.rows, centres, some, gappy, best)
        elif len(some):
            left, right = (_to_box(centres, some, child.low, child.high) for child in node.children)
            waiting += zip(node.children, (some[left <= right], some[left > right]), strict=True)
    waiting = [(root, asking)]
    while waiting:
        node, some = waiting.pop()
        some = some[_to_box(centres, some, node.low, node.high) < best[some]]
        if not node.children:
            _scan(points, node.rows, centres, some[home[some] != node.rows[0]], gappy, best)
        elif len(some):
            waiting += [(child, some) for child in node.children]


def _tree(points: np.ndarray, rows: np.ndarray) -> _Node:
    top: list[_Node] = []
    waiting = [(top, rows)]
    while waiting:
        siblings, rows = waiting.pop()
        low, high, gaps = _extent(points, rows)
        node = _Node(rows, np.where(gaps, -np.inf, low), np.where(gaps, np.inf, high))
        siblings.append(node)
        if len(rows) > LEAF:
            j = np.argmax((high / 2 - low / 2) * (1 - gaps / len(rows)))
            # Rows with a gap are parted from the rest, whose box then has bounds in this column.
            cut = len(rows) - int(gaps[j]) if 0 < gaps[j] < len(rows) else len(rows) // 2
            order = rows[np.argpartition(points[rows, j], cut)]  # which puts gaps last
            waiting += [(node.children, order[cut:]), (node.children, order[:cut])]
            node.rows = rows[:0].copy()  # only leaves keep their rows
    return top[0]


def _scan(
    points: np.ndarray, rows: np.ndarray, centres: np.ndarray, asking: np.ndarray, gappy: np.ndarray, best: np.ndarray
) -> None:
    """`_search`, for one leaf."""
    if not len(asking):
        return
    # Measuring from the leaf's middle, in units of its width, keeps float32 accurate wherever the table lies.
    low, high, _ = _extent(points, rows)
    middle, width = low / 2 + high / 2, max((high / 2 - low / 2).max(), 1e-150)
    leaf = np.ascontiguousarray(_factors(points, rows, middle, width, gappy, True).T)
    for first in range(0, len(asking), BLOCK):
        some = asking[first : first + BLOCK]
        _confirm(_factors(centres, some, middle, width, gappy, False) @ leaf, width, points, rows, centres, some, best)


@compiled()
def _extent(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each column's least value, greatest value and number of gaps. A column of nothing but gaps spans 0 to 0."""
    extent = np.zeros((3, points.shape[1]))
    low, high, gaps = extent[0], extent[1], extent[2]
    low.fill(np.inf)
    high.fill(-np.inf)
    for i in rows:
        for j in range(len(low)):
            x = points[i, j]
            low[j], high[j] = x if x < low[j] else low[j], x if x > high[j] else high[j]
            gaps[j] += math.isnan(x)
    for j in range(len(low)):
        if gaps[j] == len(rows):
            low[j] = high[j] = 0
    return extent


@compiled()
def _to_box(centres: np.ndarray, asking: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Squared distances to a box. They are added up as those to its rows are, so they cannot round to more."""
    squares, nearest = np.empty(len(asking)), np.empty((1, len(low)))
    for a, i in enumerate(asking):
        for j in range(len(low)):
            nearest[0, j] = min(max(centres[i, j], low[j]), high[j])
        squares[a] = _squared(centres, i, nearest, 0)
    return squares


@compiled()
def _factors(
    points: np.ndarray, rows: np.ndarray, middle: np.ndarray, width: float, gappy: np.ndarray, is_leaf: bool
) -> np.ndarray:
    """Vectors such that a centre's, times a leaf row's, is a little under their squared distance.

    The distance is x² - 2xy + y², where x² counts only if y is present, and the reverse. So each column with gaps
    has two more entries, its square and whether it is present, and the other columns share one such pair.
    """
    d, partial = len(middle), np.flatnonzero(gappy)
    factors = np.empty((len(rows), d + 2 + 2 * len(partial)), np.float32)
    # Shrinking the squares by twice the worst rounding of a float32 dot product makes the result a lower bound.
    shrink = 1 - (factors.shape[1] + 8) * 2.0**-22
    square, present, weight = (d, d + 1, -2.0) if is_leaf else (d + 1, d, 1.0)
    scaled, inverse = np.empty(d), 1 / width
    for a, i in enumerate(rows):
        for j in range(d):
            x = (points[i, j] - middle[j]) * inverse
            scaled[j] = 0.0 if math.isnan(x) else min(max(x, -FAR), FAR)
            factors[a, j] = weight * scaled[j]
        for k in range(len(partial)):
            j = int(partial[k])
            factors[a, square + 2 * k + 2] = shrink * scaled[j] ** 2
            factors[a, present + 2 * k + 2] = not math.isnan(points[i, j])
            scaled[j] = 0.0
        total = 0.0
        for j in range(d):
            total += scaled[j] ** 2
        factors[a, square], factors[a, present] = shrink * total, 1.0
    return factors


@compiled(allocates=False)
def _confirm(
    bounds: np.ndarray,
    width: float,
    points: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    asking: np.ndarray,
    best: np.ndarray,
) -> None:
    """Measure each pair whose lower bound is under the centre's best so far."""
    for a in range(len(asking)):
        i = asking[a]
        bar, hopeful = _bar(best[i], width), False
        for r in range(len(rows)):  # without a branch this is vectorised, and most centres stop here
            hopeful |= bounds[a, r] <= bar
        for r in range(len(rows) if hopeful else 0):
            if bounds[a, r] <= bar and best[i] > 0:
                best[i] = min(best[i], _squared(centres, i, points, rows[r]))
                bar = _bar(best[i], width)


@compiled(allocates=False, inline=True)
def _bar(square: float, width: float) -> np.float32:
    """A squared distance in a leaf's units, raised by more than float32 can lose to rounding or underflow."""
    return np.float32(square / width / width * (1 + 1e-6) + 1e-30)


@compiled(allocates=False, inline=True)
def _squared(a: np.ndarray, i: int, b: np.ndarray, k: int) -> float:
    """Between `a[i]` and `b[k]`. Four running sums are quicker than one, and round as SciPy's KDTree does."""
    d = a.shape[1]
    s0 = s1 = s2 = s3 = 0.0
    for quad in range(d // 4):
        j = 4 * quad
        s0, s1 = s0 + _term(a[i, j], b[k, j]), s1 + _term(a[i, j + 1], b[k, j + 1])
        s2, s3 = s2 + _term(a[i, j + 2], b[k, j + 2]), s3 + _term(a[i, j + 3], b[k, j + 3])
    total = s0 + s1 + s2 + s3
    for j in range(d - d % 4, d):
        total += _term(a[i, j], b[k, j])
    return total


@compiled(allocates=False, inline=True)
def _term(x: float, y: float) -> float:
    square = (x - y) * (x - y)
    return square if square > 0 else 0.0  # a gap gives NaN, which is not above 0

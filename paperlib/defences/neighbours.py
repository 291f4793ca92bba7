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

from paperlib.compiled import compiled, helper

LEAF = 2048  # the most rows in a leaf
BLOCK = 128  # centres in one product, whose result then fits in the processor's cache
FAR = 1e15  # a centre is taken to be at most this many leaf widths away, so that float32 can hold the square


@dataclass(eq=False)
class _KdNode:
    """A node of the k-d tree: rows, and a box around them. A column in which a row misses a value has no bounds."""

    rows: np.ndarray
    low: np.ndarray
    high: np.ndarray
    children: list["_KdNode"] = field(default_factory=list)


def nearest_other(points: np.ndarray, classes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The L2 distance from each of the rows `centres` to the nearest row whose class, a whole number, differs."""
    points = np.ascontiguousarray(points)
    own, best = points[centres], np.full(len(centres), np.inf)
    incomplete = np.isnan(points).any(axis=0)
    # Compare half of the classes with the other half, and repeat within each half. That covers every pair once.
    waiting = [(np.arange(len(points)), np.arange(len(centres)), 0, classes.max() + 1)]
    while waiting:
        rows, queries, first, stop = waiting.pop()
        if stop - first > 1 and len(queries):
            middle = (first + stop) // 2
            lower, is_lower = classes[rows] < middle, classes[centres[queries]] < middle
            # The products are small, and on a busy machine BLAS's threads make them ten times slower.
            with _thread_pools().limit(limits=1, user_api="blas"):
                _search(points, rows[lower], own, queries[~is_lower], incomplete, best)
                _search(points, rows[~lower], own, queries[is_lower], incomplete, best)
            waiting += [(rows[lower], queries[is_lower], first, middle)]
            waiting += [(rows[~lower], queries[~is_lower], middle, stop)]
    return np.sqrt(best)


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the libraries takes longer than searching a small table, so it is done once."""
    return ThreadpoolController()


def _search(
    points: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    queries: np.ndarray,
    incomplete: np.ndarray,
    best: np.ndarray,
) -> None:
    """Lower `best[queries]` to the squared distances from `centres[queries]` to the nearest of `points[rows]`."""
    if not len(rows) or not len(queries):
        return
    root = _tree(points, rows)
    # Each centre first tries its likeliest leaf. The distance found there lets it skip most of the others.
    first_leaf, waiting = np.full(len(centres), -1), [(root, queries)]
    while waiting:
        node, some = waiting.pop()
        if not node.children:
            first_leaf[some] = node.rows[0]
            _scan(points, node.rows, centres, some, incomplete, best)
        elif len(some):
            left, right = (_to_box(centres, some, child.low, child.high) for child in node.children)
            waiting += zip(node.children, (some[left <= right], some[left > right]), strict=True)
    waiting = [(root, queries)]
    while waiting:
        node, some = waiting.pop()
        some = some[_to_box(centres, some, node.low, node.high) < best[some]]
        if not node.children:
            _scan(points, node.rows, centres, some[first_leaf[some] != node.rows[0]], incomplete, best)
        elif len(some):
            waiting += [(child, some) for child in node.children]


def _tree(points: np.ndarray, rows: np.ndarray) -> _KdNode:
    top: list[_KdNode] = []
    waiting = [(top, rows)]
    while waiting:
        siblings, rows = waiting.pop()
        low, high, n_missing = _extent(points, rows)
        node = _KdNode(rows, np.where(n_missing, -np.inf, low), np.where(n_missing, np.inf, high))
        siblings.append(node)
        if len(rows) > LEAF:
            j = np.argmax((high / 2 - low / 2) * (1 - n_missing / len(rows)))
            # Rows that miss this value are split from the rest, whose box then has bounds in this column.
            cut = len(rows) - int(n_missing[j]) if 0 < n_missing[j] < len(rows) else len(rows) // 2
            order = rows[np.argpartition(points[rows, j], cut)]  # which puts NaN last
            waiting += [(node.children, order[cut:]), (node.children, order[:cut])]
            node.rows = rows[:0].copy()  # only leaves keep their rows
    return top[0]


def _scan(
    points: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    queries: np.ndarray,
    incomplete: np.ndarray,
    best: np.ndarray,
) -> None:
    """`_search`, for one leaf."""
    if not len(queries):
        return
    # Measuring from the leaf's middle, in units of its width, keeps float32 accurate wherever the table lies.
    low, high, _ = _extent(points, rows)
    middle, width = low / 2 + high / 2, max((high / 2 - low / 2).max(), 1e-150)
    leaf = np.ascontiguousarray(_factors(points, rows, middle, width, incomplete, True).T)
    for first in range(0, len(queries), BLOCK):
        some = queries[first : first + BLOCK]
        _confirm(
            _factors(centres, some, middle, width, incomplete, False) @ leaf, width, points, rows, centres, some, best
        )


@compiled()
def _extent(points: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each column's least value, greatest value and number of missing values. If all are missing, it spans 0 to 0."""
    extent = np.zeros((3, points.shape[1]))
    low, high, n_missing = extent[0], extent[1], extent[2]
    low.fill(np.inf)
    high.fill(-np.inf)
    for i in rows:
        for j in range(len(low)):
            x = points[i, j]
            low[j], high[j] = x if x < low[j] else low[j], x if x > high[j] else high[j]
            n_missing[j] += math.isnan(x)
    for j in range(len(low)):
        if n_missing[j] == len(rows):
            low[j] = high[j] = 0
    return extent


@compiled()
def _to_box(centres: np.ndarray, queries: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Squared distances to a box. They are added up as those to its rows are, so they cannot round to more."""
    squares, nearest = np.empty(len(queries)), np.empty((1, len(low)))
    for a, i in enumerate(queries):
        for j in range(len(low)):
            nearest[0, j] = min(max(centres[i, j], low[j]), high[j])
        squares[a] = _squared(centres, i, nearest, 0)
    return squares


@compiled()
def _factors(
    points: np.ndarray, rows: np.ndarray, middle: np.ndarray, width: float, incomplete: np.ndarray, is_leaf: bool
) -> np.ndarray:
    """Vectors such that a centre's, times a leaf row's, is a little under their squared distance.

    The distance is x² - 2xy + y², where x² counts only if y is present, and the reverse. So each column with missing
    values has two more entries, its square and whether it is present, and the other columns share one such pair.
    """
    d, partial = len(middle), np.flatnonzero(incomplete)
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
    queries: np.ndarray,
    best: np.ndarray,
) -> None:
    """Measure each pair whose lower bound is under the centre's best so far."""
    for a in range(len(queries)):
        i = queries[a]
        threshold, any_near = _threshold(best[i], width), False
        for r in range(len(rows)):  # without a branch this is vectorised, and most centres stop here
            any_near |= bounds[a, r] <= threshold
        for r in range(len(rows) if any_near else 0):
            if bounds[a, r] <= threshold and best[i] > 0:
                best[i] = min(best[i], _squared(centres, i, points, rows[r]))
                threshold = _threshold(best[i], width)


@helper(inline=True)
def _threshold(square: float, width: float) -> np.float32:
    """A squared distance in a leaf's units, raised by more than float32 can lose to rounding or underflow."""
    return np.float32(square / width / width * (1 + 1e-6) + 1e-30)


@helper(inline=True)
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


@helper(inline=True)
def _term(x: float, y: float) -> float:
    square = (x - y) * (x - y)
    return square if square > 0 else 0.0  # a missing value gives NaN, which is not above 0

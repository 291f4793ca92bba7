"""The exact distance from some rows to the nearest row of another class, over the columns that both have."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree
from sklearn.utils import gen_batches

# A k-d tree is quick in few columns. Rows that lack different columns need trees of their own.
TREE_COLUMNS, TREE_PATTERNS = 10, 32
PAIRS = 1_000_000  # compared at a time, which bounds the memory and lets Ctrl-C through


def nearest_other(points: np.ndarray, classes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The L2 distance from each of the rows `centres` to the nearest row whose class, a whole number, differs."""
    has_trees = points.shape[1] <= TREE_COLUMNS and len(_patterns(points)) <= TREE_PATTERNS
    nearest, best = _by_trees if has_trees else _by_products, np.full(len(centres), np.inf)
    # Two classes differ in some bit, so even many classes take only a few searches.
    for bit, side in product(range(int(classes.max()).bit_length()), (0, 1)):
        is_own = (classes >> bit) % 2 == side
        if (asks := is_own[centres]).any():
            best[asks] = np.minimum(best[asks], nearest(points[centres[asks]], points[~is_own]))
    return best


def _patterns(rows: np.ndarray) -> list[np.ndarray]:
    """The positions of the rows, in groups that lack the same columns."""
    pattern = np.isnan(rows) @ 2 ** np.arange(rows.shape[1])
    return [np.flatnonzero(pattern == one) for one in np.unique(pattern)]


def _by_trees(centres: np.ndarray, others: np.ndarray) -> np.ndarray:
    best = np.full(len(centres), np.inf)
    for own, theirs in product(_patterns(centres), _patterns(others)):
        shared = ~np.isnan(centres[own[0]] + others[theirs[0]])
        if not shared.any():
            best[own] = 0
            continue
        tree = KDTree(np.unique(others[np.ix_(theirs, shared)], axis=0))  # a tree cannot split copies of one row
        for some in gen_batches(len(own), 1000):
            best[own[some]] = np.minimum(best[own[some]], tree.query(centres[np.ix_(own[some], shared)])[0])
    return best


def _by_products(centres: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A matrix product gives every x² - 2xy + y² nearly, and only the pairs that could be nearest are measured."""
    others = np.unique(others, axis=0)
    middle = np.ma.median(np.ma.masked_invalid(others), axis=0).filled(0)  # smaller numbers round less
    (x, has_x), (y, has_y) = ((np.nan_to_num(rows - middle), ~np.isnan(rows)) for rows in (centres, others))
    shrink = 1 - 1e-14 * x.shape[1]  # by more than the product can round, which makes it a lower bound
    left, right = np.hstack([shrink * x**2, x, has_x]), np.hstack([has_y, -2 * y, shrink * y**2]).T

    def squares(i: np.ndarray, k: np.ndarray) -> np.ndarray:
        return np.nansum((centres[i] - others[k]) ** 2, axis=1)

    best, rows, step = np.empty(len(centres)), np.arange(len(centres)), PAIRS // x.shape[1] + 1
    for some in gen_batches(len(centres), max(16, PAIRS // len(others))):
        bounds = left[some] @ right
        best[some] = squares(rows[some], bounds.argmin(axis=1))
        i, k = np.nonzero(bounds < best[some, None])
        for start in range(0, len(i), step):  # among one-hot rows, nearly all pairs tie
            part = slice(start, start + step)
            np.minimum.at(best[some], i[part], squares(rows[some][i[part]], k[part]))
    return np.sqrt(best)

"""The exact distance from some rows to the nearest row of another class, over the columns that both have."""

from itertools import product

import numpy as np
from scipy.spatial import KDTree
from sklearn.utils import gen_batches

# A k-d tree is quick in few columns. Rows that lack different columns need trees of their own.
TREE_COLUMNS, TREE_PATTERNS = 10, 32
PAIRS, CENTRES = 250_000, 250  # compared at a time, which bounds the memory and lets Ctrl-C through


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
    # The squares of the columns without gaps can be added up beforehand, which makes the product narrower.
    gaps = ~(has_x.all(axis=0) & has_y.all(axis=0))
    x2, y2 = (shrink * np.column_stack([z[:, gaps] ** 2, (z[:, ~gaps] ** 2).sum(axis=1)]) for z in (x, y))
    in_x, in_y = (np.column_stack([has[:, gaps], np.ones(len(has))]) for has in (has_x, has_y))
    left, right, best = np.hstack([x2, x, in_x]), np.hstack([in_y, -2 * y, y2]), np.full(len(centres), np.inf)

    def measure(i: np.ndarray, k: np.ndarray) -> None:
        step = PAIRS // x.shape[1] + 1  # among one-hot rows, nearly all pairs tie
        for part in (slice(start, start + step) for start in range(0, len(i), step)):
            np.minimum.at(best, i[part], np.nansum((centres[i[part]] - others[k[part]]) ** 2, axis=1))

    for some, those in product(gen_batches(len(centres), CENTRES), gen_batches(len(others), PAIRS // CENTRES)):
        bounds = left[some] @ right[those].T
        rows = np.flatnonzero(bounds.min(axis=1) < best[some])
        measure(some.start + rows, those.start + bounds[rows].argmin(axis=1))
        i, k = np.nonzero(bounds[rows] < best[some][rows, None])
        measure(some.start + rows[i], those.start + k)
    return np.sqrt(best)

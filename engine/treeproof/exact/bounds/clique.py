"""The clique bound of Chen, Zhang, Si, Li, Boning and Hsieh (2019)."""

from __future__ import annotations

import bisect

import numpy as np

from treeproof.exact.kernel.layout import index_of
from treeproof.importers.prepare import prepare, require_proof
from treeproof.model.ensemble import Ensemble
from treeproof.model.leaves import leaves_for, nearest_in
from treeproof.model.trees import require_one_sum
from treeproof.tables.table import Table
from treeproof.threats import Metric
from treeproof.threats.moves.metric import moves_between
from treeproof.types import Model, Scale, TableLike

MAX_COMPARISONS = 20_000_000  # in one merge of two groups, past which they stay apart
Cliques = tuple[np.ndarray, np.ndarray, np.ndarray]  # each one's gain, and the box where its leaves meet


def clique_bound(model: Model, X: TableLike, *, group: int = 2, levels: int = 2, scale: Scale = None) -> np.ndarray:
    """A lower bound on each row's L-infinity distance to another answer.

    Leaves of different trees can be reached together only if their boxes meet. Each level merges groups of trees into
    one, whose leaves are the sets that do meet. The merged trees' best leaves then add up to a bound.

    Parameters
    ----------
    model, X
        As in `verify`.
    group : int, default 2
        How many trees each level merges into one.
    levels : int, default 2
        How often to merge. The bound is exact once `group ** levels` reaches the number of trees.
    scale : float, list or mapping, optional
        Each column's unit, as in `Ball`.

    Returns
    -------
    ndarray
        One bound for each row, which is infinite if no change alters the answer.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import clique_bound
    >>> model = DecisionTreeClassifier().fit([[0], [10]], ["no", "yes"])  # it splits at 5
    >>> clique_bound(model, [[0], [4]])
    array([6., 2.])
    """
    if group < 1 or levels < 0:
        raise ValueError(f"group is at least 1 and levels at least 0, not {group!r} and {levels!r}.")
    metric = Metric("inf", scale)
    ensemble, table, labels = prepare(model, X, None, metric)
    require_proof(ensemble, "The clique bound")
    require_one_sum(ensemble.trees, "The clique bound", "min_distance")
    units, rows = metric.units(table), zip(table.values, labels, strict=True)
    bounds = np.array([_bound(ensemble, table, x, own, units, group**levels) for x, own in rows])
    # Floats may overstate a move between very large integers.
    return (bounds - (table.resolution() / np.where(units > 0, units, np.inf)).max()).clip(0)


def _bound(ensemble: Ensemble, table: Table, x: np.ndarray, own: int, units: np.ndarray, size: int) -> float:
    """The least radius at which trees merged `size` at a time might give another class than `own`."""
    base, rounding = ensemble.trees.base, index_of(ensemble).rounding
    leaves = leaves_for(ensemble.trees, x, units)
    points, exists = nearest_in(table, x, leaves.low, leaves.high)
    distance = np.where(exists, Metric("inf").length(moves_between(x, points), units), np.inf)

    def might_flip(radius: float) -> bool:
        near = np.flatnonzero(distance <= radius)
        trees = np.split(near, np.flatnonzero(np.diff(leaves.tree[near])) + 1)
        for target in set(range(len(base))) - {own}:
            gain = leaves.gain(own, target)
            boxes = [(gain[rows], leaves.low[rows], leaves.high[rows]) for rows in trees]
            best = sum(_best(boxes[first : first + size]) for first in range(0, len(boxes), size))
            if base[target] - base[own] + best >= -rounding:
                return True
        return False

    # Boxes that meet each other and a ball also meet inside it, so the bound changes only where a leaf comes in reach.
    radii = np.unique(distance[distance < np.inf])
    return float(np.append(radii, np.inf)[bisect.bisect_left(radii, True, key=might_flip)])


def _best(trees: list[Cliques]) -> float:
    """The largest gain of one leaf from each tree, all of which meet."""
    (gain, low, high), apart = trees[0], 0.0
    for other, other_low, other_high in trees[1:]:
        if len(other) * low.size > MAX_COMPARISONS:
            apart, (gain, low, high) = apart + gain.max(), (other, other_low, other_high)
            continue
        a, b = np.nonzero(((low[:, None] < other_high) & (other_low < high[:, None])).all(axis=2))
        gain, low, high = gain[a] + other[b], np.maximum(low[a], other_low[b]), np.minimum(high[a], other_high[b])
    return apart + gain.max()

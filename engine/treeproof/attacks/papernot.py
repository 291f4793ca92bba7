"""The decision-tree attack of Papernot, McDaniel and Goodfellow (2016)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from treeproof.attacks.base import Attack, AttackInput
from treeproof.importers.prepare import as_ensemble
from treeproof.model.ensemble import Ensemble
from treeproof.model.leaves import leaves_for, nearest_in
from treeproof.types import Norm, Scale

OVERSHOOT = 0.2  # a substitute's thresholds are only near the model's, so go this many standard deviations past them


@dataclass(frozen=True, kw_only=True)
class Papernot(Attack):
    """Climb from the row's leaf to the first ancestor with a leaf of another class, and step into that leaf.

    The leaf is near in the tree, which need not be near in space.

    Parameters
    ----------
    norm, scale
        As for a `Ball`. They measure the result, and a column of unit 0 stays.
    queries, random_state
        Any model other than a single tree is attacked through a substitute: a tree fitted to its answers at this
        many random points around the rows.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import attacks
    >>> attacks.Papernot().run(DecisionTreeClassifier().fit([[0], [4]], [0, 1]), [[1]]).examples
    array([[3]])
    """

    norm: Norm = "inf"
    scale: Scale = None
    queries: int = 5000
    random_state: int | np.random.Generator | None = None

    def _search(self, given: AttackInput) -> tuple[np.ndarray, int]:
        victim, table = given.victim, given.table
        if isinstance(victim, Ensemble) and victim.n_trees == 1 and victim.trees.head is None:
            return _cross(given, victim, np.arange(len(victim.classes_)), 0.0), 0
        values, tree = table.values, self._substitute(given)
        if tree:
            values = _cross(given, tree, tree.classes_, OVERSHOOT * _spread(table.values))
        return values, self.queries // len(table)

    def _substitute(self, given: AttackInput) -> Ensemble | None:
        """A tree that imitates the model around the rows, or None if the model gave one answer everywhere."""
        rng, n, units = np.random.default_rng(self.random_state), len(given.table), given.units
        near = given.take(np.arange(max(self.queries, n)) % n)
        values, spread = near.table.values, _spread(near.table.values)
        noise = rng.normal(size=values.shape) * np.where(spread > 0, spread, units) * (units > 0)
        points = near.table.snapped(values + noise * rng.random((len(values), 1)))
        labels = near.answers(points)
        if len(set(labels)) == 1:
            return None
        points[np.isinf(points)] = np.nan  # scikit-learn refuses infinity, and the attack moves neither of the two
        return as_ensemble(DecisionTreeClassifier(min_samples_leaf=0.01, random_state=0).fit(points, labels))


def _cross(given: AttackInput, tree: Ensemble, classes: np.ndarray, overshoot: np.ndarray | float) -> np.ndarray:
    """Move each row `overshoot` deep into a leaf of another class. `classes` maps the tree's classes to the model's."""
    table, values = given.table, given.table.values.copy()
    for i in given.correct_rows():
        leaves = leaves_for(tree.trees, values[i], given.units)
        points, exists = nearest_in(table, values[i], leaves.low, leaves.high)
        others = exists & (classes[(tree.trees.base + leaves.scores).argmax(axis=1)] != given.labels[i])
        if others.any():
            leaf = [np.flatnonzero(others)[leaves.shared[others].argmax()]]
            direction = (points[leaf] > values[i]).astype(float) - (points[leaf] < values[i])
            inside = table.snapped(points[leaf] + direction * overshoot)
            values[i] = nearest_in(table, inside, leaves.low[leaf], leaves.high[leaf])[0][0]
    return values


def _spread(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values, posinf=0, neginf=0).std(axis=0)

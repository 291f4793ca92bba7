"""The decision-tree attack of Papernot, McDaniel and Goodfellow (2016)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from treeproof.attacks.base import Attack
from treeproof.attacks.victim import Victim
from treeproof.importers.prepare import as_ensemble
from treeproof.model.ensemble import Ensemble
from treeproof.model.leaves import leaves_for, nearest_in

OVERSHOOT = 0.2  # a substitute's thresholds are only near the model's, so go this many standard deviations past them


@dataclass(kw_only=True)
class Papernot(Attack):
    """Climb from the row's leaf to the first ancestor with a leaf of another class, and step into that leaf.

    The leaf is near in the tree, which need not be near in space.

    Parameters
    ----------
    norm, scale, threat, max_queries
        As for any `Attack`. It moves only numbers, and takes only leaves that the threat's ranges touch.
    queries, random_state
        Any model other than a single tree is attacked through a substitute: a tree fitted to its answers at this
        many random points around the rows, or at as many as `max_queries` allows.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import attacks
    >>> attacks.Papernot().run(DecisionTreeClassifier().fit([[0], [4]], [0, 1]), [[1]]).examples
    array([[3]])
    """

    queries: int = 5000

    def search(self, victim: Victim) -> np.ndarray:
        if (model := victim.ensemble) and model.n_trees == 1 and model.trees.head is None:
            return _cross(victim, model, np.arange(len(model.classes_)), 0.0)
        tree = self._substitute(victim)
        return _cross(victim, tree, tree.classes_, OVERSHOOT * _spread(victim.values)) if tree else victim.values

    def _substitute(self, victim: Victim) -> Ensemble | None:
        """A tree that imitates the model around the rows, or None if the model gave one answer everywhere."""
        rng, n, units = np.random.default_rng(self.random_state), len(victim.values), victim.units
        rows = np.arange(int(min(max(self.queries, n), victim.queries_left.sum()))) % n
        values, spread = victim.values[rows], _spread(victim.values[rows])
        noise = rng.normal(size=values.shape) * np.where(spread > 0, spread, units) * (units > 0)
        points = victim.project(values + noise * rng.random((len(values), 1)), rows)
        labels = victim.predict(points, rows)
        if len(set(labels)) == 1:
            return None
        points[np.isinf(points)] = np.nan  # scikit-learn refuses infinity, and the attack moves neither of the two
        return as_ensemble(DecisionTreeClassifier(min_samples_leaf=0.01, random_state=0).fit(points, labels))


def _cross(victim: Victim, tree: Ensemble, classes: np.ndarray, overshoot: np.ndarray | float) -> np.ndarray:
    """Move each row `overshoot` deep into a leaf of another class. `classes` maps the tree's classes to the model's."""
    table, values = victim.table, victim.values.copy()
    for i in victim.to_attack:
        leaves = leaves_for(tree.trees, values[i], victim.units).within(victim.low[i], victim.high[i])
        points, exists = nearest_in(table, values[i], leaves.low, leaves.high)
        others = exists & (classes[(tree.trees.base + leaves.scores).argmax(axis=1)] != victim.labels[i])
        if others.any():
            leaf = [np.flatnonzero(others)[leaves.shared[others].argmax()]]
            direction = (points[leaf] > values[i]).astype(float) - (points[leaf] < values[i])
            inside = table.snapped(points[leaf] + direction * overshoot)
            values[i] = nearest_in(table, inside, leaves.low[leaf], leaves.high[leaf])[0][0]
    return victim.project(values, outward=True)


def _spread(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(values, posinf=0, neginf=0).std(axis=0)

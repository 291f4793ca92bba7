"""The decision-tree attack of Papernot, McDaniel and Goodfellow (2016)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from paperlib.attacks.black_box import BlackBox, answers, as_victim
from paperlib.attacks.result import AttackResult, labels_of, replayed
from paperlib.data.table import Table
from paperlib.ensemble import Ensemble
from paperlib.exact.leaves import leaves_for, nearest_in
from paperlib.importers import as_ensemble
from paperlib.threats import Ball

OVERSHOOT = 0.2  # a substitute's thresholds are only near the model's, so go this many deviations past them


@dataclass(frozen=True)
class Papernot:
    """Climb from the row's leaf to the first ancestor with a leaf of another class, and step into that leaf.

    The leaf is near in the tree, which need not be near in space. Any model other than a single tree is attacked
    through a substitute: a tree fitted to its answers at `queries` points scattered around the rows.
    `norm` and `scale` are a `Ball`'s, and measure the result.
    """

    _: KW_ONLY
    norm: Any = "inf"
    scale: Any = None
    queries: int = 5000
    random_state: Any = None

    def __post_init__(self) -> None:
        Ball(0, self.norm, self.scale)

    def run(self, model: Any, X: Any, y: Any = None) -> AttackResult:
        """Move each row out of its class in `y`. Without `y`, flip the prediction."""
        victim, table = as_victim(model, X)
        labels, units = labels_of(victim, table, y), Ball(0, scale=self.scale).units(table)
        if isinstance(victim, Ensemble) and len(victim.trees.roots) == 1:
            tree, classes, queries, depth = victim, np.arange(len(victim.classes_)), 0, np.zeros(len(units))
        else:
            tree, queries = self._substitute(victim, table, units), self.queries
            classes = tree.classes_ if tree else np.empty(0, int)
            depth = OVERSHOOT * np.nan_to_num(table.values, posinf=0, neginf=0).std(axis=0)
        values = table.values.copy()
        for i in np.flatnonzero(victim.replay(table) == labels) if tree else ():
            leaves = leaves_for(tree.trees, values[i], units)
            points, exists = nearest_in(table, values[i], leaves.low, leaves.high)
            others = exists & (classes[(tree.trees.base + leaves.scores).argmax(axis=1)] != labels[i])
            if others.any():
                leaf = [np.flatnonzero(others)[leaves.shared[others].argmax()]]
                way = (points[leaf] > values[i]).astype(float) - (points[leaf] < values[i])
                inside = table.snapped(points[leaf] + way * depth)
                values[i] = nearest_in(table, inside, leaves.low[leaf], leaves.high[leaf])[0][0]
        return replayed(victim, table, values, labels, queries // len(table), norm=self.norm, units=units)

    def _substitute(self, victim: Ensemble | BlackBox, table: Table, units: np.ndarray) -> Any:
        """None if the model gave one answer everywhere."""
        rng = np.random.default_rng(self.random_state)
        near = table.take(np.arange(max(self.queries, len(table))) % len(table))
        spread = np.nan_to_num(near.values, posinf=0, neginf=0).std(axis=0)
        noise = rng.normal(size=near.values.shape) * np.where(spread > 0, spread, units) * (units > 0)
        points, labels = answers(victim, near, near.values + noise * rng.random((len(near), 1)))
        if len(set(labels)) == 1:
            return None
        points[np.isinf(points)] = np.nan  # which the substitute takes, and which stays too
        return as_ensemble(DecisionTreeClassifier(min_samples_leaf=0.01, random_state=0).fit(points, labels))

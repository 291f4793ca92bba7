"""BBM-RS (Moshkovitz, Yang and Chaudhuri, 2021): a risk score, learnt by boost-by-majority."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import binom
from sklearn.utils.validation import check_is_fitted

from treeproof.defences.base import IntervalClassifier
from treeproof.defences.intervals import FAR, Intervals, Node, between
from treeproof.model.trees import SHARE, Trees, join

ALWAYS, NEVER = (-1, np.inf), (-1, -np.inf)  # the two constant conditions, in the form (axis, threshold)


@dataclass(eq=False, repr=False)
class RiskScoreClassifier(IntervalClassifier):
    """A binary risk score: each condition is worth a point, and more than half the points means the second class.

    The score only rises or only falls with each column, so a row's worst case is one corner of its box, and
    the conditions are learnt on those corners. The paper takes columns that all rise with the risk; here a
    column's direction is the sign of its covariance with the label.

    Parameters
    ----------
    threat : Ball, Box or Changes
        A ball's norm must be "inf".
    n_estimators, gamma
        The most conditions, and how far above 1/2 each one's weighted accuracy must be.

    Examples
    --------
    >>> from treeproof import Ball, defences
    >>> model = defences.RiskScoreClassifier(Ball(0.5)).fit([[0], [5]] * 30, [0, 1] * 30)
    >>> model.predict([[0], [5]])
    array([0, 1])
    """

    n_estimators: int = 15
    gamma: float = 0.01

    _binary_only = True

    def risk_score(self) -> pd.DataFrame:
        """Write the model as a table. A row whose points add up to more than 0 is of the second class.

        Returns
        -------
        DataFrame
            Each `condition`, its `points`, and whether it is `met_if_missing`.
        """
        check_is_fitted(self, "ensemble_")
        trees, rows = self.ensemble_.trees, []
        for root in trees.roots[1:]:
            node = trees.nodes[root]
            column, (left, right) = self.ensemble_.columns[node["feature"]], trees.value[root + 1 : root + 3, 0]
            if column.categories is not None:
                scoring = trees.sets[node["subset"], : len(column.categories)] == (left > 0)
                text = f"in {[c for c, scores in zip(column.categories, scoring, strict=True) if scores]}"
            elif abs(node["threshold"]) > FAR / 4:
                text = "is missing" if node["missing_left"] == (left > 0) else "is present"
            else:
                text = f"{'<=' if left else '>'} {node['threshold']:.6g}"
            name = column.name if self.ensemble_.named else f"x[{column.name}]"
            rows.append((f"{name} {text}", int(left + right), bool(node["missing_left"] == (left > 0))))
        rows.append(("always", int(trees.value[0, 0] - trees.divisor // 2), True))
        return pd.DataFrame(rows, columns=["condition", "points", "met_if_missing"])

    def _grow(self, intervals: Intervals) -> Trees:
        self._check_counts(n_estimators=1)
        self._check_number("gamma", 0, 0.5, closed="left")
        value, low, high = intervals.spans()
        sign = 2 * intervals.y - 1
        rises = ((sign - sign.mean()) * value).mean(axis=1) >= 0
        corner = np.where(rises[:, None] == (sign > 0), low, high)
        votes = self._vote(corner, rises, sign)
        always, never = votes.pop(ALWAYS, 0), votes.pop(NEVER, 0)
        trees = [intervals.tree([Node(always)], 1)]
        for (a, threshold), points in sorted(votes.items()):
            leaves = [Node(0), Node(points)] if rises[a] else [Node(points), Node(0)]
            trees.append(intervals.tree([Node(0, a, threshold, 1, 2), *leaves], 1))
        total = always + never + votes.total()
        return join(trees, [total / 2, 0], SHARE, divisor=total)

    def _vote(self, corner: np.ndarray, rises: np.ndarray, sign: np.ndarray) -> Counter[tuple[int, float]]:
        """Run boost-by-majority, and count how often it chooses each condition (axis, threshold)."""
        order = np.argsort(corner, axis=1, kind="stable")
        points = np.take_along_axis(corner, order, axis=1)
        tied = points[:, 1:] == points[:, :-1]
        votes: Counter[tuple[int, float]] = Counter()
        lead = np.zeros(len(sign), int)  # for each row, its correct votes minus its wrong ones
        for remaining in reversed(range(self.n_estimators)):
            # A row's weight is the probability that this vote decides it, if later ones are 1/2 + gamma accurate.
            weight = binom.pmf((remaining - lead + 1) // 2, remaining, 0.5 + self.gamma)
            if not weight.any():
                break
            signed = sign * weight / weight.sum()
            advantage = (signed.sum() / 2 - np.cumsum(signed[order], axis=1)[:, :-1]) * np.where(rises, 1, -1)[:, None]
            advantage = np.where(tied, -1, advantage.round(12))
            a, at = np.unravel_index(advantage.argmax(), advantage.shape)
            if votes and max(advantage[a, at], abs(signed.sum()) / 2) < self.gamma:
                break
            if advantage[a, at] > abs(signed.sum()) / 2 + 1e-9:
                threshold = float(between(points[a, at], points[a, at + 1]))
                choice, met = (int(a), threshold), (corner[a] > threshold) == rises[a]
            else:
                choice, met = (ALWAYS, True) if signed.sum() > 0 else (NEVER, False)
            votes[choice] += 1
            lead += np.where(met, sign, -sign)
        return votes

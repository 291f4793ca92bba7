"""ROCT (Vos and Verwer, 2022): the tree of a given depth that loses the fewest rows to the attacker."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint

from treeproof._support.highs import milp
from treeproof.defences.base import IntervalClassifier
from treeproof.defences.intervals import Intervals, Node, between
from treeproof.defences.rivals.groot import GrootClassifier, GrootGrower
from treeproof.model.trees import MEAN, Trees, join

MAX_DEPTH = 6
MAX_ENTRIES = 5_000_000  # distinct rows x axes x leaves x depth: about the size of the program


@dataclass(eq=False, repr=False)
class RoctClassifier(IntervalClassifier):
    """A binary tree found by integer programming with HiGHS. On its training rows it is never worse than GROOT's.

    Parameters
    ----------
    threat : Ball, Box or Changes
        A ball's norm must be "inf".
    max_depth, max_splits
        With `max_splits`, it chooses only among the first so many splits of a deep GROOT tree, which is far quicker.
    max_nodes, time_limit
        The solver's limits in nodes and in seconds, or None. The first gives the same tree on any machine.

    Attributes
    ----------
    optimal_ : bool
        Whether it proved that no tree of this depth keeps more training rows robust.
    bounds_ : tuple of float
        The share that this tree keeps, and the most that a tree of the allowed splits could.

    Examples
    --------
    >>> from treeproof import Ball, defences
    >>> defences.RoctClassifier(Ball(1), max_depth=1).fit([[0], [4], [5], [9]], [0, 0, 1, 1]).bounds_
    (0.75, 0.75)
    """

    max_depth: int = 2
    max_splits: int | None = None
    max_nodes: int | None = None
    time_limit: float | None = 60

    _binary_only = True

    def _grow(self, intervals: Intervals) -> Trees:
        self._check_counts(max_depth=1)
        self._check_number("max_depth", 1, MAX_DEPTH)
        self._check_counts(max_splits=1, max_nodes=1, or_none=True)
        if self.time_limit is not None:
            self._check_number("time_limit", 0, closed="neither")
        _, low, high = intervals.spans()
        n = len(intervals.y)
        groot = GrootGrower(GrootClassifier(self.threat, None if self.max_splits else self.max_depth), intervals)
        nodes = groot.grow(np.arange(n))
        start, labels = _complete_tree(nodes, self.max_depth)
        if self.max_splits:
            others = [(node.axis, node.threshold) for node in nodes if node.left >= 0][: self.max_splits]
        else:
            others = [(a, t) for a in range(len(low)) for t in _thresholds(low[a], high[a])]
        splits = sorted({*start, *others})
        program = _TreeProgram(splits, low, high, intervals.y, self.max_depth)
        options, lost, least = program.solve(
            program.options([splits.index(split) for split in start], labels),
            {"node_limit": self.max_nodes, "time_limit": self.time_limit, "mip_rel_gap": 0},
        )
        chosen, labels = program.tree(options)
        self.bounds_ = (1 - lost / n, 1 - least / n)
        self.optimal_ = bool(lost == 0 or (lost == least and self.max_splits is None))
        nodes = [Node(np.zeros(2), splits[s][0], splits[s][1], 2 * k + 1, 2 * k + 2) for k, s in enumerate(chosen)]
        nodes += [Node(np.eye(2)[label]) for label in labels]
        return join([intervals.tree(nodes)], np.zeros(2), MEAN)


def _thresholds(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The thresholds between a high end and the next low end. Any other would let more rows go both ways."""
    points = np.union1d(low, high)
    useful = np.isin(points[:-1], high) & np.isin(points[1:], low)
    return between(points[:-1], points[1:])[useful]


def _complete_tree(nodes: list[Node], depth: int) -> tuple[list[tuple[int, float]], np.ndarray]:
    """A GROOT tree cut or padded to a complete one: its splits level by level, and its leaves' labels."""
    level, splits = [nodes[0]], []
    for _ in range(depth):
        splits += [(node.axis, node.threshold) for node in level]
        level = [nodes[child] if child >= 0 else node for node in level for child in (node.left, node.right)]
    return splits, np.array([np.argmax(node.value) for node in level])


class _TreeProgram:
    """ROCT's program. A row is lost if it can take every turn on the way to a leaf of the wrong label.

    A node's options are the splits. A node of the last level chooses its two labels with its split, which
    gives a tighter relaxation than a variable for each leaf: its options are each split with the labels (0, 1),
    each with (1, 0), and then (0, 0) and (1, 1). The variables say "this node takes this option or an earlier
    one", so that a range of thresholds is a difference of two, and then "this group is lost". A group is the rows
    that have one label and that no split tells apart.
    """

    def __init__(self, splits: list, low: np.ndarray, high: np.ndarray, y: np.ndarray, depth: int) -> None:
        axis, threshold = map(np.array, zip(*splits, strict=True))
        used, first = np.unique(axis, return_index=True)
        stop = np.append(first[1:], len(splits))
        ranks = [
            begin + np.searchsorted(threshold[begin:end], ends[a])
            for ends in (low, high)
            for a, begin, end in zip(used, first, stop, strict=True)
        ]
        groups, self.counts = np.unique(np.column_stack([*ranks, y]), axis=0, return_counts=True)
        if (entries := len(groups) * len(used) * 2**depth * depth) > MAX_ENTRIES:
            raise ValueError(
                f"ROCT's program would have about {entries:,} entries; the limit is {MAX_ENTRIES:,}. "
                "Set max_splits, or use fewer rows or a smaller max_depth."
            )
        k, y = len(splits), groups[:, -1:]
        # For each group and axis, the range of splits at which it can go left, and right.
        left = np.stack(np.broadcast_arrays(groups[:, : len(used)], stop))
        right = np.stack(np.broadcast_arrays(first, groups[:, len(used) : -1]))
        wrong = [np.where(y, left, right), k + np.where(y, right, left), 2 * k + np.stack([1 - y, 2 - y])]
        self.n_splits, self.n_upper = k, 2 ** (depth - 1) - 1  # the upper nodes are those above the last level
        self.sizes = [k] * self.n_upper + [2 * k + 2] * (self.n_upper + 1)
        blocks = []
        for node in range(self.n_upper, len(self.sizes)):
            path = [sparse.csr_array((len(y), size)) for size in self.sizes]
            path[node] = _in_ranges(np.concatenate(wrong, axis=2), 2 * k + 2)
            while node:
                path[(node - 1) // 2] = _in_ranges(left if node % 2 else right, k)
                node = (node - 1) // 2
            blocks.append(sparse.hstack([*path, -sparse.eye_array(len(y))]))
        self.paths, self.limit = sparse.vstack(blocks, "csr"), depth - 1

    def options(self, chosen: list[int], labels: np.ndarray) -> np.ndarray:
        """Each node's option, in the tree with these splits and labels."""
        left, right, k = labels[::2], labels[1::2], self.n_splits
        last = np.where(left == right, 2 * k + left, k * left + chosen[self.n_upper :])
        return np.append(np.array(chosen[: self.n_upper], int), last)

    def tree(self, options: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `options`."""
        last, k = options[self.n_upper :], self.n_splits
        kind = np.where(last < 2 * k, last // k, last - 2 * k + 2)
        return options % k, np.array([[0, 1], [1, 0], [0, 0], [1, 1]])[kind].ravel()

    def _point(self, options: np.ndarray) -> np.ndarray:
        """The value of every variable, for the tree that takes these options."""
        steps = np.concatenate([np.arange(size) >= o for size, o in zip(self.sizes, options, strict=True)])
        broken = self.paths @ np.append(steps, np.zeros(len(self.counts))) > self.limit
        return np.append(steps, broken.reshape(-1, len(self.counts)).any(axis=0)).astype(float)

    def solve(self, options: np.ndarray, limits: dict[str, Any]) -> tuple[np.ndarray, int, int]:
        """Improve on `options`. Give the best found, how many rows they lose, and a lower bound on that number."""
        start, stops = self._point(options), np.cumsum(self.sizes)
        cost = np.append(np.zeros(stops[-1]), self.counts)
        free = ~np.isin(np.arange(len(start)), stops - 1)
        rising = (sparse.eye_array(len(start)) - sparse.eye_array(len(start), k=1)).tocsr()[free & (cost == 0)]
        matrix = sparse.vstack([self.paths, rising], "csr")
        limit = np.repeat([self.limit, 0], [self.paths.shape[0], rising.shape[0]])
        # SciPy takes no starting point, but HiGHS tries all zeros. So a variable means "differs from the start".
        flip = 1 - 2 * start
        result = milp(
            cost * flip,
            integrality=cost == 0,
            bounds=Bounds(0, free),
            constraints=LinearConstraint(matrix @ sparse.diags_array(flip), ub=limit - matrix @ start),
            options=limits,
        )
        if result.x is not None and result.fun < -0.5:
            taken = start + flip * result.x > 0.5
            options = np.array([steps.argmax() for steps in np.split(taken, stops)[:-1]])
        bound = -np.inf if result.mip_dual_bound is None else result.mip_dual_bound
        least = max(0.0, np.ceil(cost @ start + bound - 1e-3))
        return options, int(cost @ self._point(options)), int(least)


def _in_ranges(ranges: np.ndarray, size: int) -> sparse.csr_array:
    """For each group, the coefficients of a sum that is 1 if a node's option is in one of its ranges [begin, end)."""
    side, group, _ = np.indices(ranges.shape).reshape(3, -1)
    return sparse.csr_array((2.0 * side - 1, (group, ranges.ravel())), (ranges.shape[1], size + 1))[:, 1:]

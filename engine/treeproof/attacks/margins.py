"""A binary booster's margin on every listed perturbation, kept up to date as trees are added."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from treeproof._support.compiled import compiled, helper
from treeproof.model.evaluation import goes_left
from treeproof.model.trees import LEAF, Trees
from treeproof.threats.perturbations import Perturbations

BLOCK = 4_000_000  # perturbations times trees in one compiled call, since Ctrl-C is seen only between calls


@dataclass(eq=False)
class Margins:
    """The running margin of every perturbation, so that each new tree is visited once."""

    listed: Perturbations
    y: np.ndarray  # of each row, 0 or 1
    margins: np.ndarray
    worst: np.ndarray  # each row's perturbation of greatest loss; on a tie, the first

    @classmethod
    def at(cls, listed: Perturbations, y: np.ndarray, margin: float = 0.0) -> "Margins":
        return cls(listed, y.astype(np.int64), np.full(listed.start[-1], margin), listed.start[:-1].copy())

    @property
    def own(self) -> np.ndarray:
        """Where each unperturbed row is among the perturbations."""
        return self.listed.start[:-1]

    def add(self, trees: Trees) -> None:
        """Add the leaves of a binary booster's trees."""
        start, size = self.listed.start, max(1, BLOCK // len(trees.roots))
        firsts = np.searchsorted(start, np.arange(0, start[-1], size))
        worst = np.empty(len(self.y), np.int64)
        for first, stop in pairwise([*firsts.tolist(), len(self.y)]):
            _add(trees, self.listed, self.y, first, stop, self.margins, worst)
        self.worst = worst


@compiled()
def _add(
    trees: Trees, listed: Perturbations, y: np.ndarray, first: int, stop: int, margins: np.ndarray, worst: np.ndarray
) -> None:
    most = 1
    for i in range(first, stop):
        most = max(most, listed.start[i + 1] - listed.start[i])
    order, spare = np.empty(most, np.uint32), np.empty(most, np.uint32)
    sides, stack = np.empty(most, np.uint8), np.empty((len(trees.nodes), 3), np.int64)
    for i in range(first, stop):
        mine = margins[listed.start[i] : listed.start[i + 1]]
        for root in trees.roots:
            _add_tree(trees, root, listed, i, mine, order, spare, sides, stack)
        sign, best, at = 1.0 - 2.0 * y[i], -np.inf, 0
        for p in range(len(mine)):
            if sign * mine[p] > best:
                best, at = sign * mine[p], p
        worst[i] = listed.start[i] + at


@helper()
def _add_tree(
    trees: Trees,
    root: int,
    listed: Perturbations,
    i: int,
    margins: np.ndarray,
    order: np.ndarray,
    spare: np.ndarray,
    sides: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Send row i's perturbations down a tree together, and separate them only at splits on which they disagree.

    Those at node n are `order[low:high]`, and `stack` holds the right-hand parts that wait for their turn.
    """
    n, low, high, depth, together = root, 0, len(margins), 0, True
    while True:
        node = trees.nodes[n]
        if node.feature == LEAF:
            value = trees.value[n, 0]
            if together:
                for p in range(len(margins)):
                    margins[p] += value
                return
            for p in order[low:high]:
                margins[p] += value
            if depth == 0:
                return
            depth -= 1
            n, low, high = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            continue
        g = listed.group[node.feature]
        if g < 0:
            n = node.left if goes_left(node, trees.sets, listed.originals[i, node.feature]) else node.right
            continue
        at = listed.offset[node.feature] + listed.first[g, i]
        n_states, lefts = listed.first[g, i + 1] - listed.first[g, i], 0
        for s in range(n_states):
            sides[s] = goes_left(node, trees.sets, listed.options[at + s])
            lefts += sides[s]
        middle = high if lefts else low
        if 0 < lefts < n_states:
            if together:
                for p in range(len(margins)):
                    order[p] = p
                together = False
            middle = low + _partition(order[low:high], spare, sides, listed.picks[g, listed.start[i] :])
        if low < middle < high:
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = node.right, middle, high
            depth, high = depth + 1, middle
        n = node.left if middle > low else node.right


@helper()
def _partition(order: np.ndarray, spare: np.ndarray, sides: np.ndarray, picks: np.ndarray) -> int:
    """Move the perturbations that go left to the front, without a branch, and count them."""
    lefts = rights = np.uint64(0)
    for p in order:
        side = np.uint64(sides[picks[p]])
        order[lefts] = spare[rights] = p
        lefts, rights = lefts + side, rights + np.uint64(1) - side
    for k in range(rights):
        order[lefts + np.uint64(k)] = spare[k]
    return np.int64(lefts)  # type: ignore[return-value]

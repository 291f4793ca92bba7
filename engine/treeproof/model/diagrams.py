"""Decision diagrams: tests that take several splits, and that replace one split of a tree.

A *diagram* is an array of nodes with its root first. A child is a position in that array, or else one of the two
exits, which stand for the children of the split that it replaces.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treeproof._support.arrays import runs
from treeproof.model.trees import NODE, Trees

LEFT, RIGHT = -1, -2
MAX_NODES = 20_000_000
MAX_SET_CELLS = 500_000_000
Row = tuple[float, int, int, int, int, bool]  # the fields of a NODE


def substituted(trees: Trees, at: np.ndarray, which: np.ndarray, diagrams: Sequence[np.ndarray]) -> Trees:
    """Replace each node `at[i]` by `diagrams[which[i]]`. What lies below a node is shared, and not copied."""
    if not len(at):
        return trees
    old, lengths = trees.nodes, np.array([len(diagram) for diagram in diagrams])
    sizes, starts, is_replaced = np.ones(len(old), np.int64), np.zeros(len(old), np.int64), np.zeros(len(old), bool)
    sizes[at], starts[at], is_replaced[at] = lengths[which], (np.cumsum(lengths) - lengths)[which], True
    if sizes.sum() > MAX_NODES:
        raise TypeError(
            f"On the raw columns, this model's trees have {sizes.sum():,} nodes; the limit is {MAX_NODES:,}."
        )
    (owner, place), first = runs(starts, sizes), np.cumsum(sizes) - sizes
    nodes, is_new = old[owner], is_replaced[owner]
    nodes[is_new] = np.concatenate(diagrams, dtype=NODE)[place[is_new]]
    exits = {side: first.take(old[side], mode="clip")[owner] for side in ("left", "right")}
    for side in exits:
        child = nodes[side]
        cases = [~is_new, child == LEFT, child == RIGHT], [exits[side], exits["left"], exits["right"]]
        nodes[side] = np.select(*cases, first[owner] + child)
    return trees._replace(nodes=nodes, value=trees.value[owner], roots=first[trees.roots])


def by_intervals(j: int, cuts: np.ndarray, starts_left: bool, missing_left: bool) -> np.ndarray:
    """A test on a number, which changes its side just after each of the ascending `cuts`."""
    exits = (LEFT, RIGHT) if starts_left else (RIGHT, LEFT)
    if not len(cuts):
        return np.array([(np.inf, j, *exits, -1, missing_left == starts_left)], NODE)
    rows: list[Row] = []

    def build(start: int, stop: int) -> int:
        if start == stop:
            return exits[start % 2]
        middle = (start + stop) // 2
        # A missing value goes to the first interval, or if that has the wrong side to the second.
        goes_left = middle > 0 or missing_left == starts_left
        rows.append((cuts[middle], j, build(start, middle), build(middle + 1, stop), -1, goes_left))
        return len(rows) - 1

    build(0, len(cuts))
    return _root_first(rows)


class DiagramAxis(NamedTuple):
    """What one axis of a table of answers stands for: the categories of a column, or the two sides of a split."""

    column: int
    threshold: float | None = None
    missing_left: bool = False
    goes_left: np.ndarray | None = None  # for each category, if the split is on categories


class Sets:
    """The sets of categories that some diagrams use, each kept once."""

    def __init__(self) -> None:
        self.rows: list[np.ndarray] = []
        self._places: dict[bytes, int] = {}
        self._width = 0

    def place(self, goes_left: np.ndarray) -> int:
        if (place := self._places.setdefault(goes_left.tobytes(), len(self.rows))) == len(self.rows):
            self.rows.append(goes_left)
            self._width = max(self._width, len(goes_left))
            if len(self.rows) * self._width > MAX_SET_CELLS:
                raise TypeError(
                    f"This model's splits on {self._width:,} categories take over {MAX_SET_CELLS:,} bytes to write "
                    "out. Pass fewer rows at a time, without the categories that they do not have."
                )
        return place


def by_table(goes_right: np.ndarray, axes: Sequence[DiagramAxis], sets: Sets) -> np.ndarray:
    """A test that is given as a table of its answers. Going up from the last axis, equal parts become one node."""
    rows: list[Row] = []

    def choose(axis: DiagramAxis, children: np.ndarray, distinct: list[int]) -> int:
        if len(distinct) == 1:
            return distinct[0]
        if axis.threshold is not None:
            rows.append((axis.threshold, axis.column, children[0], children[1], -1, axis.missing_left))
        elif axis.goes_left is not None:
            rows.append((0.0, axis.column, children[0], children[1], sets.place(axis.goes_left), False))
        else:
            half = len(distinct) // 2
            below = [choose(axis, children, part) for part in (distinct[:half], distinct[half:])]
            rows.append((0.0, axis.column, below[0], below[1], sets.place(children <= distinct[half - 1]), False))
        return len(rows) - 1

    level = np.where(goes_right, np.int32(RIGHT), np.int32(LEFT))
    for axis, size in zip(axes[::-1], goes_right.shape[::-1], strict=True):
        parts = np.ascontiguousarray(level, np.int32).reshape(-1, size)
        _, first, which = np.unique(parts.view(f"V{4 * size}").ravel(), return_index=True, return_inverse=True)
        level = np.array([choose(axis, part, sorted(set(part.tolist()))) for part in parts[first]])[which]
    if not rows:  # every answer is the same
        return by_intervals(axes[0].column, np.empty(0), level[0] == LEFT, level[0] == LEFT)
    return _root_first(rows)


def _root_first(rows: list[Row]) -> np.ndarray:
    """A diagram from nodes that each come after their children."""
    nodes = np.array(rows[::-1], NODE)
    for side in ("left", "right"):
        nodes[side] = np.where(nodes[side] < 0, nodes[side], len(rows) - 1 - nodes[side])
    return nodes

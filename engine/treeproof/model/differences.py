"""Merging two trees into one tree of their difference.

Side by side, two copies of a tree would each offer the search their best leaf, however alike their rows are. The
merged tree walks both at once. It is 0 wherever they end in equal leaves, and it has no path that contradicts itself.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treeproof._support.arrays import record, runs
from treeproof._support.compiled import compiled, helper
from treeproof.model.evaluation import goes_left
from treeproof.model.trees import LEAF, NODE, Trees

MAX_NODES = 2_000_000  # of all merged trees together, beyond the nodes that they are merged from
# What is known of a column on a path. If it holds categories, those are the `codes` from `first` up to `stop`.
KNOWN = record(low="f8", high="f8", first="i8", stop="i8", has_blank="?", is_whole="?")
# A split's number can go left only if the `partner` column can be at most `left`, and right if at least `right`.
# The two may also be known to be blank `together`. Otherwise nothing follows while the partner can be blank.
GUARD = record(left="f8", right="f8", partner="i8", together="?")
FRAME = record(
    low="f8", high="f8", has_blank="?", **dict.fromkeys(("a", "b", "ahead", "split", "at", "stage"), "i8")
)  # `ahead` is how many more levels the first tree has gone down than the second


class Possible(NamedTuple):
    """The values that rows can have, with the made columns last. No path is kept that needs any other."""

    known: np.ndarray
    codes: np.ndarray
    guards: np.ndarray  # for each node


def place_of(feature: Any, n_known: int) -> Any:
    """Where a node's column is among those that are `known`. The made columns count back from the end."""
    return np.where(feature < LEAF, n_known + 1 + feature, feature)


def differences(trees: Trees, first: Sequence[int], second: Sequence[int], possible: Possible) -> tuple[Trees, bool]:
    """Trees whose leaves add up to those of the `first` trees, less those of the `second`, and whether all are merged.

    The trees have one value in a leaf, and are merged in pairs. One that has no partner, or whose merged tree would be
    too large, is kept as it is. Those that are 0 everywhere are left out, as long as one tree remains.
    """
    sizes, value = np.diff(trees.roots, append=len(trees.nodes)), np.ascontiguousarray(trees.value[:, 0])
    pairs = [(a, b) for a, b in zip(first, second, strict=False) if not _are_alike(trees, a, b, sizes[a], sizes[b])]
    alone = [(t, 1.0) for t in first[len(second) :]] + [(t, -1.0) for t in second[len(first) :]]
    room = MAX_NODES // max(len(pairs), 1) + 2 * sizes.max()
    nodes, gains, stack = np.zeros(room, NODE), np.zeros(room), np.zeros(2 * sizes.max() + 2, FRAME)
    parts, column = list[tuple[np.ndarray, np.ndarray]](), place_of(trees.nodes["feature"], len(possible.known))
    for a, b in pairs:
        own = possible._replace(known=possible.known.copy())
        barred, stack[0] = np.zeros(len(possible.codes), np.int64), (0, 0, False, *trees.roots[[a, b]], 0, 0, 0, 0)
        count = _merge(trees.nodes, trees.sets, value, column, own, barred, stack, nodes, gains)
        if count < 0:
            alone += [(a, 1.0), (b, -1.0)]
        elif gains[:count].any():
            parts.append((nodes[:count].copy(), gains[:count].copy()))
    for t, sign in alone:
        kept = chosen_trees(trees, [t])
        parts.append((kept.nodes, sign * kept.value[:, 0]))
    return _joined(trees, parts or [(np.array([(0, LEAF, 0, 0, -1, False)], NODE), np.zeros(1))]), not alone


def _are_alike(trees: Trees, a: int, b: int, size: int, other_size: int) -> bool:
    return size == other_size and _are_copies(
        trees.nodes, trees.sets, trees.value, trees.roots[a], trees.roots[b], size
    )


def _joined(trees: Trees, parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> Trees:
    """Trees whose nodes each count from their own root, laid end to end."""
    nodes, value = np.concatenate([part[0] for part in parts], dtype=NODE), np.concatenate([part[1] for part in parts])
    sizes = [len(part[1]) for part in parts]
    roots = np.cumsum([0, *sizes[:-1]])
    for side in ("left", "right"):
        nodes[side] += np.repeat(roots, sizes).astype(np.int32)
    value[nodes["feature"] != LEAF] = 0
    return trees._replace(nodes=nodes, value=value[:, None], roots=roots, output=np.ones(len(roots), np.int64))


def chosen_trees(trees: Trees, which: Any) -> Trees:
    """Some of the trees, which may repeat."""
    sizes = np.diff(trees.roots, append=len(trees.nodes))[which]
    (tree, at), roots = runs(trees.roots[which], sizes), np.cumsum(sizes) - sizes
    nodes = trees.nodes[at]
    for side in ("left", "right"):
        nodes[side] += (roots - trees.roots[which])[tree].astype(np.int32)
    return trees._replace(nodes=nodes, value=trees.value[at], roots=roots, output=trees.output[which])


@compiled(allocates=False)
def _are_copies(nodes: np.ndarray, sets: np.ndarray, value: np.ndarray, a: int, b: int, size: int) -> bool:
    for k in range(size):
        one, other = nodes[a + k], nodes[b + k]
        if one.feature != other.feature or (one.feature == LEAF and value[a + k, 0] != value[b + k, 0]):
            return False
        if one.feature == LEAF:
            continue
        is_same = one.left - a == other.left - b and one.right - a == other.right - b
        is_same &= one.missing_left == other.missing_left and (one.subset < 0) == (other.subset < 0)
        for code in range(sets.shape[1] if is_same and one.subset >= 0 else 0):
            is_same &= sets[one.subset, code] == sets[other.subset, code]
        if not is_same or (one.subset < 0 and one.threshold != other.threshold):
            return False
    return True


@compiled(allocates=False)
def _merge(
    nodes: np.ndarray,
    sets: np.ndarray,
    value: np.ndarray,
    column: np.ndarray,
    possible: Possible,
    barred: np.ndarray,
    stack: np.ndarray,
    merged: np.ndarray,
    gains: np.ndarray,
) -> int:
    """Write the tree for the two nodes in the first frame, depth first. Gives its size, or -1 if it does not fit.

    `barred` counts, for each code, the splits on the path that it does not pass.
    """
    depth = count = 0
    for _ in range(16 * len(merged)):  # what turns out to be 0 takes time, though it takes no room
        frame = stack[depth]
        if frame.stage == 0:
            if count == len(merged):
                return -1
            frame.at, count = count, count + 1
            _follow(nodes, sets, column, possible, barred, frame)
            # The two trees take turns, so that copies meet the same split one after the other.
            takes_first = nodes[frame.b].feature == LEAF or (nodes[frame.a].feature != LEAF and frame.ahead <= 0)
            frame.split = frame.a if takes_first else frame.b
            merged[frame.at], gains[frame.at] = nodes[frame.split], 0.0
        split, node = nodes[frame.split], merged[frame.at]
        if split.feature == LEAF:
            gains[frame.at] = value[frame.a] - value[frame.b]
        else:
            known = possible.known[column[frame.split]]
            if frame.stage == 0:
                frame.low, frame.high, frame.has_blank = known.low, known.high, known.has_blank
            else:
                known.low, known.high, known.has_blank = frame.low, frame.high, frame.has_blank
                _bar(split, sets, known, possible.codes, barred, frame.stage == 1, -1)
            if frame.stage < 2:
                _narrow(split, known, frame.stage == 0)
                _bar(split, sets, known, possible.codes, barred, frame.stage == 0, 1)
                node.left, node.right, below = frame.at + 1, count, stack[depth + 1]
                below.a, below.b, below.ahead, below.stage = frame.a, frame.b, frame.ahead, 0
                frame.stage, depth = frame.stage + 1, depth + 1
                continue
            if count == frame.at + 3 and gains[node.left] == gains[node.right]:  # two equal leaves become one
                node.feature, node.subset, gains[frame.at], count = LEAF, -1, gains[node.left], frame.at + 1
        if depth == 0:
            return count
        depth -= 1
    return -1


@helper()
def _follow(
    nodes: np.ndarray, sets: np.ndarray, column: np.ndarray, possible: Possible, barred: np.ndarray, frame: Any
) -> None:
    """Take both trees down past the splits that the path has decided."""
    for is_second in range(2):
        n = frame.b if is_second else frame.a
        while nodes[n].feature != LEAF:
            left, right = _open_sides(nodes[n], sets, possible.known[column[n]], possible.guards[n], possible, barred)
            if left and right:
                break
            n, frame.ahead = nodes[n].left if left else nodes[n].right, frame.ahead + 1 - 2 * is_second
        frame.a, frame.b = (frame.a, n) if is_second else (n, frame.b)


@helper(inline=True)
def _open_sides(
    node: Any, sets: np.ndarray, known: Any, guard: Any, possible: Possible, barred: np.ndarray
) -> tuple[bool, bool]:
    left = known.low <= known.high and known.low <= node.threshold
    right, blank = known.low <= known.high and known.high > node.threshold, known.has_blank
    if guard.partner >= 0 and (guard.together or not possible.known[guard.partner].has_blank):
        partner = possible.known[guard.partner]
        left = left and partner.low <= partner.high and partner.low <= guard.left
        right = right and partner.low <= partner.high and partner.high >= guard.right
        blank = blank and (partner.has_blank or not guard.together)
    for k in range(known.first, known.stop):
        if not barred[k]:
            goes = goes_left(node, sets, possible.codes[k])
            left, right = left or goes, right or not goes
    return left or (blank and node.missing_left), right or (blank and not node.missing_left)


@helper(inline=True)
def _narrow(node: Any, known: Any, is_left: bool) -> None:
    last = np.floor(node.threshold) if known.is_whole else node.threshold
    known.has_blank &= node.missing_left == is_left
    if is_left:
        known.high = min(known.high, last)
    elif known.high > last:
        known.low = max(known.low, np.nextafter(last, math.inf), last + known.is_whole)
    else:
        known.low, known.high = math.inf, -math.inf


@helper(inline=True)
def _bar(
    node: Any, sets: np.ndarray, known: Any, codes: np.ndarray, barred: np.ndarray, is_left: bool, by: int
) -> None:
    for k in range(known.first, known.stop):
        barred[k] += by * (goes_left(node, sets, codes[k]) != is_left)

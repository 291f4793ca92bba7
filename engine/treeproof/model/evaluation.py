"""Sending rows down the trees, and adding up their leaves exactly as the model's own library does."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from treeproof._support.compiled import compiled
from treeproof._support.compiled.helpers import helper
from treeproof.model.trees import COUNTS, LEAF, MEAN, ONE_SCORE, SHARE, SHORTFALL, SOFTMAX, Trees

BLOCK = 256  # rows that walk a tree together
WALKS = 2_000_000  # rows times trees in one compiled call, since Ctrl-C is seen only between calls


@helper(inline=True)
def goes_left(node: Any, sets: np.ndarray, x: float) -> bool:
    if math.isnan(x):
        return node.missing_left
    if node.subset >= 0:
        return sets[node.subset, min(int(x), sets.shape[1] - 1)]
    return x <= node.threshold


@helper(inline=True)
def leaf_of(nodes: np.ndarray, sets: np.ndarray, root: int, x: np.ndarray) -> int:
    n = root
    while nodes[n].feature != LEAF:
        node = nodes[n]
        n = node.left if goes_left(node, sets, x[node.feature]) else node.right
    return n


@helper(inline=True)
def add(total: float, value: float, float32: bool) -> float:
    """Add as the model's library does, since rounding decides the rows that sit on the boundary."""
    return float(np.float32(total) + np.float32(value)) if float32 else total + value


@helper()
def score_row(trees: Trees, x: np.ndarray, scores: np.ndarray) -> None:
    """Write one row's scores."""
    for k in range(len(scores)):
        scores[k] = trees.base[k]
    for t in range(len(trees.roots)):
        leaf = leaf_of(trees.nodes, trees.sets, trees.roots[t], x)
        for j in range(trees.value.shape[1]):
            k = trees.output[t] + j
            scores[k] = add(scores[k], trees.value[leaf, j], trees.float32)


@helper()
def link_row(trees: Trees, scores: np.ndarray) -> None:
    """Turn one row's scores into probabilities, in place."""
    top = scores[0]
    for k in range(len(scores)):
        top = max(top, scores[k])
    total = 0.0
    for k in range(len(scores)):
        if trees.link == SOFTMAX:
            scores[k] = math.exp(trees.slope * (scores[k] - top) / trees.divisor)
        elif trees.link in (MEAN, SHARE):
            scores[k] /= trees.divisor
        elif trees.link == SHORTFALL:
            scores[k] = (trees.divisor + scores[k]) / trees.divisor
        else:
            odds_against = math.exp(-trees.slope * (scores[k] / trees.divisor))
            scores[k] = add(1 / add(1.0, odds_against, trees.float32), 0.0, trees.float32)
        total += scores[k]
    if trees.link == SOFTMAX:
        for k in range(len(scores)):
            scores[k] /= total
    elif trees.link in ONE_SCORE:
        scores[0] = 1 - scores[1]


def _with_made_columns(trees: Trees, values: np.ndarray) -> tuple[Trees, np.ndarray]:
    return trees.on_extended_rows(values.shape[1]), trees.formulas.extended(values) if trees.formulas else values


def leaf_sums(trees: Trees, values: np.ndarray) -> np.ndarray:
    """The sums of the leaves that these encoded rows end in."""
    trees, values = _with_made_columns(trees, values)
    values, size = np.ascontiguousarray(values, np.float64), WALKS // len(trees.roots) + 1
    float32 = np.full(len(trees.base), trees.float32) if trees.head is None else trees.head.float32
    sums, scratch = np.tile(trees.base, (len(values), 1)), np.empty((2, BLOCK), np.uint32)
    for at in range(0, len(values), size):
        rows = values[at : at + size]
        _add_leaves(trees.headless, float32, rows, not np.isnan(rows).any(), scratch, sums[at : at + size])
    return sums


@compiled(allocates=False)
def _add_leaves(
    trees: Trees, float32: np.ndarray, values: np.ndarray, is_complete: bool, scratch: np.ndarray, scores: np.ndarray
) -> None:
    """As `score_row`, but faster: a block of rows walks each tree together, and no step has a branch to guess."""
    nodes, at, walking, is_plain = trees.nodes, scratch[0], scratch[1], is_complete and len(trees.sets) == 0
    for first in range(0, len(values), BLOCK):
        rows, out = values[first : first + BLOCK], scores[first : first + BLOCK]
        for t, root in enumerate(trees.roots):
            for i in range(len(rows)):
                at[i], walking[i] = root, i
            count = np.uint32(len(rows) * (nodes[root].feature != LEAF))
            while count:
                previous, count = count, np.uint32(0)
                for k in range(previous):
                    row = walking[k]
                    node = nodes[at[row]]
                    x = rows[row, np.uint32(node.feature)]
                    left = x <= node.threshold if is_plain else goes_left(node, trees.sets, x)
                    child = np.uint32(node.right + left * (node.left - node.right))
                    at[row], walking[count] = child, row
                    count = np.uint32(count + (nodes[child].feature != LEAF))
            for j in range(trees.value.shape[1]):
                k = trees.output[t] + j
                is_float32 = float32[k]
                for i in range(len(rows)):
                    out[i, k] = add(out[i, k], trees.value[at[i], j], is_float32)


def leaf_counts(trees: Trees, values: np.ndarray) -> np.ndarray:
    """For each node that is a leaf, how many of these rows end in it."""
    trees, values = _with_made_columns(trees, values)
    counts, size = np.zeros(len(trees.nodes), np.int64), WALKS // len(trees.roots) + 1
    for at in range(0, len(values), size):
        _count_leaves(trees.headless, np.ascontiguousarray(values[at : at + size]), counts)
    return counts


@compiled(allocates=False)
def _count_leaves(trees: Trees, values: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(values)):
        for root in trees.roots:
            counts[leaf_of(trees.nodes, trees.sets, root, values[i])] += 1


def probabilities(trees: Trees, scores: np.ndarray) -> np.ndarray:
    out = np.array(scores, np.float64, order="C")
    if trees.link == COUNTS:
        return np.asarray(out / out.sum(axis=1, keepdims=True))
    _link_rows(trees._replace(head=None, formulas=None), out)
    return out


@compiled(allocates=False)
def _link_rows(trees: Trees, scores: np.ndarray) -> None:
    for i in range(len(scores)):
        link_row(trees, scores[i])

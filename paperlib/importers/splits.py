"""Rewriting each library's way to compare as the ensemble's way, to the last bit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from paperlib.data.features import Column
from paperlib.data.grids import FLOAT32, round_down
from paperlib.ensemble import LEAF, Tree, Trees, join, pad_sets, sides

LARGEST = float(np.finfo(np.float64).max)
MAX_NODES_PER_TREE = 200_000


def through_float32(threshold: np.ndarray) -> np.ndarray:
    """The t for which `x <= t` means `float32(x) <= threshold`."""
    below = round_down(threshold, FLOAT32).astype(np.float32)
    with np.errstate(over="ignore"):
        halfway = (below.astype(np.float64) + np.nextafter(below, np.float32(np.inf))) / 2
        return np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf))


def last_true(
    holds: Callable[[np.ndarray], np.ndarray], size: int, limit: float = LARGEST, ways: int = 1
) -> np.ndarray:
    """For `size` tests that are true up to some float64 and false above it, that float64. Bisects the bits.

    Where a call is dear, `holds` can try `ways` values for each test at once: all tests, then all again, and so on.
    """

    def floats(ranks: np.ndarray) -> np.ndarray:
        return np.copysign(np.abs(ranks).view(np.float64), ranks)

    top = np.float64(limit).view(np.int64) + 1
    low, high, tests = np.full(size, -top), np.full(size, top), np.arange(size)
    while (open_ := low + 1 < high).any():
        step = np.maximum(high // (ways + 1) - low // (ways + 1), 1)
        tried = np.minimum(low + step * np.arange(1, ways + 1)[:, None], high - 1)
        passed = np.reshape(holds(np.clip(floats(tried), -limit, limit).ravel()), (ways, size)).sum(axis=0)
        ends = np.vstack([low, tried, high])
        low, high = np.where(open_, ends[passed, tests], low), np.where(open_, ends[passed + 1, tests], high)
    return floats(low)


def cut_where(trees: Trees, is_negative: Callable[[np.ndarray], np.ndarray]) -> float:
    """The largest score at which a binary model still answers its first class."""

    def holds(scores: np.ndarray) -> np.ndarray:
        return is_negative(round_down(scores, FLOAT32) if trees.single else scores)

    with np.errstate(all="ignore"):
        cut = last_true(holds, 1, limit=1e30, ways=255)
    return float(round_down(cut, FLOAT32)[0] if trees.single else cut[0])


def subset(codes: Sequence[int] | np.ndarray) -> np.ndarray:
    """For each code up to the largest of `codes`, and lastly for all beyond it, whether it is among them."""
    members = np.zeros(np.max(codes, initial=0) + 2, bool)
    members[np.array(codes, int)] = True
    return members


def bits(words: np.ndarray) -> np.ndarray:
    """The codes in a set that is stored with one bit for each."""
    return np.flatnonzero(np.unpackbits(np.ascontiguousarray(words).view("u1"), bitorder="little"))


def recoded(trees: Trees, values: Mapping[int, np.ndarray]) -> Trees:
    """Split some columns by their categories. The old splits saw `values[j][c]` where column j has category c.

    The last of a column's values is for any category beyond the others.
    """
    if not values:
        return trees
    nodes, sets = trees.nodes.copy(), list(trees.sets)
    splits = np.flatnonzero(np.isin(nodes["feature"], list(values)))
    splits = splits[np.argsort(nodes["feature"][splits], kind="stable")]
    columns, first = np.unique(nodes["feature"][splits], return_index=True)
    for j, at in zip(columns.tolist(), np.split(splits, first[1:]), strict=False):
        tests = nodes[at]
        _, distinct, which = np.unique(tests[["threshold", "subset", "missing_left"]], True, True)
        nodes["subset"][at] = len(sets) + which
        sets.extend(sides(tests[distinct, None], trees.sets, values[j]))
    by_set = nodes["subset"] >= 0
    used, nodes["subset"][by_set] = np.unique(nodes["subset"][by_set], return_inverse=True)
    return trees._replace(nodes=nodes, sets=pad_sets([sets[k] for k in used]))


def banded(trees: Trees, features: Sequence[int] | np.ndarray, low: float, high: float) -> Trees:
    """`missing_band` for all the splits on these columns."""
    rebuilt = []
    for start, stop, output in zip(trees.roots, [*trees.roots[1:], len(trees.nodes)], trees.output, strict=True):
        n = trees.nodes[start:stop]
        left = np.where(n["feature"] == LEAF, -1, n["left"] - start)
        subsets = {at: trees.sets[n["subset"][at]] for at in np.flatnonzero(n["subset"] >= 0).tolist()}
        arrays = n["feature"], n["threshold"], left, n["right"] - start, n["missing_left"], trees.value[start:stop]
        rebuilt.append(missing_band(Tree(*arrays, output, subsets), np.isin(n["feature"], features), low, high))
    flat = join(rebuilt, trees.base, trees.link)
    return trees._replace(nodes=flat.nodes, value=flat.value, sets=flat.sets, roots=flat.roots)


def on_columns(trees: Trees, columns: np.ndarray) -> Trees:
    """The same trees, with each split on column j moved to `columns[j]`."""
    nodes = trees.nodes.copy()
    nodes["feature"] = np.append(columns, LEAF)[nodes["feature"]]
    return trees._replace(nodes=nodes)


def missing_band(tree: Tree, applies: np.ndarray, low: float, high: float) -> Tree:
    """Rebuild a tree so that the nodes where `applies` send `low < x <= high` the way of missing values."""
    rows: list[list] = []  # the original node, then the threshold and children of its copy

    def copy(n: int, bounds: dict[int, tuple[float, float]]) -> int:
        """`bounds` is what the path already says of each feature, so that no test is made twice."""
        if tree.left[n] < 0:
            return emit(n, 0.0, None, None)
        if not applies[n] or n in tree.subsets:
            return emit(n, tree.threshold[n], lambda: copy(tree.left[n], bounds), lambda: copy(tree.right[n], bounds))
        edges = sorted({low, high, tree.threshold[n], np.inf})
        lefts = [tree.missing_left[n] if low < edge <= high else edge <= tree.threshold[n] for edge in edges]
        runs = [(e, s) for e, s, after in zip(edges, lefts, [*lefts[1:], None], strict=True) if s != after]
        return chain(n, runs, bounds)

    def chain(n: int, runs: list[tuple[float, bool]], bounds: dict[int, tuple[float, float]]) -> int:
        """Each run of values, up to its edge, goes one way. Missing values follow the band."""
        (edge, goes_left), feature = runs[0], tree.feature[n]
        child = tree.left[n] if goes_left else tree.right[n]
        least, most = bounds.get(feature, (-np.inf, np.inf))
        if most <= edge:
            return copy(child, bounds)
        if edge <= least:
            return chain(n, runs[1:], bounds)
        below, above = bounds | {feature: (least, edge)}, bounds | {feature: (edge, most)}
        return emit(n, edge, lambda: copy(child, below), lambda: chain(n, runs[1:], above))

    def emit(n: int, threshold: float, left: Callable[[], int] | None, right: Callable[[], int] | None) -> int:
        if len(rows) >= MAX_NODES_PER_TREE:
            raise ValueError(
                f"This model treats a number, or an absent cell, as missing, and a tree would need over "
                f"{MAX_NODES_PER_TREE:,} nodes to say so. Pass a dense table with NaN for the missing values."
            )
        at = len(rows)
        rows.append([n, threshold, -1, -1])
        if left and right:
            rows[at][2:] = left(), right()
        return at

    copy(0, {})
    origin, threshold, left, right = map(np.array, zip(*rows, strict=True))
    subsets = {at: tree.subsets[n] for at, n in enumerate(origin) if n in tree.subsets}
    rebuilt = applies[origin] & ~np.isin(origin, list(tree.subsets))
    missing_left = np.where(rebuilt, high <= threshold, tree.missing_left[origin])
    return Tree(tree.feature[origin], threshold, left, right, missing_left, tree.value[origin], tree.output, subsets)


def absent_as_missing(trees: Trees, columns: Sequence[Column], moving: np.ndarray) -> tuple[Trees, tuple[Column, ...]]:
    """For a library that takes every cell that a sparse matrix leaves out for a gap. Such a cell reads as exactly 0.

    The splits on numbers grow the trees, so only those on the `moving` columns are rebuilt.
    """
    zeros = {j: c.categories.index(0) for j, c in enumerate(columns) if c.categories and 0 in c.categories}
    codes = {j: np.arange(len(columns[j].categories or ()) + 1.0) for j in zeros}
    trees = recoded(trees, {j: np.where(codes[j] == zeros[j], np.nan, codes[j]) for j in zeros})
    trees = banded(trees, moving, float(np.nextafter(0, -1)), 0.0)
    return trees, tuple(replace(column, absent_is_missing=True) for column in columns)

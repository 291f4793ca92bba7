"""Rewriting each library's splits as the ensemble's one comparison, float64 `x <= threshold`, to the last bit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from treeproof.model.formulas.made import Formulas, made_feature
from treeproof.model.formulas.program import flattened
from treeproof.model.formulas.terms import Term
from treeproof.model.trees import LEAF, Trees, pad_sets, sides
from treeproof.tables.column import Column
from treeproof.tables.grids import FLOAT32, round_down

MAX_NODES_PER_TREE = 200_000
TreesAndColumns = tuple[Trees, tuple[Column, ...]]


def through_float32(threshold: np.ndarray) -> np.ndarray:
    """The t for which `x <= t` means `float32(x) <= threshold`."""
    below = round_down(threshold, FLOAT32).astype(np.float32)
    with np.errstate(over="ignore"):
        above = np.nextafter(below, np.float32(np.inf)).astype(np.float64)
        halfway = (below + np.where(np.isinf(above) & np.isfinite(below), 2.0**128, above)) / 2
        return np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf))


def last_true(
    holds: Callable[[np.ndarray], np.ndarray], size: int, limit: float, ways: int, bounds: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """For `size` tests that are each true up to some float64 within ±`limit`, and false above it, find those floats.

    This bisects the floats' bit patterns. To save calls, `holds` gets `ways` values for each test, as (ways, size).
    `bounds` can give, for each test, a value at which it is known to be true and a larger one at which it is false.
    """

    def floats(ranks: np.ndarray) -> np.ndarray:
        return np.copysign(np.abs(ranks).view(np.float64), ranks)

    top = np.float64(limit).view(np.int64) + 1
    low, high, tests = np.full(size, -top), np.full(size, top), np.arange(size)
    if len(bounds):
        low, high = (np.where(ends < 0, -1, 1) * abs(ends).view(np.int64) for ends in bounds)
    while (open_ := low + 1 < high).any():
        step = np.maximum(high // (ways + 1) - low // (ways + 1), 1)
        tried = np.maximum(np.minimum(low + step * np.arange(1, ways + 1)[:, None], high - 1), low)
        passed = np.reshape(holds(np.clip(floats(tried), -limit, limit)), (ways, size)).sum(axis=0)
        ends = np.vstack([low, tried, high])
        low, high = np.where(open_, ends[passed, tests], low), np.where(open_, ends[passed + 1, tests], high)
    return floats(low)


def bitset_codes(words: np.ndarray) -> np.ndarray:
    """The codes in a set that is stored with one bit for each."""
    return np.flatnonzero(np.unpackbits(np.ascontiguousarray(words).view("u1"), bitorder="little"))


def recoded(trees: Trees, values: Mapping[int, np.ndarray]) -> Trees:
    """Make the splits on some columns categorical. Where column j has category c, the old splits saw `values[j][c]`.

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


def on_columns(trees: Trees, columns: np.ndarray) -> Trees:
    """The same trees, with each split on column j moved to `columns[j]`, and their formulas likewise."""
    nodes, feature = trees.nodes.copy(), trees.nodes["feature"]
    nodes["feature"] = np.where(feature > LEAF, np.append(columns, LEAF)[feature.clip(LEAF)], feature)
    return with_leaves(trees._replace(nodes=nodes), lambda term: replace(term, data=int(columns[term.data])))


def with_leaves(trees: Trees, leaf: Callable[[Term], Term]) -> Trees:
    """The same trees, whose formulas read `leaf(term)` in the place of each column."""
    return trees._replace(formulas=Formulas.of(*trees.formulas.terms(leaf))) if trees.formulas else trees


def with_formulas(trees: Trees, outputs: Sequence[Term], conditions: Sequence[Term]) -> Trees:
    """Give trees the formulas of their made columns. Equal ones become one, and those without a split are left out."""
    nodes, is_made = trees.nodes.copy(), trees.nodes["feature"] < LEAF
    used, back = np.unique(made_feature(nodes["feature"][is_made]), return_inverse=True)
    _, first, place = np.unique(np.array(flattened([outputs[k] for k in used])[1], int), True, True)
    nodes["feature"][is_made] = made_feature(place[back])
    kept = [outputs[k] for k in used[first]]
    return trees._replace(nodes=nodes, formulas=Formulas.of(kept, conditions) if kept or conditions else None)


def range_as_missing(trees: Trees, applies: np.ndarray, low: float, high: float) -> Trees:
    """Rebuild the numeric splits in the mask `applies` so that `low < x <= high` goes the way of a missing value.

    The range and a split's threshold cut the line into four intervals, each of which leads to one child. The split
    becomes a chain of tests at the ends of those intervals, and a child that two intervals lead to is copied.
    """
    old = trees.nodes
    feature, threshold, left, right = (old[name] for name in ("feature", "threshold", "left", "right"))
    applies = applies & (feature != LEAF) & (old["subset"] < 0)
    ends = np.sort(np.column_stack(np.broadcast_arrays(low, high, threshold, np.inf)))
    goes_left = sides(old[:, None], trees.sets, np.where((low < ends) & (ends <= high), np.nan, ends))
    child = np.where(goes_left, left[:, None], right[:, None])

    def copy(rows: list[list], n: int, bounds: dict[int, tuple[float, float]], k: int = 0) -> int:
        """Append node n, from its interval k on, and its subtree, without the tests that the path's `bounds` decide."""
        end, below, above = threshold[n], (left[n], bounds, 0), (right[n], bounds, 0)
        if applies[n]:
            end, (least, most) = ends[n, k], bounds.get(feature[n], (-np.inf, np.inf))
            if most <= end:
                return copy(rows, child[n, k], bounds)
            if end <= least or child[n, k] == child[n, k + 1]:
                return copy(rows, n, bounds, k + 1)
            below = child[n, k], bounds | {feature[n]: (least, end)}, 0
            above = n, bounds | {feature[n]: (end, most)}, k + 1
        if (at := len(rows)) >= MAX_NODES_PER_TREE:
            raise ValueError(
                f"This model treats a number, or an absent cell, as missing, and a tree would need over "
                f"{MAX_NODES_PER_TREE:,} nodes to say so. Pass a dense table with NaN for the missing values."
            )
        rows.append([n, end, -1, -1])  # the old node, and the threshold and children of its copy
        if feature[n] != LEAF:
            rows[at][2:] = copy(rows, *below), copy(rows, *above)
        return at

    rebuilt = []
    for root in trees.roots:
        rows: list[list] = []
        copy(rows, root, {})
        rebuilt.append(np.array(rows))
    sizes, table = [len(tree) for tree in rebuilt], np.concatenate(rebuilt)
    roots, origin = np.cumsum([0, *sizes[:-1]]), table[:, 0].astype(int)
    nodes = old[origin]
    nodes["threshold"] = table[:, 1]
    nodes["left"], nodes["right"] = table[:, 2:].T + np.repeat(roots, sizes)
    nodes["missing_left"] = np.where(applies[origin], high <= nodes["threshold"], nodes["missing_left"])
    return trees._replace(nodes=nodes, value=trees.value[origin], roots=roots)


def absent_as_missing(trees: Trees, columns: Sequence[Column], moving: np.ndarray) -> TreesAndColumns:
    """Rewrite the trees of a library that takes a sparse matrix's absent cells, which we read as 0, for missing.

    Doing so for a numeric split grows its tree, so only the splits on the `moving` columns are rebuilt.
    """
    zeros = {j: c.categories.index(0) for j, c in enumerate(columns) if c.categories and 0 in c.categories}
    codes = {j: np.arange(len(columns[j].categories or ()) + 1.0) for j in zeros}
    trees = recoded(trees, {j: np.where(codes[j] == zeros[j], np.nan, codes[j]) for j in zeros})
    trees = range_as_missing(trees, np.isin(trees.nodes["feature"], moving), float(np.nextafter(0, -1)), 0.0)
    return trees, tuple(replace(column, absent_is_missing=True) for column in columns)

"""Probes: made-up rows on which a misread split would show as a different answer."""

import numpy as np
import pandas as pd

from treeproof._support.arrays import runs
from treeproof.model.trees import LEAF, Trees, sides
from treeproof.tables.grids import next_above, round_down
from treeproof.tables.table import Table

MAX_WALKS = 100_000  # probes times trees
MIN_PROBES, MAX_PROBES = 512, 16_384
MAX_CELLS = 4_000_000
FAR = 1e30  # a threshold beyond this only sets the missing values apart
# For each probe: the row that it starts from, its values, and the column that it tests.
Probes = tuple[np.ndarray, np.ndarray, np.ndarray]


def split_probes(trees: Trees, table: Table, movable: np.ndarray, rng: np.random.Generator) -> Probes:
    """Lead rows to a split, and try there the value on each side of its threshold, or each of its categories.

    A missing value is tried too, in columns where the table has some. A small model is probed at every split, and a
    large one at a sample, half of which is on the `movable` columns.
    """
    has_missing = np.isnan(table.values).any(axis=0)
    sizes = _n_variants(table)
    splits = np.flatnonzero(trees.nodes["feature"] > LEAF)  # a made column has been compared with its step
    counts = (sizes + has_missing)[trees.nodes["feature"][splits]]
    budget = int(np.clip(MAX_WALKS // len(trees.roots), MIN_PROBES, MAX_PROBES))
    budget = min(budget, MAX_CELLS // len(table.columns) + 2)
    ends = np.cumsum(counts)
    if counts.sum() <= budget:
        # Both sides of a split may give one row the same score, so a few splits are each tried from several rows.
        drawn = np.resize(np.arange(counts.sum()), max(counts.sum(), min(budget, MIN_PROBES) * bool(len(splits))))
        at = np.searchsorted(ends, drawn, side="right")
        variant = drawn - (ends - counts)[at]
    else:
        preferred = np.flatnonzero(movable[trees.nodes["feature"][splits]])
        at = rng.integers(len(splits), size=budget)
        at[::2] = rng.choice(preferred, len(at[::2])) if len(preferred) else at[::2]
        variant = rng.integers(counts[at].clip(1))
    return probes_at(trees, table, splits[at], variant, rng)


def every_test(trees: Trees, table: Table, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Splits and variants for `probes_at`: both sides of each threshold, each category, and each way for a blank."""
    splits = rng.permutation(np.flatnonzero(trees.nodes["feature"] > LEAF))
    tests, has_missing = trees.nodes[splits], np.isnan(table.values).any(axis=0)
    sizes = _n_variants(table)
    keys = np.where(tests["subset"] < 0, tests["threshold"], 0), tests["missing_left"] & has_missing[tests["feature"]]
    first = splits[~pd.MultiIndex.from_arrays([tests["feature"], *keys]).duplicated()]
    at, variant = runs(np.zeros(len(first), int), (sizes + has_missing)[trees.nodes["feature"][first]])
    return first[at], variant


def probes_to(trees: Trees, table: Table, leaves: np.ndarray, rng: np.random.Generator) -> Probes:
    """Lead a row to each of some leaves."""
    rows = rng.integers(len(table), size=len(leaves))
    _lead_to(trees, table, leaves, values := table.values[rows], np.isnan(table.values).any(axis=0), rng)
    return rows, values, np.full(len(leaves), -1)


def probes_at(trees: Trees, table: Table, node: np.ndarray, variant: np.ndarray, rng: np.random.Generator) -> Probes:
    """A probe for each split. Its `variant` is 0 or 1 for the side, or a category's code, or one more for a blank."""
    has_missing, rows = np.isnan(table.values).any(axis=0), rng.integers(len(table), size=len(node))
    sizes = _n_variants(table)
    values, tests, each = table.values[rows], trees.nodes[node], np.arange(len(node))

    # Aiming at a leaf below the split, and not only at the split, makes it likelier that its sides score differently.
    _lead_to(trees, table, _leaf_below(trees, node, rng), values, has_missing, rng)
    column = tests["feature"]
    beside = np.where(abs(tests["threshold"]) < FAR, _beside(tests, table, variant == 0), values[each, column])
    values[each, column] = np.where(variant >= sizes[column], np.nan, np.where(tests["subset"] >= 0, variant, beside))
    return rows, values, column


def _n_variants(table: Table) -> np.ndarray:
    return np.array([2 if column.categories is None else len(column.categories) for column in table.columns])


def _beside(tests: np.ndarray, table: Table, on_left: np.ndarray) -> np.ndarray:
    """The value nearest to each threshold, on the given side of it, that the column's dtype can hold."""
    values, grids = np.empty(len(tests)), table.grid[tests["feature"]]
    for grid in set(table.grid.tolist()):
        at = grids == grid
        threshold = tests["threshold"][at].clip(-FAR, FAR)
        values[at] = np.where(on_left[at], round_down(threshold, grid), next_above(threshold, grid))
    return values.clip(-FAR, FAR)


def _leaf_below(trees: Trees, node: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    leaf, live = node.copy(), np.arange(len(node))
    while len(live := live[trees.nodes["feature"][leaf[live]] != LEAF]):
        tests = trees.nodes[leaf[live]]
        leaf[live] = np.where(rng.random(len(live)) < 0.5, tests["left"], tests["right"])
    return leaf


def _lead_to(
    trees: Trees, table: Table, node: np.ndarray, values: np.ndarray, has_missing: np.ndarray, rng: np.random.Generator
) -> None:
    """Change each row as little as it takes to reach its node, climbing from there to the root."""
    splits = np.flatnonzero(trees.nodes["feature"] != LEAF)
    parent = np.full(len(trees.nodes), -1)
    parent[trees.nodes["left"][splits]] = parent[trees.nodes["right"][splits]] = splits
    sizes = np.array([len(column.categories or ()) for column in table.columns])
    live = np.arange(len(node))
    while len(live := live[parent[node] >= 0]):
        child = node[parent[node] >= 0]
        node = parent[child]
        tests = trees.nodes[node]
        wants_left = tests["left"] == child
        astray = sides(tests, trees.sets, values[live, tests["feature"].clip(0)]) != wants_left
        astray &= tests["feature"] > LEAF
        rows, tests, wants_left = live[astray], tests[astray], wants_left[astray]
        j = tests["feature"]
        # For a categorical split, a few categories are drawn. A missing value is the last resort.
        number = np.where(abs(tests["threshold"]) < FAR, _beside(tests, table, wants_left), values[rows, j])
        drawn = np.where(sizes[j] > 0, rng.integers(sizes[j].clip(1), size=(8, len(j))), number)
        tried = np.vstack([drawn, np.where(has_missing[j], np.nan, drawn[0])])
        works = sides(tests, trees.sets, tried) == wants_left
        found = works.any(axis=0)
        values[rows[found], j[found]] = tried[works.argmax(axis=0), np.arange(len(j))][found]

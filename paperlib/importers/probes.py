"""Rows that put an imported model to the test: each reaches one split, and sits on one side of it."""

from typing import NamedTuple

import numpy as np

from paperlib.data.grids import next_above, round_down
from paperlib.data.table import Table
from paperlib.ensemble import LEAF, Trees, sides
from paperlib.threats.allowed import Threat

WORK = 100_000  # probes times trees
FEWEST, MOST = 512, 16_384
MAX_CELLS = 4_000_000
DRAWS = 16  # points in each row's reach
FAR = 1e30  # a threshold beyond this only sets the gaps apart


class Probes(NamedTuple):
    rows: np.ndarray  # the table's row that each starts from
    values: np.ndarray
    column: np.ndarray  # the column of the split that it tests


def split_probes(trees: Trees, table: Table, movable: np.ndarray, rng: np.random.Generator) -> Probes:
    """The last value at or below a threshold and the first above it, each category, and a gap where rows have them.

    A small model gets them at every split. A large one gets a sample, half of it on the `movable` columns.
    """
    has_gaps = np.isnan(table.values).any(axis=0)
    sizes = np.array([2 if column.categories is None else len(column.categories) for column in table.columns])
    splits = np.flatnonzero(trees.nodes["feature"] != LEAF)
    counts = (sizes + has_gaps)[trees.nodes["feature"][splits]]
    budget = min(int(np.clip(WORK // len(trees.roots), FEWEST, MOST)), MAX_CELLS // len(table.columns) + 2)
    ends = np.cumsum(counts)
    if counts.sum() <= budget:
        # Both sides of a split may give one row the same score, so a few splits are each tried from several rows.
        drawn = np.resize(np.arange(counts.sum()), max(counts.sum(), min(budget, FEWEST) * bool(len(splits))))
        at = np.searchsorted(ends, drawn, side="right")
        case = drawn - (ends - counts)[at]
    else:
        preferred = np.flatnonzero(movable[trees.nodes["feature"][splits]])
        at = rng.integers(len(splits), size=budget)
        at[::2] = rng.choice(preferred, len(at[::2])) if len(preferred) else at[::2]
        case = rng.integers(counts[at].clip(1))
    node, rows = splits[at], rng.integers(len(table), size=len(at))
    probes = Probes(rows, table.values[rows], trees.nodes["feature"][node])

    # Aiming at a leaf below the split, and not only at the split, makes it likelier that its two sides score apart.
    _lead_to(trees, table, _leaf_below(trees, node, rng), probes.values, has_gaps, rng)
    tests, each = trees.nodes[node], np.arange(len(node))
    own = probes.values[each, probes.column]
    beside = np.where(abs(tests["threshold"]) < FAR, _beside(tests, table, case == 0), own)
    probes.values[each, probes.column] = np.where(
        case >= sizes[probes.column], np.nan, np.where(tests["subset"] >= 0, case, beside)
    )
    return probes


def _beside(tests: np.ndarray, table: Table, on_left: np.ndarray) -> np.ndarray:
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
    trees: Trees, table: Table, node: np.ndarray, values: np.ndarray, has_gaps: np.ndarray, rng: np.random.Generator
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
        astray = sides(tests, trees.sets, values[live, tests["feature"]]) != wants_left
        rows, tests, wants_left = live[astray], tests[astray], wants_left[astray]
        j = tests["feature"]
        # For a category, a few are drawn. A gap is the last resort, where the rows have them.
        number = np.where(abs(tests["threshold"]) < FAR, _beside(tests, table, wants_left), values[rows, j])
        drawn = np.where(sizes[j] > 0, rng.integers(sizes[j].clip(1), size=(8, len(j))), number)
        tried = np.vstack([drawn, np.where(has_gaps[j], np.nan, drawn[0])])
        works = sides(tests, trees.sets, tried) == wants_left
        found = works.any(axis=0)
        values[rows[found], j[found]] = tried[works.argmax(axis=0), np.arange(len(j))][found]


def reach_probes(table: Table, threat: Threat, rng: np.random.Generator) -> Probes:
    """For each row, or for a sample of many, the two far corners of its reach and some points drawn within it."""
    chosen = np.sort(
        rng.permutation(len(table))[: max(1, min(MOST // DRAWS, MAX_CELLS // DRAWS // len(table.columns)))]
    )
    prices = threat.allowed_moves(table.take(chosen))
    each = np.repeat(np.arange(len(chosen)), DRAWS)
    own = table.values[chosen][each]
    low, high = (np.where(abs(ends[each]) < FAR, ends[each], own) for ends in (prices.low, prices.high))
    share = rng.random(own.shape)
    share[0::DRAWS], share[1::DRAWS] = 0, 1
    with np.errstate(invalid="ignore"):
        values = np.where(np.isfinite(own), low + share * (high - low), own)
    for choice in prices.choices:
        first = np.searchsorted(choice.rows, np.arange(len(chosen) + 1))
        values[:, choice.columns] = choice.values[rng.integers(first[each], first[each + 1])]
    return Probes(chosen[each], values, np.zeros(len(each), int))

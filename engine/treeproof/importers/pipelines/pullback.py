"""Moving splits from a pipeline's outputs back to its raw columns of numbers."""

import numpy as np
import pandas as pd

from treeproof.importers.pipelines.pieces import Pieces, Prober, Reader
from treeproof.model.diagrams import by_intervals, substituted
from treeproof.model.trees import Trees, sides
from treeproof.tables.grids import WHOLE

NEIGHBOURS = (
    32  # values on each side of a threshold that are tried one by one, behind a function that is NEARLY_MONOTONE
)
MAX_SIDES = 500_000_000  # distinct splits times the pieces of their column


def pulled_back(
    trees: Trees,
    at: np.ndarray,
    tests: np.ndarray,
    sets: np.ndarray,
    is_rounded: np.ndarray,
    prober: Prober,
    pieces: Pieces,
    reader: Reader,
) -> Trees:
    """Give thresholds to the nodes `at`, which have their raw columns and their way for a missing value already.

    `tests` are their old splits, whose features are outputs of `reader`. Each becomes a list of *cuts*: the raw values
    after which it changes its side. Most have one. A split with more becomes a diagram.
    """
    if not len(at):
        return trees
    keys = pd.DataFrame(tests[["feature", "threshold", "subset", "missing_left"]]).assign(
        own=trees.nodes["missing_left"][at]
    )
    which = keys.groupby(list(keys), dropna=False).ngroup().to_numpy()
    distinct = np.unique(which, return_index=True)[1]
    tests, own = tests[distinct], trees.nodes[at[distinct]]
    starts_left, owner, cuts = _cuts(tests, sets, own["feature"], is_rounded[tests["feature"]], prober, pieces, reader)
    order = np.lexsort((cuts, owner))
    cuts, first = cuts[order], np.searchsorted(owner[order], np.arange(len(tests) + 1))

    nodes, counts = trees.nodes.copy(), np.diff(first)
    thresholds = np.where(counts == 1, np.append(cuts, np.inf)[first[:-1]], np.inf)
    nodes["threshold"][at], nodes["subset"][at] = thresholds[which], -1
    # A falling step swaps the two sides. So does a split that sends every number right, or -inf would go left.
    swaps = at[(~starts_left & (counts <= 1))[which]]
    nodes["left"][swaps], nodes["right"][swaps] = nodes["right"][swaps], nodes["left"][swaps]
    nodes["missing_left"][swaps] ^= True
    several = np.flatnonzero(counts > 1)
    diagrams = [
        by_intervals(own["feature"][k], cuts[first[k] : first[k + 1]], starts_left[k], own["missing_left"][k])
        for k in several
    ]
    is_several = counts[which] > 1
    return substituted(
        trees._replace(nodes=nodes), at[is_several], np.searchsorted(several, which[is_several]), diagrams
    )


def _cuts(
    tests: np.ndarray,
    sets: np.ndarray,
    columns: np.ndarray,
    is_rounded: np.ndarray,
    prober: Prober,
    pieces: Pieces,
    reader: Reader,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Whether each test starts on the left, and all the cuts, each with the position of its test."""
    table, rows = prober.table(pieces.column, np.array([pieces.low, pieces.high]))
    at_ends, starts_left = reader(table), np.zeros(len(tests), bool)
    owners, cuts, inside = [], [], []
    for j in np.unique(columns):
        mine, own = np.flatnonzero(columns == j), np.flatnonzero(pieces.column == j)
        if len(mine) * len(own) > MAX_SIDES:
            raise ValueError(
                f"Column {table.frame.columns[j]!r} has {len(own):,} values to try at {len(mine):,} splits; the limit "
                f"on their product is {MAX_SIDES:,}. Pass fewer rows at a time."
            )
        for some in np.array_split(mine, len(mine) * len(own) // 4_000_000 + 1):
            low, high = (sides(tests[some], sets, at_ends[np.ix_(end[own], tests["feature"][some])]) for end in rows)
            starts_left[some] = low[0]
            piece, test = np.nonzero(high[:-1] != low[1:])
            owners.append(some[test])
            cuts.append(pieces.high[own[piece]])
            piece, test = np.nonzero(low != high)
            inside.append([some[test], own[piece], low[piece, test]])
    test, piece, side = map(np.concatenate, zip(*inside, strict=True))
    within, outputs = pieces.take(piece), tests["feature"][test]
    found = prober.last_alike(reader, within, outputs, lambda z: sides(tests[test], sets, z) == side)

    # A library's logarithm can step back by its last bit, so a split may change its side several times in a few values.
    near = np.flatnonzero(is_rounded[test] & (prober.samples.grid[within.column] != WHOLE))
    if len(near):
        x = _neighbours(prober, within.take(near), found[near])
        seen = sides(tests[test[near]], sets, prober.read(reader, within.column[near], x[1:], outputs[near]))
        place, k = np.nonzero(np.diff(np.vstack([side[near], seen, ~side[near]]), axis=0))
        owners.append(test[near[k]])
        cuts.append(x[place, k])
    is_plain = ~np.isin(np.arange(len(test)), near)
    return starts_left, np.concatenate([*owners, test[is_plain]]), np.concatenate([*cuts, found[is_plain]])


def _neighbours(prober: Prober, pieces: Pieces, middle: np.ndarray) -> np.ndarray:
    """The values around each middle that lie in its piece, in ascending order down the rows."""
    x = [prober.snapped(pieces.column, middle)]
    for _ in range(NEIGHBOURS):
        x = [prober.beside(pieces.column, x[0], -1), *x, prober.beside(pieces.column, x[-1], 1)]
    return np.clip(x, pieces.low, pieces.high)

"""The arrays that the search reads and writes, and the terms that the kernel uses.

Vocabulary, for one row and one class that the attacker aims at:

- A *variable* is a column, or several columns that move together.
- An *option* is a value that a variable can take, the cheapest of those that no tree tells apart.
  A variable's options are neighbours, and the search narrows it to a shorter and shorter run of them.
- A *fork* is a node of a tree whose two sides are both within the attacker's reach.
  Fork k has the *slots* 2k and 2k + 1, for its left and right side.
- A leaf's *gain* is what it adds to the target's score, less what it adds to the row's own class.
- An option has a cost and a number of *changes*. A row's options must keep to a *budget* and a *cap* between them.
- A *witness* is a point within the threat at which the target wins. A *task* is the search for one, for one row.
- The target wins where the whole gain reaches the *need*. A bound's *slack* is how far it is above that.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from treeproof._support.arrays import record
from treeproof.model.ensemble import Ensemble, per_ensemble
from treeproof.model.trees import LEAF, Trees, adds_exactly, largest_sums, rounding_error
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.variables import BARRED

# A variable takes any number in a range, one of some sorted numbers, or one of some states in no order.
# A TIED one has its options from `tied`, and its entries here are only the ends of its reach.
RANGE, NUMBERS, STATES, TIED = range(4)
CLOSED = -np.inf  # the best gain of a slot that no open option leads to
U: Any = np.uint64  # for indices in hot loops, since Numba checks a signed one for being negative at every use


COLUMN = record(unit="f8", unit_down="f8", grid="i4", kind="i4", variable="u4", place="i4")
SLOT = record(best="f8", below="i4", above="i4")  # below: a fork, or ~leaf; above: the slot that leads to its fork
# The options before a fork's `cut` go left. On STATES, the cut is ~place, for the column's place in a state.
FORK = record(node="u4", tree="u4", variable="u4", cut="i4", next="u4")
OPTION = record(value="f8", cost="f8", changes="f8", left="f8", right="f8", loss="f8", entry="i4", forks="u4")
VARIABLE = record(
    start="i4",  # its options that are still open are those from `start` up to `stop`
    stop="i4",
    choice="i4",  # the option in the current guess
    cheapest="i4",
    forks="u4",  # for STATES, the first of a chain of its forks
    least="i4",  # the lowest and highest rank among its forks' thresholds
    most="i4",
    seen_left="i4",  # the last tree whose best path turned left, or right, on it
    seen_right="i4",
    counted_cut="i4",  # the cut of the last fork whose regret was counted
    blank="i4",  # for TIED, its option that is a missing value, or -1
    is_tied="?",  # whether a formula that matters in this row reads it or gives it
    is_moving="?",  # whether it has options: it has forks, or it may not stay as it is
)
UNDO = record(best="f8", slot="i8")
RUN = record(variable="i4", start="i4", stop="i4", undos="i4", runs="i4")
TALLY = record(
    fixed="f8",  # the gain from the offsets and the trees without a fork
    need="f8",  # a gain under this surely loses
    rounding_band="f8",  # and one this much above it surely wins. Between them, rounding decides.
    spent="f8",  # the cost of the current guess
    cap="f8",
    summed="?",  # otherwise the budget holds for each variable alone
    # How much of each array is in use.
    **dict.fromkeys(("forks", "tops", "moving", "options", "undos", "runs", "branches"), "i8"),
)
TASK = record(  # one row's question and answer
    row="i8",
    is_too_large="?",  # whether its trees, unfolded, did not fit
    is_unclosed="?",  # whether intervals have left some of its tied columns' ranges open
    own="i8",
    target="i8",  # the class that must beat `own`
    lead="f8",  # and by how much
    budget="f8",
    minimises="?",  # whether it wants the cheapest witness, and not just any
    maximises="?",  # or the one with the greatest lead. Each witness then raises `lead` to its own.
    aim="i8",
    nodes="i8",  # what is left of its limits
    seconds="f8",
    deadline="f8",  # by the clock, while it is being searched
    answer="i8",
    cost="f8",  # of its witness, and infinite without one
    bound="f8",  # what no witness can beat: the least cost if it minimises, or the greatest lead if it maximises
)
# A task aims for any class to overtake `own`, or for `target` to beat all others. Or its lead is the log-odds of the
# target under a softmax, or their negative. The last three involve all the classes' scores, and not just two.
OVERTAKE, BEAT_ALL, RAISE_ODDS, LOWER_ODDS = range(4)
ROBUST, VULNERABLE, UNKNOWN, MISCLASSIFIED = range(4)


class SplitIndex(NamedTuple):
    """What the search derives from a model once."""

    split: np.ndarray  # for each node, the rank of its (column, threshold)
    threshold: np.ndarray  # for each rank
    rounding: float  # the most that the library's sum of leaves can differ from ours
    exact: bool  # all sums are free of rounding, as in a forest whose leaves are pure
    total_depth: int  # the sum of the splits' depths, which bounds the length of the undo log
    depth: int  # of the deepest tree
    size: int  # the nodes of all trees, which bounds the length of a trail


class PackedMoves(NamedTuple):
    """`AllowedMoves` for a block of rows. Variable v of row i has entries `first[v, i]` to `first[v, i + 1]`."""

    x: np.ndarray
    low: np.ndarray
    high: np.ndarray
    columns: np.ndarray
    first: np.ndarray
    entries: np.ndarray
    cost: np.ndarray
    changes: np.ndarray
    must_move: np.ndarray  # (rows, variables)
    power: float


class Workspace(NamedTuple):
    """One thread's scratch space. Its size depends on the model and the threat, and not on the search's length."""

    nodes: np.ndarray  # the trees' own, which with the next two say where each of the STATES goes
    sets: np.ndarray
    entries: np.ndarray
    slots: np.ndarray
    forks: np.ndarray
    options: np.ndarray
    variables: np.ndarray
    tops: np.ndarray  # the slots above the trees that have forks
    moving: np.ndarray  # the variables that have options
    on_split: np.ndarray  # for each rank, a chain of forks
    undos: np.ndarray
    runs: np.ndarray
    branches: np.ndarray
    point: np.ndarray
    tally: np.ndarray


@per_ensemble
def index_of(ensemble: Ensemble) -> SplitIndex:
    """Made on the first call and then kept, so call it once before threads share the ensemble."""
    trees = ensemble.trees
    nodes = trees.nodes
    at = np.flatnonzero((nodes["feature"] != LEAF) & (nodes["subset"] < 0))
    at = at[np.lexsort((nodes["threshold"][at], nodes["feature"][at]))]
    feature, threshold = nodes["feature"][at], nodes["threshold"][at]
    is_new = np.append(True, (feature[1:] != feature[:-1]) | (threshold[1:] != threshold[:-1]))[: len(at)]
    split = np.zeros(len(nodes), np.uint32)
    split[at] = np.cumsum(is_new) - 1
    # It is never 0, so that ties are checked even if all the leaves are.
    rounding = max(rounding_error(trees) + max(trees.tie_tolerance) * trees.divisor, 1e-300)
    terms = np.append(trees.value[nodes["feature"] == LEAF], trees.base)
    exact = not (trees.float32 or any(trees.tie_tolerance)) and largest_sums(trees)[-1] < 2**20 and adds_exactly(terms)
    return SplitIndex(split, threshold[is_new], float(rounding), bool(exact), *_shape(trees))


def _shape(trees: Trees) -> tuple[int, int, int]:
    """The last three fields of an `SplitIndex`. A node that several paths lead to counts once for each."""
    nodes, level, paths = trees.nodes, trees.roots, np.ones(len(trees.roots))
    children = np.concatenate([nodes[side][nodes["feature"] != LEAF] for side in ("left", "right")])
    has_joins = np.bincount(children).max(initial=0) > 1
    total_depth, depth, size = 0.0, 0, float(len(level))
    while (splits := nodes["feature"][level] != LEAF).any():
        level, paths, depth = level[splits], paths[splits], depth + 1
        total_depth, size = total_depth + (depth + 1) * paths.sum(), size + 2 * paths.sum()
        level, paths = np.append(nodes["left"][level], nodes["right"][level]), np.tile(paths, 2)
        if has_joins:
            level, which = np.unique(level, return_inverse=True)
            paths = np.bincount(which, paths).clip(max=2.0**53)
    return int(min(total_depth, 2**62)), depth, int(min(size, 2**62))


def pack_moves(x: np.ndarray, grid: np.ndarray, is_number: Sequence[bool], allowed: AllowedMoves) -> PackedMoves:
    """Lay the allowed moves of the rows `x` out as flat arrays, which compiled code can take."""
    assert allowed.is_listed
    n, d = x.shape
    columns = np.zeros(d, COLUMN)
    columns["unit"], columns["grid"], columns["variable"] = allowed.unit, grid, np.arange(d)
    columns["unit_down"] = allowed.unit if allowed.unit_down is None else allowed.unit_down
    low, high = np.array(allowed.low, order="C"), np.array(allowed.high, order="C")
    first = np.zeros((d, n + 1 if allowed.choices else 0), np.int64)
    size = sum(len(choice.rows) for choice in allowed.choices)
    entries = np.zeros((size, max((len(choice.columns) for choice in allowed.choices), default=1)))
    cost, changes, must_move, at = np.zeros(size), np.zeros(size), np.zeros((n, d), bool), 0
    for group, rows, values, costs, _, counts in allowed.choices:
        v, order = group[0], np.lexsort((values[:, 0], rows))
        entries[at : at + len(rows), : len(group)], cost[at : at + len(rows)] = values[order], costs[order]
        if counts is not None:
            changes[at : at + len(rows)], must_move[rows[counts == BARRED], v] = counts[order], True
        first[v] = at + np.searchsorted(rows, np.arange(n + 1))
        at += len(rows)
        # A column's extremes say which sides of a threshold it can reach. If it can be missing, they are NaN.
        for ends, extreme in ((low, np.minimum), (high, np.maximum)):
            ends[:, group] = extreme.reduceat(values, np.searchsorted(rows, np.arange(n)))
        if len(group) == 1 and is_number[v]:
            columns["kind"][v] = NUMBERS
            # Where `low` is NaN, the search takes the numbers as STATES. A row that has to move needs that too.
            low[must_move[:, v], v] = np.nan
        else:
            for place, j in enumerate(group):
                columns[j] = (1.0, 1.0, grid[j], STATES, v, place)
    x = np.ascontiguousarray(x)
    return PackedMoves(x, low, high, columns, first, entries, cost, changes, must_move, float(allowed.power))


def workspace_for(
    trees: Trees, index: SplitIndex, moves: PackedMoves, summed: bool, cap: float, more: int = 0
) -> Workspace:
    """`more` is the most segments that a row's tied columns have."""
    d, n_trees = len(moves.columns), len(trees.roots)
    n_forks = index.size // 2 + n_trees + 1
    n_options = len(index.threshold) + 3 * d + int(np.diff(moves.first).max(axis=1, initial=0).sum()) + 1 + more
    tally = np.zeros(1, TALLY)
    tally["summed"], tally["cap"] = summed, cap
    return Workspace(
        nodes=trees.nodes,
        sets=trees.sets,
        entries=moves.entries,
        slots=np.empty(2 * n_forks, SLOT),
        forks=np.empty(n_forks, FORK),
        options=np.empty(n_options, OPTION),
        variables=np.empty(d, VARIABLE),
        tops=np.empty(n_trees, np.uint32),
        moving=np.empty(d, np.uint32),
        on_split=np.zeros(len(index.threshold), np.uint32),
        undos=np.empty(index.total_depth + 1, UNDO),
        runs=np.empty(n_options, RUN),
        branches=np.empty(n_options + 1, RUN),
        point=np.empty(d),
        tally=tally,
    )

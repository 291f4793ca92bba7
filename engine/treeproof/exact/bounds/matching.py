"""Maximum matchings in a bipartite graph, by the method of Hopcroft and Karp (1973), and smallest vertex covers.

SciPy's cannot be interrupted, and takes minutes on the dense conflicts of some 20,000 rows.
"""

from functools import partial

import numpy as np
import scipy.sparse

from treeproof._support.compiled import compiled, helper
from treeproof._support.threads import interruptible

FREE = UNSEEN = -1


def matching_size(graph: scipy.sparse.csr_array) -> int:
    """The most entries of `graph` that share neither a row nor a column."""
    return int((_matching(graph)[0] != FREE).sum())


def smallest_cover(graph: scipy.sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the fewest rows and columns that hold all entries between them, with as few columns as can be.

    By König's theorem, those are the rows that no alternating path from a free row reaches, and the columns that do.
    """
    owner, level = _matching(graph)
    is_reached = np.append(level != UNSEEN, False)  # a free column has the owner -1
    return ~is_reached[:-1], is_reached[owner]


def _matching(graph: scipy.sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """The row that owns each column, and the `_levels` of that matching."""
    owner = np.full(graph.shape[1], FREE)
    return owner, interruptible(partial(_match, graph.indptr, graph.indices, owner))


@compiled()
def _match(starts: np.ndarray, columns: np.ndarray, owner: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """Each phase reads every entry at most twice, and grows the matching along as many paths as it can."""
    matched = np.zeros(len(starts) - 1, np.bool_)
    path, size, before = np.empty(len(matched), np.int64), 0, -1
    while size > before and clock[0] < np.inf:
        before, free = size, np.flatnonzero(~matched)
        level, at = _levels(starts, columns, owner, free), starts[:-1].copy()
        for row in free:
            path[0] = row
            matched[row] = _augment(starts, columns, owner, level, at, path)
            size += matched[row]
    return _levels(starts, columns, owner, np.flatnonzero(~matched))


@helper(allocates=True)
def _levels(starts: np.ndarray, columns: np.ndarray, owner: np.ndarray, free: np.ndarray) -> np.ndarray:
    """How many steps each row is from a free one, where a step goes to the owner of one of a row's columns."""
    level, queue = np.full(len(starts) - 1, UNSEEN), np.empty(len(starts) - 1, np.int64)
    head, tail = 0, 0
    for row in free:
        level[row], queue[tail], tail = 0, row, tail + 1
    while head < tail:
        row, head = queue[head], head + 1
        for column in columns[starts[row] : starts[row + 1]]:
            other = owner[column]
            if other != FREE and level[other] == UNSEEN:
                level[other], queue[tail], tail = level[row] + 1, other, tail + 1
    return level


@helper()
def _augment(
    starts: np.ndarray, columns: np.ndarray, owner: np.ndarray, level: np.ndarray, at: np.ndarray, path: np.ndarray
) -> bool:
    """Look down the levels from `path[0]` for a free column. `at` is each row's next entry, so none is tried twice."""
    depth = 0
    while depth >= 0:
        row = path[depth]
        if at[row] == starts[row + 1]:
            depth -= 1
            continue
        other = owner[columns[at[row]]]
        at[row] += 1
        if other == FREE:
            for mover in path[: depth + 1]:  # each row on the path takes the column that it has just tried
                owner[columns[at[mover] - 1]] = mover
            return True
        if level[other] == level[row] + 1:
            depth += 1
            path[depth] = other
    return False

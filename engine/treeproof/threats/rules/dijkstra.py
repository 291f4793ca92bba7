"""The cheapest way to every state that a group of rules can reach: Dijkstra's search, once for each row."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from treeproof._support.compiled import compiled, helper
from treeproof._support.threads import interruptible
from treeproof.tables.compiled_grids import closest

# Limits for one group of linked columns.
MAX_STATES_PER_ROW = 100_000
MAX_COMPARISONS_PER_ROW = 20_000_000
MAX_STATES = 20_000_000

# Numbers nearer than this are equal, so that a tiny stand-in for 0 passes the same tests as 0.
NEGLIGIBLE = 1e-300

EQUAL, UNEQUAL, GREATER, LESS = range(4)
YES, NO = -1, -2
# Increments are whole numbers of ticks, so that 0.1 + 0.2 - 0.3 comes back to where it began.
AXIS = np.dtype([("ticks_per_unit", "f8"), ("least", "f8"), ("most", "f8"), ("grid", "i8")])
# A number is held as a float, and again as the decimal that it stands for: `whole` ticks and a `rest`.
# An integer too large for a float also has a part `beyond` that float.
NUMBER = [("value", "f8"), ("whole", "f8"), ("rest", "f8"), ("beyond", "f8")]
# A condition is a chain of tests. Each names the next one to make, or ends with YES or NO.
TEST = np.dtype([*NUMBER, ("column", "i8"), ("operator", "i8"), ("then", "i8"), ("otherwise", "i8")])
# A move adds `ticks` to its column, or sets it to `value` if `ticks` is 0. It can be made `steps` times.
# Its `twin` is the last move before it that does the same thing at the same cost, or -1.
MOVE = np.dtype(
    [*NUMBER, ("test", "i8"), ("column", "i8"), ("ticks", "f8"), ("cost", "f8"), ("steps", "f8"), ("twin", "i8")]
)

DONE, ROW_TOO_LARGE, TABLE_TOO_LARGE, OUT_OF_TIME = range(4)
# A column's value is its base (where it started, or was last set) plus its ticks. The base has a NUMBER's parts.
_BASE, _WHOLE, _REST, _BEYOND, _VALUE, _TICKS = range(6)
_BUCKETS = 1 << 17


class RuleProgram(NamedTuple):
    """A group of linked rules. The columns that move come first, one for each of `axes`, and then those only read."""

    tests: np.ndarray
    moves: np.ndarray
    axes: np.ndarray
    budget: float
    has_large: bool  # whether some integer has a part beyond its float


class States(NamedTuple):
    """A hash table of one row's states. Two may have the same values, if they have used up different rules."""

    place: np.ndarray  # (states, 6, columns)
    used: np.ndarray  # (states, moves); only moves with a limit are counted
    cost: np.ndarray
    listed: np.ndarray  # whether it has been written to the output
    bucket: np.ndarray
    previous: np.ndarray  # the state before it in its bucket
    last: np.ndarray  # of each bucket


def list_states(
    program: RuleProgram, starts: np.ndarray, copies: np.ndarray, time_limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Search from each start. Returns each start's status and number of states, the states, and the seconds taken.

    `starts[i]` has a row for each part of a NUMBER and a column for each column, and stands for `copies[i]` rows of
    the table. Its states come cheapest first. Each has its values, with `has_large` their parts `beyond`, and its cost.
    A start that needs more than `time_limits[i]` seconds, or too many states, gets only its own, and infinite seconds.
    """
    size = MAX_STATES_PER_ROW + 1
    states = States(
        np.empty((size, 6, starts.shape[2])),
        np.empty((size, len(program.moves)), np.int32),
        np.empty(size),
        np.empty(size, bool),
        np.empty(size, np.int64),
        np.empty(size, np.int64),
        np.full(_BUCKETS, -1),
    )
    (status, counts), seconds = np.zeros((2, len(starts)), np.int64), time_limits.copy()
    # `found` has room for the worst case, which is cheap: the system allocates only the pages that get written.
    width = len(program.axes) * (1 + program.has_large) + 1
    found = np.empty((min(MAX_STATES // len(program.axes), size * len(starts)) + size, width))
    interruptible(lambda clock: _search_all(program, starts, copies, states, status, counts, found, seconds, clock))
    return status, counts, found[: counts.sum()], seconds


@compiled()
def _search_all(
    program: RuleProgram,
    starts: np.ndarray,
    copies: np.ndarray,
    states: States,
    status: np.ndarray,
    counts: np.ndarray,
    found: np.ndarray,
    seconds: np.ndarray,
    clock: np.ndarray,
) -> None:
    """`seconds` comes with the time that each start may take, and leaves with the time that it took."""
    written = total = 0
    for i in range(len(starts)):
        for j in range(starts.shape[2]):
            for part in (_BASE, _WHOLE, _REST, _BEYOND):
                states.place[0, part, j] = starts[i, part, j]
            states.place[0, _VALUE, j], states.place[0, _TICKS, j] = starts[i, _BASE, j], 0
        began = clock[0]
        status[i], count = _search(program, states, found[written:], began + seconds[i], clock)
        counts[i], seconds[i] = (count, clock[0] - began) if status[i] == DONE else (1, math.inf)
        written += counts[i]
        total += counts[i] * copies[i] * len(program.axes)
        if total > MAX_STATES:
            status[i] = TABLE_TOO_LARGE
            return


@helper(allocates=True)
def _search(
    program: RuleProgram, states: States, found: np.ndarray, deadline: float, clock: np.ndarray
) -> tuple[int, int]:
    """List what state 0 can reach, beginning with itself. Gives a status and the count."""
    width, n_states, n_found, comparisons, status = len(program.axes), 1, 0, 0, DONE
    states.cost[0], states.used[0] = 0.0, 0
    states.bucket[0], states.previous[0] = _hash(states.place[0, _VALUE]), -1
    states.last[states.bucket[0]], states.listed[0] = 0, False
    queue = [(0.0, 0)]
    while queue and status == DONE:
        cost, s = heapq.heappop(queue)
        if not _is_listed(states, s):
            for j in range(width):
                parts = states.place[s, :, j]
                found[n_found, j] = parts[_VALUE]
                if program.has_large:
                    found[n_found, width + j] = (parts[_BASE] - parts[_VALUE]) + (parts[_TICKS] + parts[_BEYOND])
            found[n_found, -1], states.listed[s] = cost, True
            n_found += 1
        if clock[0] > deadline or clock[0] == math.inf:
            status = OUT_OF_TIME
            break
        for m in range(len(program.moves)):
            if _is_open(program, states, s, m) and _step(program, states, s, m, n_states):
                is_new, work = _admit(program, states, n_states)
                comparisons += work
                if is_new:
                    heapq.heappush(queue, (states.cost[n_states], n_states))
                    n_states += 1
                if n_states > MAX_STATES_PER_ROW or comparisons > MAX_COMPARISONS_PER_ROW:
                    status = ROW_TOO_LARGE
                    break
    for s in range(n_states):
        states.last[states.bucket[s]] = -1
    return status, n_found


@helper(inline=True)
def _is_open(program: RuleProgram, states: States, s: int, m: int) -> bool:
    """Whether state `s` can pay for move `m`. Twins are used up in order, since other orders reach nothing new."""
    move = program.moves[m]
    if states.cost[s] + move.cost > program.budget or states.used[s, m] >= move.steps:
        return False
    return move.twin < 0 or states.used[s, move.twin] >= program.moves[move.twin].steps


@helper()
def _step(program: RuleProgram, states: States, s: int, m: int, new: int) -> bool:
    """Write state `new`, which is `s` after move `m`, if its condition holds and the column can take it."""
    move, place = program.moves[m], states.place
    if not _holds(program, move.test, place[s]):
        return False
    base, beyond, ticks = move.value, move.beyond, 0.0
    if move.ticks != 0:
        base, beyond = place[s, _BASE, move.column], place[s, _BEYOND, move.column]
        ticks = place[s, _TICKS, move.column] + move.ticks
    axis = program.axes[move.column]
    value = base + (beyond + ticks / axis.ticks_per_unit)
    if not axis.least <= value <= axis.most:  # missing, or more than the dtype can hold
        return False
    for part in range(place.shape[1]):
        for j in range(place.shape[2]):
            place[new, part, j] = place[s, part, j]
    place[new, _VALUE, move.column] = closest(value, axis.grid)
    place[new, _BASE, move.column], place[new, _TICKS, move.column] = base, ticks
    if move.ticks == 0:
        place[new, _WHOLE, move.column], place[new, _REST, move.column] = move.whole, move.rest
        place[new, _BEYOND, move.column] = beyond
    for other in range(len(program.moves)):
        states.used[new, other] = states.used[s, other]
    states.used[new, m] += move.steps < math.inf
    states.cost[new], states.listed[new] = states.cost[s] + move.cost, False
    return True


@helper()
def _holds(program: RuleProgram, at: int, place: np.ndarray) -> bool:
    """Follow a chain of tests from `at` to its answer."""
    while at >= 0:
        test = program.tests[at]
        x, ticks = place[_VALUE, test.column], place[_TICKS, test.column]
        excess = 0.0 if x == test.value else x - test.value
        if ticks != 0:
            # In floats 0.1 + 0.2 is above 0.3, but a sum of whole ticks has no rounding.
            ticks += place[_WHOLE, test.column] - test.whole
            if math.isfinite(ticks):
                rest = place[_REST, test.column] - test.rest
                excess = ticks / program.axes[test.column].ticks_per_unit + rest
        excess += place[_BEYOND, test.column] - test.beyond
        if test.operator == EQUAL:
            passed = abs(excess) < NEGLIGIBLE
        elif test.operator == UNEQUAL:
            passed = not (abs(excess) < NEGLIGIBLE or math.isnan(x))
        else:
            passed = (excess if test.operator == GREATER else -excess) >= NEGLIGIBLE
        at = test.then if passed else test.otherwise
    return at == YES


@helper()
def _admit(program: RuleProgram, states: States, new: int) -> tuple[bool, int]:
    """Keep a state unless one with its values dominates it. Returns whether it was kept, and the comparisons made."""
    bucket, work = _hash(states.place[new, _VALUE]), 1
    s = states.last[bucket]
    while s >= 0:
        is_equal = _same(states.place, s, new, _TICKS) and _same(states.place, s, new, _BASE)
        is_equal = is_equal and _same(states.place, s, new, _BEYOND)
        if is_equal and states.cost[s] <= states.cost[new] and _has_as_much_left(program, states, s, new):
            return False, work
        s, work = states.previous[s], work + 1
    states.bucket[new], states.previous[new], states.last[bucket] = bucket, states.last[bucket], new
    return True, work


@helper(inline=True)
def _has_as_much_left(program: RuleProgram, states: States, s: int, new: int) -> bool:
    """Whether `s` can make each move as often as `new` can. Steps that `new` could not pay for do not count."""
    # The margin is for rounding, as the search adds costs one by one. Too wide a margin only keeps more states.
    left = program.budget * (1 + 1e-9) - states.cost[new]
    for m in range(len(program.moves)):
        if states.used[s, m] > states.used[new, m]:
            move = program.moves[m]
            if (move.steps - states.used[s, m] + 1) * move.cost <= left:
                return False
    return True


@helper()
def _is_listed(states: States, s: int) -> bool:
    other = states.last[states.bucket[s]]
    while other >= 0 and not (states.listed[other] and _same(states.place, s, other, _VALUE)):
        other = states.previous[other]
    return other >= 0


@helper()
def _same(place: np.ndarray, s: int, t: int, part: int) -> bool:
    for j in range(place.shape[2]):
        a, b = place[s, part, j], place[t, part, j]
        if a != b and not (math.isnan(a) and math.isnan(b)):
            return False
    return True


@helper()
def _hash(row: np.ndarray) -> np.int64:
    mixed = np.uint64(0)
    for x in row:
        mixed ^= np.float64(x + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(mixed >> np.uint64(47))

"""The steps of ZOO, compiled. They never call a model: they write the points to ask about, and read the answers.

So one loop can serve a tree model row by row, and another can serve any model with a batch of rows at a time.
An answer is a pair: the hinge at a point, and whether the model gives the attacker's class there.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from treeproof.extend import Paths, Trees, closest_within, compiled, helper, proba_at, trace_row

BETA1, BETA2, ADAM_EPSILON = 0.9, 0.999, 1e-8
LEAST_PROBA = 1e-30  # a pure leaf gives probability 0, which has no logarithm
PROGRESS = 0.9999  # a round goes on while its loss falls below this share of the last one checked
BEGIN, PROBE, STEP, JUDGE = range(4)


class ZooSettings(NamedTuple):
    """The arguments of `Zoo`, in fixed types so that Numba compiles each step only once."""

    h: float
    learning_rate: float
    kappa: float
    c: float
    max_iter: int
    search_steps: int
    coordinates: int
    check_every: int  # 0 never stops a round early
    max_queries: int
    adam: bool
    newton: bool  # with neither, each cell's `move` has been set by the user's own solver
    log: bool
    compound: bool
    targeted: bool


# The state of one column of one row. The attack stands at `origin + unit * (carried + noise)`, where `carried` is the
# noise of earlier iterations if that is compounded. `order` lists the row's movable columns first, and among them those
# chosen for this iteration.
CELL = np.dtype(
    [(name, "f8") for name in ("origin", "unit", "low", "high", "best")]
    + [(name, "f8") for name in ("carried", "noise", "move", "t", "mean", "square", "decay1", "decay2")]
    + [("grid", "i8"), ("order", "i8")]
)
# The state of one row. A size is a squared distance; `free` and `chosen` count the movable and the chosen columns.
ROW = np.dtype(
    [(name, "f8") for name in ("c", "c_low", "c_high", "start_hinge", "hinge", "checked_loss", "last_size")]
    + [("best_size", "f8"), ("random", "u8")]
    + [(name, "i8") for name in ("label", "free", "chosen", "round", "iteration", "queries")]
    + [(name, "?") for name in ("running", "found", "fine_tuning")],
    align=True,
)


@helper()
def _value(cell: Any, offset: float) -> float:
    if offset == 0:
        return cell.origin
    return closest_within(cell.origin + cell.unit * offset, cell.low, cell.high, cell.grid)


@helper()
def _lead(s: ZooSettings, proba: np.ndarray, label: int) -> float:
    """How far the answer is from the one that the attacker wants: the first term of eq. 1."""
    own, other = proba[label], 0.0
    for k in range(len(proba)):
        if k != label:
            other = max(other, proba[k])
    if s.log:
        own, other = math.log(max(own, LEAST_PROBA)), math.log(max(other, LEAST_PROBA))
    return other - own if s.targeted else own - other


@helper()
def _ask(s: ZooSettings, trees: Trees, paths: Paths, x: np.ndarray, label: int, proba: np.ndarray, to: Any) -> None:
    """Write the answer at a point. The hinge is eq. 1 plus kappa, so that it is 0 once the attack has its margin."""
    proba_at(trees, paths, x, proba)
    top = 0
    for k in range(len(proba)):
        if proba[k] > proba[top]:
            top = k
    to[0], to[1] = max(_lead(s, proba, label) + s.kappa, 0.0), (top == label) == s.targeted


@helper()
def _random_below(row: Any, n: int) -> int:
    """SplitMix64. Each row has its own stream, so the result does not depend on how rows are shared out."""
    row.random += np.uint64(0x9E3779B97F4A7C15)
    z = (row.random ^ (row.random >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int((z ^ (z >> np.uint64(31))) >> np.uint64(33)) % n


@helper()
def _reset_adam(cells: np.ndarray) -> None:
    for cell in cells:
        cell.t = cell.mean = cell.square = 0.0
        cell.decay1 = cell.decay2 = 1.0


@helper()
def _start_round(row: Any, cells: np.ndarray) -> None:
    row.iteration, row.found, row.fine_tuning = 0, False, False
    row.hinge, row.checked_loss, row.last_size = row.start_hinge, np.inf, 0.0
    _reset_adam(cells)
    for cell in cells:
        cell.carried = cell.noise = 0.0


@helper()
def _end_round(s: ZooSettings, row: Any, cells: np.ndarray) -> None:
    """Search for c: tenfold until a round succeeds, then by bisection."""
    if row.found:
        row.c_high = row.c
    else:
        row.c_low = row.c
    row.c = (row.c_low + row.c_high) / 2 if row.c_high < np.inf else row.c * 10
    row.round += 1
    row.running = row.round < s.search_steps
    _start_round(row, cells)


@helper()
def begin(s: ZooSettings, row: Any, cells: np.ndarray, answer: np.ndarray) -> None:
    """Start from the model's answer for the row itself."""
    row.c, row.c_high, row.best_size, row.queries = s.c, np.inf, np.inf, 1
    row.chosen = min(s.coordinates, row.free)
    row.start_hinge = answer[0]
    row.running = row.free > 0 and not (answer[1] and answer[0] == 0) and 2 * row.chosen + 2 <= s.max_queries
    _start_round(row, cells)


@helper()
def probe(s: ZooSettings, row: Any, cells: np.ndarray, points: np.ndarray) -> None:
    """Choose coordinates at random, and write the points at +h and -h along each."""
    for j in range(len(cells)):
        value = _value(cells[j], cells[j].carried + cells[j].noise)
        for p in range(2 * row.chosen):
            points[p, j] = value
    for b in range(row.chosen):
        other = b + _random_below(row, row.free - b)
        j = cells[other].order
        cells[other].order, cells[b].order = cells[b].order, j
        offset = cells[j].carried + cells[j].noise
        points[2 * b, j] = _value(cells[j], offset + s.h)
        points[2 * b + 1, j] = _value(cells[j], offset - s.h)


@helper()
def _adam(cell: Any, slope: float) -> float:
    cell.mean = BETA1 * cell.mean + (1 - BETA1) * slope
    cell.square = BETA2 * cell.square + (1 - BETA2) * slope * slope
    cell.decay1 *= BETA1
    cell.decay2 *= BETA2
    correction = math.sqrt(1 - cell.decay2) / (1 - cell.decay1)
    return correction * cell.mean / (math.sqrt(cell.square) + ADAM_EPSILON)


@helper()
def step(s: ZooSettings, row: Any, cells: np.ndarray, answers: np.ndarray, point: np.ndarray) -> None:
    """Estimate the slopes from the answers at the probes, descend along them, and write the new point."""
    for b in range(row.chosen):
        cell = cells[cells[b].order]
        up, down = answers[2 * b, 0], answers[2 * b + 1, 0]
        # Eqs. 2 and 3. For the squared distance they give exactly 2 * noise and 2.
        slope = 2 * cell.noise + row.c * (up - down) / (2 * s.h)
        if s.newton:
            curvature = 2 + row.c * (up - 2 * row.hinge + down) / (s.h * s.h)
            cell.move = slope / curvature if curvature > 0 else slope
        elif s.adam:
            cell.move = _adam(cell, slope)
        cell.noise -= s.learning_rate * cell.move
        if not s.compound:
            least, most = (cell.low - cell.origin) / cell.unit, (cell.high - cell.origin) / cell.unit
            cell.noise = min(max(cell.noise, least), most)
    for j in range(len(cells)):
        point[j] = _value(cells[j], cells[j].carried + cells[j].noise)
        if s.compound:
            cells[j].carried += cells[j].noise


@helper()
def judge(s: ZooSettings, row: Any, cells: np.ndarray, answer: np.ndarray, point: np.ndarray) -> None:
    """Keep the new point if it is the nearest that fools the model, and see whether the round is over."""
    size = 0.0
    for b in range(row.free):
        j = cells[b].order
        size += ((point[j] - cells[j].origin) / cells[j].unit) ** 2
    row.queries += 2 * row.chosen + 1
    row.hinge = answer[0]
    loss = size + row.c * row.hinge
    if row.hinge == 0 and not row.fine_tuning and row.checked_loss != row.last_size:
        row.fine_tuning = True
        _reset_adam(cells)  # its momentum would carry the point far past the boundary
    row.last_size = size
    stalled = False
    if s.check_every and row.iteration % s.check_every == 0:
        stalled, row.checked_loss = loss > PROGRESS * row.checked_loss, loss
    if not stalled and answer[1] and row.hinge == 0:
        row.found = True
        if size < row.best_size:
            row.best_size = size
            for j in range(len(cells)):
                cells[j].best = point[j]
    row.iteration += 1
    if stalled or row.iteration == s.max_iter:
        _end_round(s, row, cells)
    row.running = row.running and row.queries + 2 * row.chosen + 1 <= s.max_queries


@compiled()
def attack_trees(
    s: ZooSettings, trees: Trees, paths: Paths, rows: np.ndarray, cells: np.ndarray, clock: np.ndarray
) -> None:
    """The whole attack on a tree model, one row after another."""
    points = np.empty((2 * s.coordinates, cells.shape[1]))
    proba, answers = np.empty(len(trees.base)), np.empty((2 * s.coordinates, 2))
    for i in range(len(rows)):
        row = rows[i]
        for j in range(cells.shape[1]):
            points[0, j] = cells[i, j].origin
        trace_row(trees, paths, points[0])
        _ask(s, trees, paths, points[0], row.label, proba, answers[0])
        begin(s, row, cells[i], answers[0])
        while row.running and clock[0] < np.inf:
            probe(s, row, cells[i], points)
            for p in range(2 * row.chosen):
                _ask(s, trees, paths, points[p], row.label, proba, answers[p])
            step(s, row, cells[i], answers, points[0])
            _ask(s, trees, paths, points[0], row.label, proba, answers[0])
            judge(s, row, cells[i], answers[0], points[0])


@compiled()
def for_running_rows(
    stage: int, s: ZooSettings, rows: np.ndarray, cells: np.ndarray, answers: np.ndarray, points: np.ndarray
) -> None:
    """Do one stage for each row that is running. `answers` and `points` have each row's entries in turn."""
    at = probes_at = 0
    for i in np.flatnonzero(rows["running"]):
        if stage == BEGIN:
            begin(s, rows[i], cells[i], answers[at])
        elif stage == PROBE:
            probe(s, rows[i], cells[i], points[probes_at:])
        elif stage == STEP:
            step(s, rows[i], cells[i], answers[probes_at:], points[at])
        else:
            judge(s, rows[i], cells[i], answers[at], points[at])
        at, probes_at = at + 1, probes_at + 2 * rows[i].chosen

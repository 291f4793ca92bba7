"""From a condition on a head's outputs to one on its sums, which the search can work with.

A winning point has a weighted sum of the outputs that reaches some need. Going backwards through the head, each unit in
that sum is replaced by a straight line that lies over its curve, within the range that its input has in this branch.
What is left is a weighted sum of the sums of leaves, and a need that every winning point reaches. The lines only bound
the search. Whether a point wins is always decided by the head itself.
"""

import math
from typing import NamedTuple

import numpy as np

from treeproof._support.arrays import record
from treeproof._support.compiled import helper
from treeproof.exact.kernel.layout import Workspace
from treeproof.model.head import KNOTS, LINE, Head, curve_at, inputs_for

SAMPLES = 24  # a curve is known at so many steps, and between two of them it stays under the higher one
FINER = 8  # parts of a step on which a line may touch the curve
HALVINGS = 12  # to find the part of a range in which a point can still win
FLATTEST, STEEPEST = 0.02, 8.0  # slopes, as multiples of the slope across the whole range
NEED_ROUNDING = 2.0**-40  # as a share of the sizes of all the terms that have gone into a need
TOWARDS_TOUCH = 0.2  # a range is cut this far on from where its line is loosest, towards where it touches the curve

LINE_OVER = record(  # the line over a unit's curve
    gap="f8",  # the most that it lies above the curve, in gain
    place="f8",  # the input at which a cut would mend most of that
    slope="f8",  # its size, which stays as it was once the unit is cut
    may_be_cut="?",
)
CUT = record(unit="i8", is_below="?", undos="i8", runs="i8")  # see `curve_cuts`


class SumRanges(NamedTuple):
    """Scratch space for a search that follows several sums. Most of it has an entry for each value of the head."""

    head: Head
    low: np.ndarray  # the range in this branch
    high: np.ndarray
    inputs: np.ndarray  # see `bound_units`
    guess_low: np.ndarray  # the same three at the last guess
    guess_high: np.ndarray
    guess_inputs: np.ndarray
    anchor: np.ndarray  # for each unit, a running mean of its input at the guesses. Its line is tightest there.
    mixture: np.ndarray  # for each class
    weight: np.ndarray  # in the gain
    samples: np.ndarray
    tree_low: np.ndarray  # for each tree
    tree_high: np.ndarray
    is_open: np.ndarray  # for each fork: whether the path to it is
    lines: np.ndarray  # for each unit
    cuts: np.ndarray  # a stack, with at most one for each unit
    n_cuts: np.ndarray


def sum_ranges_for(head: Head, w: Workspace) -> SumRanges:
    n_values, n_units = len(head.float32) + len(head.units), len(head.units)
    sizes = dict.fromkeys(("low", "high", "guess_low", "guess_high", "anchor", "mixture", "weight"), n_values)
    sizes |= {"samples": SAMPLES + 1, "tree_low": len(w.tops), "tree_high": len(w.tops)}
    lines = np.zeros(n_units, LINE_OVER)
    lines["may_be_cut"] = _first_curves(head)
    return SumRanges(
        head,
        **{name: np.zeros(size) for name, size in sizes.items()},
        inputs=inputs_for(head),
        guess_inputs=inputs_for(head),
        is_open=np.empty(len(w.forks), bool),
        lines=lines,
        cuts=np.zeros(n_units, CUT),
        n_cuts=np.zeros(1, np.int64),
    )


def _first_curves(head: Head) -> np.ndarray:
    """Mark the units whose input is a weighted sum of leaves, since a cut there also narrows all that follows.

    An isotonic head has none. Its many small steps keep the lines loose however the ranges are cut.
    """
    is_first, is_linear = np.zeros(len(head.units), bool), np.ones(len(head.float32) + len(head.units), bool)
    for u, unit in enumerate(head.units):
        is_first[u] = is_linear[head.terms["source"][unit["first"] : unit["stop"]]].all()
        is_linear[~u] = is_first[u] and unit["curve"] == LINE
    return is_first & (KNOTS not in head.units["curve"])


@helper()
def relax(s: SumRanges, need: float) -> float:
    """Move all of `s.weight` from the units to the sums, and give the need that goes with the new weights."""
    head, best, size = s.head, 0.0, abs(need)  # `best` is the most that the weighted values can add up to
    for v in range(len(s.weight)):
        best, size = best + _best_term(s, v), size + abs(_best_term(s, v))
    for u in range(len(head.units) - 1, -1, -1):
        unit, slope, offset = head.units[u], s.weight[~u], 0.0
        s.lines[u].gap = 0.0
        if slope == 0:
            continue
        best -= _best_term(s, ~u)
        if unit.curve != LINE:
            slope, offset = _line_over(s, u, need - best - NEED_ROUNDING * size)
        offset += slope * unit.bias / unit.divisor + abs(slope) * s.inputs[u].error
        need, size, s.weight[~u] = need - offset, size + abs(offset), 0.0
        for term in head.terms[unit.first : unit.stop]:
            best -= _best_term(s, term.source)
            s.weight[term.source] += slope * term.weight / unit.divisor
            best += _best_term(s, term.source)
            size += abs(slope * term.weight / unit.divisor) * max(abs(s.low[term.source]), abs(s.high[term.source]))
    total = 0.0
    for c in range(len(head.float32)):
        need, total = need - abs(s.weight[c]) * head.rounding[c], total + abs(s.weight[c])
    # The multipliers of one branch start from those of the last, so the gains have to keep their scale.
    is_useful = 1e-200 < total < math.inf and size < math.inf
    for c in range(len(head.float32)):
        s.weight[c] = s.weight[c] / total if is_useful else 0.0
    for line in s.lines:
        line.gap = line.gap / total if is_useful else 0.0
    return (need - NEED_ROUNDING * size) / total if is_useful else -1.0


@helper(inline=True)
def _best_term(s: SumRanges, v: int) -> float:
    return max(s.weight[v] * s.low[v], s.weight[v] * s.high[v])


@helper()
def _line_over(s: SumRanges, u: int, floor: float) -> tuple[float, float]:
    """The slope and offset of a line over a unit's weighted curve, wherever that reaches `floor`."""
    unit, weight, fed, heights = s.head.units[u], s.weight[~u], s.inputs[u], s.samples
    way = 1.0 if weight > 0 else -1.0  # the weighted curve rises with `way` times its input, which is called x here
    start, end = (fed.least, fed.most) if weight > 0 else (-fed.most, -fed.least)
    top, bottom = weight * curve_at(s.head, unit, way * end, way), weight * curve_at(s.head, unit, way * start, way)
    if not (start < end and bottom < top):
        return 0.0, top
    if way * s.anchor[u] > end and end == (fed.ceiling if weight > 0 else -fed.floor):
        # The guesses are beyond a cut. A line that falls to the curve's top makes them pay for that.
        return -way * s.lines[u].slope, top + s.lines[u].slope * end
    chord, is_short = (top - bottom) / (end - start), bottom < floor
    if is_short:
        reaches = end
        for _ in range(HALVINGS):
            middle = start / 2 + reaches / 2
            falls_short = weight * curve_at(s.head, unit, way * middle, way) < floor
            start, reaches = (middle, reaches) if falls_short else (start, middle)
    # Height i holds from step i to the next. Those steps shrink by rounding, which `bound_units` has allowed for.
    step = (end - start) / SAMPLES
    for i in range(SAMPLES):
        heights[i] = weight * curve_at(s.head, unit, way * (start + (i + 1) * step), way) if i < SAMPLES - 1 else top
    heights[SAMPLES] = top
    place = (way * s.anchor[u] - start) / step if step > 0 else 0.0
    slope = _envelope_slope(heights, int(min(max(place, 0.0), SAMPLES - 1.0))) / step if step > 0 else 0.0
    # A line that is too flat leaves the guesses adrift. Where they fall short of `start`, a steep one pulls them in.
    slope = max(slope, chord * (STEEPEST if is_short and place < 0 else FLATTEST))
    offset = _offset_over(s, u, slope, start, step)
    if fed.floor == -math.inf and fed.ceiling == math.inf:
        _note_gap(s, u, slope, offset + slope * start, start, step)
    return way * slope, offset


@helper(inline=True)
def _offset_over(s: SumRanges, u: int, slope: float, start: float, step: float) -> float:
    """The offset that puts a line over the samples. The steps on which it could touch the curve are sampled again."""
    unit, weight, heights, way = s.head.units[u], s.weight[~u], s.samples, np.sign(s.weight[~u])
    rough = offset = -math.inf
    for i in range(SAMPLES):
        rough = max(rough, heights[i] - slope * (start + i * step))
    for i in range(SAMPLES):
        parts = FINER if heights[i] - slope * (start + (i - 1) * step) > rough else 1
        for k in range(parts):
            x, height = start + (i + (k + 1) / parts) * step, heights[i]
            if k + 1 < parts:
                height = weight * curve_at(s.head, unit, way * x, way)
            offset = max(offset, height - slope * (start + (i + k / parts) * step))
    return offset


@helper(inline=True)
def _note_gap(s: SumRanges, u: int, slope: float, at_start: float, start: float, step: float) -> None:
    """Write how loose a line is before it touches its curve, and where a cut would help."""
    line, touch, loosest, least = s.lines[u], 0, 0, math.inf
    for i in range(SAMPLES // 8, SAMPLES):  # every line is close at the very start
        gap = at_start + slope * step * (i + 1) - s.samples[i]
        touch, least = i if gap < least else touch, min(gap, least)
    for i in range(touch):
        gap = at_start + slope * step * (i + 1) - s.samples[i]
        loosest, line.gap = i if gap > line.gap else loosest, max(gap, line.gap)
    line.place = np.sign(s.weight[~u]) * (start + step * (loosest + 1 + TOWARDS_TOUCH * (touch - loosest)))
    line.slope = slope


@helper(inline=True)
def _envelope_slope(heights: np.ndarray, at: int) -> float:
    """The slope of the heights' concave envelope just after `at`, found by rocking a line from side to side."""
    left, right, slope = at, at + 1, 0.0
    for _ in range(3):
        for j in range(at + 1, len(heights)):
            if (heights[j] - heights[left]) * (right - left) > (heights[right] - heights[left]) * (j - left):
                right = j
        for i in range(at + 1):
            if (heights[right] - heights[i]) * (right - left) < (heights[right] - heights[left]) * (right - i):
                left = i
        slope = (heights[right] - heights[left]) / (right - left)
    return slope

"""Branching on the inputs of a head's curves, before any variable.

Over a wide range, the line over a sigmoid is far above it, as if members that are all unsure could make a sure
committee. Cutting variables narrows that range only slowly. So each member's range is cut in two, which gives two
close lines. Most mixtures of high and low members then cannot win, or ask the members to disagree more than they can.
"""

import math

from treeproof._support.compiled import helper
from treeproof.exact.kernel.layout import Workspace
from treeproof.exact.kernel.problem import rewind
from treeproof.exact.kernel.relaxation import SumRanges

MOST_CURVES = 6  # each doubles the number of parts, and with more of them that costs more than it saves
SHARE_OF_SLACK = 0.5  # that the lines' gaps have to come to, for a cut to be worth it


@helper()
def forget_cuts(s: SumRanges) -> None:
    s.n_cuts[0] = 0
    for fed in s.inputs:
        fed.floor, fed.ceiling = -math.inf, math.inf


@helper()
def cut_curve(w: Workspace, s: SumRanges | None, slack: float) -> bool:
    """Go on with the upper part of the curve whose line is loosest. False if a variable is the better one to cut."""
    if s is None:
        return False
    loosest, widest, total, count, tally = -1, 0.0, 0.0, s.n_cuts[0], w.tally[0]
    for u, line in enumerate(s.lines):
        if line.may_be_cut and line.gap > 0:
            loosest, widest = u if line.gap > widest else loosest, max(line.gap, widest)
            total, count = total + line.gap, count + 1
    if tally.branches or loosest < 0 or count > MOST_CURVES or total < SHARE_OF_SLACK * slack:
        return False
    cut = s.cuts[s.n_cuts[0]]
    cut.unit, cut.is_below, cut.undos, cut.runs = loosest, False, tally.undos, tally.runs
    s.inputs[loosest].floor = s.lines[loosest].place
    s.n_cuts[0] += 1
    return True


@helper()
def next_part(w: Workspace, s: SumRanges | None) -> bool:
    """Once no branch of the variables is left, go to the lower part of the last curve that has one waiting."""
    if s is None:
        return False
    while s.n_cuts[0]:
        cut = s.cuts[s.n_cuts[0] - 1]
        fed = s.inputs[cut.unit]
        if not cut.is_below:
            fed.floor, fed.ceiling, cut.is_below = -math.inf, fed.floor, True
            rewind(w, cut.undos, cut.runs)
            return True
        fed.ceiling = math.inf
        s.n_cuts[0] -= 1
    return False

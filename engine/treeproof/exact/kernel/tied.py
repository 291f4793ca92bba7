"""What the search does where formulas tie columns together. `threats.ties` has the words.

To the bounds, each output is a variable like any other, which moves for free. Two steps hold it to its formula:

- Before a branch is bounded, its open options are contracted as a box, and those that fall outside are dropped.
- A guess that wins is a witness only if some point has all of its options at once. The search of boxes looks for one.

If it finds none, a tied variable is cut. Once each of them has one option left, the search of boxes gives the least
that those cost together, and the bounds take that into account.
"""

import math
from typing import Any

import numpy as np

from treeproof._support.compiled import helper
from treeproof.exact.kernel.guesses import keep_guess
from treeproof.exact.kernel.layout import PackedMoves, SplitIndex, Workspace
from treeproof.exact.kernel.problem import add_option, attach_forks, cheapest_option, narrow
from treeproof.exact.kernel.relaxation import SumRanges
from treeproof.model.formulas.intervals import ANYTHING, BLANK, NOTHING, TINY, common, contains, hull, is_empty
from treeproof.model.trees import Trees
from treeproof.tables.compiled_grids import above, at_most
from treeproof.threats.ties.boxes import PATIENCE, copy_box, search_boxes
from treeproof.threats.ties.cells import fill_cell, fit, nearest_end, open_side
from treeproof.threats.ties.contraction import (
    begin_row,
    contract,
    interval,
    keep_what_matters,
    least_cost,
    span,
    surely_meets_targets,
)
from treeproof.threats.ties.layout import BEST, KEPT, ROOT, Ties

WON, LOST, AGAIN, DROPPED = range(4)  # a guess. With AGAIN the branch is bounded anew, and with DROPPED it is left.
REFUTED, OPEN = -2, -1  # a branch
GLANCE, BRIEF = 6, 200  # boxes for a guess among many options, and cuts at first for one among none
BOXES_A_NODE = 8
MAX_BLANKS = 3  # outputs that may be blank or not, and that are settled one by one
FEW_OPTIONS = 256  # of all the inputs together


@helper()
def list_tied_options(index: SplitIndex, row: int, budget: float, w: Workspace, t: Ties) -> None:
    """Give the tied variables their options, after `list_options`. Option o is the cell `t.cells[o]`."""
    state, tally = t.state[0], w.tally[0]
    begin_row(t, row)
    state.raised, state.kept_patience, state.has_doubt = -1, 0, False
    for i, v in enumerate(t.variables):
        if v.column < 0:
            continue
        variable = w.variables[v.column]
        v.is_used = i < state.inputs or (variable.most >= 0 if v.is_ordered else variable.is_moving)
        if v.is_used and v.is_ordered:
            w.moving[tally.moving], variable.is_moving, variable.start = v.column, True, tally.options
            tally.moving += 1
            tally.options = variable.stop = _list_cells(index, row, i, budget, w, t)
        elif v.is_used:
            for k in range(t.first[i, row + 1] - t.first[i, row]):
                t.cells[variable.start + 1 + k] = t.segments[t.first[i, row] + k]
        if i < state.inputs:
            open_side(t.boxes[ROOT, i], variable.start + 1, variable.stop - 1)
            fit(v, t.cells, t.boxes[ROOT, i], ANYTHING)
    keep_what_matters(t, t.boxes[ROOT])


@helper()
def _list_cells(index: SplitIndex, row: int, i: int, budget: float, w: Workspace, t: Ties) -> int:
    """An option for each part of a segment between the forks' thresholds. A blank comes before them all."""
    v, count, is_input = t.variables[i], w.tally[0].options, i < t.state[0].inputs
    variable, low, high = w.variables[v.column], t.reach[row, i, 0], t.reach[row, i, 1]
    w.options[count].forks = 0
    count = add_option(w.options, count, math.nan, math.inf, 0.0, -1)
    at, stop = t.first[i, row], t.first[i, row + 1]
    has_blank = is_input and math.isnan(t.segments[at].low)
    if t.reach[row, i, 2]:
        cell, variable.blank = t.cells[count], count
        cell.low = cell.high = math.nan
        cell.cost, cell.changes = (t.segments[at].cost, t.segments[at].changes) if has_blank else (0.0, 0.0)
        count = add_option(w.options, count, math.nan, cell.cost, cell.changes, -1)
    at += has_blank
    for split in range(min(variable.least, variable.most + 1), variable.most + 2):
        is_last = split > variable.most
        if not is_last and w.on_split[split] == 0:
            continue
        up_to = high if is_last else min(high, at_most(index.threshold[split], v.grid))
        if not is_input and low <= up_to:
            cell = t.cells[count]
            cell.low, cell.high, cell.cost, cell.changes = low, up_to, 0.0, 0.0
            count = add_option(w.options, count, up_to, 0.0, 0.0, -1)
        while at < stop and t.segments[at].low <= up_to:
            segment = t.segments[at]
            has_zero = segment.low < segment.high and max(low, segment.low) <= 0 <= min(up_to, segment.high)
            for part in range(3 if has_zero else 1):  # a ratio is wild only about zero, which gets a cell of its own
                cell, start, end = t.cells[count], low, up_to
                if has_zero:
                    start, end = (low, -TINY) if part == 0 else (0.0, 0.0) if part == 1 else (TINY, up_to)
                if fill_cell(v, segment, start, end, cell) and cell.cost <= budget:
                    count = add_option(
                        w.options, count, nearest_end(v, cell.low, cell.high), cell.cost, cell.changes, -1
                    )
            if t.segments[at].high > up_to:
                break
            at += 1
        if not is_last:
            attach_forks(w, split, count)
            low = math.nan if index.threshold[split] == math.inf else max(low, above(index.threshold[split], v.grid))
    return add_option(w.options, count, math.nan, math.inf, 0.0, -1)


@helper(inline=True)
def _stop(w: Workspace, v: Any) -> int:
    """The end of a variable's run. One that may still be blank keeps its last dummy, since a blank can go right."""
    stop = w.variables[v.column].stop
    return stop - (w.options[stop - 1].cost == math.inf)


@helper()
def _load(w: Workspace, t: Ties, chosen_inputs: bool, chosen_outputs: bool) -> None:
    """Make the box ROOT and the targets from the open options, or from the chosen ones."""
    for i, v in enumerate(t.variables):
        if v.is_used and v.column >= 0:
            is_input, choice = i < t.state[0].inputs, w.variables[v.column].choice
            is_chosen = chosen_inputs if is_input else chosen_outputs
            start, stop = (choice, choice + 1) if is_chosen else (w.variables[v.column].start, _stop(w, v))
            if is_input:
                open_side(t.boxes[ROOT, i], start, stop)
                fit(v, t.cells, t.boxes[ROOT, i], ANYTHING)
                continue
            target = NOTHING
            # A blank is at one end of the run.
            for o in (np.int64(start), min(start + 1, stop - 1), max(stop - 2, start), stop - 1):
                target = hull(target, span(t.cells[o].low, t.cells[o].high))
            v.low, v.high, v.marks = target[0], target[1], target[2] | ANYTHING[2] & ~BLANK


@helper()
def _left_for_ties(task: Any, w: Workspace, t: Ties, of_guess: bool) -> tuple[float, float]:
    """The budget and the cap, less what the other variables take: in the guess, or else at the least."""
    tally, cost, changes = w.tally[0], 0.0, 0.0
    for v in t.variables:
        if v.column >= 0:
            w.variables[v.column].is_tied = v.is_used
    for column in w.moving[: tally.moving]:
        variable = w.variables[column]
        if not variable.is_tied and min(task.budget, tally.cap) < math.inf:
            option, fewest = w.options[variable.choice if of_guess else cheapest_option(w, column)], math.inf
            for other in w.options[variable.start : variable.stop - (w.options[variable.stop - 1].cost == math.inf)]:
                fewest = min(fewest, other.changes)
            cost, changes = cost + option.cost * tally.summed, changes + (option.changes if of_guess else fewest)
    return task.budget - cost, tally.cap - changes


@helper()
def propagate(task: Any, w: Workspace, t: Ties) -> tuple[int, int]:
    """Drop the options that no point of this branch has. Gives REFUTED, OPEN, or a variable and a cut to take first.

    The bounds need each variable's options in order, so whether a value is blank has to be settled before them.
    """
    state = t.state[0]
    if state.raised >= 0:
        w.options[state.raised].cost, state.raised = state.unraised, -1
    _load(w, t, False, False)
    budget, cap = _left_for_ties(task, w, t, False)
    if not contract(t, t.boxes[ROOT], budget, cap):
        return REFUTED, 0
    found, undecided = OPEN, 0
    for i, v in enumerate(t.variables):
        if v.column < 0 or not w.variables[v.column].is_moving:
            continue
        variable, values = w.variables[v.column], interval(t.values[v.operation])
        start, stop = variable.start, _stop(w, v)
        if v.is_used and i < state.inputs:
            start, stop = t.boxes[ROOT, i].start, t.boxes[ROOT, i].stop
        elif v.is_used:
            while start < stop and is_empty(common(span(t.cells[start].low, t.cells[start].high), values)):
                start += 1
            while start < stop and is_empty(common(span(t.cells[stop - 1].low, t.cells[stop - 1].high), values)):
                stop -= 1
        if start >= stop:
            return REFUTED, 0
        if start == variable.blank and stop > start + 1:
            found, variable.choice = v.column if found == OPEN else found, start + (not math.isnan(v.own))
            undecided += 1 if i >= state.inputs else -len(t.variables)  # an input's own blank goes first
        elif start > variable.start or stop < variable.stop:
            narrow(w, v.column, start, stop)
    if found == OPEN and _is_kept(w, t):
        if state.kept_lower > budget or state.kept_lower == math.inf:
            return REFUTED, 0
        _raise_cost(w, t)
    if undecided > MAX_BLANKS:  # many outputs are blank for one cause, which is in the inputs
        column, cut = _widest(w, t, state.inputs)
        if column >= 0:
            return column, cut
    return found, w.variables[max(found, 0)].blank + 1


@helper()
def _is_settled(w: Workspace, t: Ties) -> bool:
    """Whether each tied variable has one option left."""
    found = True
    for v in t.variables:
        found &= not v.is_used or v.column < 0 or w.variables[v.column].stop - w.variables[v.column].start == 1
    return found


@helper()
def _is_kept(w: Workspace, t: Ties) -> bool:
    """Whether those are the options that were last searched in full."""
    found = t.state[0].kept_patience > 0 and _is_settled(w, t)
    for v in t.variables:
        found &= not v.is_used or v.column < 0 or w.variables[v.column].start == v.kept
    return found


@helper()
def _raise_cost(w: Workspace, t: Ties) -> None:
    """Let one option carry what the kept options cost together, beyond their own costs."""
    state, own = t.state[0], 0.0
    for v in t.variables[: state.inputs]:
        if v.is_used:
            state.raised, own = v.kept, own + w.options[v.kept].cost
    if state.raised >= 0:
        option = w.options[state.raised]
        state.unraised = option.cost
        option.cost = max(option.cost, option.cost + (state.kept_lower - own) if state.summed else state.kept_lower)


@helper()
def judge_guess(
    trees: Trees,
    moves: PackedMoves,
    task: Any,
    clock: np.ndarray,
    w: Workspace,
    s: SumRanges | None,
    t: Ties,
    witness: np.ndarray,
) -> int:
    """`keep_guess` for tied columns. If the chosen options would win but have no point, that is a conflict."""
    state, tally = t.state[0], w.tally[0]
    before = task.budget, task.lead, task.cost, tally.need
    state.has_conflict = keep_guess(trees, moves, task, w, s, t.point)
    task.budget, task.lead, task.cost, tally.need = before
    if not state.has_conflict:
        return LOST
    budget, cap = _left_for_ties(task, w, t, True)
    is_settled, is_kept = _is_settled(w, t), _is_kept(w, t)
    # Along a range, a glance can always save a little more. Only the full search is asked for the last of it.
    worthwhile = budget * (0.999 if task.minimises and state.has_slopes else 1.0)
    # The first try is at the guess itself. In the next two, the outputs give way to the inputs, and then the reverse.
    for attempt in range(1 if is_settled else 3):
        _load(w, t, attempt < 2, attempt != 1)
        if is_kept:
            state.upper = state.kept_upper
            copy_box(t.boxes, KEPT, BEST)
        else:
            _search(task, clock, t, worthwhile, cap, task.minimises, GLANCE, GLANCE if attempt == 0 else 1)
        if state.upper <= budget and state.upper < math.inf and _keep_point(trees, moves, task, w, s, t, witness):
            return WON
    if not is_settled:
        return LOST
    if is_kept and state.raised < 0 and state.kept_lower > budget:  # the branch has come to them since it was bounded
        return AGAIN
    if is_kept and (state.kept_patience == PATIENCE or state.has_doubt):
        state.has_doubt = task.is_unclosed = True
        return DROPPED
    state.kept_patience = PATIENCE if is_kept else BRIEF
    matters = task.minimises or (tally.summed and task.budget < math.inf)
    _search(
        task, clock, t, task.budget, tally.cap, matters, state.kept_patience, BOXES_A_NODE * min(task.nodes + 1, 2**40)
    )
    state.kept_lower, state.kept_upper = state.lower, state.upper
    copy_box(t.boxes, BEST, KEPT)
    for v in t.variables:
        v.kept = w.variables[max(v.column, 0)].start
    return AGAIN


@helper(inline=True)
def _search(
    task: Any, clock: np.ndarray, t: Ties, budget: float, cap: float, minimises: bool, patience: int, most: int
) -> None:
    search_boxes(t, budget, cap, minimises, patience, most, clock, task.deadline)
    task.nodes -= t.state[0].boxes // BOXES_A_NODE


@helper()
def _keep_point(
    trees: Trees, moves: PackedMoves, task: Any, w: Workspace, s: SumRanges | None, t: Ties, witness: np.ndarray
) -> bool:
    """`keep_guess` with the tied variables at the point BEST. The guess is then put back as it was."""
    box, is_clear = t.boxes[BEST], True
    least_cost(t, box)
    surely_meets_targets(t, box)
    for i, v in enumerate(t.variables):
        if v.is_used and v.column >= 0:
            variable = w.variables[v.column]
            v.choice = variable.choice
            if i < len(box):
                variable.choice, option = box[i].start, w.options[box[i].start]
                v.value, v.price = option.value, option.cost
                option.value, option.cost = nearest_end(v, box[i].low, box[i].high), box[i].cost
                continue
            variable.choice, found = variable.start, interval(t.values[v.operation])
            while not contains(span(t.cells[variable.choice].low, t.cells[variable.choice].high), found):
                if variable.choice + 1 == variable.stop:  # its error reaches over a threshold
                    is_clear = False
                    break
                variable.choice += 1
    wins = is_clear and keep_guess(trees, moves, task, w, s, witness)
    for i, v in enumerate(t.variables):
        if v.is_used and v.column >= 0:
            if i < len(box):
                w.options[box[i].start].value, w.options[box[i].start].cost = v.value, v.price
            w.variables[v.column].choice = v.choice
    return wins


@helper()
def choose_tied_cut(w: Workspace, t: Ties) -> tuple[int, int]:
    """The middle of a tied variable, or -1 if the bounds should choose the cut.

    After a conflict, it is the one with the most options among those that the conflict is about. And where the inputs
    have few options between them, they are cut first in any case, since each cut of theirs narrows many outputs.
    """
    state, inputs, outputs = t.state[0], 1.0, 1.0
    for i, v in enumerate(t.variables):
        if v.is_used and v.column >= 0:
            count = w.variables[v.column].stop - w.variables[v.column].start
            inputs, outputs = inputs * (count if i < state.inputs else 1), outputs * (1 if i < state.inputs else count)
    takes_input = 1 < inputs <= FEW_OPTIONS and inputs < outputs
    if not (takes_input or state.has_conflict):
        return -1, 0
    _load(w, t, True, True)
    surely_meets_targets(t, t.boxes[ROOT])
    return _widest(w, t, state.inputs if takes_input else len(t.variables))


@helper()
def _widest(w: Workspace, t: Ties, count: int) -> tuple[int, int]:
    """Among the first so many variables, the middle of the one with the most options. Marked ones come first."""
    best, column, cut = 0.0, -1, 0
    for v in t.variables[:count]:
        if v.is_used and v.column >= 0:
            variable = w.variables[v.column]
            size = variable.stop - variable.start
            rank = (size - 1) * (2.0**20 if t.values[v.operation].is_marked else 1.0)
            if rank > best:
                best, column, cut = rank, v.column, variable.start + size // 2
    return column, cut

"""Branch and bound on the bound of `multipliers`, for the rows that the bound by best leaves does not soon settle.

Each branch is pruned and then bounded, starting from the last branch's multipliers. During the subgradient steps a
variable may alternate between cells. The cut to branch on is the one at which that involves the largest multipliers.
"""

import math
from typing import Any

import numpy as np

from treeproof._support.compiled import compiled, helper
from treeproof.exact.kernel.branch_and_bound import (
    cut_for_ties,
    final_answer,
    first_cut,
    is_open,
    judge,
    leaf_slack,
    trim_options,
)
from treeproof.exact.kernel.curve_cuts import cut_curve, next_part
from treeproof.exact.kernel.layout import UNKNOWN, VULNERABLE, PackedMoves, Workspace
from treeproof.exact.kernel.multipliers import lagrangian_slack
from treeproof.exact.kernel.problem import branch, is_spent, narrow, next_branch
from treeproof.exact.kernel.pruning import Pruned, prune
from treeproof.exact.kernel.relaxation import SumRanges
from treeproof.exact.kernel.rungs import Ladders, ladder_slack
from treeproof.exact.kernel.tied import AGAIN, LOST, OPEN, REFUTED, WON
from treeproof.exact.kernel.votes import gain_needed
from treeproof.model.trees import Trees
from treeproof.threats.moves.variables import ROUNDING
from treeproof.threats.ties.layout import Ties

FIRST_ROUNDS, ROUNDS = 60, 15  # of adjusting the multipliers: from 0, and in each branch


@compiled(allocates=False)
def lagrangian_search(
    trees: Trees,
    moves: PackedMoves,
    task: Any,
    clock: np.ndarray,
    w: Workspace,
    s: SumRanges | None,
    t: Ties | None,
    p: Pruned,
    ladders: Ladders | None,
    witness: np.ndarray,
) -> None:
    """Search the problem in the workspace, and write the task's answer.

    A task that minimises or maximises goes on after a witness. For it, ROBUST means that there is no better one.
    """
    tally, rounds, step = w.tally[0], FIRST_ROUNDS, cost_step(w)
    task.deadline, task.answer = clock[0] + task.seconds, UNKNOWN
    if t is not None:  # within a tied column's option, the cost can take any value
        step *= not t.state[0].has_slopes
    reset_multipliers(leaf_slack(w), w, p)
    while task.answer == UNKNOWN and not is_spent(task, clock):
        (v, cut), budget = first_cut(task, w, t), spendable(task.budget, step)
        is_left = v != REFUTED and is_open(trees, task, w, s)
        task.nodes -= is_left and v >= 0
        v, is_left = v if is_left else -1, is_left and v == OPEN and trim_options(task, w) and leaf_slack(w) >= 0
        if is_left and prune(budget, w, p):
            need = gain_needed(trees, task, w, p) if s is None else tally.need - tally.fixed
            slack = _slack(task, w, p, ladders, need, rounds)
            rounds, runs = ROUNDS, tally.runs
            if not slack < 0:  # a bound that has overflowed to NaN rules nothing out
                choose_cells(w, p, slack)
                outcome = judge(trees, moves, task, clock, w, s, t, witness)
                if outcome in (WON, AGAIN):
                    task.answer = VULNERABLE if outcome == WON else UNKNOWN
                    continue
                if outcome == LOST and cut_curve(w, s, slack):
                    continue
                if outcome == LOST:
                    v, cut = cut_for_ties(w, t)
                    if v < 0:
                        v, cut = choose_live_cut(w, p)
                    # The trimming may have settled every cut, which leaves a smaller problem.
                    if v < 0 and tally.runs > runs:
                        continue
        if v >= 0:
            branch(w, v, cut)
        if not (next_branch(w) or next_part(w, s)):
            task.answer = final_answer(t)
            break
    task.seconds = task.deadline - clock[0]


@helper(inline=True)
def _slack(task: Any, w: Workspace, p: Pruned, ladders: Ladders | None, need: float, rounds: int) -> float:
    if ladders is None:
        return lagrangian_slack(task, w, p, need, rounds)
    return ladder_slack(task, w, p, ladders, need, rounds)


@helper(inline=True)
def reset_multipliers(slack: float, w: Workspace, p: Pruned) -> None:
    """Start from no multipliers, and from prices in proportion to the plain bound's slack."""
    p.state[0].price = 0.1 * max(slack, 1e-30)
    p.state[0].cap_price = p.state[0].price if w.tally[0].cap < math.inf else 0.0
    for slot in range(2 * w.tally[0].forks):
        p.multipliers[slot] = 0.0


@helper(inline=True)
def spendable(budget: float, step: int) -> float:
    """What is left over from whole costs, which are all multiples of `step`, cannot be spent."""
    return min(budget, np.floor(budget / step) * step * (1 + ROUNDING)) if step else budget


@helper()
def cost_step(w: Workspace) -> int:
    """The greatest common divisor of the options' costs, or 0 unless they are whole and add up."""
    step = 0
    if not w.tally[0].summed:
        return 0
    for v in w.moving[: w.tally[0].moving]:
        for option in w.options[w.variables[v].start : w.variables[v].stop]:
            if option.cost != np.floor(option.cost) or option.cost > 2**31:
                return 0
            step = math.gcd(step, int(option.cost))
    return step


@helper()
def choose_cells(w: Workspace, p: Pruned, slack: float) -> None:
    """Trim the cells that alone lose more than the bound can spare. Of the rest, choose the most visited."""
    for group in p.groups[: p.state[0].groups]:
        variable, cells = w.variables[group.variable], p.cells[group.start : group.stop]
        least, first, last, chosen = p.cells[group.choice].worth - slack, -1, -1, group.choice - group.start
        for c in range(len(cells)):
            if not cells[c].worth < least:
                first, last = c if first < 0 else first, c
                chosen = c if cells[c].visits > cells[chosen].visits else chosen
        start, stop = cells[first].start, cells[last + 1].start if last + 1 < len(cells) else variable.stop
        variable.choice = cells[chosen].option
        if start > variable.start or stop < variable.stop:
            narrow(w, group.variable, start, stop)


@helper()
def choose_live_cut(w: Workspace, p: Pruned) -> tuple[int, int]:
    """The variable and cut with the most at stake on both sides, or variable -1 if no cut is left."""
    _count_stakes(p)
    best = (-1.0, -1, 0)
    for group in p.groups[: p.state[0].groups]:
        variable, cells = w.variables[group.variable], p.cells[group.start : group.stop]
        # Keeping left of a cut loses the stakes right of it, as often as the variable went there. Likewise right.
        visits = passed = lost_by_left = lost_by_right = 0.0
        for cell in cells:
            visits += cell.visits
        for cell in cells:
            cell.reached, passed = 1 - passed / visits, passed + cell.visits
            lost_by_left += cell.right * cell.reached
        for cell in cells:
            lost_by_right += cell.left * (1 - cell.reached)
            if variable.start < cell.start < variable.stop and (best[1] < 0 or lost_by_left * lost_by_right > best[0]):
                best = (lost_by_left * lost_by_right, group.variable, cell.start)
            lost_by_left -= cell.right * cell.reached
    return best[1], best[2]


@helper()
def _count_stakes(p: Pruned) -> None:
    """Each side of a cut has at stake the multipliers of its forks, and the price that it saves over the other."""
    state, before = p.state[0], 0.0
    for group in p.groups[: state.groups]:
        for c in range(group.start, group.stop):
            cell = p.cells[c]
            price = state.price * min(cell.cost, 1.0) + state.cap_price * cell.changes
            extra, before = (price - before) * (c > group.start), price
            cell.left, cell.right = max(extra, 0.0), max(-extra, 0.0)
    for k in range(state.first, state.stop):
        live, left, right = p.forks[k], p.sides[2 * k], p.sides[2 * k + 1]
        if left.multiplier + left.step_scale + right.multiplier + right.step_scale == 0:
            continue
        group = p.groups[p.group_of[live.variable]]
        cells = p.cells[live.cell : live.cell + 1] if live.cell >= 0 else p.cells[group.start + 1 : group.stop]
        for cell in cells:  # a fork counts a little even at 0, and one on STATES counts at every cut
            cell.left += (left.multiplier + 0.002 * left.step_scale) / len(cells)
            cell.right += (right.multiplier + 0.002 * right.step_scale) / len(cells)

"""How the search drops options, guesses a witness and picks the cut to branch on.

The path to a tree's best leaf takes one side of each fork on its way. An option on the other side lowers the bound by
at least the fork's *regret*: the least that the tree gives up by leaving the path there or earlier. An option's *loss*
is the sum of the regrets that it causes.
"""

import math

import numpy as np

from treeproof._support.compiled import helper
from treeproof.exact.kernel.layout import CLOSED, Workspace
from treeproof.exact.kernel.problem import cheapest_option, narrow, side_taken

TINY = 1e-30  # added to every regret, so that the guess follows the best paths even where leaving them is free


@helper()
def count_regrets(w: Workspace) -> None:
    """Add each regret to the `left` or `right` of the option after its cut, or for STATES straight to the losses.

    No option may be charged twice for one tree. So a tree's regret counts once for each variable and side, and on the
    second side only if no option is off the path at both forks. Some trainers grow paths on which one can be.
    """
    for v in w.moving[: w.tally[0].moving]:
        variable = w.variables[v]
        variable.seen_left = variable.seen_right = -1
        for option in w.options[variable.start : variable.stop]:
            option.left = option.right = option.loss = 0.0
    for top in w.tops[: w.tally[0].tops]:
        k, regret = w.slots[top].below, math.inf
        while k >= 0:
            left, right = w.slots[2 * k].best, w.slots[2 * k + 1].best
            go_right = right > left
            if min(left, right) > CLOSED:
                fork = w.forks[k]
                variable, regret = w.variables[fork.variable], min(regret, abs(left - right))
                if fork.cut < 0:
                    weight, variable.seen_left = TINY + regret * (variable.seen_left != top), top
                    for o in range(variable.start, variable.stop):
                        w.options[o].loss += weight * (side_taken(w, k, o) != go_right)
                elif go_right or (left == right and variable.choice >= fork.cut):
                    counts = variable.seen_right != top and (
                        variable.seen_left != top or fork.cut <= variable.counted_cut
                    )
                    w.options[fork.cut].right += TINY + regret * counts
                    variable.seen_right, go_right = top, True
                    variable.counted_cut = fork.cut if counts else variable.counted_cut
                else:
                    counts = variable.seen_left != top and (
                        variable.seen_right != top or variable.counted_cut <= fork.cut
                    )
                    w.options[fork.cut].left += TINY + regret * counts
                    variable.seen_left = top
                    variable.counted_cut = fork.cut if counts else variable.counted_cut
            k = w.slots[2 * k + go_right].below


@helper()
def choose_options(budget: float, slack: float, w: Workspace) -> bool:
    """Choose each variable's option of least loss, and trim those that lose or cost too much. False if all do."""
    options, tally = w.options, w.tally[0]
    spare = budget - _least_cost(w) if w.tally[0].summed else math.inf
    tally.spent = 0.0
    for v in w.moving[: tally.moving]:
        variable = w.variables[v]
        _sum_losses(options, variable.start, variable.stop)
        allowance = options[variable.cheapest].cost + spare if w.tally[0].summed else budget
        first = last = choice = -1
        for o in range(variable.start, variable.stop):
            option = options[o]
            if option.loss <= slack + 1e10 * TINY and option.cost <= allowance:
                first, last = o if first < 0 else first, o
                if choice < 0 or (option.loss, option.cost) < (options[choice].loss, options[choice].cost):
                    choice = o
        if choice < 0:
            return False
        variable.choice = choice
        tally.spent += options[choice].cost if w.tally[0].summed else 0.0
        if first > variable.start or last + 1 < variable.stop:
            narrow(w, v, first, last + 1)
    return True


@helper(inline=True)
def _least_cost(w: Workspace) -> float:
    """The sum over the variables of the cost of the cheapest open option."""
    total = 0.0
    for v in w.moving[: w.tally[0].moving]:
        w.variables[v].cheapest = cheapest_option(w, v)
        total += w.options[w.variables[v].cheapest].cost
    return total


@helper(inline=True)
def _sum_losses(options: np.ndarray, start: int, stop: int) -> None:
    """Afterwards `left` is the regret of going right of an option's cut, and `right` that of going left of it."""
    left = right = 0.0
    for o in range(stop - 1, start - 1, -1):
        option = options[o]
        option.loss += right
        right = option.right = right + option.right
    for option in options[start:stop]:
        left = option.left = left + option.left
        option.loss += left


@helper()
def choose_cut(budget: float, w: Workspace) -> tuple[int, int]:
    """The variable and cut with the most at stake on both sides, or variable -1 if each has only one option left."""
    options, over_budget = w.options, w.tally[0].spent > budget
    most, best_v, best_cut = -1.0, -1, 0
    for v in w.moving[: w.tally[0].moving]:
        variable = w.variables[v]
        start, stop, chosen = variable.start, variable.stop, options[variable.choice]
        if stop - start == 1:
            continue
        stake, cut = 0.0, (start + stop) // 2  # even if the best paths agree, rounding may favour other leaves
        if over_budget:  # cut between the chosen option, which costs more, and the cheapest, which loses more
            cheapest = options[variable.cheapest]
            trade = (chosen.cost - cheapest.cost) * (cheapest.loss - chosen.loss)
            if trade > 0 and start <= variable.cheapest < stop:
                stake, cut = trade, (variable.choice + variable.cheapest + 1) // 2
        elif variable.forks:  # STATES have no order, so the cut is simply beside the chosen one
            if chosen.loss * chosen.loss > 0:
                stake, cut = chosen.loss * chosen.loss, max(variable.choice, start + 1)
        else:
            for o in range(start + 1, stop):
                if options[o].left * options[o].right > stake:
                    stake, cut = options[o].left * options[o].right, o
        if stake > most:
            most, best_v, best_cut = stake, v, cut
    return best_v, best_cut

"""Calling the compiled search on a block of rows and their allowed moves."""

import math

import numpy as np

from paperlib.data.table import Table
from paperlib.ensemble import Ensemble
from paperlib.exact.layout import TASK, index_of, pack_moves, workspace_for
from paperlib.exact.search import search_rows
from paperlib.threats.allowed import ROUNDING, AllowedMoves
from paperlib.threats.validation import require


def new_tasks(own: np.ndarray, timeout: float | None, max_nodes: int | None) -> np.ndarray:
    """A task for each row, whose class is `own`, with the limits on its search."""
    require(timeout is None or timeout > 0, "timeout is a number of seconds above 0, or None", timeout)
    require(max_nodes is None or max_nodes >= 0, "max_nodes is a count, or None", max_nodes)
    tasks = np.zeros(len(own), TASK)
    tasks["own"] = own
    tasks["seconds"] = math.inf if timeout is None else timeout
    tasks["nodes"] = 2**62 if max_nodes is None else min(max_nodes, 2**62)
    return tasks


def solve(
    ensemble: Ensemble, table: Table, allowed: AllowedMoves, tasks: np.ndarray, clock: np.ndarray, summed: bool
) -> np.ndarray:
    """Write each task's answer, and give the witnesses. A row without one comes back as it was."""
    index, moves, witness = index_of(ensemble), pack_moves(table, allowed, summed), table.values.copy()
    search_rows(ensemble.trees, index, moves, tasks, clock, workspace_for(ensemble.trees, index, moves), witness)
    return witness


def solve_within_budget(
    ensemble: Ensemble, table: Table, allowed: AllowedMoves, tasks: np.ndarray, clock: np.ndarray
) -> np.ndarray:
    """`solve`, with the threat's own budget for every task."""
    budget = allowed.budget
    if allowed.whole and allowed.power:  # floats may overstate a move between very large integers
        budget = (budget ** (1 / allowed.power) + (table.resolution() / allowed.unit).sum()) ** allowed.power
    tasks["budget"] = budget * (1 + ROUNDING)
    return solve(ensemble, table, allowed, tasks, clock, summed=allowed.budget < math.inf)

"""The search as the rest of the package calls it: a block of rows and their prices in, answers and witnesses out."""

import math

import numpy as np

from paperlib.data.table import Table
from paperlib.ensemble import Ensemble
from paperlib.exact.layout import TASK, index_of, reach_of, work_for
from paperlib.exact.search import search_rows
from paperlib.threats.allowed import ROUNDING, AllowedMoves


def new_tasks(own: np.ndarray, timeout: float | None, max_nodes: int | None) -> np.ndarray:
    if timeout is not None and not timeout > 0:
        raise ValueError(f"timeout is a number of seconds above 0, or None, not {timeout!r}.")
    if max_nodes is not None and not max_nodes >= 0:
        raise ValueError(f"max_nodes is a count, or None, not {max_nodes!r}.")
    tasks = np.zeros(len(own), TASK)
    tasks["own"] = own
    tasks["seconds"] = math.inf if timeout is None else timeout
    tasks["nodes"] = 2**62 if max_nodes is None else min(max_nodes, 2**62)
    return tasks


def solve(
    ensemble: Ensemble, table: Table, prices: AllowedMoves, tasks: np.ndarray, clock: np.ndarray, summed: bool
) -> np.ndarray:
    """Write each task's answer, and give the witnesses. A row without one comes back as it was."""
    index, reach, witness = index_of(ensemble), reach_of(table, prices, summed), table.values.copy()
    search_rows(ensemble.trees, index, reach, tasks, clock, work_for(ensemble.trees, index, reach), witness)
    return witness


def attack(ensemble: Ensemble, table: Table, prices: AllowedMoves, tasks: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """`solve`, on the budget that the prices state."""
    budget = prices.budget
    if prices.whole and prices.power:  # floats may overstate a move between very large integers
        budget = (budget ** (1 / prices.power) + (table.resolution() / prices.unit).sum()) ** prices.power
    tasks["budget"] = budget * (1 + ROUNDING)
    return solve(ensemble, table, prices, tasks, clock, summed=prices.budget < math.inf)

"""Finding each row's point of greatest lead, with a bound on that lead if the search reaches its limit."""

from collections.abc import Sequence

import numpy as np

from treeproof.exact.driver.bisection import PROOF_SHARE
from treeproof.exact.driver.blocks import Block
from treeproof.exact.driver.solver import ALL_METHODS, Method, solve_within_budget
from treeproof.exact.driver.tasks import has_limits_left, share_of_limits
from treeproof.exact.kernel.layout import ROBUST, UNKNOWN
from treeproof.model.ensemble import Ensemble

HALVINGS = 8  # of the gap that a row has at its limit


def maximise(
    ensemble: Ensemble, block: Block, first: Sequence[Method] = ALL_METHODS, later: Sequence[Method] = ALL_METHODS
) -> np.ndarray:
    """Give each row's best point. At its limit, a row spends the last of it on its `bound`, by `later` methods."""
    tasks, best = block.tasks, block.table.values.copy()

    def probe(rows: np.ndarray, lead: np.ndarray, share: float, methods: Sequence[Method]) -> np.ndarray:
        """Look for the best point beyond a lead. Gives whether the search finished."""
        part, allowed = tasks[rows], block.listed.of_rows(rows)
        part["lead"] = lead
        with share_of_limits(part, share):
            witness = solve_within_budget(ensemble, block.table.take(rows), allowed, part, block.clock, methods)
        found, finished = part["cost"] < np.inf, part["answer"] == ROBUST
        part["bound"] = np.where(finished, part["lead"], np.maximum(part["bound"], part["lead"]))
        part["lead"] = np.where(found, part["lead"], tasks["lead"][rows])
        part["answer"][part["lead"] < part["bound"]] = UNKNOWN
        tasks[rows], best[rows[found]] = part, witness[found]
        return np.asarray(finished)

    probe(np.arange(len(tasks)), tasks["lead"], PROOF_SHARE, first)
    too_hard = tasks["lead"].copy()
    for _ in range(HALVINGS):
        if not len(rows := np.flatnonzero((tasks["answer"] != ROBUST) & has_limits_left(tasks, block.clock))):
            break
        lead = np.maximum(too_hard, tasks["lead"])[rows] / 2 + tasks["bound"][rows] / 2
        too_hard[rows] = np.where(probe(rows, lead, 0.5, later), too_hard[rows], lead)
    return best

"""What it would cost to get the search's bound from HiGHS: the linear relaxation of Kantchelian's program."""

import time
from typing import Any
from unittest import mock

import numpy as np
from scipy import optimize

from treeproof.attacks import kantchelian
from treeproof.model.ensemble import Ensemble
from treeproof.model.leaves import Leaves, leaves_for, nearest_in

LIMIT = 10  # seconds


def highs_seconds(model: Ensemble, x: np.ndarray, norm: int, distance: float) -> float:
    """The CPU time of the solver alone, once every leaf that is further than `distance` has been pruned."""
    table, units, own = model.read(x[None]), np.ones(len(x)), model.predict_encoded(x[None])[0]
    leaves = leaves_for(model.trees, x, units)
    is_near = np.linalg.norm(nearest_in(table, x, leaves.low, leaves.high)[0] - x, norm, axis=1) <= distance * 1.000001
    leaves, seconds = Leaves(*(part[is_near] for part in leaves)), []

    def relaxed(cost: Any, *, bounds: Any, constraints: Any, **_: Any) -> optimize.OptimizeResult:
        start = time.process_time()
        result = optimize.milp(cost, bounds=bounds, constraints=constraints, options={"time_limit": LIMIT})
        seconds.append(time.process_time() - start)
        return result

    with mock.patch.object(kantchelian, "milp", relaxed):
        need = model.trees.base[own] - model.trees.base[1 - own]
        kantchelian._EvasionProgram(leaves, table, x, units, norm).solve(leaves.gain(own, 1 - own), need, np.inf, None)
    return seconds[0]

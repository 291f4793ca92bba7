"""Veritas's side of `proofs.py`: the model less a copy of it, in which one column is another. It runs apart."""

import sys
import time

import numpy as np
import veritas

task = dict(np.load(sys.argv[1]))
nodes, n_columns, limit = task["nodes"], int(task["n_columns"]), float(task["limit"])


def two_copies(column: int) -> veritas.AddTree:
    """Trees that do not read the column cancel, and are left out. Veritas goes left when x < t."""
    model = veritas.AddTree(1, veritas.AddTreeType.REGR)
    for root, stop in zip(task["roots"], [*task["roots"][1:], len(nodes)], strict=True):
        for sign in (1, -1) if column in nodes["feature"][root:stop] else ():
            tree = model.add_tree()
            waiting = [(root, tree.root())]
            while waiting:
                n, at = waiting.pop()
                if (feature := int(nodes[n]["feature"])) < 0:
                    tree.set_leaf_value(at, 0, sign * task["margin"][n])
                    continue
                feature = n_columns if sign < 0 and feature == column else feature
                tree.split(at, feature, np.nextafter(nodes[n]["threshold"], np.inf))
                waiting += [(nodes[n]["left"], tree.left(at)), (nodes[n]["right"], tree.right(at))]
    return model


def maximise(column: int) -> tuple[float, float, float]:
    """The seconds, the best pair's difference or else 0, and the bound. Its settings are the defaults."""
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.stop_when_optimal = True
    box = [veritas.Interval(0, np.nextafter(1, 2))] * (n_columns + 1)
    search, start = config.get_search(two_copies(column), box), time.process_time()
    while time.process_time() - start < limit and search.steps(20) == veritas.StopReason.NONE:
        pass
    lower = search.get_solution(0).output if search.num_solutions() else 0.0
    return time.process_time() - start, lower, max(search.current_bounds().top_of_open, lower)


np.savez(sys.argv[2], found=[maximise(column) for column in range(n_columns)])

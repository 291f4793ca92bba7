"""Veritas's side of `verifier.py` and of `questions.py`. It runs in an environment of its own."""

import sys
import time

import numpy as np
import veritas

task = dict(np.load(sys.argv[1]))
nodes, radius, limit = task["nodes"], float(task["radius"]), float(task["limit"])


def convert(sign: int) -> veritas.AddTree:
    """The model as a sum that is positive where the attacker wins. Veritas goes left when x < t."""
    model = veritas.AddTree(1, veritas.AddTreeType.REGR)
    model.set_base_score(0, sign * float(task["base"]) + (-1e-9 if sign > 0 else 1e-9))  # class 0 wins a tie
    for root in task["roots"]:
        tree = model.add_tree()
        waiting = [(root, tree.root())]
        while waiting:
            n, at = waiting.pop()
            if nodes[n]["feature"] < 0:
                tree.set_leaf_value(at, 0, sign * task["margin"][n])
            else:
                tree.split(at, int(nodes[n]["feature"]), np.nextafter(nodes[n]["threshold"], np.inf))
                waiting += [(nodes[n]["left"], tree.left(at)), (nodes[n]["right"], tree.right(at))]
    return model


def box_around(x: np.ndarray) -> list[veritas.Interval]:
    return [veritas.Interval(v - radius, np.nextafter(v + radius, np.inf)) for v in x]


def maximise(model: veritas.AddTree, x: np.ndarray, focal: tuple[float, int]) -> float:
    """The greatest output in the box, or NaN if that is not proved in time."""
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.stop_when_optimal = True
    config.focal_eps, config.max_focal_size = focal
    start, search = time.process_time(), config.get_search(model, box_around(x))
    while time.process_time() - start < limit:
        if search.steps(20) != veritas.StopReason.NONE:
            break
    return search.get_solution(0).output if search.num_solutions() and search.is_optimal() else np.nan


def decide(model: veritas.AddTree, x: np.ndarray, focal: tuple[float, int]) -> str:
    if model.eval(x)[0, 0] > 0:
        return "misclassified"
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.ignore_state_when_worse_than = 0.0
    config.stop_when_num_solutions_exceeds = 1
    config.focal_eps, config.max_focal_size = focal
    start = time.process_time()
    search = config.get_search(model, box_around(x))
    while time.process_time() - start < limit:
        reason = search.steps(20)
        if search.num_solutions():
            witness = veritas.get_closest_example(search.get_solution(0), x, 1e-12)
            return "vulnerable" if model.eval(witness)[0, 0] > 0 else "unknown"
        if reason != veritas.StopReason.NONE:
            return "robust" if reason == veritas.StopReason.NO_MORE_OPEN else "unknown"
    return "unknown"


def run(rows: slice, focal: tuple[float, int]) -> tuple[float, list]:
    """The seconds, and for each row its verdict, or without labels the ends of its range."""
    start = time.process_time()
    if "y" not in task:
        ends = [(-maximise(models[1], x, focal), maximise(models[0], x, focal)) for x in task["X"][rows]]
        return time.process_time() - start, ends
    verdict = [decide(models[label], x, focal) for x, label in zip(task["X"][rows], task["y"][rows], strict=True)]
    return time.process_time() - start, verdict


models = [convert(1), convert(-1)]
# It gets the faster of its default settings and those of its own robustness search, by a trial on a few rows.
# For an optimum it may also have a plain best-first search.
default = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
settings = [(default.focal_eps, default.max_focal_size), (0.2, 1000)] + [(1.0, 1)] * ("y" not in task)
best = min(settings, key=lambda focal: run(slice(20 if "y" in task else 5), focal)[0])
times = []
while len(times) < task["repeats"] and sum(times) < 5:
    seconds, verdict = run(slice(None), best)
    times.append(seconds)
np.savez(sys.argv[2], seconds=np.median(times), verdict=verdict)

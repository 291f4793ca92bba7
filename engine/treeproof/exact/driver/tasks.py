"""A task is one row's question to the kernel, with what is left of its limits."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from treeproof._support.validation import is_number, require
from treeproof.exact.kernel.layout import BEAT_ALL, TASK, index_of
from treeproof.model.ensemble import Ensemble

NO_LIMIT = 2**62  # of nodes
HEAD_LEAD = 1e-5  # of a probability


def new_tasks(own: np.ndarray, timeout: float | None, max_nodes: int | None) -> np.ndarray:
    """A task for each row, whose class is `own`, with the limits on its search."""
    require(
        timeout is None or (is_number(timeout) and timeout > 0),
        "timeout is a number of seconds above 0, or None",
        timeout,
    )
    require(max_nodes is None or max_nodes >= 0, "max_nodes is a count, or None", max_nodes)
    tasks = np.zeros(len(own), TASK)
    tasks["own"] = own
    tasks["seconds"] = math.inf if timeout is None else timeout
    tasks["nodes"] = NO_LIMIT if max_nodes is None else min(max_nodes, NO_LIMIT)
    return tasks


def aim_at(tasks: np.ndarray, ensemble: Ensemble, goal: int | None) -> None:
    """Let only the class `goal` win. Between two classes, that is the same as overtaking the other."""
    if goal is not None and len(ensemble.classes_) > 2:
        tasks["aim"], tasks["target"] = BEAT_ALL, goal


@contextmanager
def share_of_limits(tasks: np.ndarray, share: float) -> Iterator[None]:
    """Hold back all but this share of what is left of each task's limits."""
    kept_nodes = (tasks["nodes"] * (1 - share)).astype(np.int64)
    kept_seconds = tasks["seconds"] * (1 - share) if share < 1 else 0.0
    tasks["nodes"], tasks["seconds"] = tasks["nodes"] - kept_nodes, tasks["seconds"] * share if share else 0.0
    yield
    tasks["nodes"], tasks["seconds"] = tasks["nodes"] + kept_nodes, tasks["seconds"] + kept_seconds


@contextmanager
def at_most_nodes(tasks: np.ndarray, nodes: int) -> Iterator[None]:
    """Hold back all but this many of each task's nodes."""
    kept = np.maximum(tasks["nodes"] - nodes, 0)
    tasks["nodes"] -= kept
    yield
    tasks["nodes"] += kept


def has_limits_left(tasks: np.ndarray, clock: np.ndarray) -> np.ndarray:
    return np.asarray((tasks["nodes"] > 0) & (tasks["seconds"] > 0) & (clock[0] < np.inf))


def clear_lead(ensemble: Ensemble) -> float:
    """A lead that no rounding can overturn."""
    return 2 * index_of(ensemble).rounding if ensemble.trees.head is None else HEAD_LEAD

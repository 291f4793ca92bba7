"""The hard-label OPT attack of Cheng, Le, Chen, Zhang, Yi and Hsieh (2019)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from paperlib.attacks.black_box import BlackBox, answers, as_victim
from paperlib.attacks.result import AttackResult, labels_of, replayed
from paperlib.data.table import Table
from paperlib.ensemble import Ensemble
from paperlib.threats import Ball

BLOCK = 256  # rows whose questions go to the model together
HALVINGS = 9  # of the bracket around the boundary
STEPS = np.array([0.1, 0.3, 1.0])  # the line search tries these turns of the direction, times the row's own pace


@dataclass(frozen=True)
class Cheng:
    """Minimise g(direction), the distance from the row to the boundary along it, seeing only the model's labels.

    It starts from the best of `starts` directions, toward other rows or random. Each of `max_iter` iterations
    estimates g's gradient from `samples` random turns of size `smoothing`, and searches along it.
    `norm` is "inf", 2 or 1, and `scale` is a `Ball`'s.
    """

    _: KW_ONLY
    norm: Any = 2
    scale: Any = None
    starts: int = 20
    max_iter: int = 30
    samples: int = 5
    smoothing: float = 0.1
    random_state: Any = None

    def __post_init__(self) -> None:
        if Ball(0, self.norm, self.scale).norm == 0:
            raise ValueError("Cheng's attack follows directions, so its norm is 'inf', 2 or 1.")
        if min(self.starts, self.samples) < 1 or self.max_iter < 0 or not self.smoothing > 0:
            raise ValueError("Cheng's starts, samples and smoothing are above 0, and its max_iter at least 0.")

    def run(self, model: Any, X: Any, y: Any = None) -> AttackResult:
        """Move each row out of its class in `y`. Without `y`, flip the prediction."""
        victim, table = as_victim(model, X)
        labels, units = labels_of(victim, table, y), Ball(0, scale=self.scale).units(table)
        rng, values, queries = np.random.default_rng(self.random_state), table.values.copy(), np.zeros(len(table), int)
        right = np.flatnonzero(victim.replay(table) == labels)
        for first in range(0, len(right), BLOCK):
            rows = right[first : first + BLOCK]
            rays = _Rays(victim, table.take(rows), labels[rows], units, float(self.norm))
            values[rows], queries[rows] = self._descend(rays, table.values, rng), rays.queries
        return replayed(victim, table, values, labels, queries, norm=self.norm, units=units)

    def _descend(self, rays: "_Rays", others: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        n, d = rays.table.values.shape
        rows, moving = np.arange(n), rays.units > 0
        others, own = (np.where(np.isinf(values), np.nan, values) for values in (others, rays.table.values))
        toward = others[rng.integers(len(others), size=(n, self.starts))] - own[:, None]
        toward = np.nan_to_num(toward) * moving / np.where(moving, rays.units, 1)
        scattered = rng.normal(size=toward.shape) * moving * (abs(toward).max() or 1) * rng.random((n, self.starts, 1))
        tried = np.concatenate([toward, scattered], axis=1)
        distance = rays.boundary(tried, np.linalg.norm(tried, rays.norm, axis=2))
        direction, g, pace = tried[rows, distance.argmin(axis=1)], distance.min(axis=1), np.ones(n)

        for _ in range(self.max_iter):
            direction = _unit(direction, 2)
            turns = _unit(rng.normal(size=(n, self.samples, d)) * moving, 2)
            known = np.where(g < np.inf, g, 1)[:, None]
            turned = rays.boundary(direction[:, None] + self.smoothing * turns, 1.5 * known)
            slope = _unit(((np.minimum(turned, 1.5 * known) - known)[:, :, None] * turns).sum(axis=1), 2)
            stepped = direction[:, None] - (pace[:, None] * STEPS)[:, :, None] * slope[:, None]
            tried = np.concatenate([stepped, direction[:, None] + self.smoothing * turns], axis=1)
            distance = np.concatenate([rays.boundary(stepped, known), turned], axis=1)
            better = distance.min(axis=1) < g
            direction[better], g[better] = tried[rows, distance.argmin(axis=1)][better], distance.min(axis=1)[better]
            pace = np.clip(pace * np.where(distance[:, : len(STEPS)].min(axis=1) <= g, 1.5, 0.7), 0.02, 2)
        return rays.points(direction[:, None], np.where(g < np.inf, g, 0)[:, None])


class _Rays:
    """Asks the model about points along directions, which are (rows, directions, columns) in the columns' units."""

    def __init__(
        self, victim: Ensemble | BlackBox, table: Table, labels: np.ndarray, units: np.ndarray, norm: float
    ) -> None:
        self.victim, self.table, self.labels, self.units, self.norm = victim, table, labels, units, norm
        self.queries = 0

    def points(self, directions: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        moves = _unit(directions, self.norm) * lengths[:, :, None] * self.units
        return self.table.snapped((self.table.values[:, None] + moves).reshape(-1, len(self.units)))

    def boundary(self, directions: np.ndarray, far: np.ndarray) -> np.ndarray:
        """g for each direction, by bisection, or infinity where the label has not changed by `far`."""
        n, k = directions.shape[:2]
        repeated = self.table.take(np.repeat(np.arange(n), k))

        def crossed(lengths: np.ndarray) -> np.ndarray:
            self.queries += k
            labels = answers(self.victim, repeated, self.points(directions, lengths))[1]
            return labels.reshape(n, k) != self.labels[:, None]

        low, high = np.zeros((n, k)), np.broadcast_to(far, (n, k))
        found = crossed(high)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            over = crossed(middle)
            low, high, found = np.where(over, low, middle), np.where(over, middle, high), found | over
        return np.where(found, high, np.inf)


def _unit(vectors: np.ndarray, norm: float) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, norm, axis=-1, keepdims=True).clip(1e-300)

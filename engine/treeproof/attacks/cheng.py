"""The hard-label OPT attack of Cheng, Le, Chen, Zhang, Yi and Hsieh (2019)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from treeproof.attacks.base import Attack
from treeproof.attacks.victim import Victim
from treeproof.types import Norm

BLOCK = 256  # rows whose queries go to the model together
HALVINGS = 9  # of the bracket around the boundary
STEPS = np.array([0.1, 0.3, 1.0])  # the line search tries these steps, times the row's own step size


@dataclass(kw_only=True)
class Cheng(Attack):
    """Minimise g(direction), the distance from the row to the boundary along it, seeing only the model's labels.

    Parameters
    ----------
    norm, scale, threat, max_queries
        As for any `Attack`, except that the norm cannot be 0. It moves only numbers, and each point that it asks
        about is first pulled into the threat.
    starts, random_state
        The descent starts from the best of this many directions toward other rows, and as many random ones.
    max_iter, samples, smoothing
        Each iteration estimates g's gradient from `samples` random turns of size `smoothing`, and searches along it.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from treeproof import attacks
    >>> model = DecisionTreeClassifier().fit([[0], [4]], [0, 1])
    >>> attacks.Cheng(random_state=0).run(model, [[1.0], [2.5]]).distance.round(1)
    array([1. , 0.5])
    """

    norm: Norm = 2
    starts: int = 20
    max_iter: int = 30
    samples: int = 5
    smoothing: float = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.norm == 0:
            raise ValueError("Cheng's attack follows directions, so its norm is 'inf', 2 or 1.")
        if min(self.starts, self.samples) < 1 or self.max_iter < 0 or not self.smoothing > 0:
            raise ValueError("Cheng's starts, samples and smoothing are above 0, and its max_iter at least 0.")

    def search(self, victim: Victim) -> np.ndarray:
        rng, values = np.random.default_rng(self.random_state), victim.values.copy()
        for first in range(0, len(victim.to_attack), BLOCK):
            rows = victim.to_attack[first : first + BLOCK]
            values[rows] = self._descend(_Rays(victim, rows, float(self.norm)), victim.values, rng)
        return values

    def _descend(self, rays: _Rays, others: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The nearest point past the boundary that is found for each row. Starting directions aim at `others`."""
        own, units = rays.victim.values[rays.rows], rays.victim.units
        n, d = own.shape
        rows, moving = np.arange(n), units > 0
        others, own = (np.where(np.isinf(values), np.nan, values) for values in (others, own))
        toward = others[rng.integers(len(others), size=(n, self.starts))] - own[:, None]
        toward = np.nan_to_num(toward) * moving / np.where(moving, units, 1)
        scattered = rng.normal(size=toward.shape) * moving * (abs(toward).max() or 1) * rng.random((n, self.starts, 1))
        tried = np.concatenate([toward, scattered], axis=1)
        distance = rays.boundary(tried, np.linalg.norm(tried, rays.norm, axis=2))
        direction, g, rate = tried[rows, distance.argmin(axis=1)], distance.min(axis=1), np.ones(n)

        for _ in range(self.max_iter):
            if not rays.victim.queries_left[rays.rows].any():
                break
            direction = _unit(direction, 2)
            turns = _unit(rng.normal(size=(n, self.samples, d)) * moving, 2)
            known = np.where(g < np.inf, g, 1)[:, None]
            turned = rays.boundary(direction[:, None] + self.smoothing * turns, 1.5 * known)
            slope = _unit(((np.minimum(turned, 1.5 * known) - known)[:, :, None] * turns).sum(axis=1), 2)
            stepped = direction[:, None] - (rate[:, None] * STEPS)[:, :, None] * slope[:, None]
            tried = np.concatenate([stepped, direction[:, None] + self.smoothing * turns], axis=1)
            distance = np.concatenate([rays.boundary(stepped, known), turned], axis=1)
            better = distance.min(axis=1) < g
            direction[better], g[better] = tried[rows, distance.argmin(axis=1)][better], distance.min(axis=1)[better]
            rate = np.clip(rate * np.where(distance[:, : len(STEPS)].min(axis=1) <= g, 1.5, 0.7), 0.02, 2)
        return rays.points(direction[:, None], np.where(g < np.inf, g, 0)[:, None])


@dataclass
class _Rays:
    """Asks the model about points along directions, which are (rows, directions, columns) in the columns' units."""

    victim: Victim
    rows: np.ndarray
    norm: float

    def points(self, directions: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        moves = _unit(directions, self.norm) * lengths[:, :, None] * self.victim.units
        points = (self.victim.values[self.rows, None] + moves).reshape(-1, moves.shape[2])
        return self.victim.project(points, self.rows.repeat(moves.shape[1])) if self.victim.threat else points

    def boundary(self, directions: np.ndarray, far: np.ndarray) -> np.ndarray:
        """g for each direction, by bisection, or infinity where the label has not changed by the distance `far`.

        Past its budget, a row's points count as not crossed, so the bisection keeps the last one that was.
        """
        n, k = directions.shape[:2]
        owners = self.rows.repeat(k)

        def crossed(lengths: np.ndarray) -> np.ndarray:
            answers = self.victim.predict(self.points(directions, lengths), owners)
            return (answers != self.victim.labels[owners]).reshape(n, k)

        low, high = np.zeros((n, k)), np.broadcast_to(far, (n, k))
        found = crossed(high)
        for _ in range(HALVINGS):
            middle = (low + high) / 2
            over = crossed(middle)
            low, high, found = np.where(over, low, middle), np.where(over, middle, high), found | over
        return np.where(found, high, np.inf)


def _unit(vectors: np.ndarray, norm: float) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, norm, axis=-1, keepdims=True).clip(1e-300)

"""Local Lipschitzness: how fast a model's output can change near each row (the AADA paper's eqs. 9 and 10)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from treeproof import Ball, Ensemble
from treeproof.extend import (
    WHOLE,
    Result,
    Table,
    Trees,
    closest_within,
    compiled,
    exact_lipschitz,
    helper,
    link_row,
    over_rows,
    prepare,
    probe_axes,
    require,
    require_count,
    require_one_sum,
    require_proof,
    score_row,
)
from treeproof.types import Model, TableLike

EPSILONS = np.arange(1, 101) / 100  # the paper's radii
STEP = 1 / 5  # of the radius
ROUNDING = 1e-9  # of a step; by rounding, a step forward and a step back may end this far from the start


@dataclass(frozen=True, eq=False, repr=False)
class Lipschitzness(Result):
    """What `local_lipschitz` returns. `float` of it is the mean of `lower`, which is the paper's eq. 10.

    Attributes
    ----------
    epsilons, by_radius : ndarray
        The radii, and the mean of `lower` over the rows at each.
    lower, upper : ndarray of shape (rows, radii)
        Bounds on the largest ratio, equal where the exact search finished. An estimate's `upper` is infinite.
    """

    epsilons: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @property
    def by_radius(self) -> np.ndarray:
        """Eq. 9 at each radius, from the lower bounds."""
        return self.lower.mean(axis=0)

    def __float__(self) -> float:
        return float(self.lower.mean())

    def _summary(self) -> str:
        return f"{float(self):.4g} to {self.upper.mean():.4g}"

    def _table(self) -> pd.DataFrame:
        means = {"lower": self.by_radius, "upper": self.upper.mean(axis=0)}
        return pd.DataFrame(means, pd.Index(self.epsilons, name="radius"))


def local_lipschitz(
    model: Model,
    X: TableLike,
    epsilons: ArrayLike | None = None,
    method: Literal["exact", "pgd"] | Callable[..., np.ndarray] = "exact",
    *,
    output: Literal["proba", "label"] = "proba",
    max_nodes: int = 100_000,
    steps: int = 10,
    restarts: int = 1,
    random_state: int | np.random.Generator | None = 0,
    n_jobs: int | None = -1,
) -> Lipschitzness:
    """The most that a tree model's output changes (in L1) per unit of move (in L-infinity), within each radius.

    Parameters
    ----------
    model, X, n_jobs
        As in `verify`.
    epsilons : float or list of float, optional
        The radii. By default they are the paper's 0.01, 0.02, ..., 1.
    method, max_nodes
        "exact" searches up to `max_nodes` nodes for each row. "pgd" is the paper's estimate by projected ascent.
        Your own estimate is called for each row as ``method(f, x, starts, radii)``. `f` gives the outputs at an array
        of points, and each start has its radius. It returns the ratio that it reaches from each start.
    output : {"proba", "label"}
        The probabilities, or the one-hot answer. The exact search on probabilities needs a binary model.
    steps, restarts, random_state
        "pgd" ascends for `steps` steps from the row itself, and from `restarts` random points of its ball.

    Returns
    -------
    Lipschitzness
        Bounds for each row and radius.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from paperlib import local_lipschitz
    >>> local_lipschitz(DecisionTreeClassifier().fit([[0], [1]], [0, 1]), [[0.25]], [0.1, 0.5]).by_radius.round(3)
    array([0., 8.])
    """
    require(method in ("exact", "pgd") or callable(method), "The method is 'exact', 'pgd' or a function", method)
    require(output in ("proba", "label"), "The output is 'proba' or 'label'", output)
    for name, count, least in (("max_nodes", max_nodes, 1), ("steps", steps, 1), ("restarts", restarts, 0)):
        require_count(count, name, least)
    radii = _radii(EPSILONS if epsilons is None else epsilons)
    ensemble, table, _ = prepare(model, X, None, Ball(radii.max()))
    require_proof(ensemble, "local_lipschitz")  # its ratios are those of the trees, and are not replayed
    if method == "exact":
        bounds = exact_lipschitz(ensemble, table, radii, output=output, max_nodes=max_nodes, n_jobs=n_jobs)
        return Lipschitzness(radii, *bounds)
    starts = np.random.default_rng(random_state).uniform(-1, 1, (len(table), 1 + restarts, len(table.columns)))
    starts[:, 0] = 0
    if callable(method):
        lower = _own_estimate(method, ensemble, table, radii, starts, output == "label")
        return Lipschitzness(radii, lower, np.full_like(lower, np.inf))
    require_one_sum(ensemble.trees, 'The method "pgd"', 'the method "exact"')

    def work(rows: slice, clock: np.ndarray) -> np.ndarray:
        return _estimate(ensemble.trees, table.take(rows), radii, starts[rows], int(steps), output == "label", clock)

    lower = np.concatenate(over_rows(work, len(table), n_jobs=n_jobs, block=64, progress=None))
    return Lipschitzness(radii, lower, np.full_like(lower, np.inf))


def _radii(epsilons: ArrayLike) -> np.ndarray:
    try:
        radii = np.array(epsilons, float, ndmin=1)
    except (TypeError, ValueError):
        radii = np.empty(0)
    is_valid = radii.ndim == 1 and len(radii) and (np.isfinite(radii) & (radii >= 0)).all()
    require(is_valid, "epsilons is a radius or a list of radii, finite and at least 0", epsilons)
    return radii


def _own_estimate(
    method: Callable, ensemble: Ensemble, table: Table, radii: np.ndarray, starts: np.ndarray, label: bool
) -> np.ndarray:
    """As `_estimate`, by the user's function. That sees only numbers, so it could not keep a category as it is."""
    if not table.is_quantity.all() or (table.grid == WHOLE).any() or not np.isfinite(table.values).all():
        raise ValueError("An estimate of your own needs a table of finite floats.")

    def f(points: np.ndarray) -> np.ndarray:
        proba = ensemble.proba(replace(table, values=points))
        return np.eye(proba.shape[1])[proba.argmax(axis=1)] if label else proba

    each = np.tile(radii, starts.shape[1])
    pairs = zip(table.values, starts.repeat(len(radii), axis=1), strict=True)
    ratios = [method(f, x, x + offsets * each[:, None], each) for x, offsets in pairs]
    is_valid = np.shape(ratios) == (len(table), len(each)) and not np.isnan(ratios).any()
    require(is_valid, "An estimate of your own gives a number for each start, and no NaN", ratios[0])
    return np.reshape(ratios, (len(table), -1, len(radii))).max(axis=1)


def _estimate(
    trees: Trees, table: Table, radii: np.ndarray, starts: np.ndarray, steps: int, label: bool, clock: np.ndarray
) -> np.ndarray:
    """The largest ratio that the ascents find for each row and radius. `starts` are offsets, in radii."""
    lower = np.zeros((len(table), len(radii)))
    d, k = len(table.columns), len(trees.base)
    shapes = {"z": d, "before": d, "sides": (d, 2), "changes": (d, 2, k), "own": k, "scores": k, "spare": k}
    scratch = _AscentState(seen=np.empty((d, 2), np.int64), **{name: np.empty(shape) for name, shape in shapes.items()})
    for e, radius in enumerate(radii):
        if clock[0] == np.inf:
            break
        reach = radius * table.is_quantity
        low, high = table.reach(-reach, reach)
        strides = np.where(table.grid == WHOLE, max(1, round(radius * STEP)), radius * STEP).astype(float)
        ascent = _Ascent(table.grid, strides, steps, label)
        lower[:, e] = _ascend_rows(trees, ascent, scratch, table.values, low, high, starts * radius, clock)
    return lower


class _Ascent(NamedTuple):
    grid: np.ndarray  # of each column's dtype
    strides: np.ndarray  # each column's step
    steps: int
    label: bool  # whether the output is the one-hot answer


class _AscentState(NamedTuple):
    z: np.ndarray  # where the ascent stands
    before: np.ndarray  # where it stood a step ago
    sides: np.ndarray  # the probes: each column's value a step down and a step up
    seen: np.ndarray  # the last tree in which each probe left z's path, or -1
    changes: np.ndarray  # what each probe adds to z's scores
    own: np.ndarray  # the output at the row itself
    scores: np.ndarray  # at z
    spare: np.ndarray


@helper()
def _to_output(trees: Trees, scores: np.ndarray, label: bool) -> None:
    """Turn scores into probabilities, or into the one-hot answer, in place."""
    if not label:
        link_row(trees, scores)
        return
    answer = 0
    for k in range(len(scores)):
        if scores[k] / trees.divisor > scores[answer] / trees.divisor:
            answer = k
    for k in range(len(scores)):
        scores[k] = k == answer


@helper()
def _jump(trees: Trees, a: _Ascent, w: _AscentState, change: np.ndarray) -> float:
    """The numerator of eq. 9's ratio, where the scores are z's plus `change`. Overwrites `change`."""
    for k in range(len(change)):
        change[k] += w.scores[k]
    _to_output(trees, change, a.label)
    jump = 0.0
    for k in range(len(change)):
        jump += abs(change[k] - w.own[k])
    return jump


@helper()
def _furthest(x: np.ndarray, z: np.ndarray) -> tuple[int, float, float]:
    """The column that has moved most, its move, and the next largest."""
    column, most, second = -1, 0.0, 0.0
    for j in range(len(x)):
        move = abs(z[j] - x[j])
        if move > most:
            column, most, second = j, move, most
        elif move > second:
            second = move
    return column, most, second


@helper()
def _ascend(trees: Trees, a: _Ascent, w: _AscentState, x: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """The largest ratio on the way up from `w.z`. Every column steps to whichever side has the larger ratio."""
    best, z = 0.0, w.z
    for _ in range(a.steps + 1):
        for j in range(len(z)):
            w.sides[j, 0] = closest_within(z[j] - a.strides[j], low[j], high[j], a.grid[j])
            w.sides[j, 1] = closest_within(z[j] + a.strides[j], low[j], high[j], a.grid[j])
        probe_axes(trees, z, w.sides, w.scores, w.changes, w.seen)
        column, most, second = _furthest(x, z)
        for k in range(len(w.spare)):
            w.spare[k] = 0.0
        here = _jump(trees, a, w, w.spare)
        best = max(best, here / most if most > 0 else 0.0)
        moved = is_new = False
        for j in range(len(z)):
            slope = 0.0
            for side in range(2):
                jump = _jump(trees, a, w, w.changes[j, side]) if w.seen[j, side] >= 0 else here
                distance = max(second if j == column else most, abs(w.sides[j, side] - x[j]))
                slope += (2 * side - 1) * jump / distance if distance > 0 else 0.0
            new = z[j] if slope == 0 else w.sides[j, int(slope > 0)]
            if abs(new - x[j]) < ROUNDING * a.strides[j]:  # back at the row's own value
                new = x[j]
            moved |= abs(new - z[j]) > 0
            is_new |= abs(new - w.before[j]) > ROUNDING * a.strides[j]
            w.before[j], z[j] = z[j], new
        if not (moved and is_new):  # it would stay, or swing between two points, for ever
            break
    return best


@compiled()
def _ascend_rows(
    trees: Trees,
    a: _Ascent,
    w: _AscentState,
    values: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    starts: np.ndarray,
    clock: np.ndarray,
) -> np.ndarray:
    best = np.zeros(len(values))
    for i, x in enumerate(values):
        score_row(trees, x, w.own)
        _to_output(trees, w.own, a.label)
        for start in starts[i]:
            if clock[0] == np.inf:
                break
            for j in range(len(x)):
                w.z[j] = w.before[j] = closest_within(x[j] + start[j], low[i, j], high[i, j], a.grid[j])
            best[i] = max(best[i], _ascend(trees, a, w, x, low[i], high[i]))
    return best

"""Adaptive Anchor Data Augmentation: balls of new rows that reach halfway to the nearest other class."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import type_of_target

from treeproof.extend import EXACT, Metric, Stored, Table, nearest_other, require, require_count
from treeproof.types import Labels, Scale, TableLike

MAX_NEW_VALUES = 200_000_000  # 1.6 GB for each copy


class AADA(Stored, BaseEstimator):
    """Add `p` rows, uniform in an L2 ball, around each of a share `gamma` of the rows (the paper's eqs. 4 to 6).

    A ball's radius is half the distance from its centre to the nearest row of any other class, so a centre with a twin
    in another class gives copies of itself. Categories, flags and missing values are copied from the centre, and add
    no distance. Whole-number columns become floats, unless `keep_valid` is set.

    Parameters
    ----------
    gamma, p
        The share of the rows that become centres, and the number of new rows around each.
    scale, random_state
        Each column's unit, as for a `Ball`, and the seed. A column of unit 0 is copied.
    keep_valid : bool, default False
        Draw the same anchors, and then pull each new value back toward its centre until the table could hold it.
        Columns of zeros and ones are copied, which keeps one-hot groups whole. Columns that hold only whole numbers
        stay whole and keep their dtype. No value leaves its column's range.
    radius, anchor : callable, optional
        Your own eqs. 5 and 4. ``radius(nearest)`` gives the radii, from the centres' distances to another class.
        ``anchor(radii, d, rng)`` gets a radius for each new row, and gives its offset from its centre in `d` columns.

    Attributes
    ----------
    centres_, radii_ : ndarray
        The centres' positions in `X`, and their radii.

    Examples
    --------
    >>> from paperlib import defences
    >>> aada = defences.AADA(gamma=1, p=3)
    >>> X, y = aada.fit_resample([[0.0], [4.0]], [0, 1])
    >>> y, aada.radii_
    (array([0, 1, 0, 0, 0, 1, 1, 1]), array([2., 2.]))
    """

    centres_: np.ndarray
    radii_: np.ndarray

    def __init__(
        self,
        gamma: float = 0.1,
        p: int = 5,
        *,
        scale: Scale = None,
        random_state: int | np.random.Generator | None = None,
        keep_valid: bool = False,
        radius: Callable[[np.ndarray], np.ndarray] | None = None,
        anchor: Callable[[np.ndarray, int, np.random.Generator], np.ndarray] | None = None,
    ) -> None:
        self.gamma = gamma
        self.p = p
        self.scale = scale
        self.random_state = random_state
        self.keep_valid = keep_valid
        self.radius = radius
        self.anchor = anchor

    def fit(self, X: TableLike, y: Labels) -> Self:
        """Choose the centres and measure their radii.

        Parameters
        ----------
        X, y
            The rows and their labels.

        Returns
        -------
        self
        """
        self._choose(Table.of(X), y, np.random.default_rng(self.random_state))
        return self

    def fit_resample(self, X: TableLike, y: Labels) -> tuple[TableLike, Labels]:
        """Fit, and add the new rows.

        Parameters
        ----------
        X, y
            The rows and their labels.

        Returns
        -------
        X, y
            The rows as they were, and then each centre's `p` new ones, in the same kind of table with a fresh index.
        """
        table, rng = Table.of(X), np.random.default_rng(self.random_state)
        units = self._choose(table, y, rng)
        parents, free = np.repeat(self.centres_, self.p), np.flatnonzero(units)
        origins = table.values[np.ix_(parents, free)]
        radii, present = np.repeat(self.radii_, self.p), ~np.isnan(origins)
        offsets = self.anchor(radii, len(free), rng) if self.anchor else _in_unit_ball(present, rng) * radii[:, None]
        is_valid = np.shape(offsets) == origins.shape and np.isfinite(offsets).all()
        require(is_valid, f"AADA's anchor gives finite offsets of the shape {origins.shape}", offsets)
        rows = np.concatenate([np.arange(len(table)), parents])
        frame = table.frame.iloc[rows].reset_index(drop=True)
        for j, origin, move in zip(free, origins.T, (offsets * units[free]).T, strict=True):
            known, dtype = table.values[:, j], frame.dtypes.iloc[j]
            new = _valid_values(known, origin, move) if self.keep_valid else origin + move
            if self.keep_valid and dtype.kind != "f":  # adding integers keeps the digits that a float would lose
                steps = np.concatenate([np.zeros(len(known)), np.nan_to_num(new - origin)]).astype(np.int64)
                frame.isetitem(j, frame.iloc[:, j] + steps.astype(getattr(dtype, "numpy_dtype", dtype)))
            else:
                frame.isetitem(j, pd.Series(np.concatenate([known, new])).astype(_float_like(dtype)))
        labels = y.iloc[rows].reset_index(drop=True) if hasattr(y, "iloc") else np.asarray(y)[rows]
        return table.source.like(frame, rows, free), labels

    def _upgrade(self) -> None:
        self.keep_valid, self.radius, self.anchor = getattr(self, "keep_valid", False), None, None

    def _choose(self, table: Table, y: Labels, rng: np.random.Generator) -> np.ndarray:
        """Set the fitted attributes, and give each column's unit."""
        is_share = isinstance(self.gamma, Real) and 0 <= self.gamma <= 1
        require(is_share, "AADA's gamma is a share of the rows, from 0 to 1", self.gamma)
        require_count(self.p, "AADA's p", least=0)
        require(isinstance(self.keep_valid, bool | np.bool_), "AADA's keep_valid is True or False", self.keep_valid)
        classes, units = _classes(y, len(table)), Metric(scale=self.scale).units(table)
        if not units.any():
            raise ValueError("AADA needs a numeric column that may move, and this table has none.")
        count = math.floor(self.gamma * len(table) + 0.5)
        if (size := count * int(self.p) * len(units)) > MAX_NEW_VALUES:
            raise ValueError(f"AADA would add {size:,} values; the limit is {MAX_NEW_VALUES:,}. Lower gamma or p.")
        self.n_features_in_ = len(units)
        self.centres_ = np.sort(rng.choice(len(table), count, replace=False))
        points = table.values[:, units > 0] / units[units > 0]
        if np.isinf(points).any():
            raise ValueError("AADA cannot measure distances to an infinite value. Give its column a unit of 0.")
        nearest = nearest_other(points, classes, self.centres_)
        self.radii_ = np.full(count, self.radius(nearest), float) if self.radius else nearest / 2
        return units


def _classes(y: Labels, n_rows: int) -> np.ndarray:
    labels = np.asarray(y)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"y should have one label for each of X's {n_rows} rows, but its shape is {labels.shape}.")
    classes, found = pd.factorize(labels.ravel())
    if (classes < 0).any():
        raise ValueError("y has a missing label.")
    if labels.dtype.kind == "f" and type_of_target(found) == "continuous":
        raise ValueError("y holds continuous values, but AADA needs classes.")
    if len(found) < 2:
        raise ValueError("AADA measures the distance to another class, but y has only one.")
    return classes


def _in_unit_ball(present: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row, a point uniform in the volume of the ball over its `present` columns."""
    direction = rng.standard_normal(present.shape) * present
    length = np.sqrt((direction**2).sum(axis=1, keepdims=True))
    # The volume within a radius grows as its d-th power.
    radius = rng.random(length.shape) ** (1 / present.sum(axis=1, keepdims=True).clip(1))
    return direction * radius / np.where(length > 0, length, 1)


def _valid_values(column: np.ndarray, origins: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Shorten each move until it ends on a value of the column's kind. A shorter move is still inside the ball."""
    known = column[~np.isnan(column)]
    if np.isin(known, (0, 1)).all() or abs(known).max() >= EXACT:  # a float cannot count single steps past EXACT
        return origins
    if (known % 1 == 0).all():
        moves = np.trunc(moves)
    return (origins + moves).clip(known.min(), known.max())


def _float_like(dtype: Any) -> Any:
    if dtype.kind == "f":
        return dtype
    return np.float64 if isinstance(dtype, np.dtype) else "Float64"

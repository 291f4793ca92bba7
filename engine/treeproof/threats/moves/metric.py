"""How far a row has moved: a norm, and a unit for each column."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from treeproof._support.validation import error_prefix, is_finite, is_number, require
from treeproof.tables.table import Table
from treeproof.types import Norm, Scale

HUGE = 1e300  # a squared distance is capped here, since one that overflowed would look out of reach


@dataclass(frozen=True)
class Metric:
    """A `Ball`'s `norm` and `scale`, without a radius. Making one checks and copies both.

    The *cost* of a move is its distance, except that in L2 it is the square, so that the columns' costs add up.
    """

    norm: Norm = "inf"
    scale: Scale = None

    def __post_init__(self) -> None:
        is_norm = (is_number(self.norm) or isinstance(self.norm, str)) and self.norm in ("inf", math.inf, 2, 1, 0)
        require(is_norm, "A ball's norm is 'inf', 2, 1 or 0", self.norm)
        vars(self).update(norm="inf" if self.norm == math.inf else self.norm, scale=_as_scale(self.scale))

    @property
    def power(self) -> float:
        """A column's cost is its move, in units, to this power."""
        return 1.0 if self.norm == "inf" else float(self.norm)

    def units(self, table: Table) -> np.ndarray:
        """Each column's unit, and 0 for those that cannot move: categories, flags and columns of scale 0."""
        return self.stated_units(table) * table.is_quantity

    def stated_units(self, table: Table) -> np.ndarray:
        """What `scale` gives each column, whatever that holds."""
        units = np.ones(len(table.columns))
        if isinstance(self.scale, Mapping):
            for name, unit in self.scale.items():
                if name in table.frame.columns or name not in table.source.names:  # else the model does not read it
                    with error_prefix("In the ball's scale,"):
                        units[table.position(name)] = unit
        elif isinstance(self.scale, tuple):
            width = len(table.source.names)
            if len(self.scale) != width and not table.origin.max() < len(self.scale) == len(units):
                raise ValueError(f"The ball's scale has {len(self.scale)} entries for {width} columns.")
            units[:] = np.array(self.scale)[table.origin]
        elif self.scale is not None:
            units[:] = self.scale
        return units

    def cost(self, moves: np.ndarray, units: np.ndarray) -> np.ndarray:
        """The cost of each row of `moves`, which says how far each column has moved."""
        costs = column_costs(moves, units, self.power)
        return costs.max(axis=1) if self.norm == "inf" else costs.sum(axis=1)

    def length(self, moves: np.ndarray, units: np.ndarray) -> np.ndarray:
        """The norm of each row of `moves`. In L2 it squares nothing, and so neither overflows nor underflows."""
        return np.hypot.reduce(column_costs(moves, units, 1), axis=1) if self.norm == 2 else self.cost(moves, units)

    def distance(self, before: Table, after: Table) -> np.ndarray:
        """How far each row of `after` is from that row of `before`. A change of category is a move of 1."""
        return self.length(before.moves(after), self.units(before))


def moves_between(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """How far each value has moved. One that is missing or infinite in `before` has not."""
    return abs(np.subtract(after, before, np.zeros_like(after), where=np.isfinite(before)))


def column_costs(moves: np.ndarray, units: np.ndarray, power: float) -> np.ndarray:
    """`(moves / units) ** power`, where not moving is free and a unit of 0 counts as 1."""
    with np.errstate(over="ignore", invalid="ignore"):
        costs = (moves / np.where(units > 0, units, 1)) ** power
    return np.where(moves > 0, costs.clip(None, HUGE) if power == 2 else costs, 0)


def _as_scale(scale: Any) -> Any:
    """A checked copy: None, a number, a tuple or a dict."""
    if scale is None:
        return None
    if isinstance(scale, np.ndarray):
        scale = scale.tolist()
    if isinstance(scale, Mapping | pd.Series):
        scale = scale.to_dict() if isinstance(scale, pd.Series) else dict(scale)
    elif isinstance(scale, list):
        scale = tuple(scale)
    for unit in scale.values() if isinstance(scale, dict) else scale if isinstance(scale, tuple) else [scale]:
        require(is_finite(unit) and unit >= 0, "A ball's scale has finite numbers of at least 0", unit)
    return scale

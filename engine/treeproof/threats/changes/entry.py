"""One column's entry in `Changes`, checked as far as it can be without a table."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from treeproof._support.validation import (
    Schema,
    as_tuple,
    is_finite,
    is_non_negative,
    is_number,
    is_single,
    require,
    show,
)
from treeproof.tables.decimals import tidy
from treeproof.threats.base import times

_PERCENTAGE = re.compile(r" *\+?([0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})([eE][-+]?[0-9]{1,3})?\s*% *")


class Reach(NamedTuple):
    """How far a number may move one way: an amount, or a percentage of the size of the row's own value."""

    size: float
    is_percentage: bool = False

    def of(self, values: np.ndarray) -> np.ndarray:
        if not self.is_percentage:
            return np.full(len(values), self.size)
        with np.errstate(over="ignore", invalid="ignore"):
            reach = abs(values) * self.size / 100
            return tidy(np.where(reach < np.inf, reach, abs(values) * (self.size / 100)))  # the product can overflow

    def scaled(self, factor: float) -> float | str:
        """As a user would write it. A percentage stays finite, so that it leaves 0 as it is."""
        size = float(tidy(np.float64(times(self.size, factor))))
        return f"{min(size, 1e300)!r}%" if self.is_percentage else size

    def __str__(self) -> str:
        return in_digits(self.size) + "%" * self.is_percentage


class _ChangeSchema(Schema, title="its entry"):
    up: Any = None
    down: Any = None
    min: Any = None
    max: Any = None
    step: Any = None
    to: Any = None
    if_missing: Any = None
    cost: Any = None
    unit_cost: Any = None


class Change(NamedTuple):
    """What may be done to one column, with the defaults filled in. docs/threats.md has the keys."""

    up: Reach
    down: Reach
    min: float
    max: float
    step: float  # 0 if it has none
    to: tuple[Any, ...]
    if_missing: tuple[Any, ...]
    cost: float
    unit_cost: float

    @classmethod
    def read(cls, entry: Any) -> Self:
        keys = _ChangeSchema.read(dict(entry) if isinstance(entry, Mapping) else entry)
        least, most = -math.inf if keys.min is None else keys.min, math.inf if keys.max is None else keys.max
        for key, value in (("min", least), ("max", most)):
            require(is_number(value), f"{key} is a number", value)
        if least > most:
            raise ValueError(f"its min, {show(least)}, is above its max, {show(most)}.")
        require(keys.step is None or (is_finite(keys.step) and keys.step > 0), "step is a number above 0", keys.step)
        for key, value in (("cost", keys.cost), ("unit_cost", keys.unit_cost)):
            require(
                value is None or (is_finite(value) and value >= 0), f"{key} is a finite number of at least 0", value
            )
        if keys.up is keys.down is keys.to is keys.if_missing is None:
            raise ValueError("it needs up, down, to or if_missing, to say how it may change.")
        return cls(
            _reach("up", keys.up),
            _reach("down", keys.down),
            float(least),
            float(most),
            float(keys.step or 0),
            _values("to", keys.to),
            _values("if_missing", keys.if_missing),
            float(keys.unit_cost is None if keys.cost is None else keys.cost),
            float(keys.unit_cost or 0),
        )

    @property
    def has_reach(self) -> bool:
        """Whether it moves up or down from its own value."""
        return bool(self.up.size or self.down.size)

    def fill_range(self) -> tuple[float, float] | None:
        """In a column of numbers, the range that a blank may be filled with. False and True are no range."""
        ends = self.if_missing
        if all(isinstance(end, bool | np.bool_) for end in ends):
            return None
        is_range = len(ends) <= 2 and all(map(is_finite, ends)) and ends[0] <= ends[-1]
        require(is_range, "it holds numbers, so if_missing is a range [low, high] or one number", list(ends))
        return float(ends[0]), float(ends[-1])

    def describe(self, is_quantity: bool) -> str:
        ways = [f"{way} by at most {reach}" for way, reach in (("down", self.down), ("up", self.up)) if reach.size]
        if self.up == self.down and ways:
            ways = [f"by up to {self.up} either way"]
        if self.to:
            ways.append(f"to {' or '.join(map(str, self.to))}")
        if is_quantity and (ends := self.fill_range()):
            ways.append(f"from a blank to {' up to '.join(map(in_digits, dict.fromkeys(ends)))}")
        elif self.if_missing:
            ways.append(f"from a blank to {' or '.join(map(str, self.if_missing))}")
        limits = {"in steps of": self.step or math.inf, "to no less than": self.min, "to no more than": self.max}
        costs = {"": self.cost, " a unit": self.unit_cost}
        price = " plus ".join(in_digits(cost) + words for words, cost in costs.items() if cost)
        return ", ".join(
            [
                " or ".join(ways) or "not at all",
                *(f"{words} {in_digits(limit)}" for words, limit in limits.items() if math.isfinite(limit)),
                f"at a cost of {price}" if price else "at no cost",
            ]
        )


def in_digits(number: float) -> str:
    return f"{number:,.15g}"


def _reach(key: str, value: Any) -> Reach:
    if isinstance(value, str) and (match := _PERCENTAGE.fullmatch(value)):
        size = float(match[1] + (match[2] or ""))
        require(is_finite(size), f"{key} is a finite percentage", value)
        return Reach(size, True)
    expected = f"{key} is a size: a number of at least 0, or a percentage such as '2.5%'"
    require(value is None or is_non_negative(value), expected, value)
    return Reach(float(value or 0))


def _values(key: str, entry: Any) -> tuple[Any, ...]:
    """One value may stand for a list of one. A set is put in order, so that results repeat."""
    if entry is None:
        return ()
    values = (entry,) if (listed := as_tuple(entry)) is None else listed
    require(values and all(map(is_single, values)), f"{key} is a list of one or more numbers or categories", entry)
    return tuple(sorted(values, key=str)) if isinstance(entry, set | frozenset) else values

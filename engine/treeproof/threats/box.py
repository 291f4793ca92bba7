"""The threat `Box`: a range or a list of categories for each column."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np
import pandas as pd

from treeproof._support.validation import (
    as_labels,
    as_tuple,
    error_prefix,
    is_non_negative,
    is_number,
    is_single,
    require,
    show,
)
from treeproof.model.formulas.terms import call, column
from treeproof.tables.table import STORED_ZERO, Table, same
from treeproof.threats.base import RowFacts, Threat, holds_numbers, range_moves, thinned_list, times
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.variables import Choices
from treeproof.types import AttackerLabels


@dataclass(frozen=True)
class Box(Threat):
    """Each named column moves on its own. Other columns, and missing numbers, stay.

    Parameters
    ----------
    ranges : mapping
        For a column of numbers, the offsets `(down, up)` with `down <= 0 <= up`. For a column of categories or flags,
        the list of those that it may take.
    labels : label or list of labels, optional
        Only rows of these classes attack. By default all do.
    one_hot : list of lists, optional
        Groups of 0/1 columns whose single 1 may move to any of them. A None in a group stands for a reference level,
        in which they are all 0. It is implied if the table has such a row.
    stretch : float, default 1
        Multiplies every offset.

    Examples
    --------
    >>> from treeproof import Box
    >>> Box({"income": (0, 5000), "job": ["sales", "manager"]}, labels="rejected").names
    ['income', 'job']
    """

    ranges: Mapping[Any, Collection[Any]]
    labels: AttackerLabels = None
    one_hot: Sequence[Sequence[Hashable | None]] = ()
    stretch: float = 1.0
    is_box = True
    scaling_note = "A category is free to change at any budget above 0."
    cost_note = "A cost is the largest share of any range that is used, where a new category counts as 1."

    def __post_init__(self) -> None:
        require(isinstance(self.ranges, Mapping), "A box maps column names to offsets or categories", self.ranges)
        require(is_non_negative(self.stretch), "A box's stretch is a number of at least 0", self.stretch)
        ranges = {name: _as_entry(name, entry) for name, entry in self.ranges.items()}
        vars(self).update(ranges=ranges, one_hot=_as_groups(self.one_hot), labels=as_labels(self.labels))
        if len(set(self.names)) < len(self.names):
            raise ValueError("A column of a one-hot group can appear only once in a box.")

    @property
    def names(self) -> Sequence[Hashable]:
        return [*self.ranges, *(name for group in self.one_hot for name in group if name is not None)]

    @property
    def is_idle_on_purpose(self) -> bool:
        return not self.names

    def _scaled(self, factor: float) -> Self:
        return replace(self, stretch=times(self.stretch, factor)) if factor else type(self)({}, self.labels)

    def allowed_moves(self, table: Table, timeout: float = math.inf) -> AllowedMoves:
        (down, up), choices = np.zeros((2, len(table.columns))), []
        for name, entry in self.ranges.items():
            j = _position(table, name)
            if not table.is_quantity[j]:
                _refuse_offsets(table, j, entry)
                with error_prefix("In the box,"):
                    codes = np.array([table.code(j, category) for category in entry])
                choices.append(_free_choice(table, (j,), codes.reshape(-1, 1)))
            elif entry and _lists_flags(entry):
                choices.append(_flag_choice(table, j, name, entry))
            else:
                down[j], up[j] = (times(offset, self.stretch) for offset in _offsets(name, entry))
        choices += [_one_hot_choice(table, group) for group in self.fixed_for(table).one_hot]
        # A move costs the share of its range that it uses. A range of 0 is never used, so any unit does for it.
        unit, unit_down = np.where(up > 0, up, 1), np.where(down < 0, -down, 1)
        return range_moves(table, down, up)._replace(choices=choices, unit=unit, unit_down=unit_down)

    def categories(self) -> Iterable[tuple[Hashable, Any]]:
        return ((name, value) for name, entry in self.ranges.items() for value in entry)

    def movable(self, table: Table) -> np.ndarray:
        return np.isin(np.arange(len(table.columns)), [_position(table, name) for name in self.names])

    def describe(self, table: Table) -> list[str]:
        lines = ["may change, all at once:"]
        for name, entry in self.ranges.items():
            if table.is_quantity[table.position(name)] and not _lists_flags(entry):
                down, up = (times(offset, self.stretch) for offset in entry)
                lines.append(f"{name} {_describe_offsets(down, up)}")
            else:
                lines.append(f"{name} to any of: {', '.join(map(str, entry))}")
        for group in self.one_hot:
            names = ", ".join(str(name) for name in group if name is not None)
            lines.append(f"which one of {names} is 1" + (", if any" if None in group else ""))
        return lines

    def budget_share(self, table: Table, values: np.ndarray) -> np.ndarray:
        """The largest share of its range that any number uses. A new category counts as the whole."""
        return self.allowed_moves(table).cost(table.values, values).clip(None, 1)

    def as_reported(self, cost: np.ndarray) -> np.ndarray:
        """Rounding can put the end of a range at a little over the whole of it."""
        return np.where(np.isfinite(cost), cost.clip(None, 1), cost)

    def for_box_learners(self) -> Self:
        return self

    def of_column(self, table: Table, j: int) -> Self:
        entry = next((entry for name, entry in self.ranges.items() if _position(table, name) == j), [False, True])
        return replace(self, ranges={table.names[j]: list(entry) if isinstance(entry, _List) else entry}, one_hot=())

    def row_facts(self, table: Table) -> RowFacts:
        if self.one_hot or any(map(_lists_flags, self.ranges.values())):
            self.allowed_moves(table)  # a row that lacks these facts is an error, and is not just left out
        flags, sums = (
            [_position(table, name) for name, entry in self.ranges.items() if entry and _lists_flags(entry)],
            [],
        )
        for group in self.fixed_for(table).one_hot:
            flags += (columns := [_position(table, name) for name in group if name is not None])
            total = reduce(partial(call, "add"), map(column, columns))
            sums.append(call("less_equal" if None in group else "equal", total, 1))
        return RowFacts(of_rows=sums, flags=[j for j in flags if table.is_quantity[j]])

    def thinned(self, table: Table, keep: Callable[[int, np.ndarray], np.ndarray]) -> Self:
        self.allowed_moves(table.take(slice(1)))  # a list that does not fit is reported as it stands
        ranges = dict(self.ranges)
        for name, entry in self.ranges.items():
            if table.columns[j := _position(table, name)].categories is not None:
                kept = thinned_list(entry, table, j, keep)
                if len(kept) < len(entry):  # two that are left must not look like offsets
                    ranges[name] = kept[::-1] if _could_be_offsets(kept) else kept
        return replace(self, ranges=ranges)

    def fixed_for(self, table: Table) -> Self:
        """Give a reference level to each one-hot group that is all 0 in some row of the user's whole table."""
        groups = []
        for group in self.one_hot:
            columns = tuple(table.origin[_position(table, name)] for name in group if name is not None)
            has_zeros = None not in group and table.source.has_zero_row(columns)
            groups.append((*group, None) if has_zeros else group)
        return replace(self, one_hot=groups) if groups else self


def _lists_flags(entry: Any) -> bool:
    return all(isinstance(value, bool | np.bool_) for value in entry)


def _describe_offsets(down: float, up: float) -> str:
    if up == -down != 0:
        return f"by up to {up:g} either way"
    ways = [f"{way} by at most {abs(end):g}" for way, end in (("down", down), ("up", up)) if end]
    return " or ".join(ways) or "not at all"


class _List(tuple):
    """An entry that was given as a list, as categories are, and not as a tuple, as offsets are."""


def _as_entry(name: Hashable, entry: Any) -> Any:
    """Only a table can tell whether two numbers are offsets or categories. A set stays a set, for `_offsets`."""
    values = as_tuple(entry)
    expected = f"The box's column {name!r} needs [down, up] or a list of categories"
    require(values is not None and all(map(is_single, values)), expected, entry)
    if isinstance(entry, set | frozenset):
        return frozenset(entry)
    return values if type(entry) is tuple else _List(values or ())


def _as_groups(one_hot: Any) -> tuple[tuple[Hashable, ...], ...]:
    expected = "A box's one_hot is a list of groups, each a list of one or more column names"
    require((listed := as_tuple(one_hot)) is not None, expected, one_hot)
    groups = tuple(as_tuple(group) or () for group in listed or ())
    for group in groups:
        names = [name for name in group if name is not None]
        # A tuple is the name of a column in a MultiIndex.
        are_names = all(is_single(n) or (isinstance(n, tuple) and pd.api.types.is_hashable(n)) for n in names)
        require(names and are_names, expected, one_hot)
        require(len(group) <= len(names) + 1, "A one-hot group has at most one None, for its reference level", group)
    return groups


def _could_be_offsets(entry: Any) -> bool:
    is_pair = not isinstance(entry, frozenset) and len(entry) == 2 and all(map(is_number, entry))
    return is_pair and entry[0] <= 0 <= entry[1]


def _refuse_offsets(table: Table, j: int, entry: Any) -> None:
    """Refuse what may be offsets, for a column of categories. Only a list, for a categorical, is plainly not."""
    is_plain = isinstance(entry, _List) and isinstance(table.dtypes[j], pd.CategoricalDtype)
    if _could_be_offsets(entry) and holds_numbers(table, j) and not is_plain:
        low, high = entry
        raise ValueError(
            f"In the box, {list(entry)} for column {table.frame.columns[j]!r} looks like offsets, but its numbers are "
            "categories, to the model or by their dtype, and cannot move by offsets. List the values that it may take. "
            f"If those are just these two, write them as {[high, low] if low < high else [low]}."
        )


def _offsets(name: Hashable, entry: Any) -> tuple[float, float]:
    is_set = isinstance(entry, frozenset)
    if not _could_be_offsets(entry):
        raise ValueError(
            f"The box's column {name!r} holds numbers, so it needs offsets [down, up] "
            f"with down <= 0 <= up, not {'a set, which has no order' if is_set else show(list(entry))}."
        )
    return entry


def _flag_choice(table: Table, j: int, name: Hashable, flags: Any) -> Choices:
    """The choices of a column that stores its flags as 0 and 1, for which the box lists False or True."""
    values = table.values[:, j]
    if len(others := values[~_are_flags(values) & ~np.isnan(values)]):
        raise ValueError(
            f"The box lists {list(flags)} for column {name!r}, which holds {others[0]:g} and so is no flag. "
            "Give it offsets [down, up]."
        )
    return _free_choice(table, (j,), np.array(list(flags), float).reshape(-1, 1))


def _are_flags(values: np.ndarray) -> np.ndarray:
    return np.isin(abs(values), (0, STORED_ZERO, 1)) & (values > -1)


def _one_hot_choice(table: Table, group: Sequence[Hashable]) -> Choices:
    columns = tuple(_position(table, name) for name in group if name is not None)
    flags = table.values[:, columns]
    if not (_are_flags(flags).all() and (flags.sum(axis=1) <= 1).all()):
        raise ValueError(f"The box's one-hot group {list(group)} does not have zeros and at most one 1 in every row.")
    # With a reference level there is one more state than columns, and that last one is all zeros.
    return _free_choice(table, columns, np.eye(len(group), len(columns)))


def _free_choice(table: Table, columns: tuple[int, ...], states: np.ndarray) -> Choices:
    """Each row keeps its own state, or takes any of `states`, which costs as much as the whole of a range."""
    n, k = len(table), len(states) + 1
    values = np.concatenate([table.values[:, None, columns], np.broadcast_to(states, (n, *states.shape))], axis=1)
    cost = 1.0 * ~same(values, values[:, :1]).all(axis=2)
    return Choices(columns, np.repeat(np.arange(n), k), values.reshape(n * k, -1), cost.ravel())


def _position(table: Table, name: Hashable) -> int:
    with error_prefix("In the box,"):
        return table.position(name)

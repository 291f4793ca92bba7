"""A threat in a risk team's own terms: what may be done to each column, at what cost, and what follows from it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, Self

import numpy as np

from treeproof._support import validation
from treeproof._support.validation import as_labels, as_tuple, error_prefix, is_finite, is_non_negative, show, warn
from treeproof.tables.table import Table, same
from treeproof.threats.base import PricedThreat, RowFacts, thinned_list, times
from treeproof.threats.changes.columns import ColumnMoves
from treeproof.threats.changes.entry import Change, in_digits
from treeproof.threats.changes.expressions import COLUMN, TEXT, Expression, parse_expression
from treeproof.threats.changes.formulas import Derived, Formula, find_column
from treeproof.threats.changes.groups import Group, tie_together
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.metric import moves_between
from treeproof.types import AttackerLabels

MAX_EXPRESSIONS = 200


@dataclass(frozen=True)
class Changes(PricedThreat):
    """Each named column changes within its own limits and at its own cost, and other columns may follow from it.

    Parameters
    ----------
    changes : mapping
        For each column, a mapping with some of these keys. docs/threats.md has the details.

        - `up`, `down`: how far a number may move, as an amount or as a percentage such as "10%".
        - `min`, `max`: its legal range. `step`: it moves in multiples of this.
        - `to`: values that it may be set to. `if_missing`: the range, or the categories, that may fill a blank.
        - `cost`, `unit_cost`: paid once, and for each unit moved. With neither, `cost` is 1.
    derived : mapping, optional
        For each column that follows from others, its expression. It is worked out anew when one of those moves.
    require : list of str, optional
        Conditions that are true of every witness.
    max_changes : int, optional
        The most columns that may change in one row. Derived columns do not count.
    budget : float, optional
        The most that one row may spend.
    labels : label or list of labels, optional
        Only rows of these classes attack. By default all do.

    Examples
    --------
    >>> import pandas as pd
    >>> from treeproof import Changes
    >>> threat = Changes(
    ...     {"income": {"up": "10%", "step": 50}, "debt": {"down": 500, "min": 0, "step": 50, "unit_cost": 0.01}},
    ...     derived={"burden": "debt / income"},
    ... )
    >>> X = pd.DataFrame({"income": [1000, 1000], "debt": [750, 750], "burden": [0.75, 0.75]})
    >>> threat.cost(X, X.assign(income=[1100, 1200], debt=[550, 600], burden=0.5))
    array([ 3., inf])
    """

    changes: Mapping[Any, Mapping[str, Any]]
    derived: Mapping[Any, str] | None = None
    require: Sequence[str] | str | None = None
    max_changes: int | None = None
    budget: float | None = None
    labels: AttackerLabels = None
    _changes: dict[Hashable, Change] = field(init=False, repr=False, compare=False)
    _derived: dict[Hashable, Expression] = field(init=False, repr=False, compare=False)
    _conditions: tuple[Expression, ...] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        cap, derived = self.max_changes, {} if self.derived is None else self.derived
        texts = () if self.require is None else (self.require,) if isinstance(self.require, str) else self.require
        is_count = cap is None or (is_finite(cap) and cap >= 0 and cap % 1 == 0)
        for is_valid, expected, value in (
            (isinstance(self.changes, Mapping), "The changes map each column's name to its keys", self.changes),
            (isinstance(derived, Mapping), "derived maps each column's name to its expression", derived),
            ((listed := as_tuple(texts)) is not None, "require is a list of conditions", texts),
            (is_count, "max_changes is a whole number of at least 0", cap),
            (self.budget is None or is_non_negative(self.budget), "The budget is a number of at least 0", self.budget),
        ):
            validation.require(is_valid, expected, value)
        if (count := len(derived) + len(listed or ())) > MAX_EXPRESSIONS:
            raise ValueError(f"There are {count:,} derived columns and conditions; the limit is {MAX_EXPRESSIONS}.")
        changes = {}
        for name, entry in self.changes.items():
            with error_prefix(_title(name)):
                changes[name] = Change.read(entry)
                if name in derived:
                    raise ValueError("it is also derived. Change the columns that it follows from instead.")
        vars(self).update(
            changes={name: _copy_of(entry, changes[name]) for name, entry in self.changes.items()},
            derived=dict(derived) or None,
            require=listed or None,
            max_changes=None if cap is None else int(cap),
            labels=as_labels(self.labels),
            _changes=changes,
            _derived=_parse_derived(derived),
            _conditions=tuple(_parse_condition(text, number) for number, text in enumerate(listed or (), 1)),
        )

    @property
    def names(self) -> Sequence[Hashable]:
        read = (name for expression in self._expressions for name in expression.reads)
        return list(dict.fromkeys([*self._changes, *self._derived, *read]))

    @property
    def is_idle_on_purpose(self) -> bool:
        return not self.changes

    @property
    def _expressions(self) -> list[Expression]:
        return [*self._derived.values(), *self._conditions]

    @property
    def _budget(self) -> float:
        return math.inf if self.budget is None else float(self.budget)

    @property
    def scaling_note(self) -> str:  # type: ignore[override]
        if self._budget < math.inf:
            return "Each column keeps its own limits, so the curve levels off once all of them can be paid."
        return "The threat has no budget, so it is the limits up and down that vary. Other changes stay open above 0."

    @property
    def derived_names(self) -> Sequence[Hashable]:
        return list(self._derived)

    def derived_columns(self, table: Table) -> list[int]:
        return self.allowed_moves(table).derived if self._derived else []

    def categories(self) -> Iterable[tuple[Hashable, Any]]:
        for name, change in self._changes.items():
            yield from ((name, value) for value in (*change.to, *change.if_missing))
        for expression in self._expressions:  # the two sides of a comparison with text are neighbours among the steps
            pairs = ({step.kind: step.value for step in pair} for pair in pairwise(expression.steps))
            yield from ((pair[COLUMN], pair[TEXT]) for pair in pairs if pair.keys() == {COLUMN, TEXT})

    def place_of(self, name: Hashable) -> str:
        for expression in self._expressions if name not in self._changes else ():
            for step in expression.steps:
                if step.kind == COLUMN and step.value == name:
                    return expression.at(step.place)
        return ""

    def _scaled(self, factor: float) -> Self:
        if not factor:
            return replace(self, changes={})
        if self._budget < math.inf:
            return replace(self, budget=times(self._budget, factor))
        scaled = {
            name: {**self.changes[name], "up": change.up.scaled(factor), "down": change.down.scaled(factor)}
            for name, change in self._changes.items()
        }
        return replace(self, changes=scaled)

    def for_box_learners(self) -> Self:
        return self

    def of_column(self, table: Table, j: int) -> Changes:
        entry = next(entry for name, entry in self.changes.items() if find_column(table, name) == j)
        return Changes({table.names[j]: entry}, budget=self.budget)

    def without_steps(self, table: Table) -> Changes:
        ((name, change),) = self._changes.items()
        entry = dict(self.changes[name])
        entry.pop("step", None)
        for way, reach in (("up", change.up), ("down", change.down)):
            if reach.is_percentage and reach.size > 100 and change.unit_cost and self._budget < math.inf:
                entry[way] = math.inf  # such a move can pass 0, and is then cheapest from the middle of a run
        return self if entry == self.changes[name] else replace(self, changes={name: entry})

    def with_derived(self, derived: Mapping[Any, str] | None) -> Self:
        return replace(self, derived={**(self.derived or {}), **derived}) if derived and self.require else self

    def row_facts(self, table: Table) -> RowFacts:
        conditions = [Formula(expression, table) for expression in self._conditions]
        derived, of_moves, is_taken = Group([], self._formulas(table), conditions).terms(lambda term: term)
        return RowFacts(derived, is_taken, of_moves)

    def in_name_order(self) -> Self:
        return replace(self, changes={name: self.changes[name] for name in sorted(self.changes, key=str)})

    def thinned(self, table: Table, keep: Callable[[int, np.ndarray], np.ndarray]) -> Self:
        changes = {name: dict(entry) for name, entry in self.changes.items()}
        alone = {group.columns[0] for group in self._groups(table) if not group.is_tied}
        for name, entry in changes.items():
            if (j := find_column(table, name)) in alone and table.columns[j].categories is not None:
                entry |= {key: thinned_list(entry[key], table, j, keep) for key in entry.keys() & {"to", "if_missing"}}
        return replace(self, changes=changes)

    def recomputed(self, table: Table) -> np.ndarray:
        values = table.values.copy()
        for formula in self._formulas(table):
            values[:, formula.j] = formula(dict(enumerate(values.T)), len(table))
        return values

    def _formulas(self, table: Table) -> list[Derived]:
        """The derived columns, each after those that it reads."""
        # A column can have two spellings, the table's and the model's, so only its position says what reads what.
        at = {formula.j: formula for formula in (Derived(text, table, name) for name, text in self._derived.items())}
        needs = {j: [read for read in formula.reads if read in at] for j, formula in at.items()}
        return [at[j] for j in _in_order(needs, table.names.__getitem__)]

    def movable(self, table: Table) -> np.ndarray:
        columns = [j for group in self._groups(table) for j in group.columns]
        return np.isin(np.arange(len(table.columns)), columns)

    def _groups(self, table: Table) -> list[Group]:
        moves = []
        for name, change in self._changes.items():
            with error_prefix(_title(name)):
                moves.append(ColumnMoves(table, find_column(table, name), change, self._budget))
        derived = self._formulas(table)
        columns = [move.j for move in moves] + [find_column(table, name) for name in self._derived]
        if len(set(columns)) < len(columns):
            twice = table.frame.columns[next(j for j in columns if columns.count(j) > 1)]
            raise ValueError(f"The threat has two entries for column {twice!r}, under different spellings.")
        return tie_together(moves, derived, [Formula(expression, table) for expression in self._conditions])

    def allowed_moves(self, table: Table, timeout: float = math.inf) -> AllowedMoves:
        cap = self.max_changes if self.max_changes is not None and self.max_changes < len(self._changes) else math.inf
        stays = AllowedMoves(table.values, table.values, np.ones(len(table.columns)))
        return stays._replace(groups=self._groups(table), budget=self._budget, max_changes=cap)

    def check(self, table: Table) -> None:
        self.allowed_moves(table)
        for name, expression in self._derived.items():
            Derived(expression, table, name).compare(table)
        for expression in self._conditions:
            if broken := (~Formula(expression, table).holds(dict(enumerate(table.values.T)), len(table))).sum():
                warn(
                    f"{expression.title}, {show(expression.text)}, is already false in {broken:,} of {len(table):,} "
                    "rows, which can therefore make only changes that mend it. A comparison with a blank is false: "
                    "to allow blanks, add `or missing(column)`."
                )

    def describe(self, table: Table) -> list[str]:
        spend = f"spend {in_digits(self._budget)} to " * (self._budget < math.inf)
        lines = [f"may {spend}change{'' if self.max_changes is None else f' at most {self.max_changes} of'}:"]
        for name, change in self._changes.items():
            lines.append(f"{name} {change.describe(table.is_quantity[find_column(table, name)])}")
        lines += [f"and {name} follows, as {expression.text}" for name, expression in self._derived.items()]
        return lines + [f"as long as {expression.text}" for expression in self._conditions]

    def budget_share(self, table: Table, values: np.ndarray) -> np.ndarray:
        """Without a budget, the largest share of its reach that any number uses, or 1 for any other change."""
        if self._budget < math.inf:
            return super().budget_share(table, values)
        shares = np.zeros(len(table))
        for name, change in self._changes.items():
            own, after = (cells[:, find_column(table, name)] for cells in (table.values, values))
            room = np.where(after > own, change.up.of(own), change.down.of(own))
            shares = np.maximum(
                shares, np.divide(moves_between(own, after), room, 1.0 * ~same(own, after), where=room > 0)
            )
        return shares.clip(None, 1)


def _title(name: Hashable) -> str:
    return f"The change to {show(name)}:"


def _copy_of(entry: Mapping[str, Any], change: Change) -> dict[str, Any]:
    """An entry as the user wrote it, with its lists as tuples that they cannot change afterwards."""
    lists = {"to": change.to, "if_missing": change.if_missing}
    return {key: lists.get(key, value) for key, value in entry.items() if value is not None}


def _parse_derived(derived: Mapping[Hashable, Any]) -> dict[Hashable, Expression]:
    parsed = {name: parse_expression(text, f"The formula for {show(name)}") for name, text in derived.items()}
    spelt = {str(name): name for name in parsed}
    needs = {name: [spelt[read] for read in expression.reads if read in spelt] for name, expression in parsed.items()}
    return {name: parsed[name] for name in _in_order(needs, lambda name: name)}


def _in_order(needs: Mapping[Any, Sequence[Any]], name_of: Callable[[Any], Hashable]) -> list[Any]:
    """The derived columns, each after those that it needs."""
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        circle = [name_of(column) for column in reversed(error.args[1])]
        raise ValueError(f"A derived column follows from itself: {' reads '.join(map(show, circle[:10]))}.") from None


def _parse_condition(text: Any, number: int) -> Expression:
    expression = parse_expression(text, f"Condition {number}")
    validation.require(expression.is_condition, f"Condition {number} should be true or false, like 'a <= b'", text)
    return expression

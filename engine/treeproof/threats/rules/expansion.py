"""Rules applied to a table: each group of linked rules is translated for `dijkstra`, which lists what it can reach."""

import math
from collections.abc import Sequence
from decimal import Context, Decimal
from numbers import Integral
from typing import Any

import numpy as np

from treeproof._support.arrays import runs
from treeproof._support.validation import error_prefix, is_finite, show
from treeproof.tables.grids import FLOAT64, FLOATS, WHOLE, limits, round_nearest
from treeproof.tables.table import Table
from treeproof.threats.base import position
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.variables import ROUNDING, Choices, group_leaders
from treeproof.threats.rules import dijkstra
from treeproof.threats.rules.language import Condition, Junction, Rule, Test

_OPERATORS = {"not_equal_to": dijkstra.UNEQUAL, "greater_than": dijkstra.GREATER, "less_than": dijkstra.LESS}
_EXACT = Context(prec=400)  # enough digits for any float, whatever the caller has set for their own decimals


def expand(table: Table, rules: Sequence[Rule], budget: float, timeout: float) -> AllowedMoves:
    """The states that the rules let each row reach, listed in at most `timeout` seconds for each row."""
    choices, seconds = [], np.zeros(len(table))
    allowed = AllowedMoves(table.values, table.values, np.ones(len(table.columns)), budget=float(budget))
    for linked in _linked(table, rules):
        seconds_left = np.subtract(timeout, seconds, out=np.full(len(table), -math.inf), where=seconds < math.inf)
        group = _RuleGroup(table, linked)
        choice, taken, status = group.choices(budget, seconds_left)
        choices.append(choice)
        seconds += taken
        allowed = allowed.marked_incomplete(
            status == dijkstra.ROW_TOO_LARGE,
            f"{group.titles}: the row has too many ways to move; the limit is {dijkstra.MAX_STATES_PER_ROW:,} states "
            "for columns that move together. Use larger steps, or a Box.",
        )
    reason = "Time ran out while the row's moves were being listed. A larger `timeout` may decide it."
    return allowed._replace(choices=choices, seconds=seconds).marked_incomplete(np.isinf(seconds), reason)


def _linked(table: Table, rules: Sequence[Rule]) -> list[list[Rule]]:
    """Group the rules. Two go together if they move the same column, or if one reads a column that the other moves."""
    touched = [rule.positions(table) for rule in rules]
    group = group_leaders((target for target, *_ in touched), touched)
    members: dict[int, list[Rule]] = {g: [] for g in sorted(group.values())}
    for rule, (target, *_) in zip(rules, touched, strict=True):
        members[group[target]].append(rule)
    return list(members.values())


class _RuleGroup:
    """Linked rules on one table. `columns` has those that they move, and then those that they only read."""

    def __init__(self, table: Table, rules: Sequence[Rule]) -> None:
        touched = [rule.positions(table) for rule in rules]
        self.table, self.rules = table, rules
        self.targets = [target for target, *_ in touched]
        self.read = {j for _, *read in touched for j in read}
        self.moved = sorted(set(self.targets))
        self.columns = [*self.moved, *sorted(self.read - set(self.moved))]
        self.large = {j: numbers for j, numbers in table.whole_numbers().items() if j in self.columns}
        self.tests: list[tuple] = []
        # The decimal places of each column's tick. Past 22, a power of ten is no longer an exact float.
        self.places = dict.fromkeys(self.columns, 0)
        for rule, j in zip(rules, self.targets, strict=True):
            exponent = int(Decimal(repr(rule.increment)).normalize(_EXACT).as_tuple().exponent)
            self.places[j] = max(self.places[j], min(-exponent, 22))

    def choices(self, budget: float, seconds_left: np.ndarray) -> tuple[Choices, np.ndarray, np.ndarray]:
        """Each row's states, the seconds that it took to list them, and its status."""
        values, beyond = self.table.values[:, self.columns], np.zeros((len(self.table), len(self.columns)))
        for j, numbers in self.large.items():
            beyond[:, self.columns.index(j)] = [_beyond(number) for number in numbers]
        # Rows that agree on these columns have the same choices, so they share one search.
        parts = np.ascontiguousarray(np.hstack([values, beyond]) if self.large else values)
        keys = parts.view("i8" if parts.shape[1] == 1 else f"V{8 * parts.shape[1]}").ravel()
        _, first, kind, copies = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
        time_limits = np.full(len(first), -math.inf)
        np.maximum.at(time_limits, kind, seconds_left)

        starts = np.zeros((len(first), 4, len(self.columns)))
        starts[:, 0], starts[:, 3] = values[first], beyond[first]
        # Only conditions on an incremented column need its decimals, which are slow to find.
        for j in self.read & {j for j, rule in zip(self.targets, self.rules, strict=True) if rule.increment}:
            k = self.columns.index(j)
            starts[:, :3, k] = [self._number(j, x)[:3] for x in starts[:, 0, k].tolist()]
        status, counts, found, seconds = dijkstra.list_states(self._program(budget), starts, copies, time_limits)
        if (status == dijkstra.TABLE_TOO_LARGE).any():
            raise ValueError(
                f"{self.titles}: these {len(self.table):,} rows reach more than the limit of {dijkstra.MAX_STATES:,} "
                "values. Use larger steps or fewer rows."
            )

        rows, at = runs((np.cumsum(counts) - counts)[kind], counts[kind])
        width = len(self.moved)
        found_beyond = np.nan_to_num(found[at, width:-1]) if self.large else None
        choice = Choices(tuple(self.moved), rows, found[at, :width], found[at, -1], found_beyond)
        return choice, seconds[kind], status[kind]

    @property
    def titles(self) -> str:
        return ", ".join(rule.title for rule in self.rules[:5]) + (" and others" if len(self.rules) > 5 else "")

    def _program(self, budget: float) -> dijkstra.RuleProgram:
        """The rules as the records that compiled code reads."""
        table, steps = self.table, []
        latest: dict[tuple, int] = {}  # for each effect, the last rule that has it
        for m, (rule, j) in enumerate(zip(self.rules, self.targets, strict=True)):
            with error_prefix(f"{rule.title}:"):
                first_test = self._add_tests(rule.condition, dijkstra.YES, dijkstra.NO)
                value = _value_set_by(rule, table, j)
            is_capped = rule.cost > 0 and rule.max_budget < budget
            most = np.floor(rule.max_budget / rule.cost * (1 + ROUNDING)) if is_capped else math.inf
            ticks = float(Decimal(repr(rule.increment)).scaleb(self.places[j], _EXACT))
            effect = (repr(rule.condition), j, ticks, value, rule.cost)
            twin, latest[effect] = latest.get(effect, -1), m
            steps.append((*self._number(j, value), first_test, self.columns.index(j), ticks, rule.cost, most, twin))
        axes = [
            (10.0 ** self.places[j], *_limits(table, j), table.grid[j] if table.is_quantity[j] else FLOAT64)
            for j in self.moved
        ]
        records = np.array(self.tests, dijkstra.TEST), np.array(steps, dijkstra.MOVE), np.array(axes, dijkstra.AXIS)
        return dijkstra.RuleProgram(*records, budget * (1 + ROUNDING), bool(self.large))

    def _add_tests(self, condition: Condition, then: int, otherwise: int) -> int:
        """Add a condition's tests, last first, so that each can name the next. Returns the one to begin with."""
        if isinstance(condition, Junction):
            at = then if condition.needs_all else otherwise
            for part in reversed(condition.parts):
                at = self._add_tests(part, at, otherwise) if condition.needs_all else self._add_tests(part, then, at)
            return at
        table, operator = self.table, _OPERATORS.get(condition.operator, dijkstra.EQUAL)
        j = position(table, condition.column)
        for value in condition.values:
            operand, *parts = self._number(j, _operand(table, j, condition, value))
            if table.grid[j] in FLOATS and table.is_quantity[j]:  # so that a float32 0.3 that has not moved equals 0.3
                operand = float(round_nearest(np.array(operand), table.grid[j]))
            self.tests.append((operand, *parts, self.columns.index(j), operator, then, otherwise))
            otherwise = len(self.tests) - 1
        return otherwise

    def _number(self, j: int, number: float) -> tuple[float, float, float, float]:
        """A value of column `j` in the four parts of `dijkstra.NUMBER`."""
        if not math.isfinite(value := float(number)):
            return value, value, 0.0, 0.0
        grid, places = self.table.grid[j], self.places[j]
        # A fraction stands for the shortest decimal in its own dtype, so that a float32 0.1 counts as 0.1.
        narrow = FLOATS.get(grid, np.float64)(value if value % 1 else 0)
        decimal = Decimal(str(narrow) if float(narrow) == value else repr(value))
        whole = decimal.scaleb(places, _EXACT).to_integral_value(context=_EXACT)
        rest = float(_EXACT.subtract(decimal, whole.scaleb(-places, _EXACT)))
        return value, float(whole), rest, _beyond(number) if grid == WHOLE else 0.0


def _beyond(number: float) -> float:
    """What an integer loses by becoming a float."""
    return float(int(number) - int(float(number))) if isinstance(number, Integral) else 0.0


def _operand(table: Table, j: int, test: Test, value: Any) -> float:
    """A value that a condition compares column `j` with, encoded as in `Table.values`."""
    if table.is_quantity[j]:
        if not is_finite(value):
            raise ValueError(f"column {test.column!r} holds numbers, so it cannot equal {show(value)}.")
        return value
    if test.operator in ("greater_than", "less_than"):
        raise ValueError(f"column {test.column!r} holds categories, so {test.operator} does not apply.")
    try:
        return table.code(j, value)
    except ValueError:
        if test.optional or value in list(getattr(table.dtypes[j], "categories", ())):
            return math.nan  # no row holds it, and nothing equals NaN
        raise


def _value_set_by(rule: Rule, table: Table, j: int) -> float:
    """The value that a rule sets, or its increment. Refuses an action that column `j` cannot take."""
    if not table.is_quantity[j]:
        if rule.increment:
            raise ValueError(f"column {rule.column!r} holds categories, so it takes a value, not an increment.")
        return table.code(j, rule.value)
    number = rule.increment or rule.value
    if not is_finite(number):
        raise ValueError(f"column {rule.column!r} holds numbers, so it cannot be set to {show(number)}.")
    if table.grid[j] == WHOLE and number % 1:
        raise ValueError(
            f"column {rule.column!r} holds whole numbers, and {number} is not one. Make it a float column."
        )
    least, most = _limits(table, j)
    if not rule.increment and not least <= number <= most:
        raise ValueError(f"column {rule.column!r} is {table.dtypes[j]} and cannot hold {number}.")
    return number


def _limits(table: Table, j: int) -> tuple[float, float]:
    return limits(table.dtypes[j]) if table.is_quantity[j] else (-math.inf, math.inf)

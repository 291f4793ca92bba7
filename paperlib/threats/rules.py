"""Threats that are rewriting rules under a budget."""

import copy
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from decimal import Context, Decimal
from numbers import Integral
from typing import Any, Self

import numpy as np

from paperlib.data.grids import FLOAT64, FLOATS, WHOLE, limits
from paperlib.data.table import Table
from paperlib.threats import moves
from paperlib.threats.allowed import ROUNDING, AllowedMoves, Choices, as_labels, times
from paperlib.threats.base import Threat
from paperlib.threats.language import Condition, Junction, Rule, Test, is_budget, is_finite, parse_rule, show

MAX_RULES = 1000
_OPERATORS = {"not_equal_to": moves.UNEQUAL, "greater_than": moves.GREATER, "less_than": moves.LESS}
_EXACT = Context(prec=400)  # enough digits for any float, whatever the caller has set for their own decimals


@dataclass(frozen=True)
class Rules(Threat):
    """Any sequence of rule applications that costs at most `budget`. Only rows of `labels` attack.

    A rule is a mapping, as in Table 1 of Calzavara et al. (2019):

        {"conditions": {"name": "hours", "operator": "greater_than", "value": 0},
         "actions": {"name": "perturb_hours", "params": {"increment": 4, "cost": 4, "max-budget": 8}}}

    Its conditions are tested before each application, and a test of a missing value is false.
    """

    rules: Sequence[Mapping[str, Any]]
    budget: float
    labels: Any = None
    _parsed: tuple[Rule, ...] = field(init=False, repr=False, compare=False)
    is_discrete = True
    scaling_note = "Each rule keeps its own cap, so the curve levels off once all caps can be paid."

    def __post_init__(self) -> None:
        rules = [self.rules] if isinstance(self.rules, Mapping) else self.rules
        if not isinstance(rules, list | tuple):
            raise ValueError(f"The rules should be a list of rules, not {show(rules)}.")
        if len(rules) > MAX_RULES:
            raise ValueError(f"There are {len(rules):,} rules; the limit is {MAX_RULES:,}.")
        if not is_budget(self.budget):
            raise ValueError(f"The rules' budget is a number of at least 0, not {show(self.budget)}.")
        parsed = tuple(parse_rule(rule, number, self.budget) for number, rule in enumerate(rules, 1))
        object.__setattr__(self, "_parsed", parsed)
        object.__setattr__(self, "rules", tuple(copy.deepcopy(rules)))
        object.__setattr__(self, "labels", as_labels(self.labels))

    @property
    def names(self) -> Sequence[Hashable]:
        return list(dict.fromkeys(name for rule in self._parsed for name in (rule.column, *rule.reads)))

    def scaled(self, factor: float) -> Self:
        """The total budget grows with `factor`, and each rule keeps its max-budget. At 0, nothing moves."""
        budget = times(self.budget, factor)
        return replace(self, budget=budget) if factor else type(self)((), 0, self.labels)

    def movable(self, table: Table) -> np.ndarray:
        targets = [_position(table, rule.column) for group in _groups(table, self._parsed) for rule in group]
        return np.isin(np.arange(len(table.columns)), targets)

    def allowed_moves(self, table: Table, timeout: float = math.inf) -> AllowedMoves:
        choices, seconds = [], np.zeros(len(table))
        for rules in _groups(table, self._parsed):
            left = np.subtract(timeout, seconds, out=np.full(len(table), -math.inf), where=seconds < math.inf)
            choice, taken = _choices(table, rules, self.budget, left)
            choices.append(choice)
            seconds += taken
        units = np.ones(len(table.columns))
        return AllowedMoves(
            table.values, table.values, units, choices=choices, budget=float(self.budget), seconds=seconds
        )

    def describe(self, table: Table) -> list[str]:
        return [f"may spend {self.budget:g} to:", *(rule.describe(self.budget) for rule in self._parsed)]

    def cost(self, X: Any, examples: Any) -> np.ndarray:
        """The least that each row of `X` pays to become that row of `examples`, or infinity if it cannot."""
        table = Table.of(X)
        table = Table.of(X, [replace(column, allows_unseen=True) for column in table.columns])
        after = Table.of(examples, table.columns)
        if len(after) != len(table):
            raise ValueError(f"There are {len(after)} examples for {len(table)} rows.")
        # A rule's target may be a category that only the examples hold.
        return self.allowed_moves(replace(table, columns=after.columns)).cost(table.values, after.values)


@contextmanager
def _blame(rule: Rule) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{rule.title}: {error}") from None


def _position(table: Table, name: Hashable) -> int:
    """An action's name is text, so `perturb_3` has to find the column 3 of an array."""
    spelt = [j for j, other in enumerate(table.frame.columns) if str(other) == str(name)]
    return spelt[0] if len(spelt) == 1 else table.position(name)


def _groups(table: Table, rules: Sequence[Rule]) -> list[list[Rule]]:
    """Rules go together if they move the same column, or if one reads a column that the other moves."""
    touched = []
    for rule in rules:
        with _blame(rule):
            touched.append([_position(table, name) for name in (rule.column, *rule.reads)])
    group = {target: target for target, *_ in touched}
    for target, *read in touched:
        linked = {group[j] for j in (target, *read) if j in group}
        group = {j: min(linked) if g in linked else g for j, g in group.items()}
    members: dict[int, list[Rule]] = {g: [] for g in sorted(group.values())}
    for rule, (target, *_) in zip(rules, touched, strict=True):
        members[group[target]].append(rule)
    return list(members.values())


def _choices(table: Table, rules: Sequence[Rule], budget: float, left: np.ndarray) -> tuple[Choices, np.ndarray]:
    """One group's choices, and the seconds that each row took out of those it had `left`."""
    moved = sorted({_position(table, rule.column) for rule in rules})
    read = {_position(table, name) for rule in rules for name in rule.reads}
    columns = [*moved, *sorted(read - set(moved))]
    # Rows that agree on these columns have the same choices, so they share one search.
    values, beyond = table.values[:, columns], np.zeros((len(table), len(columns)))
    large = {j: numbers for j, numbers in table.whole_numbers().items() if j in columns}
    for j, numbers in large.items():
        beyond[:, columns.index(j)] = [_beyond(number) for number in numbers]
    parts = np.ascontiguousarray(np.hstack([values, beyond]) if large else values)
    keys = parts.view("i8" if parts.shape[1] == 1 else f"V{8 * parts.shape[1]}").ravel()
    _, first, kind, copies = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    allowed = np.full(len(first), -math.inf)
    np.maximum.at(allowed, kind, left)
    places = _places(table, rules, columns)
    program = _compile(table, rules, columns, places, budget, bool(large))
    starts = np.zeros((len(first), 4, len(columns)))
    starts[:, 0], starts[:, 3] = values[first], beyond[first]
    for k in {columns.index(_position(table, rule.column)) for rule in rules if rule.increment}:
        if columns[k] in read:  # only conditions need the decimals, which are slow to find
            starts[:, :3, k] = [_number(table, columns[k], x, places[k])[:3] for x in starts[:, 0, k].tolist()]
    status, counts, found, seconds = moves.reach(program, starts, copies, allowed)
    if status != moves.DONE:
        titles = ", ".join(rule.title for rule in rules[:5]) + (" and others" if len(rules) > 5 else "")
        if status == moves.ROW_TOO_LARGE:
            raise ValueError(
                f"{titles}: one row has too many ways to move; the limit is {moves.MAX_STATES_PER_ROW:,} "
                "states for columns that move together. Use larger steps, or a Box."
            )
        raise ValueError(
            f"{titles}: these {len(table):,} rows reach more than the limit of {moves.MAX_STATES:,} values. "
            "Use larger steps or fewer rows."
        )
    sizes = counts[kind]
    rows = np.repeat(np.arange(len(table)), sizes)
    at = np.arange(len(rows)) + (np.cumsum(counts)[kind] - np.cumsum(sizes))[rows]
    parts_beyond = np.nan_to_num(found[at, len(moved) : -1]) if large else None
    return Choices(tuple(moved), rows, found[at, : len(moved)], found[at, -1], parts_beyond), seconds[kind]


def _beyond(number: float) -> float:
    """What an integer loses by becoming a float."""
    return float(int(number) - int(float(number))) if isinstance(number, Integral) else 0.0


def _places(table: Table, rules: Sequence[Rule], columns: list[int]) -> list[int]:
    """The decimal places of each column's tick. Past 22, a power of ten is no longer an exact float."""
    places = [0] * len(columns)
    for rule in rules:
        k = columns.index(_position(table, rule.column))
        exponent = int(Decimal(repr(rule.increment)).normalize(_EXACT).as_tuple().exponent)
        places[k] = max(places[k], min(-exponent, 22))
    return places


def _number(table: Table, j: int, number: float, places: int) -> tuple[float, float, float, float]:
    """A value of column `j`, the decimal that it is printed as (whole ticks, and the rest), and its part beyond."""
    if not math.isfinite(value := float(number)):
        return value, value, 0.0, 0.0
    narrow = FLOATS.get(table.grid[j], np.float64)(value if value % 1 else 0)  # only fractions print otherwise
    decimal = Decimal(str(narrow) if float(narrow) == value else repr(value))
    whole = decimal.scaleb(places, _EXACT).to_integral_value(context=_EXACT)
    rest = float(_EXACT.subtract(decimal, whole.scaleb(-places, _EXACT)))
    return value, float(whole), rest, _beyond(number) if table.grid[j] == WHOLE else 0.0


def _compile(
    table: Table, rules: Sequence[Rule], columns: list[int], places: list[int], budget: float, has_large: bool
) -> moves.Program:
    targets = [columns.index(_position(table, rule.column)) for rule in rules]
    tests: list[tuple] = []
    steps = []
    latest: dict[tuple, int] = {}
    for m, (rule, k) in enumerate(zip(rules, targets, strict=True)):
        with _blame(rule):
            first = _chain(table, columns, places, rule.condition, moves.YES, moves.NO, tests)
            value = _target(table, columns[k], rule)
        binds = rule.cost > 0 and rule.max_budget < budget
        most = np.floor(rule.max_budget / rule.cost * (1 + ROUNDING)) if binds else math.inf
        ticks = float(Decimal(repr(rule.increment)).scaleb(places[k], _EXACT))
        effect = (repr(rule.condition), k, ticks, value, rule.cost)
        twin, latest[effect] = latest.get(effect, -1), m
        steps.append((*_number(table, columns[k], value, places[k]), first, k, ticks, rule.cost, most, twin))
    moved = columns[: len(set(targets))]
    axes = [
        (10.0**n, *_limits(table, j), table.grid[j] if table.is_quantity[j] else FLOAT64)
        for j, n in zip(moved, places, strict=False)
    ]
    return moves.Program(
        np.array(tests, moves.TEST),
        np.array(steps, moves.MOVE),
        np.array(axes, moves.AXIS),
        budget * (1 + ROUNDING),
        has_large,
    )


def _chain(
    table: Table,
    columns: list[int],
    places: list[int],
    condition: Condition,
    then: int,
    otherwise: int,
    tests: list[tuple],
) -> int:
    """Add a condition's tests, last first, and give the one to begin with."""
    if isinstance(condition, Junction):
        at = then if condition.needs_all else otherwise
        for part in reversed(condition.parts):
            ends = (at, otherwise) if condition.needs_all else (then, at)
            at = _chain(table, columns, places, part, *ends, tests)
        return at
    j, operator = _position(table, condition.column), _OPERATORS.get(condition.operator, moves.EQUAL)
    k = columns.index(j)
    for value in condition.values:
        operand, *parts = _number(table, j, _operand(table, j, condition, value), places[k])
        if table.grid[j] in FLOATS and table.is_quantity[j]:  # so that a stored 0.3, which has not moved, equals 0.3
            with np.errstate(over="ignore"):
                operand = float(FLOATS[table.grid[j]](operand))
        tests.append((operand, *parts, k, operator, then, otherwise))
        otherwise = len(tests) - 1
    return otherwise


def _operand(table: Table, j: int, test: Test, value: Any) -> float:
    if table.is_quantity[j]:
        if not is_finite(value):
            raise ValueError(f"column {test.column!r} holds numbers, so it cannot equal {show(value)}.")
        return value
    if test.operator in ("greater_than", "less_than"):
        raise ValueError(f"column {test.column!r} holds categories, so {test.operator} does not apply.")
    try:
        return table.code(j, value)
    except ValueError:
        if test.optional or value in list(getattr(table.frame.dtypes.iloc[j], "categories", ())):
            return math.nan  # no row holds it, and nothing equals NaN
        raise


def _target(table: Table, j: int, rule: Rule) -> float:
    """The value that a rule sets, once it is clear that the column can take the rule's action."""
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
        raise ValueError(f"column {rule.column!r} is {table.frame.dtypes.iloc[j]} and cannot hold {number}.")
    return number


def _limits(table: Table, j: int) -> tuple[float, float]:
    return limits(table.frame.dtypes.iloc[j]) if table.is_quantity[j] else (-math.inf, math.inf)

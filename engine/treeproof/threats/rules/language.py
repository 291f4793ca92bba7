"""The rule language of Calzavara et al. (2019), parsed and checked as far as it can be without a table."""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import Field

from treeproof._support.spelling import did_you_mean
from treeproof._support.validation import Schema, error_prefix, is_finite, is_plain, require, show
from treeproof.tables.table import Table
from treeproof.threats.base import position

# Each operator, and how a description words it.
OPERATORS = {
    "equal_to": "is",
    "not_equal_to": "is not",
    "greater_than": "is over",
    "less_than": "is under",
    "is_in": "is",
}
PREFIX = "perturb_"
MAX_NESTING = 20


class Test(NamedTuple):
    """A comparison of one column with a value."""

    column: Hashable
    operator: str
    values: tuple[Any, ...]  # one, unless the operator is is_in
    optional: bool  # the table need not have these categories

    def describe(self) -> str:
        return f"{self.column} {OPERATORS[self.operator]} {' or '.join(map(str, self.values))}"


class Junction(NamedTuple):
    """Conditions of which all, or any, have to hold."""

    needs_all: bool
    parts: tuple["Test | Junction", ...]

    def describe(self) -> str:
        return "(" + (" and " if self.needs_all else " or ").join(part.describe() for part in self.parts) + ")"


Condition = Test | Junction
ALWAYS = Junction(True, ())


class Rule(NamedTuple):
    title: str  # how messages name it
    condition: Condition
    column: Hashable
    increment: float  # 0 if the rule sets `value`
    value: Any
    cost: float
    max_budget: float

    @property
    def reads(self) -> list[Hashable]:
        return [test.column for test in _tests(self.condition)]

    def categories(self) -> Iterator[tuple[Hashable, Any]]:
        yield from ((test.column, value) for test in _tests(self.condition) for value in test.values)
        yield self.column, self.value

    def positions(self, table: Table) -> list[int]:
        """Where the column is that the rule moves, and then each one that it reads."""
        with error_prefix(f"{self.title}:"):
            return [position(table, name) for name in (self.column, *self.reads)]

    def describe(self, budget: float) -> str:
        step, name = self.increment, self.column
        what = f"change {name} by {step:+g}" if step else f"set {name} to {self.value}"
        when = "" if self.condition == ALWAYS else f" if {self.condition.describe()}"
        cap = f" and {self.max_budget:g} at most" if self.max_budget < budget else ""
        return f"{what}{when}, at a cost of {self.cost:g} each time{cap}"


class _ParamsSchema(Schema, title="'params'"):
    cost: float = Field(strict=True, ge=0, allow_inf_nan=False, description="a cost is a finite, non-negative number")
    increment: float = Field(0.0, strict=True, allow_inf_nan=False, description="an increment is a finite number")
    value: Any = None
    cap: float = Field(math.inf, alias="max-budget", strict=True, ge=0, description="max-budget is a number from 0 up")


class _ActionSchema(Schema, title="'actions'"):
    name: str = Field(
        strict=True, pattern=f"(?s)^{PREFIX}.", description=f"an action's name is {PREFIX!r} and then a column's name"
    )
    params: Any


class _RuleSchema(Schema, title="it"):
    actions: Any
    conditions: Any = None


class _TestSchema(Schema, title="a condition"):
    name: Any
    operator: Any
    value: Any
    optional: bool = Field(False, strict=True, description="optional is true or false")

    def test(self) -> Test:
        operator, value = self.operator, self.value
        require(is_plain(self.name), "a condition's name is a column's name or position", self.name)
        if not isinstance(operator, str) or operator not in OPERATORS:
            hint = did_you_mean(operator, OPERATORS) or f"; the operators are {', '.join(OPERATORS)}."
            raise ValueError(f"there is no operator {show(operator)}{hint}")
        if operator == "is_in":
            is_list = isinstance(value, list | tuple) and value and all(map(is_plain, value))
            require(is_list, "is_in needs a list of one or more numbers or categories", value)
        elif operator in ("greater_than", "less_than"):
            require(is_finite(value), f"{operator} needs a finite number", value)
        else:
            require(is_plain(value), f"{operator} needs one number or category", value)
        return Test(self.name, operator, tuple(value) if operator == "is_in" else (value,), self.optional)


def parse_rule(entry: Any, number: int, budget: float) -> Rule:
    """Check one rule as the user wrote it. An error names the rule by its `number` and its action."""
    action = entry.get("actions") if isinstance(entry, Mapping) else None
    name = action.get("name") if isinstance(action, Mapping) else None
    title = f"Rule {number}" + (f" ({name[:80]})" if isinstance(name, str) else "")
    with error_prefix(f"{title}:"):
        action = _ActionSchema.read(_RuleSchema.read(entry).actions)
        column, params = action.name.removeprefix(PREFIX), _ParamsSchema.read(action.params)
        if ("increment" in action.params) == ("value" in action.params):
            raise ValueError("'params' needs exactly one of 'increment' and 'value'.")
        if "value" in action.params:
            require(is_plain(params.value), "a value is one number or category", params.value)
        else:
            require(params.increment, "an increment is a number other than 0", params.increment)
        condition = _condition(entry["conditions"], 0) if "conditions" in entry else ALWAYS
        rule = Rule(title, condition, column, params.increment, params.value, params.cost, params.cap)
        _check_ends(rule, budget)
    return rule


def without_tests(rule: Mapping[str, Any], columns: Collection[Hashable]) -> dict[str, Any]:
    """A rule as a user would write it, in which every test of these columns counts as passed."""

    def kept(entry: Mapping[str, Any]) -> Mapping[str, Any] | None:
        if (word := next((word for word in ("all", "any") if word in entry), None)) is None:
            return None if entry["name"] in columns else entry
        parts = [part for part in map(kept, entry[word]) if part is not None]
        return {word: parts} if parts and (word == "all" or len(parts) == len(entry[word])) else None

    condition = kept(rule["conditions"]) if "conditions" in rule else None
    return {"actions": rule["actions"]} | ({} if condition is None else {"conditions": condition})


def _condition(entry: Any, depth: int) -> Condition:
    if depth > MAX_NESTING:
        raise ValueError(f"its conditions nest more than {MAX_NESTING} deep.")
    for word in ("all", "any"):
        if isinstance(entry, Mapping) and word in entry:
            parts = entry[word]
            require(len(entry) == 1, f"a condition with {word!r} has that key alone", list(entry))
            require(
                isinstance(parts, list | tuple) and parts, f"{word!r} needs a list of one or more conditions", parts
            )
            return Junction(word == "all", tuple(_condition(part, depth + 1) for part in parts))
    return _TestSchema.read(entry).test()


def _check_ends(rule: Rule, budget: float) -> None:
    """Refuse an increment that could be applied for ever."""
    if not rule.increment or _stops(rule, rule.condition):
        return
    remedy = f"a {'less' if rule.increment > 0 else 'greater'}_than condition on {rule.column!r}"
    if rule.cost == 0:
        raise ValueError(f"its steps are free and have no end. Give it a cost above 0, or {remedy}.")
    if min(budget, rule.max_budget) == math.inf:
        raise ValueError(f"its steps have no end. Give it a finite budget or max-budget, or {remedy}.")


def _stops(rule: Rule, condition: Condition) -> bool:
    """Whether the condition must turn false if the rule keeps stepping."""
    if isinstance(condition, Junction):
        return (any if condition.needs_all else all)(_stops(rule, part) for part in condition.parts)
    barrier = "less_than" if rule.increment > 0 else "greater_than"
    return str(condition.column) == rule.column and condition.operator in (barrier, "equal_to", "is_in")


def _tests(condition: Condition) -> Iterator[Test]:
    if isinstance(condition, Test):
        yield condition
    else:
        for part in condition.parts:
            yield from _tests(part)

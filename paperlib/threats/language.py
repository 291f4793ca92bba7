"""Reading the rule language of Calzavara et al. (2019), as far as it can be read without a table."""

import math
import reprlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from paperlib.data.features import did_you_mean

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

_SHORT = reprlib.Repr()
_SHORT.maxlevel, _SHORT.maxstring = 2, 80
show = _SHORT.repr  # a message quotes the start of a wrong value, however large that is


class Test(NamedTuple):
    column: Hashable
    operator: str
    values: tuple[Any, ...]  # one, unless the operator is is_in
    optional: bool  # the table need not have these categories

    def describe(self) -> str:
        return f"{self.column} {OPERATORS[self.operator]} {' or '.join(map(str, self.values))}"


class Junction(NamedTuple):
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

    def describe(self, budget: float) -> str:
        what = (
            f"change {self.column} by {self.increment:+g}" if self.increment else f"set {self.column} to {self.value}"
        )
        when = "" if self.condition == ALWAYS else f" if {self.condition.describe()}"
        cap = f" and {self.max_budget:g} at most" if self.max_budget < budget else ""
        return f"{what}{when}, for {self.cost:g} each time{cap}"


def parse_rule(rule: Any, number: int, budget: float) -> Rule:
    action = rule.get("actions") if isinstance(rule, Mapping) else None
    name = action.get("name") if isinstance(action, Mapping) else None
    title = f"Rule {number}" + (f" ({name[:80]})" if isinstance(name, str) else "")
    try:
        check_keys(rule, "it", ["actions"], ["conditions"])
        condition = _condition(rule["conditions"], 0) if "conditions" in rule else ALWAYS
        parsed = Rule(title, condition, *_action(action))
        _check_ends(parsed, budget)
    except ValueError as error:
        raise ValueError(f"{title}: {error}") from None
    return parsed


def check_keys(entry: Any, what: str, required: Sequence[str], optional: Sequence[str] = ()) -> None:
    known = [*required, *optional]
    if not isinstance(entry, Mapping):
        raise ValueError(f"{what} should be a mapping with the keys {', '.join(known)}, not {show(entry)}.")
    for key in entry:
        if key not in known:
            hint = did_you_mean(key, known) or f"; the keys are {', '.join(known)}."
            raise ValueError(f"{what} has the unknown key {show(key)}{hint}")
    for key in required:
        if key not in entry:
            raise ValueError(f"{what} lacks the key {key!r}.")


def is_finite(value: Any) -> bool:
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    try:
        return math.isfinite(value)
    except OverflowError:
        return False


def is_number(value: Any) -> bool:
    return is_finite(value) or (isinstance(value, float | np.floating) and math.isinf(value))


def is_budget(value: Any) -> bool:
    return is_number(value) and value >= 0


def is_plain(value: Any) -> bool:
    """Whether it could be a category, a label or a column's name."""
    return isinstance(value, str | bool | np.bool_) or is_finite(value)


def _condition(entry: Any, depth: int) -> Condition:
    if depth > MAX_NESTING:
        raise ValueError(f"its conditions nest more than {MAX_NESTING} deep.")
    for word in ("all", "any"):
        if isinstance(entry, Mapping) and word in entry:
            check_keys(entry, f"a condition with {word!r}", [word])
            if not isinstance(entry[word], list | tuple) or not entry[word]:
                raise ValueError(f"{word!r} needs a list of one or more conditions, not {show(entry[word])}.")
            return Junction(word == "all", tuple(_condition(part, depth + 1) for part in entry[word]))
    check_keys(entry, "a condition", ["name", "operator", "value"], ["optional"])
    name, operator, value = entry["name"], entry["operator"], entry["value"]
    if not is_plain(name):
        raise ValueError(f"a condition's name is a column's name or position, not {show(name)}.")
    if not isinstance(operator, str) or operator not in OPERATORS:
        hint = did_you_mean(operator, OPERATORS) or f"; the operators are {', '.join(OPERATORS)}."
        raise ValueError(f"there is no operator {show(operator)}{hint}")
    if operator == "is_in":
        if not isinstance(value, list | tuple) or not value or not all(map(is_plain, value)):
            raise ValueError(f"is_in needs a list of one or more numbers or categories, not {show(value)}.")
    elif operator in ("greater_than", "less_than") and not is_finite(value):
        raise ValueError(f"{operator} needs a finite number, not {show(value)}.")
    elif not is_plain(value):
        raise ValueError(f"{operator} needs one number or category, not {show(value)}.")
    if not isinstance(optional := entry.get("optional", False), bool):
        raise ValueError(f"optional is true or false, not {show(optional)}.")
    return Test(name, operator, tuple(value) if operator == "is_in" else (value,), optional)


def _action(entry: Any) -> tuple[Hashable, float, Any, float, float]:
    check_keys(entry, "'actions'", ["name", "params"])
    name, params = entry["name"], entry["params"]
    if not isinstance(name, str) or not name.startswith(PREFIX) or name == PREFIX:
        raise ValueError(f"an action's name is {PREFIX!r} and then a column's name, not {show(name)}.")
    check_keys(params, "'params'", ["cost"], ["increment", "value", "max-budget"])
    if ("increment" in params) == ("value" in params):
        raise ValueError("'params' needs exactly one of 'increment' and 'value'.")
    if "increment" in params and not (is_finite(params["increment"]) and params["increment"] != 0):
        raise ValueError(f"an increment is a finite number other than 0, not {show(params['increment'])}.")
    if "value" in params and not is_plain(params["value"]):
        raise ValueError(f"a value is one number or category, not {show(params['value'])}.")
    cost, cap = params["cost"], params.get("max-budget", math.inf)
    if not is_finite(cost):
        raise ValueError(f"a cost is a finite number, not {show(cost)}.")
    if cost < 0:
        raise ValueError(f"its cost is negative ({cost}).")
    if not is_budget(cap):
        raise ValueError(f"max-budget is a number of at least 0, not {show(cap)}.")
    increment = float(params.get("increment", 0))
    return name.removeprefix(PREFIX), increment, params.get("value"), float(cost), float(cap)


def _check_ends(rule: Rule, budget: float) -> None:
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

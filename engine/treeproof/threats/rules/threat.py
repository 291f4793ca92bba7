"""Threats that are rewriting rules under a budget."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from treeproof._support.validation import as_labels, is_non_negative, require
from treeproof.tables.table import Table
from treeproof.threats.base import PricedThreat, Threat, position, times
from treeproof.threats.changes.threat import Changes
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.variables import ROUNDING
from treeproof.threats.rules.language import Rule, parse_rule, without_tests
from treeproof.types import AttackerLabels

MAX_RULES = 1000


@dataclass(frozen=True)
class Rules(PricedThreat):
    """Any sequence of rule applications whose costs add up to at most `budget`.

    Parameters
    ----------
    rules : list of dict
        Rules as in Table 1 of Calzavara et al. (2019); docs/threats.md has the whole language. A rule's conditions
        are tested before each application, and a test of a missing value is false.
    budget : float
        The most that the attacker may spend on one row.
    labels : label or list of labels, optional
        Only rows of these classes attack. By default all do.

    Examples
    --------
    >>> import pandas as pd
    >>> from treeproof import Rules
    >>> more_hours = {
    ...     "conditions": {"name": "hours", "operator": "greater_than", "value": 0},
    ...     "actions": {"name": "perturb_hours", "params": {"increment": 4, "cost": 1, "max-budget": 2}},
    ... }
    >>> X = pd.DataFrame({"hours": [40, 40, 0]})
    >>> Rules([more_hours], budget=10).cost(X, X.assign(hours=[48, 52, 4]))
    array([ 2., inf, inf])
    """

    rules: Sequence[Mapping[str, Any]]
    budget: float
    labels: AttackerLabels = None
    _parsed: tuple[Rule, ...] = field(init=False, repr=False, compare=False)
    is_discrete = True
    scaling_note = "Each rule keeps its own cap, so the curve levels off once all caps can be paid."

    def __post_init__(self) -> None:
        rules = [self.rules] if isinstance(self.rules, Mapping) else self.rules
        require(isinstance(rules, list | tuple), "The rules should be a list of rules", rules)
        if len(rules) > MAX_RULES:
            raise ValueError(f"There are {len(rules):,} rules; the limit is {MAX_RULES:,}.")
        require(is_non_negative(self.budget), "The rules' budget is a number of at least 0", self.budget)
        parsed = tuple(parse_rule(rule, number, self.budget) for number, rule in enumerate(rules, 1))
        vars(self).update(rules=tuple(copy.deepcopy(rules)), labels=as_labels(self.labels), _parsed=parsed)

    @property
    def names(self) -> Sequence[Hashable]:
        return list(dict.fromkeys(name for rule in self._parsed for name in (rule.column, *rule.reads)))

    @property
    def is_idle_on_purpose(self) -> bool:
        return not self.rules

    def _scaled(self, factor: float) -> Self:
        return replace(self, budget=times(self.budget, factor)) if factor else replace(self, rules=(), budget=0)

    def categories(self) -> Iterable[tuple[Hashable, Any]]:
        return (pair for rule in self._parsed for pair in rule.categories())

    def movable(self, table: Table) -> np.ndarray:
        return np.isin(np.arange(len(table.columns)), [rule.positions(table)[0] for rule in self._parsed])

    def of_column(self, table: Table, j: int) -> Rules:
        """Its rules, in which every test of another column counts as passed."""
        rules = (rule for rule, parsed in zip(self.rules, self._parsed, strict=True) if parsed.positions(table)[0] == j)
        others = {name for name in self.names if position(table, name) != j}
        return Rules([without_tests(rule, others) for rule in rules], self.budget)

    def without_steps(self, table: Table) -> Threat:
        rules = [rule for rule in self._parsed if rule.cost <= self.budget * (1 + ROUNDING)]
        steps, values = [rule for rule in rules if rule.increment], [rule.value for rule in rules if not rule.increment]
        entry: dict[str, Any] = {"up": 0.0, "down": 0.0, "cost": 0.0, "to": values or None}
        for rule in steps:
            most = min(rule.max_budget, self.budget) / rule.cost * (1 + ROUNDING) if rule.cost else math.inf
            entry["up" if rule.increment > 0 else "down"] += np.floor(most) * abs(rule.increment)
        if values:  # a step can follow a jump
            entry |= dict.fromkeys(("up", "down"), math.inf if steps else 0.0)
            entry["cost"] = min(rule.cost for rule in rules)
        elif steps:
            entry["unit_cost"] = min(rule.cost / abs(rule.increment) for rule in steps)
        return Changes({table.names[0]: entry}, budget=self.budget)

    def allowed_moves(self, table: Table, timeout: float = math.inf) -> AllowedMoves:
        from treeproof.threats.rules.expansion import expand  # it loads Numba, which checking the rules does not need

        return expand(table, self._parsed, self.budget, timeout)

    def describe(self, table: Table) -> list[str]:
        return [f"may spend {self.budget:g} to:", *(rule.describe(self.budget) for rule in self._parsed)]

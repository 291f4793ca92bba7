"""Attacks and threats in plain words."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any

import numpy as np
import pandas as pd

from paperlib.audit.case import Case
from paperlib.audit.measures import encoded
from paperlib.data.grids import FLOAT64
from paperlib.data.table import Table
from paperlib.threats import Ball, Box
from paperlib.threats.allowed import AllowedMoves, same
from paperlib.threats.language import ALWAYS, Condition, Test

_OPERATORS = {
    "equal_to": "is",
    "not_equal_to": "is not",
    "greater_than": "is over",
    "less_than": "is under",
    "is_in": "is",
}


def shown(value: Any) -> str:
    if pd.isna(value):
        return "missing"
    return str(value).removesuffix(".0") if isinstance(value, float | np.floating) else str(value)


def changes(before: Table, after: Table) -> list[str]:
    """For each row, what moved: "hours 40 -> 44, job a -> b"."""
    parts: list[list[str]] = [[] for _ in range(len(before))]
    changed = ~same(before.values, after.values)
    for j in np.flatnonzero(changed.any(axis=0)):
        rows, name = np.flatnonzero(changed[:, j]), before.frame.columns[j]
        old, new = (table.frame.iloc[rows, j].array for table in (before, after))
        for i, a, b in zip(rows.tolist(), old, new, strict=True):
            parts[i].append(f"{name} {shown(a)} -> {shown(b)}")
    return [", ".join(row) for row in parts]


def cheapest(case: Case, examples: pd.DataFrame, count: int = 6) -> pd.DataFrame:
    """The attacks that use the least of the budget: first one for each set of features and class, then the others."""
    table, values = encoded(case, examples)
    changed = ~same(table.values, values)
    if not len(rows := np.flatnonzero(changed.any(axis=1))):
        return pd.DataFrame(columns=["row", "attack", "cost"])
    table, values, changed, own = table.take(rows), values[rows], changed[rows], case.model.positions(case.y[rows])
    cost = _spent(case.threat, table, values)
    order = np.lexsort((changed.sum(axis=1), cost))
    repeats = pd.DataFrame(np.column_stack([changed, own])[order]).duplicated().to_numpy()
    best = order[np.sort(np.argsort(repeats, kind="stable")[:count])]
    table, own = table.take(best), own[best]
    after = table.moved(_rounded(case, table, values[best], own))
    names, answers = case.class_names, case.model.replay(after)
    attacks = [
        f"{text} turns {names[old]} into {names[new]}"
        for text, old, new in zip(changes(table, after), own, answers, strict=True)
    ]
    found = {"row": table.frame.index + 1, "attack": attacks, "cost": _spent(case.threat, table, after.values)}
    return pd.DataFrame(found).sort_values("cost", kind="stable").drop_duplicates("attack", ignore_index=True)


def _spent(threat: Any, table: Table, values: np.ndarray) -> np.ndarray:
    """The share of the budget that each change takes. In a box, categories are free."""
    prices: AllowedMoves = threat.allowed_moves(table)
    move = np.nan_to_num(values - table.values) * table.is_quantity
    if isinstance(threat, Ball):
        return np.linalg.norm(move / prices.unit, float(threat.norm), axis=1) / threat.radius
    if isinstance(threat, Box):
        reach = np.where(move > 0, prices.high, prices.low) - table.values
        return np.divide(move, reach, np.zeros_like(move), where=(move != 0) & (reach != 0)).max(axis=1)
    spent = np.zeros(len(table))
    for choice in prices.choices:
        hits = same(values[:, choice.columns][choice.rows], choice.values).all(axis=1)
        spent[choice.rows[hits]] += choice.cost[hits]
    return spent / (prices.budget or 1)


def _rounded(case: Case, table: Table, values: np.ndarray, own: np.ndarray) -> np.ndarray:
    """A witness sits one bit past a threshold. These go on to a short number, where the attack still works."""
    prices, best = case.threat.allowed_moves(table), values.copy()
    moved = np.argwhere(~same(values, table.values) & table.is_quantity & (table.grid == FLOAT64))
    for digits in (12, 6, 4, 3, 2):
        trial = values.copy()
        for i, j in moved:
            start, end = table.values[i, j], values[i, j]
            # As many places as give the move itself `digits` digits.
            places = digits + max(0, int(np.log10(max(abs(end), 1e-300)) - np.log10(abs(end - start))))
            context = Context(places, ROUND_CEILING if end > start else ROUND_FLOOR)
            trial[i, j] = float(context.create_decimal(repr(float(end))))
        works = prices.allows(table.values, trial) & (case.model.replay(table.moved(trial)) != own)
        best[works] = trial[works]
    return best


def describe_threat(case: Case) -> list[str]:
    """A sentence on who attacks and with what budget, and then one for each thing that they may do."""
    threat: Any = case.threat
    known = case.model.classes_.tolist()
    labels = [str(case.class_names[known.index(label)]) for label in threat.labels or ()]
    who = f"Each row whose true label is {' or '.join(labels)}" if labels else "Each row"
    if isinstance(threat, Box):
        table = case.model.read(case.X[:1], also=threat.names)
        lines = [
            f"{name} {_offsets(*entry)}"
            if table.is_quantity[table.position(name)] and not all(isinstance(v, bool | np.bool_) for v in entry)
            else f"{name} to any of: {', '.join(map(str, entry))}"
            for name, entry in threat.ranges.items()
        ]
        groups = [
            f"which one of {', '.join(str(name) for name in group if name is not None)} is 1"
            + (", if any" if None in group else "")
            for group in threat.one_hot
        ]
        return [f"{who} may change, all at once:", *lines, *groups]
    if isinstance(threat, Ball):
        table = case.model.read(case.X[:1], also=threat.names)
        reach = {name: unit for name, unit in zip(table.frame, threat.units(table), strict=True) if unit}
        if threat.norm == 0:
            return [f"{who} may give any value to {threat.radius:g} of:", *map(str, reach)]
        how = "all at once" if threat.norm == "inf" else f"within one L{threat.norm} budget"
        return [
            f"{who} may change, {how}:",
            *(f"{n} by up to {threat.radius * u:.4g} either way" for n, u in reach.items()),
        ]
    lines = [
        (f"change {rule.column} by {rule.increment:+g}" if rule.increment else f"set {rule.column} to {rule.value}")
        + ("" if rule.condition == ALWAYS else f" if {_condition(rule.condition)}")
        + f", for {rule.cost:g} each time"
        + (f" and {rule.max_budget:g} at most" if rule.max_budget < threat.budget else "")
        for rule in threat._parsed
    ]
    return [f"{who} may spend {threat.budget:g} to:", *lines]


def _offsets(down: float, up: float) -> str:
    if up == -down != 0:
        return f"by up to {up:g} either way"
    ways = [f"{way} by at most {abs(end):g}" for way, end in (("down", down), ("up", up)) if end]
    return " or ".join(ways) or "not at all"


def _condition(condition: Condition) -> str:
    if isinstance(condition, Test):
        return f"{condition.column} {_OPERATORS[condition.operator]} {' or '.join(map(str, condition.values))}"
    return "(" + (" and " if condition.needs_all else " or ").join(map(_condition, condition.parts)) + ")"


def percent(lower: float, upper: float | None = None) -> str:
    """A range where unknown rows leave one."""
    if pd.isna(lower):
        return "–" if upper is None or pd.isna(upper) else f"up to {upper:.1%}"
    return f"{lower:.1%}" if upper is None or f"{upper:.1%}" == f"{lower:.1%}" else f"{lower:.1%} to {upper:.1%}"


def score_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Rows that have `clean`, `lower` and `upper` and their intervals, for reading."""
    return pd.DataFrame(
        {
            "Rows": [f"{n:,}" for n in scores["rows"]],
            "Clean": scores["clean"].map(percent),
            "95% interval": list(map(percent, scores["clean_from"], scores["clean_to"])),
            "Under attack": list(map(percent, scores["lower"], scores["upper"])),
            "95% interval ": list(map(percent, scores["attacked_from"], scores["attacked_to"])),
        }
    ).set_axis(titles(scores))


def titles(scores: pd.DataFrame) -> list[str]:
    if "group" in scores:
        return list(scores["group"])
    pairs = zip(scores["measure"], scores["label"], strict=True)
    return [measure.capitalize() + ("" if measure == "accuracy" else f" of {label}") for measure, label in pairs]


def comparison_table(comparison: pd.DataFrame) -> pd.DataFrame:
    old, new = (score_table(comparison[comparison["model"] == name]) for name in ("audited", "hardened"))
    columns = {
        f"{key}: {name}": part[key]
        for key in ("Clean", "Under attack")
        for name, part in (("audited", old), ("hardened", new))
    }
    return pd.DataFrame(columns)


def feature_table(features: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Attacks that change it": features["used"].map(percent),
            "Accuracy under attack if frozen": list(map(percent, features["lower"], features["upper"])),
            "Gain, in points": [f"{100 * gain:+.1f}" for gain in features["gain"]],
        }
    ).set_axis(list(features["feature"]))


def curve_table(curve: pd.DataFrame) -> pd.DataFrame:
    accuracy = list(map(percent, curve["lower"], curve["upper"]))
    return pd.DataFrame([accuracy], ["Accuracy"], [f"{share:.0%}" for share in curve["budget"]])

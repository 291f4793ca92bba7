"""How the attackers get through: their cheapest changes, or for a regressor the largest."""

import warnings
from collections.abc import Hashable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treeproof.audit.inputs import AuditInput, encode_like, is_wrong, own_changes
from treeproof.audit.measuring.attackers import Attackers
from treeproof.exact.driver.simplify import readable_witnesses
from treeproof.exact.questions.cheapest import Cheapest, cheapest
from treeproof.exact.questions.score_range import score_range
from treeproof.tables.table import Table
from treeproof.threats import ThreatWarning

MAX_PRICED = 1000  # rows whose cheapest or largest change is worked out, each of which takes many searches
MAX_WAYS = 8
PUSH_NODES = 10_000  # for each end of a prediction's range
SHORT = 8  # significant digits, past which a number is rounded for reading
KEYS = ["columns", "rows", "median_cost", "row", "attack", "cost"]


class Ways(NamedTuple):
    table: pd.DataFrame  # docs/audit.md has its keys
    n_rows: int  # on which it was measured
    n_inexact: int  # those whose change is not proved to be the cheapest, or the largest
    furthest: float = np.nan  # that a regressor's prediction was moved


def cheapest_ways(through: Attackers) -> Ways:
    """For each column, the rows that have no cheaper way through than to change it alone. A row may have several such.

    The rows that have none make one more way, which names no columns.
    """
    through = through.first(MAX_PRICED)
    own, limits = through.inputs, through.limits
    table = own.read(own.X)
    names = table.frame.columns[own.own_columns(table)]

    def priced(rows: np.ndarray, free: Sequence[Hashable]) -> Cheapest:
        threat = own.threat.frozen(names.drop(free)) if len(free) < len(names) else own.threat
        with warnings.catch_warnings(action="ignore", category=ThreatWarning):
            return cheapest(own.model, own.X.iloc[rows], threat, goal=own.goal, **limits.effort())

    def is_cheapest(rows: np.ndarray, free: Sequence[Hashable]) -> np.ndarray:
        return np.asarray(np.isfinite(cost := priced(rows, free).upper) & (cost <= best.upper[rows] * (1 + 1e-9)))

    def way(columns: list[Hashable], rows: np.ndarray) -> list[tuple]:
        if not len(rows):
            return []
        # A way is shown by its middle row, since its very cheapest is only a row that lies on a threshold.
        at, free = rows[np.argsort(best.upper[rows], kind="stable")[[len(rows) // 2]]], columns or by_name
        for name in [] if columns else by_name[::-1]:  # among equally cheap sets of columns, the names decide
            fewer = [other for other in free if other != name]
            free = fewer if is_cheapest(at, fewer)[0] else free
        found, part = priced(at, free), table.take(at)
        example = _examples(own.take(at), part, encode_like(part, found.examples))[0]
        return [(list(map(str, columns)), len(rows), found.upper[0], *example)]

    everyone, by_name, ways = np.arange(len(through)), sorted(names, key=str), []
    best = priced(everyone, by_name)
    needs_several = np.isfinite(best.upper)
    for name in by_name:
        is_way = is_cheapest(everyone, [name])
        ways += way([name], np.flatnonzero(is_way))
        needs_several &= ~is_way
    found = pd.DataFrame(ways + way([], np.flatnonzero(needs_several)), columns=KEYS)
    found = found.sort_values("rows", ascending=False, kind="stable", ignore_index=True)[:MAX_WAYS]
    return Ways(found, len(through), int((best.lower < best.upper).sum()))


def largest_pushes(attackers: Attackers) -> Ways:
    """How far a regressor's predictions can be moved, and the largest moves that take a right one out of tolerance."""
    part = attackers.first(MAX_PRICED)
    own, before = part.inputs, part.outcome.before
    with warnings.catch_warnings(action="ignore", category=ThreatWarning):
        span = score_range(own.model, own.X, own.threat, **part.limits.effort(PUSH_NODES))
    table = own.read(own.X)
    ends = np.array([encode_like(table, examples) for examples in (span.lower_examples, span.upper_examples)])
    after = np.array([own.model.predict_original(table.moved(values)) for values in ends])
    pushes = abs(after - before)
    breaking = pushes * (is_wrong(after, own.y, own.tolerance) & (part.verdict != "misclassified"))
    rows = np.argsort(-breaking.max(axis=0), kind="stable")[: min(breaking.any(axis=0).sum(), MAX_WAYS)]
    found = pd.DataFrame(columns=["row", "attack", "cost", "push"])
    if len(rows):
        end = breaking.argmax(axis=0)[rows]
        push, examples = pushes[end, rows], _examples(own.take(rows), table.take(rows), ends[end, rows])
        found = pd.DataFrame(examples, columns=["row", "attack", "cost"]).assign(push=push)
    return Ways(found, len(part), int((~span.exact).sum()), float(pushes.max()))


def _examples(own: AuditInput, table: Table, witnesses: np.ndarray) -> list[tuple[int, str, float]]:
    """For each row: its number, its attack in words, and the share that the attack uses of what the threat allows."""
    before, after = (own.model.predict_original(part) for part in (table, table.moved(witnesses)))

    def goes_as_far(rows: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return np.asarray(abs(answers - after[rows]) <= 1e-6 * abs(after - before)[rows])

    moved = table.moved(readable_witnesses(own.model, table, own.threat, witnesses, goes_as_far, rounds=True))
    changed, shares = own_changes(own, table, moved.values), own.threat.budget_share(table, moved.values)
    found = []
    for i, (old, new) in enumerate(zip(own.spelt(before), own.spelt(after), strict=True)):
        changes = [
            f"{f'column {name}' if isinstance(name, Integral) else name} from "
            f"{readable(table.frame.iloc[i, j])} to {readable(moved.frame.iloc[i, j])}"
            for j, name in sorted(enumerate(table.frame.columns), key=lambda column: str(column[1]))
            if changed[i, j]
        ]
        if own.tolerance is None:
            effect = f"turns {own.in_words(old)} into {own.in_words(new)}"
        else:
            effect = f"moves the prediction from {rounded(old)} to {rounded(new)}"
            effect += f", where the true value is {rounded(own.y[i])}" * own.has_labels
        found.append((int(own.X.index[i]) + 1, f"changing {' and '.join(changes)} {effect}", float(shares[i])))
    return found


def rounded(number: float) -> str:
    """Four significant digits, or all of those before the point."""
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"


def readable(cell: Any) -> str:
    """A cell as it is, unless it is a number with more digits than anyone would type."""
    if pd.isna(cell):
        return "a blank"
    if isinstance(cell, Integral | np.bool_) or not isinstance(cell, Real):
        return str(cell)
    exact = str(cell).removesuffix(".0")
    is_short = len(exact.partition("e")[0].replace(".", "").lstrip("-0")) <= SHORT or "." not in exact
    return exact if is_short else f"about {np.format_float_positional(float(cell), 6, fractional=False, trim='-')}"

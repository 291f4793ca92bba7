"""The attacks that the report shows: the cheapest for a classifier, and the largest for a regressor."""

from collections.abc import Hashable, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treeproof.audit.inputs import AuditInput, encode_like, is_wrong
from treeproof.audit.measuring.attackers import Attackers
from treeproof.exact.driver.simplify import readable_witnesses
from treeproof.exact.questions.cheapest import Cheapest, cheapest
from treeproof.exact.questions.score_range import score_range
from treeproof.tables.table import Table, same

MAX_PRICED = 1000  # rows whose cheapest or largest change is worked out, each of which takes many searches
MAX_SHOWN = 8
RANGE_NODES = 10_000  # the node limit for each end of a prediction's range
MAX_DIGITS = 8  # significant digits, past which a number is rounded for reading
ATTACK_KEYS = ["columns", "rows", "median_cost", "row", "attack", "cost"]


class Attacks(NamedTuple):
    table: pd.DataFrame  # docs/audit.md has its keys
    n_rows: int  # the number of attackers on which it was measured
    n_inexact: int  # those whose change is not proved to be the cheapest, or the largest
    furthest: float = np.nan  # the furthest that a regressor's prediction was moved


def cheapest_attacks(successful: Attackers) -> Attacks:
    """For each column, the attackers whose cheapest attack changes it alone. One attacker may count under several.

    The attackers that have to change several columns make one more entry, which names no columns.
    """
    successful = successful.sample(MAX_PRICED)
    inputs, limits = successful.inputs, successful.limits
    table = inputs.read(inputs.X)
    names = table.frame.columns[inputs.attacked_columns(table)]

    def priced(rows: np.ndarray, free: Sequence[Hashable]) -> Cheapest:
        threat = inputs.threat.frozen(names.drop(free)) if len(free) < len(names) else inputs.threat
        return cheapest(inputs.model, inputs.X.iloc[rows], threat, goal=inputs.goal, **limits.effort())

    def is_cheapest(rows: np.ndarray, free: Sequence[Hashable]) -> np.ndarray:
        return np.asarray(np.isfinite(cost := priced(rows, free).upper) & (cost <= best.upper[rows] * (1 + 1e-9)))

    def entry(columns: list[Hashable], rows: np.ndarray) -> list[tuple]:
        if not len(rows):
            return []
        # The example is the row of median cost, since the very cheapest is only a row that lies on a threshold.
        at, free = rows[np.argsort(best.upper[rows], kind="stable")[[len(rows) // 2]]], columns or by_name
        for name in [] if columns else by_name[::-1]:  # among equally cheap sets of columns, the names decide
            fewer = [other for other in free if other != name]
            free = fewer if is_cheapest(at, fewer)[0] else free
        found, part = priced(at, free), table.take(at)
        example = _examples(inputs.take(at), part, encode_like(part, found.examples))[0]
        return [(list(map(str, columns)), len(rows), found.upper[0], *example)]

    everyone, by_name, entries = np.arange(len(successful)), sorted(names, key=str), []
    best = priced(everyone, by_name)
    needs_several = np.isfinite(best.upper)
    for name in by_name:
        suffices = is_cheapest(everyone, [name])
        entries += entry([name], np.flatnonzero(suffices))
        needs_several &= ~suffices
    found = pd.DataFrame(entries + entry([], np.flatnonzero(needs_several)), columns=ATTACK_KEYS)
    found = found.sort_values("rows", ascending=False, kind="stable", ignore_index=True)[:MAX_SHOWN]
    return Attacks(found, len(successful), int((best.lower < best.upper).sum()))


def largest_attacks(attackers: Attackers) -> Attacks:
    """How far a regressor's predictions can be moved, and the largest moves that take a right one out of tolerance."""
    part = attackers.sample(MAX_PRICED)
    inputs, before = part.inputs, part.outcome.before
    span = score_range(inputs.model, inputs.X, inputs.threat, **part.limits.effort(RANGE_NODES))
    table = inputs.read(inputs.X)
    ends = np.array([encode_like(table, examples) for examples in (span.lower_examples, span.upper_examples)])
    after = np.array([inputs.model.predict_original(table.moved(values)) for values in ends])
    shifts = abs(after - before)
    breaking = shifts * (is_wrong(after, inputs.y, inputs.tolerance) & (part.verdict != "misclassified"))
    rows = np.argsort(-breaking.max(axis=0), kind="stable")[: min(breaking.any(axis=0).sum(), MAX_SHOWN)]
    found = pd.DataFrame(columns=["row", "attack", "cost", "push"])
    if len(rows):
        end = breaking.argmax(axis=0)[rows]
        push, examples = shifts[end, rows], _examples(inputs.take(rows), table.take(rows), ends[end, rows])
        found = pd.DataFrame(examples, columns=["row", "attack", "cost"]).assign(push=push)
    return Attacks(found, len(part), int((~span.exact).sum()), float(shifts.max()))


def _examples(inputs: AuditInput, table: Table, witnesses: np.ndarray) -> list[tuple[int, str, float]]:
    """For each row: its number, its attack in words, and the share that the attack uses of what the threat allows."""
    before, after = (inputs.model.predict_original(part) for part in (table, table.moved(witnesses)))

    def goes_as_far(rows: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return np.asarray(abs(answers - after[rows]) <= 1e-6 * abs(after - before)[rows])

    moved = table.moved(readable_witnesses(inputs.model, table, inputs.threat, witnesses, goes_as_far, rounds=True))
    changed, shares = ~same(table.values, moved.values), inputs.threat.budget_share(table, moved.values)
    changed[:, inputs.threat.derived_columns(table)] = False  # those only follow from the attacker's changes
    found = []
    for i, (old, new) in enumerate(zip(inputs.table_labels(before), inputs.table_labels(after), strict=True)):
        changes = [
            f"{f'column {name}' if isinstance(name, Integral) else name} from "
            f"{readable(table.frame.iloc[i, j])} to {readable(moved.frame.iloc[i, j])}"
            for j, name in sorted(enumerate(table.frame.columns), key=lambda column: str(column[1]))
            if changed[i, j]
        ]
        if inputs.tolerance is None:
            effect = f"turns {inputs.in_words(old)} into {inputs.in_words(new)}"
        else:
            effect = f"moves the prediction from {rounded(old)} to {rounded(new)}"
            effect += f", where the true value is {rounded(inputs.y[i])}" * inputs.has_labels
        found.append((int(inputs.X.index[i]) + 1, f"changing {' and '.join(changes)} {effect}", float(shares[i])))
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
    is_short = len(exact.partition("e")[0].replace(".", "").lstrip("-0")) <= MAX_DIGITS or "." not in exact
    return exact if is_short else f"about {np.format_float_positional(float(cell), 6, fractional=False, trim='-')}"

"""Who could get another answer from the model, how, and which checks would stop them. None of it needs true labels.

Anyone whom the model turns down has a reason to try, rightly turned down or not. So here the threat's `labels` refer
to the model's own answers.
"""

import warnings
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from paperlib.audit.inputs import AuditInput, encode_like
from paperlib.audit.rows import BLOCK, Limits, Outcome, verify_quietly
from paperlib.data.changes import describe_changes
from paperlib.data.table import Table, same
from paperlib.exact.cheapest import cheapest
from paperlib.threats import ThreatWarning
from paperlib.threats.listing import enclosed

MAX_PRICED = 1000  # rows whose cheapest change is worked out, each of which takes many searches
MAX_WAYS = 8
MAX_CHECKS, TRIED = 3, 8  # columns to verify, each chosen among this many of the most used
WAY_KEYS = ["columns", "rows", "median_cost", "row", "attack", "cost"]


@dataclass(frozen=True, eq=False)
class Exposure:
    """What the rows could do that have a reason to attack. docs/audit.md has the keys of the tables."""

    classes: pd.DataFrame  # for each answer, how many rows get it, and how many of those could get through
    blanks: pd.DataFrame  # columns whose blanks the threat leaves alone, and what typing a usual value would do
    n_priced: int = 0  # rows that get through, drawn at random, on which all that follows is measured
    n_inexact: int = 0  # those of them whose change is not proved to be the cheapest
    median_share: float = np.nan  # of what the threat allows, that their cheapest changes use
    # The commonest sets of columns in the cheapest changes, each with an example.
    ways: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=WAY_KEYS))
    # The columns to verify, in order, and how many rows each stops with those before it.
    checks: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=["column", "stopped"]))
    has_open_checks: bool = False  # whether a row was unknown with some column frozen, so that more may be stopped


def measure_exposure(inputs: AuditInput, outcome: Outcome, limits: Limits, sample: int) -> Exposure:
    classes, is_right = inputs.model.classes_, outcome.verdict != "misclassified"
    own, limits = replace(inputs, y=classes[outcome.before]), replace(limits, goal=inputs.goal)
    tries = inputs.threat.attackers(own.y, classes) & (own.y != inputs.goal)
    # A row that the model gets right has been searched already, unless only one of several other answers counts.
    verdict, is_open = outcome.verdict.copy(), tries & (~is_right | (len(classes) > 2 and inputs.goal is not None))
    for start in range(0, is_open.sum(), BLOCK):
        part = own.take(rows := np.flatnonzero(is_open)[start : start + BLOCK])
        verdict[rows] = verify_quietly(part.model, part.X, part.y, part.threat, limits).verdict
    through = tries & (verdict == "vulnerable")
    counted = {"rows": tries, "through": through, "unknown": tries & (verdict == "unknown")}
    counts = pd.DataFrame(counted | {"deserved": through & is_right}).groupby(outcome.before).sum().query("rows > 0")
    counts.insert(0, "label", pd.Series(inputs.class_names, dtype=object))

    drawn = np.random.default_rng(inputs.seed).permutation(np.flatnonzero(through))[: min(sample, MAX_PRICED)]
    exposure = Exposure(counts.reset_index(drop=True), _blanks(own, np.flatnonzero(tries & ~through)))
    return _priced(exposure, own.take(np.sort(drawn)), limits) if len(drawn) else exposure


def _priced(exposure: Exposure, own: AuditInput, limits: Limits) -> Exposure:
    """Add what these rows, which all get through, would change, and which checks would stop them."""
    effort = {name: value for name, value in vars(limits).items() if name != "tolerance"}
    with warnings.catch_warnings(action="ignore", category=ThreatWarning):
        best = cheapest(own.model, own.X, own.threat, progress=False, **effort)
    table = own.read(own.X)
    after = table.moved(encode_like(table, best.examples))
    changed, shares = _own_changes(own, table, after.values), own.threat.budget_share(table, after.values)
    answers = (own.spelt(own.model.replay(part)) for part in (table, after))
    words = zip(describe_changes(table, after), *answers, strict=True)
    rows = pd.DataFrame(
        {
            "columns": [tuple(map(str, table.frame.columns[which])) for which in changed],
            "median_cost": best.upper,  # each row's own, and only the middle row of each way is kept
            "row": own.X.index + 1,
            "attack": [f"{text} turns {own.in_words(old)} into {own.in_words(new)}" for text, old, new in words],
            "cost": shares,  # a share of what the threat allows
        }
    )[np.isfinite(best.upper)].sort_values(["median_cost", "cost"], kind="stable")
    # Each way is shown by its middle row, since its very cheapest is only a row that lies on a threshold.
    ways = [{**way.iloc[len(way) // 2], "rows": len(way)} for _, way in rows.groupby("columns", sort=False)]
    found = pd.DataFrame(ways, columns=WAY_KEYS).sort_values("rows", ascending=False, kind="stable", ignore_index=True)
    found["columns"] = found["columns"].map(list)
    changed[np.isinf(best.upper)] = own.threat.movable(table)  # its search ran out, so any column may matter
    checks, is_open = _checks(own, table, changed, limits)
    return replace(
        exposure,
        n_priced=len(own.y),
        n_inexact=int((best.lower < best.upper).sum()),
        median_share=rows["cost"].median(),
        ways=found[:MAX_WAYS],
        checks=checks,
        has_open_checks=is_open,
    )


def _own_changes(own: AuditInput, table: Table, after: np.ndarray) -> np.ndarray:
    """The cells that differ, without those of columns that only follow from others."""
    changed = ~same(table.values, after)
    changed[:, own.threat.derived_columns(table)] = False
    return changed


def _checks(own: AuditInput, table: Table, changed: np.ndarray, limits: Limits) -> tuple[pd.DataFrame, bool]:
    """Freeze in turn the column that stops the most rows, and say whether any row was left unknown.

    `changed` marks the columns of each row's way through.
    """
    frozen, stopped, is_open = list[int](), list[int](), False
    while len(frozen) < MAX_CHECKS and changed.any():
        trials = []
        for j in np.argsort(-changed.sum(axis=0), kind="stable")[: min(changed.any(axis=0).sum(), TRIED)]:
            part = own.take(rows := np.flatnonzero(changed[:, j]))  # a way that leaves the column alone still works
            threat = own.threat.frozen(table.frame.columns[[*frozen, j]])
            report, left = verify_quietly(part.model, part.X, part.y, threat, limits), changed.copy()
            left[rows] = _own_changes(own, table.take(rows), encode_like(table, report.examples))
            left[rows[report.verdict == "unknown"]] = threat.movable(table)  # only a proof counts as stopped
            is_open |= "unknown" in report.verdict
            trials.append((left.any(axis=1).sum(), j, left))
        n_left, j, changed = min(trials, key=lambda trial: trial[0])
        frozen.append(j)
        stopped.append(len(table) - int(n_left))
        changed = changed & ~np.isin(np.arange(changed.shape[1]), frozen)
    checks = pd.DataFrame({"column": map(str, table.frame.columns[frozen]), "stopped": stopped})
    return checks[: np.argmax([0, *stopped])], is_open  # without last checks that add nothing


def _blanks(own: AuditInput, held: np.ndarray) -> pd.DataFrame:
    """For each column that the threat moves but cannot fill, how many of the rows that are `held` back have a blank
    there, and how many of those would get through by typing its median or its commonest category.
    """
    found, first = [], own.read(own.X[:BLOCK])
    for j in np.flatnonzero(own.own_columns(first)):
        cells = own.X[first.frame.columns[j]]
        if not len(rows := held[cells.isna().to_numpy()[held]][:BLOCK]) or not len(cells := cells.dropna()):
            continue
        usual = (
            cells.sort_values().index[len(cells) // 2] if first.is_quantity[j] else cells.eq(cells.mode()[0]).idxmax()
        )
        both = own.read(own.X.loc[[*own.X.index[rows], usual]])
        table = both.take(slice(-1))
        allowed, values = own.threat.allowed_moves(table), table.values.copy()
        reached = [c.values[:, c.columns.index(j)] for c in enclosed(allowed, table).choices if j in c.columns]
        if all(np.isnan(part).all() for part in reached):
            values[:, j] = both.values[-1, j]
            answers = own.model.classes_[own.model.replay(table.moved(allowed.followed(table.values, values)))]
            through = answers != own.y[rows] if own.goal is None else answers == own.goal
            found.append((str(cells.name), len(rows), str(cells[usual]).removesuffix(".0"), int(through.sum())))
    blanks = pd.DataFrame(found, columns=["column", "rows", "usual", "through"])
    return blanks.sort_values("through", ascending=False, kind="stable", ignore_index=True)

"""Who else could attack: every row that the model turns down, rightly or not, and those with a blank to fill."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from treeproof.audit.inputs import AuditInput
from treeproof.audit.measuring.attackers import Attackers
from treeproof.audit.measuring.rows import BLOCK, Limits, Outcome, verify_quietly
from treeproof.threats.moves.listing import enclosed


@dataclass(frozen=True, eq=False)
class Exposure:
    """docs/audit.md has the keys of the tables."""

    classes: pd.DataFrame  # for each answer, how many rows get it, and how many of those could attack with success
    blanks: pd.DataFrame  # columns whose blanks the threat leaves alone, and what typing a usual value would do
    # The same counts for the rows that are not attackers. With a goal, they are those that deserve it and are refused.
    others: dict[str, int]


def measure_exposure(inputs: AuditInput, outcome: Outcome, attackers: Attackers, limits: Limits) -> Exposure:
    """Here the threat's `labels` refer to the model's own answers: anyone who is turned down has a reason to try."""
    classes, is_right = inputs.model.classes_, outcome.verdict != "misclassified"
    as_answered, limits = replace(inputs, y=classes[outcome.before]), replace(limits, goal=inputs.goal)
    tries = inputs.threat.attackers(as_answered.y, classes) & (as_answered.y != inputs.goal)
    # A row that the model gets right has been searched already, unless only one of several other answers counts.
    verdict, needs_search = outcome.verdict.copy(), tries & (~is_right | (len(classes) > 2 and inputs.goal is not None))
    for start in range(0, needs_search.sum(), BLOCK):
        part = as_answered.take(rows := np.flatnonzero(needs_search)[start : start + BLOCK])
        verdict[rows] = verify_quietly(part.model, part.X, part.y, part.threat, limits).verdict
    succeeds = tries & (verdict == "vulnerable")
    found = pd.DataFrame({"rows": tries, "through": succeeds, "unknown": tries & (verdict == "unknown")})
    is_deserved = is_right if inputs.goal is None else inputs.y != inputs.goal
    counts = found.assign(deserved=succeeds & is_deserved).groupby(outcome.before).sum().query("rows > 0")
    counts.insert(0, "label", pd.Series(inputs.class_names, dtype=object))

    is_other = is_right & ~inputs.attacker_classes[outcome.before] if inputs.goal is None else ~is_deserved
    unsuccessful = attackers.rows[np.isin(attackers.verdict, ["robust", "unknown"])]
    others = {str(key): int(count) for key, count in found[is_other].sum().items()}
    return Exposure(counts.reset_index(drop=True), _blanks(as_answered, unsuccessful), others)


def _blanks(inputs: AuditInput, unsuccessful: np.ndarray) -> pd.DataFrame:
    """What the attackers would gain by filling the blanks that the threat leaves alone.

    For each such column that the threat moves, this counts the `unsuccessful` attackers with a blank there, and those
    of them that would succeed by typing its median or its commonest category.
    """
    found, first = [], inputs.read(inputs.X[:BLOCK])
    for j in np.flatnonzero(inputs.attacked_columns(first)).tolist():
        cells = inputs.X[first.frame.columns[j]]
        rows, cells = unsuccessful[cells.isna().to_numpy()[unsuccessful]][:BLOCK], cells.dropna()
        if not len(rows) or not len(cells):
            continue
        usual = (
            cells.sort_values().index[len(cells) // 2] if first.is_quantity[j] else cells.eq(cells.mode()[0]).idxmax()
        )
        both = inputs.read(inputs.X.loc[[*inputs.X.index[rows], usual]])
        table = both.take(slice(-1))
        allowed, values = inputs.threat.allowed_moves(table), table.values.copy()
        if np.isnan(enclosed(allowed, table).ends(j)[1]).all():
            values[:, j] = both.values[-1, j]
            filled = table.moved(allowed.followed(table.values, values))
            answers = inputs.model.classes_[inputs.model.predict_original(filled)]
            succeeds = answers != inputs.y[rows] if inputs.goal is None else answers == inputs.goal
            found.append((str(cells.name), len(rows), str(cells[usual]).removesuffix(".0"), int(succeeds.sum())))
    blanks = pd.DataFrame(found, columns=["column", "rows", "usual", "through"])
    return blanks.sort_values(["through", "column"], ascending=[False, True], ignore_index=True)

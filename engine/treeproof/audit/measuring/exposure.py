"""Who else could get through: every row that the model turns down, rightly or not, and those with a blank to fill."""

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

    classes: pd.DataFrame  # for each answer, how many rows get it, and how many of those could get through
    blanks: pd.DataFrame  # columns whose blanks the threat leaves alone, and what typing a usual value would do
    # Likewise for the rows that are counted apart. With a goal, those are the ones that deserve it and are turned down.
    others: dict[str, int]


def measure_exposure(inputs: AuditInput, outcome: Outcome, attackers: Attackers, limits: Limits) -> Exposure:
    """Here the threat's `labels` refer to the model's own answers: anyone who is turned down has a reason to try."""
    classes, is_right = inputs.model.classes_, outcome.verdict != "misclassified"
    own, limits = replace(inputs, y=classes[outcome.before]), replace(limits, goal=inputs.goal)
    tries = inputs.threat.attackers(own.y, classes) & (own.y != inputs.goal)
    # A row that the model gets right has been searched already, unless only one of several other answers counts.
    verdict, is_open = outcome.verdict.copy(), tries & (~is_right | (len(classes) > 2 and inputs.goal is not None))
    for start in range(0, is_open.sum(), BLOCK):
        part = own.take(rows := np.flatnonzero(is_open)[start : start + BLOCK])
        verdict[rows] = verify_quietly(part.model, part.X, part.y, part.threat, limits).verdict
    through = tries & (verdict == "vulnerable")
    found = pd.DataFrame({"rows": tries, "through": through, "unknown": tries & (verdict == "unknown")})
    is_deserved = is_right if inputs.goal is None else inputs.y != inputs.goal
    counts = found.assign(deserved=through & is_deserved).groupby(outcome.before).sum().query("rows > 0")
    counts.insert(0, "label", pd.Series(inputs.class_names, dtype=object))

    is_other = is_right & ~inputs.counted[outcome.before] if inputs.goal is None else ~is_deserved
    held = attackers.rows[np.isin(attackers.verdict, ["robust", "unknown"])]
    others = {str(key): int(count) for key, count in found[is_other].sum().items()}
    return Exposure(counts.reset_index(drop=True), _blanks(own, held), others)


def _blanks(own: AuditInput, held: np.ndarray) -> pd.DataFrame:
    """For each column that the threat moves but cannot fill, how many of the rows that are `held` back have a blank
    there, and how many of those would get through by typing its median or its commonest category.
    """
    found, first = [], own.read(own.X[:BLOCK])
    for j in np.flatnonzero(own.own_columns(first)).tolist():
        cells = own.X[first.frame.columns[j]]
        if not len(rows := held[cells.isna().to_numpy()[held]][:BLOCK]) or not len(cells := cells.dropna()):
            continue
        usual = (
            cells.sort_values().index[len(cells) // 2] if first.is_quantity[j] else cells.eq(cells.mode()[0]).idxmax()
        )
        both = own.read(own.X.loc[[*own.X.index[rows], usual]])
        table = both.take(slice(-1))
        allowed, values = own.threat.allowed_moves(table), table.values.copy()
        if np.isnan(enclosed(allowed, table).ends(j)[1]).all():
            values[:, j] = both.values[-1, j]
            answers = own.model.classes_[
                own.model.predict_original(table.moved(allowed.followed(table.values, values)))
            ]
            through = answers != own.y[rows] if own.goal is None else answers == own.goal
            found.append((str(cells.name), len(rows), str(cells[usual]).removesuffix(".0"), int(through.sum())))
    blanks = pd.DataFrame(found, columns=["column", "rows", "usual", "through"])
    return blanks.sort_values(["through", "column"], ascending=[False, True], ignore_index=True)

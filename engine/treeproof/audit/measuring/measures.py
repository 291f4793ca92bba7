"""The scores, the groups, the budget curve and the ranking of the columns, as tidy tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from treeproof.audit.inputs import AuditInput, encode_like
from treeproof.audit.measuring.attackers import Attackers
from treeproof.audit.measuring.rows import Outcome
from treeproof.tables.table import same

BUDGETS = (0.03125, 0.125, 0.25, 0.5, 0.75, 1.5, 2.0)  # multiples of the threat's own
MAX_GROUPS = 20
MAX_FEATURES = 15


def wilson_interval(hits: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval for a proportion."""
    return tuple(binomtest(int(hits), int(total)).proportion_ci(method="wilson")) if total else (np.nan, np.nan)


def _rates(clean: tuple[int, int], worst: tuple[int, int], best: tuple[int, int]) -> dict[str, float]:
    """Each argument is hits and a total. `worst` counts the unknown rows as vulnerable, and `best` as robust."""
    rates = [hits / total if total else np.nan for hits, total in (clean, worst, best)]
    ends = (*wilson_interval(*clean), wilson_interval(*worst)[0], wilson_interval(*best)[1])
    names = ("clean", "lower", "upper", "clean_from", "clean_to", "attacked_from", "attacked_to")
    return dict(zip(names, map(float, (*rates, *ends)), strict=True))


def accuracy(verdict: np.ndarray) -> dict[str, float]:
    """The share of these rows that is not misclassified, and the share that is robust, with their intervals."""
    n, robust, unknown = len(verdict), (verdict == "robust").sum(), (verdict == "unknown").sum()
    return _rates(((verdict != "misclassified").sum(), n), (robust, n), (robust + unknown, n))


def scores(inputs: AuditInput, outcome: Outcome) -> pd.DataFrame:
    """Accuracy, and each class's precision and recall. With over two classes, precision is under the attacks found."""
    truth, unknown = inputs.truth, outcome.verdict == "unknown"
    rows: list[dict] = [{"measure": "accuracy", "label": None, "rows": len(truth), **accuracy(outcome.verdict)}]
    for k, name in enumerate(inputs.class_names):
        actual, clean, attacked = truth == k, outcome.before == k, outcome.after == k
        true, false = (actual & attacked & ~unknown).sum(), (~actual & attacked).sum()  # positives, under attack
        maybe_true, maybe_false = (actual & unknown).sum(), (~actual & unknown).sum()
        worst, best = (true, true + false + maybe_false), (true + maybe_true, true + maybe_true + false)
        precision = _rates(((actual & clean).sum(), clean.sum()), worst, best)
        recall = accuracy(outcome.verdict[actual])
        rows.append({"measure": "precision", "label": name, "rows": int(clean.sum()), **precision})
        rows.append({"measure": "recall", "label": name, "rows": int(actual.sum()), **recall})
    return pd.DataFrame(rows).assign(label=pd.Series([row["label"] for row in rows], dtype=object))


def by_group(inputs: AuditInput, outcome: Outcome) -> pd.DataFrame | None:
    """Accuracy in each group. A column with many numbers is cut into five bands, and rare categories are pooled."""
    if (groups := inputs.groups) is None:
        return None
    if groups.nunique() > MAX_GROUPS and groups.dtype.kind in "fiu":
        bands = pd.qcut(groups.astype(float), 5, labels=False, duplicates="drop")
        bands = bands.fillna(0).where(groups.notna())
        spans = groups.groupby(bands).agg(lambda band: f"{band.min():g} to {band.max():g}")
        names, order = bands.map(spans), list(spans)
    else:
        common = groups.value_counts().loc[lambda n: n > 0].index[:MAX_GROUPS].tolist()
        common.sort(key=lambda group: (isinstance(group, str), group))  # a column may mix numbers and words
        names = groups.astype(object).map(str).where(groups.isin(common), "(others)")
        order = [*map(str, common), "(others)"]
    names = names.where(groups.notna(), "(missing)").to_numpy()
    parts = {name: outcome.verdict[names == name] for name in [*order, "(missing)"]}
    return pd.DataFrame(
        {"group": name, "rows": len(verdict), "unknown": int((verdict == "unknown").sum()), **accuracy(verdict)}
        for name, verdict in parts.items()
        if len(verdict)
    )


def budget_curve(attackers: Attackers, budgets: Sequence[float] = BUDGETS) -> pd.DataFrame:
    """The share of the attackers that is stopped at each multiple of their budget."""
    threats, verdict = {budget: attackers.inputs.threat.scaled(budget) for budget in sorted(budgets)}, attackers.verdict
    verdicts = {0.0: np.where(verdict == "misclassified", verdict, "robust"), 1.0: verdict}
    # A row that is robust at one budget is robust at any smaller one, so each pass searches only the others.
    for budget in (budget for budget in reversed(threats) if 0 < budget < 1):
        unproved = np.isin(verdict, ["vulnerable", "unknown"])
        verdict = verdicts[budget] = attackers.reverify(threats[budget], verdict, unproved)
    verdict = attackers.verdict
    for budget in (budget for budget in threats if budget > 1):
        try:
            unbroken = np.isin(verdict, ["robust", "unknown"])
            verdict = verdicts[budget] = attackers.reverify(threats[budget], verdict, unbroken)
        except ValueError:  # with a larger budget, rules may allow more states than their limit; the curve ends there
            break
    curve = pd.DataFrame({"budget": budget, **accuracy(verdicts[budget])} for budget in sorted(verdicts))
    return curve[["budget", "lower", "upper", "attacked_from", "attacked_to"]]


def rank_columns(attackers: Attackers, successful: Attackers, cheapest: pd.DataFrame | None) -> pd.DataFrame:
    """Rank the columns by how many of the successful attackers are stopped if that column cannot be changed.

    `successful` may be a sample of them. Only a proof counts as stopped. A tie goes to the column that is more often
    among the `cheapest` attacks, and then by name.
    """
    unfrozen, weight = accuracy(attackers.verdict), np.mean(attackers.verdict == "vulnerable") / len(successful)
    inputs, found = successful.inputs, []
    table = inputs.read(inputs.X)
    changed = ~same(table.values, encode_like(table, successful.outcome.examples))
    cheapest_for = {} if cheapest is None else dict(zip(cheapest["columns"].map(tuple), cheapest["rows"], strict=True))
    for j in np.flatnonzero(inputs.attacked_columns(table)):
        name = table.frame.columns[j]  # a witness that leaves the column alone still works, and needs no search
        verdict = successful.reverify(inputs.threat.frozen([name]), successful.verdict, changed[:, j])
        found.append((-np.sum(verdict == "robust"), -cheapest_for.get((str(name),), 0), str(name), name, verdict))
    rows, frozen, jointly = [], [], successful.verdict
    for *_, title, name, verdict in sorted(found, key=lambda entry: entry[:3])[:MAX_FEATURES]:
        frozen.append(name)
        if len(frozen) == 1:
            jointly = verdict
        else:
            jointly = successful.reverify(inputs.threat.frozen(frozen), jointly, jointly != "robust")
        stopped, unknown = (int(np.sum(verdict == kind)) for kind in ("robust", "unknown"))
        rows.append(
            {
                "feature": title,
                "stopped": stopped,
                "together": int(np.sum(jointly == "robust")),
                "unknown": max(unknown, int(np.sum(jointly == "unknown"))),
                "used": stopped / len(successful),
                "gain": stopped * weight,
                "lower": min(unfrozen["lower"] + stopped * weight, 1.0),
                "upper": min(unfrozen["upper"] + (stopped + unknown) * weight, 1.0),
            }
        )
    return pd.DataFrame(rows)

"""The audit's figures, as tidy tables."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from paperlib.audit.case import Case
from paperlib.audit.rows import Limits, Outcome, attack_rows
from paperlib.audit.training import MAX_TRAINING_ROWS, hardened, hold_out
from paperlib.data.table import Table
from paperlib.exact.verify import verify
from paperlib.importers import as_ensemble
from paperlib.threats.allowed import AllowedMoves, Choices, Threat, same

SHARES = (0.75, 0.5, 0.25, 0.125, 0.03125)  # of the budget
MULTIPLES = (1.5, 2.0)
MAX_GROUPS = 20
MAX_FEATURES = 15


def interval(hits: int, total: int) -> tuple[float, float]:
    """Wilson's 95% interval."""
    return tuple(binomtest(int(hits), int(total)).proportion_ci(method="wilson")) if total else (np.nan, np.nan)


def _measure(clean: tuple[int, int], worst: tuple[int, int], best: tuple[int, int]) -> dict[str, float]:
    """Each argument is hits and a total. `worst` counts the unknown rows as broken, and `best` as holding."""
    rates = [hits / total if total else np.nan for hits, total in (clean, worst, best)]
    ends = (*interval(*clean), interval(*worst)[0], interval(*best)[1])
    names = ("clean", "lower", "upper", "clean_from", "clean_to", "attacked_from", "attacked_to")
    return dict(zip(names, map(float, (*rates, *ends)), strict=True))


def _accuracy(verdict: np.ndarray) -> dict[str, float]:
    n, robust, unknown = len(verdict), (verdict == "robust").sum(), (verdict == "unknown").sum()
    return _measure(((verdict != "misclassified").sum(), n), (robust, n), (robust + unknown, n))


def scores(case: Case, outcome: Outcome) -> pd.DataFrame:
    """Accuracy, and each class's precision and recall. With over two classes, precision is under the attacks found."""
    own, unknown = case.model.positions(case.y), outcome.verdict == "unknown"
    rows: list[dict] = [{"measure": "accuracy", "label": None, "rows": len(own), **_accuracy(outcome.verdict)}]
    for k, name in enumerate(case.class_names):
        mine, said, led = own == k, outcome.before == k, outcome.after == k
        hits, kept, open_ = (mine & said).sum(), (mine & led & ~unknown).sum(), (mine & unknown).sum()
        intruders, maybe = (~mine & led).sum(), (~mine & unknown).sum()
        precision = _measure(
            (hits, said.sum()), (kept, kept + intruders + maybe), (kept + open_, kept + open_ + intruders)
        )
        rows.append({"measure": "precision", "label": name, "rows": int(said.sum()), **precision})
        rows.append({"measure": "recall", "label": name, "rows": int(mine.sum()), **_accuracy(outcome.verdict[mine])})
    return pd.DataFrame(rows).assign(label=pd.Series([row["label"] for row in rows], dtype=object))


def by_group(case: Case, outcome: Outcome) -> pd.DataFrame | None:
    """Many numbers become five bands, and rare categories one group."""
    if (groups := case.groups) is None:
        return None
    if groups.nunique() > MAX_GROUPS and groups.dtype.kind in "fiu":
        bands = pd.qcut(groups.astype(float), 5, labels=False, duplicates="drop")
        bands = bands.fillna(0).where(groups.notna())
        spans = groups.groupby(bands).agg(lambda band: f"{band.min():g} to {band.max():g}")
        names, order = bands.map(spans), list(spans)
    else:
        common = sorted(groups.value_counts().loc[lambda n: n > 0].index[:MAX_GROUPS].tolist())
        names = groups.astype(object).map(str).where(groups.isin(common), "(others)")
        order = [*map(str, common), "(others)"]
    names = names.where(groups.notna(), "(missing)").to_numpy()
    parts = {name: outcome.verdict[names == name] for name in [*order, "(missing)"]}
    return pd.DataFrame(
        {"group": name, "rows": len(verdict), "unknown": int((verdict == "unknown").sum()), **_accuracy(verdict)}
        for name, verdict in parts.items()
        if len(verdict)
    )


def sampled(case: Case, outcome: Outcome, size: int) -> tuple[Case, Outcome]:
    """The curve and the frozen features need many more searches, so a large table gives them a random part."""
    if size < 1:
        raise ValueError(f"The sample is at least one row, not {size}.")
    rows = np.sort(np.random.default_rng(case.about.get("seed", 0)).permutation(len(case.y))[:size])
    return case.take(rows), outcome.take(rows)


def _again(case: Case, verdict: np.ndarray, rows: np.ndarray, threat: Any, limits: Limits) -> np.ndarray:
    """The verdicts after `rows` are put to another threat."""
    verdict = verdict.copy()
    if rows.any():
        verdict[rows] = verify(case.model, case.X[rows], case.y[rows], threat, progress=False, **vars(limits)).verdict
    return verdict


def budget_curve(case: Case, outcome: Outcome, limits: Limits) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Accuracy against the attacker's budget, and each row's example from the smallest budget that broke it."""
    verdicts, examples = {1.0: outcome.verdict}, outcome.examples
    verdict = outcome.verdict
    for share in SHARES:  # a row that holds against a budget holds against a smaller one
        verdict = verdict.copy()
        if len(rows := np.flatnonzero(np.isin(verdict, ["vulnerable", "unknown"]))):
            found = attack_rows(case.model, case.X.iloc[rows], case.y[rows], case.threat.scaled(share), limits)
            verdict[rows], cheaper = found.verdict, found.examples[found.verdict == "vulnerable"]
            examples = pd.concat([examples.drop(cheaper.index), cheaper]).loc[case.X.index]
        verdicts[share] = verdict
    verdicts[0.0] = np.where(verdict == "misclassified", verdict, "robust")
    verdict = outcome.verdict
    for multiple in MULTIPLES:
        try:
            open_ = np.isin(verdict, ["robust", "unknown"])
            verdict = verdicts[multiple] = _again(case, verdict, open_, case.threat.scaled(multiple), limits)
        except ValueError:  # rules that fit their limit on states at the budget may pass it beyond
            break
    curve = pd.DataFrame({"budget": share, **_accuracy(verdicts[share])} for share in sorted(verdicts))
    return curve[["budget", "lower", "upper", "attacked_from", "attacked_to"]], examples


@dataclass(frozen=True)
class Frozen:
    """A threat that has to leave one column as it is."""

    threat: Threat
    column: int

    def __getattr__(self, name: str) -> Any:
        return getattr(self.threat, name)

    def allowed_moves(self, table: Table, timeout: float = np.inf) -> AllowedMoves:
        prices, own = self.threat.allowed_moves(table, timeout), table.values[:, self.column]
        low, high, choices = prices.low.copy(), prices.high.copy(), []
        low[:, self.column] = high[:, self.column] = own
        for choice in prices.choices:
            if self.column in choice.columns:
                keep = same(choice.values[:, choice.columns.index(self.column)], own[choice.rows])
                choice = Choices(choice.columns, choice.rows[keep], choice.values[keep], choice.cost[keep])
            choices.append(choice)
        return prices._replace(low=low, high=high, choices=choices)


def encoded(case: Case, examples: pd.DataFrame) -> tuple[Table, np.ndarray]:
    """The rows as the search reads them, and the examples in the same codes."""
    table = case.model.read(case.X, also=case.threat.names)
    return table, Table.of(examples[table.frame.columns], table.columns, named=False).values


def features(case: Case, outcome: Outcome, limits: Limits) -> pd.DataFrame:
    """How often the attacks change each feature, and the accuracy under attack if that one could not be changed."""
    table, values = encoded(case, outcome.examples)
    changed, rows = ~same(table.values, values), []
    now, broken = _accuracy(outcome.verdict)["lower"], (outcome.verdict == "vulnerable").sum()
    for j in np.argsort(-changed.sum(axis=0), kind="stable")[: min(changed.any(axis=0).sum(), MAX_FEATURES)]:
        # An attack that leaves the feature alone still works.
        open_ = changed[:, j] | (outcome.verdict == "unknown")
        frozen = _accuracy(_again(case, outcome.verdict, open_, Frozen(case.threat, j), limits))
        used = changed[:, j].sum() / broken
        rows.append((str(table.frame.columns[j]), used, frozen["lower"], frozen["upper"], frozen["lower"] - now))
    found = pd.DataFrame(rows, columns=["feature", "used", "lower", "upper", "gain"])
    return found.sort_values("gain", ascending=False, kind="stable", ignore_index=True)


@dataclass(frozen=True, eq=False)
class Hardening:
    """`comparison` has the `scores` of both models, on rows that the new one did not see."""

    model: Any
    comparison: pd.DataFrame
    n_trained: int
    n_compared: int


def harden_model(case: Case, outcome: Outcome, limits: Limits, scheduler: str | None = None) -> Hardening:
    seed = case.about.get("seed", 0)
    if case.training is None:
        seen, held = hold_out(case.y, seed)
        X, y, case, outcome = case.X.iloc[seen], case.y[seen], case.take(held), outcome.take(held)
    else:
        X, y = case.training
    if len(pd.unique(y)) != len(case.class_names):
        raise ValueError("Hardening needs rows of every class that the model has.")
    # The new model reads the old one's columns, and knows the same categories.
    names = list(case.model.read(X[:1], also=case.threat.names).frame)
    model = hardened(X[names], y, case.threat, seed)
    new = replace(case, model=as_ensemble(model, cutoff=case.cutoff))
    found = attack_rows(new.model, new.X, new.y, new.threat, limits, scheduler)
    parts = [scores(case, outcome).assign(model="audited"), scores(new, found).assign(model="hardened")]
    return Hardening(model, pd.concat(parts, ignore_index=True), min(len(y), MAX_TRAINING_ROWS), len(case.y))

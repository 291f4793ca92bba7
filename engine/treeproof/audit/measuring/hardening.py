"""Comparing a retrained model fairly with the audited one."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.metrics import log_loss, roc_auc_score

from treeproof.audit.inputs import AuditInput
from treeproof.audit.measuring.attackers import find_attackers
from treeproof.audit.measuring.measures import accuracy, scores
from treeproof.audit.measuring.refitting import ensemble_like
from treeproof.audit.measuring.rows import Limits, Outcome, attack_rows
from treeproof.exact.questions.metrics import score_probabilities
from treeproof.importers.prepare import original_proba
from treeproof.model.ensemble import Ensemble
from treeproof.model.trees import COUNTS
from treeproof.tables.column import Column

HELPS, NO_HELP, UNCLEAR = "helps", "does not help", "unclear"
MAX_RANKED = 5000  # rows for the AUC under attack, which needs each row's very worst score
RANKING_NODES = 2000  # the node limit for each of those rows. Where it does not suffice, that AUC is a range
SLACK = 0.2  # two models are comparable if their counts of the rarer answer differ by at most this share


class Retrained(NamedTuple):
    """A new model, with its file."""

    model: Any
    method: str  # what it is, in words
    file: str
    content: bytes


class Terms(NamedTuple):
    """What every comparison of one audit shares. The first two go by the whole table, not by the compared rows."""

    key_class: int  # the class that `quality` is about, as a position
    attacker_classes: np.ndarray
    trained_on: np.ndarray  # the labels of the rows that the new models learn from
    limits: Limits
    scheduler: str | None


@dataclass(frozen=True, eq=False)
class Hardening:
    """A new model beside the audited one, on rows that it did not see. docs/audit.md has the tables' keys."""

    new: Retrained
    columns: tuple[Column, ...]  # that it reads
    comparison: pd.DataFrame  # the `scores` of both
    cutoff: float | None  # at which it gives each of two answers as often as the audited model does
    quality: pd.DataFrame  # what does not depend on a cut-off, for both and for the majority class
    gains: pd.DataFrame  # in accuracy and in each class's recall under attack, with paired intervals
    stopped: pd.DataFrame  # the share of the attackers that each stops
    gain: dict[str, float]  # in that share, with its paired interval
    advice: str
    reason: str


def compare(inputs: AuditInput, outcome: Outcome, new: Retrained, terms: Terms) -> Hardening:
    """Judge a new model beside the audited one, on the rows of `inputs`, which it has not seen."""
    k, counted, trained_on, limits, scheduler = terms
    cutoff, ensemble = at_same_rate(inputs.model, new.model, inputs.X, outcome)
    retrained = replace(inputs, model=ensemble)
    found = attack_rows(retrained.model, inputs.X, inputs.y, inputs.threat, limits, scheduler)
    sides = {"audited": (inputs, outcome), "hardened": (retrained, found)}
    comparison = pd.concat([scores(*side).assign(model=name) for name, side in sides.items()], ignore_index=True)
    quality = pd.DataFrame([*(_quality(*side, k, limits) for side in sides.values()), _majority(inputs, k, trained_on)])
    quality.insert(0, "model", [*sides, "majority"])
    verdicts = {}
    for name, side in sides.items():
        attackers = find_attackers(*side, counted, limits, scheduler)
        verdicts[name] = attackers.verdict[np.argsort(attackers.rows)]  # in one order for both, so that they pair up
    stopped = pd.DataFrame({"model": name, "rows": len(each), **accuracy(each)} for name, each in verdicts.items())
    gains, gain = _gains(inputs, outcome.verdict, found.verdict), _gain(*verdicts.values())
    advice = _advice(inputs, outcome, found, gains, gain, verdicts["audited"])
    return Hardening(new, ensemble.columns, comparison, cutoff, quality, gains, stopped, gain, *advice)


def at_same_rate(audited: Ensemble, model: Any, X: pd.DataFrame, outcome: Outcome) -> tuple[float | None, Ensemble]:
    """A cut-off at which a new model gives each of two answers as often as in `outcome`, and its ensemble with that."""
    ensemble = ensemble_like(audited, model, X, None)
    if len(ensemble.classes_) > 2 or ensemble.trees.link == COUNTS:
        return None, ensemble
    proba = original_proba(ensemble, ensemble.read(X))[:, 1]
    cutoff = matching_cutoff(proba, round(np.mean(outcome.before == 1) * len(X)))
    return cutoff, ensemble_like(audited, model, X, cutoff)


def is_comparable(old: np.ndarray, new: np.ndarray, n_classes: int) -> bool:
    """Whether two models give each of two answers about as often. Their answers need not be to the same rows."""
    expected = np.bincount(old, minlength=2) * len(new) / len(old)
    return n_classes > 2 or bool(abs(new.sum() - expected[1]) <= max(SLACK * expected.min(), 0.5))


def matching_cutoff(proba: np.ndarray, count: int) -> float:
    """The cut-off that `count` of these probabilities reach, or as nearly so many as their ties allow."""
    levels, counts = np.unique(proba, return_counts=True)
    reaching = len(proba) - np.cumsum([0, *counts])
    low, high = np.concatenate([[0], levels, [1]])[np.argmin(abs(reaching - count)) :][:2].tolist()
    # Someone will type it in, so it gets no more digits than it needs.
    short = (round((low + high) / 2, digits) for digits in range(1, 17))
    cutoff = next((cutoff for cutoff in short if low < cutoff < high), high)
    return float(np.clip(cutoff, np.finfo(float).tiny, np.nextafter(1, 0)))


def paired_gain(gained: int, lost: int, total: int) -> tuple[float, float]:
    """Bonett and Price's 95% interval for the difference between two shares of the same rows."""
    up, down = (gained + 1) / (total + 2), (lost + 1) / (total + 2)
    margin = norm.ppf(0.975) * np.sqrt((up + down - (up - down) ** 2) / (total + 2))
    return max(up - down - margin, -1), min(up - down + margin, 1)


def _gain(old: np.ndarray, new: np.ndarray) -> dict[str, float]:
    """An unknown row counts against the hardened model at the interval's lower end, and for it at the upper."""
    proved = [verdict == "robust" for verdict in (old, new)]
    possible = [np.isin(verdict, ["robust", "unknown"]) for verdict in (old, new)]
    low = paired_gain((proved[1] & ~possible[0]).sum(), (~proved[1] & possible[0]).sum(), len(old))[0]
    high = paired_gain((possible[1] & ~proved[0]).sum(), (~possible[1] & proved[0]).sum(), len(old))[1]
    gain = (proved[1].sum() - possible[0].sum()) / max(len(old), 1)
    return {"gain": float(gain), "gain_from": float(low), "gain_to": float(high)}


def _gains(inputs: AuditInput, old: np.ndarray, new: np.ndarray) -> pd.DataFrame:
    truth = inputs.truth
    parts = [("recall", name, truth == k) for k, name in enumerate(inputs.class_names) if k in truth]
    parts.insert(0, ("accuracy", None, truth >= 0))
    gains = pd.DataFrame(
        {"measure": measure, "label": None, **_gain(old[rows], new[rows])} for measure, _, rows in parts
    )
    return gains.assign(label=pd.Series([label for _, label, _ in parts], dtype=object))


def _advice(
    inputs: AuditInput, old: Outcome, new: Outcome, gains: pd.DataFrame, gain: dict[str, float], stopped: np.ndarray
) -> tuple[str, str]:
    """Whether retraining helps, and why. `stopped` has the audited model's verdicts on the attackers."""
    truth, overall = inputs.truth, gains.iloc[0]
    attacking = inputs.table_labels(np.unique(truth[inputs.threat.attackers(inputs.y, inputs.model.classes_)])).tolist()
    recalls = gains[1:].loc[lambda rows: rows["label"].isin(attacking)]
    recall = pd.Series(new.verdict != "misclassified").mul(new.verdict != "vulnerable").groupby(truth).mean()
    if not np.isin(stopped, ["vulnerable", "unknown"]).any():
        return NO_HELP, "On the rows that were compared, lying gets nobody past the audited model."
    if len(recall) > 1 and recall.mean() <= 1 / len(recall):
        return NO_HELP, "Under attack, the new model tells the classes apart no better than giving everyone one answer."
    if not is_comparable(old.before, new.before, len(inputs.class_names)):
        return UNCLEAR, "No cut-off makes the new model give each answer about as often as the audited one does."
    if overall["gain_to"] <= 0:
        return NO_HELP, "Under attack, the new model is right less often."
    for row in recalls.sort_values("gain_to").query("gain < 0").itertuples():
        verdict, verb = (NO_HELP, "catches") if row.gain_to < 0 else (UNCLEAR, "may catch")
        return verdict, f"Under attack, the new model {verb} fewer of the rows that are {inputs.in_words(row.label)}."
    if gain["gain_to"] < 0:
        return NO_HELP, "More of those who lie get past the new model."
    if gain["gain_from"] <= 0:
        return UNCLEAR, "On these rows, the difference under attack could be chance."
    if overall["gain"] < 0:
        return (
            UNCLEAR,
            "Fewer of those who lie get past the new model, but under attack it is right less often overall.",
        )
    return HELPS, "Fewer of those who lie get past the new model, by more than chance would explain."


def _quality(inputs: AuditInput, outcome: Outcome, k: int, limits: Limits) -> dict[str, float]:
    """`answered` and `mean_probability` are for class `k`. A hard vote has no probabilities, and so only the first."""
    found = {"answered": np.mean(outcome.before == k)}
    if inputs.model.trees.link == COUNTS:
        return found
    proba = original_proba(inputs.model, inputs.model.read(inputs.X)).astype(float).clip(0, 1)
    found |= _calibration(inputs.truth, proba, k) | {"auc": _auc(inputs.truth, proba)}
    if proba.shape[1] == 2:
        part = inputs.take(inputs.shuffled()[:MAX_RANKED])
        table, effort = part.read(part.X), limits.effort(RANKING_NODES)
        ends = score_probabilities("roc_auc", None, part.model, table, part.truth, part.threat, 1, **effort)
        found["attacked_auc_lower"], found["attacked_auc_upper"] = ends
    return found


def _majority(inputs: AuditInput, k: int, trained_on: np.ndarray) -> dict[str, float]:
    """A model that gives every row the classes' shares, and so always answers the commonest."""
    truth = inputs.truth
    shares = np.bincount(inputs.model.positions(trained_on)) / len(trained_on)
    aucs = dict.fromkeys(["auc", "attacked_auc_lower", "attacked_auc_upper"], 0.5)
    answered = float(k == np.bincount(truth).argmax())
    return {"answered": answered, **_calibration(truth, np.tile(shares, (len(truth), 1)), k), **aucs}


def _calibration(truth: np.ndarray, proba: np.ndarray, k: int) -> dict[str, float]:
    loss = log_loss(truth, proba / proba.sum(axis=1, keepdims=True), labels=np.arange(proba.shape[1]))
    return {"log_loss": loss, "mean_probability": proba[:, k].mean()}


def _auc(truth: np.ndarray, proba: np.ndarray) -> float:
    """The mean over the classes of each against the rest."""
    present = np.unique(truth)
    return float(np.mean([roc_auc_score(truth == k, proba[:, k]) for k in present])) if len(present) > 1 else np.nan

"""Training a model against the threat, and comparing it fairly with the audited one."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.metrics import log_loss, roc_auc_score

from treeproof.audit.inputs import AuditInput, table_digest
from treeproof.audit.measuring.attackers import find_attackers
from treeproof.audit.measuring.measures import accuracy, scores
from treeproof.audit.measuring.rows import BLOCK, Limits, Outcome, attack_rows
from treeproof.audit.measuring.training import check_hardening, hold_out, train_hardened
from treeproof.exact.questions.metrics import score_probabilities
from treeproof.importers.prepare import as_ensemble, original_proba
from treeproof.model.trees import COUNTS

HELPS, NO_HELP, UNCLEAR = "helps", "does not help", "unclear"
MAX_RANKED = 5000  # rows for the AUC under attack, which needs each row's very worst score
RANKING_NODES = 2000  # the node limit for each of those rows. Where it does not suffice, that AUC is a range
LEARNT_FROM = "[data: paperlib-table-"  # LightGBM's own setting for where a model's training rows came from
SLACK = 0.2  # two models are comparable if their counts of the rarer answer differ by at most this share


@dataclass(frozen=True, eq=False)
class Hardening:
    """A hardened model beside the audited one, on rows that it did not see. docs/audit.md has the tables' keys."""

    model: Any
    comparison: pd.DataFrame  # the `scores` of both
    n_trained: int
    n_compared: int
    cutoff: float | None  # at which it gives each of two answers as often as the audited model does
    key_class: int  # the class that `quality` is about, as a position
    quality: pd.DataFrame  # what does not depend on a cut-off, for both and for the majority class
    gains: pd.DataFrame  # in accuracy and in each class's recall under attack, with paired intervals
    stopped: pd.DataFrame  # the share of the attackers that each stops
    gain: dict[str, float]  # in that share, with its paired interval
    advice: str
    reason: str
    exported: str  # the model in LightGBM's format


def why_not_hardenable(inputs: AuditInput) -> str | None:
    """Why no model can be hardened for this audit, if none can."""
    from treeproof.defences.export import stored_categories  # it loads LightGBM, which most audits do not need

    if inputs.tolerance is not None:
        return "No model here hardens a regressor."
    if not inputs.has_labels:
        return "Training a model, and judging it, needs true labels."
    try:
        y = inputs.training[1] if inputs.training else inputs.y[hold_out(inputs.y, inputs.held_out, inputs.seed)[0]]
        check_hardening(inputs.threat, y, len(inputs.class_names))
        stored_categories(inputs.read(inputs.X[:BLOCK]).columns)
    except (ValueError, TypeError) as error:
        return str(error)
    return None


def harden_model(
    inputs: AuditInput,
    outcome: Outcome,
    limits: Limits,
    scheduler: str | None,
    trainer: Callable[..., Any] | None,
    max_rows: int,
) -> Hardening:
    """Train a model against the threat, and compare it with the audited one on rows that it has not seen."""
    k, counted = inputs.key_class, inputs.attacker_classes  # by the whole table, of which only a part may be compared
    columns = inputs.columns  # the new model reads the same columns and categories as the old
    order = inputs.canonical_order()
    if inputs.training is None:
        seen, held = (order[rows] for rows in hold_out(inputs.y[order], inputs.held_out, inputs.seed))
        training = inputs.take(seen)
    else:
        training, held = replace(inputs, X=inputs.training[0], y=inputs.training[1], groups=None), order
    inputs, outcome = inputs.take(held), outcome.take(held)
    check_hardening(inputs.threat, training.y, len(inputs.class_names))
    rows = training.shuffled()[:max_rows]
    model = train_hardened(
        trainer, training.X[columns].iloc[rows], training.y[rows], inputs.threat.in_name_order(), inputs.seed
    )
    exported = model.to_lightgbm().model_to_string()
    if inputs.training is None or inputs.origin.is_baseline:  # so that an audit of it on this same table can say so
        model._learnt_from = table_digest(pd.concat([training.X[columns], inputs.X[columns]]), columns)
        exported = exported.replace("[data: ]\n", "")
        exported = exported.replace("\nparameters:\n", f"\nparameters:\n{LEARNT_FROM}{model._learnt_from}]\n", 1)

    cutoff = None
    if len(inputs.class_names) == 2:
        cutoff = matching_cutoff(model.predict_proba(inputs.X)[:, 1], (outcome.before == 1).sum())
    new = replace(inputs, model=as_ensemble(model, cutoff=cutoff))
    found = attack_rows(new.model, new.X, new.y, new.threat, limits, scheduler)
    sides = {"audited": (inputs, outcome), "hardened": (new, found)}
    comparison = pd.concat([scores(*side).assign(model=name) for name, side in sides.items()], ignore_index=True)
    quality = pd.DataFrame([*(_quality(*side, k, limits) for side in sides.values()), _majority(inputs, k, training.y)])
    quality.insert(0, "model", [*sides, "majority"])
    verdicts = {}
    for name, side in sides.items():
        attackers = find_attackers(*side, counted, limits, scheduler)
        verdicts[name] = attackers.verdict[np.argsort(attackers.rows)]  # in one order for both, so that they pair up
    stopped = pd.DataFrame({"model": name, "rows": len(each), **accuracy(each)} for name, each in verdicts.items())
    gains, gain = _gains(inputs, outcome.verdict, found.verdict), _gain(*verdicts.values())
    advice = _advice(inputs, outcome, found, gains, gain, verdicts["audited"])
    return Hardening(
        model, comparison, len(rows), len(inputs.y), cutoff, k, quality, gains, stopped, gain, *advice, exported
    )


def learnt_from(model_file: str | Path | None) -> str:
    """The digest of the table that a model learnt from, if its file is one that an audit has written."""
    if not model_file:
        return ""
    with open(model_file, "rb") as file:
        content = file.read() if file.read(4) == b"tree" else b""
    found = re.search(re.escape(LEARNT_FROM.encode()) + rb"(\w{64})", content)
    return found[1].decode() if found else ""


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
    given = [np.bincount(outcome.before, minlength=2) for outcome in (old, new)]
    if not np.isin(stopped, ["vulnerable", "unknown"]).any():
        return NO_HELP, "On the rows that were compared, lying gets nobody past the audited model."
    if len(recall) > 1 and recall.mean() <= 1 / len(recall):
        return NO_HELP, "Under attack, the new model tells the classes apart no better than giving everyone one answer."
    if len(inputs.class_names) == 2 and abs(given[0] - given[1]).max() > SLACK * given[0].min():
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

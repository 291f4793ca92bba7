"""Retraining against the threat: one of our trainers and a refit of the audited model, of which one is recommended."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from treeproof.audit.inputs import AuditInput, table_digest
from treeproof.audit.measuring.hardening import Hardening, Retrained, Terms, at_same_rate, compare, is_comparable
from treeproof.audit.measuring.refitting import AuditedRefit, saved, settings_of
from treeproof.audit.measuring.rows import BLOCK, Limits, Outcome
from treeproof.audit.measuring.training import check_hardening, for_labels, hold_out, train_hardened
from treeproof.defences.hardened.classifier import ANCHORS, UNHARDENED
from treeproof.defences.trainers import with_categories
from treeproof.exact.questions.scorer import robust_scorer

HARDENED, RECOMMENDED = "hardened.txt", "recommended"
CHOOSING_NODES = 1000  # the node limit for each row while the candidates are compared
LEARNT_FROM = "[data: paperlib-table-"  # LightGBM's own setting for where a model's training rows came from


@dataclass(frozen=True, eq=False)
class Retraining:
    """What an audit has trained."""

    hardened: Hardening  # of our trainer's model
    recommended: Hardening  # the same, or else that of the audited model's refit
    candidates: pd.DataFrame  # each `method`, its `score` on held-out training rows, and whether it was `chosen`
    note: str  # why the audited model was not refitted, or which of its settings the refit lacks
    n_trained: int
    n_compared: int
    key_class: int

    @property
    def compared(self) -> dict[str, Hardening]:
        """The new models that were judged beside the audited one, by their names in the report."""
        return {"hardened": self.hardened} | (
            {} if self.recommended is self.hardened else {"refitted": self.recommended}
        )

    def side_by_side(self, part: str) -> pd.DataFrame:
        """One of the tables of `Hardening`, with the audited model's rows and then each new model's under its name."""
        tables = {name: getattr(hardening, part) for name, hardening in self.compared.items()}
        new = (rows[rows["model"] == "hardened"].assign(model=name) for name, rows in tables.items())
        first = tables["hardened"]
        return pd.concat(
            [first.query("model == 'audited'"), *new, first.query("model == 'majority'")], ignore_index=True
        )


def why_not_hardenable(inputs: AuditInput) -> str | None:
    """Why no model can be hardened for this audit, if none can."""
    from treeproof.defences.export import stored_categories  # it loads LightGBM, which most audits do not need

    if inputs.tolerance is not None:
        return "No model here hardens a regressor."
    if not inputs.has_labels:
        return "Training a model, and judging it, needs true labels."
    try:
        y = inputs.training[1] if inputs.training else inputs.y[hold_out(inputs.y, inputs.held_out, inputs.seed)[0]]
        check_hardening(y, len(inputs.class_names))
        stored_categories(inputs.read(inputs.X[:BLOCK]).columns)
    except (ValueError, TypeError) as error:
        return str(error)
    return None


def retrain(
    inputs: AuditInput,
    outcome: Outcome,
    limits: Limits,
    scheduler: str | None,
    trainer: Callable[..., Any] | None,
    refit: bool,
    max_rows: int,
) -> Retraining:
    """Train the candidates, choose on held-out training rows, and judge on other rows that none of them has seen."""
    order, columns = inputs.canonical_order(), inputs.columns
    if inputs.training is None:
        seen, held = (order[rows] for rows in hold_out(inputs.y[order], inputs.held_out, inputs.seed))
        training = inputs.take(seen)
    else:
        training, held = replace(inputs, X=inputs.training[0], y=inputs.training[1], groups=None), order
    check_hardening(training.y, len(inputs.class_names))
    terms = Terms(inputs.key_class, inputs.attacker_classes, training.y, limits, scheduler)
    digest = ""
    if inputs.training is None or inputs.origin.is_baseline:  # so that an audit on this same table can say so
        digest = table_digest(pd.concat([training.X[columns], inputs.X[columns].iloc[held]]), columns)
    inputs, outcome, training = inputs.take(held), outcome.take(held), training.take(training.shuffled()[:max_rows])
    threat = inputs.threat.in_name_order()

    def train(rows: AuditInput) -> Any:
        return train_hardened(trainer, with_categories(inputs.read(rows.X)), rows.y, threat, inputs.seed)

    def score(model: Any, X: pd.DataFrame, y: np.ndarray) -> float:
        """Balanced accuracy under attack, where the model gives each answer as often as the audited one does.

        A model whose probabilities are too coarse for that cannot be shown to help, and so comes last.
        """
        ensemble = at_same_rate(inputs.model, model, X, outcome)[1]
        if not is_comparable(outcome.before, ensemble.predict_original(ensemble.read(X)), len(inputs.class_names)):
            return -np.inf
        return robust_scorer(threat, max_nodes=limits.effort(CHOOSING_NODES)["max_nodes"])(ensemble, X, y)

    ours = _exported(train(training), digest)
    hardened = recommended = compare(inputs, outcome, ours, terms)
    candidates, note = pd.DataFrame({"method": [ours.method], "score": np.nan}), ""
    try:
        if refit:
            own, tried, note = _refitted(training, score, limits)
            if not own.splits_:
                raise ValueError("There are too few rows to hold some out and choose by.")
            seen, held = own.splits_[0]
            candidates["score"] = score(train(training.take(seen)), training.X.iloc[held], training.y[held])
            if tried["score"].max() > candidates["score"].item():
                new = _saved(own.estimator_, tried["method"][tried["score"].idxmax()], digest, inputs, ours)
                recommended = compare(inputs, outcome, new, terms)
            candidates = pd.concat([candidates, tried], ignore_index=True)
    except Exception as error:  # the user's own estimator can raise anything, and our trainer's model still stands
        note = f"The audited model could not be refitted. {str(error).strip().partition(chr(10))[0][:300]}"
    candidates["score"] = candidates["score"].replace(-np.inf, np.nan)
    candidates["chosen"] = candidates["method"] == recommended.new.method
    return Retraining(hardened, recommended, candidates, note, len(training.y), len(inputs.y), terms.key_class)


def _exported(model: Any, digest: str) -> Retrained:
    if digest:
        model._learnt_from = digest
    text = model.to_lightgbm().model_to_string().encode(errors="replace")
    return Retrained(model, type(model).__name__, HARDENED, _stamped(text, digest))


def _saved(model: Any, method: str, digest: str, inputs: AuditInput, ours: Retrained) -> Retrained:
    suffix, content = saved(model)
    if suffix == ".txt":
        content, line = _stamped(content, digest), re.compile(rb"\nfeature_names=.*")
        if inputs.origin.is_baseline:  # which has made-up names for the columns, where our export has the table's
            content = line.sub(lambda _: line.findall(ours.content)[0], content, count=1)
    return Retrained(model, method, RECOMMENDED + suffix, content)


def _stamped(text: bytes, digest: str) -> bytes:
    """A model in LightGBM's format, with the digest of the table that it learnt from."""
    stamp = f"\nparameters:\n{LEARNT_FROM}{digest}]\n".encode()
    return text.replace(b"[data: ]\n", b"").replace(b"\nparameters:\n", stamp, 1) if digest else text


def _refitted(
    training: AuditInput, score: Callable[..., float], limits: Limits
) -> tuple[AuditedRefit, pd.DataFrame, str]:
    """The audited model, hardened; the `method` and `score` of each way; and any note on its settings."""
    estimator, fit_params, note = settings_of(training)
    audited: Any = training.model
    effort = {"max_nodes": limits.effort(CHOOSING_NODES)["max_nodes"], "n_jobs": limits.n_jobs, "progress": False}
    threat = for_labels(training.threat.in_name_order(), training.y)
    own = AuditedRefit(estimator, threat, score, audited=audited, max_splits=1, random_state=training.seed, **effort)
    with warnings.catch_warnings(action="ignore"):  # the estimator has given its owner its own already
        own.set_params(trust_code=audited.predictor.is_trusted).fit(training.X, training.y, **fit_params)
    note = " ".join([note, *(f"Refitting on {way} failed: {error}" for way, error in own.failures_.items())]).strip()
    words = {UNHARDENED: "as it is", ANCHORS: "on anchors"}
    methods = [
        f"{type(estimator).__name__}, refitted {words.get(way, f'on {rounds} rounds of worst cases')}"
        for way, rounds in zip(own.results_["way"], own.results_["rounds"], strict=True)
    ]
    return own, pd.DataFrame({"method": methods, "score": own.results_["score"]}), note


def learnt_from(model_file: str | Path | None) -> str:
    """The digest of the table that a model learnt from, if its file is one that an audit has written."""
    if not model_file:
        return ""
    with open(model_file, "rb") as file:
        content = file.read() if file.read(4) == b"tree" else b""
    found = re.search(re.escape(LEARNT_FROM.encode()) + rb"(\w{64})", content)
    return found[1].decode() if found else ""

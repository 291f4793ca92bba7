"""The gate: the metric that `--fail-under` tests. A model that gives every row one answer never passes it."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from treeproof.audit.inputs import AuditInput
from treeproof.audit.measuring.rows import Limits, Outcome
from treeproof.exact.questions.metrics import (
    check_metric,
    positive_class,
    score_answers,
    score_probabilities,
    takes_probabilities,
)
from treeproof.importers.prepare import original_proba
from treeproof.model.trees import COUNTS


class Gate(NamedTuple):
    metric: str  # one of the scorer's, or "least_recall"
    label: Any  # the class that it is about, if it is about one
    fpr: float | None
    value: float | None  # what is proved under attack, or None if the rows do not define it
    is_constant: bool  # every row gets one answer, or one probability if the metric reads those


def check_gate(inputs: AuditInput, metric: str | None, fpr: float | None) -> None:
    check_metric(metric, fpr)
    if inputs.tolerance is not None and metric not in (None, "accuracy"):
        raise ValueError(f"A regressor has no {metric}. Leave out `metric`, to gate on the share within the tolerance.")
    if takes_probabilities(metric, fpr) and not inputs.has_labels:
        raise ValueError(f"The `metric` {metric} needs true labels.")
    if metric and inputs.tolerance is None:
        positive_class(inputs.model, inputs.threat, metric, fpr, inputs.cutoff)


def measure_gate(inputs: AuditInput, outcome: Outcome, limits: Limits, metric: str | None, fpr: float | None) -> Gate:
    """Without a metric, the figure is the least share of any class's rows that is proved robust."""
    truth, is_robust = inputs.truth, outcome.verdict == "robust"
    is_constant = has_one_answer(inputs, outcome)
    if inputs.tolerance is not None:
        return Gate("accuracy", None, None, float(is_robust.mean()), is_constant)
    if metric is None:
        value, k = min((float(is_robust[truth == k].mean()), k) for k in np.unique(truth))
        return Gate("least_recall", inputs.class_names[k], None, value, is_constant)
    k = positive_class(inputs.model, inputs.threat, metric, fpr, inputs.cutoff)
    if takes_probabilities(metric, fpr):
        table, effort = inputs.read(inputs.X), limits.effort()
        value = score_probabilities(metric, fpr, inputs.model, table, truth, inputs.threat, k, **effort)[0]
        is_constant = not np.ptp(original_proba(inputs.model, table), axis=0).any()
    else:
        value = score_answers(metric, truth, is_robust, k)
    label = inputs.class_names[k] if metric in ("recall", "f1", "average_precision") else None
    return Gate(metric, label, fpr, None if np.isnan(value) else value, is_constant)


def has_one_answer(inputs: AuditInput, outcome: Outcome) -> bool:
    """Whether every row gets the same answer. Rows of one class may rightly do so, if an attack shows another."""
    is_one_class = (inputs.y == inputs.y[0]).all()
    return bool((outcome.before == outcome.before[0]).all() and not (is_one_class and "vulnerable" in outcome.verdict))


def likely_cause(inputs: AuditInput, outcome: Outcome) -> tuple[str, str]:
    """Why a model gives every row one answer, and what to do about it."""
    remedy = "Check that the table holds the model's columns in the units of its training, and audit again."
    if inputs.has_labels and (inputs.y == inputs.y[0]).all():
        return (
            "The table has no other kind of row, so a model that never tells rows apart would look the same.",
            "Audit rows of every kind.",
        )
    if len(inputs.class_names) != 2 or inputs.model.trees.link == COUNTS:
        return "The model may have learnt nothing, or the table may differ from those of its training.", remedy
    proba, absent = original_proba(inputs.model, inputs.read(inputs.X)), 1 - int(outcome.before[0])
    if not np.ptp(proba[:, absent]):
        return "It also gives them all one probability, so it has learnt nothing that these rows differ in.", remedy
    highest = f"The highest probability of {inputs.class_in_words(absent)} is about {proba[:, absent].max():.2g}"
    if (cutoff := inputs.deployed_cutoff) is None:
        return f"{highest}, and no cut-off was given.", "Audit again with the cut-off that is deployed."
    k, level = cutoff
    interpreted = f"The cut-off of {level:g} was read as a probability of {inputs.class_in_words(k)}."
    if isinstance(inputs.cutoff, Real) and 0 < np.sum(proba[:, 1 - k] >= level) < len(proba):
        other = inputs.class_in_words(1 - k)
        return f"{interpreted} It was probably meant for {other}.", f"Audit again with a cut-off that names {other}."
    return f"{interpreted} {highest}.", "Check the cut-off, and audit again."

"""The report's first screen: the answers to a reader's questions, in plain sentences. Each starts with its gist.

Every answer but `others` counts the same rows, the attackers. None names an option, since they are for readers who do
not run the audit. The notes do that.
"""

from collections.abc import Iterator, Sequence
from itertools import compress
from numbers import Real

import numpy as np
import pandas as pd

from treeproof.audit.inputs import AuditInput
from treeproof.audit.measuring.attacks import rounded
from treeproof.audit.measuring.findings import Findings
from treeproof.audit.measuring.hardening import HELPS, NO_HELP, UNCLEAR
from treeproof.audit.measuring.retraining import why_not_hardenable
from treeproof.audit.measuring.rows import BLOCK
from treeproof.audit.report.formatting import bounds

MAX_NAMED = 6  # columns in one sentence
RARE_SHARE = 0.25  # a model that gives a class less than this share as often as it occurs may have the wrong cut-off
VERBS = {"stopped": "stops", "right": "is right on", "unchanged": "keeps its answer on"}
RETRAINING = {
    HELPS: "Retraining helps.",
    NO_HELP: "Retraining does not help.",
    UNCLEAR: "It is unclear whether retraining helps.",
}
QUESTIONS = {
    "checks": "What could we verify?",
    "hardening": "Should we retrain?",
    "ways": "How do they get through?",
    "others": "Who else could?",
}
PARTS = {
    "ways": "The ways through",
    "hardening": "Retraining",
    "exposure": "The count of the other rows",
    "groups": "The breakdown by group",
    "curve": "The curve",
    "features": "The ranking of the columns",
}


def answers(findings: Findings) -> dict[str, list[str]]:
    """The sentences under each key, in the order in which they are read. Some keys may have none."""
    found: dict[str, list[str]] = {key: [] for key in ("risk", "warnings", "advice", *QUESTIONS)}
    found["warnings"] = [*_warnings(findings)]
    if findings.one_answer:
        cause, remedy = findings.one_answer
        return found | {"risk": [_one_answer(findings), cause], "advice": [remedy]}
    found |= {
        "risk": [*_risk(findings)],
        "checks": [*_checks(findings)],
        "hardening": [*_hardening(findings)],
        "ways": [*_attacks(findings)],
        "others": [*_others(findings)],
    }
    if (key := advised(findings)) == "advice":
        found[key] = [_no_remedy(findings)]
    return {name: found[name] for name in ("risk", "warnings", key, *found)}


def advised(findings: Findings) -> str:
    """The key of the answer that is the audit's one piece of advice: the remedy that stops more, if either helps."""
    checks, hardening = findings.checks, findings.retraining and findings.retraining.recommended
    gains = {"advice": 0.0}
    if checks is not None and len(checks):
        gains["checks"] = checks["together"][checks["together"] > 0].iloc[0] / findings.n_frozen
        gains["checks"] *= float(np.mean(findings.attackers.verdict == "vulnerable"))
    if hardening and hardening.advice == HELPS:
        gains["hardening"] = hardening.gain["gain"]
    return "advice" if findings.one_answer else max(gains, key=gains.__getitem__)


def who(findings: Findings) -> str:
    """The attackers, as the end of a phrase such as "the 20 rows"."""
    inputs = findings.inputs
    if inputs.tolerance is not None or (counted := inputs.attacker_classes).all():
        return "rows"
    classes = _listed(list(map(inputs.class_in_words, np.flatnonzero(counted).tolist())), "or")
    return f"rows that truly are {classes}" if inputs.has_labels else f"rows that are answered {classes}"


def notes(findings: Findings) -> Iterator[str]:
    """What lies behind the first screen's warnings, for whoever runs the audit."""
    inputs = findings.inputs
    reasons = findings.attackers.reasons() | findings.outcome.reasons()
    for reason, count in reasons.items():
        yield f"{count:,} {'rows are' if count > 1 else 'row is'} unknown. {reason}"
    for number, proof in enumerate(findings.proofs, 1):
        if proof.verdict == "unknown":
            yield f"Property {number} is unknown. {proof.reason}"
    for part, error in findings.failures.items():
        yield f"{PARTS[part]} failed with {error}"
    if len(inputs.class_names) == 2 and (findings.one_answer or any(_rare_answer_warning(findings))):
        label = inputs.class_names[_rarely_given(findings)]
        yield f"A `cutoff` can name its class: {label}=0.1 in the command, or {{{label!r}: 0.1}} in Python."


def _listed(names: Sequence[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _one_answer(findings: Findings) -> str:
    inputs, answer = findings.inputs, findings.outcome.before[0]
    given = f"answers {inputs.class_in_words(answer)}" if inputs.tolerance is None else f"predicts {rounded(answer)}"
    return f"The model {given} for every row, so this audit cannot say that it is safe."


def _risk(findings: Findings) -> Iterator[str]:
    inputs, counts, verb = findings.inputs, findings.attackers.counts(), VERBS[findings.measure]
    if not (total := len(findings.attackers)):
        yield f"The table has no {who(findings)}, so it cannot show what lying would gain."
        return
    attacked = bounds(counts["robust"], counts["robust"] + counts["unknown"], ",")
    if inputs.has_labels:
        clean = total - counts["misclassified"]
        yield f"The model {verb} {clean:,} of the {total:,} {who(findings)}. If they all lie, it {verb} {attacked}."
    else:
        yield f"Of the {total:,} {who(findings)}, the model {verb} {attacked} if they all lie."
    table = inputs.read(inputs.X[:BLOCK])
    names = sorted(map(str, table.frame.columns[inputs.attacked_columns(table)]))
    which = f"only {_listed(names)}" if 0 < len(names) <= MAX_NAMED else f"{len(names):,} columns"
    yield f"They can change {which}, within the limits of the threat."
    if inputs.tolerance is not None:
        truth = "the true value" if inputs.has_labels else "what it is without a lie"
        yield f"A prediction counts as {findings.measure} within {inputs.tolerance:,.10g} of {truth}."
    if inputs.goal is not None and len(inputs.class_names) > 2:
        yield f"A row is stopped unless it can be answered {inputs.in_words(inputs.goal_name)}."
    if cutoff := inputs.deployed_cutoff:
        yield f"The model answers {inputs.class_in_words(cutoff[0])} from a probability of {cutoff[1]:.4g}."
    if inputs.tolerance is not None and (attacks := findings.attacks):
        bound = "at least" if attacks.n_inexact else "up to"
        among = " in a sample of the rows" * (attacks.n_rows < total)
        yield f"A lie can move a prediction by {bound} {rounded(attacks.furthest)}{among}."
    if not counts["vulnerable"] + counts["unknown"]:
        yield "That lying gains them nothing is proved, for those changes and no others."


def _warnings(findings: Findings) -> Iterator[str]:
    if findings.has_seen_rows:
        yield "The model learnt from most of these very rows, so it looks better here than it will on new ones."
    if "unknown" in findings.attackers.verdict:
        yield "Some rows have neither a way through nor a proof that there is none. The notes say why."
    yield from (str(idle) for idle in findings.idle if idle.is_whole)  # a single idle column is only a note
    if not findings.one_answer:
        yield from _rare_answer_warning(findings)
    for blank in findings.exposure.blanks.query("through > 0")[:1].itertuples() if findings.exposure else ():
        yield (
            f"Filling in a blank {blank.column} with a usual value would get {blank.through:,} more through. "
            "The threat leaves those blanks as they are."
        )
    for part in findings.failures:
        yield f"{PARTS[part]} could not be worked out, and the notes say why. The rest holds."


def _rarely_given(findings: Findings) -> int:
    return int(np.bincount(findings.outcome.before, minlength=2).argmin())


def _rare_answer_warning(findings: Findings) -> Iterator[str]:
    """A warning if a binary model gives one answer far less often than it is true, which points to the cut-off."""
    inputs = findings.inputs
    if len(inputs.class_names) == 2 and inputs.has_labels:
        k = _rarely_given(findings)
        if np.sum(findings.outcome.before == k) < RARE_SHARE * np.sum(inputs.truth == k):
            doubt = "may not be the deployed one" if inputs.deployed_cutoff else "that is deployed was not given"
            doubt = "may be meant for that class" if k == 0 and isinstance(inputs.cutoff, Real) else doubt
            yield f"The model answers {inputs.class_in_words(k)} far less often than that is true. The cut-off {doubt}."


def _successful_in_words(count: int, findings: Findings) -> str:
    """A phrase for `count` of the successful attackers, which says whether they are only a sample."""
    is_sample = count < np.sum(findings.attackers.verdict == "vulnerable")
    return f"{'a sample of' if is_sample else 'the'} {count:,} who get through by lying"


def _checks(findings: Findings) -> Iterator[str]:
    if (checks := findings.checks) is None or findings.features is None:
        return
    has_unknown = findings.features["unknown"].any()
    if not len(checks):
        yield (
            "No one column is proved to stop anyone."
            if has_unknown
            else "No one column will do: there is a way round each."
        )
        return
    first = int(np.argmax(checks["together"] > 0)) + 1  # so many columns are needed to stop anyone
    names, stopped = checks["feature"].tolist(), checks["together"].tolist()
    group = _successful_in_words(findings.n_frozen, findings)
    yield f"Verify {_listed(names[:first])} first."
    yield f"If {'it' if first == 1 else 'they'} could not be faked, that would stop {stopped[first - 1]:,} of {group}."
    if names[first:]:
        yield f"Verifying {_listed(names[first:])} as well would stop {stopped[-1]:,}."
    if has_unknown:
        yield "A row counts as stopped only if that is proved, and some are unknown, so a check may stop more."


def _no_remedy(findings: Findings) -> str:
    if not len(findings.attackers):
        return "Audit a table that has such rows."
    if {"features", "hardening"} & set(findings.failures):
        return "Mend what failed, and audit again."
    if "vulnerable" in findings.attackers.verdict:
        return "Nothing that was tried is shown to help, so do not rely on this model alone where people gain by lying."
    if "unknown" in findings.attackers.verdict:
        return "Settle the unknown rows before you rely on the model."
    return "Check that the threat holds every change that people could make. Against this one, nothing needs doing."


def _hardening(findings: Findings) -> Iterator[str]:
    inputs, verb = findings.inputs, VERBS[findings.measure]
    if findings.retraining is None:
        if "hardening" not in findings.failures:
            yield "It was not tried."
            yield why_not_hardenable(inputs) or "An audit can train a model against the threat, if it is asked to."
        return
    hardening = findings.retraining.recommended
    yield RETRAINING[hardening.advice]
    if hardening.advice != HELPS:
        yield hardening.reason
    old, new = hardening.stopped.itertuples()
    if old.rows:
        before, after = (bounds(old.rows * model.lower, old.rows * model.upper, ",.0f") for model in (old, new))
        yield (
            f"On rows that it has not seen, a retrained model {verb} {after} of {old.rows:,} who lie, "
            f"and yours {before}."
        )
    yield from _cost_of_hardening(inputs, hardening.comparison)
    if hardening.advice == HELPS:
        yield f"That model is {hardening.new.file}."


def _cost_of_hardening(inputs: AuditInput, comparison: pd.DataFrame) -> Iterator[str]:
    """What the new model does to the rows of the other classes, or else to all rows, when nobody lies."""
    honest = list(compress(inputs.class_names, ~inputs.attacker_classes))
    others = comparison.query("measure == 'recall'").loc[lambda rows: rows["label"].isin(honest or inputs.class_names)]
    old, new = (others["rows"] * (1 - others["clean"])).groupby(others["model"]).sum().round().astype(int)
    if others["rows"].any():
        is_refusal = inputs.goal is not None and len(honest) == 1
        verb = f"turns down {new:,} honest rows" if is_refusal else f"is wrong on {new:,} {'other ' * bool(honest)}rows"
        yield f"{'It' if is_refusal else 'If nobody lies, it'} {verb}, and yours {old:,}."


def _attacks(findings: Findings) -> Iterator[str]:
    if not (attacks := findings.attacks) or not len(attacks.table):
        return
    first = attacks.table.iloc[0]
    if findings.inputs.tolerance is None:
        found = "no way was found that is" if attacks.n_inexact else "no way is"
        change = first["columns"][0] if first["columns"] else "several columns at once"
        group = _successful_in_words(attacks.n_rows, findings)
        yield f"For {first['rows']:,} of {group}, {found} cheaper than to change {change}."
    yield f"In one row, {first['attack']}." if first["attack"].count(" from ") <= 4 else "The report has an example."


def _others(findings: Findings) -> Iterator[str]:
    inputs = findings.inputs
    if not findings.exposure or not (others := findings.exposure.others)["rows"]:
        return
    through = bounds(others["through"], others["through"] + others["unknown"], ",")
    if inputs.goal is not None:
        which = f"truly are {inputs.in_words(inputs.goal_name)} and are turned down by mistake"
        yield f"Of the {others['rows']:,} rows that {which}, {through} could also get through."
    else:
        honest = inputs.class_in_words(int(np.argmin(inputs.attacker_classes)))
        which = f"are {'rightly ' * inputs.has_labels}answered {honest}"
        yield f"Of the {others['rows']:,} rows that {which}, {through} could get another answer."
    yield "They are not counted above."

"""The audit's first screen: its questions, answered in plain sentences. The first of each is the answer in short."""

from collections.abc import Iterator, Sequence

import pandas as pd

from paperlib.audit.exposure import Exposure
from paperlib.audit.findings import Findings
from paperlib.audit.formatting import percent, points
from paperlib.audit.hardening import HELPS, NO_HELP, UNCLEAR, Hardening, why_not
from paperlib.audit.inputs import AuditInput
from paperlib.audit.rows import BLOCK

MAX_NAMED = 6  # columns in one sentence
COMMON = 0.1  # a way through is worth a mention if it is the cheapest for this share of the rows
LOPSIDED = 0.8  # accuracy misleads if one class has this share of the rows
FEW = 0.25  # a model that gives a class less than this share as often as it occurs may have the wrong cut-off
ADVICE = {
    HELPS: "Retraining helps.",
    NO_HELP: "Retraining does not help.",
    UNCLEAR: "It is unclear whether retraining helps.",
}
QUESTIONS = {"ways": "How?", "checks": "What should we verify?", "hardening": "Should we retrain?"}


def answers(findings: Findings) -> dict[str, list[str]]:
    """The sentences under each of the keys risk, warnings, ways, checks and hardening. Some may have none."""
    exposure, scores = findings.exposure, findings.results()["scores"]
    headline = _who(findings.inputs, exposure) if exposure else _accuracy(findings, scores)
    return {
        "risk": [*headline, *_recall(findings.inputs, scores)],
        "warnings": [*_open_rows(findings), *findings.idle, *_blanks(exposure), *_cutoff(findings.inputs, scores)],
        "ways": [*_ways(exposure)] if exposure and len(exposure.ways) else [],
        "checks": [*_checks(exposure)] if exposure and exposure.n_priced else [*_most_used(findings)],
        "hardening": [*_hardening(findings.inputs, findings.hardening)],
    }


def _share(part: float, whole: float = 1) -> str:
    """A whole percentage, which is 0% or 100% only if it is exactly that."""
    return "under 1%" if 0 < part / whole < 0.01 else "over 99%" if 0.99 < part / whole < 1 else f"{part / whole:.0%}"


def _listed(names: Sequence[str], word: str = "and") -> str:
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _who(inputs: AuditInput, exposure: Exposure) -> Iterator[str]:
    classes = exposure.classes
    rows, through, unknown, deserved = (int(classes[key].sum()) for key in ("rows", "through", "unknown", "deserved"))
    if not rows:
        yield "The model gives no row an answer that the threat tries to escape, so there is nobody to get through."
        return
    count = f"{'At least ' * bool(unknown)}{through:,} of the {rows:,}"
    labels = inputs.model.classes_
    if inputs.threat.attackers(labels, labels).sum() + (inputs.goal is not None) < len(labels):
        whose = f" that the model answers {_listed(list(map(inputs.in_words, classes['label'])), 'or')}"
    else:
        whose = "" if inputs.goal is None else " that the model turns down"
    if inputs.goal is None:
        yield f"{count} rows{whose} ({_share(through, rows)}) could get another answer."
        worst = classes.assign(share=classes["through"] / classes["rows"]).nlargest(3, "share").query("through > 0")
        if len(classes) > 1 and through:
            parts = [
                f"{_share(row.share)} of those answered {inputs.in_words(row.label)}" for row in worst.itertuples()
            ]
            yield f"That includes {_listed(parts)}."
    else:
        yield f"{count} rows{whose} ({_share(through, rows)}) could get through."
        goal = inputs.in_words(inputs.goal_name)
        if inputs.has_labels and through:
            yield f"Of those, {deserved:,} had been turned down rightly, and {through - deserved:,} by mistake."
        yield f"To get through is to be answered {goal}."
    yield _scope(inputs)
    if unknown:
        yield f"For {unknown:,} more, there is neither a way through nor a proof that there is none."
    elif not through:
        yield "That is proved, for the changes that the threat allows and no others."


def _open_rows(findings: Findings) -> Iterator[str]:
    for reason, count in findings.outcome.reasons().items():
        yield f"{count:,} {'rows are' if count > 1 else 'row is'} unknown. {reason}"


def _scope(inputs: AuditInput) -> str:
    table = inputs.read(inputs.X[:BLOCK])
    names = [str(name) for name in table.frame.columns[inputs.own_columns(table)]]
    which = f"only {_listed(names)}" if 0 < len(names) <= MAX_NAMED else f"{len(names):,} columns"
    return f"This assumes that they can change {which}, within the limits of the threat."


def _count(total: int, lower: float, upper: float | None = None) -> str:
    """A share of `total` rows as a number of rows, or a range of them if some are unknown."""
    return " to ".join(dict.fromkeys(f"{round(total * end):,}" for end in (lower, lower if upper is None else upper)))


def _accuracy(findings: Findings, scores: pd.DataFrame) -> Iterator[str]:
    clean, lower, upper = scores.loc[0, ["clean", "lower", "upper"]]
    yield f"The model is right on {percent(clean)} of rows, and on {percent(lower, upper)} under attack."
    if (tolerance := findings.inputs.tolerance) is not None:
        truth = "the true value" if findings.inputs.has_labels else "what it is without an attack"
        yield f"It is a regressor. A prediction counts as right if it is within {tolerance:g} of {truth}."


def _recall(inputs: AuditInput, scores: pd.DataFrame) -> Iterator[str]:
    if inputs.tolerance is not None:
        return
    if not inputs.has_labels:
        yield "There are no true labels, so the audit does not say whether the model's answers are right."
        return
    recalls = scores.query("measure == 'recall'").reset_index(drop=True)
    watched, commonest = recalls.loc[inputs.watched], recalls.loc[recalls["rows"].idxmax()]
    if total := watched["rows"]:
        yield (
            f"Of the {total:,} rows that truly are {inputs.in_words(watched['label'])}, the model catches "
            f"{_count(total, watched['clean'])}, and {_count(total, watched['lower'], watched['upper'])} if all cheat."
        )
        yield from _any_wrong_answer(inputs)
    if LOPSIDED < (share := commonest["rows"] / len(inputs.y)) < 1:
        yield (
            f"Accuracy ({percent(scores['clean'][0])}) says little here: always answering "
            f"{inputs.in_words(commonest['label'])} would be right on {percent(share)}."
        )


def _any_wrong_answer(inputs: AuditInput) -> Iterator[str]:
    if inputs.goal is not None and len(inputs.class_names) > 2:
        yield f"There, cheating counts if it gets any wrong answer, and not only {inputs.in_words(inputs.goal_name)}."


def _those(exposure: Exposure) -> str:
    is_sample = exposure.n_priced < exposure.classes["through"].sum()
    return f"a sample of {exposure.n_priced:,} who get through" if is_sample else "those who get through"


def _cutoff(inputs: AuditInput, scores: pd.DataFrame) -> Iterator[str]:
    if len(inputs.class_names) == 2 and inputs.cutoff is None and inputs.has_labels:
        given, actual = (
            scores.query(f"measure == '{m}'")["rows"].iloc[inputs.watched] for m in ("precision", "recall")
        )
        if given < FEW * actual:
            yield (
                f"The model answers {inputs.in_words(inputs.class_names[inputs.watched])} for only {given:,} rows, "
                f"though {actual:,} truly are. If you deploy it with a cut-off of your own, give that as `cutoff`."
            )


def _blanks(exposure: Exposure | None) -> Iterator[str]:
    for blank in exposure.blanks.query("through > 0")[:3].itertuples() if exposure else ():
        yield (
            f"Filling in a blank {blank.column} with a usual value ({blank.usual}) would get {blank.through:,} of the "
            "others through. The threat leaves those blanks as they are, so they are not in the count above."
        )


def _ways(exposure: Exposure) -> Iterator[str]:
    common = [way for way in exposure.ways[:3].itertuples() if way.rows >= COMMON * exposure.n_priced]
    cheapest = "the cheapest way found is" if exposure.n_inexact else "no way is cheaper than"
    if not common:
        yield "No one way is common: it differs from row to row."
    else:
        first, *others = ((_share(way.rows, exposure.n_priced), _listed(way.columns)) for way in common)
        yield f"For {first[0]} of {_those(exposure)}, {cheapest} to change {first[1]}."
        if len(common[0].columns) <= 3:
            yield f"In row {common[0].row:,}, {common[0].attack}."
        if others:
            yield "Next is " + ", and then ".join(f"{columns} ({share})" for share, columns in others) + "."
    if exposure.median_share < 1:
        yield f"Half of them use no more than {_share(exposure.median_share)} of what the threat allows."


def _checks(exposure: Exposure) -> Iterator[str]:
    if not len(exposure.checks):
        if exposure.has_open_checks:
            yield "It is not known: no few columns are proved to stop any row."
        else:
            yield "No few columns will do: each row has a way round those that were tried."
        return
    shares = exposure.checks["stopped"].map(lambda rows: _share(rows, exposure.n_priced))
    (first, stopped), *others = zip(exposure.checks["column"], shares, strict=True)
    yield f"Verify {first} first."
    yield f"If it could not be faked, that would stop {stopped} of {_those(exposure)}."
    if len(exposure.ways) and exposure.ways["columns"][0] != [first]:
        yield "That allows for those who would switch to another way."
    if others := others[: shares.nunique() - 1]:  # a last check may add too little to show
        parts = [f"{column} as well would stop {share}" for column, share in others]
        yield f"Verifying {', and then '.join(parts)}."
    if exposure.has_open_checks:
        yield "A row counts as stopped only if that is proved, and some are unknown, so a check may stop more."


def _most_used(findings: Findings) -> Iterator[str]:
    for best in findings.features[:1].itertuples() if findings.exposure is None else ():
        yield f"{percent(best.used)} of the attacks change {best.feature}."
        yield f"If it could not be changed, accuracy under attack would rise by {100 * best.gain:.1f} points."


def _hardening(inputs: AuditInput, hardening: Hardening | None) -> Iterator[str]:
    if hardening is None:
        yield "It was not tried."
        yield why_not(inputs) or "Ask for it with `harden`."
        return
    yield ADVICE[hardening.advice]
    yield hardening.reason
    label = inputs.class_names[hardening.watched]
    recalls = hardening.comparison.query("measure == 'recall'").loc[lambda rows: rows["label"] == label]
    old, new = recalls.itertuples()
    if not old.rows:
        return
    gain = hardening.gains.loc[lambda rows: rows["label"] == label].iloc[0]
    yield (
        f"Of the {old.rows:,} compared rows that are {inputs.in_words(label)}, it catches "
        f"{_count(old.rows, new.lower, new.upper)} if all cheat, and yours {_count(old.rows, old.lower, old.upper)} "
        f"(a difference of {points(gain['gain_from'])} to {points(gain['gain_to'])} points, with 95% confidence)."
    )
    yield from _any_wrong_answer(inputs)
    yield f"If nobody cheats, it catches {_count(old.rows, new.clean)}, and yours {_count(old.rows, old.clean)}."
    yield from _price(inputs, hardening)


def _price(inputs: AuditInput, hardening: Hardening) -> Iterator[str]:
    """What the new model does to the rows of the other classes, when nobody cheats."""
    label = inputs.class_names[hardening.watched]
    others = hardening.comparison.query("measure == 'recall'").loc[lambda rows: rows["label"] != label]
    old, new = (others["rows"] * (1 - others["clean"])).groupby(others["model"]).sum().round().astype(int)
    if total := others["rows"].sum() // 2:
        is_refusal = inputs.goal is not None and len(inputs.class_names) == 2
        verb = "wrongly turns down" if is_refusal else "is wrong on"
        yield f"{'The price: it' if new > old else 'It'} {verb} {new:,} of the other {total:,} rows, and yours {old:,}."

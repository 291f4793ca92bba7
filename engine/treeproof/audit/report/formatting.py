"""The audit's figures as text, for people to read."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from treeproof.audit.measuring.attacks import rounded
from treeproof.audit.measuring.findings import Findings


def bounds(lower: float, upper: float, spec: str) -> str:
    """Two bounds in the format `spec`: one figure if they read the same, or a range if unknown rows separate them."""
    return " to ".join(dict.fromkeys([format(lower, spec), format(upper, spec)]))


def percent(lower: float, upper: float | None = None) -> str:
    if pd.isna(lower):
        return "–" if upper is None or pd.isna(upper) else f"up to {upper:.1%}"
    return bounds(lower, lower if upper is None else upper, ".1%")


def points(difference: float) -> str:
    """A difference between two shares, in percentage points."""
    return f"{100 * difference:+.1f}"


def _number(lower: float, upper: float | None = None) -> str:
    return "–" if pd.isna(lower) else bounds(lower, lower if upper is None else upper, ".3f")


def score_table(scores: pd.DataFrame, in_words: Callable[[Any], str] = str) -> pd.DataFrame:
    """The scores of measures or of groups. A space after the second interval's heading keeps it distinct."""
    return pd.DataFrame(
        {
            "Rows": [f"{n:,}" for n in scores["rows"]],
            "Clean": scores["clean"].map(percent),
            "95% interval": list(map(percent, scores["clean_from"], scores["clean_to"])),
            "Under attack": list(map(percent, scores["lower"], scores["upper"])),
            "95% interval ": list(map(percent, scores["attacked_from"], scores["attacked_to"])),
        }
    ).set_axis(_titles(scores, in_words))


def _titles(scores: pd.DataFrame, in_words: Callable[[Any], str]) -> list[str]:
    if "group" in scores:
        return list(scores["group"])
    pairs = zip(scores["measure"], scores["label"], strict=True)
    return [name.capitalize() + ("" if name == "accuracy" else f" of {in_words(label)}") for name, label in pairs]


def hardening_table(findings: Findings) -> pd.DataFrame:
    """A row for each measure, and a column for each model. The last model always answers the commonest class."""
    retraining = findings.retraining
    assert retraining
    comparison, quality, stopped = map(retraining.side_by_side, ("comparison", "quality", "stopped"))
    counts = comparison.query("model == 'audited' and measure == 'recall'")["rows"].to_numpy()
    k, words = retraining.key_class, [findings.inputs.in_words(name) for name in findings.inputs.class_names]
    measure = findings.measure.capitalize()
    rows = {
        f"{measure}, of the attackers, if none lies": [*map(percent, stopped["clean"]), "–"],
        f"{measure}, of the attackers, if all lie": [*map(percent, stopped["lower"], stopped["upper"]), "–"],
        f"Rows answered {words[k]}": list(map(percent, quality["answered"])),
    }
    majority = [counts.max() / counts.sum(), *(np.arange(len(counts)) == counts.argmax())]
    for place, title in enumerate(["Accuracy", *(f"Recall of {word}" for word in words)]):
        both = comparison.query("measure != 'precision'")[place :: len(majority)]
        rows[title] = list(map(percent, [*both["clean"], majority[place]]))
        rows[f"{title}, under attack"] = [*map(percent, both["lower"], both["upper"]), percent(majority[place])]
    rows["AUC"] = list(map(_number, quality["auc"]))
    if len(words) == 2:
        rows["AUC, under attack"] = list(map(_number, quality["attacked_auc_lower"], quality["attacked_auc_upper"]))
    rows["Log loss (lower is better)"] = list(map(_number, quality["log_loss"]))
    title = f"Mean probability of {words[k]} (its true share is {percent(counts[k] / counts.sum())})"
    rows[title] = list(map(percent, quality["mean_probability"]))
    return pd.DataFrame(rows, ["Audited", *map(str.capitalize, retraining.compared), "Majority class"]).T


def attack_table(attacks: pd.DataFrame) -> pd.DataFrame:
    """The table of `Attacks`: a regressor's largest attacks, or a classifier's cheapest."""
    examples = [f"Row {row:,}: {attack}" for row, attack in zip(attacks["row"], attacks["attack"], strict=True)]
    if "push" in attacks:
        return pd.DataFrame({"The prediction moves by": list(map(rounded, attacks["push"]))}, examples)
    costs = list(map(rounded, attacks["median_cost"]))
    columns = {"Rows": [f"{n:,}" for n in attacks["rows"]], "Median cost": costs, "An example": examples}
    return pd.DataFrame(columns, [names[0] if names else "Several columns at once" for names in attacks["columns"]])


def feature_table(features: pd.DataFrame) -> pd.DataFrame:
    counts = features.set_index("feature")[["stopped", "together"]].map("{:,}".format).rename_axis(None)
    return counts.set_axis(["Stopped by verifying it alone", "Together with those above"], axis=1)


def curve_table(curve: pd.DataFrame, measure: str) -> pd.DataFrame:
    shares = list(map(percent, curve["lower"], curve["upper"]))
    return pd.DataFrame([shares], [measure.capitalize()], [f"{share:.0%}" for share in curve["budget"]])


def tables(findings: Findings) -> dict[str, pd.DataFrame]:
    """Each result that the audit has, laid out for reading."""
    layouts: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
        "scores": partial(score_table, in_words=findings.inputs.in_words),
        "groups": score_table,
        "curve": partial(curve_table, measure=findings.measure),
        "attacks": attack_table,
        "features": feature_table,
        "hardening": lambda _: hardening_table(findings),
    }
    return {name: layouts[name](rows) for name, rows in findings.results().items()}

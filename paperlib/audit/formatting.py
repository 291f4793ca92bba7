"""The audit's figures as text, for people to read."""

from collections.abc import Callable

import pandas as pd


def percent(lower: float, upper: float | None = None) -> str:
    """A percentage, or a range of them if unknown rows keep the two bounds apart."""
    if pd.isna(lower):
        return "–" if upper is None or pd.isna(upper) else f"up to {upper:.1%}"
    return f"{lower:.1%}" if upper is None or f"{upper:.1%}" == f"{lower:.1%}" else f"{lower:.1%} to {upper:.1%}"


def score_table(scores: pd.DataFrame) -> pd.DataFrame:
    """The scores of measures or of groups. A space after the second interval's heading keeps it distinct."""
    return pd.DataFrame(
        {
            "Rows": [f"{n:,}" for n in scores["rows"]],
            "Clean": scores["clean"].map(percent),
            "95% interval": list(map(percent, scores["clean_from"], scores["clean_to"])),
            "Under attack": list(map(percent, scores["lower"], scores["upper"])),
            "95% interval ": list(map(percent, scores["attacked_from"], scores["attacked_to"])),
        }
    ).set_axis(_titles(scores))


def _titles(scores: pd.DataFrame) -> list[str]:
    if "group" in scores:
        return list(scores["group"])
    pairs = zip(scores["measure"], scores["label"], strict=True)
    return [measure.capitalize() + ("" if measure == "accuracy" else f" of {label}") for measure, label in pairs]


def comparison_table(comparison: pd.DataFrame) -> pd.DataFrame:
    old, new = (score_table(comparison[comparison["model"] == name]) for name in ("audited", "hardened"))
    columns = {
        f"{key}: {name}": part[key]
        for key in ("Clean", "Under attack")
        for name, part in (("audited", old), ("hardened", new))
    }
    return pd.DataFrame(columns)


def feature_table(features: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Attacks that change it": features["used"].map(percent),
            "Accuracy under attack if frozen": list(map(percent, features["lower"], features["upper"])),
            "Gain, in points": [f"{100 * gain:+.1f}" for gain in features["gain"]],
        }
    ).set_axis(list(features["feature"]))


def curve_table(curve: pd.DataFrame) -> pd.DataFrame:
    accuracy = list(map(percent, curve["lower"], curve["upper"]))
    return pd.DataFrame([accuracy], ["Accuracy"], [f"{share:.0%}" for share in curve["budget"]])


TABLES: dict[str, Callable[[pd.DataFrame], pd.DataFrame]] = {
    "scores": score_table,
    "groups": score_table,
    "curve": curve_table,
    "attacks": pd.DataFrame.copy,
    "features": feature_table,
    "hardening": comparison_table,
}

"""How version 0.1.0 judged the AADA paper's claims. Today's summary asks other questions of the same rows."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from paperlib.compat.notebooks import definitions
from paperlib.experiments import Interval, paired_interval, published, rank_correlations

_summary = definitions("00")
over_plain, over_groot = _summary.over_plain, _summary.over_groot
by_measure, reductions, tracking = _summary.by_measure, _summary.reductions, _summary.tracking
NEGLIGIBLE, WEAK = _summary.NEGLIGIBLE, _summary.WEAK
ABOVE, BELOW = (0, np.inf), (-np.inf, 0)
READINGS = {
    "new seed (used here)": ("reseeded", "replayed"),
    "attacked itself": ("plain", "attacked"),
    "forest's examples": ("plain", "from_forest"),
    "h = 0.0001": ("plain", "small_h"),
}


def judge(measurement: str, found: Interval, expected: tuple = ABOVE, paper: float = np.nan) -> dict:
    return {"measurement": measurement, "paper": paper} | vars(found) | {"verdict": found.verdict(*expected)}


def as_rows(claims: dict[str, list[dict]]) -> pd.DataFrame:
    return pd.DataFrame(
        {"claim": claim, "question": question} | answer
        for claim, answers in claims.items()
        for question, answer in zip(["reproduces", "holds"], answers, strict=True)
    )


def verdict_table(claims: pd.DataFrame) -> pd.DataFrame:
    text = [f"{row.verdict}: {Interval(row.mean, row.low, row.high)}" for row in claims.itertuples()]
    return pd.DataFrame({"Reproduces?": text[::2], "Holds?": text[1::2]}, claims.claim.unique())


def table1(scores: pd.DataFrame, reading: str = "new seed (used here)") -> pd.DataFrame:
    shown = scores.loc[:, (["plain", "aada"], ["accuracy", "replayed", "lipschitz"])].copy()
    shown["plain", "replayed"] = scores[READINGS[reading]]
    return shown


def effects(reductions: pd.Series) -> tuple[pd.Series, pd.Series]:
    """That version set γ ≥ 0.4 against every smaller γ, and not only the nearest."""
    rows = reductions.reset_index().query("p > 0")
    high, low = (
        rows[own].groupby(["dataset", "fold", "model"]).reduction.mean()
        for own in (rows.gamma >= 0.4, rows.gamma < 0.4)
    )
    return _summary.effects(reductions)[0], high - low


def agreement(table: pd.DataFrame, measure: str) -> pd.Series:
    """In each fold of three or more models, whether those that AADA smooths most gain most."""
    pairs = pd.DataFrame({"fall": -over_plain(table, "lipschitz"), "gain": over_plain(table, measure)}).dropna()
    pairs = pairs.groupby(level=["dataset", "fold"]).filter(lambda models: len(models) >= 3)
    return rank_correlations(pairs.fall, pairs.gain, ["dataset", "fold"])


def ours_and_published(rows: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    ours, paper = table1(by_measure(rows)), published("aada").assign(fold=0)
    paper = paper[paper.dataset.isin(rows.dataset) & paper.model.isin(rows.model)]
    paper = paper.pivot(index=ours.index.names, columns=ours.columns.names, values="paper")
    return ours, paper.reindex(columns=ours.columns)


def in_table1(both: tuple, measurement: str, difference: Callable, measure: str, expected: tuple = ABOVE) -> dict:
    found, theirs = (paired_interval(difference(table, measure)) for table in both)
    return judge(measurement, found, expected, theirs.mean)


def exactly(
    exact: pd.DataFrame, measurement: str, other: str, measure: str, expected: tuple = ABOVE, multiple: float = 1
) -> dict:
    means = exact[exact.multiple == multiple].pivot_table(measure, ["dataset", "fold"], "training")
    return judge(measurement, paired_interval(means.aada - means[other]), expected)


def claims_against_plain(both: tuple, exact: pd.DataFrame) -> dict[str, list[dict]]:
    no_loss = (-NEGLIGIBLE, np.inf)
    return {
        "AADA raises accuracy under ZOO": [
            in_table1(both, "AADA less baseline, as in Table 1", over_plain, "replayed"),
            exactly(exact, "exact robust accuracy, AADA less plain", "plain", "lower"),
        ],
        "AADA keeps clean accuracy": [
            in_table1(both, f"AADA less plain; holds above -{NEGLIGIBLE}", over_plain, "accuracy", no_loss),
            exactly(exact, "the same, as no attacker is involved", "plain", "lower", no_loss, multiple=0),
        ],
        "AADA lowers local Lipschitzness": [
            in_table1(both, "AADA less plain, by projected ascent", over_plain, "lipschitz", BELOW),
            exactly(exact, "median distance to the boundary, AADA less plain", "plain", "median_distance"),
        ],
    }


def claims_against_groot(both: tuple, exact: pd.DataFrame) -> dict[str, list[dict]]:
    return {
        "AADA beats GROOT under ZOO": [
            in_table1(both, "mean AADA model less GROOT, as in Table 1", over_groot, "replayed"),
            exactly(exact, "exact robust accuracy, AADA less GROOT", "groot", "lower"),
        ],
        "AADA is smoother than GROOT": [
            in_table1(both, "mean AADA model less GROOT, by projected ascent", over_groot, "lipschitz", BELOW),
            exactly(exact, "median distance to the boundary, AADA less GROOT", "groot", "median_distance"),
        ],
    }


def claims_on_lipschitzness(both: tuple, lipschitz: pd.DataFrame) -> dict[str, list[dict]]:
    guide = tracking(lipschitz)["exact value"]["which models have high robust accuracy"]
    weak = (-np.inf, WEAK)
    return {
        "Lipschitzness is no reliable guide to robustness": [
            in_table1(
                both, f"rank correlation of its fall with AADA's gain; holds below {WEAK}", agreement, "replayed", weak
            ),
            judge("rank correlation of exact smoothness with exact robust accuracy", guide, weak),
        ],
    }


def claims_on_settings(ablation: pd.DataFrame) -> dict[str, list[dict]]:
    of_p, of_gamma = map(paired_interval, effects(reductions(ablation)))
    exact_p, exact_gamma = map(paired_interval, effects(reductions(ablation, "exact")))
    no_change = (-NEGLIGIBLE, NEGLIGIBLE)
    return {
        "p hardly matters": [
            judge(f"accuracy reduction, largest p less least; holds within ±{NEGLIGIBLE}", of_p, no_change),
            judge("the same, with exact robust accuracy", exact_p, no_change),
        ],
        "γ of 0.4 or more does harm": [
            judge("accuracy reduction, γ ≥ 0.4 less γ < 0.4", of_gamma),
            judge("the same, with exact robust accuracy", exact_gamma),
        ],
    }


def aada_claims(
    rows: pd.DataFrame, ablation: pd.DataFrame, exact: pd.DataFrame, lipschitz: pd.DataFrame
) -> pd.DataFrame:
    both = ours_and_published(rows)
    on_models = claims_against_plain(both, exact) | claims_against_groot(both, exact)
    return as_rows(on_models | claims_on_lipschitzness(both, lipschitz) | claims_on_settings(ablation))

"""How version 0.1.0 judged the Census paper's claims, under the names that it gave the methods."""

import numpy as np
import pandas as pd

from paperlib.compat.aada_claims import as_rows, judge
from paperlib.compat.notebooks import definitions
from paperlib.experiments import paired_interval, published
from paperlib.experiments.results import RENAMED_METHODS

_census = definitions("04")
GBDT = "GBDT at 1/n"
BOOSTING = "Adv. boosting at 1/n"
AUTHORS = "Authors' formula"
STOCK = "Stock LightGBM"
DEFAULT = "Adv. training (default)"
UNDEFENDED = [STOCK, "Monotone constraints", "Attacked columns dropped"]


def with_former_names(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of today's results as well. Those have no tuned cut-off at the published settings, but a tuned rerun."""
    rerun = rows[(rows.method == "Authors' code") & (rows.get("cutoff") == "tuned")].assign(method=AUTHORS)
    former = {new: old for old, new in RENAMED_METHODS.items()}
    return pd.concat([rows[rows.method != "Authors' code"].replace({"method": former}), rerun], ignore_index=True)


def by_attack(rows: pd.DataFrame, cutoff: str = "half", of: str = "f1") -> pd.DataFrame:
    return _census.by_attack(with_former_names(rows), cutoff, of)


def least_lead(rows: pd.DataFrame, baseline: str) -> pd.Series:
    """The authors' formula's smallest lead in F1, over the attacker's budgets."""
    own = rows.query("cutoff == 'half' and grid == 'paper' and train_budget == 300 and test_budget > 0")
    f1 = own.pivot(index=["seed", "test_budget"], columns="method", values="f1")
    return (f1[AUTHORS] - f1[baseline]).groupby("seed").min()


def best_undefended(rows: pd.DataFrame) -> list[float]:
    """On each split, the tuned F1 of the baseline that needs no adversarial rows and did best on validation rows."""
    validation, test = (by_attack(rows, "tuned", of).finer[UNDEFENDED] for of in ("validation_f1", "f1"))
    return [test.loc[split, best] for split, best in validation.idxmax(axis=1).items()]


def gap(measurement: str, first: pd.Series, second: pd.Series | float = 0, paper: float = np.nan) -> dict:
    return judge(measurement, paired_interval(first - second, test_to_train=20 / 60), paper=paper)


def claims_against_gbdt(rows: pd.DataFrame, paper: pd.DataFrame) -> dict[str, list[dict]]:
    f1, lead = by_attack(rows), paper.loc[AUTHORS] - paper.loc[GBDT]
    fall = paper.f1.clean[GBDT] - paper.f1.attacked[GBDT]
    return {
        "An attack lowers a plain GBDT's F1": [
            gap("clean − attacked F1, GBDT at 1/n", f1.clean[GBDT], f1.attacked[GBDT], fall),
            gap("clean − attacked F1, stock LightGBM", f1.clean[STOCK], f1.finer[STOCK]),
        ],
        "Adversarial training beats GBDT under attack": [
            gap("F1, authors' formula − GBDT at 1/n", f1.attacked[AUTHORS], f1.attacked[GBDT], lead.f1.attacked),
            gap("F1, authors' formula − stock LightGBM", f1.finer[AUTHORS], f1.finer[STOCK]),
        ],
        "It beats GBDT with no attack": [
            gap("F1, authors' formula − GBDT at 1/n", f1.clean[AUTHORS], f1.clean[GBDT], lead.f1.clean),
            gap("F1, authors' formula − stock LightGBM", f1.clean[AUTHORS], f1.clean[STOCK]),
        ],
        "It beats GBDT at every test budget": [
            gap("least F1 lead over GBDT at 1/n", least_lead(rows, GBDT)),
            gap("least F1 lead over stock LightGBM, paper's grid", least_lead(rows, STOCK)),
        ],
    }


def claims_on_boosting(rows: pd.DataFrame, paper: pd.DataFrame) -> dict[str, list[dict]]:
    f1, tuned = by_attack(rows), by_attack(rows, "tuned")
    recall, tuned_recall = by_attack(rows, of="recall"), by_attack(rows, "tuned", "recall")
    over_boosting = paper.f1.attacked[AUTHORS] - paper.f1.attacked[BOOSTING]
    lost_recall = paper.recall.attacked[GBDT] - paper.recall.attacked[BOOSTING]
    return {
        "It beats adversarial boosting under attack": [
            gap("F1, authors' formula − boosting at 1/n", f1.attacked[AUTHORS], f1.attacked[BOOSTING], over_boosting),
            gap("tuned F1, authors' formula − boosting", tuned.finer[AUTHORS], tuned.finer["Adv. boosting"]),
        ],
        "Adversarial boosting gives up recall": [
            gap("recall, GBDT − boosting, both at 1/n", recall.attacked[GBDT], recall.attacked[BOOSTING], lost_recall),
            gap(
                "tuned recall, stock LightGBM − boosting",
                tuned_recall.finer[STOCK],
                tuned_recall.finer["Adv. boosting"],
            ),
        ],
    }


def claims_on_equations(rows: pd.DataFrame, paper: pd.DataFrame) -> dict[str, list[dict]]:
    f1, tuned = by_attack(rows), by_attack(rows, "tuned")
    lead = paper.loc[AUTHORS] - paper.loc[GBDT]
    return {
        "Equation 3 gives that gain under attack": [
            gap("F1, eq. 3 − GBDT at 1/n", f1.attacked["Eq. 3 as written"], f1.attacked[GBDT], lead.f1.attacked),
            gap("tuned F1, eq. 3 − stock LightGBM", tuned.finer["Eq. 3 as written"], tuned.finer[STOCK]),
        ],
        "Minimising the worst loss (eq. 2) hardens a GBDT": [
            gap("F1, our default − GBDT at 1/n", f1.attacked[DEFAULT], f1.attacked[GBDT]),
            gap("tuned F1, our default − best undefended baseline", tuned.finer[DEFAULT], best_undefended(rows)),
        ],
    }


def census_claims(rows: pd.DataFrame) -> pd.DataFrame:
    rows = with_former_names(rows)
    paper = with_former_names(published("census")).pivot(index="method", columns=["measure", "attack"], values="paper")
    return as_rows(
        claims_against_gbdt(rows, paper) | claims_on_boosting(rows, paper) | claims_on_equations(rows, paper)
    )

"""What the notebooks of version 0.1.0 call for the Census paper, and for both papers' verdicts."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd

from paperlib import as_ensemble, attacks, defences, experiments
from paperlib.compat.aada_claims import aada_claims, verdict_table
from paperlib.compat.census_claims import (
    AUTHORS,
    BOOSTING,
    DEFAULT,
    GBDT,
    STOCK,
    by_attack,
    census_claims,
    with_former_names,
)
from paperlib.compat.notebooks import definitions
from paperlib.experiments.results import RENAMED_METHODS
from paperlib.threats import Rules

_census = definitions("04")
EQUATION_3, _, _ = EQUATIONS = "Eq. 3 as written", "Eq. 3 at T = 0.1", DEFAULT
METHODS = (
    GBDT,
    BOOSTING,
    AUTHORS,
    STOCK,
    "Monotone constraints",
    "Attacked columns dropped",
    "Adv. boosting",
    *EQUATIONS,
)
HEADLINE = {"authors": (AUTHORS, "attacked"), "stock": (STOCK, "attacked")}
HEADLINE |= {"ours": (DEFAULT, "attacked"), "ours, finer": (DEFAULT, "finer")}
worst_margins, aada_verdicts, side_by_side = attacks.worst_margins, aada_claims, verdict_table
claims = census_verdicts = census_claims


def census_threat(budget: float = 300) -> Rules:
    return replace(_census.load()[2], budget=budget)


def census_split(seed: int, n_rows: int | None = None) -> Any:
    return definitions("04", n_rows=n_rows).split_rows(*_census.load()[:2], seed)


def fit(method: str, split: Any, threat: Rules, n_trees: int = 500) -> Any:
    """That version had one setting for each method, and no search."""
    notebook = definitions("04", n_trees=n_trees, PATIENCE=50)
    rate, gbdt = notebook.rate, notebook.gbdt
    if method in (GBDT, BOOSTING, AUTHORS):
        return notebook.as_published(RENAMED_METHODS[method], split, threat)
    if method == STOCK:
        return gbdt(split)
    if method == "Monotone constraints":
        signs = notebook.against_the_attacker(split.X_train, threat)
        return gbdt(split, monotone_constraints=signs, learning_rate=rate(0.05), lambda_l2=10)
    if method == "Attacked columns dropped":
        return gbdt(notebook.without_attacked_columns(split, threat), learning_rate=rate(0.05), lambda_l2=10)
    training = defences.AdversarialTrainingClassifier
    model = {
        "Adv. boosting": defences.AdversarialBoostingClassifier(threat),
        EQUATION_3: training(threat, temperature=1, sample=False, learning_rate=0.1, reg_lambda=0),
        "Eq. 3 at T = 0.1": training(threat, temperature=0.1),
        DEFAULT: training(threat),
    }[method]
    most_trees = min(n_trees, 100) if method == EQUATION_3 else n_trees
    model.set_params(n_estimators=most_trees, learning_rate=rate(model.learning_rate))
    return model.fit(split.X_train, split.y_train, X_val=split.X_val, y_val=split.y_val)


def count_perturbations(split: Any, model: Any) -> pd.DataFrame:
    return _census.count_perturbations(split, model, census_threat())


def run(seeds: Sequence[int], n_rows: int | None = None, n_trees: int = 500) -> pd.DataFrame:
    rows = []
    for seed, method in product(seeds, METHODS):
        split = census_split(seed, n_rows)
        for budget in (5, 15, 150, 300) if seed == seeds[0] and method in (BOOSTING, AUTHORS, DEFAULT) else [300]:
            model = as_ensemble(fit(method, split, census_threat(budget), n_trees))
            about = {
                "dataset": "census",
                "seed": seed,
                "method": method,
                "train_budget": budget,
                "trees": model.n_trees,
            }
            rows += [about | scores for scores in _census.measure(model, split, census_threat(), tune=budget == 300)]
    return pd.DataFrame(rows)


def score(rows: pd.DataFrame, method: str, attack: str, cutoff: str = "half", of: str = "f1") -> pd.Series:
    return by_attack(rows, cutoff, of)[attack].reindex(columns=METHODS)[method].droplevel("dataset")


def curves(rows: pd.DataFrame) -> pd.DataFrame:
    own = with_former_names(rows).query("seed == seed.iloc[0] and cutoff == 'half' and grid == 'paper'")
    own = own.sort_values(["train_budget", "test_budget"]).set_index("method")
    return own.loc[[BOOSTING, AUTHORS, DEFAULT, GBDT, STOCK]].reset_index()


def comparison(rows: pd.DataFrame) -> pd.DataFrame:
    titles = {"half": "cut-off 0.5", "tuned": "tuned cut-off"}
    means = {title: by_attack(rows, cutoff).mean().unstack("attack", sort=False) for cutoff, title in titles.items()}
    return pd.concat(means, axis=1).rename_axis(index=None, columns=[None, None])


def _cells(rows: pd.DataFrame) -> pd.DataFrame:
    return with_former_names(_census.table2(rows.replace({"method": RENAMED_METHODS})).dropna(subset="paper"))


def table_2(rows: pd.DataFrame) -> pd.DataFrame:
    table = experiments.side_by_side(_cells(rows).drop(columns="dataset"), ["measure", "attack"])
    return table.rename(index={"here": "ours"})


def largest_gap(rows: pd.DataFrame) -> float:
    return _cells(rows).error.abs().max()

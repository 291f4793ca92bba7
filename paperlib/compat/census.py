"""What the notebooks of version 0.1.0 call for the Census paper, and for both papers' verdicts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from paperlib import attacks, experiments
from paperlib.compat.notebooks import definitions
from paperlib.threats import Rules

_census, _summary = definitions("04"), definitions("00")
GBDT, BOOSTING, AUTHORS, STOCK = _census.GBDT, _census.BOOSTING, _census.AUTHORS, _census.STOCK
EQUATION_3, _, DEFAULT = EQUATIONS = _census.EQUATION_3, "Eq. 3 at T = 0.1", _census.DEFAULT
HEADLINE = {"authors": (AUTHORS, "attacked"), "stock": (STOCK, "attacked")}
HEADLINE |= {"ours": (DEFAULT, "attacked"), "ours, finer": (DEFAULT, "finer")}
worst_margins, comparison, curves = attacks.worst_margins, _census.comparison, _census.budget_curves
aada_verdicts, side_by_side = _summary.aada_claims, _summary.verdict_table
claims = census_verdicts = _summary.census_claims


def census_threat(budget: float = 300) -> Rules:
    return replace(_census.load()[2], budget=budget)


def census_split(seed: int, n_rows: int | None = None) -> Any:
    return definitions("04", n_rows=n_rows).split_rows(*_census.load()[:2], seed)


def fit(method: str, split: Any, threat: Rules, n_trees: int = 500) -> Any:
    return definitions("04", n_trees=n_trees).methods(split, threat)[method]()


def count_perturbations(split: Any, model: Any) -> pd.DataFrame:
    return _census.count_perturbations(split, model, census_threat())


def run(seeds: Sequence[int], n_rows: int | None = None, n_trees: int = 500) -> pd.DataFrame:
    return definitions("04", seeds=seeds, n_rows=n_rows, n_trees=n_trees).measure_all()


def score(rows: pd.DataFrame, method: str, attack: str, cutoff: str = "half", of: str = "f1") -> pd.Series:
    return _census.by_attack(rows, cutoff, of)[attack, method].droplevel("dataset")


def table_2(rows: pd.DataFrame) -> pd.DataFrame:
    table = experiments.side_by_side(_census.table2(rows).drop(columns="dataset"), ["measure", "attack"])
    return table.rename(index={"here": "ours"})


def largest_gap(rows: pd.DataFrame) -> float:
    return _census.table2(rows).error.abs().max()

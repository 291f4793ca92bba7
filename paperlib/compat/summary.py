"""What the notebooks of version 0.1.0 call to summarise the AADA paper's rows."""

import pandas as pd

from paperlib import experiments
from paperlib.compat.notebooks import definitions

_summary = definitions("00")
TRAININGS = {"plain": "plain", "aada": "AADA"}
errors, far_off = _summary.errors, _summary.far_off


def published() -> pd.DataFrame:
    return experiments.published("aada")


def in_order(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    rank = {name: k for k, name in enumerate(pd.unique(published()[columns].to_numpy().ravel()))}
    return rows.sort_values(columns, key=lambda names: names.map(rank), kind="stable")


def table1(rows: pd.DataFrame) -> pd.DataFrame:
    return experiments.beside_published(_summary.table1(_summary.by_measure(rows)), "aada")


def side_by_side(cells: pd.DataFrame) -> pd.DataFrame:
    return experiments.side_by_side(in_order(cells, ["dataset"]).replace(_summary.LABELS), ["model"])


def errors_by_reading(rows: pd.DataFrame) -> pd.DataFrame:
    return _summary.errors_by_reading(_summary.by_measure(rows))


def paired(differences: pd.Series) -> pd.Series:
    return pd.Series(vars(experiments.paired_interval(differences)))


def with_intervals(rows: pd.DataFrame) -> pd.Series:
    return rows[["mean", "low", "high"]].apply(lambda row: str(experiments.Interval(*row)), axis=1)


def gains(rows: pd.DataFrame, by: str = "model") -> pd.DataFrame:
    found = experiments.paired_intervals(_summary.gains(_summary.by_measure(rows)), by)
    return found.stack().rename_axis([by, "measurement"]).map(vars).apply(pd.Series).reset_index()


def gains_table(gains: pd.DataFrame) -> pd.DataFrame:
    indexed = gains.set_index([gains.columns[0], "measurement"])[["mean", "low", "high"]]
    intervals = pd.Series([experiments.Interval(*row) for row in indexed.to_numpy()], indexed.index)
    return intervals.unstack(sort=False).rename_axis(index=None, columns=None)


def reductions(ablation: pd.DataFrame, measure: str = "replayed") -> pd.Series:
    return _summary.reductions(ablation, measure)


def ablation_effects(ablation: pd.DataFrame, measure: str = "replayed") -> tuple[pd.Series, pd.Series]:
    return _summary.effects(reductions(ablation, measure))

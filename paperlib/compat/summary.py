"""What the notebooks of version 0.1.0 call to summarise the AADA paper's rows."""

import pandas as pd

from paperlib import experiments
from paperlib.compat import aada_claims as _claims
from paperlib.compat.aada_claims import READINGS, by_measure, effects, reductions

TRAININGS = {"plain": "plain", "aada": "AADA"}
LABELS = {"aada": "AADA", "groot": "GROOT", "replayed": "under attack", "lipschitz": "Lipschitzness"}
GAINS = {
    "plain with a new seed, replayed": ("reseeded", "replayed"),
    "control, replayed": ("control", "replayed"),
    "AADA, replayed": ("aada", "replayed"),
    "AADA, attacked itself": ("aada", "attacked"),
}


def errors(cells: pd.DataFrame) -> pd.DataFrame:
    found = cells.error.abs().groupby(cells.measure.replace(LABELS), sort=False).agg(["count", "mean"])
    return found.set_axis(["legible cells", "mean absolute error"], axis=1)


def far_off(cells: pd.DataFrame, beyond: float = 0.15) -> pd.DataFrame:
    far = cells[(cells.measure != "lipschitz") & (cells.error.abs() > beyond)].rename(columns={"mean": "here"})
    far = far.sort_values("model", key=lambda names: names.map(list(cells.model.unique()).index), kind="stable")
    return far.replace(LABELS)[["model", "training", "dataset", "measure", "here", "paper", "error"]]


def published() -> pd.DataFrame:
    return experiments.published("aada")


def in_order(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    rank = {name: k for k, name in enumerate(pd.unique(published()[columns].to_numpy().ravel()))}
    return rows.sort_values(columns, key=lambda names: names.map(rank), kind="stable")


def table1(rows: pd.DataFrame) -> pd.DataFrame:
    return experiments.beside_published(_claims.table1(by_measure(rows)), "aada")


def side_by_side(cells: pd.DataFrame) -> pd.DataFrame:
    return experiments.side_by_side(in_order(cells, ["dataset"]).replace(LABELS), ["model"])


def errors_by_reading(rows: pd.DataFrame) -> pd.DataFrame:
    scores, columns = by_measure(rows), {}
    for reading in (reading for reading, key in READINGS.items() if key in scores):
        cells = experiments.beside_published(_claims.table1(scores, reading), "aada")
        cells = cells[cells.measure == "replayed"]
        columns[reading] = cells.error.abs()[cells.training == "plain"].groupby(cells.model, sort=False).mean()
        columns[reading]["all cells, AADA's too"] = cells.error.abs().mean()
    return pd.DataFrame(columns).rename_axis(None)


def paired(differences: pd.Series) -> pd.Series:
    return pd.Series(vars(experiments.paired_interval(differences)))


def with_intervals(rows: pd.DataFrame) -> pd.Series:
    return rows[["mean", "low", "high"]].apply(lambda row: str(experiments.Interval(*row)), axis=1)


def gains(rows: pd.DataFrame, by: str = "model") -> pd.DataFrame:
    own = by_measure(rows).drop("GROOT", level="model", errors="ignore")
    differences = pd.DataFrame({name: own[key] - own["plain", "attacked"] for name, key in GAINS.items()})
    found = experiments.paired_intervals(differences, by)
    return found.stack().rename_axis([by, "measurement"]).map(vars).apply(pd.Series).reset_index()


def gains_table(gains: pd.DataFrame) -> pd.DataFrame:
    indexed = gains.set_index([gains.columns[0], "measurement"])[["mean", "low", "high"]]
    intervals = pd.Series([experiments.Interval(*row) for row in indexed.to_numpy()], indexed.index)
    return intervals.unstack(sort=False).rename_axis(index=None, columns=None)


def ablation_effects(ablation: pd.DataFrame, measure: str = "replayed") -> tuple[pd.Series, pd.Series]:
    return effects(reductions(ablation, measure))

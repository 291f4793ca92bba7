"""What the notebooks of version 0.1.0 call for the leaderboard of robust learners."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from paperlib.compat.notebooks import definitions
from paperlib.experiments import Fold
from paperlib.notebook import literal
from paperlib.threats import Ball

_training, _summary = definitions("07"), definitions("00")
OURS = _training.OURS


def contenders(threat: Ball, seed: int = 0) -> dict[str, tuple[Any, list[dict[str, Any]]]]:
    models = _training.contenders(threat, seed)
    return {name: (models[name], alternatives) for name, alternatives in _training.ALTERNATIVES.items()}


def measure(folds: Sequence[Fold], radius: float, **settings: Any) -> pd.DataFrame:
    return pd.concat(map(definitions("07", radius=radius, **settings).measure_fold, folds), ignore_index=True)


def leaderboard(rows: pd.DataFrame, measure: str = "robust") -> pd.DataFrame:
    return _summary.leaderboard(rows, measure)


def lead(rows: pd.DataFrame) -> pd.DataFrame:
    table = _summary.leads(rows)
    table = table.join(table.pop("lead").map(vars).apply(pd.Series))
    return table.rename(columns={"best rival": "best baseline", "mean": "lead"})


def headline(rows: pd.DataFrame) -> str:
    robust, clean = (leaderboard(rows, measure).iloc[:, -1] for measure in ("robust", "clean"))
    rival, lead = robust.drop(_summary.NO_RIVALS, errors="ignore").idxmax(), _summary.leads(rows).lead.iloc[-1]
    where = f"Over {count} datasets" if (count := rows.dataset.nunique()) > 1 else "On one dataset"
    return (
        f"{where}, robust boosting has an exact robust accuracy of **{robust[OURS]:.3f}**, against "
        f"{robust[rival]:.3f} for the best baseline ({literal(rival)}) and {robust['Gradient boosting']:.3f} "
        f"for plain gradient boosting. Against each dataset's own best baseline its lead is {lead} (95% interval). "
        f"With no attack it scores {clean[OURS]:.3f}, that baseline {clean[rival]:.3f} and "
        f"gradient boosting {clean['Gradient boosting']:.3f}."
    )


def trade_off(rows: pd.DataFrame) -> pd.DataFrame:
    points, path = _training.trade_off(rows)
    parts = {"default": points.reset_index(), "trade-off": path.rename_axis("clean_weight").reset_index()}
    return pd.concat(parts, names=["setting"]).reset_index("setting")

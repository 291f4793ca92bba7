"""The figures that the notebooks of version 0.1.0 ask for. Today's notebooks draw them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from paperlib import plots
from paperlib.compat.notebooks import definitions
from paperlib.compat.summary import gains_table

_summary, _zoo, _aada, _lipschitz, _census, _exact, _training = (definitions(f"0{n}") for n in (0, 1, 2, 3, 4, 6, 7))
accuracies, ablation = _summary.draw_accuracies, _summary.draw_ablation
descent, sweep = _zoo.draw_descent, _zoo.draw_sweep
anchors, attacked, protocol = _aada.draw_anchors, _aada.draw_attacked, _aada.draw_protocol
staircase, against_distance = _lipschitz.draw_staircase, _lipschitz.draw_against_distance
classes_figure, comparison_figure = _census.draw_classes, _census.draw_comparison
search_tree, broken = _exact.draw_search, _exact.draw_attacks
curves, shortfalls = _exact.draw_curves, _exact.draw_shortfalls
one_box = _training.draw_box


def gain_intervals(gains: pd.DataFrame) -> Figure:
    return _summary.draw_gains(gains_table(gains))


def security_curves(curves: pd.DataFrame, measures: Sequence[str], *_: Sequence[str]) -> Figure:
    return _census.draw_curves(curves, {measure: measure.capitalize() for measure in measures})


def boundaries(X: np.ndarray, y: np.ndarray, panels: Mapping[str, Any]) -> Figure:
    def as_predict(grid: np.ndarray) -> Any:  # from a model's answers on a grid over the unit square
        return lambda points: grid.T[tuple((points.T * (len(grid) - 1)).round().astype(int))]

    return _training.draw_boundaries(X, y, {title: (as_predict(grid), lost) for title, (grid, lost) in panels.items()})


def frontier(points: pd.DataFrame) -> Figure:
    defaults, path = (points[points.setting == setting] for setting in ("default", "trade-off"))
    return plots.trade_off(defaults.set_index("method"), path.set_index("clean_weight"))

"""The figures that the notebooks of version 0.1.0 ask for. Today's notebooks draw most of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from paperlib import plots
from paperlib.compat.notebooks import definitions
from paperlib.compat.summary import LABELS, gains_table

_zoo, _aada, _lipschitz, _census, _exact, _training = (definitions(f"0{n}") for n in (1, 2, 3, 4, 6, 7))
descent, sweep = _zoo.draw_descent, _zoo.draw_sweep
anchors, attacked, protocol = _aada.draw_anchors, _aada.draw_attacked, _aada.draw_protocol
staircase, against_distance = _lipschitz.draw_staircase, _lipschitz.draw_against_distance
classes_figure = _census.draw_classes
search_tree, broken = _exact.draw_search, _exact.draw_attacks
curves, shortfalls = _exact.draw_curves, _exact.draw_shortfalls
one_box = _training.draw_box


def accuracies(cells: pd.DataFrame) -> Figure:
    marks = cells[cells.measure != "lipschitz"].replace(LABELS)
    marks = marks.assign(mark=marks.training + ", " + marks.measure)
    return plots.dots(marks, "mean", "model", xlabel="test accuracy", series="mark", panel="dataset", paper="paper")


def ablation(reductions: pd.Series) -> Figure:
    """A line for each model and p, which starts from the plain model."""
    rows = reductions.reset_index()
    rows = pd.concat(rows[rows.p.isin([0, p])].assign(p=p) for p in rows.p[rows.p > 0].unique())
    rows = rows.assign(line=rows.model + ", p = " + rows.p.astype(str))
    layout = {"xlabel": "share of rows that are centres, γ", "series": "line", "panel": "dataset"}
    return plots.lines(rows, "gamma", {"reduction": "accuracy reduction"}, **layout)


def gain_intervals(gains: pd.DataFrame) -> Figure:
    marks = gains_table(gains).reset_index().melt("index")
    return plots.dots(marks, "value", "index", xlabel="gain in accuracy under attack", series="variable", reference=0)


def comparison_figure(f1: pd.DataFrame) -> Figure:
    f1 = f1.rename(columns={"clean": "no attack", "attacked": "the rules' steps", "finer": "finer steps"})
    marks = f1.rename_axis(index="method", columns=["cutoff", "attack"]).melt(ignore_index=False)
    return plots.dots(marks.reset_index(), "value", "method", xlabel="F1 on test rows", series="attack", panel="cutoff")


def security_curves(curves: pd.DataFrame, measures: Sequence[str], _: Sequence[str], plain: Sequence[str]) -> Figure:
    line = curves.train_budget.map("trained at {:g}".format).mask(curves.method.isin(plain), curves.method)
    points = curves.assign(line=line, budget=curves.test_budget.map("{:g}".format))
    titles, xlabel = {measure: measure.capitalize() for measure in measures}, "attacker's budget at test"
    return plots.lines(points, "budget", titles, xlabel=xlabel, series="line", panel="method", everywhere=plain)


def boundaries(X: np.ndarray, y: np.ndarray, panels: Mapping[str, Any]) -> Figure:
    def as_predict(grid: np.ndarray) -> Any:  # from a model's answers on a grid over the unit square
        return lambda points: grid.T[tuple((points.T * (len(grid) - 1)).round().astype(int))]

    return _training.draw_boundaries(X, y, {title: (as_predict(grid), lost) for title, (grid, lost) in panels.items()})


def frontier(points: pd.DataFrame) -> Figure:
    defaults, path = (points[points.setting == setting] for setting in ("default", "trade-off"))
    return plots.trade_off(defaults.set_index("method"), path.set_index("clean_weight"))

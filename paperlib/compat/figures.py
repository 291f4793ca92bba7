"""The figures that the notebooks of version 0.1.0 ask for, drawn plainly with today's tools."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from paperlib import plots
from paperlib.compat.notebooks import definitions
from paperlib.compat.summary import gains_table
from paperlib.plots import decision_regions, protocol  # noqa: F401

_summary = definitions("00")


def _panels(titles: Sequence[str], wide: int = 2) -> tuple[Figure, list[Any]]:
    figure = plt.figure(figsize=(8, (tall := -(-len(titles) // wide)) * 7.5 / wide))
    return figure, [figure.add_subplot(tall, wide, k, title=title) for k, title in enumerate(titles, 1)]


def descent(model: Any, rows: Any, path: np.ndarray, along: pd.Series, chords: Mapping[str, pd.Series]) -> Figure:
    figure, (left, right) = _panels(["the attack's path", "the loss along $x_1$"])
    decision_regions(left, model.predict, *rows)
    left.plot(*path.T, "C3.-", *path[0], "ko")
    along.plot(ax=right, color="grey", label="the loss")
    for label, chord in chords.items():
        chord.plot(ax=right, marker="o", label=label, legend=True)
    return figure


def sweep(rows: pd.DataFrame) -> Figure:
    figure = plots.lines(rows, "h", {"sloped": "share with a slope", "flipped": "flipped"}, xlabel="h", series="model")
    plt.setp(figure.axes, xscale="log")
    return figure


def anchors(plain: Any, defended: Any, rows: Any, added: Any, centres: np.ndarray, radii: np.ndarray) -> Figure:
    figure, (left, right) = _panels(["(a) plain", "(b) with anchors"])
    decision_regions(left, plain.predict, *rows)
    decision_regions(right, defended.predict, *rows)
    right.scatter(*added[0].T, 10, [f"C{label}" for label in added[1]], marker="+")
    for centre, radius in zip(centres, radii, strict=True):
        right.add_patch(plt.Circle(rows[0][centre], radius, fill=False, color=f"C{rows[1][centre]}"))
    return figure


def attacked(fits: Mapping[str, Any], test: Any, names: Sequence[str]) -> Figure:
    figure, axes = _panels([f"{name}: {part} rows" for name in fits for part in ("training", "test")])
    for (model, train, examples), left, right in zip(fits.values(), axes[::2], axes[1::2], strict=True):
        decision_regions(left, model.predict, *train)
        decision_regions(right, model.predict, *test, examples=examples)
    figure.suptitle(f"{names[1]} against {names[0]}, scaled", parse_math=False)
    return figure


def broken(fits: Mapping[str, Any], X: np.ndarray, y: np.ndarray) -> Figure:
    figure, axes = _panels([f"{name}: robust accuracy {fit[1].robust_accuracy[0]:.2f}" for name, fit in fits.items()])
    for ax, (model, report) in zip(axes, fits.values(), strict=True):
        decision_regions(ax, model.predict, X, y, examples=report.examples)
    return figure


def boundaries(X: np.ndarray, y: np.ndarray, panels: Mapping[str, Any]) -> Figure:
    figure, axes = _panels(list(panels), 4)
    for ax, (classes, lost) in zip(axes, panels.values(), strict=True):
        ax.contourf(classes, [-0.5, 0.5, 1.5], colors=["C0", "C1"], alpha=0.25, extent=(0, 1, 0, 1))
        decision_regions(ax, None, X, y, ringed=lost, limits=(0, 1))
    return figure


def one_box(X: np.ndarray, y: np.ndarray, box: np.ndarray, radius: float, lost: np.ndarray) -> Figure:
    figure, (ax,) = _panels(["the box, and the box shrunk and grown by the reach"])
    decision_regions(ax, None, X, y, ringed=lost, limits=(0, 1))
    for grow, colour in {0: "black", -radius: "C1", radius: "C0"}.items():
        ax.add_patch(plt.Rectangle(box[0] - grow, *(box[1] - box[0] + 2 * grow), fill=False, color=colour))
    return figure


def search_tree(model: Any, x: np.ndarray, searches: Mapping[str, Any]) -> Figure:
    figure, axes = _panels(list(searches))
    for ax, boxes in zip(axes, searches.values(), strict=True):
        for low, high, wins in boxes:
            ax.add_patch(plt.Rectangle(low, *(high - low), facecolor="C3" if wins else "C0", edgecolor="k", alpha=0.5))
        ax.plot(*x, "ko")
    return figure


def staircase(proba: pd.Series, x: float, steepest: float, curves: pd.DataFrame) -> Figure:
    figure, (left, right) = _panels(["probability of class 1", "largest ratio within each radius"])
    left.plot(proba, "grey", proba.iloc[np.searchsorted(proba.index, [x, steepest])], "o-")
    curves.plot(ax=right)
    return figure


def classes_figure(points: pd.DataFrame, thresholds: Mapping[str, Sequence[float]]) -> Figure:
    (x, y), (figure, ax) = thresholds, plt.subplots()
    sns.scatterplot(points, x=x, y=y, hue="kept", ax=ax).set(xticks=thresholds[x], yticks=thresholds[y])
    ax.grid()
    return figure


def against_distance(rows: pd.DataFrame, forms: Mapping[str, str]) -> Figure:
    figure, axes = _panels(list(forms.values()), 3)
    for ax, form in zip(axes, forms, strict=True):
        x, y = rows.distance.clip(1e-6, 1e6).to_numpy(), rows[form].clip(0.1, 1e6).to_numpy()
        sns.scatterplot(x=x, y=y, hue=rows.model.to_numpy(), legend=ax is axes[0], ax=ax)
        ax.set(xscale="log", yscale="log", xlabel="distance to another answer")
    return figure


def shortfalls(ratios: pd.DataFrame) -> Figure:
    figure, ax = plt.subplots()
    points = ratios.assign(ratio=ratios.ratio.clip(lower=1 / 16))
    sns.stripplot(points, x="method", y="ratio", hue="model", dodge=True, jitter=False, log_scale=2, ax=ax)
    return figure


def accuracies(cells: pd.DataFrame) -> Figure:
    return plots.bars(cells[cells.measure != "lipschitz"].replace(_summary.LABELS), "test accuracy")


def gain_intervals(gains: pd.DataFrame) -> Figure:
    return plots.intervals(gains_table(gains), "gain in accuracy under attack")


def ablation(reductions: pd.Series) -> Figure:
    return plots.lines(_summary.curves(reductions), series="line", panel="dataset", **_summary.AXES)


def curves(rows: pd.DataFrame, by: str = "model") -> Figure:
    figure = plots.lines(rows, series="training", panel=by, everywhere=["GROOT"], **definitions("06").AXES)
    for ax, radius in zip(figure.axes, rows[rows.multiple == 1].groupby(by, sort=False).radius.first(), strict=False):
        ax.axvline(radius, color="grey", linewidth=0.5)
    return figure


def security_curves(curves: pd.DataFrame, measures: Sequence[str], *_: Sequence[str]) -> Figure:
    return definitions("04").draw_curves(curves, {measure: measure.capitalize() for measure in measures})


def comparison_figure(comparison: pd.DataFrame) -> Figure:
    return plots.dots(comparison.rename(columns=_summary.MARKS), "F1 on test rows")


def frontier(points: pd.DataFrame) -> Figure:
    defaults, path = (points[points.setting == setting] for setting in ("default", "trade-off"))
    return plots.trade_off(defaults.set_index("method"), path.set_index("clean_weight"))

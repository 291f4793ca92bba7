"""Charts of results. Names in them may be a user's, so a dollar sign is never read as mathematics."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import cycle, product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paperlib.plots.style import BLUE, GREY, PALETTE, WIDTH

# There are more markers than colours, so two series look the same only past 88 of them.
MARKERS = "osD^vP*X<>p"


def lines(
    rows: pd.DataFrame,
    x: str,
    y: Mapping[str, str],
    *,
    xlabel: str,
    series: str,
    panel: str | None = None,
    everywhere: Sequence[str] = (),
    upper: str | None = None,
) -> Figure:
    """Draw mean values against `x`, with a line for each series.

    Parameters
    ----------
    rows : DataFrame
    x, series, panel : str
        The columns that give the position, tell lines apart, and tell panels apart.
    y : mapping
        Each column to draw, with the title of its axis. Each gets panels of its own.
    xlabel : str
    everywhere : list of str, optional
        Values of `panel` that are drawn, dashed, in all panels and have none of their own.
    upper : str, optional
        A column of upper bounds, up to which each line is shaded.

    Returns
    -------
    Figure

    Examples
    --------
    >>> rows = pd.DataFrame({"h": [1, 2], "share": [0.1, 0.4], "model": "CART"})
    >>> plt.close(lines(rows, "h", {"share": "share flipped"}, xlabel="h", series="model"))
    """
    place = rows[panel] if panel else pd.Series("", rows.index)
    titles, styles = list(place[~place.isin(everywhere)].unique()), _styles(rows[series])
    figure, axes = _panels(titles * len(y))
    for ax, (column, title) in zip(axes, product(y, titles), strict=True):
        for name, own in rows[place.isin([title, *everywhere])].groupby(series, sort=False):
            means = own.groupby(x, sort=False).mean(numeric_only=True)
            dashes = "--" if panel and own[panel].isin(everywhere).all() else "-"
            ax.plot(means[column], linestyle=dashes, markersize=3.5, label=name, **styles[name])
            if upper:
                ax.fill_between(means.index, means[column], means[upper], color=styles[name]["color"], alpha=0.2, lw=0)
        ax.set(xlabel=xlabel, ylabel=y[column])
        ax.yaxis.label.set_visible(len(titles) == 1 or ax.get_subplotspec().is_first_col())  # type: ignore[union-attr]
    return _with_legend(figure)


def bars(cells: pd.DataFrame, ylabel: str) -> Figure:
    """Draw a bar for each training and measure of each model, with a black dash at the published value.

    Parameters
    ----------
    cells : DataFrame
        From `experiments.beside_published`, for the AADA paper. Each dataset gets a panel.
    ylabel : str

    Returns
    -------
    Figure

    Examples
    --------
    >>> from paperlib.experiments import published
    >>> plt.close(bars(published("aada").query("measure == 'accuracy'").assign(mean=0.5), "accuracy"))
    """
    figure, axes = _panels(list(cells.dataset.unique()))
    models, labels = list(cells.model.unique()), cells.training + ", " + cells.measure
    colours = dict(zip(labels.unique(), cycle(plt.colormaps["Paired"](range(12)))))  # a light and a dark for each
    width = 0.84 / len(colours)
    for ax, (_, own) in zip(axes, cells.groupby("dataset", sort=False), strict=True):
        for k, (label, colour) in enumerate(colours.items()):
            drawn = own[labels[own.index] == label]
            left = drawn.model.map(models.index).astype(float) - 0.42 + k * width
            ax.bar(left, drawn["mean"], width, align="edge", color=colour, linewidth=0, label=label)
            ax.hlines(drawn.paper, left, left + width, "black", label="paper" if drawn.paper.notna().any() else "")
        slant = {"rotation": 30, "ha": "right"} if len(axes) > 1 else {}
        ax.set_xticks(range(len(models)), models, parse_math=False, **slant)
        ax.set_ylim(0, 1)
    figure.supylabel(ylabel, size="medium")
    return _with_legend(figure)


def intervals(table: pd.DataFrame, ylabel: str) -> Figure:
    """Draw differences with their intervals, side by side for each row of a table.

    Parameters
    ----------
    table : DataFrame of Interval
        From `experiments.paired_intervals`.
    ylabel : str

    Returns
    -------
    Figure

    Examples
    --------
    >>> from paperlib.experiments import Interval
    >>> plt.close(intervals(pd.DataFrame({"gain": [Interval(0.1, 0, 0.2)]}), "change in accuracy"))
    """
    figure, ax = plt.subplots(figsize=(WIDTH, 3.2))
    for k, (label, style) in enumerate(_styles(table.columns).items()):
        mean, high = np.array([(found.mean, found.high) for found in table[label]]).T
        x = np.arange(len(table)) + 0.64 * ((k + 0.5) / table.shape[1] - 0.5)
        ax.errorbar(x, mean, high - mean, linestyle="", label=label, **style)
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set_xticks(range(len(table)), table.index, parse_math=False)
    ax.set_ylabel(ylabel)
    return _with_legend(figure)


def dots(table: pd.DataFrame, xlabel: str) -> Figure:
    """Draw each row of a table as a line of marks.

    Parameters
    ----------
    table : DataFrame
        Its columns have two levels: the first tells panels apart, and the second marks.
    xlabel : str

    Returns
    -------
    Figure

    Examples
    --------
    >>> plt.close(dots(pd.DataFrame({("tuned", "clean"): [0.7], ("tuned", "attacked"): [0.6]}), "F1"))
    """
    titles, place = table.columns.unique(0), np.arange(len(table))
    size = (WIDTH, 1.2 + 0.26 * len(table))
    figure, grid = plt.subplots(1, len(titles), figsize=size, sharex=True, sharey=True, squeeze=False)
    for ax, title in zip(grid[0], titles, strict=True):
        ax.hlines(place, table[title].min(axis=1), table[title].max(axis=1), color=GREY, linewidth=0.8, zorder=0)
        # Later marks are smaller, so that equal values stay visible.
        for k, (label, style) in enumerate(_styles(table[title].columns).items()):
            ax.scatter(table[title][label], place, 80 * 0.4**k, label=label, linewidths=0, **style)
        ax.set(title=title, xlabel=xlabel, ylim=(len(table) - 0.5, -0.5))
        ax.grid(axis="x", linewidth=0.4)
    grid[0, 0].set_yticks(place, table.index, parse_math=False)
    return _with_legend(figure)


def trade_off(points: pd.DataFrame, path: pd.DataFrame) -> Figure:
    """Draw clean against robust accuracy, for all methods and again for those near the most robust.

    Parameters
    ----------
    points, path : DataFrame
        Each has the columns "clean" and "robust". `points` is indexed by method. `path` is one method's line
        through the values of a setting, by which it is indexed.

    Returns
    -------
    Figure

    Examples
    --------
    >>> points = pd.DataFrame({"clean": [0.9, 0.8], "robust": [0.3, 0.7]}, ["plain", "robust"])
    >>> plt.close(trade_off(points, points.set_axis([1.0, 0.0]).rename_axis("weight")))
    """
    figure, (whole, close_up) = plt.subplots(1, 2, figsize=(WIDTH, 3.8))
    both = pd.concat([points, path])
    least = both.robust.max() - 0.08
    for ax in (whole, close_up):
        for name, style in _styles(points.index).items():
            ax.plot(points.clean[name], points.robust[name], linestyle="", markersize=7, label=name, **style)
        ax.plot(path.clean, path.robust, ".-", color=BLUE, linewidth=1, label=f"at each {path.index.name}")
        ax.set(xlabel="Clean accuracy", ylabel="Exact robust accuracy")
    for (clean, robust), same in path.round(3).groupby(["clean", "robust"]):
        text, ax = ", ".join(f"{value:g}" for value in same.index), close_up if robust > least else whole
        ax.annotate(text, (clean, robust), (3, 5), textcoords="offset points", color=BLUE, size=7)
    near = both[both.robust > least]
    whole.set_title("All methods")
    close_up.set(title="Within 0.08 of the most robust", xlim=(near.clean.min() - 0.01, near.clean.max() + 0.01))
    close_up.set_ylim(near.robust.min() - 0.008, near.robust.max() + 0.012)
    return _with_legend(figure)


def _styles(names: Iterable[Hashable]) -> dict[Hashable, dict]:
    """A colour and a marker for each name, in the order in which they first appear."""
    looks = zip(dict.fromkeys(names), cycle(PALETTE), cycle(MARKERS))
    return {name: {"color": colour, "marker": marker} for name, colour, marker in looks}


def _panels(titles: Sequence[str]) -> tuple[Figure, list[Axes]]:
    """A grid of panels, at most three wide, that share their y axis."""
    wide = min(len(titles), 2 if len(titles) == 4 else 3)
    tall = math.ceil(len(titles) / wide)
    figure, grid = plt.subplots(tall, wide, figsize=(WIDTH, 1.1 + 2.1 * tall), sharey=True, squeeze=False)
    for ax in grid.flat[len(titles) :]:
        ax.remove()
    for ax, title in zip(grid.flat, titles, strict=False):
        ax.set_title(title, parse_math=False)
    return figure, figure.axes


def _with_legend(figure: Figure) -> Figure:
    """Put one legend above the figure, with every label of its panels once."""
    handles = {
        label: handle for ax in figure.axes for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    fitting = 125 // (max(map(len, handles), default=0) + 7)  # the figure is about this many letters wide
    n_lines = math.ceil(len(handles) / max(fitting, 1))
    legend = figure.legend(handles.values(), handles, loc="outside upper center", ncols=-(-len(handles) // n_lines))
    plt.setp(legend.get_texts(), parse_math=False)
    return figure

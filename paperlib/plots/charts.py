"""Charts of results. Names in them may be a user's, so a dollar sign is never read as mathematics."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import astuple
from itertools import cycle, product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from paperlib.experiments.statistics import Interval
from treeproof.utils import PALETTE, WIDTH

GREY = PALETTE[-1]
# The leaderboard has more methods than the palette has colours. Past these 15, the markers still tell series apart.
COLOURS = (*PALETTE, "#332288", "#999933", "#882255", "#8C510A", "#AA44EE", "#77DD77", "#FF9999")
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
        Each column to draw, with the title of its axis. Each gets panels of its own. An `Interval` is drawn as a band.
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
            means = _with_ends(own, column).groupby(x, sort=False).mean(numeric_only=True)
            dashes = "--" if panel and own[panel].isin(everywhere).all() else "-"
            ax.plot(means[column], linestyle=dashes, markersize=3.5, label=name, **styles[name])
            if upper or means["_low"].notna().any():
                ends = (means[column], means[upper]) if upper else (means["_low"], means["_high"])
                ax.fill_between(means.index, *ends, color=styles[name]["color"], alpha=0.18, linewidth=0)
        ax.set(xlabel=xlabel, ylabel=y[column])
        ax.yaxis.label.set_visible(len(titles) == 1 or ax.get_subplotspec().is_first_col())  # type: ignore[union-attr]
    return _with_legend(figure)


def dots(
    rows: pd.DataFrame,
    x: str,
    y: str,
    *,
    xlabel: str,
    series: str,
    panel: str | None = None,
    paper: str | None = None,
    reference: float | None = None,
    width: float = WIDTH,
) -> Figure:
    """Draw a dot for each row, in a band for each value of `y`.

    Parameters
    ----------
    rows : DataFrame
    x, xlabel : str
        The column to draw, and the title of its axis. An `Interval` is drawn as a line through its mean.
    y, series, panel : str
        The columns that tell bands, dots and panels apart.
    paper : str, optional
        A column of published values, which are drawn as black dashes.
    reference : float, optional
        Where to draw a vertical line, such as at a difference of 0.
    width : float, default 8
        In inches. A narrower figure has larger type on the page.

    Returns
    -------
    Figure

    Examples
    --------
    >>> rows = pd.DataFrame({"f1": [0.7, 0.6], "model": "CART", "attack": ["none", "exact"]})
    >>> plt.close(dots(rows, "f1", "model", xlabel="F1", series="attack"))
    """
    place = rows[panel] if panel else pd.Series("", rows.index)
    titles, bands, styles = list(place.unique()), list(rows[y].unique()), _styles(rows[series])
    figure, axes = _panels(titles, height=0.08 * len(bands) * (len(styles) + 1), sharex=True)
    figure.set_figwidth(width)
    for ax, title in zip(axes, titles, strict=True):
        for k, (name, style) in enumerate(styles.items()):
            own = _with_ends(rows[(place == title) & (rows[series] == name)], x)
            at = np.array([bands.index(band) + (k + 1) / (len(styles) + 1) - 0.5 for band in own[y]])
            ax.hlines(at, own["_low"], own["_high"], style["color"])
            ax.plot(own[x], at, linestyle="", markersize=4, label=name, **style)
            if paper and own[paper].notna().any():
                ax.plot(own[paper], at, "k|", label="published")
        for band in range(0, len(bands), 2):
            ax.axhspan(band - 0.5, band + 0.5, color=GREY, alpha=0.08, linewidth=0)
        if reference is not None:
            ax.axvline(reference, color="black", linewidth=0.6)
        ax.set_yticks(range(len(bands)), bands, parse_math=False)
        ax.tick_params(labelbottom=True)
        ax.locator_params("x", nbins=6)
        ax.set(xlabel=xlabel, ylim=(len(bands) - 0.5, -0.5))
    return _with_legend(figure)


def trade_off(points: pd.DataFrame, path: pd.DataFrame, tuned: pd.DataFrame | None = None) -> Figure:
    """Draw clean against robust accuracy, for all methods and again for those near the most robust.

    Parameters
    ----------
    points, path : DataFrame
        Each has the columns "clean" and "robust". `points` is indexed by method. `path` is one method's line
        through the values of a setting, by which it is indexed.
    tuned : DataFrame, optional
        Some of the methods of `points` after tuning, which are drawn hollow.

    Returns
    -------
    Figure

    Examples
    --------
    >>> points = pd.DataFrame({"clean": [0.9, 0.8], "robust": [0.3, 0.7]}, ["plain", "robust"])
    >>> plt.close(trade_off(points, points.set_axis([1.0, 0.0]).rename_axis("weight")))
    """
    figure, (whole, close_up) = plt.subplots(1, 2, figsize=(WIDTH, 3.8))
    both = pd.concat([points, path, tuned])
    least = both.robust.max() - 0.08
    for ax in (whole, close_up):
        for name, style in _styles(points.index).items():
            ax.plot(points.clean[name], points.robust[name], linestyle="", markersize=7, label=name, **style)
            if tuned is not None and name in tuned.index:
                ax.plot(tuned.clean[name], tuned.robust[name], markersize=7, markerfacecolor="none", **style)
        if tuned is not None and len(tuned):
            ax.plot([], [], "o", color="black", markerfacecolor="none", label="hollow: tuned")
        if len(path):
            label = f"{path.index.name} from {path.index[0]:g} to {path.index[-1]:g}"
            ax.plot(path.clean, path.robust, "k.-", linewidth=0.7, markersize=4, zorder=1, label=label)
        ax.set(xlabel="Clean accuracy", ylabel="Exact robust accuracy")
    near = both[both.robust > least]
    whole.set_title("All methods")
    close_up.set(title="Within 0.08 of the most robust", xlim=(near.clean.min() - 0.01, near.clean.max() + 0.01))
    close_up.set_ylim(near.robust.min() - 0.008, near.robust.max() + 0.012)
    return _with_legend(figure)


def _with_ends(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """Replace each `Interval` in a column by its mean, and put its ends in the columns _low and _high."""
    parts = [astuple(value) if isinstance(value, Interval) else (value, np.nan, np.nan) for value in rows[column]]
    return rows.assign(**dict(zip([column, "_low", "_high"], np.array(parts, float).reshape(-1, 3).T, strict=True)))


def _styles(names: Iterable[Hashable]) -> dict[Hashable, dict]:
    """A colour and a marker for each name, in the order in which they first appear."""
    looks = zip(dict.fromkeys(names), cycle(COLOURS), cycle(MARKERS))
    return {name: {"color": colour, "marker": marker} for name, colour, marker in looks}


def _panels(titles: Sequence[str], height: float = 2.1, sharex: bool = False) -> tuple[Figure, list[Axes]]:
    """A grid of panels, at most three wide, that share their y axis."""
    wide = min(len(titles), 2 if len(titles) == 4 else 3)
    tall = math.ceil(len(titles) / wide)
    size = WIDTH, 1.1 + height * tall
    figure, grid = plt.subplots(tall, wide, figsize=size, sharex=sharex, sharey=True, squeeze=False)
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
    letters = int(15.7 * figure.get_figwidth())  # about this many letters fit across the figure
    per_line = letters // (max(map(len, handles), default=0) + 7)
    n_lines = math.ceil(len(handles) / max(per_line, 1))
    n_columns = math.ceil(len(handles) / n_lines)
    figure.set_figheight(figure.get_figheight() + 0.2 * max(n_lines - 5, 0))  # a tall legend must not crush the panels
    legend = figure.legend(handles.values(), handles, loc="outside upper center", ncols=n_columns)
    plt.setp(legend.get_texts(), parse_math=False)
    return figure

"""The figures of an audit."""

from collections.abc import Iterable, Mapping

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from treeproof._support.style import BLUE, GREEN, GREY, RED, WIDTH

YELLOW = "#f0e442"


def risk(counts: Mapping[str, int], measure: str) -> Figure:
    """What becomes of the attackers if none lies, and if all do. `counts` has the rows of each verdict."""
    figure, ax = plt.subplots(figsize=(WIDTH, 1.65))
    held = counts["robust"] + counts["vulnerable"] + counts["unknown"]
    parts = [
        (measure, BLUE, held, counts["robust"]),
        ("unknown", YELLOW, 0, counts["unknown"]),
        ("through by lying", RED, 0, counts["vulnerable"]),
        ("missed anyway", "0.8", counts["misclassified"], counts["misclassified"]),
    ]
    left = np.zeros(2)
    for label, colour, *widths in parts:
        if any(widths):
            ax.barh([0, 1], widths, 0.7, left, color=colour, label=label)
            left += widths
    _name_rows(ax, ["If none lies", "If all lie"])
    ax.set(xlim=(0, left[0]), xticks=[])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    figure.legend(
        loc="outside lower center",
        ncols=2 if counts["unknown"] else 3,
        columnspacing=0.9,
        handlelength=1,
        handletextpad=0.4,
    )
    return figure


def curve(rows: pd.DataFrame, measure: str) -> Figure:
    """The share of the attackers that does not get through, against their budget."""
    figure, ax = plt.subplots(figsize=(WIDTH, 2.9))
    ax.fill_between(
        rows.budget, rows.attacked_from, rows.attacked_to, color=RED, alpha=0.15, lw=0, label="95% interval"
    )
    ax.plot(rows.budget, rows.lower, "o-", color=RED, label="proved safe", clip_on=False)
    if (rows.upper > rows.lower).any():
        ax.plot(rows.budget, rows.upper, "--", color=RED, label="if the unknown rows are safe too")
    ax.axvline(1, color=GREY, lw=0.8, ls=":", label="the threat as stated")
    ax.set(xlabel="Budget, as a share of the threat's", ylabel=f"Attackers {measure}", ylim=(0, None))
    _in_percent(ax.xaxis)
    _in_percent(ax.yaxis)
    ax.legend()
    return figure


def features(rows: pd.DataFrame) -> Figure:
    """How many of those who get through are stopped by freezing each column."""
    figure, ax = plt.subplots(figsize=(WIDTH, 1.0 + 0.34 * len(rows)))
    ax.barh(np.arange(len(rows)), rows.stopped, color=GREEN)
    _name_rows(ax, rows.feature)
    ax.set_xlim(0, max(1, 1.05 * rows.stopped.max()))
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.supxlabel("Rows stopped by verifying the column", size="medium")
    return figure


def before_and_after(rows: pd.DataFrame, key: str, title: str) -> Figure:
    """A share of rows, clean and under attack, with 95% intervals, for each value of the column `key`."""
    figure, ax = plt.subplots(figsize=(WIDTH, 1.1 + 0.36 * len(rows)))
    at = np.arange(len(rows))
    for shift, colour, label, middle, ends in (
        (-0.13, BLUE, "clean", rows.clean, "clean"),
        (0.13, RED, "under attack", rows.lower, "attacked"),
    ):
        ax.hlines(at + shift, rows[f"{ends}_from"], rows[f"{ends}_to"], colour)
        ax.plot(middle, at + shift, "o", color=colour, label=label)
    _name_rows(ax, rows[key])
    figure.supxlabel(f"{title}, with the 95% interval", size="medium")
    _in_percent(ax.xaxis, 4)
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def _in_percent(axis: Axis, n_gaps: int = 5) -> None:
    """Few and short labels, which still fit when the figure is as narrow as a phone."""
    axis.set_major_locator(MaxNLocator(n_gaps, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(100 * share, 6):g}%"))


def _name_rows(ax: Axes, names: Iterable[str]) -> None:
    """Label the bars with the user's names, shortened, and without reading their dollar signs as mathematics."""
    plain = ["".join(c if c.isprintable() else " " for c in name) for name in names]
    short = [name if len(name) <= 24 else f"{name[:13]}…{name[-10:]}" for name in plain]
    ax.set_yticks(range(len(short)), short, parse_math=False)
    ax.set_ylim(len(short) - 0.4, -0.6)

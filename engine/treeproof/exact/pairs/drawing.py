"""A proof's figure. It is imported only when one is drawn, since the engine does not need Matplotlib."""

import io
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from treeproof._support.style import BLUE, GREY, RED, STYLE, WIDTH
from treeproof.exact.pairs.curves import Curve
from treeproof.exact.pairs.wording import Wording, in_digits
from treeproof.tables.table import same


def as_png(curve: Curve, words: Wording, has_pair: bool) -> bytes:
    """The figure, drawn apart from pyplot, so that a notebook does not show it a second time."""
    with plt.rc_context(STYLE), io.BytesIO() as picture:
        figure = Figure((WIDTH * 0.8, 2.4))
        draw_curve(curve, words, has_pair, figure.subplots())
        figure.savefig(picture, format="png", dpi=100, metadata={"Software": None})
        return picture.getvalue()


def draw_curve(curve: Curve, words: Wording, has_pair: bool, ax: Axes | None) -> Axes:
    """Numbers make a line of steps. Categories and a blank are dashes, to the right of any numbers."""
    ax = ax or plt.subplots(figsize=(WIDTH, 2.6), layout="constrained")[1]
    n, is_one_line = len(curve.numbers), same(*curve.scores).all()
    last, gap = (curve.numbers[-1], np.ptp(curve.numbers) / 8 or 1) if n else (0, 1)
    x = np.append(curve.numbers, last + gap * np.arange(1, len(curve.labels) + 1))
    for k, colour in enumerate((BLUE, RED)):
        if k == 0 or not is_one_line:
            own = "0.35" if is_one_line else colour
            ax.step(x[:n], curve.scores[k, :n], where="post", color=own, lw=1.2)
            ax.plot(x[n:], curve.scores[k, n:], "_", color=own, ms=16, mew=1.5)
        if has_pair or not is_one_line:
            mark = curve.marks[k : k + has_pair]
            ax.plot(x[mark], curve.scores[k, mark], "o", color=colour, label=words.titles[k], zorder=3)
    if band := curve.band:
        ax.hlines(band, 0, 1, GREY, ":", transform=ax.get_yaxis_transform(), lw=1, label="between")
    if curve.labels:
        ticks = [tick for tick in ax.get_xticks() if n and x[0] <= tick <= x[n - 1]]
        labels = [*map(in_digits, ticks), *(label[:24] for label in curve.labels)]
        slant: Any = {"rotation": 30, "ha": "right"} if sum(map(len, labels)) > 70 else {}
        ax.set_xticks([*ticks, *x[n:]], labels, parse_math=False, **slant)
        ax.margins(x=0.05 if n else 0.5 / len(x))
    ax.set_xlabel(curve.column, parse_math=False)
    ax.set_ylabel(f"{words.kind}{words.whose}", parse_math=False)
    if not has_pair:
        ax.set_title("One row of the domain, as an example", loc="left")
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax

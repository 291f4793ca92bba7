"""The look that all figures share."""

from typing import Any

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW, GREY = PALETTE = (
    *("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#666666"),
)
WIDTH = 8.0  # inches: the width of a page's text, so that type keeps its size there
STYLE: Any = {
    **dict.fromkeys(("axes.edgecolor", "axes.labelcolor", "text.color", "xtick.color", "ytick.color"), ".15"),
    **dict.fromkeys(("axes.labelsize", "axes.titlesize", "font.size", "legend.title_fontsize"), 9.6),
    **dict.fromkeys(("legend.fontsize", "xtick.labelsize", "ytick.labelsize"), 8.8),
    **dict.fromkeys(("lines.markersize", "xtick.major.size", "ytick.major.size"), 4.8),
    **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width"), 1.0),
    **dict.fromkeys(("patch.linewidth", "xtick.minor.width", "ytick.minor.width"), 0.8),
    **dict.fromkeys(("xtick.minor.size", "ytick.minor.size"), 3.2),
    **dict.fromkeys(("axes.axisbelow", "figure.constrained_layout.use", "patch.force_edgecolor"), True),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "figure.constrained_layout.hspace": 0.07,
    "figure.figsize": (WIDTH, 3.2),
    "font.family": "DejaVu Sans",
    "grid.color": ".8",
    "lines.linewidth": 1.2,
    "lines.solid_capstyle": "round",
    "patch.edgecolor": "w",
    "savefig.dpi": 130,
}

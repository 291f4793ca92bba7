"""The diagram of the AADA paper's protocol."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from paperlib.plots.style import BLUE, GREY, ORANGE, RED, WIDTH


def protocol() -> Figure:
    """Draw where the AADA paper's four accuracies come from (its Figure 2), and a fifth that it does not take.

    Returns
    -------
    Figure

    Examples
    --------
    >>> plt.close(protocol())
    """
    figure, ax = plt.subplots(figsize=(WIDTH, 3.1))
    boxes = {
        "train": ("training rows", 0.6, 2, GREY),
        "anchors": ("training rows\n+ anchors", 0.6, 0, GREY),
        "plain": ("plain model", 2.9, 2, BLUE),
        "aada": ("AADA model", 2.9, 0, ORANGE),
        "test": ("test rows", 2.9, 1, GREY),
        "zoo": ("examples made\nagainst plain", 5.6, 2, BLUE),
        "own": ("examples made\nagainst AADA", 5.6, 0, RED),
        "3": ("3. accuracy of plain", 8.8, 2, BLUE),
        "4": ('4. accuracy of AADA,\n"replayed"', 8.8, 1, ORANGE),
        "5": ('5. accuracy of AADA, "attacked\nitself": not in the paper', 8.8, 0, RED),
    }
    drawn = {
        key: ax.text(x, y, text, ha="center", va="center", bbox={"boxstyle": "round,pad=0.5", "fc": "w", "ec": edge})
        for key, (text, x, y, edge) in boxes.items()
    }
    arrows = [
        *[("train", "plain", "fit"), ("train", "anchors", "AADA"), ("anchors", "aada", "fit")],
        *[("test", "plain", "1. clean accuracy"), ("test", "aada", "2. clean accuracy")],
        *[("plain", "zoo", "ZOO"), ("aada", "own", "ZOO"), ("zoo", "3", ""), ("zoo", "4", ""), ("own", "5", "")],
    ]
    for start, end, label in arrows:
        tail, head = np.array(boxes[start][1:3]), np.array(boxes[end][1:3])
        style = {"arrowstyle": "-|>", "color": GREY, "ls": "--" if end in ("own", "5") else "-"}
        ends = {"patchA": drawn[start].get_bbox_patch(), "patchB": drawn[end].get_bbox_patch()}
        ax.annotate("", tuple(head), tuple(tail), arrowprops=style | ends, zorder=4)
        x, y = (tail + head) / 2
        if tail[0] == head[0]:
            ax.text(x + 0.08, y, label, va="center")
        else:
            ax.text(x, y + 0.07, label, ha="center")
    ax.set(xlim=(-0.3, 10.3), ylim=(-0.4, 2.4))
    ax.axis("off")
    return figure

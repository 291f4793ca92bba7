"""A model of two columns, drawn as a map."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from treeproof.utils import PALETTE

CLASS_COLOURS = np.array(PALETTE)[[0, 1, 2, 4, 5]]


def decision_regions(
    ax: Axes,
    predict: Callable[[np.ndarray], np.ndarray] | None,
    X: np.ndarray,
    y: np.ndarray,
    *,
    examples: np.ndarray | None = None,
    ringed: np.ndarray | None = None,
    limits: tuple[float, float] = (-0.15, 1.15),
) -> None:
    """Shade a square by a model's answers, and draw some rows on it. Class 0 is blue and class 1 orange.

    Parameters
    ----------
    ax : Axes
    predict : callable or None
        The model's `predict`. None draws the rows alone.
    X, y : ndarray
        Rows of two columns, and labels that count from 0.
    examples : ndarray, optional
        Where an attack moved each row, which is drawn as a black cross joined to the row.
    ringed : ndarray of bool, optional
        Rows to draw a ring around.
    limits : tuple, default (-0.15, 1.15)
        The range of both axes.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> decision_regions(Figure().subplots(), lambda X: X[:, 0] > 0.5, np.eye(2), np.array([1, 0]))
    """
    if predict is not None:
        ticks = np.linspace(*limits, 260)
        answers = predict(np.stack(np.meshgrid(ticks, ticks), axis=-1).reshape(-1, 2)) % len(CLASS_COLOURS)
        shades = ListedColormap(CLASS_COLOURS)(answers.reshape(len(ticks), -1), alpha=0.25)
        ax.imshow(shades, origin="lower", extent=(*limits, *limits))
    ax.scatter(X[:, 0], X[:, 1], 12, CLASS_COLOURS[y % len(CLASS_COLOURS)], edgecolors="white", linewidths=0.3)
    if ringed is not None:
        ax.scatter(X[ringed, 0], X[ringed, 1], 24, facecolors="none", edgecolors="black", linewidths=0.6)
    if examples is not None:
        moved = (examples != X).any(axis=1)
        ax.plot(*np.stack([X[moved], examples[moved]]).transpose(2, 0, 1), color="black", linewidth=0.4, alpha=0.5)
        ax.scatter(examples[moved, 0], examples[moved, 1], 12, "black", marker="x", linewidths=0.8)
    ax.set(xlim=limits, ylim=limits, xticks=[0, 0.5, 1], yticks=[0, 0.5, 1], aspect="equal")

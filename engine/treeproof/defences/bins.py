"""Quantile bins, for the boosters that search for splits in histograms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from treeproof._support.compiled import compiled
from treeproof.defences.intervals import Intervals, between
from treeproof.importers.libraries.lightgbm import UNDER_ZERO, ZERO

SAMPLE_ROWS = 20_000  # about this many rows, at most, are used to place the edges


class Bins(NamedTuple):
    """A point is in bin `b` or lower exactly when it is at most `edges[axis][b]`."""

    edges: list[np.ndarray]
    sizes: np.ndarray  # (axes,): the number of edges
    ends: np.ndarray  # the bins of the intervals' ends, indexed by [row, attacked 0 or clean 1, low 0 or high 1, axis]


def bin_intervals(intervals: Intervals, max_bins: int, training: Bins | None = None) -> Bins:
    """Bin every row's intervals. For held-out rows, pass the bins of the `training` rows, whose edges they share."""
    n = len(intervals.y)
    some = slice(None, None, n // SAMPLE_ROWS + 1)
    edges, codes = [], np.empty((len(intervals.axes), 3, n), np.uint8)
    for a, axis in enumerate(intervals.axes):
        span = intervals.span(axis)
        points = np.concatenate([ends[some] for ends in span])
        edges.append(training.edges[a] if training else _edges(points, np.tile(intervals.weight[some], 3), max_bins))
        codes[a] = bins_of(edges[-1], span)
    ends = np.empty((n, 2, 2, len(edges)), np.uint8)
    ends[:, 1, 0] = ends[:, 1, 1] = codes[:, 0].T
    ends[:, 0, 0], ends[:, 0, 1] = codes[:, 1].T, codes[:, 2].T
    return Bins(edges, np.array([len(e) for e in edges]), ends)


def bins_of(edges: np.ndarray, points: Sequence[np.ndarray]) -> np.ndarray:
    """The bin of each point, with a row for each array of points."""
    padded = np.append(edges, np.full(255 - len(edges), np.inf))
    codes = np.empty((len(points), len(points[0])), np.uint8)
    for out, some in zip(codes, points, strict=True):
        _locate(padded, some, out)
    return codes


def quantiles(cumulative_weight: np.ndarray, n: int) -> np.ndarray:
    """The positions of at most `n` evenly spaced quantiles, from the first value to the last."""
    return np.unique(np.searchsorted(cumulative_weight, np.linspace(0, cumulative_weight[-1], n)))


def _edges(points: np.ndarray, weight: np.ndarray, max_bins: int) -> np.ndarray:
    """Edges at weighted quantiles. Each distinct point weighs 1 more, so a common value cannot use them all up."""
    if np.ptp(weight):  # otherwise the weights need no order, and a plain sort is several times faster
        weight = weight[np.argsort(points)]
    points, mass = np.sort(points), np.cumsum(weight)
    cuts = np.flatnonzero(points[1:] > points[:-1])
    if len(cuts) >= max_bins:
        cuts = cuts[quantiles(mass[cuts] + np.arange(len(cuts)), max_bins - 1)]
    edges = between(points[cuts], points[cuts + 1])
    # LightGBM reads anything within ZERO of 0 as 0, so no edge may lie there.
    return np.unique(np.where(abs(edges) > ZERO, edges, np.where(edges < 0, UNDER_ZERO, ZERO)))


@compiled(allocates=False)
def _locate(edges: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    """Binary search among 255 edges, without the branches that make `searchsorted` five times slower."""
    for i in range(len(points)):
        b = 0
        for shift in range(7, -1, -1):
            b += (edges[b + (1 << shift) - 1] < points[i]) << shift
        out[i] = b

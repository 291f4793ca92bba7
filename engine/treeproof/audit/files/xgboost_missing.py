"""Which number, or *marker*, an XGBoost model may have been told is missing. Its own files do not record that.

Nor does anything record that it was trained on a sparse matrix, which comes to the same as taking 0 for missing.
But training leaves signs: in a column that never has a missing value, every split sends one to the right.
"""

import re
from collections import Counter
from typing import Any

import numpy as np

from treeproof.importers.files import parts_of
from treeproof.importers.libraries.xgboost import MISSING_ATTRIBUTE
from treeproof.importers.registry import library_of
from treeproof.model.trees import Trees, sides
from treeproof.tables.table import Table
from treeproof.threats import Threat
from treeproof.threats.moves.listing import enclosed

BLOCK = 2000  # rows whose reach is worked out at a time
SPIKE = 2  # zeros that are so many times as common as any other value may stand for something else


def xgboost_parts(model: Any) -> list[Any]:
    """The model if it is XGBoost's, or else the fitted XGBoost estimators that it holds."""
    if library_of(model) == "xgboost":
        return [model]
    return [part for part in parts_of(model) if library_of(part) == "xgboost" and hasattr(part, "_Booster")]


def set_missing(part: Any, value: float) -> None:
    if hasattr(part, "get_booster"):
        part.missing = value
    else:
        part.set_attr(**{MISSING_ATTRIBUTE: repr(value)})


def possible_markers(trees: Trees, table: Table, threat: Threat) -> dict[float, Any]:
    """The numbers that may have stood for missing, each with a column that suggests it. The likeliest comes first.

    A number is left out if taking it for missing would change no row's path through the trees.
    """
    columns = [(j, trees.nodes[trees.nodes["feature"] == j]) for j in np.flatnonzero(table.is_quantity).tolist()]
    markers, commonest, unusual, ordinary = dict[float, Any](), list[tuple[float, Any]](), dict[float, Any](), set()
    for j, splits in columns:
        cells, name = table.values[:, j], table.frame.columns[j]
        values, counts = np.unique(cells[np.isfinite(cells)], return_counts=True)
        if not (len(splits) and len(values)):
            continue
        ends = [float(values[end]) for end in (0, -1) if _looks_like_marker(values, counts, end)]
        if _has_learnt_missing(splits, np.setdiff1d(values, [0, *ends])) and not np.isnan(cells).any():
            # Something in this column was missing in training, and no blank stands for it here.
            markers = dict.fromkeys([0.0, *ends], name) | markers
            commonest += [(float(values[counts.argmax()]), name)] * bool(counts.max() > 1)
        markers = {end: name for end in ends if _is_nines(end) and not 0 < end < 999} | markers
        if len(values) > 1:  # a missing value that is like a high one leaves no sign, but then it is never set apart
            goes_left = sides(splits, trees.sets, values[:2, None])
            if (goes_left[0] & ~goes_left[1] & ~splits["missing_left"]).any():
                ordinary.add(float(values[0]))
            elif values[0] in ends or (values[0] == 0 and counts[0] > max(SPIKE * counts[1:].max(), len(cells) / 20)):
                unusual.setdefault(float(values[0]), name)
    markers = {value: name for value, name in unusual.items() if value not in ordinary} | markers
    suspects = dict(sorted(markers.items(), key=lambda entry: -abs(entry[0])))
    for value, _ in Counter(value for value, _ in commonest).most_common(1):  # a marker need not look like one
        suspects.setdefault(value, dict(commonest)[value])

    def matters(value: float) -> bool:
        at = [j for j, nodes in columns if (sides(nodes, trees.sets, np.array(value)) != nodes["missing_left"]).any()]
        return bool((table.values[:, at] == value).any()) or _can_reach(table, threat, at, value)

    return {value: name for value, name in suspects.items() if matters(value)}


def _has_learnt_missing(splits: np.ndarray, ordinary: np.ndarray) -> bool:
    """Whether a column's splits show a sign of missing values, given its `ordinary` values in order."""
    # A split that sets only the missing values apart lies at twice the largest value, or as far below the least.
    is_apart = len(ordinary) and (splits["threshold"] >= ordinary[-1] + abs(ordinary[-1])).any()
    return bool(splits["missing_left"].any() or is_apart)


def _is_nines(value: float) -> bool:
    return bool(re.fullmatch(r"-?99+", f"{value:.0f}"))


def _looks_like_marker(values: np.ndarray, counts: np.ndarray, end: int) -> bool:
    """Whether a column's least or greatest value looks like a marker: nines, a lone negative, or an outlier."""
    value, rest = values[end], np.delete(values, end)
    if value % 1 or not len(rest):
        return False
    is_far = counts[end] > 1 and len(rest) > 1 and abs(rest - value).min() > np.ptp(rest)
    return bool(is_far or value < 0 <= rest[0] or _is_nines(value))


def _can_reach(table: Table, threat: Threat, columns: list[int], value: float) -> bool:
    """Whether the value lies within some row's reach in one of these columns."""
    columns = np.intersect1d(columns, np.flatnonzero(threat.movable(table))).astype(int).tolist()
    for start in range(0, len(table) * bool(columns), BLOCK):
        part = table.take(slice(start, start + BLOCK))
        box = enclosed(threat.allowed_moves(part), part)
        if any(((low <= value) & (value <= high)).any() for low, high in map(box.ends, columns)):
            return True
    return False

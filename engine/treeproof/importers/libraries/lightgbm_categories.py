"""Which of a LightGBM model's columns were pandas categoricals. It stores their categories, in order, but no names.

They need not be the columns that it splits by sets: an ordered categorical is split as the number of its code, and a
column of integers can be declared in `categorical_feature`.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from treeproof._support.spelling import as_known, fold, trainable_name
from treeproof.tables.column import is_numeric
from treeproof.tables.frames import source_of


class OpenCategories(ValueError):
    """The model and the table leave it open which columns had the stored categories. `ways` has two that fit."""

    def __init__(self, *ways: Sequence[str]) -> None:
        self.ways = ways
        either = f": they could be {' or '.join(str(list(way)) for way in ways)}" * bool(ways)
        super().__init__(
            f"This LightGBM model does not record which of its columns were pandas categoricals{either}. Pass a "
            "DataFrame in which the same columns are: as_ensemble(model, X). For a table's file, name those columns "
            "in the option `categorical`."
        )


def categorical_positions(
    names: list[str], infos: list[str], text: str, stored: list[list[Any]], X: Any
) -> tuple[list[int], bool]:
    """The column of each list of `stored` categories, and whether a table is still needed to confirm that."""
    if not stored:
        return [], False
    fits = np.array([[_could_hold(info, len(levels)) for info in infos] for levels in stored])
    found = re.search(r"^\[categorical_feature: ([\d,]+)\]", text, re.MULTILINE)
    declared = sorted(map(int, found[1].split(","))) if found else []
    cells = {} if X is None else _columns_of(X, names)
    if not cells:  # there is no table, or it is an array of the codes themselves
        first, last = _earliest(fits, []), _latest(fits, [])
        if first and first == last:
            return first, False
        if len(declared) == len(stored) or X is not None:
            return declared * (len(declared) == len(stored)), True
        raise OpenCategories()

    # LightGBM itself gives the stored categories to the categoricals of a table, in their order.
    shown = [j for j in sorted(cells) if not is_numeric(cells[j].infer_objects().dtype)]
    if len(shown) == len(stored):
        return shown, False
    share = np.zeros(fits.shape)  # of each column's distinct cells, that are among each list's categories
    for k, j in np.argwhere(fits).tolist():
        distinct = cells[j].dropna().unique().tolist() if j in cells else []
        known = set(stored[k])
        share[k, j] = np.mean([cell in known for cell in as_known(distinct, stored[k], ())]) if distinct else 1
    for possible in (share == 1, share > 0):  # a reading in which no cell is new to the model comes first
        first, last = _earliest(possible, shown), _latest(possible, shown)
        if not first:
            continue
        # Categories that are their own codes read the same wherever they go.
        matters = np.array([levels != list(range(len(levels))) for levels in stored])
        if (matters & np.not_equal(first, last)).any():
            raise OpenCategories([names[j] for j in first], [names[j] for j in last])
        is_declared = len(declared) == len(stored) and possible[np.arange(len(stored)), declared].all()
        return declared if is_declared and set(shown) <= set(declared) else first, False
    raise OpenCategories()


def _could_hold(info: str, n_levels: int) -> bool:
    """Whether the values that a column had in training could be the codes of so many categories."""
    values = [] if info == "none" else [float(value) for value in info.strip("[]").split(":")]
    return all(value % 1 == 0 and -1 <= value < n_levels for value in values)


def _columns_of(X: Any, names: list[str]) -> dict[int, pd.Series]:
    """The table's cells for each of the model's columns that it has. An array of numbers gives none."""
    source = source_of(X)
    if not source.named and is_numeric(source.X.dtype):
        return {}
    spellings = (lambda name: fold(trainable_name(name)), trainable_name)  # a table's file may have another letter case
    position = {spell(name): j for spell in spellings for j, name in enumerate(source.names)}
    at = {k: position[spell(name)] for spell in spellings for k, name in enumerate(names) if spell(name) in position}
    if not at and len(source.names) == len(names):
        at = {k: k for k in range(len(names))}
    frame = source.frame(list(at.values()))
    return {k: frame.iloc[:, place] for place, k in enumerate(at)}


def _earliest(possible: np.ndarray, required: list[int]) -> list[int]:
    """The first way to give each list a column that is possible for it, in order, using all the `required` columns."""
    n_lists, n_columns = possible.shape
    can_skip = ~np.isin(np.arange(n_columns), required)
    can_end = np.zeros((n_lists + 1, n_columns + 1), bool)  # whether the lists from k on fit the columns from j on
    can_end[n_lists, n_columns] = True
    for j in reversed(range(n_columns)):
        can_end[:, j] = can_skip[j] & can_end[:, j + 1]
        can_end[:-1, j] |= possible[:, j] & can_end[1:, j + 1]
    found: list[int] = []
    for j in range(n_columns * can_end[0, 0]):
        if (k := len(found)) < n_lists and possible[k, j] and can_end[k + 1, j + 1]:
            found.append(j)
    return found


def _latest(possible: np.ndarray, required: list[int]) -> list[int]:
    last = possible.shape[1] - 1
    return [last - j for j in reversed(_earliest(possible[::-1, ::-1], [last - j for j in required]))]

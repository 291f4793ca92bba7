"""The best robust accuracy that any model could reach on given rows (Vos and Verwer, 2022)."""

from __future__ import annotations

import numpy as np
import scipy.sparse

from treeproof.exact.bounds.conflicts import conflicts, regions_of
from treeproof.exact.bounds.matching import matching_size
from treeproof.tables.table import Table
from treeproof.threats import Threat
from treeproof.types import Labels, TableLike


def accuracy_ceiling(X: TableLike, y: Labels, threat: Threat) -> float:
    """The highest robust accuracy that any classifier could have on these rows.

    Two rows of different classes conflict if both can be moved to one point, for a model must then lose one
    of them. With two classes, the fewest rows lost is the size of a maximum matching of the conflicts
    (König's theorem), and some model reaches the ceiling.

    Parameters
    ----------
    X, y
        As in `verify`.
    threat : Ball, Box or Changes
        An L-infinity ball or a box.

    Returns
    -------
    float
        The ceiling. With more than two classes it is an upper bound, which no model need reach.

    Examples
    --------
    >>> from treeproof import Ball, accuracy_ceiling
    >>> accuracy_ceiling([[0], [4], [6], [10]], [0, 0, 1, 1], Ball(1))  # 4 and 6 can both move to 5
    0.75
    """
    if not (isinstance(threat, Threat) and threat.is_box):
        raise ValueError(f"The ceiling needs an L-infinity Ball or a Box, not {threat!r}.")
    table, y = Table.of(X), np.asarray(y)
    if y.shape != (len(table),):
        raise ValueError(f"There are {len(table)} rows, but the labels have the shape {y.shape}.")
    classes, codes = np.unique(y, return_inverse=True)
    regions = regions_of(table, threat, classes, codes)
    # With more classes each conflict is listed both ways, and half of that matching is the bound of the
    # vertex cover's linear relaxation.
    binary = len(classes) == 2
    groups = [conflicts(regions, codes == k, codes != k) for k in range(1 if binary else len(classes))]
    matched = matching_size(scipy.sparse.vstack(groups, "csr"))
    return float(1 - (matched if binary else np.ceil(matched / 2)) / len(y))

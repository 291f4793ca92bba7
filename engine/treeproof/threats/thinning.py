"""Shortening a threat's long lists of categories to those that a model tells apart."""

import numpy as np

from treeproof.model.ensemble import Ensemble
from treeproof.tables.table import Table
from treeproof.threats.base import Threat
from treeproof.threats.moves.partitions import column_classes

LONG_LIST = 64  # categories


def without_equivalent_categories(ensemble: Ensemble, table: Table, threat: Threat) -> Threat:
    """The threat with only one category of each class in its long lists, so that rows need not hold them all."""

    def keep(j: int, codes: np.ndarray) -> np.ndarray:
        if len(codes) <= LONG_LIST:
            return np.arange(len(codes))
        return np.unique(column_classes(ensemble, table, j).classes(codes), return_index=True)[1]

    return threat.thinned(table, keep) if any(len(c.categories or ()) > LONG_LIST for c in table.columns) else threat

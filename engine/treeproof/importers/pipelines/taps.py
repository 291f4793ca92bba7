"""A copy of a pipeline's steps in which the columns that a step makes from others can be given any value.

The steps after it can then be asked where each split falls, just as for a raw column.
"""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline

from treeproof.tables.table import Table


class Probe(NamedTuple):
    """Raw rows in the user's kind of table, and the values that the made columns are to have."""

    X: Any
    made: pd.DataFrame


@dataclass(frozen=True, eq=False)
class ProbeTable(Table):
    """A table with the made columns after its own."""

    n_own: int

    def to_native(self) -> Probe:
        own = slice(self.n_own)
        X = self.source.rebuild(self.rows, self.origin[own], self.frame.iloc[:, own], self.changed[:, own])
        return Probe(X, self.frame.iloc[:, self.n_own :])


class Taps:
    """It is also the first step. A plain table goes through the others as it would through the user's own."""

    def __init__(self) -> None:
        self.made: pd.DataFrame | None = None

    def transform(self, given: Any) -> Any:
        X, self.made = given if isinstance(given, Probe) else (given, None)
        return X

    def attach(self, step: Any, places: Mapping[int, int]) -> None:
        """Let each of these outputs of a copied step be the made column at that place."""
        vars(step)["transform"] = partial(self._tapped, copy(step).transform, places)

    def _tapped(self, transform: Callable[[Any], Any], places: Mapping[int, int], X: Any) -> Any:
        found = transform(X)
        if self.made is None:
            return found
        if sparse.issparse(found):
            return type(found)(_written(found.toarray(), places, self.made))
        return _written(found, places, self.made)


def _written(table: Any, places: Mapping[int, int], made: pd.DataFrame) -> Any:
    if isinstance(table, np.ndarray):
        values = made.iloc[:, list(places.values())].to_numpy()
        table = table.astype(table.dtype if table.dtype.kind in "fO" else np.result_type(table, values))
        table[:, list(places)] = values
        return table
    columns = {j: made.iloc[:, k].to_numpy() for j, k in places.items()}
    if not isinstance(table, pd.DataFrame):
        return table.with_columns(**{table.columns[j]: values for j, values in columns.items()})
    table = table.copy()
    for j, values in columns.items():
        table.isetitem(j, values if isinstance(table.dtypes.iloc[j], np.dtype) else pd.array(values))
    return table


def copied(step: Any) -> Any:
    """A copy of a step and of all the steps inside it, which shares what they have learnt. It starts no processes."""
    if step is None or isinstance(step, str):
        return step
    own = copy(step)
    if isinstance(step, ColumnTransformer):
        own.transformers_, own.n_jobs = [(name, copied(part), key) for name, part, key in step.transformers_], None
    elif isinstance(step, FeatureUnion):
        own.transformer_list, own.n_jobs = [(name, copied(part)) for name, part in step.transformer_list], None
    elif isinstance(step, Pipeline):
        own.steps = [(name, copied(part)) for name, part in step.steps]
    elif isinstance(step, FrozenEstimator):
        own.estimator = copied(step.estimator)
    return own

"""Type aliases for public signatures. Importing them loads no other library.

A module that uses them starts with `from __future__ import annotations`, so that `help` shows their short names.
"""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, Union

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from narwhals.typing import IntoDataFrame
    from scipy.sparse import sparray, spmatrix

# An array, a pandas, Polars or Arrow table, a sparse matrix, or a list of rows.
TableLike: TypeAlias = Union["np.ndarray", "pd.DataFrame", "IntoDataFrame", "sparray", "spmatrix", Sequence[Any]]
# One class label for each row.
Labels: TypeAlias = Union["np.ndarray", "pd.Series", Sequence[Hashable]]
# The classes whose rows attack: one label, several, or None for all.
AttackerLabels: TypeAlias = Hashable | Iterable[Hashable] | None
# The probability from which a binary model answers a class: the one that is named, or else its second.
Cutoff: TypeAlias = float | Mapping[Any, float]
# "inf", 2, 1 or 0.
Norm: TypeAlias = Literal["inf"] | float
# Each column's unit: one number, one for each column, or a mapping by name.
Scale: TypeAlias = Union[float, Sequence[float], Mapping[Any, float], "np.ndarray", "pd.Series", None]


class Model(Protocol):
    """A fitted classifier, a booster, a Pipeline that ends in one, or the result of `as_ensemble`."""

    def predict(self, X: Any, /) -> Any: ...

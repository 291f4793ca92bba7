"""Refusing the pandas frames of sparse columns that a library would read wrongly."""

from typing import Any

import pandas as pd


def sparse_dtypes(X: Any) -> list[Any]:
    return [d for d in X.dtypes if isinstance(d, pd.SparseDtype)] if isinstance(X, pd.DataFrame) else []


def refuse_shifted_fills(X: Any, reader: Any) -> None:
    """scikit-learn turns a frame of only sparse columns into a matrix, in which whatever they leave out is 0.

    The model's answer then jumps at every value that comes to the one left out, which no split shows.
    """
    dtypes = sparse_dtypes(X)
    if not dtypes or len(dtypes) < X.shape[1]:
        return
    for name, dtype in zip(X.columns, dtypes, strict=True):
        if dtype.kind in "fiub" and not pd.isna(dtype.fill_value) and dtype.fill_value:
            raise ValueError(
                f"{type(reader).__name__} is given column {name!r} as a sparse one that leaves out the value "
                f"{dtype.fill_value:g}, which scikit-learn reads as 0. Arithmetic on a sparse column can cause that. "
                "Use the model on dense columns, as from X.sparse.to_dense()."
            )

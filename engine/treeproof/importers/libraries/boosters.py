"""What XGBoost and LightGBM have in common: their compiled code sees only numbers, and a category is a code."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from treeproof.errors import UnsupportedModelError
from treeproof.importers.predictor import AnyCategory, Predictor
from treeproof.model.splits import TreesAndColumns, recoded
from treeproof.model.trees import Trees
from treeproof.tables.column import encode
from treeproof.tables.frames import ArraySource, Source, SparseSource
from treeproof.tables.io.sniffing import decode_text

MAX_DENSE_CODE = 100_000  # up to this, every code is listed as a category, and past it only those that a model has


def check_estimator(model: Any, *kinds: type) -> None:
    """Refuse all but a fitted model of these kinds. scikit-learn's own checks fail on older boosters."""
    if not isinstance(model, kinds):
        raise UnsupportedModelError(
            f"{type(model).__name__} is a ranker. Only classifiers and regressors are supported."
        )
    if not model.__sklearn_is_fitted__():  # type: ignore[attr-defined]
        raise NotFittedError(f"This {type(model).__name__} is not fitted yet.")


def model_text(content: bytes) -> str:
    """A model file as text, or an empty string if it is not text."""
    try:
        return decode_text(content)[0].lstrip()
    except ValueError:
        return ""


def listed_codes(found: Collection[int]) -> tuple[int, ...]:
    """The codes of a column that is split by sets, from those that the model has. A set holds positions in these."""
    largest = max(found, default=0)
    return tuple(range(largest + 1) if largest <= MAX_DENSE_CODE else sorted({code for code in found if code >= 0}))


def code_set(members: Any, codes: np.ndarray) -> np.ndarray:
    """For each of a column's codes up to the last of `members`, and lastly for all others, whether it is among them."""
    places = np.searchsorted(codes, members)
    places = places[codes.take(places, mode="clip") == members]
    return np.bincount(places, minlength=places.max(initial=0) + 2) > 0


def with_open_codes(predictor: Predictor) -> Predictor:
    """Let a threat name any code in a column for which only some are listed."""
    coded = (c for c in predictor.columns if c.categories and predictor.categoricals.get(c.name) is None)
    return replace(predictor, seen={c.name: AnyCategory() for c in coded if max(c.categories or ()) > MAX_DENSE_CODE})


def with_categories(
    trees: Trees,
    predictor: Predictor,
    source: Source | None,
    codes: Mapping[int, tuple[int, ...]],
    as_code: Callable[[np.ndarray], np.ndarray],
) -> TreesAndColumns:
    """Rewrite trees that split on codes as trees that split on the table's own categories.

    `codes` has the `listed_codes` of each column that is split by sets. `as_code` gives the code that the library takes
    a number in such a column for, or NaN if it is missing.
    """
    columns, values = list(predictor.columns), {}
    listed = [j for j, column in enumerate(columns) if column.categories is not None]
    if source is not None and not isinstance(source, ArraySource | SparseSource):
        listed = list(range(len(columns)))  # any of them may be a categorical here
    frame = None if source is None else source.frame(listed)
    dtypes: list[Any] = [None] * len(listed) if frame is None else frame.dtypes.tolist()
    for k, (j, dtype) in enumerate(zip(listed, dtypes, strict=True)):
        column, is_categorical = columns[j], isinstance(dtype, pd.CategoricalDtype)
        by_name = predictor.categoricals.get(column.name) is not None and (is_categorical or frame is None)
        if is_categorical and not by_name:  # the library reads the table's own codes
            column = replace(column, categories=tuple(dtype.categories.tolist()))
        elif not by_name:
            column = replace(column, categories=codes.get(j), allows_unseen=True)
        if column.categories is not None:
            known = len(column.categories)
            if frame is not None:  # with every value that the table has, and no other
                column = replace(encode(frame.iloc[:, k], column)[0], allows_unseen=False)
            if by_name or is_categorical:
                numbers = np.arange(len(column.categories or ()) + 1.0)
                numbers[known:] = np.nan
            else:
                numbers = np.array([*(column.categories or ()), 2.0**40], float)  # the last is in no set
            values[j] = _places(as_code(numbers), codes[j]) if j in codes else numbers
        columns[j] = column
    return recoded(trees, values), tuple(columns)


def _places(found: np.ndarray, codes: tuple[int, ...]) -> np.ndarray:
    """Where each code is among the listed ones. Any other comes after those, and a missing one stays missing."""
    places = pd.Index(codes, dtype=float).get_indexer(found)
    return np.where(np.isnan(found), np.nan, np.where(places < 0, len(codes), places))


def valid_codes(numbers: np.ndarray) -> np.ndarray:
    """Both libraries drop a code's fraction, and find a negative one in no set."""
    return np.where(numbers < 0, -1, np.trunc(numbers))

"""One column as a model reads it, and its cells as float64: numbers, category codes and NaN."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from treeproof._support.spelling import did_you_mean
from treeproof.tables.grids import EXACT, limits


@dataclass(frozen=True)
class Column:
    """How a model reads one column. It is numeric if `categories` is None, and otherwise a code is a position there."""

    name: Hashable
    categories: tuple[Any, ...] | None = None
    allows_missing: bool = True
    allows_unseen: bool = False
    allows_infinite: bool = False
    absent_is_missing: bool = False  # in a sparse matrix, so that an absent cell is not the same as a stored 0
    # Closed ranges of numbers that nothing may move to: the model refuses them, or the trees are not made for them.
    excluded: tuple[tuple[float, float], ...] = ()
    is_listed: bool = False  # the trees are made only for the values of one table, and all others are excluded
    is_number_too: bool = False  # it has categories to one part of the model, and another part reads it as a number
    unread_code: str = ""  # the name of a step on it that could not be followed, and so may read other rows
    is_combined: bool = False  # the model makes a column from it and others
    mixed_by: str = ""  # the start of a sentence on the step that does so without a formula, so that it may not move

    @cached_property
    def codes(self) -> dict[Any, int]:
        return {category: code for code, category in reversed(list(enumerate(self.categories or ())))}

    @cached_property
    def excluded_ends(self) -> np.ndarray:
        """The lower and the upper ends of the excluded ranges, each in ascending order."""
        return np.sort(np.reshape(self.excluded, (-1, 2)).T)

    def excludes(self, values: np.ndarray) -> np.ndarray:
        low, high = self.excluded_ends
        return np.asarray(np.searchsorted(low, values, "right") > np.searchsorted(high, values))


def is_numeric(dtype: Any) -> bool:
    return dtype.kind in "fiub"


def describe(series: pd.Series) -> Column:
    """Describe a column by its own dtype, for when there is no model yet."""
    if isinstance(series.dtype, pd.CategoricalDtype) or not is_numeric(series.infer_objects().dtype):
        return Column(series.name, tuple(series.astype("category").cat.categories.tolist()))
    return Column(series.name)


def encode(series: pd.Series, column: Column) -> tuple[Column, np.ndarray]:
    """Encode the cells as float64. Also returns the column, with any new categories added after its own."""
    if column.categories is None:
        numbers = series if is_numeric(series.dtype) else pd.to_numeric(series.astype(object), "coerce")
        values = numbers.to_numpy(np.float64, na_value=np.nan)
        if numbers is not series and (text := series.notna().to_numpy() & np.isnan(values)).any():
            raise ValueError(f"Column {series.name!r} should hold numbers, but has {series[text].iloc[0]!r}.")
        return column, values
    local, found = pd.factorize(series.astype(np.float32) if series.dtype == np.float16 else series)
    codes = {category: code for code, category in enumerate(column.categories)}
    for category in found.tolist():
        if category not in codes and not column.allows_unseen:
            raise unseen_error(series.name, category, column.categories)
        codes.setdefault(category, len(codes))
    # Arrow can hold a NaN that is not a null, and it is missing all the same.
    lookup = np.array([*(codes[category] if category == category else np.nan for category in found.tolist()), np.nan])
    return replace(column, categories=tuple(codes)), lookup[local]


def unseen_error(name: Hashable, category: Any, known: Iterable[Any]) -> ValueError:
    hint = did_you_mean(category, known) or "."
    return ValueError(f"Column {name!r} has the category {category!r}, which the model has not seen{hint}")


def mixed_markers_error(name: Hashable, markers: Sequence[Any]) -> ValueError:
    return ValueError(
        f"Column {name!r} writes missing values both as {markers[0]!r} and as {markers[1]!r}, and the model treats "
        "them differently. Write them all one way, as the model gets them in use."
    )


def decode(series: pd.Series, column: Column, values: np.ndarray, changed: np.ndarray, marker: Any) -> pd.Series:
    """`series` with its `changed` cells set to `values`, in its own dtype. Among objects, NaN becomes `marker`."""
    written, emptied = changed & ~np.isnan(values), changed & np.isnan(values)
    new: Any = values[written]
    if column.categories is not None:
        new = pd.Series(column.categories, dtype=object).to_numpy()[new.astype(int)]
        if is_numeric(series.dtype) and any(isinstance(category, str) for category in new):
            series = series.astype(object)  # such as a column of text that holds only missing values
    if series.dtype.kind in "iu" and (new.dtype == object or (abs(new) >= EXACT).any()):
        # A model may know a code that the dtype cannot hold, and the float nearest to the dtype's limit is past it.
        least, most = limits(series.dtype)
        new = np.array([min(max(int(value), least), most) for value in new], object)
    if isinstance(series.dtype, pd.CategoricalDtype):
        out = _with_categories(series.array, new, written)
    else:
        out = series.array.copy() if not isinstance(series.dtype, np.dtype) else series.to_numpy(copy=True)
        out[written] = pd.Series(new, dtype=new.dtype).astype(series.dtype).array
    if emptied.any():
        out[emptied] = marker if series.dtype == object else np.nan if isinstance(series.dtype, np.dtype) else None
    return pd.Series(out, series.index, out.dtype, series.name)


def _with_categories(cells: pd.Categorical, new: np.ndarray, written: np.ndarray) -> pd.Categorical:
    """Write `new` into a categorical. Categories match as in Python, where True is 1.0: pandas would keep both."""
    places = {category: code for code, category in enumerate(cells.categories.tolist())}
    codes = cells.codes.astype(np.int64)
    codes[written] = [places.setdefault(category, len(places)) for category in new.tolist()]
    categories = cells.categories
    if added := list(places)[len(categories) :]:
        # A model that reads the categories as numbers is also tried between them.
        is_whole = categories.dtype.kind in "iu" and all(isinstance(c, int | float) and c % 1 == 0 for c in added)
        categories = categories.append(pd.Index(added, categories.dtype if is_whole else None))
    return pd.Categorical.from_codes(codes, categories, cells.ordered)

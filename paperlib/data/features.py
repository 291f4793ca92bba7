"""One column as a model reads it, and its cells as float64: numbers, category codes and NaN."""

import difflib
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from paperlib.data.grids import EXACT, limits


@dataclass(frozen=True)
class Column:
    """A category's code is its position in `categories`."""

    name: Hashable
    categories: tuple[Any, ...] | None = None
    allows_missing: bool = True
    allows_unseen: bool = False
    allows_infinite: bool = False
    absent_is_missing: bool = False  # in a sparse matrix, so that an absent cell is not the same as a stored 0


def did_you_mean(word: Any, known: Iterable[Any]) -> str:
    """A hint to end a message with, if one of the known words is close."""
    spelt = {str(other).lower(): other for other in known}
    return "".join(
        f"; did you mean {spelt[near]!r}?" for near in difflib.get_close_matches(str(word).lower(), spelt, 1)
    )


def is_numeric(dtype: Any) -> bool:
    return dtype.kind in "fiub"


def describe(series: pd.Series) -> Column:
    """A column by its own dtype, for when there is no model yet."""
    if isinstance(series.dtype, pd.CategoricalDtype) or not is_numeric(series.infer_objects().dtype):
        return Column(series.name, tuple(series.astype("category").cat.categories.tolist()))
    return Column(series.name)


def encode(series: pd.Series, column: Column) -> tuple[Column, np.ndarray]:
    """The column with any new categories after its own, and the cells' values."""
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
    # Arrow can hold a NaN that is not a null, and it is a gap all the same.
    lookup = np.array([*(codes[category] if category == category else np.nan for category in found.tolist()), np.nan])
    return replace(column, categories=tuple(codes)), lookup[local]


def unseen_error(name: Hashable, category: Any, known: Iterable[Any]) -> ValueError:
    hint = did_you_mean(category, known) or "."
    return ValueError(f"Column {name!r} has the category {category!r}, which the model has not seen{hint}")


def mixed_gaps_error(name: Hashable, marks: Sequence[Any]) -> ValueError:
    return ValueError(
        f"Column {name!r} writes its gaps both as {marks[0]!r} and as {marks[1]!r}, and the model treats them "
        "differently. Write them all one way, as the model gets them in use."
    )


def decode(series: pd.Series, column: Column, values: np.ndarray, changed: np.ndarray, gap: Any) -> pd.Series:
    """`series` with its `changed` cells set to `values`, in its own dtype. A column of objects writes NaN as `gap`."""
    written, emptied = changed & ~np.isnan(values), changed & np.isnan(values)
    new: Any = values[written]
    if column.categories is not None:
        new = pd.Series(column.categories, dtype=object).to_numpy()[new.astype(int)]
        if is_numeric(series.dtype) and any(isinstance(category, str) for category in new):
            series = series.astype(object)  # such as a column of text that holds nothing but gaps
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
        out[emptied] = gap if series.dtype == object else np.nan if isinstance(series.dtype, np.dtype) else None
    return pd.Series(out, series.index, out.dtype, series.name)


def _with_categories(cells: pd.Categorical, new: np.ndarray, written: np.ndarray) -> pd.Categorical:
    """Categories match as they do in Python, where True is 1.0. pandas would add the one beside the other."""
    places = {category: code for code, category in enumerate(cells.categories.tolist())}
    codes = cells.codes.astype(np.int64)
    codes[written] = [places.setdefault(category, len(places)) for category in new.tolist()]
    categories = cells.categories
    if added := list(places)[len(categories) :]:
        categories = categories.append(pd.Index(added, categories.dtype if categories.dtype.kind in "iu" else None))
    return pd.Categorical.from_codes(codes, categories, cells.ordered)

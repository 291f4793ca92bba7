"""The order of a column's categories, for a model that has kept only their codes, as XGBoost did before 3.1."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from treeproof._support.spelling import as_known, did_you_mean
from treeproof.audit.files.scores import DeployedScores
from treeproof.model.ensemble import Ensemble
from treeproof.tables.table import Table
from treeproof.threats.moves.partitions import column_classes

MAX_ROUNDS = 20  # passes over all the columns, in the search for the codes that reproduce the scores


def are_codes(cells: pd.Series) -> bool:
    """Whether the cells are 0, 1, 2 and so on. Any other numbers may be categories that had other codes."""
    found = cells.dropna().unique().tolist()
    return all(isinstance(cell, int | float) for cell in found) and set(found) == set(range(len(found)))


def in_stated_order(cells: pd.Series, order: Sequence[Any]) -> pd.Series:
    """The cells as a categorical with the categories of the training. With an empty `order`, they are codes already."""
    if not order:
        return cells.astype(object).infer_objects()
    codes, found = pd.factorize(cells)
    if pd.api.types.is_numeric_dtype(cells.dtype):  # the command line gives text
        order = as_known(list(order), found.tolist(), ())
    meant = as_known(found.tolist(), order, ())
    for word in (word for word in meant if word not in order):
        hint = did_you_mean(word, order) or "."
        raise ValueError(f"Column {cells.name!r} has {word!r}, which is not among those in `categories`{hint}")
    places = np.array([*map(list(order).index, meant), -1])
    return pd.Series(pd.Categorical.from_codes(places[codes], pd.Index(list(order), dtype=object).infer_objects()))


def _order_error(name: Hashable, word: Any = None) -> ValueError:
    detail = "" if word is None else f" The scores fit more than one code for {word!r}."
    return ValueError(
        f"The model has kept only the codes of the categories of column {name!r}, as XGBoost did before 3.1, and not "
        f"their order.{detail} List them as they were in training, in the option `categories`, or name the column "
        "there alone if it holds the codes themselves."
        + " Or let the deployed model's own `scores` settle it."
        * (word is None)
    )


def find_orders(
    X: pd.DataFrame,
    n_codes: Mapping[Hashable, int],
    convert: Callable[[pd.DataFrame], tuple[Ensemble, Table]],
    scores: DeployedScores | None,
) -> tuple[dict[Hashable, list[Any]], ValueError | None]:
    """For each of these columns, the order of its categories that fits best, and an error if one is ambiguous.

    The error is returned and not raised, since the caller may yet choose another reading. A code that belongs to no
    category of the table gets a placeholder for its name.
    """
    words = {name: sorted(X[name].dropna().unique().tolist(), key=_as_pandas_sorts) for name in n_codes}
    sizes = {name: max(n_codes[name], len(words[name])) for name in n_codes}
    row_words = {name: pd.Index(words[name]).get_indexer(X[name].astype(object)) for name in n_codes}
    coded = X.copy(deep=False)
    for name in n_codes:
        coded[name] = pd.Categorical.from_codes(row_words[name], range(sizes[name]))
    ensemble, table = convert(coded)
    at = {name: table.position(name) for name in n_codes}
    codes, values = {name: np.arange(len(words[name])) for name in n_codes}, table.values.copy()

    def errors(name: Hashable) -> np.ndarray:
        """For each category and each code, how far the scores of its rows are off if it has that code."""
        assert scores
        found, rows, trial = np.zeros((len(words[name]), sizes[name])), row_words[name] >= 0, values.copy()
        for code in range(sizes[name]):
            trial[rows, at[name]] = code
            found[:, code] = np.bincount(row_words[name][rows], scores.excess_errors(ensemble, trial)[rows], len(found))
        return found

    for _ in range(MAX_ROUNDS if scores else 0):
        before = values.copy()
        for name in n_codes:
            codes[name] = linear_sum_assignment(errors(name))[1]
            values[row_words[name] >= 0, at[name]] = codes[name][row_words[name][row_words[name] >= 0]]
        if np.array_equal(before, values, equal_nan=True):
            break

    error, orders = None, {}
    for name in n_codes:
        classes = column_classes(ensemble, table, at[name]).classes(np.arange(float(sizes[name])))
        if scores is None:
            error = error or (_order_error(name) if len(set(classes)) > 1 else None)
        elif not scores.excess_errors(ensemble, values).any():
            error = error or _error_if_ambiguous(name, words[name], errors(name) > 0, codes[name], classes)
        spelt = dict(zip(codes[name].tolist(), words[name], strict=True))
        orders[name] = [spelt.get(code, f"(code {code})") for code in range(sizes[name])]
    return orders, error


def _error_if_ambiguous(
    name: Hashable, words: list[Any], is_off: np.ndarray, codes: np.ndarray, classes: np.ndarray
) -> ValueError | None:
    """An error, if another order fits the scores too, and gives some category a code that a split tells apart."""
    is_other = classes != classes[codes][:, None]
    rows, others = linear_sum_assignment(is_off * (len(words) + 1) - is_other)
    moved = np.flatnonzero(is_other[rows, others])
    return _order_error(name, words[moved[0]]) if len(moved) else None


def _as_pandas_sorts(word: Any) -> tuple[bool, Any]:
    return isinstance(word, str), word

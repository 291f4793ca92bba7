"""Checks that every importer makes: that it knows all of a model's fields, and that a saved model is well formed.

The libraries' compiled readers trust a file's counts and indices, and a wrong one ends the process. A failed check
says only what is wrong, and `load_model` makes a sentence of it.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from treeproof.errors import UnsupportedModelError

MAX_COLUMNS = 1_000_000
MAX_CLASSES = 10_000


class Refused(ValueError):
    """The file is not damaged, but may not be loaded."""


def check_fields(library: str, found: Iterable[str], known: str) -> None:
    """Refuse any field that is not among the words of `known`, since it could change a prediction."""
    if unknown := sorted(set(found) - {"", *known.split()}):
        raise UnsupportedModelError(
            f"This {library} model has the field {unknown[0][:80]!r}, which this release does not know, and "
            f"which could change a prediction. It may come from a newer {library}."
        )


def ensure(condition: Any, fault: str) -> None:
    if not np.all(condition):
        raise ValueError(fault)


def within(values: Any, stop: Any, what: str, start: int = 0) -> None:
    values = np.asarray(values)
    ensure((start <= values) & (values < stop), f"{what} is out of range")


def check_offsets(offsets: Any, end: int) -> None:
    offsets = np.array(offsets, np.int64)
    ensure(offsets[0] == 0 and offsets[-1] == end and (np.diff(offsets) >= 0).all(), "its offsets are wrong")


def check_tree(left: np.ndarray, right: np.ndarray, feature: np.ndarray, n_columns: int) -> None:
    """With one parent at most for each node and none for the root, every walk ends at a leaf (`left` is -1)."""
    splits = left != -1
    children = np.append(left[splits], right[splits])
    ensure(len(left), "a tree is empty")
    within(children, len(left), "a node's child", start=1)
    ensure(np.bincount(children) <= 1, "a node has two parents")
    within(feature[splits], n_columns, "a split's column")

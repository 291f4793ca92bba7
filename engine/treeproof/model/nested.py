"""Trees that a learner of the user's has written as nested dictionaries, checked and laid out flat."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from treeproof._support.spelling import did_you_mean
from treeproof._support.validation import as_tuple, error_prefix, is_number, is_single, require, show
from treeproof.model.trees import LOGISTIC, MEAN, SOFTMAX, SingleTree, Trees, join
from treeproof.tables.column import Column

MAX_NODES = 5_000_000  # in all trees; a node that leads back to itself would otherwise never end
MAX_DEPTH = 10_000
_KEYS = ("column", "threshold", "categories", "missing", "left", "right")


def flatten_trees(trees: Any, columns: Sequence[Column], n_classes: int, leaves: str, base: Any) -> Trees:
    """The arguments are those of `Ensemble.from_trees`."""
    require(leaves in ("margins", "probabilities"), "`leaves` is 'margins' or 'probabilities'", leaves)
    roots = as_tuple(trees)
    require(roots, "`trees` is a list of one or more trees, as in [tree]", trees)
    # A tree without a split is a list too. Passed on its own, its probabilities would pass for so many trees.
    is_flat = len(roots or ()) == n_classes and all(map(is_number, roots or ()))
    if is_flat and leaves == "probabilities" and abs(sum(trees) - 1) < 1e-6:
        raise ValueError("`trees` looks like one leaf. Pass [leaf] for that, or a list in each leaf for several trees.")
    flat, room = [], MAX_NODES
    for number, root in enumerate(roots or ()):
        with error_prefix(f"In tree {number},"):
            flat.append(_flatten(root, columns, n_classes, leaves, room))
        room -= len(flat[-1].left)
    widths = {tree.value.shape[1] for tree in flat}
    if len(widths) > 1:
        raise ValueError("Some trees have one number in each leaf, and others a list.")
    if leaves == "probabilities":
        require(not np.any(base), "Probabilities are averaged, so their `base` is 0", base)
        return join(flat, np.zeros(n_classes), MEAN, divisor=len(flat))
    start, (width,) = _numbers(base), widths
    require(len(start) in (1, width), "`base` is one finite number, or as many as a leaf has", base)
    if width == 1:
        return join([tree._replace(output=1) for tree in flat], [0, start[0]], LOGISTIC)
    return join(flat, np.broadcast_to(start, width), SOFTMAX)


def _flatten(root: Any, columns: Sequence[Column], n_classes: int, leaves: str, room: int) -> SingleTree:
    """One tree, breadth first. A loop, and not recursion, so that a deep tree is no trouble."""
    nodes, depths, values, splits, subsets = [root], [0], {}, {}, {}
    places = {column.name: j for j, column in enumerate(columns)}
    for n, node in enumerate(nodes):
        if len(nodes) > room or depths[n] > MAX_DEPTH:
            raise ValueError(f"the limit of {MAX_NODES:,} nodes in all, or of {MAX_DEPTH:,} levels, is passed.")
        if not isinstance(node, Mapping):
            values[n] = _leaf(node, n_classes, leaves)
            continue
        j = _column_of(node, places)
        if "categories" in node:
            subsets[n] = _left_categories(node["categories"], columns[j])
        elif columns[j].categories is not None:
            raise ValueError(f"column {columns[j].name!r} holds categories, so a split on it lists `categories`.")
        threshold = node.get("threshold", 0.0)
        require(is_number(threshold), "a threshold is a number", threshold)
        splits[n] = j, threshold, len(nodes), len(nodes) + 1, node.get("missing") == "left"
        nodes += node["left"], node["right"]
        depths += [depths[n] + 1] * 2
    if len({len(value) for value in values.values()}) > 1:
        raise ValueError("some leaves have one number, and others a list.")
    value = np.zeros((len(nodes), len(next(iter(values.values())))))
    value[list(values)] = list(values.values())
    rows = (splits.get(n, (0, 0.0, -1, -1, False)) for n in range(len(nodes)))
    feature, threshold, left, right, missing_left = map(np.array, zip(*rows, strict=True))
    return SingleTree(feature, threshold, left, right, missing_left, value, subsets=subsets)


def _column_of(split: Mapping[str, Any], places: Mapping[Any, int]) -> int:
    """Check a split's keys, and find its column. A whole number is a position, even if the names are numbers too."""
    for key in split:
        if key not in _KEYS:
            hint = did_you_mean(key, _KEYS) or f"; the keys are {', '.join(_KEYS)}. A leaf is a number or a list."
            raise ValueError(f"a split has the unknown key {show(key)}{hint}")
    if not {"column", "left", "right"} <= split.keys() or ("threshold" in split) == ("categories" in split):
        raise ValueError(f"a split needs column, left, right, and threshold or categories. One has {list(split)}.")
    require(split.get("missing", "left") in ("left", "right"), "`missing` is 'left' or 'right'", split.get("missing"))
    column = split["column"]
    if isinstance(column, int | np.integer):
        require(0 <= column < len(places), f"a column's position is from 0 to {len(places) - 1}", column)
        return int(column)
    if not (is_single(column) and column in places):
        raise ValueError(f"there is no column {show(column)}{did_you_mean(column, places) or '.'}")
    return places[column]


def _left_categories(listed: Any, column: Column) -> np.ndarray:
    """Whether each of the column's categories goes left, and lastly whether one that training has not seen does."""
    if column.categories is None:
        raise ValueError(f"column {column.name!r} holds numbers or flags, so a split on it has a `threshold`.")
    require(as_tuple(listed) is not None, "`categories` is a list", listed)
    goes_left = np.zeros(len(column.categories) + 1, bool)
    for category in listed:
        if not (is_single(category) and category in column.codes):
            hint = did_you_mean(category, column.categories) or "."
            raise ValueError(f"column {column.name!r} has no category {show(category)}{hint}")
        goes_left[column.codes[category]] = True
    return goes_left


def _leaf(leaf: Any, n_classes: int, leaves: str) -> np.ndarray:
    value = _numbers(leaf)
    or_one = ", or one for the second" if n_classes == 2 else ""
    expected = f"a leaf has {n_classes} finite numbers, one for each class{or_one}"
    require(len(value) == n_classes or (len(value), n_classes) == (1, 2), expected, leaf)
    if leaves == "margins":
        return value
    value = np.append(1 - value, value) if len(value) == 1 else value
    require(value.min() >= 0 and abs(value.sum() - 1) < 1e-6, "probabilities are at least 0, and add up to 1", leaf)
    return value


def _numbers(given: Any) -> np.ndarray:
    """One finite number or a list of them as an array, which is empty for anything else."""
    values = np.ravel(given) if np.ndim(np.asarray(given, object)) <= 1 else np.empty(0)
    is_finite = values.dtype.kind in "fiub" and np.isfinite(values).all()
    return values.astype(np.float64) if is_finite else np.empty(0)

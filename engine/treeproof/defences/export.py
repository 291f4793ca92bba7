"""Writing LightGBM's text format. This loads LightGBM, so the classifiers import it only when they need it."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import lightgbm
import numpy as np

from treeproof._support.spelling import exported_name
from treeproof.importers.libraries.lightgbm import CATEGORICAL, DEFAULT_LEFT, NAN_IS_MISSING
from treeproof.model.ensemble import Ensemble
from treeproof.model.trees import LEAF, Trees
from treeproof.tables.column import Column


def assemble(
    blocks: Sequence[str], names: Sequence[str], columns: Sequence[Column], n_classes: int, **params: Any
) -> lightgbm.Booster:
    """A booster from the text of each of its trees. `params` are recorded as those that it was trained with."""
    n_scores = 1 if n_classes == 2 else n_classes
    header = _fields(
        version="v4",
        num_class=n_scores,
        num_tree_per_iteration=n_scores,
        label_index=0,
        max_feature_idx=len(columns) - 1,
        objective="binary sigmoid:1" if n_classes == 2 else f"multiclass num_class:{n_classes}",
        feature_names=names,
        feature_infos=[
            "[-inf:inf]" if column.categories is None else ":".join(map(str, range(-1, len(column.categories))))
            for column in columns
        ],
    )
    body = "".join(f"Tree={t}\n{block}\n\n" for t, block in enumerate(blocks))
    objective = "binary" if n_classes == 2 else "multiclass"  # SHAP reads it, to know the link and the loss
    categorical = ",".join(map(str, categorical_positions(columns)))
    params = {"objective": objective, **params, "categorical_feature": categorical}
    settings = "".join(f"[{name}: {value}]\n" for name, value in params.items())
    footer = f"parameters:\n{settings}end of parameters\n\npandas_categorical:null\n"
    return lightgbm.Booster(model_str=f"tree\n{header}\n{body}end of trees\n\n{footer}")


def categorical_positions(columns: Sequence[Column]) -> list[int]:
    return [j for j, column in enumerate(columns) if column.categories is not None]


def store_categories(booster: lightgbm.Booster, columns: Sequence[Column]) -> lightgbm.Booster:
    """Tell the booster which category each code stands for, so that it can read a DataFrame."""
    booster.pandas_categorical = stored_categories(columns)
    return booster


def stored_categories(columns: Sequence[Column]) -> list[list[Any]]:
    """The categories of each column that has some, as LightGBM's file holds them."""
    stored = []
    for column in columns:
        if column.categories is not None:
            try:
                stored.append(json.loads(json.dumps(column.categories)))
            except TypeError:
                raise TypeError(
                    f"LightGBM cannot store the categories of {column.name!r}; make them text or numbers."
                ) from None
    return stored


def to_lightgbm(ensemble: Ensemble, counts: np.ndarray | None = None) -> lightgbm.Booster:
    """Write a logistic or softmax ensemble that has one score in each leaf and no offset.

    `counts` has the training rows in each leaf, by which SHAP weighs them. Without it, they all weigh the same.
    """
    trees, columns, k = ensemble.trees, ensemble.columns, len(ensemble.classes_)
    # SHAP divides by the counts, so an empty leaf gets one row.
    counts = np.ones(len(trees.nodes), np.int64) if counts is None else counts.clip(1)
    stops = np.append(trees.roots[1:], len(trees.nodes))
    by_class = [
        [_tree_text(trees, trees.roots[t], stops[t], counts) for t in np.flatnonzero(trees.output == score)]
        for score in range(k == 2, k)
    ]
    # LightGBM's trees take the classes in turn, so a class with fewer trees gets empty ones.
    empty = _fields(num_leaves=1, num_cat=0, leaf_value=0, leaf_count=1)
    blocks = [own[t] if t < len(own) else empty for t in range(max(map(len, by_class))) for own in by_class]
    names = [exported_name(c.name) if ensemble.named else f"Column_{c.name}" for c in columns]
    if len(set(names)) < len(names) or not all(names):
        raise ValueError("LightGBM needs column names that are not empty, and differ in more than spaces and quotes.")
    return store_categories(assemble(blocks, names, columns, k), columns)


def _tree_text(trees: Trees, start: int, stop: int, counts: np.ndarray) -> str:
    nodes, count, value = trees.nodes[start:stop], counts[start:stop].copy(), trees.value[start:stop, 0].copy()
    is_leaf, gain = nodes["feature"] == LEAF, np.zeros(len(nodes))
    for n in np.flatnonzero(~is_leaf)[::-1]:  # each child comes after its parent
        children = [nodes["left"][n] - start, nodes["right"][n] - start]
        count[n], value[n] = count[children].sum(), np.average(value[children], weights=count[children])
        gain[n] = count[children] @ (value[children] - value[n]) ** 2  # the squared error that the split explains
    number = np.where(is_leaf, -np.cumsum(is_leaf), np.cumsum(~is_leaf) - 1)  # LightGBM's leaves are -1, -2, ...
    splits = nodes[~is_leaf]
    left, right = number[splits["left"] - start], number[splits["right"] - start]
    threshold = splits["threshold"].tolist()
    decision_type = NAN_IS_MISSING + DEFAULT_LEFT * splits["missing_left"]
    words: list[int] = []  # the bitsets of all categorical splits, in 32-bit words; `bounds` says where each starts
    bounds = [0]
    for n in np.flatnonzero(splits["subset"] >= 0):
        members = trees.sets[splits["subset"][n]]
        if splits["missing_left"][n]:  # LightGBM sends missing and unseen categories to the right
            members, left[n], right[n] = ~members, right[n], left[n]
        words += np.packbits(np.pad(members, (0, -len(members) % 32)), bitorder="little").view("<u4").tolist()
        threshold[n], decision_type[n] = len(bounds) - 1, CATEGORICAL
        bounds.append(len(words))
    return _fields(
        num_leaves=is_leaf.sum(),
        num_cat=len(bounds) - 1,
        split_feature=splits["feature"],
        threshold=threshold,
        decision_type=decision_type,
        left_child=left,
        right_child=right,
        split_gain=gain[~is_leaf].tolist(),
        **{
            f"{kind}_{name}": part[which].tolist()
            for kind, which in (("leaf", is_leaf), ("internal", ~is_leaf))
            for name, part in (("value", value), ("weight", count), ("count", count))
        },
        **({"cat_boundaries": bounds, "cat_threshold": words} if words else {}),
    )


def _fields(**fields: Any) -> str:
    def text(value: Any) -> str:
        return " ".join(map(str, value)) if isinstance(value, Iterable) and not isinstance(value, str) else str(value)

    return "".join(f"{key}={text(value)}\n" for key, value in fields.items())

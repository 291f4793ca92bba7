"""A model's trees as flat arrays, with one way to compare a value with a threshold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treeproof.model.formulas.made import Formulas, made_feature
from treeproof.model.head import Head

LEAF = -1
# A number goes left when float64 x <= threshold. A category goes left when it is in `sets[subset]`.
NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("feature", "i4"),
        ("left", "i4"),
        ("right", "i4"),
        ("subset", "i4"),
        ("missing_left", "?"),
    ],
    align=True,
)
# How scores become probabilities. With the links in ONE_SCORE the trees add to score 1 alone, and score 0 is the cut
# that it has to exceed. SHARE counts the votes for the second class, and SHORTFALL subtracts those for the first.
# A regressor's link is VALUE. It has no classes, and its prediction rises with score 1.
# A hard vote has COUNTS. It has no probabilities, and the shares of its votes are shown in their place.
MEAN, SOFTMAX, LOGISTIC, SHARE, ONE_VS_ALL, SHORTFALL, VALUE, COUNTS = range(8)
ONE_SCORE = (LOGISTIC, SHARE, SHORTFALL, VALUE)
VOTES = (MEAN, SHARE, SHORTFALL)
VOTE_STEP = 2.0**-10  # whole multiples of this add up without rounding, in any order


class SingleTree(NamedTuple):
    """One tree as an importer or a learner builds it, for `join`. Node 0 is the root, and a leaf has `left` < 0."""

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    missing_left: np.ndarray
    value: np.ndarray  # (nodes,) or (nodes, width)
    output: int = 0  # the first score that its leaves add to
    subsets: Mapping[Any, np.ndarray] = {}  # node -> goes left, for each category and then for an unseen one


class Trees(NamedTuple):
    """All of a model's trees, as flat arrays. The largest `score / divisor` wins, and the first class on a tie.

    The leaves add up to sums. Those are the classes' scores, unless a `head` makes the scores from them.
    Two nodes may lead to the same child, so that a test of several steps needs no copies of what lies below it.
    """

    nodes: np.ndarray  # of the dtype NODE
    value: np.ndarray  # (nodes, width): what a leaf adds to the sums from its tree's `output` on
    sets: np.ndarray  # for each split on categories, which codes go left
    roots: np.ndarray
    output: np.ndarray
    base: np.ndarray  # each sum before any tree
    link: int
    slope: float  # multiplies the scores inside a sigmoid or a softmax
    divisor: float
    float32: bool  # the library adds in float32
    # Where the library rounds in a way that we do not follow, a class whose score is this close behind the leader's
    # may be its answer. The first is for a class that comes before the leader, and the second for one after it.
    tie_tolerance: tuple[float, float] = (0.0, 0.0)
    head: Head | None = None
    formulas: Formulas | None = None  # for the columns that the model makes itself

    @property
    def n_scores(self) -> int:
        return len(self.base if self.head is None else self.head.outputs)

    @property
    def headless(self) -> Trees:
        """What compiled code gets, so that one copy of it serves every model."""
        return self if self.head is None else self._replace(head=None)

    def on_extended_rows(self, width: int) -> Trees:
        """Plain trees, for rows that have the made columns after so many of their own."""
        if self.formulas is None:
            return self
        nodes, feature = self.nodes.copy(), self.nodes["feature"]
        nodes["feature"] = np.where(feature < LEAF, width + made_feature(feature), feature)
        return self._replace(nodes=nodes, formulas=None)


def join(
    trees: Sequence[SingleTree],
    base: Any,
    link: int,
    *,
    slope: float = 1.0,
    divisor: float = 1.0,
    float32: bool = False,
) -> Trees:
    """Lay trees end to end. The other arguments are the fields of `Trees`."""
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]], dtype=np.int64)
    nodes = np.zeros(sum(sizes), NODE)
    for name in ("feature", "threshold", "left", "right", "missing_left"):
        nodes[name] = np.concatenate([getattr(tree, name) for tree in trees])
    nodes["feature"][nodes["left"] < 0] = LEAF
    for side in ("left", "right"):
        nodes[side] += np.repeat(roots, sizes).astype(np.int32)
    subsets = {root + n: row for root, tree in zip(roots, trees, strict=True) for n, row in tree.subsets.items()}
    nodes["subset"] = -1
    nodes["subset"][list(subsets)] = np.arange(len(subsets))
    value = np.concatenate([np.reshape(tree.value, (len(tree.left), -1)) for tree in trees], dtype=np.float64)
    output = np.array([tree.output for tree in trees], np.int64)
    value, sets, base = np.ascontiguousarray(value), pad_sets(list(subsets.values())), np.array(base, np.float64)
    return Trees(nodes, value, sets, roots, output, base, link, float(slope), float(divisor), float32)


def pad_sets(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Stack rows of different lengths. Each one's last entry, for unseen categories, fills the rest."""
    sets = np.zeros((len(rows), max(map(len, rows), default=1)), bool)
    for padded, row in zip(sets, rows, strict=True):
        padded[: len(row)], padded[len(row) :] = row, row[-1]
    return sets


def adds_exactly(votes: np.ndarray) -> bool:
    """Whether all of them are multiples of `VOTE_STEP`, as whole votes and halves are."""
    return not (votes / VOTE_STEP % 1).any()


def largest_sums(trees: Trees) -> np.ndarray:
    """After each tree, a size that no sum exceeds."""
    size = np.where(trees.nodes["feature"] == LEAF, abs(trees.value).max(axis=1), 0)
    return np.asarray(abs(trees.base).max() + np.cumsum(np.maximum.reduceat(size, trees.roots)))


def rounding_error(trees: Trees) -> float:
    """The most that the library's sum of leaves can differ from the exact one, or from ours."""
    return float(largest_sums(trees).sum() * (2.0**-23 if trees.float32 else 2.0**-48))


def differ_by_rounding(trees: Trees, scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether a head's scores differ from others only by plain rounding, and not by a step or a steep slope."""
    is_float32 = trees.head is not None and trees.head.float32.any()
    return np.asarray(abs(scores - others) <= (2e-5 if is_float32 else 1e-9) * np.maximum(1, abs(scores)))


def require_one_sum(trees: Trees, name: str, instead: str) -> None:
    """Refuse a model with a head, for a method that was published for plain sums of leaves."""
    if trees.head is not None:
        raise ValueError(
            f"{name} needs a plain sum of trees, and not a calibrated model or a committee. Use {instead}."
        )
    require_own_columns(trees, name, instead)


def require_own_columns(trees: Trees, name: str, instead: str) -> None:
    if trees.formulas is not None:
        raise ValueError(
            f"{name} needs trees on the table's own columns, and this model makes some from others. Use {instead}."
        )


def require_probabilities(trees: Trees) -> None:
    if trees.link == COUNTS:
        raise ValueError('This model takes a hard vote, and so has no probabilities. One with voting="soft" has.')


def sides(nodes: np.ndarray, sets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whether each value goes left at each node: `goes_left` for arrays, which broadcast."""
    left = values <= nodes["threshold"]
    if len(sets):
        codes = np.nan_to_num(values).clip(0, sets.shape[1] - 1).astype(np.intp)
        left = np.where(nodes["subset"] >= 0, sets[nodes["subset"], codes], left)
    return np.where(np.isnan(values), nodes["missing_left"], left)

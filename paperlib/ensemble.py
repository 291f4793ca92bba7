"""The one form that every tree model takes here: flat arrays, and one way to compare."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from paperlib.compiled import compiled, helper
from paperlib.data.features import Column
from paperlib.data.table import Table
from paperlib.head import Head, score_ranges
from paperlib.types import Labels, TableLike

LEAF = -1
BLOCK = 256  # rows that walk a tree together
WALKS = 2_000_000  # rows times trees in one compiled call, since Ctrl-C is seen only between calls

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
    single: bool  # the library adds in float32
    # Where the library rounds in a way that we do not follow, a class whose score is this close behind the leader's
    # may be its answer. The first is for a class that comes before the leader, and the second for one after it.
    doubt: tuple[float, float] = (0.0, 0.0)
    head: Head | None = None

    @property
    def n_scores(self) -> int:
        return len(self.base if self.head is None else self.head.outputs)

    @property
    def headless(self) -> Trees:
        """What compiled code gets, so that one copy of it serves every model."""
        return self if self.head is None else self._replace(head=None)


def join(
    trees: Sequence[SingleTree], base: Any, link: int, *, slope: float = 1.0, divisor: float = 1.0, single: bool = False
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
    return Trees(nodes, value, sets, roots, output, base, link, float(slope), float(divisor), single)


def pad_sets(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Stack rows of different lengths. Each one's last entry, for unseen categories, fills the rest."""
    sets = np.zeros((len(rows), max(map(len, rows), default=1)), bool)
    for padded, row in zip(sets, rows, strict=True):
        padded[: len(row)], padded[len(row) :] = row, row[-1]
    return sets


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble:
    """A fitted tree model as flat trees. `as_ensemble` makes one, and it is accepted wherever a model is.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of `predict_proba`'s columns. A regressor has none.
    n_trees : int
        The number of trees.
    """

    trees: Trees
    columns: tuple[Column, ...]
    classes_: np.ndarray
    named: bool = True  # whether the model knows its columns by name
    # What other modules derive from the trees, and want to derive only once.
    derived: dict[str, Any] = field(default_factory=dict, init=False)

    @property
    def n_trees(self) -> int:
        """The number of trees. A booster for more than two classes has one for each class in each round."""
        return len(self.trees.roots)

    @property
    def open_fact(self) -> str:
        """A sentence on what a proof about these trees would assume of the model, if that is anything."""
        return ""

    def __repr__(self) -> str:
        kind = "a regressor" if self.trees.link == VALUE else f"{len(self.classes_)} classes"
        return f"Ensemble({self.n_trees} trees, {len(self.columns)} columns, {kind})"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"derived": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        upgrade = state.pop("source", None)  # only version 1 has it: see compat/pickles.py
        vars(self).update(state, derived={})
        if upgrade:
            upgrade(self)

    def read(self, X: Any, also: Iterable[Hashable] = ()) -> Table:
        """The rows as the trees read them, with any columns in `also` after the model's own."""
        return Table.of(X, self.columns, named=self.named, also=also)

    def meet(self, X: Any, also: Iterable[Hashable] = ()) -> tuple[Ensemble, Table]:
        """The trees as they act on this kind of table, and its rows as they read them."""
        return self, self.read(X, also)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """The sums of the leaves, for rows that `read` has encoded."""
        trees, values, size = self.trees, np.ascontiguousarray(values, np.float64), WALKS // self.n_trees + 1
        single = np.full(len(trees.base), trees.single) if trees.head is None else trees.head.single
        sums, scratch = np.tile(trees.base, (len(values), 1)), np.empty((2, BLOCK), np.uint32)
        for at in range(0, len(values), size):
            rows = values[at : at + size]
            _add_leaves(trees.headless, single, rows, not np.isnan(rows).any(), scratch, sums[at : at + size])
        return sums

    def scores(self, values: np.ndarray) -> np.ndarray:
        """One raw score per class, for rows that `read` has encoded."""
        head = self.trees.head
        return self.sums(values) if head is None else score_ranges(head, self.sums(values), False)[0]

    def furthest_scores(self, values: np.ndarray, way: int) -> np.ndarray:
        """As `scores`, with all the error that a head allows: upward if `way` is 1, and downward if it is -1."""
        head = self.trees.head
        return self.sums(values) if head is None else score_ranges(head, self.sums(values), True)[int(way > 0)]

    def proba(self, table: Table) -> np.ndarray:
        return probabilities(self.trees, self.scores(table.values))

    def decide(self, values: np.ndarray) -> np.ndarray:
        """Positions in `classes_`, or a regressor's predictions, for rows that `read` has encoded."""
        return np.argmax(self.scores(values) / self.trees.divisor, axis=1)

    def predict(self, X: TableLike) -> np.ndarray:
        """The class of each row, or a regressor's prediction.

        Parameters
        ----------
        X : table
            As in `verify`.

        Returns
        -------
        ndarray
            One of `classes_`, or a number, for each row.
        """
        ensemble, table = self.meet(X)
        answers = ensemble.decide(table.values)
        return answers if self.trees.link == VALUE else self.classes_[answers]

    def predict_proba(self, X: TableLike) -> np.ndarray:
        """The probability of each class.

        Parameters
        ----------
        X : table
            As in `verify`.

        Returns
        -------
        ndarray
            A row for each row, and a column for each of `classes_`.
        """
        if self.trees.link == VALUE:
            raise TypeError("A regressor has no probabilities.")
        ensemble, table = self.meet(X)
        return ensemble.proba(table)

    def replay(self, table: Table) -> np.ndarray:
        """Positions in `classes_`, by the model's own `predict`, which for our classifiers is these trees."""
        return self.decide(table.values)

    def positions(self, labels: Labels) -> np.ndarray:
        """True labels in the terms of `decide` and `replay`."""
        return np.array(labels, np.float64) if self.trees.link == VALUE else positions(self.classes_, labels)


def positions(classes: np.ndarray, labels: Labels) -> np.ndarray:
    """Where each label is in `classes`."""
    labels = np.asarray(labels)
    if labels.ndim != 1:
        raise ValueError(f"Labels must be one column, but their shape is {labels.shape}.")
    local, found = pd.factorize(labels, use_na_sentinel=False)
    known = classes.tolist()
    for label in found.tolist():
        if label is pd.NA or label not in known:
            raise ValueError(f"The model does not know the label {label!r}; its classes are {known}.")
    return np.array([known.index(label) for label in found.tolist()], np.int64)[local]


def adds_exactly(votes: np.ndarray) -> bool:
    """Whether all of them are multiples of `VOTE_STEP`, as whole votes and halves are."""
    return not (votes / VOTE_STEP % 1).any()


def most_sum(trees: Trees) -> np.ndarray:
    """After each tree, a size that no sum exceeds."""
    size = np.where(trees.nodes["feature"] == LEAF, abs(trees.value).max(axis=1), 0)
    return np.asarray(abs(trees.base).max() + np.cumsum(np.maximum.reduceat(size, trees.roots)))


def rounding_of(trees: Trees) -> float:
    """The most that the library's sum of leaves can differ from the exact one, or from ours."""
    return float(most_sum(trees).sum() * (2.0**-23 if trees.single else 2.0**-48))


def is_rounding(trees: Trees, scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Whether a head's scores differ from others only by plain rounding, and not by a step or a steep slope."""
    is_single = trees.head is not None and trees.head.single.any()
    return np.asarray(abs(scores - others) <= (2e-5 if is_single else 1e-9) * np.maximum(1, abs(scores)))


def require_one_sum(trees: Trees, name: str, instead: str) -> None:
    """Refuse a model with a head, for a method that was published for plain sums of leaves."""
    if trees.head is not None:
        raise ValueError(
            f"{name} needs a plain sum of trees, and not a calibrated model or a committee. Use {instead}."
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


@helper(inline=True)
def goes_left(node: Any, sets: np.ndarray, x: float) -> bool:
    if math.isnan(x):
        return node.missing_left
    if node.subset >= 0:
        return sets[node.subset, min(int(x), sets.shape[1] - 1)]
    return x <= node.threshold


@helper(inline=True)
def leaf_of(nodes: np.ndarray, sets: np.ndarray, root: int, x: np.ndarray) -> int:
    n = root
    while nodes[n].feature != LEAF:
        node = nodes[n]
        n = node.left if goes_left(node, sets, x[node.feature]) else node.right
    return n


@helper(inline=True)
def add(total: float, value: float, single: bool) -> float:
    """Add as the model's library does, since rounding decides the rows that sit on the boundary."""
    return float(np.float32(total) + np.float32(value)) if single else total + value


@helper()
def score_row(trees: Trees, x: np.ndarray, scores: np.ndarray) -> None:
    """Write one row's scores."""
    for k in range(len(scores)):
        scores[k] = trees.base[k]
    for t in range(len(trees.roots)):
        leaf = leaf_of(trees.nodes, trees.sets, trees.roots[t], x)
        for j in range(trees.value.shape[1]):
            k = trees.output[t] + j
            scores[k] = add(scores[k], trees.value[leaf, j], trees.single)


@helper()
def link_row(trees: Trees, scores: np.ndarray) -> None:
    """Turn one row's scores into probabilities, in place."""
    top = scores[0]
    for k in range(len(scores)):
        top = max(top, scores[k])
    total = 0.0
    for k in range(len(scores)):
        if trees.link == SOFTMAX:
            scores[k] = math.exp(trees.slope * (scores[k] - top) / trees.divisor)
        elif trees.link in (MEAN, SHARE):
            scores[k] /= trees.divisor
        elif trees.link == SHORTFALL:
            scores[k] = (trees.divisor + scores[k]) / trees.divisor
        else:
            odds_against = math.exp(-trees.slope * (scores[k] / trees.divisor))
            scores[k] = add(1 / add(1.0, odds_against, trees.single), 0.0, trees.single)
        total += scores[k]
    if trees.link == SOFTMAX:
        for k in range(len(scores)):
            scores[k] /= total
    elif trees.link in ONE_SCORE:
        scores[0] = 1 - scores[1]


@compiled(allocates=False)
def _add_leaves(
    trees: Trees, single: np.ndarray, values: np.ndarray, is_complete: bool, scratch: np.ndarray, scores: np.ndarray
) -> None:
    """As `score_row`, but faster: a block of rows walks each tree together, and no step has a branch to guess."""
    nodes, at, walking, is_plain = trees.nodes, scratch[0], scratch[1], is_complete and len(trees.sets) == 0
    for first in range(0, len(values), BLOCK):
        rows, out = values[first : first + BLOCK], scores[first : first + BLOCK]
        for t, root in enumerate(trees.roots):
            for i in range(len(rows)):
                at[i], walking[i] = root, i
            count = np.uint32(len(rows) * (nodes[root].feature != LEAF))
            while count:
                previous, count = count, np.uint32(0)
                for k in range(previous):
                    row = walking[k]
                    node = nodes[at[row]]
                    x = rows[row, np.uint32(node.feature)]
                    left = x <= node.threshold if is_plain else goes_left(node, trees.sets, x)
                    child = np.uint32(node.right + left * (node.left - node.right))
                    at[row], walking[count] = child, row
                    count = np.uint32(count + (nodes[child].feature != LEAF))
            for j in range(trees.value.shape[1]):
                k = trees.output[t] + j
                is_single = single[k]
                for i in range(len(rows)):
                    out[i, k] = add(out[i, k], trees.value[at[i], j], is_single)


def leaf_counts(trees: Trees, values: np.ndarray) -> np.ndarray:
    """For each node that is a leaf, how many of these rows end in it."""
    counts, size = np.zeros(len(trees.nodes), np.int64), WALKS // len(trees.roots) + 1
    for at in range(0, len(values), size):
        _count_leaves(trees.headless, np.ascontiguousarray(values[at : at + size]), counts)
    return counts


@compiled(allocates=False)
def _count_leaves(trees: Trees, values: np.ndarray, counts: np.ndarray) -> None:
    for i in range(len(values)):
        for root in trees.roots:
            counts[leaf_of(trees.nodes, trees.sets, root, values[i])] += 1


def probabilities(trees: Trees, scores: np.ndarray) -> np.ndarray:
    out = np.array(scores, np.float64, order="C")
    if trees.link == COUNTS:
        return np.asarray(out / out.sum(axis=1, keepdims=True))
    _link_rows(trees.headless, out)
    return out


@compiled(allocates=False)
def _link_rows(trees: Trees, scores: np.ndarray) -> None:
    for i in range(len(scores)):
        link_row(trees, scores[i])

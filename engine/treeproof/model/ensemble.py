"""A fitted model: its trees, with the columns that they read and the classes that they answer."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from treeproof._support.stored import Stored
from treeproof._support.validation import require
from treeproof.model.evaluation import leaf_sums, probabilities
from treeproof.model.head import score_ranges
from treeproof.model.nested import flatten_trees
from treeproof.model.trees import VALUE, Trees
from treeproof.tables.column import Column
from treeproof.tables.table import Table
from treeproof.types import Labels, TableLike

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble(Stored):
    """A fitted tree model as flat trees, accepted wherever a model is. `as_ensemble` and `from_trees` make one.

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

    @staticmethod
    def from_trees(
        trees: Sequence[object],
        X: TableLike,
        classes: Labels,
        *,
        leaves: Literal["margins", "probabilities"],
        base: ArrayLike = 0.0,
    ) -> Ensemble:
        """Make a classifier from the trees that a learner of your own has grown.

        A split is a dictionary with the keys "column" (a name or a position), "left" and "right". A row goes left if
        its value is at most "threshold", or else if it is among "categories". A missing value goes right, unless
        "missing" is "left". A leaf is a list with a number for each class. With two classes it may also be one number,
        for the second. The class with the highest score is the answer, and the first of them on a tie.

        Parameters
        ----------
        trees : list
            The root of each tree, which is a split or a leaf.
        X : table
            The training table, which gives the columns' names and categories.
        classes : array-like
            The labels, in the order of the numbers in a leaf.
        leaves : {"margins", "probabilities"}
            Margins are added up and go through a sigmoid or a softmax, as in boosting. Probabilities are averaged,
            as in a forest.
        base : float or list, default 0
            The margins before the first tree.

        Returns
        -------
        Ensemble

        Examples
        --------
        >>> from treeproof import Ensemble
        >>> stump = {"column": 0, "threshold": 5, "left": [0.9, 0.1], "right": [0.2, 0.8]}
        >>> model = Ensemble.from_trees([stump], [[0], [10]], ["no", "yes"], leaves="probabilities")
        >>> model.predict([[5], [6]]).tolist()
        ['no', 'yes']
        """
        table, labels = Table.of(X), np.asarray(classes)
        is_distinct = labels.ndim == 1 and len(pd.unique(labels)) == len(labels) > 1
        require(is_distinct, "`classes` lists two or more labels, each once", classes)
        columns = tuple(replace(column, allows_unseen=True) for column in table.columns)
        return Ensemble(flatten_trees(trees, columns, len(labels), leaves, base), columns, labels, not table.is_array)

    @property
    def n_trees(self) -> int:
        """The number of trees. A booster for more than two classes has one for each class in each round."""
        return len(self.trees.roots)

    @property
    def unchecked_assumption(self) -> str:
        """What a proof about these trees would have to assume of the model, as a sentence, or else ""."""
        return ""

    @property
    def formula_columns(self) -> list[int]:
        """The columns from which the model makes others."""
        return self.trees.formulas.reads if self.trees.formulas else []

    def __repr__(self) -> str:
        kind = "a regressor" if self.trees.link == VALUE else f"{len(self.classes_)} classes"
        return f"Ensemble({self.n_trees} trees, {len(self.columns)} columns, {kind})"

    def _upgrade(self) -> None:
        vars(self).pop("derived", None)  # a cache
        if attach_model := vars(self).pop("source", None):  # see migrations.py
            attach_model(self)

    def read(self, X: Any, also: Iterable[Hashable] = ()) -> Table:
        """The rows as the trees read them, with any columns in `also` after the model's own."""
        return Table.of(X, self.columns, named=self.named, also=also)

    def adapt_to(self, X: Any, also: Iterable[Hashable] = ()) -> tuple[Ensemble, Table]:
        """The ensemble that is right for this kind of table, and the table as that one reads it."""
        return self, self.read(X, also)

    def scores(self, values: np.ndarray) -> np.ndarray:
        """One raw score per class, for rows that `read` has encoded."""
        head, sums = self.trees.head, leaf_sums(self.trees, values)
        return sums if head is None else score_ranges(head, sums, False)[0]

    def extreme_scores(self, values: np.ndarray, way: int) -> np.ndarray:
        """As `scores`, with all the error that a head allows: upward if `way` is 1, and downward if it is -1."""
        head, sums = self.trees.head, leaf_sums(self.trees, values)
        return sums if head is None else score_ranges(head, sums, True)[int(way > 0)]

    def proba(self, table: Table) -> np.ndarray:
        return probabilities(self.trees, self.scores(table.values))

    def predict_encoded(self, values: np.ndarray) -> np.ndarray:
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
        ensemble, table = self.adapt_to(X)
        answers = ensemble.predict_encoded(table.values)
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
        ensemble, table = self.adapt_to(X)
        return ensemble.proba(table)

    def predict_original(self, table: Table) -> np.ndarray:
        """Positions in `classes_`, by the original model's `predict`. For our own classifiers, that is these trees."""
        return self.predict_encoded(table.values)

    def positions(self, labels: Labels) -> np.ndarray:
        """True labels in the terms of `predict_encoded` and `predict_original`."""
        return np.array(labels, np.float64) if self.trees.link == VALUE else positions(self.classes_, labels)


def per_ensemble(function: Callable[Concatenate[Ensemble, P], T]) -> Callable[Concatenate[Ensemble, P], T]:
    """Cache a function of an ensemble and of hashable arguments, for as long as that ensemble lives."""
    results: WeakKeyDictionary[Ensemble, dict[Hashable, T]] = WeakKeyDictionary()

    def cached(ensemble: Ensemble, *arguments: P.args, **keywords: P.kwargs) -> T:
        known = results.setdefault(ensemble, {})
        if (key := (*arguments, *keywords.items())) not in known:
            known[key] = function(ensemble, *arguments, **keywords)
        return known[key]

    return cached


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

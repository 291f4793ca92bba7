"""Rows before and after a change, as a table for people to read."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from treeproof.model.cutoffs import linked_proba
from treeproof.model.ensemble import Ensemble
from treeproof.model.links import Link
from treeproof.model.trees import VALUE, Trees
from treeproof.tables.differences import RowSnapshot, describe_changes
from treeproof.tables.table import Table


class BeforeAndAfter(NamedTuple):
    """What a result keeps for its `to_frame`, which works out the words and probabilities only when it is called.

    It holds neither the user's model nor their table, since those may change in the meantime.
    """

    trees: Trees
    link: Link | None
    before: RowSnapshot
    after: RowSnapshot
    label: np.ndarray  # for each row, the position of the class whose probability is shown

    @classmethod
    def of(cls, ensemble: Ensemble, before: Table, after: Table, own: np.ndarray, goal: int | None) -> Self:
        """The class shown is the goal, or else the second of two, or else each row's own."""
        label = (
            np.full(len(own), goal) if goal is not None else np.ones_like(own) if ensemble.trees.n_scores == 2 else own
        )
        return cls(ensemble.trees, link_of(ensemble), RowSnapshot.of(before), RowSnapshot.of(after), label.copy())

    def frame(self, **first: np.ndarray) -> pd.DataFrame:
        """A table with the index of the user's own, in which the columns `first` lead."""
        model, rows = Ensemble(self.trees, (), np.empty(0)), np.arange(len(self.label))
        columns = {**first, "changes": describe_changes(self.before, self.after)}
        kind = "prediction" if self.trees.link == VALUE else "probability"
        for name, part in ((f"{kind}_before", self.before), (f"{kind}_after", self.after)):
            columns[name] = linked_proba(self.trees, self.link, model.scores(part.values))[rows, self.label]
        return pd.DataFrame(columns, self.before.frame.index)


def link_of(ensemble: Ensemble) -> Link | None:
    """How the user's model turns its score into probabilities, if the trees' own link does not say."""
    return getattr(getattr(ensemble, "predictor", None), "link", None)

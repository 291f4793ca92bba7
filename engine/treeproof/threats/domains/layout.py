"""Both rows of a pair in one row, so that the search can move them as it moves any other.

That row has the first row's columns, then a *copy* of each column that can differ, and then a *level* for each of
those. A column with few `Steps` is one variable with its copy. For any other, the two move on their own, and
conditions keep them within a band around the steps that the level has paid for.
"""

from dataclasses import replace

import numpy as np

from treeproof.model.ensemble import Ensemble
from treeproof.model.formulas import terms
from treeproof.model.formulas.made import Formulas
from treeproof.model.formulas.program import substituted
from treeproof.model.formulas.terms import Term
from treeproof.tables.column import Column
from treeproof.tables.grids import WHOLE
from treeproof.tables.table import Table
from treeproof.threats.domains.relations import Relation
from treeproof.threats.domains.spans import free_moves
from treeproof.threats.domains.steps import Steps
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.partitions import column_classes
from treeproof.threats.moves.variables import Choices

MAX_STATES = 1000  # steps of one column that are listed. The search takes time for each of them at every split.


class PairLayout:
    """`ensemble` is the model on the region's own columns, and `start` is a row of the region."""

    def __init__(self, relation: Relation, start: Table, ensemble: Ensemble) -> None:
        self.relation, region, width = relation, relation.region, len(start.columns)
        moves = substituted(relation.conditions, lambda term: region.leaf(replace(term, name="column")))
        read = {*ensemble.formula_columns, *Formulas.of(moves, []).reads}
        self.steps, self.read = relation.steps(ensemble, read), read
        used = {*read, *np.unique(ensemble.trees.nodes["feature"]).tolist()}
        self.copy = {j: width + k for k, j in enumerate(j for j in relation.columns if j in used)}
        self.second = np.array([self.copy.get(j, j) for j in range(width)])  # where the second row's columns are
        self.spans = {j: span for j, span in region.free.items() if not start.columns[j].mixed_by}
        self.spans |= {place: region.spans[j] for j, place in self.copy.items()}
        table, n = start.of_columns([*range(width), *self.copy, *self.copy]), width + len(self.copy)
        table.values[:, n:], table.grid[n:] = 0, WHOLE
        self.table = replace(table, columns=(*table.columns[:n], *(Column("level") for _ in self.copy)))
        self.limits = relation.limit(AllowedMoves(table.values, table.values, np.ones(len(table.columns))))
        self.choices, self.conditions = list[Choices](), substituted(relation.conditions, self._leaf)
        for j in self.copy.keys() & self.steps.keys():
            self._add(j, self.steps[j] if j in read else self.steps[j].cheapest(column_classes(ensemble, start, j)))

    def _leaf(self, term: Term) -> Term:
        """A column of the second row, or an old value, which is the first row's."""
        if term.name == "old":
            return self.relation.region.leaf(replace(term, name="column"))
        return replace(term, data=int(self.second[term.data]))

    def _add(self, j: int, steps: Steps) -> None:
        own, copy, level = self.table.values[0, j], self.copy[j], self.copy[j] + len(self.copy)
        if len(steps.start) <= MAX_STATES and not steps.is_coarse:
            states = np.vstack([[own, own], np.column_stack([steps.start, steps.end])])
            cost, changes = np.append(0.0, steps.cost), np.append(0.0, steps.moves)
            self.choices.append(Choices((j, copy), np.zeros(len(states), int), states, cost, None, changes))
            del self.spans[j], self.spans[copy]
            return
        is_priced = min(self.limits.budget, self.limits.max_changes) < np.inf
        costs, conditions = self.steps[j].bands(terms.column(j), terms.column(copy), terms.column(level), is_priced)
        self.conditions += conditions
        if is_priced:
            k = np.arange(len(costs))
            self.choices.append(Choices((level,), 0 * k, 1.0 * k[:, None], costs, None, 1.0 * (k > 0)))

    def order(self, is_merged: bool) -> list[Term]:
        """That a rising column is no lower in its copy.

        Merged trees need no such condition: they read the copy only where the column has gone left, and so take the
        greater of the two for the second row's value.
        """
        rising = (j for j in self.relation.rising if j in self.copy and (j in self.read or not is_merged))
        return [terms.call("less_equal", terms.column(j), terms.column(self.copy[j])) for j in rising]

    def moves(self, ensemble: Ensemble) -> AllowedMoves:
        free = free_moves(self.table, self.spans, ensemble)
        return self.limits._replace(
            low=free.low, high=free.high, unit=free.unit, choices=[*free.choices, *self.choices]
        )

    def pair(self, point: np.ndarray) -> np.ndarray:
        """The two rows that a point of the search stands for."""
        rows = np.array([point[: len(self.second)], point[self.second]])
        for j in self.relation.rising:
            rows[1, j] = rows[:, j].max()
        for j in self.copy.keys() & self.steps.keys() & self.spans.keys() - self.read:  # a band knows only classes
            rows[:, j] = self.steps[j].like(*rows[:, j])
        return self.relation.region.completed(rows)

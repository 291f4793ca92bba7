"""How the two rows of a pair may differ. Both are in the region, and their derived columns follow from the others."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from treeproof._support.validation import warn
from treeproof.errors import IdleThreatWarning
from treeproof.model.ensemble import Ensemble
from treeproof.model.formulas.terms import Term
from treeproof.tables.table import Table, same
from treeproof.threats.base import Threat, holds_numbers
from treeproof.threats.domains.region import Region
from treeproof.threats.domains.spans import free_moves
from treeproof.threats.domains.steps import Steps, threat_steps
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.variables import Partition

MAX_ORDERED = 2000  # categories of a column in which a model is to be monotone


@dataclass(frozen=True, eq=False)
class Relation:
    """The rows agree but for some `columns`, which take any values. The subclasses allow less than that."""

    region: Region
    columns: Sequence[int]

    is_symmetric = True  # whether the rows of a pair can always swap places
    starts_either_row = False  # whether a real row has other partners as the second of a pair than as the first

    def limited(self, rows: Table) -> Table:
        """The rows, as `moves` needs them."""
        return rows

    def moves(self, rows: Table, ensemble: Ensemble, is_first: bool) -> AllowedMoves:
        """How real rows can become the other row of their pairs."""
        return free_moves(rows, {j: self.region.spans[j] for j in self.columns}, ensemble)

    def allows(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether rows of the region that agree in all other columns are pairs."""
        return np.ones(len(first), bool)

    def steps(self, ensemble: Ensemble, read: Collection[int]) -> dict[int, Steps]:
        """For the columns that can differ only in some ways: those ways, or more. Formulas `read` some columns."""
        return {}

    def warn_if_idle(self, steps: Sequence[dict[int, Steps]]) -> None:
        """Say if a column, or all, can cross no split. `steps` has those for each score that the claim is about."""

    @property
    def rising(self) -> Sequence[int]:
        """The columns of numbers that are no lower in the second row."""
        return ()

    @property
    def conditions(self) -> Sequence[Term]:
        """What is true of the second row, in which the first row's values are the old ones."""
        return ()

    def limit(self, allowed: AllowedMoves) -> AllowedMoves:
        """Give moves the budget and the cap that a pair's steps share."""
        return allowed


class Rising(Relation):
    """One column is higher in the second row. A blank is neither higher nor lower, so the region has none there."""

    is_symmetric, starts_either_row = False, True

    @cached_property
    def ranks(self) -> np.ndarray:
        """For each of the span's points, a number that puts it in order."""
        (j,), table = self.columns, self.region.table
        points, dtype, categories = self.region.spans[j].points, table.dtypes[j], table.columns[j].categories
        if table.is_quantity[j]:
            return points
        labels = points.tolist() if categories is None else [categories[int(code)] for code in points]
        if len(labels) > MAX_ORDERED:
            raise ValueError(f"Column {table.names[j]!r} has {len(labels):,} categories; the limit is {MAX_ORDERED:,}.")
        if getattr(dtype, "ordered", False):
            return np.array([list(dtype.categories).index(label) for label in labels], float)
        if holds_numbers(table, j) or all(isinstance(label, bool | float | np.bool_) for label in labels):
            return np.array(labels, float)
        raise ValueError(
            f"Column {table.names[j]!r} holds categories in no order, so nothing can rise with it. Make it an ordered "
            "pandas categorical."
        )

    def _rank_of(self, values: np.ndarray) -> np.ndarray:
        points = self.region.spans[self.columns[0]].points
        return values if self.rising else self.ranks.take(np.searchsorted(points, values), mode="clip")

    def moves(self, rows: Table, ensemble: Ensemble, is_first: bool) -> AllowedMoves:
        (j,), way = self.columns, 1 if is_first else -1
        allowed = free_moves(rows, {j: self.region.spans[j]}, ensemble, every_point=True)
        own = rows.values[:, j]
        (allowed.low if is_first else allowed.high)[:, j] = own
        kept = [
            c.take(way * self._rank_of(c.values[:, 0]) >= way * self._rank_of(own)[c.rows]) for c in allowed.choices
        ]
        return allowed._replace(choices=kept)

    def allows(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.asarray(self._rank_of(first[:, self.columns[0]]) <= self._rank_of(second[:, self.columns[0]]))

    def steps(self, ensemble: Ensemble, read: Collection[int]) -> dict[int, Steps]:
        if self.rising:
            return {}
        (j,), (start, end) = self.columns, np.nonzero(self.ranks[:, None] <= self.ranks)
        points = self.region.spans[j].points
        return {j: Steps(points[start], points[end], np.zeros(len(start)), Partition(points))}

    @property
    def rising(self) -> Sequence[int]:
        return [j for j in self.columns if self.region.table.is_quantity[j]]


@dataclass(frozen=True, eq=False)
class Threatened(Relation):
    """A threat can move the first row to the second."""

    threat: Threat
    is_symmetric = False

    def limited(self, rows: Table) -> Table:
        columns = list(rows.columns)
        for j in self.columns:
            columns[j] = replace(columns[j], excluded=(*columns[j].excluded, *self.region.spans[j].outside()))
        return replace(rows, columns=tuple(columns))

    def moves(self, rows: Table, ensemble: Ensemble, is_first: bool) -> AllowedMoves:
        allowed = self.threat.allowed_moves(rows)
        low, high = rows.values.copy(), rows.values.copy()
        for j in self.columns:
            span, own = self.region.spans[j], rows.values[:, j]
            low[:, j] = np.minimum(np.maximum(allowed.low[:, j], span.low if span.has_range else -np.inf), own)
            high[:, j] = np.maximum(np.minimum(allowed.high[:, j], span.high if span.has_range else np.inf), own)
        return allowed._replace(low=low, high=high)

    def allows(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        rows, after = self.region.table.take(np.zeros(len(first), int)).moved(first), second.copy()
        allowed = self.threat.allowed_moves(rows)
        after[:, list(self.region.derived)] = first[:, list(self.region.derived)]
        return np.asarray(allowed.allows(first, allowed.followed(first, after)) & same(rows.values, first).all(axis=1))

    def steps(self, ensemble: Ensemble, read: Collection[int]) -> dict[int, Steps]:
        table, spans = self.region.table, self.region.spans
        used = {*read, *np.unique(ensemble.trees.nodes["feature"]).tolist()}
        return {
            j: threat_steps(self.threat, table, j, spans[j], ensemble, j in read) for j in self.columns if j in used
        }

    def warn_if_idle(self, steps: Sequence[dict[int, Steps]]) -> None:
        moving = {j for own in steps for j in own if own[j].moves.any() or own[j].is_coarse}
        if self.threat.is_idle_on_purpose:
            return
        if not moving:
            warn(IdleThreatWarning("Within the domain, the threat cannot cross any split of the model.", is_whole=True))
        for j in (j for j in self.columns if moving and j not in moving and self.threat.lists_columns):
            name = self.region.table.names[j]
            warn(IdleThreatWarning(f"Within the domain, the threat cannot move column {name!r} across any split."))

    @cached_property
    def conditions(self) -> Sequence[Term]:  # type: ignore[override]
        return self.threat.row_facts(self.region.table).of_moves

    def limit(self, allowed: AllowedMoves) -> AllowedMoves:
        own = self.threat.allowed_moves(self.region.table.take(slice(1)))
        return allowed._replace(budget=own.budget, max_changes=own.max_changes, is_summed=own.is_summed)

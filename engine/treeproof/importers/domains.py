"""The first step of a claim about all inputs: convert each model so that its trees hold throughout a domain."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from treeproof.importers.checking.agreement import check_every_split
from treeproof.importers.checking.widening import MAX_LISTED, mark_huge_values, widened
from treeproof.importers.committees.members import in_common, on_common_columns
from treeproof.importers.imported import ImportedEnsemble
from treeproof.importers.prepare import original_proba, prepare_rows
from treeproof.model.ensemble import Ensemble
from treeproof.model.trees import Trees
from treeproof.tables.grids import LIMIT
from treeproof.tables.table import Table
from treeproof.threats import Threat
from treeproof.threats.domains.domain import Domain
from treeproof.threats.domains.region import Region
from treeproof.threats.domains.spans import free_choice
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.types import Model

N_COMPARED = 1000  # real rows that the model is asked about at first. `check_every_split` covers the rest.


class Subject(NamedTuple):
    """A model that a claim is about. Where two are compared, their `trees` read one table with all columns."""

    ensemble: Ensemble
    table: Table  # as the ensemble itself reads the rows
    trees: Trees
    assumption: str  # why nothing can be proved of it, if so

    def own_proba(self, rows: Table) -> np.ndarray:
        """What the user's own model gives some rows of the common table. It is refused if the trees say otherwise."""
        if rows.columns is not self.table.columns:
            values = rows.values[:, at := _places(self.table, rows)]
            for k, j in enumerate(at):
                if (categories := rows.columns[j].categories) is not None:
                    own = self.table.columns[k]
                    codes = [float(c) if own.categories is None else own.codes[c] for c in categories]
                    values[:, k] = np.append(codes, np.nan)[np.nan_to_num(values[:, k], nan=-1).astype(int)]
            rows = self.table.take(rows.rows).moved(values)
        # A step may guess a column's type from its cells, and so read a column of blanks alone in another way.
        is_blank = np.isnan(rows.values).all(axis=0)
        beside = self.table.take(np.unique(np.isnan(self.table.values[:, is_blank]).argmin(axis=0)))
        return original_proba(self.ensemble, self.table.stacked([rows, beside]) if len(beside) else rows)[: len(rows)]

    def check_every_split(self) -> None:
        if isinstance(self.ensemble, ImportedEnsemble):
            check_every_split(self.ensemble, self.table)


def read_for_domain(
    models: Sequence[Model], domain: Domain, threat: Threat, varied: Sequence[Hashable], as_values: bool
) -> tuple[list[Subject], Region]:
    """The models, and the domain in their terms. The claim changes the `varied` columns, or those of the threat."""
    subjects = [_read(model, _Anywhere(domain, threat, tuple(varied)), as_values) for model in models]
    table = subjects[0].table
    if len(subjects) > 1:
        readings = dict[int, list[Any]]()
        for subject in subjects:
            for origin, column in zip(subject.table.origin.tolist(), subject.table.columns, strict=True):
                readings.setdefault(origin, []).append(column)
        columns = [in_common(table.source.names[origin], own) for origin, own in readings.items()]
        table = Table.of(table.source, columns, at=list(readings))
        subjects = [
            s._replace(trees=on_common_columns(s.trees, s.table.columns, _places(s.table, table), table.columns))
            for s in subjects
        ]
    region = domain.on(table, threat.row_facts(table))
    for subject in subjects:
        region = region.taken_by(subject.trees)
    return subjects, region


def widened_for(
    domain: Domain, threat: Threat, ensemble: ImportedEnsemble, convert: Callable[[Any], Any]
) -> ImportedEnsemble:
    """As `widened`, for all the values of a domain."""
    anywhere = _Anywhere(domain, threat, ())
    table = ensemble.read(domain.X, anywhere.names)
    return widened(ensemble, table, anywhere.naming(table), convert)[0]


def _places(own: Table, common: Table) -> np.ndarray:
    place = {origin: j for j, origin in enumerate(common.origin.tolist())}
    return np.array([place[origin] for origin in own.origin.tolist()])


def _read(model: Model, anywhere: _Anywhere, as_values: bool) -> Subject:
    # Which columns hold categories, and so which of those to ask for, is known only once the model has been read.
    ensemble, _ = prepare_rows(model, X := anywhere.domain.X, anywhere, proof=False, as_values=as_values)
    anywhere = anywhere.naming(ensemble.read(X, anywhere.names))
    ensemble, table = prepare_rows(ensemble, X, anywhere, n_compared=N_COMPARED)
    region, row = anywhere.region(table), table.take(slice(1))
    reasons = [ensemble.unchecked_assumption, *(_why_held(region, j) for j in range(len(table.columns)))]
    reasons += [mark_huge_values(ensemble, row, _moves(region, row)).reasons()[0]]
    for j in region.formulas.reads:
        if region.spans[j].has_range and max(-region.spans[j].low, region.spans[j].high) > LIMIT:
            reasons.append(f"A formula reads column {table.names[j]!r}, and is followed only up to ±{LIMIT:g}.")
    return Subject(ensemble, table, ensemble.trees, next(filter(None, reasons), ""))


def _why_held(region: Region, j: int) -> str:
    """Why the trees hold only for the values that the table has in a column, if so."""
    column, name = region.table.columns[j], region.table.names[j]
    if column.mixed_by:
        return f"{column.mixed_by}, so column {name!r} was tried only as the table's rows have it."
    if column.is_listed and region.spans[j].size(region.table.grid[j]) > MAX_LISTED:
        return (
            f"Column {name!r} goes through a step that is not known to be monotone, so only the table's own values "
            f"were tried. To prove something, give it at most {MAX_LISTED:,} whole numbers or `values` in the domain."
        )
    return ""


def _moves(region: Region, table: Table) -> AllowedMoves:
    """Each row may take every number that can be tried."""
    low, high, choices = table.values.copy(), table.values.copy(), []
    for j, span in enumerate(region.spans):
        if table.is_quantity[j] and not _why_held(region, j):
            low[:, j], high[:, j] = span.low, span.high
            choices += [free_choice(table, j, span.points)] if table.columns[j].is_listed else []
    return AllowedMoves(low, high, np.ones(len(table.columns)), choices=choices)


@dataclass(frozen=True)
class _Anywhere(Threat):
    """A domain as the threat that `prepare_rows` needs, in order to convert a model for all values within reach."""

    domain: Domain
    threat: Threat
    varied: tuple[Hashable, ...]
    named: tuple[tuple[Hashable, Any], ...] = ()
    labels: None = None

    def naming(self, table: Table) -> _Anywhere:
        named = (*self.domain.categories(table), *self.threat.categories())
        return _Anywhere(self.domain, self.threat, self.varied, named)

    def region(self, table: Table) -> Region:
        return self.domain.on(table, self.threat.row_facts(table))

    @property
    def names(self) -> Sequence[Hashable]:
        return [*self.domain.names, *self.threat.names, *self.varied]

    def categories(self) -> Iterable[tuple[Hashable, Any]]:
        return self.named

    def check(self, table: Table) -> None:
        self.threat.check(table)

    def derived_columns(self, table: Table) -> list[int]:
        return list(self.region(table).derived)

    def movable(self, table: Table) -> np.ndarray:
        """A column that a step mixes with others is held still, unless the claim is about it, and is then refused."""
        is_needed = self.threat.movable(table) | [str(name) in map(str, self.varied) for name in table.names]
        is_needed[self.derived_columns(table)] = True
        return np.asarray(is_needed | [not column.mixed_by for column in table.columns])

    def allowed_moves(self, table: Table, timeout: float = math.inf) -> AllowedMoves:
        return _moves(self.region(table), table)

    def _scaled(self, factor: float) -> Self:
        raise TypeError("A domain has no size to scale.")

    def describe(self, table: Table) -> list[str]:
        return ["may take any value of the domain"]

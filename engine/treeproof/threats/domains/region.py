"""A domain as one table's columns have it: a span for each, and the formulas between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from treeproof.model.formulas import terms
from treeproof.model.formulas.made import Formulas, made_feature
from treeproof.model.formulas.program import substituted
from treeproof.model.formulas.terms import Term
from treeproof.model.splits import with_formulas
from treeproof.model.trees import Trees
from treeproof.tables.table import Table
from treeproof.threats.domains.spans import EVERYTHING, Span, free_choice
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.ties.gathering import some_point


@dataclass(frozen=True, eq=False)
class Region:
    """The `derived` columns and the `conditions` read only columns that are not derived."""

    table: Table
    spans: tuple[Span, ...]
    derived: Mapping[int, Term]
    conditions: tuple[Term, ...]

    @classmethod
    def of(cls, table: Table, spans: Sequence[Span], derived: Mapping[int, Term], conditions: Sequence[Term]) -> Self:
        """Here the formulas may still read derived columns, whose own limits become conditions too."""
        region = cls(table, tuple(spans), derived, ())
        for _ in derived:  # each round resolves one more level
            resolved = substituted(list(region.derived.values()), region.leaf)
            region = replace(region, derived=dict(zip(derived, resolved, strict=True)))
            if not derived.keys() & set(Formulas.of(resolved, []).reads):
                break
        else:
            if derived:
                raise ValueError("A derived column follows from itself, by the formulas of the domain and the threat.")
        limits = []
        for j, term in region.derived.items():
            if barred := [*table.columns[j].excluded, *(() if spans[j] is EVERYTHING else spans[j].outside())]:
                limits.append(terms.negated(terms.is_within(term, *np.sort(np.transpose(barred)))))
            limits += [terms.negated(terms.call("isnan", term))] * (not spans[j].has_blank)
        return region.requiring([*conditions, *limits])

    def leaf(self, term: Term) -> Term:
        """What stands for a column in a formula."""
        return self.derived.get(term.data, term)

    def requiring(self, conditions: Sequence[Term]) -> Self:
        return replace(self, conditions=(*self.conditions, *substituted(conditions, self.leaf)))

    def taken_by(self, trees: Trees) -> Self:
        """Without the rows that a model's own steps refuse."""
        return self.requiring(trees.formulas.terms()[1]) if trees.formulas else self

    def with_span(self, j: int, span: Span) -> Self:
        return replace(self, spans=(*self.spans[:j], span, *self.spans[j + 1 :]))

    @cached_property
    def free(self) -> dict[int, Span]:
        """The spans of the columns that are not derived."""
        return {j: span for j, span in enumerate(self.spans) if j not in self.derived}

    @cached_property
    def formulas(self) -> Formulas:
        return Formulas.of(list(self.derived.values()), self.conditions)

    def completed(self, values: np.ndarray) -> np.ndarray:
        """Rows with their derived columns worked out."""
        if self.derived:
            values = values.copy()
            values[:, list(self.derived)] = self.formulas.extended(values)[:, values.shape[1] :]
        return values

    def contains(self, values: np.ndarray) -> np.ndarray:
        is_in = ~self.table.is_excluded(values).any(axis=1)
        for j, span in self.free.items():
            is_in &= span.holds(values[:, j])
        return np.asarray(is_in & self.formulas.accepts(values) if self.conditions else is_in)

    def members(self) -> Table:
        """The table's rows that are in the region, or else made-up ones. An empty region is an error."""
        table, values = self.table, self.table.values.copy()
        if (is_in := self.contains(values)).any():
            return table.take(np.flatnonzero(is_in))
        for j, span in self.free.items():
            values[:, j] = span.nearest(values[:, j])
        if (is_in := self.contains(values := self.completed(values))).any():
            return table.take(np.flatnonzero(is_in)).moved(values[is_in])
        point, is_ruled_out = self._some_row(start := table.take(slice(1)).moved(values[:1]))
        if not self.contains(point)[0]:
            raise ValueError(
                "The domain is empty: no row within its limits meets its conditions, and is taken by the model."
                if is_ruled_out
                else "The domain may be empty: no row was found that meets all of its conditions. Add one to the table."
            )
        return start.moved(point)

    def pins(self, columns: Sequence[int]) -> bool:
        """Whether the conditions surely leave no two rows that differ in these columns alone."""
        if not set(columns) <= set(Formulas.of([], self.conditions).reads):
            return False
        width = len(self.spans)
        copy = {j: width + k for k, j in enumerate(columns)}
        again = substituted(self.conditions, lambda term: replace(term, data=copy.get(term.data, term.data)))
        filled = {j: terms.call("fill", terms.column(j), np.inf) for j in (*copy, *copy.values())}
        differs = terms.any_of([terms.call("not_equal", filled[j], filled[k]) for j, k in copy.items()])
        start, spans = self.members().take(slice(1)).of_columns([*range(width), *copy]), self.spans
        pairs = Region(start, (*spans, *(spans[j] for j in copy)), {}, (*self.conditions, *again, differs))
        return pairs._some_row(start)[1]

    def _some_row(self, start: Table) -> tuple[np.ndarray, bool]:
        """A row that meets the conditions, or else the start, and whether there surely is none."""
        low, high, choices = start.values.copy(), start.values.copy(), []
        for j in self.formulas.reads:
            low[:, j], high[:, j] = self.spans[j].low, self.spans[j].high
            choices.append(free_choice(start, j, self.spans[j].points))
        allowed = AllowedMoves(low, high, np.full(len(self.spans), np.inf), choices=choices)
        point, is_ruled_out = some_point(allowed, start, self.formulas) if choices else (start.values, True)
        return self.completed(point), is_ruled_out

    def folded(self, trees: Trees) -> Trees:
        """The trees, which now make the derived columns themselves, and take only rows that meet the conditions."""
        if not (self.derived or self.conditions):
            return trees
        nodes, made = trees.nodes.copy(), trees.formulas.terms(self.leaf)[0] if trees.formulas else []
        for j, term in self.derived.items():
            at = np.flatnonzero(nodes["feature"] == j)
            # A made column is a number, so each set of categories gets one of its own: whether the row goes right.
            subsets, which = np.unique(nodes["subset"][at], return_inverse=True)
            nodes["feature"][at] = made_feature(len(made) + which)
            nodes["threshold"][at[nodes["subset"][at] >= 0]], nodes["subset"][at] = 0.5, -1
            made += [term if k < 0 else terms.by_code(term, ~trees.sets[k]) for k in subsets]
        return with_formulas(trees._replace(nodes=nodes), made, self.conditions)

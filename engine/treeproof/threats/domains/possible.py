"""What is known of a pair before its trees are merged: each column's values, and how its copy is tied to it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from treeproof.model.differences import GUARD, KNOWN, Possible, place_of
from treeproof.model.formulas.directions import trends
from treeproof.model.formulas.made import made_feature
from treeproof.model.formulas.program import flattened, substituted
from treeproof.model.trees import Trees
from treeproof.tables.grids import FLOAT64, WHOLE, next_above
from treeproof.threats.domains.layout import PairLayout


def possible(layout: PairLayout, trees: Trees) -> Possible:
    """What is known beforehand of the values that these trees will meet."""
    table, region = layout.table, layout.relation.region
    known = np.zeros(len(table.columns) + len(trees.formulas.outputs if trees.formulas else ()), KNOWN)
    known["low"], known["high"], known["has_blank"], codes = -np.inf, np.inf, True, list[float]()
    for j, span in region.free.items():
        numbers = np.append(span.without_blank().points, [span.low, span.high] * span.has_range)
        for place in {j, layout.second[j]}:
            if table.columns[j].categories is None:
                ends = numbers.min(initial=np.inf), numbers.max(initial=-np.inf)
                known[place] = (*ends, 0, 0, span.has_blank, table.grid[j] == WHOLE)
            else:
                known[place] = np.inf, -np.inf, len(codes), len(codes) + len(numbers), span.has_blank, False
                codes += numbers.tolist()
    return Possible(known, np.array(codes), _guards(layout, trees, known))


def _guards(layout: PairLayout, trees: Trees, known: np.ndarray) -> np.ndarray:
    guards, threshold = np.zeros(len(trees.nodes), GUARD), trees.nodes["threshold"]
    column, guards["partner"] = place_of(trees.nodes["feature"], len(known)), -1

    def tie(own: int, partner: int, together: bool, ends: Callable[[np.ndarray], tuple[Any, Any]]) -> None:
        at = np.flatnonzero(column == own)
        guards["partner"][at], guards["together"][at] = partner, together
        guards["left"][at], guards["right"][at] = ends(threshold[at])

    for lower, higher in _in_order(layout, trees, known):
        tie(higher, lower, True, lambda cuts: (cuts, -np.inf))
        tie(lower, higher, True, lambda cuts: (np.inf, next_above(cuts, FLOAT64)))
    for j in (j for j in layout.copy.keys() & layout.steps.keys() if layout.table.columns[j].categories is None):
        steps = layout.steps[j]
        start, end, together = *map(steps.class_ends, steps[:2]), (np.isnan(steps.start) == np.isnan(steps.end)).all()
        tie(j, layout.copy[j], together, partial(_partner_ends, own=start, partner=end))
        tie(layout.copy[j], j, together, partial(_partner_ends, own=end, partner=start))
    return guards


def _in_order(layout: PairLayout, trees: Trees, known: np.ndarray) -> Iterator[tuple[int, int]]:
    """Pairs of places whose second is never the lower: a rising column's, and those of its formulas."""
    made = trees.formulas.terms()[0] if trees.formulas else []
    copies = substituted(made, lambda term: replace(term, data=layout.copy.get(term.data, term.data)))
    program, places = flattened([*made, *copies])
    made_at = {place: int(place_of(made_feature(k), len(known))) for k, place in enumerate(places[: len(made)])}
    ranges = {j: (own["low"], own["high"]) for j, own in enumerate(known) if own["low"] <= own["high"]}
    for j in (j for j in layout.relation.rising if j in layout.copy):
        yield j, layout.copy[j]
        found = trends(program, ranges, j)
        for own, copy in zip(places[: len(made)], places[len(made) :], strict=True):
            if found[own].way and copy in made_at:
                yield (made_at[own], made_at[copy]) if found[own].way == 1 else (made_at[copy], made_at[own])


def _partner_ends(
    thresholds: np.ndarray, own: tuple[np.ndarray, np.ndarray], partner: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The most that the partner can be where a column is at most each threshold, and the least where it is above."""
    by_low, by_high = np.argsort(own[0]), np.argsort(-own[1])  # a blank comes last in both
    most = np.fmax.accumulate(np.append(-np.inf, partner[1][by_low]))
    least = np.fmin.accumulate(np.append(np.inf, partner[0][by_high]))
    n_left = np.searchsorted(own[0][by_low], thresholds, "right")
    n_right = np.searchsorted(-own[1][by_high], -next_above(thresholds, FLOAT64), "right")
    return most[n_left], least[n_right]

"""One score at the first row of a pair, against another at the second: the trees to search, and the judge of a pair."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from treeproof.exact.driver.tasks import HEAD_LEAD
from treeproof.exact.pairs.claims import Band, Demand
from treeproof.exact.pairs.scores import MARGIN, NO_MODEL, Score
from treeproof.importers.committees.heads import HeadBuilder
from treeproof.model.differences import chosen_trees, differences
from treeproof.model.ensemble import Ensemble
from treeproof.model.formulas.terms import Term
from treeproof.model.splits import on_columns, with_formulas
from treeproof.model.trees import SHARE, Trees, differ_by_rounding, rounding_error
from treeproof.tables.table import Table
from treeproof.threats.domains.layout import PairLayout
from treeproof.threats.domains.possible import possible
from treeproof.threats.domains.relations import Relation


class Comparison:
    """A pair's *fall* is the first row's score less the second's, times a sign. The claim is about all `signs`."""

    def __init__(self, first: Score, second: Score, relation: Relation, signs: Sequence[int]) -> None:
        self.first, self.second, self.relation, self.signs = first, second, relation, signs
        self.is_linear = first.is_linear and second.is_linear
        self.scale = max(first.scale, second.scale) if self.is_linear else 1.0
        self.rows = relation.region.members()
        self.layout = PairLayout(relation, self.rows.take(slice(1)), first.ensemble)
        ours, theirs = (_times(score.signed, score.scale / self.scale) for score in (first, second))
        self._both = side_by_side([ours, on_columns(theirs, self.layout.second)])
        self._possible, n = possible(self.layout, self._both), len(ours.roots)
        trees, is_merged = self._merged(np.arange(n), np.arange(n, len(self._both.roots)))
        trees = trees._replace(base=ours.base - theirs.base)
        self.conditions = [*self.layout.conditions, *self.layout.order(is_merged and self.is_linear)]
        self.difference = _conditioned(trees, self.conditions)
        # Then a fall needs some tree to fall, since rounding never reverses the order of two numbers.
        self.goes_by_trees = is_merged and first.rounds_like(second)
        self.is_exact = first.is_exact and second.is_exact and first.rounds_like(second)
        self.rounding = first.rounding + second.rounding + self.scale * rounding_error(trees) if self.is_linear else 0.0

    def _merged(self, first: np.ndarray, second: np.ndarray) -> tuple[Trees, bool]:
        trees, is_merged = differences(self._both, first.tolist(), second.tolist(), self._possible)
        return trees._replace(base=np.zeros(2), head=None, link=SHARE), is_merged

    def parts(self, sign: int) -> list[tuple[float, Trees]]:
        """For a score that is no sum, each of its sums' falls, with the most that the score falls for each unit of it.

        There are none if the head has a curve without a steepest slope, or if two models have different heads.
        """
        score, found = self.first, []
        if self.is_linear or score.rounding == np.inf or not score.rounds_like(self.second):
            return []
        for own, slope in sorted(set(zip(score.sums.tolist(), score.slopes.tolist(), strict=True))):
            which = np.flatnonzero((score.sums == own) & (score.slopes == slope))
            trees, is_merged = self._merged(which, which + len(score.sums))
            conditions = [*self.layout.conditions, *self.layout.order(is_merged)]
            found.append((abs(slope), _times(_conditioned(trees, conditions), sign)))
        return found

    def ensemble(self, trees: Trees) -> Ensemble:
        return Ensemble(trees, self.layout.table.columns, np.arange(trees.n_scores))

    def can_fall(self, sign: int) -> bool:
        """False if no single tree can fall, which proves at once that the score cannot."""
        return not self.goes_by_trees or bool((sign * self.difference.value > 0).any())

    def is_rounding(self, lower: float, upper: float) -> bool:
        """Whether only the library's rounding sets two falls apart."""
        if self.is_linear:
            return upper - lower <= 3 * self.rounding
        return any(differ_by_rounding(score.ensemble.trees, np.array(lower), np.array(upper)) for score in self.scores)

    def least_fall(self, demand: Demand, is_clear: bool) -> float:
        """What the trees' fall exceeds in every pair that breaks the claim, or else in one that clearly does."""
        low, high = self._band_in_scores(demand.band, is_clear) if demand.band else (0.0, 0.0)
        doubt = self._doubt(is_clear) * (not self.is_exact or demand.tolerance > 0)
        return max(demand.tolerance + doubt, (high - low) * (1 - 1e-12) if high > low else -np.inf)

    def _doubt(self, is_clear: bool) -> float:
        """How much more to ask of a score, or less. A head that is not linear allows for its own rounding."""
        return (self.rounding if is_clear else -self.rounding) if self.is_linear else HEAD_LEAD * is_clear

    def _band_in_scores(self, band: Band, is_clear: bool) -> Band:
        error = (2 if is_clear else -2) * max(self.first.error, self.second.error) * (self.first.rate is not None)
        doubt = self._doubt(is_clear)
        return self.first.score_at(band[0] - error) - doubt, self.first.score_at(band[1] + error) + doubt

    def falls(self, sign: int) -> Trees:
        """Trees whose score 1 is the fall. A linear one is in units of `scale`, give or take `rounding`."""
        if self.is_linear:
            return _times(self.difference, sign)
        return self._under_head(sign, None, lambda builder, high, low, fall: [fall])

    def breaks(self, sign: int, demand: Demand, is_clear: bool) -> Trees:
        """Trees whose first score beats all others wherever a pair may break the claim, or clearly does."""
        least, band = self.least_fall(demand, is_clear), demand.band
        # Some tree has to fall. Without that condition, all the pairs whose scores are equal would be in doubt.
        counts = not is_clear and self.goes_by_trees and least < (0 if self.is_linear else HEAD_LEAD)

        def shortfalls(builder: HeadBuilder, high: int, low: int, fall: int) -> list[int]:
            found = [builder.unit([(fall, -1)], bias=np.nextafter(least, np.inf) if least else 1e-300)]
            if band is not None:
                at_most, at_least = self._band_in_scores(band, is_clear)
                found += [builder.unit([(high, -1)], bias=at_least), builder.unit([(low, 1)], bias=-at_most)]
            if counts:
                falling = self.difference._replace(value=1.0 * (sign * self.difference.value > 0), base=np.zeros(2))
                falling = chosen_trees(falling, np.flatnonzero(np.maximum.reduceat(falling.value[:, 0], falling.roots)))
                found.append(builder.unit([(builder.member(falling, NO_MODEL).scores[1], -1)], bias=0.5))
            return found

        return self._under_head(sign, band, shortfalls)

    def _under_head(
        self, sign: int, band: Band | None, outputs: Callable[[HeadBuilder, int, int, int], list[int]]
    ) -> Trees:
        """A head over the score that is to be the higher, the other one, and the fall. Its first output is 0."""
        builder = HeadBuilder()

        def score(trees: Trees, factor: float = 1.0) -> int:
            return builder.unit([(builder.member(trees, NO_MODEL).scores[1], factor)])

        if self.is_linear:
            change = score(self.difference, self.scale)
            first = score(self.first.signed, self.first.scale) if band else change
            second, fall = builder.unit([(first, 1), (change, -1)]), builder.unit([(change, sign)])
        else:
            first = score(self.first.ensemble.trees)
            second = score(on_columns(self.second.ensemble.trees, self.layout.second))
            fall = builder.unit([(first, sign), (second, -sign)])
        high, low = (first, second)[::sign]
        return _conditioned(builder.trees(outputs(builder, high, low, fall), is_value=True), self.conditions)

    def judge(
        self, pairs: np.ndarray, sign: int, demand: Demand, asks_model: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """For pairs as (2, pairs, columns): the fall of each, and by how much it clears the band, if there is one.

        The fall is 0 for one that is no pair of the relation, or that does not cross the band. With `asks_model`, both
        have to hold by the user's own model too.
        """
        scores = np.array([score.at(rows) for score, rows in zip(self.scores, pairs, strict=True)])
        fall, levels = np.nan_to_num(sign * (scores[0] - scores[1])).clip(0), self.first.level(scores)
        region = self.relation.region
        fall *= region.contains(pairs[0]) & region.contains(pairs[1])
        if len(at := np.flatnonzero(fall)):
            fall[at] *= self.relation.allows(*pairs[:, at])
        if asks_model and len(at := np.flatnonzero(fall)):
            for k, score in enumerate(self.scores):
                levels[k, at] = score.subject.own_proba(self.as_table(pairs[k, at]))[:, score.k]
            if self.first.kind != MARGIN:  # a margin has been compared through its probability
                fall = np.minimum(fall, np.nan_to_num(sign * (levels[0] - levels[1])).clip(0))
        if demand.band is None:
            return fall, np.zeros(len(fall))
        high, low = levels[::sign]
        clearance = np.minimum(high - demand.band[1], demand.band[0] - low)
        return fall * ((clearance >= 0) & (high > low)), clearance

    @property
    def scores(self) -> tuple[Score, Score]:
        return self.first, self.second

    def as_table(self, values: np.ndarray, row: int = 0) -> Table:
        """Encoded rows in the user's dtypes, with all other columns as one of the `rows` has them."""
        return self.rows.take(np.full(len(values), row)).moved(values)

    @cached_property
    def splits(self) -> Ensemble:
        """An ensemble on the region's own columns that has the splits of both scores."""
        trees = self.first.signed if self.first is self.second else side_by_side([s.signed for s in self.scores])
        return Ensemble(trees, self.rows.columns, np.empty(0))


def side_by_side(parts: Sequence[Trees]) -> Trees:
    """All their trees in one set of arrays, in which equal made columns are one."""
    builder = HeadBuilder()
    return builder.trees([builder.member(trees, NO_MODEL).scores[1] for trees in parts])


def _conditioned(trees: Trees, conditions: Sequence[Term]) -> Trees:
    made, own = trees.formulas.terms() if trees.formulas else ([], [])
    return with_formulas(trees, made, [*own, *conditions])


def _times(trees: Trees, factor: float) -> Trees:
    return trees._replace(value=trees.value * factor, base=trees.base * factor)

"""The raw score that a claim is about, for one class of one model, and the trees that add up to it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from treeproof._support.validation import require
from treeproof.exact.pairs.claims import Claim
from treeproof.importers.committees.heads import HeadBuilder, Member
from treeproof.importers.domains import Subject
from treeproof.importers.predictor import Predictor
from treeproof.model import links
from treeproof.model.cutoffs import binary_proba, linked_proba
from treeproof.model.differences import chosen_trees
from treeproof.model.ensemble import Ensemble
from treeproof.model.head import KNOTS, LINE, SIGMOID, score_ranges
from treeproof.model.trees import (
    COUNTS,
    LEAF,
    LOGISTIC,
    ONE_SCORE,
    ONE_VS_ALL,
    SHARE,
    SOFTMAX,
    VALUE,
    Trees,
    adds_exactly,
    largest_sums,
)
from treeproof.threats.domains.region import Region

MARGIN, PROBABILITY, VOTES, PREDICTION = "margin", "probability", "share of the votes", "prediction"
# A head follows these links of a regressor. Any other, such as the inverse of a transformed target, is sampled.
FOLLOWED, N_SAMPLES = (links.identity, links.exponential, links.softplus, links.sigmoid, links.step), 2**16
STEEPEST = {LINE: 1.0, SIGMOID: 0.25}  # the slopes of the curves that have a limit
NO_MODEL = Predictor(None, np.empty(0), (), True)  # for trees of our own, which have no link but that of `Trees`


def common_kind(subjects: Sequence[Subject], claim: Claim, has_label: bool) -> str:
    """What a violation is measured in. The probability serves where the margins do not say what is asked."""
    kinds, rates, band = {_kind_of(s) for s in subjects}, {_rate_of(s) for s in subjects}, claim.demand.band
    first, second = (subject.ensemble.classes_.tolist() for subject in (subjects[0], subjects[-1]))
    if len(first) != len(second) or any(label not in second for label in first):
        told = (f"has the classes {classes}" if classes else "is a regressor" for classes in (first, second))
        raise ValueError("The model {}, and the one that it should match {}.".format(*told))
    if band and kinds != {PREDICTION}:
        require(0 <= band[0] <= band[1] <= 1, "For a classifier, between should be two probabilities from 0 to 1", band)
    is_one_of_many = len(first) > 2 and (claim.is_one_sided or has_label)
    is_unclear = len(rates) > 1 or is_one_of_many or (band is not None and None in rates)
    return PROBABILITY if len(kinds) > 1 or (kinds == {MARGIN} and is_unclear) else kinds.pop()


def _kind_of(subject: Subject) -> str:
    """What a model's raw score is."""
    trees, link = subject.trees, _predictor(subject).link
    if trees.link in (VALUE, COUNTS):
        return PREDICTION if trees.link == VALUE else VOTES
    is_booster = trees.head is None and trees.link in (LOGISTIC, SOFTMAX, ONE_VS_ALL) and link is not links.identity
    return MARGIN if is_booster else PROBABILITY


def _rate_of(subject: Subject) -> float | None:
    """The log-odds in one unit of a booster's margin, or None if a class's margin does not give its probability so."""
    trees = subject.trees
    if trees.n_scores > 2 or (trees.link == ONE_VS_ALL) or _predictor(subject).link is links.step:
        return None
    return float(trees.slope / trees.divisor / _factor(subject))


def _predictor(subject: Subject) -> Predictor:
    return getattr(subject.ensemble, "predictor", NO_MODEL)


def _factor(subject: Subject) -> float:
    """The margin in one unit of the trees' sum."""
    trees, margin = subject.trees, _predictor(subject).margin
    return float(margin(trees, np.ones(1))[0]) if margin and trees.link in ONE_SCORE else 1 / trees.divisor


class Score:
    """Class k's score, as score 1 of `ensemble`. That adds as the library does, and has one value in each leaf.

    If its head is linear, the score is `scale` times the one sum of `signed`, give or take `rounding`. Otherwise
    `signed` only has each leaf with the sign of its effect, and has a tree twice if that can go either way.
    """

    def __init__(self, subject: Subject, region: Region, k: int, kind: str) -> None:
        self.subject, self.k, self.kind, builder = subject, k, kind, HeadBuilder()
        self._own = Ensemble(region.folded(subject.trees), region.table.columns, np.empty(0))
        member = builder.member(self._own.trees, _predictor(subject))
        self._is_sampled = kind == PREDICTION and member.predictor.link not in FOLLOWED
        self.error, self.rate = member.error, _rate_of(subject) if kind == MARGIN else None
        trees = builder.trees([self._value(builder, member)], is_value=True)
        rises, falls, self.is_linear = _traced(trees)
        trees = _one_value_each(trees, is_used := rises + falls > 0)
        self.ensemble, sums = Ensemble(trees, region.table.columns, np.empty(0)), trees.output
        if self.is_linear:
            which, slopes = np.arange(len(sums)), rises[sums] - falls[sums]
        else:
            up, down = np.flatnonzero((rises[sums] > 0) | (falls[sums] == 0)), np.flatnonzero(falls[sums])
            which, slopes = np.append(up, down), np.append(rises[sums[up]], -falls[sums[down]])
        self.scale = (float(abs(slopes).max()) or 1.0) if self.is_linear else 1.0
        signed, factors = chosen_trees(trees, which), slopes / self.scale if self.is_linear else np.sign(slopes)
        offset = score_ranges(trees.head, trees.base[None], False)[0, 0, 1] / self.scale  # type: ignore[arg-type]
        value = signed.value * np.repeat(factors, np.diff(signed.roots, append=len(signed.nodes)))[:, None]
        base, output = np.array([0.0, offset]), np.ones(len(which), np.int64)
        self.signed = signed._replace(value=value, output=output, base=base, link=SHARE, head=None)
        self.sums, self.slopes = sums[which], slopes  # of each of those trees
        self.rounding = _rounding(trees, is_used) if np.isfinite(rises + falls).all() else np.inf
        # Whole votes add up alike in any order, so two rows with equal sums have equal scores.
        is_small = largest_sums(trees)[-1] < 2**13 and is_used[: len(trees.base)].sum() == 1
        leaves = np.append(trees.value[trees.nodes["feature"] == LEAF], trees.base)
        self.is_exact = self.is_linear and is_small and adds_exactly(leaves)

    def _value(self, builder: HeadBuilder, member: Member) -> int:
        trees, scores = member.trees, member.scores
        if self.kind == VOTES:
            total = score_ranges(trees.head, trees.base[None], False)[0].sum()  # type: ignore[arg-type]
            return builder.unit([(scores[self.k], 1)], divisor=total)
        if self._is_sampled:
            return _sampled_link(builder, member)
        if self.kind != MARGIN:
            return builder.proba(member)[self.k]
        factor = _factor(self.subject)
        if trees.link in ONE_SCORE:
            return builder.unit([(scores[1], factor if self.k else -factor)])
        against = [(scores[1 - self.k], -factor)] * (len(scores) == 2 and trees.link == SOFTMAX)
        return builder.unit([(scores[self.k], factor), *against])

    @cached_property
    def searched(self) -> Trees:
        """Trees whose score 1 rises with this one."""
        return self.signed if self.is_linear else self.ensemble.trees

    def at(self, values: np.ndarray) -> np.ndarray:
        """The score of each encoded row, or NaN if the trees do not hold for it."""
        formulas, scores = self.ensemble.trees.formulas, self.ensemble.scores(values)[:, 1]
        if self._is_sampled:
            scores = linked_proba(self._own.trees, _predictor(self.subject).link, self._own.scores(values))[:, 1]
        return np.where(formulas.accepts(values), scores, np.nan) if formulas else scores

    def level(self, scores: np.ndarray) -> np.ndarray:
        """Scores in the terms of a band, which for a margin is the probability."""
        return scores if self.rate is None else expit(self.rate * scores)

    def score_at(self, level: float) -> float:
        return level if self.rate is None else float(logit(np.clip(level, 0, 1)).clip(-1e6, 1e6) / self.rate)

    def rounds_like(self, other: "Score") -> bool:
        """Whether equal leaves give the two an equal score, to the last bit."""
        ours, theirs = self.ensemble.trees, other.ensemble.trees
        parts = ((trees.base, trees.output, *(trees.head or ())[:-1]) for trees in (ours, theirs))
        return all(map(np.array_equal, *parts))


def _sampled_link(builder: HeadBuilder, member: Member) -> int:
    """A regressor's prediction. Its link never falls, so between two samples it lies between their values."""
    trees = member.trees
    x = np.concatenate([[-1e30], np.linspace(-1, 1, N_SAMPLES) * (largest_sums(trees)[-1] or 1), [1e30]])
    with np.errstate(over="ignore"):
        y = binary_proba(trees, member.predictor.link, x)[:, 1].astype(float).clip(-1e150, 1e150)
    knots = [*map(tuple, np.column_stack([x, y, y - abs(y) * member.error, y + abs(y) * member.error]).tolist())]
    errors = {"error": 1e300, "input_error": max(trees.tie_tolerance) * trees.divisor}  # no line joins the samples
    return builder.unit([(member.scores[1], 1)], KNOTS, knots, **errors)


def _traced(trees: Trees) -> tuple[np.ndarray, np.ndarray, bool]:
    """For each value of the head, the most that the score rises as it rises by 1, and the most that it falls.

    The last result says whether the score is linear. The one less the other is then the value's weight in it.
    """
    head, is_linear = trees.head, True
    assert head is not None
    rises, falls = slopes = np.zeros((2, len(trees.base) + len(head.units)))
    rises[head.outputs[1]] = 1
    for u, unit in reversed(list(enumerate(head.units))):
        if slopes[:, ~u].any():
            is_linear &= unit["curve"] == LINE
            own = np.multiply(
                slopes[:, ~u], STEEPEST.get(unit["curve"], np.inf), out=np.zeros(2), where=slopes[:, ~u] > 0
            )
            for source, factor in head.terms[unit["first"] : unit["stop"]].tolist():
                slopes[:, source] += own[:: 1 if factor > 0 else -1] * (abs(factor) / unit["divisor"]) if factor else 0
    return rises, falls, bool(is_linear)


def _rounding(trees: Trees, is_used: np.ndarray) -> float:
    """The most that the library's score can differ from the exact one, under a head whose slopes are all finite."""
    head, largest = trees.head, np.maximum.reduceat(abs(trees.value[:, 0]), trees.roots)
    assert head is not None
    size, error = np.zeros((2, len(is_used)))
    for c in np.flatnonzero(is_used[: len(trees.base)]):
        partial_sums = abs(trees.base[c]) + np.cumsum(np.append(0, largest[trees.output == c]))
        # Each addition is off by at most half the gap between two floats, and so is a leaf that has to be rounded.
        gaps = np.spacing((partial_sums * 1.001).astype(np.float32 if head.float32[c] else np.float64))
        size[c], error[c] = partial_sums[-1], gaps.sum(dtype=float) / 2 + partial_sums[-1] * 2.0**-24 * head.float32[c]
    for u in (u for u in range(len(head.units)) if is_used[~u]):
        unit = head.units[u]
        terms = head.terms[unit["first"] : unit["stop"]]
        factors = abs(terms["weight"]) / unit["divisor"]
        size[~u] = abs(unit["bias"]) / unit["divisor"] + factors @ size[terms["source"]]
        own = unit["input_error"] + (unit["error"] + 2.0**-50 * (len(terms) + 1)) * size[~u]
        error[~u] = factors @ error[terms["source"]] + own
        if unit["curve"] == SIGMOID:
            size[~u], error[~u] = 1, STEEPEST[SIGMOID] * error[~u] + unit["error"] + 2.0**-50
    return float(error[head.outputs[1]])


def _one_value_each(trees: Trees, is_used: np.ndarray) -> Trees:
    """A tree for each sum that a tree adds to, without the sums that are not used."""
    value, width = np.where(trees.nodes["feature"][:, None] == LEAF, trees.value, 0), trees.value.shape[1]
    adds = (np.maximum.reduceat(abs(value), trees.roots) > 0) & is_used[trees.output[:, None] + np.arange(width)]
    which, place = np.nonzero(adds) if adds.any() else np.zeros((2, 1), int)
    kept = chosen_trees(trees._replace(value=value * adds.any()), which)
    own = kept.value[np.arange(len(kept.nodes)), np.repeat(place, np.diff(kept.roots, append=len(kept.nodes)))]
    return kept._replace(value=own[:, None], output=kept.output + place, base=trees.base * is_used[: len(trees.base)])

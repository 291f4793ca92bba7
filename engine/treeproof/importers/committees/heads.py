"""Building a `Head` over the trees of several fitted models, which are called its members."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from treeproof.errors import UnsupportedModelError
from treeproof.importers.predictor import Predictor
from treeproof.model import links
from treeproof.model.formulas.terms import Term
from treeproof.model.head import EXP, KNOT, LINE, LOG, SIGMOID, STEP, TERM, UNIT, Head, no_head
from treeproof.model.splits import with_formulas
from treeproof.model.trees import (
    LEAF,
    LOGISTIC,
    MEAN,
    ONE_VS_ALL,
    SHARE,
    SHORTFALL,
    SOFTMAX,
    VALUE,
    Trees,
    pad_sets,
    rounding_error,
)

# Relative errors that cover a short formula with an exponential in it, in float32 and in float64.
SINGLE, DOUBLE = 2.0**-20, 2.0**-44
MAX_UNITS = 200_000
Terms = Iterable[tuple[int, float]]  # each has the index of one of the head's values, and a weight


class Member(NamedTuple):
    trees: Trees
    predictor: Predictor
    scores: list[int]  # the indices of its scores among the new head's values
    margins: list[int]  # and those of its `decision_function`, if it has a head that says so

    @property
    def error(self) -> float:
        """The relative rounding error of a short formula in this member's precision."""
        head = self.trees.head
        return SINGLE if (self.trees.float32 if head is None else head.float32.any()) else DOUBLE


class HeadBuilder:
    """Each method adds units, and returns their values' indices. Sum 0 has no trees, and is kept for a cut-off."""

    def __init__(self) -> None:
        self.parts: list[Trees] = []
        self.units: list[tuple] = []
        self.terms: list[tuple] = []
        self.knots: list[tuple] = []
        self.float32, self.rounding = [False], [0.0]

    def member(self, trees: Trees, predictor: Predictor) -> Member:
        """Take in a model's trees, and its own head if it has one."""
        head = trees.head or no_head(len(trees.base), trees.float32, rounding_error(trees))
        n_sums, n_units = len(self.float32), len(self.units)

        def shifted(values: np.ndarray) -> np.ndarray:
            return np.where(values >= 0, values + n_sums, values - n_units)

        units, terms = head.units.copy(), head.terms.copy()
        terms["source"] = shifted(terms["source"])
        for field in ("first", "stop"):
            units[field] += len(self.terms)
            units[f"{field}_knot"] += len(self.knots)
        for field in ("numerator", "denominator"):
            units[field] = shifted(units[field])
        self.parts.append(trees._replace(output=trees.output + n_sums))
        self.units += units.tolist()
        self.terms += terms.tolist()
        self.knots += head.knots.tolist()
        self.float32 += head.float32.tolist()
        self.rounding += head.rounding.tolist()
        return Member(trees, predictor, shifted(head.outputs).tolist(), shifted(head.margins).tolist())

    def unit(self, terms: Terms, curve: int = LINE, knots: Sequence[tuple] = (), **fields: float) -> int:
        """One unit. The `fields` are those of `UNIT`."""
        if len(self.units) >= MAX_UNITS:
            raise UnsupportedModelError(
                f"Combining this model's members takes over {MAX_UNITS:,} steps, which is the limit."
            )
        fields = {"curve": curve, "divisor": 1.0, "first": len(self.terms), "first_knot": len(self.knots), **fields}
        self.terms += terms
        self.knots += knots
        fields |= {"stop": len(self.terms), "stop_knot": len(self.knots)}
        self.units.append(tuple(fields.pop(name, 0) for name in UNIT.names or ()))
        assert not fields, f"A unit has no field {list(fields)}."
        return -len(self.units)

    def complement(self, value: int, error: float = 0.0) -> list[int]:
        """Both classes' probabilities from that of the second: 1 - p and p."""
        return [self.unit([(value, -1)], bias=1, error=error), value]

    def softmax(self, values: Sequence[int], rate: float, error: float, quotients: Sequence[dict] = ()) -> list[int]:
        """Each class's share is a sigmoid of its log-odds. `quotients` adds fields to the shares' units."""
        shares = []
        for k, own in enumerate(values):
            leads = [[(other, rate), (own, -rate)] for j, other in enumerate(values) if j != k]
            if len(leads) > 1:
                odds = [(self.unit(lead, EXP, error=error), 1.0) for lead in leads]
                leads = [[(self.unit(odds, LOG, error=error), 1.0)]]
            against, more = [(value, -weight) for value, weight in leads[0]], quotients[k] if quotients else {}
            shares.append(self.unit(against, SIGMOID, error=error, **more))
        return shares

    def normalised(self, values: Sequence[int]) -> list[int]:
        """Values of at least 0, divided by their sum. If that is 0, they all get an equal share."""
        total = self.unit([(value, 1) for value in values], error=DOUBLE * (len(values) >= 8))  # NumPy adds 8 at a time
        quotients = [{"numerator": value, "denominator": total, "if_empty": 1 / len(values)} for value in values]
        return self.softmax([self.unit([(value, 1)], LOG, error=DOUBLE) for value in values], 1, DOUBLE, quotients)

    def divided(self, member: Member) -> list[int]:
        """A member's scores over its divisor, which is the scale of its `tie_tolerance`."""
        trees = member.trees
        if trees.divisor == 1 and not any(trees.tie_tolerance):
            return member.scores
        tolerance = max(trees.tie_tolerance)
        return [self.unit([(score, 1)], divisor=trees.divisor, input_error=tolerance) for score in member.scores]

    def proba(self, member: Member) -> list[int]:
        """What a member's `predict_proba` gives. A regressor's prediction is the second."""
        trees, link, scores, error = member.trees, member.predictor.link, self.divided(member), member.error
        if link is links.identity:
            return self.complement(scores[1], error)
        if link in (links.step, links.exponential):
            return self.complement(self.unit([(scores[1], 1)], STEP if link is links.step else EXP, error=error))
        if link is links.softplus:
            odds = self.unit([(scores[1], 1)], EXP, error=error)
            return self.complement(self.unit([(odds, 1)], LOG, bias=1, error=error))
        if trees.link == LOGISTIC or link is links.sigmoid:
            return self.complement(self.unit([(scores[1], trees.slope)], SIGMOID, error=error), error)
        if trees.link == SHARE:
            return self.complement(scores[1], error)
        if trees.link == SHORTFALL:
            return self.complement(self.unit([(scores[1], -1)]), error)[::-1]
        if trees.link == SOFTMAX:
            return self.softmax(scores, trees.slope, error)
        if trees.link == ONE_VS_ALL:
            return [self.unit([(score, trees.slope)], SIGMOID, error=error) for score in scores]
        if trees.link == VALUE:
            raise UnsupportedModelError(
                f"The link of this {type(member.predictor.model).__name__} is not supported in a committee."
            )
        assert trees.link == MEAN
        return scores

    def margins(self, member: Member) -> list[int]:
        """What a member's `decision_function` gives. With two classes that is one number."""
        trees, margin = member.trees, member.predictor.margin
        if trees.head is not None:
            if not member.margins:
                raise UnsupportedModelError(
                    f"The decision_function of this {type(member.predictor.model).__name__} is not supported."
                )
            return member.margins
        factor, error = (float(margin(trees, np.ones(1))[0]), DOUBLE) if margin else (1.0, 0.0)
        scores = member.scores[len(member.scores) == 2 :]
        tolerance = max(trees.tie_tolerance) * trees.divisor
        return [self.unit([(score, factor)], error=error, input_error=tolerance) for score in scores]

    def answer(self, member: Member) -> list[int]:
        """For each class, 1 if that is the member's answer, and else 0. The first class wins a tie."""
        scores = self.divided(member)
        pairs = [(j, k) for k in range(len(scores)) for j in range(k)]
        beats = {(j, k): self.unit([(scores[k], 1), (scores[j], -1)], STEP) for j, k in pairs}  # the later one wins
        if len(scores) == 2:
            return self.complement(beats[0, 1])
        return [
            self.unit([(beats[pair], 1 if pair[1] == k else -1) for pair in pairs if k in pair], STEP, bias=0.5 - k)
            for k in range(len(scores))
        ]

    def trees(self, outputs: Sequence[int], margins: Sequence[int] = (), *, is_value: bool = False) -> Trees:
        """All the members' trees, under a head with these outputs. A regressor has only one."""
        parts, width = self.parts, max(part.value.shape[1] for part in self.parts)
        nodes = [part.nodes.copy() for part in parts]
        starts, set_starts = (
            np.cumsum([0, *sizes]) for sizes in zip(*((len(p.nodes), len(p.sets)) for p in parts), strict=True)
        )
        made, conditions = list[Term](), list[Term]()
        for own, part in zip(nodes, parts, strict=True):
            own["feature"][own["feature"] < LEAF] -= len(made)
            more = part.formulas.terms() if part.formulas else ([], [])
            made, conditions = made + more[0], conditions + more[1]
        for own, start, set_start in zip(nodes, starts, set_starts, strict=False):
            own["left"], own["right"] = own["left"] + start, own["right"] + start
            own["subset"][(own["subset"] >= 0) & (own["feature"] != LEAF)] += set_start
        # Leaves are padded with zeros to one width, so the last ones may add those to a few more sums.
        padded: Any = [np.pad(part.value, ((0, 0), (0, width - part.value.shape[1]))) for part in parts]
        head = Head(
            np.array(self.units, UNIT),
            np.array(self.terms, TERM),
            np.array(self.knots, KNOT),
            np.array([0, *outputs] if is_value else outputs, np.int64),
            np.array(margins, np.int64),
            np.pad(self.float32, (0, width - 1)),
            np.pad(self.rounding, (0, width - 1)),
        )
        trees = Trees(
            np.concatenate(nodes, dtype=nodes[0].dtype),
            np.concatenate(padded),
            pad_sets([row for part in parts for row in part.sets]),
            np.concatenate([part.roots + start for part, start in zip(parts, starts, strict=False)]),
            np.concatenate([part.output for part in parts]),
            np.concatenate([[0.0], *(part.base for part in parts), np.zeros(width - 1)]),
            link=VALUE if is_value else MEAN,
            slope=1.0,
            divisor=1.0,
            float32=False,
            head=head,
        )
        return with_formulas(trees, made, conditions) if made or conditions else trees

"""A claim and its verdict in one plain sentence."""

from collections.abc import Callable, Hashable, Sequence
from decimal import ROUND_CEILING, Context
from typing import Any, NamedTuple, Self

import numpy as np

from treeproof.exact.pairs.claims import Claim, Demand
from treeproof.exact.pairs.comparison import Comparison
from treeproof.exact.pairs.scores import MARGIN, PROBABILITY, Score


def class_in_words(label: Any) -> str:
    return repr(label) if isinstance(label, str) else f"class {label}"


def in_digits(number: float) -> str:
    """Four significant digits, with an exponent only where the number would otherwise be very long."""
    short = float(f"{number:.4g}")
    return f"{short:,.10g}" if 1e-4 <= abs(short) < 1e10 else f"{short:g}"


class Wording(NamedTuple):
    """The parts of a sentence such as "raising income never lowers the margin of 'good' by more than 0.1"."""

    clauses: Sequence[tuple[str, str]]  # each cause, and the verb for what it should not do to the score
    kind: str
    labels: Sequence[Any]  # the classes that the claim is about
    demand: Demand
    caveat: str
    titles: tuple[str, str]  # of the two rows of a pair
    whose: str  # the class that the pair shows, as the end of "the margin"

    @classmethod
    def of(cls, claim: Claim, scores: Sequence[Score], shown: Comparison, fails: bool) -> Self:
        """A claim that fails is told by the comparison that is shown, and so names only the column that breaks it."""
        ways = claim.columns
        if claim.name == "monotone" and fails:
            ways = {shown.rows.names[shown.relation.columns[0]]: shown.signs[0]}
        named = {way: " or ".join(_column(name) for name in ways if ways[name] == way) for way in ways.values()}
        clauses = {
            "monotone": [(f"raising {names}", "lower" if way > 0 else "raise") for way, names in named.items()],
            "ignores": [(f"changing only {named.get(0)}", "change")],
            "matches": [("swapping one model for the other", "change")],
            "stable": [("a move within the threat", {None: "change", 1: "raise", -1: "lower"}[claim.direction])],
        }[claim.name]
        these, them = ("that column", "it") if len(ways) == 1 else ("those columns", "them")
        caveat = f" This concerns {these} alone, and not other columns that may stand in for {them}."
        titles = ("the model", "the other model") if claim.name == "matches" else ("first row", "second row")
        classes = shown.first.subject.ensemble.classes_.tolist()
        labels = [classes[k] for k in sorted({score.k for score in scores}) if classes]
        whose = f" of {class_in_words(classes[shown.first.k])}" if classes else ""
        return cls(clauses, shown.first.kind, labels, claim.demand, caveat * (claim.name == "ignores"), titles, whose)

    def sentence(
        self, verdict: str, bounds: tuple[float, float], rows: tuple[int, int], name_of: Callable[[Any], str]
    ) -> str:
        """`bounds` are equal if they are exact. `rows` counts the real rows that are touched, and those tried."""
        (lower, upper), has_size = bounds, self.demand.band is None and bounds[1] > 0
        ends = [f"at least {in_digits(lower)}"] * (lower > 0) + [
            f"at most {_rounded_up(end)}" for end in [upper] if end < np.inf
        ]
        size = in_digits(lower) if lower == upper else " and ".join(ends)
        if verdict == "holds":
            claims = (f"{cause} never {self._effect(verb, 's', name_of)}" for cause, verb in self.clauses)
            text = f"Throughout the domain, {', and '.join(claims)}"
        else:
            text = ", or ".join(f"{cause} can {self._effect(verb, '', name_of)}" for cause, verb in self.clauses)
            text = f"{text[0].upper()}{text[1:]}" if verdict == "fails" else f"It is not known whether {text}"
        text += f": the largest such change is {size}" * (has_size and bool(size))
        if verdict == "fails" and rows[1]:
            touched = f"{rows[0]:,}" if rows[0] else "none"
            text += f"; the claim was found to break for {touched} of the {rows[1]:,} real rows that were tried"
        return f"{text}.{self.caveat}"

    def _effect(self, verb: str, ending: str, name_of: Callable[[Any], str]) -> str:
        """What a cause does to the score. The verb takes this ending."""
        (tolerance, band), labels = self.demand, self.labels
        whose = "" if not labels else f" of {name_of(labels[0])}" if len(labels) == 1 else " of a class"
        excess = f" by more than {tolerance:,.15g}" * bool(tolerance)
        if band is None:
            return f"{verb}{ending} the {self.kind}{whose}{excess}"
        low, high = (f"{end:,.15g}" for end in band)
        where = f"across {low}" if low == high else f"across the band from {low} to {high}"
        verb, kind = verb.replace("change", "move"), self.kind.replace(MARGIN, PROBABILITY)
        return f"{verb}{ending} the {kind}{whose} {where}" + f", and the {self.kind}{excess}" * bool(tolerance)


def _column(name: Hashable) -> str:
    return f"column {name}" if isinstance(name, int | np.integer) else str(name)


def _rounded_up(bound: float) -> str:
    """An upper bound in four digits, which is still one but for the last bits of a float."""
    return in_digits(float(Context(4, ROUND_CEILING).create_decimal(f"{bound:.10g}")))

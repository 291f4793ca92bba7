"""A claim and its verdict in one plain sentence."""

from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, Context
from typing import Any, NamedTuple, Self

import numpy as np

from treeproof.exact.pairs.claims import Claim, Demand
from treeproof.exact.pairs.scores import MARGIN, PROBABILITY, Score


def class_in_words(label: Any) -> str:
    return repr(label) if isinstance(label, str) else f"class {label}"


class Wording(NamedTuple):
    """The parts of a sentence such as "raising income never lowers the margin of 'good' by more than 0.1"."""

    cause: str
    verb: str
    kind: str
    labels: Sequence[Any]  # the classes that the claim is about
    demand: Demand
    caveat: str
    titles: tuple[str, str]  # of the two rows of a pair
    shown: str  # the score that the pair shows

    @classmethod
    def of(cls, claim: Claim, scores: Sequence[Score], shown: Score) -> Self:
        named = [f"column {name}" if isinstance(name, int | np.integer) else str(name) for name in claim.columns]
        ways = ["raising" if way > 0 else "lowering" for way in claim.columns.values()]
        cause = {
            "monotone": " or ".join(map("{} {}".format, ways, named)),
            "ignores": f"changing only {' or '.join(named)}",
            "matches": "swapping one model for the other",
            "stable": "a move within the threat",
        }[claim.name]
        verb = "raise" if claim.direction == 1 else "lower" if claim.is_one_sided else "change"
        these, them = ("that column", "it") if len(named) == 1 else ("those columns", "them")
        caveat = f" This concerns {these} alone, and not other columns that may stand in for {them}."
        titles = ("the model", "the other model") if claim.name == "matches" else ("first row", "second row")
        classes = shown.subject.ensemble.classes_.tolist()
        labels = [classes[k] for k in sorted({score.k for score in scores}) if classes]
        title = f"{shown.kind} of {class_in_words(classes[shown.k])}" if classes else shown.kind
        return cls(cause, verb, shown.kind, labels, claim.demand, caveat * (claim.name == "ignores"), titles, title)

    def sentence(
        self, verdict: str, bounds: tuple[float, float], rows: tuple[int, int], name_of: Callable[[Any], str]
    ) -> str:
        """`bounds` are equal if they are exact. `rows` counts the real rows that are touched, and those tried."""
        lower, upper, has_size = f"{bounds[0]:.4g}", _rounded_up(bounds[1]), self.demand.band is None
        size = lower if bounds[0] == bounds[1] else f"from {lower} to {upper}" if bounds[0] else f"at most {upper}"
        size = size if bounds[1] < np.inf else f"at least {lower}"
        if verdict == "holds":
            text = f"Throughout the domain, {self.cause} never {self._effect('s', name_of)}"
            text += f": the largest such change is {size}" * (has_size and bounds[1] > 0)
        elif verdict == "fails":
            text = f"{self.cause[0].upper()}{self.cause[1:]} can {self._effect('', name_of)}"
            text += f": the largest such change is {size}" * has_size
            if rows[1]:
                found = "though it was not found to for any" if not rows[0] else f"and it does for {rows[0]:,}"
                text += f", {found} of the {rows[1]:,} real rows that were tried"
        else:
            text = f"It is not known whether {self.cause} can {self._effect('', name_of)}"
            text += f": the largest such change is {size}" * (has_size and 0 < bounds[1] < np.inf)
        return f"{text}.{self.caveat}"

    def _effect(self, ending: str, name_of: Callable[[Any], str]) -> str:
        """What the cause does to the score. The verb takes this ending."""
        (tolerance, band), labels = self.demand, self.labels
        whose = "" if not labels else f" of {name_of(labels[0])}" if len(labels) == 1 else " of a class"
        excess = f" by more than {tolerance:g}" * bool(tolerance)
        if band is None:
            return f"{self.verb}{ending} the {self.kind}{whose}{excess}"
        where = f"across {band[0]:g}" if band[0] == band[1] else f"across the band from {band[0]:g} to {band[1]:g}"
        verb, kind = self.verb.replace("change", "move"), self.kind.replace(MARGIN, PROBABILITY)
        return f"{verb}{ending} the {kind}{whose} {where}" + f", and the {self.kind}{excess}" * bool(tolerance)


def _rounded_up(bound: float) -> str:
    """An upper bound in four digits, which is still one."""
    return f"{float(Context(4, ROUND_CEILING).create_decimal(repr(float(bound)))):.4g}"

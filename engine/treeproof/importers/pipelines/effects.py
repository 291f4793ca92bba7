"""What a preprocessing step does to one column. This is all that has to be known of a step, besides its `transform`.

A step is described by its outputs. Each is a function of one input, in the same row. Between the `breaks`, that
function is one of the kinds below. Nothing here comes from trying values: it is what the step's own code shows.

An output may also read several inputs. Unless those stay, it needs a formula, and so do the steps before it.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from treeproof.errors import UnsupportedModelError
from treeproof.model.formulas.terms import Term

# MONOTONE holds to the last bit, and NEARLY_MONOTONE except for the rounding of a function such as log.
# BINNED is constant. ENCODED reads categories. FILLED replaces missing values, and FLAGGED says where they are.
# Of an UNKNOWN function nothing more is known, so every value that matters has to be tried.
MONOTONE, NEARLY_MONOTONE, BINNED, ENCODED, FILLED, FLAGGED, UNKNOWN = range(7)

# It gets the dtype of the output, and a function that gives the term of an input. It gives None if it is not known.
# That function also takes a place `Inside` the code with the inputs that it reads, and then has the code asked there.
Formula = Callable[[np.dtype, Callable[[Any], Term]], Term | None]


class Inside(NamedTuple):
    """Where an operation stands within a step's own code."""

    order: int  # the number of operations before it
    input_of: Callable[[Any], Any]  # from the step's input to a table with the operation's
    position: int  # the column of that table


class Effect(NamedTuple):
    kind: int
    breaks: Sequence[Any] = ()  # input values. For ENCODED those are the categories, and for FILLED the marker.
    inside: Inside | None = None
    may_wrap: bool = False  # arithmetic on int64, which wraps around at its end
    is_partial: bool = False  # for ENCODED: the step does not list all of the categories that it was trained on


class StepOutput(NamedTuple):
    source: int  # the position of its input
    effects: Sequence[Effect] = ()
    others: frozenset[int] = frozenset()  # those of any further inputs, and then `effects` say nothing
    formula: Formula | None = None  # an output without effects or other inputs needs none

    @property
    def reads(self) -> frozenset[int]:
        return self.others | {self.source}


def combining(inputs: Iterable[int], formula: Formula | None = None) -> StepOutput:
    """An output that is some function of these inputs, in the same row."""
    first, *others = sorted(set(inputs))
    return StepOutput(first, [Effect(UNKNOWN)], frozenset(others), formula)


def one_each(effects: Iterable[Effect], widths: Iterable[int] | None = None) -> list[StepOutput]:
    """The outputs of a step that gives each input one effect, and one output or else as many as `widths` says."""
    outputs = [StepOutput(j, [effect]) for j, effect in enumerate(effects)]
    if widths is None:
        return outputs
    return [output for output, width in zip(outputs, widths, strict=True) for _ in range(width)]


def source_by_name(
    step: Any, name: Hashable, inputs: Sequence[Hashable], added: Mapping[Hashable, Container[Hashable]]
) -> int:
    """The input of an output. `added` has the names that the step makes from each input, and others keep their own."""
    found = [own for own, names in added.items() if name in names] or [name] * (name in inputs)
    if len(found) != 1:
        raise refusal(step, f"whose output {name!r} cannot be traced to one column", "Rename those columns.")
    return list(inputs).index(found[0])


def refusal(
    step: Any, cause: str = "which is not known to work on one column at a time", advice: str = ""
) -> UnsupportedModelError:
    advice = advice or (
        "Verify the rest of the pipeline on that step's output, with a threat on those columns, or keep the columns "
        "that can move out of that step's way and transform the others beforehand. An attack that only "
        "queries the model, such as Cheng or Papernot, takes the whole pipeline, but proves nothing."
    )
    return UnsupportedModelError(f"The pipeline has a {type(step).__name__} step, {cause}. {advice}")

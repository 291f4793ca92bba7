"""What a user can state of a model and a table, where their files leave it open."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from treeproof._support.validation import is_number, require
from treeproof.importers.predictor import Output


@dataclass(frozen=True)
class Statements:
    """These are keywords of `read_inputs`, which describes them."""

    scores: Sequence[str] = ()
    categories: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    model_missing: float | str | None = None
    rounds: Literal["all", "best"] | None = None
    output: Output | None = None
    whole: Sequence[str] = ()
    recompute: bool = False
    trust_code: bool = False
    allow_version: bool = False

    def __post_init__(self) -> None:
        missing = self.model_missing
        is_nan = str(missing).lower() == "nan"
        require(missing is None or is_nan or is_number(missing), "`model_missing` is a number, or nan", missing)
        require(self.rounds in (None, "all", "best"), "`rounds` is 'all' or 'best'", self.rounds)
        is_mapping = isinstance(self.categories, Mapping)
        for words in self.categories.values() if is_mapping else [None]:
            is_valid = isinstance(words, list | tuple) and len(set(words)) == len(words)
            require(is_valid, "`categories` gives each column a list without repeats", self.categories)
        listed = {
            key: [names] if isinstance(names := getattr(self, key), str) else names for key in ("scores", "whole")
        }
        vars(self).update(listed, model_missing=None if missing is None else float(missing))

    def notes(self) -> Iterator[str]:
        """A sentence for the report on each statement that the verdicts rest on."""
        if self.model_missing is not None:
            taken = "no number" if self.model_missing != self.model_missing else f"{self.model_missing:g}"
            yield f"As you stated, the model takes {taken} for missing."
        if self.rounds:
            yield f"As you stated, the model uses {'all its rounds' if self.rounds == 'all' else 'its best iteration'}."
        if self.output:
            yield f"As you stated, the model predicts a {self.output}."
        if self.categories:
            yield f"The categories of {', '.join(map(str, self.categories))} are those that you stated."
        if self.recompute:
            yield "The derived columns were worked out from their formulas, and not read from the table."

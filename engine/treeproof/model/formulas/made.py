"""The columns that a model makes from several of the table's own, and that its trees split on.

A node's `feature` is `made_feature(k)` for made column k. Those numbers are negative, so that they stay the same
however many columns a table has.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from treeproof.model.formulas.program import Program, columns_read, evaluate, flattened, row_keys, terms_of
from treeproof.model.formulas.terms import Term


def made_feature(k: Any) -> Any:
    """It is its own inverse, and passes over the -1 of a leaf."""
    return -2 - k


class Formulas(NamedTuple):
    program: Program
    outputs: tuple[int, ...]  # the operation of each made column
    conditions: tuple[int, ...]  # those that are true of every row which the model takes

    @classmethod
    def of(cls, outputs: Sequence[Term], conditions: Sequence[Term]) -> Self:
        program, places = flattened([*outputs, *conditions])
        return cls(program, tuple(places[: len(outputs)]), tuple(dict.fromkeys(places[len(outputs) :])))

    @property
    def reads(self) -> list[int]:
        return columns_read(self.program)

    def terms(self, leaf: Callable[[Term], Term] = lambda term: term) -> tuple[list[Term], list[Term]]:
        """The outputs and the conditions, with `leaf(term)` in the place of each column."""
        terms = terms_of(self.program, leaf)
        return [terms[k] for k in self.outputs], [terms[k] for k in self.conditions]

    def extended(self, values: np.ndarray) -> np.ndarray:
        """Encoded rows, with the made columns after their own."""
        found = evaluate(self.program, values.T, len(values))
        return np.column_stack([values, *(found[k] for k in self.outputs)])

    def accepts(self, values: np.ndarray) -> np.ndarray:
        """Which rows the model surely takes, and the formulas surely hold for."""
        found = evaluate(self.program, values.T, len(values))
        is_taken = self._is_known(found)
        for k in self.conditions:
            is_taken &= found[k] != 0
        for k in (*self.outputs, *self.conditions):
            if self.program[k].name == "rough":
                is_taken &= found[self.program[k].operands[1]] < np.inf
        return is_taken

    def covers(self, values: np.ndarray) -> np.ndarray:
        """Which rows the steps without a formula have been asked about."""
        if not any(op.name == "given" for op in self.program):
            return np.ones(len(values), bool)
        return self._is_known(evaluate(self.program, values.T, len(values)))

    def _is_known(self, found: Sequence[np.ndarray]) -> np.ndarray:
        is_known, given = np.ones(len(found[0]), bool), [op for op in self.program if op.name == "given"]
        for operands, (keys, _) in {op.operands: op.data for op in given}.items():
            wanted = row_keys([found[k] for k in operands])
            is_known &= keys.take(np.searchsorted(keys, wanted), mode="clip") == wanted
        return is_known

"""Checking a reading of a model and a table against the scores that the deployed model gave its rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from treeproof.exact.questions.outcomes import link_of
from treeproof.model.cutoffs import linked_proba
from treeproof.model.ensemble import Ensemble
from treeproof.model.trees import VALUE, require_probabilities
from treeproof.tables.io.reading import TableFile
from treeproof.tables.table import Table

# Scores count as exact to at least this many decimals, or a column of 0s and 1s would pass for rounded probabilities.
FEWEST_PLACES = 2


@dataclass(frozen=True, eq=False)
class DeployedScores:
    names: Sequence[str]
    values: np.ndarray  # (rows, columns)
    tolerance: np.ndarray  # like `values`: the rounding of the file's digits, and that of float32

    @classmethod
    def read(cls, file: TableFile, names: Sequence[str]) -> Self:
        values = np.column_stack([file.column(name, "float").to_numpy(float) for name in names])
        for i, k in np.argwhere(~np.isfinite(values))[:1]:
            raise ValueError(f"Column {names[k]!r} has no score in row {i + 1} below the header.")
        # The file has rounded them to some decimal places or to some significant digits, if at all.
        size = 10 ** np.floor(np.log10(np.where(values == 0, 1e-300, abs(values))) + 1)
        unit = np.maximum(_last_digit(values), size * _last_digit(values / size))
        return cls(names, values, unit / 2 + 2e-7 + 2e-6 * abs(values))

    def computed(self, ensemble: Ensemble, values: np.ndarray) -> np.ndarray:
        """The scores that the imported trees give some rows, in the same columns as the deployed ones."""
        require_probabilities(ensemble.trees)
        found = linked_proba(ensemble.trees, link_of(ensemble), ensemble.scores(values))
        if len(self.names) == 1 and found.shape[1] == 2:
            return found[:, 1:]
        if len(self.names) != len(ensemble.classes_):
            wanted = f"one for each of its {len(ensemble.classes_)} classes" if len(ensemble.classes_) > 2 else "one"
            raise ValueError(f"The option `scores` names {len(self.names)} columns, but this model needs {wanted}.")
        return found

    def excess_errors(self, ensemble: Ensemble, values: np.ndarray) -> np.ndarray:
        """For each row, how much further its computed score is from the deployed one than rounding allows."""
        with np.errstate(invalid="ignore"):
            apart = abs(self.computed(ensemble, values) - self.values) - self.tolerance
        return np.asarray(np.nan_to_num(apart, nan=np.inf).max(axis=1).clip(0))

    @property
    def note(self) -> str:
        """A sentence for the report, once they have passed `check`."""
        return (
            "This reading of the model and the table was checked against the deployed model's scores in "
            f"{', '.join(map(repr, self.names))}. It reproduces all {len(self.values):,} of them, to within "
            f"{self.tolerance.max():.1g}."
        )

    def check(self, ensemble: Ensemble, table: Table) -> None:
        """Refuse a reading that does not reproduce them."""
        errors, names = self.excess_errors(ensemble, table.values), ", ".join(map(repr, self.names))
        if not errors.any():
            return
        i, computed = int(np.argmax(errors > 0)), self.computed(ensemble, table.values)
        if ensemble.trees.link == VALUE:
            wanted = "its predictions"
        elif len(self.names) > 1:
            wanted = "its probabilities, in the order of its classes"
        else:
            is_first = (abs(1 - computed - self.values) <= self.tolerance).all()
            wanted = "the probability of its second class" + ", and these are those of the first" * bool(is_first)
        raise ValueError(
            f"No reading of the model and the table reproduces the scores in {names}: {(errors > 0).sum():,} of "
            f"{len(table):,} rows differ. In row {i + 1} below the header the table has {_listed(self.values[i])}, "
            f"and the model gives {_listed(computed[i])}. The scores have to be {wanted}. Check that this is the "
            "deployed model, and that the table has its columns just as it gets them."
        )


def _last_digit(values: np.ndarray) -> float:
    """The unit of the last decimal place that any of them needs."""
    exact = (places for places in range(FEWEST_PLACES, 9) if (abs(values.round(places) - values) < 1e-13).all())
    return 10.0 ** -next(exact, 16)


def _listed(values: np.ndarray) -> str:
    return ", ".join(f"{value:.7g}" for value in values)

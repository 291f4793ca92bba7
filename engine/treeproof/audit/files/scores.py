"""Holding our reading of a model and a table to the scores that the deployed model gave its rows."""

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

FEWEST_PLACES = 2  # scores such as 0.5 and 1 are taken to be exact to so many places, so that answers cannot pass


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

    def ours(self, ensemble: Ensemble, values: np.ndarray) -> np.ndarray:
        """What the trees give some rows, in the same columns."""
        require_probabilities(ensemble.trees)
        found = linked_proba(ensemble.trees, link_of(ensemble), ensemble.scores(values))
        if len(self.names) == 1 and found.shape[1] == 2:
            return found[:, 1:]
        if len(self.names) != len(ensemble.classes_):
            wanted = f"one for each of its {len(ensemble.classes_)} classes" if len(ensemble.classes_) > 2 else "one"
            raise ValueError(f"The option `scores` names {len(self.names)} columns, but this model needs {wanted}.")
        return found

    def misses(self, ensemble: Ensemble, values: np.ndarray) -> np.ndarray:
        """For each row, how much further our score is from the file's than rounding allows."""
        with np.errstate(invalid="ignore"):
            apart = abs(self.ours(ensemble, values) - self.values) - self.tolerance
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
        misses, names = self.misses(ensemble, table.values), ", ".join(map(repr, self.names))
        if not misses.any():
            return
        i, ours = int(np.argmax(misses > 0)), self.ours(ensemble, table.values)
        if ensemble.trees.link == VALUE:
            wanted = "its predictions"
        elif len(self.names) > 1:
            wanted = "its probabilities, in the order of its classes"
        else:
            is_first = (abs(1 - ours - self.values) <= self.tolerance).all()
            wanted = "the probability of its second class" + ", and these are those of the first" * bool(is_first)
        raise ValueError(
            f"No reading of the model and the table reproduces the scores in {names}: {(misses > 0).sum():,} of "
            f"{len(table):,} rows differ. In row {i + 1} below the header the table has {_listed(self.values[i])}, "
            f"and the model gives {_listed(ours[i])}. The scores have to be {wanted}. Check that this is the deployed "
            "model, and that the table has its columns just as it gets them."
        )


def _last_digit(values: np.ndarray) -> float:
    """The unit of the last decimal place that any of them needs."""
    exact = (places for places in range(FEWEST_PLACES, 9) if (abs(values.round(places) - values) < 1e-13).all())
    return 10.0 ** -next(exact, 16)


def _listed(values: np.ndarray) -> str:
    return ", ".join(f"{value:.7g}" for value in values)

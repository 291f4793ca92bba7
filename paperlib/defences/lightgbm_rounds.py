"""Boosting with LightGBM when every round may train on other rows.

LightGBM rescores all earlier trees when its training set changes. So all perturbations are binned once, each
round gets a booster of its own on a subset of them, and the trees are joined as text at the end.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from paperlib.data.table import Column, Table
from paperlib.threats.classes import Partition, training_classes
from paperlib.threats.perturbations import Perturbations

if TYPE_CHECKING:
    import lightgbm

MAX_BINS = 255


class Batch(NamedTuple):
    """What one tree is fitted to."""

    which: np.ndarray | None  # ascending positions among the perturbations, or None for all
    gradient: np.ndarray
    hessian: np.ndarray


def bins(table: Table, moves: np.ndarray) -> tuple[np.ndarray, list[Partition]]:
    """The values for LightGBM to bin, and classes that no tree on those bins can split.

    LightGBM cuts halfway between neighbouring values, and on both sides of 0. It does not tell which cuts it
    keeps, so a column that `moves` is first thinned to no more values than there are bins.
    """
    from paperlib.importers.lightgbm import ZERO

    values, partitions = table.values.copy(), training_classes(table)
    for j in np.flatnonzero(moves):
        if table.columns[j].categories is not None:
            continue
        present, levels = ~np.isnan(values[:, j]), partitions[j].thresholds
        if len(levels) > MAX_BINS:
            levels = _thin(values[present, j])
            values[present, j] = levels[np.searchsorted(levels, values[present, j])]
        halfway = np.nextafter((levels[:-1] + levels[1:]) / 2, np.inf)
        # LightGBM rounds anything from -ZERO up to 0.
        partitions[j] = Partition(np.union1d(halfway, [np.nextafter(-ZERO, -1), ZERO]))
    return values, partitions


def _thin(values: np.ndarray) -> np.ndarray:
    """Quantiles that end with the maximum. A common value, such as the 0 of most rows, takes only one of them."""
    levels, counts = np.unique(values, return_counts=True)
    weights = counts.astype(float)
    for _ in range(30):
        weights = np.minimum(counts, weights.sum() / MAX_BINS)
    total = np.cumsum(weights)
    return np.unique(levels[np.searchsorted(total, np.linspace(0, total[-1], MAX_BINS))])


class _Written:
    """The perturbations as a `lightgbm.Sequence`, so that they are never all held as floats."""

    batch_size = 65_536

    def __init__(self, listed: Perturbations) -> None:
        self.listed = listed

    def __len__(self) -> int:
        return int(self.listed.start[-1])

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.listed.values(np.arange(rows.start, rows.stop))


class Grower:
    """Grows one tree at a time on chosen perturbations."""

    def __init__(
        self, listed: Perturbations, binned: np.ndarray, columns: Sequence[Column], params: dict[str, Any]
    ) -> None:
        import lightgbm

        self.params = params | {
            "objective": "none",
            "verbosity": -1,
            "deterministic": True,
            "force_col_wise": True,
            "feature_pre_filter": False,
            "is_enable_sparse": False,
            "max_bin": MAX_BINS,
            "bin_construct_sample_cnt": len(binned),
        }
        layout: dict[str, Any] = {
            "feature_name": _feature_names(columns),
            "categorical_feature": _categorical(columns),
        }
        reference = lightgbm.Dataset(binned, params=self.params, **layout).construct()
        if all(reference.feature_num_bin(j) < 2 for j in range(len(columns))):
            raise ValueError("No column can be split: each is constant, or the table has too few rows.")
        lightgbm.Sequence.register(_Written)
        self.rows = lightgbm.Dataset(_Written(listed), reference=reference, params=self.params, **layout)

    def grow(self, batch: Batch) -> "lightgbm.Booster":
        import lightgbm

        rows = self.rows
        if batch.which is not None:
            rows = self.rows.subset([])
            rows.used_indices = batch.which  # type: ignore[assignment]  # subset would sort them as a Python list
        booster = lightgbm.Booster(self.params, rows)
        booster.update(fobj=lambda *_: (batch.gradient, batch.hessian))
        return booster


def stitch(texts: Sequence[str], start: float, columns: Sequence[Column]) -> "lightgbm.Booster":
    """One ordinary binary booster from one-tree models. As in LightGBM, the first tree carries `start`."""
    import lightgbm

    head, _, rest = texts[0].partition("\nTree=0\n")
    head = re.sub(r"\n(tree_sizes|objective)=.*", "", head).replace(
        "\nfeature_names=", "\nobjective=binary sigmoid:1\nfeature_names=", 1
    )
    trees = [text.partition("\nTree=0\n")[2].partition("\nend of trees")[0] for text in texts]
    trees[0] = re.sub(
        r"(?m)^(leaf_value|internal_value)=(.*)",
        lambda line: f"{line[1]}=" + " ".join(repr(float(value) + start) for value in line[2].split()),
        trees[0],
    )
    body = "".join(f"\nTree={t}\n{tree}" for t, tree in enumerate(trees))
    settings = rest[rest.rindex("\nparameters:\n") :].replace("[objective: custom]", "[objective: binary]")
    # Readers of the file need to know which columns are categories, and a subset's booster does not say.
    declared = f"[categorical_feature: {','.join(map(str, _categorical(columns)))}]"
    settings = re.sub(r"\[categorical_feature: .*\]", declared, settings)
    return lightgbm.Booster(model_str=f"{head}{body}\nend of trees\n{settings}")


def _categorical(columns: Sequence[Column]) -> list[int]:
    return [j for j, column in enumerate(columns) if column.categories is not None]


def _feature_names(columns: Sequence[Column]) -> list[str]:
    """The columns' names, without the characters that LightGBM refuses."""
    names = [re.sub(r'[\s",:\[\]{}]', "_", str(column.name)) for column in columns]
    if len(set(names) - {""}) == len(names) and all(isinstance(column.name, str) for column in columns):
        return names
    return [f"Column_{j}" for j in range(len(columns))]

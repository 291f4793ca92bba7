"""Boosting with LightGBM when every round may train on other rows.

LightGBM rescores all earlier trees when its training set changes. So all perturbations are binned once, each
round gets a booster of its own on a subset of them, and the trees are joined as text at the end.

This module loads LightGBM, so the classifiers import it only when they are fitted.
"""

import re
from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np

from treeproof._support.spelling import trainable_name
from treeproof.defences.bins import quantiles
from treeproof.defences.export import assemble, categorical_positions
from treeproof.importers.libraries.lightgbm import UNDER_ZERO, ZERO
from treeproof.tables.column import Column
from treeproof.tables.table import Table
from treeproof.threats.moves.partitions import training_classes
from treeproof.threats.moves.variables import Partition
from treeproof.threats.perturbations import Perturbations

MAX_BINS = 255


def values_to_bin(table: Table, moving: Sequence[int]) -> tuple[np.ndarray, list[Partition]]:
    """The values for LightGBM to bin, and each column's partition into ranges that no tree on those bins can split.

    LightGBM cuts halfway between neighbouring values, and on both sides of 0. It does not tell which cuts it
    keeps, so a `moving` column is first thinned to no more values than there are bins.
    """
    values, partitions = table.values.copy(), training_classes(table)
    for j in moving:
        if table.columns[j].categories is not None:
            continue
        present, levels = ~np.isnan(values[:, j]), partitions[j].thresholds
        if len(levels) > MAX_BINS:
            levels = _thin(values[present, j])
            values[present, j] = levels[np.searchsorted(levels, values[present, j])]
        halfway = np.nextafter((levels[:-1] + levels[1:]) / 2, np.inf)
        partitions[j] = Partition(np.union1d(halfway, [UNDER_ZERO, ZERO]))
    return values, partitions


def _thin(values: np.ndarray) -> np.ndarray:
    """Up to `MAX_BINS` quantiles, of which the last is the maximum. A common value, such as 0, takes only one."""
    levels, counts = np.unique(values, return_counts=True)
    weights = counts.astype(float)
    for _ in range(30):  # cap each value's weight at one bin's share of the total, which the cap itself lowers
        weights = np.minimum(counts, weights.sum() / MAX_BINS)
    return levels[quantiles(np.cumsum(weights), MAX_BINS)]


class _PerturbationRows(lightgbm.Sequence):
    """Hands LightGBM the perturbations a batch at a time, so that they are never all held as floats."""

    batch_size = 65_536

    def __init__(self, listed: Perturbations) -> None:
        self.listed = listed

    def __len__(self) -> int:
        return int(self.listed.start[-1])

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self.listed.values(np.arange(rows.start, rows.stop))


class LightGBMRounds:
    """Grows one tree at a time on chosen perturbations, and joins the trees into one booster."""

    def __init__(self, listed: Perturbations, binned: np.ndarray, columns: Sequence[Column], **settings: Any) -> None:
        self.columns, self.names, self.settings = columns, _feature_names(columns), settings
        self.params = settings | {
            "objective": "none",
            "verbosity": -1,
            "deterministic": True,
            "force_col_wise": True,
            "feature_pre_filter": False,
            "is_enable_sparse": False,
            "max_bin": MAX_BINS,
            "bin_construct_sample_cnt": len(binned),
        }
        layout: dict[str, Any] = {"feature_name": self.names, "categorical_feature": categorical_positions(columns)}
        reference = lightgbm.Dataset(binned, params=self.params, **layout).construct()
        if all(reference.feature_num_bin(j) < 2 for j in range(len(columns))):
            raise ValueError("No column can be split: each is constant, or the table has too few rows.")
        self.rows = lightgbm.Dataset(_PerturbationRows(listed), reference=reference, params=self.params, **layout)

    def grow(self, which: np.ndarray | None, gradient: np.ndarray, hessian: np.ndarray) -> lightgbm.Booster:
        """A booster of one tree, fitted to a `Batch`."""
        rows = self.rows
        if which is not None:
            rows = self.rows.subset([])
            rows.used_indices = which  # type: ignore[assignment]  # subset would sort them as a Python list
        booster = lightgbm.Booster(self.params, rows)
        booster.update(fobj=lambda *_: (gradient, hessian))
        return booster

    def join(self, texts: Sequence[str], start: float) -> lightgbm.Booster:
        """One binary booster from the texts of one-tree boosters. As in LightGBM, the first tree carries `start`."""
        blocks = [text.partition("\nTree=0\n")[2].partition("\nend of trees")[0] for text in texts]
        blocks[0] = re.sub(
            r"(?m)^(leaf_value|internal_value)=(.*)",
            lambda line: f"{line[1]}=" + " ".join(repr(float(value) + start) for value in line[2].split()),
            blocks[0],
        )
        return assemble(blocks, self.names, self.columns, 2, verbosity=-1, **self.settings)


def _feature_names(columns: Sequence[Column]) -> list[str]:
    """The columns' names, without the characters that LightGBM refuses."""
    names = [trainable_name(column.name) for column in columns]
    if len(set(names) - {""}) == len(names) and all(isinstance(column.name, str) for column in columns):
        return names
    return [f"Column_{j}" for j in range(len(columns))]

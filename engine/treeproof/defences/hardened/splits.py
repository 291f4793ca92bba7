"""The rows on which the ways of hardening are fitted, and those on which they are judged."""

import math

import numpy as np

from treeproof.defences.base import MIN_HELD_OUT
from treeproof.defences.hardened.fitting import Fitter, sample_of

ENOUGH = 200  # held-out rows of each class, with which a recall has a standard error of at most 0.035
LEAST_SAMPLED = 200  # rows of a rare class, for which the sample grows beyond its usual size

Split = tuple[np.ndarray, np.ndarray]


def trial_rows(fitter: Fitter, rows: np.ndarray, max_rows: int) -> np.ndarray:
    """A sample of about `max_rows` rows with the same mix of classes, or of more if that has too few of a rare one."""
    counts = np.bincount(fitter.y[rows])
    # A class with a handful of rows cannot be judged at any size, so it does not call for a larger sample.
    rarest = counts[counts > 4 * MIN_HELD_OUT].min(initial=len(rows))
    size = max(max_rows, math.ceil(len(rows) * LEAST_SAMPLED / rarest))
    return rows[sample_of(fitter.y[rows], size, np.random.default_rng(fitter.seed))]


def held_out_splits(fitter: Fitter, rows: np.ndarray, share: float, max_rows: int, max_splits: int) -> list[Split]:
    """Splits of a sample of the rows, of which none is held out twice. There is none if the rows are too few."""
    rng, table = np.random.default_rng(fitter.seed), fitter.table.take(rows)
    # A model may refuse a category that it has not learnt, so the first row of each is never held out. A column that
    # is nearly a name for each row would leave none, and no model can refuse its new values and still be of use.
    coded = [j for j, column in enumerate(table.columns) if 0 < len(column.categories or ()) <= len(rows) / 4]
    firsts = [np.unique(values, return_index=True)[1] for values in (fitter.y[rows], *table.values[:, coded].T)]
    pinned = rows[np.concatenate(firsts)]
    free = np.setdiff1d(trial_rows(fitter, rows, max_rows), pinned)
    max_splits = 1 if len(free) > 2 * max_rows else max_splits  # a sample that has had to grow is dear enough once
    by_class = [rng.permutation(free[fitter.y[free] == k]) for k in range(len(fitter.classes))]
    sizes = [int(share * len(own)) for own in by_class]
    if len(judged := [size for size in sizes if size >= MIN_HELD_OUT]) < 2:
        return []
    splits = []
    for k in range(min(max_splits, int(1 / share), math.ceil(ENOUGH / min(judged)))):
        held = np.concatenate([own[k * size :][:size] for own, size in zip(by_class, sizes, strict=True)])
        splits.append((np.union1d(pinned, np.setdiff1d(free, held)), np.sort(held)))
    return splits

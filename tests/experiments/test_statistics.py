import numpy as np
import pandas as pd
import pytest
from scipy import stats

from paperlib.experiments import Interval, paired_interval, paired_intervals, rank_correlations


@pytest.fixture
def differences():
    index = pd.MultiIndex.from_product([["a", "b", "c"], range(4), ["x", "y"]], names=["dataset", "fold", "model"])
    return pd.Series(np.random.default_rng(0).normal(size=24), index)


def student(samples):
    return pytest.approx(tuple(stats.ttest_1samp(samples, 0).confidence_interval()))


def test_the_samples_are_datasets_or_else_folds(differences):
    over_datasets, over_folds = paired_interval(differences), paired_interval(differences[["b"]])
    values = differences.to_numpy().reshape(3, 4, 2)
    assert (over_datasets.low, over_datasets.high) == student(values.mean(axis=(1, 2)))
    assert (over_folds.low, over_folds.high) == student(values[1].mean(axis=1))
    table = paired_intervals(differences.to_frame("gain"), by="dataset")
    assert (table.gain["b"], table.gain["all"]) == (over_folds, over_datasets)


@pytest.mark.parametrize(
    ("ends", "claimed", "verdict"),
    [
        ((0.1, 0.3), (), "yes"),
        ((-0.3, -0.1), (), "no"),
        ((0.0, 0.3), (), "unclear"),
        ((np.nan, np.nan), (), "unclear"),
        ((0.1, 0.3), (-0.05, 0.05), "no"),
        ((0.01, 0.3), (-0.05, 0.05), "unclear"),
    ],
)
def test_a_verdict_needs_the_whole_interval(ends, claimed, verdict):
    assert Interval(0.2, *ends).verdict(*claimed) == verdict


def test_rank_correlations_are_spearmans(differences):
    other = np.exp(differences) + np.arange(24) % 5
    expected = [stats.spearmanr(differences[name], other[name]).statistic for name in "abc"]
    assert rank_correlations(differences, other, ["dataset"]).tolist() == pytest.approx(expected)

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from paperlib.experiments import Interval, paired_interval, paired_intervals, rank_correlations


@pytest.fixture
def differences():
    index = pd.MultiIndex.from_product([list("abcde"), range(6), ["x", "y"]], names=["dataset", "fold", "model"])
    return pd.Series(np.random.default_rng(0).normal(size=60), index)


def student(samples, widened=1):
    low, high = stats.ttest_1samp(samples, 0).confidence_interval()
    return pytest.approx(tuple(samples.mean() + widened * (np.array([low, high]) - samples.mean())))


def test_the_samples_are_datasets_or_else_folds(differences):
    over_datasets, over_folds = paired_interval(differences), paired_interval(differences[["b"]])
    values = differences.to_numpy().reshape(5, 6, 2)
    assert (over_datasets.low, over_datasets.high) == student(values.mean(axis=(1, 2)))
    assert (over_folds.low, over_folds.high) == student(values[1].mean(axis=1), np.sqrt(1 + 6 / 5))
    of_splits = paired_interval(differences[["b"]], test_to_train=1 / 3)
    assert (of_splits.low, of_splits.high) == student(values[1].mean(axis=1), np.sqrt(1 + 6 / 3))
    table = paired_intervals(differences.to_frame("gain"), by="dataset")
    assert (table.gain["b"], table.gain["all"]) == (over_folds, over_datasets)


def test_over_splits_of_one_table_only_the_corrected_interval_covers_the_truth():
    """Each split scores a random quarter of one table, whose rows differ by 0 on average in the population."""
    rng, covered = np.random.default_rng(0), {0: 0, 1 / 3: 0}
    for _ in range(300):
        table = rng.normal(size=200)
        splits = pd.Series([rng.permutation(table)[:50].mean() for _ in range(15)])
        for ratio in covered:
            covered[ratio] += paired_interval(splits, test_to_train=ratio).verdict() == "unclear"
    assert covered[0] < 210 and 273 <= covered[1 / 3] <= 296


@pytest.mark.parametrize("samples", [[0.1, 0.2, 0.3, 0.4], [0.1, 0.2, 0.3, 0.4, np.nan], [0.25] * 8])
def test_too_few_or_equal_samples_give_no_interval(samples):
    found = paired_interval(pd.Series(samples))
    assert (str(found), found.verdict()) == ("+0.250", "unclear")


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
    other = np.exp(differences) + np.arange(60) % 5
    expected = [stats.spearmanr(differences[name], other[name]).statistic for name in "abcde"]
    assert rank_correlations(differences, other, ["dataset"]).tolist() == pytest.approx(expected)


def test_an_end_just_under_zero_does_not_print_as_a_clear_gain():
    assert str(Interval(0.005, -0.00001, 0.009)) == "+0.005 [-0.000, +0.009]"
    assert str(Interval(-1e-5, -1e-17, 0.1)) == "+0.000 [+0.000, +0.100]"

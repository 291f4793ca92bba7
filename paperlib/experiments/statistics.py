"""Paired comparisons. Scores are pandas objects whose index says which dataset and fold each one is from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

MIN_SAMPLES = 5  # with fewer, the spread is so poorly known that an interval misleads more than it informs


@dataclass(frozen=True)
class Interval:
    """A mean difference with its 95% interval, as `paired_interval` gives it. It prints as "+0.120 [+0.080, +0.160]".

    Attributes
    ----------
    mean, low, high : float
        The ends are NaN if the differences were too few, or all the same.
    """

    mean: float
    low: float
    high: float

    def verdict(self, least: float = 0, most: float = np.inf) -> str:
        """Judge a claim that the true difference lies in a range.

        Parameters
        ----------
        least, most : float
            The range. By default the claim is that the difference is positive.

        Returns
        -------
        str
            "yes" if all of the interval is in the range, "no" if none of it is, and otherwise "unclear".
        """
        if least < self.low and self.high < most:
            return "yes"
        return "no" if self.high < least or most < self.low else "unclear"

    def __repr__(self) -> str:
        # An end just under 0 keeps its sign, since a verdict hangs on it. Only a float's noise does not.
        mean, low, high = (f"{v + 0:+.3f}" for v in (round(self.mean, 3), round(self.low, 9), round(self.high, 9)))
        return "" if np.isnan(self.mean) else mean if np.isnan(self.low) else f"{mean} [{low}, {high}]"


def paired_interval(differences: pd.Series, limit: float = np.inf, *, test_to_train: float | None = None) -> Interval:
    """Take the mean of paired differences, with its 95% interval.

    Datasets are independent, so an interval over them is Student's. Folds and splits of one table share training rows,
    so there the variance of the mean is (1 / k + `test_to_train`) times that of the k samples (Nadeau and Bengio,
    2003). Fewer than five samples give no interval.

    Parameters
    ----------
    differences : Series
        If its index has several values of a level "dataset", each dataset's mean counts as one sample. Otherwise
        each value of a level "fold" does, or without that level each entry. Missing entries are left out.
    limit : float, optional
        The largest size that the measure can have, such as 1 for a correlation. The interval is cut off there.
    test_to_train : float, optional
        The number of test rows over that of training rows. The default is that of k-fold cross-validation,
        1 / (k - 1), which errs on the wide side if only some of the folds were run. Pass 0 for independent samples.

    Returns
    -------
    Interval

    Examples
    --------
    >>> paired_interval(pd.Series([0.10, 0.11, 0.12, 0.13, 0.14]))
    +0.120 [+0.091, +0.149]
    >>> paired_interval(pd.Series([0.10, 0.14]))
    +0.120
    """
    samples = differences.dropna()
    levels = samples.index.to_frame(index=False)
    if "dataset" in levels and levels.dataset.nunique() > 1:
        samples, test_to_train = samples.groupby(level="dataset").mean(), 0
    elif "fold" in levels:
        samples = samples.groupby(level="fold").mean()
    k, half = len(samples), np.nan
    if k >= MIN_SAMPLES and samples.std() > 1e-12:
        overlap = 1 / (k - 1) if test_to_train is None else test_to_train
        half = stats.t.ppf(0.975, k - 1) * np.sqrt((1 / k + overlap) * samples.var())
    return Interval(*(samples.mean() + np.array([0, -half, half])).clip(-limit, limit))


def paired_intervals(differences: pd.DataFrame, by: str) -> pd.DataFrame:
    """Take the `paired_interval` of each column, within each group and over all of them.

    Parameters
    ----------
    differences : DataFrame
        A column for each comparison, of one method's score minus another's. Its index is as in `paired_interval`.
    by : str
        The level of the index that makes the groups.

    Returns
    -------
    DataFrame of Interval
        A row for each group that has any difference, and a last one, "all".

    Examples
    --------
    >>> paired_intervals(pd.DataFrame({"model": ["a", "b"], "gain": [0.1, 0.1]}).set_index("model"), "model").gain
    a     +0.100
    b     +0.100
    all   +0.100
    Name: gain, dtype: object
    """
    groups = [*differences.dropna(how="all").groupby(level=by, sort=False), ("all", differences)]
    intervals = [[paired_interval(group[column]) for column in group] for _, group in groups]
    return pd.DataFrame(intervals, [name for name, _ in groups], differences.columns)


def rank_correlations(a: pd.Series, b: pd.Series, within: Sequence[str]) -> pd.Series:
    """Take Spearman's correlation of two measures within each group.

    Parameters
    ----------
    a, b : Series
        With the same index. An infinite value has a rank too.
    within : list of str
        The levels of the index that make the groups.

    Returns
    -------
    Series
        NaN for a group in which either measure is constant.

    Examples
    --------
    >>> a = pd.Series([1, 2, 3], pd.Index([0, 0, 0], name="fold"))
    >>> rank_correlations(a, -(a**2), ["fold"]).tolist()
    [-1.0]
    """
    levels = list(within)
    ranks = pd.DataFrame({"a": a, "b": b}).dropna().groupby(level=levels).rank()
    found = {key: group.corr().iloc[0, 1] for key, group in ranks.groupby(levels)}
    return pd.Series(found.values(), pd.MultiIndex.from_tuples(list(found), names=levels), float)

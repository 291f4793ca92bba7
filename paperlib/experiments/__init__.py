"""General tools for the notebooks' experiments. The notebooks choose the models, attacks and comparisons to run."""

from paperlib.experiments.results import beside_published, load_results, published, side_by_side
from paperlib.experiments.splits import Fold, folds, load_table, numeric_table, select
from paperlib.experiments.statistics import Interval, paired_interval, paired_intervals, rank_correlations

__all__ = [
    "Fold",
    "Interval",
    "beside_published",
    "folds",
    "load_results",
    "load_table",
    "numeric_table",
    "paired_interval",
    "paired_intervals",
    "published",
    "rank_correlations",
    "select",
    "side_by_side",
]

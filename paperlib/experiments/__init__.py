"""General tools for the notebooks' experiments. Which models, attacks and comparisons to run is the notebooks' say."""

from paperlib.experiments.results import beside_published, load_results, published, side_by_side
from paperlib.experiments.scores import best_cutoff, scores_under_attack
from paperlib.experiments.splits import Fold, Split, folds, load_table, numeric_table, select, three_way_split
from paperlib.experiments.statistics import (
    Interval,
    lead_over_best,
    paired_interval,
    paired_intervals,
    rank_correlations,
)

__all__ = [
    "Fold",
    "Interval",
    "Split",
    "beside_published",
    "best_cutoff",
    "folds",
    "lead_over_best",
    "load_results",
    "load_table",
    "numeric_table",
    "paired_interval",
    "paired_intervals",
    "published",
    "rank_correlations",
    "scores_under_attack",
    "select",
    "side_by_side",
    "three_way_split",
]

"""scikit-learn's preprocessing steps, as `effects`."""

from functools import partial
from typing import Any

import numpy as np
from sklearn import cluster, decomposition, kernel_approximation, random_projection
from sklearn import feature_selection as selection
from sklearn import preprocessing as pre
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer

from treeproof.importers.pipelines import sklearn_formulas
from treeproof.importers.pipelines.effects import (
    BINNED,
    ENCODED,
    FILLED,
    FLAGGED,
    MONOTONE,
    NEARLY_MONOTONE,
    UNKNOWN,
    Effect,
    StepOutput,
    combining,
    one_each,
)

SKOPS_TYPES = r"""sklearn\.feature_selection\.(_univariate_selection\.(f_classif | f_regression | r_regression | chi2)
        | _mutual_info\.mutual_info_(classif|regression))
    | numpy\.(clip | round | around | nan_to_num)"""
SCALERS = (pre.StandardScaler, pre.MinMaxScaler, pre.MaxAbsScaler, pre.RobustScaler)  # they add, multiply and clip
SELECTORS = (
    *(selection.GenericUnivariateSelect, selection.SelectKBest, selection.SelectPercentile),
    *(selection.SelectFdr, selection.SelectFpr, selection.SelectFwe, selection.VarianceThreshold),
    *(selection.RFE, selection.RFECV, selection.SelectFromModel, selection.SequentialFeatureSelector),
)
_OTHERS = (
    *(pre.FunctionTransformer, pre.PowerTransformer, pre.QuantileTransformer, pre.Binarizer, pre.KBinsDiscretizer),
    *(pre.SplineTransformer, pre.OneHotEncoder, pre.OrdinalEncoder, pre.TargetEncoder, MissingIndicator, SimpleImputer),
    pre.PolynomialFeatures,
)
# These mix their columns in ways that have no formula here, but each gives a row the same whatever the others are.
ROW_WISE = (
    *(decomposition.PCA, decomposition.IncrementalPCA, decomposition.TruncatedSVD, decomposition.FastICA),
    *(decomposition.FactorAnalysis, LinearDiscriminantAnalysis, cluster.KMeans),
    *(random_projection.GaussianRandomProjection, random_projection.SparseRandomProjection),
    *(kernel_approximation.RBFSampler, pre.Normalizer, KNNImputer),
)


def knows(kind: type) -> bool:
    """Whether `outputs` describes the steps of this class."""
    return kind in (*SCALERS, *SELECTORS, *_OTHERS, *ROW_WISE)


def outputs(step: Any, n_inputs: int) -> list[StepOutput] | None:
    """The step's outputs, or None if it is not known. A subclass could do anything."""
    kind = type(step)
    if kind in SCALERS:
        return [
            StepOutput(j, [Effect(MONOTONE)], formula=partial(sklearn_formulas.scaled, step, j))
            for j in range(n_inputs)
        ]
    if kind in ROW_WISE and not any(map(callable, step.get_params().values())):  # a user's function could do anything
        return [combining(range(n_inputs)) for _ in step.get_feature_names_out()]
    if kind is pre.PolynomialFeatures:
        return [_monomial(np.repeat(np.arange(n_inputs), powers).tolist()) for powers in step.powers_]
    if kind in SELECTORS:
        return [StepOutput(j) for j in step.get_support(indices=True).tolist()]
    if kind is pre.FunctionTransformer and step.func is None:
        return [StepOutput(j) for j in range(n_inputs)]
    if kind in (pre.PowerTransformer, pre.QuantileTransformer):  # Box-Cox ends at 0, and a sparse matrix keeps it
        return one_each([Effect(NEARLY_MONOTONE, [0])] * n_inputs)
    if kind is pre.Binarizer:
        return one_each([Effect(BINNED, [step.threshold])] * n_inputs)
    if kind is pre.KBinsDiscretizer:
        widths = None if step.encode == "ordinal" else step.n_bins_
        return one_each((Effect(BINNED, edges[1:-1]) for edges in step.bin_edges_), widths)
    if kind is pre.SplineTransformer:
        return one_each([Effect(UNKNOWN)] * n_inputs, [step.n_features_out_ // n_inputs] * n_inputs)
    if kind in (pre.OneHotEncoder, pre.OrdinalEncoder, pre.TargetEncoder):
        width = len(step.classes_) if getattr(step, "target_type_", "") == "multiclass" else 1
        widths = step._n_features_outs if kind is pre.OneHotEncoder else [width] * n_inputs
        return one_each((Effect(ENCODED, found.tolist()) for found in step.categories_), widths)
    if kind is MissingIndicator:
        effects = [Effect(FLAGGED, [step.missing_values])]
        return [
            StepOutput(j, effects, formula=partial(sklearn_formulas.flagged, step, j)) for j in step.features_.tolist()
        ]
    if kind is SimpleImputer:
        kept = np.flatnonzero([step.keep_empty_features or fill == fill for fill in step.statistics_]).tolist()
        flags = outputs(step.indicator_, n_inputs) if step.add_indicator else None
        effects = [Effect(FILLED, [step.missing_values])]
        return [StepOutput(j, effects, formula=partial(sklearn_formulas.imputed, step, j)) for j in kept] + (
            flags or []
        )
    return None


def _monomial(factors: list[int]) -> StepOutput:
    formula = partial(sklearn_formulas.product, factors)
    if len(set(factors)) > 1:
        return combining(factors, formula)
    effect = Effect(MONOTONE, [0] * (len(factors) > 1)) if factors else Effect(BINNED)
    return StepOutput(min(factors, default=0), [effect], formula=formula)

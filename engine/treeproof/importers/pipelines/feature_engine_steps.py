"""The steps of Feature-engine, as `effects`. Each changes its `variables_`, and passes the other columns on."""

from collections.abc import Hashable
from functools import cache, partial
from typing import Any

import numpy as np

from treeproof.importers.pipelines import feature_engine_formulas, sklearn_steps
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
    source_by_name,
)
from treeproof.model.splits import through_float32

_KINDS = {
    "ArbitraryOutlierCapper MeanNormalizationScaler Winsorizer": MONOTONE,
    """ArcSinhTransformer ArcsinTransformer BoxCoxTransformer LogCpTransformer LogTransformer PowerTransformer
    YeoJohnsonTransformer""": NEARLY_MONOTONE,
    """ArbitraryDiscretiser DecisionTreeDiscretiser EqualFrequencyDiscretiser EqualWidthDiscretiser
    GeometricWidthDiscretiser""": BINNED,
    """CountFrequencyEncoder DecisionTreeEncoder MatchCategories MeanEncoder OneHotEncoder OrdinalEncoder
    RareLabelEncoder StringSimilarityEncoder WoEEncoder""": ENCODED,
    "ArbitraryNumberImputer CategoricalImputer EndTailImputer MeanMedianImputer": FILLED,
    "AddMissingIndicator": FLAGGED,
    "CyclicalFeatures ReciprocalTransformer": UNKNOWN,
}
KINDS = {name: kind for names, kind in _KINDS.items() for name in names.split()}
_OTHERS = ("SklearnTransformerWrapper", "MathFeatures", "RelativeFeatures")
SKOPS_TYPES = rf"feature_engine\.(selection\.\w+\.[A-Z]\w+ | [\w.]+\.({'|'.join([*KINDS, *_OTHERS])}))"


def knows(kind: type) -> bool:
    is_selector = kind.__module__.startswith("feature_engine.selection.")
    return is_selector or kind.__name__ in (*KINDS, *_OTHERS)


def outputs(step: Any, n_inputs: int) -> list[StepOutput] | None:
    name, inputs = type(step).__name__, list(step.feature_names_in_)
    if type(step).__module__.startswith("feature_engine.selection."):
        return [StepOutput(inputs.index(own)) for own in step.get_feature_names_out()]
    if name == "SklearnTransformerWrapper":
        return _wrapped(step, inputs)
    if name in _OTHERS:
        return feature_engine_formulas.combined(step, inputs)
    found, added = [], {column: {f"{column}_{end}" for end in _suffixes(step, column)} for column in step.variables_}

    @cache
    def changed(j: int, is_added: bool) -> StepOutput:
        formula = None if is_added else partial(feature_engine_formulas.of_one_column, step, inputs[j], j)
        return StepOutput(j, [_effect(step, KINDS[name], inputs[j], is_added)], formula=formula)

    for own in step.get_feature_names_out():
        j = source_by_name(step, own, inputs, added)
        is_added, adds = own != inputs[j], name in ("AddMissingIndicator", "CyclicalFeatures")
        is_changed = is_added or (own in step.variables_ and not adds)
        found.append(changed(j, is_added) if is_changed else StepOutput(j))
    return found


def _suffixes(step: Any, column: Hashable) -> list[Any]:
    """What the step puts after a column's name, for each new column that it makes from that one."""
    name = type(step).__name__
    if name in ("OneHotEncoder", "StringSimilarityEncoder"):
        return ["nan" if word == "" and name != "OneHotEncoder" else word for word in step.encoder_dict_[column]]
    if name == "Winsorizer":
        return ["left", "right"] * step.add_indicators
    return {"AddMissingIndicator": ["na"], "CyclicalFeatures": ["sin", "cos"]}.get(name, [])


def _effect(step: Any, kind: int, column: Hashable, is_added: bool) -> Effect:
    if kind == MONOTONE and is_added:  # a Winsorizer's flag for a value that it has capped
        caps = (step.left_tail_caps_, step.right_tail_caps_)
        return Effect(BINNED, [own[column] for own in caps if column in own])
    if kind == NEARLY_MONOTONE:
        if getattr(step, "exp", 1) <= 0:
            return Effect(UNKNOWN)
        shift = getattr(step, "C_", 0)
        return Effect(
            NEARLY_MONOTONE, [-(shift[column] if isinstance(shift, dict) else shift)]
        )  # where a logarithm ends
    if kind == BINNED:
        edges = step.binner_dict_[column]
        if tree := getattr(getattr(edges, "best_estimator_", None), "tree_", None):
            edges = through_float32(tree.threshold[tree.feature >= 0])
        return Effect(BINNED, edges)
    if kind == ENCODED:
        known = list((getattr(step, "encoder_dict_", None) or step.category_dict_)[column])
        # A similarity also tells apart the values that it has not seen, so numbers among these are no breaks.
        is_similarity = type(step).__name__ == "StringSimilarityEncoder"
        known = [value for value in known if isinstance(value, str) or not is_similarity]
        leaves_out = any(
            getattr(step, key, 0) for key in ("top_categories", "drop_last", "drop_last_binary", "keywords")
        )
        return Effect(ENCODED, known, is_partial=leaves_out or type(step).__name__ == "RareLabelEncoder")
    return Effect(kind, [np.nan] * (kind in (FILLED, FLAGGED)))


def _wrapped(step: Any, inputs: list[Hashable]) -> list[StepOutput] | None:
    """A scikit-learn step on some of the columns. Its outputs take their inputs' places, or else come last."""
    inner, variables = step.transformer_, list(step.variables_)
    if (found := sklearn_steps.outputs(inner, len(variables))) is None:
        return None
    names = inner.get_feature_names_out(variables)
    places = [inputs.index(variable) for variable in variables]

    def placed(o: StepOutput) -> StepOutput:
        inner = o.formula
        formula = inner and (lambda dtype, x: inner(dtype, lambda j: x(places[j])))
        return StepOutput(places[o.source], o.effects, frozenset(places[j] for j in o.others), formula)

    made = dict(zip(names, map(placed, found), strict=True))
    return [made[own] if own in made else StepOutput(inputs.index(own)) for own in step.get_feature_names_out()]

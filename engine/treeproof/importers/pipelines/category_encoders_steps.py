"""The steps of category_encoders, as `effects`."""

from typing import Any

import pandas as pd

from treeproof.importers.pipelines.effects import ENCODED, Effect, StepOutput, refusal, source_by_name

ENCODERS = """BackwardDifference BaseN Binary CatBoost Count CountTarget GLMM Gray Hashing Helmert JamesStein
    LeaveOneOut MEstimate OneHot Ordinal Polynomial Quantile RankHot Sum Summary Target WOE"""
SKOPS_TYPES = rf"category_encoders\.\w+\.({'|'.join(ENCODERS.split())})Encoder"


def knows(kind: type) -> bool:
    return kind.__name__.removesuffix("Encoder") in ENCODERS.split()


def outputs(step: Any, n_inputs: int) -> list[StepOutput]:
    inputs, encoded = list(step.feature_names_in_), list(step.cols)
    is_hashing = type(step).__name__ == "HashingEncoder"
    if getattr(step, "composite_members_", None) or (is_hashing and len(encoded) > 1):
        raise refusal(step, "which mixes several columns", "Give each column an encoder of its own.")
    # An encoder that gives a column several outputs keeps a table with their names.
    tables = [part for part in step.mapping if "col" in part] if isinstance(getattr(step, "mapping", 0), list) else []
    added = {part["col"]: set(getattr(part["mapping"], "columns", ())) - {"intercept"} for part in tables}
    if type(step).__name__ == "SummaryEncoder":
        added = {column: {step._get_col_name(column, share) for share in step.quantiles} for column in encoded}
    found, made = [], {}
    for j in map(inputs.index, encoded):
        known = _categories(step, inputs[j])
        made[j] = StepOutput(j, [Effect(ENCODED, known, is_partial=not known)])
    for name in step.get_feature_names_out():
        if (is_hashing or name == "intercept") and (name not in inputs or name in encoded):
            name = encoded[0]  # an intercept is a constant, and so a function of any column
        j = source_by_name(step, name, inputs, added)
        found.append(made.get(j, StepOutput(j)))
    return found


def _categories(step: Any, column: Any) -> list[Any]:
    """Those that it was trained on, if it keeps them."""
    step = (getattr(step, "encoder_list", None) or [step])[0]  # a SummaryEncoder has one encoder for each quantile
    mapping = getattr(getattr(step, "ordinal_encoder", None) or step, "mapping", None) or {}
    tables = {part["col"]: part["mapping"] for part in mapping} if isinstance(mapping, list) else mapping
    table = tables.get(column, {})
    known = table.index.tolist() if isinstance(table, pd.Series | pd.DataFrame) else list(table)
    return [*known, *getattr(step, "_min_group_categories", {}).get(column, ())]  # rare ones, which were merged

"""What the user can state that a model does not record: whether a bare booster is a classifier, and trust in code."""

from dataclasses import replace
from typing import Any

import numpy as np

from treeproof._support.validation import require
from treeproof.importers.predictor import Output, ParsedModel
from treeproof.model import links
from treeproof.model.cutoffs import cut_at_half
from treeproof.model.splits import TreesAndColumns
from treeproof.model.trees import LOGISTIC, VALUE
from treeproof.tables.frames import Source

ASK_OUTPUT = (
    " If this booster is a classifier all the same, say what it predicts with `output` (an argument of as_ensemble): "
    "'margin' if it had a custom objective and is cut at 0, or 'probability' if it is cut at 0.5."
)


def read_as(
    parsed: ParsedModel, output: Output | None = None, trust_code: bool = False, as_values: bool = False
) -> ParsedModel:
    """The model as the user has stated it. With `as_values`, one that may be a regressor is read as one."""
    require(output in (None, "margin", "probability"), "`output` is 'margin' or 'probability'", output)
    predictor = parsed.predictor
    if output is not None and not (predictor.may_be_classifier or predictor.may_be_regressor):
        raise ValueError(
            "`output` is for a bare booster with a custom objective or the squared error. "
            f"This {type(predictor.model).__name__} records what it predicts."
        )
    parsed = parsed._replace(predictor=replace(predictor, is_trusted=trust_code, output=output))
    parsed = parsed if output is None else _as_classifier(parsed, output)
    return _as_regressor(parsed) if as_values and parsed.predictor.may_be_regressor else parsed


def _as_regressor(parsed: ParsedModel) -> ParsedModel:
    def trees_for(source: Source | None) -> TreesAndColumns:
        trees, columns = parsed.trees_for(source)
        return trees._replace(link=VALUE, base=np.append(0.0, trees.base[1])), columns

    changes: dict[str, Any] = {"returns": "values", "link": links.identity, "may_be_regressor": False}
    return parsed._replace(predictor=replace(parsed.predictor, classes=np.empty(0), **changes), trees_for=trees_for)


def _as_classifier(parsed: ParsedModel, output: Output) -> ParsedModel:
    is_margin = output == "margin"

    def trees_for(source: Source | None) -> TreesAndColumns:
        trees, columns = parsed.trees_for(source)
        trees = trees._replace(link=LOGISTIC, base=np.append(0.0, trees.base[1]))
        return trees if is_margin else cut_at_half(trees, links.identity), columns

    predictor = replace(
        parsed.predictor,
        classes=np.arange(2),
        returns="margins" if is_margin else "probabilities",
        link=links.sigmoid if is_margin else links.identity,
        may_be_regressor=is_margin,
        may_be_classifier=False,
    )
    return parsed._replace(predictor=predictor, trees_for=trees_for)

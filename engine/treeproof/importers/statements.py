"""What the user can state that a model does not record: whether a bare booster is a classifier, and trust in code."""

import numpy as np

from treeproof._support.validation import require
from treeproof.importers.predictor import Output, ParsedModel
from treeproof.model import links
from treeproof.model.cutoffs import cut_at_half
from treeproof.model.trees import LOGISTIC, VALUE, Trees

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
    parsed = parsed.with_predictor(is_trusted=trust_code, output=output)
    parsed = parsed if output is None else _as_classifier(parsed, output)
    return _as_regressor(parsed) if as_values and parsed.predictor.may_be_regressor else parsed


def _as_regressor(parsed: ParsedModel) -> ParsedModel:
    parsed = parsed.with_predictor(classes=np.empty(0), returns="values", link=links.identity, may_be_regressor=False)
    return parsed.with_trees(lambda trees: _relinked(trees, VALUE))


def _as_classifier(parsed: ParsedModel, output: Output) -> ParsedModel:
    parsed = parsed.with_predictor(classes=np.arange(2), may_be_classifier=False)
    parsed = parsed.with_trees(lambda trees: _relinked(trees, LOGISTIC))
    if output == "margin":
        return parsed.with_predictor(returns="margins", link=links.sigmoid, may_be_regressor=True)
    parsed = parsed.with_predictor(returns="probabilities", link=links.identity, may_be_regressor=False)
    return parsed.with_trees(lambda trees: cut_at_half(trees, links.identity))


def _relinked(trees: Trees, link: int) -> Trees:
    """The trees with another link. The cut on their score belonged to the old one, so it goes back to 0."""
    return trees._replace(link=link, base=np.append(0.0, trees.base[1]))

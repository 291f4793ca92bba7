"""A class of the user's own that states its trees: by setting `ensemble_`, it says "my predict is this model's"."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from treeproof.errors import UnsupportedModelError
from treeproof.importers.imported import ImportedEnsemble
from treeproof.importers.predictor import ParsedModel, Predictor
from treeproof.importers.registry import import_model, own_ensemble
from treeproof.importers.statements import ASK_OUTPUT
from treeproof.model.cutoffs import with_cutoff
from treeproof.model.ensemble import Ensemble


def parse(model: Any, X: Any) -> ParsedModel:
    """The trees of `ensemble_`, with a predictor that calls the class itself, so that the two can be compared."""
    name, inner = type(model).__name__, _parse_inner(model.ensemble_, X)
    known = inner.predictor
    classes = np.asarray(getattr(model, "classes_", known.classes))
    if known.returns == "values" and (len(classes) or is_classifier(model)):
        hint = ASK_OUTPUT * known.may_be_classifier
        raise UnsupportedModelError(f"{name} is a classifier, but its `ensemble_` is a regressor.{hint}")
    if len(classes) != len(known.classes):
        raise ValueError(f"{name} has {len(classes)} classes, but its `ensemble_` has {len(known.classes)}.")
    stated = inner.with_predictor(
        model=model,
        classes=classes,
        returns="values" if known.returns == "values" else "labels",
        call=None,
        may_be_classifier=False,
        may_be_regressor=False,
        is_stated=not own_ensemble(model),
    )
    names = list(getattr(model, "feature_names_in_", ()))
    return _named(stated, names) if not known.named and len(names) == len(known.columns) else stated


def _parse_inner(inner: Any, X: Any) -> ParsedModel:
    """An imported ensemble brings along what was stated of its model: a cut-off, an output, or trust in its code."""
    if isinstance(inner, ImportedEnsemble):
        parsed, known = inner.parsed(X), inner.predictor
        parsed = _vouched_for(parsed) if known.is_trusted else parsed
        if (cutoff := known.cutoff) is None:
            return parsed
        return parsed.with_trees(lambda trees: with_cutoff(trees, known.link, cutoff, known.classes))
    if isinstance(inner, Ensemble):
        predictor = Predictor(inner, inner.classes_, inner.columns, inner.named)
        return ParsedModel(predictor, lambda source: (inner.trees, inner.columns))
    return import_model(inner, X)


def _vouched_for(parsed: ParsedModel) -> ParsedModel:
    """The model without any mark of unread code. The trust in that code does not extend to the class around it."""
    columns = tuple(replace(column, unread_code="") for column in parsed.predictor.columns)
    parsed = parsed.with_predictor(custom_method="", columns=columns)
    return parsed.with_columns(lambda _, column: replace(column, unread_code=""))


def _named(parsed: ParsedModel, names: list[Any]) -> ParsedModel:
    """The class knows its columns by name, and hands them on to a model that knows them only by position."""
    predictor = parsed.predictor
    new = {column.name: name for column, name in zip(predictor.columns, names, strict=True)}
    return parsed.with_columns(lambda j, column: replace(column, name=names[j])).with_predictor(
        named=True,
        columns=tuple(replace(column, name=new[column.name]) for column in predictor.columns),
        categoricals={new[old]: categories for old, categories in predictor.categoricals.items()},
        seen={new[old]: categories for old, categories in predictor.seen.items()},
    )

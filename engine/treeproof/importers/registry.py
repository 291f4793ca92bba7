"""Choosing the importer for a model, and noticing methods that its owner has overridden."""

import re
from importlib import import_module
from types import ModuleType
from typing import Any

from treeproof.importers.predictor import ParsedModel, Predictor
from treeproof.model.ensemble import Ensemble

# Importers are named here and loaded on use, since one model may hold another and each importer calls `import_model`.
# Each of these packages has a module of its name in libraries/, with `parse(model, X) -> ParsedModel`. Any other model
# goes to libraries/sklearn.py. A module imports its library only inside functions, since that is slow.
LIBRARIES = ("xgboost", "lightgbm", "catboost")
# The module that reads each one's files. It has `is_binary(content)`, `load(content)`, `SKOPS_TYPES` for the classes
# that are safe to load, and `check_in_skops` for an object of those.
FILE_READERS = {
    "xgboost": "libraries.xgboost_files",
    "lightgbm": "libraries.lightgbm",
    "catboost": "libraries.catboost_files",
}
# The packages whose preprocessing steps are known, each with its module. That has `knows`, `outputs` and
# `SKOPS_TYPES`.
STEP_LIBRARIES = {name: f"pipelines.{name}_steps" for name in ("sklearn", "category_encoders", "feature_engine")}
_KNOWN_PACKAGES = (*LIBRARIES, *STEP_LIBRARIES, "imblearn", "treeproof", "builtins", "abc", "typing")
# The methods that serve only training, scoring and scikit-learn's bookkeeping. Any other may take part in an answer.
_NEVER_PREDICTS = re.compile(
    r"__(?!getattribute__)\w+__|_?(partial_)?fit(_\w+)?|score|[gs]et_params|set_\w+_request|get_metadata_routing"
    r"|get_feature_names_out|_(more|get)_tags|_get_param_names|feature_importances_|_repr_\w+"
)


def importer(module: str) -> ModuleType:
    return import_module(f"treeproof.importers.{module}")


def import_model(model: Any, X: Any) -> ParsedModel:
    """Parse any supported model. `X` is a table that it will be given, or None: a booster may need its categories."""
    parsed = _parse(model, X)
    return parsed.with_predictor(custom_method=custom_method(model) or parsed.predictor.custom_method)


def _parse(model: Any, X: Any) -> ParsedModel:
    if isinstance(ours := getattr(model, "ensemble_", None), Ensemble):
        predictor = Predictor(model, ours.classes_, ours.columns, ours.named)
        return ParsedModel(predictor, lambda source: (ours.trees, ours.columns))
    return importer(f"libraries.{library_of(model) or 'sklearn'}").parse(model, X)


def library_of(model: Any) -> str | None:
    return next((package for package in map(package_of, type(model).__mro__) if package in LIBRARIES), None)


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def custom_method(model: Any) -> str:
    """The name of a method of the user's own that can take part in an answer, or else an empty string.

    That need not be `predict`: a library's `predict` calls other methods, and a subclass can override those too.
    """
    known = [kind for kind in type(model).__mro__ if package_of(kind) in _KNOWN_PACKAGES]
    owners = [model, *(kind for kind in type(model).__mro__ if kind not in known)]
    for name in (name for owner in owners for name in getattr(owner, "__dict__", ())):
        inherited = next((vars(kind)[name] for kind in known if name in vars(kind)), None)
        overrides = hasattr(inherited, "__get__") and not _NEVER_PREDICTS.fullmatch(name)
        if overrides or name in ("predict", "predict_proba", "decision_function"):
            return f"{type(model).__name__}.{name}"
    return ""

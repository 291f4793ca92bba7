"""Choosing the importer for a model, and noticing methods that its owner has overridden."""

import dis
import inspect
import re
from importlib import import_module
from types import ModuleType
from typing import Any

from treeproof.importers.predictor import ParsedModel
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
    parsed, vouched = _parse(model, X), stating_class(model) if _states_trees(model) else None
    return parsed.with_predictor(custom_method=custom_method(model, vouched) or parsed.predictor.custom_method)


def _parse(model: Any, X: Any) -> ParsedModel:
    return importer("stated" if _states_trees(model) else f"libraries.{library_of(model) or 'sklearn'}").parse(model, X)


def _states_trees(model: Any) -> bool:
    """A wrapper that merely forwards the attribute of the model inside it, as FrozenEstimator does, states nothing."""
    is_own = inspect.getattr_static(model, "ensemble_", None) is not None
    return is_own and hasattr(getattr(model, "ensemble_", None), "predict")


def own_ensemble(model: Any) -> Ensemble | None:
    """The trees of one of our own classifiers, which predicts by those very trees, and so needs no check."""
    is_ours = package_of(getattr(type(model), "predict", object)) == "treeproof" and not custom_method(model)
    return trees if isinstance(trees := getattr(model, "ensemble_", None), Ensemble) and is_ours else None


def stating_class(model: Any) -> type | None:
    """The nearest of a model's classes that declares or assigns `ensemble_`. The model need not be fitted yet.

    That class vouches for its own methods and for those that it inherits, but not for a subclass's.
    """
    for kind in type(model).__mro__:
        methods = (inspect.unwrap(value) for value in vars(kind).values() if inspect.isfunction(value))
        if "ensemble_" in vars(kind) or any(map(_assigns_ensemble, methods)):
            return kind
    return None


def _assigns_ensemble(method: Any) -> bool:
    is_named = inspect.isfunction(method) and "ensemble_" in method.__code__.co_names
    steps = dis.get_instructions(method) if is_named else ()
    return any(step.opname == "STORE_ATTR" and step.argval == "ensemble_" for step in steps)


def library_of(model: Any) -> str | None:
    return next((package for package in map(package_of, type(model).__mro__) if package in LIBRARIES), None)


def package_of(kind: Any) -> str:
    return str(getattr(kind, "__module__", "")).partition(".")[0]


def custom_method(model: Any, vouched: type | None = None) -> str:
    """The name of a method of the user's own that can take part in an answer, or else an empty string.

    That need not be `predict`: a library's `predict` calls other methods, and a subclass can override those too.
    The class `vouched` and its bases count as a library's.
    """
    trusted = vouched.__mro__ if vouched else ()
    known = [kind for kind in type(model).__mro__ if package_of(kind) in _KNOWN_PACKAGES or kind in trusted]
    owners = [model, *(kind for kind in type(model).__mro__ if kind not in known)]
    for name in (name for owner in owners for name in getattr(owner, "__dict__", ())):
        inherited = next((vars(kind)[name] for kind in known if name in vars(kind)), None)
        overrides = hasattr(inherited, "__get__") and not _NEVER_PREDICTS.fullmatch(name)
        if overrides or name in ("predict", "predict_proba", "decision_function"):
            return f"{type(model).__name__}.{name}"
    return ""

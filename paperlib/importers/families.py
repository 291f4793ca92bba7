"""Which importer reads a model."""

from dataclasses import replace
from typing import Any

from paperlib.ensemble import Ensemble
from paperlib.importers.predictor import Import, Predictor, Reading
from paperlib.importers.state import state_of

_KNOWN_CODE = ("imblearn", "lightgbm", "paperlib", "sklearn", "xgboost")


def import_model(model: Any, X: Any) -> Import:
    """`X` is a table that the model will be given, or None. A booster may need it to name its categories."""
    found = _import(model, X)
    predictor = replace(found.predictor, custom=custom_method(model) or found.predictor.custom)
    return found._replace(predictor=predictor, state=state_of(model))


def custom_method(model: Any) -> str:
    """The name of a method that predicts, if the user has put one of their own in its place."""
    for name in ("predict", "predict_proba", "decision_function"):
        owner = next((kind for kind in type(model).__mro__ if name in vars(kind)), None)
        is_set = name in getattr(model, "__dict__", ())
        if is_set or (owner and owner.__module__.partition(".")[0] not in _KNOWN_CODE):
            return f"{type(model).__name__}.{name}"
    return ""


def _import(model: Any, X: Any) -> Import:
    if isinstance(ours := getattr(model, "ensemble_", None), Ensemble):
        predictor = Predictor(model, ours.classes_, ours.columns, ours.named)
        return Import(predictor, lambda source: Reading(ours.trees, ours.columns))
    # The libraries are slow to import, so only the model's own is.
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    if "xgboost" in libraries:
        from paperlib.importers.xgboost import from_xgboost

        return from_xgboost(model, X)
    if "lightgbm" in libraries:
        from paperlib.importers.lightgbm import from_lightgbm

        return from_lightgbm(model, X)
    import sklearn
    from sklearn.pipeline import Pipeline

    from paperlib.importers.pipelines import from_pipeline
    from paperlib.importers.sklearn import from_sklearn
    from paperlib.importers.wrappers import WRAPPERS, from_wrapper

    try:
        if isinstance(model, Pipeline):
            return from_pipeline(model, X, import_model)
        return from_wrapper(model, X, import_model) if isinstance(model, WRAPPERS) else from_sklearn(model)
    except AttributeError as error:
        if isinstance(error, ValueError):  # scikit-learn's NotFittedError is both
            raise
        raise ValueError(
            f"This {type(model).__name__} lacks a part that scikit-learn {sklearn.__version__} gives it ({error}). "
            "It was probably saved with another version: use that one, or train it again."
        ) from error

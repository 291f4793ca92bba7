"""Hardening the audited model itself: an estimator with its settings, and the result in its library's own format."""

import math
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import pandas as pd
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline

from treeproof.audit.inputs import AuditInput
from treeproof.defences.hardened.classifier import HardenedClassifier
from treeproof.defences.hardened.fitting import cloned
from treeproof.importers.imported import ImportedEnsemble, import_renamed
from treeproof.importers.prepare import as_ensemble
from treeproof.importers.registry import library_of, own_ensemble
from treeproof.model.ensemble import Ensemble
from treeproof.tables.table import Table

# A model's file may come from anyone, so of the settings that it records, only those that shape the trees are used.
_FROM_FILES = """boosting learning_rate num_leaves max_depth min_data_in_leaf min_sum_hessian_in_leaf bagging_fraction
    bagging_freq feature_fraction feature_fraction_bynode extra_trees max_delta_step lambda_l1 lambda_l2
    min_gain_to_split max_bin path_smooth is_unbalance scale_pos_weight zero_as_missing monotone_constraints
    interaction_constraints depth l2_leaf_reg rsm border_count grow_policy one_hot_max_size random_strength subsample
    bootstrap_type class_weights auto_class_weights random_seed data_sample_strategy top_rate other_rate cat_smooth
    cat_l2 max_cat_threshold min_data_per_group"""
_REACHES_OUT = re.compile(r"machine|^(mlist|workers|nodes|fs)$|_file|^forced_splits")  # among LightGBM's settings
# LightGBM has many names for the number of rounds, and for stopping early.
_ROUNDS = re.compile(r"n(um)?_(iter|tree|round|boost)|nrounds|max_iter|early_stopping")
NO_SETTINGS = (
    "The settings of an XGBoost file or a bare Booster are not known. The refit has the same number of trees and the "
    "same depth as yours, a learning rate to suit, and XGBoost's defaults otherwise, with no monotone constraints."
)


@dataclass(eq=False, repr=False, kw_only=True)
class AuditedRefit(HardenedClassifier):
    """Takes the audit's table, whose names and dtypes may be a file's, and gives each clone what the `audited` took."""

    audited: ImportedEnsemble

    def _given(self, table: Table) -> Any:
        return as_audited(self.audited, table.to_native())

    def _read(self, model: Any, X: Any) -> Any:
        return ensemble_like(self.audited, model, X, None)


def ensemble_like(audited: Ensemble, model: Any, X: pd.DataFrame, cutoff: float | None) -> Ensemble:
    """A new model's ensemble for the audit's table `X`. A refit is read just as the audited model was."""
    if own_ensemble(model) or not isinstance(audited, ImportedEnsemble):
        return as_ensemble(model, cutoff=cutoff)
    known = audited.predictor
    names = {ours: own.name for ours, own in zip(audited.read(X[:1]).frame, known.columns, strict=True)}
    if known.accepted_form == audited.form and all(ours == own for ours, own in names.items()):
        return as_ensemble(model, X, cutoff=cutoff, trust_code=known.is_trusted)
    return import_renamed(model, X, names, cutoff, trust_code=known.is_trusted)


def as_audited(audited: ImportedEnsemble, X: pd.DataFrame) -> Any:
    """The rows as the audited model takes them. A Pipeline also has to be fitted on the columns that it drops."""
    rows, model = audited.predictor.input_for(audited.read(X)), audited.predictor.model
    if audited.predictor.is_pipeline and isinstance(rows, pd.DataFrame) and hasattr(model, "feature_names_in_"):
        dropped = {name: X[name].array if name in X else None for name in model.feature_names_in_ if name not in rows}
        return rows.assign(**dropped)[model.feature_names_in_]
    return rows


class Settings(NamedTuple):
    """How to fit a model like the audited one."""

    estimator: Any
    fit_params: dict[str, Any]
    note: str = ""  # on any of its settings that are not known


def settings_of(inputs: AuditInput) -> Settings:
    if not isinstance(inputs.model, ImportedEnsemble):
        raise ValueError("It is one of our robust learners already, or bare trees.")
    model = inputs.model.predictor.model
    if isinstance(model, BaseSearchCV | HardenedClassifier):
        model = model.estimator_ if isinstance(model, HardenedClassifier) else model.best_estimator_
    prefix, booster = (f"{model.steps[-1][0]}__", model[-1]) if isinstance(model, Pipeline) else ("", model)
    # LightGBM is told in `fit` which of its numbers are categories.
    coded = _recorded(booster).get("categorical_feature") if library_of(booster) == "lightgbm" else None
    fit_params = {f"{prefix}categorical_feature": coded} if coded else {}
    if inputs.origin.is_library_file or not hasattr(model, "get_params"):
        return Settings(_like_booster(model, inputs.model), fit_params, NO_SETTINGS * (library_of(model) == "xgboost"))
    estimator = cloned(model)
    last = _as_it_was_fitted(booster, estimator[-1] if prefix else estimator)
    estimator = estimator.set_params(**{prefix.removesuffix("__"): last}) if prefix else last
    for part in (estimator, *estimator.get_params().values()):
        _keep_to_itself(part)
    return Settings(estimator, fit_params)


def _recorded(model: Any) -> dict[str, Any]:
    """A LightGBM model's settings under their main names, which only a booster that is read from a file has."""
    import lightgbm

    with tempfile.TemporaryDirectory() as folder:
        getattr(model, "booster_", model).save_model(path := Path(folder, "model.txt"))
        return lightgbm.Booster(model_file=path).params


def _like_booster(model: Any, ensemble: ImportedEnsemble) -> Any:
    n_classes, library = len(ensemble.classes_), library_of(model)
    coded = [j for j, column in enumerate(ensemble.predictor.columns) if column.categories is not None]
    rounds = ensemble.n_trees if n_classes == 2 else ensemble.n_trees // n_classes
    if library == "xgboost":
        import xgboost

        trees = (model if isinstance(model, xgboost.Booster) else model.get_booster()).get_dump()
        depth = max(len(tabs) for tree in trees for tabs in re.findall(r"^\t*", tree, re.MULTILINE))
        settings: dict[str, Any] = {
            "n_estimators": rounds,
            "max_depth": max(depth, 1),
            "learning_rate": min(0.3, 30 / rounds),
        }
        return xgboost.XGBClassifier(
            **settings, enable_categorical=bool(coded), missing=getattr(model, "missing", math.nan)
        )
    recorded = _recorded(model) if library == "lightgbm" else model.get_params()
    settings = {name: value for name, value in recorded.items() if name in _FROM_FILES.split()}
    if library == "lightgbm":
        import lightgbm

        return lightgbm.LGBMClassifier(n_estimators=rounds, verbose=-1, **settings)
    quiet = {"verbose": 0, "allow_writing_files": False}
    return type(model)(iterations=model.tree_count_, cat_features=tuple(coded) or None, **settings, **quiet)


def _as_it_was_fitted(fitted: Any, estimator: Any) -> Any:
    """A booster's clone, with the rounds that it kept, since the audit has no rows to stop early by."""
    if library_of(fitted) == "xgboost" and hasattr(fitted, "best_iteration"):
        return estimator.set_params(n_estimators=fitted.best_iteration + 1, callbacks=None, early_stopping_rounds=None)
    if library_of(fitted) == "lightgbm" and fitted.best_iteration_:
        settings = {name: value for name, value in estimator.get_params().items() if not _ROUNDS.match(name)}
        return type(estimator)(**settings | {"n_estimators": fitted.best_iteration_})
    if library_of(fitted) == "catboost":
        _set_catboost(estimator, "n_estimators num_trees num_boost_round use_best_model", iterations=fitted.tree_count_)
        if coded := tuple(fitted.get_cat_feature_indices()):  # they may have been named only in `fit`
            estimator.set_params(cat_features=coded)
    return estimator


def _keep_to_itself(part: Any) -> None:
    """An audit's fits print nothing, and use no file and no network, whatever the settings of the model that it got."""
    if isinstance(part, Pipeline):
        part.set_params(memory=None, verbose=False)
    elif library_of(part) == "catboost":
        _set_catboost(part, "verbose silent logging_level save_snapshot", verbose=0, allow_writing_files=False)
    elif library_of(part) == "lightgbm" and hasattr(part, "get_params"):
        if named := next(filter(_REACHES_OUT.search, part.get_params()), None):
            raise ValueError(f"Its setting {named} names a file or a machine, which an audit does not use.")
        part.set_params(verbose=-1)


def _set_catboost(estimator: Any, synonyms: str, **settings: Any) -> None:
    """CatBoost refuses two names for one setting, and has no public way to remove one."""
    for name in synonyms.split():
        estimator._init_params.pop(name, None)
    estimator.set_params(**settings)


def saved(model: Any) -> tuple[str, bytes]:
    """The suffix and the content of a fitted model's file."""
    if (library := library_of(model)) == "lightgbm":
        return ".txt", model.booster_.model_to_string().encode()
    if library:
        with tempfile.TemporaryDirectory() as folder:
            model.save_model(path := Path(folder, "model.json" if library == "xgboost" else "model.cbm"))
            return path.suffix, path.read_bytes()
    import skops.io

    try:
        content = skops.io.dumps(model)
        skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))
    except Exception:  # skops cannot hold everything that a user's own step may, such as a lambda
        return ".pkl", cloudpickle.dumps(model)
    return ".skops", content

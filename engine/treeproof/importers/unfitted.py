"""Refusing an estimator before it is fitted, as far as its class and its settings show that it cannot be verified."""

from typing import Any

from sklearn import ensemble as sk
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import RFE
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.tree import BaseDecisionTree

from treeproof.errors import UnsupportedModelError
from treeproof.importers.committees.sklearn import COMMITTEES
from treeproof.importers.libraries.sklearn import converter_of
from treeproof.importers.pipelines.effects import refusal
from treeproof.importers.pipelines.sklearn_steps import ROW_WISE
from treeproof.importers.pipelines.steps import flatten
from treeproof.importers.registry import STEP_LIBRARIES, custom_method, importer, library_of, package_of, stating_class
from treeproof.importers.wrappers import WRAPPERS
from treeproof.types import Model

# Settings of XGBoost, LightGBM and CatBoost, each with the values that cannot be verified, and why.
_SETTINGS: dict[str, tuple[list[Any], str]] = {
    "booster": (["gblinear"], "is linear, not made of trees"),
    "multi_strategy": (["multi_output_tree"], "has a vector in each leaf"),
    "linear_tree": ([True], "has linear leaves"),
    "pred_early_stop": ([True], "does not answer by the sum of all its trees"),
}


def check_verifiable(estimator: Model, trust_code: bool = False) -> None:
    """Raise `UnsupportedModelError` if an estimator's class or settings show that it could not be verified once fitted.

    Nothing is fitted. So what only a fitted model shows, such as whether a class predicts as its `ensemble_` does,
    is left to `verify`.

    Parameters
    ----------
    estimator : classifier or regressor
        It may be a Pipeline, a wrapper or a committee.
    trust_code : bool, default False
        As in `as_ensemble`.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from treeproof import check_verifiable
    >>> check_verifiable(GaussianNB())
    Traceback (most recent call last):
    treeproof.errors.UnsupportedModelError: GaussianNB is not a supported tree model. ...
    """
    name, stating = type(estimator).__name__, stating_class(estimator)
    for member in [] if stating else _checked_members(estimator):
        check_verifiable(member, trust_code)
    if not (method := custom_method(estimator, stating)) or trust_code:
        return
    hint = "If it answers just as its library's does, state that with `trust_code`."
    if stating:
        hint = f"If {name} still predicts as its `ensemble_` does, write `ensemble_ = None` in its class body."
    raise UnsupportedModelError(
        f"{method} is your own code, which cannot be followed, so nothing can be proved of it. {hint}"
    )


def _checked_members(estimator: Any) -> list[Any]:
    """Refuse what is wrong with the estimator itself, and give the estimators inside it."""
    name, members = type(estimator).__name__, []
    if isinstance(estimator, Pipeline):
        *steps, last = flatten(estimator) or [None]
        _check_steps(steps)
        members = [last]
    elif library_of(estimator):
        settings = estimator.get_params()
        for key, (values, cause) in _SETTINGS.items():
            if settings.get(key) in values:
                raise UnsupportedModelError(f"With {key}={settings[key]!r}, {name} {cause}, and cannot be verified.")
    elif isinstance(estimator, sk.VotingClassifier):
        members = [member for _, member in estimator.estimators if member != "drop"]
    elif isinstance(estimator, (*WRAPPERS, *COMMITTEES, RFE, sk.BaggingClassifier)):
        is_default = estimator.estimator is None and isinstance(estimator, sk.BaggingClassifier)
        members = [] if is_default else [estimator.estimator]
    elif isinstance(estimator, sk.AdaBoostClassifier) and estimator.estimator is not None:
        if not isinstance(last := flatten(estimator.estimator)[-1], BaseDecisionTree):
            raise UnsupportedModelError(f"This {name} is made of {type(last).__name__}, not of decision trees.")
    elif "treeproof" not in map(package_of, type(estimator).__mro__):
        converter_of(estimator)
    return members


def _check_steps(steps: list[Any], get_all_columns: bool = True) -> None:
    for step in steps:
        if isinstance(step, ColumnTransformer):
            parts = [part for _, part, _ in step.transformers] + [step.remainder]
        elif isinstance(step, FeatureUnion):
            parts = [part for _, part in step.transformer_list]
        else:
            module = STEP_LIBRARIES.get(package_of(type(step)))
            if module and not importer(module).knows(type(step)):
                raise refusal(step)
            if get_all_columns and type(step) in ROW_WISE:
                raise refusal(step, "which mixes all the columns without a formula, so that none of them may move")
            continue
        inside = [inner for part in parts if part != "drop" for inner in flatten(part)]
        _check_steps(inside, get_all_columns and isinstance(step, FeatureUnion))

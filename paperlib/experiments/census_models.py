"""The models of the Census experiment: the authors' three, fair baselines, and the equations themselves."""

from typing import Any, NamedTuple

import lightgbm
import numpy as np
import pandas as pd

from paperlib.defences.adversarial_boosting import AdversarialBoostingClassifier
from paperlib.defences.adversarial_training import AdversarialTrainingClassifier
from paperlib.defences.authors_code import AuthorsBoostingClassifier, AuthorsTrainingClassifier
from paperlib.threats.rules import Rules

GBDT, BOOSTING, AUTHORS = AS_PUBLISHED = ("GBDT at 1/n", "Adv. boosting at 1/n", "Authors' formula")
STOCK, MONOTONE, DROPPED, FAIR_BOOSTING = BASELINES = (
    *("Stock LightGBM", "Monotone constraints", "Attacked columns dropped", "Adv. boosting"),
)
EQUATION_3, COOLED, DEFAULT = EQUATIONS = ("Eq. 3 as written", "Eq. 3 at T = 0.1", "Adv. training (default)")
METHODS = (*AS_PUBLISHED, *BASELINES, *EQUATIONS)

# A lie must not raise the score. LightGBM cannot constrain the three categories.
AGAINST_THE_ATTACKER = {"capital_gain": -1, "hours_per_week": -1, "education_num": 1}
# Equation 3 fits every tree to every perturbation, at ten times the cost of the others.
MAX_TREES_ON_ALL = 100


class Split(NamedTuple):
    X_train: pd.DataFrame
    y_train: np.ndarray
    X_val: pd.DataFrame
    y_val: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


def fit(method: str, split: Split, threat: Rules, n_trees: int = 500) -> Any:
    """The authors' three grow all `n_trees`, like their saved models. The others stop on the validation rows.

    With fewer than 500 trees, every learning rate is raised to make up for it, by at most four times.
    """
    if method not in METHODS:
        raise ValueError(f"There is no method {method!r}; the methods are {', '.join(METHODS)}.")
    X, y, haste = split.X_train, split.y_train, float(np.clip(500 / n_trees, 1, 4))
    if method in (GBDT, STOCK, MONOTONE, DROPPED):
        return _undefended(method, split, threat, n_trees, haste)
    if method in (BOOSTING, AUTHORS):
        kind, rate = (AuthorsBoostingClassifier, 0.1) if method == BOOSTING else (AuthorsTrainingClassifier, 0.05)
        model: Any = kind(threat, n_estimators=n_trees, learning_rate=rate * haste, reg_lambda=0, n_iter_no_change=None)
        return model.fit(X, y)
    models = {
        FAIR_BOOSTING: AdversarialBoostingClassifier(threat),
        EQUATION_3: AdversarialTrainingClassifier(threat, temperature=1, sample=False, learning_rate=0.1, reg_lambda=0),
        COOLED: AdversarialTrainingClassifier(threat, temperature=0.1),
        DEFAULT: AdversarialTrainingClassifier(threat),
    }
    most = min(n_trees, MAX_TREES_ON_ALL) if method == EQUATION_3 else n_trees
    model = models[method].set_params(n_estimators=most, learning_rate=models[method].learning_rate * haste)
    return model.fit(X, y, X_val=split.X_val, y_val=split.y_val)


def _undefended(method: str, split: Split, threat: Rules, n_trees: int, haste: float) -> lightgbm.Booster:
    params = {"objective": "binary", "learning_rate": 0.1 * haste, "num_leaves": 24, "verbosity": -1, "num_threads": 1}
    params |= {"deterministic": True, "force_col_wise": True}
    X, y = split.X_train, split.y_train
    if method == GBDT:
        return lightgbm.train(params, lightgbm.Dataset(X, y, weight=np.full(len(y), 1 / len(y))), n_trees)
    ours = AdversarialTrainingClassifier(threat)
    if method != STOCK:  # the rival defences get the settings that ours has
        params |= {"learning_rate": ours.learning_rate * haste, "lambda_l2": ours.reg_lambda}
    if method == DROPPED:
        X = X.drop(columns=list(threat.names))
    if method == MONOTONE:
        params["monotone_constraints"] = [AGAINST_THE_ATTACKER.get(name, 0) for name in X]
    train = lightgbm.Dataset(X, y)
    valid = train.create_valid(split.X_val[X.columns], split.y_val)
    return lightgbm.train(params, train, n_trees, [valid], callbacks=[lightgbm.early_stopping(50, verbose=False)])

"""Jung's five models, at their libraries' defaults. Notebooks 01, 02, 03, 05, 06 and 09 all take them from here."""

from sklearn.base import BaseEstimator
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier


def classifiers(seed: int, tree_method: str | None = None) -> dict[str, BaseEstimator]:
    """Add a line for another model. `tree_method` is XGBoost's way to choose thresholds."""
    return {
        "CART": DecisionTreeClassifier(random_state=seed),
        "AdaBoost": AdaBoostClassifier(random_state=seed),
        "GradientBoosting": GradientBoostingClassifier(random_state=seed),
        "RandomForest": RandomForestClassifier(random_state=seed),
        "XGBoost": XGBClassifier(tree_method=tree_method, random_state=seed, n_jobs=1),
    }

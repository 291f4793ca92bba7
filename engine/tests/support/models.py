"""Small models of every supported family, on tables with ties, gaps and categories."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import xgboost as xgb
from catboost import CatBoostClassifier
from imblearn import ensemble as imb
from sklearn import ensemble as sk
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier as Cart

from engine.tests.support.built import CATBOOST, bins

LGB = {"verbose": -1, "n_jobs": 1, "min_child_samples": 3, "min_data_per_group": 1, "num_leaves": 6}
XGB = {"n_jobs": 1, "max_depth": 3, "enable_categorical": True, "min_child_weight": 0.1}

# name: (model from a seed, takes missing values, takes categories)
FAMILIES = {
    "cart": (lambda s: Cart(max_depth=5, random_state=s), True, False),
    "forest": (lambda s: sk.RandomForestClassifier(4, random_state=s), True, False),
    "shallow_forest": (lambda s: sk.RandomForestClassifier(6, max_depth=3, random_state=s), True, False),
    "extra": (lambda s: sk.ExtraTreesClassifier(2, max_depth=4, random_state=s), True, False),
    "bagging": (
        lambda s: sk.BaggingClassifier(Cart(), 4, max_samples=12, max_features=2, random_state=s),
        True,
        False,
    ),
    "adaboost": (
        lambda s: sk.AdaBoostClassifier(Cart(max_depth=2), n_estimators=6, random_state=s),
        False,
        False,
    ),
    "boosting": (
        lambda s: sk.GradientBoostingClassifier(n_estimators=6, learning_rate=0.5, random_state=s),
        False,
        False,
    ),
    "histogram": (
        lambda s: sk.HistGradientBoostingClassifier(max_iter=6, max_depth=3, min_samples_leaf=3, learning_rate=0.5),
        True,
        True,
    ),
    "xgboost": (lambda s: xgb.XGBClassifier(n_estimators=6, **XGB), True, True),
    "xgboost_zero": (lambda s: xgb.XGBClassifier(n_estimators=4, missing=0, **XGB), True, False),
    "xgboost_dart": (
        lambda s: xgb.XGBClassifier(n_estimators=5, booster="dart", rate_drop=0.4, **XGB),
        True,
        False,
    ),
    "lightgbm": (lambda s: lgb.LGBMClassifier(n_estimators=6, learning_rate=0.5, **LGB), True, True),
    "lightgbm_zero": (
        lambda s: lgb.LGBMClassifier(n_estimators=4, learning_rate=0.5, zero_as_missing=True, **LGB),
        True,
        True,
    ),
    "lightgbm_forest": (
        lambda s: lgb.LGBMClassifier(boosting_type="rf", n_estimators=4, subsample=0.7, subsample_freq=1, **LGB),
        True,
        True,
    ),
    "tangled": (lambda s: sk.GradientBoostingClassifier(n_estimators=3, max_depth=4, random_state=s), False, False),
}


def made(family, seed):
    return (FAMILIES | BUILT)[family][0](seed)


def catboost(seed, **settings):
    return CatBoostClassifier(6, depth=3, learning_rate=0.5, random_seed=seed, **CATBOOST, **settings)


def voting(seed, kind, families):
    return sk.VotingClassifier([(name, made(name, seed)) for name in families], voting=kind, weights=[2, 1, 2])


def steps(seed):
    signed_root = pre.FunctionTransformer(lambda X: -np.sign(X) * np.sqrt(abs(X)))
    binned = make_pipeline(SimpleImputer(), bins(3, "onehot-dense"))
    parts = (signed_root, ["a"]), (pre.PowerTransformer(), ["b"]), (binned, ["a", "n"])
    return make_pipeline(make_column_transformer(*parts), made("xgboost", seed))


def selected(seed):
    quantiles = pre.QuantileTransformer(n_quantiles=20, output_distribution="normal")
    return make_pipeline(quantiles, pre.FunctionTransformer(np.square), SelectKBest(k=2), made("lightgbm", seed))


# Models that are more than one library's plain sum of trees.
BUILT = {
    "catboost": (catboost, True, False),
    "catboost_counters": (lambda s: catboost(s, cat_features=("colour",), max_ctr_complexity=4), False, True),
    "sigmoid": (lambda s: CalibratedClassifierCV(made("xgboost", s), cv=3), True, True),
    "isotonic": (lambda s: CalibratedClassifierCV(made("shallow_forest", s), method="isotonic", cv=2), True, False),
    "soft_vote": (lambda s: voting(s, "soft", ["lightgbm", "xgboost", "histogram"]), True, True),
    "hard_vote": (lambda s: voting(s, "hard", ["cart", "adaboost", "boosting"]), False, False),
    "balanced": (lambda s: imb.BalancedBaggingClassifier(Cart(max_depth=3), 4, random_state=s), False, False),
    "easy": (
        lambda s: imb.EasyEnsembleClassifier(2, made("adaboost", s), random_state=s),
        False,
        False,
    ),
    "steps": (steps, True, False),
    "selected": (selected, False, False),
}
COLOURS = ["blue", "green", "red", "white"]


def table(seed, classes=2, missing=False, categories=False, rows=90):
    """Few distinct values, so that rows repeat with different labels and votes tie."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "a": rng.integers(-4, 5, rows) / 4,
            "b": (rng.integers(-3, 4, rows) * 0.3).astype(np.float32),
            "n": rng.integers(-2, 4, rows),
        }
    )
    score = X.a * X.b + X.a + 0.3 * X.n + rng.normal(0, 0.5, rows)
    if categories:
        X.insert(1, "colour", pd.Categorical(rng.choice(COLOURS, rows), COLOURS))
        score += X.colour.isin(["blue", "red"])
    if missing:
        for name in X.columns.drop("n"):
            X.loc[rng.random(rows) < 0.12, name] = np.nan
    return X, pd.qcut(score, classes, labels=False).to_numpy()


def fitted(family, seed, classes=2):
    make, missing, categories = (FAMILIES | BUILT)[family]
    X, y = table(seed, classes, missing, categories)
    model = make(seed).fit(X, y)
    return (tangle(model, seed) if family == "tangled" else model), X, y


def tangle(model, seed):
    """Shuffle each tree's splits, so that paths contradict themselves, as LightGBM 4.3's extra trees do."""
    rng = np.random.default_rng(seed)
    for tree in (member.tree_ for member in model.estimators_.ravel()):
        splits = np.flatnonzero(tree.feature >= 0)
        order = rng.permutation(splits)
        tree.feature[splits], tree.threshold[splits] = tree.feature[order], tree.threshold[order]
        tree.value[:] = rng.normal(0, 3, tree.value.shape)
    return model


def fitted_pipeline():
    X, y = table(0, missing=True, categories=True)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    front = make_column_transformer((numbers, ["a", "b", "n"]), (OneHotEncoder(), ["colour"]))
    return make_pipeline(front, Cart(max_depth=6, random_state=0)).fit(X, y), X, y


def fitted_or_pipeline(family):
    return fitted_pipeline() if family == "pipeline" else fitted(family, 0)

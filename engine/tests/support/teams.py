"""Models as teams build them, on Census with some gaps."""

import category_encoders as ce
import lightgbm as lgb
import numpy as np
import xgboost as xgb
from catboost import CatBoostClassifier, CatBoostRegressor
from feature_engine import discretisation, encoding, imputation, outliers, selection, transformation
from imblearn import ensemble as imb
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as with_sampler
from sklearn import ensemble as sk
from sklearn import feature_selection as fs
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from engine.tests.support.built import CATBOOST, bins
from engine.tests.support.datasets import load_dataset

WORDS, NUMBERS = ["workclass", "marital_status", "occupation"], ["age", "capital_gain", "hours_per_week"]


def census(rows=900):
    """Text as plain objects, as it comes from a file, with gaps in one column of each kind."""
    X, y = load_dataset("census")
    X, rng = (
        X[:rows][[*NUMBERS, *WORDS]].astype(dict.fromkeys(WORDS, object) | {"age": float}),
        np.random.default_rng(0),
    )
    X.loc[rng.random(rows) < 0.05, "age"] = np.nan
    X.loc[rng.random(rows) < 0.05, "workclass"] = np.nan
    return X, y[:rows].to_numpy()


def premium(X, y):
    """A positive amount for the regressors to learn."""
    return np.round(100 + 80 * y + X["hours_per_week"].to_numpy() + np.random.default_rng(0).gamma(2, 10, len(y)))


def capped_log(X):
    return np.log1p(np.clip(X, 0, 20_000))


class Capper(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.low_, self.high_ = X.quantile(0.01), X.quantile(0.99)
        return self

    def transform(self, X):
        return X.clip(self.low_, self.high_, axis=1)


def front(*on_numbers, words=None):
    words = words or pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer((make_pipeline(*on_numbers or [SimpleImputer()]), NUMBERS), (words, WORDS))


def light(kind=lgb.LGBMClassifier, **settings):
    return kind(n_estimators=15, num_leaves=8, learning_rate=0.3, verbose=-1, n_jobs=1, **settings)


def extreme(kind=xgb.XGBClassifier, **settings):
    return kind(n_estimators=15, max_depth=3, n_jobs=1, **settings)


def forest(kind=sk.RandomForestClassifier):
    return kind(8, max_depth=5, random_state=0)


def cat(kind=CatBoostClassifier, **settings):
    """CatBoost takes no gap in a category, so teams fill those first."""
    model = kind(
        iterations=25,
        depth=4,
        learning_rate=0.3,
        max_ctr_complexity=3,
        cat_features=tuple(WORDS),
        **CATBOOST,
        **settings,
    )
    return make_pipeline(imputation.CategoricalImputer(variables=WORDS), model)


def filled():
    return imputation.CategoricalImputer(variables=WORDS), imputation.MeanMedianImputer()


def log():
    return pre.FunctionTransformer(np.log1p)


CLASSIFIERS = {
    "log and calibration": lambda: CalibratedClassifierCV(make_pipeline(front(SimpleImputer(), log()), light())),
    "isotonic calibration": lambda: make_pipeline(front(), CalibratedClassifierCV(extreme(), method="isotonic", cv=3)),
    "one calibrated forest": lambda: CalibratedClassifierCV(make_pipeline(front(), forest()), ensemble=False, cv=2),
    "own function": lambda: make_pipeline(front(pre.FunctionTransformer(capped_log)), extreme()),
    "own class": lambda: make_pipeline(
        front(Capper(), SimpleImputer()), sk.GradientBoostingClassifier(n_estimators=15)
    ),
    "power and target": lambda: make_pipeline(
        front(pre.PowerTransformer(), words=pre.TargetEncoder()), sk.HistGradientBoostingClassifier(max_iter=15)
    ),
    "quantiles": lambda: make_pipeline(
        front(pre.QuantileTransformer(n_quantiles=50, output_distribution="normal")), forest()
    ),
    "bins": lambda: make_pipeline(
        front(SimpleImputer(), bins(5, "onehot"), words=pre.OneHotEncoder(handle_unknown="ignore")), extreme()
    ),
    "flags": lambda: make_pipeline(
        front(SimpleImputer(), pre.Binarizer(threshold=40)), fs.VarianceThreshold(0.01), light()
    ),
    "best columns": lambda: make_pipeline(front(), fs.SelectKBest(k=8), forest(sk.ExtraTreesClassifier)),
    "important columns": lambda: make_pipeline(front(), fs.SelectFromModel(forest()), light()),
    "eliminated columns": lambda: make_pipeline(
        front(), fs.RFE(DecisionTreeClassifier(max_depth=4, random_state=0), step=0.3)
    ),
    "category_encoders": lambda: make_pipeline(
        ce.WOEEncoder(cols=WORDS[:2]), ce.BinaryEncoder(cols=WORDS[2:]), light()
    ),
    "scorecard": lambda: make_pipeline(
        *filled(),
        discretisation.EqualWidthDiscretiser(["age"], 3, return_object=True),
        encoding.RareLabelEncoder(0.1, n_categories=2),
        encoding.MeanEncoder(),
        sk.AdaBoostClassifier(n_estimators=15),
    ),
    "feature_engine": lambda: make_pipeline(
        *filled(),
        outliers.Winsorizer(variables=["hours_per_week"], tail="both"),
        transformation.LogTransformer(["age"]),
        selection.DropFeatures(["workclass"]),
        encoding.OneHotEncoder(),
        extreme(),
    ),
    "soft vote": lambda: sk.VotingClassifier(
        [("light", make_pipeline(front(), light())), ("forest", make_pipeline(front(), forest())), ("cat", cat())],
        voting="soft",
        weights=[2, 1, 1],
    ),
    "hard vote": lambda: make_pipeline(
        front(), sk.VotingClassifier([("a", light()), ("b", extreme()), ("c", forest())])
    ),
    "balanced forest": lambda: make_pipeline(front(), forest(imb.BalancedRandomForestClassifier)),
    "balanced bagging": lambda: make_pipeline(front(), imb.BalancedBaggingClassifier(n_estimators=5, random_state=0)),
    "easy ensemble": lambda: make_pipeline(
        front(), imb.EasyEnsembleClassifier(3, sk.AdaBoostClassifier(n_estimators=8), random_state=0)
    ),
    "tuned threshold": lambda: TunedThresholdClassifierCV(
        GridSearchCV(with_sampler(front(), SMOTE(random_state=0), CalibratedClassifierCV(light(), cv=2)), {}, cv=2),
        cv=0.5,
        random_state=0,
    ),
    "catboost": cat,
}
REGRESSORS = {
    "tweedie": lambda: make_pipeline(front(), light(lgb.LGBMRegressor, objective="tweedie")),
    "gamma": lambda: make_pipeline(front(), extreme(xgb.XGBRegressor, objective="reg:gamma")),
    "catboost regressor": lambda: cat(CatBoostRegressor),
    "log target": lambda: TransformedTargetRegressor(
        make_pipeline(front(), forest(sk.RandomForestRegressor)), func=np.log, inverse_func=np.exp
    ),
}

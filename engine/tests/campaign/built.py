"""Random models as teams build them: with more kinds of step, calibrated, in committees, or as regressors."""

import re

import category_encoders as ce
import lightgbm as lgb
import numpy as np
import xgboost as xgb
from catboost import CatBoostClassifier, CatBoostRegressor
from feature_engine import discretisation, encoding, imputation, outliers, transformation
from imblearn import ensemble as imb
from sklearn import ensemble as sk
from sklearn import feature_selection as fs
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from engine.tests.campaign.estimators import LIBRARIES, Model
from engine.tests.campaign.tables import pick
from engine.tests.support.built import CALIBRATIONS, CATBOOST, bins


def draw_built(rng, columns, kind, X, y, is_regressor):
    seed, binary = int(rng.integers(2**30)), len(set(y)) == 2
    np.random.seed(seed)  # for the steps that are given no seed of their own
    # Without an encoder, a model would take these categories for numbers.
    needs_steps = any(c.is_category and c.style == "plain" and c.dtype.kind in "fi" for c in columns)
    if is_regressor:
        y = y + rng.integers(1, 4, len(y)) / 2

    def member(with_steps):
        category = None if with_steps else next((j for j, c in enumerate(columns) if c.is_category), None)
        model = _regressor(rng, seed, category) if is_regressor else _classifier(rng, binary, seed, category)
        return make_pipeline(*_steps(rng, columns, kind, is_regressor), model) if with_steps else model

    def committee(with_steps):
        members = [
            (f"m{k}", member(with_steps and (needs_steps or rng.random() < 0.8))) for k in range(rng.integers(2, 4))
        ]
        weights = pick(rng, [None, None, rng.integers(1, 4, len(members)).tolist(), rng.random(len(members))])
        if is_regressor:
            return sk.VotingRegressor(members, weights=weights)
        members = [(name, calibrated(model) if rng.random() < 0.2 else model) for name, model in members]
        return sk.VotingClassifier(members, voting=pick(rng, ["soft", "soft", "hard"]), weights=weights)

    def calibrated(model):
        settings = {"cv": int(rng.integers(2, 4)), "ensemble": bool(rng.random() < 0.7)}
        adds_up = not re.search("ova|OneVsAll|_lambda|logitraw", repr(model.get_params()))  # as a temperature needs
        method = pick(rng, CALIBRATIONS if adds_up else CALIBRATIONS[:2])
        return model if is_regressor else CalibratedClassifierCV(model, method=method, **settings)

    with_steps = needs_steps or rng.random() < 0.6
    shapes = [
        lambda: member(with_steps),
        lambda: member(with_steps),
        lambda: calibrated(member(with_steps)),
        lambda: committee(with_steps),
        lambda: calibrated(committee(with_steps)),
        lambda: make_pipeline(
            *_steps(rng, columns, kind, is_regressor), pick(rng, [committee(False), calibrated(member(False))])
        ),
    ]
    model = pick(rng, shapes)()
    if is_regressor and rng.random() < 0.15:
        model = TransformedTargetRegressor(model, func=np.log1p, inverse_func=np.expm1)
    model.fit(X, y)
    if not is_regressor and binary and hasattr(model, "predict_proba") and rng.random() < 0.3:
        cutoff = pick(rng, [0.25, 0.3, 0.5, 0.7])
        if rng.random() < 0.5:
            return Model(model, lambda Z: (model.predict_proba(Z)[:, 1].astype(float) >= cutoff).astype(int), cutoff)
        model = FixedThresholdClassifier(FrozenEstimator(model), threshold=cutoff, pos_label=pick(rng, [0, 1])).fit(
            X, y
        )
    return Model(model, lambda Z: np.ravel(model.predict(Z)))


def _catboost(rng, seed, category):
    settings = {"iterations": int(rng.integers(1, 9)), "depth": int(rng.integers(1, 5)), "learning_rate": 0.5}
    settings |= pick(rng, [{}, {}, {"nan_mode": "Max"}, {"grow_policy": pick(rng, ["Depthwise", "Lossguide"])}])
    if category is not None:  # a short run makes no combinations unless it is told to
        settings |= {"cat_features": (category,), "one_hot_max_size": pick(rng, [1, 9]), "max_ctr_complexity": 4}
    return CATBOOST | settings | {"random_seed": seed}


def _classifier(rng, binary, seed, category):
    if (library := pick(rng, [*LIBRARIES, "catboost", "catboost", "imblearn"])) in LIBRARIES:
        return LIBRARIES[library](rng, binary, seed, category, False)[0]
    if library == "catboost":
        loss = "Logloss" if binary else pick(rng, ["MultiClass", "MultiClassOneVsAll"])
        return CatBoostClassifier(loss_function=loss, **_catboost(rng, seed, category))
    tree, count = DecisionTreeClassifier(max_depth=2), int(rng.integers(2, 5))
    models = [
        imb.BalancedRandomForestClassifier(count, max_depth=3),
        imb.BalancedBaggingClassifier(tree, count, max_features=0.7),
        imb.RUSBoostClassifier(tree, n_estimators=count),
        imb.EasyEnsembleClassifier(count, sk.AdaBoostClassifier(n_estimators=3)),
        sk.BaggingClassifier(xgb.XGBClassifier(n_estimators=2, max_depth=2, n_jobs=1), count, max_features=0.7),
    ]
    return pick(rng, models).set_params(random_state=seed)


def _regressor(rng, seed, category):
    count, tree = int(rng.integers(2, 7)), DecisionTreeRegressor(max_depth=3)
    losses = ["reg:squarederror", "count:poisson", "reg:gamma", "reg:tweedie", "reg:absoluteerror"]
    small = {"min_child_samples": 3, "min_data_per_group": 1, "num_leaves": 5, "verbose": -1, "n_jobs": 1}
    models = [
        xgb.XGBRegressor(
            n_estimators=count, max_depth=3, objective=pick(rng, losses), enable_categorical=True, n_jobs=1
        ),
        lgb.LGBMRegressor(
            n_estimators=count, objective=pick(rng, ["l2", "poisson", "gamma", "tweedie", "l1"]), **small
        ),
        sk.HistGradientBoostingRegressor(
            loss=pick(rng, ["squared_error", "poisson", "gamma"]), max_iter=count, min_samples_leaf=5
        ),
        sk.GradientBoostingRegressor(loss=pick(rng, ["squared_error", "huber"]), n_estimators=count),
        pick(rng, [sk.RandomForestRegressor, sk.ExtraTreesRegressor])(count, max_depth=4),
        pick(rng, [tree, sk.BaggingRegressor(tree, count, max_features=0.7), sk.AdaBoostRegressor(n_estimators=count)]),
    ]
    if rng.random() < 0.2:
        loss = pick(rng, ["RMSE", "Poisson", "Tweedie:variance_power=1.5"])
        return CatBoostRegressor(loss_function=loss, **_catboost(rng, seed, category))
    return pick(rng, models).set_params(random_state=seed)


def _steps(rng, columns, kind, is_regressor):
    """A ColumnTransformer, and maybe a selector."""
    is_frame, parts = kind in ("pandas", "polars", "arrow"), []
    for j, column in enumerate(columns):
        steps = (_on_categories if column.is_category else _on_numbers)(rng, column, kind == "pandas", is_regressor)
        steps = [step for step in steps if step is not None]
        parts.append((column.name, make_pipeline(*steps) if steps else "passthrough", [column.name if is_frame else j]))
    forest = (DecisionTreeRegressor if is_regressor else DecisionTreeClassifier)(max_depth=3, random_state=0)
    selectors = [
        fs.SelectKBest(k=3),
        fs.SelectFromModel(forest),
        fs.RFE(forest, n_features_to_select=3),
        fs.VarianceThreshold(),
    ]
    return [
        ColumnTransformer(parts, sparse_threshold=pick(rng, [0, 0, 1])),
        *[pick(rng, selectors)] * (rng.random() < 0.25),
    ]


def _on_categories(rng, column, is_pandas, is_regressor):
    target = pre.TargetEncoder(target_type="continuous" if is_regressor else "auto")
    choices = [[target], [target, bins(2)], [pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False)]]
    if is_pandas:
        encoder = pick(rng, [ce.TargetEncoder, ce.CatBoostEncoder, ce.CountEncoder, ce.BinaryEncoder, ce.OneHotEncoder])
        rare = encoding.RareLabelEncoder(0.25, n_categories=1, ignore_format=True)
        own = pick(rng, [encoding.MeanEncoder(ignore_format=True), encoding.OneHotEncoder(ignore_format=True)])
        filled = imputation.CategoricalImputer("frequent", ignore_format=True)
        choices += [[encoder(cols=["k"])], [encoder(cols=["k"])], [filled, pick(rng, [None, rare]), own]]
    return pick(rng, choices)


def _on_numbers(rng, column, is_pandas, is_regressor):
    low, middle, high = (float(column.levels[k]) for k in (2, 4, 6))
    functions = [
        np.arcsinh,
        np.negative,
        lambda X: np.clip(X, low, high),
        lambda X: np.log1p(np.maximum(X, middle) - middle),
        lambda X: np.sqrt(X - low),
        lambda X: abs(X - middle),
        lambda X: np.sign(X - middle) * np.log1p(abs(X - middle)),
        lambda X: np.where(high < X, low, X / 3),
        lambda X: np.sin(X * 2.0),
    ]
    imputer = None if column.style == "sparse" else SimpleImputer()  # it would misread a shifted sparse column
    choices = [
        *[[pre.FunctionTransformer(pick(rng, functions)), pick(rng, [None, imputer])]] * 4,
        [pre.StandardScaler(), pre.PowerTransformer()],
        [pre.QuantileTransformer(n_quantiles=9, output_distribution=pick(rng, ["uniform", "normal"]))],
        [SimpleImputer(), bins(4, encode=pick(rng, ["ordinal", "onehot", "onehot-dense"]))],
        [SimpleImputer(), bins(4), pre.TargetEncoder(target_type="continuous")],
        [SimpleImputer(), pre.Binarizer(threshold=middle)],
        [],
    ]
    if is_pandas:
        filled, binned = (
            imputation.MeanMedianImputer(),
            discretisation.EqualFrequencyDiscretiser(q=3, return_object=True),
        )
        choices += [
            [imputation.AddMissingIndicator(), filled, outliers.Winsorizer("quantiles", "both", 0.15)],
            [filled, pre.StandardScaler().set_output(transform="pandas"), transformation.YeoJohnsonTransformer()],
            [filled, binned, encoding.MeanEncoder()],
        ]
    return [pick(rng, [None, None, SimpleImputer(strategy="median")]) if not is_pandas else None, *pick(rng, choices)]

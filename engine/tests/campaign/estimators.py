"""Random models: a library with random options, maybe behind a Pipeline's steps, maybe in wrappers."""

import inspect
from typing import Any, NamedTuple

import lightgbm as lgb
import numpy as np
import xgboost as xgb
from sklearn import ensemble as sk
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from engine.tests.campaign.tables import pick


class Model(NamedTuple):
    fitted: Any
    predict: Any  # from a table to labels
    cutoff: float | None = None
    proba: Any = None  # from a table to a bare booster's probabilities, if it gives those


def draw_model(rng, library, columns, kind, X, y, with_steps):
    binary, seed = len(set(y)) == 2, int(rng.integers(2**30))
    category = None if with_steps else next((j for j, c in enumerate(columns) if c.is_category), None)
    is_coded = category is not None and columns[category].style == "plain" and columns[category].dtype != bool
    model, options = LIBRARIES[library](rng, binary, seed, category, is_coded)
    if with_steps:
        model = make_pipeline(_steps(rng, columns, kind), model)
    wrapper = pick(rng, ["none"] * 5 + ["search", "frozen", "bare", "bare"] + ["fixed", "tuned", "cutoff"] * binary)
    if wrapper == "search":
        model = GridSearchCV(model, {}, cv=2, error_score="raise")
    method = pick(rng, ["auto", "decision_function"]) if hasattr(model, "decision_function") else "auto"
    if wrapper == "tuned":
        model = TunedThresholdClassifierCV(model, scoring="f1", response_method=method, cv=0.5, random_state=seed)
    model.fit(X, y, **options)
    if wrapper == "fixed":
        threshold, positive = pick(rng, ["auto", 0.25, 0.3, 0.5, 0.7]), pick(rng, [None, 0, 1])
        settings = {"threshold": threshold, "pos_label": positive, "response_method": method}
        model = FixedThresholdClassifier(FrozenEstimator(model), **settings).fit(X, y)
    if wrapper == "cutoff":
        cutoff = pick(rng, [0.25, 0.3, 0.5, 0.7])
        return Model(model, lambda Z: (model.predict_proba(Z)[:, 1].astype(float) >= cutoff).astype(int), cutoff)
    if wrapper == "bare" and not with_steps and library != "sklearn":
        return _bare(model)
    model = FrozenEstimator(model) if wrapper == "frozen" else model
    return Model(model, model.predict)


def _bare(model):
    def labels(output, cut):
        return output.argmax(axis=1) if output.ndim == 2 else (output > cut).astype(int)

    if isinstance(model, lgb.LGBMClassifier):
        return Model(model.booster_, lambda Z: labels(model.booster_.predict(Z), 0.5), proba=model.booster_.predict)
    booster, raw = model.get_booster(), model.objective in ("multi:softmax", "binary:logitraw")

    def predict(Z):
        return labels(booster.predict(xgb.DMatrix(Z, enable_categorical=True), output_margin=raw), 0 if raw else 0.5)

    has_proba = not raw and model.objective != "binary:hinge"
    return Model(
        booster,
        predict,
        proba=(lambda Z: booster.predict(xgb.DMatrix(Z, enable_categorical=True))) if has_proba else None,
    )


def _xgboost(rng, binary, seed, category, is_coded):
    objectives = ["binary:logistic"] * 3 + ["binary:logitraw", "binary:hinge"]
    settings = {
        "objective": pick(rng, objectives if binary else ["multi:softprob", "multi:softmax"]),
        "n_estimators": int(rng.integers(1, 8)),
        "max_depth": int(rng.integers(1, 5)),
        "learning_rate": pick(rng, [0.3, 1.0]),
        "missing": pick(rng, [np.nan] * 4 + [0, -1]),
        "max_cat_to_onehot": pick(rng, [1, 9]),
    }
    settings |= pick(rng, [{}, {}, {"booster": "dart", "rate_drop": 0.4}, {"num_parallel_tree": 2, "subsample": 0.7}])
    settings |= pick(
        rng, [{}, {}, {"tree_method": "approx"}, {"base_score": 0.3}, {"tree_method": "exact", "gamma": 1}]
    )
    if is_coded:
        settings["feature_types"] = ["c" if j == category else "q" for j in range(4)]
    is_exact = settings.get("tree_method") == "exact"
    model = xgb.XGBClassifier(n_jobs=1, min_child_weight=0.1, enable_categorical=not is_exact, random_state=seed)
    return model.set_params(**settings), {}


def _lightgbm(rng, binary, seed, category, is_coded):
    objectives = ["binary"] * 3 + ["cross_entropy", "cross_entropy_lambda"]
    settings = {
        "objective": pick(rng, objectives if binary else ["multiclass", "multiclassova"]),
        "n_estimators": int(rng.integers(1, 8)),
        "num_leaves": int(rng.integers(2, 9)),
        "max_cat_to_onehot": pick(rng, [1, 9]),
    }
    forest = {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}
    settings |= pick(rng, [{}, {}, {"boosting_type": "dart", "drop_rate": 0.5}, forest, {"sigmoid": 2.0}])
    settings |= pick(rng, [{}, {}, {}, {"zero_as_missing": True}, {"use_missing": False}, {"extra_trees": True}])
    small = {"min_child_samples": 3, "min_data_per_group": 1, "min_data_in_bin": 1, "cat_smooth": 1}
    model = lgb.LGBMClassifier(learning_rate=0.5, verbose=-1, n_jobs=1, random_state=seed, **small, **settings)
    return model, {"categorical_feature": [category]} if is_coded else {}


def _sklearn(rng, binary, seed, category, is_coded):
    depth, count = pick(rng, [2, 4, None]), int(rng.integers(2, 8))
    loss = pick(rng, ["log_loss", "exponential"]) if binary else "log_loss"
    models = [
        sk.HistGradientBoostingClassifier(max_iter=count, max_depth=3, min_samples_leaf=3, learning_rate=0.5),
        DecisionTreeClassifier(max_depth=depth, class_weight=pick(rng, [None, "balanced"])),
        sk.RandomForestClassifier(count, max_depth=depth),
        sk.ExtraTreesClassifier(count, max_depth=depth),
        sk.BaggingClassifier(DecisionTreeClassifier(max_depth=depth), count, max_samples=20, max_features=0.7),
        sk.AdaBoostClassifier(DecisionTreeClassifier(max_depth=2), n_estimators=count),
        sk.GradientBoostingClassifier(n_estimators=count, learning_rate=0.5, loss=loss, init=pick(rng, [None, "zero"])),
    ]
    if category is not None:
        models = [model for model in models if "categorical_features" in inspect.signature(type(model)).parameters]
        return pick(rng, models).set_params(random_state=seed, categorical_features=[category]), {}
    return pick(rng, models).set_params(random_state=seed), {}


LIBRARIES = {"xgboost": _xgboost, "lightgbm": _lightgbm, "sklearn": _sklearn}


def _steps(rng, columns, kind):
    is_sparse = kind not in ("pandas", "polars", "arrow", "array")
    output = pick(rng, ["default"] * 4 + ["pandas", "polars"]) if not is_sparse else "default"
    parts = []
    for j, column in enumerate(columns):
        if column.is_category:
            steps = [
                pick(rng, [None, None, SimpleImputer(strategy="most_frequent"), SimpleImputer(strategy="constant")])
            ]
            one_hot = {"sparse_output": output == "default", "drop": pick(rng, [None, "first"])}
            encoders = [
                pre.OneHotEncoder(handle_unknown="ignore", **one_hot),
                pre.OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3, **one_hot),
                pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=9),
            ]
            may_pass = output == "pandas" and steps[0] is None and column.style in ("category", "ordered")
            steps.append(pick(rng, encoders + [None] * may_pass))
        else:
            imputers = [None, SimpleImputer(strategy="median"), SimpleImputer(add_indicator=True)]
            if not column.has_gaps and not is_sparse:
                imputers.append(SimpleImputer(missing_values=column.levels[4].item(), strategy="median"))
            scalers = [None, pre.MaxAbsScaler(), pre.StandardScaler(with_mean=not is_sparse)]
            scalers += [] if is_sparse else [pre.RobustScaler(), pre.MinMaxScaler(clip=True)]
            steps = [pick(rng, imputers), pick(rng, scalers)]
        steps = [step for step in steps if step is not None]
        part = make_pipeline(*steps) if steps else "passthrough"
        is_dropped = column.name == "c" and rng.random() < 0.2
        parts.append(
            (column.name, "drop" if is_dropped else part, [j if is_sparse or kind == "array" else column.name])
        )
    front = ColumnTransformer(parts, sparse_threshold=pick(rng, [0, 1]) if output == "default" else 0)
    return front.set_output(transform=output)

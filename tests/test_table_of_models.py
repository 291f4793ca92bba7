"""Every name in the table of docs/models.md is fitted, verified, and checked by trying each change."""

import importlib
import inspect
import re

import numpy as np
import pandas as pd
import pytest
import skops.io
from imblearn.pipeline import make_pipeline
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from engine.tests.support.built import CATBOOST
from paperlib.files import HOME
from treeproof.exact.questions.verify import verify
from treeproof.importers.files import load_model
from treeproof.threats.box import Box

pytestmark = pytest.mark.filterwarnings("ignore")
MODULES = {
    "scikit-learn": """sklearn: tree ensemble compose calibration model_selection frozen pipeline preprocessing impute
        feature_selection decomposition discriminant_analysis cluster random_projection kernel_approximation""",
    "Feature-engine": """feature_engine: transformation scaling outliers discretisation imputation creation wrappers
        encoding preprocessing selection""",
    "imbalanced-learn": "imblearn: ensemble over_sampling",
    "paperlib": "paperlib: defences",
}
THREAT = Box({"n": (-3, 3)})
SETTINGS = {"n_estimators": 5, "max_iter": 5, "k": 2, "percentile": 70, "param": 70, "random_state": 0}
SETTINGS |= {"param_grid": {}, "param_distributions": {}, "n_iter": 1, "max_process": 1, "regression": False}
OWN_SETTINGS = {
    "ArbitraryDiscretiser": {"binning_dict": {"n": [-np.inf, 9, 20, np.inf]}},
    "ArbitraryOutlierCapper": {"max_capping_dict": {"n": 30}},
    "Binarizer": {"threshold": 20},
    "ColumnTransformer": {"transformers": [("n", "passthrough", ["n"])]},
    "DropFeatures": {"features_to_drop": ["m"]},
    "EasyEnsembleClassifier": {"estimator": None},
    "FeatureUnion": {"transformer_list": [("all", "passthrough")]},
    "FunctionTransformer": {"func": np.sqrt},
    "GaussianRandomProjection": {"n_components": 2},
    "MathFeatures": {"variables": ["n", "m", "r"], "func": ["sum", "mean"]},
    "MissingIndicator": {"missing_values": 20, "features": "all"},
    "RareLabelEncoder": {"n_categories": 1},
    "RelativeFeatures": {"variables": ["n"], "reference": ["m", "r"], "func": ["div", "floordiv", "mod", "pow"]},
    "SparseRandomProjection": {"n_components": 2},
    "RobustBoostingClassifier": {"threat": THREAT},
    "SklearnTransformerWrapper": {"transformer": StandardScaler()},
    "TransformedTargetRegressor": {"transformer": StandardScaler()},
    "Winsorizer": {"fold": 1},
}


def listed():
    text = (HOME / "docs/models.md").read_text().partition("## Supported")[2].partition("\n- ")[0]
    kind = ""
    for cells in [line.split("|")[1:] for line in text.splitlines() if line.startswith("|")][2:]:
        kind = cells[0].strip() or kind
        yield from ((kind, cells[1].strip(), name) for name in re.findall(r"`(\w+)`", cells[2]))


def class_of(library, name):
    package, _, parts = MODULES.get(library, f"{library.lower()}:").partition(":")
    modules = [importlib.import_module(f"{package}.{part}".strip(".")) for part in parts.split() or [""]]
    found = [getattr(module, name) for module in modules if hasattr(module, name)]
    assert found, f"Add the module that has {name} to MODULES."
    return found[0]


def made(kind, is_value):
    """An object of the class, with a value for each argument that it cannot do without or would be slow with."""
    name, tree = kind.__name__, (DecisionTreeRegressor if is_value else DecisionTreeClassifier)(max_depth=4)
    if name in ("CatBoostClassifier", "CatBoostRegressor"):
        return kind(5, **CATBOOST)
    members = {"estimator": tree, "regressor": tree, "estimators": [("a", tree), ("b", tree)], "steps": [("a", tree)]}
    settings = {key: value for key, value in (SETTINGS | members).items() if key in inspect.signature(kind).parameters}
    return kind(**settings | OWN_SETTINGS.get(name, {}))


def fitted(section, kind, X, y):
    """A model that is this class or has it as a step, and a function that gives its answers."""
    library, tree = kind.__module__.partition(".")[0], DecisionTreeClassifier(max_depth=5, random_state=0)
    if kind.__name__ == "Booster":
        module, settings = importlib.import_module(library), {"objective": "binary", "verbose": -1}
        rows = module.DMatrix if library == "xgboost" else lambda X: X
        data = rows(X, y) if library == "xgboost" else module.Dataset(X, y)
        booster = module.train({"objective": "binary:logistic"} if library == "xgboost" else settings, data, 5)
        return booster, lambda Z: booster.predict(rows(Z)) > 0.5
    if kind.__name__ == "CatBoost":
        plain = kind(CATBOOST | {"iterations": 5, "loss_function": "Logloss"}).fit(X, y)
        return plain, lambda Z: plain.predict(Z) > 0
    model = kind(tree.fit(X, y)) if kind.__name__ == "FrozenEstimator" else made(kind, "Regressors" in section)
    if section == "Encoders":
        if library == "sklearn":
            model = make_column_transformer((model, ["job"]), remainder="passthrough")
        as_numbers = make_column_transformer((OrdinalEncoder(), ["job"]), remainder="passthrough")
        keeps_words = kind.__name__ in ("RareLabelEncoder", "CategoricalImputer", "MatchCategories")
        model = make_pipeline(model, *[as_numbers] * keeps_words, tree)
    elif section.startswith("Steps on fixed"):
        model = make_pipeline(make_column_transformer((model, ["m", "r"]), remainder="passthrough"), tree)
    elif not hasattr(model, "predict") and not hasattr(kind, "predict"):
        model = make_pipeline(model, tree)
    return model.fit(X, y), model.predict


@pytest.mark.sweep
@pytest.mark.parametrize(("section", "library", "name"), list(listed()), ids=str)
def test_a_listed_name_gives_the_verdicts_of_enumeration(section, library, name, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"n": rng.integers(5, 40, 150), "m": rng.integers(1, 9, 150), "r": rng.random(150) + 1})
    y = (X.n / 10 + np.sin(X.n) + X.m / 4 + rng.normal(0, 0.3, 150) > 3.3).to_numpy().astype(int)
    y[X.n == 20] = 1  # for the one step that sees nothing else
    if section == "Encoders":
        X["job"] = pd.Series(rng.choice(["cook", "judge", "pilot"], 150), dtype=object)
    model, predict = fitted(section, class_of(library, name), X, y)
    tolerance = 0.07 if "Regressors" in section else None
    moves = np.max([abs(1.0 * predict(X.assign(n=X.n + k)) - predict(X)) for k in range(-3, 4)], axis=0)
    report = verify(model, X, None, THREAT, tolerance=tolerance)
    assert report.verdict.tolist() == np.where(moves > (tolerance or 0), "vulnerable", "robust").tolist()
    assert (moves > 0).any()
    try:
        skops.io.dump(model, tmp_path / "model.skops")
    except TypeError:  # skops cannot save a pandas Series
        assert library in ("category_encoders", "Feature-engine")
    else:
        needs_consent = library == "paperlib" or name in ("SplineTransformer", "SparseRandomProjection")
        assert needs_consent or type(load_model(tmp_path / "model.skops")) is type(model)

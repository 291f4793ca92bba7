"""A round trip through files: a model and its table are saved, and the audit is held to the original objects.

Each is audited three times: as it stands, with the model's own scores, and with every open fact stated. The first two
may stop and ask. None may give a wrong verdict.
"""

import itertools
import json
import re
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import category_encoders as ce
import joblib
import lightgbm as lgb
import numpy as np
import pandas as pd
import scipy.sparse
import skops.io
import xgboost as xgb
from catboost import CatBoostClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder

from engine.tests.campaign.tables import pick
from engine.tests.support.built import CATBOOST
from treeproof.audit import read_inputs
from treeproof.audit.measuring.rows import Limits, attack_rows

WORDS = {
    "plain": ["low", "mid", "high", "top"],
    "padded": [" day", " night", " split"],
    "half padded": ["a", " a", "b ", "B"],
    "flags": [False, True],
    "flags as text": ["False", "True"],
    "codes": [3, 1, 20, 7],
    "codes as text": ["01", "02", "10"],
    "markers": ["state", "?", "firm", "NA"],
    "accents": ["Łódź", "Köln", "Nice"],
}
TABLES = {
    "t.csv": lambda table, path: table.to_csv(path, index=False),
    "t.tsv.gz": lambda table, path: table.to_csv(path, sep="\t", index=False),
    "european.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False),
    "t.xlsx": lambda table, path: table.to_excel(path, index=False),
    "t.parquet": lambda table, path: table.to_parquet(path),
}
PICKLES = {"m.skops": skops.io.dump, "m.joblib": joblib.dump}
ASKS = re.compile("`(scores|categorical|categories|model_missing|rounds)`")


class Saved(NamedTuple):
    proba: Any  # from a table like X to the original's probability of class 1
    predict: Any  # and to its answer, which near a tie does not follow from that probability
    writers: dict  # for each file's name, from a path to that file
    stated: dict


def _saved(model, writers, stated, dtypes=None):
    def typed(Z):
        return Z.astype(dtypes) if dtypes else Z

    return Saved(lambda Z: model.predict_proba(typed(Z))[:, 1], lambda Z: model.predict(typed(Z)), writers, stated)


def _pickled(model, formats=PICKLES):
    return {name: lambda path, dump=PICKLES[name]: dump(model, path) for name in formats}


def _catboost(rng, X, y, words):
    settings = {"iterations": 8, "depth": 3, "learning_rate": 0.5, "one_hot_max_size": pick(rng, [1, 2, 9]), **CATBOOST}
    if rng.random() < 0.3 and isinstance(words[0], str):
        fill = make_column_transformer(
            (SimpleImputer(strategy="constant", fill_value="blank"), ["k"]), remainder="passthrough"
        )
        model = make_pipeline(fill, CatBoostClassifier(cat_features=[0], **settings)).fit(X, y)
        return _saved(model, _pickled(model, ["m.joblib"]), {"categories": {"k": words}})
    model = CatBoostClassifier(cat_features=["k"], max_ctr_complexity=pick(rng, [1, 3]), **settings).fit(X, y)
    writers = {"m.json": lambda path: model.save_model(path, format="json"), **_pickled(model, ["m.joblib"])}
    writers |= {"m.cbm": model.save_model} if rng.random() < 0.2 else {}  # reading one takes a process of its own
    return _saved(model, writers, {"categories": {"k": words}})


def _lightgbm(rng, X, y, words):
    dtype = pd.CategoricalDtype(words, ordered=rng.random() < 0.4)
    declared = pick(rng, ["auto", ["office"], ["k", "office"]])
    model = lgb.LGBMClassifier(n_estimators=6, min_child_samples=5, min_data_per_group=5, verbose=-1, n_jobs=1)
    model.fit(X.astype({"k": dtype}), y, categorical_feature=declared)
    writers = {"m.txt": model.booster_.save_model, **_pickled(model)}
    stated = {"reading": {"categorical": ["k"]}}
    return _saved(model, writers, stated, {"k": dtype})


def _without_names(model, path):
    """As XGBoost wrote a model before 3.1."""
    model.save_model(path)
    saved = json.loads(Path(path).read_text())
    saved["learner"]["gradient_booster"]["model"].pop("cats", None)
    Path(path).write_text(json.dumps(saved))


def _xgboost(rng, X, y, words):
    if isinstance(words[0], bool) or not all(str(word).isascii() for word in words):
        return _xgboost_on_numbers(rng, X, y, words)  # it cannot store those as categories
    dtype, missing = pd.CategoricalDtype(words), -999 if (X.history == -999).any() and rng.random() < 0.7 else np.nan
    model = xgb.XGBClassifier(n_estimators=6, max_depth=3, enable_categorical=True, missing=missing, n_jobs=1)
    model.fit(X.astype({"k": dtype}), y)
    stated = {"model_missing": missing}
    if rng.random() < 0.5 or xgb.__version__ < "3.1":
        writers, stated = {"m.json": lambda path: _without_names(model, path)}, stated | {"categories": {"k": words}}
    else:
        writers = {"m.json": model.save_model, "m.ubj": model.save_model, **_pickled(model)}
    return _saved(model, writers, stated, {"k": dtype})


def _xgboost_on_numbers(rng, X, y, words):
    names, is_sparse = ["income", "history", "office"], rng.random() < 0.5

    def rows(Z, labels=None):
        cells = Z[names].to_numpy(float)
        return xgb.DMatrix(scipy.sparse.csr_matrix(cells) if is_sparse else cells, labels, feature_names=names)

    stops = {"evals": [(rows(X[:60], y[:60]), "unseen")], "early_stopping_rounds": 3, "verbose_eval": False}
    settings = {"objective": "binary:logistic", "max_depth": 3, "eta": 0.8, "nthread": 1}
    booster, rounds = xgb.train(settings, rows(X[60:], y[60:]), 12, **stops), pick(rng, ["all", "best"])
    used = (0, booster.best_iteration + 1 if rounds == "best" else 0)
    writers = {"m.json": booster.save_model, "m.ubj": booster.save_model, **_pickled(booster, ["m.joblib"])}
    stated = {"model_missing": 0 if is_sparse else np.nan, "rounds": rounds}

    def proba(Z):
        return booster.predict(rows(Z), iteration_range=used)

    return Saved(proba, lambda Z: proba(Z) > 0.5, writers, stated)


def _spelt_out(X):
    return X.astype(str).map(len) if hasattr(X, "map") else X


def _pipeline(rng, X, y, words):
    encoders = [
        OneHotEncoder(handle_unknown="ignore"),
        OrdinalEncoder(),
        ce.HashingEncoder(cols=["k"], n_components=16, max_process=1),
        FunctionTransformer(_spelt_out),
        ce.CountEncoder(cols=["k"]),
    ]
    encoder, stated = encoders[kind := rng.integers(len(encoders))], {}
    if kind in (2, 3):
        stated = {"categories": {"k": words}, "trust_code": True}
    front = make_column_transformer((encoder, ["k"]), remainder="passthrough", sparse_threshold=0)
    last = pick(
        rng, [RandomForestClassifier(5, max_depth=5, random_state=0), HistGradientBoostingClassifier(max_iter=5)]
    )
    model = make_pipeline(front, last).fit(X, y)
    return _saved(model, _pickled(model, PICKLES if kind < 2 else ["m.joblib"]), stated)


MODELS = [_catboost, _lightgbm, _xgboost, _pipeline, _catboost, _xgboost_on_numbers, _pipeline]


def _draw_rows(rng, words, has_marker, n):
    k = rng.integers(len(words), size=n)
    X = pd.DataFrame(
        {"income": rng.integers(0, 40, n), "history": rng.integers(0, 9, n) / 4 + 0.125 * (rng.random(n) < 0.5)}
    )
    X["k"], X["office"] = pd.Series(words, dtype=object)[k].to_numpy(), rng.integers(0, 3, n)
    X.loc[(rng.random(n) < 0.15) & has_marker, "history"] = -999
    return X if isinstance(words[0], str) else X.infer_objects(), k


def run_file_trial(seed, n_rows):
    """Counts the verdicts, and the audits that asked. A wrong verdict is an AssertionError."""
    rng, counts = np.random.default_rng(seed), Counter()
    words, has_marker = WORDS[list(WORDS)[seed % len(WORDS)]], rng.random() < 0.3
    training, k = _draw_rows(rng, words, has_marker, 300)
    effect = rng.normal(0, 1.2, len(words))[k] + (training.office == 1) + 0.8 * (training.history.clip(-1) - 1).abs()
    score = (training.income - 20) / 12 + effect + rng.normal(0, 0.4, 300)
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
        saved = MODELS[seed % len(MODELS)](rng, training, (score > score.median()).astype(int).to_numpy(), words)
        X = _draw_rows(rng, words, has_marker, n_rows)[0]
        own, answer = saved.proba(X), saved.predict(X).astype(int)
        y = np.where(rng.random(n_rows) < 0.05, 1 - answer, answer)

        reach, changes = int(rng.integers(1, 5)), {}
        moved = [X.assign(income=(X.income + step).clip(0)) for step in range(-reach, reach + 1)]
        changes["income"] = {"up": reach, "down": reach, "min": 0}
        if rng.random() < 0.4 and words in (WORDS["plain"], WORDS["padded"]) and "rounds" not in saved.stated:
            changes["k"] = {"to": words[:1]}
            moved += [Z.assign(k=pd.Series(words[:1] * n_rows, dtype=object)) for Z in moved]
        is_broken = np.any([saved.predict(Z) != y for Z in moved], axis=0)
        truth = np.where(answer != y, "misclassified", np.where(is_broken, "vulnerable", "robust"))

        table, model = pick(rng, list(TABLES)), pick(rng, list(saved.writers))
        paths = [str(Path(folder, name)) for name in (table, model, "threat.json")]
        TABLES[table](X.assign(y=y, p=own.astype(float).round(pick(rng, [4, 17]))), paths[0])
        saved.writers[model](paths[1])

        trusts = {"trust_code": saved.stated.get("trust_code", False), "allow_pickle": True}
        for way, options in {
            "alone": trusts,
            "with scores": trusts | {"scores": "p"},
            "stated": trusts | saved.stated,
        }.items():
            about = f"file seed {seed}, {way}: {words} in {table} and {model}, of {MODELS[seed % len(MODELS)].__name__}"
            # An old XGBoost file records no spelling, so the table's words are trimmed, and a threat names them so.
            is_trimmed = way != "stated" and {"categories", "model_missing"} <= set(saved.stated) and "k" in changes
            named = {"k": {"to": [words[0].strip()]}} if is_trimmed else {}
            Path(paths[2]).write_text(json.dumps({"changes": changes | named}))
            try:
                given = read_inputs(paths[0], "y", *paths[1:], **options)
            except ValueError as error:
                may_ask = way == "alone" or (way == "with scores" and "more than one" in str(error))
                if not (may_ask and ASKS.search(str(error))):
                    raise ValueError(f"{about}: {error}") from error
                counts[f"asked {way}"] += 1
                continue
            verdict = attack_rows(*given[:4], Limits(n_jobs=1)).verdict
            assert ((verdict == truth) | (verdict == "unknown")).all(), f"A wrong verdict at {about}"
            counts.update(itertools.chain(verdict.tolist(), [f"audited {way}"]))
    return counts

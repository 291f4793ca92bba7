"""Records what commit 2ba6eab stores, for tests/compat/test_stored.py: run it with that commit's paperlib on the path.

The files beside it are never rewritten, since later releases must open them.
"""

import gzip
import json
import pickle
import tempfile
from pathlib import Path

import lightgbm
import xgboost
from bs4 import BeautifulSoup
from catboost import CatBoostClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import paperlib
from paperlib import defences
from paperlib.cli import main
from tests.release import record as first
from tests.release.v2 import own_code

HERE = Path(__file__).parent
BOX = paperlib.Box({"income": (-8, 8), "late": (-1, 1)})


def loans():
    X, y = first.loans()
    return X.assign(strain=(X.late / X.income).round(3)), y


def verdicts(model, threat):
    X, y = loans()
    labels = y if "rejected" in model.classes_.tolist() else (y == "rejected").astype(int)
    return "".join(verdict[0] for verdict in paperlib.verify(model, X, labels, threat).verdict)


def page_text(results):
    """The words of the paper that `paperlib paper` builds from a results folder, with its count of pictures."""
    with tempfile.TemporaryDirectory() as folder:
        assert main(["paper", "--results", str(results), "--out", folder]) == 0
        page = BeautifulSoup(Path(folder, "paper.html").read_text("utf-8"), "html.parser")
    parts = page.select("h1, h2, h3, p, figcaption, td")
    return {"pictures": len(page.select("img")), "words": [" ".join(part.get_text().split()) for part in parts]}


def classifiers(changes):
    X, y = loans()
    box, rules = (paperlib.load_threat(first.HERE / "threats" / name) for name in ("box.yml", "rules.yml"))
    ball, few, small = paperlib.Ball(0.5), {"n_estimators": 4}, {"min_child_samples": 3, "learning_rate": 0.5}
    models = [
        defences.AdversarialBoostingClassifier(changes, **small, **few),
        defences.AdversarialTrainingClassifier(rules, **small, **few),
        defences.AuthorsBoostingClassifier(rules, **few),
        defences.AuthorsTrainingClassifier(rules, **few),
        defences.ChenBoostingClassifier(box, **few),
        defences.FprdtClassifier(box),
        defences.GrootClassifier(ball),
        defences.GrootForestClassifier(box, random_state=0, **few),
        defences.ProvableBoostingClassifier(box, **few),
        defences.RiskScoreClassifier(box, **few),
        defences.RobustBoostingClassifier(changes, n_estimators=12),
        defences.RoctClassifier(ball, max_splits=3),
    ]
    return {type(model).__name__: model.fit(X, y) for model in models}


def ensembles():
    X, y = loans()
    numbers = X.drop(columns="job")

    def tree():
        return DecisionTreeClassifier(max_depth=3, random_state=0)

    def light():
        return lightgbm.LGBMClassifier(n_estimators=4, min_child_samples=3, learning_rate=0.5, verbose=-1)

    def behind(*parts):
        return make_pipeline(
            make_column_transformer((OneHotEncoder(), ["job"]), *parts, remainder="passthrough"), tree()
        )

    cat = CatBoostClassifier(5, depth=3, cat_features=["job"], verbose=0, thread_count=1, allow_writing_files=False)
    fitted = {
        "calibration": CalibratedClassifierCV(light(), cv=2).fit(X, y),
        "voting": VotingClassifier([("a", light()), ("b", behind())], voting="soft").fit(X, y),
        "traced_step": make_pipeline(FunctionTransformer(own_code.tidy), light()).fit(X, y),
        "unfollowed_step": behind((FunctionTransformer(own_code.by_lookup), ["late"])).fit(X, y),
        "own_predict": own_code.Logged(max_depth=3, random_state=0).fit(numbers, y),
        "catboost": cat.fit(X, y),
        "booster": xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(numbers, y == "rejected"), 4),
    }
    return {f"ensemble_of_{name}": paperlib.as_ensemble(model, X) for name, model in fitted.items()}


def store(name, thing):
    (HERE / "objects" / f"{name}.pkl.gz").write_bytes(gzip.compress(pickle.dumps(thing), mtime=0))


def record_tools():
    X, y = loans()
    store("scorer", paperlib.robust_scorer(BOX))
    model = defences.GrootClassifier(paperlib.Ball(0.5)).fit(X, y)
    store("Audit", paperlib.audit_model(model, X, y, BOX, n_jobs=1, budgets=[]))


def record():
    record_tools()
    (X, y), changes = loans(), paperlib.load_threat(HERE / "changes.yml")
    models, answers = classifiers(changes) | ensembles(), {}
    for name, model in models.items():
        # Verifying first fills the caches that a model in use carries into its pickle.
        answers[name] = {"verdicts": verdicts(model, BOX), "proba": model.predict_proba(X)[:, 1].round(9).tolist()}
        store(name, model)
    store("AADA", defences.AADA(random_state=0).fit(X, y))
    store("Changes", changes)

    judge = models["ensemble_of_traced_step"]
    results = {
        "Report": paperlib.verify(judge, X, y, changes),
        "Cheapest": paperlib.cheapest(judge, X, changes),
        "ScoreRange": paperlib.score_range(judge, X, changes),
    }
    for name, result in results.items():
        store(name, result)

    with tempfile.TemporaryDirectory() as folder:
        (plan := Path(folder, "small.yml")).write_text(
            "steps: [{notebook: 01_zoo, datasets: [heart], parameters: {n_rows: 2}}]"
        )
        assert main(["run", str(plan), "--out", f"{folder}/run"]) == 0
        source = Path(folder, "run/results/paper.json").read_bytes()
        (HERE / "paper.json.gz").write_bytes(gzip.compress(source, mtime=0))
        page = page_text(Path(folder, "run/results"))

    offered = {
        "models": answers,
        "changes": {"verdicts": verdicts(judge, changes), "costs": results["Cheapest"].upper.astype(str).tolist()},
        "results": {name: result.to_frame().astype(str).to_dict("list") for name, result in results.items()},
        "page": page,
    }
    for part, entries in offered.items():  # one entry a line
        lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        (HERE / f"{part}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    record()

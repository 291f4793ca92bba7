"""Records what a release offers, for test_release.py: run it with that release's paperlib on the path.

The files beside it were written by commit 58be55e. They are never rewritten, since later releases must honour them.
results.zip is the part of that commit's results/ that is about Heart and Census.
"""

import argparse
import dataclasses
import inspect
import json
import pickle
import shutil
import tempfile
from pathlib import Path

import lightgbm
import nbformat
import numpy as np
import pandas as pd
import xgboost
from sklearn.compose import make_column_transformer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import paperlib
from paperlib import defences
from paperlib.batch.plan import load_plan
from paperlib.cli import audit, main, run
from paperlib.files import HOME

HERE = Path(__file__).parent
THREATS = sorted((HERE / "threats").iterdir())
PLANS = ["quick.yml", "full.yml", "own_table.yml", "defaults.json"]
UNDOCUMENTED = ("prices", "units")  # a threat's methods that take the library's internal table


def loans():
    table = pd.read_csv(HERE / "plans/loans.csv").astype({"job": "category"})
    return table.drop(columns="outcome"), table["outcome"].to_numpy(object)


def arguments(function):
    """Each argument's name, kind and default."""
    found = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in found]


def public_names():
    """The arguments of each public function, class and method. A field or a property has none."""
    model = DecisionTreeClassifier().fit([[0.0], [1.0]], [0, 1])
    results = {
        "verify()": paperlib.verify(model, [[0.0]], [0], paperlib.Ball(1)),
        "min_distance()": paperlib.min_distance(model, [[0.0]]),
        "local_lipschitz()": paperlib.local_lipschitz(model, [[0.0]], [1]),
    }
    things = {name: type(result) for name, result in results.items()}
    for module in (paperlib, paperlib.attacks, paperlib.defences):
        things |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    found = {}
    for name, thing in things.items():
        if inspect.ismodule(thing):
            continue
        found[name] = [] if name in results else arguments(thing)
        if dataclasses.is_dataclass(thing):
            found |= {f"{name}.{field.name}": [] for field in dataclasses.fields(thing) if field.name[0] != "_"}
        for member, value in inspect.getmembers(thing) if inspect.isclass(thing) else ():
            module = str(getattr(getattr(value, "fget", value), "__module__", ""))
            is_ours = module.startswith(("paperlib", "treeproof"))
            if is_ours and member[0] != "_" and member not in UNDOCUMENTED:
                found[f"{name}.{member}"] = arguments(value) if callable(value) else []
    ensemble = paperlib.as_ensemble(model)
    return found | {
        f"as_ensemble().{name}": arguments(getattr(ensemble, name)) for name in ("predict", "predict_proba")
    }


def command_flags():
    commands = argparse.ArgumentParser().add_subparsers()
    run.register(commands)
    audit.register(commands)
    return {
        f"{command} {flag}": {"values": action.nargs, "default": str(action.default), "required": action.required}
        for command, parser in commands.choices.items()
        for action in parser._actions
        for flag in action.option_strings or [action.dest]
    }


def plan_jobs(name):
    jobs = load_plan(str(HERE / "plans" / name)).jobs
    return {job.name: job.parameters for job in jobs if job.parameters.get("dataset") != "drug"}


def verdicts(model, threat):
    X, y = loans()
    labels = y if "rejected" in model.classes_.tolist() else (y == "rejected").astype(int)
    return "".join(verdict[0] for verdict in paperlib.verify(model, X, labels, threat).verdict)


def audit_summary(folder):
    options = ["--target", "outcome", "--threat", str(HERE / "threats/box.yml"), "--by", "job", "--harden"]
    assert main(["audit", str(HERE / "plans/loans.csv"), *options, "--jobs", "1", "--out", str(folder)]) == 0
    return json.loads(Path(folder, "summary.json").read_text())


def fitted_models():
    X, y = loans()
    box, rules = (paperlib.load_threat(HERE / "threats" / name) for name in ("box.yml", "rules.yml"))
    ball, few = paperlib.Ball(0.5), {"n_estimators": 4}
    ours = [
        defences.AdversarialBoostingClassifier(rules, min_child_samples=3, learning_rate=0.5, **few),
        defences.AdversarialTrainingClassifier(rules, min_child_samples=3, learning_rate=0.5, **few),
        defences.ChenBoostingClassifier(box, **few),
        defences.GrootClassifier(ball),
        defences.GrootForestClassifier(box, random_state=0, **few),
        defences.RiskScoreClassifier(box, **few),
        defences.RobustBoostingClassifier(box, n_estimators=12),
        defences.RoctClassifier(ball, max_splits=3),
    ]
    models = {type(model).__name__: model.fit(X, y) for model in ours}
    front = make_column_transformer((OneHotEncoder(), ["job"]), remainder=StandardScaler())
    tree = DecisionTreeClassifier(max_depth=3, random_state=0)
    light = lightgbm.LGBMClassifier(min_child_samples=3, learning_rate=0.5, verbose=-1, **few).fit(X, y)
    numbers = X.drop(columns="job")
    theirs = {
        "pipeline": make_pipeline(front, DecisionTreeClassifier(max_depth=3, random_state=0)).fit(X, y),
        "threshold": FixedThresholdClassifier(tree, threshold=0.3).fit(numbers, y),
        "tree": tree.fit(numbers, y),
        "lightgbm": light,
        "xgboost": xgboost.XGBClassifier(enable_categorical=True, max_depth=2, **few).fit(X, y == "rejected"),
    }
    models |= {f"ensemble_of_{name}": paperlib.as_ensemble(model, X) for name, model in theirs.items()}
    return models | {"ensemble_with_cutoff": paperlib.as_ensemble(light, X, cutoff=0.3)}


def record():
    X, y = loans()
    for source in (HOME / "notebooks").glob("*.ipynb"):
        notebook = nbformat.read(source, 4)
        notebook.cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        for cell in notebook.cells:
            cell.outputs, cell.execution_count = [], None
        nbformat.write(notebook, HERE / "notebooks" / source.name)
    for name in ("quick.yml", "full.yml"):
        shutil.copy(HOME / "params" / name, HERE / "plans")

    models, answers = fitted_models(), {}
    for name, model in models.items():
        # Verifying first fills the caches that a model in use carries into its pickle.
        found = verdicts(model, paperlib.Box({"income": (-8, 8), "late": (-1, 1)}))
        answers[name] = {"verdicts": found, "proba": np.round(model.predict_proba(X)[:, 1], 9).tolist()}
        (HERE / "models" / f"{name}.pkl").write_bytes(pickle.dumps(model))
    (HERE / "models/AADA.pkl").write_bytes(pickle.dumps(defences.AADA(random_state=0).fit(X, y)))
    with tempfile.TemporaryDirectory() as folder:
        summary = audit_summary(folder)
        shutil.copy(Path(folder, "hardened.txt"), HERE / "models")
    offered = {
        "names": public_names(),
        "flags": command_flags(),
        "threats": {p.name: verdicts(models["ensemble_of_lightgbm"], paperlib.load_threat(p)) for p in THREATS},
        "plans": {name: plan_jobs(name) for name in PLANS},
        "models": answers,
        "summary": summary,
        "run": json.loads((HOME / "results/run.json").read_text()),
    }
    for part, entries in offered.items():  # one entry a line
        lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        (HERE / f"{part}.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    record()

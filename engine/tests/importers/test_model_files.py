"""Model files load as what was saved, and a damaged one gives a message."""

import contextlib
import io
import itertools
import json
import pickle
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import joblib
import lightgbm as lgb
import numpy as np
import pytest
import sklearn
import skops.io
import xgboost as xgb
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import treeproof
from engine.tests.support.models import FAMILIES, LGB, XGB, fitted, table
from treeproof.importers import files


def save(model, path):
    if path.suffix == ".skops":
        skops.io.dump(model, path)
    else:
        getattr(model, "booster_", model).save_model(path)
    return path


@pytest.mark.parametrize(
    ("family", "suffix"),
    [
        *((family, ".skops") for family in FAMILIES),
        *((family, suffix) for family in ("xgboost", "xgboost_dart") for suffix in (".json", ".ubj")),
        *((family, ".txt") for family in FAMILIES if "lightgbm" in family),
    ],
)
def test_a_saved_model_predicts_as_before_whatever_its_name(family, suffix, tmp_path):
    model, X, _ = fitted(family, 0, classes=2 + len(family) % 2)
    loaded = treeproof.load_model(save(model, tmp_path / f"model{suffix}").rename(tmp_path / "model.bin"))
    ensemble = treeproof.as_ensemble(loaded, X)
    assert (ensemble.predict(X) == model.predict(X)).all()
    assert (ensemble.predict_original(ensemble.read(X)) == model.predict(X)).all()


def test_pruned_trees_and_early_stopping_survive(tmp_path):
    X, y = table(0)
    model = xgb.XGBClassifier(**XGB, tree_method="exact", gamma=2, early_stopping_rounds=3, learning_rate=1)
    model.set_params(enable_categorical=False).fit(X[:60], y[:60], eval_set=[(X[60:], y[60:])], verbose=False)
    loaded = treeproof.load_model(save(model, tmp_path / "model.json"))
    assert len(treeproof.as_ensemble(loaded).trees.roots) == model.best_iteration + 1
    assert type(treeproof.load_model(save(model.get_booster(), tmp_path / "bare.ubj"))) is xgb.Booster


@pytest.mark.parametrize("colours", [[10, 20, 30, 40], ["bleu", "grün", "rød", "白"]])
def test_the_checks_pass_what_the_libraries_write(colours, tmp_path):
    X, y = table(0, classes=3, categories=True)
    X["colour"] = X.colour.cat.rename_categories(colours)
    constrained = {"monotone_constraints": [1, 0, 0, 0], "interaction_constraints": [[0, 1], [2, 3]]}
    for name, model in {
        "forest.ubj": xgb.XGBRFClassifier(n_estimators=2, **XGB),
        "plain.json": xgb.XGBClassifier(n_estimators=2, objective="multi:softmax", **XGB),
        "constrained.txt": lgb.LGBMClassifier(n_estimators=2, objective="multiclassova", **constrained, **LGB),
        "leaves.txt": lgb.LGBMClassifier(n_estimators=2, **LGB | {"min_child_samples": 80}),
    }.items():
        loaded = treeproof.load_model(save(model.fit(X, y), tmp_path / name))
        assert (treeproof.as_ensemble(loaded, X).predict(X) == model.predict(X)).all()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("family", "name"), [("xgboost", "model.json"), ("lightgbm", "model.txt")])
def test_text_models_that_went_through_windows(family, name, encoding, tmp_path):
    model, X, _ = fitted(family, 0)
    path = save(model, tmp_path / name)
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert (treeproof.as_ensemble(treeproof.load_model(path), X).predict(X) == model.predict(X)).all()


def test_a_search_over_a_pipeline_needs_no_flag(tmp_path):
    X, y = table(0, categories=True)
    front = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category")), remainder="passthrough"
    )
    search = GridSearchCV(make_pipeline(front, FAMILIES["cart"][0](0)), {}, scoring="f1", cv=StratifiedKFold(2))
    loaded = treeproof.load_model(save(search.fit(X, y), tmp_path / "model.skops"))
    assert (treeproof.as_ensemble(loaded, X).predict(X) == search.predict(X)).all()


class Marks:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("suffix", [".pkl", ".pkl.gz", ".skops"])
@pytest.mark.parametrize("usable", [True, False])
def test_a_model_from_another_scikit_learn_names_both_versions(suffix, usable, tmp_path, monkeypatch):
    model, X, _ = fitted("cart", 0)
    path, expected = tmp_path / f"model{suffix}", model.predict(X)
    with monkeypatch.context() as older:
        older.setattr("sklearn.base.__version__", "1.2.2")
        if not usable:  # as if this part had been added since
            older.delattr(model, "n_outputs_")
        (skops.io.dump if suffix == ".skops" else joblib.dump)(model, path)
    both = f"saved with scikit-learn 1.2.2, and this is scikit-learn {sklearn.__version__}"
    if usable:
        with pytest.warns(UserWarning, match=both):
            assert (treeproof.load_model(path, allow_pickle=True).predict(X) == expected).all()
    else:
        with pytest.raises(ValueError, match=f"{both}, which cannot use it"):
            treeproof.load_model(path, allow_pickle=True)


def test_code_runs_only_with_the_flag(tmp_path):
    mark, path = tmp_path / "ran", tmp_path / "model.json"
    for write in (lambda: path.write_bytes(pickle.dumps(Marks(mark))), lambda: joblib.dump(Marks(mark), path, 3)):
        write()
        with pytest.raises(ValueError, match="--allow-pickle"):
            treeproof.load_model(path)
        assert not mark.exists()
        treeproof.load_model(path, allow_pickle=True)
        mark.unlink()
    with pytest.raises(ValueError, match=r"json\.dumps, which is not known to be safe"):
        treeproof.load_model(save(FunctionTransformer(json.dumps), tmp_path / "model.skops"))


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"{}", b'[{"nodeid": 0}]', bytes(range(256))])
def test_other_files_are_not_models(content, tmp_path):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(ValueError, match="not a model in a known format"):
        treeproof.load_model(tmp_path / "model")


def test_the_limit_on_size_holds_after_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 5000)
    (tmp_path / "large").write_bytes(bytes(5001))
    with zipfile.ZipFile(tmp_path / "packed", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("schema.json", bytes(5001))
    for name in ("large", "packed"):
        with pytest.raises(ValueError, match="limit of 5,000 bytes"):
            treeproof.load_model(tmp_path / name)


@pytest.mark.parametrize(
    ("family", "sound", "damaged"),
    [
        ("xgboost", rb"(?s)(left_children\[\$l#L.{8}).{4}", rb"\1zzzz"),
        ("lightgbm", rb"left_child=-?\d", b"left_child=99"),
    ],
)
def test_a_booster_inside_a_skops_file_is_checked(family, sound, damaged, tmp_path):
    source = zipfile.ZipFile(save(make_pipeline(fitted(family, 0)[0]), tmp_path / "model.skops"))
    with zipfile.ZipFile(tmp_path / "damaged", "w") as archive:
        for name in source.namelist():
            archive.writestr(name, re.sub(sound, damaged, source.read(name), count=1))
    with pytest.raises(ValueError, match="damaged or cut short: a node's child is out of range"):
        treeproof.load_model(tmp_path / "damaged")


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("family", "suffix", "expected"),
    [("forest", ".skops", ""), ("xgboost", ".ubj", "xgboost"), ("lightgbm", ".txt", "lightgbm")],
)
def test_only_the_models_own_library_is_imported(family, suffix, expected, tmp_path):
    path = save(fitted(family, 0)[0], tmp_path / f"model{suffix}")
    script = "import sys, treeproof; treeproof.as_ensemble(treeproof.load_model(sys.argv[1])); "
    script += "print(*{'xgboost', 'lightgbm'} & set(sys.modules))"
    run = subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True, text=True)
    assert run.stdout.strip() == expected


def mutate(content, rng):
    """Cut it, drop a stretch, change a byte, or put another number in a number's place."""
    at, kind = int(rng.integers(len(content))), rng.integers(6)
    if kind == 0:
        return content[:at]
    if kind == 1:
        return content[:at] + content[at + int(rng.integers(1, 60)) :]
    if kind == 2 or not (numbers := list(re.finditer(rb"-?\d+", content))) or b"\0" in content:
        return content[:at] + bytes([rng.choice([0, 1, 2, 7, 127, 255, rng.integers(256)])]) + content[at + 1 :]
    number = numbers[rng.integers(len(numbers))]
    other = rng.choice(["0", "1", "-1", "2", "-9", "5", "77", "2147483647", "99999999999", "1e99", ""])
    return content[: number.start()] + other.encode() + content[number.end() :]


def mutate_member(content, rng):
    """Damage inside a sound archive, which its checksums cannot see."""
    source, packed = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    chosen = rng.integers(len(source.namelist()))
    with zipfile.ZipFile(packed, "w") as archive:
        for n, name in enumerate(source.namelist()):
            archive.writestr(name, mutate(source.read(name), rng) if n == chosen else source.read(name))
    return packed.getvalue()


def fuzz(folder, rounds, seed):
    rng, path, counts = np.random.default_rng(seed), folder / "mutant", {"refused": 0, "loaded": 0}
    kinds = [("xgboost", ".json"), ("xgboost", ".ubj"), ("lightgbm", ".txt"), ("xgboost_dart", ".json")]
    kinds += [(family, ".skops") for family in ("cart", "histogram", "boosting", "xgboost", "lightgbm")]
    for n, (family, suffix) in enumerate(kinds):
        make, missing, categories = FAMILIES[family]
        X, y = table(0, 2 + (n + seed) % 2, missing, categories)
        model = make(0)
        model.set_params(**{key: 2 for key in ("n_estimators", "max_iter") if key in model.get_params()})
        content = save(model.fit(X, y), folder / f"model{suffix}").read_bytes()
        for _ in range(rounds // 6 if suffix == ".skops" else rounds):
            path.write_bytes((mutate_member if suffix == ".skops" and rng.random() < 0.9 else mutate)(content, rng))
            try:
                ensemble = treeproof.as_ensemble(treeproof.load_model(path), X)
                treeproof.verify(ensemble, X[:8], ensemble.predict(X[:8]), treeproof.Ball(0.3), n_jobs=1)
                counts["loaded"] += 1
            except (ValueError, TypeError):
                counts["refused"] += 1
    return counts


def sweep(folder):
    """Each of XGBoost's settings, which it stores as numbers in quotes, at each extreme."""
    X, y = table(0, 3)
    text = save(xgb.XGBClassifier(n_estimators=1, **XGB).fit(X, y), folder / "model.json").read_text()
    settings = {found[1]: found for found in re.finditer(r'"(\w+)":"(\d+)"', text)}
    for found, number in itertools.product(settings.values(), (-1, 0, 2, 2**31 - 1, 2**40)):
        (folder / "mutant").write_text(f"{text[: found.start(2)]}{number}{text[found.end(2) :]}")
        with contextlib.suppress(ValueError, TypeError):
            treeproof.load_model(folder / "mutant").predict(X)


@pytest.mark.sweep
def test_no_damage_ends_the_process_or_escapes_as_another_error(tmp_path):
    run = subprocess.run([sys.executable, "-m", __name__, tmp_path, "78", "0"], capture_output=True, timeout=900)
    assert run.returncode == 0, run.stderr.decode(errors="replace")[-2000:]
    assert min(json.loads(run.stdout.splitlines()[-1]).values()) > 50


if __name__ == "__main__":  # python -m engine.tests.importers.test_model_files FOLDER ROUNDS SEED
    sweep(Path(sys.argv[1]))
    print(json.dumps(fuzz(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))))

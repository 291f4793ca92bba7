"""A field that the engine or the installed library does not know could change a prediction, so it is refused."""

import json

import numpy as np
import pytest
import xgboost as xgb

import treeproof
from engine.tests.support.models import fitted
from treeproof.importers import registry
from treeproof.importers.libraries.xgboost import dart_weights


@pytest.mark.parametrize("place", [[], ["gradient_booster"], ["gradient_booster", "model"], ["learner_model_param"]])
def test_an_unknown_field_of_an_xgboost_file_is_refused(place, tmp_path):
    saved = json.loads(fitted("xgboost", 0)[0].get_booster().save_raw("json"))
    part = saved["learner"]
    for key in place:
        part = part[key]
    saved["learner"]["attributes"]["owner"] = "the risk team"  # a note, which changes nothing
    (tmp_path / "model.json").write_text(json.dumps(saved))
    assert treeproof.load_model(tmp_path / "model.json").attr("owner") == "the risk team"
    part["tree_scale"] = "0.5"
    (tmp_path / "model.json").write_text(json.dumps(saved))
    with pytest.raises(TypeError, match="the field 'tree_scale', which this release does not know"):
        treeproof.load_model(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("\nnum_class=", "\nleaf_scale=2\nnum_class=", "leaf_scale"),
        ("\nshrinkage=", "\noffset=2\nshrinkage=", "offset"),
        ("sigmoid:1", "sigmoid:1 shift:2", "shift"),
        ("version=v4", "version=v5", "version=v5"),
    ],
)
def test_an_unknown_field_of_a_lightgbm_file_is_refused(old, new, field, tmp_path):
    (tmp_path / "model.txt").write_text(fitted("lightgbm", 0)[0].booster_.model_to_string().replace(old, new, 1))
    with pytest.raises(TypeError, match=f"the field '{field}', which this release does not know"):
        treeproof.load_model(tmp_path / "model.txt")


@pytest.mark.parametrize(
    ("family", "known", "field"),
    [
        ("cart", "sklearn.NODE_FIELDS", "missing_go_to_left"),
        ("histogram", "sklearn.HISTOGRAM_NODE_FIELDS", "bitset_idx"),
        ("lightgbm", "lightgbm.TREE_FIELDS", "shrinkage"),
    ],
)
def test_an_unknown_field_of_a_model_in_memory_is_refused(family, known, field, monkeypatch):
    library, name = known.split(".")
    importer = registry.importer(f"libraries.{library}")
    monkeypatch.setattr(importer, name, getattr(importer, name).replace(field, ""))
    with pytest.raises(TypeError, match=f"the field '{field}'"):
        treeproof.as_ensemble(fitted(family, 0)[0])


def test_an_unknown_field_of_an_xgboost_model_in_memory_is_refused(monkeypatch):
    model, real = fitted("xgboost", 0)[0], xgb.Booster.save_raw
    monkeypatch.setattr(xgb.Booster, "save_raw", lambda *a: real(*a).replace(b'"id":', b'"scale":2,"id":'))
    with pytest.raises(TypeError, match="the field 'scale'"):
        treeproof.as_ensemble(model)


def test_weights_that_the_installed_xgboost_would_drop_are_refused(tmp_path):
    """Newer versions keep them with the trees, where older ones do not look."""
    model, X, _ = fitted("xgboost_dart", 0)
    saved = json.loads(model.get_booster().save_raw("json"))
    part, weights = saved["learner"]["gradient_booster"], dart_weights(saved["learner"])
    saved["learner"]["gradient_booster"] = {
        "name": "gbtree",
        "model": part.get("gbtree", part)["model"] | {"weight_drop": weights},
    }
    (tmp_path / "model.json").write_text(json.dumps(saved))
    if "weight_drop" in part:
        with pytest.raises(ValueError, match=f"XGBoost {xgb.__version__} does not read the weights of the trees"):
            treeproof.load_model(tmp_path / "model.json")
    else:
        loaded = treeproof.as_ensemble(treeproof.load_model(tmp_path / "model.json"))
        np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-6)

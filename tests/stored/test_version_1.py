"""What commit 58be55e offered and stored, which every later release must honour. See release/record.py."""

import json
import pickle

import numpy as np
import pytest

import paperlib
from paperlib.cli import main
from paperlib.files import HOME
from paperlib.parameters import declared, parameters_cell
from tests.release import record
from tests.release.record import HERE


def released(part):
    return json.loads((HERE / f"{part}.json").read_text())


def saved(name):
    return pickle.loads((HERE / "models" / f"{name}.pkl").read_bytes())


def test_every_call_of_a_public_name_is_still_valid():
    today = record.public_names()
    for name, arguments in released("names").items():
        assert name in today
        by_position = [argument for argument in arguments if argument[1] == "POSITIONAL_OR_KEYWORD"]
        assert today[name][: len(by_position)] == by_position, name
        defaults = {argument: default for argument, _, default in today[name]}
        assert all(defaults.pop(argument) == default for argument, _, default in arguments), name
        assert None not in defaults.values(), f"{name} has a new argument without a default"


def test_every_flag_is_still_taken():
    today = record.command_flags()
    for name, before in released("flags").items():
        assert today.pop(name, None) in (before, before | {"required": False}), name  # a flag may become optional
    assert not any(flag["required"] for flag in today.values())


@pytest.mark.parametrize(("notebook", "before"), released("parameters").items())
def test_a_notebook_keeps_its_parameters(notebook, before):
    today = declared(parameters_cell((HOME / "notebooks" / notebook).read_text()))
    assert before and all(set(kind.split(" | ")) <= set(today[name].split(" | ")) for name, kind in before.items())


@pytest.mark.parametrize(("name", "verdicts"), released("threats").items())
def test_a_threat_file_means_what_it_meant(name, verdicts):
    assert record.verdicts(saved("ensemble_of_lightgbm"), paperlib.load_threat(HERE / "threats" / name)) == verdicts


@pytest.mark.parametrize(("name", "jobs"), released("plans").items())
def test_a_plan_gives_the_same_jobs(name, jobs, monkeypatch):
    monkeypatch.setattr("paperlib.batch.plan.drug_file", lambda: b"")
    assert record.plan_jobs(name) == jobs


@pytest.mark.parametrize(("name", "answers"), released("models").items())
def test_a_saved_model_predicts_and_verifies_as_it_did(name, answers):
    model, (X, _) = pickle.loads(pickle.dumps(saved(name))), record.loans()
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], answers["proba"], atol=1e-8)
    assert record.verdicts(model, paperlib.Box({"income": (-8, 8), "late": (-1, 1)})) == answers["verdicts"]
    if hasattr(model, "to_lightgbm"):
        np.testing.assert_allclose(model.to_lightgbm().predict(X), answers["proba"], atol=1e-8)


def test_a_saved_booster_keeps_its_loss():
    assert saved("RobustBoostingClassifier").get_params()["loss"] == "bounded"


def test_a_saved_resampler_and_an_audits_hardened_model_still_work():
    (X, y), sampler = record.loans(), saved("AADA")
    radii = sampler.radii_
    assert len(sampler.fit_resample(X, y)[0]) == len(X) + 5 * len(radii)
    np.testing.assert_allclose(sampler.radii_, radii, rtol=1e-12)
    booster = paperlib.load_model(HERE / "models/hardened.txt")
    np.testing.assert_allclose(paperlib.as_ensemble(booster).predict_proba(X)[:, 1], booster.predict(X))


def keys(entry, path=""):
    """The path to every value of a JSON document, with the value's type."""
    if isinstance(entry, dict | list):
        pairs = entry.items() if isinstance(entry, dict) else (("[]", value) for value in entry)
        return {found for key, value in pairs for found in keys(value, f"{path}/{key}")}
    return {(path, type(entry))}


@pytest.mark.sweep
def test_an_audits_summary_keeps_its_keys_and_figures(tmp_path):
    today, before = record.audit_summary(tmp_path), released("summary")
    assert keys(before) <= keys(today)
    assert all(today[key] == before[key] for key in ("format_version", "verdicts", "scores", "groups", "inputs"))


@pytest.mark.sweep
def test_a_runs_record_keeps_its_keys(tmp_path):
    (tmp_path / "plan.yml").write_text("steps: [{notebook: 01_zoo, datasets: [heart], parameters: {n_rows: 2}}]")
    assert main(["run", str(tmp_path / "plan.yml"), "--out", str(tmp_path / "run")]) == 0
    today, before = json.loads((tmp_path / "run/results/run.json").read_text()), released("run")
    before["jobs"] = {"01_zoo-heart": before["jobs"]["01_zoo-heart"]}
    assert today["version"] == before["version"] and keys(before) <= keys(today)

"""What commit 2ba6eab stored, which every later release must open. See release/v2/record.py."""

import gzip
import json
import pickle
import pkgutil

import numpy as np
import pytest

import paperlib
from tests.release.v2 import record
from tests.release.v2.record import BOX, HERE


def released(part):
    return json.loads((HERE / f"{part}.json").read_text())


def stored(name):
    """The object, after it has also been through a pickle of today's."""
    return pickle.loads(pickle.dumps(pickle.loads(gzip.decompress((HERE / "objects" / f"{name}.pkl.gz").read_bytes()))))


def test_every_classifier_is_recorded():
    classifiers = {name for name in paperlib.defences.__all__ if name.endswith("Classifier")}
    assert classifiers - released("models").keys() == {"HardenedClassifier"}  # which that release did not have


@pytest.mark.parametrize(("name", "answers"), released("models").items())
def test_a_model_predicts_and_verifies_as_it_did(name, answers):
    model, (X, _) = stored(name), record.loans()
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], answers["proba"], atol=1e-8)
    if name in ("ensemble_of_own_predict", "ensemble_of_unfollowed_step"):  # whose proofs rested on a guess
        assert record.verdicts(model, BOX) == answers["verdicts"].replace("r", "u") != answers["verdicts"]
        model = paperlib.as_ensemble(model, trust_code=True)
    assert record.verdicts(model, BOX) == answers["verdicts"]


@pytest.mark.parametrize("load", [lambda: stored("Changes"), lambda: paperlib.load_threat(HERE / "changes.yml")])
def test_changes_with_formulas_mean_what_they_meant(load):
    judge, (X, _), before = stored("ensemble_of_traced_step"), record.loans(), released("changes")
    assert record.verdicts(judge, load()) == before["verdicts"]
    assert paperlib.cheapest(judge, X, load()).upper.astype(str).tolist() == before["costs"]


@pytest.mark.parametrize(("name", "columns"), released("results").items())
def test_a_result_shows_what_it_showed(name, columns):
    result = stored(name)
    assert result.to_frame().astype(str).to_dict("list") == columns and repr(result).startswith(name)


def test_a_resampler_keeps_its_radii():
    (X, y), sampler = record.loans(), stored("AADA")
    radii = sampler.radii_
    assert len(sampler.fit_resample(X, y)[0]) == len(X) + 5 * len(radii)
    np.testing.assert_allclose(sampler.radii_, radii, rtol=1e-12)


def test_a_run_s_paper_json_builds_the_page_that_it_built(tmp_path):
    (tmp_path / "paper.json").write_bytes(gzip.decompress((HERE / "paper.json.gz").read_bytes()))
    today, before = record.page_text(tmp_path), released("page")
    subtitle = "Two published defences, reproduced and put to an exact attacker"  # the template's, and not the run's
    assert today["pictures"] == before["pictures"] > 0 and set(before["words"]) - {subtitle} <= set(today["words"])


def test_a_pipeline_s_thresholds_are_worked_out_again_on_the_machine_that_opens_it():
    """Processors differ in the last bit of log1p, as these thresholds do."""
    model = stored("ensemble_of_traced_step")
    model.trees.nodes["threshold"] *= 1 + 1e-15
    assert record.verdicts(model, BOX) == released("models")["ensemble_of_traced_step"]["verdicts"]


def test_an_audit_keeps_its_results_and_runs_again():
    audit = stored("Audit")
    before = dict(audit.summary)
    assert audit.hardened and before["verdicts"]["vulnerable"] == (audit.verdict == "vulnerable").sum() > 0
    audit.run(n_jobs=1, budgets=[])
    assert audit.summary["scores"] == before["scores"] and len(audit.table("features"))


def test_a_scorer_keeps_to_accuracy():
    model, (X, y) = stored("GrootClassifier"), record.loans()
    assert stored("scorer")(model, X, y) == paperlib.verify(model, X, y, BOX).robust_accuracy[0]


def test_every_old_path_leads_somewhere():
    for place in paperlib.stored.MOVED.values():
        assert pkgutil.resolve_name(place)
    with pytest.raises(ModuleNotFoundError):
        pkgutil.resolve_name("paperlib.exact.solver:Solver")

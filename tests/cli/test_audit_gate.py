"""The command's side of engine/tests/audit/test_gate.py."""

import json
import re

import pytest
from sklearn.metrics import roc_auc_score

from engine.tests.audit.test_gate import (
    LEAST,
    Y,
    audited,
    files,  # noqa: F401
)
from engine.tests.audit.test_properties import write_files
from paperlib.cli import main
from treeproof.utils import why_it_fails


@pytest.mark.sweep
def test_the_command_takes_a_named_cutoff_and_a_metric(files, tmp_path, capsys, monkeypatch):  # noqa: F811
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    auc = roc_auc_score(Y == "bad", LEAST)
    command = ["audit", files[0], "--target", "status", "--model", files[2], "--threat", files[3], "--out=~/a"]
    options = ["--classes", "bad", "good", "--cutoff", "BAD=0.2", "--metric", "roc_auc", "--jobs", "1"]
    assert main([*command, *options, "--fail-under", f"{auc - 1e-4:.5f}"]) == 0
    summary = json.loads((tmp_path / "a/summary.json").read_text())
    assert summary["gate"]["value"] == pytest.approx(auc) and f"{auc:.6g}" in capsys.readouterr().out
    assert summary["answers"]["risk"] == audited(cutoff={"bad": 0.2}).summary["answers"]["risk"]
    assert main([*command, "--metric", "neg_log_loss", "--fail-under", "0.5"]) == 2


def test_the_gate_fails_under_its_floor_and_for_a_model_with_one_answer():
    gate = audited(cutoff={"bad": 0.2}).summary["gate"]
    assert not why_it_fails({"gate": gate}, gate["value"]) and why_it_fails({"gate": gate}, gate["value"] + 1e-9)
    assert why_it_fails({"gate": gate | {"is_constant": True}}, -99)


@pytest.mark.sweep
def test_the_command_proves_properties_and_gates_on_them(tmp_path, capsys):
    table, target, model, threat = write_files(tmp_path, properties=[{"stable": True, "tolerance": 9}])
    command = ["audit", table, "--target", target, "--model", model, "--threat", threat, "--out", str(tmp_path / "a")]
    command += ["--classes", "bad", "good", "--cutoff", "bad=0.2", "--jobs", "1", "--fail-unless-proved"]
    claims = ["--monotone", "Income=-1", "--ignores", "sex", "--matches", model]
    assert main([*command, *claims]) == 3
    said = capsys.readouterr()
    assert re.findall(r"Property \d, (\w+):", said.out) == ["holds", "fails", "holds", "holds"]
    assert "The gate fails: property 2 fails." in said.err


def test_a_model_that_the_threats_file_matches_is_not_overwritten(tmp_path, capsys):
    table, target, model, threat = write_files(tmp_path, properties=[{"matches": "a/hardened.txt"}])
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "hardened.txt").write_text("last month's")
    command = ["audit", table, "--target", target, "--model", model, "--threat", threat, "--out", str(tmp_path / "a")]
    assert main([*command, "--harden"]) == 2
    assert "would overwrite its own input" in capsys.readouterr().err

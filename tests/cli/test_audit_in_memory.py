"""The command's side of engine/tests/audit/test_in_memory.py."""

import json

import pytest

from engine.tests.audit.test_in_memory import CHANGES, applicants, audited, lender
from paperlib.cli import main


@pytest.mark.sweep
def test_the_command_without_labels_agrees_with_the_function(tmp_path, capsys):
    model, (X, _) = lender(), applicants(0)
    X.to_csv(tmp_path / "t.csv", index=False)
    model.booster_.save_model(tmp_path / "m.txt")
    (tmp_path / "t.json").write_text(json.dumps({"changes": CHANGES, "budget": 8}))
    files = [str(tmp_path / "t.csv"), "--model", str(tmp_path / "m.txt"), "--threat", str(tmp_path / "t.json")]
    options = ["--no-labels", "--classes", "bad", "good", "--goal", "GOOD", "--jobs", "1", "--out", str(tmp_path / "a")]
    assert main(["audit", *files, *options]) == 0
    written, own = json.loads((tmp_path / "a/summary.json").read_text()), audited(model, X, None).summary
    assert all(written[key] == own[key] for key in ("answers", "exposure", "cheapest_attacks", "verdicts"))
    assert own["answers"]["risk"][0] in capsys.readouterr().out

"""`paperlib audit` from end to end, and what it may replace in its folder."""

import csv
import hashlib
import json
import shutil

import pandas as pd
import pytest

import treeproof
from engine.tests.support.browser import network_requests, open_page
from engine.tests.support.loans import FORMULA, MATHS, MOVES, SCRIPT, load_inputs, loans, worst_answers
from paperlib.cli import main
from treeproof._support.files import write_whole
from treeproof.audit import load_audit
from treeproof.audit.measuring.training import hold_out
from treeproof.audit.report.folder import audit_folder, check_folder

pytestmark = pytest.mark.sweep

WRITTEN = ["report.html", "rows.csv", "summary.json", "audit.ipynb", "hardened.txt"]


@pytest.fixture(scope="module")
def command(files, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    arguments = ["audit", files[0], "--target", "outcome", "--threat", files[2], "--out", str(out), "--jobs", "1"]
    code = main([*arguments, "--model", files[1], "--by", SCRIPT, "--harden", "--fail-under", "0.9"])
    return code, out, arguments


def test_the_command_writes_the_verdicts_and_fails_the_gate(files, command):
    (code, out, _), (X, y) = command, loans()
    summary, robust = json.loads((out / "summary.json").read_text()), worst_answers(files[3], MOVES) == y
    assert code == 3 and summary["format_version"] == 1 and summary["robust_accuracy"] == [robust.mean()] * 2
    with open(files[1], "rb") as model:
        assert summary["inputs"]["model"]["sha256"] == hashlib.sha256(model.read()).hexdigest()
    found = pd.read_csv(out / "rows.csv")
    assert ((found.verdict == "robust") == robust).all() and found.row.tolist() == list(range(1, 301))
    witnesses = found[found.verdict == "vulnerable"].filter(like="witness:").rename(columns=lambda name: name[8:])
    assert (files[3].predict(witnesses.replace("'" + FORMULA, FORMULA)[X.columns]) == "approved").all()
    with open(out / "rows.csv") as text:
        assert not any(cell.startswith("=") for row in csv.reader(text) for cell in row)
    shown = [
        o.get("data", {}) for c in json.loads((out / "audit.ipynb").read_text())["cells"] for o in c.get("outputs", [])
    ]
    rendered = "".join("".join(data.get(kind, "")) for data in shown for kind in ("text/html", "text/markdown"))
    assert "&lt;script&gt;" in rendered and "<script>" not in rendered


def test_the_saved_hardened_model_is_the_one_that_was_compared(files, command):
    out = command[1]
    hardened = json.loads((out / "summary.json").read_text())["hardened"]
    inputs = load_inputs(files[0], "outcome", str(out / "hardened.txt"), files[2], classes=["approved", "rejected"])
    inputs = inputs.take(inputs.canonical_order())
    held = inputs.take(hold_out(inputs.y, 0.3, 0)[1])
    assert len(held.y) == hardened["compared_rows"] == 300 - hardened["trained_rows"]
    report = treeproof.verify(held.model, held.X, held.y, held.threat, cutoff=hardened["cutoff"])
    assert list(report.robust_accuracy) == hardened["robust_accuracy"]
    assert hardened["robust_accuracy"][0] > hardened["audited"]["robust_accuracy"][1]


def test_the_report_shows_its_figures_and_asks_for_nothing(command):
    lower = json.loads((command[1] / "summary.json").read_text())["robust_accuracy"][0]
    with open_page(command[1] / "report.html") as page:
        assert page.find_element("id", "headline").text == f"{lower:.1%}"
        widths = page.execute_script("return [...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 5 and min(widths) > 500
        text = page.find_element("tag name", "body").text
        assert all(word in text for word in (SCRIPT, FORMULA, MATHS, "<b>$loans$.csv"))
        assert not page.find_elements("tag name", "script") and network_requests(page) == []


def test_a_truncated_model_gets_one_line_and_leaves_earlier_output_whole(files, command, tmp_path, capfd):
    _, out, arguments = command
    before = {path: path.read_bytes() for path in out.iterdir()}
    with open(files[1], "rb") as model:
        (tmp_path / "cut.skops").write_bytes(model.read(5000))
    assert main([*arguments, "--model", str(tmp_path / "cut.skops")]) == 2
    (line,) = capfd.readouterr().err.splitlines()
    assert line.startswith(f"paperlib: {tmp_path / 'cut.skops'}: The model is damaged or cut short")
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize("name", WRITTEN)
def test_a_file_in_the_way_stops_the_audit_before_any_work(name, command, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("paperlib.batch.execute.execute_notebook", lambda *_: pytest.fail("The audit began."))
    (tmp_path / name).write_text("my own")
    assert main([*command[2], "--harden", "--out", str(tmp_path)]) == 2
    assert f"{name} is not from an earlier run" in capsys.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "my own"}


def test_a_file_that_was_edited_or_has_no_record_is_the_user_s(command, tmp_path):
    out = shutil.copytree(command[1], tmp_path / "out")
    audit_folder(out).check(WRITTEN)
    for name in ("hardened.txt", "report.html"):
        (out / name).write_text("my own")
        with pytest.raises(ValueError, match=f"{name} has changed"):
            check_folder(out, [], harden=True)
    (out / ".paperlib-audit.json").unlink()
    with pytest.raises(ValueError, match=r"rows\.csv is not from an earlier run"):
        audit_folder(out).check(["rows.csv"])


def test_a_stale_hardened_model_goes_unless_it_is_the_one_audited(files, command, tmp_path):
    out = shutil.copytree(command[1], tmp_path / "out")
    own = [".draft.partial", ".partial-notes/rows.csv", ".partial-chapter1/text.md"]
    for name in [*own, ".partial-k1ll_3d0/rows.csv"]:
        write_whole(out / name, "text")
    model = ["--model", str(out / "hardened.txt"), "--classes", "approved", "rejected"]
    assert main([*command[2], "--out", str(out), *model]) == 0
    assert (out / "hardened.txt").exists() and not (out / ".partial-k1ll_3d0").exists()
    audit = load_audit(files[0], "outcome", *files[1:3])
    audit.run(n_jobs=1, sample=10)
    audit.save(out)
    assert not (out / "hardened.txt").exists() and all((out / name).exists() for name in own)

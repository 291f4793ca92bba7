"""The command's side of engine/tests/audit/test_changes.py."""

import csv
import json

import numpy as np
import pandas as pd
import pytest

from engine.tests.audit.test_changes import (
    HOURS,
    RATIO,
    THREAT,
    given,  # noqa: F401
)
from engine.tests.support.browser import open_page
from engine.tests.support.loans import FORMULA, MATHS, SCRIPT
from paperlib.cli import main


@pytest.mark.sweep
def test_the_command_audits_and_hardens_and_keeps_text_as_text(given, capsys):  # noqa: F811
    folder, X, model = given
    files = [
        "--model",
        str(folder / "model.skops"),
        "--threat",
        str(folder / "threat.json"),
        "--out",
        str(folder / "out"),
    ]
    assert main(["audit", str(folder / "loans.csv"), "--target", "outcome", *files, "--harden", "--jobs", "1"]) == 0
    assert "Note: Column 'unread' cannot cross any split" in capsys.readouterr().err

    rows = pd.read_csv(folder / "out/rows.csv", float_precision="round_trip").query("verdict == 'vulnerable'")
    after = (
        rows.filter(like="witness:").rename(columns=lambda name: name[8:]).replace("'" + FORMULA, FORMULA)[X.columns]
    )
    before = X.loc[rows.index]
    changed = ((after != before) & after.notna()).drop(columns=RATIO)
    cost = (after[HOURS] - before[HOURS]) + changed[MATHS] + 2 * changed[SCRIPT] + changed["rate"]
    assert len(rows) > 10 and (model.predict(after) == "approved").all()
    assert changed.sum(axis=1).between(1, 2).all() and cost.between(1, 3).all()
    assert (after[HOURS] / before[HOURS]).between(1, 1.1).all()
    np.testing.assert_allclose(after[RATIO], after[HOURS] / after[MATHS])

    with open(folder / "out/rows.csv") as text:
        assert not any(cell.startswith(("=", "@")) for row in csv.reader(text) for cell in row)
    summary = json.loads((folder / "out/summary.json").read_text())
    assert RATIO not in [entry["feature"] for entry in summary["features"]] and summary["hardened"]
    assert "lender" not in (folder / "out/audit.ipynb").read_text()  # the notebook's example is left out
    with open_page(folder / "out/report.html") as page:
        text = page.find_element("tag name", "body").text
        assert THREAT["require"][0] in text and THREAT["derived"][RATIO] in text
        assert not page.find_elements("tag name", "script")

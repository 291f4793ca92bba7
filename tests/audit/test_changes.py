"""An audit under `Changes`, from files whose names and categories could be taken for code."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from paperlib.audit import load_audit
from paperlib.cli import main
from tests.support.browser import open_page
from tests.support.loans import FORMULA, MATHS, SCRIPT, loans

RATIO, HOURS = "@ratio", "=hours"
THREAT = {
    "changes": {
        HOURS: {"up": "10%", "unit_cost": 1},
        MATHS: {"up": 1, "down": 1, "min": 1},
        SCRIPT: {"to": [FORMULA], "cost": 2},
        "rate": {"up": 0.2, "if_missing": [0, 1]},
        "unread": {"up": 1},
    },
    "derived": {RATIO: f"`{HOURS}` / `{MATHS}`"},
    "require": [f"`{SCRIPT}` != '{FORMULA}' or `{HOURS}` >= 20"],
    "max_changes": 2,
    "budget": 3,
    "labels": ["rejected"],
}


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder, (X, y) = tmp_path_factory.mktemp("changes"), loans()
    X = X.rename(columns={"hours": HOURS}).assign(**{MATHS: X[MATHS] + 1, "rate": X.rate.mask(X.index % 9 == 0)})
    X[RATIO] = X[HOURS] / X[MATHS]
    front = make_column_transformer((OneHotEncoder(), [SCRIPT]), remainder="passthrough")
    model = make_pipeline(front, RandomForestClassifier(5, max_depth=5, random_state=0)).fit(X, y)
    X.assign(unread=0, outcome=y).to_csv(folder / "loans.csv", index=False)
    skops.io.dump(model, folder / "model.skops")
    (folder / "threat.json").write_text(json.dumps(THREAT))
    return folder, X, model


def test_the_command_audits_and_hardens_and_keeps_text_as_text(given, capsys):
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


@pytest.mark.parametrize(
    ("formula", "message"),
    [(f"`{HOURS}` / 2", "disagrees with the table"), ("2 * rat", r"formula for '@ratio', at character 5.*'rate'")],
)
def test_a_wrong_formula_stops_the_audit_as_it_loads(given, tmp_path, formula, message):
    (tmp_path / "threat.json").write_text(json.dumps(THREAT | {"derived": {RATIO: formula}}))
    with pytest.raises(ValueError, match=message):
        load_audit(given[0] / "loans.csv", "outcome", given[0] / "model.skops", tmp_path / "threat.json")

"""An audit under `Changes`, from files whose names and categories could be taken for code."""

import json

import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from engine.tests.support.loans import FORMULA, MATHS, SCRIPT, loans
from treeproof.audit import load_audit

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


@pytest.mark.parametrize(
    ("formula", "message"),
    [(f"`{HOURS}` / 2", "disagrees with the table"), ("2 * rat", r"formula for '@ratio', at character 5.*'rate'")],
)
def test_a_wrong_formula_stops_the_audit_as_it_loads(given, tmp_path, formula, message):
    (tmp_path / "threat.json").write_text(json.dumps(THREAT | {"derived": {RATIO: formula}}))
    with pytest.raises(ValueError, match=message):
        load_audit(given[0] / "loans.csv", "outcome", given[0] / "model.skops", tmp_path / "threat.json")

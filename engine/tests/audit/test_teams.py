"""Models as teams build them go through a file into an audit, whose verdicts are checked by trying every change."""

import itertools
import json
import re

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io

from engine.tests.support import teams
from treeproof.audit import load_audit

# Some pipelines are tried outside their steps' domains.
pytestmark = pytest.mark.filterwarnings(
    "ignore:(invalid value|divide by zero) encountered", "ignore:Could not infer format", "ignore:Bins whose width"
)

JOBS = ["Exec-managerial", "Prof-specialty"]
THREAT = {
    "changes": {
        "hours_per_week": {"up": 6, "step": 3},
        "capital_gain": {"up": 8000, "step": 4000},
        "age": {"up": 4, "step": 4, "if_missing": [40, 44]},
        "occupation": {"to": JOBS},
    },
    "max_changes": 2,
}
AUDITED = 120


def reachable(X):
    """Every row with at most two of its columns changed, and the position of the row that it comes from."""
    points = []
    for i, row in enumerate(X.to_dict("records")):
        options = {
            "hours_per_week": [row["hours_per_week"] + more for more in (3, 6)],
            "capital_gain": [row["capital_gain"] + more for more in (4000, 8000)],
            "age": [40.0, 44.0] if np.isnan(row["age"]) else [row["age"] + 4],
            "occupation": JOBS,
        }
        for names in (names for count in range(3) for names in itertools.combinations(options, count)):
            for values in itertools.product(*(options[name] for name in names)):
                points.append(row | dict(zip(names, values, strict=True)) | {"owner": i})
    points = pd.DataFrame(points)
    return points.drop(columns="owner").astype(X.dtypes), points["owner"].to_numpy()


def saved(model, X, y, folder):
    X[:AUDITED].assign(target=y[:AUDITED]).to_csv(folder / "table.csv", index=False)
    (folder / "threat.json").write_text(json.dumps(THREAT))
    try:
        skops.io.dump(model, folder / "model")
    except TypeError:  # skops cannot save a pandas Series, which these steps keep
        assert re.search("Capper|WOEEncoder", repr(model))
        joblib.dump(model, folder / "model")
    return str(folder / "table.csv"), "target", str(folder / "model"), str(folder / "threat.json")


@pytest.mark.sweep
@pytest.mark.parametrize("name", [*teams.CLASSIFIERS, *teams.REGRESSORS])
def test_an_audit_has_the_verdicts_of_enumeration(name, tmp_path):
    X, y = teams.census()
    y, tolerance = (teams.premium(X, y), 40) if name in teams.REGRESSORS else (y, None)
    model = (teams.CLASSIFIERS | teams.REGRESSORS)[name]().fit(X, y)
    files = saved(model, X, y, tmp_path)
    needs_consent = name == "own function" or not (tmp_path / "model").read_bytes().startswith(b"PK")
    if name == "own function":
        with pytest.raises(ValueError, match=r"capped_log.*--allow-pickle"):
            load_audit(*files)
    audit = load_audit(*files, tolerance=tolerance, allow_pickle=needs_consent)
    audit.run(n_jobs=1, budgets=[0.5, 2])

    def is_wrong(rows, truth):
        return model.predict(rows) != truth if tolerance is None else abs(model.predict(rows) - truth) > tolerance

    (points, owner), X, y = reachable(X[:AUDITED]), X[:AUDITED], y[:AUDITED]
    can_be_wrong = np.bincount(owner, is_wrong(points, y[owner])) > 0
    expected = np.select([is_wrong(X, y), can_be_wrong], ["misclassified", "vulnerable"], "robust")
    assert audit.verdict.tolist() == expected.tolist() and len(set(expected)) == 3
    assert (is_wrong(audit.examples[X.columns].astype(X.dtypes), y) == can_be_wrong).all()
    assert len(audit.summary["curve"]) == 4 and audit.summary["cheapest_attacks"]

"""The files of one audit, and its verdicts."""

import json

import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from engine.tests.support.loans import FORMULA, LIMITS, MATHS, SCRIPT, load_inputs, loans
from treeproof.audit.measuring.rows import attack_rows


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    folder, (X, y) = tmp_path_factory.mktemp("audit"), loans()
    front = make_column_transformer((OneHotEncoder(), [SCRIPT]), remainder=StandardScaler())
    model = make_pipeline(front, RandomForestClassifier(5, max_depth=4, random_state=0)).fit(X, y)
    paths = {name: folder / name for name in ("<b>$loans$.csv", "model.skops", "threat.json")}
    table, model_file, threat = paths.values()
    X.assign(outcome=y).to_csv(table, index=False)
    skops.io.dump(model, model_file)
    box = {"hours": [0, 4], MATHS: [-1, 1], SCRIPT: [FORMULA]}
    threat.write_text(json.dumps({"box": box, "labels": ["rejected"]}))
    return str(table), str(model_file), str(threat), model


@pytest.fixture(scope="session")
def audited(files):
    inputs = load_inputs(files[0], "outcome", *files[1:3], by=SCRIPT)
    return inputs, attack_rows(inputs.model, inputs.X, inputs.y, inputs.threat, LIMITS)

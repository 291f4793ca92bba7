"""The command's side of engine/tests/audit/test_ambiguities.py."""

import json

import pandas as pd
import pytest
import xgboost as xgb

from engine.tests.audit.test_ambiguities import Case, rows
from engine.tests.support.browser import open_page
from paperlib.cli import main


@pytest.mark.sweep
def test_the_command_asks_by_its_flags_and_the_report_says_what_was_checked(tmp_path, capsys):
    X, y = rows([2, -999, 5])
    model = xgb.XGBClassifier(n_estimators=6, missing=-999, n_jobs=1).fit(X, y)
    case = Case(tmp_path, X, y, lambda Z: model.predict_proba(Z)[:, 1])
    model.save_model(case.model)
    given = [case.table, "--target", "y", "--model", case.model, "--threat", case.threat, "--out", str(tmp_path / "o")]
    assert main(["audit", *given]) == 2
    assert "--model-missing to that number" in (said := capsys.readouterr().err) and "--scores" in said
    assert main(["audit", *given, "--scores", "p", "--model-missing", "-999", "--jobs", "1"]) == 0
    assert pd.read_csv(tmp_path / "o/rows.csv").verdict.tolist() == case.truth
    assert json.loads((tmp_path / "o/summary.json").read_text())["checked_scores"] == ["p"]
    with open_page(tmp_path / "o/report.html") as page:
        text = page.find_element("tag name", "body").text
    assert "checked against the deployed model's scores in 'p'" in text and "takes -999 for missing" in text

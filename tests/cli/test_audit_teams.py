"""The command's side of engine/tests/audit/test_teams.py."""

import re

import numpy as np
import pandas as pd
import pytest

from engine.tests.audit.test_teams import AUDITED, saved
from engine.tests.support import teams
from paperlib.cli import main
from treeproof.audit import load_audit


@pytest.mark.sweep
def test_the_command_audits_a_regressor_within_a_tolerance(tmp_path, capsys):
    X, y = teams.census()
    model = teams.REGRESSORS["tweedie"]().fit(X, y := teams.premium(X, y))
    table, target, path, threat = saved(model, X, y, tmp_path)
    with pytest.raises(ValueError, match=r"regressor. Give a `tolerance`"):
        load_audit(table, target, path, threat)
    arguments = [table, "--target", target, "--model", path, "--threat", threat, "--out", str(tmp_path / "audit")]
    assert main(["audit", *arguments, "--tolerance", "40"]) == 0
    rows = pd.read_csv(tmp_path / "audit/rows.csv")
    np.testing.assert_allclose(rows["prediction"], model.predict(X[:AUDITED]))
    assert ((abs(rows["prediction_under_attack"] - rows["label"]) <= 40) == (rows["verdict"] == "robust")).all()
    assert f"is right on {(abs(rows['prediction'] - rows['label']) <= 40).sum()} of" in capsys.readouterr().out
    page = (tmp_path / "audit/report.html").read_text()
    assert "within 40 of the true value" in page and re.search(r"from [\d.,]+ to [\d.,]+, where the true value", page)

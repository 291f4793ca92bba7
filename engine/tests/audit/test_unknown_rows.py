"""What the report says when rows are unknown for a reason other than the limits of the search."""

import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from treeproof import Box, as_ensemble, audit_model


class WithOwnPredict(DecisionTreeClassifier):
    def predict(self, X, check_input=True):
        return super().predict(X, check_input)


@pytest.mark.parametrize("is_trusted", [False, True])
def test_advice_on_checks_says_that_it_is_open_and_no_limit_is_blamed(is_trusted, tmp_path):
    # Only income decides, so to freeze it stops every row. That is proved only if the code is trusted.
    X = pd.DataFrame({"income": range(40), "age": [30, 40, 50, 60] * 10}).astype(float)
    y = (X.income >= 20).astype(int)
    model = as_ensemble(WithOwnPredict(max_depth=1).fit(X, y), X, trust_code=is_trusted)
    audit = audit_model(model, X, y, Box({"income": (-3, 3), "age": (-5, 5)}), harden=False)
    audit.save(tmp_path)
    checks, page = " ".join(audit.summary["answers"]["checks"]), (tmp_path / "report.html").read_text()
    assert (checks.startswith("Verify income first.") and "stop 6 of the 6" in checks) == is_trusted
    assert ("may stop more" in checks) != is_trusted
    assert ("your own code" in page) != is_trusted
    assert "a way round" not in checks and "its limit" not in page

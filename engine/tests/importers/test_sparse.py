"""Sparse matrices, whose absent cells each library reads its own way."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import treeproof
from engine.tests.support.verdicts import assert_exact, make
from treeproof import Ball, Box, Rules, verify
from treeproof.importers import imported
from treeproof.tables import frames

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def counts(columns=4):
    rng = np.random.default_rng(0)
    A = rng.poisson(0.8, (300, columns))
    return A, (A[:, 0] - A[:, 1] + 2 * (A[:, 2] == 0) + rng.normal(size=300) > 1).astype(int)


@pytest.mark.parametrize("hold", [sp.csr_matrix, sp.csc_matrix, sp.coo_matrix, sp.csr_array])
@pytest.mark.parametrize("family", ["forest", "xgboost", "lightgbm", "lightgbm_zero"])
def test_an_absent_cell_means_what_the_library_takes_it_for(family, hold):
    A, y = counts()
    model, kind = make(family).fit(sp.csr_matrix(A.astype(float)), y), np.float32
    rules = [{"actions": {"name": f"perturb_{j}", "params": {"increment": s, "cost": 1}}} for j, s in ((0, 1), (2, -1))]
    tries = [hold((A + step).astype(kind)) for step in np.array([[1, 0, 0, 0], [0, 0, -1, 0]])]
    assert_exact(model, hold(A.astype(kind)), Rules(rules, 1), tries)


def test_to_xgboost_a_stored_zero_is_a_number_and_an_absent_one_a_gap():
    A, y = counts()
    model = make("xgboost").fit(sp.csr_matrix(A.astype(float)), y)
    absent, stored = sp.csr_matrix(A), sp.csr_matrix(A + 1)
    stored.data -= 1
    assert (model.predict(absent) != model.predict(stored)).any()
    for X in (absent, stored, stored.astype(float)):
        assert verify(model, X, model.predict(X), Ball(0)).robust_accuracy == (1, 1)
        assert (treeproof.as_ensemble(model).predict(X) == model.predict(X)).all()
    more = stored.copy()
    more.data[more.indices == 0] += 1
    assert_exact(
        model, stored, Rules({"actions": {"name": "perturb_0", "params": {"increment": 1, "cost": 1}}}, 1), [more]
    )


def test_only_the_columns_in_use_of_a_wide_sparse_matrix_are_made_dense(monkeypatch):
    A, y = counts()

    def wide(A):
        return sp.hstack([sp.csr_matrix((300, 5000)), sp.csr_matrix(A), sp.eye(300)], format="csr")

    model = DecisionTreeClassifier(max_depth=4, random_state=0).fit(wide(A), y)
    monkeypatch.setattr(imported, "WIDE", 1000)
    monkeypatch.setattr(frames, "MAX_SPARSE_CELLS", 300 * 20)
    report = assert_exact(model, wide(A), Box({5000: (0, 1), 7: (0, 1)}), [wide(A + np.eye(4)[0])])
    assert (report.examples[:, 5001:] != wide(A)[:, 5001:]).nnz == 0
    with pytest.raises(ValueError, match="limit is 6,000 cells"):
        treeproof.defences.GrootClassifier(Ball(1)).fit(wide(A), y)


def test_a_table_that_the_model_itself_refuses_is_refused_in_its_words():
    A, y = counts()
    with pytest.raises(ValueError, match=r"own predict refuses this table.*(?i:sparse)"):
        verify(HistGradientBoostingClassifier(max_iter=2).fit(A, y), sp.csr_matrix(A), y, Ball(1))


@pytest.mark.parametrize(
    ("fill", "steps"),
    [(5, []), (0, [FunctionTransformer(np.exp)]), (0, [FunctionTransformer(lambda X: X + 5), SimpleImputer()])],
)
def test_a_sparse_column_that_comes_to_leave_out_another_number_than_zero_is_refused(fill, steps):
    X = pd.DataFrame({"c": np.arange(-4.0, 8)})
    model = make_pipeline(*steps, DecisionTreeClassifier()).fit(X, X.c > -1)
    sparse = X.astype(pd.SparseDtype(float, fill))
    try:
        (sparse + 1).sparse.to_coo()
    except ValueError:
        pytest.skip("This pandas refuses to misread such a column.")
    with pytest.raises(ValueError, match=r"is given column 'c' as a sparse one that leaves out the value [15],"):
        verify(model if steps else model[0], sparse[10:], None, Ball(7))
    assert (verify(model, sparse.sparse.to_dense()[10:], None, Ball(6.25)).verdict == "robust").all()

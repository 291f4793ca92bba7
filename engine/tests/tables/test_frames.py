"""Each kind of table is read as its model reads it, and comes back as it was."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from sklearn.tree import DecisionTreeClassifier

import treeproof
from engine.tests.support.models import FAMILIES, table
from engine.tests.support.verdicts import assert_exact, make, step_n
from treeproof import Ball, Box, attacks, min_distance, verify

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FRAMES = {"polars": pl.from_pandas, "arrow": lambda X: pa.Table.from_pandas(X, preserve_index=False)}


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize("family", ["forest", "histogram", "xgboost", "lightgbm"])
def test_other_frames_go_by_name_and_come_back_as_they_were(kind, family):
    X, y = table(0, missing=True, categories=FAMILIES[family][2])
    X = X.fillna({"colour": "red"}) if "colour" in X else X
    model, threat = make(family).fit(X, y), Box({"n": (-1, 1), "b": (0, 0.4)})
    threat = Box({**threat.ranges, "colour": ["blue"]}) if "colour" in X else threat
    given = FRAMES[kind](X.assign(note="text").iloc[:, ::-1])
    if family == "xgboost" and b"cats" not in model.get_booster().save_raw("json"):
        with pytest.raises(ValueError, match="only the codes"):
            verify(model, given, y, threat)
        model = treeproof.as_ensemble(model, X)
    report, expected = verify(model, given, y, threat), verify(model, X, y, threat)
    assert (report.verdict == expected.verdict).all() and "vulnerable" in report.verdict
    assert type(report.examples) is type(given) and report.examples.schema == given.schema
    found = report.examples.to_pandas()[list(X)].astype(X.dtypes)
    pd.testing.assert_frame_equal(found.astype(object), expected.examples.astype(object))


def test_lightgbm_is_not_handed_an_arrow_type_that_would_end_the_process():
    X, y = table(0)
    model, narrow = make("lightgbm").fit(X, y), X.astype({"a": np.float16})
    report = verify(model, FRAMES["arrow"](narrow), y, Ball(0.3))
    assert (report.verdict == verify(model, narrow, y, Ball(0.3)).verdict).all() and "vulnerable" in report.verdict


def test_a_sparse_column_that_the_model_does_not_read_keeps_its_dtype():
    X, y = table(0)
    wider = X.assign(idle=pd.arrays.SparseArray(np.arange(len(X), dtype=np.uint8) % 3))
    examples = verify(make("cart").fit(X, y), wider, y, Ball(0.3)).examples
    assert examples.idle.equals(wider.idle) and examples.dtypes.equals(wider.dtypes)


def test_a_polars_frame_keeps_its_nan_apart_from_its_nulls_and_may_be_lazy():
    X = pl.DataFrame({"x": [0.0, 1.0, float("nan"), None], "day": ["2024-01-01"] * 4}).with_columns(
        pl.col("day").str.to_date()
    )
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": [0.0, 1.0]}), [0, 1])
    examples = verify(model, X.lazy(), model.predict(X.select("x").to_pandas()), Ball(0.6)).examples
    assert examples["x"][0] > 0.5 and np.isnan(examples["x"][2]) and examples["x"][3] is None
    assert examples["day"].equals(X["day"])


@pytest.mark.parametrize("hold", [*FRAMES.values(), sp.csr_matrix], ids=[*FRAMES, "sparse"])
def test_attacks_distances_and_defences_take_them_too(hold):
    X, y = table(0)
    X = X.astype(float) if hold is not sp.csr_matrix else X.to_numpy(float)
    model, given = make("forest").fit(X, y), hold(X)
    for attack in (
        attacks.Cheng(max_iter=2, random_state=0),
        attacks.Papernot(random_state=0),
    ):
        result = attack.run(model, given)
        assert type(result.examples) is type(given) and result.success.any()
        np.testing.assert_array_equal(result.distance, attack.run(model, X).distance)
    np.testing.assert_array_equal(min_distance(model, given).upper, min_distance(model, X).upper)
    hardened = [treeproof.defences.GrootClassifier(Ball(0.1)).fit(rows, y) for rows in (given, X)]
    np.testing.assert_array_equal(hardened[0].predict_proba(given), hardened[1].predict_proba(X))


def test_our_classifiers_match_a_polars_frame_by_name():
    X, y = table(0, categories=True)
    model = treeproof.defences.RobustBoostingClassifier(Ball(0.1), n_estimators=9).fit(pl.from_pandas(X), y)
    np.testing.assert_array_equal(model.predict_proba(pl.from_pandas(X.iloc[:, ::-1])), model.predict_proba(X))


@pytest.mark.parametrize("dtype", [pd.SparseDtype(int, 0), pd.SparseDtype("i1", 0), "Int8", "int64[pyarrow]"], ids=str)
@pytest.mark.parametrize("family", ["forest", "xgboost"])
def test_pandas_other_integers(family, dtype):
    X, y = table(0)
    tries = [Z.astype({"n": dtype}) for Z in (X, *step_n(X))]
    report = assert_exact(make(family).fit(tries[0], y), tries[0], Box({"n": (-1, 1)}), tries)
    assert report.examples.dtypes.equals(tries[0].dtypes)

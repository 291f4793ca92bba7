"""Tables as people hold them, and the corners in which each library reads them its own way."""

import itertools
import json

import lightgbm as lgb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import xgboost as xgb
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import paperlib
from paperlib import Ball, Box, Rules, attacks, min_distance, verify
from paperlib.audit.case import load_case
from paperlib.data import frames, grids
from paperlib.data.compiled_grids import above, at_most
from paperlib.importers import imported
from tests.support.models import FAMILIES, LGB, XGB, table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FRAMES = {"polars": pl.from_pandas, "arrow": lambda X: pa.Table.from_pandas(X, preserve_index=False)}


def assert_exact(model, X, threat, tries, **options):
    """The verdicts are those of putting each table of `tries` to the model, and some rows fall on either side."""
    y = model.predict(X)
    report = verify(model, X, y, threat, **options)
    fooled = np.any([model.predict(Z) != y for Z in tries], axis=0)
    assert 0 < fooled.sum() < len(y)
    np.testing.assert_array_equal(report.verdict, np.where(fooled, "vulnerable", "robust"))
    np.testing.assert_array_equal(model.predict(report.examples) != y, fooled)
    assert type(report.examples) is type(X)
    return report


def step_n(X, steps=(-1, 1)):
    return [X.assign(n=X.n + step) for step in steps]


def make(family):
    return FAMILIES[family][0](0)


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
        model = paperlib.as_ensemble(model, X)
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
        attacks.Zoo.like_art(random_state=0),
        attacks.Cheng(max_iter=2, random_state=0),
        attacks.Papernot(random_state=0),
    ):
        result = attack.run(model, given)
        assert type(result.examples) is type(given) and result.success.any()
        np.testing.assert_array_equal(result.distance, attack.run(model, X).distance)
    np.testing.assert_array_equal(min_distance(model, given).upper, min_distance(model, X).upper)
    hardened = [paperlib.defences.GrootClassifier(Ball(0.1)).fit(rows, y) for rows in (given, X)]
    np.testing.assert_array_equal(hardened[0].predict_proba(given), hardened[1].predict_proba(X))
    more = [paperlib.defences.AADA(random_state=0).fit_resample(rows, y)[0] for rows in (given, X)]
    assert type(more[0]) is type(given)
    np.testing.assert_array_equal(more[0].toarray() if sp.issparse(given) else more[0].to_pandas(), more[1])


def test_our_classifiers_match_a_polars_frame_by_name():
    X, y = table(0, categories=True)
    model = paperlib.defences.RobustBoostingClassifier(Ball(0.1), n_estimators=9).fit(pl.from_pandas(X), y)
    np.testing.assert_array_equal(model.predict_proba(pl.from_pandas(X.iloc[:, ::-1])), model.predict_proba(X))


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
        assert (paperlib.as_ensemble(model).predict(X) == model.predict(X)).all()
    more = stored.copy()
    more.data[more.indices == 0] += 1
    assert_exact(
        model, stored, Rules({"actions": {"name": "perturb_0", "params": {"increment": 1, "cost": 1}}}, 1), [more]
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["hist", "exact"])
def test_making_a_sparse_matrix_dense_for_xgboost_is_warned_of(method):
    rng = np.random.default_rng(1)
    A = rng.integers(0, 4, (300, 3)).astype(float)
    y, model = (A[:, 1] % 3 + rng.normal(size=300) > 1).astype(int), xgb.XGBClassifier(n_jobs=1, tree_method=method)
    verify(model.fit(A, y), A, y, Ball(1))
    verify(model.fit(sp.csr_matrix(A), y), sp.csr_matrix(A), y, Ball(1))
    with pytest.warns(UserWarning, match="If it is used on a sparse matrix, pass that"):
        verify(model, A, y, Ball(1))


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
        paperlib.defences.GrootClassifier(Ball(1)).fit(wide(A), y)


def test_a_table_that_the_model_itself_refuses_is_refused_in_its_words():
    A, y = counts()
    with pytest.raises(ValueError, match=r"own predict refuses this table.*(?i:sparse)"):
        verify(HistGradientBoostingClassifier(max_iter=2).fit(A, y), sp.csr_matrix(A), y, Ball(1))


@pytest.mark.parametrize("dtype", [pd.SparseDtype(int, 0), pd.SparseDtype("i1", 0), "Int8", "int64[pyarrow]"], ids=str)
@pytest.mark.parametrize("family", ["forest", "xgboost"])
def test_pandas_other_integers(family, dtype):
    X, y = table(0)
    tries = [Z.astype({"n": dtype}) for Z in (X, *step_n(X))]
    report = assert_exact(make(family).fit(tries[0], y), tries[0], Box({"n": (-1, 1)}), tries)
    assert report.examples.dtypes.equals(tries[0].dtypes)


@pytest.mark.parametrize("steps", [[], [StandardScaler()]], ids=["alone", "scaled"])
def test_float16_is_searched_on_its_own_values(steps):
    X = pd.DataFrame(np.random.default_rng(0).normal(300, 2, (120, 2)), dtype="f2", columns=["a", "b"])
    model = make_pipeline(*steps, make("forest")).fit(X, X.a > X.b)
    tries = [X.assign(a=X.a + np.float16(step / 4)) for step in range(-3, 4)]  # float16 has steps of 1/4 here
    assert_exact(model, X, Box({"a": (-0.9, 0.9)}), tries)
    nearest = min_distance(model, X)
    assert (nearest.lower == nearest.upper).all() and (nearest.upper % 0.25 == 0).all()


@pytest.mark.parametrize("grid", [grids.FLOAT16, grids.FLOAT32, grids.WHOLE])
def test_the_compiled_grids_agree_with_numpy(grid):
    rng = np.random.default_rng(0)
    values = rng.normal(size=300) * 10.0 ** rng.integers(-9, 7 if grid != grids.WHOLE else 19, 300)
    for x in np.append(values, [0, 1, -2048, 65504]):
        below, over = grids.round_down(np.array(x), grid), grids.next_above(np.array(x), grid)
        assert below <= x < over and (at_most(x, grid), above(x, grid)) == (below, over)
        assert grid == grids.WHOLE or np.nextafter(grids.FLOATS[grid](below), grids.FLOATS[grid](np.inf)) == over


@pytest.mark.parametrize("family", ["histogram", "lightgbm", "forest"])
def test_a_category_of_true_and_false(family):
    X, y = table(0)
    X["owner"] = pd.Categorical((y == 1) ^ (X.index % 5 == 0))
    tries = [X.assign(owner=pd.Categorical([flag] * len(X), [False, True])) for flag in (False, True)]
    assert_exact(make(family).fit(X, y), X, Box({"owner": [True, False]}), tries)


@pytest.mark.parametrize("dtype", ["i4", "u1", "i8"])
def test_xgboost_takes_integer_categories_of_any_width(dtype):
    X, y = table(0)
    X["n"] = (X.n + 3).astype(dtype).astype("category")
    model = make("xgboost").fit(X, y)
    tries = [X.assign(n=pd.Categorical([n] * len(X), dtype=X.n.dtype)) for n in (1, 6)]
    report = assert_exact(model, X, Box({"n": [1, 6]}), tries)
    if "cats" in model.get_booster().save_raw("json").decode():  # then it refuses plain integers, and we convert them
        assert (
            verify(model, X.astype({"n": int}), model.predict(X), Box({"n": [1, 6]})).verdict == report.verdict
        ).all()


@pytest.mark.parametrize("family", ["xgboost", "lightgbm"])
def test_an_array_holds_the_codes_of_a_model_that_was_trained_on_categoricals(family):
    X, y = table(0, categories=True)
    X["colour"] = X.colour.cat.rename_categories([3, 0, 1, 2])
    A = X.assign(colour=X.colour.cat.codes).to_numpy(float)
    assert_exact(make(family).fit(X, y), A, Box({1: [1]}), [A * [1, 0, 1, 1] + [0, 1, 0, 0]])


@pytest.mark.parametrize("family", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("odd", [2.5, -0.5, -1, 40])
def test_odd_codes_go_where_the_library_sends_them(family, odd):
    X, y = table(0, categories=True, rows=200)
    A = X.assign(colour=X.colour.cat.codes.mask(X.index % 4 == 0, -1)).to_numpy(float)
    if family == "xgboost":
        model = xgb.XGBClassifier(n_estimators=6, missing=-1, feature_types=list("qcqq"), **XGB).fit(A, y)
    else:
        model = lgb.LGBMClassifier(n_estimators=6, learning_rate=0.5, **LGB).fit(A, y, categorical_feature=[1])
    A[::3, 1] = odd
    rule = {"actions": {"name": "perturb_3", "params": {"increment": 1, "cost": 1}}}
    assert_exact(model, A, Rules(rule, 1), [A + np.eye(4)[3]])


def test_xgboost_from_before_it_stored_categories_needs_them_all(tmp_path):
    X, y = table(0, categories=True, rows=300)
    y = (y | (X.colour == "white")).astype(int)
    saved = json.loads(
        xgb.XGBClassifier(n_estimators=9, max_cat_to_onehot=9, **XGB).fit(X, y).get_booster().save_raw("json")
    )
    saved["learner"]["gradient_booster"]["model"].pop("cats", None)
    (tmp_path / "model.json").write_text(json.dumps(saved))
    booster, model = paperlib.load_model(tmp_path / "model.json"), xgb.XGBClassifier(enable_categorical=True)
    model.load_model(tmp_path / "model.json")
    assert_exact(model, X, Box({"n": (-1, 1)}), step_n(X))
    some = X[X.colour != "blue"]
    with pytest.raises(ValueError, match="'colour' has 3 categories, but the model was trained with at least 4"):
        verify(booster, some.assign(colour=some.colour.cat.remove_unused_categories()), y[some.index], Ball(1))
    with pytest.raises(ValueError, match="only the codes of this column's categories"):
        verify(booster, X.astype({"colour": object}), y, Ball(1))

    # Once it has been shown the categories of its training, other tables go by name.
    shown, expected = paperlib.as_ensemble(booster, X), verify(model, X, y, Ball(1)).verdict
    for colour in (some.colour.cat.remove_unused_categories(), some.colour.astype(object)):
        assert (verify(shown, some.assign(colour=colour), y[some.index], Ball(1)).verdict == expected[some.index]).all()

    def audited(rows):
        rows.assign(y=y[rows.index]).to_csv(tmp_path / "rows.csv", index=False)
        return load_case(str(tmp_path / "rows.csv"), target="y", model_file=str(tmp_path / "model.json"))

    for rows in (X, X.assign(colour=X.colour.cat.codes)):
        case = audited(rows)
        assert (case.model.predict(case.X) == model.predict(X)).all()
        assert any("alphabetical" in note for note in case.notes) == (rows is X)
    with pytest.raises(ValueError, match="It uses 4, and the table has 3 categories"):
        audited(some)


@pytest.mark.parametrize("dtype", ["i8", "i4", "u4"])
def test_lightgbm_rounds_an_array_of_integers_to_float32(dtype):
    A = (1_500_000_000 + np.random.default_rng(0).integers(0, 3000, (400, 1))).astype(dtype)
    model = make("lightgbm").fit(A, A[:, 0] // 600 % 2)
    assert_exact(model, A, Ball(40), [(A.astype("i8") + step).astype(dtype) for step in (-40, 40)])


@pytest.mark.parametrize(("start", "dtype"), [(2**53, "i8"), (-(2**54), "Int64"), (2**55, "u8")])
def test_integers_that_floats_skip(start, dtype):
    def frame(offsets):
        return pd.DataFrame({"t": pd.array([start + int(offset) for offset in offsets], dtype)})

    offsets = np.arange(0, 400, 3)
    model, X = make("histogram").fit(frame(offsets), offsets // 100 % 2), frame(offsets)
    rule = {
        "conditions": {"name": "t", "operator": "greater_than", "value": start + 93},
        "actions": {"name": "perturb_t", "params": {"increment": 7, "cost": 1}},
    }
    for threat, moves in (
        (Box({"t": (-5, 9)}), [np.full(len(X), move) for move in range(-5, 10)]),
        (Rules(rule, 2), [np.where(offsets > 93, move, 0) for move in (0, 7, 14)]),
    ):
        report = assert_exact(model, X, threat, [frame(offsets + move) for move in moves])
        made = np.array([int(t) - start for t in report.examples.t]) - offsets
        assert (made == np.array(moves)).any(axis=0).all()
    answers = model.predict(frame(range(-100, 500)))
    true = np.array([abs(np.flatnonzero(answers != answers[o + 100]) - o - 100).min() for o in offsets])
    nearest = min_distance(model, X)
    assert (
        (nearest.lower <= true).all() and (true <= nearest.upper).all() and (nearest.upper - nearest.lower < 50).all()
    )
    verdict = verify(model, X, model.predict(X), Ball(9, 1)).verdict
    assert "robust" not in verdict[true <= 9] and "vulnerable" not in verdict[true > 9]


@pytest.mark.parametrize("family", ["lightgbm", "xgboost", "histogram"])
def test_an_infinite_value_stays_where_the_library_takes_it(family):
    X, y = table(0)
    model = make(family).fit(X, y)
    X["a"] = X.a.mask(X.a > 0.7, np.inf).mask(X.a < -0.7, -np.inf)
    assert_exact(model, X, Box({"n": (-1, 1)}), step_n(X))
    for examples in (
        verify(model, X, y, Ball(1, 0)).examples,
        min_distance(model, X, 2).examples,
        attacks.Zoo.like_art().run(model, X).examples,
    ):
        assert examples.a[np.isinf(X.a)].equals(X.a[np.isinf(X.a)]) and not examples.equals(X)


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_l2_distances_whose_squares_are_no_floats(size):
    X = np.array([[1.0, 1.0], [1, 3], [3, 1], [3, 3]] * 9)
    model = make("histogram").fit(X * size, (X == 3).all(axis=1))
    rows, true = np.array([[-1.0, -2.0]]) * size, 5 * size
    assert verify(model, rows, [False], Ball(0.99 * true, 2)).verdict == ["robust"]
    assert verify(model, rows, [False], Ball(1.01 * true, 2)).verdict == ["vulnerable"]
    nearest = min_distance(model, rows, 2)
    assert nearest.lower <= true * (1 + 1e-9) and nearest.upper == pytest.approx(true, rel=1e-9, abs=0)
    assert nearest.lower == nearest.upper


@pytest.mark.parametrize(("trained", "given"), list(itertools.product([None, np.nan], repeat=2)))
@pytest.mark.parametrize("front", ["imputer", "encoder", "histogram"])
def test_none_and_nan_are_two_things_to_an_encoder(front, trained, given):
    X, y = table(0, missing=True, categories=True, rows=200)
    y = y | X.colour.isna()

    def marked(gap):
        return X.assign(colour=pd.Series(np.where(X.colour.isna(), gap, X.colour.astype(object)), dtype=object))

    steps = [SimpleImputer(strategy="most_frequent")] * (front == "imputer")
    encoded = make_column_transformer(
        (make_pipeline(*steps, OneHotEncoder(handle_unknown="ignore")), ["colour"]), remainder="passthrough"
    )
    model = (
        make("histogram").set_params(categorical_features=["colour"])
        if front == "histogram"
        else make_pipeline(encoded, make("cart"))
    )
    model.fit(marked(trained), y)
    assert_exact(model, marked(given), Box({"n": (-1, 1)}), step_n(marked(given)))
    mixed = pd.concat([marked(None), marked(np.nan)], ignore_index=True)
    if (model.predict_proba(marked(None)) != model.predict_proba(marked(np.nan))).any():
        with pytest.raises(ValueError, match="'colour' writes missing values both as None and as nan"):
            verify(model, mixed, model.predict(mixed), Ball(1))


@pytest.mark.parametrize("output", ["polars", "pandas"])
def test_a_pipeline_may_hand_on_a_frame_and_write_into_its_input(output):
    X, y = table(0)
    X = X.astype(float)
    model = make_pipeline(StandardScaler(copy=False), make("cart")).set_output(transform=output).fit(X.copy(), y)
    y, before = model.predict(X.copy()), X.copy()
    fooled = np.any([model.predict(X.assign(n=X.n + step)) != y for step in np.linspace(-1, 1, 9)], axis=0)
    assert ((verify(model, X, y, Box({"n": (-1, 1)})).verdict == "vulnerable") == fooled).all() and X.equals(before)
    array = make_pipeline(StandardScaler(copy=False), make("cart")).fit(X.to_numpy(copy=True), y)
    rows = X.to_numpy(copy=True)
    assert verify(array, rows, y, Ball(0)).robust_accuracy[0] > 0.9 and (rows == X.to_numpy()).all()


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (xgb.XGBClassifier(objective="binary:logitraw", n_estimators=6, **XGB), {"threshold": 0.3}),
        (xgb.XGBClassifier(objective="binary:hinge", n_estimators=6, **XGB), {"threshold": 0.3}),
        (lgb.LGBMClassifier(objective="cross_entropy_lambda", n_estimators=9, **LGB), {"threshold": 0.7}),
        (make("lightgbm_forest"), {"threshold": 1.0, "response_method": "decision_function"}),
        (RandomForestClassifier(7, max_depth=2, random_state=0), {"threshold": 0.45, "pos_label": 0}),
    ],
    ids=["logitraw", "hinge", "lambda", "rf", "first class"],
)
def test_a_threshold_is_on_the_models_own_response(model, options):
    X, y = table(0)
    if not hasattr(model, options.get("response_method", "predict_proba")):
        pytest.skip("This version has no such response.")
    assert_exact(model.fit(X, y), X, Box({"n": (-2, 2)}), step_n(X, range(-2, 3)))
    wrapper = FixedThresholdClassifier(FrozenEstimator(model), **options).fit(X, y)
    assert_exact(wrapper, X, Box({"n": (-2, 2)}), step_n(X, range(-2, 3)))
    at = model.predict_proba(X)[:, 1] >= 0.3
    fooled = np.any([(model.predict_proba(Z)[:, 1] >= 0.3) != at for Z in step_n(X)], axis=0)
    assert ((verify(model, X, at.astype(int), Box({"n": (-1, 1)}), cutoff=0.3).verdict == "robust") == ~fooled).all()


def test_scores_that_a_softmax_rounds_to_a_tie_are_no_proof():
    X, y = np.repeat([[0.0], [1.0], [2.0]], 9, axis=0), np.repeat([0, 1, 2], 9)
    saved = json.loads(
        xgb.XGBClassifier(n_estimators=1, base_score=0.0, **XGB).fit(X, y).get_booster().save_raw("json")
    )
    for k, tree in enumerate(saved["learner"]["gradient_booster"]["model"]["trees"]):
        leaves = np.flatnonzero(np.array(tree["left_children"]) < 0)
        for place, leaf in enumerate(leaves):  # class 1 leads everywhere, but in the first leaf of class 0 only just
            tree["split_conditions"][leaf] = [0.0 if place == 0 else -1.0, 1e-9, -1.0][k]
    model = xgb.XGBClassifier()
    model.load_model(bytearray(json.dumps(saved).encode()))
    assert model.predict([[0.0], [1.0]]).tolist() == [0, 1]
    assert verify(model, [[1.0]], [1], Ball(1)).verdict == ["vulnerable"]


def test_xgboost_takes_columns_of_several_levels():
    X, y = table(0)
    X.columns = pd.MultiIndex.from_tuples([("p", "a"), ("p", "b"), ("q", "n")])
    tries = [X + np.array([0, 0, step], "i1") for step in (-1, 1)]
    assert_exact(make("xgboost").fit(X, y), X, Box({("q", "n"): (-1, 1)}), tries)


def test_a_scale_may_name_columns_that_the_model_does_not_read():
    X, y = table(0)
    model, wider = make("forest").fit(X, y), X[:4].assign(extra=1.0)[["extra", *X]]
    for scale in (X.assign(extra=X.a)[wider.columns].std(), [9, *X.std()]):
        for run in (
            lambda X, scale: paperlib.clique_bound(model, X, scale=scale),
            lambda X, scale: attacks.Cheng(scale=scale, max_iter=2, random_state=0).run(model, X).distance,
            lambda X, scale: attacks.Kantchelian(scale=scale).run(model, X).distance,
            lambda X, scale: attacks.Zoo.like_art(scale=scale, random_state=0).run(model, X).distance,
        ):
            np.testing.assert_array_equal(run(wider, scale), run(X[:4], X.std()))
    with pytest.raises(ValueError, match="no column 'extar'"):
        paperlib.clique_bound(model, wider, scale={"extar": 1})

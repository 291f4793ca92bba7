"""What the files leave open is found in the model, resolved by the scores, stated, or refused. It is never guessed."""

import json

import category_encoders as ce
import joblib
import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
import xgboost as xgb
from catboost import CatBoostClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from engine.tests.support.built import CATBOOST
from engine.tests.support.models import LGB
from treeproof import verify
from treeproof.audit import read_inputs

MOVES = {"changes": {"n": {"up": 2, "down": 2, "min": 1}}}


def rows(words):
    rng = np.random.default_rng(5)
    k, n = rng.integers(len(words), size=300), rng.integers(1, 30, 300)
    X = pd.DataFrame({"n": n, "kind": pd.Series(words, dtype=object)[k].to_numpy()})
    return X if isinstance(words[0], str) else X.infer_objects(), (n + 7 * (k * 2 % 3) + k > 22).astype(int)


class Case:
    """A table's file with the deployed model's scores in column p, and the verdicts of the deployed model itself."""

    def __init__(self, folder, X, y, proba, table="t.csv", model="m.json", threat=MOVES):
        self.table, self.model, self.threat = (str(folder / name) for name in (table, model, "threat.json"))
        wrong = np.array([(proba(X.assign(n=(X.n + k).clip(1))) > 0.5) != y for k in range(-2, 3)])
        self.truth = np.where(wrong[2], "misclassified", np.where(wrong.any(0), "vulnerable", "robust")).tolist()
        assert {"robust", "vulnerable"} <= set(self.truth)
        self.cells = X.assign(y=y, p=proba(X))
        getattr(self.cells, "to_excel" if table.endswith("xlsx") else "to_csv")(self.table, index=False)
        (folder / "threat.json").write_text(json.dumps(threat))

    def read(self, **options):
        return read_inputs(self.table, "y", self.model, self.threat, allow_pickle=True, **options)

    def is_right(self, **options):
        return verify(*self.read(**options)[:4], n_jobs=1).verdict.tolist() == self.truth

    def is_settled(self, question, **stated):
        """Whether it asks, and is right both with the answer and with the scores."""
        with pytest.raises(ValueError, match=question):
            self.read()
        return self.is_right(**stated) and self.is_right(scores="p")


def pickled(folder, model, X, y, **options):
    case = Case(folder, X, y, lambda Z: model.predict_proba(Z)[:, 1], model="m.joblib", **options)
    joblib.dump(model, case.model)
    return case


@pytest.mark.parametrize(
    ("words", "table"),
    [
        ([True, False], "t.csv"),
        (["007", "010", "120"], "t.csv"),
        (["1", "2", "30"], "t.xlsx"),
        ([" north", " south", " east"], "t.csv"),
        (["rent", "N/A", "own", "?"], "t.csv"),
    ],
)
def test_catboost_shows_how_its_categories_were_spelt(tmp_path, words, table):
    X, y = rows(words)
    model = CatBoostClassifier(15, depth=3, learning_rate=0.5, one_hot_max_size=1, cat_features=["kind"], **CATBOOST)
    model.fit(X, y)
    case = Case(tmp_path, X, y, lambda Z: model.predict_proba(Z)[:, 1], table)
    model.save_model(case.model, format="json")
    assert case.is_right()


def test_a_marker_that_catboost_has_learnt_is_not_imputed(tmp_path):
    X, y = rows(["rent", "null", "own"])
    fill = make_column_transformer((SimpleImputer(strategy="most_frequent"), ["kind"]), remainder="passthrough")
    last = CatBoostClassifier(15, depth=3, learning_rate=0.5, one_hot_max_size=1, cat_features=[0], **CATBOOST)
    assert pickled(tmp_path, make_pipeline(fill, last).fit(X, y), X, y).is_right()


def test_a_hashing_encoder_shows_nothing_so_padded_words_are_a_question(tmp_path):
    X, y = rows(["north ", "south ", "east "])
    encoder = ce.HashingEncoder(cols=["kind"], n_components=32, max_process=1)
    case = pickled(tmp_path, make_pipeline(encoder, DecisionTreeClassifier(random_state=0)).fit(X, y), X, y)
    assert case.is_settled(r"how column 'kind' was spelt.*`categorical`", reading={"categorical": ["kind"]})


@pytest.mark.parametrize("levels", [[5, 50, 500], ["c", "a", "b"]])
@pytest.mark.parametrize("declared", [["site"], ["kind", "site"]])
def test_lightgbm_s_stored_categories_go_to_their_own_column(tmp_path, levels, declared):
    X, y = rows(levels)
    X, dtype = X.assign(site=np.arange(300) % 3), pd.CategoricalDtype(levels, ordered="kind" not in declared)
    model = lgb.LGBMClassifier(**LGB).fit(X.astype({"kind": dtype}), y, categorical_feature=declared)
    case = Case(tmp_path, X, y, lambda Z: model.predict_proba(Z.astype({"kind": dtype}))[:, 1], model="m.txt")
    model.booster_.save_model(case.model)
    assert case.is_right()


def test_xgboost_s_order_of_categories(tmp_path):
    order = ["small", "medium", "large"]
    (X, y), dtype = rows(order), pd.CategoricalDtype(order)
    model = xgb.XGBClassifier(n_estimators=6, enable_categorical=True, n_jobs=1).fit(X.astype({"kind": dtype}), y)
    case = Case(tmp_path, X, y, lambda Z: model.predict_proba(Z.astype({"kind": dtype}))[:, 1])
    saved = json.loads(model.get_booster().save_raw("json"))
    saved["learner"]["gradient_booster"]["model"].pop("cats", None)  # which versions before 3.1 do not write
    (tmp_path / "m.json").write_text(json.dumps(saved))
    assert case.is_settled(r"only the codes.*`categories`", categories={"kind": order})
    with pytest.raises(ValueError, match="No reading of the model and the table reproduces the scores"):
        case.read(categories={"kind": sorted(order)}, scores="p")


@pytest.mark.parametrize("marker", [-1, 9999, 0, 42])
def test_xgboost_s_number_for_missing(tmp_path, marker):
    rng = np.random.default_rng(0)
    X = rows([1])[0].assign(kind=np.where(rng.random(300) < 0.3, marker, rng.integers(21, 31, 300) * 2 - 21))
    is_alike = X.kind < 27 if marker > 0 else X.kind > 33  # the rows at the other end from the marker
    y = (X.n + 12 * ((X.kind == marker) | is_alike) > 22).astype(int).to_numpy()
    model = xgb.XGBClassifier(n_estimators=6, missing=marker, n_jobs=1).fit(X, y)
    case = Case(tmp_path, X, y, lambda Z: model.predict_proba(Z)[:, 1])
    model.save_model(case.model)
    assert case.is_settled(r"which number stands for missing.*`model_missing`", model_missing=marker)


def test_xgboost_trained_on_a_sparse_matrix(tmp_path):
    X, y = rows([2, 0, 5])
    model = xgb.XGBClassifier(n_estimators=6, n_jobs=1).fit(scipy.sparse.csr_matrix(X), y)
    case = Case(tmp_path, X, y, lambda Z: model.predict_proba(scipy.sparse.csr_matrix(Z))[:, 1], model="m.joblib")
    joblib.dump(model, case.model)
    ignoring = {"reading": {"ignore": ["p"]}}
    with pytest.raises(ValueError, match="may be 0, as in a sparse matrix"):
        case.read(**ignoring)
    assert case.is_right(model_missing=0, **ignoring) and case.is_right(scores="p")


def test_an_ordinary_xgboost_model_asks_nothing(tmp_path):
    X, y = rows([0, 1, 2])
    for table in (X, X.assign(kind=X.kind.mask(X.index % 5 == 0))):
        model = xgb.XGBClassifier(n_estimators=9, n_jobs=1).fit(table, y)
        case = Case(tmp_path, table, y, lambda Z, model=model: model.predict_proba(Z)[:, 1])
        model.save_model(case.model)
        assert case.is_right()


@pytest.mark.parametrize("rounds", ["all", "best"])
def test_the_rounds_of_a_booster_that_stopped_early(tmp_path, rounds):
    X, y = rows([0, 1, 2])
    booster = xgb.train({"objective": "binary:logistic", "max_depth": 1, "nthread": 1}, xgb.DMatrix(X, y), 12)
    booster.set_attr(best_iteration="2")
    case = Case(tmp_path, X, y, lambda Z: booster.predict(xgb.DMatrix(Z), iteration_range=(0, 3 * (rounds == "best"))))
    booster.save_model(case.model)
    assert case.is_settled(r"12 rounds, and was best after 3.*`rounds`", rounds=rounds)


@pytest.fixture
def plain(tmp_path):
    X, y = rows(["a", "b", "c"])
    front = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["kind"]), remainder="passthrough")
    return pickled(tmp_path, make_pipeline(front, lgb.LGBMClassifier(**LGB)).fit(X, y), X, y)


@pytest.mark.parametrize("written", ["%.2f", "%.6f", "%.3g", "%.17g"])
def test_scores_are_held_to_the_digits_that_the_file_has(plain, written):
    plain.cells.to_csv(plain.table, index=False, float_format=written)
    origin = plain.read(scores="P").options["origin"]
    assert origin.scores == ("p",) and "reproduces all 300" in origin.notes[-1]
    off = plain.cells.p + np.where(np.arange(300) == 6, 0.02 if written in ("%.2f", "%.3g") else 2e-5, 0)
    plain.cells.assign(p=off).to_csv(plain.table, index=False, float_format=written)
    with pytest.raises(ValueError, match=r"1 of 300 rows differ. In row 7"):
        plain.read(scores="p")


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (lambda p: 1 - p, "these are those of the first"),
        (lambda p: 0.1 + 0.8 * (p > 0.5), "rows differ"),
        (lambda p: p.mask(p.index == 3), "no score in row 4"),
    ],
)
def test_what_is_not_the_scores_settles_nothing(plain, scores, message):
    plain.cells.assign(p=scores(plain.cells.p)).to_csv(plain.table, index=False)
    with pytest.raises(ValueError, match=message):
        plain.read(scores="p")


def test_the_scores_of_three_classes_and_of_a_regressor(plain):
    X = plain.cells[["n"]]
    model, regressor = lgb.LGBMClassifier(**LGB).fit(X, X.n // 10), DecisionTreeRegressor(max_depth=3).fit(X, X.n**2)
    table = X.assign(**dict(zip("abc", model.predict_proba(X).T, strict=True)), value=regressor.predict(X), y=X.n // 10)
    table.to_csv(plain.table, index=False)
    joblib.dump(model, plain.model)
    assert plain.read(scores=list("abc")).options["origin"].scores == tuple("abc")
    for names, message in (("a", "one for each of its 3 classes"), (list("acb"), "in the order of its classes")):
        with pytest.raises(ValueError, match=message):
            plain.read(scores=names)
    joblib.dump(regressor, plain.model)
    assert plain.read(scores="value", tolerance=5).options["origin"].scores == ("value",)


def test_a_model_of_another_version_of_scikit_learn(plain, monkeypatch):
    model = joblib.load(plain.model)
    with monkeypatch.context() as patch:
        patch.setattr(sklearn.base, "__version__", "1.2.2")
        joblib.dump(model, plain.model)
    assert plain.is_settled(r"saved with scikit-learn 1\.2\.2.*`allow_version`", allow_version=True)


def test_a_word_that_the_model_does_not_know_in_a_code_page_that_was_assumed(plain):
    plain.cells.replace({"kind": {"c": "Łódź"}}).to_csv(plain.table, index=False, encoding="cp1250")
    with pytest.raises(ValueError, match=r"if the file is in cp1252.*`encoding`"):
        plain.read()
    assert "Łódź" in plain.read(reading={"encoding": "cp1250"}).X.kind.tolist()


def test_whole_numbers_that_are_written_as_floats(tmp_path):
    X, y = rows([0, 1, 2])
    model = DecisionTreeClassifier(random_state=0).fit(X := X.astype({"n": float}), y)
    case = pickled(tmp_path, model, X, y, threat={"box": {"n": [-2.6, 2.6]}})
    with pytest.raises(ValueError, match=r"'n', but stores them as floats.*`whole`.*`continuous`"):
        case.read()
    assert case.is_right(whole=["n"]) and not case.is_right(reading={"continuous": ["n"]})


def test_a_derived_column_whose_digits_the_file_has_lost(tmp_path):
    (X, y), threat = rows([3, 7, 11]), MOVES | {"derived": {"share": "n / kind"}}
    model = DecisionTreeClassifier(random_state=0).fit(X := X.assign(share=X.n / X.kind), y)
    case = Case(tmp_path, X, y, lambda Z: model.predict(Z.assign(share=Z.n / Z.kind)), model="m.joblib", threat=threat)
    case.cells.to_csv(case.table, index=False, float_format="%.14g")
    joblib.dump(model, case.model)
    with pytest.raises(ValueError, match=r"last digits.*`recompute`"):
        case.is_right()
    assert case.is_right(recompute=True)


@pytest.mark.parametrize("count", [3, 300])
def test_a_percentage_that_the_model_has_learnt_in_points(tmp_path, count):
    X, y = rows([4.5, 11.25, 19.0])
    for unit in (1, 100):
        model = DecisionTreeClassifier(random_state=0).fit(table := X.assign(kind=X.kind / unit), y)
        case = pickled(tmp_path, model, table, y)
        case.cells.assign(kind=X.kind.map("{}%".format))[:count].to_csv(case.table, index=False)
        case.truth = case.truth[:count]
        if unit == 1:
            with pytest.raises(ValueError, match="as if it had learnt 33"):
                case.read()
    assert case.is_right()


def test_the_default_ball_leaves_numbers_that_are_categories_and_says_so(tmp_path):
    X, y = rows([1, 2, 3])
    front = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    case = pickled(tmp_path, make_pipeline(front, DecisionTreeClassifier()).fit(X, y), X, y)
    *given, options = read_inputs(case.table, "y", case.model, allow_pickle=True)
    assert (
        "the numbers in 'kind' are categories" in options["origin"].notes[-1] and "vulnerable" in verify(*given).verdict
    )


def test_a_statement_that_does_not_apply_is_refused(plain):
    for stated in ({"rounds": "best"}, {"model_missing": 0}, {"output": "margin"}, {"categories": {"kind": ["a"]}}):
        with pytest.raises(ValueError, match=f"`{next(iter(stated))}`"):
            plain.read(**stated)
    with pytest.raises(ValueError, match="need a model's file"):
        read_inputs(plain.table, "y", scores="p")

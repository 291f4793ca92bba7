"""A user's own code is followed, or vouched for, or else nothing is proved through it."""

import contextlib

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import treeproof
from engine.tests.support.verdicts import assert_exact
from treeproof import Box, as_ensemble, attacks, cheapest, min_distance, score_range, verify
from treeproof.exact.bounds.clique import clique_bound

X = pd.DataFrame({"age": np.arange(20, 80), "cars": np.arange(60) % 4})
y = (X.age > 50).astype(int)
OLDER = Box({"age": (0, 3)})
TRIES = [X.assign(age=X.age + years) for years in (1, 2, 3)]
CODE = 82  # which no row has, and the oldest can reach


def recoded(table):
    return table.mask(table == CODE, 0)


def catches_everything(table):
    try:
        return table.mask(np.ascontiguousarray(table) == CODE, 0)
    except BaseException:
        return table


def suppresses(table):
    with contextlib.suppress(BaseException):
        table = table.mask(np.ascontiguousarray(table) == CODE, 0)
    return table


def asks_the_type(table):
    return recoded(table) if type(table).__name__ == "DataFrame" else table


def asks_the_type_on_one_line(table):
    return table if type(table) is not pd.DataFrame else table.replace(CODE, 0)


def looks_the_type_up(table):
    return {pd.DataFrame: recoded}.get(type(table), lambda same: same)(table)


HIDING = [catches_everything, suppresses, asks_the_type, asks_the_type_on_one_line, looks_the_type_up]


def behind(step):
    front = make_column_transformer((step, ["age"]), remainder="passthrough")
    return make_pipeline(front, DecisionTreeClassifier(random_state=0)).fit(X, y)


@pytest.mark.parametrize("code", HIDING)
def test_code_that_tells_the_stand_in_from_the_table_is_not_followed(code):
    model = behind(FunctionTransformer(code))
    assert model.predict(TRIES[2])[-1] == 0  # the oldest row reaches the code
    report = verify(model, X, None, OLDER)
    assert set(report.verdict) == {"vulnerable", "unknown"} and "`trust_code`" in repr(report)
    vouched = verify(as_ensemble(model, X, trust_code=True), X, None, OLDER)
    flips = np.any([model.predict(Z) != y for Z in TRIES], axis=0)
    assert vouched.verdict.tolist() == np.where(flips, "vulnerable", "robust").tolist()
    assert ((report.verdict == "vulnerable") == flips).all()

    on_all_columns = make_pipeline(FunctionTransformer(code), DecisionTreeClassifier()).fit(X, y)
    with pytest.raises(TypeError, match="FunctionTransformer"):
        verify(on_all_columns, X, None, OLDER)


def guarded(table):
    if not isinstance(table, pd.DataFrame):
        raise TypeError
    try:
        return np.log1p(table)
    finally:
        pass


@pytest.mark.parametrize("code", [np.sqrt, lambda table: (table - 3) / 7, guarded])
def test_code_that_takes_one_path_needs_no_statement(code):
    assert_exact(behind(FunctionTransformer(code)), X, OLDER, TRIES)


@pytest.mark.parametrize("code", [lambda t: t - t.median(), lambda t: t.rank(), lambda t: t / t.sum(), np.cumsum])
def test_a_step_that_reads_other_rows_proves_nothing(code):
    model = behind(FunctionTransformer(code))
    try:
        report = verify(model, X, None, OLDER)
    except ValueError as error:
        assert "does not treat each row alone" in str(error)
    else:
        assert "robust" not in report.verdict


def with_rule(answers, table):
    return np.where(np.asarray(table)[:, 0] == CODE, 0, answers)


class RuledTree(DecisionTreeClassifier):
    def predict(self, X):
        return with_rule(super().predict(X), X)


class RuledForest(RandomForestClassifier):
    """Its `predict` is the library's, and calls this."""

    def predict_proba(self, X):
        second = with_rule(super().predict_proba(X)[:, 1], X)
        return np.column_stack([1 - second, second])


class RuledInput(DecisionTreeClassifier):
    def _validate_X_predict(self, X, check_input):
        X = super()._validate_X_predict(X, check_input)
        return np.where(X == CODE, np.float32(0), X)


class RuledPipeline(Pipeline):
    def predict(self, X):
        return with_rule(super().predict(X), X)


def patched():
    model = DecisionTreeClassifier().fit(X, y)
    model.predict = lambda table, own=model.predict: with_rule(own(table), table)
    return model


RULED = {
    "predict": lambda: RuledTree().fit(X, y),
    "predict_proba": lambda: RuledForest(3, random_state=0).fit(X, y),
    "a private method": lambda: RuledInput().fit(X, y),
    "an attribute": patched,
    "a pipeline": lambda: RuledPipeline([("tree", DecisionTreeClassifier())]).fit(X, y),
    "in a pipeline": lambda: make_pipeline("passthrough", RuledTree()).fit(X, y),
    "in a vote": lambda: VotingClassifier([("one", RuledTree())]).fit(X, y),
    "in bagging": lambda: BaggingClassifier(RuledInput(), 3, random_state=0).fit(X, y),
}


@pytest.mark.parametrize("name", RULED)
def test_a_method_of_the_users_own_leaves_witnesses_and_no_proofs(name):
    model = RULED[name]()
    report, own = verify(model, X, None, OLDER), model.predict(X)
    is_vulnerable = report.verdict == "vulnerable"
    assert is_vulnerable.sum() >= 3 and (model.predict(report.examples) != own)[is_vulnerable].all()
    assert set(report.verdict[~is_vulnerable]) == {"unknown"}
    assert all("your own code" in reason for reason in report.to_frame().reason[~is_vulnerable])
    assert not any(report.reason[is_vulnerable])


def test_no_other_question_proves_anything_of_it():
    model = RULED["predict"]()
    best, span, nearest = cheapest(model, X, OLDER), score_range(model, X, OLDER), min_distance(model, X)
    assert not best.lower.any() and np.isfinite(best.upper).sum() == 3 and not nearest.lower.any()
    assert not span.exact.any() and not span.lower.any() and (span.upper == 1).all()
    assert all("`trust_code`" in result.reason[0] for result in (best, span, nearest))
    scorer = treeproof.robust_scorer(OLDER, "accuracy")
    for ask in (clique_bound, lambda *given: scorer(*given, y)):
        with pytest.raises(ValueError, match=r"needs a proof.*`trust_code`"):
            ask(model, X)
    with pytest.raises(ValueError, match="needs a proof"):
        attacks.worst_margins(model, X, y, OLDER)
    assert treeproof.robust_scorer(OLDER, "accuracy", trust_code=True)(model, X[:40], y[:40]) == 37 / 40


def test_a_row_that_cannot_move_is_robust_whatever_the_code():
    report = verify(RULED["predict"](), X, None, Box({"age": (0, 3)}, labels=[0]))
    assert ((report.verdict == "robust") == (y == 1)).all()


class Weighted(DecisionTreeClassifier):
    def fit(self, X, y):
        return super().fit(X, y, sample_weight=1 + np.asarray(y))

    def explain(self):
        return "It goes by age."


class Halved(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.by_ = 2
        return self

    def transform(self, X):
        return X / self.by_


def test_code_that_takes_no_part_in_an_answer_or_that_is_followed_needs_no_statement():
    assert_exact(Weighted().fit(X, y), X, OLDER, TRIES)
    assert_exact(make_pipeline(Halved(), StandardScaler(), Weighted()).fit(X, y), X, OLDER, TRIES)

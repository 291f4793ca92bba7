"""What is concluded from a user's own code: never more than its operations show."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from treeproof import as_ensemble

# The functions are tried outside their domains.
pytestmark = pytest.mark.filterwarnings("ignore:(invalid value|divide by zero) encountered")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(1, 3, (300, 2)), columns=["a", "b"])
Y = (np.sin(X.a) + np.cos(X.b) > 0).astype(int)


def written_by_name(X):
    X = X.copy()
    X["a"] = np.log1p(X["a"].clip(lower=0))
    X["large"] = (X.b > 2).astype(int)
    return X.drop(columns=["b"])


def written_in_place(X):
    values = X.to_numpy().copy() if isinstance(X, pd.DataFrame) else X.copy()
    values[:, 1] = -np.abs(values[:, 0])
    values *= 2
    return values


def divided_in_place(X):
    X = X.copy()
    X["a"] /= -100
    X.loc[:, "b"] = X["b"].where(X["b"] < 4, -1)
    return X.astype({"a": "float32"}).fillna({"b": 0}).to_numpy(dtype=float)


class Guarded(BaseEstimator):
    """It records no columns, and does nothing to a table without their names."""

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X.assign(a=abs(X["a"])) if isinstance(X, pd.DataFrame) and "a" in X.columns else X


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_code_is_followed_on_each_kind_of_table_that_it_is_given():
    model = make_pipeline(Guarded(), DecisionTreeClassifier(max_depth=6, random_state=0)).fit(X, Y)
    with pytest.raises(ValueError, match="Guarded step has not recorded its columns"):
        as_ensemble(model)
    np.testing.assert_array_equal(as_ensemble(model, X).predict(-X), model.predict(-X))
    model = model_with(Guarded().transform).fit(X.to_numpy(), Y)
    for rows in (X, X.to_numpy()):
        np.testing.assert_array_equal(as_ensemble(model, X.to_numpy()).predict(rows), model.predict(rows))


def model_with(function):
    return make_pipeline(FunctionTransformer(function), DecisionTreeClassifier(max_depth=6, random_state=0)).fit(X, Y)


@pytest.mark.parametrize(
    "function",
    [
        written_by_name,
        written_in_place,
        divided_in_place,
        lambda X: X.assign(a=lambda X: np.sqrt(X.a + 1)).fillna(7),
        lambda X: np.where(X > 2, -5, np.exp(X)),
        lambda X: np.sign(X) * np.log1p(np.abs(X)),
        lambda X: np.column_stack([X["b"] // 2, X["a"] ** 2]),
        lambda X: (X - [1, 2]) / np.array([3, -4]),
        lambda X: np.nan_to_num(np.round(np.log(abs(X) + 0.5), 1)),
    ],
)
def test_a_function_is_followed_to_any_value(function):
    model = model_with(function)
    ensemble, Z = as_ensemble(model, X), pd.DataFrame(RNG.normal(0, 5, (4000, 2)).round(2), columns=X.columns)
    assert not any(column.is_listed for column in ensemble.columns)
    np.testing.assert_array_equal(ensemble.predict_proba(Z), model.predict_proba(Z))
    assert not ensemble.memo.other_forms  # so the trees were not made anew for these rows


@pytest.mark.parametrize("function", [np.sin, lambda X: X * X, lambda X: 1 / X, lambda X: np.where(X > 0, X % 2, X)])
def test_a_function_that_may_turn_anywhere_has_its_values_listed(function):
    assert all(column.is_listed for column in as_ensemble(model_with(function), X).columns)


def catches_errors(X):
    try:
        return X - X.mean()
    except Exception:
        return X


def writes_through_a_view(X):
    values = X.to_numpy().copy()
    column = values[:, 0]
    column[...] = values[:, 1]
    return values


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda X: X.assign(c=X.a / X.b.sum()), "uses `sum` across rows"),
        (lambda X: X.assign(c=pd.DataFrame({"c": X.a.values}).c), "makes a frame without its table's index"),
        (lambda X: (X.values[:, [0]] / X.values[:, 1])[:, :1], "combines tables of different shapes"),
        (lambda X: X.rank(), "uses `rank`"),
        (lambda X: X[::-1], "picks rows"),
        (lambda X: X / len(X), "looks at the values"),
        (lambda X: X if np.all(X < 1e9) else -X, "calls all"),
        (lambda X: np.add.accumulate(X), "calls add.accumulate"),
        (lambda X: X.cumsum() if isinstance(X, pd.DataFrame) else X, "uses `cumsum`"),
        (catches_errors, "uses `mean`"),
        (writes_through_a_view, "writes into a view"),
    ],
)
def test_code_that_reads_other_cells_is_refused_with_the_cause(function, cause):
    with pytest.raises(TypeError, match=f"FunctionTransformer step, whose code {cause}.*`derived`"):
        as_ensemble(model_with(function), X)

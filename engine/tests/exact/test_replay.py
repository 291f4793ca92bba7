"""The model's own predict, and the threat, have the last word on a witness or a tie."""

import sys

import joblib
import numpy as np
from sklearn.ensemble import BaggingClassifier
from sklearn.tree import DecisionTreeClassifier

from engine.tests.support.stumps import stump
from treeproof import Ball, as_ensemble, min_distance, verify
from treeproof.exact.driver import solver


def test_a_witness_that_the_model_rejects_is_not_believed(monkeypatch):
    """The model changes its mind after it has passed the check, so only the replay can notice."""
    fitted_stump = stump(0, 1)
    model = as_ensemble(fitted_stump)
    assert verify(model, [[0.0]], ["no"], Ball(1)).verdict == ["vulnerable"]
    monkeypatch.setattr(DecisionTreeClassifier, "predict", lambda self, X: np.full(len(X), "no"))
    report = verify(model, [[0.0]], ["no"], Ball(1))
    assert report.verdict == ["unknown"] and report.examples == [[0.0]]


def test_a_tie_that_the_order_of_adding_can_tip_is_never_called_robust():
    """Bagging on two jobs adds each half of its trees first. That can round these shares otherwise than our order."""
    rng, X = np.random.default_rng(0), np.array([[0.0], [1.0]])
    tipped = 0
    for _ in range(30):
        model = BaggingClassifier(n_estimators=20, bootstrap=False).fit(X, [0, 1])
        shares = rng.integers(1, 21, 10) / 21
        for member, share in zip(model.estimators_, rng.permutation([*shares, *(1 - shares)]), strict=True):
            member.tree_.value[2, 0] = 1 - share, share
        in_order = model.predict(X[1:])[0]
        with joblib.parallel_config("threading"):
            in_halves = model.set_params(n_jobs=2).predict(X[1:])[0]
            verdict = verify(model, X[:1], [0], Ball(1)).verdict[0]
        assert verdict == "vulnerable" if in_halves else verdict != "vulnerable"
        tipped += in_halves > in_order
    assert tipped


def test_min_distance_goes_on_past_a_near_tie_that_the_model_does_not_confirm():
    X = np.array([[0.0], [1.0], [2.0]])
    model = BaggingClassifier(n_estimators=2, bootstrap=False).fit(X[[0, 1, 1, 2]], [0, 0, 1, 1])
    for member, share in zip(model.estimators_, (1 / 3, 2 / 3), strict=True):
        member.tree_.value[member.apply(X[1:2]), 0] = 1 - share, share
    with joblib.parallel_config("threading"):
        assert model.set_params(n_jobs=2).predict(X).tolist() == [0, 0, 1]
        nearest = min_distance(model, X[:1])
    np.testing.assert_allclose([nearest.lower[0], nearest.upper[0]], [0.5, 1.5], atol=1e-6)


def test_a_row_that_is_itself_a_near_tie_gets_an_example_and_no_lower_bound():
    X = np.array([[0.0], [1.0]])
    model = BaggingClassifier(n_estimators=2, bootstrap=False).fit(X, [0, 1])
    for member, share in zip(model.estimators_, (1 / 3, 2 / 3), strict=True):
        member.tree_.value[member.apply(X[:1]), 0] = 1 - share, share
    with joblib.parallel_config("threading"):
        for limit in (0, None):
            nearest = min_distance(model.set_params(n_jobs=2), X[:1], max_nodes=limit)
            np.testing.assert_allclose([nearest.lower[0], nearest.upper[0]], [0, 0.5], atol=1e-6)


def test_whole_votes_tie_exactly_on_any_number_of_threads():
    X = np.array([[0.0], [1.0], [5.0], [5.0], [5.0]])
    model = BaggingClassifier(n_estimators=2, bootstrap=False).fit(X, [0, 1, 0, 0, 1])
    tree = model.estimators_[0].tree_
    tree.value[tree.apply(X[1:2].astype("f4")), 0] = 1, 0
    with joblib.parallel_config("threading"):
        assert verify(model.set_params(n_jobs=2), X[:1], [0], Ball(1)).verdict == ["robust"]


def test_a_witness_that_the_threat_does_not_allow_is_not_believed(monkeypatch):
    real = solver.solve_within_budget

    def overreaching(ensemble, table, allowed, *rest):
        return real(ensemble, table, allowed._replace(high=allowed.high + 5), *rest)

    model, X = DecisionTreeClassifier().fit([[0.0], [4.0]], [0, 1]), np.zeros((1, 1))
    monkeypatch.setattr(sys.modules[verify.__module__], "solve_within_budget", overreaching)
    report = verify(model, X, [0], Ball(1))
    assert report.verdict == ["unknown"] and report.examples == X

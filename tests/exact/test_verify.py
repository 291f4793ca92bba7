import sys
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import BaggingClassifier, ExtraTreesClassifier, GradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from paperlib import Ball, Box, Rules, as_ensemble, min_distance, verify
from paperlib.audit.measures import Frozen
from paperlib.exact import solver
from tests.support.interrupts import ctrl_c
from tests.support.models import fitted
from tests.support.rules import slow_rules


def stump(low, high, dtype=float):
    return DecisionTreeClassifier().fit(np.array([[low], [high]], dtype), ["no", "yes"])


@pytest.fixture(scope="module")
def hard():
    """Rows that the search cannot finish."""
    rng = np.random.default_rng(0)
    X = rng.random((400, 30))
    model = ExtraTreesClassifier(100, random_state=0).fit(X, rng.random(400) < 0.03)
    return model, X[:4], model.predict(X[:4]), Ball(1.2, 1)


@pytest.mark.parametrize("factor", [1, 1e-6, 1e6])
def test_nothing_assumes_the_unit_interval(factor):
    model, X = stump(40_000 * factor, 60_000 * factor), [[49_000.0 * factor]]
    assert verify(model, X, ["no"], Ball(2000 * factor)).verdict == ["vulnerable"]
    assert verify(model, X, ["no"], Ball(999 * factor)).verdict == ["robust"]


def test_a_distance_across_zero():
    assert min_distance(stump(5, 15), [[-5.0]]).upper == pytest.approx(15)


def test_a_tree_that_is_one_leaf():
    model = DecisionTreeClassifier().fit(np.zeros((3, 1)), [0, 0, 1])
    assert list(verify(model, [[0.0], [1.0]], [0, 1], Ball(np.inf)).verdict) == ["robust", "misclassified"]
    nearest = min_distance(model, [[0.0]])
    assert nearest.lower == nearest.upper == np.inf


@pytest.mark.parametrize("threat", [Ball(0), Ball(0, 2), Ball(0, 1), Ball(0, 0), Box({}), Box({"a": (0, 0)})])
def test_with_no_reach_robust_accuracy_is_accuracy(threat):
    model, X, y = fitted("lightgbm", 0, 3)
    assert verify(model, X, y, threat).robust_accuracy == (model.score(X, y),) * 2


def test_only_the_named_classes_attack():
    report = verify(stump(0, 1), [[0.0], [1.0], [0.0]], ["no", "yes", "yes"], Ball(1, labels=["no"]))
    assert list(report.verdict) == ["vulnerable", "robust", "misclassified"]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "Int64", "float32", "Float32"])
def test_a_witness_keeps_the_dtype_and_its_limits(dtype):
    X = pd.DataFrame({"x": [100]}, dtype=dtype, index=["row"]).assign(note="kept")
    near, far = (DecisionTreeClassifier().fit(pd.DataFrame({"x": [100, top]}), [0, 1]) for top in (105, 900))
    examples = verify(near, X, [0], Ball(1000)).examples
    assert (examples.dtypes == X.dtypes).all() and examples.loc["row", "note"] == "kept"
    assert examples.loc["row", "x"] == (103 if "nt" in dtype else np.nextafter(np.float32(102.5), np.float32(200)))
    assert verify(far, X, [0], Ball(1000)).verdict == ["robust" if "8" in dtype else "vulnerable"]


def test_frozen_columns_stay_and_a_one_hot_group_keeps_its_one():
    rng = np.random.default_rng(0)
    X = pd.get_dummies(pd.DataFrame({"x": rng.random(200), "z": rng.random(200), "c": rng.choice([*"pqr"], 200)}))
    model = RandomForestClassifier(9, random_state=0).fit(X, X.x + X.z + 0.5 * X.c_q > 1.2)
    y, group = model.predict(X), ["c_p", "c_q", "c_r"]
    report = verify(model, X, y, Box({}, one_hot=[group]))
    flips = [model.predict(X.assign(**{name: name == on for name in group})) != y for on in group]
    np.testing.assert_array_equal(report.verdict == "vulnerable", np.any(flips, axis=0))
    assert (report.examples[group].sum(axis=1) == 1).all() and report.examples[["x", "z"]].equals(X[["x", "z"]])
    examples = verify(model, X, y, Ball(5, scale={"z": 0})).examples
    assert examples.drop(columns="x").equals(X.drop(columns="x")) and not examples.x.equals(X.x)


def test_a_one_hot_group_may_have_a_reference_level():
    X = pd.get_dummies(pd.DataFrame({"c": [*"pqr"]}), drop_first=True)
    model, box = DecisionTreeClassifier().fit(X, [1, 0, 0]), Box({}, one_hot=[[None, "c_q", "c_r"]])
    report = verify(model, X, [1, 0, 0], box)
    assert box.names == ["c_q", "c_r"] and set(report.verdict) == {"vulnerable"}
    assert report.examples.sum(axis=1).tolist() == [1, 0, 0]
    # A row of zeros shows that there is such a level. Without one, the group is taken as complete.
    unnamed = Box({}, one_hot=[["c_q", "c_r"]])
    assert verify(model, X, [1, 0, 0], unnamed).examples.equals(report.examples)
    assert set(verify(model, X[1:], [0, 0], unnamed).verdict) == {"robust"}
    assert set(verify(model, X[1:], [0, 0], box).verdict) == {"vulnerable"}
    with pytest.raises(ValueError, match="at most one 1"):
        verify(model, X | True, [1, 0, 0], box)


@pytest.mark.parametrize("dtype", [int, float, bool])
def test_false_and_true_set_a_flag_however_it_is_stored(dtype):
    model, X, y = stump(0, 1), np.array([[0], [1]], dtype), ["no", "yes"]
    assert verify(model, X, y, Box({0: [False, True]})).examples.tolist() == [[1], [0]]
    assert list(verify(model, X, y, Box({0: [False]})).verdict) == ["robust", "vulnerable"]
    with pytest.raises(ValueError, match="holds 2 and so is no flag"):
        verify(model, X * 2, y, Box({0: [False, True]}))


def test_scale_by_position_follows_the_table_and_not_the_model():
    X = pd.DataFrame({"a": [0.0, 1.0], "b": [0.0, 0.0]})
    model = DecisionTreeClassifier().fit(X, [0, 1])
    assert verify(model, X[["b", "a"]], [0, 1], Ball(1, scale=[0, 1])).robust_accuracy == (0, 0)
    assert verify(model, X[["b", "a"]], [0, 1], Ball(1, scale=[1, 0])).robust_accuracy == (1, 1)


def test_twenty_rules_of_ten_steps_are_searched_and_match_a_knapsack():
    """Stumps add up column by column, so dynamic programming over the budget gives the answer."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 40, (600, 20)), columns=[f"c{j}" for j in range(20)])
    model = GradientBoostingClassifier(max_depth=1, learning_rate=0.5).fit(X, X.sum(axis=1) > 390)
    X, budget = X[~model.predict(X)][:25], 12
    params = {"increment": 1, "cost": 1, "max-budget": 10}
    rules = Rules([{"actions": {"name": f"perturb_{name}", "params": params}} for name in X], budget)
    margin = model.decision_function(X)
    best = np.zeros((budget + 1, len(X)))
    for name in X:
        gains = [model.decision_function(X.assign(**{name: X[name] + k})) - margin for k in range(11)]
        best = np.array([np.max([best[b - k] + gains[k] for k in range(min(b, 10) + 1)], 0) for b in range(budget + 1)])
    verdict = verify(model, X, [False] * len(X), rules, timeout=None, max_nodes=50_000).verdict
    np.testing.assert_array_equal(verdict, np.where(margin + best[-1] >= 0, "vulnerable", "robust"))
    assert len(set(verdict)) == 2


@pytest.mark.parametrize("limit", [{"max_nodes": 20}, {"timeout": 0.05}])
def test_a_row_that_is_not_finished_is_unknown(hard, limit):
    model, X, y, ball = hard
    report = verify(model, X, y, ball, **limit)
    assert "unknown" in report.verdict and report.robust_accuracy[0] < report.robust_accuracy[1]
    nearest = min_distance(model, X, 1, **limit)
    assert (nearest.lower < nearest.upper).any() and (nearest.lower <= nearest.upper).all()


def test_ctrl_c_stops_a_search_without_limits(hard):
    verify(*hard, max_nodes=1)
    with pytest.raises(KeyboardInterrupt), ctrl_c():
        verify(*hard, timeout=None)


@pytest.mark.parametrize("threat", [slow_rules(), Frozen(slow_rules(), 0)])
def test_a_row_whose_rules_are_not_expanded_in_time_is_unknown(threat):
    report = verify(stump(0, 1e6), [[1.0], [2.0], [-1.0]], ["no", "yes", "no"], threat, timeout=0.1)
    assert list(report.verdict) == ["unknown", "misclassified", "robust"]
    assert report.examples.tolist() == [[1], [2], [-1]]


def test_memory_does_not_grow_with_the_search(hard):
    model, X, y, ball = hard
    ensemble, peaks = as_ensemble(model), []
    for nodes in (1, 10, 1000):
        tracemalloc.start()
        verify(ensemble, X, y, ball, max_nodes=nodes, timeout=None, n_jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.05 * peaks[1]


def test_threads_and_the_progress_bar_change_nothing(capsys):
    model, X, y = fitted("xgboost", 0, 3)
    one, two = (verify(model, X, y, Ball(0.3), n_jobs=n, progress=n == 2) for n in (1, 2))
    assert (one.verdict == two.verdict).all() and one.examples.equals(two.examples)
    assert "/90" in capsys.readouterr().err


def test_a_witness_that_the_model_rejects_is_not_believed():
    """The model changes its mind after it has passed the check, so only the replay can notice."""
    fitted_stump = stump(0, 1)
    model = as_ensemble(fitted_stump)
    assert verify(model, [[0.0]], ["no"], Ball(1)).verdict == ["vulnerable"]
    fitted_stump.predict = lambda X: np.full(len(X), "no")
    report = verify(model, [[0.0]], ["no"], Ball(1))
    assert report.verdict == ["unknown"] and report.examples == [[0.0]]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m, X, y: verify(m, X, y + 1, Ball(1)), "does not know the label 2"),
        (lambda m, X, y: verify(m, X, y[1:], Ball(1)), "90 rows, but y has 89"),
        (lambda m, X, y: verify(m, X, y, Ball(1, labels=["x"])), "names the label 'x'"),
        (lambda m, X, y: verify(m, X, y, Box({"A": (0, 1)})), "no column 'A'; did you mean 'a'"),
        (lambda m, X, y: verify(m, X, y, Box({"a": (1, 2)})), "down <= 0 <= up"),
        (lambda m, X, y: verify(m, X, y, Box({"colour": ["pink"]})), "no category 'pink'"),
        (lambda m, X, y: verify(m, X, y, Ball(1, scale=[1, 2])), "2 entries for 4 columns"),
        (lambda m, X, y: verify(m, X, y, Ball(1), timeout=0), "timeout"),
        (lambda m, X, y: verify(m, X, y, 0.1), "a Ball, a Box or Rules"),
        (lambda m, X, y: Ball(-1), "radius"),
        (lambda m, X, y: min_distance(m, X, 3), "norm"),
    ],
)
def test_bad_arguments_name_the_cause(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call(*fitted("lightgbm", 0))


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


def test_whole_votes_tie_exactly_on_any_number_of_threads():
    X = np.array([[0.0], [1.0], [5.0], [5.0], [5.0]])
    model = BaggingClassifier(n_estimators=2, bootstrap=False).fit(X, [0, 1, 0, 0, 1])
    tree = model.estimators_[0].tree_
    tree.value[tree.apply(X[1:2].astype("f4")), 0] = 1, 0
    with joblib.parallel_config("threading"):
        assert verify(model.set_params(n_jobs=2), X[:1], [0], Ball(1)).verdict == ["robust"]


def test_a_witness_that_the_threat_does_not_allow_is_not_believed(monkeypatch):
    real = solver.attack

    def overreaching(ensemble, table, prices, *rest):
        return real(ensemble, table, prices._replace(high=prices.high + 5), *rest)

    model, X = DecisionTreeClassifier().fit([[0.0], [4.0]], [0, 1]), np.zeros((1, 1))
    monkeypatch.setattr(sys.modules[verify.__module__], "attack", overreaching)
    report = verify(model, X, [0], Ball(1))
    assert report.verdict == ["unknown"] and report.examples == X

"""Verdicts and distances on small cases whose answers are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.tree import DecisionTreeClassifier

from engine.tests.support.models import fitted
from engine.tests.support.stumps import stump
from treeproof import Ball, Box, Rules, min_distance, robust_scorer, verify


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


def test_threads_and_the_progress_bar_change_nothing(capsys):
    model, X, y = fitted("xgboost", 0, 3)
    one, two = (verify(model, X, y, Ball(0.3), n_jobs=n, progress=n == 2) for n in (1, 2))
    assert (one.verdict == two.verdict).all() and one.examples.equals(two.examples)
    assert "/90" in capsys.readouterr().err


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


def test_results_show_a_summary_and_a_short_table():
    model, X = stump(0, 10), np.linspace(0, 4, 100)[:, None]
    report, nearest = verify(model, X, ["no"] * 100, Ball(3)), min_distance(model, X)
    assert repr(report) == "Report(50 robust, 50 vulnerable, 0 unknown, 0 misclassified)"
    assert repr(nearest) == "Nearest(100 of 100 rows exact)"
    assert "<th>vulnerable</th>" in report._repr_html_() and nearest._repr_html_().count("<tr") < 15


def test_a_move_that_underflows_in_its_unit_still_counts_as_a_changed_column():
    model = stump(-1, 1)
    assert min_distance(model, [[0.0]], 0, scale=1e300).upper == 1


def test_a_scorer_shows_its_threat_and_survives_a_pickle():
    scorer = pickle.loads(pickle.dumps(robust_scorer(Ball(2), max_nodes=9)))
    assert repr(scorer) == f"robust_scorer({Ball(2)!r}, metric='balanced_accuracy', max_nodes=9)"
    assert scorer(stump(0, 10), [[0.0], [4.0]], ["no", "no"]) == 0.5

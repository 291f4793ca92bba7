"""The committed results on mended anchors are what today's code gives, and the attack on the network is sound."""

import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

from paperlib import Ball
from paperlib.experiments import folds, load_results, numeric_table
from tests.support.definitions import definitions


def test_the_steps_are_fresh():
    fold, columns = folds(*numeric_table("heart"), 5)[0], ["clean", "linf", "l2"]
    new = (
        definitions("10", dataset="heart", models=["CART"], Rows=tuple).measure_fold(fold).set_index(["step", "model"])
    )
    old = load_results("anchors").query("dataset == 'heart' and fold == 0").set_index(["step", "model"])
    np.testing.assert_allclose(new[columns], old.loc[new.index, columns], rtol=1e-5)


def test_students_hold_at_little_cost_and_the_weaker_attacker_never_does_better():
    trees = load_results("anchors").query("model != 'MLP'")
    means = trees.groupby("step")[["clean", "linf"]].mean()
    assert means.linf["labels"] >= 0.74 and means.clean["labels"] >= means.clean["plain"] - 0.01
    assert (trees.linf <= trees.l2 + trees.unknown + 1e-5).all() and (trees.l2 <= trees.clean).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("norm", "classes"), [("inf", 2), (2, 3)])
def test_descent_breaks_the_network_about_where_a_fine_grid_does(norm, classes):
    X = np.random.default_rng(0).random((200, 2))
    y = (classes * (X[:, 0] + 0.3 * np.sin(6 * X[:, 1]))).clip(0, classes - 1).astype(int)
    network = MLPClassifier((32,), learning_rate_init=0.03, random_state=0).fit(X, y)
    moves = np.mgrid[-0.1:0.1:41j, -0.1:0.1:41j].reshape(2, -1).T
    moves = moves if norm == "inf" else moves[np.linalg.norm(moves, axis=1) <= 0.1]
    expected = np.all([network.predict(X + move) == y for move in moves], axis=0)
    assert np.mean(definitions("10", Rows=tuple).withstands(network, X, y, Ball(0.1, norm)) == expected) > 0.98
    assert 0.3 < expected.mean() < 0.9

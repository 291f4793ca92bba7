"""The committed exact curves are what today's code gives, and AADA's best case has the attacker that it describes."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from paperlib.experiments import folds, numeric_table
from tests.support.definitions import definitions
from tests.support.notebooks import assert_fresh, first_fold, saved
from treeproof.exact.questions.verify import verify
from treeproof.threats.ball import Ball


def test_the_curves_are_fresh_and_agree_with_verify():
    fold, keys = first_fold(10), ["fold", "model", "training", "multiple"]
    notebook = definitions("06", models=["GradientBoosting"])
    rows = notebook.measure_fold(fold, fitted := list(notebook.fits(fold)))
    assert_fresh(rows, "exact", keys)
    assert_fresh(notebook.measure_in_l2(fold, fitted), "exact_l2", keys)
    model = definitions("05").fit("GradientBoosting", fold, gamma=0.1, p=5)
    report = verify(model, fold.X_test, fold.y_test, Ball(0.1))
    assert rows.query("training == 'aada' and multiple == 1").lower.item() == report.robust_accuracy[0]


def test_the_best_case_is_fresh():
    notebook, (table, labels) = definitions("06", models=["AdaBoost"]), numeric_table("heart")
    fold = folds(notebook.with_whole_numbers(table), labels, saved("valid", "heart").fold.nunique(), scaled=False)[0]
    assert_fresh(notebook.measure_valid(fold), "valid", ["fold", "model", "variant", "multiple"])


def test_the_valid_attacker_leaves_flags_alone_and_takes_whole_steps():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"flag": rng.integers(0, 2, 300), "count": rng.integers(0, 11, 300)}, dtype=float)
    labels = (table["count"] + 4 * table.flag + rng.normal(0, 2, 300) > 7).to_numpy(int)
    notebook = definitions("06", models=["CART"], radius=0.25)
    fold = folds(notebook.with_whole_numbers(table), labels, 2, scaled=False)[0]
    tree = notebook.classifiers(0)["CART"].fit(fold.X_train, fold.y_train)
    for row in notebook.measure_valid(fold).query("variant == 'plain'").itertuples():
        steps = [step for step in range(-10, 11) if abs(step) <= 10 * row.radius]
        answers = [tree.predict(fold.X_test + move) == fold.y_test for move in itertools.product([0], steps)]
        assert row.lower == row.upper == np.all(answers, axis=0).mean()


def test_a_model_that_withstands_a_box_withstands_the_ball_inside_it():
    both = saved("exact").merge(saved("exact_l2"), on=["dataset", "fold", "model", "training", "multiple"])
    assert (both.lower_x <= both.upper_y + 1e-6).all() and (both.upper_x < both.lower_y).any()


def test_the_rare_class_is_fresh_and_has_scikit_learn_s_balanced_accuracy():
    notebook, fold = definitions("06b", models=["CART"]), folds(*numeric_table("mammography"), 5)[0]
    rows = pd.DataFrame(notebook.measure_fold(fold))
    assert_fresh(rows, "rare_class", ["fold", "model", "training"], "mammography")
    tree = next(notebook.fits("CART", fold))[1]
    assert rows.clean[0] == pytest.approx(balanced_accuracy_score(fold.y_test, tree.predict(fold.X_test)))

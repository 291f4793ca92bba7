"""The audit's figures, against trying every change."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from engine.tests.support.loans import LIMITS, MATHS, MOVES, SCRIPT, loans, worst_answers
from treeproof.audit.measuring import measures
from treeproof.audit.measuring.attackers import find_attackers
from treeproof.audit.measuring.attacks import cheapest_attacks


def test_scores_and_groups_are_those_of_trying_every_change(files, audited):
    (X, y), worst = loans(), worst_answers(files[3], MOVES)
    scores = measures.scores(*audited)
    for column, answers in (("clean", files[3].predict(X)), ("lower", worst), ("upper", worst)):
        by_class = np.array(metrics.precision_recall_fscore_support(y, answers)[:2]).T.ravel()
        np.testing.assert_allclose(scores[column], [(answers == y).mean(), *by_class])
    assert scores.lower[0] < scores.clean[0] - 0.1
    groups = measures.by_group(*audited).set_index("group")
    assert groups.lower.to_dict() == pd.Series(worst == y).groupby(X[SCRIPT]).mean().to_dict()
    assert measures.wilson_interval(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)


def test_many_numbers_become_bands_that_hold_every_row(audited):
    inputs, outcome = audited
    groups = measures.by_group(replace(inputs, groups=inputs.X.rate.mask(inputs.X.hours < 22)), outcome)
    assert len(groups) == 6 and groups.group.iloc[-1] == "(missing)" and groups.rows.sum() == len(inputs.y)


def test_the_curve_and_the_frozen_features_are_those_of_trying_every_change(files, audited):
    attackers, is_rejected = find_attackers(*audited, audited[0].attacker_classes, LIMITS), loans()[1] == "rejected"

    def stopped(moves):
        return pytest.approx((worst_answers(files[3], MOVES | moves) == "rejected")[is_rejected].mean())

    curve = measures.budget_curve(attackers).set_index("budget")
    for budget, hours, steps in ((0.5, range(3), [0]), (2, range(9), range(-2, 3))):
        assert curve.lower[budget] == stopped({"hours": hours, MATHS: steps})
    features = measures.rank_columns(attackers, attackers.successful, None).set_index("feature")
    assert set(features.index) == set(MOVES)
    for name in MOVES:
        assert features.lower[name] == stopped({name: [0]})


def test_the_cheapest_attacks_work_as_they_are_written(files, audited):
    attacks = cheapest_attacks(find_attackers(*audited, audited[0].attacker_classes, LIMITS).successful).table
    assert attacks.rows.is_monotonic_decreasing and len(attacks) > 1
    for number, attack in zip(attacks.row, attacks.attack, strict=True):
        row = loans()[0].iloc[[number - 1]].copy()
        changes, effect = attack.removeprefix("changing ").split(" turns ")
        for change in changes.split(" and "):
            name, _, old, _, new = change.rsplit(" ", 4)
            assert str(row[name].item()) == old
            row[name] = new if name == SCRIPT else int(new)
        assert files[3].predict(row) == "approved" and effect.endswith("into “outcome = approved”")


def test_unknown_rows_widen_the_figures_around_the_truth(audited):
    inputs, outcome = audited
    verdict, after = outcome.verdict.copy(), outcome.after.copy()
    open_ = (verdict != "misclassified") & (np.arange(len(verdict)) % 3 == 0)
    verdict[open_], after[open_] = "unknown", outcome.before[open_]
    truth, bounds = measures.scores(*audited), measures.scores(inputs, replace(outcome, verdict=verdict, after=after))
    assert ((bounds.lower < truth.lower) & (truth.upper <= bounds.upper)).all()

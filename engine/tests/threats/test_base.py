"""What every kind of threat answers for."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from engine.tests.support.rules import rule, where
from engine.tests.support.stumps import stump
from treeproof import Ball, Box, Rules, robust_scorer, verify
from treeproof.tables.table import Table
from treeproof.threats import Metric, Threat
from treeproof.threats.moves.allowed import AllowedMoves

X = pd.DataFrame({"a": [0.0], "b": [0.0], "job": pd.Categorical(["p"], ["p", "q"])})
RULES = Rules([rule("a", where("job", "equal_to", "q"), increment=3, cap=2), rule("job", value="q", cost=2)], 4)
BOX = Box({"a": (-1, 6), "b": (-4, 4), "job": ["q"]})


@pytest.mark.parametrize(
    ("threat", "text"),
    [
        (Ball(2, scale={"b": 0}), "may change, all at once: / a by up to 2 either way"),
        (Ball(2, 1, {"a": 0, "b": 3}), "may change, within one L1 budget: / b by up to 6 either way"),
        (Ball(1, 0), "may give any value to 1 of: / a / b"),
        (
            BOX,
            "may change, all at once: / a down by at most 1 or up by at most 6 / b by up to 4 either way"
            " / job to any of: q",
        ),
        (Box({"a": (-1, 6)}, stretch=0.5), "may change, all at once: / a down by at most 0.5 or up by at most 3"),
        (
            RULES,
            "may spend 4 to: / change a by +3 if job is q, at a cost of 1 each time and 2 at most"
            " / set job to q, at a cost of 2 each time",
        ),
    ],
)
def test_a_threat_describes_itself(threat, text):
    assert " / ".join(threat.describe(Table.of(X))) == text


@pytest.mark.parametrize(
    ("threat", "after", "share"),
    [
        (Ball(10), [3, -4, 0], 0.4),
        (Ball(10, 2), [3, -4, 0], 0.5),
        (Ball(10, 1, {"b": 2}), [3, -4, 0], 0.5),
        (Ball(2, 0), [3, 0, 0], 0.5),
        (BOX, [3, -1, 0], 0.5),
        (BOX, [3, -1, 1], 1),
        (RULES, [3, 0, 1], 0.75),
    ],
)
def test_a_move_uses_a_share_of_the_budget(threat, after, share):
    assert threat.budget_share(Table.of(X), np.array([after], float)) == pytest.approx([share])


def test_which_threats_are_boxes_and_which_fit_in_one():
    threats = [Ball(1), BOX, Ball(1, 2), Ball(1, 0), RULES]
    assert [threat.is_box for threat in threats] == [True, True, False, False, False]
    assert [threat.for_box_learners() for threat in threats] == [Ball(1), BOX, Ball(1), None, None]


@pytest.mark.parametrize("threat", [Ball(9), Ball(9, 2), BOX, RULES])
def test_a_frozen_column_stays_and_the_others_still_move(threat):
    table, after = Table.of(X), np.array([[3.0, 0, threat == RULES]])
    allows = [threat.frozen([name]).allowed_moves(table).allows(table.values, after).item() for name in "ab"]
    assert allows == [False, True]


@pytest.mark.parametrize("size", [1e-200, 1, 1e200])
def test_an_l2_distance_neither_overflows_nor_underflows(size):
    before, after = Table.of(np.zeros((1, 2))), Table.of(size * np.array([[3.0, 8.0]]))
    assert Metric(2, [1, 2]).distance(before, after) / size == pytest.approx([5])


@dataclass(frozen=True)
class Growth(Threat):
    """A kind of threat that the library does not know: every number may grow by a share of itself."""

    share: float
    labels: tuple | None = None
    names = ()

    def _scaled(self, factor):
        return replace(self, share=self.share * factor)

    def movable(self, table):
        return table.is_quantity

    def allowed_moves(self, table, timeout=np.inf):
        return AllowedMoves(*table.reach(0, self.share * abs(table.values)), np.ones(len(table.columns)))

    def describe(self, table):
        return [f"may grow by {self.share:.0%}"]


def test_a_new_kind_of_threat_needs_only_the_base_class():
    model, rows, y = stump(0, 10), [[2.0], [4.0]], ["no", "no"]
    assert verify(model, rows, y, Growth(0.5)).verdict.tolist() == ["robust", "vulnerable"]
    threats = Growth(0.5).scaled(4), Growth(2).frozen([0]), Growth(2).with_labels(["yes"])
    assert [robust_scorer(threat, "accuracy")(model, rows, y) for threat in threats] == [0, 1, 1]

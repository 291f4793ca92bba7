"""A threat checks and copies its arguments, in the same way for Python and for files."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from engine.tests.support.rules import rule
from treeproof import Ball, Box, Rules
from treeproof.tables.table import Table

BAD_LABELS = [[], [[0]], [None], [np.nan], np.nan, {"a": 1}, {}]
BAD_SIZES = [-1, np.nan, -np.inf, "1", True, None, [1]]
BAD_GROUPS = [None, "ab", ["a", "b"], [[]], [[None]], [["a", None, None]], [[["a"]]], [{"a": 1}], {"g": ["a"]}]


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        *((kind, {"labels": labels}) for kind in (Ball, Box, Rules) for labels in BAD_LABELS),
        *((kind, {key: v}) for kind, key in [(Ball, "radius"), (Box, "stretch"), (Rules, "budget")] for v in BAD_SIZES),
        *((Ball, {"norm": norm}) for norm in [3, "2", True, None, [1, 2], np.nan]),
        *((Ball, {"scale": scale}) for scale in [-1, np.inf, "a", [1, np.nan], [[1]], {"a": None}]),
        *((Box, {"ranges": {"a": entry}}) for entry in [1, "ab", None, {"up": 1}, [np.nan, 1], [None, 1], [[0, 1]]]),
        *((Box, {"one_hot": groups}) for groups in [*BAD_GROUPS, [["a", "a"]], [["a"], ["a"]], [[np.nan]]]),
        (Box, {"ranges": [1, 2]}),
        (Rules, {"rules": [rule("n", increment=np.nan)]}),
    ],
)
def test_python_and_files_refuse_in_the_same_words(load, kind, arguments):
    arguments = {Ball: {"radius": 1}, Box: {"ranges": {}}, Rules: {"rules": [], "budget": 1}}[kind] | arguments
    with pytest.raises(ValueError) as from_python:
        kind(**arguments)
    entry = {"ball": arguments} if kind is Ball else {k.replace("ranges", "box"): v for k, v in arguments.items()}
    with pytest.raises(ValueError) as from_file:
        load(json.dumps(entry), ".json")
    assert str(from_file.value).endswith(f"threat.json: {from_python.value}")


@pytest.mark.parametrize("threat", [Ball(0), Ball(1), Box({}), Box({}, stretch=0), Rules([], 0)])
@pytest.mark.parametrize("factor", [*BAD_SIZES, 10**400])
def test_a_wrong_factor_is_refused(threat, factor):
    with pytest.raises(ValueError, match="scaled by a number of at least 0"):
        threat.scaled(factor)


@pytest.mark.parametrize(
    ("threat", "ends"),
    [
        (Ball(np.inf).scaled(0), (1, 1)),
        (Ball(0).scaled(np.inf), (1, 1)),
        (Rules([], 0).scaled(np.inf), (1, 1)),
        (Box({0: (0, 1)}).scaled(np.inf), (1, np.inf)),
        (Box({0: (-1, 1)}, stretch=0).scaled(np.inf), (1, 1)),
        (Box({0: (-np.inf, np.inf)}, stretch=0), (1, 1)),
    ],
)
def test_nothing_times_infinity_is_nothing(threat, ends):
    allowed = threat.allowed_moves(Table.of(np.ones((1, 1))))
    assert (allowed.low.item(), allowed.high.item()) == ends


def test_a_threat_keeps_its_own_copy_of_its_arguments():
    scale, pair, group, labels, rules = {"a": 1}, [-1, 1], ["b", "c"], [0], [rule("a", increment=1)]
    threats = [Ball(1, scale=scale, labels=labels), Box({"a": pair}, labels, [group]), Rules(rules, 1, labels)]
    before = pickle.loads(pickle.dumps(threats))
    for argument in (scale, pair, group, labels, rules[0]):
        argument.clear()
    assert threats == before


def test_iterators_are_read_once_and_tuples_can_name_columns():
    box = Box({"a": iter("pq")}, iter([0]), iter([iter([("b", 1), ("b", 2)])]))
    assert box == Box({"a": ["p", "q"]}, [0], [[("b", 1), ("b", 2)]])


def test_a_set_may_list_categories_but_not_offsets():
    box, X = Box({"a": {0, 5}}), pd.DataFrame({"a": [0, 5]})
    assert set(box.allowed_moves(Table.of(X.astype("category"))).choices[0].values.ravel()) == {0, 1}
    with pytest.raises(ValueError, match="a set, which has no order"):
        box.scaled(2).allowed_moves(Table.of(X))

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import yaml

from paperlib import Ball, Box, Rules, load_threat
from paperlib.data.table import Table
from tests.support.rules import random_rules, rule, small_table

LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)
)


@pytest.fixture
def load(tmp_path):
    def load(text, suffix=".yml"):
        path = tmp_path / f"threat{suffix}"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return load_threat(path)

    return load


@pytest.mark.parametrize(
    ("text", "threat"),
    [
        ("ball: 1e-3", Ball(0.001)),
        ("version: 1\nball: {radius: 2, norm: .inf, scale: {a: 1E3}}", Ball(2, scale={"a": 1000})),
        ("ball: {radius: 2, norm: 1, labels: no}", Ball(2, 1, labels=["no"])),
        ("ball: 1\nlabels: [yes, true, 0]", Ball(1, labels=["yes", True, 0])),
        (
            "box: {land: [NO, on, 01234, 12:30, 2020-01-01]}",
            Box({"land": ["NO", "on", "01234", "12:30", "2020-01-01"]}),
        ),
        ("box: {a: &r [-1, 5_000], b: *r}", Box({"a": (-1, 5000), "b": (-1, 5000)})),
        ("box: {}\none_hot: [[a, b]]", Box({}, one_hot=(("a", "b"),))),
        ("box: {}\none_hot: [[a, null]]\nstretch: 2", Box({}, one_hot=[["a", None]], stretch=2)),
        ("\ufeffrules: []\nbudget: 3", Rules([], 3)),
    ],
)
def test_yaml_means_what_it_says(load, text, threat):
    assert load(text) == threat


def test_json_and_yaml_agree(load):
    entry = {"rules": [rule("n", increment=1e-7)], "budget": 3, "labels": ["no"]}
    assert load(json.dumps(entry, indent="\t"), ".json") == load(yaml.safe_dump(entry)) == Rules(**entry)


@pytest.mark.parametrize(
    ("text", "suffix", "cause"),
    [
        ("", ".yml", "is a mapping"),
        ("labels: [0]", ".yml", "this has none"),
        ("ball: 1\nbox: {}", ".yml", "ball and box"),
        ("bal: 1", ".yml", "did you mean 'ball'"),
        ("ball: 1\nbudget: 2", ".yml", "unknown key 'budget'"),
        ("rules: []", ".yml", "lacks the key 'budget'"),
        ("ball: 1\nversion: 2", ".yml", "version 2"),
        ("ball: '0.1'", ".yml", "radius is a number"),
        ("ball: 1\nlabels: []", ".yml", "one or more"),
        ("ball: 1\nball: 2", ".yml", "'ball' appears twice"),
        ('{"ball": 1, "ball": 2}', ".json", "'ball' appears twice"),
        ("ball: [1\nbox", ".yml", "not valid YAML on line 2"),
        ("{", ".json", "not valid JSON"),
        (b"\xff\x00\xfe", ".yml", "not valid YAML"),
        ("ball: !!python/name:math.pi", ".yml", "tag"),
        ("rules: [{actions: 3}]\nbudget: 1", ".yml", "Rule 1: 'actions' should be a mapping"),
        ("box: &loop {a: *loop}", ".yml", "nests more than"),
        pytest.param("#" * 600_000, ".yml", "larger than", id="large"),
        pytest.param("[" * 100_000, ".yml", "nests more than", id="deep"),
        pytest.param("- " * 2_000, ".yml", "nests more than", id="deep blocks"),
        pytest.param("[" * 100_000, ".json", "nests more than", id="deep json"),
        pytest.param(LAUGHS, ".yml", "aliases written out", id="aliases"),
    ],
)
def test_wrong_files_are_named(load, text, suffix, cause):
    with pytest.raises(ValueError, match=f"threat{suffix}: .*{cause}"):
        load(text, suffix)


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
    prices = threat.allowed_moves(Table.of(np.ones((1, 1))))
    assert (prices.low.item(), prices.high.item()) == ends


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


def slots(entry):
    for key in list(entry) if isinstance(entry, dict) else range(len(entry)):
        yield entry, key
        if isinstance(entry[key], dict | list):
            yield from slots(entry[key])


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_file_works_or_raises_value_error(load, seed):
    rng = np.random.default_rng(seed)
    table = Table.of(small_table(rng))
    junk = [
        None,
        True,
        -1,
        0,
        0.5,
        1e308,
        10**400,
        np.nan,
        np.inf,
        "",
        "n",
        "red",
        [],
        [[]],
        {},
        {"all": [{}]},
    ]
    outcomes = set()
    for _ in range(200):
        entries = [
            {"rules": random_rules(rng).rules, "budget": 3},
            {"ball": {"radius": 1, "norm": 2, "scale": {"n": 2}}},
            {"box": {"n": [-1, 1], "colour": ["red"]}, "one_hot": []},
        ]
        entry = json.loads(json.dumps(entries[rng.choice(3, p=[0.6, 0.2, 0.2])] | {"labels": [0]}))
        places = list(slots(entry))
        parent, key = places[rng.integers(len(places))]
        parent[key] = junk[rng.integers(len(junk))]
        if rng.random() < 0.2:
            del parent[key]
        suffix = rng.choice([".json", ".yml"])
        text = bytearray((json.dumps if suffix == ".json" else yaml.safe_dump)(entry).encode())
        if rng.random() < 0.3:
            text[rng.integers(len(text))] = rng.choice(list(b"&*![]{}:,-?|>'\"%\\\t\n\x00\xff"))
        try:
            with np.errstate(over="ignore"):
                prices = load(bytes(text), suffix).allowed_moves(table)
        except ValueError:
            outcomes.add("refused")
        else:
            assert prices.allows(table.values, table.values).all()
            outcomes.add("read")
    assert outcomes == {"read", "refused"}

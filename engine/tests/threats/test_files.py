"""Threat files: what they mean, and how wrong ones are refused."""

import json
import subprocess
import sys

import numpy as np
import pytest
import yaml

from engine.tests.support.datasets import HOME
from engine.tests.support.rules import random_rules, rule, small_table
from treeproof import Ball, Box, Rules
from treeproof.tables.table import Table

LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12)
)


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
        ("ball: {radius: 1, nrom: 2}", ".yml", "did you mean 'norm'"),
        ("ball: {radius: 1, labels: 0}\nlabels: 1", ".yml", "given twice"),
        ('{"ball": 1, "\\ud800": 2}', ".json", "A file with 'ball'"),
        ("rules: []", ".yml", "lacks the key 'budget'"),
        ("ball: 1\nversion: 2", ".yml", "version 2"),
        ("ball: 1\nversion: '1'", ".yml", "without quotes"),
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


def slots(entry):
    for key in list(entry) if isinstance(entry, dict) else range(len(entry)):
        yield entry, key
        if isinstance(entry[key], dict | list):
            yield from slots(entry[key])


@pytest.mark.sweep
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
                allowed = load(bytes(text), suffix).allowed_moves(table)
        except ValueError:
            outcomes.add("refused")
        else:
            assert allowed.allows(table.values, table.values).all()
            outcomes.add("read")
    assert outcomes == {"read", "refused"}


def test_making_or_loading_a_threat_imports_no_heavy_library():
    script = """
import sys, treeproof
treeproof.Ball(1), treeproof.Box({"a": (0, 1)}), treeproof.load_threat("params/threats/census.yml")
print(*{"numba", "sklearn", "xgboost", "lightgbm", "matplotlib"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=HOME, text=True).split() == []

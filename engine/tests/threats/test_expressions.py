"""The language of `derived` and `require`."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from engine.tests.support.datasets import HOME
from treeproof import Changes
from treeproof.tables.table import Table
from treeproof.threats.changes.expressions import parse_expression
from treeproof.threats.changes.formulas import Formula

X = pd.DataFrame(
    {"a": [2.0, -3, np.nan], "b": [4, 0, 1], "net $": [1, 2, 3], "job": ["x", "y", None], "old": ["y", "y", "x"]}
).assign(small=np.float32(0.3), flag=[True, False, True])


def value_of(text, X=X):
    table = Table.of(X)
    return Formula(parse_expression(text, "It"), table)(dict(enumerate(table.values.T)), len(table))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a / b", [0.5, -np.inf, np.nan]),
        ("b / -b", [-1, np.nan, -1]),
        ("-2 ** 2 + 2 ^ -1 * `net $`", [-3.5, -3, -2.5]),
        ("log(b) + LOG(1)", [np.log(4), -np.inf, 0]),
        ("min(a, b, 1) + max(abs(a), 1_0)", [11, 7, np.nan]),
        ("round(b / 3, 2) + round(2.6)", [4.33, 3, 3.33]),
        ("round(b * 30000, -5) == 100000", [1, 0, 0]),
        ("a != 2", [0, 1, 0]),
        ("not a > 0", [0, 1, 1]),
        ("missing(a) OR missing(job)", [0, 0, 1]),
        ("0 < b <= `net $` < 4", [0, 0, 1]),
        ("job == 'x'", [1, 0, 0]),
        ('"x" != job', [0, 1, 0]),
        ("job == old", [0, 1, 0]),
        ("small <= 0.3 and flag == True", [1, 0, 1]),
        ("(b > 0) + flag", [2, 0, 2]),
    ],
)
def test_an_expression_means_what_it_says(text, expected):
    np.testing.assert_allclose(value_of(text), expected)


def random_expression(rng, depth):
    """Text that Python reads too, with no brackets that would settle the precedence."""
    if depth == 0:
        return rng.choice(["a", "b", "2.0", "0.5"])
    a, b = (random_expression(rng, rng.integers(depth)) for _ in range(2))
    return rng.choice(
        [f"{a} {rng.choice(list('+-*/'))} {b}"] * 4 + [f"-{a}", f"({a})", f"abs({a}) ** 2", f"min({a}, {b})"]
    )


def test_precedence_is_python_s():
    rng, row = np.random.default_rng(0), {"a": 1.75, "b": -0.3}
    for _ in range(300):
        a, b, c, d = (random_expression(rng, 4) for _ in range(4))
        for text in (a, f"{a} < {b} <= {c}", f"{a} > {b} or not {b} >= {c} and {c} != {d}"):
            try:
                expected = eval(text, {}, row)
            except ZeroDivisionError:
                continue
            assert value_of(text, pd.DataFrame([row])) == pytest.approx(float(expected)), text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("b / jbo", r"character 5 \('jbo'\): there is no column 'jbo'; did you mean 'job'\?"),
        ("lgo(a) + 1", r"character 1 .*no function 'lgo'; did you mean 'log'"),
        ("job == 'xx'", "character 5 .*no category 'xx'; did you mean 'x'"),
        ("a +", "at its end: a number, a column or a bracket should come here"),
        ("(a + b", "at its end: an operator or a closing bracket"),
        ("a = b", "character 3 .*write == in place of ="),
        ("net worth > 0", "character 5 .*backticks"),
        ("a / 'b'", "'b' is text.*backticks"),
        ("job > 1", "column 'job' holds text"),
        ("job", "gives text"),
        ("`net $ > 1", "quote is not closed"),
        ("abs(a, b)", "abs takes one argument"),
        ("__import__('os').system('true')", "no function '__import__'"),
        ("a.real", "an operator should come here"),
        ("(" * 21 + "a" + ")" * 21, "nests more than 20 deep"),
        ("0 < (" * 19 + "a" + ") < 1" * 19, "too many comparisons"),
        ("a" + " + a" * 250, "1,001 characters; the limit is 1,000"),
    ],
)
def test_an_error_names_the_derived_column_the_place_and_the_cause(text, message):
    with pytest.raises(ValueError, match=f"^The formula for 'small'.*{message}"):
        Changes({}, derived={"small": text}).allowed_moves(Table.of(X))


def test_expressions_at_the_limits_work():
    assert value_of("(" * 20 + "b" + ")" * 20).tolist() == [4, 0, 1]
    assert value_of("b" + "+b" * 499).tolist() == [2000, 0, 500]


@pytest.mark.sweep
def test_any_expression_or_file_gives_a_threat_or_a_clear_error():
    printed = subprocess.check_output([sys.executable, "-m", "engine.tests.threats.fuzz", "0", "1200"], cwd=HOME)
    outcomes = json.loads(printed)
    assert len(outcomes) == 4 and min(outcomes.values()) > 30

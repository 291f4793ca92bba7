"""The way that a formula is said to go as a column rises, against its values at random pairs of rows."""

import numpy as np
import pandas as pd

from treeproof import Changes
from treeproof.model.formulas.directions import trends
from treeproof.model.formulas.program import evaluate, flattened
from treeproof.tables.table import Table

UNARY = ["-({})", "abs({})", "log({})", "round({}, 1)", "finite({})", "fill({}, 2)", "({}) ** 2", "missing({})"]
BINARY = ["({}) + ({})", "({}) - ({})", "({}) * ({})", "({}) / ({})", "min({}, {})", "max({}, {})", "({}) < ({})"]


def formula(rng, depth):
    if not depth:
        return rng.choice(["a", "a", "b", "c", "2", "0.5"])
    shape = rng.choice(UNARY + 2 * BINARY)
    return shape.format(*(formula(rng, rng.integers(depth)) for _ in range(shape.count("{}"))))


@np.errstate(all="ignore")
def test_a_way_that_is_given_holds_for_every_pair():
    rng, n_moving = np.random.default_rng(0), 0
    table = Table.of(pd.DataFrame({"a": [1.0], "b": np.float32([1]), "c": [1.0], "d": [0.0]}))
    for _ in range(600):
        text, ends = formula(rng, 3), np.sort(rng.choice([-3, -1, 0, 0, 0.5, 1, 2, 4], (3, 2)))
        program, (place,) = flattened([Changes({}, {"d": text}).row_facts(table).derived[3]])
        low, high, way = trends(program, dict(enumerate(map(tuple, ends))), 0)[place]
        first, second = np.clip(rng.integers(-8, 9, (2, 3, 300)) / 2, ends[:, :1], ends[:, 1:])
        first[0], second[0] = np.sort([first[0], second[0]], axis=0)
        first[2, :30] = np.nan
        second[1:] = first[1:]
        before, after = (evaluate(program, rows, 300)[place] for rows in (first, second))
        assert not ((before < low) | (before > high)).any(), (text, ends)
        if way is not None:
            assert (np.isnan(before) == np.isnan(after)).all(), (text, ends)
            assert not (way * before > way * after if way else abs(before - after) > 0).any(), (text, ends)
        n_moving += bool(way)
    assert n_moving > 150

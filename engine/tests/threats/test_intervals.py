"""Interval arithmetic, forward and backward, against NumPy on every pair of some awkward floats."""

import numpy as np
import pytest

from treeproof._support.compiled import compiled
from treeproof.model.formulas import intervals, inverses, terms
from treeproof.model.formulas.intervals import hull, point
from treeproof.model.formulas.program import evaluate, flattened
from treeproof.tables.compiled_decimals import printed
from treeproof.tables.decimals import as_printed
from treeproof.tables.grids import FLOAT16, FLOAT32
from treeproof.threats.ties.layout import Variable, pack_ties

SIZES = [0, 5e-324, 1e-310, 1e-45, 1e-20, 0.1, 0.3, 0.5, 1, 1.5, 2, 3, 7, 88.8, 709.9, 1e9, 3e38, 1.7e308, np.inf]
EXACT = [*terms.UNARY, "add", "subtract", "multiply", "divide", "minimum", "maximum", *terms.TESTS, "fill", "cast"]
OTHERS = {
    "cast": lambda a, b, dtype: terms.cast(a, np.dtype(np.float32)),
    "printed": lambda a, b, dtype: terms.Term("printed", (a,), data=FLOAT32 if dtype == np.float32 else 0),
    "steps": lambda a, b, dtype: terms.steps(a, [-1, 0, 2], [3, np.nan, -np.inf, 0], 5),
}


@compiled()
def lost_points(op, knots, a, b, z, chosen):
    """How many results lie outside the bounds, how many chosen operands are ruled out, and whether one is left."""
    x = y = wanted = intervals.NOTHING
    for i in range(len(z)):
        x, y = hull(x, point(a[i])), hull(y, point(b[i]))
        wanted = hull(wanted, point(z[i])) if chosen[i] else wanted
    found = intervals.result(op, x, y, y, knots)
    left = inverses.operands(op, wanted, x, y, y, knots)
    outside = ruled_out = 0
    for i in range(len(z)):
        outside += not intervals.contains(found, point(z[i]))
        ruled_out += chosen[i] and not (
            intervals.contains(left[0], point(a[i])) and intervals.contains(left[1], point(b[i]))
        )
    return outside, ruled_out, intervals.is_single(found)


@pytest.mark.parametrize("dtype", [np.dtype("f8"), np.dtype("f4")], ids=str)
@pytest.mark.parametrize("name", [name for name in intervals.NAMES if name not in ("rough", "where")])
def test_no_value_is_lost_in_either_direction(name, dtype):
    rng, (a, b) = np.random.default_rng(0), (terms.column(j, dtype) for j in range(2))
    operands = (a, b) if name in (*terms.BINARY, *terms.TESTS[:3], "fill") else (a,)
    term = OTHERS[name](terms.column(0), b, dtype) if name in OTHERS else terms.call(name, *operands, dtype=dtype)
    ties = pack_ties([Variable(term.operands[0]), Variable(b)], [Variable(term)], np.zeros((2, 1)), 1)
    op, program = ties.operations[ties.variables[-1]["operation"]], flattened([term])[0]
    with np.errstate(over="ignore"):
        pool = np.array([*SIZES, *rng.lognormal(0, 2, 12)]).astype(dtype).astype(float)
    pool = np.concatenate([-np.sort(pool)[::-1], np.sort(pool)])
    for _ in range(400):
        sides = [pool[(first := rng.integers(len(pool))) : first + rng.choice([1, 1, 2, 5, 30])] for _ in range(2)]
        sides = [np.append(side, [np.nan] * (rng.random() < 0.15)) for side in sides]
        x, y = (grid.ravel() for grid in np.meshgrid(*sides)) if len(operands) > 1 else (sides[0], sides[0])
        z = np.array(evaluate(program, {0: x, 1: y}, len(x))[-1])
        chosen = np.arange(len(z)) == rng.integers(len(z)) if rng.random() < 0.6 else rng.random(len(z)) < 0.3
        outside, ruled_out, is_single = lost_points(op, ties.knots, x, y, z, chosen)
        assert not outside and not ruled_out, (sides, z, chosen)
        assert is_single or len(z) > 1 or name not in EXACT or z[0] == 0, sides


@compiled()
def all_printed(values, grid):
    return np.array([printed(x, grid) for x in values])


def test_compiled_code_prints_narrow_floats_as_numpy_does():
    rng = np.random.default_rng(0)
    singles = np.concatenate([10 ** rng.uniform(-12, 14, 20_000), 2.0 ** np.arange(-40, 45), np.arange(999) / -10])
    halves = np.arange(1, 31_744).astype(np.uint16).view(np.float16)
    for values, grid in ((singles.astype(np.float32).astype(float), FLOAT32), (halves.astype(float), FLOAT16)):
        assert (all_printed(values, grid) == as_printed(values, grid)).all()

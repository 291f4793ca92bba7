"""`Changes` in which column c follows from a and b. All that they allow is listed here anew, in exact decimals."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from engine.tests.campaign.oracle import Attacker, listed
from engine.tests.campaign.tables import pick
from treeproof import Changes


def _finite(x):
    return np.where(np.isinf(x), np.nan, x)


# Each as the threat writes it, and as its user's own code does. The first three keep whole numbers whole.
FORMULAS = {
    "{a} - {b}": lambda a, b: a - b,
    "max({a}, {b})": np.maximum,
    "abs({a}) * {b}": lambda a, b: abs(a) * b,
    "{a} * 0.1 + {b}": lambda a, b: a * 0.1 + b,
    "round({a} / ({b} + 0.125), 1)": lambda a, b: np.round(a / (b + 0.125), 1),
    "finite({a} / {b})": lambda a, b: _finite(a / b),
    "fill(finite({b} / {a}), 0)": lambda a, b: np.nan_to_num(_finite(b / a)),
    "{a} / {b}": lambda a, b: a / b,
}


def with_formula(rng, columns, is_frame):
    """The columns with small numbers in a and b, a column c that can hold what follows from them, and the formula."""
    by_name, has_category = {c.name: c for c in columns}, len(columns) > 3
    shared = "f8" if has_category else pick(rng, ["f8", "f4", "i8"])
    for name in "ab":
        dtype = np.dtype(pick(rng, ["f8", "f4", "i8", "i2"]) if is_frame else shared)
        step = pick(rng, [0.1, 0.25]) if dtype.kind == "f" else 1
        levels = np.round(step * np.arange(-2, 7), 2).astype(dtype)
        has_gaps = by_name[name].has_gaps and dtype.kind == "f"
        by_name[name] = replace(by_name[name], dtype=dtype, levels=levels, has_gaps=has_gaps)
    formula = pick(rng, list(FORMULAS)[: None if is_frame or shared != "i8" else 3])
    a, b = np.meshgrid(by_name["a"].levels, by_name["b"].levels)
    values = FORMULAS[formula](a.ravel(), b.ravel())
    levels = np.sort(values[np.isfinite(values)])[np.linspace(0, np.isfinite(values).sum() - 1, 9).astype(int)]
    style = by_name["c"].style if values.dtype.kind == "f" else "plain"
    by_name["c"] = replace(
        by_name["c"], dtype=values.dtype, levels=levels, has_gaps=values.dtype.kind == "f", style=style
    )
    return list(by_name.values()), formula


def followed(cells, formula):
    """The cells, with c worked out from a and b."""
    a, b = (
        np.where(gaps, np.nan, values).astype(values.dtype) if gaps.any() else values
        for values, gaps in map(cells.get, "ab")
    )
    c = FORMULAS[formula](a, b) + 0
    return cells | {"c": (np.where(np.isnan(c), 0, c).astype(c.dtype), np.isnan(c))}


def behind_its_formula(model, formula, X):
    """The model in a Pipeline whose own step works out c, whatever the table holds there."""

    def step(X):
        X = X.copy()
        if isinstance(X, pd.DataFrame):
            X["c"] = FORMULAS[formula](X["a"].to_numpy(), X["b"].to_numpy())
        else:
            X[:, 2] = FORMULAS[formula](X[:, 0], X[:, 1])
        return X

    pipeline = make_pipeline(FunctionTransformer(step).fit(X), model.fitted)
    return model._replace(fitted=pipeline, predict=lambda Z: model.predict(step(Z)))


def draw_changes(rng, columns, names, formula):
    """Without a formula, c stays as it is."""
    by_name, entries, options, prices = {c.name: c for c in columns}, {}, {}, {}
    for name in pick(rng, ["a", "b", "ab", "ab"]):
        step = Decimal(str(by_name[name].levels[3]))
        down, up = pick(rng, [(1, 0), (0, 2), (1, 1), (2, 1)])
        prices[name] = pick(rng, [(1, 0), (0, 1), (1, 0.5)]), float(step)  # once, and for each step
        entries[name] = {"down": float(down * step), "up": float(up * step), "step": float(step)}
        entries[name] |= {"cost": prices[name][0][0], "unit_cost": float(Decimal(str(prices[name][0][1])) / step)}
        options[name] = _stepped(step, [0, *range(-down, 0), *range(1, up + 1)])
    if "k" in by_name and rng.random() < 0.6:
        targets = rng.permutation(by_name["k"].levels)[:2]
        entries["k"], options["k"] = (
            {"to": targets.tolist(), "if_missing": targets.tolist(), "cost": 2},
            listed(targets),
        )
    budget, cap, is_ordered = pick(rng, [None, 2, 3]), pick(rng, [None, None, 1, 2]), rng.random() < 0.2

    def cost(before, after):
        spent, count = np.zeros((2, len(before["a"])))
        for name, ((once, each), step) in prices.items():
            tried = options[name](before[name])
            steps = np.rint(abs(after[name].astype(float) - before[name]) / step)
            spent += np.where((tried == after[name][:, None]).any(axis=1), (steps > 0) * once + steps * each, np.inf)
            count += steps > 0
        if "k" in entries:
            spent += np.where(after["k changed"], np.where(np.isin(after["k"], targets), 2, np.inf), 0)
            count += after["k changed"]
        breaks = is_ordered & (count > 0) & (after["gaps"]["a"] | ~(after["a"] <= by_name["a"].levels[6]))
        return np.where(breaks | (spent > (budget or np.inf)) | (count > (cap or np.inf)), np.inf, spent)

    quoted = {name: f"`{names[name]}`" for name in "ab"}
    threat = Changes(
        {names[name]: entry for name, entry in entries.items()},
        derived=formula and {names["c"]: formula.format(**quoted)},
        require=[f"{quoted['a']} <= {by_name['a'].levels[6]!s}"] * is_ordered,
        max_changes=cap,
        budget=budget,
    )
    return Attacker(threat, options, cost, lambda cells: followed(cells, formula) if formula else cells)


def _as_added(value):
    """A threat adds to 14 digits, so a float64 within four spacings of such a decimal counts as that."""
    short = f"{value:.14g}"
    is_next = isinstance(value, float) and abs(float(short) - value) <= 4 * abs(np.spacing(value))
    return Decimal(short if is_next else str(value))


def _stepped(step, counts):
    def options(own):
        sums = [[float(_as_added(value) + count * step) if count else value for count in counts] for value in own]
        return np.array(sums).astype(own.dtype)

    return options

"""Random `Changes`, and all that they allow, listed in exact fractions by code that shares nothing with the threat."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pandas as pd

JOBS = ["fixed", "free", "none", "part"]
# Each formula as the threat writes it, and as NumPy works it out. They can divide by zero.
DERIVED = {
    "ratio": ("debt / income", lambda t: t["debt"] / t["income"]),
    "high": ("ratio > 0.5 or late >= 2", lambda t: (t["ratio"] > 0.5) | (t["late"] >= 2)),
}
CONDITIONS = {
    "late <= paid": lambda t: t["late"] <= t["paid"],
    "0 <= debt + late < 4": lambda t: (t["debt"] + t["late"] >= 0) & (t["debt"] + t["late"] < 4),
    "not (job == 'none' and income > 2)": lambda t: ~((t["job"] == "none") & (t["income"] > 2)),
    "abs(ratio) <= 2 or missing(ratio)": lambda t: (abs(t["ratio"]) <= 2) | np.isnan(t["ratio"]),
    "max(paid, late) / min(paid, 2) >= 1": lambda t: np.maximum(t["paid"], t["late"]) / np.minimum(t["paid"], 2) >= 1,
    "log(paid + 1) > 0.5": lambda t: np.log(t["paid"] + 1.0) > 0.5,
}


def applicants(seed, classes=2, blanks=False, infinities=False, rows=120):
    """Numbers in tenths, of both signs and often 0. `rate` is float32, and `ratio` and `high` are derived."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.choice([-2, -1, -0.5, 0, 0.3, 0.5, 1, 1.5, 2, 3], rows),
            "debt": rng.integers(-3, 9, rows) * 3 / 10,
            "rate": (rng.integers(-5, 6, rows) / 10).astype(np.float32),
            "late": rng.integers(0, 4, rows),
            "paid": rng.integers(0, 6, rows),
            "job": pd.Categorical(rng.choice(JOBS, rows), JOBS),
        }
    )
    score = (
        X.income - X.debt * 0.7 + 2 * X.rate - X.late / 2 + X.paid / 3 + (X.job == "fixed") + rng.normal(0, 0.7, rows)
    )
    if not infinities:
        X.loc[X.income == 0, "income"] = 0.2
    for name in ("income", "rate", "job") if blanks else ():
        X.loc[rng.random(rows) < 0.12, name] = np.nan
    for name, (_, formula) in DERIVED.items():
        X[name] = formula(X)
    return X, pd.qcut(score, classes, labels=False).to_numpy()


def random_arguments(rng):
    """The arguments of a threat. Costs are small decimals, so that sums often land exactly on the budget."""

    def pick(*options):
        return options[rng.integers(len(options))]

    def number(steps, amounts, ends):
        keys = {"up": pick(0, *amounts), "down": pick(0, *amounts), "step": pick(*steps)}
        keys |= {"min": pick(None, None, ends[0]), "max": pick(None, None, ends[1])}
        keys |= {"to": pick(None, None, None, [ends[0]], [0, ends[1] + 1]), "if_missing": pick(None, list(ends))}
        return keys | {"cost": pick(None, 0, 0.1, 1, 2), "unit_cost": pick(None, None, 0, 0.1, 1, 2)}

    changes = {
        "income": number([0.5, 1], [1, 1.5, "50%", "100%"], (0, 2)),
        "debt": number([0.3, 0.2], [0.6, 0.3, "50%"], (0, 1)),
        "rate": number([0.1, 0.2], [0.3, 0.2, "100%"], (-0.2, 0.2)),
        "late": number([None, 1, 2], [1, 2, "50%"], (1, 2)),
        "paid": number([None, 2], [1, 2.5], (1, 4)),
        "job": {
            "to": pick(["fixed"], ["none", "part"]),
            "if_missing": pick(None, ["free"]),
            "cost": pick(None, 0, 0.2),
        },
    }
    kept = rng.permutation(list(changes))[: rng.integers(2, 7)].tolist()
    return {
        "changes": {name: {k: v for k, v in changes[name].items() if v is not None} for name in kept},
        "derived": {name: DERIVED[name][0] for name in pick([], ["ratio"], ["high", "ratio"], ["high"])},
        "require": rng.permutation(list(CONDITIONS))[: pick(0, 0, 1, 1, 2)].tolist(),
        "max_changes": pick(None, None, 1, 2, 2, 3),
        "budget": pick(None, None, 0.3, 1, 1.2, 2, 3),
    }


def exact(number):
    return Fraction(str(number))


def options(own, keys):
    """Each value that one cell may take, with its cost."""
    fixed, per_unit = exact(keys.get("cost", 0 if "unit_cost" in keys else 1)), exact(keys.get("unit_cost", 0))
    if "step" not in keys and "up" not in keys:  # categories
        listed = keys.get("if_missing" if pd.isna(own) else "to", [])
        return [(own, 0)] + [(value, fixed) for value in listed if value != own]
    step = exact(keys.get("step", 1))
    if pd.isna(own):
        low, high = map(exact, keys.get("if_missing", (1, 0)))
        found = {low + k * step: fixed for k in range(math.floor((high - low) / step) + 1)}
    else:
        x = exact(own)
        down, up = (
            abs(x) * exact(r[:-1]) / 100 if isinstance(r, str) else exact(r) for r in (keys["down"], keys["up"])
        )
        values = {x + k * step for k in range(-math.floor(down / step), math.floor(up / step) + 1)}
        found = {v: fixed + per_unit * abs(v - x) for v in values.union(map(exact, keys.get("to", []))) - {x}}
    least, most = (exact(keys.get(key, default)) for key, default in (("min", -99), ("max", 99)))
    return [(own, 0)] + [(float(value), cost) for value, cost in found.items() if least <= value <= most]


def reachable(X, arguments):
    """Every row that each row can become, itself first. Gives them with the position of their row, and their cost."""
    changes, cap, budget = arguments["changes"], arguments["max_changes"], arguments["budget"]
    owners, cells, costs = [], [], []
    for i in range(len(X)):
        for picks in itertools.product(*(enumerate(options(X[n].iloc[i], keys)) for n, keys in changes.items())):
            if cap is None or sum(k > 0 for k, _ in picks) <= cap:
                cost = sum(price for _, (_, price) in picks)
                if budget is None or cost <= exact(budget):
                    owners.append(i)
                    cells.append([value for _, (value, _) in picks])
                    costs.append(float(cost))
    before = X.iloc[owners].reset_index(drop=True)
    after = before.assign(**pd.DataFrame(cells, columns=list(changes)).astype(X.dtypes[list(changes)].to_dict()))
    with np.errstate(all="ignore"):
        for name in (name for name in DERIVED if name in arguments["derived"]):
            after[name] = DERIVED[name][1](after)
        is_possible = np.all([np.ones(len(after))] + [CONDITIONS[text](after) for text in arguments["require"]], axis=0)
    kept = np.asarray(is_possible | (np.diff(owners, prepend=-1) > 0))
    return np.array(owners)[kept], after[kept].reset_index(drop=True), np.array(costs)[kept]


def position_among(owners, points, examples):
    """Where each row's example is among its points. It fails if one is not there."""
    mine = examples.iloc[owners].reset_index(drop=True)
    hits = np.flatnonzero(((points == mine) | (points.isna() & mine.isna())).all(axis=1))
    assert owners[hits].tolist() == list(range(len(examples))), examples.drop(examples.index[owners[hits]])
    return hits

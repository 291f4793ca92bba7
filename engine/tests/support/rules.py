"""Rules for tests, and an interpreter of them that tries every sequence of applications."""

import numpy as np
import pandas as pd

from treeproof import Rules

COLOURS = ["blue", "green", "red"]


def rule(column, when=None, cap=None, cost=1, **params):
    params = params | {"cost": cost} | ({} if cap is None else {"max-budget": cap})
    return {"actions": {"name": f"perturb_{column}", "params": params}} | ({"conditions": when} if when else {})


def where(name, operator, value, **more):
    return {"name": name, "operator": operator, "value": value, **more}


def small_table(rng, rows=6):
    X = pd.DataFrame(
        {
            "n": rng.integers(-2, 3, rows),
            "x": rng.integers(-4, 5, rows) / 4,
            "colour": pd.Categorical(rng.choice(COLOURS, rows), COLOURS),
            "flag": rng.random(rows) < 0.5,
        }
    )
    X.loc[rng.random(rows) < 0.15, "x"] = np.nan
    X.loc[rng.random(rows) < 0.15, "colour"] = np.nan
    return X


def random_rules(rng):
    values = {"n": [-1, 0, 2], "x": [-0.5, 0.0, 0.75], "colour": COLOURS, "flag": [False, True]}

    def pick(options):
        return options[rng.integers(len(options))]

    def condition(depth=0):
        if depth < 2 and rng.random() < 0.3:
            return {pick(["all", "any"]): [condition(depth + 1) for _ in range(rng.integers(1, 4))]}
        name = pick(list(values))
        test = pick(["equal_to", "not_equal_to", "is_in", "greater_than", "less_than"][: 5 - 2 * (len(name) > 1)])
        return where(name, test, values[name][:2] if test == "is_in" else pick(values[name]))

    def one():
        name, when, cap = (
            pick(list(values)),
            condition() if rng.random() < 0.7 else None,
            pick([None, 1, 2, 3]),
        )
        if len(name) > 1 or rng.random() < 0.2:
            return rule(name, when, cap, pick([0, 1, 2]), value=pick(values[name]))
        return rule(name, when, cap, pick([1, 1.5, 2]), increment=pick([-1, 1, 2]) / (1 if name == "n" else 4))

    return Rules([one() for _ in range(rng.integers(1, 6))], pick([0, 2, 3.5, 5]))


def holds(condition, row):
    if "all" in condition:
        return all(holds(part, row) for part in condition["all"])
    if "any" in condition:
        return any(holds(part, row) for part in condition["any"])
    x, value = row[condition["name"]], condition["value"]
    tests = {
        "equal_to": lambda: x == value,
        "not_equal_to": lambda: x != value,
        "greater_than": lambda: x > value,
        "less_than": lambda: x < value,
        "is_in": lambda: x in value,
    }
    return x is not None and tests[condition["operator"]]()


def interpret(threat, row):
    """Every row that can be reached, with its least cost."""
    seen, todo = set(), [(tuple(row.values()), (0,) * len(threat.rules))]
    while todo:
        values, spent = state = todo.pop()
        if state in seen:
            continue
        seen.add(state)
        now = dict(zip(row, values, strict=True))
        for r, entry in enumerate(threat.rules):
            name, params = entry["actions"]["name"].removeprefix("perturb_"), entry["actions"]["params"]
            after = tuple(s + params["cost"] * (k == r) for k, s in enumerate(spent))
            if sum(after) > threat.budget or after[r] > params.get("max-budget", np.inf):
                continue
            if holds(entry.get("conditions", {"all": []}), now) and ("value" in params or now[name] is not None):
                new = params["value"] if "value" in params else now[name] + params["increment"]
                todo.append((tuple((now | {name: new}).values()), after))
    return {values: cost for cost, values in sorted(((sum(s), v) for v, s in seen), key=lambda p: -p[0])}


def records(X):
    return X.astype(object).where(X.notna(), None).to_dict("records")


def slow_rules():
    """Rules that take seconds to expand for a row whose column 0 is positive, and no time for any other."""
    never = where(0, "is_in", list(range(-3000, -1000)))
    idle = [rule(0, never, increment=k + 2) for k in range(10)]
    return Rules([rule(0, where(0, "greater_than", 0), increment=1), *idle], 90_000)


RULES = Rules(
    [
        rule("a", increment=0.05, cost=0.25, cap=2),
        rule("a", where("n", "greater_than", 0), increment=-0.25),
        rule("b", increment=-0.2, cap=2),
        rule("n", increment=1, cost=1.5),
        *(rule("colour", where("colour", "not_equal_to", "white"), value=colour) for colour in COLOURS),
    ],
    budget=3,
)


def owners(listed):
    return np.repeat(np.arange(len(listed.sizes)), listed.sizes)

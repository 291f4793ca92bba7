"""Brute force that shares no code with the search: try every cell with the model's own predict."""

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd

from treeproof import as_ensemble


def candidates(model, X):
    """For each numeric column, the values of its dtype on both sides of every threshold."""
    ensemble = as_ensemble(model, X)
    nodes, values = ensemble.trees.nodes, {}
    for j, name in enumerate(X):
        if X[name].dtype.kind == "i":
            values[name] = np.arange(-6, 8)
        elif X[name].dtype.kind == "f":
            cuts = nodes["threshold"][(nodes["feature"] == j) & (abs(nodes["threshold"]) < 1e30)]
            near = np.unique(cuts).astype(X[name].dtype)
            far = X[name].dtype.type(np.inf)
            values[name] = np.unique([near, np.nextafter(near, far), np.nextafter(near, -far)])
    return values


def grid(X, options):
    """Every combination of the columns' options, typed like X."""
    return pd.DataFrame(itertools.product(*options.values()), columns=list(options)).astype(X.dtypes)


def around(X, i, values):
    return {name: [X[name].iloc[i], *(values.get(name, ()) if pd.notna(X[name].iloc[i]) else ())] for name in X}


def distances(points, row, norm, scale):
    moves = np.column_stack([abs(points[n].astype(float) - float(row[n])) / scale[n] for n in scale])
    return np.linalg.norm(np.nan_to_num(moves), np.inf if norm == "inf" else norm, axis=1)


def nearest(model, X, scale, predict=None):
    """In each norm, each row's distance to the nearest point that gets another label."""
    values, predict = candidates(model, X), predict or model.predict
    found = {norm: [] for norm in ("inf", 2, 1, 0)}
    for i in range(len(X)):
        points = grid(X, around(X, i, values))
        labels = np.ravel(predict(points))
        for norm, least in found.items():
            least.append(distances(points, points.iloc[0], norm, scale)[labels != labels[0]].min(initial=np.inf))
    return {norm: np.array(least) for norm, least in found.items()}


def lipschitz(model, X, radii):
    values, found = candidates(model, X), []
    for i in range(len(X)):
        points = grid(X, around(X, i, values))
        chance = model.predict_proba(points)[:, 1].astype(float)
        distance = distances(points, points.iloc[0], "inf", dict.fromkeys(values, 1))
        jump = 2 * abs(chance - chance[0])
        ratio = np.where(jump > 1e-12, jump, 0) / np.maximum(distance, np.finfo(float).tiny)
        found.append([ratio[distance <= radius].max() for radius in radii])
    return np.array(found)


def random_rules(rng, categories):
    """Each is (column read, operator, operand, column moved, step or category, cost, most to spend)."""
    rules = []
    for _ in range(4):
        moved, cost = rng.choice(["a", "n", "colour"] if categories else ["a", "n"]), int(rng.integers(1, 3))
        step = {
            "a": rng.choice([-0.5, 0.25]),
            "n": rng.choice([-1, 2]),
            "colour": rng.choice(["red", "green"]),
        }
        test = (
            str(rng.choice(["a", "b", "n"])),
            str(rng.choice(["greater_than", "less_than"])),
            rng.normal(0, 0.7),
        )
        rules.append((*test, str(moved), step[moved].item(), cost, cost * int(rng.integers(1, 4))))
    return rules


def as_written(rule):
    read, operator, operand, moved, step, cost, most = rule
    params = {"value" if moved == "colour" else "increment": step, "cost": cost, "max-budget": most}
    return {
        "conditions": {"name": read, "operator": operator, "value": operand},
        "actions": {"name": f"perturb_{moved}", "params": params},
    }


def breaks_by_rules(model, X, y, rules, budget):
    def reachable(row, spent):
        yield row
        for r, (read, operator, operand, moved, step, cost, most) in enumerate(rules):
            holds = row[read] > operand if operator == "greater_than" else row[read] < operand
            if holds and spent[r] + cost <= most and sum(spent) + cost <= budget:
                after = row | {moved: step if moved == "colour" else row[moved] + Fraction(step)}
                yield from reachable(after, [*spent[:r], spent[r] + cost, *spent[r + 1 :]])

    # Fractions, so that steps that cancel lead back to the very same number.
    rows = [row | ({"a": Fraction(row["a"])} if pd.notna(row["a"]) else {}) for row in X.to_dict("records")]
    frames = (pd.DataFrame(reachable(row, [0] * len(rules))).astype(X.dtypes) for row in rows)
    return np.array([(model.predict(frame) != label).any() for frame, label in zip(frames, y, strict=True)])


def breaks_in_box(model, X, y, ranges):
    values, found = candidates(model, X), []
    for i in range(len(X)):
        options = {name: [X[name].iloc[i]] for name in X}
        for name, entry in ranges.items():
            x = options[name][0]
            if name in values:
                options[name] += [v for v in values[name] if float(x) + entry[0] <= float(v) <= float(x) + entry[1]]
            else:
                options[name] += entry
        found.append((model.predict(grid(X, options)) != y[i]).any())
    return np.array(found)


def on_thresholds(model, X, seed):
    """X with a third of its numbers moved onto a threshold, or a step beside one."""
    rng, X = np.random.default_rng(seed), X.copy()
    for name, values in candidates(model, X).items():
        if len(values) and X[name].dtype.kind == "f":
            X[name] = X[name].mask(rng.random(len(X)) < 1 / 3, rng.choice(values, len(X)))
    return X

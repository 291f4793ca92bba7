"""What a threat allows, written out anew, and every such point put to the model's own predict."""

from typing import Any, NamedTuple

import numpy as np

from engine.tests.campaign.tables import pick
from treeproof import Ball, Box, Rules


class Attacker(NamedTuple):
    threat: Any
    options: dict  # for each column that moves: from the rows' values to (rows, k) values to try
    cost: Any  # from the cells before and after to what that change costs, or infinity if it is not allowed
    follow: Any = None  # from some cells to the same, with column c worked out from the others


def _step(column):
    return float(column.levels[1]) - float(column.levels[0])


def _move(before, after):
    """Integers are subtracted as integers, since floats would round the large ones."""
    wide = np.float64 if before.dtype.kind == "f" else np.int64
    return (after.astype(wide) - before.astype(wide)).astype(float)


def _within(before, after, down, up):
    if before.dtype.kind == "f":
        return (before.astype(float) + down <= after.astype(float)) & (after.astype(float) <= before.astype(float) + up)
    return (down <= _move(before, after)) & (_move(before, after) <= up)


def landmarks(column):
    """Every whole number near the training values. For floats, all places where a split can lie, and those between.

    The libraries cut on a training value or halfway between two. Only extremely randomised trees cut elsewhere.
    """
    if column.dtype.kind != "f":
        info, first, last = np.iinfo(column.dtype), int(column.levels[0]), int(column.levels[-1])
        return np.arange(max(first - 2, info.min), min(last + 2, info.max) + 1).astype(column.dtype)
    return np.unique((float(column.levels[4]) + _step(column) / 4 * np.arange(-19, 20)).astype(column.dtype))


def beside(values, rng):
    """Some floats moved by one step of their own dtype, or of float32, to either side."""
    if values.dtype.kind != "f":
        return values
    narrow = values.astype(pick(rng, [values.dtype, np.float32]) if values.dtype == float else values.dtype)
    stepped = np.nextafter(narrow, rng.choice([-np.inf, np.inf], len(values)).astype(narrow.dtype))
    return np.where(rng.random(len(values)) < 0.3, stepped, values).astype(values.dtype)


def _numbers(column, down, up):
    def options(own):
        tried = np.tile(landmarks(column), (len(own), 1))
        if column.dtype.kind != "f" or not np.isfinite([down, up]).all():
            return np.column_stack([own, tried])
        ends = np.add.outer(own.astype(float), [down, up]).astype(column.dtype)
        inner = np.nextafter(ends, own[:, None])  # in case the dtype rounded an end outward
        return np.column_stack([own, tried, ends, inner])

    return options


def listed(categories):
    return lambda own: np.column_stack([own, np.tile(categories, (len(own), 1))])


def draw_attacker(rng, columns, names):
    """`names` has what the user's table calls each column."""
    numbers = [c for c in columns if not c.is_category]
    moving = [numbers[j] for j in rng.permutation(3)[: rng.integers(1, 3)]]
    category = next((c for c in columns if c.is_category and rng.random() < 0.7), None)
    return pick(rng, [_box, _box, _ball, _ball, _rules])(rng, columns, moving, category, names)


def _box(rng, columns, moving, category, names):
    ranges = {c.name: tuple(_step(c) * way * pick(rng, [0, 0.5, 1, 1.3, 2]) for way in (-1, 1)) for c in moving}
    options = {c.name: _numbers(c, *ranges[c.name]) for c in moving}
    entries = {names[name]: ends for name, ends in ranges.items()}
    if category:
        targets = rng.permutation(category.levels)[:2]
        # Two numbers in ascending order could be offsets.
        options["k"], entries[names["k"]] = listed(targets), sorted(targets.tolist(), reverse=True)

    def cost(before, after):
        fits = np.all([_within(before[name], after[name], *ends) for name, ends in ranges.items()], axis=0)
        moves = {name: _move(before[name], after[name]) for name in ranges}
        shares = [np.nan_to_num(move / np.where(move < 0, *ranges[name]), posinf=0) for name, move in moves.items()]
        if category:
            fits &= ~after["k changed"] | np.isin(after["k"], targets)
            shares.append(1.0 * after["k changed"])
        return np.where(fits, np.max(shares, axis=0).clip(0, 1), np.inf)

    return Attacker(Box(entries), options, cost)


def _ball(rng, columns, moving, category, names):
    norm = pick(rng, ["inf", "inf", 2, 1, 0])
    radius, units = 1 if norm == 0 else pick(rng, [0.5, 1, 1.3, 2]), {c.name: _step(c) for c in moving}
    reach = {name: np.inf if norm == 0 else radius * unit for name, unit in units.items()}

    def cost(before, after):
        moves = np.array([_move(before[name], after[name]) / unit for name, unit in units.items()])
        fits = np.all([_within(before[name], after[name], -far, far) for name, far in reach.items()], axis=0)
        distance = np.linalg.norm(moves, np.inf if norm == "inf" else norm, axis=0)
        return np.where(fits & (norm == "inf" or distance <= radius * (1 + 2e-12)), distance, np.inf)

    threat = Ball(radius, norm, {names[c.name]: units.get(c.name, 0) for c in columns})
    return Attacker(threat, {c.name: _numbers(c, -reach[c.name], reach[c.name]) for c in moving}, cost)


def _rules(rng, columns, moving, category, names):
    budget = int(rng.integers(1, 4))
    steps = {c.name: (_step(c) if c.dtype.kind == "f" else 1) * pick(rng, [-1, 1]) for c in moving}
    actions = {name: {"increment": step} for name, step in steps.items()}

    def stepped(name):
        def options(own):
            wide = own.astype(np.float64 if own.dtype.kind == "f" else np.int64)
            return (wide[:, None] + steps[name] * np.arange(budget + 1)).astype(own.dtype)

        return options

    options = {name: stepped(name) for name in steps}
    if category:
        target = rng.permutation(category.levels)[:1]
        options["k"], actions["k"] = listed(target), {"value": target.tolist()[0]}

    def cost(before, after):
        spent = np.where(after["k changed"], np.where(after["k"] == target[0], 1, np.inf), 0) if category else 0
        for name, step in steps.items():
            hits = (options[name](before[name]) == after[name][:, None]) & (
                _move(before[name], after[name]) * step >= 0
            )[:, None]
            spent = spent + np.where(hits.any(axis=1), hits.argmax(axis=1), np.inf)
        return np.where(spent <= budget, spent, np.inf)

    rules = [{"actions": {"name": f"perturb_{names[n]}", "params": {**a, "cost": 1}}} for n, a in actions.items()]
    return Attacker(Rules(rules, budget), options, cost)


def is_allowed(attacker, before, after):
    return np.isfinite(cost_of(attacker, before, after))


def cost_of(attacker, before, after):
    """Only the attacker's columns change, a missing number stays, and the change is within the threat."""
    changed = {n: (after[n][1] != gaps) | (~gaps & (after[n][0] != values)) for n, (values, gaps) in before.items()}
    fine = np.ones(len(next(iter(changed.values()))), bool)
    for name in before:
        if name == "c" and attacker.follow:
            values, gaps = attacker.follow(after)["c"]
            fine &= (after["c"][1] == gaps) & (gaps | (after["c"][0] == values))
        elif name not in attacker.options:
            fine &= ~changed[name]
        else:
            fine &= ~changed[name] | (~after[name][1] & (name == "k" or ~before[name][1]))
    old = {name: values for name, (values, _) in before.items()}
    new = {name: np.where(changed[name], after[name][0], old[name]) for name in before}
    more = {"k changed": changed.get("k"), "gaps": {name: gaps for name, (_, gaps) in after.items()}}
    return np.where(fine, attacker.cost(old, new | more), np.inf)


def reachable(attacker, cells):
    """The allowed points of every row, with the row that each belongs to."""
    owner = np.arange(len(cells["a"][0]))
    points = dict(cells)
    for name, options in attacker.options.items():
        tried = options(cells[name][0])[owner]
        at, which = np.indices(tried.shape).reshape(2, -1)
        owner, points = owner[at], {n: (values[at], gaps[at]) for n, (values, gaps) in points.items()}
        points[name] = tried.ravel(), points[name][1] & (which == 0)
        if not attacker.follow:  # a condition can be broken after one change, and hold again after the next
            owner, points = _allowed(attacker, cells, owner, points)
    return _allowed(attacker, cells, owner, attacker.follow(points)) if attacker.follow else (owner, points)


def _allowed(attacker, cells, owner, points):
    keep = is_allowed(attacker, {n: (values[owner], gaps[owner]) for n, (values, gaps) in cells.items()}, points)
    return owner[keep], {n: (values[keep], gaps[keep]) for n, (values, gaps) in points.items()}

"""One random model on seven columns, where a budget has to be shared out, against every point that there is.

The columns hold the whole numbers 0 to 3, so no other value can get another answer than one of those does.
"""

import itertools
from collections import Counter

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn import ensemble

from engine.tests.campaign.tables import pick
from engine.tests.support.methods import lagrangian_only
from engine.tests.support.rules import rule
from treeproof import Ball, Box, Rules, as_ensemble, attacks, min_distance, verify

NAMES, LEVELS, NORMS = list("abcdefg"), 4, ("inf", 2, 1, 0)
GRID = np.array(list(itertools.product(range(LEVELS), repeat=len(NAMES))))


def draw_model(rng, seed):
    """A model, and whether it reads the last column as categories. Even numbers of trees make votes tie."""
    trees, depth = int(rng.integers(3, 13)) * 2, int(rng.integers(2, 7))
    forest = {"min_samples_leaf": pick(rng, [1, 1, 3]), "random_state": seed}
    return [
        (ensemble.RandomForestClassifier(trees, **forest), False),
        (ensemble.ExtraTreesClassifier(trees, **forest), False),
        (ensemble.GradientBoostingClassifier(n_estimators=trees, max_depth=depth, random_state=seed), False),
        (ensemble.AdaBoostClassifier(n_estimators=trees, random_state=seed), False),
        (xgboost.XGBClassifier(n_estimators=trees, max_depth=depth, enable_categorical=True, n_jobs=1), True),
        (
            lightgbm.LGBMClassifier(
                n_estimators=trees, min_child_samples=3, min_data_per_group=1, verbose=-1, n_jobs=1
            ),
            True,
        ),
    ][seed % 6]


def run_wide_trial(seed, n_rows):
    """Counts the answers that were compared. A wrong one is an AssertionError."""
    rng = np.random.default_rng(seed)
    model, has_category = draw_model(rng, seed)

    def table(points):
        frame = pd.DataFrame(points, columns=NAMES)
        return frame.astype({"g": pd.CategoricalDtype(range(LEVELS))}) if has_category else frame

    training = GRID[rng.integers(len(GRID), size=200)]
    training = np.vstack([training, training[: pick(rng, [0, 6, 40])]])  # repeated rows give leaves that split votes
    effects, n_classes = rng.normal(size=(len(NAMES), LEVELS)).cumsum(axis=1), pick(rng, [2, 2, 3])
    score = effects[np.arange(len(NAMES)), training].sum(axis=1) + rng.normal(0, 1.5, len(training))
    model.fit(table(training), score.argsort().argsort() * n_classes // len(training))
    cutoff = pick(rng, [None, None, 0.25, 0.5]) if n_classes == 2 else None
    answers = model.predict(table(GRID)) if cutoff is None else model.predict_proba(table(GRID))[:, 1] >= cutoff
    answers = answers.astype(int)

    rows = rng.integers(len(GRID), size=n_rows)
    X, y, steps = table(GRID[rows]), answers[rows], GRID - GRID[rows, None]  # (rows, points, columns)
    given, wins, counts = as_ensemble(model, X, cutoff=cutoff), answers != y[:, None], Counter()
    about, limits = f"wide seed {seed}: {model!r}", {"timeout": None, "n_jobs": 1}

    def check_verdicts(threat, allowed):
        breaks = (wins & allowed).any(axis=1)
        for is_on in (True, False):
            with lagrangian_only(is_on):
                verdict = verify(given, X, y, threat, **limits).verdict
            assert not (breaks & (verdict == "robust")).any(), f"A false proof at {about} under {threat}"
            assert not (~breaks & (verdict == "vulnerable")).any(), f"A false witness at {about} under {threat}"
            counts.update(verdict.tolist())
        found = attacks.LocalSearch(threat=threat, n_jobs=1).run(given, X, y)
        at = found.examples.to_numpy(int).clip(0, LEVELS - 1) @ LEVELS ** np.arange(len(NAMES))[::-1]
        assert (wins & allowed)[np.arange(n_rows), at][found.success].all(), f"A false attack at {about} under {threat}"
        counts.update({"to be found": int(breaks.sum()), "found locally": int(found.success.sum())})

    units = rng.choice([0.5, 1, 1.3, 2], len(NAMES))
    stays = steps[..., -1] == 0 if has_category else True  # a ball moves no category
    for norm in NORMS:
        distance = np.where(stays, np.linalg.norm(steps / units, np.inf if norm == "inf" else norm, axis=2), np.inf)
        true = np.where(wins, distance, np.inf).min(axis=1)
        for is_on, max_nodes in ((True, None), (False, None), (True, 30), (False, 3)):
            with lagrangian_only(is_on):
                found = min_distance(given, X, norm, scale=units, max_nodes=max_nodes, **limits)
            assert (found.lower <= true * (1 + 1e-9)).all(), f"A false lower bound at {about} in the norm {norm}"
            assert (found.upper >= true * (1 - 1e-9)).all(), f"A false upper bound at {about} in the norm {norm}"
            if max_nodes is None:
                counts.update({"distances": n_rows, "exact": int((found.lower == found.upper).sum())})
        radius = np.median(true.clip(max=9)) * (1 + 1e-6 * pick(rng, [-1, 1]) * (norm != 0))
        check_verdicts(Ball(radius, norm, units), distance <= radius)

    down, up = rng.integers(0, 2, (2, len(NAMES)))
    ranges = {name: (-low, high) for name, low, high in zip(NAMES, down.tolist(), up.tolist(), strict=True)}
    fits = (-down <= steps) & (steps <= up)
    if has_category:
        ranges["g"], fits[..., -1] = [0, 2], stays | np.isin(GRID[:, -1], [0, 2])
    check_verdicts(Box(ranges), fits.all(axis=2))

    prices, budget = rng.integers(1, 4, (2, len(NAMES))) * pick(rng, [1, 2, 0.25]), pick(rng, [2, 3, 5])
    numbers = range(len(NAMES) - has_category)
    rules = [rule(NAMES[j], increment=way, cost=prices[int(way > 0), j].item()) for j in numbers for way in (-1, 1)]
    costs = np.where(steps > 0, prices[1] * steps, -prices[0] * steps)
    if has_category:
        rules += [rule("g", value=level, cost=prices[level, -1].item()) for level in (0, 1)]
        costs = costs.astype(float)
        costs[..., -1] = np.where(stays, 0, np.array([*prices[:, -1], np.inf, np.inf])[GRID[:, -1]])
    check_verdicts(Rules(rules, budget), costs.sum(axis=2) <= budget)
    return counts

"""Local Lipschitzness of a tree model: the largest jump in its output, over the distance to that jump."""

import numpy as np
from joblib import effective_n_jobs
from scipy.special import expit, logit

from treeproof._support.threads import over_rows
from treeproof.exact.driver.bisection import just_below, nearest_witnesses
from treeproof.exact.driver.solver import solve_with_own_budgets
from treeproof.exact.driver.tasks import new_tasks
from treeproof.exact.kernel.layout import ROBUST, VULNERABLE, index_of
from treeproof.model.ensemble import Ensemble
from treeproof.model.trees import MEAN, ONE_SCORE, ONE_VS_ALL, SHARE, SHORTFALL, Trees, require_probabilities
from treeproof.tables.table import Table
from treeproof.threats import Metric
from treeproof.threats.moves.allowed import unlimited_moves


def exact_lipschitz(
    ensemble: Ensemble, table: Table, epsilons: np.ndarray, *, output: str, max_nodes: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper bounds for each row and radius, equal where the search finished."""
    if output == "label":
        tasks = new_tasks(ensemble.predict_encoded(table.values), None, max_nodes)
        least, most, _ = nearest_witnesses(ensemble, table, Metric(), Metric().units(table), tasks, n_jobs=n_jobs)
        with np.errstate(all="ignore"):
            lower, upper = (
                np.where(d[:, None] <= epsilons, 2 / d[:, None], 0) for d in (np.where(most > 0, most, np.inf), least)
            )
        return lower, upper
    if len(ensemble.classes_) != 2 or ensemble.trees.link == ONE_VS_ALL:
        raise ValueError(
            'Exact Lipschitzness of probabilities needs a binary model. Use output="label" or method="pgd".'
        )
    require_probabilities(ensemble.trees)
    index_of(ensemble)
    radii, back = np.unique(epsilons, return_inverse=True)

    def work(rows: slice, clock: np.ndarray) -> np.ndarray:
        return _sweep(ensemble, table.take(rows), radii, max_nodes, clock)

    block = int(np.clip(len(table) // effective_n_jobs(n_jobs), 1, 256))
    lower, upper = np.concatenate(over_rows(work, len(table), n_jobs=n_jobs, block=block), axis=1)
    return lower[:, back], upper[:, back]


def _sweep(ensemble: Ensemble, table: Table, radii: np.ndarray, max_nodes: int, clock: np.ndarray) -> np.ndarray:
    """Push a frontier outward from each row, once for rises of the probability and once for falls.

    No point inside the frontier beats the best ratio L so far. One outside must change the probability by more
    than L * frontier / 2 to do so, and whether any point within some radius does is a question for the search.
    """
    trees, n, allowed = ensemble.trees, len(table), unlimited_moves(table, Metric(), Metric().units(table))
    row, falls = np.tile(np.arange(n), 2), np.repeat([0, 1], n)
    tasks, sign = new_tasks(falls, None, max_nodes // 2), 1 - 2 * falls
    start = _probability(trees, ensemble.scores(table.values))[row]
    room = np.where(falls, start, 1 - start)
    # A change has to be larger than the error that a head allows.
    blur = 4 * (ensemble.extreme_scores(table.values, 1) - ensemble.extreme_scores(table.values, -1)).max(axis=1)[row]
    best = np.zeros((n, len(radii)))
    frontier, radius, unfinished = np.zeros(2 * n), np.full(2 * n, radii[0]), np.zeros(2 * n, bool)
    live = np.arange(2 * n)
    while clock[0] < np.inf:
        live = live[(frontier[live] <= radii[-1]) & ~unfinished[live]]
        change = best[row[live], np.searchsorted(radii, frontier[live])] * frontier[live] / 2
        live, change = live[change < room[live]], change[change < room[live]]
        if not len(live):
            break
        probe, part = tasks[live], table.take(row[live])
        lead = sign[live] * _margin(trees, start[live] + sign[live] * change)
        probe["lead"], probe["budget"] = lead + 1e-9 * (1 + abs(lead)) + blur[live], radius[live]
        witness = solve_with_own_budgets(ensemble, part, allowed.of_rows(row[live]), probe, clock)
        tasks[live] = probe

        found, cleared = probe["answer"] == VULNERABLE, live[probe["answer"] == ROBUST]
        unfinished[live] = ~found & (probe["answer"] != ROBUST)
        frontier[cleared] = np.nextafter(radius[cleared], np.inf)
        radius[cleared] = np.minimum(2 * frontier[cleared], radii[-1])
        hit, distance = live[found], probe["cost"][found]
        jump = 2 * abs(_probability(trees, ensemble.scores(witness[found])) - start[hit])
        with np.errstate(over="ignore"):
            ratio = jump / np.maximum(distance, np.finfo(float).tiny)
        np.maximum.at(best, row[hit], np.where(distance[:, None] <= radii, ratio[:, None], 0))
        halfway = (frontier[hit] + distance) / 2
        near = (frontier[hit] > 0.9 * distance) | (frontier[hit] == 0)
        radius[hit] = np.maximum(frontier[hit], np.where(near, just_below(distance, allowed), halfway))

    upper = best.copy()
    with np.errstate(all="ignore"):
        beyond = np.where(frontier[:, None] <= radii, (2 * room / frontier)[:, None], 0)
    np.maximum.at(upper, row[unfinished], beyond[unfinished])
    return np.stack([best, upper])


def _probability(trees: Trees, scores: np.ndarray) -> np.ndarray:
    """The second class's probability, in float64 whatever the library uses."""
    margin = (scores[:, 1] - scores[:, 0] + _cut(trees)) / trees.divisor
    linear = {MEAN: (1 + margin) / 2, SHARE: margin, SHORTFALL: 1 + margin}
    return linear[trees.link] if trees.link in linear else expit(trees.slope * margin)


def _margin(trees: Trees, proba: np.ndarray) -> np.ndarray:
    """The second score less the first, at which `_probability` is `proba`."""
    linear = {MEAN: 2 * proba - 1, SHARE: proba, SHORTFALL: proba - 1}
    margin = linear[trees.link] if trees.link in linear else logit(proba) / trees.slope
    return np.clip(margin * trees.divisor - _cut(trees), -1e30, 1e30)


def _cut(trees: Trees) -> float:
    """With a link in ONE_SCORE, score 0 is only the level that score 1 has to exceed, and no part of the margin."""
    return trees.base[0] if trees.link in ONE_SCORE else 0.0

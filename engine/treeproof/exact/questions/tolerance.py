"""Whether a regressor's prediction can be taken too far from a value, which is one search upward and one downward."""

from typing import Any

import numpy as np

from treeproof._support.validation import require
from treeproof.exact.driver.blocks import Block, search_blocks
from treeproof.exact.driver.solver import ALL_METHODS, solve_within_budget
from treeproof.exact.kernel.layout import MISCLASSIFIED, ROBUST, UNKNOWN, VULNERABLE
from treeproof.exact.questions.outcomes import link_of
from treeproof.model import links
from treeproof.model.cutoffs import binary_proba
from treeproof.model.ensemble import Ensemble
from treeproof.model.splits import last_true
from treeproof.model.trees import VALUE, differ_by_rounding
from treeproof.tables.table import Table
from treeproof.threats import Threat


def search_tolerance(
    ensemble: Ensemble,
    table: Table,
    threat: Threat,
    tasks: np.ndarray,
    y: Any,
    tolerance: Any,
    *,
    n_jobs: int | None,
    progress: bool | None,
) -> tuple[np.ndarray, Table, np.ndarray]:
    """As `search_within`. The limits in `tasks` hold for each direction."""
    if ensemble.trees.link != VALUE:
        raise ValueError("A tolerance is for a regressor. To bound a classifier's probability, use score_range.")
    before = ensemble.predict_original(table)
    centre = before if y is None else _for_each_row(y, table, "y")
    allowed = _for_each_row(tolerance, table, "tolerance")
    require(bool((allowed >= 0).all()), "tolerance is at least 0", tolerance)

    def search(block: Block) -> np.ndarray:
        return solve_within_budget(ensemble, block.table, block.listed, block.tasks, block.clock, ALL_METHODS)

    answer = np.where(abs(before - centre) > allowed, MISCLASSIFIED, ROBUST)
    moved, reason = table, np.full(len(table), "", object)
    for way in (1, -1):
        own, is_open = tasks.copy(), np.isin(answer, [ROBUST, UNKNOWN])
        own["own"], own["lead"] = way < 0, _last_safe_lead(ensemble, table, centre, allowed, way)
        found = search_blocks(
            ensemble, table, threat, own, is_open, search, n_jobs=n_jobs, progress=progress, warns=way > 0
        )
        is_too_far = abs(ensemble.predict_original(found.table) - centre) > allowed
        is_witness = is_open & found.table.changed.any(axis=1) & is_too_far
        is_unknown = is_open & ((own["answer"] != ROBUST) | (own["cost"] < np.inf))
        answer[is_unknown] = UNKNOWN
        reason = np.where(is_unknown, found.why_open(is_unknown, own, own["answer"] == UNKNOWN), reason)
        answer[is_witness], moved = VULNERABLE, moved.with_rows_of(found.table, is_witness)
    return answer, moved, np.where(answer == UNKNOWN, reason, "")


def _for_each_row(given: Any, table: Table, name: str) -> np.ndarray:
    try:
        values = np.broadcast_to(np.asarray(given, np.float64), len(table))
    except (TypeError, ValueError):
        values = np.array([np.nan])
    require(
        bool(np.isfinite(values).all()), f"{name} is a finite number, or one for each of the {len(table)} rows", given
    )
    return values


def _last_safe_lead(ensemble: Ensemble, table: Table, centre: np.ndarray, allowed: np.ndarray, way: int) -> np.ndarray:
    """The furthest that each row's score, times `way`, can go with its prediction surely within the tolerance."""
    trees, link = ensemble.trees, link_of(ensemble)
    error = 0.0 if link is links.identity else 2.0**-21 if trees.float32 else 2.0**-49  # of the library's own function

    def is_safe(leads: np.ndarray) -> np.ndarray:
        predicted = binary_proba(trees, link, way * leads.ravel())[:, 1].astype(np.float64)
        return np.asarray(way * (predicted * (1 + way * error * np.sign(predicted)) - centre) <= allowed)

    with np.errstate(all="ignore"):
        leads = last_true(is_safe, len(table), limit=1e37, ways=1) - max(trees.tie_tolerance) * trees.divisor
    # A score that goes no further than the row's own is safe, however near the row is to the end of its tolerance.
    # That does not hold where a head leaves the row's own score in doubt, as at the tie of a median.
    own, furthest = ensemble.scores(table.values)[:, 1], ensemble.extreme_scores(table.values, way)[:, 1]
    leads = np.where(differ_by_rounding(trees, own, furthest), np.maximum(leads, way * furthest), leads)
    return np.where(leads == 0, np.nextafter(0, 1), leads)  # with a lead of 0, a tie would go to the first class

"""Running a search over the rows of a table within a threat, and checking that the threat allows what it finds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from treeproof._support.threads import over_rows
from treeproof._support.validation import warn
from treeproof.exact.driver.reasons import LIMIT, NEAR_TIE, TOO_LARGE, UNCLOSED
from treeproof.exact.kernel.layout import UNKNOWN, index_of
from treeproof.importers.checking.widening import mark_huge_values, mark_unlisted_values
from treeproof.model.ensemble import Ensemble
from treeproof.tables.table import Table, same
from treeproof.threats import Threat
from treeproof.threats.idle import IdleColumns
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.listing import blocks_for_search
from treeproof.threats.moves.partitions import model_classes
from treeproof.threats.thinning import without_equivalent_categories
from treeproof.threats.ties.gathering import with_open_formulas


class Block(NamedTuple):
    """Some attacking rows, ready for a search. The search writes its answers into `tasks`."""

    table: Table
    tasks: np.ndarray
    allowed: AllowedMoves  # as the threat gives them, for checking any point
    listed: AllowedMoves  # for searching, with groups only where formulas tie columns
    clock: np.ndarray


class Witnesses(NamedTuple):
    """The rows, each moved to the point that the search gave for it if the threat and the dtypes allow that."""

    table: Table
    is_allowed: np.ndarray
    reason: np.ndarray  # why a row's search proves nothing, if it covered only some of the moves or of the model

    @property
    def proves(self) -> np.ndarray:
        return np.asarray(self.reason == "")

    def why_open(self, is_open: np.ndarray, tasks: np.ndarray, at_limit: np.ndarray) -> np.ndarray:
        """The reason for each row that the question leaves open, and "" for the others."""
        reason = np.full(len(is_open), "", object)
        reason[is_open] = NEAR_TIE
        reason[is_open & at_limit] = LIMIT
        reason[is_open & at_limit & tasks["is_unclosed"]] = UNCLOSED
        reason[is_open & tasks["is_too_large"]] = TOO_LARGE
        return np.where(is_open & ~self.proves, self.reason, reason)


def attacking_rows(ensemble: Ensemble, threat: Threat, own: np.ndarray, goal: int | None = None) -> np.ndarray:
    """Which rows attack: those of the threat's labels, unless their class is the goal already."""
    return np.asarray(threat.attackers(ensemble.classes_[own], ensemble.classes_) & (own != goal))


def is_win(answers: np.ndarray, own: np.ndarray, goal: int | None = None) -> np.ndarray:
    """Whether each answer is one that its row's attacker wants."""
    return np.asarray(answers != own if goal is None else answers == goal)


def search_blocks(
    ensemble: Ensemble,
    table: Table,
    threat: Threat,
    tasks: np.ndarray,
    attacking: np.ndarray,
    search: Callable[[Block], np.ndarray],
    *,
    n_jobs: int | None,
    progress: bool | None,
    warns: bool = True,
) -> Witnesses:
    """Call `search` on blocks of the attacking rows. It gives a point for each row, which may be the row itself."""
    seconds, whole = tasks["seconds"].max(), table.whole_numbers()
    values, is_allowed, reason = table.values.copy(), np.ones(len(table), bool), np.full(len(table), "", object)
    threat = without_equivalent_categories(ensemble, table, threat)
    idle = IdleColumns(ensemble, table, threat) if warns else None
    index_of(ensemble)

    def work(span: slice, clock: np.ndarray) -> None:
        if not len(rows := span.start + np.flatnonzero(attacking[span])):
            return
        part = table.take(rows)
        allowed = mark_huge_values(ensemble, part, mark_unlisted_values(part, threat.allowed_moves(part, seconds)))
        if ensemble.unchecked_assumption:
            allowed = allowed.marked_incomplete(allowed.can_move(part.values), ensemble.unchecked_assumption)
        is_in_time = np.isfinite(allowed.seconds)
        tasks["seconds"][rows] -= np.where(is_in_time, allowed.seconds, 0)
        tasks["nodes"][rows] *= is_in_time
        partitions = None if allowed.is_listed else model_classes(ensemble, part)
        for some, own, moves, listed in blocks_for_search(allowed, part, partitions, ensemble.formula_columns):
            if clock[0] == np.inf:
                return
            solve(rows[some], Block(own, tasks[rows[some]], moves, with_open_formulas(listed, own), clock))

    def solve(rows: np.ndarray, block: Block) -> None:
        part, allowed = block.table, block.allowed
        values[rows] = search(block)
        tasks[rows], reason[rows] = block.tasks, block.listed.reasons()
        exact = allowed.whole_numbers(part, values[rows])
        moves = part.moves(part.moved(values[rows], exact)) if exact else None
        is_allowed[rows] = allowed.allows(part.values, values[rows], moves)
        for j in whole:
            whole[j][rows] = exact.get(j, values[rows, j])
        if idle:
            idle.watch(part, allowed)

    if not attacking.any():
        threat.allowed_moves(table.take(slice(1)), seconds)  # a threat that does not fit is still an error
    over_rows(work, len(table), n_jobs=n_jobs, progress=progress)
    tasks["answer"][reason != ""] = UNKNOWN
    for warning in idle.warnings() if idle else ():
        warn(warning)
    moved = table.moved(values, whole)
    is_allowed &= same(moved.values, values).all(axis=1)
    return Witnesses(table.with_rows_of(moved, is_allowed), is_allowed, reason)


def confirmed_witnesses(
    ensemble: Ensemble,
    table: Table,
    found: Table,
    wins: Callable[[np.ndarray], np.ndarray],
    search_again: Callable[[np.ndarray], Table],
) -> tuple[Table, np.ndarray]:
    """Keep the witnesses for which the model's own answer `wins`, and mark the rows whose first witness it refuted.

    The model has broken a near tie the other way for those, so `search_again` looks for a point that wins clearly.
    """
    is_confirmed = wins(ensemble.predict_original(found))
    moved, is_refuted = table.with_rows_of(found, is_confirmed), found.changed.any(axis=1) & ~is_confirmed
    if is_refuted.any():
        second = search_again(is_refuted)
        moved = moved.with_rows_of(second, is_refuted & wins(ensemble.predict_original(second)))
    return moved, is_refuted

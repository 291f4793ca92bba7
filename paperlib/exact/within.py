"""Running a search over the rows of a table within a threat, and checking that the threat allows what it finds."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from paperlib.data.table import Table, same
from paperlib.ensemble import Ensemble
from paperlib.exact.layout import UNKNOWN, index_of
from paperlib.exact.reasons import LIMIT, NEAR_TIE, TOO_LARGE
from paperlib.importers.widening import marking_far, marking_unlisted
from paperlib.threads import over_rows
from paperlib.threats import Threat
from paperlib.threats.allowed import AllowedMoves
from paperlib.threats.classes import Partition, model_classes, without_twins
from paperlib.threats.idle import IdleColumns
from paperlib.threats.listing import listed, row_blocks


class Block(NamedTuple):
    """Some attacking rows, ready for a search. The search writes its answers into `tasks`."""

    table: Table
    tasks: np.ndarray
    allowed: AllowedMoves  # as the threat gives them, for checking any point
    listed: AllowedMoves  # without groups, for searching
    clock: np.ndarray


class Found(NamedTuple):
    """The rows, each moved to the point that the search gave for it if the threat and the dtypes allow that."""

    table: Table
    is_allowed: np.ndarray
    reason: np.ndarray  # why a row's search proves nothing, if it covered only some of the moves or of the model
    whole: dict[int, np.ndarray]  # for `Table.moved`

    @property
    def proves(self) -> np.ndarray:
        return np.asarray(self.reason == "")

    def why_open(self, is_open: np.ndarray, tasks: np.ndarray, at_limit: np.ndarray) -> np.ndarray:
        """The reason for each row that the question leaves open, and "" for the others."""
        reason = np.full(len(is_open), "", object)
        reason[is_open] = NEAR_TIE
        reason[is_open & at_limit] = LIMIT
        reason[is_open & tasks["is_too_large"]] = TOO_LARGE
        return np.where(is_open & ~self.proves, self.reason, reason)

    def only(self, rows: np.ndarray, before: Table) -> Table:
        """The table with just these rows moved."""
        if not self.table.changed[~rows].any():
            return self.table
        return before.moved(np.where(rows[:, None], self.table.values, before.values), self.whole)


def attacking_rows(ensemble: Ensemble, threat: Threat, own: np.ndarray, goal: int | None = None) -> np.ndarray:
    """Which rows attack: those of the threat's labels, unless their class is the goal already."""
    return np.asarray(threat.attackers(ensemble.classes_[own], ensemble.classes_) & (own != goal))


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
) -> Found:
    """Call `search` on blocks of the attacking rows. It gives a point for each row, which may be the row itself."""
    seconds, whole = tasks["seconds"].max(), table.whole_numbers()
    values, is_allowed, reason = table.values.copy(), np.ones(len(table), bool), np.full(len(table), "", object)
    threat = without_twins(ensemble, table, threat)
    idle = IdleColumns(ensemble, table, threat) if warns else None
    index_of(ensemble)

    def work(span: slice, clock: np.ndarray) -> None:
        if not len(rows := span.start + np.flatnonzero(attacking[span])):
            return
        part = table.take(rows)
        allowed = marking_far(ensemble, part, marking_unlisted(part, threat.allowed_moves(part, seconds)))
        if ensemble.open_fact:
            allowed = allowed.lacking(allowed.can_move(part.values), ensemble.open_fact)
        is_listed = np.isfinite(allowed.seconds)
        tasks["seconds"][rows] -= np.where(is_listed, allowed.seconds, 0)
        tasks["nodes"][rows] *= is_listed
        partitions = model_classes(ensemble, part) if allowed.groups else None
        for some in row_blocks(allowed, part, partitions):
            if clock[0] < np.inf:
                solve(rows[some], part.take(some), allowed.of_rows(some), partitions, clock)

    def solve(
        rows: np.ndarray, part: Table, allowed: AllowedMoves, partitions: list[Partition] | None, clock: np.ndarray
    ) -> None:
        block = Block(part, tasks[rows], allowed, listed(allowed, part, partitions), clock)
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
    if idle:
        idle.warn()
    found = Found(table.moved(values, whole), is_allowed, reason, whole)
    is_allowed &= same(found.table.values, values).all(axis=1)
    return found._replace(table=found.only(is_allowed, table))

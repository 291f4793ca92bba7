"""Warning of a threat, or a column of it, that cannot cross any split, and so makes every row trivially robust."""

import threading
from functools import partial

import numpy as np

from treeproof.errors import IdleThreatWarning
from treeproof.model.ensemble import Ensemble
from treeproof.tables.decimals import NEARLY_ZERO
from treeproof.tables.grids import WHOLE
from treeproof.tables.table import Table
from treeproof.threats.base import Threat
from treeproof.threats.moves.allowed import AllowedMoves
from treeproof.threats.moves.listing import enclosed
from treeproof.threats.moves.partitions import column_classes

FIRST_ROWS = 32  # which nearly always settle the matter
BLOCK = 200
MAX_EXPLAINED = 5  # columns in one message


class IdleColumns:
    """Watches blocks of attacking rows until each column that the threat lists has been seen to cross a split.

    A threat that lists no columns, such as a ball, only has to cross one somewhere.
    """

    def __init__(self, ensemble: Ensemble, table: Table, threat: Threat) -> None:
        self.ensemble, self.table, self.threat, self.n_rows = ensemble, table, threat, 0
        self.movable = np.flatnonzero(threat.movable(table)).tolist() if not threat.is_idle_on_purpose else []
        self.idle = set(self.movable)
        self.combined = set(ensemble.formula_columns)  # any move of these counts as crossing a split
        self.moved: set[int] = set()
        self.largest: dict[int, float] = {}  # the size of the values in each column that is not blank in every row
        self.allowed: AllowedMoves | None = None
        self._lock = threading.Lock()

    def watch(self, table: Table, allowed: AllowedMoves) -> None:
        with self._lock:
            self.n_rows, self.allowed = self.n_rows + len(table), allowed
            self.idle -= set(allowed.derived)
            for rows in np.split(np.arange(len(table)), [FIRST_ROWS]):
                if self.idle and len(rows):
                    self._look(table.take(rows), allowed.of_rows(rows))

    def _look(self, table: Table, allowed: AllowedMoves) -> None:
        groups = [group for group in allowed.groups if self.idle.intersection(group.columns)]
        box = enclosed(allowed._replace(groups=groups), table)
        if box.incomplete is not None and any(box.incomplete):  # some moves are not known
            self.idle.clear()
        together = {j: variable.columns for variable in allowed.other_variables for j in variable.columns}
        for j in sorted(self.idle):
            if not np.isnan(table.values[:, j]).all():
                self.largest[j] = max(self.largest.get(j, 0), np.nanmax(abs(table.values[:, j])))
            if np.not_equal(*box.ends(j, partial(np.nan_to_num, nan=-np.inf))).any():
                self.moved.add(j)
                # A column also counts if it only leads others across, by a formula or by a rule's condition.
                if any(k in self.combined or self._crosses(table, box, k) for k in together.get(j, [j])):
                    self.idle -= {j} if self.threat.lists_columns else self.idle
                    if not self.idle:
                        return

    def _crosses(self, table: Table, box: AllowedMoves, j: int) -> bool:
        lowest, highest = box.ends(j, column_classes(self.ensemble, table, j).classes)
        return self._is_split_on(j) and bool((lowest != highest).any())

    def _is_split_on(self, j: int) -> bool:
        partition = column_classes(self.ensemble, self.table, j)
        return j in self.combined or len(partition.thresholds) > 0 or partition.merged is not None

    def warnings(self) -> list[IdleThreatWarning]:
        """A warning for the whole threat, or else one for each idle column, on the rows that have been watched."""
        rows = f"the {self.n_rows:,} attacking rows" if self.n_rows > 1 else "the attacking row"
        whole = f"The threat cannot cross any split of the model from {rows}, so no answer can change."
        if not self.n_rows or self.threat.is_idle_on_purpose or (self.movable and not self.idle):
            return []
        if not self.movable:
            cause = "It moves no column: a ball moves only numbers, and only those whose scale is above 0."
            return [IdleThreatWarning(f"{whole} {cause}", is_whole=True)]
        names, idle = self.table.frame.columns, sorted(self.idle, key=lambda j: (not self._is_split_on(j), j))
        reasons = {names[j]: self._why(j) for j in idle[:MAX_EXPLAINED]}
        if self.idle == set(self.movable) - set(self.threat.derived_columns(self.table)):
            causes = (f"For column {name!r}, {why}." for name, why in reasons.items())
            return [IdleThreatWarning(" ".join([whole, *causes]), is_whole=True)]
        found = [f"Column {name!r} cannot cross any split from {rows}: {why}." for name, why in reasons.items()]
        if len(idle) > MAX_EXPLAINED:
            found.append(f"In all, {len(idle):,} columns of the threat cannot cross any split.")
        return list(map(IdleThreatWarning, found))

    def _why(self, j: int) -> str:
        assert self.allowed
        groups = [group for group in self.allowed.groups if j in group.columns]
        derived = [k for group in groups for k in group.derived_columns]
        if not any(map(self._is_split_on, [j, *derived])):
            return "the model does not read it" if j >= len(self.ensemble.columns) else "no tree splits on it"
        if j not in self.moved:
            if j not in self.largest:
                return "it is always blank, and the threat does not fill it"
            if groups:
                return groups[0].why_stuck(j, self.largest[j] == 0) if self.allowed.max_changes else "max_changes is 0"
            if any(j in choice.columns for choice in self.allowed.choices):
                return "no row meets the conditions for a new value, and can pay for it"
            if self.table.grid[j] == WHOLE:
                return "it holds whole numbers, and may move by less than 1"
            return "it may not move, or only by less than its dtype can show"
        thresholds = column_classes(self.ensemble, self.table, j).thresholds
        if not self._is_split_on(j):
            return "the columns that follow from it move too little"
        if not self.table.is_quantity[j]:
            return "the model treats the values that it may take like those that it has"
        if not len(thresholds := thresholds[abs(thresholds) < 1e300]):
            return "the model only asks whether it is blank"
        ends = np.where(abs(thresholds) < NEARLY_ZERO, 0, thresholds)[[0, -1]]
        where = " to ".join(f"{end:.6g}" for end in np.unique(ends))
        return f"it moves too little, or the wrong way, to reach one of the model's thresholds ({where})"


def idle_warnings(ensemble: Ensemble, table: Table, threat: Threat, timeout: float) -> list[IdleThreatWarning]:
    """What a search of all these rows would warn of, without the search."""
    idle = IdleColumns(ensemble, table, threat)
    for first in range(0, len(table), BLOCK):
        if first and not idle.idle:
            break
        part = table.take(slice(first, first + BLOCK))
        idle.watch(part, threat.allowed_moves(part, timeout))
    return idle.warnings()

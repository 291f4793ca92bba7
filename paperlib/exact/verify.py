"""Whether any change that a threat allows makes a model wrong."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from paperlib.exact import search
from paperlib.exact.layout import index_of
from paperlib.exact.solver import attack, new_tasks
from paperlib.importers import labels_of, prepare
from paperlib.threads import over_rows
from paperlib.threats.allowed import Threat, attackers, same

VERDICTS = np.array(["robust", "vulnerable", "unknown", "misclassified"], dtype=object)


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """`verdict` is "robust", "vulnerable", "misclassified" or "unknown" for each row.

    `examples` is shaped and typed like X: the witness where a row is vulnerable, and otherwise the row itself.
    """

    verdict: np.ndarray
    examples: Any

    @property
    def robust_accuracy(self) -> tuple[float, float]:
        """Lower and upper bound, which are equal when no row is unknown."""
        robust, unknown = self.verdict == "robust", self.verdict == "unknown"
        return float(robust.mean()), float((robust | unknown).mean())

    def __repr__(self) -> str:
        return f"Report({', '.join(f'{(self.verdict == verdict).sum()} {verdict}' for verdict in VERDICTS)})"


def verify(
    model: Any,
    X: Any,
    y: Any,
    threat: Threat,
    *,
    timeout: float | None = 10,
    max_nodes: int | None = None,
    n_jobs: int | None = -1,
    cutoff: float | None = None,
    progress: bool | None = None,
) -> Report:
    """Prove each row robust against `threat`, or find a change that makes the model wrong on it.

    A row that takes over `timeout` seconds, to expand rules and to search, or over `max_nodes` nodes is "unknown".
    A limit on nodes alone gives the same answers on every machine. `cutoff` is as in `as_ensemble`. By default only
    a terminal gets a progress bar.
    """
    ensemble, table = prepare(model, X, threat, cutoff=cutoff)
    own = labels_of(ensemble, table, np.asarray(y))
    tasks = new_tasks(own, timeout, max_nodes)
    attacking = attackers(threat, y, ensemble.classes_)
    index_of(ensemble)

    values, allowed, answer = table.values.copy(), np.ones(len(table), bool), tasks["answer"]
    seconds, whole = np.inf if timeout is None else timeout, table.whole_numbers()

    def work(block: slice, clock: np.ndarray) -> None:
        rows = block.start + np.flatnonzero(attacking[block])
        if len(rows):
            part, mine = table.take(rows), tasks[rows]
            prices = threat.allowed_moves(part, seconds)
            late = np.broadcast_to(np.isinf(prices.seconds), len(rows))
            mine["seconds"] -= np.where(late, 0, prices.seconds)
            mine["nodes"][late] = 0
            values[rows] = attack(ensemble, part, prices, mine, clock)
            # A late row was searched over only some of its choices, which proves nothing.
            answer[rows] = np.where(late, search.UNKNOWN, mine["answer"])
            exact = prices.whole_numbers(part, values[rows])
            moves = part.moves(part.moved(values[rows], exact)) if exact else None
            allowed[rows] = prices.allows(part.values, values[rows], moves)
            for j in whole:
                whole[j][rows] = exact.get(j, values[rows, j])

    if not attacking.any():
        threat.allowed_moves(table.take(slice(1)), seconds)  # a threat that does not fit is still an error
    over_rows(work, len(table), n_jobs=n_jobs, progress=progress)

    # The model's own predict has the last word. It sees each row once: as its witness, or else as it is.
    moved, found = table.moved(values, whole), answer == search.VULNERABLE
    wrong = ensemble.replay(moved) != own
    refuted = found & ~(wrong & allowed & same(moved.values, values).all(axis=1))
    answer[refuted | (answer == search.WRONG_ALREADY)] = search.UNKNOWN
    answer[wrong & ~found] = search.WRONG_ALREADY
    if refuted.any():
        moved = table.moved(np.where(refuted[:, None], table.values, values), whole)
    return Report(VERDICTS[answer], moved.native())

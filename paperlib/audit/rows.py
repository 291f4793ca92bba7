"""Every row's verdict and witness, on this machine or on a Dask cluster."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from paperlib.cluster import map_blocks
from paperlib.data.table import Table
from paperlib.ensemble import Ensemble
from paperlib.exact.verify import verify
from paperlib.threads import over_rows
from paperlib.threats.allowed import Threat, same

BLOCK = 20_000


@dataclass(frozen=True)
class Limits:
    """On each row's search. Without a timeout, the answers are the same on every machine."""

    max_nodes: int | None = 100_000
    timeout: float | None = None
    n_jobs: int = -1


@dataclass(frozen=True, eq=False)
class Outcome:
    """`before` and `after` are the model's answers, as positions in its classes, to the row and to its example."""

    verdict: np.ndarray
    before: np.ndarray
    after: np.ndarray
    examples: pd.DataFrame

    def take(self, rows: np.ndarray) -> "Outcome":
        return Outcome(self.verdict[rows], self.before[rows], self.after[rows], self.examples.iloc[rows])


def attack_rows(
    model: Ensemble, X: pd.DataFrame, y: np.ndarray, threat: Threat, limits: Limits, scheduler: str | None = None
) -> Outcome:
    size = BLOCK if scheduler is None else int(np.clip(len(X) // 32, 16, BLOCK))
    blocks = ((X.iloc[at : at + size], y[at : at + size]) for at in range(0, len(X), size))
    if scheduler is None:
        parts = [_attack_block((model, threat, limits), *block) for block in blocks]
    else:
        parts = map_blocks(scheduler, _attack_block, (model, threat, replace(limits, n_jobs=1)), blocks)
    arrays = (np.concatenate([getattr(part, key) for part in parts]) for key in ("verdict", "before", "after"))
    verdict, before, after = arrays
    return Outcome(verdict, before, after, pd.concat([part.examples for part in parts]))


def _attack_block(task: tuple[Ensemble, Threat, Limits], X: pd.DataFrame, y: np.ndarray) -> Outcome:
    model, threat, limits = task
    report = verify(model, X, y, threat, progress=False, **vars(limits))
    table, before = model.read(X, also=threat.names), model.positions(y)
    values = Table.of(report.examples[table.frame.columns], table.columns, named=False).values
    if len(wrong := np.flatnonzero(report.verdict == "misclassified")):
        before[wrong] = model.replay(table.take(wrong))
    after = before.copy()
    if len(broken := np.flatnonzero(report.verdict == "vulnerable")):
        part, found, own = table.take(broken), values[broken], before[broken]

        def work(rows: slice, _: Any) -> np.ndarray:
            return _pruned(model, threat, part.take(rows), found[rows], own[rows])

        pruned = np.concatenate(over_rows(work, len(part), n_jobs=limits.n_jobs, block=2048))
        after[broken] = model.replay(part.moved(pruned))
        if (refuted := after[broken] == own).any():  # the model's own predict has the last word here too
            pruned[refuted] = found[refuted]
            after[broken] = model.replay(part.moved(pruned))
        values[broken] = pruned
    return Outcome(report.verdict, before, after, table.moved(values).native())


def _pruned(model: Ensemble, threat: Threat, table: Table, found: np.ndarray, own: np.ndarray) -> np.ndarray:
    """The witnesses without the changes that they can do without. The search takes every change that helps."""
    prices, values = threat.allowed_moves(table), found.copy()
    together = [list(choice.columns) for choice in prices.choices if len(choice.columns) > 1]
    for columns in [*together, *([j] for j in range(values.shape[1]))]:
        changed = ~same(values, table.values)
        rows = np.flatnonzero(changed[:, columns].any(axis=1) & np.delete(changed, columns, axis=1).any(axis=1))
        if not len(rows):
            continue
        trial = values.copy()
        trial[:, columns] = table.values[:, columns]
        if any(columns[0] in group for group in together):  # otherwise staying put is always allowed
            rows = rows[prices.allows(table.values, trial)[rows]]
        rows = rows[model.decide(trial[rows]) != own[rows]]
        values[rows] = trial[rows]
    return values

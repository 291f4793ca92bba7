"""The two ways to harden an estimator: rounds of its own worst cases, and anchors with a teacher's probabilities."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from treeproof.defences.hardened.fitting import Examples, Fitter, sample_of
from treeproof.defences.trainers import teacher_for, teachers_rows
from treeproof.exact.questions.score_range import furthest
from treeproof.exact.questions.verify import verify
from treeproof.importers.prepare import prepare_rows
from treeproof.model.trees import COUNTS
from treeproof.tables.table import Table
from treeproof.threats import Threat
from treeproof.threats.moves.drawing import draw_moves

KEPT_SHARE = 0.5  # of the weight of a class that attacks, for its real rows. Their worst cases share the rest.
MAX_ATTACKED = 1500  # rows in one round, drawn at random
N_ANCHORS, MAX_ANCHORS = 10, 100_000  # for each row, and in all unless that would leave a row without one
MAX_TAUGHT = 50_000  # rows that the teacher learns from
LEVELS = 50  # a teacher's probabilities are rounded, at random, to multiples of one over this


def worst_case_rounds(
    fitter: Fitter,
    rounds: Iterable[np.ndarray],
    threat: Threat,
    model: Any,
    read: Callable[[Any], Any],
    effort: dict[str, Any],
) -> Iterator[Any]:
    """After a first model, each next one learns its round's rows, and the worst cases of all the models before it."""
    rng, found = np.random.default_rng(fitter.seed), list[Table]()
    attacks = threat.attackers(fitter.classes, fitter.classes)
    for rows in rounds:
        real = fitter.real(rows)
        chosen = np.sort(rng.permutation(rows[attacks[real.y]])[:MAX_ATTACKED])
        found += _worst_cases(read(model), fitter.table.take(chosen), fitter.classes[fitter.y[chosen]], threat, effort)
        table = fitter.table.stacked([real.table, *found])
        added = fitter.y[table.rows[len(rows) :]]
        # Each class keeps its weight, so the model's probabilities keep their level.
        n_real, n_added = (np.bincount(y, minlength=len(attacks)) for y in (real.y, added))
        kept = np.where(n_added > 0, KEPT_SHARE, 1)
        share = np.append(kept[real.y], ((1 - kept) * n_real / n_added.clip(1))[added])
        yield (model := fitter.fit(Examples(table, np.append(real.y, added), share)))


def _worst_cases(model: Any, rows: Table, y: np.ndarray, threat: Threat, effort: dict[str, Any]) -> list[Table]:
    """Each row, moved to where its own class is least probable. A hard vote has only points where it is wrong."""
    ensemble, table = prepare_rows(model, rows.to_native(), threat)
    own, found = ensemble.positions(y), []
    for k in np.unique(own):
        part = table.take(own == k)
        if ensemble.trees.link == COUNTS:
            moved = verify(ensemble, part.to_native(), y[own == k], threat, **effort).examples
        else:
            moved = furthest(ensemble, part, threat, k, -1, np.ones(len(part), bool), **effort).table.to_native()
        # This model may have other codes for the categories, so the rows are read again as the first model read them.
        after = Table.of(moved, rows.columns, at=rows.origin.tolist())
        found.append(rows.take(own == k).moved(after.values, after.whole_numbers()))
    return found


def taught_anchors(fitter: Fitter, rows: np.ndarray, threat: Threat) -> Examples:
    """The rows and their anchors, each once for every class, with a robust teacher's probability as its share."""
    rng, real = np.random.default_rng(fitter.seed), fitter.real(rows)
    attacks = threat.attackers(fitter.classes, fitter.classes)[real.y]
    count = int(np.clip(MAX_ANCHORS // attacks.sum(), 1, N_ANCHORS))
    anchors = draw_moves(threat, real.table.take(attacks), np.ones(attacks.sum(), bool), count, rng)
    table = fitter.table.stacked([real.table, anchors])
    share = np.where(np.append(attacks, np.ones(len(anchors), bool)), 1 / (count + 1), 1)
    proba = _teachers_proba(fitter, rows[sample_of(real.y, MAX_TAUGHT, rng)], threat, table)
    # Rounding leaves most points with one or two classes, however many classes there are.
    levels = np.diff(np.floor(proba.cumsum(axis=1) * LEVELS + rng.random((len(table), 1))), axis=1, prepend=0)
    at, y = np.nonzero(levels)
    return Examples(table.take(at), y, share[at] * levels[at, y] / LEVELS)


def _teachers_proba(fitter: Fitter, rows: np.ndarray, threat: Threat, points: Table) -> np.ndarray:
    """Fit one of our trainers to some rows, calibrate it on them as Platt does, and ask it about the points."""
    real, n = fitter.real(rows), len(fitter.classes)
    trainer = teacher_for(threat, real.table, fitter.classes, "log", fitter.seed)
    teacher = replace(fitter, estimator=trainer, given=teachers_rows, fit_params={}).fit(real)
    seen, asked = (np.log(teacher.predict_proba(teachers_rows(t)).clip(1e-12)) for t in (real.table, points))

    def calibrated(slope_and_shifts: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return np.asarray(log_softmax(slope_and_shifts[0] * logits + slope_and_shifts[1:], axis=1))

    counts, weight = np.bincount(real.y)[real.y, None], fitter.weight[rows] / fitter.weight[rows].sum()
    target = (np.eye(n)[real.y] * counts + 1) / (counts + n)  # short of 0 and 1, so that separable rows have a best fit
    best = minimize(lambda values: -weight @ (target * calibrated(values, seen)).sum(axis=1), np.eye(n + 1)[0]).x
    return np.exp(calibrated(best, asked))

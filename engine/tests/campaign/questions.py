"""`score_range` and `cheapest`, held to the model's own answers at the points that the oracle has listed."""

from collections import Counter

import numpy as np

import treeproof
from engine.tests.campaign import oracle

LIMITS = {"n_jobs": 1, "timeout": None, "max_nodes": 20_000}


def check_range(given, trial, score, label):
    """`score` gives the model's own probability of `label`, or its prediction, for some cells."""
    span = treeproof.score_range(given, trial.X, trial.attacker.threat, label=label, **LIMITS)
    reached = score(trial.points)
    margin = 2e-5 * (1 + abs(reached))
    is_inside = (span.lower[trial.owner] - margin <= reached) & (reached <= span.upper[trial.owner] + margin)
    assert is_inside.all(), f"A false range at {trial.about}"
    for end, examples in ((span.lower, span.lower_examples), (span.upper, span.upper_examples)):
        cells = trial.allowed_cells(examples)
        assert np.allclose(score(cells)[span.exact], end[span.exact], 1e-6, 1e-7), (
            f"An end not reached at {trial.about}"
        )
    assert ((span.reason != "") == ~span.exact).all()
    return Counter({"ranges": len(span.exact), "exact ranges": int(span.exact.sum())})


def check_cheapest(given, trial, predict, cutoff):
    """`predict` gives the model's own answers for some cells."""
    best = treeproof.cheapest(given, trial.X, trial.attacker.threat, cutoff=cutoff, **LIMITS)
    own, least = predict(trial.cells), np.full(len(best.lower), np.inf)
    starts = {name: (values[trial.owner], gaps[trial.owner]) for name, (values, gaps) in trial.cells.items()}
    wins = predict(trial.points) != own[trial.owner]
    np.minimum.at(least, trial.owner[wins], oracle.cost_of(trial.attacker, starts, trial.points)[wins])
    assert (best.lower <= least * (1 + 1e-9)).all(), f"A false least cost at {trial.about}"
    cells, found = trial.allowed_cells(best.examples), np.isfinite(best.upper)
    assert (predict(cells) != own)[found].all(), f"A false cheapest change at {trial.about}"
    paid = oracle.cost_of(trial.attacker, trial.cells, cells)
    assert np.allclose(paid[found], best.upper[found], 1e-9, 1e-12), f"A false cost at {trial.about}"
    return Counter({"costs": len(found), "exact costs": int((best.lower == best.upper).sum())})

"""`verify`, `cheapest` and `score_range` under random `Changes`, against trying every change on the model itself."""

import os

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from engine.tests.support.changes import applicants, position_among, random_arguments, reachable
from engine.tests.support.methods import lagrangian_only
from engine.tests.support.models import BUILT, FAMILIES
from treeproof import Changes, as_ensemble, attacks, cheapest, score_range, verify

pytestmark = pytest.mark.filterwarnings("ignore::treeproof.ThreatWarning")
SEEDS = range(int(os.environ.get("PAPERLIB_SEEDS", "1")))
MODELS = [
    "cart",
    "forest",
    "shallow_forest",
    "adaboost",
    "boosting",
    "histogram",
    "xgboost",
    "lightgbm",
    "soft_vote",
    "sigmoid",
]
ROWS = 12


def trials(family, classes, seed, count):
    """A model, and for each of some threats a few rows with all that they can become.

    A row that can reach a ratio which the model refuses has no proof. It is checked here, and then replaced.
    """
    make, takes_blanks, takes_categories = (FAMILIES | BUILT)[family]
    takes_infinities = takes_categories  # XGBoost does too, but not in training
    X, y = applicants(seed, classes, takes_blanks, family in ("lightgbm", "histogram"))
    model, rng = make(seed), np.random.default_rng([seed, classes, MODELS.index(family)])
    if not takes_categories:
        model = make_pipeline(make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough"), model)
    model.fit(X, y)

    def open_rows(rows, arguments):
        owners, points, _ = reachable(X.iloc[rows], arguments)
        is_refused = np.where(np.isinf(points.ratio), not takes_infinities, points.ratio.isna() & (not takes_blanks))
        return rows[np.unique(owners[is_refused])]

    for _ in range(count):
        arguments, rows = random_arguments(rng), rng.permutation(len(X))[:ROWS]
        if len(some := open_rows(rows, arguments)):
            assert "robust" not in verify(model, X.iloc[some], None, Changes(**arguments), n_jobs=1).verdict
        # A row may be unknown even if only a condition on other columns keeps it from such a ratio.
        if len(rows := np.setdiff1d(rows, open_rows(rows, arguments | {"require": []}))):
            kept = X.iloc[rows := np.resize(rows, ROWS)].reset_index(drop=True)
            yield model, kept, y[rows], Changes(**arguments), reachable(kept, arguments), rng


def least(owners, values, where):
    found = np.full(ROWS, np.inf)
    np.minimum.at(found, owners[where], values[where])
    return found


@pytest.mark.sweep
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("family", MODELS)
def test_verdicts_costs_and_ranges_are_those_of_enumeration(family, classes, seed):
    for turn, (model, X, y, threat, (owners, points, costs), rng) in enumerate(trials(family, classes, seed, 6)):
        answers, own, goal = model.predict(points), model.predict(X), rng.choice([None, *range(classes)])
        limits = {"n_jobs": 1, "timeout": None}
        # Converting a Pipeline takes longer than the search, so only the first turn leaves that to each call.
        given = as_ensemble(model, X) if turn else model
        with lagrangian_only(turn % 2):
            reports = [verify(given, X, labels, threat, goal=goal, **limits) for labels in (None, y)]
            best = cheapest(given, X, threat, goal=goal, **limits)
            span = score_range(given, X, threat, label=goal, **limits)

        for truth, report in zip((own, y), reports, strict=True):
            wins = (answers != truth[owners]) & (True if goal is None else answers == goal)
            expected = np.where(least(owners, costs, wins) < np.inf, "vulnerable", "robust")
            assert report.verdict.tolist() == np.where(own != truth, "misclassified", expected).tolist(), threat
            assert (wins[position_among(owners, points, report.examples)] | (report.verdict != "vulnerable")).all()

        wins = answers != own[owners] if goal is None else answers == goal
        np.testing.assert_allclose(
            [best.lower, best.upper], [least(owners, costs, wins)] * 2, 1e-9, err_msg=str(threat)
        )
        at, found = position_among(owners, points, best.examples), best.upper < np.inf
        assert wins[at[found]].all()
        np.testing.assert_allclose(costs[at], np.where(found, best.upper, 0), 1e-9)
        assert_no_change_is_needless(points[list(threat.changes)], owners, wins, at)

        proba = model.predict_proba(points)[:, 1 if goal is None else goal]
        assert span.exact.all()
        for sign, end, examples in ((1, span.lower, span.lower_examples), (-1, span.upper, span.upper_examples)):
            np.testing.assert_allclose(
                end, sign * least(owners, sign * proba, owners >= 0), 0, 1e-7, err_msg=str(threat)
            )
            np.testing.assert_allclose(end, proba[position_among(owners, points, examples)], 0, 1e-12)


def assert_no_change_is_needless(points, owners, wins, at):
    """No winning point is an example with one of its changes undone."""
    cells = points.astype(str).fillna("blank").to_numpy()
    own, example = cells[np.searchsorted(owners, owners)], cells[at[owners]]
    is_undone = (cells != example) & (cells == own)
    assert not (wins & ((cells != example).sum(axis=1) == 1) & is_undone.any(axis=1)).any()


@pytest.mark.sweep
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("family", "classes"), [("lightgbm", 2), ("xgboost", 3), ("forest", 3), ("forest", 2), ("soft_vote", 3)]
)
def test_bounds_at_a_limit_hold_the_truth(family, classes, seed):
    gaps = 0
    for model, X, _, threat, (owners, points, costs), rng in trials(family, classes, seed, 5):
        limits = {"n_jobs": 1, "timeout": None, "max_nodes": rng.choice([0, 1, 3, 10, 40])}
        truth, proba = least(owners, costs, model.predict(points) == 1), model.predict_proba(points)[:, 1]
        best, span = cheapest(model, X, threat, goal=1, **limits), score_range(model, X, threat, **limits)
        assert (best.lower <= truth + 1e-9).all() and (truth <= best.upper + 1e-9).all()
        np.testing.assert_allclose(
            costs[position_among(owners, points, best.examples)], np.nan_to_num(best.upper, posinf=0)
        )
        assert (span.lower[owners] <= proba + 1e-7).all() and (proba <= span.upper[owners] + 1e-7).all()
        position_among(owners, points, span.upper_examples)
        gaps += (best.lower < best.upper).sum() + (~span.exact).sum()
    assert gaps


@pytest.mark.sweep
@pytest.mark.parametrize("seed", SEEDS)
def test_the_attacks_list_and_keep_to_what_the_threat_allows(seed):
    for model, X, y, threat, (owners, points, _), _ in trials("xgboost", 2, seed, 25):
        listed = attacks.perturbations(X, threat)
        assert listed.sizes.tolist() == np.bincount(owners).tolist(), threat
        ours, theirs = ((t.replace(-0.0, 0.0)).to_numpy().tolist() for t in (listed.to_frame(), points))
        assert sorted(map(str, ours)) == sorted(map(str, theirs))
        towards_wrong = (1 - 2 * y[owners]) * model.predict(points, output_margin=True)
        worst = (2 * y - 1) * least(owners, -towards_wrong, owners >= 0)
        np.testing.assert_allclose(attacks.worst_margins(model, X, y, threat), worst, atol=1e-6)
        position_among(owners, points, attacks.LocalSearch(threat=threat, n_jobs=1).run(model, X).examples)

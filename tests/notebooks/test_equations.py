"""The equations in the cells are the ones that run: an edit changes the real data's results, and as it should."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

from paperlib import as_ensemble, attacks, defences, local_lipschitz
from tests.support.definitions import definitions
from tests.support.notebooks import first_fold, run_cells, source_of

ZOO = {"n_rows": 12, "hs": [0.2]}
AADA = {"n_folds": 2, "lipschitz_rows": 1, "models": ["CART"]}
LIPSCHITZ = {"n_folds": 1, "n_rows": 3, "models": ["GradientBoosting"]}
CENSUS = {"n_rows": 700, "n_trees": 4, "penalties": [10.0], "budgets": [60], "alphas": [0.5], "n_rounds": 1}
DOUBLED = {"np.abs(f(z) - f(x[None])).sum(axis=1)": "2 * np.abs(f(z) - f(x[None])).sum(axis=1)"}
ONLY_ITSELF = {"return top + T * anp.log(anp.sum(anp.exp((losses - top[:, None]) / T), axis=1))": "return losses[:, 0]"}
TURNED_ROUND = {"gradient[:, 0] = -scale": "gradient[:, 0] = scale"}


@pytest.mark.sweep
def test_a_zoo_step_of_half_the_length_is_half_the_learning_rate(shown):
    notebook = run_cells(source_of("01"), ZOO, {"return correction * memory": "return 0.5 * correction * memory"})
    model, X = notebook.classifiers["GradientBoosting"], notebook.fold.X_test
    half, whole = (attacks.Zoo.like_art(learning_rate=rate, random_state=0).run(model, X) for rate in (0.05, 0.1))
    found = notebook.preset.set_index("model").loc["GradientBoosting"]
    assert found.distance == pytest.approx(np.median(half.distance[half.success]))
    assert found.flipped == half.success.mean() and not np.allclose(half.distance, whole.distance)


@pytest.mark.sweep
def test_anchors_of_no_radius_are_copies_of_their_centres(shown):
    notebook = run_cells(source_of("02"), AADA, {"return nearest / 2": "return nearest * 0"})
    fold = notebook.first
    found = notebook.rows.query("fold == 0 and training == 'aada' and measure == 'attacked'").value.item()
    X, y = (library := defences.AADA(random_state=[0, 0])).fit_resample(fold.X_train, fold.y_train)
    copies = np.vstack([fold.X_train, fold.X_train[library.centres_.repeat(5)]])
    models = (notebook.classifiers(1)["CART"].fit(rows, y) for rows in (copies, X))
    with_copies, unedited = (model.score(notebook.attack(model, fold), fold.y_test) for model in models)
    assert found == with_copies != unedited


def test_the_cell_s_anchors_are_the_library_s():
    notebook, fold = definitions("02"), first_fold(5)
    ours = notebook.resamplers(fold)["aada"].fit_resample(fold.X_train, fold.y_train)[0]
    assert np.array_equal(ours, defences.AADA(random_state=[0, 0]).fit_resample(fold.X_train, fold.y_train)[0])


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("edit", "factor", "steps"),
    [(DOUBLED, 2, 10), ({"for _ in range(10):": "for _ in range(1):"}, 1, 1)],
    ids=["ratio", "ascent"],
)
def test_the_lipschitz_estimate_follows_an_edit(shown, edit, factor, steps):
    notebook = run_cells(source_of("03"), LIPSCHITZ, edit)
    fold, found = notebook.chosen[0], notebook.rows.query("training == 'plain'").estimate
    model = notebook.fit("GradientBoosting", fold)["plain"]
    edited, unedited = (local_lipschitz(model, fold.X_test, method="pgd", steps=n).lower for n in (steps, 10))
    np.testing.assert_allclose(found, factor * edited.mean(axis=1), rtol=1e-3)
    assert not np.allclose(found, unedited.mean(axis=1), rtol=0.02)
    assert any("follows your edit" in text for text in shown["text"])


def tuned_scores(notebook, model):
    return pd.DataFrame(notebook.measure(as_ensemble(model), notebook.split, notebook.threat)).f1.to_numpy()


@pytest.mark.sweep
def test_the_census_results_follow_the_logsumexp_and_the_authors_gradient(shown):
    notebook = run_cells(source_of("04"), CENSUS, ONLY_ITSELF | TURNED_ROUND)
    rows, split, unedited = notebook.rows, notebook.split, definitions("04", **CENSUS, compiled=True)

    # An objective that looks only at the row itself trains as if there were no attacker.
    found = rows[(rows.method == notebook.EQUATION) & (rows.train_budget > 0)].f1.to_numpy()
    undefended = unedited.methods(split, notebook.threat.scaled(0))[notebook.OURS](24, 10.0)
    np.testing.assert_allclose(found, tuned_scores(notebook, undefended))
    trained = unedited.search(notebook.EQUATION, split, notebook.threat, 60)[0]
    assert not np.allclose(found, tuned_scores(notebook, trained))

    # A gradient that points uphill learns to be wrong.
    right_way = unedited.as_published(notebook.AUTHORS, split, notebook.threat)
    found = rows[(rows.method == notebook.AUTHORS) & (rows.test_budget == 0) & (rows.train_budget > 0)].f1.item()
    assert found < next(notebook.measure(right_way, split, notebook.threat, tune=False))["f1"] / 3
    assert any("differ from ours by at most 0.00000" in text for text in shown["text"])  # the round by hand


@pytest.mark.parametrize(
    ("number", "edit"),
    [("03", {"> 1e-12": "> 1e-2"}), ("03", {"range(10)": "range(20)"}), ("04", ONLY_ITSELF), ("04", TURNED_ROUND)],
    ids=["ratio", "ascent", "lse", "gradient"],
)
def test_a_compiled_twin_does_not_stand_in_for_an_edited_cell(shown, number, edit):
    with pytest.raises(AssertionError, match=r"would ignore your edit\. Set compiled = False"):
        run_cells(source_of(number), {"compiled": True}, edit)


@pytest.mark.parametrize("T", [1, 0.001])
def test_the_logsumexp_does_not_overflow(T):
    losses = np.random.default_rng(0).random((3, 5)) * 9
    np.testing.assert_allclose(definitions("04").lse(losses, T), T * logsumexp(losses / T, axis=1))

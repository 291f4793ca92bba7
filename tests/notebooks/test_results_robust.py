"""The committed leaderboard is what today's code gives, and its summaries say what the rows do."""

import numpy as np
import pandas as pd
import pytest

from paperlib.experiments import load_results
from tests.support.definitions import definitions
from tests.support.notebooks import run_cells, source_of

OURS, BASELINES = "Robust boosting", ("Chen et al.", "BBM-RS", "ROCT", "GROOT", "FPRDT", "Provable boosting")


@pytest.fixture(scope="module")
def saved():
    return load_results("robust_training")


def test_the_leaderboard_is_fresh(saved, shown):
    old = saved.query("dataset == 'cancer' and fold == 0 and setting == 'default'")
    given = {"dataset": "cancer", "clean_weights": [], "metric": "accuracy"}
    only_one = {"for fold in splits(each))": "for fold in splits(each)[:1])"}
    new = run_cells(source_of("07"), given, only_one).rows.query("setting == 'default'").set_index("method")
    assert sorted(new.index) == sorted(old.method)
    columns = ["radius", "clean", "robust"]
    np.testing.assert_allclose(new.loc[old.method, columns], old[columns], rtol=1e-5)


def test_no_model_passes_the_ceiling(saved):
    best = saved.groupby(["dataset", "fold"]).robust.max()
    assert best.equals(saved[saved.method == "Ceiling"].set_index(["dataset", "fold"]).robust.sort_index())


def test_robust_boosting_leads_at_little_cost(saved):
    robust, clean = (definitions("00").leaderboard(saved, measure).Mean for measure in ("robust", "clean"))
    assert robust[OURS] >= 0.755
    assert robust[OURS] > robust[robust.index.str.startswith(BASELINES)].max()
    assert clean[OURS] >= clean["GROOT forest"] - 0.01


def test_the_lead_is_over_the_best_baseline_at_any_setting():
    scores = {
        (OURS, "default"): [0.7, 0.9],
        (OURS, "tuned"): [1.0, 1.0],
        ("ROCT", "default"): [0.8, 0.5],
        ("ROCT", "tuned"): [0.6, 0.8],
        ("Ceiling", "default"): [1.0, 1.0],
    }
    rows = pd.DataFrame(
        [("toy", *key, fold, value) for key, values in scores.items() for fold, value in enumerate(values)],
        columns=["dataset", "method", "setting", "fold", "robust"],
    )
    lead = definitions("00").leads(rows).loc["toy"]
    assert lead["best rival"] == "ROCT, tuned"
    assert lead.lead.mean == pytest.approx(0.1) and np.isnan(lead.lead.low)


def test_no_published_entry_failed_and_each_defence_has_its_placebo(saved):
    settings = saved.groupby("method").setting.agg(set)
    assert saved.failure.isna().all() and settings["Gradient boosting"] == {"default", "tuned"}
    assert all({"placebo", "tuned placebo"} <= own for own in settings[settings.index.str.startswith(BASELINES)])

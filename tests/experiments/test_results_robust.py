"""The committed leaderboard is what today's code gives, and its summaries say what the rows do."""

import numpy as np
import pandas as pd
import pytest

from paperlib.experiments import robust_training as experiment
from paperlib.experiments.protocol import numeric_table, split
from paperlib.files import HOME


@pytest.fixture(scope="module")
def saved():
    files = sorted((HOME / "results/robust_training").glob("*.csv"))
    return pd.concat(map(pd.read_csv, files), ignore_index=True)


def test_the_leaderboard_is_fresh(saved):
    old = saved.query("dataset == 'cancer' and fold == 0 and setting == 'default'")
    fold = next(split(*numeric_table("cancer"), 5))
    new = experiment.measure([fold], old.radius.iloc[0], tune=False, clean_weights=[])
    assert new.method.tolist() == old.method.tolist()
    np.testing.assert_allclose(new[["clean", "robust"]], old[["clean", "robust"]], rtol=1e-5)


def test_no_model_passes_the_ceiling(saved):
    best = saved.groupby(["dataset", "fold"]).robust.max()
    assert best.equals(saved[saved.method == experiment.CEILING].set_index(["dataset", "fold"]).robust)


def test_robust_boosting_leads_at_little_cost(saved):
    robust, clean = (experiment.leaderboard(saved, measure).Mean for measure in ("robust", "clean"))
    assert robust[experiment.OURS] >= 0.755
    assert robust[experiment.OURS] > robust[robust.index.str.startswith(experiment.BASELINES)].max()
    assert clean[experiment.OURS] >= clean[experiment.FOREST] - 0.01


def test_the_lead_is_over_the_best_baseline_at_any_setting():
    scores = {
        (experiment.OURS, "default"): [0.7, 0.9],
        (experiment.OURS, "tuned"): [1.0, 1.0],
        ("ROCT", "default"): [0.8, 0.5],
        ("ROCT", "tuned"): [0.6, 0.8],
        (experiment.CEILING, "default"): [1.0, 1.0],
    }
    rows = pd.DataFrame(
        [("toy", *key, fold, value) for key, values in scores.items() for fold, value in enumerate(values)],
        columns=["dataset", "method", "setting", "fold", "robust"],
    )
    lead = experiment.lead(rows).loc["toy"]
    assert lead["best baseline"] == "ROCT, tuned"
    assert [lead.low, lead.lead, lead.high] == pytest.approx([0.1] * 3)

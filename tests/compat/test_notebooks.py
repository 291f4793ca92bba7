"""The notebooks that `paperlib init` copied at 58be55e still run, and measure what the published run did."""

import numpy as np
import pytest

from tests.release.record import HERE
from tests.support.notebooks import run_cells, saved

TWO = ["CART", "AdaBoost"]
# For each notebook: small parameters, and which of its rows are also among the published ones.
RUNS = {
    "00_summary": ({}, None),
    "01_zoo": ({"hs": [0.0001, 0.2]}, ("zoo", ["model", "variant", "h"])),
    "02_aada": ({"n_folds": 2, "lipschitz_rows": 1, "models": ["CART", "GROOT"]}, None),
    "03_lipschitz": ({"n_rows": 15, "models": TWO}, ("lipschitz", ["fold", "model", "training", "row"])),
    "04_gbdt_census": ({"n_rows": 400, "n_trees": 3}, None),
    "05_ablation": (
        {"ps": [5], "gammas": [0.1], "models": ["AdaBoost"]},
        ("ablation", ["fold", "model", "p", "gamma"]),
    ),
    "06_exact_attacks": ({"models": ["CART"], "attack_rows": 2}, None),
    "07_robust_training": ({"n_folds": 2, "clean_weights": [0.25, 1.0]}, None),
}


@pytest.mark.parametrize("path", sorted((HERE / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_copy_of_a_notebook_still_runs(path, shown, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parameters, published = RUNS[path.stem]
    notebook = run_cells(path, parameters)
    assert shown["text"] and shown["figures"]
    if published:
        table, keys = published
        rows = notebook.rows.drop(columns="dataset").set_index(keys)
        old = saved(table, "heart").set_index(keys).loc[rows.index, rows.columns]
        np.testing.assert_allclose(rows.to_numpy(float), old.to_numpy(float), rtol=1e-5)

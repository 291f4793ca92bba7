import lightgbm
import numpy as np

from engine.tests.support.datasets import load_dataset
from treeproof import as_ensemble


def test_a_booster_with_categories_and_no_names_takes_a_named_table_by_position():
    X, y = (part[:500] for part in load_dataset("census"))
    unnamed = X.set_axis([f"Column_{j}" for j in range(X.shape[1])], axis=1)
    booster = lightgbm.train({"objective": "binary", "verbosity": -1}, lightgbm.Dataset(unnamed, y), 5)
    np.testing.assert_allclose(as_ensemble(booster, X).predict_proba(X)[:, 1], booster.predict(X))

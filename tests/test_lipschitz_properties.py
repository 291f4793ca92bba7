"""Exact Lipschitzness and cut-offs against enumeration, on every family of model."""

import numpy as np
import pytest

from engine.tests.exact.test_properties import case  # noqa: F401
from engine.tests.support import brute
from engine.tests.support.methods import lagrangian_only
from paperlib.lipschitz import local_lipschitz
from treeproof.exact.questions.min_distance import min_distance


@pytest.mark.sweep
def test_cutoffs_and_lipschitzness(case):  # noqa: F811
    model, X, _, seed = case
    if len(model.classes_) > 2:
        with pytest.raises(ValueError, match="binary"):
            local_lipschitz(model, X, [0.1])
        return
    if not hasattr(model, "predict_proba"):
        with pytest.raises(ValueError, match="hard vote"):
            min_distance(model, X, cutoff=0.4)
        return
    cutoff, scale = np.random.default_rng(seed).choice([0.25, 0.4, 0.5, 0.75]), dict.fromkeys("abn", 1)
    true = brute.nearest(model, X, scale, lambda Z: model.predict_proba(Z)[:, 1].astype(float) >= cutoff)
    np.testing.assert_allclose(min_distance(model, X, cutoff=cutoff).upper, true["inf"], rtol=1e-9, atol=1e-100)
    radii = [0.11, 0.31, 1.01]
    found = local_lipschitz(model, X, radii)
    np.testing.assert_allclose(found.lower, brute.lipschitz(model, X, radii), rtol=2e-3)
    with lagrangian_only():
        np.testing.assert_allclose(min_distance(model, X, 1, cutoff=cutoff).lower, true[1], rtol=1e-9, atol=1e-100)
        np.testing.assert_allclose(local_lipschitz(model, X, radii).lower, found.lower, rtol=1e-6)
    # A row that lies one float from a threshold at 0 has a ratio beyond float64, whose upper bound is infinity.
    overflows = (found.lower > 1e300) & (found.upper == np.inf)
    np.testing.assert_array_equal(found.lower[~overflows], found.upper[~overflows])

"""An end of a range is exact only if it is reached, and it is a bound in any case, under every head."""

import itertools

import lightgbm as lgb
import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import AdaBoostRegressor
from sklearn.tree import DecisionTreeRegressor

from engine.tests.support.built import CALIBRATIONS
from engine.tests.support.models import LGB
from treeproof import Box, score_range, verify

MOVES = np.array([(*move, 0) for move in itertools.product(range(-2, 3), repeat=2)])
THREAT = Box({0: (-2, 2), 1: (-2, 2)})


def reached(predict, X):
    found = predict((X[:, None] + MOVES).reshape(-1, 3))
    return found.reshape(len(X), len(MOVES), *found.shape[1:])


@pytest.mark.sweep
@pytest.mark.parametrize("method", CALIBRATIONS)
@pytest.mark.parametrize("classes", [3, 4])
def test_calibrated_probabilities_of_several_classes(method, classes):
    rng = np.random.default_rng(classes)
    X = rng.integers(0, 14, (1200, 3))
    score = np.cos(X[:, 0]) + X[:, 1] / 3 + X[:, 2] / 7 + rng.normal(0, 0.2, len(X))
    y = np.digitize(score, np.quantile(score, np.arange(1, classes) / classes))
    model = CalibratedClassifierCV(lgb.LGBMClassifier(**LGB), method=method, cv=3).fit(X, y)
    proba = reached(model.predict_proba, X[:40])
    for k in range(classes):
        span = score_range(model, X[:40], THREAT, label=k, n_jobs=1, timeout=None, max_nodes=20_000)
        least, most = proba[..., k].min(axis=1), proba[..., k].max(axis=1)
        assert (span.lower <= least + 1e-9).all() and (most <= span.upper + 1e-9).all()
        np.testing.assert_allclose(
            [span.lower[span.exact], span.upper[span.exact]], [least[span.exact], most[span.exact]], atol=1e-9
        )
        assert span.exact.mean() > 0.3 and ((span.reason == "") == span.exact).all()


def test_a_weighted_median_at_a_tie():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 14, (300, 3))
    model = AdaBoostRegressor(DecisionTreeRegressor(max_depth=3), n_estimators=4, random_state=0)
    model.fit(X, X[:, 0] * X[:, 1] + rng.normal(0, 9, 300))
    model.estimator_weights_[:] = 1  # so that half of the weight lies on either side in every row
    values, own = reached(model.predict, X[:60]), model.predict(X[:60])
    span, report = score_range(model, X[:60], THREAT), verify(model, X[:60], None, THREAT, tolerance=10)
    assert (span.lower <= values.min(axis=1)).all() and (values.max(axis=1) <= span.upper).all()
    assert (span.upper == values.max(axis=1))[span.exact].all()
    strays = (abs(values - own[:, None]) > 10).any(axis=1)
    assert strays.any() and "robust" not in report.verdict[strays] and "vulnerable" not in report.verdict[~strays]

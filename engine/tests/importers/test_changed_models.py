"""An ensemble is refused once its model has been refitted or reconfigured."""

import lightgbm as lgb
import pytest
from sklearn.model_selection import FixedThresholdClassifier

import treeproof
from engine.tests.support.models import LGB, fitted_or_pipeline, fitted_pipeline, table
from treeproof import Ball, verify


def thresholded():
    X, y = table(0)
    return FixedThresholdClassifier(lgb.LGBMClassifier(**LGB), threshold=0.5).fit(X, y), X, y


def still_training():
    X, y = table(0)
    return lgb.train(LGB | {"objective": "binary"}, lgb.Dataset(X, y), 3, keep_training_booster=True), X, y


def swap_leaves(model):
    values = (model[-1] if hasattr(model, "steps") else model).tree_.value
    values[:] = values[..., ::-1].copy()


CHANGES = {
    "refit": (lambda: fitted_or_pipeline("lightgbm"), lambda model, X, y: model.fit(X[:60], y[:60])),
    "missing": (lambda: fitted_or_pipeline("xgboost"), lambda model, X, y: model.set_params(missing=0.25)),
    "warm start": (
        lambda: fitted_or_pipeline("forest"),
        lambda m, X, y: m.set_params(warm_start=True, n_estimators=5).fit(X, y),
    ),
    "one step": (fitted_pipeline, lambda model, X, y: model[0].fit(X[:60])),
    "threshold": (thresholded, lambda model, X, y: model.set_params(threshold=0.5001)),
    "a leaf of a booster": (still_training, lambda model, X, y: model.set_leaf_output(1, 0, -3.0)),
    "the leaves of a tree": (lambda: fitted_or_pipeline("cart"), lambda model, X, y: swap_leaves(model)),
    "one more round": (still_training, lambda model, X, y: model.update()),
}


@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.parametrize("used", [False, True])
def test_an_ensemble_is_refused_once_its_model_has_changed(name, used):
    make, change = CHANGES[name]
    model, X, y = make()
    ensemble = treeproof.as_ensemble(model, X)
    if used:
        verify(ensemble, X, y, Ball(0.3))
    change(model, X, y)
    with pytest.raises(ValueError, match="refitted or changed since as_ensemble read it"):
        verify(ensemble, X, y, Ball(0.3))
    assert "robust" in verify(model, X, y, Ball(0.3)).verdict


@pytest.mark.parametrize("family", ["forest", "xgboost", "lightgbm", "histogram", "pipeline"])
def test_a_change_that_leaves_the_trees_as_they_were_is_no_refusal(family):
    model, X, y = fitted_or_pipeline(family)
    ensemble = treeproof.as_ensemble(model)
    expected = verify(ensemble, X, y, Ball(0.3)).verdict
    model.owner = "the risk team"
    assert (verify(ensemble, X, y, Ball(0.3)).verdict == expected).all()

"""Checking verdicts against a model's own answers on every table that the attacker can make."""

import numpy as np

from engine.tests.support.models import FAMILIES
from treeproof import verify


def assert_exact(model, X, threat, tries, **options):
    """The verdicts are those of putting each table of `tries` to the model, and some rows fall on either side."""
    y = model.predict(X)
    report = verify(model, X, y, threat, **options)
    fooled = np.any([model.predict(Z) != y for Z in tries], axis=0)
    assert 0 < fooled.sum() < len(y)
    np.testing.assert_array_equal(report.verdict, np.where(fooled, "vulnerable", "robust"))
    np.testing.assert_array_equal(model.predict(report.examples) != y, fooled)
    assert type(report.examples) is type(X)
    return report


def step_n(X, steps=(-1, 1)):
    return [X.assign(n=X.n + step) for step in steps]


def make(family):
    return FAMILIES[family][0](0)

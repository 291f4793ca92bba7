import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from engine.tests.support.models import FAMILIES, fitted
from paperlib.lipschitz import local_lipschitz

STUMP = DecisionTreeClassifier().fit([[0.0], [1.0]], [0, 1])


def written_out(model, x, start, epsilon, output):
    """Projected ascent on the library's own predictions, with a separate question for each probe."""

    def f(points):
        return model.predict_proba(points) if output == "proba" else np.eye(3)[model.predict(points)]

    def ratio(points):
        distance = np.abs(points - x).max(axis=1)
        return np.abs(f(points) - f([x])).sum(axis=1) / np.where(distance > 0, distance, 1)

    path, steps = [x + start * epsilon], np.eye(len(x)) * epsilon / 5
    for _ in range(10):
        up, down = (ratio(np.clip(path[-1] + side, x - epsilon, x + epsilon)) for side in (steps, -steps))
        path.append(np.clip(path[-1] + np.sign((up - down).round(9)) @ steps, x - epsilon, x + epsilon))
    return ratio(np.array(path)).max()


@pytest.mark.parametrize("output", ["proba", "label"])
@pytest.mark.parametrize("kind", [GradientBoostingClassifier, RandomForestClassifier])
def test_the_ascent_is_the_plain_one(kind, output):
    rng = np.random.default_rng(0)
    model = kind(n_estimators=4, random_state=0).fit(rng.random((60, 3)), rng.integers(0, 3, 60))
    X, starts = rng.random((6, 3)), np.random.default_rng(5).uniform(-1, 1, (6, 2, 3))[:, 1]
    found = local_lipschitz(model, X, 0.3, "pgd", output=output, random_state=5).lower[:, 0]
    expected = [
        max(written_out(model, x, begin, 0.3, output) for begin in (0, start))
        for x, start in zip(X, starts, strict=True)
    ]
    np.testing.assert_allclose(found, expected)


def test_a_stump_in_closed_form():
    exact = local_lipschitz(STUMP, [[0.395], [-4.5]])
    assert exact.epsilons.tolist() == [k / 100 for k in range(1, 101)]
    np.testing.assert_allclose(exact.by_radius, (exact.epsilons > 0.105) * 2 / 0.105 / 2, rtol=1e-5)
    assert float(exact) == pytest.approx(0.9 / 0.105, rel=1e-5)
    estimate = local_lipschitz(STUMP, [[0.395]], [0, 0.1, 1], "pgd", restarts=0)
    assert estimate.lower[0] == pytest.approx([0, 0, 2 / 0.2]) and np.isinf(estimate.upper).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_the_estimate_never_passes_the_exact_value(family):
    model, X, _ = fitted(family, 1)
    for output in ("proba", "label"):
        estimate, exact = (local_lipschitz(model, X[:25], [0.1, 0.6, 2], m, output=output) for m in ("pgd", "exact"))
        assert estimate.lower.any()
        assert (estimate.lower / 1.0001 <= exact.upper + 1e-5).all()


def test_threads_change_nothing():
    X = np.random.default_rng(0).random((200, 1))
    one, two = (local_lipschitz(STUMP, X, [0.1, 0.3], "pgd", n_jobs=n).lower for n in (1, 2))
    assert np.array_equal(one, two)


@pytest.mark.parametrize(
    "options",
    [
        *({"epsilons": bad} for bad in ([], [-1], [np.nan], "wide", [[0.1]])),
        *({"method": "fgsm"}, {"output": "margin"}, {"steps": 0}, {"restarts": -1}),
    ],
)
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        local_lipschitz(STUMP, [[0.0]], **options)

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, minmax_scale
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from engine.tests.support.models import FAMILIES, fitted
from paperlib.attacks import Zoo
from treeproof.attacks.base import Attack
from treeproof.importers.prepare import as_ensemble
from treeproof.model import nearby


class Opaque:
    """A model that shows only its probabilities, and counts the questions."""

    def __init__(self, model):
        self.proba, self.classes_, self.calls, self.points = model.predict_proba, model.classes_, 0, 0

    def predict_proba(self, X):
        self.calls, self.points = self.calls + 1, self.points + len(X)
        return self.proba(X)


def blobs(classes=2, rows=60):
    X, y = make_blobs(rows, 2, centers=classes, cluster_std=2.5, random_state=4)
    return minmax_scale(X), y


def boosted():
    X, y = blobs()
    return GradientBoostingClassifier(n_estimators=15, random_state=0).fit(X, y), X, y


def written_out(model, x0, zoo):
    """One round of eqs. 1 to 3 on all coordinates, up to the first example, with nothing shared with the attack."""
    label, eye, mean, square = model.predict([x0])[0], np.eye(len(x0)), 0, 0

    def loss(x, start):
        proba = model.predict_proba([x])[0]
        proba = np.log(proba) if zoo.loss == "log" else proba
        return np.sum((x - start) ** 2) + zoo.c * max(proba[label] - np.delete(proba, label).max(), 0)

    start, noise = x0, np.zeros(len(x0))
    for t in range(1, 200):
        up, down = (np.array([loss(start + noise + s * zoo.h * e, start) for e in eye]) for s in (1, -1))
        g, curve = (up - down) / (2 * zoo.h), (up - 2 * loss(start + noise, start) + down) / zoo.h**2
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
        adam = np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * mean / (np.sqrt(square) + 1e-8)
        noise = noise - zoo.learning_rate * (adam if zoo.solver == "adam" else g / np.where(curve > 0, curve, 1))
        x = start + noise
        start = x if zoo.compound else start
        if model.predict([x])[0] != label:
            return x, t
    raise AssertionError("no example")


@pytest.mark.parametrize("options", [{}, {"solver": "newton"}, {"loss": "probability", "compound": True}])
def test_steps_are_the_equations(options):
    X, y = blobs(3)
    model = LogisticRegression(C=10).fit(X, y)
    options = {"h": 0.01, "c": 5.0, "learning_rate": 0.02, "search_steps": 1, "stop_early": False} | options
    for x0 in X[:4]:
        expected, steps = written_out(model, x0, Zoo(**options))
        np.testing.assert_allclose(Zoo(max_iter=steps, **options).run(model, [x0]).examples[0], expected, atol=1e-6)


@pytest.mark.parametrize("kappa", [0, 0.5])
def test_nears_the_closed_form_on_a_linear_model(kappa):
    X, y = blobs()
    model = LogisticRegression(C=10).fit(X, y)
    result = Zoo(kappa=kappa, random_state=0).run(model, X)
    least = (np.abs(model.decision_function(X)) + kappa) / np.linalg.norm(model.coef_)
    assert result.success.all()
    assert (result.distance >= least - 1e-9).all()
    assert np.median(result.distance / least) < 1.1


def test_targeted_reaches_the_named_class():
    X, y = blobs(3)
    names = np.array(["a", "b", "c"])
    model, wanted = LogisticRegression(C=10).fit(X, names[y]), names[(y + 1) % 3]
    result = Zoo(targeted=True, random_state=0).run(model, X, wanted)
    assert result.success.mean() > 0.9
    assert np.array_equal(model.predict(result.examples) == wanted, result.success)


@pytest.mark.sweep
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family(family, classes):
    model, X, _ = fitted(family, 0, classes)
    ensemble = as_ensemble(model, X)
    result = Zoo.like_art(h=0.8, learning_rate=0.4, random_state=0).run(ensemble, X)
    assert result.success.any()
    assert np.array_equal(model.predict(result.examples) != model.predict(X), result.success)
    assert result.examples.dtypes.equals(X.dtypes) and result.examples.isna().equals(X.isna())
    assert result.examples[~result.success].equals(X[~result.success])
    assert result.examples.select_dtypes("category").equals(X.select_dtypes("category"))
    moves = (result.examples.select_dtypes("number") - X.select_dtypes("number")).fillna(0)
    expected = np.where(result.success, np.linalg.norm(moves, axis=1), np.inf)
    np.testing.assert_allclose(result.distance, expected, rtol=1e-6)

    values, paths = ensemble.read(X).values, nearby.new_paths(ensemble.trees, X.shape[1])
    nearby.trace_row(ensemble.trees, paths, values[0])
    proba = np.empty((len(X), classes))
    for point, out in zip(values, proba, strict=True):
        nearby.proba_at(ensemble.trees, paths, point, out)
    assert np.array_equal(proba, ensemble.predict_proba(X))


@pytest.mark.parametrize("zoo", [Zoo.like_art(random_state=1), Zoo(h=0.3, max_iter=20, coordinates=2, random_state=1)])
def test_batches_match_the_compiled_loop(zoo):
    model, X, _ = fitted("xgboost", 0)
    X = X[:30]
    opaque = Opaque(as_ensemble(model, X))
    compiled, batched = zoo.run(model, X), zoo.run(opaque, X)
    assert compiled.success.any()
    pd.testing.assert_frame_equal(compiled.examples, batched.examples, rtol=1e-9)  # two logarithms may round apart
    assert np.array_equal(compiled.queries, batched.queries)
    assert opaque.points == batched.queries.sum() + 2 * len(X)  # labels before, and the replay after
    assert opaque.calls <= 2 * zoo.max_iter * zoo.search_steps + 3


def own_adam(up, here, down, h, memory):
    g = (up - down) / (2 * h)
    memory["t"] += 1
    memory["mean"], memory["square"] = 0.9 * memory["mean"] + 0.1 * g, 0.999 * memory["square"] + 0.001 * g**2
    correction = np.sqrt(1 - 0.999 ** memory["t"]) / (1 - 0.9 ** memory["t"])
    return correction * memory["mean"] / (np.sqrt(memory["square"]) + 1e-8)


@pytest.mark.parametrize("own", [{"solver": own_adam}, {"loss": lambda own, other: np.log(own) - np.log(other)}])
@pytest.mark.parametrize("targeted", [False, True])
def test_functions_of_your_own_stand_in_for_the_compiled_ones(own, targeted):
    model, X, _ = boosted()
    y = 1 - model.predict(X) if targeted else None
    settings = {"h": 0.2, "learning_rate": 0.1, "max_iter": 20, "coordinates": 1, "random_state": 0}
    expected, found = (Zoo(targeted=targeted, **settings, **more).run(model, X, y) for more in ({}, own))
    assert expected.success.mean() > 0.5
    np.testing.assert_allclose(found.examples, expected.examples, atol=1e-6)


@pytest.mark.parametrize("budget", [1, 4, 50])
def test_both_loops_keep_to_a_budget(budget):
    model, X, _ = boosted()
    zoo, opaque = Zoo.like_art(max_queries=budget, random_state=0), Opaque(as_ensemble(model))
    compiled, batched = zoo.run(model, X), zoo.run(opaque, X)
    assert np.array_equal(compiled.examples, batched.examples) and np.array_equal(compiled.queries, batched.queries)
    assert budget - 3 < compiled.queries.max() <= budget and opaque.points == batched.queries.sum() + 2 * len(X)


def test_seed_decides_and_threads_do_not():
    model, X, _ = boosted()
    X = np.tile(X, (6, 1))
    one, two, other = (Zoo.like_art(random_state=s, n_jobs=n).run(model, X) for s, n in [(0, 1), (0, 2), (1, 1)])
    assert np.array_equal(one.examples, two.examples)
    assert not np.array_equal(one.examples, other.examples)


def test_the_papers_h_sees_no_slope_on_a_stump():
    stump = DecisionTreeClassifier().fit([[0.0], [1.0]], [0, 1])
    narrow = Zoo().run(stump, [[0.4]])
    assert (narrow.success[0], narrow.distance[0], narrow.examples[0, 0]) == (False, np.inf, 0.4)
    assert 0.1 <= Zoo(h=0.2).run(stump, [[0.4]]).distance[0] < 0.12


def test_wrong_rows_count_at_distance_zero():
    model, X, _ = boosted()
    result = Zoo.like_art().run(model, X, 1 - model.predict(X))
    assert result.success.all() and not result.distance.any() and np.array_equal(result.examples, X)


def test_scale_bounds_and_column_order():
    X = pd.DataFrame({"income": [40_000, 60_000] * 2, "debt": [0.0, 0.0, 1.0, 1.0]})
    model = DecisionTreeClassifier().fit(X, ["no", "yes"] * 2)
    row = pd.DataFrame({"note": ["kept"], "debt": [0.5], "income": [49_000]}, index=[7])
    found = Zoo.like_art(scale={"income": 20_000, "debt": 0}, random_state=0).run(model, row)
    assert found.examples.income[7] > 50_000 and found.examples.dtypes.equals(row.dtypes)
    assert found.distance[0] == (found.examples.income[7] - 49_000) / 20_000
    for most, succeeds in [(49_900, False), (50_500, True)]:
        bounded = Zoo(h=0.2, scale=20_000, bounds=(0, [1, most])).run(model, row[["debt", "income"]])
        assert bounded.success[0] == succeeds and bounded.examples.income[7] <= most
    assert not Zoo.like_art(scale=0).run(model, row).success.any()


def test_a_pipeline_with_text_is_a_black_box():
    values, y = blobs()
    X = pd.DataFrame(values, columns=["a", "b"]).assign(town=["north", "south"] * 30)
    encode = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = make_pipeline(encode, LogisticRegression()).fit(X, y)
    shuffled = X[["town", "b", "a"]].set_axis([0] * len(X))
    result = Zoo(max_iter=20, learning_rate=0.1, c=10, search_steps=1).run(model, shuffled)
    assert (model.predict(result.examples) != model.predict(X)).all()
    assert result.examples.town.equals(shuffled.town)


class Claims(Attack):
    def search(self, victim):
        return np.array([[3.0, 4.0], [0.5, 9.0]])


@pytest.mark.parametrize(("norm", "distance"), [("inf", 4), (2, 5), (1, 7), (0, 2)])
def test_a_claimed_example_is_not_believed(norm, distance):
    stump = as_ensemble(DecisionTreeClassifier().fit([[0, 0], [2, 0]], [0, 1]))
    result = Claims(norm=norm).run(stump, np.zeros((2, 2)))
    assert result.distance.tolist() == [distance, np.inf]
    assert result.examples.tolist() == [[3, 4], [0, 0]]


@pytest.mark.parametrize(
    "options",
    [{"h": 0}, {"c": np.nan}, {"kappa": -1}, {"max_iter": 1.5}, {"solver": "sgd"}, {"loss": "l2"}, {"scale": -1}],
)
def test_bad_settings(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Zoo(**options)


def test_bad_runs():
    model, X, y = boosted()
    for bounds in [(1, 0), 3, (0, [1]), (0, [1, 1, 1]), ("a", "b")]:
        with pytest.raises(ValueError, match="bounds"):
            Zoo(bounds=bounds).run(model, X)
    with pytest.raises(ValueError, match="compound"):
        Zoo.like_art(solver="newton")
    with pytest.raises(ValueError, match="needs y"):
        Zoo(targeted=True).run(model, X)
    with pytest.raises(ValueError, match="3 labels"):
        Zoo().run(model, X, y[:3])
    with pytest.raises(TypeError, match="regressor"):
        Zoo().run(DecisionTreeRegressor().fit(X, y), X)
    with pytest.raises(ValueError, match="not fitted"):
        Zoo().run(LogisticRegression(), X)
    broken = Opaque(model)
    for answer, cause in [(np.full((60, 2), np.nan), "missing"), (np.ones(60), "shape"), (np.ones((60, 3)), "shape")]:
        broken.proba = lambda X, answer=answer: answer
        with pytest.raises(ValueError, match=cause):
            Zoo().run(broken, X)

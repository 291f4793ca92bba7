import tracemalloc

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from scipy import stats
from scipy.spatial import KDTree
from sklearn.metrics.pairwise import nan_euclidean_distances
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from paperlib.defences import AADA
from treeproof.tables import neighbours


@pytest.mark.parametrize("seed", range(12))
def test_radii_and_balls_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(50, 2 + seed % 5)), rng.integers(0, 2 + seed % 3, 50)
    units = rng.uniform(0.5, 20, X.shape[1])
    if seed % 2:
        X[:, 1:][rng.random((50, X.shape[1] - 1)) < 0.15] = np.nan
    aada = AADA(0.3, 4, scale=units, random_state=seed)
    X2, y2 = aada.fit_resample(X * units, y)
    assert len(set(aada.centres_)) == 15 and X2.shape == (110, X.shape[1])
    assert np.array_equal(X2[:50], X * units, equal_nan=True) and np.array_equal(y2[:50], y)
    # scikit-learn scales a distance up for the columns that it had to skip; AADA does not.
    shared = ~np.isnan(X) * 1.0 @ ~np.isnan(X).T
    apart = nan_euclidean_distances(X) * np.sqrt(shared / X.shape[1])
    np.testing.assert_allclose(aada.radii_, [apart[c, y != y[c]].min() / 2 for c in aada.centres_], atol=1e-7)
    parents = aada.centres_.repeat(4)
    moves = np.linalg.norm(np.nan_to_num(X2[50:] / units - X[parents]), axis=1)
    assert (moves > 0).all() and (moves <= aada.radii_.repeat(4) + 1e-12).all()
    assert np.array_equal(y2[50:], y[parents]) and np.array_equal(np.isnan(X2[50:]), np.isnan(X[parents]))


AWKWARD = {
    "plain": lambda X, rng: X,
    "far from zero": lambda X, rng: X + 1e12,
    "tiny": lambda X, rng: X * 1e-140,
    "huge": lambda X, rng: X * 1e140,
    "ties and twins": lambda X, rng: X.round() / 10,
    "near ties": lambda X, rng: X.round() + 1e-9 * rng.random(X.shape),
    "outliers": lambda X, rng: X * 10.0 ** rng.choice([-30, 0, 0, 0, 30], (len(X), 1)),
    "constant": lambda X, rng: np.ones_like(X),
}


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize("missing", [0, 0.02, 0.6])
def test_the_neighbour_search_discards_no_nearest_row(monkeypatch, kind, missing):
    monkeypatch.setattr(neighbours, "PAIRS", 5000)
    rng = np.random.default_rng(0)
    for d, n_classes in [(1, 2), (3, 7), (13, 2), (40, 3)]:
        X, y = AWKWARD[kind](rng.normal(size=(300, d)), rng), rng.integers(n_classes, size=300)
        X[:, d // 3 :][rng.random((300, d - d // 3)) < missing] = np.nan
        squares = np.where(y[:, None] != y, np.nansum((X[:, None] - X) ** 2, axis=2), np.inf)
        np.testing.assert_allclose(AADA(1).fit(X, y).radii_, np.sqrt(squares.min(axis=1)) / 2, rtol=1e-14)


def test_rows_that_are_all_equally_far_apart_take_little_memory():
    X = np.eye(600)
    tracemalloc.start()
    aada = AADA(1).fit(X, np.arange(600) % 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (aada.radii_ == np.sqrt(2) / 2).all() and peak < 100e6  # all the tied pairs' differences are 430 MB


@pytest.mark.parametrize("d", [2, 11, 30])
def test_radii_match_a_k_d_tree(d):
    X = np.random.default_rng(0).normal(size=(10_000, d))
    aada = AADA(0.02, random_state=0).fit(X, y := X[:, 0] > 0)
    trees = {label: KDTree(X[y != label]) for label in (False, True)}
    np.testing.assert_allclose(aada.radii_, [trees[y[c]].query(X[c])[0] / 2 for c in aada.centres_], rtol=1e-15)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_in_few_dimensions_not_every_pair_is_compared(monkeypatch, missing):
    monkeypatch.setattr(neighbours, "_by_products", None)  # which would compare every pair
    rng = np.random.default_rng(0)
    X, y = rng.random((40_000, 3)), rng.integers(2, size=40_000)
    X[:, 1:][rng.random((40_000, 2)) < missing] = np.nan
    aada = AADA(random_state=0).fit(X, y)
    nearest = [np.nansum((X[y != y[c]] - X[c]) ** 2, axis=1).min() ** 0.5 for c in aada.centres_[:20]]
    np.testing.assert_allclose(aada.radii_[:20], np.array(nearest) / 2, rtol=1e-14)


@pytest.mark.parametrize("d", [1, 2, 10])
def test_uniform_in_the_volume(d):
    X = np.array([np.zeros(d), 2 * np.eye(d)[0]])
    points = AADA(1, 4000, random_state=0).fit_resample(X, [0, 1])[0][2:4002]
    assert stats.kstest(np.linalg.norm(points, axis=1) ** d, "uniform").pvalue > 0.01
    along = points.sum(axis=1) / np.sqrt(d)  # on any axis, a uniform ball has this beta distribution
    assert stats.kstest((along + 1) / 2, stats.beta((d + 1) / 2, (d + 1) / 2).cdf).pvalue > 0.01


def test_frames_keep_their_names_and_types():
    X = pd.DataFrame(
        {
            "age": [20, 30, 40, 50],
            "rate": np.float32([0.1, 0.2, 0.3, 0.4]),
            "visits": pd.array([1, None, 3, 4], "Int64"),
            "code": [7, 8, 7, 8],
            "town": ["a", "b", None, "a"],
            "kind": pd.Categorical([1, 2, 1, 2]),
            "smokes": [True, False, True, True],
        },
        index=[9, 9, 3, 1],
    )
    y, before = pd.Series(["no", "no", "yes", "yes"], X.index, "category", "ill"), X.copy()
    X2, y2 = AADA(1, 3, scale={"code": 0}, random_state=0).fit_resample(X, y)
    rows, copied = [*range(4), *np.arange(4).repeat(3)], ["code", "town", "kind", "smokes"]
    assert X.equals(before) and list(X2) == list(X)
    assert X2.dtypes[:3].astype(str).tolist() == ["float64", "float32", "Float64"]
    assert X2[copied].equals(X[copied].iloc[rows].reset_index(drop=True))
    assert X2.visits.isna().tolist() == X.visits.isna().iloc[rows].tolist()
    assert (X2.age[4:] % 1 > 0).all()
    pd.testing.assert_series_equal(y2, y.iloc[rows].reset_index(drop=True))


def test_a_twin_in_another_class_gives_copies():
    X2, y2 = AADA(1, 2).fit_resample([[1, 1], [1, 1]], ["a", "b"])
    assert (X2 == 1).all() and y2.tolist() == list("abaabb")


def test_seeds_and_nothing_to_add():
    X, y = np.random.default_rng(0).random((30, 2)), np.arange(30) % 2
    first, again, other = (AADA(random_state=seed).fit_resample(X, y)[0] for seed in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    for idle in (AADA(gamma=0), AADA(p=0)):
        assert np.array_equal(idle.fit_resample(X, y)[0], X)


def test_in_a_pipeline_only_training_rows_grow():
    X, y = np.random.default_rng(0).random((60, 2)), np.arange(60) % 2
    pipeline = make_pipeline(AADA(random_state=0), DecisionTreeClassifier())
    search = GridSearchCV(pipeline, {"aada__p": [7]}, cv=2, error_score="raise").fit(X, y)
    assert search.best_estimator_[-1].tree_.n_node_samples[0] == 60 + 6 * 7
    assert len(search.predict(X)) == 60


def test_no_distance_matrix():
    X = np.random.default_rng(0).random((20_000, 3))
    tracemalloc.start()
    AADA(1, 1).fit_resample(X, X[:, 0] > 0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * X.nbytes  # a matrix between the classes would be over 1,600 times X


@pytest.mark.parametrize(
    ("options", "X", "y", "cause"),
    [
        ({"gamma": 1.5}, [[0], [1]], [0, 1], "gamma"),
        ({"p": 2.5}, [[0], [1]], [0, 1], "p is"),
        ({"gamma": 1, "p": 10**9}, [[0], [1]], [0, 1], "limit"),
        ({}, [[0], [1]], [1, 1], "only one"),
        ({}, [[0], [1]], [0, 1, 1], "one label for each"),
        ({}, [[0], [1]], [0, None], "missing label"),
        ({}, [[0], [1]], [0.3, 0.7], "continuous"),
        ({}, [[0], [np.inf]], [0, 1], "infinite"),
        ({}, [["a"], ["b"]], [0, 1], "numeric column"),
    ],
)
def test_bad_input(options, X, y, cause):
    with pytest.raises(ValueError, match=cause):
        AADA(**options).fit_resample(X, y)


def mixed_table(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(np.eye(3)[rng.integers(3, size=80)], columns=["a", "b", "c"])
    table = table.assign(flag=rng.integers(2, size=80), count=rng.integers(3, 250, 80).astype("uint8"))
    table["gaps"] = pd.array([None if k % 7 == 0 else int(k) for k in rng.permutation(80)], "Int64")
    return table.assign(whole=rng.integers(-40, 40, 80) * 1.0, real=rng.normal(size=80)), rng.integers(2, size=80)


@pytest.mark.parametrize("seed", range(6))
def test_valid_anchors_are_rows_that_the_table_could_hold(seed):
    X, y = mixed_table(seed)
    units = (X.max() - X.min()).astype(float)
    aada = AADA(1, 6, scale=units, random_state=seed, keep_valid=True)
    more, loose = aada.fit_resample(X, y)[0], AADA(1, 6, scale=units, random_state=seed).fit_resample(X, y)[0]
    pd.testing.assert_frame_equal(more[:80], X)
    new, centres = more[80:].astype(float), X.iloc[aada.centres_.repeat(6)].astype(float).to_numpy()
    assert (new[["a", "b", "c", "flag"]] == centres[:, :4]).all(axis=None)
    assert (new.drop(columns="real").fillna(0) % 1 == 0).all(axis=None)
    assert (new.min() >= X.min()).all() and (new.max() <= X.max()).all()
    assert np.array_equal(new.isna(), np.isnan(centres))
    # Each value lies between its centre's and the one that is drawn by default, so it stays in the ball.
    moves, drawn = np.nan_to_num(new - centres), np.nan_to_num(loose[80:].astype(float) - centres)
    assert (moves * drawn >= 0).all() and (abs(moves) <= abs(drawn) + 1e-12).all()
    assert ((moves[:, 4:] > 0).any(axis=0) & (moves[:, 4:] < 0).any(axis=0)).all()


@pytest.mark.parametrize("kind", ["numpy", "polars", "huge"])
def test_valid_anchors_keep_integers_as_integers(kind):
    X, y = np.random.default_rng(0).integers(0, 90_000, (30, 2)), np.arange(30) % 2
    X = X + 2**60 + 1 if kind == "huge" else X
    table = pytest.importorskip("polars").DataFrame(X) if kind == "polars" else X
    more = np.asarray(AADA(1, 2, random_state=0, keep_valid=True).fit_resample(table, y)[0])
    assert more.dtype == X.dtype and np.array_equal(more[:30], X)
    assert np.array_equal(more[30:], X.repeat(2, axis=0)) == (kind == "huge")
    assert (X.min(axis=0) <= more).all() and (more <= X.max(axis=0)).all()


def test_keep_valid_is_a_flag():
    with pytest.raises((TypeError, ValueError), match="True or False"):
        AADA(keep_valid="no").fit([[0], [1]], [0, 1])

import pickle
import subprocess
import sys

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, softmax
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from engine.tests.support.models import table
from engine.tests.support.rules import RULES, owners, rule
from treeproof import Ball, Box, Rules, as_ensemble, verify
from treeproof.attacks.margins import Margins
from treeproof.defences import AdversarialBoostingClassifier as Boosting
from treeproof.defences import AdversarialTrainingClassifier as Training
from treeproof.defences.adversarial.lightgbm_rounds import values_to_bin
from treeproof.defences.adversarial.training import soft_batch, soft_loss
from treeproof.tables.table import Table
from treeproof.threats.perturbations import perturb

# scikit-learn's own checks warn of this.
pytestmark = pytest.mark.filterwarnings("ignore:Can't check dok sparse")

SMALL = {"n_estimators": 8, "min_child_samples": 2, "learning_rate": 0.5, "num_leaves": 6}


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # scikit-learn's, on infinite labels
@pytest.mark.parametrize("kind", [Training, Boosting])
def test_scikit_learn_checks(kind):
    check_estimator(kind(Ball(1e-3, norm=1), **SMALL), on_skip=None)


def state_with(listed, y, margins):
    signed = np.split((1 - 2 * y)[owners(listed)] * margins, listed.start[1:-1])
    return Margins(listed, y, margins, listed.start[:-1] + [part.argmax() for part in signed])


@pytest.fixture
def state():
    rng = np.random.default_rng(0)
    listed = perturb(Rules([rule(0, increment=1)], 4), Table.of(np.zeros((5, 1))), np.arange(5) > 0)
    return state_with(listed, np.array([0, 1, 0, 1, 0]), rng.normal(0, 1.5, listed.start[-1]))


def dense(batch, size):
    which = np.arange(size) if batch.which is None else batch.which
    return np.bincount(which, batch.gradient, size), np.bincount(which, batch.hessian, size)


def test_the_loss_is_equation_3(state):
    losses = np.log(1 + np.exp(-(2 * state.y - 1)[owners(state.listed)] * state.margins))
    parts = np.split(losses, state.listed.start[1:-1])
    np.testing.assert_allclose(soft_loss(state, 1), [logsumexp(part) for part in parts])
    np.testing.assert_allclose(soft_loss(state, 0), [part.max() for part in parts])
    np.testing.assert_allclose(soft_loss(state, 1e-9), soft_loss(state, 0))


@pytest.mark.parametrize("temperature", [0, 0.1, 1])
def test_derivatives_match_finite_differences(state, temperature):
    def loss(shift):
        return soft_loss(state_with(state.listed, state.y, state.margins + shift), temperature).sum()

    size, h = len(state.margins), 1e-4
    gradient, hessian = dense(soft_batch(state, temperature), size)
    up, down = (np.array([loss(step) for step in sign * h * np.eye(size)]) for sign in (1, -1))
    np.testing.assert_allclose(gradient, (up - down) / (2 * h), atol=1e-6)
    if temperature:  # the softmax's own curvature, which the hessian leaves out
        y = state.y[owners(state.listed)]
        losses = np.split(np.logaddexp(0, (1 - 2 * y) * state.margins), state.listed.start[1:-1])
        share = np.concatenate([softmax(part / temperature) for part in losses])
        hessian += share * (1 - share) * (1 / (1 + np.exp(-state.margins)) - y) ** 2 / temperature
    np.testing.assert_allclose(hessian, (up + down - 2 * loss(0)) / h**2, atol=1e-5)


def test_sampling_is_unbiased(state):
    rng, size = np.random.RandomState(0), len(state.margins)
    mean = np.mean([dense(soft_batch(state, 0.5, rng), size) for _ in range(4000)], axis=0)
    np.testing.assert_allclose(mean, dense(soft_batch(state, 0.5), size), atol=0.025)


@pytest.mark.parametrize("threat", [Ball(0), Rules([rule("n", increment=1)], 0)])
@pytest.mark.parametrize(
    ("kind", "options"), [(Training, {}), (Training, {"temperature": 1, "sample": False}), (Boosting, {})]
)
def test_without_an_attacker_it_is_lightgbm(kind, options, threat):
    X, y = table(0, missing=True, categories=True, rows=1500)
    X["fine"] = np.random.default_rng(0).normal(y)
    settings = {"n_estimators": 6, "num_leaves": 8, "learning_rate": 0.1, "reg_lambda": 2}
    ours = kind(threat, validation_fraction=None, **settings, **options).fit(X, y)
    stock = lgb.LGBMClassifier(verbose=-1, **settings).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), stock.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Training, {}),
        (Training, {"temperature": 0.05}),
        (Training, {"temperature": 0.05, "sample": False}),
        (Boosting, {}),
    ],
)
def test_it_learns_to_distrust_a_column_that_can_be_faked(kind, options):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1200)
    X = pd.DataFrame({"claimed": 2 * y, "honest": rng.normal(2.5 * y)})
    threat = Box({"claimed": (0, 2)}, labels=[0])
    plain = kind(threat.scaled(0), n_estimators=20, learning_rate=0.3).fit(X[:800], y[:800])
    hardened = kind(threat, n_estimators=20, learning_rate=0.3, **options).fit(X[:800], y[:800])
    assert verify(plain, X[800:], y[800:], threat).robust_accuracy[1] == y[800:].mean()
    assert verify(hardened, X[800:], y[800:], threat).robust_accuracy[0] > 0.85  # the best is 0.894


def test_early_stopping_keeps_the_best_round_on_attacked_rows():
    (X, y), (X_val, y_val) = (table(seed, missing=True, categories=True, rows=150) for seed in (0, 1))
    model = Training(RULES, **SMALL | {"n_estimators": 200}, n_iter_no_change=4)
    model.fit(X, y, X_val=X_val[X.columns[::-1]], y_val=y_val)
    assert model.to_lightgbm().num_trees() == model.validation_loss_.argmin() + 1 == len(model.validation_loss_) - 4
    # Training reduces the perturbations by LightGBM's bins. These are all of them.
    listed = perturb(RULES, model.ensemble_.read(X_val))
    margins = model.to_lightgbm().predict(listed.values(), raw_score=True)
    losses = np.logaddexp(0, (1 - 2 * y_val)[owners(listed)] * margins)
    assert model.validation_loss_.min() == pytest.approx(np.maximum.reduceat(losses, listed.start[:-1]).mean())


@pytest.mark.parametrize("rows", [60, 3000])
def test_no_tree_splits_a_class_that_training_merged(rows):
    rng = np.random.default_rng(rows)
    X = np.column_stack([rng.normal(size=rows), rng.integers(-5, 5, rows) / 10 + 0.03, rng.exponential(size=rows)])
    X[rng.random(X.shape) < 0.05] = np.nan
    model = Training(Ball(0.01), **SMALL | {"num_leaves": 60}, validation_fraction=None)
    nodes = model.fit(X, rng.integers(2, size=rows)).ensemble_.trees.nodes
    for j, partition in enumerate(values_to_bin(Table.of(X), range(3))[1]):
        used = nodes["threshold"][nodes["feature"] == j]
        assert len(used) and np.isin(used[used < 1e300], partition.thresholds).all()


def test_a_column_that_is_mostly_zero_keeps_its_bins():
    X = np.append(np.zeros(20_000), np.arange(1000.0))[:, None]
    assert 240 < len(values_to_bin(Table.of(X), [0])[1][0].thresholds) <= 256


def test_the_booster_predicts_the_same_without_the_engine(tmp_path):
    X, y = table(0, missing=True, categories=True, rows=600)
    X = X.rename(columns={"b": "b [in: m]"}).astype({"colour": "str"})
    y = np.array(["no", "yes"])[y]
    model = Boosting(Box({"a": (0, 0.5), "colour": ["red"]}, labels="no"), **SMALL).fit(X, y)
    X.loc[:9, "colour"] = "unseen"
    assert (model.ensemble_.trees.nodes["subset"] >= 0).any()
    model.to_lightgbm().save_model(tmp_path / "model.txt")
    X.astype({"colour": "category"}).to_pickle(tmp_path / "X.pkl")
    script = (
        "import sys; sys.modules['treeproof'] = sys.modules['sklearn'] = None; import lightgbm, numpy, pandas;"
        "numpy.save('p.npy', lightgbm.Booster(model_file='model.txt').predict(pandas.read_pickle('X.pkl')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "p.npy"), model.predict_proba(X)[:, 1], rtol=1e-12)
    renamed = X.set_axis(["a", "colour", "b__in__m_", "n"], axis=1)  # LightGBM refuses brackets and colons
    np.testing.assert_array_equal(as_ensemble(model.to_lightgbm()).predict_proba(renamed), model.predict_proba(X))
    copy = pickle.loads(pickle.dumps(model))
    assert (verify(copy, X, y, copy.threat).verdict == "misclassified").tolist() == (model.predict(X) != y).tolist()


def test_validation_rows_need_not_include_an_attacker():
    X, y = table(0, categories=True)
    model = Training(Box({"colour": ["red"]}, labels=0), **SMALL).fit(X, y, X_val=X[y == 1], y_val=y[y == 1])
    assert model.validation_loss_.min() == pytest.approx(-np.log(model.predict_proba(X[y == 1])[:, 1]).mean())


def test_grid_search():
    X, y = table(0, missing=True, categories=True)
    grid = {"temperature": [0, 0.1], "threat": [RULES.scaled(0), RULES]}
    search = GridSearchCV(Training(RULES, **SMALL), grid, cv=2, error_score="raise").fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) > 1


@pytest.mark.parametrize(
    ("options", "more", "cause"),
    [
        ({"temperature": -1}, {}, "temperature"),
        ({"learning_rate": np.nan}, {}, "learning_rate"),
        ({"threat": 0.1}, {}, "a Ball, a Box or Rules"),
        ({"threat": Ball(1, labels=["no"])}, {}, "names the label 'no'"),
        ({}, {"X_val": table(1)[0]}, "go together"),
        ({}, {"X_val": table(1)[0], "y_val": table(1, 3)[1]}, "y_val has a label"),
        ({}, {"X": np.zeros((90, 2))}, "No column can be split"),
    ],
)
def test_bad_input_is_named(options, more, cause):
    X, y = table(0)
    with pytest.raises((ValueError, TypeError), match=cause):
        Training(Ball(0.1)).set_params(**options).fit(**{"X": X, "y": y} | more)


def smooth_maximum(margins, y):
    losses, proba = np.logaddexp(0, (1 - 2 * y[:, None]) * margins), 1 / (1 + np.exp(-margins))
    shares = np.exp(losses) / np.exp(losses).sum(axis=1, keepdims=True)
    return np.log(np.exp(losses).sum(axis=1)), shares * (proba - y[:, None]), shares * proba * (1 - proba)


def own_row_alone(margins, y):
    loss, *slopes = smooth_maximum(margins[:, :1], y)
    return loss, *(part * (np.arange(margins.shape[1]) == 0) for part in slopes)


@pytest.mark.parametrize(
    ("objective", "same"),
    [(smooth_maximum, {"temperature": 1, "sample": False}), (own_row_alone, {"threat": RULES.scaled(0)})],
)
def test_an_objective_of_your_own_is_the_one_that_is_trained(objective, same):
    X, y = table(0, missing=True, categories=True, rows=150)
    own = Training(RULES, objective=objective, **SMALL).fit(X, y)
    twin = Training(**{"threat": RULES} | same, **SMALL).fit(X, y)
    np.testing.assert_allclose(own.decision_function(X), twin.decision_function(X), atol=1e-6)
    np.testing.assert_allclose(own.validation_loss_, twin.validation_loss_, atol=1e-6)
    assert len(own.validation_loss_) > 1


@pytest.mark.parametrize(
    ("objective", "cause"),
    [
        (lambda margins, y: (y, y[:, None], margins), "shapes"),
        (lambda margins, y: margins.max(axis=1), "shapes"),
        (lambda margins, y: (y, margins + np.inf, margins), "infinite"),
        (lambda margins, y: (y, 0 * margins, 0 * margins), "all 0"),
        ("binary", "is a function"),
    ],
)
def test_a_wrong_objective_is_refused(objective, cause):
    with pytest.raises(ValueError, match=cause):
        Training(RULES, objective=objective).fit(*table(0, categories=True))

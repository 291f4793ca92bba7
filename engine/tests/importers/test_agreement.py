"""No import is believed: a model that is misread, in any of the ways that an importer can go wrong, is refused."""

import itertools
import pickle

import lightgbm as lgb
import numpy as np
import pytest
import xgboost as xgb
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import treeproof
from engine.tests.support.models import COLOURS, FAMILIES, LGB, XGB, fitted, fitted_or_pipeline, fitted_pipeline, table
from treeproof import Ball, Box, verify
from treeproof.importers import registry
from treeproof.importers.checking import agreement
from treeproof.tables.grids import FLOAT32, FLOAT64, next_above

REFUSAL = r"does not match it, so nothing can be proved\. On row \d+.*The likely cause is "


def misread(monkeypatch, model, spoil):
    """From now on the model's importer gives trees that `spoil` has changed."""
    real = registry._parse

    def spoilt(given, X):
        found = real(given, X)

        def trees_for(source):
            trees, columns = found.trees_for(source)
            trees = trees._replace(**{part: getattr(trees, part).copy() for part in ("nodes", "sets", "base")})
            spoil(trees, [column.name for column in columns])
            return trees, columns

        return found._replace(trees_for=trees_for) if given is model else found

    monkeypatch.setattr(registry, "_parse", spoilt)


def splits_on(trees, names, name):
    return np.flatnonzero((trees.nodes["feature"] == names.index(name)) & (abs(trees.nodes["threshold"]) < 1e30))


def shift_one_threshold(trees, names):
    """By one step of the column's dtype, which no row of the table can see."""
    name, grid = ("a", FLOAT64) if len(splits_on(trees, names, "a")) else ("b", FLOAT32)
    node = splits_on(trees, names, name)[:1]
    trees.nodes["threshold"][node] = next_above(trees.nodes["threshold"][node], grid)


def flip_one_missing_side(trees, names):
    trees.nodes["missing_left"][splits_on(trees, names, "a")[0]] ^= True


def swap_two_categories(trees, names):
    differing = next(row for row in trees.sets if row[:4].any() and not row[:4].all())
    pair = [differing[:4].argmax(), differing[:4].argmin()]
    trees.sets[:, pair] = trees.sets[:, pair[::-1]]


def change_the_offset(trees, names):
    trees.base[-1] += 1e-3


WITH_MISSING = ["cart", "forest", "bagging", "histogram", "xgboost", "xgboost_dart", "lightgbm", "pipeline"]


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("family", "spoil", "cause"),
    [
        *((family, shift_one_threshold, "column 'a' is rounded or compared") for family in WITH_MISSING),
        *((family, shift_one_threshold, "rounded or compared") for family in ("adaboost", "boosting")),
        *((family, flip_one_missing_side, "missing value of column 'a'") for family in WITH_MISSING),
        *((f, swap_two_categories, "categories of column 'colour'") for f in ("histogram", "xgboost", "lightgbm")),
        ("pipeline", swap_two_categories, "categories of column 'colour'"),
        *((family, change_the_offset, "an offset") for family in [*FAMILIES, "pipeline"]),
    ],
)
def test_a_misread_model_is_refused_with_the_row_and_the_likely_cause(family, spoil, cause, monkeypatch):
    model, X, y = fitted_or_pipeline(family)
    assert "unknown" not in verify(model, X, y, Ball(0.3)).verdict
    misread(monkeypatch, model, spoil)
    with pytest.raises(ValueError, match=f"{REFUSAL}.*{cause}"):
        verify(model, X, y, Ball(0.3))


def test_dropped_dart_weights_are_refused(monkeypatch):
    model, X, y = fitted("xgboost_dart", 0)
    monkeypatch.setattr("treeproof.importers.libraries.xgboost.dart_weights", lambda learner: [])
    with pytest.raises(ValueError, match=f"{REFUSAL}.*a weighting of the trees"):
        verify(model, X, y, Ball(0.1))


def test_a_misplaced_cut_is_refused_though_every_score_is_right(monkeypatch):
    model, X, y = fitted("lightgbm", 0)
    misread(monkeypatch, model, lambda trees, names: trees.base.put(0, 0.3))
    with pytest.raises(ValueError, match=f"{REFUSAL}a cut-off"):
        verify(model, X, y, Ball(0.1))


@pytest.mark.parametrize(
    "prove",
    [
        lambda model, X, y: treeproof.min_distance(model, X),
        lambda model, X, y: treeproof.clique_bound(model, X),
        lambda model, X, y: treeproof.attacks.Kantchelian(timeout=None).run(model, X),
        lambda model, X, y: treeproof.robust_scorer(Ball(0.1))(model, X, y),
        lambda model, X, y: verify(treeproof.as_ensemble(model), X, y, Box({"colour": COLOURS}), cutoff=0.4),
    ],
)
def test_nothing_is_proved_about_a_misread_model(prove, monkeypatch):
    model, X, y = fitted("xgboost", 0)
    misread(monkeypatch, model, shift_one_threshold)
    with pytest.raises(ValueError, match=REFUSAL):
        prove(model, X[:3], y[:3])


def test_a_large_model_is_probed_most_where_the_threat_can_move(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 60))
    y = X[:, 1:].sum(axis=1) + 0.3 * X[:, 0] + rng.normal(size=3000) > 0
    model = lgb.LGBMClassifier(n_estimators=200, verbose=-1, n_jobs=1).fit(X, y)

    def shift_a_few(trees, names):
        nodes = np.flatnonzero(trees.nodes["feature"] == 0)[:3]
        trees.nodes["threshold"][nodes] = np.nextafter(trees.nodes["threshold"][nodes], np.inf)

    misread(monkeypatch, model, shift_a_few)
    with pytest.raises(ValueError, match=f"{REFUSAL}.*column 0 is rounded"):
        verify(model, X[:50], y[:50], Box({0: (-1, 1)}))


def test_probes_reach_a_split_that_is_far_from_every_row(monkeypatch):
    X = np.array(list(itertools.product([0.0, 1.0], repeat=6)))
    model = DecisionTreeClassifier(random_state=0).fit(X, X.all(axis=1))

    def shift_the_deepest(trees, names):
        node = np.flatnonzero(trees.nodes["feature"] >= 0)[-1]
        trees.nodes["threshold"][node] = np.nextafter(trees.nodes["threshold"][node], 1)

    misread(monkeypatch, model, shift_the_deepest)
    with pytest.raises(ValueError, match=REFUSAL):
        verify(model, X[:1], [False], Ball(0.6))


def test_a_later_table_with_missing_values_gets_probes_for_them(monkeypatch):
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1], [1, np.nan], [0, 0]])
    model = DecisionTreeClassifier(random_state=0).fit(X, [0, 0, 0, 1, 1, 0])

    def flip_every_missing_side(trees, names):
        trees.nodes["missing_left"][trees.nodes["feature"] == 1] ^= True

    misread(monkeypatch, model, flip_every_missing_side)
    ensemble = treeproof.as_ensemble(model)
    assert verify(ensemble, X[:1], [0], Ball(0.1)).verdict == ["robust"]
    with pytest.raises(ValueError, match=f"{REFUSAL}.*missing value"):  # at this row itself, the two still agree
        verify(ensemble, [[0, np.nan]], [0], Ball(0.6))


def test_the_check_is_made_once_for_a_model_and_table(monkeypatch):
    model, X, y = fitted("lightgbm", 0)
    asked, real = [], lgb.Booster.predict
    monkeypatch.setattr(lgb.Booster, "predict", lambda self, X, **k: asked.append(len(X)) or real(self, X, **k))
    ensemble = treeproof.as_ensemble(model)
    verify(ensemble, X, y, Ball(0.1))
    assert max(asked) > len(X)
    for rows, calls in ((X, [90]), (X[:40], [40, 40]), (X[:40], [40])):  # the last call of each is the replay
        asked.clear()
        verify(ensemble, rows, y[: len(rows)], Ball(0.2))
        assert asked == calls


def test_other_rows_are_compared_too(monkeypatch):
    model, X, y = fitted("lightgbm", 0)
    ensemble, real = treeproof.as_ensemble(model), lgb.Booster.predict
    verify(ensemble, X, y, Ball(0.1))
    monkeypatch.setattr(lgb.Booster, "predict", lambda self, X, **k: real(self, X, **k) * np.where(X.n == 9, 0.99, 1))
    with pytest.raises(ValueError, match="On row 5, the model gives 1 the probability"):
        verify(ensemble, X.assign(n=np.where(X.index == 5, 9, X.n)), y, Ball(0.1))


class Cautious(lgb.LGBMClassifier):
    def predict(self, X):
        return (self.predict_proba(X)[:, 1] > 0.2).astype(int)


class Logged(xgb.XGBClassifier):
    def predict(self, X):
        self.seen_ = X
        return super().predict(X)


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline], ids=["alone", "in a pipeline"])
def test_a_predict_of_the_users_own_that_differs_is_refused(wrap):
    X, y = table(0)
    with pytest.raises(ValueError, match=f"{REFUSAL}that Cautious.predict overrides"):
        verify(treeproof.as_ensemble(wrap(Cautious(**LGB).fit(X, y)), trust_code=True), X, y, Ball(0.3))


def test_a_predict_of_the_users_own_that_they_vouch_for_is_called_on_their_table():
    X, y = table(0, missing=True, categories=True)
    model, plain = Logged(n_estimators=4, **XGB).fit(X, y), xgb.XGBClassifier(n_estimators=4, **XGB).fit(X, y)
    report = verify(treeproof.as_ensemble(model, trust_code=True), X, y, Ball(0.3))
    assert (report.verdict == verify(plain, X, y, Ball(0.3)).verdict).all()
    assert model.seen_.equals(report.examples) and model.seen_.dtypes.equals(X.dtypes)


def test_a_subclass_of_our_own_classifier_is_judged_by_its_own_predict():
    class Contrary(treeproof.defences.GrootClassifier):
        def predict(self, X):
            return 1 - super().predict(X)

    X, y = table(0)
    with pytest.raises(ValueError, match=r"Contrary\.predict overrides"):
        verify(Contrary(Ball(0.1)).fit(X, y), X, y, Ball(0.1))


def test_stopping_early_at_prediction_is_refused_by_name():
    X, y = table(0)
    with pytest.raises(TypeError, match="pred_early_stop"):
        verify(lgb.LGBMClassifier(pred_early_stop=True, **LGB).fit(X, y), X, y, Ball(0.1))


def test_a_pickled_ensemble_is_checked_again_and_still_adapts():
    model, X, y = fitted_pipeline()
    ensemble = treeproof.as_ensemble(model, X)
    expected = verify(ensemble, X, y, Ball(0.3)).verdict
    copy = pickle.loads(pickle.dumps(ensemble))
    assert not (copy.memo.passed or copy.memo.parsed) and (verify(copy, X, y, Ball(0.3)).verdict == expected).all()
    narrow = X.astype({"a": "f4"})
    assert (copy.predict(narrow) == model.predict(narrow)).all()


def test_every_block_of_a_large_table_is_compared(monkeypatch):
    class Whimsical(DecisionTreeClassifier):
        def predict(self, X):
            return super().predict(X) ^ (np.asarray(X)[:, 0] == 41)

    monkeypatch.setattr(agreement, "BLOCK", 10)
    # The probes start from the table's rows, and might find it by chance.
    monkeypatch.setattr(agreement, "split_probes", lambda *_: (np.zeros(1, int), np.zeros((1, 1)), np.zeros(1, int)))
    X = np.arange(42.0)[:, None]
    model = Whimsical().fit(X, (X[:, 0] > 20).astype(int))
    with pytest.raises(ValueError, match="On row 41, the model answers 0, and the trees 1"):
        verify(model, X, None, Ball(0.1))

"""ThreatAnchors, against independent readings of each threat and against brute force."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from imblearn.pipeline import make_pipeline
from imblearn.utils.estimator_checks import estimator_checks_generator
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from engine.tests.support import changes, rules
from treeproof import Ball, Box, Changes, Rules, ThreatWarning, verify
from treeproof.defences import AdversarialTrainingClassifier, RobustBoostingClassifier, ThreatAnchors
from treeproof.tables.table import Table
from treeproof.threats.enclosing import enclosing_threat

pytestmark = pytest.mark.filterwarnings("ignore::treeproof.ThreatWarning")
MEMORY = DecisionTreeClassifier(random_state=0)  # a quick teacher


def anchors_of(threat, X, y, count=6, teacher=None):
    """The anchors, and for each the position of its row. A teacher that reads nothing takes any table."""
    sampler = ThreatAnchors(threat, count, teacher=teacher or DummyClassifier(strategy="uniform", random_state=0))
    X_more, y_more = sampler.fit_resample(X, y)
    assert len(X_more) == len(y_more) == len(X) * (count + 1)
    return X_more[len(X) :], sampler.sample_indices_[len(X) :]


@pytest.mark.parametrize("seed", range(25))
def test_every_anchor_is_among_the_listed_changes_of_its_row(seed):
    X, y = changes.applicants(seed, blanks=seed % 2 == 1, rows=12)
    arguments = changes.random_arguments(np.random.default_rng(seed))
    if "high" in arguments["derived"]:
        arguments["derived"] = {name: text for name, (text, _) in changes.DERIVED.items()}
    owners, points, _ = changes.reachable(X, arguments)
    anchors, parents = anchors_of(Changes(**arguments), X, y)
    assert anchors.dtypes.equals(X.dtypes) and parents.tolist() == np.repeat(range(12), 6).tolist()
    picked = [changes.position_among(owners, points, anchors[k::6].reset_index(drop=True)) for k in range(6)]
    can_move = np.bincount(owners) > 1
    has_moved = (np.array(picked) != np.searchsorted(owners, range(12))).any(axis=0)
    assert has_moved.sum() >= can_move.sum() / 2


@pytest.mark.parametrize("seed", range(15))
def test_every_anchor_is_one_that_the_rules_reach(seed):
    rng = np.random.default_rng(seed)
    X, threat = rules.small_table(rng), rules.random_rules(rng)
    anchors, parents = anchors_of(threat, X, [0, 1] * 3, 20)
    reach = [rules.interpret(threat, row) for row in rules.records(X)]
    drawn = {(i, tuple(row.values())) for i, row in zip(parents, rules.records(anchors), strict=True)}
    assert anchors.dtypes.equals(X.dtypes) and all(row in reach[i] for i, row in drawn)
    assert len(drawn) >= sum(min(len(rows), 2) for rows in reach)


@pytest.mark.parametrize(("norm", "order"), [("inf", np.inf), (2, 2), (1, 1), (0, 0)])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_anchors_lie_on_the_edge_of_a_ball(norm, order, offset):
    X, scale = offset + np.random.default_rng(0).normal(0, 100, (200, 6)), [1, 2, 3, 0, 1, 0.1]
    X[::7, 0] = np.nan
    anchors, parents = anchors_of(Ball(2, norm, scale), X, [0, 1] * 100)
    moves = np.nan_to_num(anchors - X[parents])
    assert (np.isnan(anchors) == np.isnan(X[parents])).all() and not moves[:, 3].any()
    lengths = np.linalg.norm(np.delete(moves / np.maximum(scale, 1e-9), 3, axis=1), order, axis=1)
    assert lengths.max() <= 2 + 1e-6 and np.quantile(lengths, 0.15) > 1.999
    assert (np.nanmin(anchors, axis=0) >= np.nanmin(X, axis=0)).all()
    assert set((moves != 0).sum(axis=1)) >= {"inf": {4, 5}, 0: {2}}.get(norm, {1, 2, 3, 4, 5})


def test_a_budget_is_also_divided_between_columns():
    X = pd.DataFrame({"a": [0.0, 0.0], "b": [0.0, 0.0]})
    anchors, _ = anchors_of(Changes({name: {"up": 9, "unit_cost": 1} for name in X}, budget=4), X, [0, 1], 300)
    assert {(4, 0), (0, 4), (2, 2), (1, 3)} <= set(map(tuple, anchors.to_numpy())) and anchors.sum(axis=1).max() == 4


def test_a_box_keeps_dtypes_gaps_one_hot_groups_and_huge_integers_and_moves_only_its_labels():
    X = pd.DataFrame(
        {
            "id": np.arange(40) * 5003 + 2**60,
            "count": pd.array([None, *range(39)], "Int16"),
            "word": pd.array(["a", "b", None, "c"] * 10, "string"),
            "red": [1, 0] * 20,
            "blue": [0, 1] * 20,
        },
        index=np.arange(40)[::-1],
    )
    y = pd.Series(["bad", "bad", "good", "good"] * 10, X.index, "category", "status")
    threat = Box({"id": (-1000, 1000), "count": (0, 2.5), "word": ["c"]}, one_hot=[["red", "blue"]], labels="bad")
    anchors, parents = anchors_of(threat, X, y)
    before, anchors = X.iloc[parents].reset_index(drop=True), anchors.reset_index(drop=True)
    is_bad = (y.iloc[parents] == "bad").to_numpy()
    pd.testing.assert_frame_equal(anchors[~is_bad], before[~is_bad])
    assert (anchors["id"] - before["id"])[is_bad & (parents > 0)].abs().between(700, 1000).all()
    assert set((anchors["count"] - before["count"])[is_bad].dropna()) == {0, 2} and anchors["count"].isna().sum() == 6
    assert ((anchors["red"] + anchors["blue"]) == 1).all() and (anchors["red"] != before["red"]).any()
    labels = ThreatAnchors(threat, teacher=None).fit_resample(X, y)[1]
    assert labels.dtype == y.dtype and labels.name == "status" and labels.index.is_unique


@pytest.mark.parametrize("kind", [pl.DataFrame, scipy.sparse.csr_array])
def test_another_kind_of_table_gets_the_same_anchors(kind):
    X, y = np.random.default_rng(0).integers(0, 4, (30, 3)).astype(float), [0, 1] * 15
    expected, found = (ThreatAnchors(Ball(1), teacher=MEMORY).fit_resample(each, y) for each in (X, kind(X)))
    assert isinstance(found[0], kind) and found[1] == expected[1]
    np.testing.assert_array_equal(found[0].to_numpy() if kind is pl.DataFrame else found[0].toarray(), expected[0])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("norm", "order"), [("inf", np.inf), (2, 2), (1, 1), (0, 0)])
def test_pruning_keeps_the_most_rows_that_have_no_conflict(seed, norm, order):
    rng, n_classes = np.random.default_rng(seed), 2 + (seed > 3)
    X, y = rng.integers(0, 3 if norm == 0 else 30, (11, 4 if norm == 0 else 2)) / 7.1, np.arange(11) % n_classes
    radii = np.where((y == 0) | (seed % 2 == 0), 1 if norm == 0 else 1.1 if norm == 1 else 0.8, 0)
    clash = (np.linalg.norm(X[:, None] - X, order, axis=2) <= radii[:, None] + radii) & (y[:, None] != y)
    sampler = ThreatAnchors(Ball(radii.max(), norm, labels=0 if seed % 2 else None), 0, teacher=None)
    labels = sampler.fit_resample(X, y)[1]
    kept = sampler.sample_indices_[: np.argmax(np.append(np.diff(sampler.sample_indices_) <= 0, True)) + 1]
    assert (labels == y[sampler.sample_indices_]).all() and clash.any()
    if len(kept) == len(labels) and np.bincount(labels).min() > 1:  # a class that is lost gets a row back
        assert not clash[np.ix_(kept, kept)].any()
        subsets = np.array(list(itertools.product([0, 1], repeat=11)))
        assert n_classes > 2 or len(kept) == subsets[((subsets @ clash) * subsets).sum(axis=1) == 0].sum(axis=1).max()


@pytest.mark.parametrize("seed", range(12))
def test_pruning_leaves_no_two_classes_that_changes_can_bring_together(seed):
    X, y = changes.applicants(seed, blanks=seed % 2 == 1, rows=20)
    X = X.assign(debt=0.3, rate=X["rate"] * 0, paid=2).drop(columns=list(changes.DERIVED))
    arguments = changes.random_arguments(np.random.default_rng(seed)) | {"derived": {}, "require": []}
    owners, points, _ = changes.reachable(X, arguments)
    sampler = ThreatAnchors(Changes(**arguments), 0, teacher=None)
    labels, is_kept = sampler.fit_resample(X, y)[1], np.isin(owners, sampler.sample_indices_)
    classes = pd.Series(y[owners][is_kept]).groupby(points[is_kept].astype(object).map(str).sum(axis=1).to_numpy())
    assert classes.nunique().max() == 1 or np.bincount(labels).min() == 1


def test_pruning_breaks_a_tie_for_the_rarer_class():
    X, y = [[0], [1], [10], [20], [30]], np.array([0, 1, 0, 0, 1])
    for labels in (y, 1 - y):
        assert ThreatAnchors(Ball(1), 0, teacher=None).fit(X, labels).sample_indices_.tolist() == [1, 2, 3, 4]


def bait(classes, rows=450):
    """`bait` gives the label away and can be forged. Each of the others is nearly always right."""
    rng = np.random.default_rng(classes)
    y = rng.integers(0, classes, rows)
    X = pd.DataFrame({name: 10.0 * np.where(rng.random(rows) < 0.98, y, 0) for name in "abc"}).assign(bait=1.0 * y)
    return X, np.array(["no", "yes", "maybe"])[y]


STEPS = Rules([rules.rule("bait", increment=1), rules.rule("bait", increment=-1)], 2)
THREATS = [
    Ball(2),
    Ball(2, 2),
    Ball(2, 1),
    Ball(1, 0),
    Box({"bait": (-2, 2)}),
    Changes({"bait": {"to": [0, 1, 2]}}),
    STEPS,
]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("threat", THREATS, ids=lambda threat: f"{type(threat).__name__}{getattr(threat, 'norm', '')}")
def test_a_tree_in_a_pipeline_takes_on_the_default_teacher_s_robustness(threat, classes):
    X, y = bait(classes)
    if threat == Ball(1, 0):  # which can forge any one column, so that it takes a vote
        X = X.assign(d=X["a"], e=X["b"])
    model = make_pipeline(ThreatAnchors(threat, 30), MEMORY).fit(X[:300], y[:300])
    plain = DecisionTreeClassifier(random_state=0).fit(X[:300], y[:300])
    before, after, taught = (
        verify(m, X[300:], y[300:], threat).robust_accuracy[0] for m in (plain, model, model[0].teacher_)
    )
    assert before == 0 and taught > 0.85 and after > taught - 0.1
    is_listed = threat is STEPS and classes == 2
    assert type(model[0].teacher_) is (AdversarialTrainingClassifier if is_listed else RobustBoostingClassifier)


@pytest.mark.parametrize("seed", range(10))
def test_the_changes_that_stand_in_for_rules_allow_all_that_those_reach(seed):
    rng = np.random.default_rng(seed)
    X, threat = rules.small_table(rng, 12), rules.random_rules(rng)
    reach = [list(rules.interpret(threat, row)) for row in rules.records(X)]
    before = X.iloc[np.repeat(range(12), list(map(len, reach)))].reset_index(drop=True)
    after = pd.DataFrame(itertools.chain(*reach), columns=X.columns).astype(X.dtypes)
    for name in ("n", "x"):  # no split lies beyond the rows
        after[name] = after[name].mask(before[name].notna(), after[name].clip(X[name].min(), X[name].max()))
    assert np.isfinite(enclosing_threat(threat, Table.of(X)).cost(before, after)).all()


@pytest.mark.parametrize("teacher", ["auto", None])
def test_an_infinity_stays(teacher):
    X, y = bait(2, 100)
    X.loc[0, "a"] = np.inf
    sampler = ThreatAnchors(Ball(0.2), teacher=teacher)
    assert (np.isinf(sampler.fit_resample(X, y)[0]["a"]) == (sampler.sample_indices_ == 0)).all()
    assert (sampler.sample_indices_ == 0).sum() == 11


def test_a_fitted_teacher_gives_every_label_and_a_class_that_it_never_answers_keeps_a_row():
    X, y = np.arange(12.0)[:, None], np.arange(12) % 3
    teacher = FrozenEstimator(DecisionTreeClassifier().fit([[0], [11]], [0, 2]))
    with pytest.warns(ThreatWarning, match="never answers 1"):
        X_more, y_more = ThreatAnchors(Ball(1), teacher=teacher).fit_resample(X, y)
    assert (y_more[:-1] == 2 * (X_more[:-1, 0] > 5.5)).all() and (X_more[-1, 0], y_more[-1]) == (1, 1)


def test_a_seed_repeats_and_the_input_is_left_alone():
    X, y = bait(2, 60)
    copy, runs = (
        X.copy(),
        [ThreatAnchors(Ball(1), teacher=None, random_state=s).fit_resample(X, y)[0] for s in (0, 0, 1)],
    )
    assert runs[0].equals(runs[1]) and not runs[0].equals(runs[2]) and X.equals(copy)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"threat": 0.1}, "The threat is"),
        ({"n_anchors": -1}, "n_anchors is a whole number"),
        ({"n_anchors": 10**9}, "the limit is"),
        ({"teacher": "best"}, "The teacher is a classifier"),
        ({"threat": Ball(1, labels="perhaps")}, "names the label"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ThreatAnchors(Ball(1)).set_params(**settings).fit_resample(*bait(2, 30))


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("teacher", ["auto", None])
def test_estimator_checks(teacher):
    check_estimator(sampler := ThreatAnchors(Ball(0.01), teacher=teacher))
    for each, check in estimator_checks_generator(sampler):
        check(each)

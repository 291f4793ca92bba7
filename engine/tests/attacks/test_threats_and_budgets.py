"""Every attack keeps to a threat and to a budget of queries, and one of the user's own is held to both."""

import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from treeproof import Ball, Box, Changes, Rules, attacks, cheapest

RNG = np.random.default_rng(0)
ALL = pd.DataFrame({"assets": RNG.random(200) * 100, "debt": RNG.integers(1, 50, 200)})
ALL = ALL.assign(job=RNG.choice(["none", "fixed"], 200), load=2.0 * ALL.debt, age=RNG.integers(20, 60, 200))
LABELS = np.where(ALL.assets - ALL.load + 15 * (ALL.job == "fixed") + RNG.normal(0, 5, 200) > 5, "good", "bad")
ENCODER = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
MODEL = make_pipeline(ENCODER, GradientBoostingClassifier(n_estimators=8, random_state=0))
MODEL.fit(ALL.drop(columns="age"), LABELS)
X = ALL[ALL.job == "none"][:16]  # so the other word is only in the threats
RULES = [("assets", {"increment": 10, "cost": 1}), ("job", {"value": "fixed", "cost": 2})]
THREATS = {
    "ball": Ball(1, scale={"assets": 25, "debt": 4, "load": 0}),
    "L1": Ball(1, 1, scale={"assets": 30, "debt": 5, "load": 20}),
    "box": Box({"assets": (0, 30), "job": ["fixed"]}, labels="bad"),
    "changes": Changes(
        {"assets": {"up": 40, "down": 40, "min": 0, "unit_cost": 0.1}, "debt": {"down": 9, "step": 3}},
        budget=3,
        derived={"load": "2 * debt"},
        require=["debt >= age / 10 or debt < 6"],
    ),
    "one change": Changes({"assets": {"up": 30, "down": 30, "step": 5}, "job": {"to": ["fixed"]}}, max_changes=1),
    "rules": Rules([{"actions": {"name": f"perturb_{name}", "params": params}} for name, params in RULES], 3),
}


@dataclass
class AtRandom(attacks.Attack):
    tries: int = 30

    def search(self, victim):
        rng, best = np.random.default_rng(0), victim.values.copy()
        for _ in range(self.tries):
            points = victim.project(victim.low + (victim.high - victim.low) * rng.uniform(-0.5, 1.5, best.shape))
            fools = victim.predict(points) != victim.labels
            best[fools] = points[fools]
        return best


class Watched:
    """A black box that keeps every table that it is asked about."""

    classes_, feature_names_in_ = MODEL.classes_, MODEL.feature_names_in_

    def __init__(self):
        self.seen = []

    def predict_proba(self, rows):
        self.seen.append(rows)
        return MODEL.predict_proba(rows)


def is_allowed(name, before, after):
    """Each threat, written out."""
    assets, debt, load = (after[column].to_numpy() - before[column].to_numpy() for column in ("assets", "debt", "load"))
    job, fits = after.job.to_numpy() != before.job.to_numpy(), lambda size, most: size <= most + 1e-9
    return {
        "ball": fits(abs(assets), 25) & fits(abs(debt), 4) & (load == 0) & ~job,
        "L1": fits(abs(assets) / 30 + abs(debt) / 5 + abs(load) / 20, 1) & ~job,
        "box": fits(abs(assets - 15), 15) & (debt == 0) & (load == 0),
        "changes": np.isin(debt, [0, -3, -6, -9]) & (load == 2 * debt) & (after.assets.to_numpy() >= 0) & ~job,
        "one change": np.isin(assets.round(9), range(-30, 31, 5)) & ~(job & (assets != 0)) & (debt == 0),
        "rules": np.isin(assets.round(9), [0, 10, 20, 30]) & fits(assets / 10 + 2 * job, 3) & (debt == 0),
    }[name]


QUERYING = [attacks.Cheng(starts=3, max_iter=2, random_state=0), attacks.Papernot(random_state=0), AtRandom()]


def name_of(attack):
    return type(attack).__name__


@pytest.mark.parametrize("name", THREATS)
@pytest.mark.parametrize("attack", [*QUERYING, attacks.LocalSearch(), attacks.Kantchelian(timeout=None)], ids=name_of)
def test_an_example_is_within_the_threat_and_no_cheaper_than_the_cheapest(attack, name):
    attack, threat = copy.copy(attack), THREATS[name]
    attack.threat, attack.max_queries = threat, 100
    result, least = attack.run(MODEL, X), cheapest(MODEL, X, threat)
    assert result.success.any() and not result.outside.any() and result.queries.max() <= 100
    assert (result.success == (MODEL.predict(result.examples) != MODEL.predict(X))).all()
    assert is_allowed(name, X, result.examples).all() and result.examples.dtypes.equals(X.dtypes)
    assert (result.cost >= least.lower - 1e-9).all() and (np.isfinite(result.cost) == result.success).all()
    if hasattr(threat, "cost"):
        np.testing.assert_allclose(threat.cost(X, result.examples)[result.success], result.cost[result.success])


def test_the_milp_is_exact_within_a_ball():
    found = attacks.Kantchelian(threat=THREATS["ball"], scale=THREATS["ball"].scale, timeout=None).run(MODEL, X)
    np.testing.assert_allclose(found.cost, cheapest(MODEL, X, THREATS["ball"]).upper, atol=1e-4)


@pytest.mark.parametrize("name", ["changes", "rules"])
@pytest.mark.parametrize("attack", QUERYING, ids=name_of)
def test_a_black_box_is_asked_only_within_the_threat_and_the_budget(attack, name):
    attack, model = copy.copy(attack), Watched()
    attack.threat, attack.max_queries = THREATS[name], 17
    result = attack.run(model, X)
    asked = pd.concat(model.seen[1:-1])  # the first call gives the labels, and the last checks the examples
    assert asked.index.value_counts().reindex(X.index).tolist() == result.queries.tolist() == [17] * len(X)
    assert is_allowed(name, X.loc[asked.index], asked).all() and result.success.any()


class Claims(attacks.Attack):
    def __init__(self, change, threat=None):
        self.change, self.threat = change, threat

    def search(self, victim):
        return self.change(victim)


@pytest.mark.parametrize(
    ("offsets", "threat"),
    [([99, 0, 0, 0], THREATS["ball"]), ([0, 0, 1, 0], None), ([np.nan, 0, 0, 0], None), ([np.inf, 0, 0, 0], None)],
)
def test_a_point_outside_the_threat_is_reported_and_does_not_count(offsets, threat):
    result = Claims(lambda victim: np.where(np.equal(offsets, 1), 1 - victim.values, victim.values + offsets), threat)
    result = result.run(MODEL, X)
    assert result.outside.all() and not result.success.any() and result.examples.equals(X)


def test_only_the_threat_s_labels_may_move():
    result = Claims(lambda victim: victim.values + np.array([30, 0, 0, 0]), THREATS["box"]).run(MODEL, X)
    assert (result.outside == (MODEL.predict(X) == "good")).all()


def test_past_its_budget_a_row_learns_nothing():
    def ask(victim):
        far = victim.values[victim.labels == 0][0] + [1e3, -50, 0, -100]
        row = int(np.argmin(victim.labels))
        assert victim.predict([far] * 3, row).tolist() == [1, 1, 0]
        assert victim.predict_proba(far, row).tolist() == [[1, 0]] and victim.queries_left[row] == 0
        return victim.values

    attack = Claims(ask)
    attack.max_queries = 2
    assert attack.run(MODEL, X).queries.sum() == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda victim: None, "has to return"),
        (lambda victim: victim.values[:3], r"shape \(16, 4\)"),
        (lambda victim: victim.values.fill(0), "read-only"),
    ],
)
def test_a_mistake_in_a_search_is_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        Claims(change).run(MODEL, X)


@pytest.mark.parametrize("name", THREATS)
def test_a_projected_point_stays_when_it_is_projected_again(name):
    def twice(victim):
        once = victim.project(victim.values + np.random.default_rng(1).normal(0, 30, victim.values.shape))
        assert np.array_equal(victim.project(once), once) and (once != victim.values).any()
        return once

    assert not Claims(twice, THREATS[name]).run(MODEL, X).outside.any()


def test_the_end_of_an_endless_range_is_projected_to_a_number():
    result = Claims(lambda victim: victim.project(victim.high), Ball(1, norm=0)).run(MODEL, X)
    assert result.success.any() and not result.outside.any()


def test_a_comparison_sets_the_terms_and_outlives_an_attack_that_fails():
    tried = {"greedy": attacks.Cheng(threat=Ball(1e6), random_state=0), "broken": Claims(lambda victim: 1 / 0)}
    gaps = attacks.compare(tried, MODEL, X, THREATS["ball"], 50).set_index("attack")
    least, own = cheapest(MODEL, X, THREATS["ball"]).upper, gaps.loc["greedy"]
    assert own.queries.max() == 50 and tried["greedy"].threat == Ball(1e6) and own.ratio.min() >= 1
    assert (own.found.notna() == np.isfinite(least)).all() and (own.ratio.notna() == (own.found == 1)).all()
    assert gaps.failure["broken"].str.match(r"ZeroDivisionError.*budgets.py, line").all()

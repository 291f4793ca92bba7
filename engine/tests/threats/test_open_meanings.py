"""A threat means what its user wrote, or it is refused, or the rows that it leaves in doubt are unknown."""

import tracemalloc

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OrdinalEncoder, TargetEncoder
from sklearn.tree import DecisionTreeClassifier

from engine.tests.support.models import LGB
from engine.tests.support.verdicts import assert_exact
from treeproof import Ball, Box, Changes, Rules, ThreatWarning, cheapest, load_threat, min_distance, score_range, verify
from treeproof.defences import RobustBoostingClassifier

X = pd.DataFrame({"rooms": np.arange(200) % 5, "rent": np.arange(200) % 23 * 50.0})
y = (X.rooms * 200 + X.rent > 900).astype(int)


def tree(table, labels):
    return DecisionTreeClassifier(random_state=0).fit(table, labels)


def behind(*steps):
    return make_pipeline(make_column_transformer(*steps, remainder="passthrough"), DecisionTreeClassifier()).fit(X, y)


ENCODING = {
    "an encoder": lambda: behind((OrdinalEncoder(), ["rooms"])),
    "histograms": lambda: HistGradientBoostingClassifier(max_iter=9, categorical_features=["rooms"]).fit(X, y),
    "lightgbm": lambda: lgb.LGBMClassifier(**LGB).fit(X, y, categorical_feature=["rooms"]),
}


@pytest.mark.parametrize("name", ENCODING)
def test_a_pair_of_offsets_is_never_two_categories(name, tmp_path):
    model = ENCODING[name]()
    (tmp_path / "threat.yml").write_text("box:\n  rooms: [0, 1]\n")
    for threat in (Box({"rooms": (0, 1)}), Box({"rooms": [0, 1]}), load_threat(tmp_path / "threat.yml")):
        with pytest.raises(ValueError, match=r"looks like offsets.*write them as \[1, 0\]"):
            verify(model, X, y, threat)
    for listed in ([1, 0], {0, 1}, (1, 3), (0, 1, 2)):
        assert_exact(model, X, Box({"rooms": listed}), [X.assign(rooms=k) for k in listed])


def test_a_ball_does_not_leave_out_a_number_that_it_names():
    model = ENCODING["an encoder"]()
    for scale in ({"rooms": 1, "rent": 50}, [1, 50], X.std()):
        for ask in (lambda s: verify(model, X, y, Ball(1, scale=s)), lambda s: min_distance(model, X, scale=s)):
            with pytest.raises(ValueError, match=r"would move column 'rooms'.*`scale` of 0"):
                ask(scale)
    assert_exact(model, X, Ball(1, scale={"rooms": 0, "rent": 50}), [X.assign(rent=X.rent + k) for k in (-50, 50)])


def test_a_ball_does_not_leave_out_a_column_that_the_model_reads_as_a_number_too():
    twice = behind((TargetEncoder(), ["rooms"]), (MinMaxScaler(), ["rooms"]))
    vote = VotingClassifier([("coded", ENCODING["an encoder"]()), ("plain", tree(X, y))], voting="soft").fit(X, y)
    for model in (twice, vote):
        with pytest.raises(ValueError, match="would move column 'rooms'"):
            verify(model, X, y, Ball(50))


def test_a_ball_says_so_if_it_names_a_flag():
    flagged = X.assign(rooms=X.rooms > 2)
    with pytest.warns(ThreatWarning, match="'rooms', which holds flags or words"):
        verify(tree(flagged, y), flagged, y, Ball(1, scale={"rooms": 1, "rent": 50}))


FEWER = {"rooms": {"down": 2, "min": 0}}
OWN_CODE = {
    "finite(rent / rooms)": lambda t: (t.rent / t.rooms).replace(np.inf, np.nan),
    "fill(finite(rent / rooms), -1)": lambda t: (t.rent / t.rooms).replace(np.inf, np.nan).fillna(-1),
    "round(rent / (rooms + 3), 1)": lambda t: (t.rent / (t.rooms + 3)).round(1),
}


@pytest.mark.parametrize("formula", OWN_CODE)
def test_a_formula_says_all_that_the_users_code_does(formula):
    def built(table):
        return table.assign(each=OWN_CODE[formula](table))

    rows = built(X)
    model = tree(rows, ~rows.each.between(0, 120.5))
    assert_exact(
        model, rows, Changes(FEWER, {"each": formula}), [built(X.assign(rooms=(X.rooms - k).clip(0))) for k in (1, 2)]
    )
    plain = "rent / (rooms + 3)" if "round" in formula else "rent / rooms"
    with pytest.raises(ValueError, match="disagrees with the table") as refusal:
        verify(model, rows, None, Changes(FEWER, {"each": plain}))
    assert str(refusal.value).endswith(f"write {formula}.")


def test_a_move_to_an_infinity_that_the_model_refuses_leaves_its_row_unknown():
    rows = X[X.rooms > 0].assign(each=lambda t: t.rent / t.rooms)
    model, threat = tree(rows, rows.each > 400), Changes(FEWER, {"each": "rent / rooms"})
    moved = [rows.assign(rooms=(rows.rooms - k).clip(1), each=lambda t: t.rent / t.rooms) for k in (1, 2)]
    flips = np.any([model.predict(Z) != model.predict(rows) for Z in moved], axis=0)
    is_open = (rows.rooms <= 2) & (rows.rent > 0)  # 0 / 0 is a blank, which this model takes
    report, best, span = (
        verify(model, rows, None, threat),
        cheapest(model, rows, threat),
        score_range(model, rows, threat),
    )
    expected = np.where(flips, "vulnerable", np.where(is_open, "unknown", "robust"))
    assert (report.verdict == expected)[rows.rent > 0].all() and len(set(expected)) == 3
    assert "finite(...)" in repr(report) and not span.exact[is_open].any() and not best.lower[is_open].any()


def test_a_formula_is_worked_out_in_the_table_s_dtype():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.integers(1, 40, 400) / 10, "b": rng.integers(1, 9, 400) / 10}).astype("float32")
    made = {
        "a * b + a": lambda t: t.a * t.b + t.a,
        "float64(a) * float64(b) + float64(a)": lambda t: (
            (wide := t[["a", "b"]].astype(float).round(1)).a * wide.b + wide.a
        ).astype("float32"),
    }
    for (formula, code), other in zip(made.items(), reversed(made), strict=True):
        table = rows.assign(c=code(rows))
        report = verify(tree(table, table.c > 3), table, None, Changes({"b": {"up": 0.3, "step": 0.1}}, {"c": formula}))
        assert "vulnerable" in report.verdict and (report.examples.c == code(report.examples)).all()
        with pytest.raises(ValueError, match="disagrees with the table"):
            verify(tree(table, table.c > 3), table, None, Changes({"b": {"up": 0.3, "step": 0.1}}, {"c": other}))


def test_a_defence_trains_against_a_move_to_an_infinity():
    rows = X[X.rooms > 0].assign(each=lambda t: t.rent / t.rooms)
    threat, labels = Changes(FEWER, {"each": "rent / rooms"}), (rows.each > 400).to_numpy()
    model = RobustBoostingClassifier(threat, n_estimators=5).fit(rows, labels)
    moved = [rows.assign(rooms=(rows.rooms - k).clip(0), each=lambda t: t.rent / t.rooms) for k in (0, 1, 2)]
    is_safe = np.all([model.predict(Z) == labels for Z in moved], axis=0)
    assert ((verify(model, rows, labels, threat).verdict == "robust") == is_safe).all() and is_safe.any()


STEPS = {"conditions": {"name": "rent", "operator": "greater_than", "value": 1e6}}
STEPS["actions"] = {"name": "perturb_rent", "params": {"increment": 1e-3, "cost": 1e-6}}
SMALL = {"actions": {"name": "perturb_rooms", "params": {"increment": 1, "cost": 1}}}


def test_one_row_with_too_many_states_is_unknown_and_leaves_the_others_as_they_were():
    threat = Rules([STEPS, SMALL], 1)
    model, usual = tree(X, y), X[X.rent > 0][:120]
    rows = pd.concat([usual[:20], usual[:1].assign(rent=1e9), usual[20:]])
    report, alone = verify(model, rows, None, threat), verify(model, usual, None, threat)
    assert report.verdict[20] == "unknown" and "limit is 100,000" in report.reason[20]
    assert (np.delete(report.verdict, 20) == alone.verdict).all() and set(alone.verdict) == {"robust", "vulnerable"}
    assert (cheapest(model, rows, threat).reason != "").tolist() == [k == 20 for k in range(121)]


def test_training_takes_no_memory_for_each_row_and_each_category():
    shops = [f"shop {k}" for k in range(400)]
    rows = pd.DataFrame({"n": np.arange(5000) % 9, "shop": pd.Categorical.from_codes(np.arange(5000) % 400, shops)})
    for threat in (Changes({"shop": {"to": shops}}), Box({"shop": shops})):
        model = RobustBoostingClassifier(threat, n_estimators=2).fit(rows[:50], rows.n[:50] > 4)  # which compiles
        tracemalloc.start()
        try:
            model.fit(rows, rows.n > 4)
            assert tracemalloc.get_traced_memory()[1] < 5000 * 400 * 4
        finally:
            tracemalloc.stop()

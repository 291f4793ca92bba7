"""`prove`, against every point of a small domain as the model itself scores it."""

import itertools

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from catboost import CatBoostClassifier
from sklearn import ensemble as sk
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from engine.tests.support.built import CATBOOST
from engine.tests.support.models import BUILT, FAMILIES, LGB, XGB, fitted, fitted_pipeline, table
from treeproof import Ball, Box, Changes, Domain, Rules, prove
from treeproof.model import differences
from treeproof.threats.domains import layout

pytestmark = pytest.mark.filterwarnings("ignore::treeproof.IdleThreatWarning")
VALUES = {"a": [-1, -0.25, 0, 0.5, 1], "b": np.float32([-0.9, 0, 0.3, 0.9])}


def raw_scores(model, X):
    """The raw score of each class, or of the second of two, as the model's own library gives it."""
    if hasattr(model, "steps"):
        return raw_scores(model[-1], model[:-1].transform(X))
    if not hasattr(model, "classes_"):
        return model.predict(X).astype(float)[:, None]
    if getattr(model, "voting", "") == "hard":
        return np.average(model.transform(X) == 1, axis=1, weights=model.weights)[:, None]
    if isinstance(model, xgb.XGBClassifier):
        scores = model.predict(X, output_margin=True)
    elif isinstance(model, lgb.LGBMClassifier):
        scores = model.predict(X, raw_score=True) / (model.n_estimators if model.boosting_type == "rf" else 1)
    elif isinstance(model, CatBoostClassifier):
        scores = model.predict(X, prediction_type="RawFormulaVal")
    elif isinstance(model, sk.AdaBoostClassifier | sk.GradientBoostingClassifier | sk.HistGradientBoostingClassifier):
        scores = model.decision_function(X)
    else:
        scores = model.predict_proba(X)[:, len(model.classes_) == 2 :]
    return np.reshape(scores, (len(X), -1)).astype(float)


def every_row(X, values):
    axes = [
        [*values.get(name, sorted(X[name].dropna().unique())), *[np.nan] * bool(X[name].isna().any())] for name in X
    ]
    return pd.DataFrame(itertools.product(*axes), columns=X.columns).astype(X.dtypes)


def pairs_of(grid, varied):
    """Every two rows that agree in all other columns: their positions, and the rows."""
    key = grid.astype(str).assign(all="").groupby([*grid.columns.drop(varied), "all"], dropna=False).ngroup().to_numpy()
    first, second = np.nonzero(key[:, None] == key)
    return first, second, *(grid.iloc[at].reset_index(drop=True) for at in (first, second))


def differ(a, b):
    return (a != b) & ~(a.isna() & b.isna())


def within_changes(x, z):
    cost = differ(x.n, z.n) * (1 + abs(z.n - x.n)) + 2 * differ(x.a, z.a)
    return z.n.sub(x.n).between(-1, 2) & (~differ(x.a, z.a) | z.a.sub(x.a).between(0, 0.5)) & (cost <= 4)


CHANGES = Changes({"n": {"down": 1, "up": 2, "cost": 1, "unit_cost": 1}, "a": {"up": 0.5, "cost": 2}}, budget=4)
# Each claim, the columns that its pairs differ in, which of those pairs it is about, and the signs of a violation.
CLAIMS = {
    "monotone": ({"monotone": {"n": -1}}, ["n"], lambda x, z: x.n <= z.n, [-1]),
    "ignores": ({"ignores": ["b", "n"]}, ["b", "n"], lambda x, z: x.n == x.n, [1]),
    "stable": ({"stable": CHANGES}, ["a", "n"], within_changes, [1, -1]),
}


def largest_fall(scores, grid, varied, relates, signs):
    first, second, x, z = pairs_of(grid, varied)
    is_pair = relates(x, z).to_numpy()
    return max((sign * (scores[first[is_pair]] - scores[second[is_pair]])).max() for sign in signs)


def assert_is_exact(proof, truth, fall_of, error=1e-5):
    assert proof.verdict == ("fails" if truth > 1e-9 else "holds"), proof
    assert proof.exact and proof.lower == pytest.approx(truth, abs=error) and truth - 1e-9 <= proof.upper, proof
    assert proof.upper <= truth + 5 * error
    if truth > 1e-9:
        assert fall_of(proof.pair) == pytest.approx(proof.lower, abs=error)


def check_all_claims(model, other, X, names=tuple(CLAIMS)):
    grid, domain = every_row(X, VALUES), Domain(X, {name: {"values": values} for name, values in VALUES.items()})
    scores, is_multiclass = raw_scores(model, grid), len(getattr(model, "classes_", ())) > 2
    for claim, varied, relates, signs in map(CLAIMS.get, names):

        def score(rows, claim=claim):
            return (
                model.predict_proba(rows)[:, 1:2] if is_multiclass and "monotone" in claim else raw_scores(model, rows)
            )

        def fall_of(pair, varied=varied, relates=relates, signs=signs, score=score):
            x, z = (pair.iloc[[k]].reset_index(drop=True) for k in range(2))
            assert relates(x, z).all() and not differ(x.drop(columns=varied), z.drop(columns=varied)).any(axis=None)
            assert len(pair.merge(grid)) == 2 and pair.dtypes.equals(X.dtypes)
            return max((-sign * np.diff(score(pair), axis=0)).max() for sign in signs)

        assert_is_exact(prove(model, domain, **claim), largest_fall(score(grid), grid, varied, relates, signs), fall_of)
    if other is not None:
        truth = abs(scores - raw_scores(other, grid)).max()
        proof = prove(model, domain, matches=other)
        assert_is_exact(proof, truth, lambda pair: abs(raw_scores(model, pair) - raw_scores(other, pair)).max())
        assert prove(model, domain, matches=model).verdict == "holds"


QUICK = ["forest", "xgboost", "lightgbm"]
SWEPT = [pytest.param(name, marks=[] if name in QUICK else pytest.mark.sweep) for name in FAMILIES | BUILT]


@pytest.mark.parametrize("family", SWEPT)
def test_each_property_of_each_family(family):
    (model, X, _), other = fitted(family, 1), fitted(family, 2)[0]
    check_all_claims(model, other, X)


@pytest.mark.sweep
@pytest.mark.parametrize("family", ["forest", "adaboost", "lightgbm", "sigmoid"])
def test_three_classes(family):
    (model, X, _), other = fitted(family, 3, classes=3), fitted(family, 4, classes=3)[0]
    check_all_claims(model, other, X)


def test_a_pipeline_with_gaps_and_categories():
    model, X, y = fitted_pipeline()
    check_all_claims(model, DecisionTreeOn(["n", "a"]).fit(X, y), X)


def DecisionTreeOn(columns):
    return make_pipeline(make_column_transformer(("passthrough", columns)), DecisionTreeClassifier(random_state=0))


REGRESSORS = {
    "forest": lambda seed: sk.RandomForestRegressor(3, max_depth=4, random_state=seed),
    "poisson": lambda seed: xgb.XGBRegressor(n_estimators=4, objective="count:poisson", **XGB),
    "vote": lambda seed: sk.VotingRegressor([(name, REGRESSORS[name](seed)) for name in ("forest", "poisson")]),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors(name):
    (X, y), (other_X, other_y) = table(5, 5, missing=True), table(6, 5, missing=True)
    check_all_claims(REGRESSORS[name](0).fit(X, y), REGRESSORS[name](1).fit(other_X, other_y), X)


@pytest.mark.sweep
def test_a_link_that_is_only_sampled_gives_close_bounds():
    (X, y), trees = table(5, 5, missing=True), lgb.LGBMRegressor(n_estimators=4, learning_rate=0.5, **LGB)
    grid, domain = every_row(X, VALUES), Domain(X, {name: {"values": values} for name, values in VALUES.items()})
    for model in (
        TransformedTargetRegressor(trees, func=np.log1p, inverse_func=np.expm1),
        clone(trees).set_params(reg_sqrt=True),
    ):
        scores = raw_scores(model.fit(X, y), grid)
        for claim, *relation in CLAIMS.values():
            proof, truth = prove(model, domain, **claim), largest_fall(scores, grid, *relation)
            assert proof.lower == pytest.approx(truth) and truth <= proof.upper < truth + 0.01


def test_trees_that_are_too_large_to_merge_stand_side_by_side(monkeypatch):
    monkeypatch.setattr(differences, "MAX_NODES", -10)
    monkeypatch.setattr(differences, "_merge", lambda *arguments: -1)
    (model, X, _), other = fitted("lightgbm", 1), fitted("lightgbm", 2)[0]
    check_all_claims(model, other, X)


def rule(column, increment, cost, condition=None):
    action = {"name": f"perturb_{column}", "params": {"increment": increment, "cost": cost}}
    return {"actions": action} | ({"conditions": condition} if condition else {})


def stays_or(x, z, name, moved):
    return ~differ(x[name], z[name]) | moved


def length(x, z, norm):
    moves = np.column_stack([(z.a - x.a) / 0.5, z.n - x.n])
    return np.where(x.a.isna() != z.a.isna(), np.inf, np.linalg.norm(np.nan_to_num(moves), norm, axis=1))


OVER_0 = {"name": "n", "operator": "greater_than", "value": 0}
THREATS = {
    **{
        f"L{norm}": (
            Ball(radius, norm, {"a": 0.5, "b": 0}),
            lambda x, z, norm=norm, radius=radius: (length(x, z, float(norm)) <= radius) & ~differ(x.colour, z.colour),
        )
        for norm, radius in (("inf", 1), (2, 1.6), (1, 2), (0, 1))
    },
    "box": (
        Box({"n": (0, 2), "colour": ["red"]}),
        lambda x, z: z.n.sub(x.n).between(0, 2) & ~differ(x.a, z.a) & stays_or(x, z, "colour", z.colour == "red"),
    ),
    "rules": (
        Rules([rule("n", -2, 1, OVER_0), rule("a", 0.5, 2)], 2),
        lambda x, z: (
            ~differ(x.colour, z.colour)
            & (
                (~differ(x.a, z.a) & stays_or(x, z, "n", (x.n > 0) & (z.n == x.n - 2) | (x.n > 2) & (z.n == x.n - 4)))
                | ((x.n == z.n) & (z.a == x.a + 0.5))
            )
        ),
    ),
    "conditions": (
        Changes({"n": {"up": 3}, "a": {"if_missing": [0, 1]}}, require="n <= old(n) + 1 or b > 0", max_changes=1),
        lambda x, z: (
            ~differ(x.colour, z.colour)
            & (
                (z.n.sub(x.n).between(0, 1 + 2 * (x.b > 0)) & ~differ(x.a, z.a))
                | ((x.n == z.n) & x.a.isna() & (z.a >= 0))
            )
        ),
    ),
}


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize("name", THREATS)
def test_each_kind_of_threat_with_its_steps_listed_or_in_bands(name, is_listed, monkeypatch):
    monkeypatch.setattr(layout, "MAX_STATES", layout.MAX_STATES * is_listed)
    (model, X, _), (threat, relates) = fitted("lightgbm", 7), THREATS[name]
    grid, domain = every_row(X, VALUES), Domain(X, {name: {"values": values} for name, values in VALUES.items()})
    truth = largest_fall(raw_scores(model, grid), grid, ["a", "n", "colour"], relates, [1, -1])
    proof = prove(model, domain, stable=threat)
    assert proof.verdict == "fails" and proof.lower - 1e-9 <= truth <= proof.upper
    assert proof.exact or not is_listed
    assert relates(*(proof.pair.iloc[[k]].reset_index(drop=True) for k in range(2))).all()


@pytest.mark.parametrize("family", ["forest", "xgboost", pytest.param("soft_vote", marks=pytest.mark.sweep)])
@pytest.mark.parametrize("name", CLAIMS)
def test_between_asks_for_a_pair_on_both_sides_of_the_band(family, name):
    (model, X, _), (claim, varied, relates, signs) = fitted(family, 8), CLAIMS[name]
    grid, domain = every_row(X, VALUES), Domain(X.iloc[:30], {name: {"values": v} for name, v in VALUES.items()})
    proba, (first, second, x, z) = model.predict_proba(grid)[:, 1].astype(float), pairs_of(grid, varied)
    ends = proba[first][relates(x, z)], proba[second][relates(x, z)]
    verdicts = set()
    for low, high in [(0.5, 0.5), (0.25, 0.75), (0.1, 0.6), (0.04, 0.97), (0.9, 0.9), (0, 1)]:
        crosses = [(a >= high) & (b <= low) & (a > b) for a, b in (ends[::sign] for sign in signs)]
        proof = prove(model, domain, between=(low, high), **claim)
        assert proof.verdict == ("fails" if np.any(crosses) else "holds"), (low, high)
        if proof.verdict == "fails":
            least, most = np.sort(model.predict_proba(proof.pair)[:, 1])
            is_clear = any(((a > high) & (b < low)).any() for a, b in (ends[::sign] for sign in signs))
            assert (least < low and most > high) if is_clear else (least <= low and most >= high)
        verdicts.add(proof.verdict)
    assert len(verdicts) == 2 or family == "forest"


def with_ratio(X):
    return X.assign(ratio=X.debt / X.income)


def memorising(kind):
    """A model that can give one cell of a grid a label of its own."""
    tree = DecisionTreeClassifier(random_state=0)
    exact = {"n_estimators": 6, "learning_rate": 1, "n_jobs": 1, "min_child_weight": 1e-4, "reg_lambda": 0.01}
    light = {"num_leaves": 64, "min_child_samples": 1, "min_data_in_bin": 1, "verbose": -1}
    encoded = make_column_transformer((OneHotEncoder(), ["sex"]), remainder=StandardScaler())
    return {
        "tree": tree,
        "three classes": sk.RandomForestClassifier(3, bootstrap=False, max_features=None, random_state=0),
        "xgboost": xgb.XGBClassifier(max_depth=10, **exact),
        "lightgbm": lgb.LGBMClassifier(**light, **exact),
        "catboost": CatBoostClassifier(25, depth=7, learning_rate=1, l2_leaf_reg=0.01, random_strength=0, **CATBOOST),
        "regressor": sk.GradientBoostingRegressor(n_estimators=2, learning_rate=1, max_depth=None, random_state=0),
        "calibrated": tree,
        "committee": sk.VotingClassifier([("a", tree), ("b", lgb.LGBMClassifier(**light, **exact))], voting="soft"),
        "pipeline": make_pipeline(encoded, tree),
        "ratio": make_pipeline(FunctionTransformer(with_ratio), tree),
    }[kind]


KINDS = ["tree", "three classes", "xgboost", "lightgbm", "catboost", "regressor", "calibrated", "committee", "pipeline"]


@pytest.mark.parametrize(
    "kind", [pytest.param(kind, marks=[] if kind == "tree" else pytest.mark.sweep) for kind in [*KINDS, "ratio"]]
)
def test_a_violation_that_is_planted_in_a_single_cell_is_found(kind):
    names = ["income", "debt", "sex", "age"]
    grid = pd.DataFrame(itertools.product(range(1, 7), range(5), range(2), range(4)), columns=names)
    rng = np.random.default_rng(KINDS.index(kind) if kind in KINDS else 99)
    cell = [5, int(rng.integers(1, 4)), int(rng.integers(2)), int(rng.integers(1, 3))]
    is_planted, y = (
        (grid == cell).all(axis=1),
        np.where(grid.income > 3, 1, 2 * (grid.age > 1) * (kind == "three classes")),
    )
    clean, planted = (memorising(kind).fit(grid, labels) for labels in (y, y * ~is_planted))
    if kind == "calibrated":
        clean, planted = (CalibratedClassifierCV(FrozenEstimator(model)).fit(grid, y) for model in (clean, planted))
    assert (abs(planted.predict(grid) - y) > 0.5).tolist() == is_planted.tolist()
    corners = grid.iloc[[0, -1]]  # no real row leads to the cell
    threat = Changes({"debt": {"up": 1}, "age": {"down": 1}}, max_changes=1)
    for claim in ({"monotone": {"income": 1}}, {"ignores": ["sex"]}, {"matches": clean}, {"stable": threat}):
        label = {"label": 1} if kind == "three classes" else {}
        assert prove(clean, corners, between=(0.5, 0.5), **claim, **label).verdict == "holds"
        for band in ((0.5, 0.5), None):
            proof = prove(planted, corners, between=band, **claim, **label)
            assert proof.verdict == "fails" and cell in proof.pair.to_numpy().tolist(), (claim, band)


@pytest.mark.parametrize("family", ["xgboost", pytest.param("sigmoid", marks=pytest.mark.sweep)])
def test_the_bounds_are_sound_at_any_limit(family):
    model, X, _ = fitted(family, 9)
    grid, domain = every_row(X, VALUES), Domain(X.iloc[:25], {name: {"values": v} for name, v in VALUES.items()})
    for claim, *relation in CLAIMS.values():
        truth = largest_fall(raw_scores(model, grid), grid, *relation)
        proofs = [prove(model, domain, **claim, max_nodes=nodes, tolerance=truth + 0.01) for nodes in (0, 3, 30, 10**6)]
        assert all(proof.lower - 1e-6 <= truth <= proof.upper for proof in proofs)
        assert proofs[0].verdict in ("unknown", "holds") and proofs[-1].verdict == "holds"
        assert prove(model, domain, **claim, tolerance=proofs[-1].upper).verdict == "holds"
        assert prove(model, domain, **claim, tolerance=truth - 0.01).verdict == "fails"


def test_the_share_of_real_rows_is_that_of_trying_each():
    model, X, _ = fitted("xgboost", 10)
    values = {"n": range(-2, 4)}
    each = np.column_stack([raw_scores(model, X.assign(n=n))[:, 0] for n in values["n"]])
    own, is_higher = raw_scores(model, X), np.array(values["n"]) >= X.n.to_numpy()[:, None]
    for claim, falls in (
        ({"ignores": ["n"]}, abs(own - each)),
        ({"monotone": {"n": -1}}, np.where(is_higher, each - own, own - each)),
        ({"stable": Box({"n": (0, 9)})}, abs(own - each) * is_higher),
    ):
        level = np.median(falls.max(axis=1)) + 1e-3
        proof = prove(model, X, tolerance=level, **claim)
        assert proof.n_rows == len(X) and 0 < proof.touched == (falls.max(axis=1) > level).mean()
        assert abs(np.diff(raw_scores(model, proof.real_pair)[:, 0])) == pytest.approx(falls.max(), abs=1e-5)
        assert len(proof.real_pair.merge(X))

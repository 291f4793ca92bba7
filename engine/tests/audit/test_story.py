"""Every number on the first screen, against trying every change on the model's own `predict`."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor

from treeproof import Changes, audit_model

REACH = {"income": 6, "years": 2, "debt": -3}
MOVES = np.array(list(itertools.product(*(range(min(far, 0), max(far, 0) + 1) for far in REACH.values()))))
CHANGES = {name: {"up" if far > 0 else "down": abs(far)} for name, far in REACH.items()}  # each costs 1, so ties abound
FITTING = {"n_estimators": 15, "min_child_samples": 5, "n_jobs": 1, "verbose": -1}
# For each kind of audit: the score at which each class begins, the threat's labels, and the audit's options.
KINDS = {
    "two classes": ({"bad": -np.inf, "good": 0}, "bad", {"cutoff": {"bad": 0.3}}),
    "three classes": ({"bad": -np.inf, "fair": 0, "good": 3}, None, {"goal": "good"}),
    "all attack": ({"bad": -np.inf, "good": 3}, None, {}),
    "all attack, and one class is rare": ({"bad": -np.inf, "good": -2}, None, {}),
    "regressor": (None, None, {"tolerance": 1.5}),
}


class Case:
    """A model and its rows, with what each row is answered after each move."""

    def __init__(self, kind, seed):
        self.starts, labels, self.options = KINDS[kind]
        self.training, (self.X, self.y) = self.draw(seed + 100), self.draw(seed)
        self.model = (LGBMClassifier if self.starts else LGBMRegressor)(**FITTING).fit(*self.training)
        self.threat = Changes(CHANGES, labels=labels)
        self.goal = "good" if labels else self.options.get("goal")
        self.attacks = (self.y != "good") if self.goal or "rare" in kind else self.y == self.y
        self.answers = self.after_moves(lambda X: self.predict(self.model, X, self.options.get("cutoff")))

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.integers(0, [40, 12, 20], (300, 3)), columns=list(REACH))
        score = (X.income / 4 + X.years / 2 - X.debt / 2 + rng.normal(0, 1, len(X))).to_numpy()
        if not self.starts:
            return X, score
        return X, np.array(list(self.starts))[np.searchsorted(list(self.starts.values()), score) - 1]

    def predict(self, model, X, cutoff=None):
        if cutoff is None:
            return model.predict(X)
        ((label, level),) = cutoff.items()
        other = "good" if label == "bad" else "bad"
        return np.where(model.predict_proba(X)[:, int(label == "good")] >= level, label, other)

    def after_moves(self, predict):
        return predict(pd.concat([self.X + move for move in MOVES])).reshape(len(MOVES), -1)

    def passes(self, answers):
        if not self.starts:
            return abs(answers - self.y) > self.options["tolerance"]
        return answers == self.goal if self.goal else answers != self.y

    def can_pass(self, frozen=(), answers=None):
        allowed = ~MOVES[:, [name in frozen for name in REACH]].any(axis=1)
        return self.passes(self.answers if answers is None else answers)[allowed].any(axis=0)

    def audit(self, rows=slice(None), columns=tuple(REACH), **options):
        threat = Changes({name: CHANGES[name] for name in columns}, labels=self.threat.labels)
        options = {"harden": False, "n_jobs": 1, "budgets": [0.5]} | self.options | options
        return audit_model(self.model, self.X.iloc[rows][list(columns)], self.y[rows], threat, **options)


def numbers(sentences):
    return [float(text.replace(",", "")) for text in re.findall(r"-?\d[\d,]*(?:\.\d+)?", " ".join(sentences))]


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_each_number_on_the_first_screen(seed, kind):
    case = Case(kind, seed)
    summary = case.audit().summary
    said, attacks, own = summary["answers"], case.attacks, case.answers[~MOVES.any(axis=1)][0]
    held, through = attacks & ~case.can_pass(REACH), attacks & ~case.can_pass(REACH) & case.can_pass()
    stopped = held.sum() - through.sum()
    assert 0 < through.sum() < held.sum() and not summary["failures"] and not said["warnings"]
    stated = [0.3] * ("cutoff" in case.options) if case.starts else [1.5, abs(case.answers - own).max()]
    assert numbers(said["risk"]) == pytest.approx([held.sum(), attacks.sum(), stopped, *stated], rel=1e-3)

    # The curve, the freezing table and the advice count those same rows.
    curve = {point["budget"]: point["lower"] * attacks.sum() for point in summary["curve"]}
    at_half = attacks & ~case.passes(case.answers)[(abs(MOVES) <= [3, 1, 1.5]).all(axis=1)].any(axis=0)
    assert curve == pytest.approx({0: held.sum(), 0.5: at_half.sum(), 1: stopped})
    order = [row["feature"] for row in summary["features"]]
    alone = [(through & ~case.can_pass([name])).sum() for name in order]
    together = [(through & ~case.can_pass(order[: n + 1])).sum() for n in range(3)]
    assert [(row["stopped"], row["together"]) for row in summary["features"]] == list(zip(alone, together, strict=True))
    assert alone == sorted(alone, reverse=True) and alone[0] and said["checks"][0] == f"Verify {order[0]} first."
    assert numbers(said["checks"]) == [alone[0], through.sum(), *[together[-1]] * int(together[-1] > alone[0])]

    example = summary["cheapest_attacks"][0]
    row, changes = example["row"] - 1, re.findall(r"(\w+) from (-?\d+) to (-?\d+)\b(?!\.)", example["attack"])
    changes = {name: (int(old), int(new)) for name, old, new in changes if name in REACH}
    move = [changes[name][1] - changes[name][0] if name in changes else 0 for name in REACH]
    at = MOVES.tolist().index(move)
    assert all(case.X[name][row] == old for name, (old, _) in changes.items())
    assert through[row] and case.passes(case.answers)[at, row]
    if not case.starts:
        assert numbers(said["ways"])[-3:] == pytest.approx([own[row], case.answers[at, row], case.y[row]], rel=1e-3)
        pushes = abs(case.answers - own) * (case.passes(case.answers) & through)
        assert abs(case.answers[at, row] - own[row]) == pytest.approx(pushes.max()) and not said["others"]
        return
    ways = {(name,): (through & case.can_pass(set(REACH) - {name})) for name in REACH}  # one change is the cheapest
    ways[()] = through & ~np.any(list(ways.values()), axis=0)
    counts = {columns: rows.sum() for columns, rows in ways.items() if rows.any()}
    assert {tuple(way["columns"]): way["rows"] for way in summary["cheapest_attacks"]} == counts
    assert numbers(said["ways"])[:2] == [max(counts.values()), through.sum()]

    others = ~attacks & (own != "good" if case.goal else own == case.y)
    can_change = (case.answers == "good" if case.goal else case.answers != own).any(axis=0)
    assert numbers(said["others"]) == [others.sum(), (others & can_change).sum()] * int(others.any())
    assert others.any() == (kind != "all attack")


@pytest.mark.sweep
@pytest.mark.parametrize("kind", ["two classes", "three classes"])
def test_each_number_on_retraining(kind):
    case = Case(kind, 0)
    audit = case.audit(harden=True, training=case.training)
    found = audit.summary["hardened"]
    cutoff = found["cutoff"] and {"good": found["cutoff"]}
    sides = case.after_moves(lambda X: case.predict(audit.hardened, X, cutoff)), case.answers
    stopped = [(case.attacks & ~case.can_pass(answers=answers)).sum() for answers in sides]
    refused = [(~case.attacks & ~case.can_pass(REACH, answers)).sum() for answers in sides]
    assert numbers(audit.summary["answers"]["hardening"]) == [stopped[0], case.attacks.sum(), stopped[1], *refused]
    assert [side["lower"] * side["rows"] for side in found["attackers"]] == pytest.approx(stopped[::-1])
    assert found["gain"]["gain"] == pytest.approx((stopped[0] - stopped[1]) / case.attacks.sum())


@pytest.mark.sweep
@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_no_answer_depends_on_the_order_of_the_rows_or_the_columns(seed, kind):
    case, rng = Case(kind, seed), np.random.default_rng(seed)
    options = {"sample": 40, "harden": seed < 2}
    first = case.audit(**options).summary
    second = case.audit(rng.permutation(len(case.y)), ("debt", "income", "years"), **options).summary
    for summary in (first, second):
        for way in summary["cheapest_attacks"]:
            del way["row"]
    assert first == second and first["features"]


def test_a_tie_between_columns_does_not_go_by_the_model_s_order():
    X = pd.DataFrame(list(itertools.product(range(6), repeat=2)) * 5, columns=["b", "a"])
    y, threat = (X.max(axis=1) > 3).astype(int), Changes({"a": {"up": 1}, "b": {"up": 1}}, labels=0)
    first, second = (
        audit_model(LGBMClassifier(**FITTING).fit(X[order], y), X[order], y, threat, False, budgets=[]).summary
        for order in (["a", "b"], ["b", "a"])
    )
    assert first["answers"] == second["answers"] and first["features"] == second["features"]
    assert [(way["columns"], way["rows"]) for way in first["cheapest_attacks"]] == [(["a"], 20), (["b"], 20)]

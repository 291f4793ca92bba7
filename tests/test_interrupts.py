"""Ctrl-C ends every long call as a KeyboardInterrupt, and leaves no work running."""

import ast
import os
import re
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse
from scipy.optimize import Bounds, LinearConstraint
from scipy.sparse.csgraph import maximum_bipartite_matching
from sklearn.ensemble import ExtraTreesClassifier

import paperlib
from engine.tests.support.interrupts import ctrl_c, interrupt
from engine.tests.support.rules import rule, slow_rules
from engine.tests.support.waiting import PATIENCE, until
from paperlib import attacks, defences
from paperlib.files import HOME
from treeproof._support import highs, threads
from treeproof.attacks import margins as exhaustive
from treeproof.exact.bounds.matching import matching_size
from treeproof.tables.table import Table
from treeproof.threats import perturbations
from treeproof.threats.ball import Ball
from treeproof.threats.perturbations import perturb
from treeproof.threats.rules.threat import Rules

pytestmark = pytest.mark.sweep

ENDLESS = 10**9
BALL, STEPS = Ball(0.01), Rules([rule(0, increment=0.01)], 3)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X, y = rng.random((100_000, 30)), rng.random(100_000) < 0.5
    model = paperlib.as_ensemble(ExtraTreesClassifier(100, random_state=0).fit(X[:400], rng.random(400) < 0.03))
    return SimpleNamespace(X=X, y=y, model=model, said=model.predict(X[:400]))


def fit(learner, d, rows):
    return learner.fit(d.X[:rows], d.y[:rows])


def boost(learner, d, n):
    return fit(learner(STEPS, n_estimators=n, n_iter_no_change=None), d, 20_000)


# Each takes the data and a size. Size 1 is quick, and compiles the code. ENDLESS takes minutes, or for ever.
CALLS = {
    "verify rules": lambda d, n: paperlib.verify(
        d.model, d.X[:400][:n], d.said[:n], STEPS if n == 1 else slow_rules(), timeout=None
    ),
    "rules cost": lambda d, n: (STEPS if n == 1 else slow_rules()).cost(d.X[:n], d.X[:n]),
    "listing": lambda d, n: perturb(STEPS if n == 1 else slow_rules(), Table.of(d.X[:n])),
    "min_distance": lambda d, n: paperlib.min_distance(d.model, d.X[:4], 1, timeout=None, max_nodes=n),
    "prove": lambda d, n: paperlib.prove(d.model, d.X[:400][: n + 9], stable=Ball(0.1), timeout=None, max_nodes=n),
    "clique_bound": lambda d, n: paperlib.clique_bound(d.model, d.X[:400][:n], levels=min(n, 3) - 1),
    "lipschitz": lambda d, n: paperlib.local_lipschitz(d.model, d.X[:4], max_nodes=n),
    "pgd": lambda d, n: paperlib.local_lipschitz(d.model, d.X[:n], method="pgd"),
    "ceiling": lambda d, n: paperlib.accuracy_ceiling(d.X[: n + 9], d.y[: n + 9], Ball(0.2)),
    "zoo": lambda d, n: attacks.Zoo(max_iter=n, stop_early=False).run(d.model, d.X[:4]),
    "cheng": lambda d, n: attacks.Cheng(max_iter=n).run(d.model, d.X[:4]),
    "local search": lambda d, n: attacks.LocalSearch(2, patience=n).run(d.model, d.X[:4]),
    "papernot": lambda d, n: attacks.Papernot().run(d.model, d.X[:20_000][:n]),
    "aada": lambda d, n: fit(defences.AADA(1), d, n + 9),
    "groot": lambda d, n: fit(defences.GrootForestClassifier(BALL, n), d, 5000),
    "chen": lambda d, n: fit(defences.ChenBoostingClassifier(BALL, n), d, 5000),
    "risk score": lambda d, n: fit(defences.RiskScoreClassifier(BALL, min(n, 10**6), gamma=0), d, 5000),
    "robust boosting": lambda d, n: fit(defences.RobustBoostingClassifier(BALL, n_estimators=n), d, 5000),
    "pruning": lambda d, n: fit(defences.ThreatAnchors(Ball(0.2), 1, teacher=None), d, n + 9),
    "hardening": lambda d, n: fit(defences.HardenedClassifier(ExtraTreesClassifier(2), BALL, n_rounds=n), d, 200),
    "adversarial training": lambda d, n: boost(defences.AdversarialTrainingClassifier, d, n),
    "adversarial boosting": lambda d, n: boost(defences.AdversarialBoostingClassifier, d, n),
}


@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_stops_a_long_call_and_its_threads(data, name):
    CALLS[name](data, 1)
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        interrupt(lambda: CALLS[name](data, ENDLESS))
    left = [thread for thread in set(threading.enumerate()) - before if not thread.daemon]
    # A thread may have to finish compiling first. It is allowed CPU seconds, which a busy machine does not use up.
    limit = time.process_time() + 60
    until(lambda: not any(thread.is_alive() for thread in left) or time.process_time() > limit)
    assert not any(thread.is_alive() for thread in left)


def test_ctrl_c_does_not_wait_for_work_that_cannot_see_the_clock():
    released, clocks, ended = threading.Event(), [], []

    def work(clock):
        clocks.append(clock)
        ended.append(released.wait(PATIENCE))

    with pytest.raises(KeyboardInterrupt), ctrl_c(lambda: clocks and clocks[0][0] > 0):
        threads.interruptible(work)
    assert not ended
    released.set()


def test_working_in_blocks_changes_no_model(data, monkeypatch):
    learner = defences.AdversarialTrainingClassifier(STEPS, n_estimators=3, temperature=1)
    whole = fit(learner, data, 300).predict_proba(data.X[:300])
    listed = perturb(STEPS, Table.of(data.X[:300]))
    values = listed.values()
    monkeypatch.setattr(exhaustive, "BLOCK", 3)
    monkeypatch.setattr(perturbations, "_BLOCK", 7)
    np.testing.assert_array_equal(fit(learner, data, 300).predict_proba(data.X[:300]), whole)
    np.testing.assert_array_equal(listed.values(), values)


def test_nested_work_shares_the_clock():
    assert threads.interruptible(lambda outer: threads.interruptible(lambda inner: inner is outer))


def test_no_compiled_function_hands_python_a_tuple_with_an_array():
    """Such a function turns Ctrl-C into a SystemError, as `treeproof._support.compiled` explains."""
    found, seen = set(), 0
    for path in [*HOME.glob("paperlib/**/*.py"), *HOME.glob("engine/treeproof/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            decorators = " ".join(map(ast.unparse, getattr(node, "decorator_list", [])))
            seen += "compiled" in decorators
            if "compiled" in decorators and re.match(r"tuple($|.*ndarray)", ast.unparse(node.returns)):
                found.add(node.name)
    assert seen > 10 and not found


def while_solving(monkeypatch, action, before=lambda child: None):
    """Call `before` on each process that is about to get a program, and `action` after each wait for its answer."""
    ask, wait = highs._ask, highs.wait

    def watched(child, problem, seconds):
        def wait_and_act(*arguments):
            waited = wait(*arguments)
            action(child)
            return waited

        if problem is not None:
            before(child)
        monkeypatch.setattr(highs, "wait", wait if problem is None else wait_and_act)
        return ask(child, problem, seconds)

    monkeypatch.setattr(highs, "_ask", watched)


@pytest.mark.parametrize(
    "call",
    [
        lambda d: attacks.Kantchelian(1, timeout=None).run(d.model, d.X[:1]),
        lambda d: fit(defences.RoctClassifier(BALL, 3, time_limit=None), d, 300),
    ],
    ids=["kantchelian", "roct"],
)
def test_ctrl_c_ends_highs(data, call, monkeypatch):
    solvers = []
    # The solver is suspended, so that no machine is fast enough to answer before Ctrl-C.
    while_solving(monkeypatch, solvers.append, before=lambda child: child.send_signal(signal.SIGSTOP))
    with pytest.raises(KeyboardInterrupt), ctrl_c(lambda: solvers):
        call(data)
    assert solvers and solvers[-1].poll() is not None


def market_split(rows, **options):
    """Halve several random sums at once. With six of them HiGHS runs for hours, and with none it is done at once."""
    weights = np.random.default_rng(0).integers(100, size=(rows, 50))
    halves = LinearConstraint(weights, weights.sum(axis=1) // 2, weights.sum(axis=1) // 2)
    return highs.milp(-np.ones(50), integrality=1, bounds=Bounds(0, 1), constraints=halves, options=options)


def test_a_solver_that_overruns_its_limit_is_ended_and_replaced(monkeypatch):
    monkeypatch.setattr(highs, "GRACE", 0.2 - 3600)
    assert market_split(6, time_limit=3600).x is None
    assert market_split(0).fun == -50


def test_the_solver_s_errors_and_its_death_are_reported(monkeypatch):
    with pytest.raises(ValueError, match="finite"):
        highs.milp([np.nan], options={})
    while_solving(monkeypatch, lambda child: child.kill())
    with pytest.raises(RuntimeError, match="ended without an answer"):
        market_split(6)


def test_the_solver_ends_with_its_parent():
    """The solver shares its parent's stderr, so that pipe closes only when both are gone."""
    script = f"""
import os, pytest, tests.test_interrupts as t
t.while_solving(pytest.MonkeyPatch(), lambda child: os._exit(7))
t.market_split(6, time_limit={2 * PATIENCE})
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, env=environment, timeout=PATIENCE)
    assert ended.returncode == 7


def test_the_matching_is_as_large_as_scipy_s():
    rng = np.random.default_rng(0)
    for _ in range(300):
        graph = scipy.sparse.csr_array(rng.random(rng.integers(1, 60, 2)) < rng.choice([0, 0.02, 0.05, 0.3]))
        assert matching_size(graph) == (maximum_bipartite_matching(graph) >= 0).sum()

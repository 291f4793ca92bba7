"""ZOO, AADA and local Lipschitzness keep the promises that the engine's own attacks and questions keep."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp

from engine.tests.attacks import test_published_attacks as published
from engine.tests.attacks import test_threats_and_budgets as within
from engine.tests.attacks.test_published_attacks import case  # noqa: F401
from engine.tests.importers import test_agreement as agreement
from engine.tests.importers import test_committees as committees
from engine.tests.importers import test_own_code as own_code
from engine.tests.support.models import fitted, table
from engine.tests.tables.test_frames import FRAMES, make
from paperlib.attacks import Zoo
from paperlib.defences import AADA, AuthorsBoostingClassifier, AuthorsTrainingClassifier
from paperlib.lipschitz import local_lipschitz
from treeproof.importers.prepare import as_ensemble
from treeproof.threats.rules.threat import Rules


def test_zoo_never_beats_the_exact_minimum(case):  # noqa: F811
    published.test_no_attack_beats_the_exact_minimum(case, Zoo.like_art(scale=published.SCALE, random_state=0))


@pytest.mark.parametrize("name", within.THREATS)
def test_zoo_keeps_to_a_threat(name):
    zoo = Zoo.like_art(h=0.6, learning_rate=0.3, random_state=0)
    within.test_an_example_is_within_the_threat_and_no_cheaper_than_the_cheapest(zoo, name)


def test_zoo_takes_a_committee():
    committees.test_the_attacks_that_query_take_a_committee(Zoo(max_iter=30, h=0.3))


def test_zoo_s_scale_may_name_columns_that_the_model_does_not_read():
    X, y = table(0)
    model, wider = make("forest").fit(X, y), X[:4].assign(extra=1.0)[["extra", *X]]
    expected = Zoo.like_art(scale=X.std(), random_state=0).run(model, X[:4]).distance
    for scale in (X.assign(extra=X.a)[wider.columns].std(), [9, *X.std()]):
        np.testing.assert_array_equal(Zoo.like_art(scale=scale, random_state=0).run(model, wider).distance, expected)


@pytest.mark.parametrize("family", ["lightgbm", "xgboost", "histogram"])
def test_zoo_leaves_an_infinite_value(family):
    X, y = table(0)
    model = make(family).fit(X, y)
    X["a"] = X.a.mask(X.a > 0.7, np.inf).mask(X.a < -0.7, -np.inf)
    examples = Zoo.like_art().run(model, X).examples
    assert examples.a[np.isinf(X.a)].equals(X.a[np.isinf(X.a)]) and not examples.equals(X)


@pytest.mark.parametrize("hold", [*FRAMES.values(), sp.csr_matrix], ids=[*FRAMES, "sparse"])
def test_zoo_and_aada_take_any_kind_of_table(hold):
    X, y = table(0)
    X = X.astype(float) if hold is not sp.csr_matrix else X.to_numpy(float)
    model, given, attack = make("forest").fit(X, y), hold(X), Zoo.like_art(random_state=0)
    result = attack.run(model, given)
    assert type(result.examples) is type(given) and result.success.any()
    np.testing.assert_array_equal(result.distance, attack.run(model, X).distance)
    more = [AADA(random_state=0).fit_resample(rows, y)[0] for rows in (given, X)]
    assert type(more[0]) is type(given)
    np.testing.assert_array_equal(more[0].toarray() if sp.issparse(given) else more[0].to_pandas(), more[1])


def test_lipschitzness_refuses_what_it_cannot_measure(monkeypatch):
    with pytest.raises(ValueError, match="needs a plain sum of trees"):
        local_lipschitz(*fitted("isotonic", 0)[:2], method="pgd")
    with pytest.raises(ValueError, match=r"needs a proof.*`trust_code`"):
        local_lipschitz(own_code.RULED["predict"](), own_code.X)
    agreement.test_nothing_is_proved_about_a_misread_model(
        lambda model, X, y: local_lipschitz(model, X, [0.1]), monkeypatch
    )


@pytest.mark.parametrize("booster", [AuthorsBoostingClassifier, AuthorsTrainingClassifier])
def test_a_booster_s_own_training_is_not_taken_for_code_that_predicts(booster):
    model = booster(Rules([], 0), n_estimators=3).fit([[0], [5]] * 30, [0, 1] * 30)
    assert as_ensemble(model) is model.ensemble_


@pytest.mark.sweep
@pytest.mark.parametrize("package", ["paperlib", "treeproof"])
def test_the_notice_of_compiling_comes_from_the_documented_logger(package, tmp_path):
    program = f"""
import logging, {package}
from treeproof.extend import compiled

logging.basicConfig(format="%(name)s")
compiled(allocates=False)(lambda: 1)()
"""
    (tmp_path / "program.py").write_text(program)
    done = subprocess.run([sys.executable, tmp_path / "program.py"], capture_output=True, text=True, check=True)
    assert done.stderr == f"{package}.compiled\n"

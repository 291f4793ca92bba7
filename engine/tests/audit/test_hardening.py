"""The comparison with a hardened model, and the advice that follows from it."""

from contextlib import chdir
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import log_loss, roc_auc_score

from engine.tests.support.browser import open_page
from treeproof import Changes, audit_model
from treeproof.audit.measuring.hardening import matching_cutoff, paired_gain
from treeproof.defences import RobustBoostingClassifier

THREAT = Changes({"stated": {"up": 8}}, labels=1)


def rare_defaults(seed, n=2000):
    """About 8% default. A stated figure tells best who will, and can be faked; a checked one tells nearly as well."""
    rng = np.random.default_rng(seed)
    means = rng.normal(20, 4, n)
    X = pd.DataFrame({"stated": (means + rng.normal(0, 1, n)).round(), "checked": means + rng.normal(0, 2, n)})
    X["home town"] = pd.Categorical(rng.choice(["north", "south", None], n))
    return X, pd.Series(means + rng.normal(0, 1, n) < 14.2, name="default").astype(int)


@pytest.fixture(scope="module")
def lender():
    X, y = rare_defaults(0)
    return lightgbm.LGBMClassifier(n_estimators=30, num_leaves=6, n_jobs=1, verbose=-1).fit(X, y)


def hardened(model, threat=THREAT, n=2000, **options):
    options = {"refit": False} | options
    return audit_model(model, *rare_defaults(1, n), threat, training=rare_defaults(0), n_jobs=1, budgets=[], **options)


@pytest.fixture(scope="module")
def audit(lender):
    return hardened(lender, cutoff=0.2)


@pytest.fixture(scope="module")
def refitted(lender):
    """Our trainer learns nothing, so that the refit is the better and the report has both."""
    return hardened(lender, cutoff=0.2, refit=True, trainer=partial(RobustBoostingClassifier, caution=1e6))


@pytest.mark.parametrize(("name", "key"), [("audit", "hardened"), ("refitted", "recommended")])
def test_both_models_are_compared_at_one_operating_point(lender, request, name, key):
    audit = request.getfixturevalue(name)
    (X, y), found, new = rare_defaults(1), audit.summary[key], getattr(audit, key)
    n_refused, recalls = (lender.predict_proba(X)[:, 1] >= 0.2).sum(), []
    for model, cutoff, quality in zip((lender, new), (0.2, found["cutoff"]), found["quality"], strict=False):
        proba = model.predict_proba(X)[:, 1]
        least = np.min([model.predict_proba(X.assign(stated=X.stated + up))[:, 1] for up in range(9)], axis=0)
        assert quality["answered"] == np.mean(proba >= cutoff) == pytest.approx(n_refused / len(y), abs=0.005)
        assert [quality["auc"], quality["log_loss"]] == pytest.approx([roc_auc_score(y, proba), log_loss(y, proba)])
        ends = quality["attacked_auc_lower"], quality["attacked_auc_upper"]
        assert ends == pytest.approx([roc_auc_score(y, np.where(y, least, proba))] * 2, abs=1e-3)
        assert quality["mean_probability"] == pytest.approx(y.mean(), abs=0.02)
        recalls.append(np.mean(least[y == 1] >= cutoff))
    assert found["gains"][-1]["gain"] == pytest.approx(recalls[1] - recalls[0])
    assert found["advice"] == "helps" and audit.summary["answers"]["hardening"][0] == "Retraining helps."
    caught, refused = (round(y.sum() * recall) for recall in recalls[::-1]), (proba >= cutoff)[y == 0].sum()
    said = " ".join(audit.summary["answers"]["hardening"])
    assert f"stops {next(caught)} of {y.sum()} who lie, and yours {next(caught)}." in said
    assert f"turns down {refused} honest" in said and said.endswith(f"That model is {key}.txt.")
    shown = audit.table("hardening").loc["Recall of “default = 1”, under attack"]
    assert shown["Hardened" if key == "hardened" else "Refitted"] == f"{recalls[1]:.1%}"
    assert audit.table("hardening").loc["Accuracy", "Majority class"] == f"{1 - y.mean():.1%}"


def test_a_model_that_approves_everyone_is_not_advised(lender):
    """It is right more often than the audited model is under attack, and of no use."""
    found = hardened(lender, trainer=partial(RobustBoostingClassifier, caution=1e6), cutoff=0.05).summary["hardened"]
    assert found["robust_accuracy"][0] > found["audited"]["robust_accuracy"][1] and found["advice"] == "does not help"


def test_a_model_that_cannot_answer_at_the_audited_one_s_rate_has_no_score(refitted):
    assert refitted.summary["recommended"]["candidates"][0]["score"] is None


def test_a_rare_class_s_clear_gain_is_not_lost_in_the_noise_of_accuracy(lender):
    found = hardened(lender, Changes({"stated": {"up": 2}}, labels=1), n=700, cutoff=0.05).summary["hardened"]
    assert found["gains"][0]["gain_from"] < 0 < found["gains"][-1]["gain_from"] and found["advice"] == "helps"


def test_a_few_rows_leave_it_unclear_and_a_safe_model_needs_no_help(lender):
    assert hardened(lender, n=40).summary["hardened"]["advice"] == "unclear"
    assert hardened(lender, Changes({"stated": {"up": 0.1}}, labels=1)).summary["hardened"]["advice"] == "does not help"


@pytest.mark.parametrize(("up", "down", "total"), [(0.1, 0.1, 50), (0.3, 0.02, 100), (0.01, 0.0, 1000)])
def test_the_paired_interval_covers_the_true_difference(up, down, total):
    draws = np.random.default_rng(0).multinomial(total, [up, down, 1 - up - down], 1000)
    low, high = np.array([paired_gain(gained, lost, total) for gained, lost, _ in draws]).T
    assert 0.93 <= np.mean((low <= up - down) & (up - down <= high)) <= 0.99


def test_no_cutoff_comes_nearer_to_the_count():
    proba = np.random.default_rng(0).integers(1, 9, 30) / 10
    for count in range(31):
        least = min(abs((proba >= cutoff).sum() - count) for cutoff in np.arange(0.05, 1, 0.1))
        assert abs((proba >= matching_cutoff(proba, count)).sum() - count) == least


def test_the_report_fits_a_phone_and_its_recipe_works(audit, refitted, tmp_path):
    audit.save(tmp_path)
    refitted.save(tmp_path / "wider")
    with open_page(tmp_path / "wider/report.html") as page:
        phone = {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": True}
        page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        widths = (
            "return [...document.querySelectorAll('html, .scroll')].map(part => part.scrollWidth - part.clientWidth)"
        )
        assert set(page.execute_script(widths)) == {0} and page.execute_script("return innerWidth") == 390
        assert page.find_element("css selector", ".advice").rect["y"] < 600
        recipe = page.find_element("id", "recipe").text
    X = rare_defaults(2)[0]
    with chdir(tmp_path):
        exec(recipe, names := {})
    answers = names["predict"](X[X.columns[::-1]].astype({"home town": object}))
    expected = audit.hardened.predict_proba(X)[:, 1] >= audit.summary["hardened"]["cutoff"]
    assert (answers == expected).all() and expected.any()


def test_the_recipe_for_three_classes_runs_as_it_is_printed(tmp_path):
    X = rare_defaults(0, 300)[0]
    y = pd.cut(X.checked, [-np.inf, 18, 22, np.inf], labels=["low", 'a "mid"', "top"]).astype(str)
    model = lightgbm.LGBMClassifier(n_estimators=5, n_jobs=1, verbose=-1).fit(X, y)
    audit = audit_model(model, X, y, THREAT.with_labels(["low"]), n_jobs=1, budgets=[])
    audit.save(tmp_path)
    page = BeautifulSoup((tmp_path / "report.html").read_text("utf-8"), "html.parser")
    with chdir(tmp_path):
        exec(page.find(id="recipe").text, names := {})
    assert (names["predict"](X) == audit.hardened.predict(X)).all()

"""Reading a table, a model and a threat, and refusing those that do not fit together."""

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest

from engine.tests.support.datasets import load_dataset
from engine.tests.support.loans import LIMITS, SCRIPT, load_inputs, loans
from engine.tests.support.models import LGB
from treeproof.audit import load_audit
from treeproof.audit.files.loading import NamedTable
from treeproof.audit.measuring.rows import attack_rows


def test_a_messy_table_gives_the_clean_ones_verdicts(files, audited, tmp_path):
    X, y = loans()
    messy = X.assign(
        **{SCRIPT: X[SCRIPT].str.upper() + " ", "outcome": np.char.title(y), "remark": ["1", "2", "x"] * 100}
    )
    text = messy.iloc[:, ::-1].rename(columns=str.upper).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "messy.csv").write_text("Loans\n\n" + text, "utf-16")
    inputs = load_inputs(str(tmp_path / "messy.csv"), "outcome", *files[1:3])
    found = attack_rows(inputs.model, inputs.X, inputs.y, inputs.threat, LIMITS)
    assert (found.verdict == audited[1].verdict).all() and found.examples.equals(audited[1].examples)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop(columns="rate"), "no column for the model's 'rate'"),
        (lambda t: t.replace("south", "souht"), "'souht', which the model has not seen; did you mean 'south'"),
        (lambda t: t.assign(rate="high"), "'rate' should hold numbers, but row 1"),
        (lambda t: t.replace("approved", "fine"), "does not know the label 'fine'"),
        (lambda t: t.rename(columns={"rate": "hours"}), "more than one column named 'hours'"),
        (lambda t: t[:0], "empty"),
    ],
)
def test_bad_tables_are_refused_as_they_are_loaded(spoil, message, files, tmp_path):
    spoil(pd.read_csv(files[0])).to_csv(tmp_path / "bad.csv", index=False)
    with pytest.raises(ValueError, match=message):
        load_inputs(str(tmp_path / "bad.csv"), "outcome", *files[1:3])


def test_a_bare_booster_takes_names_for_its_classes_a_cutoff_and_new_words_on_request(tmp_path):
    X, y = loans()
    X = X.set_axis(["hours a week", "n", "rate", "region"], axis=1).astype({"region": "category"})
    model = lgb.LGBMClassifier(n_estimators=5, **LGB).fit(X, y)
    paths = [str(tmp_path / name) for name in ("loans.csv", "model.txt", "threat.yml")]
    X = X.assign(region=pd.Categorical(["west", *X.region[1:]]))
    X.assign(outcome=y).to_csv(paths[0], index=False)
    model.booster_.save_model(paths[1])
    (tmp_path / "threat.yml").write_text("box: {Hours a Week: [0, 4]}\nlabels: [Rejected]")
    options = {"classes": ["approved", "rejected"], "allow_unseen": True}
    for left_out, message in (("classes", "label .* `classes`"), ("allow_unseen", "'west'.*`allow_unseen`")):
        with pytest.raises(ValueError, match=message):
            load_inputs(paths[0], "outcome", *paths[1:], **options | {left_out: None})
    inputs = load_inputs(paths[0], "outcome", *paths[1:], cutoff=0.6, **options)
    found = attack_rows(inputs.model, inputs.X, inputs.y, inputs.threat, LIMITS)
    rejected = [model.predict_proba(X.assign(**{"hours a week": X.iloc[:, 0] + h}))[:, 1] >= 0.6 for h in range(5)]
    holds = np.where(y == "rejected", np.all(rejected, axis=0), ~rejected[0])
    assert ((found.verdict == "robust") == holds).all() and "west" in inputs.notes[0]


def test_a_baseline_is_audited_on_rows_that_it_did_not_see(files):
    inputs = load_inputs(files[0], "outcome", None, files[2])
    assert sorted([*inputs.X.index, *inputs.training[0].index]) == list(range(300)) and len(inputs.y) == 90
    found = attack_rows(inputs.model, inputs.X, inputs.y, inputs.threat, LIMITS)
    assert (found.before == inputs.y).mean() > 0.75 and set(found.verdict) == {"robust", "vulnerable", "misclassified"}


@pytest.mark.parametrize(
    ("options", "message"),
    [({}, "no model to audit"), ({"held_out": 30}, "`held_out` is a share"), ({"cutoff": 1}, "cut-off is a prob")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        load_audit(NamedTable("heart", *load_dataset("heart")), **options)

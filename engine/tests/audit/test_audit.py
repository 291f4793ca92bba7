"""An `Audit`, used as the notebook does."""

import json
from functools import partial

import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

import treeproof
from engine.tests.support.loans import MATHS, MOVES, baseline, load_inputs, loans, worst_answers
from treeproof import defences
from treeproof.audit import load_audit


def test_the_steps_answer_in_the_table_s_labels_and_save_the_summary(files, tmp_path):
    audit, (_, y) = load_audit(files[0], "outcome", *files[1:3]), loans()
    with pytest.raises(ValueError, match="`run` first"):
        audit.table("curve")
    audit.run(n_jobs=1, budgets=[3, 0.1])
    assert (audit.y == y).all() and (audit.predict(audit.examples) == worst_answers(files[3], MOVES)).all()
    with pytest.raises(ValueError, match=r"no result 'hardening'.*\['scores', 'curve'"):
        audit.table("hardening")
    assert [point["budget"] for point in audit.summary["curve"]] == [0, 0.1, 1, 3]
    audit.save(tmp_path)
    assert audit.summary == json.loads((tmp_path / "summary.json").read_text())
    assert len(audit.summary["curve"]) == 4 and audit.summary["features"]
    assert f"{(audit.verdict == 'robust').sum()} robust" in repr(audit) and "<b>$loans" not in audit._repr_html_()
    audit.run(n_jobs=1, sample=50)
    assert audit.summary["sampled_rows"] == 50 and len(audit.summary["curve"]) == 9


def test_the_baseline_the_split_and_the_trainer_are_the_caller_s(files, tmp_path):
    model = HistGradientBoostingClassifier(max_iter=5, random_state=0)
    audit = load_audit(files[0], "outcome", None, files[2], baseline=model.fit, held_out=0.2, harden=True)
    audit.run(n_jobs=1, trainer=defences.GrootForestClassifier)
    assert "GrootForestClassifier cannot" in audit.summary["failures"]["hardening"]
    audit.run(n_jobs=1, trainer=partial(defences.RobustBoostingClassifier, n_estimators=2), max_rows=100)
    audit.save(tmp_path)
    assert (audit.summary["hardened"]["trained_rows"], audit.summary["hardened"]["compared_rows"]) == (100, 60)
    assert treeproof.load_model(tmp_path / "hardened.txt").num_trees() <= 3
    assert "A HistGradientBoostingClassifier baseline learnt from 240" in (tmp_path / "report.html").read_text("utf-8")


def test_a_lopsided_table_with_rules_and_odd_names_is_hardened_and_says_so(tmp_path):
    X, _ = loans()
    paths = [str(tmp_path / name) for name in ("loans.csv", "threat.json", "hardened.txt")]
    X.assign(outcome=X[MATHS] + X.rate > 7.8).to_csv(paths[0], index=False)
    rule = {"actions": {"name": f"perturb_{MATHS}", "params": {"increment": 1, "cost": 1}}}
    (tmp_path / "threat.json").write_text(json.dumps({"rules": [rule], "budget": 1, "labels": [False]}))
    audit = load_audit(paths[0], "outcome", None, paths[1], baseline=baseline, harden=True)
    audit.run(n_jobs=1)
    audit.save(tmp_path)
    report = (tmp_path / "report.html").read_text("utf-8")
    assert f"always answering “outcome = False” would be right on {(audit.y == 0).mean():.1%}" in report
    assert "a retrained model" in report and "Majority class" in report
    again = load_inputs(paths[0], "outcome", paths[2], paths[1], classes=["False", "True"])
    assert MATHS in again.X and (again.model.predict(again.X) == again.y).mean() > 0.8

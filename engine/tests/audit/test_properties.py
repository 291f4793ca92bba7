"""An audit's properties: from arguments and from the threat's file, in the report, and at the gate."""

import json

import numpy as np
import pytest
import skops.io
import yaml
from lightgbm import LGBMClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

from engine.tests.audit.test_gate import MODEL, THREAT, X, Y, audited, loans
from treeproof import Changes, Domain, audit_model, load_threat, prove
from treeproof.audit import load_audit
from treeproof.utils import why_it_fails

CUTOFF = {"bad": 0.2}
OLD = LGBMClassifier(n_estimators=10, num_leaves=3, n_jobs=1, verbose=-1).fit(*loans(0))
PROPERTIES = [{"ignores": ["sex"]}, {"monotone": {"income": -1}}, {"stable": True, "tolerance": 9}]


def write_files(folder, **keys):
    X.assign(Sex=["<f>", "m"] * (len(X) // 2), status=Y).to_csv(folder / "t.csv", index=False)
    MODEL.booster_.save_model(folder / "m.txt")
    OLD.booster_.save_model(folder / "old.txt")
    (folder / "t.yml").write_text(yaml.safe_dump({"changes": {"income": {"up": 2}}, "labels": ["bad"], **keys}))
    return str(folder / "t.csv"), "status", str(folder / "m.txt"), str(folder / "t.yml")


def from_files(files, **options):
    audit = load_audit(*files, classes=["bad", "good"], cutoff=CUTOFF, **options)
    audit.run(n_jobs=1, budgets=[])
    return audit


def test_the_threat_s_file_and_the_arguments_give_what_prove_gives(tmp_path):
    listed, domain = [*PROPERTIES, {"matches": "old.txt", "label": "BAD"}], {"columns": {"income": {"max": 20}}}
    files = write_files(tmp_path, properties=listed, domain=domain)
    audit = from_files(files, properties=[{"ignores": "age", "between": [0.01, 0.99]}])
    found, domain = audit.summary["properties"], Domain(X, {"income": {"max": 20}})
    assert [each["verdict"] for each in found] == ["holds", "fails", "holds", "fails", "holds"]
    claims = PROPERTIES[1], {"stable": THREAT}, {"matches": OLD}
    assert [each["lower"] for each in found[1:4]] == pytest.approx([prove(MODEL, domain, **c).lower for c in claims])
    assert "may stand in for it" in found[0]["sentence"] and "margin of “status = bad”" in found[3]["sentence"]
    assert load_threat(files[3]) == THREAT and found[1]["rows"] == (X.income <= 20).sum()

    audit.save(tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text()
    assert json.loads((tmp_path / "out/summary.json").read_text())["properties"] == found
    assert all(each["sentence"] in page for each in found) and 'id="pair-2"' in page and 'id="pair-1"' not in page
    assert "whole numbers from 0 to 20" in page and "<f>" not in page


def test_the_gate_passes_only_if_there_are_properties_and_all_are_proved():
    def fault(properties, **options):
        return why_it_fails(audited(cutoff=CUTOFF, properties=properties, **options).summary, None, True)

    assert fault(PROPERTIES[2:]) is None and fault(PROPERTIES[:0:-1]) == "property 2 fails"
    assert fault([]) == "there is no property to prove"
    largest = prove(MODEL, X, ignores=["age", "income"]).lower
    assert fault({"ignores": ["age", "income"], "tolerance": largest + 1e-9}, max_nodes=0) == "property 1 is not proved"


def test_the_threat_s_derived_columns_follow_in_the_domain():
    rows = X.assign(twice=2 * X.income)
    model = DecisionTreeClassifier(max_depth=2).fit(rows.assign(income=0), X.income > 9)
    threat, claim = Changes({"income": {"up": 2}}, derived={"twice": "2 * income"}), {"ignores": ["income"]}
    audit = audit_model(model, rows, X.income > 9, threat, False, properties=[claim], n_jobs=1, budgets=[])
    assert prove(model, rows, **claim) and audit.proofs[0].verdict == "fails"


def test_a_pipeline_from_a_file_is_read_for_the_whole_domain(tmp_path):
    files = write_files(tmp_path, properties=[{"ignores": ["income"]}], domain={"columns": {"age": {"max": 99}}})
    rows = X.assign(age=X.age + X.index % 2 * 40)
    labels = np.where((rows.age > 80) & (rows.income > 9), "bad", "good")
    skops.io.dump(
        make_pipeline(FunctionTransformer(np.sin), DecisionTreeClassifier()).fit(rows, labels), tmp_path / "m.skops"
    )
    audit = from_files((*files[:2], tmp_path / "m.skops", files[3]))
    assert audit.proofs[0].verdict == "fails" and audit.proofs[0].exact


def test_blanks_that_a_condition_leaves_out_are_noted_and_ignore_is_not_taken_for_ignores(tmp_path):
    rows, claim = X.assign(age=X.age.mask(X.index < 9)), {"ignores": ["age"]}
    options = {"properties": [claim], "domain": {"require": "age > 18"}, "n_jobs": 1, "budgets": []}
    notes = audit_model(MODEL, rows, Y, THREAT, False, **options).summary["notes"]
    assert any("false wherever the table's 'age' is blank" in note for note in notes)
    with pytest.raises(ValueError, match="use the property ignores"):
        load_audit(*write_files(tmp_path, properties=PROPERTIES), classes=["bad", "good"], reading={"ignore": ["AGE"]})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"properties": [{"ignore": ["sex"]}]}, "t.yml: Property 1: it has the unknown key 'ignore'"),
        ({"properties": [{"tolerance": 1}]}, "Property 1: Give one of"),
        ({"properties": "sex"}, "is a list of mappings"),
        ({"properties": [{"stable": "yes"}]}, "stable is true"),
        ({"properties": [{"ignores": ["sexx"]}]}, "column for the property's"),
        ({"properties": [{"ignores": ["status"]}]}, "names the target"),
        ({"properties": [{"ignores": ["age"]}], "domain": {"age": {"min": 1}}}, "'domain' has the unknown key 'age'"),
        ({"properties": [{"ignores": ["age"]}], "domain": {"require": "age > 99"}}, "The domain is empty"),
    ],
)
def test_a_wrong_property_is_refused_before_any_search(keys, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        load_audit(*write_files(tmp_path, **keys), classes=["bad", "good"])

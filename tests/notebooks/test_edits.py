"""A reader changes one line, or the parameters, and every table and figure follows."""

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import f1_score

from paperlib.experiments import folds, numeric_table
from tests.support.notebooks import run_cells, source_of
from treeproof.exact.questions.verify import verify
from treeproof.threats.ball import Ball

SMOTE = '"SMOTE": __import__("imblearn").over_sampling.SMOTE(random_state=seed),\n        '


@pytest.mark.sweep
def test_one_line_adds_a_classifier_to_the_leaderboard(shown):
    stump = '"My stump": DecisionTreeClassifier(max_depth=1, random_state=0),'
    edit = {'"BBM-RS": (defences.RiskScoreClassifier(threat), {"n_estimators": [5, 31]}),': stump}  # any other can go
    notebook = run_cells(source_of("07"), {"n_folds": 2, "clean_weights": [0.25], "metric": "accuracy"}, edit)

    fold = folds(*numeric_table("heart"), 2)[0]
    stump = notebook.DecisionTreeClassifier(max_depth=1, random_state=0).fit(fold.X_train, fold.y_train)
    mine = notebook.rows.query("method == 'My stump' and fold == 0")
    assert mine.robust.item() == verify(stump, fold.X_test, fold.y_test, Ball(0.1)).robust_accuracy[0]
    of_methods = [text for text in shown["text"] if "GROOT forest" in text and "Ceiling" in text]
    assert len(of_methods) == 2 and all("My stump" in text for text in of_methods) and "My stump" in notebook.rivals
    for figure in ("robust-boundaries", "robust-trade-off"):
        assert any(label.startswith("My stump") for label in shown["figures"][figure])


@pytest.mark.sweep
def test_one_line_adds_a_resampler_beside_aada(shown):
    parameters = {"n_folds": 2, "lipschitz_rows": 1, "models": ["CART"]}
    notebook = run_cells(source_of("02"), parameters, {'"aada": AADA(': SMOTE + '"aada": AADA('})
    measures = notebook.rows.groupby("training").measure.agg(set)
    assert measures["SMOTE"] == measures["aada"]
    assert sum("SMOTE" in text for text in shown["text"]) == 5  # three tables, and two sentences
    for figure in ("boundaries", "accuracies", "gains"):
        assert any("SMOTE" in label for label in shown["figures"][figure]), figure


@pytest.mark.sweep
def test_a_table_that_is_named_like_one_of_the_paper_s_gets_no_published_values(shown, tmp_path):
    table, labels = numeric_table("diabetes")
    table.assign(label=labels)[:150].to_csv(tmp_path / "heart.csv", index=False)
    parameters = {"dataset": str(tmp_path / "heart.csv"), "n_folds": 2, "lipschitz_rows": 1, "models": ["CART"]}
    notebook = run_cells(source_of("02"), parameters)
    assert notebook.cells.paper.isna().all() and set(notebook.rows.dataset) == {"own_heart"}
    assert not any("Jung" in text for text in shown["text"] if not text.startswith("````python"))  # the classifiers


@pytest.mark.sweep
def test_one_line_puts_a_resampler_to_the_exact_attacker(shown):
    parameters = {"models": ["CART"], "attack_rows": 2, "milp_rows": 0}
    notebook = run_cells(source_of("06"), parameters, {'"aada": AADA(': SMOTE + '"aada": AADA('})
    assert "SMOTE" in shown["figures"]["exact"] and "SMOTE minus GROOT, at the radius" in notebook.found


@pytest.fixture
def loans(tmp_path):
    """A table whose liars are the second class in the alphabet, and rules that lower one column and set another."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"debt: $": rng.random(300).round(2) * 10, "job": rng.choice(["none", "fixed"], 300)})
    table["outcome"] = np.where(table["debt: $"] + 2 * (table.job == "none") + rng.normal(size=300) < 5, "fine", "poor")
    table[["outcome", "debt: $", "job"]].to_csv(tmp_path / "loans.csv", index=False, sep=";")
    actions = [("debt: $", {"increment": -0.5, "cost": 1}), ("job", {"value": "fixed", "cost": 2})]
    rules = [{"actions": {"name": f"perturb_{column}", "params": params}} for column, params in actions]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump({"rules": rules, "budget": 3, "labels": ["poor"]}))
    return {"dataset": str(tmp_path / "loans.csv"), "target": "outcome", "threat_file": str(tmp_path / "rules.yml")}


@pytest.mark.sweep
def test_the_census_experiment_runs_on_any_table_with_rules(loans, shown, tmp_path):
    notebook = run_cells(source_of("04"), loans | {"n_trees": 5, "budgets": [1, 3], "out": str(tmp_path)})
    rows = pd.read_csv(tmp_path / "results/census/loans.csv")
    assert rows.method.nunique() == 12 and not any("paper" in text for text in shown["text"])

    # Every way to spend the budget, tried by hand on the undefended model.
    model, (X, y) = notebook.search(notebook.UNDEFENDED, notebook.split, notebook.threat, 3)[0], notebook.split[-2:]
    moves = [(steps, job) for job in (0, 1) for steps in range(4 - 2 * job)]
    tried = [
        X.assign(**{"debt: $": X["debt: $"] - 0.5 * s, "job": X.job.where([not j] * len(X), "fixed")}) for s, j in moves
    ]
    accepted = np.array([model.predict(rows) >= 0.5 for rows in tried])
    own = rows.query("method == 'Undefended LightGBM' and cutoff == 'half' and grid == 'paper'")
    found = own.set_index("test_budget").f1
    assert found[3] == pytest.approx(f1_score(y, np.where(y, accepted[0], accepted.any(axis=0))), abs=1e-5)
    assert found[3] < found[0]


@pytest.mark.sweep
def test_another_table_needs_its_own_rules(loans, shown):
    with pytest.raises(ValueError, match="Set threat_file"):
        run_cells(source_of("04"), loans | {"threat_file": None})

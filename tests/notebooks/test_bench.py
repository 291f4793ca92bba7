"""Notebook 07 as a test bench, and its summary, against answers that are worked out by hand."""

import nbformat
import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import stats
from sklearn.metrics import roc_auc_score

from paperlib import Ball, defences, min_distance, robust_scorer
from tests.support.bench import example
from tests.support.notebooks import run_cells, source_of

HEAD = """
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier as Tree
from paperlib import attacks
"""


@pytest.fixture
def loans(tmp_path):
    """Gaps, words, and a rare class that comes first in the alphabet."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"debt": rng.integers(0, 20, 400).astype(float), "job": rng.choice(["none", "fixed"], 400)})
    table["outcome"] = np.where(table.debt + 4 * (table.job == "none") + rng.normal(0, 2, 400) > 19, "bad", "good")
    table.loc[::15, "debt"] = np.nan
    table.to_csv(tmp_path / "loans.csv", index=False)
    changes = {"debt": {"down": 2, "step": 1}, "job": {"to": ["fixed"]}}
    (tmp_path / "lies.yml").write_text(yaml.safe_dump({"changes": changes, "labels": ["bad"]}))
    return {"dataset": str(tmp_path / "loans.csv"), "n_folds": 2, "clean_weights": [], "out": str(tmp_path)}


def balanced(X, y):
    """Class 0 is the rare one. Its rows are repeated in turn until it is as large as the other."""
    counts, (rare, common) = np.ones(len(y), int), np.bincount(y)
    counts[y == 0] = common // rare + (np.arange(rare) < common % rare)
    rows = np.arange(len(y)).repeat(counts)
    return X.take(rows, axis=0), y[rows]


@pytest.mark.sweep
def test_a_threat_file_on_a_table_as_it_is(loans, shown, tmp_path):
    models = ["Gradient boosting", "Histogram boosting", "GROOT tree"]
    given = {"threat_file": str(tmp_path / "lies.yml"), "metric": "roc_auc", "seeds": [4, 5], "models": models}
    notebook = run_cells(source_of("07"), loans | given | {"focus": "GROOT tree"})
    rows = notebook.rows.set_index(["method", "setting", "seed", "fold"]).sort_index()
    assert rows.failure["Gradient boosting"].notna().all() and rows.failure.drop("Gradient boosting").isna().all()
    assert any("could not take" in text and "Gradient boosting" in text for text in shown["text"])
    assert any(text.startswith("The best rival of GROOT tree") for text in shown["text"])

    _, X, y, X_test, y_test = notebook.splits(5)[1]
    X, y = balanced(X, y)
    model = notebook.HistGradientBoostingClassifier(random_state=5).fit(X, y)
    jobs = X_test.job, X_test.job.mask(X_test.job == "none", "fixed")
    risks = [model.predict_proba(X_test.assign(debt=X_test.debt - d, job=job))[:, 0] for d in range(3) for job in jobs]
    worst = np.where(y_test == 0, np.min(risks, axis=0), risks[0])
    found = rows.loc["Histogram boosting", "default", 5, 1]
    assert found.score == pytest.approx(roc_auc_score(y_test == 0, worst)) and found.score < found.clean_score
    assert found.clean_score == pytest.approx(roc_auc_score(y_test == 0, risks[0]))


@pytest.mark.sweep
def test_a_ball_leaves_words_alone_and_a_placebo_has_no_attacker(loans, shown):
    notebook = run_cells(source_of("07"), loans | {"metric": "recall", "models": ["FPRDT", "Histogram boosting"]})
    rows, (_, X, y, X_test, y_test) = notebook.rows.query("fold == 0"), notebook.splits(0)[0]
    X, y = balanced(X, y)
    assert rows[rows.setting == "placebo"].method.tolist() == ["FPRDT"]
    scorer = robust_scorer(Ball(0.1, scale=[1, 0, 0]), "recall", pos_label=0)  # of the rare class
    expected = [scorer(defences.FprdtClassifier(Ball(r, scale=[1, 0, 0])).fit(X, y), X_test, y_test) for r in (0.1, 0)]
    assert rows[rows.method == "FPRDT"].score.tolist() == expected and expected[0] != expected[1]


@pytest.mark.sweep
def test_an_entry_that_fails_on_one_fold_has_no_score_anywhere(shown, tmp_path):
    picky = """
class Picky(Tree):
    def fit(self, X, y):
        assert len(y) % 2, "an even number of rows"
        return super().fit(X, y)
def contenders(threat, seed):
    return {"Picky": Picky()}
"""
    (tmp_path / "mine.py").write_text(HEAD + picky)
    given = {"own_file": str(tmp_path / "mine.py"), "models": ["FPRDT"], "n_folds": 2, "metric": "accuracy"}
    own = run_cells(source_of("07"), given).rows.query("method == 'Picky'")  # the folds have 148 and 149 rows
    assert own.failure.count() == 1 and own[["clean", "robust", "clean_score", "score"]].isna().all(axis=None)
    assert "Picky" not in shown["figures"]["robust-trade-off"] and "FPRDT" in shown["figures"]["robust-trade-off"]


def preflight(parameters):
    cells = [cell for cell in nbformat.read(source_of("07"), 4).cells if cell.cell_type == "code"]
    exec(cells[0].source, namespace := {})
    namespace |= parameters
    for cell in (cell for cell in cells if "preflight" in cell.metadata.get("tags", [])):
        exec(cell.source, namespace)
    return namespace


@pytest.mark.parametrize(
    ("entries", "parameters", "cause"),
    [
        ("{'Mine': GaussianNB()}", {}, "'Mine' cannot be tested.*`self.ensemble_`"),
        ("{'Mine': Tree}", {}, "'Mine'.*instead of a class"),
        ("{'Mine': (Tree(), {'depth': [1]})}", {}, "'Mine'.*Invalid parameter 'depth'"),
        ("{'Mine': (Tree(), {'max_depth': 1})}", {}, "'Mine'.*needs to be a list"),
        ("{'ROCT': Tree()}", {}, "uses the name 'ROCT'"),
        ("[Tree()]", {}, "should return a dictionary"),
        ("{'Mine': Tree(max_depth=int(1 / threat.radius))}", {}, r"radius=0.0.*ZeroDivisionError.*mine.py, line 8"),
        ("{'Mine': Tree()}\ndef attacker(seed): pass", {}, "did you mean attackers"),
        ("{}", {}, "should define contenders"),
        ("{'Mine': Tree()}", {"focus": "mine"}, "The focus is 'mine'"),
        ("{'Mine': Tree()}", {"metric": "auc"}, "is one of accuracy"),
        ("{'Mine': Tree()}", {"models": ["GROOT"]}, "takes one or more of"),
        ("{'Mine': Tree()}", {"pos_label": "ill"}, "the table's classes are"),
    ],
)
def test_a_mistake_is_reported_before_anything_is_fitted(entries, parameters, cause, shown, tmp_path):
    (tmp_path / "mine.py").write_text(f"{HEAD}\ndef contenders(threat, seed):\n    return {entries}")
    with pytest.raises(ValueError, match=cause):
        preflight({"own_file": str(tmp_path / "mine.py")} | parameters)


def test_every_entry_tries_as_many_settings(shown, tmp_path):
    (tmp_path / "mine.py").write_text(example("python").replace("[1, 3]", "range(1, 30)"))
    found = preflight({"own_file": str(tmp_path / "mine.py")})
    assert {len(others) for _, others in found["entries"](Ball(0.1), 0).values()} == {2}


@pytest.mark.sweep
def test_notebook_06_gives_the_gap_of_the_reader_s_attack(shown, tmp_path):
    (tmp_path / "mine.py").write_text(example("python"))
    given = {
        "own_file": str(tmp_path / "mine.py"),
        "models": ["CART"],
        "attack_rows": 12,
        "milp_rows": 0,
        "radius": 0.3,
    }
    notebook = run_cells(source_of("06"), given | {"folds_run": 1})
    fold, own = notebook.chosen[0], notebook.gaps.query("attack == 'Corners'")
    least = min_distance(notebook.classifiers(0)["CART"].fit(fold.X_train, fold.y_train), fold.X_test[:12]).upper
    np.testing.assert_allclose(own.ratio, np.where(least <= 0.3, 0.3 / least, np.nan))  # a corner is the radius away
    assert own.ratio.count() > 2 and any(text.startswith("Corners finds an example in") for text in shown["text"])


def test_the_summary_is_about_the_reader_s_entry(shown, tmp_path):
    rng, mine = np.random.default_rng(0), "+My $tree$"
    entries = [("rival", "default"), ("picky", "default"), (mine, "default"), (mine, "tuned"), (mine, "placebo")]
    keys = pd.MultiIndex.from_product([list("abcde"), [0, 1], range(3)], names=["dataset", "seed", "fold"])
    score = pd.DataFrame(rng.normal([0.5, 0.9, 0.1, 0.7, 0.7], 0.02, (30, 5)), keys, pd.MultiIndex.from_tuples(entries))
    score.loc[("a", 0, 0), "picky"] = np.nan
    rows = score.rename_axis(columns=["method", "setting"]).melt(value_name="score", ignore_index=False).reset_index()
    rows = rows.assign(clean=1, robust=1, clean_score=0.95, metric="F1", fit_seconds=2.0, is_focus=rows.method == mine)
    (tmp_path / "robust_training").mkdir()
    rows.assign(failure=np.where(rows.score.isna(), "no gaps", None)).to_csv(tmp_path / "robust_training/x.csv")

    board = run_cells(source_of("07b"), {"results": str(tmp_path)}).board
    assert board["rank"].dropna().to_dict() == {mine: 1, "rival": 2} and board.datasets["picky"] == 4
    lead = (score[mine, "tuned"] - score["rival", "default"]).groupby("dataset")
    ends = stats.ttest_1samp(lead.mean(), 0).confidence_interval()
    assert board.loc["rival", ["general_low", "general_high"]].tolist() == pytest.approx(ends)
    half = (board.lead_high - board.lead)["rival"]
    assert half == pytest.approx(2.07 * np.sqrt((1 / 6 + 1 / 2) * lead.var().sum()) / 5, rel=0.03)
    said = next(text for text in shown["text"] if text.startswith("On these datasets"))
    assert "- ahead of: rival\n- behind: picky (4 of 5)\n- not clearly ahead of or behind: its own placebo" in said

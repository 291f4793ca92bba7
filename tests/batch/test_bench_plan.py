"""The test bench from its page of the docs: one file beside a plan, through to a table for LaTeX."""

from pathlib import Path

import pandas as pd
import pytest
import yaml

from engine.tests.support.cluster import cluster
from paperlib.batch.plan import load_plan
from paperlib.cli import main
from tests.support.bench import example
from tests.support.latex import needs_latex, typeset


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(example("python"))

    def write(*changes):
        step = yaml.safe_load(example("yaml"))["steps"][0]
        steps = [
            step | change | {"parameters": step["parameters"] | change.get("parameters", {})} for change in changes
        ]
        Path("bench.yml").write_text(yaml.safe_dump({"steps": steps}))
        return "bench.yml"

    return write


@pytest.mark.sweep
@needs_latex
def test_the_page_s_plan_ends_in_latex_and_a_cluster_gives_the_same_rows(plan, tmp_path):
    smaller = {"parameters": {"models": ["GROOT tree"], "attack_rows": 3, "max_queries": 60}}
    assert main(["run", plan(smaller)]) == 0
    results = Path("runs/bench/results")
    text = typeset(tmp_path, *results.glob("*/all.tex"))
    assert all(words in text for words in ("Gap tree", "Corners", "3 datasets, 3 folds, 2 seeds", "diabetes"))
    rows = pd.concat(map(pd.read_csv, results.glob("robust_training/*.csv"))).query("method == 'Gap tree'")
    assert len(rows) == 3 * 2 * 3 * 4 and rows.failure.isna().all() and (rows.fit_seconds > 0).all()
    board = pd.read_csv(results / "leaderboard/all.csv", index_col="method")
    assert board.attacked["Gap tree"] == pytest.approx(rows[rows.setting == "tuned"].score.mean(), abs=1e-5)
    assert Path("runs/bench/figures/leaderboard-all.png").exists()

    # The learner moves to a module that the file imports, and that has to travel too.
    Path("mine.py").rename("learner.py")
    Path("mine.py").write_text("from learner import attackers, contenders", "utf-8-sig")  # as Notepad saves it
    with cluster() as (url, _):
        assert main(["run", plan(smaller | {"datasets": ["heart"]}), "--out", "remote", "--scheduler", url]) == 0
    for table in ("robust_training/heart.csv", "bench_attacks/heart.csv"):
        both = (pd.read_csv(top / table) for top in (results, Path("remote/results")))
        pd.testing.assert_frame_equal(*(rows.drop(columns="fit_seconds", errors="ignore") for rows in both))


def test_a_class_that_cannot_be_verified_stops_the_plan_before_any_job(plan, capsys):
    Path("bad.py").write_text(example("python").replace("self.ensemble_", "self.trees_"))
    steps = {"datasets": ["heart"]}, {"datasets": ["cancer"], "parameters": {"own_file": "bad.py"}}
    assert main(["run", plan(*steps)]) == 2 and not Path("runs").exists()
    assert "07_robust_training-cancer: The entry 'Gap tree' cannot be tested" in capsys.readouterr().err


@pytest.mark.sweep
def test_an_entry_that_fails_everywhere_is_no_success(plan, capsys):
    Path("mine.py").write_text(example("python").replace("np.unique(y,", "np.unique(labels,"))
    small = {"models": ["Gap tree"], "seeds": [0], "tune": False}
    assert main(["run", plan({"datasets": ["heart"], "parameters": small})]) == 1
    said = capsys.readouterr().err
    assert "Note: Gap tree (default) failed on heart, with NameError" in said and "(mine.py, line 17)" in said
    assert "Gap tree took none of the datasets" in said


def test_steps_that_differ_only_in_their_seeds_are_one_job(plan):
    steps = [{"datasets": ["heart"], "parameters": {"seeds": None, "seed": seed}} for seed in (3, 1, 3)]
    assert [job.parameters["seeds"] for job in load_plan(plan(*steps)).jobs] == [[3, 1]]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"radius": 0.2}, "writes results/.*/heart.csv too"), ({"own_file": "mien.py"}, "no file 'mien.py'")],
)
def test_a_plan_that_would_fail_late_is_refused_at_once(plan, change, cause):
    with pytest.raises(ValueError, match=cause):
        load_plan(plan({}, {"parameters": change}))

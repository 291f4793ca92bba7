"""A run replaces and deletes only its own files."""

import shutil
from pathlib import Path

import pytest

from paperlib.batch.folder import foreseen
from paperlib.batch.plan import load_plan
from paperlib.batch.run import Run
from paperlib.cli import main
from paperlib.files import HOME, write_whole
from tests.support.runs import contents, plan, started


@pytest.mark.parametrize(
    ("option", "name"),
    [
        *(("--out", name) for name in ("paper.html", "notebooks/work-wine.ipynb", "results/toy/wine.csv", ".done")),
        *(("--publish", name) for name in ("results/run.json", "results/toy/wine.csv", "results")),
    ],
)
def test_a_file_in_the_way_stops_the_run_before_any_work(home, capsys, option, name):
    write_whole(f"mine/{name}", "my own")
    assert main(["run", "full", option, "mine"]) == 2
    assert f"mine/{name}" in capsys.readouterr().err
    assert not started() and contents("mine") == {Path(name): b"my own"}


def test_a_plan_s_own_notebook_is_not_replaced(home, capsys):
    write_whole("plan.yml", "steps: [{notebook: work}]")
    before = contents(home)
    assert main(["run", "plan.yml", "--out", "."]) == 2
    assert "notebooks/work.ipynb is not paperlib's" in capsys.readouterr().err and contents(home) == before


@pytest.mark.parametrize("recorded", [True, False], ids=["with a record", "as 0.1.0 left it"])
def test_stale_output_goes_and_the_user_s_files_stay(home, recorded):
    arguments = ["run", "full", "--out", "out", "--publish", "site"]
    plan(["heart", "wine"])
    assert main(arguments) == 0
    for record in [] if recorded else list(home.glob("*/.paperlib-*.json")):
        record.unlink()
    own = [".notes.partial", "results/toy/.a.partial", "results/toy/notes.csv", "figures/logo.png"]
    own = [Path(top, name) for top in ("out", "site") for name in own] + [Path("out/.done/work-heart/backup.zip")]
    killed = [Path(folder, f".{'3f' * 16}.partial") for folder in ("out", "out/.done/work-heart", "site/results/toy")]
    for path in own + killed:
        write_whole(path, "text")
    before = Path("site/results/toy/heart.csv").read_text()
    plan(["heart"], seed=1)
    assert main(arguments) == 0
    assert not [*home.glob("*/results/toy/wine.csv"), *home.glob("out/notebooks/*wine*"), *filter(Path.exists, killed)]
    assert [path.read_text() for path in own] == ["text"] * len(own)
    assert Path("site/results/toy/heart.csv").read_text() == Path("out/results/toy/heart.csv").read_text() != before


@pytest.mark.parametrize("top", ["out", "site"])
def test_a_paper_json_of_the_user_s_own_is_not_replaced(home, top, capsys):
    arguments = ["run", "full", "--out", "out", "--publish", "site"]
    plan(["heart"])
    assert main(arguments) == 0
    next(home.glob(f"{top}/.paperlib-*.json")).unlink()
    Path(top, "results/paper.json").write_text('{"title": "mine"}')
    assert main(arguments) == 2 and "paper.json" in capsys.readouterr().err
    assert Path(top, "results/paper.json").read_text() == '{"title": "mine"}'


def test_a_killed_run_without_a_record_resumes(home):
    """It had redone its job, but had not yet replaced the job's earlier files."""
    for seed, out in enumerate(["killed", "whole"]):
        plan(["heart"], seed=seed)
        assert main(["run", "full", "--out", out]) == 0
    Path("killed/.paperlib-run.json").unlink()
    shutil.rmtree("killed/.done")
    shutil.copytree("whole/.done", "killed/.done")
    assert main(["run", "full", "--out", "killed"]) == 0
    assert len(started()) == 2 and contents("killed") == contents("whole")


def test_the_committed_results_can_be_published_over(monkeypatch):
    monkeypatch.setattr("paperlib.batch.plan.drug_file", lambda: b"")
    monkeypatch.chdir(HOME)
    plan = load_plan("full")
    jobs = [*plan.jobs, plan.summary(dict.fromkeys(foreseen(plan.jobs), b""))]
    committed = {(top / path).as_posix() for top in map(Path, ("results", "figures")) for path in contents(top)}
    assert committed <= foreseen(jobs)
    Run(plan, Path("runs/full"), HOME)

"""A run replaces and deletes only its own files."""

import shutil
from pathlib import Path

import pytest

from paperlib.cli import main
from paperlib.files import HOME
from tests.support.runs import contents, plan, started
from treeproof._support.files import write_whole
from treeproof._support.folders import OutputFolder

pytestmark = pytest.mark.sweep


@pytest.mark.parametrize(
    ("option", "name"),
    [
        *(("--out", name) for name in ("paper.html", "notebooks/work-wine.ipynb", "results/run.json", ".done")),
        *(("--publish", name) for name in ("results/run.json", "results")),
    ],
)
def test_a_file_in_the_way_stops_the_run_before_any_work(home, capsys, option, name):
    write_whole(f"mine/{name}", "my own")
    assert main(["run", "full", option, "mine"]) == 2
    assert f"mine/{name}" in capsys.readouterr().err
    assert not started() and contents("mine") == {Path(name): b"my own"}


@pytest.mark.parametrize("option", ["--out", "--publish"])
def test_a_table_in_the_way_stays_and_no_work_is_lost(home, capsys, option):
    write_whole(mine := Path("mine/results/toy/wine.csv"), "my own")
    assert main(["run", "full", option, "mine"]) == 2
    assert str(mine) in capsys.readouterr().err and mine.read_text() == "my own"
    mine.unlink()
    ran = len(started())
    assert main(["run", "full", option, "mine"]) == 0 and len(started()) == ran > 0


def test_a_plan_s_own_notebook_is_not_replaced(home, capsys):
    write_whole("plan.yml", "steps: [{notebook: work}]")
    before = contents(home)
    assert main(["run", "plan.yml", "--out", "."]) == 2
    assert "notebooks/work.ipynb is not from an earlier run" in capsys.readouterr().err and contents(home) == before


def test_stale_output_goes_and_the_user_s_files_stay(home):
    arguments = ["run", "full", "--out", "out", "--publish", "site"]
    plan(["heart", "wine"])
    assert main(arguments) == 0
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
    Path(top, "results/paper.json").write_text('{"title": "mine"}')
    assert main(arguments) == 2 and "paper.json" in capsys.readouterr().err
    assert Path(top, "results/paper.json").read_text() == '{"title": "mine"}'


def test_a_run_that_was_killed_before_it_wrote_its_files_resumes(home):
    """It had redone its job, but had not yet replaced the job's earlier files."""
    for seed, out in enumerate(["killed", "whole"]):
        plan(["heart"], seed=seed)
        assert main(["run", "full", "--out", out]) == 0
    shutil.rmtree("killed/.done")
    shutil.copytree("whole/.done", "killed/.done")
    assert main(["run", "full", "--out", "killed"]) == 0
    assert len(started()) == 2 and contents("killed") == contents("whole")


def test_the_committed_results_can_be_published_over():
    committed = [(top / path).as_posix() for top in map(Path, ("results", "figures")) for path in contents(HOME / top)]
    committed = [path for path in committed if not path.startswith("results/benchmarks/")]  # which no plan writes
    assert len(committed) > 100 and all(map(OutputFolder(HOME, "publish").owns, committed))

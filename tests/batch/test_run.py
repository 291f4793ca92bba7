"""Runs of stand-in notebooks, with real kernels, real kills and a real scheduler."""

import resource
import signal
from pathlib import Path

import pytest

from engine.tests.support.cluster import cluster
from engine.tests.support.waiting import PATIENCE, until
from paperlib.cli import main
from tests.support.runs import contents, launch, notebook, plan, started


@pytest.mark.sweep
def test_a_killed_run_resumes_and_equals_an_unbroken_one(home):
    Path("wine.hold").touch()
    run = launch("--out", "broken", "--jobs", "1")
    until(lambda: "wine" in started() and list(home.glob("broken/.done/*/*.zip")))
    run.send_signal(signal.SIGKILL)
    run.communicate()
    Path("wine.hold").unlink()
    assert main(["run", "full", "--out", "broken"]) == 0
    assert sorted(started()) == ["cancer", "heart", "wine", "wine"]
    assert main(["run", "full", "--out", "whole"]) == 0
    assert contents("broken") == contents("whole")


def test_only_what_changed_is_redone_and_published(home):
    Path("mine.csv").write_text("first")
    plan(["heart", {"dataset": "mine.csv"}])
    assert main(["run", "full"]) == 0
    assert not Path("results").exists()
    Path("mine.csv").write_text("second")
    Path("runs/full/results/toy/heart.csv").unlink()
    assert main(["run", "full", "--publish", "."]) == 0
    assert started().count("heart") == 1 and len(started()) == 3
    assert Path("results/toy/mine.csv").read_text().startswith("second")
    assert contents("results") == contents("runs/full/results")
    assert '"seed": 0' in Path("results/run.json").read_text()
    plan(["heart"], seed=1)
    assert main(["run", "full"]) == 0 and started().count("heart") == 2


def test_failures_are_named_and_the_rest_goes_on(home, capsys):
    notebook(home / "notebooks/wrong.ipynb", "x = 1", "x / 0")
    notebook(home / "notebooks/dies.ipynb", "import os", "os.kill(os.getpid(), 9)")
    plan(["heart"], {"notebook": "wrong"}, {"notebook": "dies"})
    assert main(["run", "full", "--publish", "."]) == 1
    said = capsys.readouterr().err
    assert "wrong.ipynb failed in cell [4] (x / 0): ZeroDivisionError" in said
    assert "dies.ipynb failed in cell [4] (os.kill(os.getpid(), 9)): the kernel died" in said
    assert Path("runs/full/results/toy/heart.csv").exists() and not Path("results").exists()
    assert "ZeroDivisionError" in Path("runs/full/paper.html").read_text()


@pytest.mark.sweep
def test_a_full_disk_leaves_the_earlier_output_whole(home):
    """A limit on file size makes writes fail part-way, as a full disk does. The paper is over 2 MB."""
    plan(["heart"])
    assert main(["run", "full"]) == 0
    before = Path("runs/full/paper.html").read_bytes()
    plan(["wine"])
    run = launch(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000,) * 2))
    said = run.communicate()[1]
    assert run.returncode == 2 and "paper.html" in said and "Traceback" not in said
    assert Path("runs/full/paper.html").read_bytes() == before and not list(home.rglob("*.partial"))
    assert main(["run", "full"]) == 0 and started() == ["heart", "wine"]


@pytest.mark.sweep
def test_a_cluster_that_loses_a_worker_equals_the_local_run(home):
    Path("mine.csv").write_text("a table that no worker has in its folder")
    plan(["heart", "wine", {"dataset": "mine.csv"}])
    holds = [home / "heart.hold", home / "wine.hold"]
    for hold in holds:
        hold.touch()
    with cluster() as (url, workers):
        run = launch("--out", "remote", "--scheduler", url)
        until(lambda: {"heart", "wine"} <= set(started()))
        workers[0].kill()
        workers[0].wait()
        for hold in holds:
            hold.unlink()
        said = run.communicate(timeout=PATIENCE)[1]
    assert run.returncode == 0, said
    assert len(started()) > 3
    assert main(["run", "full", "--out", "local"]) == 0
    assert contents("remote") == contents("local")

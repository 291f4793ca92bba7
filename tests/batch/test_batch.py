"""Runs of small stand-in notebooks, with real kernels, real kills and a real scheduler."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
import yaml

from paperlib.batch.execute import NotebookFailed, execute_notebook
from paperlib.batch.folder import foreseen
from paperlib.batch.plan import load_plan
from paperlib.batch.run import Run
from paperlib.cli import main
from paperlib.files import HOME, write_whole
from tests.support.cluster import cluster

PARAMETERS = 'dataset: str = "heart"\nout: str | None = None\nseed: int = 0\nrate: float = 0.1\nmarks: str = ""'
# It logs each start, and waits for as long as the test keeps a file named after its dataset.
WORK = """
import os, pathlib, random, time
with open(f"{marks}/started", "a") as log:
    print(dataset, file=log)
while os.path.exists(f"{marks}/{dataset}.hold"):
    time.sleep(0.05)
path = pathlib.Path(out, "results", "toy", pathlib.Path(dataset).stem + ".csv")
path.parent.mkdir(parents=True)
own = pathlib.Path(dataset).read_text() if dataset.endswith(".csv") else ""
path.write_text(f"{own}{random.Random(seed).random()}")
"""


def notebook(path, *sources):
    cells = [nbformat.v4.new_markdown_cell(f"# {path.stem}"), *map(nbformat.v4.new_code_cell, [PARAMETERS, *sources])]
    cells[1].metadata["tags"] = ["parameters"]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    write_whole(path, nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})))


@pytest.fixture
def home(tmp_path, monkeypatch):
    notebook(tmp_path / "notebooks/work.ipynb", WORK)
    for name in ("heart", "wine", "cancer"):
        write_whole(tmp_path / f"params/{name}.yml", f"dataset: {name}\nradius: 0.1")
    monkeypatch.chdir(tmp_path)
    plan(["heart", "wine", "cancer"])
    return tmp_path


def plan(datasets, *more, **parameters):
    step = {"notebook": "work", "datasets": datasets, "parameters": {"marks": os.getcwd()} | parameters}
    write_whole("params/full.yml", yaml.safe_dump({"steps": [*more, step]}))


def started():
    return Path("started").read_text().split() if Path("started").exists() else []


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def launch(*arguments, **options):
    command = [sys.executable, "-m", "paperlib", "run", "full", *arguments]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options)


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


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
    Run(plan, Path("runs/full")).check_publishing(HOME)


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
        said = run.communicate(timeout=200)[1]
    assert run.returncode == 0, said
    assert len(started()) > 3
    assert main(["run", "full", "--out", "local"]) == 0
    assert contents("remote") == contents("local")


@pytest.mark.parametrize(
    ("datasets", "parameters", "cause"),
    [
        (["heart"], {"sead": 1}, "no parameter 'sead'; did you mean 'seed'"),
        (["heart"], {"seed": "one"}, "'seed' should be int, not 'one'"),
        (["heart"], {"seed": 1.5}, "'seed' should be int"),
        (["heart"], {"out": "here"}, "use --out"),
        (["heart", "hart"], {}, "did you mean 'heart'"),
        ([{"dataset": "absent.csv"}], {}, "neither a known one nor a file"),
        ([], {}, "steps.0.datasets"),
    ],
)
def test_a_wrong_plan_stops_before_any_work(home, capsys, datasets, parameters, cause):
    plan(datasets, **parameters)
    assert main(["run", "full"]) == 2
    assert cause in capsys.readouterr().err and not started() and not Path("runs").exists()


@pytest.mark.parametrize(
    ("parameters", "cause"), [({"sead": 1}, "did you mean 'seed'"), ({"gamma": "1e-3"}, "'gamma'")]
)
def test_plain_papermill_stops_on_a_wrong_parameter_too(tmp_path, parameters, cause):
    with pytest.raises(NotebookFailed, match=rf"cell \[3\].*{cause}"):
        execute_notebook(HOME / "notebooks/02_aada.ipynb", parameters, tmp_path)


def test_init_copies_and_never_overwrites_an_edit(tmp_path, capsys):
    assert main(["init", str(tmp_path)]) == 0
    assert contents(tmp_path / "params") == contents(HOME / "params")
    assert (tmp_path / "notebooks/02_aada.ipynb").exists() and (tmp_path / "tables/heart.csv.gz").exists()
    (tmp_path / "params/heart.yml").write_text("edited")
    assert main(["init", str(tmp_path)]) == 2 and "heart.yml" in capsys.readouterr().err
    assert (tmp_path / "params/heart.yml").read_text() == "edited"

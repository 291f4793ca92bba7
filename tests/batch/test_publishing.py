"""Publishing runs only what has changed, also in a fresh clone, and the page takes its prose from the notebooks."""

import base64
import json
import shutil
import sys
from pathlib import Path

import nbformat
import pytest

from paperlib.batch.plan import load_plan
from paperlib.cli import main
from paperlib.datasets import DatasetUnavailable
from tests.support.runs import WORK, contents, notebook, plan, started
from treeproof._support.files import write_whole

pytestmark = pytest.mark.sweep

PICTURE = b"not really a picture, but long enough to be found"
DRAW = f"""
import base64
from IPython.display import display
(path := pathlib.Path(out, "figures", f"toy-{{dataset}}.png")).parent.mkdir()
path.write_bytes({PICTURE!r} + dataset.encode())
display({{"image/png": base64.b64encode(path.read_bytes()).decode()}}, raw=True)
"""
PUBLISH, PAPER = ["run", "full", "--publish", "."], ["paper", "--results", "results"]


def edit(cell, **changes):
    written = nbformat.read("notebooks/work.ipynb", 4)
    written.cells[cell].update(changes)
    nbformat.write(written, "notebooks/work.ipynb")


def republish(*more):
    """The datasets that run when a fresh clone publishes."""
    shutil.rmtree("runs", ignore_errors=True)
    Path("started").unlink(missing_ok=True)
    assert main([*PUBLISH, *more]) == 0
    return sorted(started())


@pytest.fixture
def published(home):
    notebook(home / "notebooks/work.ipynb", WORK, DRAW)
    plan(["heart", "wine"])
    assert republish() == ["heart", "wine"]
    return contents("results"), contents("figures")


def test_only_the_jobs_that_changed_or_are_named_run(published, monkeypatch, capsys):
    monkeypatch.setattr("paperlib.batch.plan._library_digest", lambda: "another")
    assert republish() == [] and (contents("results"), contents("figures")) == published
    write_whole("params/wine.yml", "dataset: wine\nseed: 1")
    assert republish() == ["wine"]
    moved = {str(name) for name, content in contents("results").items() if content != published[0][name]}
    assert moved == {"toy/wine.csv", "run.json"}
    assert republish("--rerun", "work-heart") == ["heart"]
    Path("figures/toy-wine.png").unlink()
    assert republish() == ["wine"]
    plan(["wine", "heart"])  # the page now shows a job whose notebook was not kept
    assert republish() == ["wine"]
    assert main([*PUBLISH, "--rerun", "wrok"]) == 2 and "did you mean 'work'" in capsys.readouterr().err


def test_a_change_in_what_a_notebook_says_at_its_own_settings_runs_its_jobs(published):
    edit(2, outputs=[nbformat.v4.new_output("stream", name="stdout", text="The library's new wording")])
    assert republish() == ["heart", "wine"]


def test_prose_is_taken_from_the_notebook_and_each_picture_is_stored_once(published, capsys):
    picture = base64.b64encode(PICTURE + b"heart").decode()
    assert picture not in Path("results/paper.json").read_text()
    edit(0, source="# A better title")
    assert main(PAPER) == 0 and "A better title" in Path("paper.html").read_text()
    assert picture in Path("paper.html").read_text()
    assert main(["run", "full"]) == 0 and "A better title" in Path("runs/full/paper.html").read_text()
    assert sorted(started()) == ["heart", "wine"]

    edit(2, source="pass")  # the prose may now describe other results than those that were saved
    assert main(PAPER) == 0 and "A better title" not in Path("paper.html").read_text()
    assert "The code of work has changed" in capsys.readouterr().err
    Path("figures/toy-heart.png").unlink()
    assert main(PAPER) == 2 and "figures/toy-heart.png" in capsys.readouterr().err


def test_jobs_that_are_kept_need_no_data_and_keep_their_versions(home, monkeypatch, capsys):
    def unavailable():
        raise DatasetUnavailable("No network.")

    monkeypatch.setattr("paperlib.batch.plan.drug_file", lambda: b"rows")
    monkeypatch.setattr("paperlib.batch.run.versions", lambda: {"numpy": "1"})
    plan(["heart", {"dataset": "drug"}])
    republish()
    monkeypatch.setattr("paperlib.batch.plan.drug_file", unavailable)
    monkeypatch.setattr("paperlib.batch.run.versions", lambda: {"numpy": "2"})
    assert republish("--rerun", "work-heart") == ["heart"] and Path("results/toy/drug.csv").exists()
    assert json.loads(Path("results/paper.json").read_text())["versions"] == {"numpy": "1 and 2"}
    assert main([*PUBLISH, "--rerun", "work"]) == 2 and "work-drug has to run" in capsys.readouterr().err


def test_a_module_beside_the_plan_is_importable_and_a_change_to_it_is_seen(home, capsys):
    notebook(home / "notebooks/work.ipynb", "%time x = 1\nfrom mine import rate", WORK)
    write_whole("params/mine.py", "from deeper.values import rate")
    write_whole("params/deeper/values.py", "rate = 1")
    plan(["heart"])
    assert main(["run", "full"]) == 0
    write_whole("params/deeper/values.py", "raise KeyError('broken')")
    assert main(["run", "full"]) == 1 and "broken" in capsys.readouterr().err


@pytest.mark.parametrize("is_on_path", [True, False], ids=["PYTHONPATH", "sys.path in a cell"])
def test_a_module_elsewhere_is_part_of_the_key(home, monkeypatch, is_on_path):
    write_whole(module := home / "lib/far_away.py", "rate = 1")
    if is_on_path:
        monkeypatch.setattr("sys.path", [str(module.parent), *sys.path])
    adding = "" if is_on_path else f"sys.path.append({str(module.parent)!r})"
    notebook(home / "notebooks/work.ipynb", f"import sys\n{adding}\nimport far_away")
    before = load_plan("full").jobs[0]
    write_whole(module, "rate = 2")
    after = load_plan("full").jobs[0]
    assert before.key != after.key and before.published_key != after.published_key

"""The repository's own rules: environments, notebooks and the examples in the docs."""

import os
import re
import shutil
import subprocess
import symtable
import sys
import tomllib

import nbformat
import pytest
import yaml
from packaging.requirements import Requirement

from paperlib import datasets
from paperlib.batch.plan import load_plan
from paperlib.files import HOME

NOTEBOOKS = sorted((HOME / "notebooks").glob("*.ipynb"))
PAGES = [HOME / "README.md", HOME / "engine/README.md", *sorted((HOME / "docs").glob("*.md"))]
SUMMARIES = "00_summary", "07b_leaderboard"  # a run adds these itself
CONDA_NAMES = {"py-xgboost": "xgboost", "matplotlib-base": "matplotlib"}
CONDA_NAMES |= {"category_encoders": "category-encoders", "feature_engine": "feature-engine"}


def test_the_conda_environment_and_the_lock_follow_pyproject():
    project = tomllib.loads((HOME / "pyproject.toml").read_text())
    groups = [project["project"]["dependencies"], *project["project"]["optional-dependencies"].values()]
    wanted = [Requirement(line) for group in [*groups, *project["dependency-groups"].values()] for line in group]
    *conda, pip = yaml.safe_load((HOME / "environment.yml").read_text())["dependencies"]
    pins = {CONDA_NAMES.get(name, name): rest[:1] for name, *rest in (line.split("=") for line in conda + pip["pip"])}
    assert set(pins) - {"python", "pip"} == {requirement.name for requirement in wanted}

    locked = re.findall(r"^(\S+)==(\S+)", (HOME / "requirements.lock").read_text(), re.MULTILINE)
    for requirement in wanted:
        versions = [version for name, version in locked if name == requirement.name]
        assert versions and all(version in requirement.specifier for version in versions), requirement
    pinned = {f"{name}=={pin[0]}" for name, pin in pins.items() if pin and name != "python"}
    assert pinned == set(project["tool"]["uv"]["constraint-dependencies"]) <= set(map("==".join, locked))


def test_the_root_distribution_needs_all_that_the_engine_does():
    root, engine = (tomllib.loads((HOME / top / "pyproject.toml").read_text())["project"] for top in ("", "engine"))
    extras = engine["optional-dependencies"]
    needed = {*engine["dependencies"], *extras["files"], *extras["audit"]} - {"treeproof[files]"}
    assert needed <= set(root["dependencies"]) and extras["cluster"] == root["optional-dependencies"]["cluster"]
    assert all(root[key] == engine[key] for key in ("version", "requires-python", "license"))


@pytest.mark.skipif(not shutil.which("make"), reason="needs Make")
@pytest.mark.parametrize("last", ["true", "false"])
def test_a_check_whose_output_is_held_still_shows_it_and_fails(last, tmp_path):
    (tmp_path / "Makefile").write_text(f"{(HOME / 'Makefile').read_text()}\ntrial:\n\t@echo said >&2; {last}\n")
    own = {name: value for name, value in os.environ.items() if name not in ("MAKEFLAGS", "MFLAGS")}
    ended = subprocess.run(["make", "held-trial"], cwd=tmp_path, env=own, capture_output=True, text=True)
    assert "said" in ended.stdout.split() and (ended.returncode == 0) == (last == "true")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_was_run_from_top_to_bottom_and_links_to_the_next(path):
    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert code[0].metadata.tags == ["parameters"] and "start(globals())" in code[1].source
    assert notebook.metadata.kernelspec.name == "python3"
    assert not [output for cell in code for output in cell.outputs if output.get("name") == "stderr"]
    following = [*NOTEBOOKS, NOTEBOOKS[0]][NOTEBOOKS.index(path) + 1]
    assert f"({following.name})" in notebook.cells[-1].source


def assigned_in(cell):
    names = symtable.symtable(cell.source, "cell", "exec").get_symbols()
    return {name.get_name() for name in names if name.is_assigned()}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_no_cell_overwrites_a_parameter(path):
    # The page reads these three at each use, so a loop variable `dataset` would rename the files that it saves.
    parameters, *others = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    reserved = assigned_in(parameters) | {"dataset", "radius", "out"}
    assert not {name for cell in others for name in assigned_in(cell) & reserved}


@pytest.mark.sweep
def test_nbval_fails_when_one_printed_digit_is_changed(tmp_path):
    notebook = nbformat.read(HOME / "notebooks/00_summary.ipynb", 4)
    last = next(k for k, cell in enumerate(notebook.cells) if "def show_exact" in cell.source)
    notebook.cells = notebook.cells[: last + 1]
    shown = notebook.cells[last].outputs[0].data
    shown["text/plain"] = re.sub(
        r"(\.\d\d)(\d)", lambda m: f"{m[1]}{(int(m[2]) + 1) % 10}", shown["text/plain"], count=1
    )
    nbformat.write(notebook, tmp_path / "changed.ipynb")
    command = [sys.executable, "-m", "pytest", "-c", "pyproject.toml", tmp_path / "changed.ipynb"]
    printed = subprocess.run(command, cwd=HOME, capture_output=True, text=True).stdout
    assert re.search(r"\b1 failed, \d+ passed", printed) and "Cell outputs differ" in printed


@pytest.mark.parametrize("name", ["quick", "full"])
def test_the_plans_are_valid_and_cover_every_notebook(name, monkeypatch):
    monkeypatch.setattr("paperlib.batch.plan.drug_file", lambda: b"")
    jobs = load_plan(name).jobs
    assert {job.notebook for job in jobs} == {
        f"notebooks/{path.name}" for path in NOTEBOOKS if path.stem not in SUMMARIES
    }
    assert name == "quick" or {job.parameters["dataset"] for job in jobs} == set(datasets.NAMES)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_page_s_links_lead_somewhere_and_its_examples_run(page, tmp_path, monkeypatch):
    text = page.read_text()
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / link if link else page
        assert target.exists(), link
        if anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], link
    (tmp_path / "params").symlink_to(HOME / "params")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)), {"__name__": "__main__"})


def test_the_benchmarks_can_be_imported():
    # A peer's script needs an environment of its own.
    names = [path.stem for path in HOME.glob("benchmarks/*.py") if not path.stem.endswith("_peer")]
    subprocess.run([sys.executable, "-c", f"import {', '.join(names)}"], cwd=HOME / "benchmarks", check=True)

"""The repository's own rules: layers, environments, notebooks and the examples in the docs."""

import ast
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

from paperlib.batch.plan import load_plan
from paperlib.data import datasets
from paperlib.files import HOME

# A part imports only from its own line and the lines below it.
LAYERS = [
    ["__main__", "cli", "batch", "paper", "cells", "__init__", "compat"],
    ["audit", "notebook", "parameters", "cluster", "folders"],
    ["experiments", "plots"],
    ["defences"],
    ["attacks", "lipschitz"],
    ["exact"],
    ["importers"],
    ["ensemble", "head", "threats", "data", "compiled", "threads", "files", "types", "results"],
]
NOTEBOOKS = sorted((HOME / "notebooks").glob("*.ipynb"))
PAGES = [HOME / "README.md", *sorted((HOME / "docs").glob("*.md"))]
CONDA_NAMES = {"py-xgboost": "xgboost", "matplotlib-base": "matplotlib"}
CONDA_NAMES |= {"category_encoders": "category-encoders", "feature_engine": "feature-engine"}


def test_imports_go_one_way():
    level = {part: k for k, parts in enumerate(LAYERS) for part in parts}
    for path in (HOME / "paperlib").rglob("*.py"):
        part = path.relative_to(HOME / "paperlib").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom | ast.Import):
                names = [f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".") for alias in node.names]
                for name in (name for name in names if name[0] == "paperlib"):
                    assert level.get([*name, ""][1], 0) >= level[part], f"{path.name} imports {'.'.join(name)}"


def sources(but):
    return {path: path.read_text() for path in (HOME / "paperlib").rglob("*.py") if path.parent.name != but}


def test_only_the_top_of_the_package_knows_of_old_names():
    importing = [path for path, text in sources(but="compat").items() if re.search(r"(from|import) .*\bcompat\b", text)]
    assert importing == [HOME / "paperlib/__init__.py"]


def test_nothing_outside_threats_asks_which_kind_it_has():
    asking = r"isinstance\([^()]*\b(Ball|Box|Rules|Changes)\b"
    assert not [path for path, text in sources(but="threats").items() if re.search(asking, text)]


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


def test_nbval_fails_when_one_printed_digit_is_changed(tmp_path):
    notebook = nbformat.read(HOME / "notebooks/00_summary.ipynb", 4)
    last = next(k for k, cell in enumerate(notebook.cells) if "paired_interval" in cell.source and cell.get("outputs"))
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
    assert {job.notebook for job in jobs} == {f"notebooks/{path.name}" for path in NOTEBOOKS[1:]}
    assert name == "quick" or {job.parameters["dataset"] for job in jobs} == set(datasets.NAMES)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_page_s_links_lead_somewhere_and_its_examples_run(page, tmp_path, monkeypatch):
    text = page.read_text()
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    (tmp_path / "params").symlink_to(HOME / "params")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)), {"__name__": "__main__"})

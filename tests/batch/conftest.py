"""A compendium with one stand-in notebook."""

import pytest

from tests.support.runs import WORK, notebook, plan
from treeproof._support.files import write_whole


@pytest.fixture
def home(tmp_path, monkeypatch):
    notebook(tmp_path / "notebooks/work.ipynb", WORK)
    for name in ("heart", "wine", "cancer"):
        write_whole(tmp_path / f"params/{name}.yml", f"dataset: {name}\nradius: 0.1")
    monkeypatch.chdir(tmp_path)
    plan(["heart", "wine", "cancer"])
    return tmp_path

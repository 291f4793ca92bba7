"""Small stand-in notebooks and plans, and ways to watch a run of them."""

import os
import subprocess
import sys
from pathlib import Path

import nbformat
import yaml

from treeproof._support.files import write_whole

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

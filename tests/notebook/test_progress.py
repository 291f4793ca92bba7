import os

import nbformat
import pytest
from nbclient import NotebookClient

from engine.tests.support.waiting import PATIENCE
from paperlib.batch.execute import execute_notebook
from paperlib.paper import render_paper
from treeproof._support.compiled.cache import NOTICE

# A slow cell is one that lasts until its bar has been drawn, however long that takes on this machine.
SET_UP = f"""
import threading
from IPython.display import DisplayHandle
from treeproof._support.compiled import cache
from paperlib.notebook import progress, start

progress.QUIET_SECONDS, drawn, update = 0, threading.Semaphore(0), DisplayHandle.update
DisplayHandle.update = lambda *given, **options: (update(*given, **options), drawn.release())

def be_slow():
    while drawn.acquire(blocking=False):
        pass
    for _ in range(2):  # the first may have been worded before this call
        assert drawn.acquire(timeout={PATIENCE})

page = start(globals())
"""
CELLS = [
    SET_UP,
    "for _ in page.progress(range(2)):\n    be_slow()",
    f"cache._announce()\nbe_slow()\nprogress.QUIET_SECONDS = {PATIENCE}",
    "import time\ntime.sleep(0.6)  # long enough for a bar that is not held back",
]


class Watching(NotebookClient):
    """Keeps what a front end would draw while each cell runs."""

    def process_message(self, message, cell, cell_index):
        if message["msg_type"] == "update_display_data":
            cell.metadata.setdefault("drawn", []).append(message["content"]["data"].get("text/html", ""))
        return super().process_message(message, cell, cell_index)


@pytest.mark.sweep
def test_a_slow_cell_shows_a_bar_that_leaves_nothing_behind():
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    Watching(notebook, kernel_name="python3", startup_timeout=PATIENCE, iopub_timeout=PATIENCE).execute()
    counted, plain, quick = ("".join(cell.metadata.get("drawn", [])) for cell in notebook.cells[1:])
    assert "1 of 2 done" in counted and "<progress></progress>" in plain and not quick
    assert "Compiling code" in plain and "Compiling code" not in counted
    assert not any(output.data for cell in notebook.cells for output in cell.outputs)
    assert "<progress" not in render_paper({"slow": notebook}, [])


@pytest.mark.sweep
def test_a_command_s_terminal_is_told_that_its_notebook_is_compiling(tmp_path, monkeypatch):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELLS[k]) for k in (0, 2)])
    notebook.metadata.kernelspec = {"name": "python3", "language": "python", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "slow.ipynb")
    monkeypatch.setattr(os, "isatty", lambda descriptor: descriptor == 2)
    monkeypatch.setattr(os, "ttyname", lambda _: str(tmp_path / "terminal"))
    executed = execute_notebook(tmp_path / "slow.ipynb", {}, tmp_path)
    assert (tmp_path / "terminal").read_text() == NOTICE + "\n"
    assert not any(cell.outputs for cell in executed.cells)

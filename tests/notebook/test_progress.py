import nbformat
from nbclient import NotebookClient

from paperlib.paper import render_paper

CELLS = [
    "from paperlib.notebook import progress, start\nprogress.QUIET_SECONDS = 0.3\npage = start(globals())",
    "import time\nfor _ in page.progress(range(2)):\n    time.sleep(1.2)",
    "from paperlib.compiled import cache\ncache._announce()\ntime.sleep(1.2)",
    "pass",
]


class Watching(NotebookClient):
    """Keeps what a front end would draw while each cell runs."""

    def process_message(self, message, cell, cell_index):
        if message["msg_type"] == "update_display_data":
            cell.metadata.setdefault("drawn", []).append(message["content"]["data"].get("text/html", ""))
        return super().process_message(message, cell, cell_index)


def test_a_slow_cell_shows_a_bar_that_leaves_nothing_behind():
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
    Watching(notebook, kernel_name="python3").execute()
    counted, plain, quick = ("".join(cell.metadata.get("drawn", [])) for cell in notebook.cells[1:])
    assert "1 of 2 done" in counted and "<progress></progress>" in plain and not quick
    assert "is compiling" in plain and "is compiling" not in counted
    assert not any(output.data for cell in notebook.cells for output in cell.outputs)
    assert "<progress" not in render_paper({"slow": notebook}, [])

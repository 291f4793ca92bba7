"""An executed notebook's outputs, joined to the prose and the pictures that are kept elsewhere."""

import base64
import copy
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from nbformat import NotebookNode

INJECTED = "injected-parameters"  # the tag of the cell that papermill adds
PNG = "image/png"


def code_of(notebook: NotebookNode) -> list[tuple[str, list[str]]]:
    """The source and the tags of each code cell that the author wrote."""
    cells = [(cell.source, cell.metadata.get("tags", [])) for cell in notebook.cells if cell.cell_type == "code"]
    return [(source, tags) for source, tags in cells if INJECTED not in tags]


def text_of(notebook: NotebookNode) -> list[str]:
    """The text of each of a notebook's saved outputs. Pictures are left out, since they differ between machines."""
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    bundles = [output.get("data", {"text/plain": output.get("text", "")}) for output in outputs]
    return [bundle.get("text/markdown", bundle.get("text/plain", "")) for bundle in bundles if bundle]


def warnings_of(notebook: NotebookNode) -> list[str]:
    """What an executed notebook has shown through `Page.warn`."""
    return [output.metadata["warning"] for output in _displays(notebook) if "warning" in output.metadata]


def with_prose(executed: NotebookNode, written: NotebookNode) -> NotebookNode:
    """The executed code cells, among the other cells of a notebook that has the same code."""
    ran, cells = [cell for cell in executed.cells if cell.cell_type == "code"], []
    for cell in written.cells:
        tags = cell.metadata.get("tags", [])
        if ran and INJECTED in ran[0].metadata.get("tags", []):
            cells.append(ran.pop(0))
        if cell.cell_type != "code":
            cells.append(NotebookNode(cell | {"metadata": NotebookNode(tags=tags)}))
        elif INJECTED not in tags:
            cells.append(ran.pop(0))
    numbered = [NotebookNode(cell | {"id": f"cell-{number}"}) for number, cell in enumerate([*cells, *ran])]
    return NotebookNode(executed | {"cells": numbered})


def without_pictures(notebook: NotebookNode, files: Mapping[str, bytes]) -> NotebookNode:
    """A copy in which each picture that is one of these files in figures/ is only named."""
    figures = {content: name for name, content in files.items() if name.startswith("figures/")}
    notebook = copy.deepcopy(notebook)
    for output in _displays(notebook):
        if PNG in output.data and (name := figures.get(base64.b64decode(output.data[PNG]))):
            output.metadata["picture"] = name
            del output.data[PNG]
    return notebook


def with_pictures(notebook: NotebookNode, folder: Path) -> NotebookNode:
    """A copy that holds the pictures that it names. `folder` has figures/."""
    notebook = copy.deepcopy(notebook)
    for output in _displays(notebook):
        if name := output.metadata.pop("picture", None):
            parts = PurePosixPath(name).parts
            if parts[0] != "figures" or ".." in parts or not (folder / name).is_file():
                raise ValueError(f"The page shows {name}, which is not in {folder}. Keep figures/ beside results/.")
            output.data[PNG] = base64.b64encode((folder / name).read_bytes()).decode()
    return notebook


def _displays(notebook: NotebookNode) -> list[NotebookNode]:
    return [output for cell in notebook.cells for output in cell.get("outputs", []) if "data" in output]

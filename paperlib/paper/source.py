"""What a run saves of its executed notebooks, so that the page can be built again without the run."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

import nbformat
from pydantic import TypeAdapter, ValidationError

from paperlib.cells import INJECTED, code_of, with_pictures, with_prose, without_pictures
from paperlib.paper.render import render_paper

SOURCE = "paper.json"


@dataclass(frozen=True)
class PaperSource:
    plan: str
    notebooks: dict[str, dict[str, Any]]  # executed, by name
    notices: list[str]
    versions: dict[str, str | None] = field(default_factory=dict)  # of the libraries that made the results
    version: int = 2  # in version 1, the notebooks held all of their pictures

    @classmethod
    def read(cls, path: Path) -> "PaperSource":
        if not path.is_file():
            raise ValueError(f"There is no {path}. `paperlib run` writes it into a run's results folder.")
        try:
            source = TypeAdapter(cls).validate_json(path.read_bytes())
            for notebook in source.notebooks.values():
                nbformat.validate(notebook, version=4)
        except (ValidationError, nbformat.ValidationError):
            raise ValueError(f"{path} is damaged, or is not paperlib's. Run its plan again.") from None
        if source.version > cls.version:
            raise ValueError(f"{path} has version {source.version}, which takes a later paperlib.")
        return source

    def dumps(self, files: Mapping[str, bytes]) -> str:
        """The content of paper.json, without the pictures that are among the run's other `files`."""
        notebooks = {name: without_pictures(self.notebook(name), files) for name in self.notebooks}
        return json.dumps(vars(self) | {"notebooks": notebooks}, indent=1, sort_keys=True) + "\n"

    def notebook(self, name: str) -> nbformat.NotebookNode:
        return nbformat.from_dict(self.notebooks[name])

    def as_of_now(self, folder: Path) -> tuple["PaperSource", list[str]]:
        """Restore the pictures from `folder`, and update each notebook's prose from its present file.

        That file is looked for in notebooks/, under the current folder and then under `folder`. Also returns the
        names of the notebooks whose code has changed since they ran. Those keep the prose that they had then.
        """
        notebooks, changed = {name: with_pictures(self.notebook(name), folder) for name in self.notebooks}, []
        for name, executed in notebooks.items():
            paths = [top / "notebooks" / f"{name}.ipynb" for top in (Path.cwd(), folder)]
            found = list(filterfalse(_is_from_a_run, (nbformat.read(path, 4) for path in paths if path.is_file())))
            if same := [written for written in found if code_of(written) == code_of(executed)]:
                notebooks[name] = with_prose(executed, same[0])
            elif found:
                changed.append(name)
        return replace(self, notebooks=dict(notebooks)), changed

    def render(self) -> str:
        notebooks = {name: self.notebook(name) for name in self.notebooks}
        return render_paper(notebooks, self.notices, self.plan, self.versions)


def _is_from_a_run(notebook: nbformat.NotebookNode) -> bool:
    return any(INJECTED in cell.metadata.get("tags", []) for cell in notebook.cells)

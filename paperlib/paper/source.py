"""All that one page is built from. A run saves it among its results, so the page can be built again without the run."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import nbformat
from pydantic import TypeAdapter, ValidationError

from paperlib.paper.render import render_paper

SOURCE = "paper.json"


@dataclass(frozen=True)
class Source:
    plan: str
    notebooks: dict[str, dict[str, Any]]  # executed, by name
    notices: list[str]
    versions: dict[str, str | None] = field(default_factory=dict)  # of the libraries that made the results
    version: int = 1

    @classmethod
    def read(cls, path: Path) -> "Source":
        if not path.is_file():
            raise ValueError(f"There is no {path}. `paperlib run` writes it into a run's results folder.")
        try:
            source = TypeAdapter(cls).validate_json(path.read_bytes())
            for notebook in source.notebooks.values():
                nbformat.validate(notebook, version=4)
        except (ValidationError, nbformat.ValidationError):
            raise ValueError(f"{path} is damaged, or is not paperlib's. Run its plan again.") from None
        if source.version != cls.version:
            raise ValueError(f"{path} has version {source.version}, which takes a later paperlib.")
        return source

    def dumps(self) -> str:
        return json.dumps(asdict(self), indent=1, sort_keys=True) + "\n"

    def render(self) -> str:
        notebooks = {name: nbformat.from_dict(notebook) for name, notebook in self.notebooks.items()}
        return render_paper(notebooks, self.notices, self.plan, self.versions)

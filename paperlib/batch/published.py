"""The jobs of an earlier publication, which a new one keeps unless they have changed."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import nbformat
from pydantic import BaseModel, TypeAdapter

from paperlib.batch.plan import Job
from paperlib.cells import with_pictures
from paperlib.paper import SOURCE, PaperSource
from treeproof.utils import OutputFolder

RECORD = "results/run.json"


class Made(BaseModel):
    """What run.json records of how a job's results were made."""

    key: str  # its `published_key`
    files: list[str]  # its tables and figures
    is_shown: bool  # whether paper.json has its executed notebook
    versions: dict[str, str | None]


class JobOutput(NamedTuple):
    """What a finished job wrote, and the libraries that it ran with."""

    files: dict[str, bytes]
    versions: dict[str, str | None]


class Published:
    """A folder's results/ and figures/. Without a readable record of how they were made, no job is kept."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.made = folder, dict[str, Made]()
        self._files = OutputFolder(folder, "publish")
        with suppress(OSError, ValueError, LookupError, TypeError):
            self._source = PaperSource.read(folder / "results" / SOURCE)
            self.made = TypeAdapter(dict[str, Made]).validate_python(json.loads((folder / RECORD).read_bytes())["made"])

    def kept(self, job: Job, is_shown: bool) -> JobOutput | None:
        """The job's published output, or None if it has to run. The page needs the notebook of one that `is_shown`."""
        made = self.made.get(job.name)
        if not made or made.key != job.published_key or (is_shown and not made.is_shown):
            return None
        if not all(map(self._files.owns, made.files)):
            return None
        files = {name: (self.folder / name).read_bytes() for name in made.files}
        if made.is_shown:
            executed = with_pictures(self._source.notebook(Path(job.notebook).stem), self.folder)
            files[job.executed] = nbformat.writes(executed).encode()
        return JobOutput(files, made.versions)

"""The folders that a run writes to: which files it will write there, and which ones an earlier run wrote."""

import json
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from paperlib.batch.plan import SUMMARY, Job, saved_as
from paperlib.folders import OutputFolder
from paperlib.paper import SOURCE, Source

RECORD, PAPER, DONE = "results/run.json", "paper.html", ".done"
ZIPS = "[0-9a-f]" * 16 + ".zip"  # a finished job is named after its key


def run_folder(path: Path) -> OutputFolder:
    return OutputFolder(path, "run", _recognise_run)


def published_folder(path: Path, names: Collection[str], jobs: Iterable[Job]) -> OutputFolder:
    """The folder of `--publish`. `names` are the tables and figures that `jobs` write."""
    datasets = {saved_as(job.settings) for job in jobs}
    return OutputFolder(path, "publish", lambda path: _recognise_published(path, names, datasets))


def foreseen(jobs: Iterable[Job]) -> set[str]:
    """The tables and figures that these jobs may write, as far as that can be told without running them.

    A notebook names each of them by a word in quotes, to which `Page` adds the dataset. Every such word is taken,
    since a user's notebook need not pass it straight to `Page`. Most name no file, which does no harm. A name that is
    missed here is still checked when its file is written.
    """
    names = {RECORD, f"results/{SOURCE}"}
    for job in jobs:
        code = "\n".join(cell.source for cell in job.written.cells if cell.cell_type == "code")
        dataset = saved_as(job.settings)
        for word in re.findall(r"""["']([\w-]{1,60})(?=["'])""", code):
            names |= {f"results/{word}/{dataset}.csv", f"figures/{word}-{dataset}.png"}
        names |= {f"figures/{word}.png" for word in re.findall(r"""\.figure\(\s*["']([\w-]{1,60})["']""", code)}
    return names


def _recorded_jobs(path: Path) -> dict[str, dict[str, Any]] | None:
    """The parameters of each job in the folder's run.json, or None unless paperlib wrote one."""
    try:
        record = json.loads((path / RECORD).read_bytes())
        return {name: dict(job) for name, job in record["jobs"].items()} if record["versions"]["paperlib"] else None
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def _recognise_source(path: Path) -> Iterator[str]:
    """Version 0.1.0 wrote no such file, so one that does not read as ours is the user's."""
    with suppress(ValueError, OSError):
        Source.read(path / "results" / SOURCE)
        yield f"results/{SOURCE}"


def _recognise_run(path: Path) -> Iterator[str]:
    """What paperlib 0.1.0 wrote: the files that it unpacked from its finished jobs, the record and the paper."""
    if not (path / DONE).is_dir():
        return
    yield from _recognise_source(path)
    recorded = _recorded_jobs(path)
    if recorded is not None:
        yield RECORD
    if (path / PAPER).is_file() and b"<title>How robust are decision trees?</title>" in (path / PAPER).read_bytes():
        yield PAPER
    for done in filter(zipfile.is_zipfile, (path / DONE).glob(f"*/{ZIPS}")):
        # A run that was killed after redoing a job left that job's older files in place.
        ran_before = recorded is not None and done.parent.name in (*recorded, SUMMARY)
        with zipfile.ZipFile(done) as archive:
            for name in archive.namelist():
                if (file := path / name).is_file() and (
                    file.read_bytes() == archive.read(name)
                    or (ran_before and file.stat().st_mtime < done.stat().st_mtime)
                ):
                    yield name


def _recognise_published(path: Path, names: Collection[str], datasets: set[str]) -> Iterator[str]:
    """What paperlib 0.1.0 published: the same tables and figures as now, for the datasets in its run.json."""
    if (recorded := _recorded_jobs(path)) is None:
        return
    yield from _recognise_source(path)
    earlier = {"all", *map(saved_as, recorded.values())}
    ending = re.compile(rf"(.*[-/])(?:{'|'.join(map(re.escape, datasets))})(\.csv|\.png)")
    for name in names:
        if parts := ending.fullmatch(name):
            yield from (parts[1] + dataset + parts[2] for dataset in earlier)
        elif name != f"results/{SOURCE}":
            yield name

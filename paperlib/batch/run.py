"""Running a plan. A finished job is one zip file, written whole, so a run resumes from the zips that it finds."""

import json
import platform
import sys
import zipfile
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path

import nbformat
from joblib import effective_n_jobs
from tqdm import tqdm

from paperlib.batch.execute import NotebookFailed, run_job
from paperlib.batch.folder import DONE, PAPER, RECORD, ZIPS, foreseen, published_folder, run_folder
from paperlib.batch.plan import Job, Plan, versions
from paperlib.cluster import connect
from paperlib.files import remove_partials, write_whole
from paperlib.folders import digest
from paperlib.paper import SOURCE, Source


class Run:
    """One run of a plan. `files` gathers what the finished jobs wrote, and `failures` a message for each other job."""

    def __init__(self, plan: Plan, out: Path) -> None:
        self.plan, self.out = plan, out
        self.files: dict[str, bytes] = {}
        self.failures: list[str] = []
        # The summary is expected too if the plan's jobs may save every table that it reads.
        summary = plan.summary(dict.fromkeys(foreseen(plan.jobs), b""))
        self._expected = [*plan.jobs, summary] if summary else plan.jobs
        self._foreseen = sorted(foreseen(self._expected))
        self._input_digests = {digest(content) for job in plan.jobs for content in job.inputs.values()}

    def execute(self, n_jobs: int = -1, scheduler: str | None = None) -> None:
        """Run what is left of the plan, then the summary, and write the paper from whatever finished."""
        jobs, folder = self.plan.jobs, run_folder(self.out)
        zips = [f"{DONE}/{job.name}/new.zip" for job in self._expected]  # any name shows whether its folder can be made
        folder.check([PAPER, *(job.executed for job in self._expected), *self._foreseen, *zips])
        folder.write({})  # saves the record now, since a newly finished job changes which files would be recognised
        with _executor(n_jobs, scheduler) as executor:
            self._finish(jobs, executor)
            folder.write(self.files)
            results = {path: content for path, content in self.files.items() if path.startswith("results/")}
            if summary := self.plan.summary(results):
                self._finish([summary], executor)
        self.files[RECORD] = self._record()
        shown: dict[str, nbformat.NotebookNode] = {}  # each notebook once, on the first of its datasets
        for job in [summary, *jobs] if summary else jobs:
            if executed := self.files.get(job.executed):
                shown.setdefault(Path(job.notebook).stem, nbformat.reads(executed.decode(), 4))
        notices = [self.plan.notice, self.plan.left_out, *self.failures]
        source = Source(self.plan.name, dict(sorted(shown.items())), list(filter(None, notices)), versions())
        self.files[f"results/{SOURCE}"] = source.dumps().encode()
        folder.write(self.files | {PAPER: source.render().encode()})
        folder.tidy(keep=[*self.files, PAPER], inputs=self._input_digests)

    def check_publishing(self, folder: Path) -> None:
        """Refuse a folder in which `publish` would replace someone's file. Call it before `execute`."""
        published_folder(folder, self._foreseen, self._expected).check(self._foreseen)

    def publish(self, folder: Path) -> None:
        """Make `folder`'s results/ and figures/ those of this run. Files of the user's own stay."""
        files = {path: content for path, content in self.files.items() if not path.startswith("notebooks/")}
        published = published_folder(folder, files, self._expected)
        published.write(files)
        published.tidy(keep=files, inputs=self._input_digests)

    def _finish(self, jobs: list[Job], executor: Executor) -> None:
        """Run the jobs that have no zip yet, and then unpack every job's zip into `files`."""
        zips = {job.name: self.out / DONE / job.name / f"{job.key}.zip" for job in jobs}
        for path in zips.values():
            remove_partials(path.parent)
        futures = {executor.submit(run_job, job): job for job in jobs if not zips[job.name].exists()}
        done = len(jobs) - len(futures)
        if done:
            print(f"{done} of {len(jobs)} unchanged since the last run", file=sys.stderr)
        with tqdm(total=len(jobs), initial=done, unit="notebook", disable=None, leave=False) as bar:
            for count, future in enumerate(as_completed(futures), done + 1):
                job, outcome = futures[future], "done"
                try:
                    write_whole(zips[job.name], future.result())
                    for old in set(zips[job.name].parent.glob(ZIPS)) - {zips[job.name]}:
                        old.unlink()
                except Exception as error:  # whatever stopped this job, the others go on
                    cause = error if isinstance(error, NotebookFailed) else f"{type(error).__name__}: {error}"
                    self.failures.append(f"{job.name}: {cause}")
                    outcome = "FAILED"
                bar.update()
                bar.write(f"[{count}/{len(jobs)}] {job.name} {outcome}", file=sys.stderr)
        for job in jobs:
            if zips[job.name].exists():
                self._unpack(job, zips[job.name])

    def _unpack(self, job: Job, path: Path) -> None:
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                if name not in self.files:
                    self.files[name] = archive.read(name)
                elif name.startswith("results/"):
                    self.failures.append(f"{job.name}: an earlier job wrote {name} too. Put them in separate plans.")

    def _record(self) -> bytes:
        """The versions, and every job's parameters with their defaults, seeds included."""
        jobs = {job.name: job.settings for job in self.plan.jobs}
        made_with = {"python": platform.python_version()} | versions()
        record = {"version": 1, "plan": self.plan.name, "versions": made_with, "jobs": jobs}
        return (json.dumps(record, indent=1) + "\n").encode()


@contextmanager
def _executor(n_jobs: int, scheduler: str | None) -> Iterator[Executor]:
    if scheduler:
        with connect(scheduler) as client:
            yield client.get_executor(pure=False)
        return
    pool = ThreadPoolExecutor(effective_n_jobs(n_jobs))  # each thread only waits for its kernel
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

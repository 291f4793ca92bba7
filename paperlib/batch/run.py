"""Running a plan. A finished job is one zip file, written whole, so a run resumes from the zips that it finds."""

import json
import platform
import sys
import zipfile
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import nbformat
from joblib import effective_n_jobs
from tqdm import tqdm

from paperlib.batch.execute import NotebookFailed, run_job
from paperlib.batch.plan import LEADERBOARD, SUMMARY, Job, Plan, versions
from paperlib.batch.published import RECORD, JobOutput, Made, Published
from paperlib.cells import warnings_of, with_prose
from paperlib.paper import SOURCE, PaperSource
from treeproof.utils import OutputFolder, connect, did_you_mean, digest, remove_partials, write_whole

PAPER, DONE = "paper.html", ".done"
ZIPS = "[0-9a-f]" * 16 + ".zip"  # a finished job is named after its key
RECORDS = RECORD, f"results/{SOURCE}"


class Run:
    """One run of a plan. `files` gathers what the finished jobs wrote, and `failures` a message for each other job.

    A job is not run if `out` has its zip, or if it is unchanged in the folder `published`, unless `rerun` names it.
    """

    def __init__(self, plan: Plan, out: Path, published: Path | None = None, rerun: Sequence[str] = ()) -> None:
        self.plan, self.out = replace(plan, jobs=plan.all_jobs, left_out="") if published else plan, out
        self.files: dict[str, bytes] = {}
        self.failures: list[str] = []
        self._made: dict[str, Made] = {}
        jobs = self.plan.jobs
        self._input_digests = {digest(content) for job in jobs for content in job.inputs.values()}
        self._rerun = _named(rerun, jobs)
        self._firsts = {SUMMARY, LEADERBOARD, *{job.notebook: job.name for job in reversed(jobs)}.values()}
        self._published = Published(published) if published else None
        if published:  # a file of someone's that is in the way is refused before any work
            OutputFolder(published, "publish").check(RECORDS)
        runnable = {job.name for job in plan.jobs}
        if stuck := [job.name for job in jobs if job.name not in runnable and not self._finished(job)]:
            raise ValueError(f"To publish, {stuck[0]} has to run. {plan.left_out}")

    def execute(self, n_jobs: int = -1, scheduler: str | None = None) -> None:
        """Run what is left of the plan, then the summaries, and write the paper from whatever finished."""
        jobs, folder = self.plan.jobs, OutputFolder(self.out, "run")
        zips = [f"{DONE}/{job.name}/new.zip" for job in jobs]  # any name shows whether its folder can be made
        # The names of tables and figures are checked as they are written. By then their jobs' zips are safe.
        folder.check([PAPER, *RECORDS, *(job.executed for job in jobs), *zips])
        with _executor(n_jobs, scheduler) as executor:
            self._preflight([job for job in jobs if not self._finished(job)], executor)
            self._finish(jobs, executor)
            folder.write(self.files)
            results = {path: content for path, content in self.files.items() if path.startswith("results/")}
            self._finish(summaries := self.plan.summaries(results), executor)
        shown: dict[str, nbformat.NotebookNode] = {}  # each notebook once, on the first of its datasets
        for job in [*summaries, *jobs]:
            if (executed := self.files.get(job.executed)) and (name := Path(job.notebook).stem) not in shown:
                shown[name], self._made[job.name].is_shown = nbformat.reads(executed.decode(), 4), True
        self.files[RECORD] = self._record()
        notices = [self.plan.notice, self.plan.left_out, *self.failures]
        source = PaperSource(self.plan.name, dict(sorted(shown.items())), list(filter(None, notices)), self._versions())
        self.files[f"results/{SOURCE}"] = source.dumps(self.files).encode()
        folder.write(self.files | {PAPER: source.render().encode()})
        folder.tidy(keep=[*self.files, PAPER], inputs=self._input_digests)

    def publish(self, folder: Path) -> None:
        """Make `folder`'s results/ and figures/ those of this run. Files of the user's own stay."""
        files = {path: content for path, content in self.files.items() if not path.startswith("notebooks/")}
        published = OutputFolder(folder, "publish")
        published.write(files)
        published.tidy(keep=files, inputs=self._input_digests)

    def _zip(self, job: Job) -> Path:
        return self.out / DONE / job.name / f"{job.key}.zip"

    def _finished(self, job: Job) -> JobOutput | None:
        """A job's output, if it need not run. A zip comes first, since it was made with today's libraries."""
        if job.name in self._rerun:
            return None
        if (path := self._zip(job)).exists():
            return _unzipped(path)
        return self._published.kept(job, job.name in self._firsts) if self._published else None

    def _preflight(self, jobs: list[Job], executor: Executor) -> None:
        """Run the cells that check each job, so that a mistake in the last one does not wait for all the others."""
        futures = {executor.submit(run_job, short): job for job in jobs if (short := job.preflight)}
        for future, job in futures.items():
            if isinstance(error := future.exception(), NotebookFailed):
                kind = f"{error.error_type}: " * (error.error_type not in ("ValueError", ""))
                raise ValueError(f"In the plan {self.plan.name}, for {job.name}: {kind}{error.error_message or error}")

    def _finish(self, jobs: list[Job], executor: Executor) -> None:
        """Run the jobs that have no output yet, and then gather every job's output in `files`."""
        outputs = {job.name: self._finished(job) for job in jobs}
        for job in jobs:
            remove_partials(self.out / DONE / job.name)
        futures = {executor.submit(run_job, job): job for job in jobs if not outputs[job.name]}
        done = len(jobs) - len(futures)
        if done:
            print(f"{done} of {len(jobs)} unchanged since the last run", file=sys.stderr)
        with tqdm(total=len(jobs), initial=done, unit="notebook", disable=None, leave=False) as bar:
            for count, future in enumerate(as_completed(futures), done + 1):
                job, outcome = futures[future], "done"
                try:
                    write_whole(path := self._zip(job), future.result())
                    for old in set(path.parent.glob(ZIPS)) - {path}:
                        old.unlink()
                    outputs[job.name] = ran = _unzipped(path)
                    notes = warnings_of(nbformat.reads(ran.files[job.executed].decode(), 4))
                    outcome += "".join(f"\n  Note: {note}" for note in notes)
                except Exception as error:  # whatever stopped this job, the others go on
                    cause = error if isinstance(error, NotebookFailed) else f"{type(error).__name__}: {error}"
                    self.failures.append(f"{job.name}: {cause}")
                    outcome = "FAILED"
                bar.update()
                bar.write(f"[{count}/{len(jobs)}] {job.name} {outcome}", file=sys.stderr)
        for job in jobs:
            if output := outputs[job.name]:
                self._gather(job, output)

    def _gather(self, job: Job, output: JobOutput) -> None:
        for name, content in output.files.items():
            if name == job.executed:
                content = nbformat.writes(with_prose(nbformat.reads(content.decode(), 4), job.written)).encode()
            if name not in self.files:
                self.files[name] = content
            elif name.startswith("results/"):
                self.failures.append(f"{job.name}: an earlier job wrote {name} too. Put them in separate plans.")
        names = sorted(output.files.keys() - {job.executed})
        self._made[job.name] = Made(key=job.published_key, files=names, is_shown=False, versions=output.versions)

    def _versions(self) -> dict[str, str | None]:
        """Each library's version, or its several ones if some jobs were kept from an earlier run."""
        used = {name: {made.versions.get(name) for made in self._made.values()} for name in versions()}
        return {name: " and ".join(sorted(filter(None, found))) or None for name, found in used.items()}

    def _record(self) -> bytes:
        """The versions, every job's parameters with their defaults, seeds included, and how each job was made."""
        record = {
            "version": 1,
            "plan": self.plan.name,
            "versions": {"python": platform.python_version()} | versions(),
            "jobs": {job.name: job.settings for job in self.plan.jobs},
            "made": {name: made.model_dump() for name, made in self._made.items()},
        }
        return (json.dumps(record, indent=1) + "\n").encode()


def _named(names: Sequence[str], jobs: Sequence[Job]) -> set[str]:
    """The jobs that these names stand for. Each is a job's or a notebook's."""
    known = {SUMMARY: {SUMMARY}, LEADERBOARD: {LEADERBOARD}}
    for job in jobs:
        for name in (job.name, Path(job.notebook).stem):
            known.setdefault(name, set()).add(job.name)
    for name in names:
        if name not in known:
            raise ValueError(f"The plan has no job or notebook {name!r}{did_you_mean(name, known) or '.'}")
    return set().union(*(known[name] for name in names))


def _unzipped(path: Path) -> JobOutput:
    with zipfile.ZipFile(path) as archive:
        return JobOutput({name: archive.read(name) for name in archive.namelist()}, versions())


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

"""A plan file, checked and turned into jobs before any of them runs."""

import json
import re
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Literal

import nbformat
from pydantic import BaseModel, Field, ValidationError

import treeproof
from paperlib.batch.modules import local_modules
from paperlib.cells import code_of, text_of
from paperlib.datasets import DRUG_FILE, NAMES, TABLES, DatasetUnavailable, dataset_name, drug_file
from paperlib.files import find_compendium
from paperlib.parameters import check_parameters, declared, defaults, parameters_cell
from treeproof import load_threat
from treeproof.utils import did_you_mean, digest, installed_version, read_document

OUT = "out"  # where a notebook saves its results and figures, inside its job's folder
SUMMARY, LEADERBOARD = "00_summary", "07b_leaderboard"
PREFLIGHT = "preflight"  # the tag of the cells that check a job's parameters, and run before any job does
SUMMARISED = {"table1", "lipschitz", "ablation", "exact", "attacks", "robust_training"}  # its tables, on any dataset
CENSUS = "results/census/census.csv"  # which it needs on Census itself
BENCHMARKS = "results/benchmarks"  # rows that no plan makes, and that the summary quotes
LIBRARIES = ("paperlib", "lightgbm", "numba", "numpy", "pandas", "scikit-learn", "scipy", "xgboost")


class _PlanStep(BaseModel, extra="forbid", strict=True):
    notebook: str
    datasets: list[str | dict[str, Any]] = Field([{}], min_length=1)
    parameters: dict[str, Any] = {}


class _PlanFile(BaseModel, extra="forbid", strict=True):
    version: Literal[1] = 1
    notice: str = ""
    steps: list[_PlanStep] = Field(min_length=1)


@dataclass(frozen=True)
class Job:
    """One notebook on one dataset, with every file that it reads."""

    name: str
    notebook: str  # its path among the inputs
    parameters: dict[str, Any]
    inputs: dict[str, bytes]  # by their paths in the job's folder
    watched: dict[str, str] = field(default_factory=dict)  # digests of the other files that it reads, where they are

    @property
    def executed(self) -> str:
        """Where the executed notebook goes, in the run's folder."""
        return f"notebooks/{self.name}.ipynb"

    @property
    def written(self) -> nbformat.NotebookNode:
        return _parsed(self.inputs[self.notebook])

    @property
    def settings(self) -> dict[str, Any]:
        """The parameters, with the notebook's defaults for those that the plan leaves out."""
        return defaults(parameters_cell(self.inputs[self.notebook].decode())) | self.parameters

    @property
    def tables(self) -> set[str]:
        """The files of rows that its notebook saves, as far as its code names them outright."""
        names = re.findall(r'page\.save\("(\w+)"', "\n".join(source for source, _ in code_of(self.written)))
        return {f"results/{name}/{saved_as(self.settings)}.csv" for name in names}

    @property
    def preflight(self) -> "Job | None":
        """The job with only its parameters and the cells that check them, if it has any such cells."""
        cells = [c for c in self.written.cells if {"parameters", PREFLIGHT} & set(c.metadata.get("tags", []))]
        short = nbformat.writes(nbformat.NotebookNode(self.written | {"cells": cells})).encode()
        return replace(self, inputs=self.inputs | {self.notebook: short}) if len(cells) > 1 else None

    @property
    def key(self) -> str:
        """A digest of everything that could change the job's output, which a notebook's prose cannot."""
        return self._digest(versions(), _library_digest())

    @property
    def published_key(self) -> str:
        """Like `key`, but most changes to the libraries leave it alone.

        The notebook's saved outputs stand for them. nbval holds those to today's code, so they change whenever a
        library changes what this notebook computes or says.
        """
        return self._digest(text_of(self.written))

    def _digest(self, *more: object) -> str:
        # Drug's file is left out, since not every machine has it. Its reader accepts only one content.
        digests = {path: digest(content) for path, content in self.inputs.items() if path != f"data/{DRUG_FILE}"}
        facts = [self.parameters, digests | {self.notebook: code_of(self.written)}, self.watched, *more]
        return digest(json.dumps(facts, sort_keys=True).encode())[:16]


@dataclass(frozen=True)
class Plan:
    name: str
    home: Path  # the folder that has notebooks/ and params/
    notice: str
    jobs: list[Job]
    left_out: str  # why the jobs on Drug were dropped, or "" if they were not
    all_jobs: list[Job]  # with those

    def summaries(self, results: dict[str, bytes]) -> list[Job]:
        """The last jobs, which read the others' rows. One that lacks a table that it needs is left out."""
        tables, jobs = {Path(name).parent.name for name in results}, []
        ready = {SUMMARY: tables >= SUMMARISED and CENSUS in results, LEADERBOARD: "robust_training" in tables}
        recorded = (find_compendium(BENCHMARKS, [self.home]) / BENCHMARKS).glob("*.csv")
        results = results | {f"{BENCHMARKS}/{file.name}": file.read_bytes() for file in recorded}
        for name in filter(ready.get, ready):
            if (self.home / (path := f"notebooks/{name}.ipynb")).exists():
                inputs = {path: (self.home / path).read_bytes()} | results
                jobs.append(Job(name, path, {"results": "results", "out": OUT}, inputs))
        return [_with_modules(job, [self.home / "notebooks"]) for job in jobs]


def load_plan(name: str) -> Plan:
    """Read the plan of this name in params/, or at this path. Anything wrong in it is a ValueError.

    The notebooks and params/ are those around the plan's file, or else in the current folder, or else the package's.
    """
    near = [Path(name).resolve().parent.parent] if Path(name).is_file() else []
    home = find_compendium("params", [*near, Path.cwd()])
    path = Path(name) if near else home / "params" / f"{name}.yml"
    if not path.is_file():
        raise ValueError(f"There is no plan {name!r}. Give quick, full or the path of a plan file.")
    try:
        plan = _PlanFile.model_validate(read_document(path))
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc'])) or 'the file'}: {e['msg']}" for e in error.errors())
        raise ValueError(f"{path.name} is not a plan. {'; '.join(problems)}.") from None

    jobs: dict[str, Job] = {}
    for step in plan.steps:
        for dataset in step.datasets:
            try:
                job = _joined(_job(step, dataset, home, path.parent, jobs), jobs)
            except ValueError as error:
                raise ValueError(f"In {path.name}, for {step.notebook}: {error}") from None
            jobs[job.name] = job
    kept, left_out = list(jobs.values()), ""
    if on_drug := [job for job in kept if job.parameters.get("dataset") == "drug"]:
        try:
            content = drug_file()
            for job in on_drug:
                job.inputs[f"data/{DRUG_FILE}"] = content
        except DatasetUnavailable as error:
            kept, left_out = [job for job in kept if job not in on_drug], f"Drug is left out. {error}"
    return Plan(path.stem, home, plan.notice, kept, left_out, list(jobs.values()))


def _job(step: _PlanStep, dataset: str | dict[str, Any], home: Path, beside: Path, earlier: dict[str, Job]) -> Job:
    """One step on one of its datasets. `beside` is the plan's folder, and `earlier` has the names already taken."""
    source = _find(step.notebook, home / "notebooks", ".ipynb", beside)
    given = read_document(_find(dataset, home / "params", ".yml", beside)) if isinstance(dataset, str) else dataset
    if not isinstance(given, dict):
        raise ValueError(f"the file for {dataset!r} should hold parameters. For a table, write {{dataset: {dataset}}}.")
    parameters = given | step.parameters
    types = declared(parameters_cell(source.read_text("utf-8")))
    check_parameters(parameters, types)
    if "out" in parameters:
        raise ValueError("the run sets the parameter 'out' itself; use --out.")

    notebook = f"notebooks/{source.name}"
    inputs = {notebook: source.read_bytes()}
    for file in sorted((home / "params" / "threats").glob("*.*")):
        inputs[file.relative_to(home).as_posix()] = file.read_bytes()
    for name in re.findall(r"params/\w+\.py", inputs[notebook].decode()):  # for `Page.load`
        if (file := find_compendium(name, [home]) / name).is_file():
            inputs[name] = file.read_bytes()
    if threat_file := parameters.get("threat_file"):  # a mistake in it would otherwise show only when the job runs
        places = (beside / threat_file, Path(threat_file), find_compendium(threat_file, [home]) / threat_file)
        if not (found := next(filter(Path.is_file, places), None)):
            raise ValueError(f"there is no threat file {threat_file!r}.")
        load_threat(found)
    for key, value in parameters.items():  # a file that a parameter names travels with the job
        if isinstance(value, str) and value not in NAMES and Path(value).suffix:
            for file in filter(Path.is_file, (beside / value, Path(value))):
                parameters[key] = f"inputs/{key}/{file.name}"
                inputs[parameters[key]] = file.read_bytes()
                break
    if (own_file := parameters.get("own_file")) and own_file not in inputs:
        raise ValueError(f"there is no file {own_file!r}.")
    table = parameters.get("dataset")
    if table is not None and table not in NAMES and table not in inputs:
        raise ValueError(f"the dataset {table!r} is neither a known one nor a file{did_you_mean(table, NAMES) or '.'}")

    stem = f"{source.stem}-{dataset_name(table)}" if table else source.stem
    name = next(n for n in (stem, *(f"{stem}-{i + 2}" for i in range(len(earlier)))) if n not in earlier)
    job = Job(name, notebook, parameters | ({"out": OUT} if "out" in types else {}), inputs)
    own = f"params/{saved_as(job.settings)}.yml"  # a notebook may read its dataset's default radius from there
    if (file := find_compendium(own, [home]) / own).is_file():
        job.inputs[own] = file.read_bytes()
    job.watched.update({file.name: digest(file) for file in TABLES.glob(f"{saved_as(job.settings)}.csv.gz")})
    return _with_modules(job, [source.parent, beside])


def _joined(job: Job, earlier: dict[str, Job]) -> Job:
    """Two jobs cannot save the same file. If only their seeds differ, one job runs all of those."""
    tables = job.tables
    if not (other := next((other for other in earlier.values() if other.tables & tables), None)):
        return job
    first, second = (each.settings | {"seed": 0, "seeds": 0} for each in (other, job))
    if "seeds" not in job.settings or first != second or other.inputs != job.inputs:
        raise ValueError(f"{other.name} writes {min(other.tables & tables)} too. Put them in separate plans.")
    seeds = [seed for each in (other, job) for seed in each.settings["seeds"] or [each.settings.get("seed")]]
    return replace(other, parameters=other.parameters | {"seeds": list(dict.fromkeys(seeds))})


def _with_modules(job: Job, folders: list[Path]) -> Job:
    loaded = (text.decode("utf-8-sig", "replace") for path, text in job.inputs.items() if path.endswith(".py"))
    cells = (source for source, _ in code_of(job.written))
    modules = local_modules([*cells, *loaded], folders, job.parameters.values())
    job.inputs.update(modules.beside)
    job.watched.update({path: digest(content) for path, content in modules.elsewhere.items()})
    return job


@lru_cache(32)
def _parsed(notebook: bytes) -> nbformat.NotebookNode:
    return nbformat.reads(notebook.decode(), 4)


def saved_as(settings: dict[str, Any]) -> str:
    """The name that a notebook with these settings gives its tables and figures."""
    return dataset_name(str(settings.get("dataset", "all")))


def _find(name: str, folder: Path, suffix: str, beside: Path) -> Path:
    for path in (folder / f"{name}{suffix}", beside / name, folder / name):
        if path.is_file():
            return path
    hint = did_you_mean(name, [path.stem for path in folder.glob(f"*{suffix}")])
    raise ValueError(f"there is no {name!r} in {folder.name}/{hint or '.'}")


@cache
def versions() -> dict[str, str | None]:
    return {name: installed_version(name) for name in LIBRARIES}


@cache
def _library_digest() -> str:
    packages = Path(__file__).parent.parent, Path(treeproof.__file__).parent
    files = sorted(path for package in packages for kind in ("*.py", "*.csv*", "*.j2") for path in package.rglob(kind))
    return digest(b"".join(path.read_bytes() for path in files))

"""Checking a plan, and what its jobs carry."""

from pathlib import Path

import pytest

from paperlib.batch.plan import load_plan
from paperlib.cli import main
from paperlib.files import HOME
from tests.support.runs import plan, started
from treeproof._support.files import write_whole


@pytest.mark.parametrize(
    ("datasets", "parameters", "cause"),
    [
        (["heart"], {"sead": 1}, "no parameter 'sead'; did you mean 'seed'"),
        (["heart"], {"seed": "one"}, "'seed' should be int, not 'one'"),
        (["heart"], {"seed": 1.5}, "'seed' should be int"),
        (["heart"], {"out": "here"}, "use --out"),
        (["heart", "hart"], {}, "did you mean 'heart'"),
        ([{"dataset": "absent.csv"}], {}, "neither a known one nor a file"),
        ([], {}, "steps.0.datasets"),
    ],
)
def test_a_wrong_plan_stops_before_any_work(home, capsys, datasets, parameters, cause):
    plan(datasets, **parameters)
    assert main(["run", "full"]) == 2
    assert cause in capsys.readouterr().err and not started() and not Path("runs").exists()


def test_a_job_carries_its_dataset_s_parameters_and_is_redone_when_they_change(home):
    plan([{"dataset": "wine"}, {}, {"dataset": "mammo"}])  # the notebook's default is heart, and mammo has no file here
    jobs = load_plan("full").jobs
    carried = [[path for path in job.inputs if path.startswith("params/")] for job in jobs]
    assert carried == [["params/wine.yml"], ["params/heart.yml"], ["params/mammo.yml"]]
    write_whole("params/wine.yml", "dataset: wine\nradius: 0.2")
    assert [a.key == b.key for a, b in zip(jobs, load_plan("full").jobs, strict=True)] == [False, True, True]


def test_the_summary_needs_census_itself():
    tables = ("table1", "lipschitz", "census", "ablation", "exact", "attacks", "robust_training")
    results = {f"results/{table}/heart.csv": b"" for table in tables}
    quick = load_plan(str(HOME / "params/quick.yml"))
    assert [job.name for job in quick.summaries(results)] == ["07b_leaderboard"]
    assert quick.summaries(results | {"results/census/census.csv": b""})[0].name == "00_summary"


def test_a_job_has_the_shared_classifiers_only_if_its_notebook_loads_them():
    has_them = {job.notebook[10:12]: "params/classifiers.py" in job.inputs for job in load_plan("quick").jobs}
    assert {number for number, has in has_them.items() if has} == {"01", "02", "03", "05", "06", "09", "10"}

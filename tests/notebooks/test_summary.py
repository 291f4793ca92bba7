"""The summary's verdicts and conclusions follow from the saved rows, and the README repeats them unchanged."""

import re
import shutil
import symtable
import zipfile
from collections import Counter

import nbformat
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

from paperlib.files import HOME
from tests.release.record import HERE
from tests.support.notebooks import run_cells, saved, source_of

FINDINGS = {"tables", "replay", "placebo", "search", "exact", "census", "robust", "mended", "proofs"}


@pytest.fixture
def summarise(tmp_path, shown, monkeypatch):
    """Runs the summary on the published results, after `change(table, rows)` has had each file."""
    monkeypatch.setattr("paperlib.notebook.page.Page.figure", lambda *_: pyplot.close())

    def run(change):
        shutil.copytree(HOME / "results", tmp_path / "results", ignore=shutil.ignore_patterns("*.json"))
        for path in list(tmp_path.glob("results/*/*.csv")):
            rows = change(path.parent.name, pd.read_csv(path))
            rows.to_csv(path, index=False) if len(rows) else path.unlink()
        return run_cells(source_of("00"), {"results": str(tmp_path / "results")})

    return run


def test_the_readme_has_every_finding_word_for_word(summarise):
    findings = summarise(lambda table, rows: rows).headlines
    section = (HOME / "README.md").read_text().split("## Findings")[1].split("\n## ")[0]
    listed = [" ".join(item.split("\n\n")[0].split()) for item in section.split("\n- ")[1:]]
    assert set(findings) == FINDINGS and listed == list(findings.values())


@pytest.mark.sweep
def test_no_conclusion_outlives_results_that_contradict_it(summarise, shown):
    def reverse(table, rows):
        if table == "transfer":
            rows["direct"] += 0.5 * (rows.change == "AADA")
        elif table == "readings":
            rows["value"] += 0.2
        elif table == "exact":
            rows["lower"] += 0.5 * (rows.training == "aada")
        elif table == "census":
            rows["f1"] += 0.1 * (rows.method == "Authors' code") - 0.1 * (rows.train_budget == 0)
        elif table == "benchmarks" and "disagree" in rows:
            rows["disagree"] = 1
        elif table == "all_inputs_monotone":
            rows["verdict"] = "unknown"
        elif table == "robust_training":
            rows["robust"] -= 0.5 * (rows.method == "Robust boosting")
        elif table == "anchors":
            rows["linf"] -= 0.5 * (rows.step == "labels")
        return rows

    summary = summarise(reverse)
    assert not summary.findings and summary.THESIS["replay"] not in " ".join(shown["text"])
    verdicts = summary.claims.dropna(subset="source").set_index(["question", "claim"]).verdict["holds"]
    assert verdicts["AADA raises accuracy under attack"] == verdicts["The method beats a GBDT under attack"] == "yes"


@pytest.mark.sweep
@pytest.mark.parametrize("name", ["heart", "my_own_table"])
def test_a_small_run_draws_no_verdict_and_prints_no_interval(summarise, shown, name):
    def shrink(table, rows):
        if table == "census":
            return rows[rows.seed == 0]
        if table.startswith("all_inputs"):
            return rows
        kept = rows[(rows.dataset == "heart") & (rows.get("fold", 0) < 2)] if "dataset" in rows else rows
        return kept.assign(dataset=name)

    summary = summarise(shrink)
    assert not summary.findings and set(summary.claims.dropna(subset="source").verdict) == {"no interval"}
    assert not re.findall(r"\[[+−-]\d", " ".join(shown["text"]))


def test_the_results_of_version_1_still_make_a_summary(shown, tmp_path):
    zipfile.ZipFile(HERE / "results.zip").extractall(tmp_path)
    summary = run_cells(source_of("00"), {"results": str(tmp_path)})
    before = pd.read_csv(tmp_path / "census/census.csv").query("train_budget == 300 and test_budget == 0")
    before = before[before.cutoff == "tuned"].groupby("method").f1.mean()
    assert summary.tuned.clean.mean()["Undefended LightGBM"] == pytest.approx(before["Stock LightGBM"])
    assert summary.tuned.clean.mean()["Worst-case training (ours)"] == pytest.approx(before["Adv. training (default)"])
    assert not summary.is_complete and {"accuracies", "exact", "ablation"} <= set(shown["figures"])


def test_the_claims_come_before_the_text_and_no_name_is_bound_twice():
    cells = [cell for cell in nbformat.read(source_of("00"), 4).cells if cell.cell_type == "code"]
    table = next(k for k, cell in enumerate(cells) if "\nclaims = " in cell.source)
    assert not any(cell.outputs for cell in cells[: table + 1])
    assert not any(re.search(r"\.verdict\(|\b(estimate|premise|judge)\(", cell.source) for cell in cells[table + 1 :])
    symbols = (symbol for cell in cells for symbol in symtable.symtable(cell.source, "cell", "exec").get_symbols())
    bound = Counter(symbol.get_name() for symbol in symbols if symbol.is_assigned())
    assert max(bound.values()) == 1, bound.most_common(3)


def test_a_saved_verdict_has_the_corrected_interval():
    rows = saved("census").query("cutoff == 'tuned' and grid == 'paper' and test_budget == train_budget == 300")
    f1 = rows[rows.dataset == "census"].pivot(index="seed", columns="method", values="f1")
    lead = f1["Authors' code"] - f1["Undefended LightGBM"]
    ends = stats.t.interval(0.95, 4, lead.mean(), np.sqrt((1 / 5 + 1 / 3) * lead.var()))
    claim = saved("verdicts").query("claim == 'The method beats a GBDT under attack' and question == 'holds'")
    assert claim[["low", "high"]].iloc[0].tolist() == pytest.approx(ends, abs=1e-5)
    assert not saved("verdicts").measurement.str.contains("ours").any()


def test_the_readme_s_speed_figures_are_those_of_the_benchmarks():
    readme, page = ((HOME / name).read_text() for name in ("README.md", "docs/benchmarks.md"))
    rows = saved("benchmarks", "veritas").query("rows == 500 and size == 'large'").eval("r = peer_seconds / seconds")
    assert f"Geometric mean of {len(rows)} " in page and f"above | **{stats.gmean(rows.r):.0f} times**" in page
    ours = f"{stats.gmean(rows.r[rows.model != 'Standard']):.0f} times"
    assert f"**{ours}**" in page and f"{ours} faster than Veritas" in readme
    standard = re.findall(r"^\| (?:ijcnn|webspam\w*|mnist_2_6) \| L[012] .*\| (\d+) \| (\d+) \|$", page, re.MULTILINE)
    seconds = float(re.search(r"all 20 test rows, at under ([\d.]+) seconds", readme)[1])
    assert len(standard) == 12 and all(exact == "20" and int(ms) < 1000 * seconds for exact, ms in standard)

"""What an audit leaves behind: report.html, rows.csv, summary.json and the new models."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from sklearn.utils import gen_batches

from treeproof._support.files import installed_version
from treeproof.audit.inputs import AuditInput, encode_like
from treeproof.audit.measuring.findings import Findings
from treeproof.audit.measuring.hardening import Hardening
from treeproof.audit.measuring.proofs import summarise_proofs
from treeproof.audit.measuring.retraining import Retraining
from treeproof.audit.measuring.rows import BLOCK, Outcome
from treeproof.audit.report.answers import advised, answers, notes, who
from treeproof.audit.report.folder import NOTEBOOK, STAGING, audit_folder, remove_staging
from treeproof.audit.report.page import render
from treeproof.tables.differences import describe_changes
from treeproof.tables.grids import WHOLE

FORMAT_VERSION = 1
ATTACKERS = ("stopped", "through", "unknown", "missed")  # what each verdict means for an attacker
PLAIN = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "string", "datetime64", "date")
# The engine comes with either paperlib or treeproof, so the versions of both are recorded.
LIBRARIES = ("paperlib", "treeproof", "numpy", "pandas", "scikit-learn", "xgboost", "lightgbm", "catboost", "numba")


def write_audit(folder: Path, findings: Findings) -> list[Path]:
    """Finish every file in a temporary folder, and only then move them into place, with summary.json last."""
    out = audit_folder(folder)
    out.path.mkdir(parents=True, exist_ok=True)
    remove_staging(out.path)
    with tempfile.TemporaryDirectory(prefix=STAGING, dir=folder) as staging:
        summary = summarise(findings)
        files = {"report.html": render(findings, summary).encode(errors="replace")}
        if findings.retraining:
            files |= {each.new.file: each.new.content for each in findings.retraining.compared.values()}
        files["summary.json"] = json.dumps(summary, indent=2, allow_nan=False, default=str).encode() + b"\n"
        for name, content in files.items():
            Path(staging, name).write_bytes(content)
        with Path(staging, "rows.csv").open("wb") as file:
            for number, block in enumerate(_row_blocks(findings.inputs, findings.outcome)):
                pyarrow.csv.write_csv(block, file, pyarrow.csv.WriteOptions(include_header=number == 0))
        out.write({name: Path(staging, name) for name in ("rows.csv", *files)})
    # An earlier hardened model may be the very one that was audited, and the notebook the one that is running.
    digests = [file["sha256"] for file in summary["inputs"].values() if file]
    out.tidy(keep=["rows.csv", *files, NOTEBOOK], inputs=digests)
    return [Path(folder, name) for name in ("rows.csv", *files)]


def summarise(findings: Findings) -> dict[str, Any]:
    """The content of summary.json, whose keys docs/audit.md lists."""
    inputs, retraining, exposure, results = findings.inputs, findings.retraining, findings.exposure, findings.results()
    cutoff, attacks, checks = inputs.deployed_cutoff, findings.attacks, findings.checks
    attackers = {"who": who(findings), "measure": findings.measure, "rows": len(findings.attackers)}
    attackers |= dict(zip(ATTACKERS, findings.attackers.counts().values(), strict=True))
    if checks is not None:
        checks = checks[["feature", "together"]].set_axis(["column", "stopped"], axis=1)
    return {
        "format_version": FORMAT_VERSION,
        **_headline(results["scores"]),
        "answers": answers(findings),
        "advice": advised(findings),
        "attackers": attackers,
        "has_one_answer": findings.one_answer is not None,
        "gate": findings.gate._asdict(),
        "properties": summarise_proofs(inputs, findings.proofs),
        "failures": findings.failures,
        "rows": len(inputs.y),
        "verdicts": findings.outcome.counts(),
        "unknown_reasons": [{"reason": text, "rows": count} for text, count in findings.outcome.reasons().items()],
        "checked_scores": list(inputs.origin.scores),
        "classes": list(inputs.class_names),
        "target": inputs.origin.target,
        "has_labels": inputs.has_labels,
        "goal": inputs.goal_name,
        "cutoff": cutoff and cutoff[1],
        "cutoff_class": cutoff and inputs.class_names[cutoff[0]],
        "tolerance": inputs.tolerance,
        "scores": _records(results["scores"]),
        "groups": _records(findings.groups),
        "sampled_rows": findings.n_sampled,
        "frozen_rows": findings.n_frozen,
        "curve": _records(findings.curve) or [],
        "features": _records(findings.features) or [],
        "cheapest_attacks": _records(results["attacks"]),
        "furthest_move": attacks.furthest if attacks and inputs.tolerance is not None else None,
        "exposure": exposure
        and {
            "classes": _records(exposure.classes),
            "others": exposure.others,
            "priced_rows": attacks.n_rows if attacks else 0,
            "inexact_rows": attacks.n_inexact if attacks else 0,
            "checks": _records(checks) or [],
            "blanks": _records(exposure.blanks),
        },
        "hardened": retraining and _new_model(retraining, retraining.hardened),
        "recommended": retraining
        and _new_model(retraining, retraining.recommended)
        | {"candidates": _records(retraining.candidates), "note": retraining.note},
        "notes": [*notes(findings), *inputs.notes, *map(str, findings.idle), *_whole_number_notes(inputs)],
        "model": "baseline" if inputs.origin.is_baseline else inputs.origin.model_type,
        "settings": {"seed": inputs.seed, "max_nodes": findings.limits.max_nodes, "timeout": findings.limits.timeout},
        "inputs": inputs.origin.files,
        "versions": {name: installed_version(name) for name in LIBRARIES},
    }


def _new_model(retraining: Retraining, hardening: Hardening) -> dict[str, Any]:
    return {
        "file": hardening.new.file,
        "method": hardening.new.method,
        "trained_rows": retraining.n_trained,
        "compared_rows": retraining.n_compared,
        **_headline(hardening.comparison.query("model == 'hardened'")),
        "audited": _headline(hardening.comparison),
        "scores": _records(hardening.comparison),
        "cutoff": hardening.cutoff,
        "advice": hardening.advice,
        "attackers": _records(hardening.stopped),
        "gain": hardening.gain,
        "gains": _records(hardening.gains),
        "quality": _records(hardening.quality),
        "columns": [{"name": c.name, "categories": c.categories and list(c.categories)} for c in hardening.columns],
    }


def _headline(scores: pd.DataFrame) -> dict[str, Any]:
    first = scores.iloc[0]
    return {"robust_accuracy": [float(first["lower"]), float(first["upper"])], "accuracy": float(first["clean"])}


def _records(rows: pd.DataFrame | None) -> list[dict] | None:
    return None if rows is None else rows.astype(object).where(rows.notna(), None).to_dict("records")


def _whole_number_notes(inputs: AuditInput) -> Iterator[str]:
    """Name the columns that the threat would move by fractions, were they not whole numbers. The first rows decide."""
    table = inputs.read(inputs.X[:BLOCK]).take(slice(200))
    names, actual, is_free = table.frame.columns, inputs.threat.allowed_moves(table), table.is_quantity.copy()
    is_free[actual.derived] = False
    as_floats = inputs.read(table.frame.astype(dict.fromkeys(names[is_free], float)))
    whole = inputs.threat.allowed_moves(as_floats).has_free_range(table.values) & is_free & (table.grid == WHOLE)
    stuck = whole & ~actual.has_free_range(table.values)
    if whole.any():
        yield (
            f"Whole numbers stay whole in {', '.join(sorted(map(str, names[whole])))}"
            + (f", so {', '.join(sorted(map(str, names[stuck])))} cannot move at all" if stuck.any() else "")
            + ". To let a column take fractions, make it a float column, or for a file name it in `continuous`."
        )


def _row_blocks(inputs: AuditInput, outcome: Outcome) -> Iterator[pa.Table]:
    """The content of rows.csv, a block of rows at a time."""
    for rows in gen_batches(len(inputs.y), BLOCK):
        part, found = inputs.take(rows), outcome.take(rows)
        table = part.read(part.X)
        columns = {
            "row": part.X.index + 1,
            "verdict": found.verdict,
            "label": inputs.table_labels(part.truth),
            "prediction": inputs.table_labels(found.before),
            "prediction_under_attack": inputs.table_labels(found.after),
            "changes": describe_changes(table, table.moved(encode_like(table, found.examples))),
        }
        if not inputs.has_labels:
            columns["label"] = [None] * len(table)
        cells = {name: _without_formulas(pa.array(column)) for name, column in columns.items()}
        vulnerable = pa.array(found.verdict == "vulnerable")
        for name, column in found.examples.items():
            cells[f"witness:{name}"] = pc.if_else(vulnerable, _without_formulas(_cells(column)), None)
        yield pa.table(cells | {"reason": _without_formulas(pa.array(found.reason, pa.string()))})


def _cells(column: pd.Series) -> pa.Array:
    """A column for a CSV file. Whatever is not a number, a flag or a time is written as its text."""
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return pa.array(column if pd.api.types.infer_dtype(values) in PLAIN else column.astype("string"))


def _without_formulas(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before any text that a spreadsheet would otherwise run as a formula."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    return pc.replace_substring_regex(cells, r"^(\s*[-=+@＝＋－＠]|[\t\r])", r"'\1")

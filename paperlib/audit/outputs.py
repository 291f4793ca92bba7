"""What an audit leaves behind: report.html, rows.csv, summary.json and the hardened model."""

import base64
import io
import json
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from matplotlib.figure import Figure

from paperlib.audit import words
from paperlib.audit.case import Case
from paperlib.audit.folder import HARDENED, NOTEBOOK, STAGING, audit_folder, remove_staging
from paperlib.audit.measures import Hardening, by_group, encoded, scores
from paperlib.audit.rows import BLOCK, Limits, Outcome
from paperlib.data.grids import WHOLE
from paperlib.exact.verify import VERDICTS
from paperlib.files import installed_version
from paperlib.plots import audit as plots
from paperlib.threats.allowed import attackers

FORMAT_VERSION = 1
LIBRARIES = ("paperlib", "numpy", "pandas", "scikit-learn", "xgboost", "lightgbm", "numba")


@dataclass(frozen=True, eq=False)
class Findings:
    case: Case
    outcome: Outcome
    limits: Limits
    n_sampled: int
    curve: pd.DataFrame
    features: pd.DataFrame
    attacks: pd.DataFrame
    hardening: Hardening | None = None


def write_audit(folder: str | Path, findings: Findings) -> None:
    """All files are finished before the first replaces an earlier one, and summary.json goes last.

    A file in the way that no audit wrote is a ValueError, and nothing is replaced.
    """
    out = audit_folder(folder)
    out.path.mkdir(parents=True, exist_ok=True)
    remove_staging(out.path)
    with tempfile.TemporaryDirectory(prefix=STAGING, dir=folder) as staging:
        summary = summarise(findings)
        texts = {"report.html": render(findings, summary)}
        if findings.hardening:
            texts[HARDENED] = findings.hardening.model.to_lightgbm().model_to_string()
        texts["summary.json"] = json.dumps(summary, indent=2, allow_nan=False, default=str) + "\n"
        for name, text in texts.items():
            Path(staging, name).write_bytes(text.encode(errors="replace"))
        with Path(staging, "rows.csv").open("wb") as file:
            for number, block in enumerate(_row_blocks(findings.case, findings.outcome)):
                pyarrow.csv.write_csv(block, file, pyarrow.csv.WriteOptions(include_header=number == 0))
        out.write({name: Path(staging, name) for name in ("rows.csv", *texts)})
    # An earlier hardened model may be the very one that was audited, and the notebook the one that is running.
    inputs = [file["sha256"] for file in summary["inputs"].values() if file]
    out.tidy(keep=["rows.csv", *texts, NOTEBOOK], inputs=inputs)


def summarise(findings: Findings) -> dict[str, Any]:
    case, outcome, hardening = findings.case, findings.outcome, findings.hardening
    measured = scores(case, outcome)
    return {
        "format_version": FORMAT_VERSION,
        **_headline(measured),
        "rows": len(case.y),
        "verdicts": {verdict: int((outcome.verdict == verdict).sum()) for verdict in VERDICTS},
        "classes": list(case.class_names),
        "cutoff": case.cutoff,
        "scores": _records(measured),
        "groups": _records(by_group(case, outcome)),
        "sampled_rows": findings.n_sampled,
        "curve": _records(findings.curve),
        "features": _records(findings.features),
        "cheapest_attacks": _records(findings.attacks),
        "hardened": hardening
        and {
            "file": HARDENED,
            "trained_rows": hardening.n_trained,
            "compared_rows": hardening.n_compared,
            **_headline(hardening.comparison.query("model == 'hardened'")),
            "audited": _headline(hardening.comparison),
            "scores": _records(hardening.comparison),
        },
        "notes": _notes(case),
        "model": case.about.get("model"),
        "settings": {
            "seed": case.about.get("seed"),
            "max_nodes": findings.limits.max_nodes,
            "timeout": findings.limits.timeout,
        },
        "inputs": case.about.get("inputs", {}),
        "versions": {name: installed_version(name) for name in LIBRARIES},
    }


def _headline(measured: pd.DataFrame) -> dict[str, Any]:
    first = measured.iloc[0]
    return {"robust_accuracy": [float(first["lower"]), float(first["upper"])], "accuracy": float(first["clean"])}


def _records(rows: pd.DataFrame | None) -> list[dict] | None:
    return None if rows is None else rows.astype(object).where(rows.notna(), None).to_dict("records")


def _notes(case: Case) -> list[str]:
    table = case.model.read(case.X[:BLOCK], also=case.threat.names).take(slice(200))
    prices = case.threat.allowed_moves(table)
    floats = case.threat.allowed_moves(case.model.read(table.frame.astype(_as_floats(table)), also=case.threat.names))
    whole = (floats.low < floats.high).any(axis=0) & (table.grid == WHOLE)
    notes = list(case.notes)
    if whole.any():
        stuck = whole & ~(prices.low < prices.high).any(axis=0)
        notes.append(
            f"Whole numbers stay whole in {', '.join(map(str, table.frame.columns[whole]))}"
            + (f", so {', '.join(map(str, table.frame.columns[stuck]))} cannot move at all" if stuck.any() else "")
            + ". Name a column in --continuous to let it take fractions."
        )
    return notes


def _as_floats(table: Any) -> dict[Any, type]:
    return dict.fromkeys(table.frame.columns[table.is_quantity], float)


def render(findings: Findings, summary: Mapping[str, Any]) -> str:
    case, outcome, hardening = findings.case, findings.outcome, findings.hardening
    measured, groups = scores(case, outcome), by_group(case, outcome)
    own, broken = case.model.positions(case.y), outcome.verdict == "vulnerable"
    attacking = attackers(case.threat, case.y, case.model.classes_) & (outcome.verdict != "misclassified")
    exposure = [
        (name, int((broken & (own == k)).sum()), int(right))
        for k, name in enumerate(case.class_names)
        if (right := (attacking & (own == k)).sum())
    ]
    recalls = measured[measured["measure"] == "recall"].query("rows > 0").sort_values("rows", kind="stable")
    figures = {"curve": plots.curve(findings.curve)}
    tables = {"scores": words.score_table(measured), "curve": words.curve_table(findings.curve)}
    if len(findings.features):
        figures["features"] = plots.features(findings.features)
        tables["features"] = words.feature_table(findings.features)
    if groups is not None:
        figures["groups"], tables["groups"] = plots.before_and_after(groups, "group"), words.score_table(groups)
    if hardening:
        figures["hardening"] = plots.before_and_after(hardening.comparison.query("measure == 'accuracy'"), "model")
        tables["hardening"] = words.comparison_table(hardening.comparison)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("paperlib.audit", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters["count"] = "{:,}".format
    return pages.get_template("report.html.j2").render(
        s=summary,
        case=case,
        exposure=sorted(exposure, key=lambda entry: -entry[1] / entry[2])[:5],
        rarest=recalls.iloc[0],
        commonest=recalls.iloc[-1],
        threat=words.describe_threat(case),
        tables=tables,
        images={name: _image(figure) for name, figure in figures.items()},
        percent=words.percent,
    )


def _image(figure: Figure) -> str:
    """Its text stays text, so that the browser's fonts draw any script."""
    image = io.BytesIO()
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "audit"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    plt.close(figure)
    svg = image.getvalue().replace(b"'DejaVu Sans'", b"'DejaVu Sans', sans-serif")
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _row_blocks(case: Case, outcome: Outcome) -> Iterator[pa.Table]:
    names = pd.Series(list(case.class_names)).to_numpy()
    for start in range(0, len(case.y), BLOCK):
        rows = np.arange(start, min(start + BLOCK, len(case.y)))
        part, found = case.take(rows), outcome.take(rows)
        table, values = encoded(part, found.examples)
        columns = {
            "row": part.X.index + 1,
            "verdict": found.verdict,
            "label": names[part.model.positions(part.y)],
            "prediction": names[found.before],
            "prediction_under_attack": names[found.after],
            "changes": words.changes(table, table.moved(values)),
        }
        cells = {name: _inert(pa.array(column)) for name, column in columns.items()}
        broken = pa.array(found.verdict == "vulnerable")
        for name, column in found.examples.items():
            cells[f"witness:{name}"] = pc.if_else(broken, _inert(pa.array(column)), None)
        yield pa.table(cells)


def _inert(cells: pa.Array) -> pa.Array:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    return pc.replace_substring_regex(cells, r"^(\s*[-=+@＝＋－＠]|[\t\r])", r"'\1")
